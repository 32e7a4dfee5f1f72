//! `onpar ledger`.

use anyhow::Result;
use time::Date;

use crate::cli::cell;
use crate::cli::client::{Answer, with_query};
use crate::cli::output::{
    FormatOrRerun, Output, TextOrJson, print_verbatim, table_text, warn, warn_each,
};
use crate::cli::remote::Remote;
use crate::parity::Platform;
use crate::parity::display::thousands;
use crate::parity::history::series::title;
use crate::parity::ledger::attention::Attention;
use crate::report::excerpt::{excerpt, excerpts};
use crate::report::ledger::{GapEntry, Ledger, LedgerReason, PlatformPatterns};
use crate::report::rerun::Rerun;
use crate::report::table::{Cell, Table, cells};
use crate::report::{Top, text};

/// The most characters of a reason in the list of gaps, and in the list of reasons.
const REASON_WIDTH_IN_GAPS: usize = 100;
const REASON_WIDTH_IN_REASONS: usize = 160;

const GAP_STATUSES: [&str; 5] = ["failed", "error", "skipped", "xfailed", "missed"];
const CONCERNS: [&str; 6] = [
    "expired",
    "unexpected_pass",
    "listed_but_passing",
    "listed_but_gone",
    "old",
    "no_ticket",
];

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the open gaps of each platform's latest complete run, oldest first
    #[command(after_help = "Example:
  onpar ledger gaps --project hip-tests --platform rocm/gfx1151/windows --ticket none")]
    Gaps(Gaps),
    /// Count those gaps by reason, largest first
    #[command(after_help = "Example:\n  onpar ledger reasons --project cupy --status xfailed")]
    Reasons(Reasons),
    /// List expired explanations, unexpected passes and stale entries
    #[command(
        after_help = "Example:\n  onpar ledger attention --project cupy --concern unexpected_pass"
    )]
    Attention {
        /// Only this kind
        #[arg(long, value_parser = CONCERNS)]
        concern: Option<String>,
        #[command(flatten)]
        remote: Remote,
    },
}

/// The flags that choose gaps. They are sent as the query.
#[derive(clap::Args, serde::Serialize)]
pub struct Filter {
    /// Only this platform's gaps
    #[arg(long)]
    platform: Option<Platform>,
    /// Only this series' gaps, such as python=3.12
    #[arg(long)]
    series: Option<String>,
    /// Only gaps with these statuses on the target
    #[arg(long, value_delimiter = ',', value_parser = GAP_STATUSES)]
    status: Vec<String>,
    /// Only this config's gaps
    #[arg(long)]
    config: Option<String>,
    /// Only this suite's gaps, or this class's where there is no suite
    #[arg(long)]
    suite: Option<String>,
    /// Only gaps of this category
    #[arg(long)]
    category: Option<String>,
    /// Only gaps that a note, a rule or a skip list explains (true), or only the rest (false)
    #[arg(long, value_name = "true|false")]
    explained: Option<bool>,
    /// Only gaps with this ticket, or `none`
    #[arg(long)]
    ticket: Option<String>,
    /// Only gaps with this owner, or `none`
    #[arg(long)]
    owner: Option<String>,
    /// Only gaps that are at least this old
    #[arg(long, value_name = "DAYS")]
    older_than: Option<u16>,
    /// Only gaps with this text in their name, message or reason
    #[arg(long, value_name = "TEXT")]
    #[serde(rename = "q")]
    search: Option<String>,
    /// Only gaps for which this query holds, such as 'dtype:bfloat16 owner:none'
    #[arg(long, value_name = "QUERY", allow_hyphen_values = true)]
    r#where: Option<String>,
}

#[derive(clap::Args)]
pub struct ListOutput {
    /// How to print the result; the last five rerun the tests
    #[arg(long, default_value = "text")]
    format: FormatOrRerun<TextOrJson>,
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Gaps(command) => command.run(),
            Self::Reasons(command) => command.run(),
            Self::Attention { concern, remote } => {
                let path = with_query("/ledger/attention", [("concern", concern)])?;
                remote.print_list(&path, attention_table)
            }
        }
    }
}

#[derive(clap::Args)]
pub struct Gaps {
    /// List a test's parameter sets as one row where they share a status and a reason
    #[arg(long)]
    fold: bool,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    remote: Remote<ListOutput>,
}

impl Gaps {
    fn run(self) -> Result<()> {
        match self.remote.output.format {
            FormatOrRerun::Format(format) => self.print_list(Output { format }),
            FormatOrRerun::Rerun(rerun) => self.print_for_rerun(rerun),
        }
    }

    fn print_list(&self, output: Output) -> Result<()> {
        let ledger: Answer<Ledger> = self.remote.get_all_pages(&self.ledger_path()?, "/gaps")?;
        warn_if_out_of_date(&ledger.value);

        let gaps = &ledger.value.gaps.items;
        output.show(&ledger.json["gaps"], |_| table_text(gaps_table(gaps)))
    }

    fn print_for_rerun(&self, rerun: Rerun) -> Result<()> {
        // A list for a test runner has no place for warnings, so they come from the JSON.
        let first_page: Answer<Ledger> = self.remote.get(&self.ledger_path()?)?;
        warn_if_out_of_date(&first_page.value);

        let path = with_query("/ledger.txt", &self.filter)?;
        let list_path = with_query(&path, [("format", rerun.to_string())])?;
        let absent_path = with_query(&path, [("absent", true)])?;
        let text = self.remote.get_text(&list_path)?;
        warn_each(rerun.warnings(&text, &self.remote.get_text(&absent_path)?));
        print_verbatim(&text)
    }

    fn ledger_path(&self) -> Result<String> {
        let path = with_query("/ledger", &self.filter)?;
        with_query(&path, [("fold", self.fold)])
    }
}

#[derive(clap::Args)]
pub struct Reasons {
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    remote: Remote,
}

impl Reasons {
    fn run(self) -> Result<()> {
        let ledger: Answer<Ledger> = self.remote.get(&with_query("/ledger", &self.filter)?)?;
        warn_if_out_of_date(&ledger.value);

        self.remote.output.show(&ledger.json["reasons"], |_| {
            reasons_text(&ledger.value.reasons) + &patterns_text(&ledger.value.patterns)
        })
    }
}

/// Warns if the ledger knows no run at all, or lacks a platform's newest runs.
fn warn_if_out_of_date(ledger: &Ledger) {
    if ledger.platforms.is_empty() {
        warn(
            "there is no complete comparison yet on the default branch, so no gap is known; \
             see `onpar run list`",
        );
    }
    for incomplete_run in &ledger.held_back {
        warn(incomplete_run.text());
    }
}

fn gaps_table(gaps: &[GapEntry]) -> Table {
    let headings = [
        "Since", "Platform", "Test", "Status", "Ticket", "Expires", "Reason",
    ];
    Table::new(headings, gaps.iter().map(gap_row))
}

fn gap_row(gap: &GapEntry) -> Vec<Cell> {
    let why = &gap.context.why;
    let platform = gap
        .platform
        .as_ref()
        .map(|platform| title(platform, gap.series.as_deref()));
    let test = match gap.others_folded() {
        Some(others) => format!("{} {others}", gap.test),
        None => gap.test.to_string(),
    };
    let expires = match &gap.context.expired {
        Some(expired) => expired.expires,
        None => why.expires,
    };

    cells![
        cell::optional(open_since(gap)),
        cell::optional(platform),
        test,
        gap.status,
        text::tickets(&why.tickets).text,
        cell::optional(expires),
        excerpt(&why.reason, REASON_WIDTH_IN_GAPS),
    ]
}

/// Returns the day of the gap's first run, or the day it entered a skip list if that is earlier.
fn open_since(gap: &GapEntry) -> Option<Date> {
    let first_run = gap.context.since.as_ref().map(|since| since.time.date());
    let first_listed = gap.context.why.listed_since;
    first_run.into_iter().chain(first_listed).min()
}

fn reasons_text(reasons: &Top<LedgerReason>) -> String {
    let full_texts = reasons
        .items
        .iter()
        .map(|reason| reason.group.why.reason.as_str());
    let short_texts = excerpts(full_texts, REASON_WIDTH_IN_REASONS);

    let mut rows = Vec::new();
    for (reason, short_text) in reasons.items.iter().zip(short_texts) {
        let group = &reason.group;
        rows.push(cells![
            group.gaps,
            cell::optional(reason.oldest.map(|time| time.date())),
            cell::list(&group.statuses),
            cell::list(group.why.tickets.iter().map(|ticket| &ticket.id)),
            short_text,
        ]);
    }
    let headings = [">Gaps", "Oldest", "Status", "Ticket", "Reason"];
    let mut text = table_text(Table::new(headings, rows));

    let left_out = reasons.total.saturating_sub(reasons.items.len());
    if left_out > 0 {
        text += &format!("… and {} more\n", thousands(left_out));
    }
    text
}

fn patterns_text(platforms: &[PlatformPatterns]) -> String {
    let mut sections = String::new();
    for PlatformPatterns {
        platform, patterns, ..
    } in platforms
    {
        let table = text::patterns(patterns).text();
        sections += &format!("\nPatterns in the unexplained gaps on {platform}\n{table}");
    }
    sections
}

fn attention_table(items: &[Attention]) -> Table {
    let rows = items.iter().map(|item| {
        cells![
            cell::api_name(item.concern),
            item.subject,
            item.detail,
            cell::list(&item.platforms),
            cell::optional(item.place.as_ref()),
        ]
    });
    Table::new(["CONCERN", "SUBJECT", "DETAIL", "PLATFORMS", "PLACE"], rows)
}
