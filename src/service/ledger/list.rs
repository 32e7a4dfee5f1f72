//! The ledger: every open gap of every platform, with its reason and its age.

use foldhash::HashMap;
use futures_util::{StreamExt, TryStreamExt, stream};
use indexmap::IndexMap;
use itertools::Itertools;
use time::OffsetDateTime;

pub use super::filter::LedgerFilter;
use super::gaps::SIDE_BY_SIDE;
use super::selection::{Line, Selection};
use crate::parity::ledger::reasons::group_by_reason;
use crate::parity::rerun::RerunTests;
use crate::parity::{GapSources, Platform, ReasonGroup, RenamedId};
use crate::report::Top;
use crate::report::csv::{self, Export};
use crate::report::ledger::{GapContext, GapEntry, Ledger, LedgerReason};
use crate::service::facets::facets;
use crate::service::{Gaps, Page, Paging, Result, Wait};

const MAX_REASONS: usize = 100;

/// A gap on the requested page, whose details are still to be read.
struct ShownGap {
    /// A position in [`Selection::latest`].
    comparison: usize,
    test: RenamedId,
}

/// Returns one page of the gaps that the filter chooses, with figures about all of them.
pub async fn page(gaps: &Gaps, filter: LedgerFilter, paging: Paging) -> Result<Ledger> {
    let selection = Selection::new(gaps, filter).await?;
    let build = move || {
        let (ledger, shown) = ledger_without_details(&selection, paging);
        (selection, ledger, shown)
    };
    let (selection, mut ledger, shown) = gaps.service.compute(build).await?;

    add_details(gaps, &selection.latest, &shown, &mut ledger.gaps.items).await?;
    if selection.takes_every_gap {
        ledger.patterns = gaps.main_patterns(&selection.latest).await?;
    }
    ledger.pending = gaps.history.is_pending();
    Ok(ledger)
}

/// Builds all of the ledger that needs no further reading. Also returns the gaps on its page.
fn ledger_without_details(selection: &Selection, paging: Paging) -> (Ledger, Vec<ShownGap>) {
    let mut lines = selection.lines();
    let lowest_series = selection
        .latest
        .iter()
        .unique_by(|sources| sources.platform())
        .collect_vec();
    let baseline_passes = lowest_series
        .iter()
        .map(|sources| sources.scored.scores.total().counted.passed_on_baseline())
        .sum();

    let reasons_and_statuses = lines.iter().map(|line| (line.why, line.gap.status));
    let groups = group_by_reason(reasons_and_statuses, baseline_passes);
    let reasons = top_reasons(&groups, &lines);
    let explained_gaps: usize = groups
        .iter()
        .filter(|group| group.explained)
        .map(|group| group.gaps as usize)
        .sum();

    selection.sort(&mut lines);
    let (gaps, shown) = page_of_lines(&lines, selection.filter.fold == Some(true), paging);
    let ledger = Ledger {
        pending: false,
        platforms: lowest_series
            .iter()
            .map(|sources| sources.platform().clone())
            .collect(),
        held_back: selection.held_back.clone(),
        explained_gaps,
        unexplained_gaps: lines.len() - explained_gaps,
        gaps_with_ticket: lines
            .iter()
            .filter(|line| !line.why.tickets.is_empty())
            .count(),
        reasons,
        patterns: Vec::new(),
        categories: facets(lines.iter().map(|line| (line.why.category(), 1))),
        owners: facets(lines.iter().map(|line| (owner_of(line), 1))),
        suites: facets(lines.iter().map(|line| (line.test().group.area(), 1))),
        gaps,
    };
    (ledger, shown)
}

fn owner_of<'a>(line: &Line<'a>) -> &'a str {
    line.why.owner.as_deref().unwrap_or_default()
}

/// Where a reason has gaps, and since when.
#[derive(Default)]
struct Reach {
    platforms: Vec<Platform>,
    oldest: Option<OffsetDateTime>,
}

/// Returns the first reasons, each with its reach. The lines must be in order of platform.
fn top_reasons(groups: &[ReasonGroup], lines: &[Line<'_>]) -> Top<LedgerReason> {
    let mut reach_of_group = HashMap::<&str, Reach>::default();
    for line in lines {
        let reach = reach_of_group.entry(&line.why.group).or_insert(Reach {
            platforms: Vec::new(),
            oldest: line.began,
        });
        if reach.platforms.last() != Some(line.platform()) {
            reach.platforms.push(line.platform().clone());
        }
        reach.oldest = reach.oldest.min(line.began);
    }

    Top::of(groups, MAX_REASONS, |group| {
        let reach = reach_of_group.remove(group.why.group.as_str());
        let Reach { platforms, oldest } = reach.unwrap_or_default();
        LedgerReason {
            group: group.clone(),
            platforms,
            oldest,
        }
    })
}

/// Cuts the page out of the sorted lines. If they are folded, an entry stands for several.
fn page_of_lines(
    lines: &[Line<'_>],
    is_folded: bool,
    paging: Paging,
) -> (Page<GapEntry>, Vec<ShownGap>) {
    let rows = if is_folded {
        paging.of(&fold(lines), |&(line, count)| (line, Some(count)))
    } else {
        paging.of(lines, |&line| (line, None))
    };

    let mut shown = Vec::new();
    for (line, _) in &rows.items {
        shown.push(ShownGap {
            comparison: line.comparison,
            test: line.gap.test,
        });
    }
    let entries = rows.map(|(line, folded)| GapEntry {
        folded,
        ..line.entry()
    });
    (entries, shown)
}

/// Groups the lines that differ only in their test's parameters. Returns each group's first line
/// and its size.
fn fold<'a>(lines: &[Line<'a>]) -> Vec<(Line<'a>, u32)> {
    let mut groups = IndexMap::<_, _, foldhash::fast::RandomState>::default();
    for line in lines {
        let (_, size) = groups.entry(line.fold_key()).or_insert((*line, 0));
        *size += 1;
    }
    groups.into_values().collect()
}

/// Adds flakiness, parameter sets and other platforms to the page's entries.
async fn add_details(
    gaps: &Gaps,
    latest: &[GapSources],
    shown: &[ShownGap],
    entries: &mut [GapEntry],
) -> Result<()> {
    let mut reads = Vec::new();
    for (comparison, sources) in latest.iter().enumerate() {
        let of_comparison = shown.iter().filter(|gap| gap.comparison == comparison);
        let tests = of_comparison.map(|gap| gap.test).collect();
        reads.push(gaps.details(sources, tests));
    }
    let details: Vec<_> = stream::iter(reads)
        .buffered(SIDE_BY_SIDE)
        .try_collect()
        .await?;

    for (entry, shown) in entries.iter_mut().zip(shown) {
        let sources = &latest[shown.comparison];
        if let Some(gap) = sources.explained.find(shown.test) {
            entry.context = GapContext::new(gap, sources, &details[shown.comparison]);
        }
    }
    Ok(())
}

/// Returns the test of each gap that the filter chooses, as its platform's reports name it.
pub async fn tests(gaps: &Gaps, filter: LedgerFilter) -> Result<RerunTests> {
    let selection = Selection::new(&gaps.waiting(Wait::Forever), filter).await?;
    let lines = selection.lines();

    let mut tests = RerunTests::default();
    for of_run in lines.chunk_by(|left, right| left.comparison == right.comparison) {
        let run = &of_run[0].sources.pairing.target;
        let ids = of_run.iter().map(|line| line.gap.test).collect_vec();
        tests.append(gaps.results.as_written(run, ids).await?);
    }
    Ok(tests)
}

/// Returns a function that writes all the chosen gaps as CSV, one row at a time.
pub async fn csv(gaps: &Gaps, filter: LedgerFilter) -> Result<Export> {
    let selection = Selection::new(&gaps.waiting(Wait::Forever), filter).await?;
    let mut other_platforms = Vec::new();
    for sources in &selection.latest {
        other_platforms.push(gaps.others(&sources.pairing).await?);
    }

    Ok(Box::new(move |out| {
        let mut lines = selection.lines();
        selection.sort(&mut lines);
        let entries = lines.iter().map(|line| {
            let others = &other_platforms[line.comparison];
            let (also_on, _) = line.sources.shared_with(line.gap.test, others);
            let mut entry = line.entry();
            entry.context.also_on = also_on;
            entry
        });
        csv::ledger(entries, out)
    }))
}
