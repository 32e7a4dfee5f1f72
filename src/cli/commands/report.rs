//! `onpar report`.

use anyhow::Result;
use serde::Serialize;
use serde::de::IgnoredAny;

use crate::cli::client::{Answer, with_query};
use crate::cli::output::{print, print_json};
use crate::cli::remote::Remote;
use crate::parity::Platform;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Markdown,
    Json,
}

/// Print how each platform has moved, with goals, owners and reasons that expire soon
#[derive(clap::Args)]
#[command(after_help = "Examples:
  onpar report --project torch --since 7d
  onpar report --project torch --since v2.9")]
pub struct Report {
    /// A length such as 7d or 4w, a first day, or a release, commit or label
    #[arg(long, value_name = "WHEN", default_value = "7d")]
    since: String,
    /// The last day [default: today]
    #[arg(long, value_name = "YYYY-MM-DD")]
    until: Option<String>,
    /// Only this platform; may be repeated
    #[arg(long)]
    platform: Vec<Platform>,
    /// How to print the result
    #[arg(long, default_value = "markdown")]
    format: Format,
    #[command(flatten)]
    remote: Remote<()>,
}

#[derive(Serialize)]
struct ReportQuery {
    from: String,
    to: Option<String>,
    platform: Vec<Platform>,
}

impl Report {
    pub fn run(self) -> Result<()> {
        let query = ReportQuery {
            from: self.since,
            to: self.until,
            platform: self.platform,
        };
        match self.format {
            Format::Markdown => {
                let path = with_query("/report.md", query)?;
                print(&self.remote.get_text(&path)?)
            }
            Format::Json => {
                let path = with_query("/report", query)?;
                let report: Answer<IgnoredAny> = self.remote.get(&path)?;
                print_json(&report.json)
            }
        }
    }
}
