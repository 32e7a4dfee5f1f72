//! deqp-runner's `results.csv`, whose rows are `name,Status,seconds`, and its `failures.csv`, which has no times.

use std::borrow::Cow;

use csv::StringRecord;
use itertools::Itertools;

use super::{Cases, FullReport, Parent, Result, Verdict, table};
use crate::formats::source::Source;
use crate::formats::{layout, text};
use crate::parity::{Cause, Status};

struct Row<'a> {
    name: Cow<'a, str>,
    status: &'a str,
    millis: Option<u64>,
}

impl<'a> Row<'a> {
    /// From the right, since names are not quoted and may hold commas.
    fn new(cells: &'a StringRecord) -> Option<Self> {
        let last = (0..cells.len()).rfind(|&at| !cells[at].trim_start().is_empty())?;
        // Zero for a time that is damaged, if a status comes before it.
        let follows_status = || {
            last > 0
                && verdict(cells[last].trim()).is_none()
                && verdict(cells[last - 1].trim()).is_some()
        };
        let is_number = cells[last]
            .trim_start()
            .starts_with(|letter: char| letter.is_ascii_digit());
        let millis = is_number
            .then(|| text::millis(&cells[last]))
            .flatten()
            .or_else(|| follows_status().then_some(0));
        let status = last
            .checked_sub(usize::from(millis.is_some()))
            .filter(|at| *at > 0)?;
        let first = cells
            .iter()
            .position(|cell| !cell.is_empty())
            .filter(|at| *at < status)?;
        let name = match status - first {
            1 => cells[first].trim().into(),
            pieces => cells.iter().skip(first).take(pieces).join(",").into(),
        };
        Some(Self {
            name,
            status: cells[status].trim(),
            millis,
        })
    }

    fn is_result(&self) -> bool {
        verdict(self.status).is_some()
    }
}

fn verdict(status: &str) -> Option<Verdict> {
    let real = status
        .strip_prefix("UnexpectedImprovement(")
        .and_then(|rest| rest.strip_suffix(')'));
    Some(match real.unwrap_or(status) {
        "Pass" | "Warn" | "UnexpectedPass" => Verdict::passed(),
        "Flake" => Verdict {
            retried: true,
            ..Verdict::passed()
        },
        "Skip" => Verdict::new(Status::Skipped, None, ""),
        "Fail" => Verdict::new(Status::Failed, None, "Failed"),
        "Crash" => Verdict::new(Status::Failed, Some(Cause::Crash), "Crashed"),
        "Timeout" => Verdict::new(Status::Failed, Some(Cause::Timeout), "Timed out"),
        "ExpectedFail" => Verdict::new(Status::Xfailed, None, "Listed in the baseline"),
        "KnownFlake" => Verdict::new(Status::Xfailed, None, "Listed as a known flake"),
        "Missing" => Verdict::new(Status::Error, None, "The test gave no result"),
        _ => return None,
    })
}

/// With no header to go by, at least half of the rows from the first result on must be results.
fn fit(rows: &[StringRecord]) -> bool {
    let rows = rows
        .iter()
        .map(|cells| Row::new(cells).filter(Row::is_result))
        .collect_vec();
    let Some(first) = rows.iter().take(10).position(Option::is_some) else {
        return false;
    };
    let results = || rows.iter().flatten();
    // `failures.csv` has no passes, so a file of passes without times is another program's.
    let is_deqps = results().any(|row| row.millis.is_some())
        || !results().any(|row| matches!(row.status, "Pass" | "Skip"));
    is_deqps && results().count() * 2 >= rows.len() - first
}

pub fn recognises(head: &str, path: &str) -> bool {
    // A driver's `*-fails.txt` has the rows of `failures.csv`, and is a list of what to expect.
    let name = layout::file_name(path);
    let is_a_list =
        name.ends_with("fails.txt") || name.contains("baseline") && !head.contains("Pass");
    let has_status = regex::regex!(
        r#"[,;\t|][ "]*(?:Pass|Warn|Flake|Skip|Fail|Crash|Timeout|Expected|Known|Missing|Unexp)"#
    );
    !is_a_list && has_status.is_match(head) && table::separator(head, fit).is_some()
}

/// `dEQP-VK.api` or `spec@arb_sync`: the first two levels of a name, but never its last.
fn suite(name: &str) -> &str {
    let separator = if name.contains('@') { b'@' } else { b'.' };
    &name[..memchr::memchr_iter(separator, name.as_bytes())
        .take(2)
        .last()
        .unwrap_or_default()]
}

pub fn read(source: Source<'_>, mut cases: Cases) -> Result<Cases> {
    // Known once any title and header are past.
    let mut has_times = None;
    let mut last_parent: Option<usize> = None;
    table::read(source, fit, |cells, line| {
        let row = Row::new(cells).filter(|row| !row.name.starts_with('#'));
        has_times = has_times.or_else(|| {
            row.as_ref()
                .filter(|row| row.is_result() || row.millis.is_some())
                .map(|row| row.millis.is_some())
        });
        let Some(has_times) = has_times.filter(|_| !cells[0].starts_with('#')) else {
            return Ok(());
        };
        let Some(row) = row.filter(|row| row.millis.is_some() || !has_times && row.is_result())
        else {
            cases
                .incomplete
                .get_or_insert_with(|| table::damaged_row(line));
            return Ok(());
        };
        let verdict = verdict(row.status).unwrap_or_else(|| cases.unknown_status(row.status));
        let suite = suite(&row.name);
        let parent = last_parent.filter(|&last| cases.parents[last].module == suite);
        let parent =
            *last_parent.insert(parent.unwrap_or_else(|| cases.parent(Parent::new(suite, ""))));
        // Retries are already folded, so a name that recurs is another run of it.
        cases.origin = cases.origin.wrapping_add(1);
        cases.add(
            parent,
            &row.name,
            Verdict {
                millis: row.millis.unwrap_or_default(),
                ..verdict
            },
        )
    })?;
    if has_times == Some(false) {
        cases.needs(
            FullReport::Deqp,
            "holds only deqp-runner's unexpected results; upload its results.csv",
        )?;
    }
    Ok(cases)
}
