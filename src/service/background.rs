//! Scores new runs, recomputes history and tells of events, so that readers seldom wait and uploads never do.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use graphile_worker::{IntoTaskHandlerResult, TaskHandler, WorkerContext};
use time::Date;
use tokio::time::sleep;

use super::events::deliver::Deliver;
use super::events::look;
use super::history::rescore::rescore;
use super::ingest::merge;
use super::ledger::{attention, burn_down};
use super::queue::ScoreProject;
use super::{Access, Caller, Error, Gaps, History, Result, Service, Wait, overview};
use crate::store;
use crate::store::jobs::Start;

const LONGEST_START: Duration = Duration::from_secs(20);
const DELIVERIES_AT_ONCE: usize = 8;
const SECOND: Duration = Duration::from_secs(1);
/// How often a server asks whether the scoring that it waits for has ended.
const POLL: Duration = Duration::from_millis(100);

/// Never ends; drop it to stop it.
pub async fn run(service: Service) {
    let service = &service;
    let mut day = service.clock.now().date();
    until_done("queue the projects", || begin_day(service)).await;
    let days = async {
        loop {
            day = next_day(service, day).await;
            until_done("queue the projects", || begin_day(service)).await;
        }
    };
    // Deliveries have workers of their own, so that they neither wait for scoring nor delay it.
    let scoring = until_done("run jobs", || run_jobs::<ScoreProject>(service, 1));
    let delivering = until_done("deliver events", || {
        run_jobs::<Deliver>(service, DELIVERIES_AT_ONCE)
    });
    tokio::join!(scoring, delivering, warm_after_scoring(service), days);
}

/// Turns a panic into an error.
async fn supervised(work: impl Future<Output = Result<()>>) -> Result<()> {
    AssertUnwindSafe(work)
        .catch_unwind()
        .await
        .unwrap_or_else(|_| Err(Error::internal("it panicked")))
}

async fn until_done<F: Future<Output = Result<()>>>(task: &str, work: impl Fn() -> F) {
    while let Err(error) = supervised(work()).await {
        tracing::warn!("cannot {task}, and will try again: {error}");
        sleep(SECOND).await;
    }
}

async fn next_day(service: &Service, day: Date) -> Date {
    while service.clock.now().date() == day {
        sleep(SECOND).await;
    }
    service.clock.now().date()
}

/// Scores go out of date without a write when an exclusion expires, and after an upgrade or a restore.
async fn begin_day(service: &Service) -> Result<()> {
    let mut db = service.connection().await?;
    for row in store::projects::find(&mut db, None).await? {
        ScoreProject::add(&mut db, &row.name, Start::Now).await?;
        service.queue.add(&row.name);
    }
    Deliver::when_due(&mut db, None).await?;
    store::subscriptions::delete_old_deliveries(&mut db).await?;
    store::jobs::delete_failed(&mut db).await?;
    Ok(store::writes::delete_expired(&mut db).await?)
}

/// Ends with an error when the database is down.
async fn run_jobs<J: TaskHandler>(service: &Service, at_once: usize) -> Result<()> {
    let worker = store::jobs::worker(&service.db, at_once)
        .add_extension(service.clone())
        .define_job::<J>();
    worker
        .init()
        .await
        .map_err(Error::internal)?
        .run()
        .await
        .map_err(Error::internal)
}

impl TaskHandler for ScoreProject {
    const IDENTIFIER: &'static str = "score";

    async fn run(self, context: WorkerContext) -> impl IntoTaskHandlerResult {
        let service = context
            .get_ext::<Service>()
            .ok_or_else(|| Error::internal("the worker has no service"))?;
        service.queue.add(&self.project);
        let access = Access::open(service, &self.project, Caller::Admin).await?;
        merge::refresh_old_runs(service, &access.project).await?;
        let access = access.reopen().await?;
        // News comes before history, and neither's failure holds up the other.
        let told = look::record(&access).await;
        rescore(&History::new(&access)).await.and(told)
    }
}

async fn warm_after_scoring(service: &Service) {
    loop {
        let mut pause = Duration::ZERO;
        let names = service.queue.take().await;
        let scoring = being_scored(service).await;
        for name in names {
            if scoring
                .as_ref()
                .is_ok_and(|scoring| !scoring.contains(&name))
            {
                if let Err(error) = supervised(warm_if_scored(service, &name)).await {
                    tracing::warn!("cannot warm the caches of {name}: {error}");
                }
            } else {
                service.queue.add(&name);
                pause = if scoring.is_ok() { POLL } else { SECOND };
            }
        }
        sleep(pause).await;
    }
}

async fn being_scored(service: &Service) -> Result<Vec<String>> {
    Ok(store::jobs::unfinished::<ScoreProject>(&mut *service.connection().await?).await?)
}

async fn warm_if_scored(service: &Service, name: &str) -> Result<()> {
    let access = Access::open(service, name, Caller::Admin).await?;
    // A write commits with its job, so if there is none now, this revision has been scored.
    if being_scored(service).await?.contains(&access.project.name) {
        service.queue.add(name);
        return Ok(());
    }
    warm_caches(&access).await
}

/// Prepares what readers do not wait for.
async fn warm_caches(access: &Access) -> Result<()> {
    let mut gaps = Gaps::new(access).waiting(Wait::WithoutScoring);
    if gaps
        .history
        .default_lines()
        .await?
        .iter()
        .any(|line| line.pending > 0)
    {
        if access.reopen().await?.project.revision != access.project.revision {
            access.service.queue.add(&access.project.name);
            return Ok(());
        }
        // The job failed, or stored scores were deleted.
        gaps = gaps.waiting(Wait::Forever);
    }
    overview::overview(&gaps).await?;
    attention::all(&gaps).await?;
    burn_down::points(&gaps, None, None).await.map(drop)
}

/// Reads what every page of a project needs, so that a new server's first answers are as quick as its later ones.
pub async fn prepare(service: &Service) {
    let read = async {
        for access in Access::all(service, &Caller::Admin).await? {
            let history = History::new(&access).waiting(Wait::No);
            history.results.catalog().await?;
            history.default_lines().await?;
        }
        Ok(())
    };
    if let Ok(Err(error)) = tokio::time::timeout(LONGEST_START, supervised(read)).await {
        tracing::warn!("cannot read the projects: {error}");
    }
}
