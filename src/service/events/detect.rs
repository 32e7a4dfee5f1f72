//! Finds out what has happened in a project since its cursor, and records the events.
//!
//! The events, their deliveries and the new cursor commit together, and only if no other server has
//! moved the cursor meanwhile. So each event is recorded once.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use time::OffsetDateTime;

use super::checks::{self, Changes};
use super::corrections;
use super::describe::Candidate;
use super::new_event::{NewEvent, Subscriptions, unless_damaged};
use super::watched::{WatchedSeries, watched_series};
use crate::parity::events::{Cursor, EXPIRES_SOON, Rhythm, week_of};
use crate::service::history::cards;
use crate::service::{Access, Gaps, ProjectState, Result, Wait};
use crate::store;

/// What came of an attempt to record a project's events.
enum Attempt {
    Done,
    /// Another server moved the cursor first, and nothing was recorded.
    Overtaken,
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
    let mut cursor = stored.cursor.clone().unwrap_or(Cursor {
        since: OffsetDateTime::UNIX_EPOCH,
        day: project.today,
        rules_version: None,
        series: BTreeMap::new(),
    });
    let is_new_day = cursor.day < project.today;
    let is_ahead = stored.revision > project.revision;
    let is_up_to_date =
        stored.revision == project.revision && !is_new_day && cursor.rules_version.is_some();
    if is_ahead || is_up_to_date {
        return Ok(Attempt::Done);
    }

    let gaps = &Gaps::new(access).waiting(Wait::Forever);
    let subscriptions =
        store::subscriptions::list(&mut *service.connection().await?, project.id).await?;
    let changes = note_changes(gaps, stored.revision, &mut cursor).await?;
    let checks = checks::due(gaps, &changes, &mut cursor).await?;
    let updates = corrections::updates(gaps, &checks, &subscriptions).await?;

    let mut candidates = of_releases(project, cursor.since);
    if is_new_day {
        candidates.extend(after_midnight(gaps, &cursor).await?);
        cursor.day = project.today;
    }
    let events = new_events(gaps, candidates, &subscriptions).await?;

    let mut transaction = service.begin().await?;
    let revision = project.revision;
    let was_moved =
        store::events::move_cursor(&mut transaction, project.id, &stored, revision, &cursor)
            .await?;
    if !was_moved {
        return Ok(Attempt::Overtaken);
    }
    for update in updates {
        update.store(&mut transaction, project.id).await?;
    }
    for event in events {
        event.store(&mut transaction, project.id).await?;
    }
    store::commit(transaction).await?;
    Ok(Attempt::Done)
}

/// Returns what has changed since the cursor's revision, and notes it in the cursor.
async fn note_changes(gaps: &Gaps, revision: i64, cursor: &mut Cursor) -> Result<Changes> {
    let project = &gaps.project;
    let mut db = gaps.service.connection().await?;
    let changed_runs = store::events::runs_changed_since(&mut db, project.id, revision).await?;
    let changed_runs = HashSet::from_iter(changed_runs);

    for watched in watched_series(project) {
        if let Some(newest) = watched.newest_first(project).next()
            && changed_runs.contains(&newest.id)
        {
            let series_cursor = cursor.series.entry(watched.key).or_default();
            series_cursor.last_upload = Some(project.now());
        }
    }

    let has_new_rules = cursor.rules_version != Some(project.rules_version());
    cursor.rules_version = Some(project.rules_version());
    Ok(Changes {
        runs: changed_runs,
        has_new_rules,
    })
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
async fn new_events(
    gaps: &Gaps,
    candidates: Vec<Candidate>,
    subscriptions: &Subscriptions,
) -> Result<Vec<NewEvent>> {
    let keys: Vec<_> = candidates.iter().map(Candidate::key).collect();
    let mut db = gaps.service.connection().await?;
    let recorded = store::events::recorded(&mut db, gaps.project.id, &keys).await?;
    drop(db);

    let mut events = Vec::new();
    for (candidate, key) in candidates.iter().zip(keys) {
        if !recorded.contains(&key) {
            let described = NewEvent::of(gaps, candidate, subscriptions).await;
            events.extend(unless_damaged(gaps, &key, described)?);
        }
    }
    Ok(events)
}
