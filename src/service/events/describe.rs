//! Turns what has happened into an event, for everyone or for one subscription.

use std::sync::Arc;

use serde_json::json;
use time::{Date, Duration};

use super::steps::{self, SeriesStep};
use super::text::EventText;
use crate::parity::display::{first_few, percent, plural, short_commit};
use crate::parity::history::series::title;
use crate::parity::query::{ExpectedReads, Facts, RowTerm, TestQuery};
use crate::parity::{Platform, Run, RunId, Why};
use crate::report::RunRef;
use crate::report::comparison::IncompleteRuns;
use crate::report::events::{Event, EventType, SubscriptionSettings};
use crate::report::excerpt::excerpt;
use crate::report::releases::{ReleaseSummary, Superseded};
use crate::service::period::{self, PeriodQuery};
use crate::service::{Gaps, ProjectState, Result};

/// How many platforms or goals an event gives a line each, and how many one line names.
const MAX_LINES: usize = 15;
const PLATFORMS_IN_A_LINE: usize = 5;
/// Where long texts are cut, in characters.
const LONGEST_CAUSE: usize = 300;
const LONGEST_REASON_IN_TITLE: usize = 120;
/// A pause of this many hours or more is given in days.
const HOURS_SHOWN_AS_A_DAY: i64 = 20;

/// Something that has happened. It becomes an event if it holds anything for an audience.
pub(super) enum Candidate {
    /// A step in which gaps may have opened.
    Regression(SeriesStep),
    /// A step in which tests may have begun to pass.
    Recovery(SeriesStep),
    /// A series has had only incomplete runs for too long.
    Incomplete {
        runs: IncompleteRuns,
        first_run: RunId,
    },
    /// A series has sent no run for too long.
    Silent {
        last_run: Arc<Run>,
        usual_pause: Duration,
    },
    /// A rule's or a note's reason is about to expire.
    Expiring(Why),
    Release(ReleaseSummary),
    Superseded(ReleaseSummary, Superseded),
    /// The week before this Monday has ended.
    WeeklyReport {
        monday: Date,
    },
}

/// The platforms and the tests that somebody wants to hear of.
pub(super) struct Audience {
    /// None if every platform is wanted.
    platforms: Option<Vec<Platform>>,
    query: TestQuery,
}

impl Audience {
    pub fn everyone() -> Self {
        Self {
            platforms: None,
            query: TestQuery::All(Vec::new()),
        }
    }

    /// Returns the audience of a subscription.
    pub fn of(project: &ProjectState, settings: &SubscriptionSettings) -> Self {
        let mut audience = Self::everyone();
        // A query that today's rules do not understand is ignored: too much is better than silence.
        if let Ok(query) = project.query(settings.query.as_deref(), Facts::History) {
            audience.query = query;
        }
        if !settings.platforms.is_empty() {
            let named = |pattern: &String| project.platforms_named(pattern).unwrap_or_default();
            audience.platforms = Some(settings.platforms.iter().flat_map(named).collect());
        }
        audience
    }

    pub fn is_everyone(&self) -> bool {
        self.platforms.is_none() && self.query.is_empty()
    }

    fn wants(&self, platform: &Platform) -> bool {
        match &self.platforms {
            Some(wanted) => wanted.contains(platform),
            None => true,
        }
    }

    fn wants_any(&self, platforms: &[Platform]) -> bool {
        self.platforms.is_none() || platforms.iter().any(|platform| self.wants(platform))
    }
}

impl Candidate {
    /// Returns the key under which the event is stored, so that it is recorded only once.
    pub fn key(&self) -> String {
        match self {
            Self::Regression(step) | Self::Recovery(step) => {
                step_key(self.kind(), step.after.target.id)
            }
            Self::Incomplete { first_run, .. } => held_back_key(*first_run),
            Self::Silent { last_run, .. } => format!("silent {}", last_run.id),
            Self::Expiring(why) => {
                let last_day = why.expires.unwrap_or(Date::MIN);
                format!("expiring {} {last_day}", why.group)
            }
            Self::Release(release) => format!("release {}", release.id),
            Self::Superseded(release, mark) => {
                format!("superseded {} {:?}", release.id, mark.successor)
            }
            Self::WeeklyReport { monday } => format!("report {monday}"),
        }
    }

    /// Returns the event for this audience, or None if there is nothing in it for them.
    pub async fn event(&self, gaps: &Gaps, audience: &Audience) -> Result<Option<Event>> {
        let Some(text) = self.text(gaps, audience).await? else {
            return Ok(None);
        };
        if !audience.wants_any(&text.platforms) {
            return Ok(None);
        }

        let mut event = text.into_event(self.kind(), gaps.project.now());
        if let Self::Regression(step) | Self::Recovery(step) = self {
            event.uploads = step.uploads();
        }
        Ok(Some(event))
    }

    fn kind(&self) -> EventType {
        match self {
            Self::Regression(_) => EventType::Regression,
            Self::Recovery(_) => EventType::Recovery,
            Self::Incomplete { .. } => EventType::HeldBack,
            Self::Silent { .. } => EventType::Silent,
            Self::Expiring(_) => EventType::Expiring,
            Self::Release(_) | Self::Superseded(..) => EventType::Release,
            Self::WeeklyReport { .. } => EventType::Report,
        }
    }

    async fn text(&self, gaps: &Gaps, audience: &Audience) -> Result<Option<EventText>> {
        match self {
            // Describing a step is costly, so the platform is checked first.
            Self::Regression(step) | Self::Recovery(step)
                if !audience.wants(&step.after.target.platform) =>
            {
                Ok(None)
            }
            Self::Regression(step) => steps::regression(gaps, step, &audience.query).await,
            Self::Recovery(step) => steps::recovery(gaps, step, &audience.query).await,
            Self::Incomplete { runs, .. } => Ok(Some(incomplete(runs))),
            Self::Silent {
                last_run,
                usual_pause,
            } => Ok(Some(silent(&gaps.project, last_run, *usual_pause))),
            Self::Expiring(why) => expiring(gaps, why, audience).await,
            Self::Release(summary) => Ok(Some(release(summary, audience))),
            Self::Superseded(summary, mark) => Ok(Some(superseded(summary, mark))),
            Self::WeeklyReport { monday } => weekly_report(gaps, *monday, audience).await,
        }
    }
}

/// Returns the key of a run's regression or recovery.
pub(super) fn step_key(kind: EventType, run: RunId) -> String {
    format!("{kind} {run}")
}

/// Returns the key of the event that a series has had no complete run from this one on.
pub(super) fn held_back_key(first_run: RunId) -> String {
    format!("held back {first_run}")
}

/// Replaces the lines beyond the first few with one that counts them.
fn limit_lines(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MAX_LINES {
        let more = lines.len() - MAX_LINES;
        lines.truncate(MAX_LINES);
        lines.push(format!("… and {more} more"));
    }
    lines
}

fn incomplete(runs: &IncompleteRuns) -> EventText {
    let name = title(&runs.run.platform, runs.series.as_deref());
    let mut details = vec![excerpt(runs.cause(), LONGEST_CAUSE)];
    details.extend(runs.what_to_do.clone());
    EventText {
        platforms: vec![runs.run.platform.clone()],
        title: format!("{name} has had no complete run since {}", runs.since.date()),
        details,
        path: format!("/runs/{}", runs.run.run),
        data: json!(runs),
    }
}

fn silent(project: &ProjectState, last_run: &Run, usual_pause: Duration) -> EventText {
    let name = title(&last_run.platform, last_run.series.name().as_deref());
    let days = plural((project.now() - last_run.last_tested()).whole_days(), "day");
    let detail = format!(
        "Its last was on {}, and they used to be {} apart.",
        last_run.last_tested().date(),
        in_hours_or_days(usual_pause)
    );
    EventText {
        platforms: vec![last_run.platform.clone()],
        title: format!("{name} has sent no run for {days}"),
        details: vec![detail],
        path: format!("/runs/{}", last_run.id),
        data: json!({
            "platform": last_run.platform,
            "series": last_run.series.name(),
            "last": RunRef::from(last_run),
        }),
    }
}

fn in_hours_or_days(duration: Duration) -> String {
    let hours = duration.whole_hours().max(1);
    if hours < HOURS_SHOWN_AS_A_DAY {
        return plural(hours, "hour");
    }
    let nearest_days = (hours + 12) / 24;
    plural(nearest_days, "day")
}

/// The open gaps that one reason explains.
struct ExplainedGaps {
    count: usize,
    platforms: Vec<Platform>,
}

/// Describes a reason that is about to expire. Returns None if that changes nothing for the
/// audience.
async fn expiring(gaps: &Gaps, why: &Why, audience: &Audience) -> Result<Option<EventText>> {
    let Some(last_day) = why.expires else {
        return Ok(None);
    };
    let project = &gaps.project;
    let rules = project.rules();
    let explained = explained_gaps(gaps, why, audience).await?;
    let exclusion = rules
        .excludes
        .iter()
        .find(|rule| Why::of_rule(rule, rules).group == why.group);

    let mut platforms = explained.platforms;
    let effect;
    let path;
    match exclusion {
        // An exclusion has no gaps, so an audience with a query cannot choose it.
        Some(rule) if audience.query.is_empty() => {
            platforms = project.targets();
            platforms.retain(|platform| rule.selector.matches_platform(Some(platform)));
            effect = "The tests that it excludes will then count.".to_owned();
            path = "/rules".to_owned();
        }
        _ if explained.count == 0 => return Ok(None),
        _ => {
            effect = format!(
                "It explains {} on {}, which will then fail the gate.",
                plural(explained.count, "gap"),
                first_few(&platforms, PLATFORMS_IN_A_LINE)
            );
            path = format!("/ledger?group={}", why.group);
        }
    }

    let reason = excerpt(&why.reason, LONGEST_REASON_IN_TITLE);
    Ok(Some(EventText {
        title: format!("A reason expires after {last_day}: {reason}"),
        details: vec![effect, place_owner_and_tickets(why)],
        path,
        data: json!({ "reason": why, "gaps": explained.count, "platforms": platforms }),
        platforms,
    }))
}

/// Counts the audience's gaps that this reason explains in the latest comparisons.
async fn explained_gaps(gaps: &Gaps, why: &Why, audience: &Audience) -> Result<ExplainedGaps> {
    let has_reason = RowTerm::Group(why.group.clone()).into();
    let query = TestQuery::All(vec![has_reason, audience.query.clone()]);
    let filter = gaps.filter(&query, None, ExpectedReads::Few).await?;
    let catalog = gaps.results.catalog().await?;

    let mut count = 0;
    let mut platforms = Vec::new();
    for pairing in gaps.history.latest().await? {
        let platform = &pairing.target.platform;
        if !audience.wants(platform) {
            continue;
        }
        let evidence = gaps.evidence(&query, &pairing).await?;
        let matches = filter.on(&evidence);
        let open_gaps = evidence.explained.gaps.iter();
        let count_here = open_gaps.filter(|gap| matches(&gap.row(&catalog))).count();

        count += count_here;
        if count_here > 0 && !platforms.contains(platform) {
            platforms.push(platform.clone());
        }
    }
    Ok(ExplainedGaps { count, platforms })
}

fn place_owner_and_tickets(why: &Why) -> String {
    let mut parts = Vec::new();
    parts.extend(why.place.iter().cloned());
    if let Some(owner) = &why.owner {
        parts.push(format!("owner {owner}"));
    }
    parts.extend(why.tickets.iter().map(|ticket| ticket.id.clone()));
    parts.join("; ")
}

fn release(summary: &ReleaseSummary, audience: &Audience) -> EventText {
    let mut parities = Vec::new();
    for (platform, score) in &summary.head.scores {
        if audience.wants(platform) {
            parities.push(format!("{platform}: {}", percent(score.parity)));
        }
    }
    let news = format!("was made, at {}", short_commit(&summary.head.commit));
    release_text(summary, &news, limit_lines(parities), None)
}

fn superseded(summary: &ReleaseSummary, mark: &Superseded) -> EventText {
    release_text(summary, "is superseded", vec![mark.notice()], Some(mark))
}

fn release_text(
    summary: &ReleaseSummary,
    news: &str,
    details: Vec<String>,
    superseded: Option<&Superseded>,
) -> EventText {
    EventText {
        platforms: summary.head.scores.keys().cloned().collect(),
        title: format!("Release {} {news}", summary.name),
        details,
        path: format!("/releases/{}", summary.name),
        data: json!({
            "release": summary.name,
            "commit": summary.head.commit,
            "scores": summary.head.scores,
            "superseded": superseded,
        }),
    }
}

/// Describes the week before this Monday. Returns None if nothing ran in it, since silence has an
/// event of its own.
async fn weekly_report(
    gaps: &Gaps,
    monday: Date,
    audience: &Audience,
) -> Result<Option<EventText>> {
    let mut platforms = gaps.project.targets();
    platforms.retain(|platform| audience.wants(platform));
    let query = PeriodQuery {
        from: None,
        to: monday.previous_day(),
        platform: platforms.clone(),
    };
    let report = period::report(gaps, &query).await?;

    let has_anything_run = report
        .platforms
        .iter()
        .any(|series| series.tested.date() >= report.from || series.held_back > 0);
    if !has_anything_run {
        return Ok(None);
    }

    let mut summaries = Vec::new();
    let mut figures = Vec::new();
    for series in &report.platforms {
        summaries.push(series.summary(report.from));
        figures.push(json!({
            "platform": series.platform,
            "series": series.series,
            "parity": series.figures.parity,
            "change": series.change,
            "gaps": series.figures.gaps,
        }));
    }
    let goals = report.goals.iter().map(|goal| format!("Goal: {goal}"));
    let mut details = limit_lines(summaries);
    details.extend(limit_lines(goals.collect()));

    let platforms_in_link = if audience.platforms.is_none() {
        &[]
    } else {
        platforms.as_slice()
    };
    Ok(Some(EventText {
        title: format!("The week of {} to {}", report.from, report.to),
        details,
        path: format!("/report?{}", report.pinned_query(platforms_in_link)),
        data: json!({ "from": report.from, "to": report.to, "platforms": figures }),
        platforms,
    }))
}
