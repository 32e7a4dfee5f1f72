//! The API's types that several layers share, and their text, Markdown, CSV, HTML and SVG.

pub mod admin;
#[cfg(feature = "server")]
pub mod badge;
pub mod chart;
pub mod comparison;
pub mod csv;
pub mod document;
pub mod events;
pub mod excerpt;
pub mod facet;
pub mod gate;
pub mod ingest;
pub mod ledger;
pub mod movement;
mod page;
pub mod period;
pub mod problem;
pub mod projects;
mod release_notes;
pub mod releases;
pub mod rerun;
pub mod rules;
pub mod subscriptions;
pub mod summary;
pub mod support;
pub mod table;
pub mod text;
mod top;

use std::sync::Arc;

pub use self::comparison::{Comparison, RunRef, Score, Side};
pub use self::page::Page;
pub use self::top::Top;
use crate::parity::{Explained, Findings, Messages, Pair, RenamedId, Results};

/// Every answer has the server's version in this header.
pub const VERSION_HEADER: &str = "onpar-version";

/// A comparison with every test's result and every gap's reason.
pub struct Study {
    pub comparison: Comparison,
    pub pair: Pair,
    pub explained: Arc<Explained>,
    pub messages: Arc<Messages>,
    pub repository: Option<String>,
}

impl Study {
    /// Returns the shard and the job whose result counts for the test on one side.
    fn origin(&self, side: &Results<RenamedId>, test: RenamedId) -> Origin {
        let Some(part) = side.origin(test) else {
            return Origin::default();
        };
        Origin {
            shard: part.key.slot.shard.map(String::from).unwrap_or_default(),
            job_url: job_url(&part.findings, self.repository.as_deref()).unwrap_or_default(),
        }
    }
}

/// Where a test's result came from. A field is empty if it is not known.
#[derive(Default)]
struct Origin {
    shard: String,
    job_url: String,
}

/// Returns the link to the CI job that ran a part.
pub fn job_url(findings: &Findings, repository: Option<&str>) -> Option<String> {
    // The job that a PyTorch folder names comes first, since another job may have uploaded it.
    if let Some(repository) = repository
        && let Some(job_id) = findings.job_id
        && repository.starts_with("https://github.com/")
    {
        return Some(format!("{repository}/runs/{job_id}"));
    }
    findings.job_url.clone()
}
