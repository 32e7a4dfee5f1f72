//! The report on a week, or on any other period.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Deserialize;
use time::{Date, Duration};
use utoipa::IntoParams;

use super::compare::run_name::{RunName, end_of};
use super::history::goals;
use super::{Error, Gaps, ProjectState, Result, Wait};
use crate::parity::compare::movement::{Change, Moved};
use crate::parity::history::series::title;
use crate::parity::{GapSources, Pairing, Platform, RenamedCatalog, Series, TestName};
use crate::report::Top;
use crate::report::period::{AGES, OwnedGaps, PeriodReport, PlatformPeriod};
use crate::report::releases::ChangeCount;

const DEFAULT_LENGTH: &str = "7d";
/// How many of the fixed tests, and of the regressed ones, are named.
const TESTS_NAMED: usize = 5;
/// Reasons are listed if they expire within this time after the period.
const EXPIRES_SOON: Duration = Duration::weeks(2);

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PeriodQuery {
    /// The first day: a date, a length such as `7d` or `4w`, or a release, commit or label.
    /// Default: `7d`.
    pub from: Option<String>,
    /// The last day. Default: today.
    pub to: Option<Date>,
    /// May be repeated. Default: every platform.
    #[serde(default)]
    #[param(required = false)]
    pub platform: Vec<Platform>,
}

/// The first and the last day of a report. Both are included.
#[derive(Clone, Copy)]
struct Days {
    from: Date,
    to: Date,
}

impl Days {
    fn of(project: &ProjectState, query: &PeriodQuery) -> Result<Self> {
        let to = query.to.unwrap_or(project.today).min(project.today);
        if to.year() < 1970 {
            return Err(Error::Invalid("`to` must be in 1970 or later".into()));
        }

        let from = query.from.as_deref().unwrap_or(DEFAULT_LENGTH);
        let from = first_day(project, from, to)?;
        if from > to {
            return Err(Error::Invalid(format!(
                "the period would begin on {from}, after its last day, {to}"
            )));
        }
        Ok(Self { from, to })
    }
}

/// Reads `from` as a length, else as a date, else as the name of the last run before the period.
fn first_day(project: &ProjectState, text: &str, last_day: Date) -> Result<Date> {
    if let Some(days) = length_in_days(text) {
        return Ok(last_day - Duration::days(days - 1));
    }
    if let Ok(time) = end_of("from", text) {
        return Ok(time.date());
    }

    let name = RunName::from(&text);
    for platform in project.targets() {
        if let Ok(run) = name.find(project, Some(&platform), None)
            && let Some(day_after) = run.first_tested().date().next_day()
        {
            return Ok(day_after);
        }
    }
    Err(Error::Invalid(format!(
        "`{text}` is no date, no length such as 7d, and no run's name"
    )))
}

/// Parses a length such as `7d` or `4 weeks`.
fn length_in_days(text: &str) -> Option<i64> {
    let pattern = regex::regex!("(?i)^([1-9][0-9]{0,3}) ?(d|days?|w|weeks?)$");
    let (_, [number, unit]) = pattern.captures(text.trim())?.extract();
    let number: i64 = number.parse().ok()?;
    if unit.starts_with(['w', 'W']) {
        Some(number * 7)
    } else {
        Some(number)
    }
}

/// Returns what happened to each chosen platform in the period.
pub async fn report(gaps: &Gaps, query: &PeriodQuery) -> Result<PeriodReport> {
    let gaps = &gaps.waiting(Wait::Forever);
    let project = &gaps.project;
    let days = Days::of(project, query)?;
    let chosen = chosen_targets(project, &query.platform)?;

    let mut platforms = Vec::new();
    let mut without_a_run = Vec::new();
    for platform in &chosen {
        for series in project.timeline.series_of(platform) {
            match of_series(gaps, platform, &series, days).await? {
                Some(period) => platforms.push(period),
                None => without_a_run.push(title(platform, series.name().as_deref())),
            }
        }
    }

    let expiring = project
        .expiring(days.to, days.to + EXPIRES_SOON)
        .into_iter()
        .map(|(reason, _)| reason.clone())
        .collect();
    Ok(PeriodReport {
        project: project.name.clone(),
        from: days.from,
        to: days.to,
        platforms,
        goals: goals::progress(&gaps.history, &chosen, days.to).await?,
        expiring,
        without_a_run,
    })
}

/// Returns the targets with these names, or all of them if there are no names.
fn chosen_targets(project: &ProjectState, names: &[Platform]) -> Result<Vec<Platform>> {
    let mut named = Vec::new();
    for name in names {
        named.push(project.platform(name)?);
    }
    let mut targets = project.targets();
    if !named.is_empty() {
        targets.retain(|platform| named.contains(platform));
    }
    Ok(targets)
}

/// Returns one series' part of the report, or None if it had no complete run by the period's end.
async fn of_series(
    gaps: &Gaps,
    platform: &Platform,
    series: &Series,
    days: Days,
) -> Result<Option<PlatformPeriod>> {
    let comparisons = &gaps.comparisons;
    let timeline = &gaps.project.timeline;
    let runs = timeline
        .runs_in(platform, series, &timeline.default_branch)
        .filter(|run| run.first_tested().date() <= days.to)
        .collect_vec();
    let (earlier, within): (Vec<_>, Vec<_>) = runs
        .iter()
        .copied()
        .partition(|run| run.first_tested().date() < days.from);

    let newest_first = runs.iter().rev().copied();
    let Some(after) = comparisons.first_complete(newest_first).await? else {
        return Ok(None);
    };
    let incomplete_runs = within
        .iter()
        .filter(|run| run.order() > after.target.order());

    let sources = gaps.sources(&after).await?;
    let mut period = PlatformPeriod {
        platform: platform.clone(),
        series: series.name(),
        run: after.target.as_ref().into(),
        tested: after.target.last_tested(),
        figures: comparisons.compare(&after).await?.total.figures,
        earlier: None,
        change: None,
        changes: Vec::new(),
        marks: Vec::new(),
        fixed: Top::default(),
        regressed: Top::default(),
        owners: by_owner(&sources, days.to),
        held_back: incomplete_runs.count(),
    };

    // Changes count from the last complete run before the period, or else from the first in it.
    let starts = earlier.iter().rev().chain(&within).copied();
    if let Some(before) = comparisons.first_complete(starts).await?
        && before.target.id != after.target.id
    {
        add_changes(&mut period, gaps, &before, &after).await?;
    }
    Ok(Some(period))
}

/// Fills in what changed from one comparison to the other.
async fn add_changes(
    period: &mut PlatformPeriod,
    gaps: &Gaps,
    before: &Pairing,
    after: &Pairing,
) -> Result<()> {
    let figures_before = gaps.comparisons.compare(before).await?.total.figures;
    let marks = gaps.project.timeline.marks(before, after);
    period.earlier = Some(before.target.as_ref().into());
    period.change = period.figures.change_from(&figures_before);
    period.marks = marks.into_iter().map(|mark| mark.text).collect();

    // Without the results, only the figures are known.
    if before.has_pruned_side() || after.has_pruned_side() {
        return Ok(());
    }
    let moves = gaps.history.moves(before, after).await?;
    let catalog = gaps.results.catalog().await?;
    period.fixed = named_tests(&moves, &catalog, |change| change == Change::Fixed);
    period.regressed = named_tests(&moves, &catalog, Change::is_regression);
    period.changes = ChangeCount::of(&moves);
    Ok(())
}

/// Counts the tests that changed in a wanted way, and names the first few.
fn named_tests(
    moves: &[Moved],
    catalog: &RenamedCatalog,
    is_wanted: fn(Change) -> bool,
) -> Top<TestName> {
    let wanted: Vec<_> = moves
        .iter()
        .filter(|moved| is_wanted(moved.change))
        .collect();
    Top::of(&wanted, TESTS_NAMED, |moved| {
        catalog.test(moved.test).into()
    })
}

/// Counts each owner's gaps by their age on `day`. The owner with the most comes first.
fn by_owner(sources: &GapSources, day: Date) -> Vec<OwnedGaps> {
    let mut counts = BTreeMap::<_, [u32; AGES.len()]>::new();
    for gap in &sources.explained.gaps {
        let age_in_days = match sources.began(gap) {
            Some(began) => (day - began.date()).whole_days(),
            None => 0,
        };
        let age_group = AGES.partition_point(|(_, under_days)| *under_days <= age_in_days);
        let owner = &sources.explained.why(gap).owner;
        counts.entry(owner).or_default()[age_group] += 1;
    }

    let mut owners = Vec::new();
    for (owner, by_age) in counts {
        owners.push(OwnedGaps {
            owner: owner.clone(),
            gaps: by_age.iter().sum(),
            by_age,
        });
    }
    owners.sort_by_key(|owner| Reverse(owner.gaps));
    owners
}
