//! The projects whose values this server should put in its cache once they are scored.
//!
//! This is not in the job queue, because any server may take a job, and each has its own cache.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use tokio::sync::Notify;

/// The gauge that is 1 until every project is scored and its values are cached.
const BUSY: &str = "onpar_background_busy";

/// A set of projects' names. It holds each once, so it is bounded.
pub struct ProjectsToWarm {
    names: Mutex<BTreeSet<String>>,
    was_added: Notify,
}

impl ProjectsToWarm {
    /// A server counts as busy from its start, before it has listed the projects.
    pub fn new() -> Self {
        metrics::gauge!(BUSY).set(1);
        Self {
            names: Mutex::default(),
            was_added: Notify::new(),
        }
    }

    pub fn add(&self, project: &str) {
        let mut names = self.names.lock();
        names.insert(project.to_owned());
        metrics::gauge!(BUSY).set(1);
        self.was_added.notify_one();
    }

    /// Waits until there are names, and takes them all. The server is busy until the next call.
    pub async fn take(&self) -> BTreeSet<String> {
        loop {
            if let Some(names) = self.take_or_become_idle() {
                return names;
            }
            self.was_added.notified().await;
        }
    }

    /// The gauge is set under the lock, so that it is never 0 after a name was added.
    fn take_or_become_idle(&self) -> Option<BTreeSet<String>> {
        let mut names = self.names.lock();
        if names.is_empty() {
            metrics::gauge!(BUSY).set(0);
            return None;
        }
        Some(std::mem::take(&mut names))
    }
}
