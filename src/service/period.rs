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
use crate::parity::compare::movement::Change;
use crate::parity::history::series::title;
use crate::parity::{GapSources, Platform, Series};
use crate::report::Top;
use crate::report::period::{AGES, OwnedGaps, PeriodReport, PlatformPeriod};
use crate::report::releases::ChangeCount;

const TESTS_NAMED: usize = 5;
const EXPIRES_SOON: Duration = Duration::weeks(2);

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PeriodQuery {
    /// The first day: a date, a length such as `7d` or `4w`, or a release, commit or label. `7d` unless given.
    pub from: Option<String>,
    /// The last day; today unless given.
    pub to: Option<Date>,
    /// Every platform unless given. May be repeated.
    #[serde(default)]
    #[param(required = false)]
    pub platform: Vec<Platform>,
}

fn first_day(project: &ProjectState, text: &str, last: Date) -> Result<Date> {
    if let Some((_, [number, unit])) = regex::regex!("(?i)^([1-9][0-9]{0,3}) ?(d|days?|w|weeks?)$")
        .captures(text.trim())
        .map(|it| it.extract())
    {
        let days = number.parse::<i64>().map_err(Error::internal)?
            * if unit.starts_with(['w', 'W']) { 7 } else { 1 };
        return Ok(last - Duration::days(days - 1));
    }
    let of_run = project
        .targets()
        .into_iter()
        .find_map(|it| RunName::from(&text).find(project, Some(&it), None).ok());
    let day = end_of("from", text)
        .ok()
        .map(|time| time.date())
        .or(of_run.and_then(|run| run.time.date().next_day()));
    day.ok_or_else(|| {
        Error::Invalid(format!(
            "`{text}` is no date, no length such as 7d, and no run's name"
        ))
    })
}

pub async fn report(gaps: &Gaps, query: &PeriodQuery) -> Result<PeriodReport> {
    let gaps = &gaps.waiting(Wait::Forever);
    let project = &gaps.project;
    let to = query.to.map_or(project.today, |day| day.min(project.today));
    if to.year() < 1970 {
        return Err(Error::Invalid("`to` must be in 1970 or later".into()));
    }
    let from = first_day(project, query.from.as_deref().unwrap_or("7d"), to)?;
    if from > to {
        return Err(Error::Invalid(format!(
            "the period would begin on {from}, after its last day, {to}"
        )));
    }
    let named: Vec<_> = query
        .platform
        .iter()
        .map(|name| project.platform(name))
        .try_collect()?;
    let chosen = project
        .targets()
        .into_iter()
        .filter(|it| named.is_empty() || named.contains(it))
        .collect_vec();
    let (mut platforms, mut without_a_run) = (Vec::new(), Vec::new());
    for platform in &chosen {
        for series in project.timeline.series_of(platform) {
            match of_series(gaps, platform, &series, from, to).await? {
                Some(period) => platforms.push(period),
                None => without_a_run.push(title(platform, series.name().as_deref())),
            }
        }
    }
    let goals = goals::progress(&gaps.history, &chosen, to).await?;
    let expiring = project
        .expiring(to, to + EXPIRES_SOON)
        .into_iter()
        .map(|(reason, _)| reason.clone())
        .collect();
    Ok(PeriodReport {
        project: project.name.clone(),
        from,
        to,
        platforms,
        goals,
        expiring,
        without_a_run,
    })
}

async fn of_series(
    gaps: &Gaps,
    platform: &Platform,
    series: &Series,
    from: Date,
    to: Date,
) -> Result<Option<PlatformPeriod>> {
    let Gaps {
        project,
        comparisons,
        history,
        ..
    } = gaps;
    let timeline = &project.timeline;
    let runs = timeline
        .runs_in(platform, series, &timeline.default_branch)
        .filter(|run| run.time.date() <= to)
        .collect_vec();
    let Some(after) = comparisons
        .first_complete(runs.iter().copied().rev())
        .await?
    else {
        return Ok(None);
    };
    let (earlier, within) = runs.split_at(runs.partition_point(|run| run.time.date() < from));
    let before = comparisons
        .first_complete(earlier.iter().rev().chain(within).copied())
        .await?;
    let before = before.filter(|before| before.target.id != after.target.id);
    let sources = gaps.sources(&after).await?;
    let figures = comparisons.compare(&after).await?.total.figures;
    let mut period = PlatformPeriod {
        platform: platform.clone(),
        series: series.name(),
        run: (&*after.target).into(),
        figures,
        earlier: before.as_ref().map(|before| (&*before.target).into()),
        change: None,
        changes: Vec::new(),
        marks: Vec::new(),
        fixed: Top::default(),
        regressed: Top::default(),
        owners: by_owner(&sources, to),
        held_back: within
            .iter()
            .rev()
            .take_while(|run| run.id != after.target.id)
            .count(),
    };
    let Some(before) = before else {
        return Ok(Some(period));
    };
    period.change = figures.change_from(&comparisons.compare(&before).await?.total.figures);
    period.marks = timeline
        .marks(&before, &after)
        .into_iter()
        .map(|mark| mark.text)
        .collect();
    if !before.has_pruned_side() && !after.has_pruned_side() {
        let moves = history.moves(&before, &after).await?;
        let tests = |is_wanted: fn(Change) -> bool| {
            let wanted = moves
                .iter()
                .filter(|moved| is_wanted(moved.change))
                .collect_vec();
            Top::of(&wanted, TESTS_NAMED, |moved| {
                sources.catalog.test(moved.test).into()
            })
        };
        (period.fixed, period.regressed) = (
            tests(|change| change == Change::Fixed),
            tests(Change::is_regression),
        );
        period.changes = ChangeCount::of(&moves);
    }
    Ok(Some(period))
}

fn by_owner(sources: &GapSources, day: Date) -> Vec<OwnedGaps> {
    let mut counts = BTreeMap::<_, [u32; 4]>::new();
    for gap in &sources.explained.gaps {
        let days = sources
            .began(gap)
            .map_or(0, |began| (day - began.date()).whole_days());
        counts.entry(&sources.explained.why(gap).owner).or_default()
            [AGES.partition_point(|(_, under)| *under <= days)] += 1;
    }
    let owners = counts.into_iter().map(|(owner, by_age)| OwnedGaps {
        owner: owner.clone(),
        gaps: by_age.iter().sum(),
        by_age,
    });
    owners.sorted_by_key(|one| Reverse(one.gaps)).collect()
}
