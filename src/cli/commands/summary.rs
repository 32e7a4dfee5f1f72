//! `onpar summary`.

use anyhow::Result;
use serde::Serialize;

use crate::cli::ci;
use crate::cli::client::with_query;
use crate::cli::output::print;
use crate::cli::remote::Remote;
use crate::parity::Platform;

/// Print a project's platforms side by side, as Markdown for a CI summary
#[derive(clap::Args)]
#[command(after_help = "Example:
  onpar summary --project torch --commit 1f3c9ab >> \"$GITHUB_STEP_SUMMARY\"")]
pub struct Summary {
    /// The commit to show [default: each platform's newest run]
    #[arg(long, value_name = "SHA")]
    commit: Option<String>,
    /// Only this platform; may be repeated
    #[arg(long)]
    platform: Vec<Platform>,
    /// Only this series, such as python=3.12
    #[arg(long)]
    series: Option<String>,
    /// Add the ROCm scripts' Agree and Disagree to the summary; they leave out failures
    #[arg(long)]
    rocm_figures: bool,
    #[command(flatten)]
    remote: Remote<()>,
}

#[derive(Serialize)]
struct SummaryQuery {
    platform: Vec<Platform>,
    series: Option<String>,
    commit: Option<String>,
    rocm_figures: bool,
}

impl Summary {
    pub fn run(self) -> Result<()> {
        let query = SummaryQuery {
            platform: self.platform,
            series: self.series,
            commit: self.commit.as_deref().map(ci::resolve_commit),
            rocm_figures: self.rocm_figures,
        };
        let path = with_query("/summary.md", query)?;
        print(&self.remote.get_text(&path)?)
    }
}
