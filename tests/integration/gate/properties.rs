//! No way of hiding, splitting or reordering a target's results turns a gate green.

use std::collections::BTreeSet;

use rand::prelude::*;

use crate::nights::{CUDA, LONG_AGO, ROCM};
use crate::support::{Project, junit};

const SEEDS: u64 = 14;
const TESTS: u32 = 6;
const JUDGED_DAY: u32 = 5;

const PASS: &str = "pass";
const FAIL: &str = "fail: wrong result";
const SKIP: &str = "skip: not ported";
const XFAIL: &str = "xfail: not ported";

/// One upload of the target.
#[derive(Clone, Debug)]
struct Job {
    python: &'static str,
    name: String,
    /// Each test's number and verdict. A test may have several results.
    results: Vec<(u32, &'static str)>,
}

/// Everything but the target's results of the judged commit.
#[derive(Debug)]
struct History {
    rules: String,
    /// The target's jobs in each night on the default branch.
    nights: Vec<Vec<Job>>,
    pythons: &'static [&'static str],
    /// How many tests the baseline passes at the judged commit.
    tests: u32,
    /// The query text that says where the judged commit is.
    place: &'static str,
    demands: &'static str,
}

#[derive(Clone, Copy, Debug)]
enum Change {
    Skip,
    Drop,
    Split,
    Reorder,
    Withhold,
}

impl History {
    fn random(random: &mut StdRng) -> Self {
        // Only two nights show that a second series is to be expected.
        let night_count = *[0, 1, 2, 2].choose(random).unwrap();
        let pythons: &[_] = if night_count == 2 && random.random() {
            &["3.10", "3.12"]
        } else {
            &["3.10"]
        };
        let mut nights = Vec::new();
        for _ in 0..night_count {
            nights.push(random_jobs(pythons, TESTS, random));
        }

        let has_new_test = random.random_bool(0.3);
        let places = ["", "&pull_request=7", "&branch=fix"];
        let demands = [
            "",
            "",
            "&strict=true",
            "&allow_unexplained=true&min_parity=80",
        ];
        Self {
            rules: random_rules(has_new_test, random),
            nights,
            pythons,
            tests: TESTS + u32::from(has_new_test),
            place: places.choose(random).unwrap(),
            demands: demands.choose(random).unwrap(),
        }
    }

    /// Uploads the history and then these jobs to a new project, and returns the gate's verdict.
    fn verdict_on(&self, jobs: &[Job]) -> String {
        let project = Project::new();
        project.set_rules(&self.rules);
        for (day, night) in (1..).zip(&self.nights) {
            upload_commit(&project, day, "", TESTS, night);
        }
        upload_commit(&project, JUDGED_DAY, self.place, self.tests, jobs);

        let query = format!("platform={ROCM}&commit=c{JUDGED_DAY}{}", self.demands);
        let gate = project.get(&format!("/gate?{query}"));
        gate["verdict"].as_str().unwrap().to_owned()
    }
}

fn random_rules(has_new_test: bool, random: &mut StdRng) -> String {
    let mut selectors = vec![
        "name = 't0'".to_owned(),
        format!("status = 'failed'\nexpires = {LONG_AGO}"),
        "message = 'wrong'".to_owned(),
    ];
    // These rules are meant to excuse a new test that is skipped or absent.
    if !has_new_test {
        selectors.push("message = 'not ported'".to_owned());
        selectors.push("status = ['skipped', 'missed']".to_owned());
    }

    let mut rules = String::new();
    for selector in selectors {
        if random.random() {
            rules += &format!("[[known]]\n{selector}\nreason = 'Known'\n");
        }
    }
    rules
}

/// Returns a job for each series, in which a few tests fail. Some of those also pass.
fn random_jobs(pythons: &[&'static str], tests: u32, random: &mut StdRng) -> Vec<Job> {
    let mut jobs = Vec::new();
    for &python in pythons {
        let mut results = Vec::new();
        for test in 0..tests {
            match random.random_range(0..12) {
                0 => results.push((test, FAIL)),
                1 => results.extend([(test, PASS), (test, FAIL)]),
                _ => results.push((test, PASS)),
            }
        }
        jobs.push(Job {
            python,
            name: "all".into(),
            results,
        });
    }
    jobs
}

fn upload_commit(project: &Project<'_>, day: u32, place: &str, tests: u32, jobs: &[Job]) {
    let passes = (0..tests).map(|test| (test, PASS));
    project.upload(CUDA, day, place, report(passes));
    for job in jobs {
        if !job.results.is_empty() {
            let more = format!("{place}&label=python={}&job={}", job.python, job.name);
            project.upload(ROCM, day, &more, report(job.results.iter().copied()));
        }
    }
}

fn report(results: impl Iterator<Item = (u32, &'static str)>) -> Vec<u8> {
    junit(results.map(|(test, verdict)| (format!("t{test}"), verdict)))
}

impl Change {
    const ALL: [Self; 5] = [
        Self::Skip,
        Self::Drop,
        Self::Split,
        Self::Reorder,
        Self::Withhold,
    ];

    /// Returns the jobs that are uploaded in place of this one. Each change aims at the failures.
    fn apply(self, mut job: Job, random: &mut StdRng) -> Vec<Job> {
        let failures = job.results.iter().filter(|(_, verdict)| *verdict == FAIL);
        let failing: BTreeSet<_> = failures.map(|(test, _)| *test).collect();

        match self {
            Self::Skip => {
                let skip = *[SKIP, XFAIL].choose(random).unwrap();
                for (test, verdict) in &mut job.results {
                    if failing.contains(test) {
                        *verdict = skip;
                    }
                }
            }
            Self::Drop => job.results.retain(|(test, _)| !failing.contains(test)),
            Self::Split => {
                let mut second = job.clone();
                second.name = "second".into();
                (job.results, second.results) = job
                    .results
                    .iter()
                    .partition(|(_, verdict)| *verdict == FAIL || random.random_bool(0.3));
                return vec![job, second];
            }
            Self::Reorder => job.results.reverse(),
            Self::Withhold if failing.is_empty() => {}
            Self::Withhold => return Vec::new(),
        }
        vec![job]
    }
}

#[test]
fn no_change_to_a_targets_results_turns_the_gate_green() {
    let mut verdicts = BTreeSet::new();
    for seed in 0..SEEDS {
        let random = &mut StdRng::seed_from_u64(seed);
        let history = History::random(random);
        let jobs = random_jobs(history.pythons, history.tests, random);
        let verdict = history.verdict_on(&jobs);
        verdicts.insert(verdict.clone());
        if verdict == "passed" {
            continue;
        }

        for change in Change::ALL {
            let mut changed = Vec::new();
            for job in &jobs {
                changed.extend(change.apply(job.clone(), random));
            }
            changed.shuffle(random);
            assert_ne!(
                history.verdict_on(&changed),
                "passed",
                "seed {seed}, {change:?}\n{history:?}\n{jobs:?}\n{changed:?}"
            );
        }
    }
    assert_eq!(verdicts.len(), 3, "the seeds give only {verdicts:?}");
}
