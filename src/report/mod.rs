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
    /// The shard that decided the test on one side, and its job's link; empty where unknown.
    fn origin(&self, side: &Results<RenamedId>, test: RenamedId) -> [String; 2] {
        let part = side.origin(test);
        let shard = part.and_then(|part| part.key.slot.shard).map(String::from);
        let url = part.and_then(|part| job_url(&part.findings, self.repository.as_deref()));
        [shard, url].map(Option::unwrap_or_default)
    }
}

/// Prefers the job named in a PyTorch folder, since another job may have uploaded it.
pub fn job_url(findings: &Findings, repository: Option<&str>) -> Option<String> {
    let on_github = repository.filter(|url| url.starts_with("https://github.com/"));
    let own_job = on_github
        .zip(findings.job_id)
        .map(|(repository, job)| format!("{repository}/runs/{job}"));
    own_job.or_else(|| findings.job_url.clone())
}
