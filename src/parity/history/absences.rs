//! Finds the jobs and shards that a run lacks, as measured against its series' recent runs.

use std::collections::BTreeMap;

use crate::parity::display::plural;
use crate::parity::ingest::summary::describe_empty_shard;
use crate::parity::rules::renames::renamed_config;
use crate::parity::{Rules, Run, Slot};

/// How many complete runs show which jobs and shards are usual.
pub const RECENT_RUNS: usize = 3;
/// The other jobs have taken over an absent job's tests if they grew by as many, give or take this
/// percentage.
const MOVED_WITHIN_PERCENT: u64 = 10;

/// The number of tests of each of a config's jobs, by the job's name.
type JobSizes<'a> = BTreeMap<&'a str, u64>;

/// Describes each empty shard and lost job of the run. `recent` has the newest run first.
pub fn absences(run: &Run, recent: &[&Run], rules: &Rules) -> Vec<String> {
    let mut reasons = Vec::new();
    for shard in &run.summary.empty_shards {
        let is_compared = is_compared(run, &renamed_config(&shard.config, &rules.renames), rules);
        if is_compared && !is_usually_empty(shard, recent) {
            reasons.push(describe_empty_shard(shard));
        }
    }
    reasons.extend(lost_jobs(run, recent, rules));
    reasons
}

fn is_compared(run: &Run, config: &str, rules: &Rules) -> bool {
    match rules.configs(&run.platform) {
        Some(configs) => configs.iter().any(|compared| compared == config),
        None => true,
    }
}

/// Returns true if the shard was empty in the last of the recent runs, or in most of them.
fn is_usually_empty(shard: &Slot, recent: &[&Run]) -> bool {
    let was_empty = |run: &&Run| run.summary.empty_shards.contains(shard);
    let times_empty = recent.iter().copied().filter(was_empty).count();
    recent.first().is_some_and(was_empty) || times_empty * 2 > recent.len()
}

/// Describes each job that all recent runs had, and whose tests no other job has taken over.
fn lost_jobs(run: &Run, recent: &[&Run], rules: &Rules) -> Vec<String> {
    let Some((previous, earlier)) = recent.split_first() else {
        return Vec::new();
    };
    // Nearly every run has the jobs of the one before, which spares it the rest.
    if run.summary.job_names().eq(previous.summary.job_names()) {
        return Vec::new();
    }

    let jobs_now = jobs_by_config(run, rules);
    let jobs_earlier: Vec<_> = earlier
        .iter()
        .map(|run| jobs_by_config(run, rules))
        .collect();

    let mut reasons = Vec::new();
    for (config, before) in jobs_by_config(previous, rules) {
        // The loss of a whole config has a reason of its own.
        let Some(now) = jobs_now.get(&config) else {
            continue;
        };
        let is_usual = |job: &str| {
            jobs_earlier
                .iter()
                .all(|jobs| jobs.get(&config).is_some_and(|jobs| jobs.contains_key(job)))
        };
        let mut absent = before.clone();
        absent.retain(|job, _| !now.contains_key(job) && is_usual(job));

        if is_compared(run, &config, rules) && !have_tests_moved(&absent, &before, now) {
            for (job, tests) in absent {
                reasons.push(describe_lost_job(&config, job, tests));
            }
        }
    }
    reasons
}

/// Returns the run's jobs, by the name that each config has after renames.
fn jobs_by_config<'a>(run: &'a Run, rules: &Rules) -> BTreeMap<String, JobSizes<'a>> {
    let mut by_config = BTreeMap::<String, JobSizes<'a>>::new();
    for config in run.summary.configs.keys() {
        let jobs = by_config
            .entry(renamed_config(config, &rules.renames))
            .or_default();
        for (job, tests) in run.summary.job_sizes(config) {
            *jobs.entry(job).or_default() += tests;
        }
    }
    by_config
}

/// Returns true if the sizes show that the absent jobs were renamed, split or joined to others.
fn have_tests_moved(absent: &JobSizes<'_>, before: &JobSizes<'_>, now: &JobSizes<'_>) -> bool {
    let absent_tests: u64 = absent.values().sum();

    let mut new_jobs = 0;
    let mut tests_of_new_jobs = 0;
    let mut growth_of_old_jobs = 0;
    for (job, &tests) in now {
        if let Some(&tests_before) = before.get(job) {
            growth_of_old_jobs += tests.saturating_sub(tests_before);
        } else {
            new_jobs += 1;
            tests_of_new_jobs += tests;
        }
    }

    // A renamed job may lose some tests on the same day, as any job may.
    let are_renamed = new_jobs >= absent.len() && tests_of_new_jobs * 2 > absent_tests;
    let are_in_new_jobs = tests_of_new_jobs >= absent_tests;
    // Growth by any other number is more likely to be new tests.
    let difference = (tests_of_new_jobs + growth_of_old_jobs).abs_diff(absent_tests);
    let are_in_old_jobs = difference * 100 <= absent_tests * MOVED_WITHIN_PERCENT;
    are_renamed || are_in_new_jobs || are_in_old_jobs
}

fn describe_lost_job(config: &str, job: &str, tests: u64) -> String {
    let job = if job.is_empty() {
        "the unnamed job".to_owned()
    } else {
        format!("job {job}")
    };
    let tests = plural(tests, "test");
    format!("{job} of config {config} has not arrived; in the last complete run it had {tests}")
}
