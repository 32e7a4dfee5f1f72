//! Makes Meson's `testlog.json` name its tests as the JUnit XML of the same run does.
//!
//! The two files then merge like any others, so an expected failure in the JSON beats the pass
//! that the XML shows for it.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use crate::formats::input::EntryPath;
use crate::formats::layout;
use crate::formats::results::{Case, Cases, Format, Parent, meson};
use crate::parity::{Cause, Status};

const XML_ENDING: &str = ".junit.xml";
const JSON_ENDING: &str = ".json";
/// How the files' names begin, unless `--logbase` says otherwise.
const USUAL_NAME: &str = "testlog";

/// A run is known by the path of its files without their endings.
#[derive(Default)]
pub struct MesonRuns {
    xml_by_run: BTreeMap<String, XmlTests>,
    runs_with_json: BTreeSet<String>,
}

#[derive(Default)]
struct XmlTests {
    parents: Vec<Parent>,
    /// Indices in `parents`, by the test's name.
    parents_by_name: HashMap<String, Vec<usize>>,
}

impl MesonRuns {
    pub fn learn(&mut self, path: &EntryPath, cases: &Cases) {
        if cases.format == Format::MesonJson {
            let run = run_of(path, JSON_ENDING);
            self.runs_with_json.extend(run.map(str::to_owned));
        } else if let Some(run) = run_of(path, XML_ENDING)
            && layout::file_name(run).starts_with(USUAL_NAME)
        {
            let xml = self.xml_by_run.entry(run.to_owned()).or_default();
            xml.add(cases);
        }
    }

    /// Corrects `testlog.json`. Any other file stays as it is.
    pub fn apply(&self, path: &EntryPath, json: &mut Cases) {
        if json.format != Format::MesonJson {
            return;
        }
        let xml = run_of(path, JSON_ENDING).and_then(|run| self.xml_by_run.get(run));
        for entry in 0..json.cases.len() {
            let case = &json.cases[entry];
            let name = json.name(case);
            let program = meson::program_of_subtest(&json.parents[case.parent]);

            if let Some(parent) = xml.and_then(|xml| xml.parent_of(name, program)) {
                json.cases[entry].parent = json.parent(parent.clone());
                continue;
            }
            // The XML has a program's subtests in place of the program.
            let is_replaced_by_subtests = xml.is_some() && !has_result_of_its_own(case);
            if program.is_some() || is_replaced_by_subtests {
                json.discard(entry);
            }
        }
    }

    /// Returns a warning for each XML report that came without its JSON.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let runs = self.xml_by_run.keys();
        let without_json = runs.filter(|run| !self.runs_with_json.contains(*run));
        without_json.map(|run| {
            format!(
                "{run}{XML_ENDING}: Meson's XML writes an expected failure as a pass; \
                 upload testlog.json too"
            )
        })
    }
}

impl XmlTests {
    fn add(&mut self, xml: &Cases) {
        let first_parent = self.parents.len();
        self.parents.extend_from_slice(&xml.parents);
        for case in &xml.cases {
            let parents = self.parents_by_name.entry(xml.name(case).to_owned());
            parents.or_default().push(first_parent + case.parent);
        }
    }

    /// Returns the parent of the program with this name, or of a subtest of `program`.
    fn parent_of(&self, name: &str, program: Option<&str>) -> Option<&Parent> {
        let indices = self.parents_by_name.get(name)?;
        let mut parents = indices.iter().map(|&index| &self.parents[index]);
        match program {
            Some(program) => parents.find(|parent| parent.written.ends_with(program)),
            None => parents.next_back(),
        }
    }
}

/// Whether a program's result says something that those of its subtests do not.
fn has_result_of_its_own(program: &Case) -> bool {
    let outcome = program.outcome;
    outcome.status == Status::Error || matches!(outcome.cause, Some(Cause::Crash | Cause::Timeout))
}

/// Returns the path up to the ending, which a packing such as `.gz` may follow.
fn run_of<'a>(path: &'a EntryPath, ending: &str) -> Option<&'a str> {
    let (run, _packing) = path.whole.rsplit_once(ending)?;
    Some(run)
}
