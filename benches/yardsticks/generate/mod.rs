//! Nightly PyTorch CI results, made up. The same arguments always give the same bytes.

mod reports;
mod suites;

use std::fmt::Write;

use rayon::prelude::*;

use self::Verdict::{Absent, Error, Fail, Flaky, Pass, Skip, Xfail};
use self::suites::{BASELINE_ONLY, SHARED_SKIPS, SUITES, Suite, TARGET_SKIPS};
pub use self::suites::{operator_variant, test_name};
use crate::formats::{self, Status};

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Baseline,
    Target,
}

impl Side {
    pub fn platform(self) -> &'static str {
        match self {
            Self::Baseline => "cuda/h100",
            Self::Target => "rocm/mi350",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Pass,
    Fail,
    Error,
    Skip,
    Xfail,
    Flaky,
    Absent,
}

/// One test's verdicts on both sides.
#[derive(Clone, Copy)]
struct Verdicts {
    baseline: Verdict,
    target: Verdict,
}

impl Verdicts {
    const fn new(baseline: Verdict, target: Verdict) -> Self {
        Self { baseline, target }
    }
}

/// The verdicts that are the same every night, each with its share of all tests.
/// The other tests pass on the baseline.
const FIXED_VERDICTS: [(Verdicts, f64); 8] = [
    (Verdicts::new(Skip, Skip), 0.23),
    (Verdicts::new(Xfail, Xfail), 0.012),
    (Verdicts::new(Flaky, Pass), 0.00005),
    (Verdicts::new(Fail, Fail), 0.00002),
    (Verdicts::new(Skip, Pass), 0.006),
    (Verdicts::new(Skip, Absent), 0.001),
    (Verdicts::new(Absent, Pass), 0.003),
    (Verdicts::new(Absent, Skip), 0.006),
];

/// The target's verdicts for those other tests, each with its share of them. The rest pass.
const GAPS: [(Verdict, f64); 6] = [
    (Skip, 0.0256),
    (Absent, 0.0054),
    (Fail, 0.00027),
    (Error, 0.00003),
    (Xfail, 0.0007),
    (Flaky, 0.00013),
];

/// How long a gap lasts before it is drawn again. This changes about 0.5% of the target's
/// statuses each night.
const NIGHTS_PER_GAP: usize = 10;
/// How much longer a test takes on the target.
const TARGET_SLOWDOWN: f64 = 1.15;
const TESTS_PER_SMALL_MODULE: usize = 70;
const MAX_TESTS_PER_REPORT: usize = 2500;
const FAILURE_MESSAGE: &str = "RuntimeError: kernel launch failed";

/// What a random number decides. Each purpose has numbers of its own.
#[derive(Clone, Copy)]
enum Draw {
    FixedVerdicts,
    Gap,
    UsualDuration,
    BaselineJitter,
    TargetJitter,
    SkipReason,
}

/// Returns a number that is evenly spread from 0 to 1, and the same for the same arguments.
fn random(draw: Draw, test_id: usize, round: usize) -> f64 {
    let mut hasher = blake3::Hasher::new();
    for key in [draw as usize, test_id, round] {
        hasher.update(&(key as u64).to_le_bytes());
    }
    let first_bytes = *hasher.finalize().as_bytes().first_chunk().unwrap();
    f64::from(u32::from_le_bytes(first_bytes)) / 2_f64.powi(32)
}

/// Returns the choice into whose share `roll` falls, or `None` if it is beyond all the shares.
fn pick<T: Copy>(mut roll: f64, shares: &[(T, f64)]) -> Option<T> {
    for &(choice, share) in shares {
        roll -= share;
        if roll < 0.0 {
            return Some(choice);
        }
    }
    None
}

/// Returns the number of the reason that a test gives whenever it is skipped.
/// The shared reasons are numbered first, and the target's follow.
fn skip_number(test_id: usize, baseline: Verdict) -> usize {
    // This is a multiple of both lengths, so that every reason is equally likely.
    let range = SHARED_SKIPS.len() * TARGET_SKIPS.len();
    let roll = (random(Draw::SkipReason, test_id, 0) * range as f64) as usize;
    if baseline == Skip {
        roll % SHARED_SKIPS.len()
    } else {
        SHARED_SKIPS.len() + roll % TARGET_SKIPS.len()
    }
}

/// One test's result.
struct Case {
    /// The test's number among all tests.
    id: usize,
    index_in_suite: usize,
    verdict: Verdict,
    millis: u32,
    skip_number: usize,
}

impl Case {
    fn skip_reason(&self) -> &'static str {
        if self.skip_number < SHARED_SKIPS.len() {
            SHARED_SKIPS[self.skip_number]
        } else {
            TARGET_SKIPS[self.skip_number - SHARED_SKIPS.len()]
        }
    }
}

/// The results that one pytest process reports.
struct Report {
    suite: &'static Suite,
    module: String,
    cases: Vec<Case>,
}

/// One platform's results of one night.
#[derive(Clone, Copy)]
pub struct Run {
    tests: usize,
    night: usize,
    pub side: Side,
}

impl Run {
    pub fn new(tests: usize, night: usize, side: Side) -> Self {
        Self { tests, night, side }
    }

    /// Returns the results in the terms that every format has.
    pub fn plain_cases(self) -> Vec<formats::Case> {
        let mut plain_cases = Vec::new();
        for report in self.reports() {
            let folder = report.suite.folder.replace('-', "_");
            let suite = format!("{}.{folder}.{}", report.suite.config, report.module);
            for case in &report.cases {
                let (status, message) = match case.verdict {
                    Skip | Xfail => (Status::Skipped, case.skip_reason()),
                    Fail | Error => (Status::Failed, FAILURE_MESSAGE),
                    Pass | Flaky | Absent => (Status::Passed, ""),
                };
                plain_cases.push(formats::Case {
                    suite: suite.clone(),
                    class: report.suite.class.into(),
                    name: test_name(case.index_in_suite),
                    status,
                    millis: case.millis,
                    message: message.into(),
                });
            }
        }
        plain_cases
    }

    /// Returns a row for each result, as `COPY` takes them: run, test, status, milliseconds and
    /// the number of the message.
    pub fn rows(self, run_id: usize) -> String {
        let mut rows = String::new();
        for case in self.reports().iter().flat_map(|report| &report.cases) {
            let Case { id, millis, .. } = case;
            let status = case.verdict as u8;
            let message = match case.verdict {
                Skip => case.skip_number + 1,
                _ => 0,
            };
            writeln!(rows, "{run_id}\t{id}\t{status}\t{millis}\t{message}").unwrap();
        }
        rows
    }

    fn reports(self) -> Vec<Report> {
        let mut reports = Vec::new();
        let mut first_id = 0;
        for suite in SUITES {
            let count = (self.tests as f64 * suite.share).ceil() as usize;
            reports.extend(self.reports_of_suite(suite, first_id, count));
            first_id += count;
        }
        reports.retain(|report| !report.cases.is_empty());
        reports
    }

    /// Spreads a suite's `count` tests over reports of equal size.
    fn reports_of_suite(self, suite: &'static Suite, first_id: usize, count: usize) -> Vec<Report> {
        let has_small_modules = suite.module.ends_with('_');
        let report_size = if has_small_modules {
            TESTS_PER_SMALL_MODULE
        } else {
            (self.tests / 100).clamp(1, MAX_TESTS_PER_REPORT)
        };

        let starts = (0..count).into_par_iter().step_by(report_size);
        starts
            .map(|start| {
                let mut module = suite.module.to_owned();
                if has_small_modules {
                    module += &(start / report_size).to_string();
                }
                let end = count.min(start + report_size);
                let cases = (start..end)
                    .map(|index| self.case(suite, first_id + index, index))
                    .filter(|case| case.verdict != Absent)
                    .collect();
                Report {
                    suite,
                    module,
                    cases,
                }
            })
            .collect()
    }

    fn case(self, suite: &Suite, id: usize, index_in_suite: usize) -> Case {
        let verdicts = self.verdicts(id);
        let verdict = match self.side {
            Side::Baseline => verdicts.baseline,
            Side::Target if suite.module == BASELINE_ONLY => Absent,
            Side::Target => verdicts.target,
        };
        Case {
            id,
            index_in_suite,
            verdict,
            millis: if verdict == Skip { 1 } else { self.millis(id) },
            skip_number: skip_number(id, verdicts.baseline),
        }
    }

    fn verdicts(self, test_id: usize) -> Verdicts {
        if let Some(fixed) = pick(random(Draw::FixedVerdicts, test_id, 0), &FIXED_VERDICTS) {
            return fixed;
        }
        // Adding the id makes different tests draw again on different nights.
        let round = (self.night + test_id) / NIGHTS_PER_GAP;
        let gap = pick(random(Draw::Gap, test_id, round), &GAPS);
        Verdicts::new(Pass, gap.unwrap_or(Pass))
    }

    /// Returns a test's duration. Its usual one is from 2 ms to 6 s, and mostly short.
    /// Each night differs from that by up to a fifth.
    fn millis(self, test_id: usize) -> u32 {
        let (slowdown, jitter_draw) = match self.side {
            Side::Baseline => (1.0, Draw::BaselineJitter),
            Side::Target => (TARGET_SLOWDOWN, Draw::TargetJitter),
        };
        let usual = 2.0 * (8.0 * random(Draw::UsualDuration, test_id, 0).powi(2)).exp();
        let jitter = 0.8 + 0.4 * random(jitter_draw, test_id, self.night);
        (usual * slowdown * jitter).round() as u32
    }
}
