//! The tests of a comparison: any cell of its matrix, filtered and sorted.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::parity::query::{ExpectedReads, Facts, RowTerm, TestQuery, Value};
use crate::parity::rerun::RerunTests;
use crate::parity::{
    Cause, GapSources, Group, Inclusion, Matrix, Messages, Outcome, Pair, Pairing, Platform, Row,
    Run, Status, Tally, TestName,
};
use crate::report::RunRef;
use crate::report::facet::Facet;
use crate::report::ledger::GapContext;
use crate::service::facets::facets;
use crate::service::{Gaps, History, Page, Paging, ProjectState, Result, Wait};

const DEFAULT_OTHER_PLATFORMS: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Show {
    #[default]
    Gaps,
    /// Tests that pass on the target and not on the baseline.
    TargetOnly,
    Excluded,
    All,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Sort {
    /// Failures first, then by name.
    #[default]
    Status,
    Name,
    /// The slowest on the target first.
    Time,
    /// The oldest gap first.
    Oldest,
    Newest,
}

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TestFilter {
    /// Default: `gaps`, or `all` if a status is given.
    #[param(inline)]
    pub show: Option<Show>,
    #[param(inline)]
    pub on_baseline: Option<Status>,
    #[param(inline)]
    pub on_target: Option<Status>,
    pub config: Option<String>,
    /// A suite, or a class where there is none.
    pub suite: Option<String>,
    pub class: Option<String>,
    /// Text in the test's name or message.
    pub q: Option<String>,
    /// The `group` of a reason.
    pub group: Option<String>,
    /// A query, such as `op:Cast passed:rocm/mi300`.
    pub r#where: Option<String>,
    #[param(inline)]
    pub sort: Option<Sort>,
    /// Other platforms whose statuses to show. May be repeated. Default: the first four.
    #[serde(default)]
    #[param(required = false)]
    pub beside: Vec<Platform>,
}

#[derive(Clone, Serialize, ToSchema)]
pub struct TestResult {
    pub status: Status,
    pub flaky: bool,
    pub cause: Option<Cause>,
    pub seconds: Option<f64>,
    pub message: String,
}

impl TestResult {
    pub fn new(outcome: Outcome, messages: &Messages) -> Self {
        let seconds = outcome.is_present().then(|| outcome.seconds());
        let message = messages.text(outcome.message).to_owned();
        Self {
            status: outcome.status,
            flaky: outcome.is_flaky(),
            cause: outcome.cause,
            seconds,
            message,
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct TestRow {
    #[serde(flatten)]
    pub test: TestName,
    pub baseline: TestResult,
    pub target: TestResult,
    pub gap: Option<GapContext>,
    /// Its status on each of the other platforms.
    pub beside: BTreeMap<Platform, Status>,
}

#[derive(Serialize, ToSchema)]
pub struct TestList {
    /// Of the counted tests in the chosen config, suite and class.
    #[schema(value_type = BTreeMap<String, BTreeMap<String, u32>>)]
    pub matrix: Matrix,
    /// The excluded tests there.
    pub excluded: u32,
    /// The listed tests by config, suite and class, the largest first.
    pub configs: Vec<Facet>,
    pub suites: Vec<Facet>,
    pub classes: Vec<Facet>,
    /// The other platforms' runs of the same commit, else their latest.
    pub beside: Vec<RunRef>,
    #[schema(inline)]
    pub tests: Page<TestRow>,
    /// True while older runs are being scored. Until then, gaps lack their `since`.
    pub pending: bool,
}

/// What a filter chooses from a comparison.
struct Selection {
    /// The rows that are listed, in no order.
    rows: Vec<Row>,
    /// Of all tests in the chosen config, suite and class, listed or not.
    tally: Tally,
}

impl TestFilter {
    /// Returns `show`, or its default.
    pub fn shown(&self) -> Show {
        match self.show {
            Some(show) => show,
            None if self.on_baseline.is_some() || self.on_target.is_some() => Show::All,
            None => Show::Gaps,
        }
    }

    /// Returns true if the row is of the kind that is shown, and has the chosen statuses.
    fn matches_statuses(&self, row: &Row) -> bool {
        let is_shown = match self.shown() {
            Show::Excluded => matches!(row.inclusion, Inclusion::Excluded(_)),
            Show::Gaps => row.is_counted() && row.is_gap(),
            Show::TargetOnly => row.is_counted() && row.target.passed() && !row.baseline.passed(),
            Show::All => row.is_counted(),
        };
        is_shown
            && is_wanted(self.on_baseline, row.baseline.status)
            && is_wanted(self.on_target, row.target.status)
    }

    /// Returns true if the group is in the chosen config, suite and class.
    fn matches_group(&self, group: &Group) -> bool {
        is_wanted(self.config.as_deref(), &group.config)
            && is_wanted(self.suite.as_deref(), group.area())
            && is_wanted(self.class.as_deref(), &group.class)
    }

    /// Returns `group`, `q` and `where` as one query. They narrow the list, but not the matrix.
    fn query(&self, project: &ProjectState) -> Result<TestQuery> {
        let mut conditions = Vec::new();
        if let Some(group) = &self.group {
            conditions.push(RowTerm::Group(group.clone()).into());
        }

        let text = self.q.as_deref().unwrap_or_default().trim();
        if !text.is_empty() {
            let text = Value::within(text)?;
            conditions.push(TestQuery::Any(vec![
                TestQuery::in_full_name(&text),
                RowTerm::Message(text.clone()).into(),
                RowTerm::BaselineMessage(text).into(),
            ]));
        }

        conditions.push(project.query(self.r#where.as_deref(), Facts::History)?);
        Ok(TestQuery::All(conditions))
    }

    /// Reads what the filter's query asks about, and applies the filter.
    async fn select(&self, gaps: &Gaps, pair: &Pair, sources: &GapSources) -> Result<Selection> {
        let pairing = &sources.pairing;
        let query = self.query(&gaps.project)?;
        let only_gaps = self.shown() == Show::Gaps;
        let reads = if only_gaps {
            ExpectedReads::Few
        } else {
            ExpectedReads::Most
        };
        let query_filter = gaps.filter(&query, Some(pairing), reads).await?;

        // The evidence has only the target's messages of gaps.
        let mut evidence = gaps.evidence(&query, pairing).await?;
        if !only_gaps && query.asks(|term| matches!(term, RowTerm::Message(_))) {
            let messages = gaps.results.messages_of(&pairing.target).await?;
            evidence.messages.push(messages);
        }
        if query.asks(|term| matches!(term, RowTerm::BaselineMessage(_))) {
            let messages = gaps.results.messages_of(&pairing.baseline).await?;
            evidence.messages.push(messages);
        }

        let filter = self.clone();
        let pair = pair.clone();
        let sources = sources.clone();
        let select = move || {
            let matches_query = query_filter.on(&evidence);
            let is_listed = |row: &Row| filter.matches_statuses(row) && matches_query(row);
            if only_gaps && !filter.chooses_groups() {
                select_from_gaps(&pair, &sources, is_listed)
            } else {
                filter.select_from_all(&pair, is_listed)
            }
        };
        gaps.service.compute(select).await
    }

    fn chooses_groups(&self) -> bool {
        self.config.is_some() || self.suite.is_some() || self.class.is_some()
    }

    /// Goes through every test of the comparison.
    fn select_from_all(&self, pair: &Pair, is_listed: impl Fn(&Row) -> bool) -> Selection {
        let groups = pair.names().groups().iter();
        let is_group_chosen: Vec<bool> = groups.map(|group| self.matches_group(group)).collect();

        let mut rows = Vec::new();
        let mut tally = Tally::default();
        for row in pair.rows() {
            if !is_group_chosen[row.group as usize] {
                continue;
            }
            tally.count(row.inclusion, row.baseline.status, row.target.status);
            if is_listed(&row) {
                rows.push(row);
            }
        }
        Selection { rows, tally }
    }
}

/// Returns true if nothing is asked for, or `actual` is.
fn is_wanted<T: PartialEq>(wanted: Option<T>, actual: T) -> bool {
    wanted.is_none_or(|wanted| wanted == actual)
}

/// Goes through only the gaps, which is much quicker than all tests.
fn select_from_gaps(
    pair: &Pair,
    sources: &GapSources,
    is_listed: impl Fn(&Row) -> bool,
) -> Selection {
    let gaps = sources.explained.gaps.iter();
    let rows = gaps.filter_map(|gap| pair.row(gap.test));
    Selection {
        rows: rows.filter(is_listed).collect(),
        tally: sources.scored.scores.total(),
    }
}

impl Sort {
    /// Orders two rows, by name where they are otherwise equal.
    fn compare(self, left: &Row, right: &Row, sources: &GapSources) -> Ordering {
        let is_failure = |row: &Row| row.target.status.is_failure();
        let order = match self {
            Self::Status => is_failure(right).cmp(&is_failure(left)),
            Self::Name => Ordering::Equal,
            Self::Time => right.target.millis.cmp(&left.target.millis),
            Self::Oldest => began(left, sources).cmp(&began(right, sources)),
            Self::Newest => began(right, sources).cmp(&began(left, sources)),
        };

        let names = &sources.catalog.names;
        order.then_with(|| {
            if left.group == right.group {
                names.name(left.test).cmp(names.name(right.test))
            } else {
                names.group(left.group).cmp(names.group(right.group))
            }
        })
    }
}

/// Returns when the row's gap began, in Unix time. A row without an age counts as the newest.
fn began(row: &Row, sources: &GapSources) -> i64 {
    match sources.ages.began(row.test) {
        Some(run) => run.time.unix_timestamp(),
        None => i64::MAX,
    }
}

/// Returns a page of the comparison's tests, with the counts that help to narrow the list.
pub async fn test_list(
    gaps: &Gaps,
    pairing: &Pairing,
    filter: TestFilter,
    paging: Paging,
) -> Result<TestList> {
    let pair = gaps.comparisons.pair(pairing).await?;
    let sources = gaps.sources(pairing).await?;
    let Selection { mut rows, tally } = filter.select(gaps, &pair, &sources).await?;
    let runs_beside = runs_beside(&gaps.history, pairing, &filter.beside).await?;

    let sort = filter.sort.unwrap_or_default();
    let shared_sources = sources.clone();
    let sort_and_count = move || {
        let sources = &shared_sources;
        paging.sort(&mut rows, |left, right| sort.compare(left, right, sources));
        let mut rows_by_group = vec![0; sources.catalog.names.groups().len()];
        for row in &rows {
            rows_by_group[row.group as usize] += 1;
        }
        (paging.of(&rows, |row| *row), rows_by_group)
    };
    let (page, rows_by_group) = gaps.service.compute(sort_and_count).await?;

    Ok(TestList {
        matrix: tally.counted,
        excluded: tally.excluded.tests(),
        configs: facets_by(|group| &group.config, &sources, &rows_by_group),
        suites: facets_by(Group::area, &sources, &rows_by_group),
        classes: facets_by(class_within_suite, &sources, &rows_by_group),
        beside: runs_beside.iter().map(|run| run.as_ref().into()).collect(),
        tests: describe_rows(gaps, page, &sources, &runs_beside).await?,
        pending: gaps.history.is_pending(),
    })
}

/// Returns the runs of the named other platforms, or else of the first few.
async fn runs_beside(
    history: &History,
    pairing: &Pairing,
    named: &[Platform],
) -> Result<Vec<Arc<Run>>> {
    let neighbours = history.neighbours(pairing).await?.into_iter();
    let mut runs: Vec<_> = neighbours.map(|neighbour| neighbour.target).collect();
    runs.retain(|run| !run.pruned);

    if named.is_empty() {
        runs.truncate(DEFAULT_OTHER_PLATFORMS);
    } else {
        runs.retain(|run| named.contains(&run.platform));
    }
    Ok(runs)
}

/// Adds up the listed rows by one field of their groups.
fn facets_by(field: fn(&Group) -> &str, sources: &GapSources, rows_by_group: &[u32]) -> Vec<Facet> {
    let groups = sources.catalog.names.groups().iter();
    let values = groups.map(|group| field(group));
    facets(values.zip(rows_by_group.iter().copied()))
}

/// Returns nothing for a class without a suite, since it is listed among the suites.
fn class_within_suite(group: &Group) -> &str {
    if group.suite.is_empty() {
        ""
    } else {
        &group.class
    }
}

/// Adds to each row of a page its name, its messages, its reason and its statuses in other runs.
async fn describe_rows(
    gaps: &Gaps,
    page: Page<Row>,
    sources: &GapSources,
    runs_beside: &[Arc<Run>],
) -> Result<Page<TestRow>> {
    let mut tests = Vec::new();
    let mut gap_tests = Vec::new();
    let mut message_keys = Vec::new();
    for row in &page.items {
        tests.push(row.test);
        message_keys.extend([row.baseline.message, row.target.message]);
        if sources.explained.find(row.test).is_some() {
            gap_tests.push(row.test);
        }
    }
    let (messages, statuses_by_run, details) = tokio::try_join!(
        gaps.results.messages(message_keys),
        gaps.results.statuses(runs_beside, &tests),
        gaps.details(sources, gap_tests),
    )?;

    let mut position = 0;
    Ok(page.map(|row| {
        let mut beside = BTreeMap::new();
        for (run, statuses) in runs_beside.iter().zip(&statuses_by_run) {
            let (status, _) = statuses[position];
            beside.insert(run.platform.clone(), status);
        }
        position += 1;

        let gap = sources.explained.find(row.test);
        TestRow {
            test: sources.catalog.names.test(row.test).into(),
            baseline: TestResult::new(row.baseline, &messages),
            target: TestResult::new(row.target, &messages),
            gap: gap.map(|gap| GapContext::new(gap, sources, &details)),
            beside,
        }
    }))
}

/// Returns every listed test, as the target's own files name it.
pub async fn tests(gaps: &Gaps, pairing: &Pairing, filter: &TestFilter) -> Result<RerunTests> {
    let gaps = &gaps.waiting(Wait::Forever);
    let pair = gaps.comparisons.pair(pairing).await?;
    let sources = gaps.sources(pairing).await?;
    let selection = filter.select(gaps, &pair, &sources).await?;

    let tests = selection.rows.into_iter().map(|row| row.test);
    gaps.results.as_written(&pairing.target, tests).await
}
