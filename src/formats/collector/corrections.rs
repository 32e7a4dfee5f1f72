//! Corrects one file of an upload with what another file of the same run shows.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::{HashMap, HashSet};

use super::identity::IdentifiedFile;
use super::meson_runs::MesonRuns;
use super::tries::TestResult;
use crate::formats::input::EntryPath;
use crate::formats::results::{self, Cases, Format};
use crate::parity::{PartKey, Status, StoredId};

/// What the files have shown so far that can correct others.
#[derive(Default)]
pub struct Corrections {
    /// The folders that hold deqp-runner's `results.csv`.
    deqp_folders: HashSet<String>,
    /// 64-bit hashes of the names in each part's CTest XML.
    ctest_xml_names: BTreeMap<PartKey, HashSet<u64>>,
    lit: BTreeMap<PartKey, LitResults>,
    pub meson: MesonRuns,
}

/// What lit's JSON and console say that its XML cannot.
#[derive(Default)]
struct LitResults {
    /// The expected failures and the errors.
    statuses: HashMap<StoredId, Status>,
    /// Some file names all the expected failures.
    has_all_xfails: bool,
}

/// Whether the file must wait for all the others, because they change what it counts for.
pub fn depends_on_other_files(cases: &Cases) -> bool {
    match cases.format {
        Format::CtestLog
        | Format::BazelLog
        | Format::BazelEvents
        | Format::LitXml
        | Format::MesonJson => true,
        Format::Deqp => !cases.needed.is_empty(),
        _ => false,
    }
}

impl Corrections {
    /// Learns from deqp-runner's full results, from CTest's XML and from Meson's files.
    pub fn learn(&mut self, path: &EntryPath, part: PartKey, cases: &Cases) {
        match cases.format {
            Format::Deqp if cases.needed.is_empty() => {
                self.deqp_folders.insert(folder_of(path).to_owned());
            }
            Format::CtestJunit | Format::CtestXml => {
                let names = cases.cases.iter().map(|case| hash_of(cases.name(case)));
                self.ctest_xml_names.entry(part).or_default().extend(names);
            }
            _ => self.meson.learn(path, cases),
        }
    }

    /// Whether a deferred file says nothing more than the report beside it.
    pub fn is_redundant(&self, path: &EntryPath, cases: &Cases) -> bool {
        cases.format == Format::Deqp && self.deqp_folders.contains(folder_of(path))
    }

    /// Makes a CTest log count programs if CTest's XML does. Any other file stays as it is.
    pub fn apply_to_ctest_log(&self, part: &PartKey, cases: &mut Cases) {
        if cases.format != Format::CtestLog {
            return;
        }
        let xml_names = self.ctest_xml_names.get(part);
        let is_in_xml = |name: &str| xml_names.is_some_and(|names| names.contains(&hash_of(name)));
        results::choose_programs_or_cases(cases, is_in_xml);
    }

    /// Learns from lit's JSON and console, and corrects its XML, which is added after them.
    pub fn apply_to_lit(&mut self, file: &mut IdentifiedFile) {
        let key = &file.place.key;
        let cases = &mut file.cases;
        match cases.format {
            Format::LitJson | Format::LitLog => self.lit_results(key).learn(cases, &file.tests),
            Format::LitXml => self.lit_results(key).correct_xml(cases, &mut file.tests),
            _ => {}
        }
    }

    fn lit_results(&mut self, key: &PartKey) -> &mut LitResults {
        self.lit.entry(key.clone()).or_default()
    }
}

fn hash_of(name: &str) -> u64 {
    foldhash::quality::FixedState::default().hash_one(name)
}

impl LitResults {
    fn learn(&mut self, cases: &Cases, results: &[TestResult]) {
        self.has_all_xfails |= cases.needed.is_empty();
        for result in results {
            let status = result.outcome.status;
            if matches!(status, Status::Xfailed | Status::Error) {
                self.statuses.insert(result.test, status);
            }
        }
    }

    /// The XML writes an expected failure as a pass, and an error as a failure.
    fn correct_xml(&self, cases: &mut Cases, results: &mut [TestResult]) {
        for TestResult { test, outcome, .. } in results {
            match (outcome.status, self.statuses.get(test)) {
                (Status::Passed, Some(Status::Xfailed)) => outcome.status = Status::Xfailed,
                (Status::Failed, Some(Status::Error)) => outcome.status = Status::Error,
                _ => {}
            }
        }
        if !self.has_all_xfails {
            cases.warn(
                "lit's XML writes an expected failure (XFAIL) as a pass; \
                 upload the JSON of `lit -o` too",
            );
        }
    }
}

fn folder_of(path: &EntryPath) -> &str {
    match path.whole.rsplit_once('/') {
        Some((folder, _file_name)) => folder,
        None => "",
    }
}
