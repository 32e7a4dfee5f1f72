//! Brings the stored scores of a project's default branch up to date.
//!
//! Several servers may do so at once. Each comparison is computed under a lock, and a server that finds one taken
//! comes back to it last. So whichever of them ends, the work is whole.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;

use crate::parity::{Pairing, RenamedResults, RunId, Scored};
use crate::service::cache::ScoresOf;
use crate::service::queue::ScoreProject;
use crate::service::{Comparisons, Error, History, Result};
use crate::store::jobs::Start;
use crate::store::{self, Connection, Transaction};

/// After so long, a second job is added for another server to take.
const WORK_ALONE: Duration = Duration::from_millis(500);
/// After so long, the rest is left to a new job, so that newer runs and other projects get their turn.
const LONGEST_TURN: Duration = Duration::from_secs(10);
/// A machine that has vanished keeps its locks for minutes. After so long, the work is done without the lock.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

enum Step {
    Stored,
    /// There was nothing left to do, or a later write's job will do it.
    Skipped,
    Taken,
    RulesChanged,
}

pub async fn rescore(history: &History) -> Result<()> {
    let History {
        project, service, ..
    } = history;
    let add_job = || async {
        ScoreProject::add(&mut *service.connection().await?, &project.name, Start::Now).await
    };
    let mut platforms = project.targets();
    let runs = platforms.iter().flat_map(|platform| {
        project
            .timeline
            .runs_on(platform, &project.settings.default_branch)
    });
    let pairings = runs
        .filter_map(|run| project.timeline.pair(run))
        .filter(|it| !it.has_pruned_side())
        .collect();
    let mut left = out_of_date(history, &mut *service.connection().await?, pairings).await?;
    left.sort_by_key(|pairing| (Reverse(pairing.target.time), pairing.baseline.id));

    let started = Instant::now();
    let mut scorer = Scorer {
        history,
        baseline: None,
    };
    let mut is_alone = true;
    let mut failure = None;
    for waits in [false, true] {
        for pairing in std::mem::take(&mut left) {
            match scorer.step(&pairing, waits).await {
                Ok(Step::Stored) if started.elapsed() > LONGEST_TURN => return add_job().await,
                Ok(Step::Stored) if is_alone && started.elapsed() > WORK_ALONE => {
                    is_alone = false;
                    add_job().await?;
                }
                Ok(Step::Stored | Step::Skipped) => {}
                Ok(Step::Taken) => left.push(pairing),
                Ok(Step::RulesChanged) => return Ok(()),
                // One damaged run must not keep the others from being scored.
                Err(error @ Error::Internal(_)) => {
                    platforms.retain(|platform| *platform != pairing.target.platform);
                    failure = Some(error);
                }
                Err(error) => return Err(error),
            }
        }
    }
    drop(scorer);
    for platform in &platforms {
        let mut lock = wait_for_lock(history, &format!("ages {} {platform}", project.id)).await?;
        if rules_changed(history, &mut lock).await? {
            return Ok(());
        }
        history.store_ages(platform).await?;
    }
    failure.map_or(Ok(()), Err)
}

async fn out_of_date(
    history: &History,
    db: &mut Connection,
    mut pairings: Vec<Pairing>,
) -> Result<Vec<Pairing>> {
    let keys =
        store::comparisons::keys(db, &pairings.iter().map(|it| it.target.id).collect_vec()).await?;
    pairings.retain(|it| {
        keys.get(&(it.baseline.id, it.target.id)) != Some(&history.project.pair_key(it))
    });
    Ok(pairings)
}

async fn rules_changed(history: &History, db: &mut Connection) -> Result<bool> {
    let latest = store::rules::latest(db, history.project.id).await?;
    Ok(latest.is_some_and(|latest| latest.version > history.project.rules_version()))
}

/// The lock lasts as long as the transaction.
async fn wait_for_lock(history: &History, name: &str) -> Result<Transaction> {
    let mut transaction = history.service.begin().await?;
    let started = Instant::now();
    while !store::jobs::try_lock(&mut transaction, name).await? && started.elapsed() < LONGEST_WAIT
    {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(transaction)
}

/// Adds no run and no scores to the cache, where old history would push out what readers need.
struct Scorer<'a> {
    history: &'a History,
    /// The targets of one commit share it.
    baseline: Option<(RunId, RenamedResults)>,
}

impl Scorer<'_> {
    async fn step(&mut self, pairing: &Pairing, waits: bool) -> Result<Step> {
        let history = self.history;
        let name = format!("score {}", pairing.target.id);
        let mut transaction = if waits {
            wait_for_lock(history, &name).await?
        } else {
            history.service.begin().await?
        };
        if !waits && !store::jobs::try_lock(&mut transaction, &name).await? {
            return Ok(Step::Taken);
        }
        if out_of_date(history, &mut transaction, vec![pairing.clone()])
            .await?
            .is_empty()
        {
            return Ok(Step::Skipped);
        }
        let scored = self.score(pairing).await?;
        let scores = Arc::clone(&scored.scores);
        let packed = history
            .service
            .compute(move || store::comparisons::pack(&scored.breakdown))
            .await??;
        if history
            .comparisons
            .store(&mut transaction, pairing, &scores, &packed)
            .await?
        {
            store::commit(transaction).await?;
            return Ok(Step::Stored);
        }
        Ok(if rules_changed(history, &mut transaction).await? {
            Step::RulesChanged
        } else {
            Step::Skipped
        })
    }

    async fn score(&mut self, pairing: &Pairing) -> Result<Arc<Scored>> {
        let comparisons = self.history.comparisons.uncached();
        let Comparisons {
            project,
            results,
            service,
        } = &comparisons;
        if let Some(scored) = service
            .cache
            .peek(
                project.id,
                ScoresOf {
                    pair: project.pair_key(pairing),
                },
            )
            .await
        {
            return Ok(scored);
        }
        let baseline = match self
            .baseline
            .take()
            .filter(|(id, _)| *id == pairing.baseline.id)
        {
            Some((_, kept)) => kept,
            None => results.of_run(&pairing.baseline).await?,
        };
        self.baseline = Some((pairing.baseline.id, baseline.clone()));
        let pair = comparisons
            .pair_with(async { Ok(baseline) }, pairing)
            .await?;
        let scored = service.compute(move || pair.score()).await?;
        metrics::counter!("onpar_comparisons_scored_total").increment(1);
        Ok(Arc::new(scored))
    }
}
