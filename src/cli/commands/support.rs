//! `onpar support`.

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use crate::cli::client::{segment, with_query};
use crate::cli::output::{items, plain, print, print_json, warn, write_out};
use crate::cli::remote::Remote;
use crate::parity::Platform;
use crate::parity::support::table::SupportSort;
use crate::report::support::SupportPage;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Markdown,
    Csv,
    Json,
}

/// Print what works on which platform, by operator, data type or any other tag
#[derive(clap::Args, Serialize)]
#[command(after_help = "Examples:
  onpar support --project onnx --by op > SUPPORT.md
  onpar support --project onnx --by op --columns dtype --platform rocm/mi350 --format csv
  onpar support --project onnx --release v1.2")]
pub struct Support {
    /// The key of the rows [default: the first that the rules give, else function]
    #[arg(long, value_name = "KEY")]
    by: Option<String>,
    /// A second key, whose values become the columns
    #[arg(long, value_name = "KEY")]
    columns: Option<String>,
    /// Only this platform; may be repeated
    #[arg(long)]
    platform: Vec<Platform>,
    /// Only this series, such as python=3.12 [default: each platform's lowest]
    #[arg(long)]
    series: Option<String>,
    /// Count only the tests for which this query holds
    #[arg(long, value_name = "QUERY", allow_hyphen_values = true)]
    r#where: Option<String>,
    /// The order of the rows
    #[arg(long, default_value = "gaps")]
    sort: SupportSort,
    /// A release, instead of the latest runs
    #[arg(long, value_name = "NAME")]
    #[serde(skip)]
    release: Option<String>,
    /// How to print the result
    #[arg(long, default_value = "markdown")]
    #[serde(skip)]
    format: Format,
    #[command(flatten)]
    #[serde(skip)]
    remote: Remote<()>,
}

impl Support {
    pub fn run(self) -> Result<()> {
        let of_release = self
            .release
            .as_ref()
            .map(|name| format!("/releases/{}", segment(name)))
            .unwrap_or_default();
        let path = |ending| with_query(&format!("{of_release}/support{ending}"), &self);
        let warn_of = |page: &Value| items(&page["warnings"]).map(plain).for_each(warn);
        match self.format {
            Format::Markdown => print(&self.remote.get_text(&path(".md")?)?),
            Format::Json => {
                print_json(&self.remote.get_all_pages(&path("")?, "").inspect(warn_of)?)
            }
            Format::Csv => {
                let page: SupportPage = serde_json::from_value(self.remote.get(&path("")?)?)?;
                page.warnings.iter().for_each(warn);
                let text = self.remote.get_text(&path(".csv")?)?;
                write_out(|out| out.write_all(text.as_bytes()))
            }
        }
    }
}
