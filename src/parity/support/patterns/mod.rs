//! Finds the few words and tags that cover most of the gaps that nobody has explained.
//!
//! Candidates are ranked on samples of the gaps and of the passes. Each one that is chosen is then
//! counted exactly, by the same filter that will list its tests.

mod bits;
mod candidates;
mod sample;

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::bits::Bits;
use self::candidates::Candidate;
use self::sample::Sample;
use super::ParityRows;
use crate::parity::query::{ExpectedReads, Facts, Filter, Language, PlatformResults, RowEvidence};
use crate::parity::{Explained, Row, Tags};

const MAX_PATTERNS: usize = 10;
/// How many candidates are counted exactly. Each count reads every test.
const MAX_EXACT_COUNTS: usize = 16;
/// Of the tests that a pattern matches, at least this share must be gaps.
const MIN_GAP_SHARE: f64 = 0.75;
/// Fewer gaps than this are no pattern.
const MIN_GAPS: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Pattern {
    /// A query.
    pub r#where: String,
    /// Of the tests that it matches.
    pub gaps: u32,
    pub passed_on_baseline: u32,
    /// The unexplained gaps that no pattern before it has.
    pub new_gaps: u32,
}

/// Returns the patterns in a comparison's unexplained gaps, the one with the most new gaps first.
pub fn find(rows: &ParityRows, explained: &Explained, tags: &Arc<Tags>) -> Vec<Pattern> {
    let mut uncovered: Vec<Row> = explained
        .gaps
        .iter()
        .filter(|gap| !explained.why(gap).source.explains())
        .map(|gap| gap.row(&tags.catalog))
        .collect();
    if uncovered.len() < MIN_GAPS {
        return Vec::new();
    }
    let one_percent = uncovered.len() / 100;
    let min_new_gaps = one_percent.max(MIN_GAPS) as f64;

    let gaps: Vec<_> = uncovered.iter().map(|row| row.test).collect();
    let passes: Vec<_> = rows
        .iter()
        .filter(|row| row.baseline.passed() && !row.is_gap())
        .map(|row| row.test)
        .collect();
    let gap_sample = Sample::new(&gaps, tags);
    let pass_sample = Sample::new(&passes, tags);
    let mut candidates = candidates::propose(&gap_sample, &pass_sample);

    let mut covered = Bits::default();
    let mut patterns = Vec::new();
    for _ in 0..MAX_EXACT_COUNTS {
        let Some(best) = take_best(&mut candidates, covered) else {
            break;
        };
        let estimated_new_gaps = f64::from(best.new_gaps(covered)) * gap_sample.weight;
        if patterns.len() == MAX_PATTERNS || estimated_new_gaps < min_new_gaps {
            break;
        }
        if let Some(pattern) = confirm(best.query, rows, tags, &mut uncovered) {
            covered = covered.union(best.gaps);
            patterns.push(pattern);
        }
    }
    patterns.sort_by_key(|pattern| Reverse(pattern.new_gaps));
    patterns
}

/// Removes and returns the first of the candidates with the highest score.
fn take_best(candidates: &mut Vec<Candidate>, covered: Bits) -> Option<Candidate> {
    let position = candidates
        .iter()
        .position_min_by_key(|candidate| Reverse(candidate.score(covered)))?;
    Some(candidates.remove(position))
}

/// Counts a candidate's tests exactly, and returns None if too few of them are gaps.
///
/// Otherwise it is a pattern, and its gaps are removed from `uncovered`.
fn confirm(
    query_text: String,
    rows: &ParityRows,
    tags: &Arc<Tags>,
    uncovered: &mut Vec<Row>,
) -> Option<Pattern> {
    let language = Language {
        rules: &tags.rules,
        platforms: &[],
        facts: Facts::Names,
    };
    let query = language.parse(&query_text).ok()?;
    let filter = Filter::new(
        &query,
        tags,
        &PlatformResults::default(),
        ExpectedReads::Most,
    );
    let no_evidence = RowEvidence::default();
    let matches = filter.on(&no_evidence);

    let mut passed_on_baseline = 0;
    let mut gaps = 0;
    rows.iter().for_each(|row| {
        if row.baseline.passed() && matches(&row) {
            passed_on_baseline += 1;
            gaps += u32::from(row.is_gap());
        }
    });
    if f64::from(gaps) < MIN_GAP_SHARE * f64::from(passed_on_baseline) {
        return None;
    }

    let uncovered_before = uncovered.len();
    uncovered.retain(|row| !matches(row));
    Some(Pattern {
        r#where: query_text,
        gaps,
        passed_on_baseline,
        new_gaps: (uncovered_before - uncovered.len()) as u32,
    })
}
