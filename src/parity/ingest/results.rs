//! A run's results: the merge of its parts, whatever their order.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::marker::PhantomData;
use std::sync::Arc;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::merge_warnings::{Disagreements, twin_jobs_warning};
use super::merging::{Decision, Merging, Report, Source, Work};
use super::pages::Pages;
use super::part::UNNAMED_FILE;
use crate::parity::{
    Catalog, Findings, Group, MessageKey, Outcome, Part, PartKey, Position, RenamedId, Status,
    StoredId, SuiteFact, TestId, stable_hash,
};

/// A part without its results.
#[derive(Clone, Debug)]
pub struct PartInfo {
    pub key: PartKey,
    pub findings: Findings,
}

impl From<&Part> for PartInfo {
    fn from(part: &Part) -> Self {
        Self {
            key: part.key.clone(),
            findings: part.findings.clone(),
        }
    }
}

impl PartInfo {
    fn as_source(&self, was_run_again: bool) -> Source {
        let job = match self.key.slot.job.as_str() {
            "" => None,
            name => Some(stable_hash(name.as_bytes())),
        };
        Source {
            job,
            was_run_again,
            attempt: self.key.attempt,
            tests: self.findings.tests,
            span: self.findings.span,
            shard: self.key.slot.shard,
            is_pytorch: self.findings.is_pytorch,
            job_id: self.findings.job_id,
            merge: self.findings.merge,
        }
    }

    /// Returns how a warning refers to the part.
    fn description(&self) -> String {
        let files = match self.findings.file_names.as_str() {
            "" | UNNAMED_FILE => "an upload",
            names => names,
        };
        format!("{files} ({})", self.key.slot)
    }

    /// Returns a rough estimate of the memory that the part takes.
    fn bytes(&self) -> usize {
        const FIXED: usize = 200;
        const PER_SUITE: usize = 100;
        const PER_FACT: usize = 300;
        FIXED + self.findings.suite_millis.len() * PER_SUITE + self.findings.facts.len() * PER_FACT
    }
}

/// Those of a part's results whose tests other parts report too.
#[derive(Clone, Copy, Debug, Default)]
pub struct RepeatedResults {
    pub tests: u32,
    /// Equal for two parts that give the same tests the same statuses and times.
    pub fingerprint: u64,
}

impl RepeatedResults {
    fn add(&mut self, report: &Report) {
        let result = (report.test, report.outcome.status, report.outcome.millis);
        let hash = FixedState::default().hash_one(result);
        self.tests += 1;
        self.fingerprint = self.fingerprint.wrapping_add(hash);
    }
}

/// A run that is being merged. Give it each part's results, in any order.
#[derive(Clone, Debug, Default)]
pub struct Merger {
    parts: Vec<PartInfo>,
    pages: Pages,
    /// Further results of tests that have one in `pages`. They wait here until they are merged.
    repeats: Vec<Report>,
    /// By part. It is empty if no test has several results.
    repeated_by_part: Vec<RepeatedResults>,
    /// By part: whether it only reran failures. It is empty if no test has several results.
    reruns: Vec<bool>,
    /// The tests on which parts of one attempt disagree, or whose last attempt was overruled.
    contested: Vec<usize>,
    disagreements: Disagreements,
    /// The tests that failed in the end, and passed in an earlier try.
    failed_after_pass: HashSet<usize>,
    /// For the tests that one job passed and another skipped, that skip.
    skips_of_other_jobs: HashMap<usize, Report>,
    /// For the tests that renames made of several, how many of those the run reports.
    folded: HashMap<usize, u32>,
    /// These are a release's results.
    is_frozen: bool,
}

/// The merged results of a run, indexed by `Id`. It is cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Results<Id = StoredId> {
    merged: Arc<Merger>,
    id: PhantomData<Id>,
}

impl Merger {
    pub fn new(parts: Vec<PartInfo>) -> Self {
        Self {
            parts,
            ..Self::default()
        }
    }

    /// Begins a release's copy of a run, whose results no later rule may change.
    pub fn frozen(parts: Vec<PartInfo>) -> Self {
        Self {
            is_frozen: true,
            ..Self::new(parts)
        }
    }

    /// Adds a result of the part that has the index `part`.
    #[inline]
    pub fn add(&mut self, part: usize, test: impl TestId, outcome: Outcome) {
        let index = test.index();
        let (kept, origin) = self.pages.get_mut(index);
        if kept.is_present() {
            self.repeats.push(Report {
                test: StoredId::at(index),
                source: part as u32,
                work: Work::default(),
                outcome,
            });
        } else {
            *kept = outcome;
            *origin = part as u32;
        }
    }

    /// Decides each test that has more than one result.
    fn merge_repeats(&mut self) {
        if self.repeats.is_empty() {
            return;
        }
        let reports = self.take_reports_of_repeated_tests();
        let reports_by_test = reports.chunk_by(|left, right| left.test == right.test);
        self.repeated_by_part = vec![RepeatedResults::default(); self.parts.len()];
        for report in &reports {
            self.repeated_by_part[report.source as usize].add(report);
        }

        let sources = self.sources();
        let merging = Merging::new(&sources, reports_by_test.clone());
        for reports in reports_by_test {
            let decision = merging.decide(reports);
            self.record(reports, &decision);
        }
        self.reruns = merging.into_reruns();
    }

    fn sources(&self) -> Vec<Source> {
        let last_attempts = self
            .parts
            .iter()
            .map(|part| (&part.key.slot, part.key.attempt))
            .into_grouping_map()
            .max();
        self.parts
            .iter()
            .map(|part| part.as_source(part.key.attempt < last_attempts[&part.key.slot]))
            .collect()
    }

    /// Returns all results of the tests that have several, sorted by test and then by part.
    fn take_reports_of_repeated_tests(&mut self) -> Vec<Report> {
        let mut reports = std::mem::take(&mut self.repeats);

        // Each test's first result is in the pages.
        let tests = reports.iter().map(|report| report.test).sorted().dedup();
        for test in tests {
            reports.push(Report {
                test,
                source: self.pages.origin(test.index()),
                work: Work::default(),
                outcome: self.pages.get(test.index()),
            });
        }

        reports.sort_by_key(|report| (report.test, self.key_of(report)));
        reports
    }

    fn key_of(&self, report: &Report) -> &PartKey {
        &self.parts[report.source as usize].key
    }

    /// Keeps the decision on the test that `reports` are about.
    fn record(&mut self, reports: &[Report], decision: &Decision) {
        let deciding = &reports[decision.by];
        let index = deciding.test.index();

        let (outcome, origin) = self.pages.get_mut(index);
        *outcome = decision.outcome;
        *origin = deciding.source;

        let last_attempt = reports
            .iter()
            .map(|report| self.key_of(report).attempt)
            .max();
        let agrees_with_last_attempt = reports.iter().any(|report| {
            Some(self.key_of(report).attempt) == last_attempt
                && report.outcome.status == decision.outcome.status
        });
        if decision.was_contested || !agrees_with_last_attempt {
            self.contested.push(index);
        }
        if decision.failed_after_pass {
            self.failed_after_pass.insert(index);
        }
        if let Some(skip) = decision.skip_of_another_job
            && decision.outcome.passed()
        {
            self.skips_of_other_jobs.insert(index, skip);
        }
        if let Some(sources) = decision.unexplained {
            self.disagreements.add(sources, deciding.test);
        }
    }

    /// Drops the stand-ins of Bazel targets that have test cases of their own.
    pub fn drop_stand_ins(mut self, catalog: &Catalog) -> Self {
        self.merge_repeats();
        let stand_ins = self
            .pages
            .present()
            .filter(|(_, outcome)| outcome.stand_in)
            .map(|(index, _)| StoredId::at(index))
            .collect_vec();
        if stand_ins.is_empty() {
            return self;
        }

        let targets_with_cases: HashSet<_> = self
            .pages
            .present()
            .filter(|(_, outcome)| !outcome.stand_in)
            .map(|(index, _)| catalog.group_of(StoredId::at(index)))
            .dedup()
            .map(|group| config_and_suite(catalog.group(group)))
            .collect();
        for stand_in in stand_ins {
            let target = config_and_suite(catalog.test(stand_in).group);
            if targets_with_cases.contains(&target) {
                let (outcome, _) = self.pages.get_mut(stand_in.index());
                *outcome = Outcome::default();
            }
        }
        self
    }

    pub fn finish<Id>(mut self) -> Results<Id> {
        self.merge_repeats();
        Results::new(Arc::new(self))
    }
}

fn config_and_suite(group: &Group) -> (&str, &str) {
    (&group.config, &group.suite)
}

impl<Id> Results<Id> {
    fn new(merged: Arc<Merger>) -> Self {
        Self {
            merged,
            id: PhantomData,
        }
    }
}

impl Results {
    /// Merges the parts into a run.
    pub fn from_parts(parts: &[Part], catalog: &Catalog) -> Self {
        let mut merger = Merger::new(parts.iter().map(PartInfo::from).collect());
        for (index, part) in parts.iter().enumerate() {
            for &(test, outcome) in &part.results {
                merger.add(index, test, outcome);
            }
        }
        merger.drop_stand_ins(catalog).finish()
    }

    /// Returns warnings about parts that disagree for no known reason, or come from twin jobs.
    pub fn warnings(&self, catalog: &Catalog) -> Vec<String> {
        let parts = self.parts();
        let disagreements = &self.merged.disagreements;
        let mut warnings = disagreements.warnings(catalog, |index| parts[index].description());

        let sorted_parts = parts.iter().sorted_by_key(|part| &part.key).collect_vec();
        for same_key in sorted_parts.chunk_by(|left, right| left.key == right.key) {
            let job_ids = same_key.iter().filter_map(|part| part.findings.job_id);
            warnings.extend(twin_jobs_warning(&same_key[0].key.slot, job_ids));
        }
        warnings
    }

    /// Returns what the part at this index in [`Self::parts`] has in common with the others.
    pub fn repeated_in_part(&self, index: usize) -> RepeatedResults {
        let repeated = self.merged.repeated_by_part.get(index);
        repeated.copied().unwrap_or_default()
    }

    /// Returns the results of only these tests, indexed by their positions in `tests`.
    pub fn only(&self, tests: &[StoredId]) -> Results<Position> {
        let mut chosen = Merger::new(self.parts().to_vec());
        for (position, &test) in tests.iter().enumerate() {
            let part = self.origin_index(test).unwrap_or_default();
            chosen.add(part, Position::at(position), self.get(test));
            if self.failed_after_pass(test) {
                chosen.failed_after_pass.insert(position);
            }
            if let Some(&skip) = self.merged.skips_of_other_jobs.get(&test.index()) {
                chosen.skips_of_other_jobs.insert(position, skip);
            }
        }
        chosen.finish()
    }

    /// Returns each suite fact with its config. Those of the latest attempt come first.
    pub fn facts(&self) -> Vec<(&str, &SuiteFact)> {
        let latest_first = self
            .parts()
            .iter()
            .sorted_by_key(|&part| (Reverse(part.key.attempt), &part.key));
        let mut facts = Vec::new();
        for part in latest_first {
            let config = part.key.slot.config.as_str();
            facts.extend(part.findings.facts.iter().map(|fact| (config, fact)));
        }
        facts
    }

    /// Returns the same results for a project without renames, where both kinds of id are equal.
    pub fn without_renames(self) -> Results<RenamedId> {
        Results::new(self.merged)
    }
}

impl Results<RenamedId> {
    /// Undoes [`Results::without_renames`].
    pub(in crate::parity) fn as_stored(&self) -> Results {
        Results::new(Arc::clone(&self.merged))
    }
}

impl<Id: TestId> Results<Id> {
    pub fn parts(&self) -> &[PartInfo] {
        &self.merged.parts
    }

    /// Returns the results under `new_ids`, which is indexed by their present ids.
    ///
    /// Where two tests get the same id, the worst result counts.
    pub fn renamed<NewId: TestId>(&self, new_ids: &[NewId]) -> Results<NewId> {
        let mut renamed = Merger::new(self.parts().to_vec());
        renamed.is_frozen = self.is_frozen();
        renamed.reruns.clone_from(&self.merged.reruns);
        for (old_index, &outcome) in self.pages().present() {
            let new_index = new_ids[old_index].index();
            let (kept, origin) = renamed.pages.get_mut(new_index);
            let status_before = kept.status;
            if kept.is_present() {
                *renamed.folded.entry(new_index).or_insert(1) += 1;
                *kept = kept.worst(outcome);
            } else {
                *kept = outcome;
            }
            if kept.status != status_before {
                *origin = self.pages().origin(old_index);
            }
        }

        for &old_index in &self.merged.failed_after_pass {
            renamed.failed_after_pass.insert(new_ids[old_index].index());
        }
        // They are sorted so that the same skip is kept every time.
        let skips = self.merged.skips_of_other_jobs.iter();
        for (&old_index, &skip) in skips.sorted_by_key(|(index, _)| **index) {
            let new_index = new_ids[old_index].index();
            renamed.skips_of_other_jobs.insert(new_index, skip);
        }
        renamed.finish()
    }

    /// Returns the parts that ran only tests which failed in another part.
    pub fn reruns(&self) -> impl Iterator<Item = &PartInfo> {
        let indexes = self.merged.reruns.iter().positions(|&is_rerun| is_rerun);
        indexes.map(|index| &self.parts()[index])
    }

    /// Returns the tests that renames made of several of the run's tests, in no order.
    pub fn folded_tests(&self) -> impl Iterator<Item = Id> {
        self.merged.folded.keys().map(|&index| Id::at(index))
    }

    /// Returns how many of the run's tests were renamed to this one.
    pub fn times_reported(&self, test: Id) -> u32 {
        match self.merged.folded.get(&test.index()) {
            Some(&times) => times,
            None => self.get(test).is_present().into(),
        }
    }

    /// Returns the tests that one job passed and another skipped, in no order.
    pub fn skipped_by_another_job(&self) -> impl Iterator<Item = Id> {
        let indexes = self.merged.skips_of_other_jobs.keys();
        indexes.map(|&index| Id::at(index))
    }

    pub fn is_skipped_by_another_job(&self, test: Id) -> bool {
        self.merged.skips_of_other_jobs.contains_key(&test.index())
    }

    /// Returns the results without the `missed` tests, and with the other job's skip as the result
    /// of the `skipped` ones.
    pub fn overruled(mut self, missed: &[Id], skipped: &[Id]) -> Self {
        // The results are usually shared with a cache, so a change copies them.
        if missed.is_empty() && skipped.is_empty() {
            return self;
        }
        let merged = Arc::make_mut(&mut self.merged);
        for test in missed {
            let (outcome, _) = merged.pages.get_mut(test.index());
            *outcome = Outcome::default();
        }
        for test in skipped {
            if let Some(skip) = merged.skips_of_other_jobs.get(&test.index()) {
                let (outcome, origin) = merged.pages.get_mut(test.index());
                *outcome = skip.outcome;
                *origin = skip.source;
            }
        }
        self
    }

    /// Returns true for a release's copy of a run.
    pub fn is_frozen(&self) -> bool {
        self.merged.is_frozen
    }

    /// Returns true if the tests were selected from a larger report, which names them differently.
    pub fn is_selection(&self) -> bool {
        self.parts().iter().any(|part| part.findings.is_selection)
    }

    /// Returns a test's outcome, which is "missed" if the run does not have the test.
    pub fn get(&self, test: Id) -> Outcome {
        self.pages().get(test.index())
    }

    /// Returns true if the test failed in the end, though it passed in an earlier attempt.
    pub fn failed_after_pass(&self, test: Id) -> bool {
        self.get(test).status.is_failure() && self.merged.failed_after_pass.contains(&test.index())
    }

    /// Returns the tests whose status cannot be told from their parts' attempts and statuses alone.
    pub fn contested(&self) -> impl Iterator<Item = (Id, Status)> {
        let indexes = self.merged.contested.iter();
        indexes.map(|&index| (Id::at(index), self.pages().get(index).status))
    }

    /// Returns the part that the test's result came from.
    pub fn origin(&self, test: Id) -> Option<&PartInfo> {
        self.origin_index(test).map(|index| &self.parts()[index])
    }

    /// Returns the index in [`Self::parts`] of the part that the test's result came from.
    pub fn origin_index(&self, test: Id) -> Option<usize> {
        if !self.get(test).is_present() {
            return None;
        }
        Some(self.pages().origin(test.index()) as usize)
    }

    pub fn pages(&self) -> &Pages {
        &self.merged.pages
    }

    /// Returns each test that has a result, in the order of ids.
    pub fn present(&self) -> impl Iterator<Item = (Id, &Outcome)> {
        self.pages()
            .present()
            .map(|(index, outcome)| (Id::at(index), outcome))
    }

    /// Returns the keys of all messages that the results refer to.
    pub fn message_keys(&self) -> HashSet<MessageKey> {
        self.present()
            .map(|(_, outcome)| outcome.message)
            .filter(|key| *key != MessageKey::NONE)
            .collect()
    }

    /// Returns an estimate of the memory that the results take.
    pub fn bytes(&self) -> usize {
        let part_bytes: usize = self.parts().iter().map(PartInfo::bytes).sum();
        let skip_bytes = self.merged.skips_of_other_jobs.len() * size_of::<(usize, Report)>();
        let folded_bytes = self.merged.folded.len() * size_of::<(usize, u32)>();
        self.pages().bytes() + part_bytes + skip_bytes + folded_bytes
    }
}
