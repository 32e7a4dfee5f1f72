//! What all requests share: the database, the clock, the caches and the worker threads.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::cache::Cache;
use super::queue::Queue;
use super::{Error, ProjectState, Result};
use crate::clock::Clock;
use crate::formats::Limits;
use crate::notify::Notifier;
use crate::report::admin::ProjectId;
use crate::store::{Connection, Db, Transaction};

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

/// It holds only caches, each checked against the database, so any number of servers can share one database.
#[derive(Clone)]
pub struct Service {
    pub limits: Arc<Limits>,
    pub clock: Clock,
    pub(super) admin_hash: Option<blake3::Hash>,
    pub(super) cache: Arc<Cache>,
    pub(super) notifier: Arc<Notifier>,
    pub(super) public_url: Option<Arc<str>>,
    pub(super) queue: Arc<Queue>,
    /// Uploads and readers' computations have separate limits, so that neither can starve the other.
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

/// How many uploads or computations run at once. Each uses every core, so more would only take memory.
fn workers() -> usize {
    std::thread::available_parallelism()
        .map_or(2, usize::from)
        .clamp(2, 8)
}

impl Service {
    /// Uploads must never hold every connection.
    pub fn connections() -> u32 {
        workers() as u32 + 10
    }

    pub fn new(db: Db, options: Options) -> Self {
        Self {
            limits: Arc::new(options.limits),
            clock: options.clock,
            admin_hash: options
                .admin_token
                .map(|token| blake3::hash(token.as_bytes())),
            cache: Arc::new(Cache::new(options.cache_mib << 20)),
            queue: Arc::new(Queue::new()),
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
        blocking(move || (work(), permit).0).await
    }
}

pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    // Boxed, so that tokio's code for a task is compiled once and not for each caller.
    let task: Box<dyn FnOnce() + Send> = Box::new(move || drop(sender.send(work())));
    tokio::task::spawn_blocking(task)
        .await
        .map_err(Error::internal)?;
    receiver.await.map_err(Error::internal)
}
