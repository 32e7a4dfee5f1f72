//! Adds scoring to the queue in Postgres, and lists the projects whose caches this server warms afterwards.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::Result;
use crate::store::jobs::Start;
use crate::store::{self, Connection};

const BUSY: &str = "onpar_background_busy";

/// The job that brings a project's stored scores up to date. Its key is the project's name.
#[derive(Serialize, Deserialize)]
pub struct ScoreProject {
    pub project: String,
}

impl ScoreProject {
    pub async fn add(db: &mut Connection, project: &str, start: Start) -> Result<()> {
        Ok(store::jobs::add(
            db,
            project,
            &Self {
                project: project.to_owned(),
            },
            start,
        )
        .await?)
    }
}

/// The names of the projects that changed. It holds each once, so it is bounded.
pub struct Queue {
    changed: Mutex<BTreeSet<String>>,
    wake: Notify,
}

impl Queue {
    /// A server is busy from its start until it has looked at every project.
    pub fn new() -> Self {
        metrics::gauge!(BUSY).set(1);
        Self {
            changed: Mutex::default(),
            wake: Notify::new(),
        }
    }

    pub fn add(&self, project: &str) {
        let mut changed = self.changed.lock();
        changed.insert(project.to_owned());
        metrics::gauge!(BUSY).set(1);
        self.wake.notify_one();
    }

    /// Waits for changes. The server counts as busy until the next call.
    pub async fn take(&self) -> BTreeSet<String> {
        loop {
            {
                let mut changed = self.changed.lock();
                if !changed.is_empty() {
                    return std::mem::take(&mut changed);
                }
                metrics::gauge!(BUSY).set(0);
            }
            self.wake.notified().await;
        }
    }
}
