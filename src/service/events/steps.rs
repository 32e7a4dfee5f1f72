//! What a series lost or won from one complete comparison to the next.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::json;

use super::describe::Words;
use crate::parity::compare::movement::{Change, Moved, of_change};
use crate::parity::display::{percent, plural, short_commit};
use crate::parity::history::series::title;
use crate::parity::ledger::reasons::group_by_reason;
use crate::parity::query::{Reads, TestQuery};
use crate::parity::support::patterns;
use crate::parity::{Explained, Pairing, RenamedId, Row, Status, TestName, events};
use crate::report::excerpt::excerpt;
use crate::report::table::shortened;
use crate::report::{RunRef, Top};
use crate::service::{Gaps, Result};
use foldhash::HashSet;

/// In an event's facts, and in its words.
const TESTS_LISTED: usize = 20;
const TESTS_NAMED: usize = 5;
const REASONS_NAMED: usize = 3;

/// Those of the rows for which the query holds in `pairing`, and that neither are flaky nor waver as of `after`.
async fn chosen(
    gaps: &Gaps,
    mut rows: Vec<Row>,
    query: &TestQuery,
    pairing: &Pairing,
    after: &Pairing,
) -> Result<Vec<RenamedId>> {
    if !rows.is_empty() && !query.is_empty() {
        let (filter, evidence) = (
            gaps.filter(query, Some(after), Reads::Few).await?,
            gaps.evidence(query, pairing).await?,
        );
        rows.retain(filter.on(&evidence));
    }
    let failing = rows
        .iter()
        .filter(|row| row.target.status.is_failure())
        .map(|row| row.test)
        .collect_vec();
    let records = gaps.history.records_at(&after.target, &failing).await?;
    let by_run = gaps
        .results
        .statuses(&gaps.history.runs_up_to(&after.target), &failing)
        .await?;
    let is_noise = |&(at, test): &(usize, &RenamedId)| {
        records.get(test).is_some_and(|record| record.flaky)
            || events::wavers(by_run.iter().map(|run| run[at].0))
    };
    let noise: HashSet<_> = failing
        .iter()
        .enumerate()
        .filter(is_noise)
        .map(|(_, test)| *test)
        .collect();
    Ok(rows
        .iter()
        .map(|row| row.test)
        .filter(|test| !noise.contains(test))
        .collect())
}

/// Old gaps that were out of sight for a run or more, while the baseline did not pass them.
async fn back_in_sight(
    gaps: &Gaps,
    moves: &[Moved],
    after: &Pairing,
) -> Result<HashSet<RenamedId>> {
    let was_failing = |moved: &&Moved| moved.before.is_some_and(|row| !row.target.passed());
    let tests = of_change(moves, Some(Change::NewOnBaseline))
        .iter()
        .filter(was_failing)
        .map(|moved| moved.test)
        .collect_vec();
    let mut earlier = gaps.history.runs_up_to(&after.baseline);
    earlier.pop();
    let by_run = gaps.results.statuses(&earlier, &tests).await?;
    let has_passed =
        |(at, _): &(usize, RenamedId)| by_run.iter().any(|run| run[*at].0 == Status::Passed);
    Ok(tests
        .into_iter()
        .enumerate()
        .filter(has_passed)
        .map(|(_, test)| test)
        .collect())
}

/// `what` begins the title, and `lines` come before the tests' names.
async fn words(
    gaps: &Gaps,
    [before, after]: &[Pairing; 2],
    tests: &[RenamedId],
    what: String,
    lines: Vec<String>,
) -> Result<Words> {
    let Gaps {
        project,
        results,
        comparisons,
        ..
    } = gaps;
    let catalog = results.catalog().await?;
    let tests: Top<TestName> = Top::of(tests, TESTS_LISTED, |&test| catalog.test(test).into());
    let (was, is) = (
        comparisons.compare(before).await?.total.figures,
        comparisons.compare(after).await?.total.figures,
    );
    let (from, to) = (&*before.target, &*after.target);
    let commits = project.settings.range_url(&from.commit, &to.commit);
    let marks = project
        .timeline
        .marks(before, after)
        .into_iter()
        .map(|mark| mark.text)
        .collect_vec();

    let range = format!(
        "between {} and {}",
        short_commit(&from.commit),
        short_commit(&to.commit)
    );
    let mut details = vec![format!(
        "Parity went from {} to {}, {range}.",
        percent(was.parity),
        percent(is.parity)
    )];
    details.extend(
        marks
            .iter()
            .take(REASONS_NAMED)
            .map(|mark| shortened(mark, 200))
            .chain(lines),
    );
    details.extend(
        tests
            .items
            .iter()
            .take(TESTS_NAMED)
            .map(|test| format!("• {}", shortened(&test.to_string(), 200))),
    );
    details.extend(
        (tests.total > TESTS_NAMED)
            .then(|| format!("… and {}", plural(tests.total - TESTS_NAMED, "more test"))),
    );
    Ok(Words {
        platforms: vec![to.platform.clone()],
        title: format!(
            "{what} on {}",
            title(&to.platform, to.series.name().as_deref())
        ),
        details,
        path: format!("/movement?from={}&to={}", from.id, to.id),
        data: json!({
            "platform": to.platform,
            "series": to.series.name(),
            "from": RunRef::from(from),
            "to": RunRef::from(to),
            "commits_url": commits,
            "parity_before": was.parity,
            "parity": is.parity,
            "marks": marks,
            "tests": tests,
        }),
    })
}

pub(super) async fn regression(
    gaps: &Gaps,
    step: &[Pairing; 2],
    query: &TestQuery,
) -> Result<Option<Words>> {
    let [before, after] = step;
    let moves = gaps.history.moves(before, after).await?;
    let old = back_in_sight(gaps, &moves, after).await?;
    let opened = moves
        .iter()
        .filter(|moved| moved.change.opens_a_gap() && !old.contains(&moved.test))
        .filter_map(|moved| moved.after)
        .collect();
    let tests = chosen(gaps, opened, query, after, after).await?;
    if tests.is_empty() {
        return Ok(None);
    }
    let (all, rows, tags) = tokio::try_join!(
        gaps.explained(after),
        gaps.comparisons.parity_rows(after),
        gaps.results.tags()
    )?;
    let new = Explained::new(
        tests
            .iter()
            .filter_map(|&test| all.find(test).copied())
            .collect(),
        all.whys.clone(),
        Arc::clone(&all.messages),
    );
    let mut reasons = group_by_reason(new.gaps.iter().map(|gap| (new.why(gap), gap.status)), 0);
    let mut patterns = gaps
        .service
        .compute(move || patterns::find(&rows, &new, &tags))
        .await?;
    reasons.truncate(REASONS_NAMED);
    patterns.truncate(REASONS_NAMED);
    let of_reasons = reasons.iter().map(|group| {
        format!(
            "{}: {}",
            plural(group.gaps, "test"),
            excerpt(&group.why.reason, 200)
        )
    });
    let of_patterns = patterns.iter().map(|it| {
        format!(
            "{} with {}",
            plural(it.new_gaps, "test"),
            shortened(&it.r#where, 100)
        )
    });
    let mut words = words(
        gaps,
        step,
        &tests,
        plural(tests.len(), "new gap"),
        of_reasons.chain(of_patterns).collect(),
    )
    .await?;
    words.data["reasons"] = reasons
        .iter()
        .map(|it| json!({ "reason": excerpt(&it.why.reason, 500), "gaps": it.gaps, "explained": it.explained }))
        .collect();
    words.data["patterns"] = json!(patterns);
    Ok(Some(words))
}

pub(super) async fn recovery(
    gaps: &Gaps,
    step: &[Pairing; 2],
    query: &TestQuery,
) -> Result<Option<Words>> {
    let [before, after] = step;
    let moves = gaps.history.moves(before, after).await?;
    let fixed = moves
        .iter()
        .filter(|moved| moved.change == Change::Fixed)
        .filter_map(|moved: &Moved| moved.before);
    let listed = listed_and_now_passing(gaps, step).await?;
    let rows = fixed
        .chain(listed.iter().copied())
        .unique_by(|row| row.test)
        .collect();
    let tests = chosen(gaps, rows, query, before, after).await?;
    if tests.is_empty() {
        return Ok(None);
    }
    let listed = tests
        .iter()
        .filter(|test| listed.binary_search_by_key(*test, |row| row.test).is_ok())
        .count();
    let advice = (listed > 0).then(|| {
        format!("A skip list still has {listed} of them; `onpar skips prune` removes such entries.")
    });
    let verb = if tests.len() == 1 { "passes" } else { "pass" };
    let mut words = words(
        gaps,
        step,
        &tests,
        format!("{} now {verb}", plural(tests.len(), "test")),
        Vec::from_iter(advice),
    )
    .await?;
    words.data["on_skip_lists"] = listed.into();
    Ok(Some(words))
}

/// Their rows from before, by id. They need not have been gaps.
async fn listed_and_now_passing(gaps: &Gaps, [before, after]: &[Pairing; 2]) -> Result<Vec<Row>> {
    if gaps.project.annotations.lists.is_empty() {
        return Ok(Vec::new());
    }
    let (project, platform) = (Arc::clone(&gaps.project), after.target.platform.clone());
    let comparisons = gaps.comparisons.uncached();
    let (before, after) = tokio::try_join!(comparisons.pair(before), comparisons.pair(after))?;
    let find = move || {
        let lists = project.annotations.lists.iter();
        let lists = lists
            .map(|(list, index)| (list.applies_to(Some(&platform), project.rules()), index))
            .collect_vec();
        let is_listed = |test| {
            lists.iter().any(|(applies, index)| {
                index
                    .matching_any_name(&before.catalog, test)
                    .into_iter()
                    .any(|entry| applies[entry])
            })
        };
        let now_passing = before
            .counted()
            .filter(|row| !row.target.passed() && after.target.results.get(row.test).passed());
        now_passing.filter(|row| is_listed(row.test)).collect()
    };
    gaps.service.compute(find).await
}
