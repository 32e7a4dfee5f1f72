//! What the collector has gathered so far, and how that becomes a [`Reading`].

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use itertools::Itertools;
use rayon::prelude::*;

use super::corrections::Corrections;
use super::full_reports::FullReports;
use super::identity::IdentifiedFile;
use super::parts::OpenPart;
use super::place::Place;
use crate::formats::input::EntryPath;
use crate::formats::selection::Alternatives;
use crate::formats::{FileOutcome, Format, Placement, ReadError, Reading, text};
use crate::parity::display::{first_few, plural};
use crate::parity::{BrokenFile, Catalog, Counts, Messages, PartKey};

const MAX_WARNINGS: usize = 50;
const MAX_IGNORED_EXAMPLES: usize = 3;
const MAX_BROKEN_EXAMPLES: usize = 5;

/// The threads share this behind one lock. Its sets are sorted, so that the order in which the
/// files arrive does not show in the result.
#[derive(Default)]
pub struct Collected {
    pub warnings: BTreeSet<String>,
    pub corrections: Corrections,
    pub full_reports: FullReports,
    parts: BTreeMap<PartKey, OpenPart>,
    messages: Messages,
    files: Vec<FileOutcome>,
    ignored_files: u64,
    /// The first few ignored files, each with the reason.
    ignored_examples: BTreeSet<String>,
    /// Why the whole upload is refused. Of several reasons, it is the one that sorts first.
    refusal: Option<String>,
    has_selected_tests: bool,
    /// What could have been selected, in the files where nothing was.
    alternatives: Alternatives,
}

impl Collected {
    pub fn add_ignored_file(&mut self, path: &EntryPath, reason: &str) {
        self.ignored_files += 1;
        self.ignored_examples.insert(format!("{path} {reason}"));
        if self.ignored_examples.len() > MAX_IGNORED_EXAMPLES {
            self.ignored_examples.pop_last();
        }
    }

    pub fn refuse(&mut self, reason: String) {
        if self.refusal.as_ref().is_none_or(|first| reason < *first) {
            self.refusal = Some(reason);
        }
    }

    pub fn add_unreadable_file(&mut self, path: &EntryPath, place: &Place, problem: &str) {
        let file_index = self.files.len();
        self.files.push(FileOutcome {
            path: path.to_string(),
            format: None,
            counts: Counts::default(),
            problem: None,
        });
        // The part must exist even if this is its only file, to show that results are missing.
        self.open_part(place);
        self.mark_broken(&place.key, file_index, &text::message(problem));
    }

    /// Takes the results, messages and warnings out of a file, and adds them to its part.
    pub fn add_file(&mut self, file: &mut IdentifiedFile, counts: Counts) {
        let key = file.place.key.clone();
        let file_index = self.files.len();
        self.full_reports
            .add(&key, file_index, &mut file.cases, &file.tests);

        for warning in &file.cases.warnings {
            self.warnings.insert(format!("{}: {warning}", file.path));
        }
        if let Some(warning) = file.place.warning {
            self.warnings.insert(warning.to_owned());
        }
        match file.unselected_parameters.take() {
            Some(parameters) => self.alternatives.extend(parameters),
            None => self.has_selected_tests = true,
        }
        self.messages.absorb(take(&mut file.cases.messages));

        let problem = file.cases.incomplete.take();
        self.files.push(FileOutcome {
            path: file.path.to_string(),
            format: Some(file.cases.format),
            counts,
            problem: None,
        });
        self.open_part(&file.place).add_file(file);
        if let Some(problem) = problem {
            self.mark_broken(&key, file_index, &problem);
        }
    }

    /// Returns the part at this place, and makes it if it is new.
    pub fn open_part(&mut self, place: &Place) -> &mut OpenPart {
        let open_part = self
            .parts
            .entry(place.key.clone())
            .or_insert_with(|| OpenPart::new(place.key.clone()));
        let findings = &mut open_part.part.findings;
        findings.job_id = findings.job_id.max(place.job_id);
        open_part
    }

    /// Records why a file does not hold its whole run. A file keeps only its first problem.
    fn mark_broken(&mut self, key: &PartKey, file_index: usize, problem: &str) {
        let file = &mut self.files[file_index];
        if file.problem.is_some() {
            return;
        }
        file.problem = Some(problem.to_owned());
        self.warnings.insert(format!("{} {problem}", file.path));
        if let Some(open_part) = self.parts.get_mut(key) {
            open_part.part.findings.broken.insert(BrokenFile {
                path: file.path.clone(),
                problem: problem.to_owned(),
            });
        }
    }

    /// Merges each part's files. Fails if no file was readable, or a pattern or a selection
    /// does not fit the files.
    pub fn into_reading(
        mut self,
        placement: &Placement,
        catalog: Catalog,
    ) -> Result<Reading, ReadError> {
        let full_reports = take(&mut self.full_reports);
        for missing in full_reports.missing() {
            self.mark_broken(missing.key, missing.file_index, missing.problem);
        }
        self.files.sort_by(|left, right| left.path.cmp(&right.path));

        if let Some(reason) = self.refusal {
            return Err(ReadError::NothingReadable(reason));
        }
        if let Some(pattern) = &placement.pattern
            && !self.has_file_of(Format::Pattern)
        {
            return Err(ReadError::NothingReadable(pattern.no_match_message()));
        }
        if self.files.iter().all(|file| file.format.is_none()) {
            return Err(ReadError::NothingReadable(self.no_results_message()));
        }
        if let Some(selection) = &placement.selection
            && !self.has_selected_tests
        {
            let message = selection.no_match_message(&self.alternatives);
            return Err(ReadError::NothingReadable(message));
        }

        let (parts, warnings_by_part): (Vec<_>, Vec<_>) = self
            .parts
            .into_par_iter()
            .map(|(_key, part)| part.finish(placement, &catalog))
            .unzip();
        self.warnings.extend(warnings_by_part.into_iter().flatten());

        Ok(Reading {
            catalog,
            parts,
            messages: self.messages,
            files: self.files,
            ignored_files: self.ignored_files,
            warnings: first_warnings(self.warnings),
        })
    }

    fn has_file_of(&self, format: Format) -> bool {
        self.files.iter().any(|file| file.format == Some(format))
    }

    /// Explains an upload in which no file was readable.
    fn no_results_message(&self) -> String {
        if !self.files.is_empty() {
            let mut problems = Vec::new();
            for file in &self.files {
                if let Some(problem) = &file.problem {
                    problems.push(format!("{} {problem}", file.path));
                }
            }
            return first_few(problems, MAX_BROKEN_EXAMPLES);
        }

        let examples = self.ignored_examples.iter().join("; ");
        match self.ignored_files {
            0 => "the input holds no files".to_owned(),
            1 => examples,
            count => {
                let files = plural(count, "file");
                format!("none of the {files} holds test results: {examples}")
            }
        }
    }
}

/// Returns the first warnings, and a last one that counts those left out.
fn first_warnings(warnings: BTreeSet<String>) -> Vec<String> {
    let left_out = warnings.len().saturating_sub(MAX_WARNINGS);
    let mut first = warnings.into_iter().take(MAX_WARNINGS).collect_vec();
    if left_out > 0 {
        first.push(format!("and {}", plural(left_out, "more warning")));
    }
    first
}
