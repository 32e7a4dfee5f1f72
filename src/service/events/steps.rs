//! What a series lost or won from one complete comparison to the next.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;
use serde_json::json;

use super::text::EventText;
use crate::parity::compare::movement::{Change, Moved, of_change};
use crate::parity::display::{percent, plural, short_commit};
use crate::parity::history::series::title;
use crate::parity::ledger::reasons::group_by_reason;
use crate::parity::query::{ExpectedReads, TestQuery};
use crate::parity::support::patterns;
use crate::parity::{
    Explained, Pair, Pairing, Platform, RenamedId, Row, Status, TestName, UploadId, events,
};
use crate::report::excerpt::excerpt;
use crate::report::table::shortened;
use crate::report::{RunRef, Top};
use crate::service::{Gaps, ProjectState, Result};

/// How many tests an event lists in its data, and how many in its text.
const TESTS_IN_DATA: usize = 20;
const TESTS_IN_TEXT: usize = 5;
/// How many marks, reasons and patterns an event names, of each.
const CAUSES_NAMED: usize = 3;
/// Where long texts are cut, in characters.
const LONGEST_LINE: usize = 200;
const LONGEST_PATTERN: usize = 100;
const LONGEST_REASON_IN_DATA: usize = 500;

/// Begins each line that names a test. Those lines end an event's details.
pub(super) const BULLET: &str = "• ";

/// Two complete comparisons of one series.
#[derive(Clone)]
pub(super) struct SeriesStep {
    pub before: Pairing,
    pub after: Pairing,
}

impl SeriesStep {
    pub fn is_pruned(&self) -> bool {
        self.before.has_pruned_side() || self.after.has_pruned_side()
    }

    /// Returns the uploads of all its runs, in order.
    pub fn uploads(&self) -> Vec<UploadId> {
        let mut uploads = BTreeSet::<UploadId>::new();
        for pairing in [&self.before, &self.after] {
            uploads.extend(&pairing.baseline.tags.uploads);
            uploads.extend(&pairing.target.tags.uploads);
        }
        uploads.into_iter().collect()
    }
}

/// Describes the step's new gaps that match the query. Returns None if there are none.
pub(super) async fn regression(
    gaps: &Gaps,
    step: &SeriesStep,
    query: &TestQuery,
) -> Result<Option<EventText>> {
    let moves = gaps.history.moves(&step.before, &step.after).await?;
    let returning = returning_gaps(gaps, &moves, &step.after).await?;
    let opened = moves
        .iter()
        .filter(|moved| moved.change.opens_a_gap() && !returning.contains(&moved.test))
        .filter_map(|moved| moved.after)
        .collect();
    let tests = worth_reporting(gaps, step, opened, query, &step.after).await?;
    if tests.is_empty() {
        return Ok(None);
    }

    let (all_gaps, rows, tags) = tokio::try_join!(
        gaps.explained(&step.after),
        gaps.comparisons.parity_rows(&step.after),
        gaps.results.tags(),
    )?;
    let new_gaps = only_these_gaps(&all_gaps, &tests);
    let with_reasons = new_gaps
        .gaps
        .iter()
        .map(|gap| (new_gaps.why(gap), gap.status));
    let mut reasons = group_by_reason(with_reasons, 0);
    reasons.truncate(CAUSES_NAMED);
    let find_patterns = move || patterns::find(&rows, &new_gaps, &tags);
    let mut patterns = gaps.service.compute(find_patterns).await?;
    patterns.truncate(CAUSES_NAMED);

    let mut lines = Vec::new();
    let mut reasons_data = Vec::new();
    for group in &reasons {
        let reason = excerpt(&group.why.reason, LONGEST_LINE);
        lines.push(format!("{}: {reason}", plural(group.gaps, "test")));
        reasons_data.push(json!({
            "reason": excerpt(&group.why.reason, LONGEST_REASON_IN_DATA),
            "gaps": group.gaps,
            "explained": group.explained,
        }));
    }
    for pattern in &patterns {
        let query = shortened(&pattern.r#where, LONGEST_PATTERN);
        lines.push(format!("{} with {query}", plural(pattern.new_gaps, "test")));
    }

    let headline = plural(tests.len(), "new gap");
    let mut text = describe(gaps, step, &tests, &headline, lines).await?;
    text.data["reasons"] = json!(reasons_data);
    text.data["patterns"] = json!(patterns);
    Ok(Some(text))
}

/// Describes the tests that match the query and pass since this step. Returns None if there are
/// none.
pub(super) async fn recovery(
    gaps: &Gaps,
    step: &SeriesStep,
    query: &TestQuery,
) -> Result<Option<EventText>> {
    let moves = gaps.history.moves(&step.before, &step.after).await?;
    let fixed = moves
        .iter()
        .filter(|moved| moved.change == Change::Fixed)
        .filter_map(|moved: &Moved| moved.before);
    let listed = listed_and_now_passing(gaps, step).await?;
    let rows = fixed
        .chain(listed.iter().copied())
        .unique_by(|row| row.test)
        .collect();
    let tests = worth_reporting(gaps, step, rows, query, &step.before).await?;
    if tests.is_empty() {
        return Ok(None);
    }

    let still_listed = tests
        .iter()
        .filter(|test| listed.binary_search_by_key(*test, |row| row.test).is_ok())
        .count();
    let mut lines = Vec::new();
    if still_listed > 0 {
        lines.push(format!(
            "A skip list still has {still_listed} of them; `onpar skips prune` removes such \
             entries."
        ));
    }

    let verb = if tests.len() == 1 { "passes" } else { "pass" };
    let headline = format!("{} now {verb}", plural(tests.len(), "test"));
    let mut text = describe(gaps, step, &tests, &headline, lines).await?;
    text.data["on_skip_lists"] = still_listed.into();
    Ok(Some(text))
}

/// Returns the tests of those rows that match the query and are not noise.
///
/// `rows_of` is the end of the step from which the rows come.
async fn worth_reporting(
    gaps: &Gaps,
    step: &SeriesStep,
    mut rows: Vec<Row>,
    query: &TestQuery,
    rows_of: &Pairing,
) -> Result<Vec<RenamedId>> {
    if !rows.is_empty() && !query.is_empty() {
        let filter = gaps
            .filter(query, Some(&step.after), ExpectedReads::Few)
            .await?;
        let evidence = gaps.evidence(query, rows_of).await?;
        rows.retain(filter.on(&evidence));
    }

    let failing: Vec<_> = rows
        .iter()
        .filter(|row| row.target.status.is_failure())
        .map(|row| row.test)
        .collect();
    let noise = noisy_tests(gaps, &step.after, &failing).await?;

    let tests = rows.iter().map(|row| row.test);
    Ok(tests.filter(|test| !noise.contains(test)).collect())
}

/// Returns those of the tests that are flaky, or whose status keeps changing, as of this
/// comparison.
async fn noisy_tests(
    gaps: &Gaps,
    pairing: &Pairing,
    tests: &[RenamedId],
) -> Result<HashSet<RenamedId>> {
    let records = gaps.history.records_at(&pairing.target, tests).await?;
    let recent_runs = gaps.history.runs_up_to(&pairing.target);
    let statuses_by_run = gaps.results.statuses(&recent_runs, tests).await?;

    let mut noisy = HashSet::default();
    for (position, test) in tests.iter().enumerate() {
        let is_flaky = records.get(test).is_some_and(|record| record.flaky);
        let statuses = statuses_by_run.iter().map(|run| run[position].0);
        if is_flaky || events::switches_often(statuses) {
            noisy.insert(*test);
        }
    }
    Ok(noisy)
}

/// Returns the gaps that only look new: they were gaps before, and were hidden for a while because
/// the baseline did not pass them.
async fn returning_gaps(
    gaps: &Gaps,
    moves: &[Moved],
    after: &Pairing,
) -> Result<HashSet<RenamedId>> {
    let mut candidates = Vec::new();
    for moved in of_change(moves, Some(Change::NewOnBaseline)) {
        if moved.before.is_some_and(|row| !row.target.passed()) {
            candidates.push(moved.test);
        }
    }

    let mut earlier_baselines = gaps.history.runs_up_to(&after.baseline);
    earlier_baselines.pop();
    let statuses_by_run = gaps
        .results
        .statuses(&earlier_baselines, &candidates)
        .await?;

    let mut returning = HashSet::default();
    for (position, test) in candidates.into_iter().enumerate() {
        let mut statuses = statuses_by_run.iter().map(|run| run[position].0);
        if statuses.contains(&Status::Passed) {
            returning.insert(test);
        }
    }
    Ok(returning)
}

fn only_these_gaps(explained: &Explained, tests: &[RenamedId]) -> Explained {
    let gaps = tests.iter().filter_map(|&test| explained.find(test));
    Explained::new(
        gaps.copied().collect(),
        explained.whys.clone(),
        Arc::clone(&explained.messages),
    )
}

/// Returns the earlier rows, by id, of the tests that began to pass and are still on a skip list.
/// They need not have been gaps.
async fn listed_and_now_passing(gaps: &Gaps, step: &SeriesStep) -> Result<Vec<Row>> {
    if gaps.project.annotations.lists.is_empty() {
        return Ok(Vec::new());
    }

    let comparisons = gaps.comparisons.uncached();
    let (before, after) = tokio::try_join!(
        comparisons.pair(&step.before),
        comparisons.pair(&step.after),
    )?;
    let project = Arc::clone(&gaps.project);
    let platform = step.after.target.platform.clone();
    let find = move || find_listed_and_now_passing(&project, &platform, &before, &after);
    gaps.service.compute(find).await
}

fn find_listed_and_now_passing(
    project: &ProjectState,
    platform: &Platform,
    before: &Pair,
    after: &Pair,
) -> Vec<Row> {
    // Each list's index of names, and for each of its entries whether it is for this platform.
    let mut lists = Vec::new();
    for (list, index) in project.annotations.lists.iter() {
        lists.push((index, list.applies_to(Some(platform), project.rules())));
    }

    let mut rows = Vec::new();
    for row in before.counted() {
        if row.target.passed() || !after.target.results.get(row.test).passed() {
            continue;
        }
        let is_listed = lists.iter().any(|(index, applies)| {
            let entries = index.matching_any_name(&before.catalog, row.test);
            entries.into_iter().any(|entry| applies[entry])
        });
        if is_listed {
            rows.push(row);
        }
    }
    rows
}

/// Writes what regressions and recoveries have in common.
///
/// `headline` begins the title, and `lines` come before the tests' names.
async fn describe(
    gaps: &Gaps,
    step: &SeriesStep,
    tests: &[RenamedId],
    headline: &str,
    lines: Vec<String>,
) -> Result<EventText> {
    let project = &gaps.project;
    let from = step.before.target.as_ref();
    let to = step.after.target.as_ref();
    let before = gaps.comparisons.compare(&step.before).await?.total.figures;
    let after = gaps.comparisons.compare(&step.after).await?.total.figures;
    let marks = project.timeline.marks(&step.before, &step.after);
    let marks: Vec<_> = marks.into_iter().map(|mark| mark.text).collect();
    let catalog = gaps.results.catalog().await?;
    let tests: Top<TestName> = Top::of(tests, TESTS_IN_DATA, |&test| catalog.test(test).into());

    let mut details = vec![format!(
        "Parity went from {} to {}, between {} and {}.",
        percent(before.parity),
        percent(after.parity),
        short_commit(&from.commit),
        short_commit(&to.commit),
    )];
    if events::lacks_usual_baseline(&project.timeline, &step.after) {
        details.push(format!(
            "The usual baseline run has not come, so it is compared with {} at {}.",
            step.after.baseline.platform,
            short_commit(&step.after.baseline.commit),
        ));
    }
    for mark in marks.iter().take(CAUSES_NAMED) {
        details.push(shortened(mark, LONGEST_LINE));
    }
    details.extend(lines);
    details.extend(test_lines(&tests));

    let series_title = title(&to.platform, to.series.name().as_deref());
    Ok(EventText {
        platforms: vec![to.platform.clone()],
        title: format!("{headline} on {series_title}"),
        details,
        path: format!("/movement?from={}&to={}", from.id, to.id),
        data: json!({
            "platform": to.platform,
            "series": to.series.name(),
            "from": RunRef::from(from),
            "to": RunRef::from(to),
            "commits_url": project.settings.range_url(&from.commit, &to.commit),
            "parity_before": before.parity,
            "parity": after.parity,
            "marks": marks,
            "tests": tests,
        }),
    })
}

/// Returns a line for each of the first tests, and one that counts the others.
fn test_lines(tests: &Top<TestName>) -> Vec<String> {
    let mut lines = Vec::new();
    for test in tests.items.iter().take(TESTS_IN_TEXT) {
        lines.push(format!(
            "{BULLET}{}",
            shortened(&test.to_string(), LONGEST_LINE)
        ));
    }
    if tests.total > TESTS_IN_TEXT {
        let others = plural(tests.total - TESTS_IN_TEXT, "more test");
        lines.push(format!("… and {others}"));
    }
    lines
}
