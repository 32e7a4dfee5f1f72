//! What all requests share: the database, the clock, the caches and the worker threads.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::cache::Cache;
use super::to_warm::ProjectsToWarm;
use super::{Error, ProjectState, Result};
use crate::clock::Clock;
use crate::formats::Limits;
use crate::notify::Notifier;
use crate::parity::ProjectId;
use crate::store::{Connection, Db, Transaction};

const MIB: u64 = 1024 * 1024;
/// Connections beyond one for each worker, so that uploads never hold them all.
const SPARE_CONNECTIONS: u32 = 10;

/// A server's configuration.
pub struct Options {
    pub limits: Limits,
    pub admin_token: Option<String>,
    pub cache_mib: u64,
    pub notifier: Notifier,
    /// For the links in messages.
    pub public_url: Option<String>,
    pub clock: Clock,
}

/// A project's newest state on this server. The lock makes requests share one reload.
type NewestState = Arc<tokio::sync::Mutex<Option<Arc<ProjectState>>>>;

/// One server's shared state.
///
/// It holds only caches, each checked against the database, so any number of servers can share one
/// database.
#[derive(Clone)]
pub struct Service {
    pub limits: Arc<Limits>,
    pub clock: Clock,
    pub(super) admin_hash: Option<blake3::Hash>,
    pub(super) cache: Arc<Cache>,
    pub(super) notifier: Arc<Notifier>,
    pub(super) public_url: Option<Arc<str>>,
    pub(super) to_warm: Arc<ProjectsToWarm>,
    /// Uploads and readers have separate limits, so that neither can starve the other.
    pub(super) ingesting: Arc<Semaphore>,
    computing: Arc<Semaphore>,
    pub(super) db: Db,
    pub(super) states: Arc<Mutex<HashMap<ProjectId, NewestState>>>,
}

/// The queue's worker takes only values that can be printed.
impl std::fmt::Debug for Service {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("Service")
    }
}

/// Returns how many uploads or computations run at once. Each uses every core, so more would only
/// take memory.
fn workers() -> usize {
    let cores = std::thread::available_parallelism().map_or(2, usize::from);
    cores.clamp(2, 8)
}

impl Service {
    /// Returns the size that the pool of database connections needs.
    pub fn connections() -> u32 {
        workers() as u32 + SPARE_CONNECTIONS
    }

    pub fn new(db: Db, options: Options) -> Self {
        Self {
            limits: Arc::new(options.limits),
            clock: options.clock,
            admin_hash: options
                .admin_token
                .map(|token| blake3::hash(token.as_bytes())),
            cache: Arc::new(Cache::new(options.cache_mib * MIB)),
            to_warm: Arc::new(ProjectsToWarm::new()),
            notifier: Arc::new(options.notifier),
            public_url: options.public_url.map(Into::into),
            ingesting: Arc::new(Semaphore::new(workers() + 1)),
            computing: Arc::new(Semaphore::new(workers())),
            db,
            states: Arc::default(),
        }
    }

    pub async fn ping(&self) -> Result<()> {
        Ok(self.db.ping().await?)
    }

    pub(super) async fn connection(
        &self,
    ) -> Result<impl std::ops::DerefMut<Target = Connection> + use<>> {
        Ok(self.db.connection().await?)
    }

    pub(super) async fn begin(&self) -> Result<Transaction> {
        Ok(self.db.begin().await?)
    }

    /// Runs heavy work off the async threads, a few pieces at a time.
    pub(super) async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let permit = Arc::clone(&self.computing)
            .acquire_owned()
            .await
            .map_err(Error::internal)?;
        // The work holds the permit, since it goes on even if the request is dropped.
        blocking(move || {
            let _permit = permit;
            work()
        })
        .await
    }
}

/// Runs blocking work off the async threads, with no limit on how much runs at once.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    // Boxed, so that tokio's code for a task is compiled once and not for each caller.
    let task: Box<dyn FnOnce() + Send> = Box::new(move || {
        // Sending fails only if the caller has gone, and then nobody needs the result.
        let _ = sender.send(work());
    });
    tokio::task::spawn_blocking(task)
        .await
        .map_err(Error::internal)?;
    receiver.await.map_err(Error::internal)
}
