//! CSV files, written row by row.
//!
//! The files of statuses and of running times have the columns of the ROCm team's scripts.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use itertools::Itertools;

use super::Study;
use super::ledger::GapEntry;
use crate::parity::ingest::summary::timed_parts;
use crate::parity::{Inclusion, Matrix, Outcome, Pair, RenamedId, Results, Row, Shard, Status};

const BUFFER_BYTES: usize = 64 * 1024;

/// The columns of each file. `{T}` stands for the target's name, and `{B}` for the baseline's.
const STATUS_COLUMNS: &[&str] = &[
    "test_file",
    "test_class",
    "test_name",
    "test_config",
    "skip_reason",
    "assignee",
    "comments",
    "status_{T}",
    "message_{T}",
    "running_time_{T}",
    "status_{B}",
    "message_{B}",
    "running_time_{B}",
    "abs_time_diff",
    "relative_time_diff",
    "shard_{T}",
    "shard_{B}",
    "job_url_{T}",
    "job_url_{B}",
];
const TIMING_COLUMNS: &[&str] = &[
    "test_file",
    "test_config",
    "{T}_running_time",
    "{B}_running_time",
    "abs_time_diff",
    "relative_time_diff",
    "{T}_tests_run",
    "{B}_tests_run",
    "{T}_test_shards",
    "{B}_test_shards",
    "{T}_passed",
    "{T}_skipped",
    "{T}_missed",
];
const LEDGER_COLUMNS: &[&str] = &[
    "platform",
    "config",
    "suite",
    "class",
    "name",
    "status",
    "explained",
    "reason",
    "source",
    "place",
    "category",
    "tickets",
    "owner",
    "expires",
    "since_commit",
    "since_date",
    "also_on",
    "message",
    "series",
];

/// A function that writes a file. It blocks, so the caller chooses the thread that runs it.
pub type Export = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + Send>;

/// Returns true if a spreadsheet could take this cell for a formula.
fn is_formula(cell: &str) -> bool {
    cell.trim_start_matches([' ', '"', '\u{a0}'])
        .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

/// Puts a quote before any part of a user's text that a spreadsheet could take for a formula.
///
/// Some spreadsheets split cells at semicolons or tabs too, so each such part is checked.
pub(super) fn text(cell: &str) -> String {
    let mut guarded = String::with_capacity(cell.len());
    for part in cell.split_inclusive([';', '\t', '\n', '\r']) {
        if is_formula(part) {
            guarded.push('\'');
        }
        guarded.push_str(part);
    }
    guarded
}

/// Fills the baseline's and the target's names into the names of columns.
fn header(columns: &[&str], [baseline, target]: &[String; 2]) -> Vec<String> {
    columns
        .iter()
        .map(|column| column.replace("{T}", target).replace("{B}", baseline))
        .collect()
}

/// Writes a whole file. The caller must have passed users' text in the rows through [`text`].
pub(super) fn write_rows(
    header: Vec<String>,
    rows: impl Iterator<Item = Vec<String>>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut writer = csv::WriterBuilder::new()
        .terminator(csv::Terminator::CRLF)
        .buffer_capacity(BUFFER_BYTES)
        .from_writer(out);

    let header = header.iter().map(|name| text(name));
    writer.write_record(header).map_err(into_io_error)?;
    for row in rows {
        writer.write_record(row).map_err(into_io_error)?;
    }
    writer.flush()
}

/// Keeps an I/O error as it is, so that callers can recognise a closed pipe.
fn into_io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

fn seconds(millis: i64) -> String {
    (millis as f64 / 1000.0).to_string()
}

/// Formats how much longer the target took, in percent. Returns None if the baseline took no time.
fn percent_slower(baseline_millis: i64, target_millis: i64) -> Option<String> {
    if baseline_millis <= 0 {
        return None;
    }
    let percent = 100.0 * (target_millis - baseline_millis) as f64 / baseline_millis as f64;
    Some(format!("{percent:.2}"))
}

/// Formats a message as a Python dict, which is what readers of the column parse.
fn message_dict(status: Status, message: &str) -> String {
    let quoted = python_escaped(message);
    match status {
        Status::Passed | Status::Missed => String::new(),
        Status::Skipped => format!("{{'type': 'pytest.skip', 'message': '{quoted}'}}"),
        Status::Xfailed => format!("{{'type': 'pytest.xfail', 'message': '{quoted}'}}"),
        Status::Failed | Status::Error => format!("{{'message': '{quoted}'}}"),
    }
}

/// Escapes a message for a Python string in single quotes.
fn python_escaped(message: &str) -> String {
    let mut escaped = String::with_capacity(message.len());
    for (index, letter) in message.char_indices() {
        match letter {
            '\\' | '\'' | '\n' | '\r' | '\t' => escaped.extend(letter.escape_default()),
            // The quote that `text` puts before a formula would end the Python string, so the
            // semicolon that could begin a new cell is escaped instead.
            ';' if is_formula(&message[index + 1..]) => escaped.push_str("\\x3b"),
            _ if letter.is_control() => escaped.push_str(&format!("\\x{:02x}", u32::from(letter))),
            _ => escaped.push(letter),
        }
    }
    escaped
}

/// Writes one row for each counted test. `names` are the baseline's and the target's.
pub fn statuses(study: &Study, names: &[String; 2], out: &mut dyn Write) -> io::Result<()> {
    let pair = &study.pair;
    let mut tests: Vec<_> = pair.counted().map(|row| row.test).collect();
    tests.sort_unstable_by_key(|&test| name_cells(pair, test));

    let rows = tests
        .into_iter()
        .filter_map(|test| pair.row(test))
        .map(|row| status_row(study, &row));
    write_rows(header(STATUS_COLUMNS, names), rows, out)
}

fn status_row(study: &Study, row: &Row) -> Vec<String> {
    let pair = &study.pair;
    let mut cells = Vec::with_capacity(STATUS_COLUMNS.len());
    cells.extend(name_cells(pair, row.test).map(text));
    cells.extend(explanation_cells(study, row.test).unwrap_or_default());
    cells.extend(outcome_cells(study, &row.target));
    cells.extend(outcome_cells(study, &row.baseline));
    cells.extend(time_difference_cells(row).unwrap_or_default());

    let target = study.origin(&pair.target.results, row.test);
    let baseline = study.origin(&pair.baseline.results, row.test);
    cells.extend([target.shard, baseline.shard]);
    cells.extend([text(&target.job_url), text(&baseline.job_url)]);
    cells
}

/// Returns the test's suite, class, name and config. The file is sorted by these.
fn name_cells(pair: &Pair, test: RenamedId) -> [&str; 4] {
    let test = pair.names().test(test);
    [
        &test.group.suite,
        &test.group.class,
        test.name,
        &test.group.config,
    ]
}

/// Returns the reason, owner and tickets, if the test is a gap that is explained.
fn explanation_cells(study: &Study, test: RenamedId) -> Option<[String; 3]> {
    let gap = study.explained.find(test)?;
    let why = study.explained.why(gap);
    if !why.source.explains() {
        return None;
    }
    let owner = why.owner.as_deref().unwrap_or_default();
    let tickets = why.tickets.iter().map(|ticket| &ticket.id).join(" ");
    Some([text(&why.reason), text(owner), text(&tickets)])
}

/// Returns one side's status, message and running time.
fn outcome_cells(study: &Study, outcome: &Outcome) -> [String; 3] {
    let status = outcome.status.name().to_uppercase();
    let message = message_dict(outcome.status, study.messages.text(outcome.message));
    let time = if outcome.is_present() {
        seconds(outcome.millis.into())
    } else {
        String::new()
    };
    [status, message, time]
}

/// Returns the difference in seconds and in percent, if both sides have the test.
fn time_difference_cells(row: &Row) -> Option<[String; 2]> {
    if !row.baseline.is_present() || !row.target.is_present() {
        return None;
    }
    let baseline = i64::from(row.baseline.millis);
    let target = i64::from(row.target.millis);
    Some([
        seconds(target - baseline),
        percent_slower(baseline, target).unwrap_or_default(),
    ])
}

/// What a row of the running-time file is about.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SuiteKey<'a> {
    suite: &'a str,
    config: &'a str,
}

/// The totals of one suite in one config.
#[derive(Default)]
struct SuiteTotals {
    matrix: Matrix,
    baseline: SuiteSide,
    target: SuiteSide,
}

/// The totals of one suite on one side.
#[derive(Default)]
struct SuiteSide {
    tests: u32,
    millis: u64,
    shards: BTreeSet<Shard>,
}

impl SuiteSide {
    fn add(&mut self, results: &Results<RenamedId>, test: RenamedId, outcome: &Outcome) {
        self.tests += u32::from(outcome.is_present());
        self.millis += u64::from(outcome.millis);
        if let Some(part) = results.origin(test) {
            self.shards.extend(part.key.slot.shard);
        }
    }

    /// A suite that ran without shard numbers counts as one shard.
    fn shard_count(&self) -> usize {
        if self.shards.is_empty() && self.tests > 0 {
            1
        } else {
            self.shards.len()
        }
    }
}

/// Writes one row for each suite and config. `names` are the baseline's and the target's.
///
/// Exclusions are not applied, since excluded tests take time too.
pub fn timing(study: &Study, names: &[String; 2], out: &mut dyn Write) -> io::Result<()> {
    let pair = &study.pair;
    let mut suites = BTreeMap::<SuiteKey, SuiteTotals>::new();
    for row in pair.rows() {
        if row.inclusion == Inclusion::NotCompared {
            continue;
        }
        let group = pair.names().group(row.group);
        let key = SuiteKey {
            suite: group.area(),
            config: &group.config,
        };
        let totals = suites.entry(key).or_default();
        totals.matrix.count(row.baseline.status, row.target.status);
        totals
            .baseline
            .add(&pair.baseline.results, row.test, &row.baseline);
        totals
            .target
            .add(&pair.target.results, row.test, &row.target);
    }

    // The time that the runner reported for a suite replaces the sum of its tests' times.
    let baseline_reported = reported_millis(&pair.baseline.results);
    let target_reported = reported_millis(&pair.target.results);
    for (key, totals) in &mut suites {
        if let Some(&millis) = baseline_reported.get(key) {
            totals.baseline.millis = millis;
        }
        if let Some(&millis) = target_reported.get(key) {
            totals.target.millis = millis;
        }
    }

    let rows = suites.iter().map(|(key, totals)| timing_row(key, totals));
    write_rows(header(TIMING_COLUMNS, names), rows, out)
}

/// Returns each suite's time as its runner reported it, summed over the shards.
fn reported_millis(results: &Results<RenamedId>) -> BTreeMap<SuiteKey<'_>, u64> {
    // A part that was uploaded twice counts once, with its longer time.
    let mut by_part = BTreeMap::<_, u64>::new();
    for part in timed_parts(results.parts()).into_values().flatten() {
        for (suite, &millis) in &part.findings.suite_millis {
            let longest = by_part.entry((suite.as_str(), &part.key)).or_default();
            *longest = millis.max(*longest);
        }
    }

    // The parts are in the order of their attempts, so each shard's latest attempt remains.
    let mut by_slot = BTreeMap::new();
    for ((suite, part_key), millis) in by_part {
        by_slot.insert((suite, &part_key.slot), millis);
    }

    let mut by_suite = BTreeMap::new();
    for ((suite, slot), millis) in by_slot {
        let key = SuiteKey {
            suite,
            config: &slot.config,
        };
        *by_suite.entry(key).or_default() += millis;
    }
    by_suite
}

fn timing_row(key: &SuiteKey, totals: &SuiteTotals) -> Vec<String> {
    let baseline_millis = totals.baseline.millis.cast_signed();
    let target_millis = totals.target.millis.cast_signed();
    vec![
        text(key.suite),
        text(key.config),
        seconds(target_millis),
        seconds(baseline_millis),
        seconds(target_millis - baseline_millis),
        percent_slower(baseline_millis, target_millis).unwrap_or("0.0".into()),
        totals.target.tests.to_string(),
        totals.baseline.tests.to_string(),
        totals.target.shard_count().to_string(),
        totals.baseline.shard_count().to_string(),
        totals.matrix.on_target(Status::Passed).to_string(),
        totals.matrix.on_target(Status::Skipped).to_string(),
        totals.matrix.on_target(Status::Missed).to_string(),
    ]
}

/// Writes one row for each gap, with its reason.
pub fn ledger(gaps: impl Iterator<Item = GapEntry>, out: &mut dyn Write) -> io::Result<()> {
    let header = LEDGER_COLUMNS.iter().map(ToString::to_string).collect();
    write_rows(header, gaps.map(ledger_row), out)
}

fn ledger_row(gap: GapEntry) -> Vec<String> {
    let why = gap.context.why;
    let since = gap.context.since.as_ref();
    let cells = [
        or_empty(gap.platform),
        gap.test.config,
        gap.test.suite,
        gap.test.class,
        gap.test.name,
        gap.status.to_string(),
        gap.context.explained.to_string(),
        why.reason,
        why.source.to_string(),
        why.place.unwrap_or_default(),
        why.category.unwrap_or_default(),
        why.tickets.iter().map(|ticket| &ticket.id).join(" "),
        why.owner.unwrap_or_default(),
        or_empty(why.expires),
        or_empty(since.map(|since| &since.commit)),
        or_empty(since.map(|since| since.time.date())),
        gap.context.also_on.iter().join(" "),
        gap.message,
        gap.series.unwrap_or_default(),
    ];
    cells.iter().map(|cell| text(cell)).collect()
}

fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_can_become_a_formula() {
        assert_eq!(text("=1+1"), "'=1+1");
        assert_eq!(text(" @SUM(A1)"), "' @SUM(A1)");
        assert_eq!(text("a;=b"), "a;'=b");
        assert_eq!(text("-x"), "'-x");
        assert_eq!(text("a-b"), "a-b");
    }
}
