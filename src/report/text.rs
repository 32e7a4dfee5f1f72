//! A comparison in words and tables.

use super::comparison::Figures;
use super::document::{Block, Document};
use super::excerpt::{excerpt, excerpts};
use super::ledger::{Analysis, GapEntry};
use super::table::{Cell, Table, cells, shortened};
use super::{Comparison, Score};
use crate::parity::compare::timing::{LongTest, Times, Timing};
use crate::parity::display::{duration, first_few, percent, plural, thousands, times};
use crate::parity::ledger::tickets::Ticket;
use crate::parity::support::patterns::Pattern;
use crate::parity::{Matrix, ReasonGroup, Status};

pub const INCOMPLETE: &str = "Incomplete: these numbers cannot be trusted";

pub const DISAGREE_LEAVES_OUT: &str = "Disagree is the ROCm scripts' figure. It counts only skipped and missed tests, and leaves out failures, errors and xfails.";

pub fn headline(score: &Score) -> String {
    let figures = score.figures;
    let both = thousands(figures.passed_on_both);
    let baseline = plural(figures.passed_on_baseline, "test");
    let mut line = format!(
        "{both} of the {baseline} that pass on the baseline pass here too: {}.",
        plural(figures.gaps, "gap")
    );
    if score.excluded > 0 {
        let parity = percent(score.without_exclusions.parity);
        line += &format!(
            " {} excluded; with them, parity is {parity}.",
            plural(score.excluded, "test")
        );
    }
    line
}

fn scores(comparison: &Comparison) -> Table {
    let row = |(config, score): (&str, &Score)| {
        let Figures { parity, gaps, .. } = score.figures;
        let passed = score.figures.passed_as_text();
        cells![
            config,
            percent(parity),
            passed,
            thousands(gaps),
            thousands(score.excluded)
        ]
    };
    let configs = comparison
        .configs
        .iter()
        .map(|(config, score)| (config.as_str(), score));
    let total = (comparison.configs.len() != 1).then_some(("total", &comparison.total));
    Table::new(
        ["Config", ">Parity", ">Passed", ">Gaps", ">Excluded"],
        configs.chain(total).map(row),
    )
}

fn matrix(matrix: &Matrix) -> Table {
    let cell = |count| {
        Cell::from(if count == 0 {
            "·".into()
        } else {
            thousands(count)
        })
    };
    let row = |baseline: Status| {
        [
            cells![baseline],
            Status::ALL
                .map(|target| cell(matrix.get(baseline, target)))
                .into(),
        ]
        .concat()
    };
    let headings = std::iter::once("baseline ↓  target →".into())
        .chain(Status::ALL.map(|status| format!(">{status}")));
    Table::new(
        headings,
        Status::ALL
            .into_iter()
            .filter(|status| matrix.on_baseline(*status) > 0)
            .map(row),
    )
}

/// Linked where there is just one.
pub fn tickets(tickets: &[Ticket]) -> Cell {
    Cell {
        text: first_few(tickets.iter().map(|ticket| &ticket.id), 3),
        url: tickets
            .first()
            .filter(|_| tickets.len() == 1)
            .and_then(|one| one.url.clone()),
    }
}

pub fn reasons<'a>(groups: impl IntoIterator<Item = &'a ReasonGroup>) -> Table {
    let groups: Vec<_> = groups.into_iter().collect();
    let shown = excerpts(groups.iter().map(|group| &*group.why.reason), 160);
    let row = |(group, reason): (&ReasonGroup, String)| {
        let statuses = first_few(group.statuses.iter().map(|status| status.name()), 5);
        let place = group.why.place.as_deref().unwrap_or_default();
        cells![
            thousands(group.gaps),
            percent(group.parity_cost),
            statuses,
            reason,
            tickets(&group.why.tickets),
            place
        ]
    };
    Table::new(
        [
            ">Gaps",
            ">Parity lost",
            "Status",
            "Reason",
            "Ticket",
            "Explained by",
        ],
        groups.into_iter().zip(shown).map(row),
    )
}

pub fn patterns(patterns: &[Pattern]) -> Table {
    let row = |it: &Pattern| {
        cells![
            thousands(it.gaps),
            thousands(it.passed_on_baseline),
            thousands(it.new_gaps),
            it.r#where
        ]
    };
    Table::new(
        [
            ">Gaps",
            ">Of tests",
            ">Unexplained, not counted above",
            "Tests with",
        ],
        patterns.iter().map(row),
    )
}

pub fn gaps<'a>(entries: impl IntoIterator<Item = &'a GapEntry>) -> Table {
    let row = |gap: &GapEntry| {
        cells![
            shortened(&gap.test.to_string(), 300),
            gap.status_as_text(),
            excerpt(&gap.context.why.reason, 200)
        ]
    };
    Table::new(["Test", "Status", "Reason"], entries.into_iter().map(row))
}

/// `failures` are the failing gaps, and `most` is how many rows a list shows.
pub fn comparison(
    comparison: &Comparison,
    analysis: &Analysis,
    timing: &Timing,
    failures: &[GapEntry],
    most: usize,
) -> Document {
    let mut document = Document::new(format!(
        "Parity {}",
        percent(comparison.total.figures.parity)
    ));
    document.paragraph(headline(&comparison.total));
    document.alert(INCOMPLETE, &comparison.incomplete_because);
    document.alert("Worth a look", &comparison.caveats());
    document.section("Scores", scores(comparison));
    document.section("Statuses", matrix(&comparison.total.matrix));
    document.excerpt(
        "Gaps by reason",
        reasons(analysis.reasons.iter().take(most)),
        analysis.reasons.len(),
    );
    document.section(
        "Patterns in the unexplained gaps",
        patterns(&analysis.patterns),
    );
    document.excerpt(
        "Failing only on the target",
        gaps(failures.iter().take(most)),
        failures.len(),
    );
    for suspect in analysis.suspects.iter().take(most.min(5)) {
        document.heading(format!("Suspect: {}", plural(suspect.tests, "missed test")));
        let example = suspect
            .examples
            .first()
            .map(ToString::to_string)
            .unwrap_or_default();
        document.paragraph(format!("{}, such as {example}.", suspect.summary));
        if let Some((rule, effect)) = suspect.rule.as_ref().zip(suspect.effect.as_ref()) {
            document.paragraph(format!("If that is meant, this rule settles it: {effect}."));
            document.blocks.push(Block::Code(rule.clone()));
        }
    }
    let excluded = analysis
        .exclusions
        .iter()
        .map(|one| cells![thousands(one.tests), one.selects, one.why.reason]);
    document.section(
        "Excluded",
        Table::new([">Tests", "Rule", "Reason"], excluded),
    );
    let collided = analysis
        .collisions
        .iter()
        .take(most)
        .map(|one| cells![one.test, first_few(&one.written_as, 4)]);
    let collided = Table::new(["Test", "Written as"], collided);
    document.excerpt(
        "Renamed alike; the worst status was kept",
        collided,
        analysis.collision_count,
    );
    time(
        timing,
        &comparison.total.matrix,
        most.min(10),
        &mut document,
    );
    document
}

fn time(timing: &Timing, matrix: &Matrix, most: usize, document: &mut Document) {
    let failing = timing
        .one_sided
        .iter()
        .filter(|one| one.baseline.is_failure());
    let only_there = failing.take(most).map(|one| cells![one.test, one.baseline]);
    let total =
        matrix.get(Status::Failed, Status::Passed) + matrix.get(Status::Error, Status::Passed);
    document.excerpt(
        "Failing only on the baseline",
        Table::new(["Test", "Status"], only_there),
        total as usize,
    );
    if timing.baseline.seconds + timing.target.seconds == 0.0 {
        return;
    }
    let sides = [("baseline", &timing.baseline), ("target", &timing.target)];
    let longest_test = |test: &LongTest| {
        format!(
            "{}  {}",
            duration(test.seconds),
            shortened(&test.test.name, 60)
        )
    };
    let rows = sides.map(|(name, side)| {
        let elapsed = side.wall_seconds.map_or("not given".into(), duration);
        let longest = side.longest.first().map(longest_test).unwrap_or_default();
        cells![
            name,
            elapsed,
            duration(side.seconds),
            times(side.parallelism),
            longest
        ]
    });
    let headings = [
        "Side",
        ">Elapsed",
        ">Summed test time",
        ">Parallelism",
        "Longest test",
    ];
    document.section("Time", Table::new(headings, rows));
    if timing.speed_up.is_some() {
        document.paragraph(format!(
            "Speed-up in elapsed time: {}; {}.",
            times(timing.speed_up),
            timing.tests_run
        ));
    } else if !timing.tests_run.are_the_same() {
        document.paragraph(format!(
            "These totals are of different tests, so there is no speed-up: {}.",
            timing.tests_run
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
    for (name, side) in sides {
        for one in &side.imbalance {
            let took = duration(one.longest.wall_seconds.unwrap_or(one.longest.seconds));
            let ratio = times(Some(one.ratio));
            let slot = &one.longest.slot;
            document.paragraph(format!(
                "The {name}'s longest shard ({slot}) took {took}, {ratio} the mean."
            ));
        }
    }
    let row = |name: String, times: &Times| {
        cells![
            duration(times.seconds_lost),
            duration(times.baseline_seconds),
            duration(times.target_seconds),
            name
        ]
    };
    let headings = |what| [">Lost", ">Baseline", ">Target", what];
    let suites = timing
        .suites
        .iter()
        .filter(|suite| suite.times.seconds_lost > 0.0)
        .take(most);
    let suites =
        suites.map(|suite| row(format!("{} [{}]", suite.suite, suite.config), &suite.times));
    document.section(
        "Slower suites, in tests that pass on both sides",
        Table::new(headings("Suite"), suites),
    );
    let tests = timing
        .slower
        .iter()
        .take(most)
        .map(|test| row(test.test.to_string(), &test.times));
    document.section("Slower tests", Table::new(headings("Test"), tests));
}
