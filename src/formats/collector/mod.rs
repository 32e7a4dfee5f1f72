//! Gathers the files of one upload, from any thread and in any order, into parts.

mod bazel_targets;
mod corrections;
mod full_reports;
mod identity;
mod parts;
mod place;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::mem::take;

use itertools::Itertools;
use parking_lot::{Mutex, RwLock};
use rayon::prelude::*;

use self::bazel_targets::BazelTargets;
use self::corrections::Corrections;
use self::full_reports::FullReports;
use self::identity::{File, Identified, Resolved};
use self::parts::OpenPart;
use self::place::{BazelTrees, Place};
use super::input::EntryPath;
use super::layout::Suite;
use super::limits::Budget;
use super::results::{self, Cases, FileError};
use super::selection::Alternatives;
use super::{FileOutcome, Format, Limits, Placement, ReadError, Reading, layout, text};
use crate::parity::display::{first_few, plural};
use crate::parity::ingest::merging::Source;
use crate::parity::ingest::part::{file_hashes, in_any_attempt};
use crate::parity::{
    BrokenFile, Catalog, Counts, Elapsed, Group, Messages, PartKey, Span, Status, SuiteFact,
};

const MAX_WARNINGS: usize = 50;

pub struct Collector {
    placement: Placement,
    pub budget: Budget,
    catalog: RwLock<Catalog>,
    /// Until it has one, the files that were read wait for their ids.
    has_catalog: bool,
    collected: Mutex<Collected>,
    waiting: Mutex<Vec<(EntryPath, Cases, Place)>>,
}

#[derive(Default)]
struct Collected {
    parts: BTreeMap<PartKey, OpenPart>,
    messages: Messages,
    files: Vec<FileOutcome>,
    ignored_files: u64,
    /// The first few ignored files, each with the reason.
    ignored_examples: BTreeSet<String>,
    warnings: BTreeSet<String>,
    has_selected_tests: bool,
    /// What could have been selected, in the files where nothing was.
    alternatives: Alternatives,
    corrections: Corrections,
    bazel: BazelTrees,
    /// Files called `test.xml`, whose suite depends on whether the upload turns out to be a Bazel tree.
    undecided: Vec<(EntryPath, Cases)>,
    full_reports: FullReports,
    /// Files that are read differently if a full report lies beside them.
    held_back: Vec<(EntryPath, Cases)>,
}

impl Collector {
    pub fn new(placement: &Placement, limits: &Limits) -> Self {
        let (catalog, collected, waiting) = Default::default();
        let budget = Budget::new(limits);
        Self {
            placement: placement.clone(),
            budget,
            catalog,
            has_catalog: false,
            collected,
            waiting,
        }
    }

    pub fn with_catalog(self, catalog: Catalog) -> Self {
        Self {
            catalog: catalog.into(),
            has_catalog: true,
            ..self
        }
    }

    pub fn read(&self, path: &EntryPath, reader: &mut dyn Read) {
        if layout::is_test_data(&path.whole) {
            return self.ignore(path, "is input for PyTorch's own tests");
        }
        let job = layout::pytorch_job(&path.whole);
        let is_side_job = job.as_ref().is_some_and(|job| job.is_side_job);
        let found = if is_side_job {
            Err(FileError::SideJob)
        } else {
            results::read(reader, &path.whole, &self.budget)
        };
        let found = match found {
            Ok(cases) if job.is_some() && repeats_every_test(&cases) => Err(FileError::SideJob),
            found => found,
        };
        if let Ok(cases) = &found {
            self.collected.lock().corrections.learn(path, cases);
        }
        match found {
            Err(why @ FileError::SideJob) => {
                self.warn(
                    "the reports of rerun_disabled_tests and mem_leak_check jobs were left out"
                        .into(),
                );
                self.ignore(path, &why.to_string());
            }
            Err(FileError::Unrelated { why, target }) => {
                self.collected.lock().bazel.learn(path, target.as_deref());
                self.ignore(path, &why);
            }
            Err(problem) => {
                self.collected.lock().bazel.learn(path, None);
                self.unreadable(path, &problem.to_string());
            }
            Ok(Cases { format, .. })
                if job.is_some() && format == Format::GoogletestLog
                    || format.may_be_nested()
                        && (job.is_some() || layout::is_pytorch_file_log(&path.whole)) =>
            {
                self.ignore(path, "repeats what PyTorch's reports say");
            }
            Ok(cases) if layout::bazel_file(&path.whole).is_some() => {
                let mut collected = self.collected.lock();
                collected.bazel.learn(path, cases.target.as_deref());
                collected.undecided.push((path.clone(), cases));
            }
            Ok(cases) if corrections::must_wait(&cases) => {
                self.collected.lock().held_back.push((path.clone(), cases))
            }
            Ok(cases) => {
                let place = Place::of(path, Some(&cases), &self.placement, &BazelTrees::default());
                self.waiting.lock().push((path.clone(), cases, place));
                self.add_waiting();
            }
        }
    }

    /// While one thread adds new names, the others leave their files to it and read on.
    fn add_waiting(&self) {
        while self.has_catalog && !self.catalog.is_locked_exclusive() {
            let Some((path, cases, place)) = self.waiting.lock().pop() else {
                return;
            };
            self.add(&path, cases, place);
        }
    }

    pub fn ignore(&self, path: &EntryPath, why: &str) {
        let mut collected = self.collected.lock();
        collected.ignored_files += 1;
        collected.ignored_examples.insert(format!("{path} {why}"));
        if collected.ignored_examples.len() > 3 {
            collected.ignored_examples.pop_last();
        }
    }

    pub fn unreadable(&self, path: &EntryPath, problem: &str) {
        let place = Place::of(
            &path.as_folder(),
            None,
            &self.placement,
            &BazelTrees::default(),
        );
        let problem = Some(text::message(problem));
        let file = FileOutcome {
            path: path.to_string(),
            format: None,
            counts: Counts::default(),
            problem,
        };
        self.collected.lock().add_file(&place, file);
    }

    fn warn(&self, warning: String) {
        self.collected.lock().warnings.insert(warning);
    }

    fn add(&self, path: &EntryPath, mut cases: Cases, place: Place) {
        cases.compact();
        let is_pytorch = place.is_pytorch || cases.format == Format::PytorchLog;
        let source = Source {
            span: Span::covering(cases.sessions.iter().filter_map(|session| session.span)),
            shard: place.bazel_shard,
            is_pytorch,
            job_id: place.job_id,
            merge: self.placement.merge,
            ..Source::default()
        };
        let selection = self.placement.selection.as_ref();
        let file = File::new(&cases, &place, selection, source);
        let Identified {
            mut resolved,
            warnings,
        } = file.resolve(&self.catalog);
        let unselected = selection.map(|selection| selection.alternatives_if_unused(&cases));
        let groups = file.groups;
        warnings.iter().for_each(|warning| cases.warn(warning));
        self.collected
            .lock()
            .corrections
            .apply_to_lit(&place.key, &mut cases, &mut resolved);
        if selection.is_some() {
            // The file's time is that of every backend.
            cases.elapsed_millis = None;
        }
        let mut counts = Counts::default();
        resolved.iter().for_each(|one| counts.add(&one.outcome));
        // If a target's log is truncated, Bazel's own XML or event has its result.
        if place.is_bazel && cases.format == Format::GoogletestLog {
            cases.incomplete = None;
            cases.needed.clear();
        }

        let mut collected = self.collected.lock();
        collected.warnings.extend(
            cases
                .warnings
                .iter()
                .map(|warning| format!("{path}: {warning}")),
        );
        collected.warnings.extend(place.warning.clone());
        let file = collected.files.len();
        collected
            .full_reports
            .add(&place.key, file, &mut cases, &resolved);
        let problem = cases.incomplete.take();
        collected.add_file(
            &place,
            FileOutcome {
                path: path.to_string(),
                format: Some(cases.format),
                counts,
                problem,
            },
        );
        match unselected {
            Some(Some(alternatives)) => collected.alternatives.extend(alternatives),
            _ => collected.has_selected_tests = true,
        }
        collected.messages.absorb(take(&mut cases.messages));

        let open = collected.part(&place);
        let part = &mut open.part;
        // No further session changes an unknown time, and its fingerprint costs a pass over its names.
        if part.findings.elapsed != Elapsed::Unknown || cases.format == Format::BazelEvents {
            part.findings.elapsed = part.findings.elapsed.merge(elapsed(&cases, &resolved));
        }
        if place.key.slot.shard.is_none() && !path.whole.is_empty() {
            part.findings.files.extend(file_hashes(&path.whole));
            part.findings
                .files
                .extend(file_hashes(&in_any_attempt(&path.whole)));
        }
        if let (Suite::Folder { suite, .. }, Some(millis)) = (&place.suite, cases.elapsed_millis) {
            *part.findings.suite_millis.entry(suite.clone()).or_default() += millis;
        }
        // A crash in an earlier try does not explain tests that the last try misses.
        for fact in cases
            .facts
            .drain(..)
            .filter(|_| place.key.attempt.round >= 0)
        {
            let Group { suite, class, .. } = Group::clone(&groups[fact.parent]);
            // Without a suite, only the class is known to be this program's.
            let is_class_only =
                fact.is_class_only || suite.is_empty() && cases.parents[fact.parent].is_googletest;
            let class = is_class_only.then_some(class);
            part.findings.facts.insert(SuiteFact {
                suite,
                class,
                cause: fact.cause,
                message: fact.message,
            });
        }
        for one in resolved
            .iter()
            .filter(|one| one.outcome.status.is_failure())
        {
            let Some(detail) = cases.details.remove(&one.case) else {
                continue;
            };
            let kept = part.details.entry(one.test).or_default();
            if (detail.len(), &detail) > (kept.len(), kept) {
                *kept = detail;
            }
        }
        open.add_file(
            path.to_string(),
            Source {
                tests: counts.tests(),
                ..source
            },
            resolved,
        );
    }

    /// Adds the files whose meaning depends on the others.
    fn add_held_back(&mut self) {
        let collected = self.collected.get_mut();
        let undecided = take(&mut collected.undecided);
        let held_back = take(&mut collected.held_back);
        let mut bazel = take(&mut collected.bazel);
        let mut targets = BazelTargets::default();
        for (_, cases) in held_back
            .iter()
            .filter(|(_, cases)| matches!(cases.format, Format::BazelEvents | Format::BazelLog))
        {
            // Without test cases there is nothing to check.
            if !undecided.is_empty() || cases.cases.iter().any(|case| !case.outcome.stand_in) {
                bazel.learn_from_events(cases);
                targets.learn_verdicts(cases);
            }
        }
        bazel.guess(undecided.iter().map(|(path, cases)| (path, cases.format)));
        let mut admitted = Vec::new();
        for (path, cases) in undecided {
            let label = layout::bazel_file(&path.whole).and_then(|file| bazel.target(file.folder));
            if label.is_none_or(|label| targets.admits(&label, &cases)) {
                admitted.push((path, cases));
            } else {
                self.ignore(&path, "is left over from an earlier Bazel build");
            }
        }
        self.collected.get_mut().full_reports.targets_in_tree = targets.accounted_for() as u64;
        for (path, mut cases) in admitted.into_iter().chain(held_back) {
            if self.collected.get_mut().corrections.repeats(&path, &cases) {
                self.ignore(&path, "repeats what the report beside it says");
                continue;
            }
            self.collected.get_mut().corrections.apply(&mut cases);
            let place = Place::of(&path, Some(&cases), &self.placement, &bazel);
            self.add(&path, cases, place);
        }
        for (path, shards) in bazel
            .sharded_targets()
            .filter(|(_, shards)| !targets.is_stale(&shards.target))
        {
            let place = Place::of(&path, None, &self.placement, &bazel);
            self.collected
                .lock()
                .part(&place)
                .part
                .findings
                .bazel_shards
                .push(shards);
        }
        self.collected.get_mut().warnings.extend(targets.warnings());
    }

    pub fn finish(mut self) -> Result<Reading, ReadError> {
        self.budget.check_not_exceeded()?;
        let waiting = take(self.waiting.get_mut());
        waiting
            .into_par_iter()
            .for_each(|(path, cases, place)| self.add(&path, cases, place));
        self.add_held_back();
        if self.budget.dropped_details() {
            self.warn("the failures' detail text was too much to keep in full; their messages are all kept".into());
        }
        let catalog = self.catalog.into_inner();
        let mut collected = self.collected.into_inner();
        for (key, file, problem) in take(&mut collected.full_reports).lacking() {
            collected.mark_broken(key, file, problem);
        }
        collected.files.sort_by(|a, b| a.path.cmp(&b.path));
        if collected.files.iter().all(|file| file.format.is_none()) {
            return Err(ReadError::NothingReadable(collected.why_no_results()));
        }
        if let Some(selection) = self
            .placement
            .selection
            .as_ref()
            .filter(|_| !collected.has_selected_tests)
        {
            return Err(ReadError::NothingReadable(
                selection.why_nothing(&collected.alternatives),
            ));
        }
        let Collected {
            parts,
            messages,
            files,
            ignored_files,
            mut warnings,
            ..
        } = collected;
        let (parts, disagreements): (Vec<_>, Vec<_>) = parts
            .into_par_iter()
            .map(|(_, part)| part.finish(&self.placement, &catalog))
            .unzip();
        warnings.extend(disagreements.into_iter().flatten());
        let more = warnings.len().saturating_sub(MAX_WARNINGS);
        let more = (more > 0).then(|| format!("and {}", plural(more, "more warning")));
        let warnings = warnings
            .into_iter()
            .take(MAX_WARNINGS)
            .chain(more)
            .collect();
        Ok(Reading {
            catalog,
            parts,
            messages,
            files,
            ignored_files,
            warnings,
        })
    }
}

/// PyTorch's `rerun_disabled_tests` job runs each disabled test 50 times, or 15 if it is a distributed one.
fn repeats_every_test(cases: &Cases) -> bool {
    let ran = cases
        .cases
        .iter()
        .filter(|case| case.outcome.status != Status::Skipped);
    let mut repeats = ran
        .map(|case| (case.parent, cases.name(case)))
        .dedup_with_count()
        .peekable();
    repeats.peek().is_some() && repeats.all(|(times, _)| times >= 15)
}

fn elapsed(cases: &Cases, resolved: &[Resolved]) -> Elapsed {
    // A log does not name every skipped test that its XML has, so only those that ran identify a session.
    let ran = resolved
        .iter()
        .filter(|one| one.outcome.status != Status::Skipped);
    let fingerprint = ran
        .map(|one| text::checksum(cases.name(&cases.cases[one.case])))
        .fold(0, u32::wrapping_add);
    match (cases.format, cases.elapsed_millis) {
        (Format::BazelEvents, Some(millis)) => Elapsed::Stated(millis),
        (Format::PytorchLog | Format::BazelEvents | Format::BazelLog, _) => Elapsed::NothingRan,
        _ if resolved.is_empty() => Elapsed::NothingRan,
        (_, millis) => Elapsed::Session {
            fingerprint,
            millis,
        },
    }
}

impl Collected {
    fn add_file(&mut self, place: &Place, mut file: FileOutcome) {
        let problem = file.problem.take();
        self.files.push(file);
        self.part(place);
        if let Some(problem) = problem {
            self.mark_broken(&place.key, self.files.len() - 1, &problem);
        }
    }

    /// A file keeps its first problem.
    fn mark_broken(&mut self, key: &PartKey, file: usize, problem: &str) {
        let FileOutcome {
            path,
            problem: kept @ None,
            ..
        } = &mut self.files[file]
        else {
            return;
        };
        *kept = Some(problem.into());
        self.warnings.insert(format!("{path} {problem}"));
        if let Some(open) = self.parts.get_mut(key) {
            open.part.findings.broken.insert(BrokenFile {
                path: path.clone(),
                problem: problem.into(),
            });
        }
    }

    fn part(&mut self, place: &Place) -> &mut OpenPart {
        let open = self
            .parts
            .entry(place.key.clone())
            .or_insert_with(|| OpenPart::new(place.key.clone()));
        open.part.findings.job_id = open.part.findings.job_id.max(place.job_id);
        open
    }

    fn why_no_results(&self) -> String {
        let broken = self
            .files
            .iter()
            .filter_map(|file| Some(format!("{} {}", file.path, file.problem.as_ref()?)));
        let examples = Vec::from_iter(self.ignored_examples.iter().map(String::as_str));
        match (self.files.len(), self.ignored_files) {
            (0, 0) => "the input holds no files".into(),
            (0, 1) => first_few(&self.ignored_examples, 1),
            (0, files) => format!(
                "none of the {} holds test results: {}",
                plural(files, "file"),
                examples.join("; ")
            ),
            _ => first_few(broken, 5),
        }
    }
}
