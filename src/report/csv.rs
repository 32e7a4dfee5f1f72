//! CSV files, written row by row. The status and running-time files have the columns of the ROCm team's scripts.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use itertools::Itertools;

use super::Study;
use super::ledger::{GapContext, GapEntry};
use crate::parity::ingest::summary::timed_parts;
use crate::parity::{Inclusion, Outcome, RenamedId, Results, Row, Shard, Status};

/// Writes a file. It blocks, so the caller chooses the thread and controls the pace.
pub type Export = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + Send>;

fn is_formula(cell: &str) -> bool {
    cell.trim_start_matches([' ', '"', '\u{a0}'])
        .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

/// Text that a spreadsheet cannot take for a formula, even where it splits cells at semicolons or tabs.
pub(super) fn text(cell: &str) -> String {
    let guarded = |piece: &str| format!("{}{piece}", if is_formula(piece) { "'" } else { "" });
    cell.split_inclusive([';', '\t', '\n', '\r'])
        .map(guarded)
        .collect()
}

fn write(
    header: &str,
    [baseline, target]: [&str; 2],
    rows: impl Iterator<Item = Vec<String>>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let named = |column: &str| column.replace("{T}", target).replace("{B}", baseline);
    write_rows(header.split(' ').map(named).collect(), rows, out)
}

pub(super) fn write_rows(
    header: Vec<String>,
    rows: impl Iterator<Item = Vec<String>>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut writer = csv::WriterBuilder::new()
        .terminator(csv::Terminator::CRLF)
        .buffer_capacity(1 << 16)
        .from_writer(out);
    for row in std::iter::once(header.iter().map(|name| text(name)).collect()).chain(rows) {
        writer
            .write_record(row)
            .map_err(|error| match error.into_kind() {
                csv::ErrorKind::Io(error) => error,
                other => io::Error::other(format!("{other:?}")),
            })?;
    }
    writer.flush()
}

fn seconds(millis: i64) -> String {
    (millis as f64 / 1000.0).to_string()
}

fn relative(baseline: i64, target: i64) -> Option<String> {
    (baseline > 0).then(|| {
        format!(
            "{:.2}",
            100.0 * (target - baseline) as f64 / baseline as f64
        )
    })
}

/// As Python writes a dict, which is what readers of the column parse.
fn message(status: Status, message: &str) -> String {
    let quoted = python_escaped(message);
    match status {
        Status::Passed | Status::Missed => String::new(),
        Status::Skipped => format!("{{'type': 'pytest.skip', 'message': '{quoted}'}}"),
        Status::Xfailed => format!("{{'type': 'pytest.xfail', 'message': '{quoted}'}}"),
        Status::Failed | Status::Error => format!("{{'message': '{quoted}'}}"),
    }
}

/// The quote that `text` puts before a formula would end the string, so the semicolon before one is escaped instead.
fn python_escaped(message: &str) -> String {
    let mut escaped = String::with_capacity(message.len());
    for (at, letter) in message.char_indices() {
        match letter {
            '\\' | '\'' | '\n' | '\r' | '\t' => escaped.extend(letter.escape_default()),
            ';' if is_formula(&message[at + 1..]) => escaped.push_str("\\x3b"),
            _ if letter.is_control() => escaped.push_str(&format!("\\x{:02x}", u32::from(letter))),
            _ => escaped.push(letter),
        }
    }
    escaped
}

/// One row for each counted test. `names` are the baseline's and the target's.
pub fn statuses(study: &Study, names: &[String; 2], out: &mut dyn Write) -> io::Result<()> {
    const HEADER: &str = "test_file test_class test_name test_config skip_reason assignee comments status_{T} message_{T} \
        running_time_{T} status_{B} message_{B} running_time_{B} abs_time_diff relative_time_diff shard_{T} shard_{B} \
        job_url_{T} job_url_{B}";
    let pair = &study.pair;
    let mut tests: Vec<_> = pair.counted().map(|row| row.test).collect();
    tests.sort_unstable_by_key(|&id| {
        let test = pair.names().test(id);
        (
            &test.group.suite,
            &test.group.class,
            test.name,
            &test.group.config,
        )
    });
    let side = |outcome: Outcome| {
        let time = if outcome.is_present() {
            seconds(outcome.millis.into())
        } else {
            String::new()
        };
        [
            outcome.status.name().to_uppercase(),
            message(outcome.status, study.messages.text(outcome.message)),
            time,
        ]
    };
    let cells = |row: Row| {
        let test = pair.names().test(row.test);
        let mut cells: Vec<_> = [
            &test.group.suite,
            &test.group.class,
            test.name,
            &test.group.config,
        ]
        .map(text)
        .into();
        let why = study
            .explained
            .find(row.test)
            .map(|gap| study.explained.why(gap));
        let explanation = why.filter(|why| why.source.explains()).map(|why| {
            let tickets = why.tickets.iter().map(|ticket| &ticket.id).join(" ");
            [
                &why.reason,
                why.owner.as_deref().unwrap_or_default(),
                &tickets,
            ]
            .map(text)
        });
        cells.extend(explanation.unwrap_or_default());
        cells.extend(side(row.target).into_iter().chain(side(row.baseline)));
        let times = (row.baseline.is_present() && row.target.is_present())
            .then(|| (row.baseline.millis.into(), row.target.millis.into()));
        cells.push(
            times
                .map(|(baseline, target)| seconds(target - baseline))
                .unwrap_or_default(),
        );
        cells.push(
            times
                .and_then(|(baseline, target)| relative(baseline, target))
                .unwrap_or_default(),
        );
        let [[shard, url], [other_shard, other_url]] =
            [&pair.target, &pair.baseline].map(|side| study.origin(&side.results, row.test));
        cells.extend([shard, other_shard, text(&url), text(&other_url)]);
        cells
    };
    write(
        HEADER,
        [&names[0], &names[1]],
        tests
            .into_iter()
            .filter_map(|test| pair.row(test))
            .map(cells),
        out,
    )
}

#[derive(Default)]
struct SuiteSide {
    tests: u32,
    millis: u64,
    shards: BTreeSet<Shard>,
}

/// Each suite's time as its runner reported it. A shard that was uploaded twice counts once.
fn reported_millis(results: &Results<RenamedId>) -> BTreeMap<(&str, &str), u64> {
    let mut by_part = BTreeMap::<_, u64>::new();
    for part in timed_parts(results.parts()).into_values().flatten() {
        for (suite, &millis) in &part.findings.suite_millis {
            let kept = by_part.entry((suite.as_str(), &part.key)).or_default();
            *kept = millis.max(*kept);
        }
    }
    let latest: BTreeMap<_, _> = by_part
        .into_iter()
        .map(|((suite, key), millis)| ((suite, &key.slot), millis))
        .collect();
    let mut sums = BTreeMap::new();
    for ((suite, slot), millis) in latest {
        *sums.entry((suite, slot.config.as_str())).or_default() += millis;
    }
    sums
}

/// One row for each suite and config. Exclusions are not applied, since excluded tests take time too.
pub fn timing(study: &Study, names: &[String; 2], out: &mut dyn Write) -> io::Result<()> {
    const HEADER: &str = "test_file test_config {T}_running_time {B}_running_time abs_time_diff relative_time_diff {T}_tests_run \
        {B}_tests_run {T}_test_shards {B}_test_shards {T}_passed {T}_skipped {T}_missed";
    let pair = &study.pair;
    let mut suites = BTreeMap::<(&str, &str), ([SuiteSide; 2], [u32; 6])>::new();
    for row in pair
        .rows()
        .filter(|row| row.inclusion != Inclusion::NotCompared)
    {
        let group = pair.names().group(row.group);
        let (sides, statuses) = suites.entry((group.area(), &group.config)).or_default();
        statuses[row.target.status as usize] += 1;
        let outcomes = [
            (&pair.target.results, row.target),
            (&pair.baseline.results, row.baseline),
        ];
        for (side, (results, outcome)) in sides.iter_mut().zip(outcomes) {
            side.tests += u32::from(outcome.is_present());
            side.millis += u64::from(outcome.millis);
            side.shards.extend(
                results
                    .origin(row.test)
                    .and_then(|part| part.key.slot.shard),
            );
        }
    }
    let reported = [
        reported_millis(&pair.target.results),
        reported_millis(&pair.baseline.results),
    ];
    let rows = suites.into_iter().map(|(key, (sides, statuses))| {
        let [target, baseline] = [0, 1].map(|side| {
            reported[side]
                .get(&key)
                .unwrap_or(&sides[side].millis)
                .cast_signed()
        });
        let mut cells = vec![
            text(key.0),
            text(key.1),
            seconds(target),
            seconds(baseline),
            seconds(target - baseline),
        ];
        cells.push(relative(baseline, target).unwrap_or("0.0".into()));
        cells.extend(sides.iter().map(|side| side.tests.to_string()));
        cells.extend(sides.iter().map(|side| {
            side.shards
                .len()
                .max(usize::from(side.tests > 0))
                .to_string()
        }));
        let counted = [Status::Passed, Status::Skipped, Status::Missed];
        cells.extend(counted.map(|status| statuses[status as usize].to_string()));
        cells
    });
    write(HEADER, [&names[0], &names[1]], rows, out)
}

pub fn ledger(gaps: impl Iterator<Item = GapEntry>, out: &mut dyn Write) -> io::Result<()> {
    const HEADER: &str = "platform config suite class name status explained reason source place category tickets owner expires \
        since_commit since_date also_on message series";
    let shown = |value: Option<String>| value.unwrap_or_default();
    let cells = |GapEntry {
                     platform,
                     series,
                     test,
                     status,
                     message,
                     context,
                     ..
                 }| {
        let GapContext {
            why,
            since,
            explained,
            also_on,
            ..
        } = context;
        let cells = [
            shown(platform.map(|platform| platform.to_string())),
            test.config,
            test.suite,
            test.class,
            test.name,
            status.to_string(),
            explained.to_string(),
            why.reason,
            why.source.to_string(),
            shown(why.place),
            shown(why.category),
            why.tickets.into_iter().map(|ticket| ticket.id).join(" "),
            shown(why.owner),
            shown(why.expires.map(|day| day.to_string())),
            shown(since.as_ref().map(|since| since.commit.clone())),
            shown(since.map(|since| since.time.date().to_string())),
            also_on.iter().join(" "),
            message,
            shown(series),
        ];
        cells.iter().map(|cell| text(cell)).collect()
    };
    write(HEADER, ["", ""], gaps.map(cells), out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_can_become_a_formula() {
        assert_eq!(
            ["=1+1", " @SUM(A1)", "a;=b", "-x", "a-b"].map(text),
            ["'=1+1", "' @SUM(A1)", "a;'=b", "'-x", "a-b"]
        );
    }
}
