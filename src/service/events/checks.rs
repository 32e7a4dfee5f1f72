//! Finds the runs whose regression and recovery must be worked out, or worked out again.
//!
//! A series' recent runs that are ready form a chain, and each is compared with the one before it.
//! The cursor remembers that chain. Where today's differs, that run and all later ones are checked.
//! So the events that stand depend on the uploads, and not on the order in which they came.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;

use super::steps::SeriesStep;
use super::watched::{WatchedSeries, watched_series};
use crate::parity::events::{
    BASELINE_WAIT, CheckedRun, Cursor, SeriesCursor, WaitStart, lacks_usual_baseline, recent_runs,
};
use crate::parity::{Pairing, Run, RunId, Timeline, UploadId};
use crate::report::events::Event;
use crate::service::{Gaps, Result};
use crate::store;

/// A run whose events may be new, or out of date.
pub(super) struct Check {
    pub run: Arc<Run>,
    /// None if the run is not ready, or has no run before it. It then has no events.
    pub step: Option<SeriesStep>,
}

/// What has changed in the project since the cursor last moved.
pub(super) struct Changes {
    /// The runs that have had an upload, a void or an acceptance.
    pub runs: HashSet<RunId>,
    pub has_new_rules: bool,
}

impl Changes {
    fn touch(&self, pairing: &Pairing) -> bool {
        self.runs.contains(&pairing.target.id) || self.runs.contains(&pairing.baseline.id)
    }
}

/// Returns the checks that are due, and notes them in the cursor.
pub(super) async fn due(gaps: &Gaps, changes: &Changes, cursor: &mut Cursor) -> Result<Vec<Check>> {
    let project = &gaps.project;
    let mut checks = Vec::new();
    for watched in watched_series(project) {
        if !project.is_target(watched.platform) {
            continue;
        }
        let series_cursor = cursor.series.entry(watched.key.clone()).or_default();
        let previous = series_cursor.clone();
        let chain = Chain::new(gaps, changes, &watched, &previous);
        checks.extend(chain.checks(series_cursor).await?);
    }

    checks.extend(checks_of_older_events(gaps, changes).await?);
    let mut checks = checks
        .into_iter()
        .unique_by(|check| check.run.id)
        .collect_vec();

    // Without the results, nothing can be said either way.
    checks.retain(|check| !check.step.as_ref().is_some_and(SeriesStep::is_pruned));
    Ok(checks)
}

/// One series' runs, and what the cursor remembers of them.
struct Chain<'a> {
    gaps: &'a Gaps,
    timeline: &'a Timeline,
    changes: &'a Changes,
    previous: &'a SeriesCursor,
    /// The runs that may cause new events, oldest first.
    recent: Vec<Arc<Run>>,
    /// The runs before those, newest first.
    older: Vec<&'a Arc<Run>>,
    /// The run that [`SeriesCursor::reported`] names.
    reported: Option<&'a Arc<Run>>,
}

impl<'a> Chain<'a> {
    fn new(
        gaps: &'a Gaps,
        changes: &'a Changes,
        watched: &WatchedSeries<'_>,
        previous: &'a SeriesCursor,
    ) -> Self {
        let project = &gaps.project;
        let recent = recent_runs(watched.newest_first(project));
        Self {
            gaps,
            timeline: &project.timeline,
            changes,
            previous,
            older: watched.newest_first(project).skip(recent.len()).collect(),
            recent,
            reported: previous.reported.and_then(|id| project.timeline.run(id)),
        }
    }

    /// Returns the series' checks, and writes today's chain into the cursor.
    async fn checks(&self, cursor: &mut SeriesCursor) -> Result<Vec<Check>> {
        let ready = self.ready_comparisons(cursor).await?;
        let lost = self.lost_runs(&ready);
        let first_due = ready
            .iter()
            .position(|pairing| self.is_due(pairing, &lost))
            .unwrap_or(ready.len());

        let mut checks = Vec::new();
        for run in lost {
            checks.push(Check { run, step: None });
        }
        if let Some(step) = self.step_over_unreported_runs().await? {
            cursor.reported = Some(step.after.target.id);
            checks.push(Check {
                run: Arc::clone(&step.after.target),
                step: Some(step),
            });
        }
        for (index, after) in ready.iter().enumerate().skip(first_due) {
            let before = match index.checked_sub(1) {
                Some(earlier) => Some(ready[earlier].clone()),
                None => self.latest_older_comparison().await?,
            };
            checks.push(Check {
                run: Arc::clone(&after.target),
                step: before.map(|before| SeriesStep {
                    before,
                    after: after.clone(),
                }),
            });
        }

        cursor.checked = ready.iter().map(CheckedRun::of).collect();
        if let Some(newest) = ready.last() {
            cursor.reported = Some(newest.target.id);
        }
        Ok(checks)
    }

    /// Returns the recent comparisons that are complete and wait for no baseline, oldest first.
    ///
    /// It notes in the cursor since when each run has lacked its usual baseline.
    async fn ready_comparisons(&self, cursor: &mut SeriesCursor) -> Result<Vec<Pairing>> {
        let now = self.gaps.project.now();
        cursor.lacks_baseline_since = BTreeMap::new();

        let mut ready = Vec::new();
        for run in self.recent.iter().rev() {
            // A change of rules can make a checked comparison incomplete, which matters once a new
            // one is measured against it. Scoring all of them here would hold up the rescoring.
            let must_be_scored = ready.last().is_some_and(|later| !self.is_as_checked(later));
            let Some(pairing) = self.complete_comparison(run, must_be_scored).await? else {
                continue;
            };
            if !lacks_usual_baseline(self.timeline, &pairing) {
                ready.push(pairing);
                continue;
            }

            let since = self.previous.lacks_baseline_since.get(&run.id);
            let since = since.copied().unwrap_or(WaitStart { time: now });
            cursor.lacks_baseline_since.insert(run.id, since);

            let has_waited_enough = now - since.time >= BASELINE_WAIT;
            // The events of a later run have told what this one would.
            let was_passed_over = self.is_reported(run) && !self.was_checked(run);
            if self.is_as_checked(&pairing) || (has_waited_enough && !was_passed_over) {
                ready.push(pairing);
            }
        }
        ready.reverse();
        Ok(ready)
    }

    async fn complete_comparison(
        &self,
        run: &Arc<Run>,
        must_be_scored: bool,
    ) -> Result<Option<Pairing>> {
        // A comparison that was complete at its last check stays so until an upload changes it.
        if !must_be_scored
            && let Some(pairing) = self.timeline.pair(run)
            && !self.changes.touch(&pairing)
            && self.is_as_checked(&pairing)
            && self.timeline.sides_are_complete(&pairing)
        {
            return Ok(Some(pairing));
        }
        let comparisons = &self.gaps.comparisons;
        comparisons.first_complete(std::iter::once(run)).await
    }

    /// Returns the runs that were in the chain, and have left it other than by growing old.
    fn lost_runs(&self, ready: &[Pairing]) -> Vec<Arc<Run>> {
        let mut lost = Vec::new();
        for checked in &self.previous.checked {
            let Some(run) = self.timeline.run(checked.run) else {
                continue;
            };
            let is_ready = ready.iter().any(|pairing| pairing.target.id == run.id);
            let has_grown_old = self.older.iter().any(|older| older.id == run.id);
            let is_due_to_rules =
                self.changes.has_new_rules && !self.changes.runs.contains(&run.id);
            if !is_ready && !has_grown_old && !is_due_to_rules {
                lost.push(Arc::clone(run));
            }
        }
        lost
    }

    /// Returns true if the chain differs from the remembered one at this comparison.
    fn is_due(&self, pairing: &Pairing, lost: &[Arc<Run>]) -> bool {
        if self.follows_a_lost_run(&pairing.target, lost) {
            return true;
        }
        if self.is_as_checked(pairing) {
            return false;
        }
        if self.changes.touch(pairing) || !self.is_reported(&pairing.target) {
            return true;
        }
        // What is left is a reported run, to which nothing was uploaded. Neither a change of rules
        // nor becoming recent again, after a newer run was voided, makes it news.
        !self.changes.has_new_rules && !self.is_before_checked_runs(&pairing.target)
    }

    fn follows_a_lost_run(&self, run: &Run, lost: &[Arc<Run>]) -> bool {
        let is_lost = |id| lost.iter().any(|lost| lost.id == id);
        let checked = self.previous.checked.iter().map(|checked| checked.run);
        checked.skip_while(|id| !is_lost(*id)).contains(&run.id)
    }

    fn was_checked(&self, run: &Run) -> bool {
        let mut checked = self.previous.checked.iter();
        checked.any(|checked| checked.run == run.id)
    }

    fn is_as_checked(&self, pairing: &Pairing) -> bool {
        self.previous.checked.contains(&CheckedRun::of(pairing))
    }

    fn is_before_checked_runs(&self, run: &Run) -> bool {
        let oldest = self.previous.checked.first();
        let oldest = oldest.and_then(|checked| self.timeline.run(checked.run));
        oldest.is_some_and(|oldest| run.order() < oldest.order())
    }

    /// Returns true if the series' events have reached this run.
    fn is_reported(&self, run: &Run) -> bool {
        match self.reported {
            Some(reported) => run.order() <= reported.order(),
            // The runs from before a project had events count as reported.
            None => self.changes.has_new_rules,
        }
    }

    async fn latest_older_comparison(&self) -> Result<Option<Pairing>> {
        let older = self.older.iter().copied();
        self.gaps.comparisons.first_complete(older).await
    }

    /// Returns one step over the runs that came in such numbers that they were never recent.
    async fn step_over_unreported_runs(&self) -> Result<Option<SeriesStep>> {
        let Some(reported) = self.reported else {
            return Ok(None);
        };
        let unreported_count = self
            .older
            .partition_point(|run| run.order() > reported.order());
        let (unreported, earlier) = self.older.split_at(unreported_count);

        let comparisons = &self.gaps.comparisons;
        let Some(after) = comparisons
            .first_complete(unreported.iter().copied())
            .await?
        else {
            return Ok(None);
        };
        let before = comparisons.first_complete(earlier.iter().copied()).await?;
        Ok(before.map(|before| SeriesStep { before, after }))
    }
}

/// Returns checks for the events whose runs were voided or came late, however old they are.
async fn checks_of_older_events(gaps: &Gaps, changes: &Changes) -> Result<Vec<Check>> {
    let events = events_at_changed_commits(gaps, changes).await?;
    if events.is_empty() {
        return Ok(Vec::new());
    }

    let timeline = &gaps.project.timeline;
    let counting = counting_uploads(timeline);
    let is_touched = |run: &Arc<Run>| match timeline.pair(run) {
        Some(pairing) => changes.touch(&pairing),
        None => changes.runs.contains(&run.id),
    };

    let mut checks = Vec::new();
    for event in events {
        let run_at = |end: &str| timeline.run(RunId(event.data[end]["run"].as_i64()?));
        let (Some(from), Some(to)) = (run_at("from"), run_at("to")) else {
            continue;
        };
        let has_void = event.uploads.iter().any(|id| !counting.contains(id));
        let is_affected = has_void || is_touched(from) || is_touched(to);
        if !is_affected || from.pruned || to.pruned {
            continue;
        }

        let step = step_between(gaps, from, to).await?;
        let is_unchanged = step
            .as_ref()
            .is_some_and(|step| step.uploads() == event.uploads);
        if !is_unchanged {
            let run = Arc::clone(to);
            checks.push(Check { run, step });
        }
    }
    Ok(checks)
}

/// Returns the standing regressions and recoveries that begin or end at a commit whose run was
/// voided or came late.
async fn events_at_changed_commits(gaps: &Gaps, changes: &Changes) -> Result<Vec<Event>> {
    let timeline = &gaps.project.timeline;
    let mut commits = Vec::new();
    for run in changes.runs.iter().filter_map(|&id| timeline.run(id)) {
        let mut of_series = timeline.runs_in(&run.platform, &run.series, &timeline.default_branch);
        let is_newest = of_series.next_back().is_some_and(|last| last.id == run.id);
        let is_late = run.is_on(&timeline.default_branch) && !is_newest;
        if run.is_void() || is_late {
            commits.push(run.commit.clone());
        }
    }
    if commits.is_empty() {
        return Ok(Vec::new());
    }

    let mut db = gaps.service.connection().await?;
    Ok(store::events::standing_at_commits(&mut db, gaps.project.id, &commits).await?)
}

/// Returns the step from `from` to `to`. If `from` does not count, the run before `to` stands in.
async fn step_between(gaps: &Gaps, from: &Arc<Run>, to: &Arc<Run>) -> Result<Option<SeriesStep>> {
    let comparisons = &gaps.comparisons;
    let Some(after) = comparisons.first_complete(std::iter::once(to)).await? else {
        return Ok(None);
    };
    let before = match comparisons.first_complete(std::iter::once(from)).await? {
        Some(before) => Some(before),
        None => gaps.history.previous(to).await?,
    };
    Ok(before.map(|before| SeriesStep { before, after }))
}

/// Returns the project's uploads that are not void.
pub(super) fn counting_uploads(timeline: &Timeline) -> HashSet<UploadId> {
    let uploads = timeline.all_runs().flat_map(|run| &run.tags.uploads);
    uploads.copied().collect()
}
