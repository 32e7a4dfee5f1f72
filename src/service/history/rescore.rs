//! Brings the stored scores and gap ages of a project's default branch up to date.
//!
//! Several servers may do so at once. Each comparison is scored under a lock, and a server that
//! finds a lock taken comes back to that comparison last. So when any of them ends, all is scored.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use crate::parity::{Pairing, Platform};
use crate::service::compare::scores::LastBaseline;
use crate::service::queue::ScoreProject;
use crate::service::{Error, History, ProjectState, Result};
use crate::store::jobs::Start;
use crate::store::{self, Connection, Transaction};

/// After this long, a second job is added for another server to take.
const ASK_FOR_HELP_AFTER: Duration = Duration::from_millis(500);
/// After this long, a new job does the rest, so that newer runs and other projects get a turn.
const LONGEST_TURN: Duration = Duration::from_secs(10);
/// A machine that has vanished keeps its locks for minutes. After this long, work goes on unlocked.
const LONGEST_LOCK_WAIT: Duration = Duration::from_secs(10);
const LOCK_POLL: Duration = Duration::from_millis(50);

/// What to do about a comparison whose lock another server holds.
#[derive(Clone, Copy)]
enum IfLocked {
    ComeBackLater,
    Wait,
}

/// What came of an attempt to score one comparison.
enum Attempt {
    Stored,
    /// Another server has stored it, or one of its runs changed and that write's job will score it.
    NotNeeded,
    Locked,
    RulesChanged,
}

/// How the scoring of a list of comparisons ended.
enum Progress {
    Finished,
    /// The turn is over or the rules have changed, and another job does the rest.
    LeftToAnotherJob,
}

/// Scores every comparison whose stored scores are out of date, and then stores the gap ages.
pub async fn rescore(history: &History) -> Result<()> {
    let project = &history.project;
    let pairings = default_branch_pairings(project);
    let mut db = history.service.connection().await?;
    let mut outdated = history.comparisons.out_of_date(&mut db, pairings).await?;
    drop(db);
    // Newest first, and with the targets of one baseline run together, so that it is read once.
    outdated.sort_by_key(|pairing| (Reverse(pairing.target.time), pairing.baseline.id));

    let mut turn = Turn::new(history);
    if let Progress::LeftToAnotherJob = turn.score_all(outdated).await? {
        return Ok(());
    }
    // The baseline's results are large, and are not needed for the ages.
    drop(turn.last_baseline);

    for platform in project.targets() {
        if turn.failed_platforms.contains(&platform) {
            continue;
        }
        let mut lock = wait_for_lock(history, &format!("ages {} {platform}", project.id)).await?;
        if have_rules_changed(project, &mut lock).await? {
            return Ok(());
        }
        history.store_ages(&platform).await?;
    }

    match turn.last_failure {
        Some(error) => Err(error),
        None => Ok(()),
    }
}

/// Returns the targets' comparisons on the default branch that still have their results.
fn default_branch_pairings(project: &ProjectState) -> Vec<Pairing> {
    let timeline = &project.timeline;
    let mut pairings = Vec::new();
    for platform in project.targets() {
        for run in timeline.runs_on(&platform, &timeline.default_branch) {
            if let Some(pairing) = timeline.pair(run)
                && !pairing.has_pruned_side()
            {
                pairings.push(pairing);
            }
        }
    }
    pairings
}

/// One job's share of the scoring.
struct Turn<'a> {
    history: &'a History,
    started: Instant,
    has_asked_for_help: bool,
    last_baseline: LastBaseline,
    /// The platforms with a comparison that could not be scored.
    failed_platforms: Vec<Platform>,
    last_failure: Option<Error>,
}

impl<'a> Turn<'a> {
    fn new(history: &'a History) -> Self {
        Self {
            history,
            started: Instant::now(),
            has_asked_for_help: false,
            last_baseline: LastBaseline::default(),
            failed_platforms: Vec::new(),
            last_failure: None,
        }
    }

    /// Scores the comparisons that no other server is working on, and then waits for the others.
    async fn score_all(&mut self, mut remaining: Vec<Pairing>) -> Result<Progress> {
        for if_locked in [IfLocked::ComeBackLater, IfLocked::Wait] {
            for pairing in std::mem::take(&mut remaining) {
                match self.attempt(&pairing, if_locked).await {
                    Ok(Attempt::Stored) if self.started.elapsed() > LONGEST_TURN => {
                        self.add_job().await?;
                        return Ok(Progress::LeftToAnotherJob);
                    }
                    Ok(Attempt::Stored) => self.ask_for_help_if_slow().await?,
                    Ok(Attempt::NotNeeded) => {}
                    Ok(Attempt::Locked) => remaining.push(pairing),
                    Ok(Attempt::RulesChanged) => return Ok(Progress::LeftToAnotherJob),
                    // One damaged run must not keep the others from being scored.
                    Err(error @ Error::Internal(_)) => {
                        self.failed_platforms.push(pairing.target.platform.clone());
                        self.last_failure = Some(error);
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(Progress::Finished)
    }

    /// Takes the comparison's lock, and scores and stores it if it is still out of date.
    async fn attempt(&mut self, pairing: &Pairing, if_locked: IfLocked) -> Result<Attempt> {
        let history = self.history;
        let lock_name = format!("score {}", pairing.target.id);
        let mut transaction = match if_locked {
            IfLocked::Wait => wait_for_lock(history, &lock_name).await?,
            IfLocked::ComeBackLater => {
                let mut transaction = history.service.begin().await?;
                if !store::jobs::try_lock(&mut transaction, &lock_name).await? {
                    return Ok(Attempt::Locked);
                }
                transaction
            }
        };

        let comparisons = &history.comparisons;
        if comparisons.is_stored(&mut transaction, pairing).await? {
            return Ok(Attempt::NotNeeded);
        }

        let was_stored = comparisons
            .score_and_store(&mut transaction, pairing, &mut self.last_baseline)
            .await?;
        if was_stored {
            store::commit(transaction).await?;
            Ok(Attempt::Stored)
        } else if have_rules_changed(&history.project, &mut transaction).await? {
            Ok(Attempt::RulesChanged)
        } else {
            Ok(Attempt::NotNeeded)
        }
    }

    async fn ask_for_help_if_slow(&mut self) -> Result<()> {
        if !self.has_asked_for_help && self.started.elapsed() > ASK_FOR_HELP_AFTER {
            self.has_asked_for_help = true;
            self.add_job().await?;
        }
        Ok(())
    }

    async fn add_job(&self) -> Result<()> {
        let mut db = self.history.service.connection().await?;
        ScoreProject::add(&mut db, &self.history.project.name, Start::Now).await
    }
}

/// Returns true if the database has newer rules than this state of the project.
async fn have_rules_changed(project: &ProjectState, db: &mut Connection) -> Result<bool> {
    let latest = store::rules::latest(db, project.id).await?;
    Ok(latest.is_some_and(|latest| latest.version > project.rules_version()))
}

/// Returns a transaction that holds the named lock, unless the wait for it was too long.
async fn wait_for_lock(history: &History, name: &str) -> Result<Transaction> {
    let mut transaction = history.service.begin().await?;
    let started = Instant::now();
    loop {
        let is_locked = store::jobs::try_lock(&mut transaction, name).await?;
        if is_locked || started.elapsed() >= LONGEST_LOCK_WAIT {
            return Ok(transaction);
        }
        tokio::time::sleep(LOCK_POLL).await;
    }
}
