//! A run's counts, times and missing pieces.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use itertools::Itertools;

use super::empty_shards::empty_shards;
use super::missing::{AbsentShards, Missing};
use super::part::{UNNAMED_FILE, file_hashes, has_file, in_any_attempt};
use crate::parity::display::thousands;
use crate::parity::{
    BrokenFile, Catalog, Counts, Elapsed, PartInfo, Results, Role, Shard, Slot, TargetShards,
    TestId,
};

/// How many broken files, or Bazel targets, a summary names.
const MAX_NAMED: usize = 20;
/// A run that skips all its tests is incomplete if it has more than this many. A small suite may
/// really be all skipped.
const MAX_ALL_SKIPPED: u32 = 50;

/// What is known about a run without decoding its results.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunSummary {
    pub configs: BTreeMap<String, Counts>,
    /// Summed test time, per config.
    pub millis: BTreeMap<String, u64>,
    pub wall_millis: Option<u64>,
    /// Why the run is incomplete, judged by its own files alone.
    pub missing: Vec<Missing>,
    /// The shards that brought no tests of their own. History shows whether that is usual.
    pub empty_shards: BTreeSet<Slot>,
    /// The jobs that have tests, sorted. It is empty if no upload named its job.
    pub jobs: Vec<JobSize>,
}

/// How many tests one job reported for one config.
#[derive(Clone, Debug, PartialEq)]
pub struct JobSize {
    pub config: String,
    pub job: String,
    pub tests: u64,
}

#[derive(Clone, Default)]
struct GroupTotals {
    counts: Counts,
    millis: u64,
}

impl RunSummary {
    pub fn of(results: &Results, catalog: &Catalog) -> Self {
        // Adding up by group first spares a look-up of the config for each test.
        let mut by_group = vec![GroupTotals::default(); catalog.groups().len()];
        results.present().for_each(|(test, outcome)| {
            let totals = &mut by_group[catalog.group_of(test) as usize];
            totals.counts.add(outcome);
            totals.millis += u64::from(outcome.millis);
        });

        let mut configs = BTreeMap::<String, Counts>::new();
        let mut millis = BTreeMap::<String, u64>::new();
        for (group, totals) in catalog.groups().iter().zip(by_group) {
            if totals.counts.tests() > 0 {
                *configs.entry(group.config.clone()).or_default() += totals.counts;
                *millis.entry(group.config.clone()).or_default() += totals.millis;
            }
        }

        let parts = results.parts();
        let mut missing = absent_shards(parts);
        missing.extend(absent_bazel_shards(parts));
        missing.extend(broken_files(parts));
        if configs.is_empty() {
            missing.push(Missing::NoTests);
        }

        Self {
            configs,
            millis,
            wall_millis: wall_millis(results),
            missing,
            empty_shards: empty_shards(results),
            jobs: named_job_sizes(parts),
        }
    }

    /// Returns the config and the name of each of [`Self::jobs`].
    pub fn job_names(&self) -> impl Iterator<Item = (&str, &str)> {
        let jobs = self.jobs.iter();
        jobs.map(|size| (size.config.as_str(), size.job.as_str()))
    }

    /// Returns the name and the number of tests of each of a config's jobs.
    pub fn job_sizes(&self, config: &str) -> Vec<(&str, u64)> {
        if self.jobs.is_empty() {
            let tests = self.configs.get(config).map_or(0, Counts::tests);
            return vec![("", tests.into())];
        }
        self.jobs
            .iter()
            .filter(|size| size.config == config)
            .map(|size| (size.job.as_str(), size.tests))
            .collect()
    }

    /// Returns true if nothing is missing that was not already missing when the run was accepted.
    pub fn keeps_acceptance_of(&self, accepted: &Self) -> bool {
        self.missing
            .iter()
            .all(|missing| missing.is_covered_by(&accepted.missing))
    }

    pub fn missing_as_text(&self) -> Vec<String> {
        let mut reasons = self.missing.iter().map(Missing::to_string).collect_vec();
        if !self.configs.is_empty() {
            reasons.extend(self.empty_shards.iter().map(describe_empty_shard));
        }
        reasons
    }

    /// Returns the reasons why the run is incomplete, where there is no history to compare it with.
    pub fn incomplete_because(&self, role: Role, is_partial: bool) -> Vec<String> {
        let faults = self.faults(role, is_partial);
        // A chosen subset may well leave a shard without tests.
        if !faults.is_empty() || is_partial {
            return faults;
        }
        self.empty_shards.iter().map(describe_empty_shard).collect()
    }

    /// Returns the reasons why the run is incomplete, whatever earlier runs were like.
    pub fn faults(&self, role: Role, is_partial: bool) -> Vec<String> {
        if !self.missing.is_empty() || is_partial {
            return self.missing.iter().map(Missing::to_string).collect();
        }

        let counts = self.counts();
        if counts.skipped == counts.tests() && counts.skipped > MAX_ALL_SKIPPED {
            let skipped = thousands(counts.skipped);
            return vec![format!("nothing ran: all {skipped} tests were skipped")];
        }
        if role == Role::Baseline && counts.passed == 0 {
            return vec!["no test passes, so it cannot be a baseline".into()];
        }
        Vec::new()
    }

    /// Returns the counts of all configs together.
    pub fn counts(&self) -> Counts {
        self.configs.values().copied().sum()
    }

    /// Returns the summed time of all tests.
    pub fn seconds(&self) -> f64 {
        self.millis.values().sum::<u64>() as f64 / 1000.0
    }

    pub fn wall_seconds(&self) -> Option<f64> {
        self.wall_millis.map(|millis| millis as f64 / 1000.0)
    }
}

pub fn describe_empty_shard(slot: &Slot) -> String {
    format!("config {slot} is empty, or is a copy of another shard")
}

/// Returns the size of each job that has tests, or nothing if no job has a name.
fn named_job_sizes(parts: &[PartInfo]) -> Vec<JobSize> {
    if parts.iter().all(|part| part.key.slot.job.is_empty()) {
        return Vec::new();
    }

    let mut tests_by_job = BTreeMap::<Job<'_>, u64>::new();
    for part in timed_parts(parts).into_values().flatten() {
        *tests_by_job.entry(Job::of(part)).or_default() += u64::from(part.findings.tests);
    }
    tests_by_job
        .into_iter()
        .filter(|(_, tests)| *tests > 0)
        .map(|(job, tests)| JobSize {
            config: job.config.into(),
            job: job.name.into(),
            tests,
        })
        .collect()
}

/// A slot without its shard.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Job<'a> {
    config: &'a str,
    name: &'a str,
}

impl<'a> Job<'a> {
    fn of(part: &'a PartInfo) -> Self {
        Self {
            config: &part.key.slot.config,
            name: &part.key.slot.job,
        }
    }
}

/// Returns, for each sharded job, the numbers of shards that its newest attempt declares.
fn declared_totals(parts: &[PartInfo]) -> BTreeMap<Job<'_>, BTreeSet<u16>> {
    let parts_by_job = parts
        .iter()
        .filter(|part| part.key.slot.shard.is_some())
        .into_group_map_by(|&part| Job::of(part));

    let mut totals = BTreeMap::new();
    for (job, parts) in parts_by_job {
        let newest = parts.iter().max_set_by_key(|part| part.key.attempt.number);
        let shards = newest.iter().filter_map(|part| part.key.slot.shard);
        totals.insert(job, shards.map(|shard| shard.total).collect());
    }
    totals
}

fn all_shards(total: u16) -> impl Iterator<Item = Shard> {
    (1..=total).map(move |index| Shard { index, total })
}

/// Returns the parts, without those from before a change in their job's number of shards.
pub(super) fn current_parts(parts: &[PartInfo]) -> impl Iterator<Item = &PartInfo> {
    let totals = declared_totals(parts);
    parts.iter().filter(move |&part| match part.key.slot.shard {
        Some(shard) => totals[&Job::of(part)].contains(&shard.total),
        None => true,
    })
}

/// Returns, for each job, the shards that were declared and have not arrived in any attempt.
fn absent_shards(parts: &[PartInfo]) -> Vec<Missing> {
    let arrived: BTreeSet<_> = parts
        .iter()
        .map(|part| (Job::of(part), part.key.slot.shard))
        .collect();

    let mut missing = Vec::new();
    for (job, totals) in declared_totals(parts) {
        let absent = totals
            .into_iter()
            .flat_map(all_shards)
            .filter(|&shard| !arrived.contains(&(job, Some(shard))))
            .collect_vec();
        if !absent.is_empty() {
            missing.push(Missing::Shards(AbsentShards {
                config: job.config.into(),
                job: job.name.into(),
                target: None,
                absent,
            }));
        }
    }
    missing
}

/// Returns, for each Bazel target, the shards that no part has. They may be split across jobs.
fn absent_bazel_shards(parts: &[PartInfo]) -> Vec<Missing> {
    let mut by_target = BTreeMap::<_, Vec<&TargetShards>>::new();
    for part in parts {
        for shards in &part.findings.bazel_shards {
            let key = (&part.key.slot.config, &shards.target);
            by_target.entry(key).or_default().push(shards);
        }
    }

    let mut missing = Vec::new();
    for ((config, target), arrived) in by_target {
        let absent = absent_shards_of_target(&arrived);
        if !absent.is_empty() {
            missing.push(Missing::Shards(AbsentShards {
                config: config.clone(),
                job: String::new(),
                target: Some(target.clone()),
                absent,
            }));
        }
        if missing.len() == MAX_NAMED {
            break;
        }
    }
    missing
}

/// Returns the absent shards of one Bazel target.
///
/// An output tree may keep folders from an older number of shards. So where there are several
/// totals, the one with the fewest absent shards counts.
fn absent_shards_of_target(arrived: &[&TargetShards]) -> Vec<Shard> {
    let has_arrived = |shard: &Shard| {
        arrived
            .iter()
            .any(|shards| shards.total == shard.total && shards.has(shard.index))
    };
    let totals: BTreeSet<u16> = arrived.iter().map(|shards| shards.total).collect();
    totals
        .into_iter()
        .map(|total| {
            all_shards(total)
                .filter(|shard| !has_arrived(shard))
                .collect_vec()
        })
        .min_by_key(Vec::len)
        .unwrap_or_default()
}

/// Returns the broken files that no other part makes up for.
fn broken_files(parts: &[PartInfo]) -> Vec<Missing> {
    let mut files = BTreeSet::new();
    for part in current_parts(parts) {
        for file in &part.findings.broken {
            let is_replaced = parts.iter().any(|other| replaces(other, part, file));
            if !is_replaced {
                files.insert(Missing::File {
                    file: file.clone(),
                    slot: part.key.slot.clone(),
                });
            }
        }
    }

    let not_named = files.len().saturating_sub(MAX_NAMED);
    let mut missing = files.into_iter().take(MAX_NAMED).collect_vec();
    if not_named > 0 {
        missing.push(Missing::MoreFiles(not_named));
    }
    missing
}

/// Returns true if `candidate` makes up for the broken `file` of `part`, whichever arrived first.
fn replaces(candidate: &PartInfo, part: &PartInfo, file: &BrokenFile) -> bool {
    if std::ptr::eq(candidate, part)
        || candidate.key.slot != part.key.slot
        || candidate.key.attempt < part.key.attempt
    {
        return false;
    }
    if has_readable_file(candidate, &file.path) {
        return true;
    }

    // Without the file itself, only a part that has tests and no broken files can replace it.
    let findings = &candidate.findings;
    if !findings.broken.is_empty() || findings.tests == 0 {
        return false;
    }
    let is_later_attempt = candidate.key.attempt > part.key.attempt;
    if is_later_attempt && has_file(&in_any_attempt(&file.path), &findings.files) {
        return true;
    }

    // A rerun may hold only the failures.
    let has_as_many_tests = findings.tests >= part.findings.tests;
    has_as_many_tests && is_same_work(candidate, part, file)
}

fn has_readable_file(part: &PartInfo, path: &str) -> bool {
    let broken_files = part.findings.broken.iter();
    let broken_hashes = broken_files
        .flat_map(|broken| file_hashes(&broken.path))
        .collect();
    has_file(path, &part.findings.files) && !has_file(path, &broken_hashes)
}

/// Returns true if `candidate`, a part of the same slot, surely repeats the work that wrote `file`.
fn is_same_work(candidate: &PartInfo, part: &PartInfo, file: &BrokenFile) -> bool {
    let slot = &part.key.slot;
    if slot.shard.is_some() {
        return true;
    }
    let is_later_attempt = candidate.key.attempt > part.key.attempt;
    if is_later_attempt && file.path == UNNAMED_FILE {
        return true;
    }
    // The legs of a CI matrix share a job's name, so files with other names may be other work.
    let has_named_files = !candidate.findings.files.is_empty();
    !has_named_files && (is_later_attempt || !slot.job.is_empty())
}

/// Returns each slot's parts in the attempt that gives the slot's time.
///
/// That is the latest of the attempts with the most tests. An attempt that reran only the failures
/// says nothing about how long the slot takes.
pub fn timed_parts(parts: &[PartInfo]) -> BTreeMap<&Slot, Vec<&PartInfo>> {
    let attempts = current_parts(parts)
        .into_group_map_by(|&part| (&part.key.slot, part.key.attempt.number))
        .into_iter()
        .sorted_by_key(|((_, number), parts)| (tests_in(parts), *number));

    // The attempts are sorted so that a slot's best comes last, and overwrites its others.
    let mut timed = BTreeMap::new();
    for ((slot, _), parts) in attempts {
        timed.insert(slot, parts);
    }
    timed
}

fn tests_in(parts: &[&PartInfo]) -> u64 {
    parts
        .iter()
        .map(|part| u64::from(part.findings.tests))
        .sum()
}

/// A file or a part, with what it says about its time.
pub struct TimedSession {
    pub elapsed: Elapsed,
    pub tests: u32,
    /// True if every test that it ran failed in another session.
    pub is_rerun: bool,
}

/// Returns the time of the session that ran all the tests, where others only reran its failures.
pub fn elapsed_before_reruns(sessions: &[TimedSession], all_tests: u64) -> Option<Elapsed> {
    let (reruns, first_tries): (Vec<_>, Vec<_>) =
        sessions.iter().partition(|session| session.is_rerun);
    let one_ran_all = first_tries
        .iter()
        .any(|session| u64::from(session.tests) >= all_tests);
    if reruns.is_empty() || !one_ran_all {
        return None;
    }

    let times = first_tries.iter().map(|session| session.elapsed);
    let elapsed = times.fold(Elapsed::NothingRan, Elapsed::merge);
    elapsed.millis().is_some().then_some(elapsed)
}

/// Returns how long each slot took. That is unknown if no single attempt ran all its tests.
pub fn elapsed_by_slot<Id: TestId>(results: &Results<Id>) -> BTreeMap<&Slot, Elapsed> {
    let parts = results.parts();
    let reruns: HashSet<_> = results.reruns().map(std::ptr::from_ref).collect();

    // A single attempt has run every test, so counting is needed only if there are several tries.
    let mut tests_by_slot = BTreeMap::<&Slot, u64>::new();
    let has_one_attempt = parts.iter().map(|part| part.key.attempt.number).all_equal();
    if !has_one_attempt || !reruns.is_empty() {
        for (test, _) in results.present() {
            if let Some(part) = results.origin(test) {
                *tests_by_slot.entry(&part.key.slot).or_default() += 1;
            }
        }
    }

    let mut elapsed_by_slot = BTreeMap::new();
    for (slot, parts) in timed_parts(parts) {
        let tests_of_all_attempts = tests_by_slot.get(slot).copied().unwrap_or_default();
        let sessions = parts.iter().map(|&part| TimedSession {
            elapsed: part.findings.elapsed,
            tests: part.findings.tests,
            is_rerun: reruns.contains(&std::ptr::from_ref(part)),
        });
        let before_reruns = elapsed_before_reruns(&sessions.collect_vec(), tests_of_all_attempts);
        let elapsed = if tests_of_all_attempts > tests_in(&parts) {
            Elapsed::Unknown
        } else if let Some(elapsed) = before_reruns {
            elapsed
        } else {
            let times = parts.iter().map(|part| part.findings.elapsed);
            times.fold(Elapsed::NothingRan, Elapsed::merge)
        };
        elapsed_by_slot.insert(slot, elapsed);
    }
    elapsed_by_slot
}

/// Returns how long the whole run took, if that is known.
fn wall_millis(results: &Results) -> Option<u64> {
    let mut slots = elapsed_by_slot(results);
    slots.retain(|_, elapsed| *elapsed != Elapsed::NothingRan);

    // Jobs without a shard number may or may not have overlapped.
    if slots.len() > 1 && slots.keys().any(|slot| slot.shard.is_none()) {
        return None;
    }

    // Shards run side by side, so the longest counts.
    let times: Option<Vec<u64>> = slots.into_values().map(Elapsed::millis).collect();
    times?.into_iter().max()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parity::{Attempt, Findings, Merger, PartKey};

    fn part(job: &str, shard: Option<&str>, attempt: i64) -> PartInfo {
        let slot = Slot {
            config: "default".into(),
            job: job.into(),
            shard: shard.map(|text| text.parse().unwrap()),
        };
        let findings = Findings {
            tests: 10,
            ..Findings::default()
        };
        PartInfo {
            key: PartKey {
                slot,
                attempt: Attempt {
                    number: attempt,
                    round: 0,
                },
            },
            findings,
        }
    }

    fn as_text(missing: Vec<Missing>) -> Vec<String> {
        RunSummary {
            missing,
            ..RunSummary::default()
        }
        .missing_as_text()
    }

    fn broken(mut part: PartInfo) -> PartInfo {
        part.findings.broken.insert(BrokenFile {
            path: "out/b.xml".into(),
            problem: "is cut off".into(),
        });
        part
    }

    #[test]
    fn shards_are_counted_per_job_and_across_attempts() {
        let parts = [
            part("", Some("1/2"), 1),
            part("", Some("2/2"), 2),
            part("4gpu", Some("2/3"), 1),
        ];
        assert_eq!(
            as_text(absent_shards(&parts)),
            ["shards 1/3, 3/3 of config default, job 4gpu have not arrived"]
        );
    }

    #[test]
    fn after_resharding_the_newest_total_counts() {
        let mut parts = vec![broken(part("", Some("1/8"), 1)), part("", Some("1/2"), 2)];
        assert_eq!(
            as_text(absent_shards(&parts)),
            ["shard 2/2 of config default has not arrived"]
        );
        parts.push(part("", Some("2/2"), 2));
        assert!(absent_shards(&parts).is_empty() && broken_files(&parts).is_empty());
    }

    #[test]
    fn only_the_same_work_replaces_a_broken_file() {
        let unnamed = broken(part("", None, 1));
        assert_eq!(
            as_text(broken_files(&[unnamed.clone(), part("", None, 1)])),
            ["out/b.xml (default) is cut off"]
        );
        assert!(broken_files(&[unnamed.clone(), part("", None, 2)]).is_empty());
        for (path, replaces) in [
            ("b.xml", true),
            ("ci/out/b.xml", true),
            ("other/b.xml", false),
            ("out/c.xml", false),
        ] {
            let mut readable = part("", None, 1);
            readable.findings.files.extend(file_hashes(path));
            assert_eq!(
                broken_files(&[readable, unnamed.clone()]).is_empty(),
                replaces,
                "{path}"
            );
        }
        for attempt in [1, 2] {
            let mut other_leg = part("unit", None, attempt);
            other_leg.findings.files.extend(file_hashes("out/c.xml"));
            assert_eq!(
                broken_files(&[broken(part("unit", None, 1)), other_leg]).len(),
                1
            );
        }
        let mut only_failures = part("", Some("1/2"), 2);
        only_failures.findings.tests = 2;
        assert_eq!(
            broken_files(&[broken(part("", Some("1/2"), 1)), only_failures]).len(),
            1
        );
        let shard = broken(part("", Some("1/2"), 2));
        assert!(broken_files(&[shard.clone(), part("", Some("1/2"), 2)]).is_empty());
        assert_eq!(
            broken_files(&[shard, part("", Some("1/2"), 1), part("", Some("2/2"), 3)]).len(),
            1
        );
    }

    #[test]
    fn elapsed_time_is_the_longest_shard_and_never_a_guess() {
        let timed = |mut part: PartInfo, millis| {
            part.findings.elapsed = Elapsed::Stated(millis);
            part
        };
        let wall_millis = |parts: &[PartInfo]| wall_millis(&Merger::new(parts.to_vec()).finish());
        assert_eq!(
            wall_millis(&[
                timed(part("", Some("1/2"), 1), 5),
                timed(part("", Some("2/2"), 1), 9)
            ]),
            Some(9)
        );
        assert_eq!(
            wall_millis(&[timed(part("a", None, 1), 5), timed(part("b", None, 1), 9)]),
            None
        );
    }
}
