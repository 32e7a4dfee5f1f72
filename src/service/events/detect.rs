//! Finds out what has happened in a project since its cursor, and records the events.
//!
//! The events, their deliveries and the new cursor commit together, and only if no other server has
//! moved the cursor meanwhile. So each event is recorded once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashSet;
use time::OffsetDateTime;

use super::deliver::Deliver;
use super::describe::{Audience, Candidate};
use super::steps::SeriesStep;
use crate::parity::events::{Cursor, EXPIRES_SOON, Rhythm, SeriesCursor, Step, week_of};
use crate::parity::{Platform, ProjectId, Run, RunId, Series};
use crate::report::events::{Event, SubscriptionSettings};
use crate::service::history::cards;
use crate::service::{Access, Error, Gaps, ProjectState, Result, Wait};
use crate::store::{self, Connection};

/// What came of an attempt to record a project's events.
enum Attempt {
    Done,
    /// Another server moved the cursor first, and nothing was recorded.
    Overtaken,
}

/// An event that is ready to be stored.
struct NewEvent {
    key: String,
    event: Event,
    recipients: Vec<Recipient>,
}

/// A subscription that gets an event.
struct Recipient {
    subscription: i64,
    /// The event as narrowed to the subscription's platforms and tests, if it has any.
    narrowed: Option<Event>,
}

/// A series that still runs on the default branch.
struct WatchedSeries<'a> {
    /// Its key in the cursor. It has the platform's id, which outlasts a rename.
    key: String,
    platform: &'a Platform,
    series: Series,
}

impl WatchedSeries<'_> {
    fn newest_first<'a>(
        &self,
        project: &'a ProjectState,
    ) -> impl Iterator<Item = &'a Arc<Run>> + use<'a> {
        let timeline = &project.timeline;
        let runs = timeline.runs_in(self.platform, &self.series, &timeline.default_branch);
        runs.rev()
    }
}

/// Records the events up to this revision of the project, and queues their deliveries.
pub async fn record_events(access: &Access) -> Result<()> {
    loop {
        match try_to_record(access).await? {
            Attempt::Done => return Ok(()),
            // The other server may have been at an older revision, so there may be more to record.
            Attempt::Overtaken => {}
        }
    }
}

async fn try_to_record(access: &Access) -> Result<Attempt> {
    let project = &access.project;
    let service = &access.service;
    let stored = store::events::cursor(&mut *service.connection().await?, project.id).await?;
    let is_new_day = match &stored.cursor {
        Some(cursor) => cursor.day < project.today,
        None => true,
    };
    let seen_revision = stored.revision;
    let is_ahead = seen_revision > project.revision;
    let is_up_to_date = seen_revision == project.revision && !is_new_day;
    if is_ahead || is_up_to_date {
        return Ok(Attempt::Done);
    }

    let mut cursor = stored.cursor.clone().unwrap_or(Cursor {
        since: OffsetDateTime::UNIX_EPOCH,
        day: project.today,
        series: BTreeMap::new(),
    });
    let gaps = &Gaps::new(access).waiting(Wait::Forever);
    let mut candidates = after_uploads(gaps, seen_revision, &mut cursor).await?;
    candidates.extend(of_releases(project, cursor.since));
    if cursor.day < project.today {
        candidates.extend(after_midnight(gaps, &cursor).await?);
        cursor.day = project.today;
    }
    let events = new_events(gaps, candidates).await?;

    let mut transaction = service.begin().await?;
    let revision = project.revision;
    let was_moved =
        store::events::move_cursor(&mut transaction, project.id, &stored, revision, &cursor)
            .await?;
    if !was_moved {
        return Ok(Attempt::Overtaken);
    }
    store_events(&mut transaction, project.id, events).await?;
    store::commit(transaction).await?;
    Ok(Attempt::Done)
}

/// Stores the events and their deliveries, and adds the jobs that send them.
async fn store_events(
    db: &mut Connection,
    project: ProjectId,
    events: Vec<NewEvent>,
) -> Result<()> {
    let mut subscriptions = BTreeSet::new();
    for new in events {
        let Some(event_id) = store::events::add(db, project, &new.key, &new.event).await? else {
            continue;
        };
        for recipient in new.recipients {
            let narrowed = recipient.narrowed.as_ref();
            store::subscriptions::add_delivery(db, recipient.subscription, event_id, narrowed)
                .await?;
            subscriptions.insert(recipient.subscription);
        }
    }

    for subscription in subscriptions {
        Deliver::when_due(db, Some(subscription)).await?;
    }
    Ok(())
}

fn watched_series(project: &ProjectState) -> Vec<WatchedSeries<'_>> {
    let mut watched = Vec::new();
    for info in project.platforms.iter().filter(|info| !info.retired) {
        for series in project.timeline.series_of(&info.platform) {
            watched.push(WatchedSeries {
                key: format!("{} {}", info.id, series.name().unwrap_or_default()),
                platform: &info.platform,
                series,
            });
        }
    }
    watched
}

/// Returns the possible regressions and recoveries since `revision`, and notes them in the cursor.
///
/// A change of rules changes no run, and a backfill changes no series' latest comparison. So
/// neither causes an event.
async fn after_uploads(gaps: &Gaps, revision: i64, cursor: &mut Cursor) -> Result<Vec<Candidate>> {
    let project = &gaps.project;
    let mut db = gaps.service.connection().await?;
    let changed_runs = store::events::runs_changed_since(&mut db, project.id, revision).await?;
    drop(db);
    if changed_runs.is_empty() {
        return Ok(Vec::new());
    }
    let changed_runs = HashSet::from_iter(changed_runs);

    let mut candidates = Vec::new();
    for watched in watched_series(project) {
        let watch = cursor.series.entry(watched.key.clone()).or_default();
        if let Some(newest) = watched.newest_first(project).next()
            && changed_runs.contains(&newest.id)
        {
            watch.last_upload = Some(project.now());
        }

        if let Some(step) = latest_step(gaps, &watched, &changed_runs, watch).await? {
            candidates.push(Candidate::Regression(step.clone()));
            candidates.push(Candidate::Recovery(step));
        }
    }
    Ok(candidates)
}

/// Returns the step to the series' latest complete comparison, if one of that comparison's runs has
/// changed. It notes the step in `watch`.
async fn latest_step(
    gaps: &Gaps,
    watched: &WatchedSeries<'_>,
    changed_runs: &HashSet<RunId>,
    watch: &mut SeriesCursor,
) -> Result<Option<SeriesStep>> {
    let project = &gaps.project;
    let comparisons = &gaps.comparisons;
    if !project.is_target(watched.platform) {
        return Ok(None);
    }
    let runs = watched.newest_first(project);
    let Some(after) = comparisons.first_complete(runs).await? else {
        return Ok(None);
    };
    let has_changed =
        changed_runs.contains(&after.target.id) || changed_runs.contains(&after.baseline.id);
    if !has_changed || after.has_pruned_side() {
        return Ok(None);
    }

    let before = match watch.step(&project.timeline, &after.target) {
        Step::Nothing => None,
        Step::SincePrevious => gaps.history.previous(&after.target).await?,
        Step::Since(id) => {
            let run = project.timeline.run(id).filter(|run| !run.pruned);
            match comparisons.first_complete(run.into_iter()).await? {
                Some(before) => Some(before),
                // That run is not usable any more.
                None => gaps.history.previous(&after.target).await?,
            }
        }
    };
    watch.reported = Some(after.target.id);
    watch.before = before.as_ref().map(|before| before.target.id);

    match before {
        Some(before) if !before.has_pruned_side() => Ok(Some(SeriesStep { before, after })),
        _ => Ok(None),
    }
}

/// Returns the releases that were made or superseded since this time.
fn of_releases(project: &ProjectState, since: OffsetDateTime) -> Vec<Candidate> {
    // Releases' times have whole seconds.
    let since = since.truncate_to_second();
    let mut candidates = Vec::new();
    for release in &project.releases {
        if release.head.created.at >= since {
            candidates.push(Candidate::Release(release.clone()));
        }
        if let Some(mark) = &release.superseded
            && mark.stamp.at >= since
        {
            candidates.push(Candidate::Superseded(release.clone(), mark.clone()));
        }
    }
    candidates
}

/// Returns what is checked once a day: stalled series, expiring reasons and the weekly report.
async fn after_midnight(gaps: &Gaps, cursor: &Cursor) -> Result<Vec<Candidate>> {
    let project = &gaps.project;
    let mut candidates = Vec::new();
    for watched in watched_series(project) {
        let watch = cursor.series.get(&watched.key);
        let last_upload = watch.and_then(|watch| watch.last_upload);
        let last_upload = last_upload.unwrap_or(cursor.since);
        candidates.extend(stalled(gaps, &watched, last_upload).await?);
    }

    for (_, why) in project.expiring(project.today, project.today + EXPIRES_SOON) {
        candidates.push(Candidate::Expiring(why));
    }

    let monday = week_of(project.today);
    if week_of(cursor.day) < monday {
        candidates.push(Candidate::WeeklyReport { monday });
    }
    Ok(candidates)
}

/// Returns a candidate if the series has been silent, or incomplete, for unusually long.
async fn stalled(
    gaps: &Gaps,
    watched: &WatchedSeries<'_>,
    last_upload: OffsetDateTime,
) -> Result<Option<Candidate>> {
    let project = &gaps.project;
    let now = project.now();
    let Some(newest) = watched.newest_first(project).next() else {
        return Ok(None);
    };
    let tested = watched.newest_first(project).map(|run| run.last_tested());
    let Some(rhythm) = Rhythm::of(tested) else {
        return Ok(None);
    };

    if rhythm.is_silent(last_upload, now) {
        return Ok(Some(Candidate::Silent {
            last_run: Arc::clone(newest),
            usual_pause: rhythm.usual_pause,
        }));
    }
    if !project.is_target(watched.platform) {
        return Ok(None);
    }

    let branch = &project.timeline.default_branch;
    match cards::held_back(&gaps.history, watched.platform, &watched.series, branch).await? {
        Some(incomplete) if rhythm.is_incomplete_too_long(incomplete.since, last_upload, now) => {
            let oldest = watched.newest_first(project).nth(incomplete.runs - 1);
            Ok(Some(Candidate::Incomplete {
                runs: incomplete,
                first_run: oldest.unwrap_or(newest).id,
            }))
        }
        _ => Ok(None),
    }
}

/// Describes the candidates, leaving out those that are recorded already or turn out to be nothing.
async fn new_events(gaps: &Gaps, candidates: Vec<Candidate>) -> Result<Vec<NewEvent>> {
    let project = &gaps.project;
    let keys: Vec<_> = candidates.iter().map(Candidate::key).collect();
    let mut db = gaps.service.connection().await?;
    let recorded = store::events::recorded(&mut db, project.id, &keys).await?;
    let subscriptions = store::subscriptions::list(&mut db, project.id).await?;
    drop(db);

    let mut events = Vec::new();
    for (candidate, key) in candidates.iter().zip(keys) {
        if recorded.contains(&key) {
            continue;
        }
        let event = match candidate.event(gaps, &Audience::everyone()).await {
            Ok(Some(event)) => event,
            Ok(None) => continue,
            // One damaged run must not keep the others' events from being recorded.
            Err(Error::Internal(cause)) => {
                let name = &project.name;
                tracing::error!("cannot describe the event {key} of {name}: {cause}");
                continue;
            }
            Err(error) => return Err(error),
        };
        events.push(NewEvent {
            key,
            recipients: recipients(gaps, candidate, &event, &subscriptions).await?,
            event,
        });
    }
    Ok(events)
}

/// Returns the subscriptions that want this event.
async fn recipients(
    gaps: &Gaps,
    candidate: &Candidate,
    event: &Event,
    subscriptions: &[(i64, SubscriptionSettings)],
) -> Result<Vec<Recipient>> {
    let mut recipients = Vec::new();
    for (id, settings) in subscriptions {
        if !settings.events.contains(&event.kind) {
            continue;
        }
        let audience = Audience::of(&gaps.project, settings);
        if audience.is_everyone() {
            recipients.push(Recipient {
                subscription: *id,
                narrowed: None,
            });
        } else if let Some(narrowed) = candidate.event(gaps, &audience).await? {
            recipients.push(Recipient {
                subscription: *id,
                narrowed: Some(narrowed),
            });
        }
    }
    Ok(recipients)
}
