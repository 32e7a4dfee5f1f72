//! Scores new runs, recomputes history and records events, so that readers seldom wait and uploads
//! never do.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use graphile_worker::{IntoTaskHandlerResult, TaskHandler, WorkerContext};
use time::Date;
use tokio::time::sleep;

use super::events::deliver::Deliver;
use super::events::detect::record_events;
use super::history::rescore::rescore;
use super::ledger::{attention, burn_down};
use super::queue::ScoreProject;
use super::{Access, Caller, Error, Gaps, History, Result, Service, Wait, overview};
use crate::store;
use crate::store::jobs::Start;

/// A server starts to listen after this long, even if it has not read every project yet.
const LONGEST_START: Duration = Duration::from_secs(20);
const DELIVERIES_AT_ONCE: usize = 8;
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// How often a server checks whether the day has changed.
const CLOCK_POLL: Duration = Duration::from_secs(1);
/// How often a server checks whether the scoring that it waits for has ended.
const SCORING_POLL: Duration = Duration::from_millis(100);

/// Reads what every page of a project needs, so that a new server's first answers are as quick as
/// its later ones.
pub async fn prepare(service: &Service) {
    let read = async {
        for access in Access::all(service, &Caller::Admin).await? {
            let history = History::new(&access).waiting(Wait::FOR_PAGE);
            history.results.catalog().await?;
            history.default_lines().await?;
        }
        Ok(())
    };
    if let Ok(Err(error)) = tokio::time::timeout(LONGEST_START, catch_panic(read)).await {
        tracing::warn!("cannot read the projects: {error}");
    }
}

/// Does all background work. It never ends; drop it to stop it.
pub async fn run(service: Service) {
    let service = &service;
    let today = service.clock.now().date();
    until_done("queue the projects", || begin_day(service)).await;

    // Deliveries have workers of their own, so that they neither wait for scoring nor delay it.
    let scoring = until_done("run jobs", || run_jobs::<ScoreProject>(service, 1));
    let delivering = until_done("deliver events", || {
        run_jobs::<Deliver>(service, DELIVERIES_AT_ONCE)
    });
    tokio::join!(
        scoring,
        delivering,
        keep_caches_warm(service),
        begin_each_new_day(service, today),
    );
}

/// Turns a panic into an error.
async fn catch_panic(work: impl Future<Output = Result<()>>) -> Result<()> {
    match AssertUnwindSafe(work).catch_unwind().await {
        Ok(result) => result,
        Err(_) => Err(Error::internal("it panicked")),
    }
}

/// Repeats the work until it succeeds, and logs each failure.
async fn until_done<F: Future<Output = Result<()>>>(task: &str, work: impl Fn() -> F) {
    while let Err(error) = catch_panic(work()).await {
        tracing::warn!("cannot {task}, and will try again: {error}");
        sleep(RETRY_AFTER).await;
    }
}

async fn begin_each_new_day(service: &Service, mut today: Date) {
    loop {
        sleep(CLOCK_POLL).await;
        let date = service.clock.now().date();
        if date != today {
            today = date;
            until_done("queue the projects", || begin_day(service)).await;
        }
    }
}

/// Adds every project's jobs, and deletes what has expired.
///
/// Scores go out of date without a write when an exclusion expires, and after an upgrade or a
/// restore.
async fn begin_day(service: &Service) -> Result<()> {
    let mut db = service.connection().await?;
    for project in store::projects::find(&mut db, None).await? {
        ScoreProject::add(&mut db, &project.name, Start::Now).await?;
        service.to_warm.add(&project.name);
    }
    Deliver::when_due(&mut db, None).await?;

    store::subscriptions::delete_old_deliveries(&mut db).await?;
    store::jobs::delete_failed(&mut db).await?;
    store::writes::delete_expired(&mut db).await?;
    Ok(())
}

/// Runs the jobs of one kind. It ends only with an error, such as when the database is down.
async fn run_jobs<J: TaskHandler>(service: &Service, at_once: usize) -> Result<()> {
    let options = store::jobs::worker(&service.db, at_once)
        .add_extension(service.clone())
        .define_job::<J>();
    let worker = options.init().await.map_err(Error::internal)?;
    worker.run().await.map_err(Error::internal)
}

impl TaskHandler for ScoreProject {
    const IDENTIFIER: &'static str = "score";

    async fn run(self, context: WorkerContext) -> impl IntoTaskHandlerResult {
        let Some(service) = context.get_ext::<Service>() else {
            return Err(Error::internal("the worker has no service"));
        };
        service.to_warm.add(&self.project);
        let access = Access::open(service, &self.project, Caller::Admin).await?;

        // Events are more urgent than old scores. If either step fails, the other is still done.
        let recorded = record_events(&access).await;
        let rescored = rescore(&History::new(&access)).await;
        rescored.and(recorded)
    }
}

/// Warms the cache for each project on the server's list, as soon as it has no scoring job.
async fn keep_caches_warm(service: &Service) {
    loop {
        let names = service.to_warm.take().await;
        let Ok(being_scored) = projects_being_scored(service).await else {
            for name in &names {
                service.to_warm.add(name);
            }
            sleep(RETRY_AFTER).await;
            continue;
        };

        let mut must_wait = false;
        for name in &names {
            if being_scored.contains(name) {
                service.to_warm.add(name);
                must_wait = true;
            } else if let Err(error) = catch_panic(warm_cache(service, name)).await {
                tracing::warn!("cannot warm the caches of {name}: {error}");
            }
        }
        if must_wait {
            sleep(SCORING_POLL).await;
        }
    }
}

/// Returns the names of the projects with a scoring job that is running or about to.
async fn projects_being_scored(service: &Service) -> Result<Vec<String>> {
    let mut db = service.connection().await?;
    Ok(store::jobs::unfinished::<ScoreProject>(&mut db).await?)
}

/// Computes the values that a page would otherwise show as pending.
async fn warm_cache(service: &Service, name: &str) -> Result<()> {
    let access = Access::open(service, name, Caller::Admin).await?;
    // A write commits with its job. So if there is no job now, this revision has been scored.
    let being_scored = projects_being_scored(service).await?;
    if being_scored.contains(&access.project.name) {
        service.to_warm.add(name);
        return Ok(());
    }

    // This also scores what a failed job has left.
    let gaps = Gaps::new(&access).waiting(Wait::Forever);
    overview::overview(&gaps).await?;
    attention::all(&gaps).await?;
    burn_down::points(&gaps, None, None).await?;
    Ok(())
}
