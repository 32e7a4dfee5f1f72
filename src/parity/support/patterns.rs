//! Finds the few words and tags that cover most of the gaps that nobody has explained.
//!
//! Candidates are ranked on samples of the gaps and of the passes. Each one that is chosen is then counted exactly, by
//! the filter that will list its tests.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ParityRows;
use crate::parity::query::{self, Elsewhere, Evidence, Facts, Filter, Language, Reads};
use crate::parity::rules::tags::{CATEGORY, OWNER, Tagger};
use crate::parity::rules::words::Words;
use crate::parity::{Explained, RenamedId, Row, Tags};

const MOST_PATTERNS: usize = 10;
const MOST_COUNTED: usize = 16;
const SAMPLE: usize = 1024;
const MOST_FEATURES: usize = 150;
/// So many of the commonest features are also tried in pairs.
const PAIRED: usize = 40;
/// Of the tests that a pattern matches, at least this share are gaps.
const LEAST_SHARE: f64 = 0.75;
const FEWEST_GAPS: usize = 3;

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

/// A bit for each test of a sample.
#[derive(Clone, Copy, Default)]
struct Bits([u64; SAMPLE / 64]);

impl Bits {
    fn of(holds: impl Iterator<Item = bool>) -> Self {
        let mut bits = Self::default();
        holds
            .enumerate()
            .for_each(|(at, holds)| bits.0[at / 64] |= u64::from(holds) << (at % 64));
        bits
    }

    fn with(self, other: Self, join: fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|at| join(self.0[at], other.0[at])))
    }

    fn count(self) -> u32 {
        self.0.iter().map(|bits| bits.count_ones()).sum()
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Feature<'a> {
    /// The key's place among the keys comes first, so that the project's own are preferred.
    Tag(usize, &'a str, String),
    Word(String),
}

struct Sample<'a> {
    /// Each test's name and tags.
    tests: Vec<(String, Vec<Feature<'a>>)>,
    /// How many tests each stands for.
    weight: f64,
}

impl<'a> Sample<'a> {
    fn new(all: &[RenamedId], tags: &'a Tags) -> Self {
        // A reason's owner or category would replace the tag's, and the counts would differ.
        let keys = tags
            .rules
            .tag_keys()
            .into_iter()
            .filter(|key| ![OWNER, CATEGORY].contains(key));
        let mut taggers = keys
            .map(|key| (key, Tagger::new(&tags.rules, key)))
            .collect_vec();
        // Parameters repeat in cycles, so even steps could miss a data type altogether.
        let size = all.len().min(SAMPLE);
        let stride = |at: usize| at * all.len() / size;
        let chosen = (0..size).map(|at| {
            stride(at) + (at.wrapping_mul(2_654_435_761) >> 7) % (stride(at + 1) - stride(at))
        });
        let describe = |at: usize| {
            let test = tags.names().test(all[at]);
            let mut features = Vec::new();
            for (rank, (key, tagger)) in taggers.iter_mut().enumerate() {
                tagger.each_value(test, |value| {
                    features.push(Feature::Tag(rank, key, value.into_owned()))
                });
            }
            (test.name.to_owned(), features)
        };
        Self {
            tests: chosen.map(describe).collect(),
            weight: all.len() as f64 / size.max(1) as f64,
        }
    }

    /// The commonest first.
    fn features(&self) -> Vec<Feature<'a>> {
        let mut counts = HashMap::<_, usize>::default();
        for (name, tags) in &self.tests {
            let words = Words::of(name);
            let words = words
                .iter()
                .filter(|word| word.len() > 2 && word.iter().any(u8::is_ascii_alphabetic));
            let words = words
                .unique()
                .map(|word| Feature::Word(String::from_utf8_lossy(word).into()));
            words
                .chain(tags.iter().cloned())
                .for_each(|feature| *counts.entry(feature).or_default() += 1);
        }
        let common = counts
            .into_iter()
            .filter(|(_, count)| *count >= FEWEST_GAPS);
        common
            .map(|(feature, count)| (Reverse(count), feature))
            .k_smallest(MOST_FEATURES)
            .map(|(_, it)| it)
            .collect()
    }

    fn having(&self, features: &[Feature<'_>]) -> Vec<Bits> {
        let names = self
            .tests
            .iter()
            .map(|(name, _)| name.to_ascii_lowercase())
            .collect_vec();
        let of_feature = |feature: &Feature<'_>| match feature {
            Feature::Tag(..) => Bits::of(self.tests.iter().map(|(_, tags)| tags.contains(feature))),
            Feature::Word(word) => {
                let finder = Finder::new(word);
                Bits::of(
                    names
                        .iter()
                        .map(|name| finder.find(name.as_bytes()).is_some()),
                )
            }
        };
        features.iter().map(of_feature).collect()
    }
}

struct Candidate {
    query: String,
    terms: u32,
    gaps: Bits,
    passes: Bits,
}

/// Those that the samples leave in doubt too. Of equals, the best comes first.
fn candidates(open: &Sample<'_>, passes: &Sample<'_>) -> Vec<Candidate> {
    let features = open.features();
    let single = |(feature, gaps, passes): (&Feature<'_>, _, _)| {
        let query = match feature {
            Feature::Tag(_, key, value) => query::tag_term(key, Some(value)),
            Feature::Word(word) => query::name_term(word),
        };
        Candidate {
            query,
            terms: 1,
            gaps,
            passes,
        }
    };
    let ratio = |it: &Candidate| {
        f64::from(it.passes.count()) * passes.weight / (f64::from(it.gaps.count()) * open.weight)
    };
    let is_likely = |it: &Candidate| it.gaps.count() as usize >= FEWEST_GAPS && ratio(it) <= 0.5;
    // What every test has says nothing, even if nearly all fail.
    let is_telling = |it: &Candidate| {
        (it.gaps.count() + it.passes.count()) as usize != open.tests.len() + passes.tests.len()
    };
    let all =
        itertools::izip!(&features, open.having(&features), passes.having(&features)).map(single);
    let (mut likely, others): (Vec<_>, Vec<_>) = all.filter(is_telling).partition(is_likely);
    let pairs = others
        .iter()
        .take(PAIRED)
        .tuple_combinations()
        .map(|(one, other)| Candidate {
            query: format!("{} {}", one.query, other.query),
            terms: 2,
            gaps: one.gaps.with(other.gaps, |a, b| a & b),
            passes: one.passes.with(other.passes, |a, b| a & b),
        });
    // With few passes in the sample, chance alone would make many pairs look good.
    likely.extend(pairs.filter(|pair| {
        is_likely(pair) && f64::from(pair.gaps.count()) * open.weight >= 3.0 * passes.weight
    }));
    likely.sort_by_key(|it| it.passes.count());
    likely
}

/// The pattern with the most new gaps comes first.
pub fn find(rows: &ParityRows, explained: &Explained, tags: &Arc<Tags>) -> Vec<Pattern> {
    let unexplained = explained
        .gaps
        .iter()
        .filter(|gap| !explained.why(gap).source.explains());
    let mut open = unexplained.map(|gap| gap.row(&tags.catalog)).collect_vec();
    if open.len() < FEWEST_GAPS {
        return Vec::new();
    }
    let fewest = FEWEST_GAPS.max(open.len() / 100);
    let passes = rows
        .iter()
        .filter(|row| row.baseline.passed() && !row.is_gap())
        .map(|row| row.test)
        .collect_vec();
    let gaps = Sample::new(&open.iter().map(|row| row.test).collect_vec(), tags);
    let mut candidates = candidates(&gaps, &Sample::new(&passes, tags));
    let language = Language {
        rules: &tags.rules,
        platforms: &[],
        facts: Facts::Names,
    };
    let mut covered = Bits::default();
    let mut patterns = Vec::new();
    for _ in 0..MOST_COUNTED {
        let gain = |it: &Candidate| it.gaps.with(covered, |own, covered| own & !covered).count();
        // Two terms must cover a fifth more than one.
        let best = candidates
            .iter()
            .position_min_by_key(|it| Reverse(gain(it) * (7 - it.terms)));
        let Some(best) = best.map(|at| candidates.remove(at)) else {
            break;
        };
        if patterns.len() == MOST_PATTERNS || f64::from(gain(&best)) * gaps.weight < fewest as f64 {
            break;
        }
        let Ok(query) = language.parse(&best.query) else {
            continue;
        };
        let (filter, nothing) = (
            Filter::new(&query, tags, &Elsewhere::default(), Reads::Most),
            Evidence::default(),
        );
        let holds = filter.on(&nothing);
        let matching = rows
            .iter()
            .filter(|row| row.baseline.passed() && holds(row));
        let (gaps, tests) = matching.fold((0, 0), |(gaps, tests), row: Row| {
            (gaps + u32::from(row.is_gap()), tests + 1)
        });
        if f64::from(gaps) >= LEAST_SHARE * f64::from(tests) {
            let new_gaps = open.extract_if(.., |row| holds(row)).count() as u32;
            covered = covered.with(best.gaps, |a, b| a | b);
            patterns.push(Pattern {
                r#where: best.query,
                gaps,
                passed_on_baseline: tests,
                new_gaps,
            });
        }
    }
    patterns.sort_by_key(|pattern| Reverse(pattern.new_gaps));
    patterns
}
