//! Every open gap of every platform: what is off, where, why and since when.

use std::cmp::Reverse;
use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde::Deserialize;
use time::{Duration, OffsetDateTime};
use utoipa::{IntoParams, ToSchema};

use super::gaps::SIDE_BY_SIDE;
use crate::parity::compare::parameter_sets::Family;
use crate::parity::ledger::reasons::group_by_reason;
use crate::parity::query::{Evidence, Facts, Filter, Here, Reads, TestQuery, Value};
use crate::parity::{
    ExplainedGap, GapDetails, GapSources, Platform, ReasonGroup, RenamedId, Run, Status, Test,
    TestName, Why,
};
use crate::report::Top;
use crate::report::comparison::HeldBack;
use crate::report::csv::{self, Export};
use crate::report::ledger::{GapContext, GapEntry, Ledger, LedgerReason};
use crate::service::facets::facets;
use crate::service::history::cards::all_held_back;
use crate::service::{Gaps, Paging, ProjectState, Result, Wait};

const MOST_REASONS: usize = 100;

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum LedgerSort {
    #[default]
    Oldest,
    Newest,
    /// Failures first.
    Status,
    Name,
}

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LedgerFilter {
    pub platform: Option<Platform>,
    /// Such as `python=3.12`. By default every series, with a gap that several share listed under the lowest.
    pub series: Option<String>,
    pub config: Option<String>,
    /// A suite, or a class where there is none.
    pub suite: Option<String>,
    /// May be repeated.
    #[serde(default)]
    #[param(inline, required = false)]
    pub status: Vec<Status>,
    pub category: Option<String>,
    /// A ticket, or `none` for gaps without one.
    pub ticket: Option<String>,
    /// An owner, or `none` for gaps without one.
    pub owner: Option<String>,
    /// Only gaps that are at least this many days old, or have been in a skip list that long.
    #[param(maximum = 65535)]
    pub older_than: Option<u16>,
    /// Whether a note, a rule or a skip list gives the reason.
    pub explained: Option<bool>,
    /// The `group` of a reason.
    pub group: Option<String>,
    /// Text in the test's name, message or reason.
    pub q: Option<String>,
    /// A query, such as `dtype:bfloat16 owner:none age:>30`.
    pub r#where: Option<String>,
    /// `oldest` unless given.
    #[param(inline)]
    pub sort: Option<LedgerSort>,
    /// Lists one gap for all the parameter sets of a test that share a platform, a status and a reason. Not in a CSV.
    pub fold: Option<bool>,
}

/// One gap of one platform.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    pub sources: &'a GapSources,
    pub gap: &'a ExplainedGap,
    pub why: &'a Why,
    began: Option<OffsetDateTime>,
}

impl<'a> Line<'a> {
    pub fn test(&self) -> Test<'a> {
        self.sources.catalog.test(self.gap.test)
    }

    /// Equal for lines that differ only in their test's parameters.
    pub fn fold_key(&self) -> (&'a Platform, Family<'a>, Status, &'a str) {
        (
            self.sources.platform(),
            Family::of(self.test()),
            self.gap.status,
            &self.why.group,
        )
    }
}

/// Groups the lines that differ only in their test's parameters. Returns each group's first line and its size.
fn folded<'a>(lines: &[Line<'a>]) -> Vec<(Line<'a>, u32)> {
    let mut firsts = Vec::new();
    let mut positions = HashMap::default();
    for line in lines {
        let position = *positions.entry(line.fold_key()).or_insert_with(|| {
            firsts.push((*line, 0));
            firsts.len() - 1
        });
        firsts[position].1 += 1;
    }
    firsts
}

/// A filter that has been checked, with the comparisons of the platforms that it chooses.
pub(super) struct Selection {
    filter: LedgerFilter,
    latest: Vec<GapSources>,
    held_back: Vec<HeldBack>,
    is_whole: bool,
    query: Arc<Filter>,
    /// For each of `latest`.
    evidence: Vec<Evidence>,
}

impl Selection {
    pub async fn new(gaps: &Gaps, filter: LedgerFilter) -> Result<Self> {
        let query = filter.query(&gaps.project)?;
        let chosen = filter
            .platform
            .as_ref()
            .map(|name| gaps.project.platform(name))
            .transpose()?;
        let mut latest = match &chosen {
            Some(platform) if gaps.project.targets().contains(platform) => {
                gaps.history.latest_of(platform).await?
            }
            Some(_) => Vec::new(),
            None => gaps.history.latest().await?,
        };
        let mut held_back = all_held_back(&gaps.history).await?;
        if let Some((platform, name)) = chosen.as_ref().zip(filter.series.as_ref()) {
            gaps.project.series(platform, name)?;
        }
        let is_chosen = |run: &Run| {
            chosen.as_ref().is_none_or(|chosen| run.platform == *chosen)
                && filter
                    .series
                    .as_ref()
                    .is_none_or(|name| run.series.is_named(name))
        };
        latest.retain(|pairing| is_chosen(&pairing.target));
        let latest = gaps.sources_of(&latest).await?;
        held_back.retain(|held| {
            gaps.project
                .run(held.run.run)
                .is_ok_and(|run| is_chosen(run))
        });
        let mut evidence = Vec::new();
        for sources in &latest {
            evidence.push(gaps.evidence(&query, &sources.pairing).await?);
        }
        let is_whole = query.is_empty();
        Ok(Self {
            query: gaps.filter(&query, None, Reads::Few).await?,
            is_whole,
            evidence,
            latest,
            held_back,
            filter,
        })
    }

    /// By platform, then by name.
    pub fn lines(&self) -> Vec<Line<'_>> {
        let mut lines = Vec::new();
        for (at, sources) in self.latest.iter().enumerate() {
            let lower_series = self.latest[..at]
                .iter()
                .filter(|lower| lower.platform() == sources.platform());
            let listed: HashSet<_> = lower_series
                .flat_map(|lower| &lower.explained.gaps)
                .map(|gap| gap.test)
                .collect();
            let explained = &sources.explained;
            let holds = self.query.on(&self.evidence[at]);
            let line = |gap| Line {
                sources,
                gap,
                why: explained.why(gap),
                began: sources.began(gap),
            };
            let is_wanted = |gap: &&ExplainedGap| {
                !listed.contains(&gap.test) && (self.is_whole || holds(&gap.row(&sources.catalog)))
            };
            lines.extend(explained.gaps.iter().filter(is_wanted).map(line));
        }
        lines
    }

    fn position(&self, line: &Line<'_>) -> Option<usize> {
        self.latest
            .iter()
            .position(|sources| std::ptr::eq(sources, line.sources))
    }

    fn sorted<'a>(&self, mut lines: Vec<Line<'a>>) -> Vec<Line<'a>> {
        let began = |line: &Line<'_>| line.began.map(OffsetDateTime::unix_timestamp);
        match self.filter.sort.unwrap_or_default() {
            LedgerSort::Oldest => lines.sort_by_key(began),
            LedgerSort::Newest => lines.sort_by_key(|line| Reverse(began(line))),
            LedgerSort::Status => {
                lines.sort_by_key(|line| (line.gap.status == Status::Missed, line.gap.status))
            }
            LedgerSort::Name => lines.sort_by_key(Line::test),
        }
        lines
    }

    /// The page's entries lack their details. Also returns each one's position in `latest`, and its test.
    fn ledger(&self, paging: Paging) -> (Ledger, Vec<(usize, RenamedId)>) {
        let lines = self.lines();
        let each_platform = || self.latest.iter().unique_by(|sources| sources.platform());
        let passes = each_platform()
            .map(|one| one.scored.scores.total().counted.passed_on_baseline())
            .sum();
        let groups = group_by_reason(lines.iter().map(|line| (line.why, line.gap.status)), passes);
        let mut spread = HashMap::<&str, (Vec<Platform>, Option<OffsetDateTime>)>::default();
        let mut suites = HashMap::<&str, u32>::default();
        for line in &lines {
            let (platforms, oldest) = spread
                .entry(&line.why.group)
                .or_insert((Vec::new(), line.began));
            if platforms.last() != Some(line.sources.platform()) {
                platforms.push(line.sources.platform().clone());
            }
            *oldest = line.began.min(*oldest);
            *suites.entry(line.test().group.area()).or_default() += 1;
        }
        let count = |wanted: fn(&&ReasonGroup) -> bool| {
            groups
                .iter()
                .filter(wanted)
                .map(|one| one.gaps as usize)
                .sum()
        };
        let reason = |group: &ReasonGroup| {
            let (platforms, oldest) = spread.remove(group.why.group.as_str()).unwrap_or_default();
            LedgerReason {
                group: group.clone(),
                platforms,
                oldest,
            }
        };
        let lines = self.sorted(lines);
        let mut shown = Vec::new();
        let mut entry = |line: &Line<'_>, folded| {
            shown.extend(self.position(line).map(|at| (at, line.gap.test)));
            GapEntry {
                folded,
                ..GapEntry::new(line.gap, line.sources, &GapDetails::default())
            }
        };
        let gaps = match self.filter.fold {
            Some(true) => paging.of(&folded(&lines), |(line, sets)| entry(line, Some(*sets))),
            _ => paging.of(&lines, |line| entry(line, None)),
        };
        let ledger = Ledger {
            pending: false,
            platforms: each_platform().map(GapSources::platform).cloned().collect(),
            held_back: self.held_back.clone(),
            explained_gaps: count(|group| group.explained),
            unexplained_gaps: count(|group| !group.explained),
            gaps_with_ticket: lines
                .iter()
                .filter(|line| !line.why.tickets.is_empty())
                .count(),
            reasons: Top::of(&groups, MOST_REASONS, reason),
            patterns: Vec::new(),
            categories: facets(lines.iter().map(|line| (line.why.category(), 1))),
            owners: facets(
                lines
                    .iter()
                    .map(|line| (line.why.owner.as_deref().unwrap_or_default(), 1)),
            ),
            suites: facets(suites),
            gaps,
        };
        (ledger, shown)
    }
}

impl LedgerFilter {
    /// Every field that chooses among a platform's gaps, as one query.
    pub(super) fn query(&self, project: &ProjectState) -> Result<TestQuery> {
        let or_none = |text: &String| {
            if text == "none" {
                Ok(Value::None)
            } else {
                Value::spelled(text.trim())
            }
        };
        let text = self
            .q
            .as_deref()
            .map(str::trim)
            .filter(|text| !text.is_empty())
            .map(Value::within)
            .transpose()?;
        let anywhere = |text: Value| {
            TestQuery::Any(vec![
                TestQuery::in_full_name(&text),
                Here::Message(text.clone()).into(),
                Here::Reason(text).into(),
            ])
        };
        let explained = |is_explained| {
            if is_explained {
                Here::Explained.into()
            } else {
                TestQuery::Not(Box::new(Here::Explained.into()))
            }
        };
        let statuses = self
            .status
            .iter()
            .map(|&status| Here::Status(status).into())
            .collect_vec();
        let here = [
            self.category
                .as_deref()
                .map(Value::spelled)
                .transpose()?
                .map(Here::Category),
            self.ticket
                .as_ref()
                .map(or_none)
                .transpose()?
                .map(Here::Ticket),
            self.owner
                .as_ref()
                .map(or_none)
                .transpose()?
                .map(Here::Owner),
            self.older_than
                .map(|days| Here::Age(Included(Duration::days(days.into())), Unbounded)),
            self.group.clone().map(Here::Group),
        ];
        let others = [
            (!statuses.is_empty()).then_some(TestQuery::Any(statuses)),
            self.config
                .clone()
                .map(|config| TestQuery::tag("config", Value::Exactly(config))),
            self.suite.as_deref().map(TestQuery::in_area),
            self.explained.map(explained),
            text.map(anywhere),
            Some(project.query(self.r#where.as_deref(), Facts::History)?),
        ];
        Ok(TestQuery::All(
            here.into_iter()
                .flatten()
                .map(Into::into)
                .chain(others.into_iter().flatten())
                .collect(),
        ))
    }
}

pub async fn page(gaps: &Gaps, filter: LedgerFilter, paging: Paging) -> Result<Ledger> {
    let selection = Selection::new(gaps, filter).await?;
    let ((mut ledger, shown), selection) = gaps
        .service
        .compute(move || (selection.ledger(paging), selection))
        .await?;
    let tests_of = |at| {
        shown
            .iter()
            .filter(|(own, _)| *own == at)
            .map(|(_, test)| *test)
            .collect()
    };
    let all = selection
        .latest
        .iter()
        .enumerate()
        .map(|(at, sources)| gaps.details(sources, tests_of(at)))
        .collect_vec();
    let details: Vec<_> = stream::iter(all)
        .buffered(SIDE_BY_SIDE)
        .try_collect()
        .await?;
    for (entry, (at, test)) in ledger.gaps.items.iter_mut().zip(shown) {
        let sources = &selection.latest[at];
        if let Some(gap) = sources.explained.find(test) {
            entry.context = GapContext::new(gap, sources, &details[at]);
        }
    }
    let patterns = if selection.is_whole {
        gaps.main_patterns(&selection.latest).await?
    } else {
        Vec::new()
    };
    Ok(Ledger {
        pending: gaps.history.is_pending(),
        patterns,
        ..ledger
    })
}

/// Every gap's test, as its platform names it.
pub async fn tests(gaps: &Gaps, filter: LedgerFilter) -> Result<Vec<TestName>> {
    let selection = Selection::new(&gaps.waiting(Wait::Forever), filter).await?;
    let lines = selection.lines();
    let mut tests = Vec::new();
    for of_run in lines.chunk_by(|a, b| std::ptr::eq(a.sources, b.sources)) {
        let ids = of_run.iter().map(|line| line.gap.test).collect_vec();
        tests.extend(
            gaps.results
                .as_written(&of_run[0].sources.pairing.target, ids)
                .await?,
        );
    }
    Ok(tests)
}

/// Writes the whole filtered ledger, without holding it in memory.
pub async fn csv(gaps: &Gaps, filter: LedgerFilter) -> Result<Export> {
    let selection = Selection::new(&gaps.waiting(Wait::Forever), filter).await?;
    let mut others = Vec::new();
    for sources in &selection.latest {
        others.push(gaps.others(&sources.pairing).await?);
    }
    Ok(Box::new(move |out| {
        let entry = |line: &Line<'_>| {
            let mut entry = GapEntry::new(line.gap, line.sources, &GapDetails::default());
            let others = selection.position(line).map_or(&[][..], |at| &others[at]);
            entry.context.also_on = line.sources.shared_with(line.gap.test, others).0;
            entry
        };
        csv::ledger(selection.sorted(selection.lines()).iter().map(entry), out)
    }))
}
