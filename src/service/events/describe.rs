//! Puts what has happened into words and facts, for everyone or for one subscription.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Value, json};
use time::{Date, Duration};

use super::steps;
use crate::parity::display::{first_few, percent, plural, short_commit};
use crate::parity::history::series::title;
use crate::parity::ledger::annotations::covers_platform;
use crate::parity::query::{Facts, Here, Reads, TestQuery};
use crate::parity::{Pairing, Platform, Run, RunId, Why};
use crate::report::RunRef;
use crate::report::comparison::HeldBack;
use crate::report::events::{Event, EventType, SubscriptionSettings};
use crate::report::excerpt::excerpt;
use crate::report::releases::{ReleaseSummary, Superseded};
use crate::service::period::{self, PeriodQuery};
use crate::service::{Gaps, ProjectState, Result};

const MOST_LINES: usize = 15;

pub(super) enum Happening {
    /// From one comparison to another, if any test moved that way.
    Regression([Pairing; 2]),
    Recovery([Pairing; 2]),
    /// With the first of the runs.
    HeldBack(HeldBack, RunId),
    /// With the usual time between runs.
    Silent(Arc<Run>, Duration),
    Expiring(Why),
    Release(ReleaseSummary),
    Superseded(ReleaseSummary, Superseded),
    /// On the week before this Monday.
    Report(Date),
}

/// The platforms and the tests that somebody wants to hear of.
pub(super) struct Audience {
    platforms: Vec<String>,
    pub query: TestQuery,
}

impl Audience {
    pub fn everyone() -> Self {
        Self {
            platforms: Vec::new(),
            query: TestQuery::All(Vec::new()),
        }
    }

    /// A query that the rules no longer understand narrows nothing, since too much is better than silence.
    pub fn of(project: &ProjectState, settings: &SubscriptionSettings) -> Self {
        let query = project
            .query(settings.query.as_deref(), Facts::History)
            .unwrap_or(Self::everyone().query);
        let was_named =
            |name: &String| covers_platform(&settings.platforms, name.parse().ok().as_ref());
        let renamed = project
            .platforms
            .iter()
            .filter(|row| !settings.platforms.is_empty() && row.former_names.iter().any(was_named));
        Self {
            platforms: settings
                .platforms
                .iter()
                .cloned()
                .chain(renamed.map(|row| row.platform.to_string()))
                .collect(),
            query,
        }
    }

    pub fn is_everyone(&self) -> bool {
        self.platforms.is_empty() && self.query.is_empty()
    }

    fn has(&self, platform: &Platform) -> bool {
        covers_platform(&self.platforms, Some(platform))
    }
}

/// An event that lacks only its type and its time.
pub(super) struct Words {
    pub platforms: Vec<Platform>,
    pub title: String,
    pub details: Vec<String>,
    pub path: String,
    pub data: Value,
}

impl Happening {
    pub fn key(&self) -> String {
        match self {
            Self::Regression([_, after]) => format!("regression {}", after.target.id),
            Self::Recovery([_, after]) => format!("recovery {}", after.target.id),
            Self::HeldBack(_, first) => format!("held back {first}"),
            Self::Silent(run, _) => format!("silent {}", run.id),
            Self::Expiring(why) => format!(
                "expiring {} {}",
                why.group,
                why.expires.unwrap_or(Date::MIN)
            ),
            Self::Release(release) => format!("release {}", release.id),
            Self::Superseded(release, mark) => {
                format!("superseded {} {:?}", release.id, mark.successor)
            }
            Self::Report(monday) => format!("report {monday}"),
        }
    }

    /// None if there is nothing in it for this audience.
    pub async fn event(&self, gaps: &Gaps, audience: &Audience) -> Result<Option<Event>> {
        let (kind, words) = match self {
            Self::Regression([_, after]) | Self::Recovery([_, after])
                if !audience.has(&after.target.platform) =>
            {
                return Ok(None);
            }
            Self::Regression(step) => (
                EventType::Regression,
                steps::regression(gaps, step, &audience.query).await?,
            ),
            Self::Recovery(step) => (
                EventType::Recovery,
                steps::recovery(gaps, step, &audience.query).await?,
            ),
            Self::HeldBack(held, _) => (EventType::HeldBack, Some(held_back(held))),
            Self::Silent(run, pause) => {
                (EventType::Silent, Some(silent(&gaps.project, run, *pause)))
            }
            Self::Expiring(why) => (EventType::Expiring, expiring(gaps, why, audience).await?),
            Self::Release(row) => (EventType::Release, Some(release(row, None, audience))),
            Self::Superseded(row, mark) => {
                (EventType::Release, Some(release(row, Some(mark), audience)))
            }
            Self::Report(monday) => (EventType::Report, report(gaps, *monday, audience).await?),
        };
        let words = words.filter(|it| {
            audience.platforms.is_empty()
                || it.platforms.iter().any(|platform| audience.has(platform))
        });
        let time = gaps.project.now().truncate_to_second();
        Ok(words.map(
            |Words {
                 platforms,
                 title,
                 details,
                 path,
                 data,
             }| Event {
                kind,
                time,
                platforms,
                title,
                details,
                path,
                data,
            },
        ))
    }
}

fn at_most(mut lines: Vec<String>) -> Vec<String> {
    let more = lines.split_off(lines.len().min(MOST_LINES)).len();
    lines.extend((more > 0).then(|| format!("… and {more} more")));
    lines
}

fn held_back(held: &HeldBack) -> Words {
    let name = title(&held.run.platform, held.series.as_deref());
    Words {
        platforms: vec![held.run.platform.clone()],
        title: format!("{name} has had no complete run since {}", held.since.date()),
        details: std::iter::once(excerpt(held.cause(), 300))
            .chain(held.what_to_do.clone())
            .collect(),
        path: format!("/runs/{}", held.run.run),
        data: json!(held),
    }
}

fn silent(project: &ProjectState, run: &Run, pause: Duration) -> Words {
    let days = plural((project.now() - run.time).whole_days(), "day");
    let hours = pause.whole_hours().max(1);
    let pause = if hours < 20 {
        plural(hours, "hour")
    } else {
        plural((hours + 12) / 24, "day")
    };
    Words {
        platforms: vec![run.platform.clone()],
        title: format!(
            "{} has sent no run for {days}",
            title(&run.platform, run.series.name().as_deref())
        ),
        details: vec![format!(
            "Its last was on {}, and they used to be {pause} apart.",
            run.time.date()
        )],
        path: format!("/runs/{}", run.id),
        data: json!({ "platform": run.platform, "series": run.series.name(), "last": RunRef::from(run) }),
    }
}

/// An exclusion has no gaps to be chosen by. A reason that explains no gap can expire untold.
async fn expiring(gaps: &Gaps, why: &Why, audience: &Audience) -> Result<Option<Words>> {
    let project = &gaps.project;
    let query = TestQuery::All(vec![
        Here::Group(why.group.clone()).into(),
        audience.query.clone(),
    ]);
    let (filter, catalog) = (
        gaps.filter(&query, None, Reads::Few).await?,
        gaps.results.catalog().await?,
    );
    let (mut platforms, mut count) = (Vec::new(), 0);
    for pairing in gaps
        .history
        .latest()
        .await?
        .iter()
        .filter(|it| audience.has(&it.target.platform))
    {
        let evidence = gaps.evidence(&query, pairing).await?;
        let holds = filter.on(&evidence);
        let here = evidence
            .explained
            .gaps
            .iter()
            .filter(|gap| holds(&gap.row(&catalog)))
            .count();
        platforms.extend((here > 0).then(|| pairing.target.platform.clone()));
        count += here;
    }
    platforms.dedup();
    let exclusion = project
        .rules()
        .excludes
        .iter()
        .find(|rule| Why::of_rule(rule, project.rules()).group == why.group);
    let (effect, path) = match exclusion {
        Some(rule) if audience.query.is_empty() => {
            platforms = project
                .targets()
                .into_iter()
                .filter(|it| rule.selector.matches_platform(Some(it)))
                .collect();
            (
                "The tests that it excludes will then count.".into(),
                "/rules".into(),
            )
        }
        _ if count == 0 => return Ok(None),
        _ => {
            let covered = format!("{} on {}", plural(count, "gap"), first_few(&platforms, 5));
            (
                format!("It explains {covered}, which will then fail the gate."),
                format!("/ledger?group={}", why.group),
            )
        }
    };
    let facts = why
        .owner
        .iter()
        .map(|owner| format!("owner {owner}"))
        .chain(why.tickets.iter().map(|ticket| ticket.id.clone()));
    Ok(why.expires.map(|day| Words {
        title: format!(
            "A reason expires after {day}: {}",
            excerpt(&why.reason, 120)
        ),
        details: vec![effect, why.place.iter().cloned().chain(facts).join("; ")],
        path,
        data: json!({ "reason": why, "gaps": count, "platforms": platforms }),
        platforms,
    }))
}

fn release(row: &ReleaseSummary, mark: Option<&Superseded>, audience: &Audience) -> Words {
    let scores = row
        .head
        .scores
        .iter()
        .filter(|(platform, _)| audience.has(platform));
    let parities = scores
        .map(|(platform, score)| format!("{platform}: {}", percent(score.parity)))
        .collect();
    let what = mark.map_or(
        format!("was made, at {}", short_commit(&row.head.commit)),
        |_| "is superseded".into(),
    );
    Words {
        platforms: row.head.scores.keys().cloned().collect(),
        title: format!("Release {} {what}", row.name),
        details: mark.map_or(at_most(parities), |mark| vec![mark.notice()]),
        path: format!("/releases/{}", row.name),
        data: json!({ "release": row.name, "commit": row.head.commit, "scores": row.head.scores, "superseded": mark }),
    }
}

/// None for a week in which nothing ran, since silence has been told of once already.
async fn report(gaps: &Gaps, monday: Date, audience: &Audience) -> Result<Option<Words>> {
    let platforms = gaps
        .project
        .targets()
        .into_iter()
        .filter(|platform| audience.has(platform))
        .collect_vec();
    let query = PeriodQuery {
        from: None,
        to: monday.previous_day(),
        platform: platforms.clone(),
    };
    let report = period::report(gaps, &query).await?;
    if report
        .platforms
        .iter()
        .all(|one| one.run.time.date() < report.from && one.held_back == 0)
    {
        return Ok(None);
    }
    let lines = report.platforms.iter().map(|one| one.summary(report.from));
    let goals = report.goals.iter().map(|goal| format!("Goal: {goal}"));
    let narrowed = if audience.platforms.is_empty() {
        &[]
    } else {
        platforms.as_slice()
    };
    let figures = report.platforms.iter().map(|it| json!({ "platform": it.platform, "series": it.series, "parity": it.figures.parity, "change": it.change, "gaps": it.figures.gaps }));
    Ok(Some(Words {
        title: format!("The week of {} to {}", report.from, report.to),
        details: [at_most(lines.collect()), at_most(goals.collect())].concat(),
        path: format!("/report?{}", report.pinned_query(narrowed)),
        data: json!({ "from": report.from, "to": report.to, "platforms": figures.collect_vec() }),
        platforms,
    }))
}
