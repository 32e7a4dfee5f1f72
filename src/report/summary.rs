//! Architectures side by side, as Markdown for a CI job's summary.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::repeat;

use super::document::Document;
use super::excerpt::excerpt;
use super::table::{Cell, Table, cells};
use super::{Comparison, Score, Side, Study, text};
use crate::parity::display::{duration, first_few, percent, plural, short_commit, thousands};
use crate::parity::{Matrix, Row, Status, TestName};

/// GitHub refuses a step's summary over 1 MiB.
const MOST_BYTES: usize = 950_000;
const CONFIGS: usize = 20;
const REASONS: usize = 10;

type Figure = (&'static str, fn(&Score) -> String);

fn count(score: &Score, of: impl Fn(&Matrix) -> u32) -> String {
    thousands(of(&score.matrix))
}

const FIGURES: [Figure; 12] = [
    ("Parity", |score| percent(score.figures.parity)),
    ("Gaps", |score| thousands(score.figures.gaps)),
    ("Failed or error here, passed on the baseline", |score| {
        count(score, |m| {
            m.gaps_that_are(Status::Failed) + m.gaps_that_are(Status::Error)
        })
    }),
    ("Xfailed here, passed on the baseline", |score| {
        count(score, |m| m.gaps_that_are(Status::Xfailed))
    }),
    ("Skipped here, passed on the baseline", |score| {
        count(score, |m| m.gaps_that_are(Status::Skipped))
    }),
    ("Skipped here", |score| {
        count(score, |m| m.on_target(Status::Skipped))
    }),
    ("Skipped on the baseline", |score| {
        count(score, |m| m.on_baseline(Status::Skipped))
    }),
    ("Missed here, passed on the baseline", |score| {
        count(score, |m| m.gaps_that_are(Status::Missed))
    }),
    ("Passed only here", |score| {
        count(score, Matrix::passed_only_on_target)
    }),
    ("Tests on the baseline", |score| {
        count(score, Matrix::present_on_baseline)
    }),
    ("Tests here", |score| {
        count(score, Matrix::present_on_target)
    }),
    ("Excluded", |score| thousands(score.excluded)),
];

/// In the scripts' order. They can look perfect where every test fails, so they are shown only when asked for.
const ROCM_FIGURES: [Figure; 4] = [
    ("Skipped + missed", |score| {
        count(score, Matrix::disagreeing)
    }),
    ("Baseline − (skipped + missed)", |score| {
        count(score, |m| m.present_on_baseline() - m.disagreeing())
    }),
    ("Disagree", |score| percent(score.figures.disagree)),
    ("Agree", |score| {
        percent(score.figures.disagree.map(|disagree| 100.0 - disagree))
    }),
];

/// The ROCm team's totals, which follow the overall figures.
fn totals(studies: &[Study]) -> Table {
    let statuses = [
        Status::Passed,
        Status::Skipped,
        Status::Failed,
        Status::Error,
        Status::Xfailed,
    ];
    let row = |name: String, side: &Side, count: &dyn Fn(Status) -> u32| {
        let times = cells![
            duration(side.seconds),
            side.wall_seconds.map_or("unknown".into(), duration)
        ];
        [
            cells![name],
            statuses
                .map(|status| Cell::from(thousands(count(status))))
                .into(),
            times,
        ]
        .concat()
    };
    let rows = studies.iter().flat_map(|study| {
        let comparison = &study.comparison;
        let matrix = &comparison.total.matrix;
        let [baseline, target] = comparison.names();
        [
            row(target.into(), &comparison.target, &|status| {
                matrix.on_target(status)
            }),
            row(
                format!("its baseline, {baseline}"),
                &comparison.baseline,
                &|status| matrix.on_baseline(status),
            ),
        ]
    });
    let headings = [
        "Side",
        ">Passed",
        ">Skipped",
        ">Failed",
        ">Error",
        ">Xfailed",
        ">Summed time of all tests",
        ">Elapsed",
    ];
    Table::new(headings, rows)
}

fn name(study: &Study) -> &str {
    study.comparison.names()[1]
}

fn figures<'a>(
    studies: &'a [Study],
    with_rocm_figures: bool,
    score: impl Fn(&'a Study) -> Option<&'a Score>,
) -> Table {
    let row = |(label, figure): Figure| {
        let values = studies
            .iter()
            .map(|study| Cell::from(score(study).map_or("not run".into(), figure)));
        cells![label].into_iter().chain(values).collect()
    };
    let names = studies.iter().map(|study| format!(">{}", name(study)));
    Table::new(
        std::iter::once(String::new()).chain(names),
        FIGURES
            .into_iter()
            .chain(ROCM_FIGURES.into_iter().filter(|_| with_rocm_figures))
            .map(row),
    )
}

/// `absent` says which platforms have no comparison, and why.
pub fn markdown(studies: &[Study], absent: &[String], with_rocm_figures: bool) -> String {
    let runs = studies
        .iter()
        .filter_map(|study| study.comparison.target.stored.as_ref());
    let commits: BTreeSet<_> = runs.map(|run| short_commit(&run.commit)).collect();
    let at = if commits.is_empty() {
        String::new()
    } else {
        format!(" at {}", first_few(commits, 4))
    };
    let mut document = Document::new(format!("Test parity{at}"));
    let of_each = |notices: fn(&Comparison) -> Vec<String>| -> Vec<String> {
        let all = studies.iter().flat_map(|study| {
            notices(&study.comparison)
                .into_iter()
                .take(10)
                .zip(repeat(name(study)))
        });
        all.map(|(text, name)| {
            if text.contains(name) {
                text
            } else {
                format!("{name}: {text}")
            }
        })
        .collect()
    };
    document.alert(
        text::INCOMPLETE,
        &of_each(|comparison| comparison.incomplete_because.clone()),
    );
    document.alert("Worth a look", &of_each(Comparison::caveats));
    document.alert("Left out", absent);
    let unaligned = studies
        .iter()
        .filter(|study| !study.comparison.aligned)
        .map(name);
    let unaligned: Vec<_> = unaligned
        .map(|name| format!("{name}: its baseline ran another commit"))
        .collect();
    document.alert("Unaligned", &unaligned);
    document.section(
        "Overall",
        figures(studies, with_rocm_figures, |study| {
            Some(&study.comparison.total)
        }),
    );
    if with_rocm_figures {
        document.paragraph(super::text::DISAGREE_LEAVES_OUT);
    }
    document.section("Totals", totals(studies));
    let configs: BTreeSet<_> = studies
        .iter()
        .flat_map(|study| study.comparison.configs.keys())
        .collect();
    for config in configs.iter().take(CONFIGS).filter(|_| configs.len() > 1) {
        document.section(
            format!("Config {config}"),
            figures(studies, with_rocm_figures, |study| {
                study.comparison.configs.get(*config)
            }),
        );
    }
    if configs.len() > CONFIGS {
        let more = plural(configs.len() - CONFIGS, "config");
        document.paragraph(format!("… and {more} that only the overall figures count."));
    }
    for study in studies {
        let reasons = study
            .explained
            .reasons(study.comparison.total.figures.passed_on_baseline);
        let table = text::reasons(reasons.iter().take(REASONS));
        document.excerpt(
            format!("Gaps on {}, by reason", name(study)),
            table,
            reasons.len(),
        );
    }
    let mut markdown = document.markdown();
    if markdown.len() > MOST_BYTES / 2 {
        let half = &markdown[..markdown.floor_char_boundary(MOST_BYTES / 2)];
        markdown.truncate(half.rfind('\n').unwrap_or_default());
        markdown += "\n\n… and more that does not fit.\n";
    }
    let room = MOST_BYTES - markdown.len();
    markdown + &failures(studies, room)
}

/// To fit in `room` bytes, messages are shortened first, and then rows are dropped.
fn failures(studies: &[Study], room: usize) -> String {
    let mut failing = BTreeMap::<TestName, Vec<(&Study, Row)>>::new();
    for study in studies {
        for row in study
            .pair
            .counted()
            .filter(|row| row.target.status.is_failure())
        {
            failing
                .entry(study.pair.names().test(row.test).into())
                .or_default()
                .push((study, row));
        }
    }
    let total: usize = failing.values().map(Vec::len).sum();
    if total == 0 {
        return String::new();
    }
    let longest = (room / total).saturating_sub(350).clamp(60, 500);
    let rows = failing.iter().flat_map(|(test, on)| {
        on.iter().map(move |(study, row)| {
            let others = first_few(
                on.iter()
                    .map(|(other, _)| name(other))
                    .filter(|other| *other != name(study)),
                8,
            );
            let [shard, url] = study.origin(&study.pair.target.results, row.test);
            let cause = row
                .target
                .cause
                .map(|cause| format!(" ({cause})"))
                .unwrap_or_default();
            let status = format!("{}{cause}", row.target.status);
            let url = Some(url).filter(|url| !url.is_empty());
            let job = Cell {
                text: if shard.is_empty() && url.is_some() {
                    "log".into()
                } else {
                    shard
                },
                url,
            };
            let message = excerpt(study.messages.text(row.target.message), longest);
            let TestName {
                config,
                suite,
                class,
                name: test,
            } = test;
            cells![
                name(study),
                config,
                suite,
                class,
                test,
                status,
                row.baseline.status,
                others,
                job,
                message
            ]
        })
    });
    let headings = [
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
    ];
    let table = Table::new(headings, rows.take(room / 40)).markdown();
    let mut left = room.saturating_sub(200);
    let fits = |line: &&str| {
        left.checked_sub(line.len())
            .inspect(|rest| left = *rest)
            .is_some()
    };
    let lines: Vec<_> = table.split_inclusive('\n').take_while(fits).collect();
    let more = Some(total + 2 - lines.len())
        .filter(|more| *more > 0)
        .map(|more| format!("\n… and {} that do not fit.\n", plural(more, "failure")));
    format!(
        "\n### Failed tests ({})\n\n{}{}",
        thousands(total),
        lines.concat(),
        more.unwrap_or_default()
    )
}
