//! The tests of a comparison: any cell of its matrix, filtered and sorted.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::parity::query::{Facts, Here, Reads, TestQuery, Value};
use crate::parity::{
    Cause, GapSources, Group, Inclusion, Matrix, Messages, Outcome, Pair, Pairing, Platform, Row,
    Status, Tally, TestName,
};
use crate::report::RunRef;
use crate::report::ledger::GapContext;
use crate::service::facets::{Facet, facets};
use crate::service::{Gaps, Page, Paging, ProjectState, Result, Wait};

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
    /// `gaps` unless this or a status is given.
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
    /// Other platforms whose statuses to show; the first four unless given. May be repeated.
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

impl TestFilter {
    pub fn shown(&self) -> Show {
        self.show
            .unwrap_or(if self.on_baseline.is_some() || self.on_target.is_some() {
                Show::All
            } else {
                Show::Gaps
            })
    }

    fn matches(&self, row: &Row) -> bool {
        let is_shown = match self.shown() {
            Show::Excluded => matches!(row.inclusion, Inclusion::Excluded(_)),
            Show::Gaps => row.is_counted() && row.is_gap(),
            Show::TargetOnly => row.is_counted() && row.target.passed() && !row.baseline.passed(),
            Show::All => row.is_counted(),
        };
        is_shown
            && self
                .on_baseline
                .is_none_or(|status| row.baseline.status == status)
            && self
                .on_target
                .is_none_or(|status| row.target.status == status)
    }

    fn chosen_rows(
        &self,
        pair: &Pair,
        sources: &GapSources,
        holds: impl Fn(&Row) -> bool,
    ) -> (Vec<Row>, Tally) {
        if self.shown() == Show::Gaps
            && [&self.config, &self.suite, &self.class]
                .iter()
                .all(|name| name.is_none())
        {
            let gaps = sources
                .explained
                .gaps
                .iter()
                .filter_map(|gap| pair.row(gap.test));
            return (
                gaps.filter(|row| self.matches(row) && holds(row)).collect(),
                sources.scored.scores.total(),
            );
        }
        let is_chosen = |group: &Group| {
            let fields = [
                (&self.config, &*group.config),
                (&self.suite, group.area()),
                (&self.class, &group.class),
            ];
            fields
                .iter()
                .all(|(wanted, own)| wanted.as_deref().is_none_or(|wanted| wanted == *own))
        };
        let chosen: Vec<bool> = pair
            .names()
            .groups()
            .iter()
            .map(|group| is_chosen(group))
            .collect();
        let mut rows = Vec::new();
        let mut tally = Tally::default();
        for row in pair.rows().filter(|row| chosen[row.group as usize]) {
            tally.count(row.inclusion, row.baseline.status, row.target.status);
            if self.matches(&row) && holds(&row) {
                rows.push(row);
            }
        }
        (rows, tally)
    }

    /// The fields that leave the matrix as it is, as one query.
    fn query(&self, project: &ProjectState) -> Result<TestQuery> {
        let text = self
            .q
            .as_deref()
            .map(str::trim)
            .filter(|text| !text.is_empty())
            .map(Value::within)
            .transpose()?;
        let anywhere = |text: Value| {
            let messages = [
                Here::Message(text.clone()),
                Here::BaselineMessage(text.clone()),
            ]
            .map(Into::into);
            TestQuery::Any(
                [TestQuery::in_full_name(&text)]
                    .into_iter()
                    .chain(messages)
                    .collect(),
            )
        };
        let group = self.group.clone().map(|group| Here::Group(group).into());
        let written = project.query(self.r#where.as_deref(), Facts::History)?;
        Ok(TestQuery::All(
            [group, text.map(anywhere), Some(written)]
                .into_iter()
                .flatten()
                .collect(),
        ))
    }

    /// The rows that it lists, in no order, and the tally of the chosen config, suite and class.
    async fn rows(
        &self,
        gaps: &Gaps,
        pair: &Pair,
        sources: &GapSources,
    ) -> Result<(Vec<Row>, Tally)> {
        let (query, pairing) = (self.query(&gaps.project)?, &sources.pairing);
        let only_gaps = self.shown() == Show::Gaps;
        let filter = gaps
            .filter(
                &query,
                Some(pairing),
                if only_gaps { Reads::Few } else { Reads::Most },
            )
            .await?;
        let mut evidence = gaps.evidence(&query, pairing).await?;
        if !only_gaps && query.asks(|term| matches!(term, Here::Message(_))) {
            evidence
                .messages
                .push(gaps.results.messages_of(&pairing.target).await?);
        }
        if query.asks(|term| matches!(term, Here::BaselineMessage(_))) {
            evidence
                .messages
                .push(gaps.results.messages_of(&pairing.baseline).await?);
        }
        let (own, pair, sources) = (self.clone(), pair.clone(), sources.clone());
        gaps.service
            .compute(move || own.chosen_rows(&pair, &sources, filter.on(&evidence)))
            .await
    }

    fn sort(&self, rows: &mut [Row], paging: Paging, pair: &Pair, sources: &GapSources) {
        let began = |row: &Row| {
            sources
                .ages
                .began(row.test)
                .map_or(i64::MAX, |run| run.time.unix_timestamp())
        };
        let first = |row: &Row| match self.sort.unwrap_or_default() {
            Sort::Status => i64::from(!row.target.status.is_failure()),
            Sort::Name => 0,
            Sort::Time => -i64::from(row.target.millis),
            Sort::Oldest => began(row),
            Sort::Newest => -began(row),
        };
        let by_name = |a: &Row, b: &Row| match a.group == b.group {
            true => pair.names().name(a.test).cmp(pair.names().name(b.test)),
            false => pair.names().group(a.group).cmp(pair.names().group(b.group)),
        };
        paging.sort(rows, |a, b| {
            first(a).cmp(&first(b)).then_with(|| by_name(a, b))
        });
    }
}

pub async fn test_list(
    gaps: &Gaps,
    pairing: &Pairing,
    filter: TestFilter,
    paging: Paging,
) -> Result<TestList> {
    let Gaps {
        results,
        comparisons,
        history,
        service,
        ..
    } = gaps;
    let pair = comparisons.pair(pairing).await?;
    let sources = gaps.sources(pairing).await?;
    let (mut rows, tally) = filter.rows(gaps, &pair, &sources).await?;
    let mut neighbours = history.neighbours(pairing).await?;
    let beside = &filter.beside;
    neighbours.retain(|other| {
        !other.target.pruned && (beside.is_empty() || beside.contains(&other.target.platform))
    });
    neighbours.truncate(if beside.is_empty() {
        DEFAULT_OTHER_PLATFORMS
    } else {
        beside.len()
    });
    let choose = move || {
        filter.sort(&mut rows, paging, &pair, &sources);
        let mut counts = vec![0; pair.names().groups().len()];
        rows.iter().for_each(|row| counts[row.group as usize] += 1);
        (paging.of(&rows, |row| *row), counts, sources)
    };
    let (page, counts, sources) = service.compute(choose).await?;
    let tests: Vec<_> = page.items.iter().map(|row| row.test).collect();
    let runs: Vec<_> = neighbours.into_iter().map(|other| other.target).collect();
    let (messages, beside, details) = tokio::try_join!(
        results.messages(
            page.items
                .iter()
                .flat_map(|row| [row.baseline.message, row.target.message])
                .collect()
        ),
        results.statuses(&runs, &tests),
        gaps.details(
            &sources,
            tests
                .iter()
                .copied()
                .filter(|&test| sources.explained.find(test).is_some())
                .collect()
        ),
    )?;
    let names = &sources.catalog.names;
    let by = |field: fn(&Group) -> &str| {
        facets(
            names
                .groups()
                .iter()
                .map(|group| field(group))
                .zip(counts.iter().copied()),
        )
    };
    let mut positions = 0..;
    let row = |row: Row| {
        let at = positions.next().unwrap_or_default();
        TestRow {
            test: names.test(row.test).into(),
            baseline: TestResult::new(row.baseline, &messages),
            target: TestResult::new(row.target, &messages),
            gap: sources
                .explained
                .find(row.test)
                .map(|gap| GapContext::new(gap, &sources, &details)),
            beside: runs
                .iter()
                .zip(&beside)
                .map(|(run, of_run)| (run.platform.clone(), of_run[at].0))
                .collect(),
        }
    };
    Ok(TestList {
        matrix: tally.counted,
        excluded: tally.excluded.tests(),
        configs: by(|group| &group.config),
        suites: by(Group::area),
        classes: by(|group| {
            if group.suite.is_empty() {
                ""
            } else {
                &group.class
            }
        }),
        beside: runs.iter().map(|run| (&**run).into()).collect(),
        tests: page.map(row),
        pending: history.is_pending(),
    })
}

/// Every listed test, as the target names it.
pub async fn tests(gaps: &Gaps, pairing: &Pairing, filter: &TestFilter) -> Result<Vec<TestName>> {
    let gaps = &gaps.waiting(Wait::Forever);
    let (rows, _) = filter
        .rows(
            gaps,
            &gaps.comparisons.pair(pairing).await?,
            &gaps.sources(pairing).await?,
        )
        .await?;
    gaps.results
        .as_written(&pairing.target, rows.into_iter().map(|row| row.test))
        .await
}
