//! deqp-runner's `results.csv`, whose rows are `name,Status,seconds`, and its `failures.csv`,
//! which has no times.

use std::borrow::Cow;

use csv::StringRecord;
use itertools::Itertools;
use regex::regex;

use super::parents::LastParent;
use super::{Cases, FullReport, Parent, Result, Verdict, table};
use crate::formats::source::Source;
use crate::formats::{layout, text};
use crate::parity::{Cause, Status};

/// The first result must be within this many rows. A title or a header may come before it.
const FIRST_RESULT_WITHIN_ROWS: usize = 10;

struct Row<'a> {
    name: Cow<'a, str>,
    status: &'a str,
    millis: Option<u64>,
}

#[derive(Default)]
struct Results {
    cases: Cases,
    /// Whether the rows have times. None until any title and header are past.
    has_times: Option<bool>,
    last_parent: LastParent,
}

pub fn recognises(head: &str, path: &str) -> bool {
    // A driver's list of expected failures has the same rows as `failures.csv`.
    let file_name = layout::file_name(path);
    let is_baseline = file_name.contains("baseline") && !head.contains("Pass");
    if file_name.ends_with("fails.txt") || is_baseline {
        return false;
    }
    let status_cell = regex!(
        r#"[,;\t|][ "]*(?:Pass|Warn|Flake|Skip|Fail|Crash|Timeout|Expected|Known|Missing|Unexp)"#
    );
    status_cell.is_match(head) && table::separator(head, rows_fit).is_some()
}

/// The format has no header, so at least half of the rows from the first result on must be results.
fn rows_fit(rows: &[StringRecord]) -> bool {
    let mut first_rows = rows.iter().take(FIRST_RESULT_WITHIN_ROWS);
    let Some(first_result) = first_rows.position(|cells| Row::parse_result(cells).is_some()) else {
        return false;
    };
    let rows = &rows[first_result..];
    let results: Vec<Row<'_>> = rows.iter().filter_map(Row::parse_result).collect();

    // `failures.csv` has no passes or skips, so a file of those without times is another tool's.
    let has_times = results.iter().any(|row| row.millis.is_some());
    let has_passes_or_skips = results
        .iter()
        .any(|row| matches!(row.status, "Pass" | "Skip"));
    if has_passes_or_skips && !has_times {
        return false;
    }
    results.len() * 2 >= rows.len()
}

pub fn read(source: Source<'_>, cases: Cases) -> Result<Cases> {
    let mut results = Results {
        cases,
        ..Results::default()
    };
    table::read(source, rows_fit, |cells, line| results.add_row(cells, line))?;

    if results.has_times == Some(false) {
        let problem = "holds only deqp-runner's unexpected results; upload its results.csv";
        results.cases.needs(FullReport::Deqp, problem)?;
    }
    Ok(results.cases)
}

impl Results {
    fn add_row(&mut self, cells: &StringRecord, line: u64) -> Result {
        if cells[0].starts_with('#') {
            return Ok(());
        }
        let row = Row::parse(cells).filter(|row| !row.name.starts_with('#'));

        if self.has_times.is_none() {
            match &row {
                Some(row) if row.millis.is_some() => self.has_times = Some(true),
                Some(row) if is_status(row.status) => self.has_times = Some(false),
                _ => return Ok(()),
            }
        }

        match row {
            Some(row) if row.millis.is_some() => self.add_result(&row),
            Some(row) if self.has_times == Some(false) && is_status(row.status) => {
                self.add_result(&row)
            }
            _ => {
                let incomplete = &mut self.cases.incomplete;
                incomplete.get_or_insert_with(|| table::damaged_row(line));
                Ok(())
            }
        }
    }

    fn add_result(&mut self, row: &Row<'_>) -> Result {
        let cases = &mut self.cases;
        let mut verdict = verdict(row.status).unwrap_or_else(|| cases.unknown_status(row.status));
        verdict.millis = row.millis.unwrap_or_default();

        let suite = suite_of(&row.name);
        let parent = self
            .last_parent
            .find(cases, suite, || Parent::new(suite, ""));
        // deqp-runner has folded retries already, so a name that recurs is another run of it.
        cases.begin_new_origin();
        cases.add(parent, &row.name, verdict)
    }
}

impl<'a> Row<'a> {
    /// Reads the cells from the right, since a name is not quoted and may hold commas.
    fn parse(cells: &'a StringRecord) -> Option<Self> {
        let last_column = (0..cells.len()).rfind(|&column| !cells[column].trim().is_empty())?;
        let millis = millis_in(cells, last_column);
        let status_column = match millis {
            Some(_) => last_column.checked_sub(1)?,
            None => last_column,
        };

        let first_column = cells.iter().position(|cell| !cell.is_empty())?;
        let name_columns = first_column..status_column;
        let name = match name_columns.len() {
            0 => return None,
            1 => cells[first_column].trim().into(),
            _ => name_columns.map(|column| &cells[column]).join(",").into(),
        };
        Some(Self {
            name,
            status: cells[status_column].trim(),
            millis,
        })
    }

    /// Like [`Self::parse`], but only for a row with a known status.
    fn parse_result(cells: &'a StringRecord) -> Option<Self> {
        Self::parse(cells).filter(|row| is_status(row.status))
    }
}

/// Returns the time in this column, or zero for a time that is damaged and follows a status.
fn millis_in(cells: &StringRecord, column: usize) -> Option<u64> {
    let cell = cells[column].trim();
    if cell.starts_with(|letter: char| letter.is_ascii_digit())
        && let Some(millis) = text::millis(cell)
    {
        return Some(millis);
    }
    let follows_status = column > 0 && is_status(cells[column - 1].trim());
    if follows_status && !is_status(cell) {
        return Some(0);
    }
    None
}

fn is_status(word: &str) -> bool {
    verdict(word).is_some()
}

/// Returns None for an unknown status.
fn verdict(status: &str) -> Option<Verdict> {
    let improved_to = status
        .strip_prefix("UnexpectedImprovement(")
        .and_then(|rest| rest.strip_suffix(')'));
    let verdict = match improved_to.unwrap_or(status) {
        "Pass" | "Warn" | "UnexpectedPass" => Verdict::passed(),
        "Flake" => Verdict::passed_on_retry(),
        "Skip" => Verdict::skipped(""),
        "Fail" => Verdict::failed("Failed"),
        "Crash" => Verdict::failed("Crashed").with_cause(Cause::Crash),
        "Timeout" => Verdict::failed("Timed out").with_cause(Cause::Timeout),
        "ExpectedFail" => Verdict::new(Status::Xfailed, None, "Listed in the baseline"),
        "KnownFlake" => Verdict::new(Status::Xfailed, None, "Listed as a known flake"),
        "Missing" => Verdict::new(Status::Error, None, "The test gave no result"),
        _ => return None,
    };
    Some(verdict)
}

/// Returns the first two levels of a name, such as `dEQP-VK.api` or `spec@arb_sync`, but never
/// its last level.
fn suite_of(name: &str) -> &str {
    let separator = if name.contains('@') { b'@' } else { b'.' };
    let first_two_separators = memchr::memchr_iter(separator, name.as_bytes()).take(2);
    let end = first_two_separators.last().unwrap_or(0);
    &name[..end]
}
