//! A run's counts, times and missing pieces.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::missing::Missing;
use super::part::{UNNAMED_FILE, file_hashes, has_file, in_any_attempt};
use crate::parity::display::thousands;
use crate::parity::{
    BrokenFile, Catalog, Counts, Elapsed, PartInfo, Results, Role, Shard, Slot, TargetShards,
    TestId,
};

/// How many broken files, or Bazel targets, a summary names.
const NAMED: usize = 20;
/// A small suite may really be all skipped.
const MOST_SKIPPED_ALONE: u32 = 50;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunSummary {
    pub configs: BTreeMap<String, Counts>,
    /// Summed test time, per config.
    pub millis: BTreeMap<String, u64>,
    pub wall_millis: Option<u64>,
    /// Why the run is incomplete, judged by its own files alone.
    pub missing: Vec<Missing>,
}

impl RunSummary {
    pub fn of(results: &Results, catalog: &Catalog) -> Self {
        let mut by_group = vec![(Counts::default(), 0); catalog.groups().len()];
        results.present().for_each(|(test, outcome)| {
            let (counts, millis) = &mut by_group[catalog.group_of(test) as usize];
            counts.add(outcome);
            *millis += u64::from(outcome.millis);
        });
        let parts = results.parts();
        let mut summary = Self {
            wall_millis: wall_millis(results),
            ..Self::default()
        };
        for (group, (counts, millis)) in catalog
            .groups()
            .iter()
            .zip(by_group)
            .filter(|(_, (n, _))| n.tests() > 0)
        {
            *summary.configs.entry(group.config.clone()).or_default() += counts;
            *summary.millis.entry(group.config.clone()).or_default() += millis;
        }
        summary.missing = [
            absent_shards(parts),
            absent_bazel_shards(parts),
            broken_files(parts),
        ]
        .concat();
        if summary.configs.is_empty() {
            summary.missing.push(Missing::NoTests);
        }
        summary
    }

    /// An acceptance ends if a later upload shows something else missing.
    pub fn keeps_acceptance_of(&self, accepted: &Self) -> bool {
        self.missing
            .iter()
            .all(|missing| missing.is_covered_by(&accepted.missing))
    }

    pub fn missing_as_text(&self) -> Vec<String> {
        self.missing.iter().map(Missing::to_string).collect()
    }

    /// Why the run is incomplete, whatever came before it.
    pub fn incomplete_because(&self, role: Role, is_partial: bool) -> Vec<String> {
        let counts = self.counts();
        if !self.missing.is_empty() || is_partial {
            self.missing_as_text()
        } else if counts.skipped == counts.tests() && counts.skipped > MOST_SKIPPED_ALONE {
            vec![format!(
                "nothing ran: all {} tests were skipped",
                thousands(counts.skipped)
            )]
        } else if role == Role::Baseline && counts.passed == 0 {
            vec!["no test passes, so it cannot be a baseline".into()]
        } else {
            Vec::new()
        }
    }

    pub fn counts(&self) -> Counts {
        self.configs.values().copied().sum()
    }

    pub fn seconds(&self) -> f64 {
        self.millis.values().sum::<u64>() as f64 / 1000.0
    }

    pub fn wall_seconds(&self) -> Option<f64> {
        self.wall_millis.map(|millis| millis as f64 / 1000.0)
    }
}

/// For each config and job, the numbers of shards that its newest attempt declares.
fn declared_totals(parts: &[PartInfo]) -> BTreeMap<(&str, &str), BTreeSet<u16>> {
    let sharded = parts.iter().filter_map(|part| {
        let slot = &part.key.slot;
        Some((
            (slot.config.as_str(), slot.job.as_str()),
            (part.key.attempt.number, slot.shard?.total),
        ))
    });
    let by_job = sharded.into_group_map().into_iter();
    by_job
        .map(|(job, totals)| (job, of_latest_attempt(totals).collect()))
        .collect()
}

fn of_latest_attempt<A: Ord + Copy, T>(values: Vec<(A, T)>) -> impl Iterator<Item = T> {
    values
        .into_iter()
        .max_set_by_key(|(attempt, _)| *attempt)
        .into_iter()
        .map(|(_, value)| value)
}

fn all_shards(total: u16) -> impl Iterator<Item = Shard> {
    (1..=total).map(move |index| Shard { index, total })
}

/// Leaves out parts from before a change in the number of shards.
fn current_parts(parts: &[PartInfo]) -> impl Iterator<Item = &PartInfo> {
    let totals = declared_totals(parts);
    parts.iter().filter(move |part| {
        let Slot { config, job, shard } = &part.key.slot;
        shard.is_none_or(|shard| totals[&(config.as_str(), job.as_str())].contains(&shard.total))
    })
}

fn absent_shards(parts: &[PartInfo]) -> Vec<Missing> {
    let slots = parts.iter().map(|part| &part.key.slot);
    let arrived: BTreeSet<_> = slots
        .map(|slot| (slot.config.as_str(), slot.job.as_str(), slot.shard))
        .collect();
    let mut missing = Vec::new();
    for ((config, job), totals) in declared_totals(parts) {
        let declared = totals.into_iter().flat_map(all_shards);
        let absent = declared
            .filter(|&shard| !arrived.contains(&(config, job, Some(shard))))
            .collect_vec();
        if !absent.is_empty() {
            missing.push(Missing::Shards {
                config: config.into(),
                job: job.into(),
                target: None,
                absent,
            });
        }
    }
    missing
}

/// A target's shards may be split across jobs, and an output tree may keep folders from an older shard count.
fn absent_bazel_shards(parts: &[PartInfo]) -> Vec<Missing> {
    let mut targets = BTreeMap::<_, BTreeMap<u16, Vec<_>>>::new();
    for (part, shards) in parts.iter().flat_map(|part| {
        part.findings
            .bazel_shards
            .iter()
            .map(move |one| (part, one))
    }) {
        let by_total = targets
            .entry((&part.key.slot.config, &shards.target))
            .or_default();
        by_total.entry(shards.total).or_default().push(shards);
    }
    let missing =
        |((config, target), by_total): ((&String, &String), BTreeMap<u16, Vec<&TargetShards>>)| {
            let absent = |(total, arrived): (u16, Vec<&TargetShards>)| -> Vec<_> {
                all_shards(total)
                    .filter(|shard| !arrived.iter().any(|one| one.has(shard.index)))
                    .collect()
            };
            let absent = by_total
                .into_iter()
                .map(absent)
                .min_by_key(Vec::len)
                .filter(|absent| !absent.is_empty())?;
            Some(Missing::Shards {
                config: config.clone(),
                job: String::new(),
                target: Some(target.clone()),
                absent,
            })
        };
    targets
        .into_iter()
        .filter_map(missing)
        .take(NAMED)
        .collect()
}

fn broken_files(parts: &[PartInfo]) -> Vec<Missing> {
    let mut missing = BTreeSet::new();
    for part in current_parts(parts) {
        for file in part
            .findings
            .broken
            .iter()
            .filter(|file| !parts.iter().any(|other| replaces(other, part, file)))
        {
            missing.insert(Missing::File {
                file: file.clone(),
                slot: part.key.slot.clone(),
            });
        }
    }
    let more = missing.len().saturating_sub(NAMED);
    let more = (more > 0).then_some(Missing::MoreFiles(more));
    missing.into_iter().take(NAMED).chain(more).collect()
}

/// True if `other` makes up for the broken `file` of `part`. The order of arrival plays no role.
fn replaces(other: &PartInfo, part: &PartInfo, file: &BrokenFile) -> bool {
    if other.key.slot != part.key.slot
        || other.key.attempt < part.key.attempt
        || std::ptr::eq(other, part)
    {
        return false;
    }
    let is_clean = other.findings.broken.is_empty() && other.findings.tests > 0;
    let ran_again = other.key.attempt > part.key.attempt;
    // The legs of a matrix share a job's name, and a rerun may hold only the failures, so named files must match.
    let is_named_work = ran_again || !part.key.slot.job.is_empty();
    let is_same_work =
        part.key.slot.shard.is_some() || is_named_work && other.findings.files.is_empty();
    let was_sent_again = is_clean && is_same_work && other.findings.tests >= part.findings.tests;
    let broken_again = other
        .findings
        .broken
        .iter()
        .flat_map(|broken| file_hashes(&broken.path))
        .collect();
    let has_the_file =
        has_file(&file.path, &other.findings.files) && !has_file(&file.path, &broken_again);
    let has_its_successor =
        is_clean && ran_again && has_file(&in_any_attempt(&file.path), &other.findings.files);
    // Without the file's name, only a later attempt can tell that it is meant.
    let is_nameless = is_clean
        && ran_again
        && file.path == UNNAMED_FILE
        && other.findings.tests >= part.findings.tests;
    has_the_file || has_its_successor || was_sent_again || is_nameless
}

/// Each slot's parts in the attempt that times it: the latest of those with the most tests. An attempt that reran only
/// the failures says nothing about how long the slot takes.
pub fn timed_parts(parts: &[PartInfo]) -> BTreeMap<&Slot, Vec<&PartInfo>> {
    let attempts =
        current_parts(parts).into_group_map_by(|&part| (&part.key.slot, part.key.attempt.number));
    let attempts = attempts
        .into_iter()
        .sorted_by_key(|((_, number), parts)| (tests_in(parts), *number));
    attempts.map(|((slot, _), parts)| (slot, parts)).collect()
}

fn tests_in(parts: &[&PartInfo]) -> u64 {
    parts
        .iter()
        .map(|part| u64::from(part.findings.tests))
        .sum()
}

/// Unknown for a slot whose tests no single attempt ran.
pub fn elapsed_by_slot<Id: TestId>(results: &Results<Id>) -> BTreeMap<&Slot, Elapsed> {
    let parts = results.parts();
    let mut tests = BTreeMap::<&Slot, u64>::new();
    if !parts.iter().map(|part| part.key.attempt.number).all_equal() {
        for part in results
            .present()
            .filter_map(|(test, _)| results.origin(test))
        {
            *tests.entry(&part.key.slot).or_default() += 1;
        }
    }
    let elapsed = |slot: &Slot, parts: &[&PartInfo]| match tests.get(slot) {
        Some(&tests) if tests > tests_in(parts) => Elapsed::Unknown,
        _ => parts
            .iter()
            .map(|part| part.findings.elapsed)
            .fold(Elapsed::NothingRan, Elapsed::merge),
    };
    timed_parts(parts)
        .into_iter()
        .map(|(slot, parts)| (slot, elapsed(slot, &parts)))
        .collect()
}

/// Shards run side by side, so the longest counts. Unnumbered jobs may or may not have overlapped.
fn wall_millis(results: &Results) -> Option<u64> {
    let mut slots = elapsed_by_slot(results);
    slots.retain(|_, elapsed| *elapsed != Elapsed::NothingRan);
    if slots.len() > 1 && slots.keys().any(|slot| slot.shard.is_none()) {
        return None;
    }
    slots
        .values()
        .map(|elapsed| elapsed.millis())
        .collect::<Option<Vec<_>>>()?
        .into_iter()
        .max()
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

    fn words(missing: Vec<Missing>) -> Vec<String> {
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
            words(absent_shards(&parts)),
            ["shards 1/3, 3/3 of config default, job 4gpu have not arrived"]
        );
    }

    #[test]
    fn after_resharding_the_newest_total_counts() {
        let mut parts = vec![broken(part("", Some("1/8"), 1)), part("", Some("1/2"), 2)];
        assert_eq!(
            words(absent_shards(&parts)),
            ["shard 2/2 of config default has not arrived"]
        );
        parts.push(part("", Some("2/2"), 2));
        assert!(absent_shards(&parts).is_empty() && broken_files(&parts).is_empty());
    }

    #[test]
    fn only_the_same_work_replaces_a_broken_file() {
        let unnamed = broken(part("", None, 1));
        assert_eq!(
            words(broken_files(&[unnamed.clone(), part("", None, 1)])),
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
