//! A run's results: the merge of its parts, whatever their order.

use std::cmp::Reverse;
use std::marker::PhantomData;
use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;

use super::merging::{Disagreements, Merging, Report, Source, Usually, Work, twin_jobs_warning};
use super::pages::Pages;
use super::part::UNNAMED_FILE;
use crate::parity::{
    Catalog, Findings, MessageKey, Outcome, Part, PartKey, Position, RenamedId, Status, StoredId,
    SuiteFact, TestId,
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
    fn as_source(&self) -> Source {
        let Findings {
            tests,
            span,
            job_id,
            merge,
            ..
        } = self.findings;
        // The first release kept no such mark, but only PyTorch's layout gave it job ids and times of suites.
        let is_pytorch =
            self.findings.is_pytorch || job_id.is_some() || !self.findings.suite_millis.is_empty();
        Source {
            attempt: self.key.attempt,
            tests,
            span,
            shard: self.key.slot.shard,
            is_pytorch,
            job_id,
            merge,
        }
    }
}

/// A run that is being merged. Give it each part's results, in any order.
#[derive(Debug, Default)]
pub struct Merger {
    parts: Vec<PartInfo>,
    pages: Pages,
    /// The results of tests that had one already, until they are merged.
    repeats: Vec<Report>,
    /// The tests on which parts of one attempt disagree, or whose last attempt was overruled.
    contested: Vec<usize>,
    disagreements: Disagreements,
    /// The tests that failed in the end, and passed in an earlier try.
    failed_after_pass: HashSet<usize>,
}

/// Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Results<Id = StoredId>(Arc<Merger>, PhantomData<Id>);

impl Merger {
    pub fn new(parts: Vec<PartInfo>) -> Self {
        Self {
            parts,
            ..Self::default()
        }
    }

    #[inline]
    pub fn add(&mut self, part: usize, test: impl TestId, outcome: Outcome) {
        let at = test.index();
        let (kept, origin) = self.pages.slot(at);
        if kept.is_present() {
            self.repeats.push(Report {
                test: StoredId::at(at),
                source: part as u32,
                work: Work::default(),
                outcome,
            });
        } else {
            *kept = outcome;
            *origin = part as u32;
        }
    }

    fn merge_repeats(&mut self) {
        let mut reports = std::mem::take(&mut self.repeats);
        if reports.is_empty() {
            return;
        }
        let first = |test: StoredId| Report {
            test,
            source: self.pages.origin(test.index()),
            work: Work::default(),
            outcome: self.pages.get(test.index()),
        };
        reports.extend(
            reports
                .iter()
                .map(|one| one.test)
                .sorted()
                .dedup()
                .map(first)
                .collect_vec(),
        );
        reports.sort_by_key(|one| (one.test, &self.parts[one.source as usize].key));
        let sources = self.parts.iter().map(PartInfo::as_source).collect_vec();
        let by_test = || reports.chunk_by(|one, next| one.test == next.test);
        let merging = Merging::new(&sources, by_test());
        for reports in by_test() {
            let decision = merging.decide(reports, Usually::Best);
            let Report { test, source, .. } = reports[decision.by];
            let at = test.index();
            let (outcome, origin) = self.pages.slot(at);
            *outcome = decision.outcome;
            *origin = source;
            let is_later = |other: &Report| {
                sources[other.source as usize].attempt > sources[source as usize].attempt
            };
            self.contested
                .extend((decision.was_contested || reports.iter().any(is_later)).then_some(at));
            self.failed_after_pass.extend(decision.varied.then_some(at));
            if let Some(sources) = decision.unexplained {
                self.disagreements.add(sources, test);
            }
        }
    }

    /// Drops the stand-ins of Bazel targets that have cases of their own.
    pub fn drop_stand_ins(mut self, catalog: &Catalog) -> Self {
        self.merge_repeats();
        let stand_ins = self
            .pages
            .present()
            .filter(|(_, outcome)| outcome.stand_in)
            .map(|(at, _)| at)
            .collect_vec();
        if !stand_ins.is_empty() {
            let group = |at| catalog.group_of(StoredId::at(at));
            let suite = |group| (&catalog.group(group).config, &catalog.group(group).suite);
            let cases = self
                .pages
                .present()
                .filter(|(_, outcome)| !outcome.stand_in);
            let with_cases: HashSet<_> =
                cases.map(|(at, _)| group(at)).dedup().map(suite).collect();
            for at in stand_ins
                .into_iter()
                .filter(|&at| with_cases.contains(&suite(group(at))))
            {
                *self.pages.slot(at).0 = Outcome::default();
            }
        }
        self
    }

    pub fn finish<Id>(mut self) -> Results<Id> {
        self.merge_repeats();
        Results(Arc::new(self), PhantomData)
    }
}

impl Results {
    pub fn from_parts(parts: &[Part], catalog: &Catalog) -> Self {
        let mut merger = Merger::new(parts.iter().map(PartInfo::from).collect());
        for (index, part) in parts.iter().enumerate() {
            part.results
                .iter()
                .for_each(|&(test, outcome)| merger.add(index, test, outcome));
        }
        merger.drop_stand_ins(catalog).finish()
    }

    /// Names the parts that disagree for no known reason.
    pub fn warnings(&self, catalog: &Catalog) -> Vec<String> {
        let mut warnings = self.0.disagreements.warnings(catalog, |index| {
            let PartInfo { key, findings } = &self.0.parts[index];
            let files = Some(&*findings.file_names)
                .filter(|names| !["", UNNAMED_FILE].contains(names))
                .unwrap_or("an upload");
            format!("{files} ({})", key.slot)
        });
        let parts = self
            .0
            .parts
            .iter()
            .sorted_by_key(|part| &part.key)
            .collect_vec();
        for same in parts.chunk_by(|one, next| one.key == next.key) {
            warnings.extend(twin_jobs_warning(
                &same[0].key.slot,
                same.iter().filter_map(|part| part.findings.job_id),
            ));
        }
        warnings
    }

    /// Only these tests, by their positions.
    pub fn only(&self, tests: &[StoredId]) -> Results<Position> {
        let mut chosen = Merger::new(self.0.parts.clone());
        for (at, &test) in tests.iter().enumerate() {
            chosen.add(
                self.origin_index(test).unwrap_or_default(),
                Position::at(at),
                self.get(test),
            );
            chosen
                .failed_after_pass
                .extend(self.failed_after_pass(test).then_some(at));
        }
        chosen.finish()
    }

    /// With each fact's config; the latest attempt's come first.
    pub fn facts(&self) -> Vec<(&str, &SuiteFact)> {
        let parts = self
            .0
            .parts
            .iter()
            .sorted_by_key(|&part| (Reverse(part.key.attempt), &part.key));
        parts
            .flat_map(|part| {
                part.findings
                    .facts
                    .iter()
                    .map(|fact| (&*part.key.slot.config, fact))
            })
            .collect()
    }

    /// The same results for a project without renames.
    pub fn without_renames(self) -> Results<RenamedId> {
        Results(self.0, PhantomData)
    }

    /// The same results under `new_ids`, keeping the worst where two get one id. Also returns those ids.
    pub fn renamed(&self, new_ids: &[RenamedId]) -> (Results<RenamedId>, Vec<RenamedId>) {
        let mut moved = Merger::new(self.0.parts.clone());
        let mut collisions = Vec::new();
        for (old, &outcome) in self.0.pages.present() {
            let (kept, origin) = moved.pages.slot(new_ids[old].index());
            let before = *kept;
            if before.is_present() {
                collisions.push(new_ids[old]);
            }
            *kept = if before.is_present() {
                before.worst(outcome)
            } else {
                outcome
            };
            if kept.status != before.status {
                *origin = self.0.pages.origin(old);
            }
        }
        moved.failed_after_pass = self
            .0
            .failed_after_pass
            .iter()
            .map(|&at| new_ids[at].index())
            .collect();
        (moved.finish(), collisions)
    }
}

impl Results<RenamedId> {
    /// Undoes [`Results::without_renames`].
    pub(in crate::parity) fn as_stored(&self) -> Results {
        Results(Arc::clone(&self.0), PhantomData)
    }
}

impl<Id: TestId> Results<Id> {
    pub fn parts(&self) -> &[PartInfo] {
        &self.0.parts
    }

    /// True if its runner knows the tests by other names, and has more of them.
    pub fn is_selection(&self) -> bool {
        self.parts().iter().any(|part| part.findings.is_selection)
    }

    pub fn get(&self, test: Id) -> Outcome {
        self.0.pages.get(test.index())
    }

    /// True if the test failed in the end, though it passed in an earlier attempt.
    pub fn failed_after_pass(&self, test: Id) -> bool {
        self.get(test).status.is_failure() && self.0.failed_after_pass.contains(&test.index())
    }

    /// The tests whose status follows from more than their parts' attempts and statuses.
    pub fn contested(&self) -> impl Iterator<Item = (Id, Status)> {
        self.0
            .contested
            .iter()
            .map(|&at| (Id::at(at), self.0.pages.get(at).status))
    }

    /// The part whose result decided.
    pub fn origin(&self, test: Id) -> Option<&PartInfo> {
        self.origin_index(test).map(|index| &self.0.parts[index])
    }

    pub fn origin_index(&self, test: Id) -> Option<usize> {
        self.get(test)
            .is_present()
            .then(|| self.0.pages.origin(test.index()) as usize)
    }

    pub fn pages(&self) -> &Pages {
        &self.0.pages
    }

    pub fn present(&self) -> impl Iterator<Item = (Id, &Outcome)> {
        self.0
            .pages
            .present()
            .map(|(at, outcome)| (Id::at(at), outcome))
    }

    pub fn message_keys(&self) -> HashSet<MessageKey> {
        self.present()
            .map(|(_, outcome)| outcome.message)
            .filter(|key| *key != MessageKey::NONE)
            .collect()
    }

    pub fn bytes(&self) -> usize {
        let findings = |part: &PartInfo| {
            200 + part.findings.suite_millis.len() * 100 + part.findings.facts.len() * 300
        };
        self.0.pages.bytes() + self.0.parts.iter().map(findings).sum::<usize>()
    }
}
