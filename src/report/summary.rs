//! Writes several platforms side by side, as Markdown for a CI job's summary.

use std::collections::{BTreeMap, BTreeSet};

use super::document::Document;
use super::excerpt::excerpt;
use super::table::{Cell, Table, cells};
use super::{Comparison, Score, Side, Study, text};
use crate::parity::display::{duration, first_few, percent, plural, short_commit, thousands};
use crate::parity::{Row, Status, TestName};

/// GitHub refuses a step's summary of over 1 MiB.
const MAX_BYTES: usize = 950_000;
const MAX_COMMITS: usize = 4;
const MAX_CONFIGS: usize = 20;
/// How many reasons, and how many warnings of each kind, are shown for one platform.
const MAX_REASONS: usize = 10;
const MAX_NOTICES: usize = 10;

/// One row of a table of figures.
#[derive(Clone, Copy)]
struct Figure {
    label: &'static str,
    value: fn(&Score) -> String,
}

const FIGURES: [Figure; 12] = [
    Figure {
        label: "Parity",
        value: |score| percent(score.figures.parity),
    },
    Figure {
        label: "Gaps",
        value: |score| thousands(score.figures.gaps),
    },
    Figure {
        label: "Failed or error here, passed on the baseline",
        value: |score| {
            let failed = score.matrix.gaps_that_are(Status::Failed);
            thousands(failed + score.matrix.gaps_that_are(Status::Error))
        },
    },
    Figure {
        label: "Xfailed here, passed on the baseline",
        value: |score| thousands(score.matrix.gaps_that_are(Status::Xfailed)),
    },
    Figure {
        label: "Skipped here, passed on the baseline",
        value: |score| thousands(score.matrix.gaps_that_are(Status::Skipped)),
    },
    Figure {
        label: "Skipped here",
        value: |score| thousands(score.matrix.on_target(Status::Skipped)),
    },
    Figure {
        label: "Skipped on the baseline",
        value: |score| thousands(score.matrix.on_baseline(Status::Skipped)),
    },
    Figure {
        label: "Missed here, passed on the baseline",
        value: |score| thousands(score.matrix.gaps_that_are(Status::Missed)),
    },
    Figure {
        label: "Passed only here",
        value: |score| thousands(score.matrix.passed_only_on_target()),
    },
    Figure {
        label: "Tests on the baseline",
        value: |score| thousands(score.matrix.present_on_baseline()),
    },
    Figure {
        label: "Tests here",
        value: |score| thousands(score.matrix.present_on_target()),
    },
    Figure {
        label: "Excluded",
        value: |score| thousands(score.excluded),
    },
];

/// The figures of the ROCm team's scripts, in their order. They can look perfect even if every test
/// fails, so they are shown only on request.
const ROCM_FIGURES: [Figure; 4] = [
    Figure {
        label: "Skipped + missed",
        value: |score| thousands(score.matrix.disagreeing()),
    },
    Figure {
        label: "Baseline − (skipped + missed)",
        value: |score| thousands(score.matrix.present_on_baseline() - score.matrix.disagreeing()),
    },
    Figure {
        label: "Disagree",
        value: |score| percent(score.figures.disagree),
    },
    Figure {
        label: "Agree",
        value: |score| percent(score.figures.disagree.map(|disagree| 100.0 - disagree)),
    },
];

/// Writes the summary. `absent` says which platforms have no comparison, and why.
pub fn markdown(studies: &[Study], absent: &[String], with_rocm_figures: bool) -> String {
    let mut figures = FIGURES.to_vec();
    if with_rocm_figures {
        figures.extend(ROCM_FIGURES);
    }

    let mut document = Document::new(title(studies));
    add_alerts(studies, absent, &mut document);
    let overall = figure_table(studies, &figures, |comparison| Some(&comparison.total));
    document.section("Overall", overall);
    if with_rocm_figures {
        document.paragraph(text::DISAGREE_LEAVES_OUT);
    }
    document.section("Totals", totals(studies));
    add_configs(studies, &figures, &mut document);
    for study in studies {
        add_reasons(study, &mut document);
    }

    // At least half of the space is left for the failed tests.
    let mut markdown = document.markdown();
    truncate_at_line(&mut markdown, MAX_BYTES / 2);
    let bytes_left = MAX_BYTES - markdown.len();
    markdown + &failed_tests(studies, bytes_left)
}

fn target_name(study: &Study) -> &str {
    let [_, target] = study.comparison.names();
    target
}

fn title(studies: &[Study]) -> String {
    let runs = studies
        .iter()
        .filter_map(|study| study.comparison.target.stored.as_ref());
    let commits: BTreeSet<_> = runs.map(|run| short_commit(&run.commit)).collect();
    if commits.is_empty() {
        return "Test parity".into();
    }
    format!("Test parity at {}", first_few(commits, MAX_COMMITS))
}

fn add_alerts(studies: &[Study], absent: &[String], document: &mut Document) {
    let mut incomplete = Vec::new();
    let mut caveats = Vec::new();
    let mut unaligned = Vec::new();
    for study in studies {
        let name = target_name(study);
        let comparison = &study.comparison;
        incomplete.extend(with_platform_name(name, &comparison.incomplete_because));
        caveats.extend(with_platform_name(name, &comparison.caveats()));
        if !comparison.aligned {
            unaligned.push(format!("{name}: its baseline ran another commit"));
        }
    }

    document.alert(text::INCOMPLETE, &incomplete);
    document.alert("Worth a look", &caveats);
    document.alert("Left out", absent);
    document.alert("Unaligned", &unaligned);
}

/// Returns the first notices, with the platform's name before each that does not mention it.
fn with_platform_name(name: &str, notices: &[String]) -> Vec<String> {
    let mut named = Vec::new();
    for notice in notices.iter().take(MAX_NOTICES) {
        if notice.contains(name) {
            named.push(notice.clone());
        } else {
            named.push(format!("{name}: {notice}"));
        }
    }
    named
}

/// Returns a row for each figure and a column for each platform. `score_of` picks the score.
fn figure_table(
    studies: &[Study],
    figures: &[Figure],
    score_of: impl Fn(&Comparison) -> Option<&Score>,
) -> Table {
    let mut table = Table::empty([""]);
    table.add_columns(
        studies
            .iter()
            .map(|study| format!(">{}", target_name(study))),
    );

    for figure in figures {
        let mut row = cells![figure.label];
        for study in studies {
            row.push(match score_of(&study.comparison) {
                Some(score) => Cell::from((figure.value)(score)),
                None => Cell::from("not run"),
            });
        }
        table.push(row);
    }
    table
}

/// Returns each side's counts and time, as the ROCm team's scripts total them.
fn totals(studies: &[Study]) -> Table {
    let mut table = Table::empty([
        "Side",
        ">Passed",
        ">Skipped",
        ">Failed",
        ">Error",
        ">Xfailed",
        ">Summed time of all tests",
        ">Elapsed",
    ]);
    for study in studies {
        let comparison = &study.comparison;
        let matrix = &comparison.total.matrix;
        let [baseline, target] = comparison.names();
        let baseline = format!("its baseline, {baseline}");
        table.push(totals_row(target, &comparison.target, |status| {
            matrix.on_target(status)
        }));
        table.push(totals_row(&baseline, &comparison.baseline, |status| {
            matrix.on_baseline(status)
        }));
    }
    table
}

fn totals_row(name: &str, side: &Side, count: impl Fn(Status) -> u32) -> Vec<Cell> {
    cells![
        name,
        thousands(count(Status::Passed)),
        thousands(count(Status::Skipped)),
        thousands(count(Status::Failed)),
        thousands(count(Status::Error)),
        thousands(count(Status::Xfailed)),
        duration(side.seconds),
        side.wall_seconds.map_or("unknown".into(), duration)
    ]
}

/// Adds a table of figures for each config, if there are several.
fn add_configs(studies: &[Study], figures: &[Figure], document: &mut Document) {
    let configs: BTreeSet<_> = studies
        .iter()
        .flat_map(|study| study.comparison.configs.keys())
        .collect();
    if configs.len() < 2 {
        return;
    }

    for &config in configs.iter().take(MAX_CONFIGS) {
        let table = figure_table(studies, figures, |comparison| {
            comparison.configs.get(config)
        });
        document.section(format!("Config {config}"), table);
    }
    if configs.len() > MAX_CONFIGS {
        let more = plural(configs.len() - MAX_CONFIGS, "config");
        document.paragraph(format!("… and {more} that only the overall figures count."));
    }
}

fn add_reasons(study: &Study, document: &mut Document) {
    let passed_on_baseline = study.comparison.total.figures.passed_on_baseline;
    let reasons = study.explained.reasons(passed_on_baseline);
    let heading = format!("Gaps on {}, by reason", target_name(study));
    let table = text::reasons(reasons.iter().take(MAX_REASONS));
    document.excerpt(heading, table, reasons.len());
}

/// Cuts Markdown that is over `max_bytes` after its last whole line, and says that it was cut.
fn truncate_at_line(markdown: &mut String, max_bytes: usize) {
    if markdown.len() <= max_bytes {
        return;
    }
    let fitting = &markdown[..markdown.floor_char_boundary(max_bytes)];
    markdown.truncate(fitting.rfind('\n').unwrap_or_default());
    markdown.push_str("\n\n… and more that does not fit.\n");
}

/// A test's failure on one platform.
struct Failure<'a> {
    study: &'a Study,
    row: Row,
}

/// Writes the section of failed tests.
///
/// To fit it in `max_bytes`, messages are shortened first, and then rows are dropped.
fn failed_tests(studies: &[Study], max_bytes: usize) -> String {
    /// The space that is kept free for the section's heading and its last line.
    const RESERVED_BYTES: usize = 200;
    /// The table's titles, and the line under them.
    const HEADER_LINES: usize = 2;

    let failures = failures_by_test(studies);
    let total: usize = failures.values().map(Vec::len).sum();
    if total == 0 {
        return String::new();
    }

    let table = failure_table(&failures, total, max_bytes).markdown();
    let mut fitting = String::new();
    let mut lines_left = HEADER_LINES + total;
    for line in table.split_inclusive('\n') {
        if fitting.len() + line.len() + RESERVED_BYTES > max_bytes {
            break;
        }
        fitting += line;
        lines_left -= 1;
    }

    let mut section = format!("\n### Failed tests ({})\n\n{fitting}", thousands(total));
    if lines_left > 0 {
        section += &format!(
            "\n… and {} that do not fit.\n",
            plural(lines_left, "failure")
        );
    }
    section
}

fn failures_by_test(studies: &[Study]) -> BTreeMap<TestName, Vec<Failure<'_>>> {
    let mut failures = BTreeMap::<_, Vec<_>>::new();
    for study in studies {
        for row in study.pair.counted() {
            if row.target.status.is_failure() {
                let test = TestName::from(study.pair.names().test(row.test));
                failures
                    .entry(test)
                    .or_default()
                    .push(Failure { study, row });
            }
        }
    }
    failures
}

/// Returns a table of the `total` failures, with messages whose length suits `max_bytes`.
fn failure_table(
    failures: &BTreeMap<TestName, Vec<Failure>>,
    total: usize,
    max_bytes: usize,
) -> Table {
    /// The usual size of a row without its message.
    const USUAL_ROW_BYTES: usize = 350;
    /// No row is smaller than this, so rows beyond `max_bytes` ÷ this need not be built.
    const MIN_ROW_BYTES: usize = 40;
    const MIN_MESSAGE_CHARS: usize = 60;
    const MAX_MESSAGE_CHARS: usize = 500;

    let message_chars = (max_bytes / total)
        .saturating_sub(USUAL_ROW_BYTES)
        .clamp(MIN_MESSAGE_CHARS, MAX_MESSAGE_CHARS);
    let mut table = Table::empty([
        "Platform",
        "Config",
        "Suite",
        "Class",
        "Test",
        "Status",
        "On the baseline",
        "Also failing in",
        "Job",
        "Message",
    ]);
    for (test, failures_of_test) in failures {
        for failure in failures_of_test {
            if table.rows().len() >= max_bytes / MIN_ROW_BYTES {
                return table;
            }
            table.push(failure.cells(test, failures_of_test, message_chars));
        }
    }
    table
}

impl Failure<'_> {
    /// Returns this failure's row. `failures_of_test` has the test's failures on every platform.
    fn cells(
        &self,
        test: &TestName,
        failures_of_test: &[Failure],
        message_chars: usize,
    ) -> Vec<Cell> {
        const MAX_OTHER_PLATFORMS: usize = 8;
        let platform = target_name(self.study);
        let other_platforms = failures_of_test
            .iter()
            .map(|failure| target_name(failure.study))
            .filter(|name| *name != platform);

        let outcome = &self.row.target;
        let status = match outcome.cause {
            Some(cause) => format!("{} ({cause})", outcome.status),
            None => outcome.status.to_string(),
        };
        cells![
            platform,
            test.config,
            test.suite,
            test.class,
            test.name,
            status,
            self.row.baseline.status,
            first_few(other_platforms, MAX_OTHER_PLATFORMS),
            self.job_cell(),
            excerpt(self.study.messages.text(outcome.message), message_chars)
        ]
    }

    /// Returns the shard's name, linked to its job's log if that is known.
    fn job_cell(&self) -> Cell {
        let origin = self
            .study
            .origin(&self.study.pair.target.results, self.row.test);
        if origin.job_url.is_empty() {
            return Cell::from(origin.shard);
        }
        let text = if origin.shard.is_empty() {
            "log".into()
        } else {
            origin.shard
        };
        Cell {
            text,
            url: Some(origin.job_url),
        }
    }
}
