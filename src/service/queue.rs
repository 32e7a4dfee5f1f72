//! The job that scores a project. Its queue is in Postgres, and all servers share it.

use serde::{Deserialize, Serialize};

use super::Result;
use crate::store::jobs::Start;
use crate::store::{self, Connection};

/// The job that brings a project's stored scores up to date. Its key is the project's name.
#[derive(Serialize, Deserialize)]
pub struct ScoreProject {
    pub project: String,
}

impl ScoreProject {
    /// Adds the project's job, in place of any that is still waiting.
    pub async fn add(db: &mut Connection, project: &str, start: Start) -> Result<()> {
        let job = Self {
            project: project.to_owned(),
        };
        Ok(store::jobs::add(db, project, &job, start).await?)
    }
}
