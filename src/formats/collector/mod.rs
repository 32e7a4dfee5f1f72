//! Gathers the files of one upload into parts. Files may arrive from any thread, in any order.
//!
//! Once a file is parsed, `place` decides its part and suite, `identity` gives its entries their
//! ids, and `tries` folds them into one result for each test. A file whose meaning depends on other
//! files is deferred until all are parsed. At the end, `parts` merges each part's files.

mod bazel_targets;
mod bazel_trees;
mod collected;
mod corrections;
mod full_reports;
mod identity;
mod meson_runs;
mod names;
mod parts;
mod place;
mod same_run;
mod tries;

use std::io::Read;
use std::mem::take;

use itertools::Itertools;
use parking_lot::{Mutex, RwLock};
use rayon::prelude::*;

use self::bazel_targets::BazelTargets;
use self::bazel_trees::BazelTrees;
use self::collected::Collected;
use self::identity::IdentifiedFile;
use self::place::Place;
use super::input::EntryPath;
use super::limits::Budget;
use super::results::{self, Cases, FileError};
use super::{Format, Limits, Placement, ReadError, Reading, layout};
use crate::parity::{Catalog, Status};

/// PyTorch's `rerun_disabled_tests` job runs each test 50 times, or 15 if it is a distributed one.
const MIN_RERUNS: usize = 15;

pub struct Collector {
    placement: Placement,
    pub budget: Budget,
    catalog: RwLock<Catalog>,
    /// While this is false, `catalog` is empty, and the parsed files wait in `queue`.
    has_catalog: bool,
    /// The files that wait for their tests to get ids.
    queue: Mutex<Vec<(ParsedFile, Place)>>,
    deferred: Mutex<Deferred>,
    collected: Mutex<Collected>,
}

struct ParsedFile {
    path: EntryPath,
    cases: Cases,
}

/// The files that can be added only when all the others have been parsed.
#[derive(Default)]
struct Deferred {
    /// Files named like Bazel's. Their suite depends on whether they turn out to lie in its tree.
    bazel_reports: Vec<ParsedFile>,
    /// Files that are read differently if another report lies beside them.
    dependent_files: Vec<ParsedFile>,
    bazel_trees: BazelTrees,
}

impl Collector {
    pub fn new(placement: &Placement, limits: &Limits) -> Self {
        Self {
            placement: placement.clone(),
            budget: Budget::new(limits),
            catalog: RwLock::default(),
            has_catalog: false,
            queue: Mutex::default(),
            deferred: Mutex::default(),
            collected: Mutex::default(),
        }
    }

    pub fn with_catalog(self, catalog: Catalog) -> Self {
        Self {
            catalog: RwLock::new(catalog),
            has_catalog: true,
            ..self
        }
    }

    /// Parses one unpacked file, and adds its results or records why it has none.
    pub fn read(&self, path: &EntryPath, reader: &mut dyn Read) {
        if layout::is_test_data(&path.whole) {
            self.ignore(path, "is input for PyTorch's own tests");
            return;
        }
        let pytorch_job = layout::pytorch_job(&path.whole);
        let is_in_pytorch_job = pytorch_job.is_some();
        if pytorch_job.is_some_and(|job| job.is_side_job) {
            self.reject(path, FileError::SideJob);
            return;
        }

        let pattern = self.placement.pattern.as_ref();
        let cases = match results::read(reader, &path.whole, pattern, &self.budget) {
            Ok(cases) => cases,
            Err(error) => {
                self.reject(path, error);
                return;
            }
        };
        if is_in_pytorch_job && repeats_every_test(&cases) {
            self.reject(path, FileError::SideJob);
            return;
        }
        let part = self.place_outside_bazel(path, None).key;
        self.collected.lock().corrections.learn(path, part, &cases);

        let repeats_pytorch_reports = if is_in_pytorch_job {
            cases.format == Format::GoogletestLog || cases.format.may_be_nested()
        } else {
            cases.format.may_be_nested() && layout::is_pytorch_file_log(&path.whole)
        };
        if repeats_pytorch_reports {
            self.ignore(path, "repeats what PyTorch's reports say");
            return;
        }

        let path = path.clone();
        self.add_or_defer(ParsedFile { path, cases });
    }

    /// Records a file that holds no test results. That is no problem for the upload.
    pub fn ignore(&self, path: &EntryPath, reason: &str) {
        self.collected.lock().add_ignored_file(path, reason);
    }

    /// Records a file that should hold results, but cannot be read.
    pub fn unreadable(&self, path: &EntryPath, problem: &str) {
        let place = self.place_outside_bazel(&path.as_folder(), None);
        self.collected
            .lock()
            .add_unreadable_file(path, &place, problem);
    }

    fn warn(&self, warning: &str) {
        self.collected.lock().warnings.insert(warning.to_owned());
    }

    /// Records a file that gives no results. Its path may still show where a Bazel tree is.
    fn reject(&self, path: &EntryPath, error: FileError) {
        match error {
            FileError::SideJob => {
                self.warn(
                    "the reports of rerun_disabled_tests and mem_leak_check jobs were left out",
                );
                self.ignore(path, &error.to_string());
            }
            FileError::BadPattern(why) => self.collected.lock().refuse(format!("{path} {why}")),
            FileError::Unrelated { why, target } => {
                self.learn_bazel_path(path, target.as_deref());
                self.ignore(path, &why);
            }
            _ => {
                self.learn_bazel_path(path, None);
                self.unreadable(path, &error.to_string());
            }
        }
    }

    fn learn_bazel_path(&self, path: &EntryPath, label: Option<&str>) {
        self.deferred.lock().bazel_trees.learn(path, label);
    }

    fn place_outside_bazel(&self, path: &EntryPath, cases: Option<&Cases>) -> Place {
        Place::of(path, cases, &self.placement, &BazelTrees::default())
    }

    fn add_or_defer(&self, file: ParsedFile) {
        if layout::bazel_file(&file.path.whole).is_some() {
            self.learn_bazel_path(&file.path, file.cases.target.as_deref());
            self.deferred.lock().bazel_reports.push(file);
        } else if corrections::depends_on_other_files(&file.cases) {
            self.deferred.lock().dependent_files.push(file);
        } else {
            let place = self.place_outside_bazel(&file.path, Some(&file.cases));
            self.queue.lock().push((file, place));
            self.add_queued_files();
        }
    }

    /// Adds the queued files, unless another thread is adding new names to the catalog.
    ///
    /// That thread empties the queue when it is done, so this one can read on instead of waiting.
    fn add_queued_files(&self) {
        while self.has_catalog && !self.catalog.is_locked_exclusive() {
            let Some((file, place)) = self.queue.lock().pop() else {
                return;
            };
            self.add(file, place);
        }
    }

    /// Gives a file's tests their ids, and adds them to their part.
    fn add(&self, file: ParsedFile, place: Place) {
        // The passes over all the file's tests are made without holding the lock.
        let mut file = IdentifiedFile::new(file, place, &self.placement, &self.catalog);
        self.collected.lock().corrections.apply_to_lit(&mut file);
        let counts = file.counts();
        file.source.tests = counts.tests();

        self.collected.lock().add_file(&mut file, counts);
    }

    /// Adds the files whose meaning depends on the others.
    fn add_deferred_files(&mut self) {
        let Deferred {
            bazel_reports,
            dependent_files,
            bazel_trees: mut trees,
        } = take(self.deferred.get_mut());

        let mut targets = BazelTargets::default();
        for ParsedFile { cases, .. } in &dependent_files {
            if !matches!(cases.format, Format::BazelEvents | Format::BazelLog) {
                continue;
            }
            // Without test cases there is nothing to check Bazel's verdicts against.
            let has_test_cases = cases.cases.iter().any(|case| !case.outcome.stand_in);
            if has_test_cases || !bazel_reports.is_empty() {
                trees.learn_from_events(cases);
                targets.learn_verdicts(cases);
            }
        }
        trees.guess_roots(&bazel_reports);

        let bazel_reports = self.without_stale_reports(bazel_reports, &trees, &mut targets);
        self.collected.get_mut().full_reports.targets_in_tree = targets.accounted_for() as u64;
        for file in bazel_reports.into_iter().chain(dependent_files) {
            self.correct_and_add(file, &trees);
        }

        let collected = self.collected.get_mut();
        for (folder, shards) in trees.sharded_targets() {
            if !targets.is_stale(&shards.target) {
                let place = Place::of(&folder, None, &self.placement, &trees);
                let findings = &mut collected.open_part(&place).part.findings;
                findings.bazel_shards.push(shards);
            }
        }
        collected.warnings.extend(targets.warnings());
        collected
            .warnings
            .extend(collected.corrections.meson.warnings());
    }

    /// Drops the reports of targets that did not run in this build.
    fn without_stale_reports(
        &self,
        reports: Vec<ParsedFile>,
        trees: &BazelTrees,
        targets: &mut BazelTargets,
    ) -> Vec<ParsedFile> {
        let mut current_reports = Vec::new();
        for report in reports {
            if let Some(file) = layout::bazel_file(&report.path.whole)
                && let Some(label) = trees.label(file.folder)
            {
                targets.learn_report(&label, &report.cases);
                if targets.is_stale(&label) {
                    self.ignore(&report.path, "is left over from an earlier Bazel build");
                    continue;
                }
            }
            current_reports.push(report);
        }
        current_reports
    }

    fn correct_and_add(&mut self, mut file: ParsedFile, trees: &BazelTrees) {
        let part = self.place_outside_bazel(&file.path, None).key;
        let corrections = &self.collected.get_mut().corrections;
        if corrections.is_redundant(&file.path, &file.cases) {
            self.ignore(&file.path, "repeats what the report beside it says");
            return;
        }
        corrections.apply_to_ctest_log(&part, &mut file.cases);
        corrections.meson.apply(&file.path, &mut file.cases);
        let place = Place::of(&file.path, Some(&file.cases), &self.placement, trees);
        self.add(file, place);
    }

    /// Adds the files that still wait, and merges all files into parts.
    pub fn finish(mut self) -> Result<Reading, ReadError> {
        self.budget.check_not_exceeded()?;

        let queue = take(self.queue.get_mut());
        queue
            .into_par_iter()
            .for_each(|(file, place)| self.add(file, place));
        self.add_deferred_files();
        if self.budget.dropped_details() {
            self.warn(
                "the failures' detail text was too much to keep in full; \
                 their messages are all kept",
            );
        }

        let collected = self.collected.into_inner();
        collected.into_reading(&self.placement, self.catalog.into_inner())
    }
}

/// Whether every test ran so many times in a row that the file is from `rerun_disabled_tests`.
fn repeats_every_test(cases: &Cases) -> bool {
    let mut repeats = cases
        .cases
        .iter()
        .filter(|case| case.outcome.status != Status::Skipped)
        .map(|case| (case.parent, cases.name(case)))
        .dedup_with_count()
        .peekable();
    let has_run_a_test = repeats.peek().is_some();
    has_run_a_test && repeats.all(|(times, _test)| times >= MIN_RERUNS)
}
