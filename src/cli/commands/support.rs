//! `onpar support`.

use anyhow::Result;
use serde::Serialize;

use crate::cli::client::{Answer, segment, with_query};
use crate::cli::output::{print, print_json, print_verbatim, warn_each};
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
    /// Only this series, such as python=3.12 [default: a test must pass in every series]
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
        match self.format {
            Format::Markdown => print(&self.remote.get_text(&self.path(".md")?)?),
            Format::Json => self.print_as_json(),
            Format::Csv => self.print_as_csv(),
        }
    }

    fn print_as_json(&self) -> Result<()> {
        let matrix: Answer<SupportPage> = self.remote.get_all_pages(&self.path("")?, "")?;
        warn_each(&matrix.value.warnings);
        print_json(&matrix.json)
    }

    fn print_as_csv(&self) -> Result<()> {
        // A CSV file has no place for warnings, so they come from the JSON.
        let first_page: Answer<SupportPage> = self.remote.get(&self.path("")?)?;
        warn_each(&first_page.value.warnings);
        print_verbatim(&self.remote.get_text(&self.path(".csv")?)?)
    }

    /// Returns the matrix's path in the API, with this command's flags as its query.
    fn path(&self, extension: &str) -> Result<String> {
        let path = match &self.release {
            Some(name) => format!("/releases/{}/support{extension}", segment(name)),
            None => format!("/support{extension}"),
        };
        with_query(&path, self)
    }
}
