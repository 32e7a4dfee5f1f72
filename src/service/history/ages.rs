//! Finds the ages of a run's gaps, from the nearest earlier run whose ages are cached or stored.

use std::sync::Arc;

use super::patience::{FOR_AGES, Wait};
use crate::parity::history::gap_ages::GapAges;
use crate::parity::history::trend_line::{Point, TrendLine};
use crate::parity::{Platform, Run};
use crate::service::cache::AgesOf;
use crate::service::{History, Result};
use crate::store;

/// The ages are stored for a series' latest run, and for one in this many before it.
const CHECKPOINT_EVERY: usize = 32;
/// A reader who does not wait takes this many steps to the latest run. More mean that the background work is behind.
const FEW_STEPS: usize = 3;

impl History {
    /// The gaps' ages as of this run. None while they are pending.
    pub async fn gap_ages(&self, run: &Run) -> Result<Option<Arc<GapAges>>> {
        let branch = self.project.timeline.home_branch(run);
        let line = self
            .line_within(
                FOR_AGES,
                &(run.platform.clone(), run.series.clone(), branch.to_owned()),
            )
            .await?;
        if line.pending > 0 {
            return Ok(None);
        }
        let end = line
            .points
            .partition_point(|point| point.pairing.target.order() <= run.order());
        let Some(last) = line.points[..end].iter().rfind(|point| point.complete) else {
            return Ok(Some(Arc::default()));
        };
        let key = AgesOf {
            comparisons: last.history,
        };
        if let Some(ages) = self.service.cache.peek(self.project.id, key.clone()).await {
            return Ok(Some(ages));
        }
        let steps: Vec<_> = line.points[..end]
            .iter()
            .filter(|point| point.complete)
            .collect();
        let (done, ages) = self.nearest_ages(&steps).await?;
        let most_steps = if end == line.points.len() {
            FEW_STEPS
        } else {
            CHECKPOINT_EVERY
        };
        if self.patience.wait == Wait::No
            && steps.len() - done > most_steps
            && branch == self.project.settings.default_branch
        {
            self.give_up();
            return Ok(None);
        }
        self.service
            .cache
            .get(self.project.id, key, self.fold(ages, &steps[done..]))
            .await
            .map(Some)
    }

    /// The ages after as many of the steps as are known, and the number of those.
    async fn nearest_ages(&self, steps: &[&Point]) -> Result<(usize, GapAges)> {
        let Self {
            project, service, ..
        } = self;
        for done in (1..=steps.len()).rev().take(FEW_STEPS + 1) {
            if let Some(ages) = service
                .cache
                .peek(
                    project.id,
                    AgesOf {
                        comparisons: steps[done - 1].history,
                    },
                )
                .await
            {
                return Ok((done, GapAges::clone(&ages)));
            }
        }
        self.stored_ages(steps).await
    }

    async fn stored_ages(&self, steps: &[&Point]) -> Result<(usize, GapAges)> {
        let may_be_stored = |done: &usize| {
            done.is_multiple_of(CHECKPOINT_EVERY) || done + CHECKPOINT_EVERY > steps.len()
        };
        let candidates: Vec<_> = (1..=steps.len()).filter(may_be_stored).collect();
        let points: Vec<_> = candidates.iter().map(|done| steps[done - 1]).collect();
        let Some((at, packed)) =
            store::gap_ages::last(&mut *self.service.connection().await?, &points).await?
        else {
            return Ok((0, GapAges::default()));
        };
        let project = Arc::clone(&self.project);
        let catalog = self.results.catalog().await?;
        let ages = self
            .service
            .compute(move || store::gap_ages::unpack(&packed, &project.timeline, &catalog))
            .await??;
        Ok((candidates[at], ages))
    }

    async fn fold(&self, mut ages: GapAges, steps: &[&Point]) -> Result<GapAges> {
        let comparisons = self.comparisons.uncached();
        for Point { pairing, .. } in steps {
            let scored = comparisons.scored(pairing).await?;
            let run = Arc::clone(&pairing.target);
            let catalog = self.results.catalog().await?;
            ages = self
                .service
                .compute(move || ages.after(&run, &scored.breakdown, &catalog))
                .await?;
        }
        Ok(ages)
    }

    /// Brings the stored ages of the platform's series up to date, once their scores are stored.
    pub async fn store_ages(&self, platform: &Platform) -> Result<()> {
        let history = self.waiting(Wait::WithoutScoring);
        for line in history
            .lines(platform, None, &self.project.settings.default_branch)
            .await?
        {
            if line.pending == 0 {
                self.store_ages_of(&line).await?;
            }
        }
        Ok(())
    }

    async fn store_ages_of(&self, line: &TrendLine) -> Result<()> {
        let steps: Vec<_> = line.complete().collect();
        let (mut done, mut ages) = self.stored_ages(&steps).await?;
        let outdated =
            (!done.is_multiple_of(CHECKPOINT_EVERY) && done < steps.len()).then(|| steps[done - 1]);
        while done < steps.len() {
            let next = (done + 1)
                .next_multiple_of(CHECKPOINT_EVERY)
                .min(steps.len());
            ages = self.fold(ages, &steps[done..next]).await?;
            let packed = store::gap_ages::pack(&ages, &*self.results.catalog().await?)?;
            store::gap_ages::put(
                &mut *self.service.connection().await?,
                steps[next - 1],
                &packed,
            )
            .await?;
            done = next;
        }
        if let Some(point) = outdated {
            store::gap_ages::remove(
                &mut *self.service.connection().await?,
                point.pairing.target.id,
            )
            .await?;
        }
        Ok(())
    }
}
