//! Writes a comparison as a document, from sentences and tables that other reports use too.

use super::document::{Block, Document};
use super::excerpt::{excerpt, excerpts};
use super::ledger::{Analysis, GapEntry};
use super::table::{Cell, Table, cells, shortened};
use super::{Comparison, Score};
use crate::parity::compare::timing::{SideTime, Times, Timing};
use crate::parity::display::{duration, first_few, percent, plural, thousands, times};
use crate::parity::ledger::suspects::Suspect;
use crate::parity::ledger::tickets::Ticket;
use crate::parity::support::patterns::Pattern;
use crate::parity::{Matrix, ReasonGroup, Status};

pub const INCOMPLETE: &str = "Incomplete: these numbers cannot be trusted";

pub const DISAGREE_LEAVES_OUT: &str = "Disagree is the ROCm scripts' figure. It counts only \
    skipped and missed tests, and leaves out failures, errors and xfails.";

pub(super) const PARITY_DEFINITION: &str =
    "Parity is the share of the tests passing on the baseline that also pass on the platform.";

/// How many characters of a test's full name a table shows.
pub(super) const TEST_NAME_CHARS: usize = 300;
const MAX_SUSPECTS: usize = 5;
/// How many rows the lists of baseline failures, slower suites and slower tests have at most.
const SHORT_LIST_ROWS: usize = 10;

/// Sums up a score in a sentence or two.
pub fn headline(score: &Score) -> String {
    let figures = score.figures;
    let mut headline = format!(
        "{} of the {} that pass on the baseline pass here too: {}.",
        thousands(figures.passed_on_both),
        plural(figures.passed_on_baseline, "test"),
        plural(figures.gaps, "gap")
    );
    if score.excluded > 0 {
        let excluded = plural(score.excluded, "test");
        let parity = percent(score.without_exclusions.parity);
        headline += &format!(" {excluded} excluded; with them, parity is {parity}.");
    }
    headline
}

/// Returns a row for each config, and one for the total unless there is only one config.
fn scores(comparison: &Comparison) -> Table {
    let mut table = Table::empty(["Config", ">Parity", ">Passed", ">Gaps", ">Excluded"]);
    for (config, score) in &comparison.configs {
        table.push(score_row(config, score));
    }
    if comparison.configs.len() != 1 {
        table.push(score_row("total", &comparison.total));
    }
    table
}

fn score_row(name: &str, score: &Score) -> Vec<Cell> {
    cells![
        name,
        percent(score.figures.parity),
        score.figures.passed_as_text(),
        thousands(score.figures.gaps),
        thousands(score.excluded)
    ]
}

/// Returns the matrix as a table, without the statuses that no test has on the baseline.
fn matrix(matrix: &Matrix) -> Table {
    let mut table = Table::empty(["baseline ↓  target →"]);
    table.add_columns(Status::ALL.map(|status| format!(">{status}")));

    for baseline in Status::ALL {
        if matrix.on_baseline(baseline) == 0 {
            continue;
        }
        let mut row = cells![baseline];
        for target in Status::ALL {
            row.push(match matrix.get(baseline, target) {
                0 => Cell::from("·"),
                count => Cell::from(thousands(count)),
            });
        }
        table.push(row);
    }
    table
}

/// Returns a cell that names the tickets. It is a link if there is only one.
pub fn tickets(tickets: &[Ticket]) -> Cell {
    const MAX_TICKETS: usize = 3;
    let url = match tickets {
        [ticket] => ticket.url.clone(),
        _ => None,
    };
    Cell {
        text: first_few(tickets.iter().map(|ticket| &ticket.id), MAX_TICKETS),
        url,
    }
}

/// Returns a table with a row for each reason.
pub fn reasons<'a>(groups: impl IntoIterator<Item = &'a ReasonGroup>) -> Table {
    const REASON_CHARS: usize = 160;
    let groups: Vec<_> = groups.into_iter().collect();
    let reasons = excerpts(groups.iter().map(|group| &*group.why.reason), REASON_CHARS);

    let mut table = Table::empty([
        ">Gaps",
        ">Parity lost",
        "Status",
        "Reason",
        "Ticket",
        "Explained by",
    ]);
    for (group, reason) in groups.into_iter().zip(reasons) {
        let statuses = group.statuses.iter().map(|status| status.name());
        table.push(cells![
            thousands(group.gaps),
            percent(group.parity_cost),
            first_few(statuses, Status::GAPS.len()),
            reason,
            tickets(&group.why.tickets),
            group.why.place.as_deref().unwrap_or_default()
        ]);
    }
    table
}

/// Returns a table with a row for each pattern.
pub fn patterns(patterns: &[Pattern]) -> Table {
    let mut table = Table::empty([">Gaps", ">Of tests", ">New gaps covered", "Tests with"]);
    for pattern in patterns {
        table.push(cells![
            thousands(pattern.gaps),
            thousands(pattern.passed_on_baseline),
            thousands(pattern.new_gaps),
            pattern.r#where
        ]);
    }
    table
}

/// Returns a table with a row for each gap.
pub fn gaps<'a>(entries: impl IntoIterator<Item = &'a GapEntry>) -> Table {
    const REASON_CHARS: usize = 200;
    let mut table = Table::empty(["Test", "Status", "Reason"]);
    for gap in entries {
        table.push(cells![
            shortened(&gap.test.to_string(), TEST_NAME_CHARS),
            gap.status_as_text(),
            excerpt(&gap.context.why.reason, REASON_CHARS)
        ]);
    }
    table
}

/// Returns the whole report on a comparison.
///
/// `failures` are the gaps that fail on the target. A list has at most `max_rows` rows.
pub fn comparison(
    comparison: &Comparison,
    analysis: &Analysis,
    timing: &Timing,
    failures: &[GapEntry],
    max_rows: usize,
) -> Document {
    let total = &comparison.total;
    let mut document = Document::new(format!("Parity {}", percent(total.figures.parity)));
    document.paragraph(headline(total));
    document.alert(INCOMPLETE, &comparison.incomplete_because);
    document.alert("Worth a look", &comparison.caveats());
    document.section("Scores", scores(comparison));
    document.section("Statuses", matrix(&total.matrix));

    document.excerpt(
        "Gaps by reason",
        reasons(analysis.reasons.iter().take(max_rows)),
        analysis.reasons.len(),
    );
    document.section(
        "Patterns in the unexplained gaps",
        patterns(&analysis.patterns),
    );
    document.excerpt(
        "Failing only on the target",
        gaps(failures.iter().take(max_rows)),
        failures.len(),
    );
    for suspect in analysis.suspects.iter().take(max_rows.min(MAX_SUSPECTS)) {
        add_suspect(suspect, &mut document);
    }
    add_exclusions(analysis, &mut document);
    add_collisions(analysis, max_rows, &mut document);

    let max_rows = max_rows.min(SHORT_LIST_ROWS);
    add_baseline_failures(timing, &total.matrix, max_rows, &mut document);
    add_cured_failures(timing, &total.matrix, max_rows, &mut document);
    let has_times = timing.baseline.seconds + timing.target.seconds != 0.0;
    if has_times {
        add_total_times(timing, &mut document);
        add_slower_suites(timing, max_rows, &mut document);
        add_slower_tests(timing, max_rows, &mut document);
    }
    document
}

fn add_suspect(suspect: &Suspect, document: &mut Document) {
    document.heading(format!("Suspect: {}", plural(suspect.tests, "missed test")));
    let example = suspect
        .examples
        .first()
        .map(ToString::to_string)
        .unwrap_or_default();
    document.paragraph(format!("{}, such as {example}.", suspect.summary));

    if let Some(rule) = &suspect.rule
        && let Some(effect) = &suspect.effect
    {
        document.paragraph(format!("If that is meant, this rule settles it: {effect}."));
        document.blocks.push(Block::Code(rule.clone()));
    }
}

fn add_exclusions(analysis: &Analysis, document: &mut Document) {
    let mut table = Table::empty([">Tests", "Rule", "Reason"]);
    for exclusion in &analysis.exclusions {
        table.push(cells![
            thousands(exclusion.tests),
            exclusion.selects,
            exclusion.why.reason
        ]);
    }
    document.section("Excluded", table);
}

fn add_collisions(analysis: &Analysis, max_rows: usize, document: &mut Document) {
    const MAX_SPELLINGS: usize = 4;
    let mut table = Table::empty(["Test", "Written as"]);
    for collision in analysis.collisions.iter().take(max_rows) {
        table.push(cells![
            collision.test,
            first_few(&collision.written_as, MAX_SPELLINGS)
        ]);
    }
    document.excerpt(
        "Renamed alike; the worst status was kept",
        table,
        analysis.collision_count,
    );
}

/// Lists the tests that fail on the baseline and pass on the target.
fn add_baseline_failures(
    timing: &Timing,
    matrix: &Matrix,
    max_rows: usize,
    document: &mut Document,
) {
    let failures = timing
        .one_sided
        .iter()
        .filter(|failure| failure.baseline.is_failure() && !failure.passed_on_rerun);
    let mut table = Table::empty(["Test", "Status"]);
    for failure in failures.take(max_rows) {
        table.push(cells![failure.test, failure.baseline]);
    }
    let total =
        matrix.get(Status::Failed, Status::Passed) + matrix.get(Status::Error, Status::Passed);
    document.excerpt("Failing only on the baseline", table, total as usize);
}

/// Lists the tests that failed on only one side, and passed there on a rerun.
fn add_cured_failures(timing: &Timing, matrix: &Matrix, max_rows: usize, document: &mut Document) {
    let cured = timing
        .one_sided
        .iter()
        .filter(|failure| failure.passed_on_rerun);
    let mut table = Table::empty(["Test", "Baseline", "Target"]);
    for failure in cured.take(max_rows) {
        table.push(cells![failure.test, failure.baseline, failure.target]);
    }
    let total = timing
        .one_sided_failures
        .saturating_sub(matrix.one_sided_failures());
    document.excerpt("Failing on one side until a rerun", table, total as usize);
}

/// Adds each side's total time, the speed-up, and how uneven the shards are.
fn add_total_times(timing: &Timing, document: &mut Document) {
    let mut table = Table::empty([
        "Side",
        ">Elapsed",
        ">Summed test time",
        ">Parallelism",
        "Longest test",
    ]);
    table.push(side_time_row("baseline", &timing.baseline));
    table.push(side_time_row("target", &timing.target));
    document.section("Time", table);

    add_speed_up(timing, document);
    add_imbalance("baseline", &timing.baseline, document);
    add_imbalance("target", &timing.target, document);
}

fn side_time_row(side_name: &str, side: &SideTime) -> Vec<Cell> {
    const NAME_CHARS: usize = 60;
    let elapsed = match side.wall_seconds {
        Some(seconds) => duration(seconds),
        None if side.has_several_sessions => "several sessions".into(),
        None => "not given".into(),
    };
    let longest_test = match side.longest.first() {
        Some(longest) => {
            let name = shortened(&longest.test.name, NAME_CHARS);
            format!("{}  {name}", duration(longest.seconds))
        }
        None => String::new(),
    };
    cells![
        side_name,
        elapsed,
        duration(side.seconds),
        times(side.parallelism),
        longest_test
    ]
}

/// States the speed-up. If the sides ran different tests, it compares those that pass on both.
fn add_speed_up(timing: &Timing, document: &mut Document) {
    let tests_run = &timing.tests_run;
    if timing.speed_up.is_some() {
        let speed_up = times(timing.speed_up);
        document.paragraph(format!(
            "Speed-up in elapsed time: {speed_up}; {tests_run}."
        ));
        return;
    }
    if tests_run.are_the_same() {
        return;
    }

    document.paragraph(format!(
        "These totals are of different tests, so there is no speed-up: {tests_run}."
    ));
    let shared = &timing.passed_on_both;
    if shared.ratio().is_some() {
        let tests = plural(shared.tests, "test");
        let ratio = times(shared.ratio());
        document.paragraph(format!(
            "In the {tests} passing on both sides, the target takes {ratio} the test time."
        ));
    }
}

fn add_imbalance(side_name: &str, side: &SideTime, document: &mut Document) {
    for imbalance in &side.imbalance {
        let longest = &imbalance.longest;
        document.paragraph(format!(
            "The {side_name}'s longest shard ({}) took {}, {} the mean.",
            longest.slot,
            duration(longest.wall_seconds.unwrap_or(longest.seconds)),
            times(Some(imbalance.ratio))
        ));
    }
}

fn add_slower_suites(timing: &Timing, max_rows: usize, document: &mut Document) {
    let slower = timing
        .suites
        .iter()
        .filter(|suite| suite.times.seconds_lost > 0.0);
    let mut table = Table::empty([">Lost", ">Baseline", ">Target", "Suite"]);
    for suite in slower.take(max_rows) {
        let name = format!("{} [{}]", suite.suite, suite.config);
        table.push(time_lost_row(&name, &suite.times));
    }
    document.section("Slower suites, in tests that pass on both sides", table);
}

fn add_slower_tests(timing: &Timing, max_rows: usize, document: &mut Document) {
    let mut table = Table::empty([">Lost", ">Baseline", ">Target", "Test"]);
    for slower in timing.slower.iter().take(max_rows) {
        table.push(time_lost_row(&slower.test.to_string(), &slower.times));
    }
    document.section("Slower tests", table);
}

fn time_lost_row(name: &str, times: &Times) -> Vec<Cell> {
    cells![
        duration(times.seconds_lost),
        duration(times.baseline_seconds),
        duration(times.target_seconds),
        name
    ]
}
