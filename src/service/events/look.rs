//! Looks through a project for what has happened since the last look, and records it.
//!
//! The events, their deliveries and the new cursor commit together, and only if no other look came between.

use std::collections::BTreeMap;

use foldhash::HashSet;
use time::OffsetDateTime;

use super::deliver::Deliver;
use super::describe::{Audience, Happening};
use crate::parity::events::{Cursor, EXPIRES_SOON, Rhythm, Step, Watch, week_of};
use crate::parity::{Pairing, Platform, RunId, Series};
use crate::report::events::Event;
use crate::service::history::cards;
use crate::service::{Access, Error, Gaps, ProjectState, Result, Wait};
use crate::store;

/// An event under its key, with each subscription that gets it and any content of that subscription's own.
type Found = (String, Event, Vec<(i64, Option<Event>)>);

pub async fn record(access: &Access) -> Result<()> {
    // The other look may have been at an older revision.
    while !look_once(access).await? {}
    Ok(())
}

/// False if another look came between, and nothing was recorded.
async fn look_once(access: &Access) -> Result<bool> {
    let Access {
        project, service, ..
    } = access;
    let gaps = &Gaps::new(access).waiting(Wait::Forever);
    let old = store::events::cursor(&mut *service.connection().await?, project.id).await?;
    let since = if old.revision.is_some() {
        OffsetDateTime::UNIX_EPOCH
    } else {
        project.now()
    };
    let mut cursor = old.cursor.clone().unwrap_or(Cursor {
        since,
        day: project.today,
        series: BTreeMap::new(),
    });
    let revision = old.revision.unwrap_or(project.revision);
    if revision > project.revision
        || old.cursor.is_some() && revision == project.revision && cursor.day >= project.today
    {
        return Ok(true);
    }
    let changed =
        store::events::runs_changed_since(&mut *service.connection().await?, project.id, revision)
            .await?;
    let mut happenings = after_uploads(gaps, &HashSet::from_iter(changed), &mut cursor).await?;
    happenings.extend(of_releases(project, cursor.since));
    if cursor.day < project.today {
        happenings.extend(after_midnight(gaps, &cursor).await?);
        cursor.day = project.today;
    }
    let found = describe(gaps, happenings).await?;

    let mut transaction = service.begin().await?;
    if !store::events::move_cursor(
        &mut transaction,
        project.id,
        &old,
        project.revision,
        &cursor,
    )
    .await?
    {
        return Ok(false);
    }
    let mut told = std::collections::BTreeSet::new();
    for (key, event, subscriptions) in found {
        let Some(id) = store::events::add(&mut transaction, project.id, &key, &event).await? else {
            continue;
        };
        for (subscription, own) in subscriptions {
            store::subscriptions::add_delivery(&mut transaction, subscription, id, own.as_ref())
                .await?;
            told.insert(subscription);
        }
    }
    for subscription in told {
        Deliver::when_due(&mut transaction, Some(subscription)).await?;
    }
    store::commit(transaction).await?;
    Ok(true)
}

/// Each series that still runs, with its key in the cursor. A platform's id outlasts a rename.
fn all_series(project: &ProjectState) -> Vec<(String, &Platform, Series)> {
    let active = project.platforms.iter().filter(|row| !row.retired);
    let each = active.flat_map(|row| {
        project
            .timeline
            .series_of(&row.platform)
            .into_iter()
            .map(move |series| (row, series))
    });
    each.map(|(row, series)| {
        (
            format!("{} {}", row.id, series.name().unwrap_or_default()),
            &row.platform,
            series,
        )
    })
    .collect()
}

/// A change of rules changes no run, and a backfill changes no series' latest comparison.
async fn after_uploads(
    gaps: &Gaps,
    changed: &HashSet<RunId>,
    cursor: &mut Cursor,
) -> Result<Vec<Happening>> {
    let Gaps {
        project,
        comparisons,
        history,
        ..
    } = gaps;
    let timeline = &project.timeline;
    let mut happenings = Vec::new();
    for (key, platform, series) in all_series(project)
        .into_iter()
        .filter(|_| !changed.is_empty())
    {
        let newest_first = || {
            timeline
                .runs_in(platform, &series, &timeline.default_branch)
                .rev()
        };
        let watch = cursor.series.entry(key).or_default();
        if newest_first()
            .next()
            .is_some_and(|run| changed.contains(&run.id))
        {
            watch.last_upload = Some(project.now());
        }
        let is_changed =
            |it: &Pairing| changed.contains(&it.target.id) || changed.contains(&it.baseline.id);
        let latest = comparisons
            .first_complete(newest_first().filter(|_| project.is_target(platform)))
            .await?;
        let Some(after) = latest.filter(|it| is_changed(it) && !it.has_pruned_side()) else {
            continue;
        };
        let step = watch.step(timeline, &after.target);
        let told = if let Step::Since(run) = step {
            timeline.run(run).filter(|run| !run.pruned)
        } else {
            None
        };
        let before = match comparisons.first_complete(told.into_iter()).await? {
            None if step != Step::Nothing => history.previous(&after.target).await?,
            before => before,
        };
        *watch = Watch {
            told: Some(after.target.id),
            before: before.as_ref().map(|it| it.target.id),
            ..*watch
        };
        if let Some(before) = before.filter(|before| !before.has_pruned_side()) {
            happenings.push(Happening::Regression([before.clone(), after.clone()]));
            happenings.push(Happening::Recovery([before, after]));
        }
    }
    Ok(happenings)
}

fn of_releases(project: &ProjectState, since: OffsetDateTime) -> Vec<Happening> {
    let mut happenings = Vec::new();
    for release in &project.releases {
        let since = since.truncate_to_second();
        happenings.extend(
            (release.head.created.at >= since).then(|| Happening::Release(release.clone())),
        );
        let mark = release
            .superseded
            .clone()
            .filter(|mark| mark.stamp.at >= since);
        happenings.extend(mark.map(|mark| Happening::Superseded(release.clone(), mark)));
    }
    happenings
}

async fn after_midnight(gaps: &Gaps, cursor: &Cursor) -> Result<Vec<Happening>> {
    let Gaps {
        project, history, ..
    } = gaps;
    let (timeline, now) = (&project.timeline, project.now());
    let mut happenings = Vec::new();
    for (key, platform, series) in all_series(project) {
        let newest_first = || {
            timeline
                .runs_in(platform, &series, &timeline.default_branch)
                .rev()
        };
        let (Some(newest), Some(rhythm)) = (
            newest_first().next(),
            Rhythm::of(newest_first().map(|run| run.time)),
        ) else {
            continue;
        };
        let last_upload = cursor
            .series
            .get(&key)
            .and_then(|watch| watch.last_upload)
            .unwrap_or(cursor.since);
        if rhythm.is_silent(last_upload, now) {
            happenings.push(Happening::Silent(newest.clone(), rhythm.usual_pause));
        } else if project.is_target(platform)
            && let Some(held) =
                cards::held_back(history, platform, &series, &timeline.default_branch).await?
            && rhythm.is_held_too_long(held.since, last_upload, now)
        {
            let first = newest_first()
                .nth(held.runs - 1)
                .map_or(newest.id, |run| run.id);
            happenings.push(Happening::HeldBack(held, first));
        }
    }
    let expiring = project.expiring(project.today, project.today + EXPIRES_SOON);
    happenings.extend(
        expiring
            .into_iter()
            .map(|(_, why)| Happening::Expiring(why)),
    );
    if week_of(cursor.day) < week_of(project.today) {
        happenings.push(Happening::Report(week_of(project.today)));
    }
    Ok(happenings)
}

/// Leaves out what has been recorded, and what turns out to be nothing.
async fn describe(gaps: &Gaps, happenings: Vec<Happening>) -> Result<Vec<Found>> {
    let Gaps {
        project, service, ..
    } = gaps;
    let keys: Vec<_> = happenings.iter().map(Happening::key).collect();
    let recorded =
        store::events::recorded(&mut *service.connection().await?, project.id, &keys).await?;
    let subscriptions =
        store::subscriptions::list(&mut *service.connection().await?, project.id).await?;
    let mut found = Vec::new();
    for (happening, key) in happenings
        .iter()
        .zip(keys)
        .filter(|(_, key)| !recorded.contains(key))
    {
        let event = match happening.event(gaps, &Audience::everyone()).await {
            // One damaged run must not keep the others' events from being told.
            Err(Error::Internal(cause)) => {
                tracing::error!(
                    "cannot describe the event {key} of {}: {cause}",
                    project.name
                );
                None
            }
            event => event?,
        };
        let Some(event) = event else { continue };
        let mut told = Vec::new();
        for (id, settings) in subscriptions
            .iter()
            .filter(|(_, settings)| settings.events.contains(&event.kind))
        {
            match Audience::of(project, settings) {
                audience if audience.is_everyone() => told.push((*id, None)),
                audience => told.extend(
                    happening
                        .event(gaps, &audience)
                        .await?
                        .map(|own| (*id, Some(own))),
                ),
            }
        }
        found.push((key, event, told));
    }
    Ok(found)
}
