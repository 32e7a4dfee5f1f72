//! Finds how long each gap of a run has been open.
//!
//! The ages after a run follow from the ages after the complete run before it; that is one step.
//! So they are computed from the nearest earlier run whose ages are cached or stored.

use std::sync::Arc;

use super::wait::{Wait, both_runs};
use crate::parity::history::gap_ages::GapAges;
use crate::parity::history::trend_line::{Point, TrendLine};
use crate::parity::{Platform, Run};
use crate::service::cache::AgesOf;
use crate::service::{History, Result};
use crate::store;

/// The ages are stored for a series' latest run, and for one in this many before it.
const CHECKPOINT_EVERY: usize = 32;
/// Any request takes this many steps to the latest run. More mean that the background is behind.
const FREE_STEPS: usize = 3;

/// The ages after the first `steps_done` complete points of a line.
#[derive(Default)]
struct Checkpoint {
    steps_done: usize,
    ages: GapAges,
}

impl History {
    /// Returns the gaps' ages as of this run, or None while they are pending.
    pub async fn gap_ages(&self, run: &Run) -> Result<Option<Arc<GapAges>>> {
        let project = &self.project;
        let cache = &self.service.cache;
        let branch = project.timeline.home_branch(run);
        let line = self.trend_line(&run.platform, &run.series, branch).await?;
        if line.pending > 0 {
            return Ok(None);
        }

        let end = line
            .points
            .partition_point(|point| point.pairing.target.order() <= run.order());
        let points = &line.points[..end];
        let Some(last) = points.iter().rfind(|point| point.complete) else {
            return Ok(Some(Arc::default()));
        };
        if let Some(ages) = cache.peek(project.id, key_of(last)).await {
            return Ok(Some(ages));
        }

        let steps: Vec<_> = points.iter().filter(|point| point.complete).collect();
        let start = self.nearest_checkpoint(&steps).await?;
        let remaining = &steps[start.steps_done..];

        let is_latest_run = end == line.points.len();
        let free_steps = if is_latest_run {
            FREE_STEPS
        } else {
            CHECKPOINT_EVERY
        };
        // The background stores ages only for the default branch.
        let is_background_behind =
            remaining.len() > free_steps && branch == project.settings.default_branch;
        if is_background_behind {
            let runs = remaining.iter().flat_map(|step| both_runs(&step.pairing));
            if !self.may_work_on(runs) {
                return Ok(None);
            }
        }

        let make = self.take_steps(start.ages, remaining);
        let ages = cache.get(project.id, key_of(last), make).await?;
        Ok(Some(ages))
    }

    /// Returns the latest ages along these steps that are cached, or else stored.
    async fn nearest_checkpoint(&self, steps: &[&Point]) -> Result<Checkpoint> {
        let cache = &self.service.cache;
        for (index, step) in steps.iter().enumerate().rev().take(FREE_STEPS + 1) {
            if let Some(ages) = cache.peek(self.project.id, key_of(step)).await {
                return Ok(Checkpoint {
                    steps_done: index + 1,
                    ages: GapAges::clone(&ages),
                });
            }
        }
        self.stored_checkpoint(steps).await
    }

    /// Returns the latest ages along these steps that are stored, or else the empty start.
    async fn stored_checkpoint(&self, steps: &[&Point]) -> Result<Checkpoint> {
        // Ages are stored at the regular checkpoints, and for a recent run that was the latest.
        let candidates: Vec<usize> = (1..=steps.len())
            .filter(|&done| is_regular_checkpoint(done) || done + CHECKPOINT_EVERY > steps.len())
            .collect();
        let points: Vec<_> = candidates.iter().map(|done| steps[done - 1]).collect();

        let mut db = self.service.connection().await?;
        let found = store::gap_ages::last(&mut db, &points).await?;
        drop(db);
        let Some((position, packed)) = found else {
            return Ok(Checkpoint::default());
        };

        let project = Arc::clone(&self.project);
        let catalog = self.results.catalog().await?;
        let unpack = move || store::gap_ages::unpack(&packed, &project.timeline, &catalog);
        Ok(Checkpoint {
            steps_done: candidates[position],
            ages: self.service.compute(unpack).await??,
        })
    }

    /// Returns the ages after these further steps.
    async fn take_steps(&self, mut ages: GapAges, steps: &[&Point]) -> Result<GapAges> {
        let comparisons = self.comparisons.uncached();
        for step in steps {
            let scored = comparisons.scored(&step.pairing).await?;
            let run = Arc::clone(&step.pairing.target);
            let catalog = self.results.catalog().await?;
            ages = self
                .service
                .compute(move || ages.after(&run, &scored.breakdown, &catalog))
                .await?;
        }
        Ok(ages)
    }

    /// Brings the stored ages of the platform's series up to date.
    pub(super) async fn store_ages(&self, platform: &Platform) -> Result<()> {
        let history = self.waiting(Wait::Forever);
        let branch = &self.project.settings.default_branch;
        for line in history.lines(platform, None, branch).await? {
            self.store_ages_of(&line).await?;
        }
        Ok(())
    }

    /// Stores the line's missing checkpoints, and the ages of its latest run.
    async fn store_ages_of(&self, line: &TrendLine) -> Result<()> {
        let steps: Vec<_> = line.complete().collect();
        let start = self.stored_checkpoint(&steps).await?;
        if start.steps_done == steps.len() {
            return Ok(());
        }

        let catalog = self.results.catalog().await?;
        let mut done = start.steps_done;
        let mut ages = start.ages;
        while done < steps.len() {
            let next_checkpoint = (done + 1).next_multiple_of(CHECKPOINT_EVERY);
            let next = next_checkpoint.min(steps.len());
            ages = self.take_steps(ages, &steps[done..next]).await?;

            let packed = store::gap_ages::pack(&ages, &catalog)?;
            let mut db = self.service.connection().await?;
            store::gap_ages::put(&mut db, steps[next - 1], &packed).await?;
            done = next;
        }

        // Ages between two checkpoints were stored only because their run was the latest.
        if !is_regular_checkpoint(start.steps_done) {
            let former_latest = &steps[start.steps_done - 1].pairing.target;
            let mut db = self.service.connection().await?;
            store::gap_ages::remove(&mut db, former_latest.id).await?;
        }
        Ok(())
    }
}

fn is_regular_checkpoint(steps_done: usize) -> bool {
    steps_done.is_multiple_of(CHECKPOINT_EVERY)
}

/// Returns the cache key of the ages after this complete point.
fn key_of(point: &Point) -> AgesOf {
    AgesOf {
        comparisons: point.history,
    }
}
