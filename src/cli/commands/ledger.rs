//! `onpar ledger`.

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::cli::client::with_query;
use crate::cli::output::{OrRerun, Output, TextOrJson, items, plain, table_text, warn, write_out};
use crate::cli::remote::Remote;
use crate::parity::Platform;
use crate::parity::display::thousands;
use crate::parity::history::series::title;
use crate::report::comparison::HeldBack;
use crate::report::excerpt::{excerpt, excerpts};
use crate::report::ledger::GapEntry;
use crate::report::table::{Table, cells};
use crate::report::text;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the open gaps of each platform's latest complete run, oldest first
    #[command(after_help = "Example:
  onpar ledger gaps --project hip-tests --platform rocm/gfx1151/windows --ticket none")]
    Gaps {
        /// List a test's parameter sets as one row where they share a status and a reason
        #[arg(long)]
        fold: bool,
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        remote: Remote<ListOutput>,
    },
    /// Count those gaps by reason, largest first
    #[command(after_help = "Example:\n  onpar ledger reasons --project cupy --status xfailed")]
    Reasons {
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        remote: Remote,
    },
    /// List expired explanations, unexpected passes and stale entries
    #[command(
        after_help = "Example:\n  onpar ledger attention --project cupy --concern unexpected_pass"
    )]
    Attention {
        /// Only this kind
        #[arg(long, value_parser = ["expired", "unexpected_pass", "listed_but_passing", "listed_but_gone", "old", "no_ticket"])]
        concern: Option<String>,
        #[command(flatten)]
        remote: Remote,
    },
}

#[derive(clap::Args, serde::Serialize)]
pub struct Filter {
    /// Only this platform's gaps
    #[arg(long)]
    platform: Option<Platform>,
    /// Only this series' gaps, such as python=3.12
    #[arg(long)]
    series: Option<String>,
    /// Only gaps with these statuses on the target
    #[arg(long, value_delimiter = ',', value_parser = ["failed", "error", "skipped", "xfailed", "missed"])]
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
    format: OrRerun<TextOrJson>,
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Gaps {
                fold,
                filter,
                remote,
            } => {
                let path = with_query(&with_query("/ledger", &filter)?, [("fold", fold)])?;
                let format = match remote.output.format {
                    OrRerun::Own(format) => format,
                    OrRerun::Rerun(form) => {
                        warn_if_out_of_date(&remote.get(&path)?);
                        let path = with_query(
                            &with_query("/ledger.txt", &filter)?,
                            [("format", form.to_string())],
                        )?;
                        let text = remote.get_text(&path)?;
                        return write_out(|out| out.write_all(text.as_bytes()));
                    }
                };
                let ledger = remote
                    .get_all_pages(&path, "/gaps")
                    .inspect(warn_if_out_of_date)?;
                let entries: Vec<GapEntry> =
                    serde_json::from_value(ledger["gaps"]["items"].clone())?;
                Output { format }.show(&ledger["gaps"], |_| gaps_text(&entries))
            }
            Self::Reasons { filter, remote } => {
                let ledger = remote
                    .get(&with_query("/ledger", &filter)?)
                    .inspect(warn_if_out_of_date)?;
                remote.output.show(&ledger["reasons"], |reasons| {
                    reasons_text(reasons) + &patterns_text(&ledger["patterns"])
                })
            }
            Self::Attention { concern, remote } => {
                let path = with_query("/ledger/attention", [("concern", concern)])?;
                remote.print_list(
                    &path,
                    &["concern", "subject", "detail", "platforms", "place"],
                )
            }
        }
    }
}

fn warn_if_out_of_date(ledger: &Value) {
    if ledger["platforms"].as_array().is_some_and(Vec::is_empty) {
        warn(
            "there is no complete comparison yet on the default branch, so no gap is known; see `onpar run list`",
        );
    }
    for held in items(&ledger["held_back"]).filter_map(|held| HeldBack::deserialize(held).ok()) {
        warn(held.text());
    }
}

fn gaps_text(entries: &[GapEntry]) -> String {
    let row = |gap: &GapEntry| {
        let why = &gap.context.why;
        let since = gap
            .context
            .since
            .iter()
            .map(|since| since.time.date())
            .chain(why.listed_since)
            .min();
        let expires = gap.context.expired.as_ref().unwrap_or(why).expires;
        cells![
            since.map(|day| day.to_string()).unwrap_or_default(),
            gap.platform
                .as_ref()
                .map(|platform| title(platform, gap.series.as_deref()))
                .unwrap_or_default(),
            gap.others_folded()
                .map_or(gap.test.to_string(), |others| format!(
                    "{} {others}",
                    gap.test
                )),
            gap.status,
            text::tickets(&why.tickets).text,
            expires.map(|day| day.to_string()).unwrap_or_default(),
            excerpt(&why.reason, 100)
        ]
    };
    let headings = [
        "Since", "Platform", "Test", "Status", "Ticket", "Expires", "Reason",
    ];
    table_text(Table::new(headings, entries.iter().map(row)))
}

fn reasons_text(list: &Value) -> String {
    let reasons = excerpts(
        items(&list["items"]).map(|group| group["reason"].as_str().unwrap_or_default()),
        160,
    );
    let row = |(group, reason): (&Value, String)| {
        let tickets = items(&group["tickets"]).map(|ticket| ticket["id"].clone());
        cells![
            group["gaps"],
            plain(&group["oldest"])
                .split('T')
                .next()
                .unwrap_or_default(),
            plain(&group["statuses"]),
            plain(&tickets.collect()),
            reason
        ]
    };
    let table = Table::new(
        [">Gaps", "Oldest", "Status", "Ticket", "Reason"],
        items(&list["items"]).zip(reasons).map(row),
    );
    match list["total"]
        .as_u64()
        .unwrap_or_default()
        .saturating_sub(table.rows().len() as u64)
    {
        0 => table_text(table),
        more => format!("{}… and {} more\n", table_text(table), thousands(more)),
    }
}

fn patterns_text(platforms: &Value) -> String {
    let of_platform = |one: &Value| {
        let table = text::patterns(&Vec::deserialize(&one["patterns"]).unwrap_or_default());
        format!(
            "\nPatterns in the unexplained gaps on {}\n{}",
            plain(&one["platform"]),
            table.text()
        )
    };
    items(platforms).map(of_platform).collect()
}
