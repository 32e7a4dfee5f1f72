//! Gives the entries of one file their ids in the catalog.

use std::borrow::Cow;
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::RwLock;

use super::ParsedFile;
use super::names::Names;
use super::place::Place;
use super::tries::{self, TestResult};
use crate::formats::Placement;
use crate::formats::input::EntryPath;
use crate::formats::results::{Cases, Format};
use crate::formats::selection::Alternatives;
use crate::parity::ingest::merging::Source;
use crate::parity::{Catalog, Counts, Group, GroupId, Span, StoredId};

/// How many names are looked up under one lock. So few are still in the processor's cache when the
/// new ones among them are added.
const BATCH_SIZE: usize = 2048;
/// If a batch starts with this many new names, the rest are probably new too. They go straight to
/// the step that adds names, which saves looking each up twice.
const NEW_IN_A_ROW: usize = 16;

/// A parsed file whose tests have their ids, and one result each.
pub struct IdentifiedFile {
    pub path: EntryPath,
    pub place: Place,
    pub cases: Cases,
    /// What the merge with the part's other files needs to know about this one.
    pub source: Source,
    /// The group of each of the file's parents.
    pub groups: Vec<Arc<Group>>,
    /// Sorted by id.
    pub tests: Vec<TestResult>,
    /// The parameters of the file's tests, if there is a selection and it matches none of them.
    pub unselected_parameters: Option<Alternatives>,
}

impl IdentifiedFile {
    pub fn new(
        file: ParsedFile,
        place: Place,
        given: &Placement,
        catalog: &RwLock<Catalog>,
    ) -> Self {
        let ParsedFile { path, mut cases } = file;
        cases.compact();
        let source = Source {
            span: Span::covering(cases.sessions.iter().filter_map(|session| session.span)),
            shard: place.bazel_shard,
            is_pytorch: place.is_pytorch || cases.format == Format::PytorchLog,
            job_id: place.job_id,
            merge: given.merge,
            ..Source::default()
        };

        let names = Names::new(&cases, &place, given.selection.as_ref());
        let entries = assign_ids(&cases, &names, catalog);
        let groups = names.groups;
        let (tests, warnings) = tries::fold(&entries, &cases, &place.suite, source, catalog);
        for warning in &warnings {
            cases.warn(warning);
        }

        let mut unselected_parameters = None;
        if let Some(selection) = &given.selection {
            unselected_parameters = selection.alternatives_if_unused(&cases);
            // The file's time is that of every backend, and not only of the selected one.
            cases.elapsed_millis = None;
        }
        // If a target's log is truncated, Bazel's own XML or event has its result.
        if place.is_bazel && cases.format == Format::GoogletestLog {
            cases.incomplete = None;
            cases.needed.clear();
        }
        if place.is_bazel && cases.format == Format::AbsltestLog {
            cases.needed.clear();
        }

        Self {
            path,
            place,
            cases,
            source,
            groups,
            tests,
            unselected_parameters,
        }
    }

    /// Counts the file's tests by status.
    pub fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for result in &self.tests {
            counts.add(&result.outcome);
        }
        counts
    }
}

/// One entry of a file, with the id that its name has. Several entries may have the same id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub test: StoredId,
    pub case_index: u32,
}

/// An entry whose name was not found in the catalog.
struct NewEntry<'a> {
    case_index: u32,
    parent: usize,
    name: Cow<'a, str>,
}

/// Returns the selected entries sorted by id, and adds their new names to the catalog.
///
/// Known names need only the shared lock, so several files are looked up side by side.
fn assign_ids(cases: &Cases, names: &Names<'_>, catalog: &RwLock<Catalog>) -> Vec<Entry> {
    let known_groups = find_groups(&names.groups, &catalog.read());
    let mut group_ids = known_groups.clone();
    let mut entries = Vec::with_capacity(cases.cases.len());
    let mut added_entries = Vec::new();
    let mut new_entries = Vec::new();
    // Tests mostly come in the order of their ids, so the previous id speeds up the search.
    let mut previous_id = None;

    for (batch_number, batch) in cases.cases.chunks(BATCH_SIZE).enumerate() {
        let shared_catalog = catalog.read();
        for (offset, case) in batch.iter().enumerate() {
            let Some(name) = names.of(case) else {
                continue;
            };
            let is_probably_new = offset >= NEW_IN_A_ROW && new_entries.len() == offset;
            let id = match known_groups[case.parent] {
                Some(group) if !is_probably_new => {
                    shared_catalog.find_after(previous_id, group, &name)
                }
                _ => None,
            };
            previous_id = id;

            let case_index = (batch_number * BATCH_SIZE + offset) as u32;
            match id {
                Some(test) => entries.push(Entry { test, case_index }),
                None => new_entries.push(NewEntry {
                    case_index,
                    parent: case.parent,
                    name,
                }),
            }
        }
        drop(shared_catalog);

        if !new_entries.is_empty() {
            let ids = add_names(&new_entries, names, &mut group_ids, &mut catalog.write());
            for (test, NewEntry { case_index, .. }) in ids.into_iter().zip(new_entries.drain(..)) {
                added_entries.push(Entry { test, case_index });
            }
        }
    }

    // New ids are the greater ones, so in this order the sort usually has nothing to do.
    entries.append(&mut added_entries);
    entries.sort();
    entries
}

fn find_groups(groups: &[Arc<Group>], catalog: &Catalog) -> Vec<Option<GroupId>> {
    groups
        .iter()
        .map(|group| catalog.find_group(group))
        .collect_vec()
}

/// Adds the entries' names to the catalog, and returns their ids in the same order.
///
/// `group_ids` has the id of each parent's group, and is filled in as groups are added.
fn add_names(
    new_entries: &[NewEntry<'_>],
    names: &Names<'_>,
    group_ids: &mut [Option<GroupId>],
    catalog: &mut Catalog,
) -> Vec<StoredId> {
    let mut tests = Vec::with_capacity(new_entries.len());
    for entry in new_entries {
        let group = &names.groups[entry.parent];
        let group_id =
            *group_ids[entry.parent].get_or_insert_with(|| catalog.intern_shared_group(group));
        tests.push((group_id, entry.name.as_ref()));
    }
    catalog.intern_all(tests.into_iter())
}
