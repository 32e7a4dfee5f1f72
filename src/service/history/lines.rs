//! Builds trend lines: the scores of a series' runs on one branch.

use std::sync::Arc;
use std::time::Instant;

use super::wait::both_runs;
use crate::parity::history::trend_line::{Point, TrendLine, lowest_parity_first};
use crate::parity::{Pairing, Platform, Series};
use crate::service::compare::scores::KeyedScores;
use crate::service::state::{BuiltLine, LineKey};
use crate::service::{Comparisons, History, Result};

/// Scores are looked up in growing batches, so that a line which is far from ready costs one small
/// query. The first batch has more runs than a page can afford to score, so that it is enough to
/// decide on.
const FIRST_BATCH: usize = 64;
/// A request that is pending already has nothing to decide.
const FIRST_BATCH_IF_PENDING: usize = 32;
const BATCH_GROWTH: usize = 8;

/// A trend line while it is being read.
#[derive(Default)]
struct Draft {
    /// Newest first.
    points: Vec<Point>,
    has_complete_point: bool,
    /// The comparisons that were passed over because nobody has scored them yet.
    unscored: Vec<Pairing>,
}

impl History {
    /// Returns the series' trend line on a branch.
    ///
    /// It always has the newest point and the newest complete one. Others that have no scores yet
    /// are counted in its `pending`, unless this request can afford to score them all.
    pub async fn trend_line(
        &self,
        platform: &Platform,
        series: &Series,
        branch: &str,
    ) -> Result<Arc<TrendLine>> {
        let key = LineKey {
            platform: platform.clone(),
            series: series.clone(),
            branch: branch.to_owned(),
        };
        if let Some(line) = self.reusable_line(&key) {
            return Ok(line);
        }

        let line = Arc::new(self.build_line(&key).await?);
        // A request may name any branch, so keeping empty lines would let memory grow without end.
        if !line.points.is_empty() {
            let built = BuiltLine {
                line: Arc::clone(&line),
                built_at: Instant::now(),
            };
            self.project.trend_lines.lock().insert(key, built);
        }
        Ok(line)
    }

    /// Returns the line of the named series, or else of each series that still runs, the lowest
    /// parity first. There is always at least one.
    pub async fn lines(
        &self,
        platform: &Platform,
        series: Option<&str>,
        branch: &str,
    ) -> Result<Vec<Arc<TrendLine>>> {
        let mut lines = Vec::new();
        for series in self.project.chosen_series(platform, series, branch)? {
            lines.push(self.trend_line(platform, &series, branch).await?);
        }
        lines.sort_by(|left, right| lowest_parity_first(left.latest_tally(), right.latest_tally()));
        Ok(lines)
    }

    /// Returns each target's lines on the default branch.
    pub async fn default_lines(&self) -> Result<Vec<Arc<TrendLine>>> {
        let branch = &self.project.settings.default_branch;
        let mut lines = Vec::new();
        for platform in self.project.targets() {
            lines.extend(self.lines(&platform, None, branch).await?);
        }
        Ok(lines)
    }

    /// Returns the line that was built last, unless building it again could give more points.
    fn reusable_line(&self, key: &LineKey) -> Option<Arc<TrendLine>> {
        let lines = self.project.trend_lines.lock();
        let built = lines.get(key)?;

        let is_whole = built.line.pending == 0;
        let is_best_for_now = self.is_pending() && built.built_at >= self.budget.began;
        if is_whole || is_best_for_now {
            Some(Arc::clone(&built.line))
        } else {
            None
        }
    }

    async fn build_line(&self, key: &LineKey) -> Result<TrendLine> {
        let timeline = &self.project.timeline;
        let runs = timeline.runs_in(&key.platform, &key.series, &key.branch);
        let mut unread = runs.rev();
        let mut draft = Draft::default();

        let mut batch_size = if self.is_pending() {
            FIRST_BATCH_IF_PENDING
        } else {
            FIRST_BATCH
        };
        loop {
            let pairings = unread.by_ref().filter_map(|run| timeline.pair(run));
            let batch: Vec<_> = pairings.take(batch_size).collect();
            let is_last_batch = batch.len() < batch_size;
            self.read_batch(batch, &mut draft).await?;
            if is_last_batch {
                break;
            }

            // The background scores the newest runs first. So if most of this batch has no scores,
            // the older runs have none either.
            let is_mostly_unscored = draft.unscored.len() > batch_size / 2;
            if draft.has_complete_point && is_mostly_unscored && !self.may_score(key, &draft) {
                break;
            }
            batch_size *= BATCH_GROWTH;
        }

        draft.points.reverse();
        if !draft.unscored.is_empty() && self.may_score(key, &draft) {
            self.score_the_rest(&mut draft).await?;
        }

        let mut line = TrendLine {
            series: key.series.clone(),
            points: draft.points,
            pending: draft.unscored.len() + unread.count(),
        };
        line.link_points(timeline);
        Ok(line)
    }

    /// Adds a point for each comparison that has scores, and for those that every line must have.
    async fn read_batch(&self, newest_first: Vec<Pairing>, draft: &mut Draft) -> Result<()> {
        let timeline = &self.project.timeline;
        let known = self.comparisons.known_scores(&newest_first).await?;

        for (pairing, known) in newest_first.into_iter().zip(known) {
            let point = match known {
                Some(KeyedScores { key, scores }) => Point::new(timeline, pairing, scores, &key),
                // Its results are gone, so it can never be scored.
                None if pairing.has_pruned_side() => continue,
                None if self.is_required(&pairing, draft) => {
                    scored_point(&self.comparisons, pairing).await?
                }
                None => {
                    draft.unscored.push(pairing);
                    continue;
                }
            };
            draft.has_complete_point |= point.complete;
            draft.points.push(point);
        }
        Ok(())
    }

    /// Returns true for the newest comparison, which says why a run is incomplete, and for one that
    /// may turn out to be the newest complete one.
    fn is_required(&self, pairing: &Pairing, draft: &Draft) -> bool {
        if draft.has_complete_point {
            return false;
        }
        draft.points.is_empty() || self.project.timeline.sides_are_complete(pairing)
    }

    /// Returns true if this request is to score all that the draft lacks.
    fn may_score(&self, key: &LineKey, draft: &Draft) -> bool {
        // The background scores only the default branch, so another would stay pending for good.
        if key.branch != self.project.settings.default_branch {
            return true;
        }
        self.may_work_on(draft.unscored.iter().flat_map(both_runs))
    }

    /// Scores the comparisons that were passed over, and leaves the points oldest first.
    async fn score_the_rest(&self, draft: &mut Draft) -> Result<()> {
        let comparisons = self.comparisons.uncached();
        for pairing in std::mem::take(&mut draft.unscored) {
            let point = scored_point(&comparisons, pairing).await?;
            draft.points.push(point);
        }
        draft.points.sort_by(|left, right| {
            let left = left.pairing.target.order();
            left.cmp(&right.pairing.target.order())
        });
        Ok(())
    }
}

/// Scores a comparison that is not pruned, and returns its point.
async fn scored_point(comparisons: &Comparisons, pairing: Pairing) -> Result<Point> {
    let project = &comparisons.project;
    let scores = Arc::clone(&comparisons.scored(&pairing).await?.scores);
    let key = project.inputs_key(&pairing);
    Ok(Point::new(&project.timeline, pairing, scores, &key))
}
