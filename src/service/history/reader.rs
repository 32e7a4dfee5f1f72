//! Reads a project's comparisons over time.

use std::iter::successors;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use parking_lot::Mutex;

use super::patience::{FOR_POINTS, Patience, Wait};
use crate::parity::compare::key::PairKey;
use crate::parity::compare::movement::{self, Moved};
use crate::parity::history::baseline_run::best_for;
use crate::parity::history::flakiness::{PassesAndFailures, RECENT_RUNS, Records, Window};
use crate::parity::history::trend_line::{Point, TrendLine, lowest_first};
use crate::parity::{Pairing, Platform, RenamedId, Run, Scores, Series};
use crate::service::cache::{CacheKey, MovesOf, PassesOf, RecordsOf};
use crate::service::state::LineKey;
use crate::service::{Access, Comparisons, ProjectState, Result, Service, StoredResults};
use crate::store;

const FIRST_BATCH: usize = 32;
const BATCH_GROWTH: usize = 8;

#[derive(Clone)]
pub struct History {
    pub project: Arc<ProjectState>,
    pub results: StoredResults,
    pub comparisons: Comparisons,
    pub(in crate::service) service: Service,
    pub(super) patience: Arc<Patience>,
    /// The lines that this request found unfinished. The project's state keeps the others.
    unfinished: Arc<Mutex<HashMap<LineKey, Arc<TrendLine>>>>,
}

impl History {
    pub fn new(access: &Access) -> Self {
        let comparisons = Comparisons::new(access);
        let Comparisons {
            project,
            results,
            service,
        } = comparisons.clone();
        let patience = Arc::new(Patience::new(Wait::Briefly));
        Self {
            project,
            results,
            comparisons,
            service,
            patience,
            unfinished: Arc::default(),
        }
        .waiting(Wait::Briefly)
    }

    /// All of a small project is ready in a moment, so nothing of it is ever pending.
    pub fn waiting(&self, wait: Wait) -> Self {
        let wait = if self.project.is_small {
            Wait::Forever
        } else {
            wait
        };
        Self {
            patience: Arc::new(Patience::new(wait)),
            unfinished: Arc::default(),
            ..self.clone()
        }
    }

    /// True if something was left out of this reader's answers, since it is not ready.
    pub fn is_pending(&self) -> bool {
        self.patience.gave_up()
    }

    /// Leaves the rest to the background work.
    pub(in crate::service) fn give_up(&self) {
        self.patience.give_up();
        if self.patience.wait != Wait::WithoutScoring {
            self.service.queue.add(&self.project.name);
        }
    }

    /// A cached value that is too dear for a reader who does not wait. None if it is pending.
    pub(in crate::service) fn when_ready<'a, K: CacheKey + 'a>(
        &'a self,
        key: K,
        make: impl Future<Output = Result<K::Value>> + Send + 'a,
    ) -> BoxFuture<'a, Result<Option<Arc<K::Value>>>> {
        let Self {
            project, service, ..
        } = self;
        if self.patience.wait != Wait::No {
            return service
                .cache
                .get(project.id, key, make)
                .map_ok(Some)
                .boxed();
        }
        let peek = async move {
            let value = service.cache.peek(project.id, key).await;
            if value.is_none() {
                self.give_up();
            }
            Ok(value)
        };
        peek.boxed()
    }

    /// Has at least the newest complete point, and the others as far as they are ready or the reader waits.
    pub async fn trend_line(
        &self,
        platform: &Platform,
        series: &Series,
        branch: &str,
    ) -> Result<Arc<TrendLine>> {
        self.line_within(
            FOR_POINTS,
            &(platform.clone(), series.clone(), branch.to_owned()),
        )
        .await
    }

    pub(super) async fn line_within(
        &self,
        longest: Duration,
        key: &LineKey,
    ) -> Result<Arc<TrendLine>> {
        let project = &self.project;
        let (platform, series, branch) = key;
        // Only the default branch is scored in the background.
        let may_score =
            || *branch != project.settings.default_branch || self.patience.allows_scoring(longest);
        let unfinished = || {
            self.unfinished
                .lock()
                .get(key)
                .filter(|_| !may_score())
                .cloned()
        };
        if let Some(line) = project
            .trend_lines
            .lock()
            .get(key)
            .cloned()
            .or_else(unfinished)
        {
            return Ok(line);
        }
        let mut runs = project.timeline.runs_in(platform, series, branch).rev();
        let mut line = TrendLine {
            series: series.clone(),
            ..TrendLine::default()
        };
        let mut has_complete = false;
        // The background work goes back from the newest run, so a batch that is mostly pending is the last one read.
        for size in successors(Some(FIRST_BATCH), |size| size.checked_mul(BATCH_GROWTH)) {
            let batch = runs
                .by_ref()
                .filter_map(|run| project.timeline.pair(run))
                .take(size);
            let pairings: Vec<_> = batch.map(|one| self.with_key(one)).collect();
            self.fetch_scores(&pairings).await?;
            let is_last = pairings.len() < size;
            for (key, pairing) in pairings {
                // The newest run's point says why it is held back.
                let is_needed = || {
                    !has_complete
                        && (line.points.is_empty() || project.timeline.sides_are_complete(&pairing))
                };
                let scores = match self.known_scores(&pairing, &key) {
                    Some(scores) => scores,
                    None if pairing.has_pruned_side() => continue,
                    None if is_needed() => {
                        self.score(&self.comparisons, &pairing, key.clone()).await?
                    }
                    None if may_score() => {
                        self.score(&self.comparisons.uncached(), &pairing, key.clone())
                            .await?
                    }
                    None => {
                        line.pending += 1;
                        continue;
                    }
                };
                let key = key.unwrap_or_else(|| project.pair_key(&pairing));
                let point = Point::new(&project.timeline, pairing, scores, &key);
                has_complete |= point.complete;
                line.points.push(point);
            }
            if is_last || has_complete && line.pending > size / 2 {
                break;
            }
        }
        line.pending += runs.count();
        line.points.reverse();
        line.link_points(&project.timeline);
        let line = Arc::new(line);
        if line.pending > 0 {
            self.give_up();
            self.unfinished
                .lock()
                .insert(key.clone(), Arc::clone(&line));
        } else if !line.points.is_empty() {
            project
                .trend_lines
                .lock()
                .insert(key.clone(), Arc::clone(&line));
        }
        Ok(line)
    }

    /// A pruned pair has no key, so that its stored scores replace any that this server computed under older rules.
    fn with_key(&self, pairing: Pairing) -> (Option<PairKey>, Pairing) {
        (
            (!pairing.has_pruned_side()).then(|| self.project.pair_key(&pairing)),
            pairing,
        )
    }

    async fn score(
        &self,
        comparisons: &Comparisons,
        pairing: &Pairing,
        key: Option<PairKey>,
    ) -> Result<Arc<Scores>> {
        let scores = Arc::clone(&comparisons.scored(pairing).await?.scores);
        self.project.cache.scores.lock().insert(
            (pairing.baseline.id, pairing.target.id),
            (key, Arc::clone(&scores)),
        );
        Ok(scores)
    }

    fn known_scores(&self, pairing: &Pairing, key: &Option<PairKey>) -> Option<Arc<Scores>> {
        let known = self.project.cache.scores.lock();
        let (made_under, scores) = known.get(&(pairing.baseline.id, pairing.target.id))?;
        (made_under == key).then(|| Arc::clone(scores))
    }

    async fn fetch_scores(&self, pairings: &[(Option<PairKey>, Pairing)]) -> Result<()> {
        let unknown: Vec<_> = pairings
            .iter()
            .filter(|(key, pairing)| self.known_scores(pairing, key).is_none())
            .collect();
        if !unknown.is_empty() {
            let found =
                store::comparisons::scores(&mut *self.service.connection().await?, &unknown)
                    .await?;
            let mut known = self.project.cache.scores.lock();
            for (at, scores) in found {
                let (key, Pairing { baseline, target }) = unknown[at];
                known.insert((baseline.id, target.id), (key.clone(), Arc::new(scores)));
            }
        }
        Ok(())
    }

    /// The line of the named series, else of each one that still runs, the lowest parity first. Never empty.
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
        lines.sort_by(|one, other| lowest_first(one.latest_tally(), other.latest_tally()));
        Ok(lines)
    }

    /// Each target's lines on the default branch.
    pub async fn default_lines(&self) -> Result<Vec<Arc<TrendLine>>> {
        let mut lines = Vec::new();
        for platform in self.project.targets() {
            lines.extend(
                self.lines(&platform, None, &self.project.settings.default_branch)
                    .await?,
            );
        }
        Ok(lines)
    }

    /// The latest complete comparison of each series that still runs on the default branch, the lowest parity first.
    /// It reads nothing of the history before those.
    pub async fn latest_of(&self, platform: &Platform) -> Result<Vec<Pairing>> {
        let timeline = &self.project.timeline;
        let mut latest = Vec::new();
        for series in timeline.series_of(platform) {
            let runs = timeline
                .runs_in(platform, &series, &timeline.default_branch)
                .rev();
            if let Some(pairing) = self.comparisons.first_complete(runs).await? {
                latest.push((
                    self.comparisons.scored(&pairing).await?.scores.total(),
                    pairing,
                ));
            }
        }
        latest.sort_by(|(one, _), (other, _)| lowest_first(Some(one), Some(other)));
        Ok(latest.into_iter().map(|(_, pairing)| pairing).collect())
    }

    /// [`Self::latest_of`] each target.
    pub async fn latest(&self) -> Result<Vec<Pairing>> {
        let mut latest = Vec::new();
        for platform in self.project.targets() {
            latest.extend(self.latest_of(&platform).await?);
        }
        Ok(latest)
    }

    /// The last complete comparison before this run on its branch, else on the default branch.
    pub async fn previous(&self, run: &Run) -> Result<Option<Pairing>> {
        let timeline = &self.project.timeline;
        for branch in [timeline.home_branch(run), &timeline.default_branch] {
            if let Some(previous) = self
                .comparisons
                .first_complete(timeline.runs_before(run, branch))
                .await?
            {
                return Ok(Some(previous));
            }
        }
        Ok(None)
    }

    /// The other targets' comparisons of the same commit, else their latest complete ones.
    pub async fn neighbours(&self, Pairing { baseline, target }: &Pairing) -> Result<Vec<Pairing>> {
        let timeline = &self.project.timeline;
        let mut neighbours = Vec::new();
        let is_other =
            |platform: &Platform| *platform != target.platform && *platform != baseline.platform;
        let is_alike = |run: &&Arc<Run>| !run.tags.partial || target.tags.partial;
        for platform in self.project.targets().into_iter().filter(is_other) {
            let same_commit = best_for(
                target,
                timeline.runs_at(&platform, &target.commit).filter(is_alike),
            );
            let same_commit = same_commit.and_then(|run| timeline.pair(run));
            neighbours.extend(match same_commit {
                Some(other) if !other.has_pruned_side() && timeline.sides_are_complete(&other) => {
                    Some(other)
                }
                _ => self.latest_of(&platform).await?.into_iter().next(),
            });
        }
        Ok(neighbours)
    }

    pub async fn moves(&self, before: &Pairing, after: &Pairing) -> Result<Arc<Vec<Moved>>> {
        let key = MovesOf {
            before: self.project.pair_key(before),
            after: self.project.pair_key(after),
        };
        let make = async {
            let comparisons = self.comparisons.uncached();
            let (before, after) =
                tokio::try_join!(comparisons.pair(before), comparisons.pair(after))?;
            self.service
                .compute(move || movement::between(&before, &after))
                .await
        };
        self.service.cache.get(self.project.id, key, make).await
    }

    /// This run, after its series' recent ones on the default branch.
    pub fn runs_up_to(&self, run: &Arc<Run>) -> Vec<Arc<Run>> {
        let timeline = &self.project.timeline;
        recent(std::iter::once(run).chain(timeline.runs_before(run, &timeline.default_branch)))
    }

    /// The records of those tests that are flaky or failing as of this run, which follows its series' recent runs on
    /// the default branch.
    pub async fn records_at(&self, run: &Arc<Run>, tests: &[RenamedId]) -> Result<Records> {
        let runs = self.runs_up_to(run);
        let window = Window::new(&self.project.timeline, &runs, Some(run.id));
        let by_run = self.results.statuses(&runs, tests).await?;
        let record = |(at, &test): (usize, &RenamedId)| {
            let results: Vec<_> = by_run.iter().map(|run| run[at].1).collect();
            Some((test, window.record_if_troubled(&results)?))
        };
        Ok(tests.iter().enumerate().filter_map(record).collect())
    }

    /// The flaky and failing tests of the series' recent runs on the default branch.
    pub async fn latest_records(
        &self,
        platform: &Platform,
        series: &Series,
    ) -> Result<Arc<Records>> {
        let Self {
            project,
            results,
            service,
            ..
        } = self;
        let recent = recent(
            project
                .timeline
                .runs_in(platform, series, &project.timeline.default_branch)
                .rev(),
        );
        let window = Window::new(&project.timeline, &recent, None);
        let key = RecordsOf {
            runs: recent.iter().map(|run| project.run_key(run)).collect(),
            window: window.clone(),
        };
        let make = async {
            let mut runs = Vec::new();
            for run in &recent {
                let make = async {
                    let catalog = results.catalog().await?;
                    let stored = results.load(run).await?;
                    service
                        .compute(move || {
                            PassesAndFailures::of(&catalog.rename_results(stored).results)
                        })
                        .await
                };
                runs.push(
                    service
                        .cache
                        .get(
                            project.id,
                            PassesOf {
                                run: project.run_key(run),
                            },
                            make,
                        )
                        .await?,
                );
            }
            service.compute(move || window.records(&runs)).await
        };
        service.cache.get(project.id, key, make).await
    }
}

/// The latest runs that still have their results, oldest first.
fn recent<'a>(newest_first: impl Iterator<Item = &'a Arc<Run>>) -> Vec<Arc<Run>> {
    let mut runs: Vec<_> = newest_first
        .filter(|run| !run.pruned)
        .take(RECENT_RUNS)
        .cloned()
        .collect();
    runs.reverse();
    runs
}
