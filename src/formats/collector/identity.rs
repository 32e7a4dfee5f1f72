//! Gives a file's entries the identity that they have on every platform, and folds tries into one result.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use itertools::Itertools;
use memchr::memmem::Finder;
use parking_lot::RwLock;
use regex::regex;

use super::place::Place;
use crate::formats::layout::{Suite, without_module};
use crate::formats::results::{Case, Cases, Format, Parent, Repeats, WHOLE_SUITE};
use crate::formats::selection::Selection;
use crate::formats::{IndexMap, text};
use crate::parity::ingest::merging::{Merging, Report, Source, Usually, Work};
use crate::parity::ingest::native_names;
use crate::parity::{Catalog, Cause, Group, Outcome, Status, StoredId};

/// How many names are looked up under one lock, so that the new ones among them are still in the processor's cache.
const BATCH: usize = 2048;
/// If a batch opens with this many new names, the rest are probably new too, and are not looked up twice.
const NEW_IN_A_ROW: usize = 16;

fn group(config: &str, suite: &Suite, parent: &Parent) -> Group {
    let (suite, class) = match suite {
        Suite::Folder { module, suite } if !parent.is_fixed => {
            (suite, pytorch_class(parent, module))
        }
        Suite::Named(suite) if !parent.is_fixed => (suite, Cow::from(&parent.class)),
        _ => (&parent.module, Cow::from(&parent.class)),
    };
    Group {
        config: config.to_owned(),
        suite: suite.clone(),
        class: stable_name(&class, parent).into_owned(),
    }
}

/// PyTorch rewrites some reports so that `classname` is only its last segment, and `file` the rest.
fn pytorch_class<'a>(parent: &'a Parent, module: &str) -> Cow<'a, str> {
    match parent
        .module
        .strip_prefix(module)
        .and_then(|rest| rest.strip_prefix('.'))
    {
        Some(outer) if parent.written == parent.class => format!("{outer}.{}", parent.class).into(),
        _ if module.rsplit('.').next() == Some(&parent.written) => "".into(),
        _ => without_module(&parent.written, module).into(),
    }
}

/// Removes what differs between runs or backends. `[0x10]` is a real value, and stays.
fn stable_name<'a>(name: &'a str, parent: &Parent) -> Cow<'a, str> {
    static AT: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("at 0x"));
    if parent.is_googletest && name.contains("DISABLED_") {
        regex!(r"(^|/)DISABLED_").replace_all(name, "$1")
    } else if AT.find(name.as_bytes()).is_some() {
        regex!(r"(?-u:\b|(_))at 0x[0-9a-fA-F]{6,}").replace_all(name, "${1}at 0x…")
    } else {
        Cow::Borrowed(name)
    }
}

/// One test of a file, with the index of the entry that decided.
#[derive(Clone, Copy)]
pub struct Resolved {
    pub test: StoredId,
    pub outcome: Outcome,
    pub case: usize,
    pub work: Work,
}

pub struct Identified {
    /// Sorted by id.
    pub resolved: Vec<Resolved>,
    pub warnings: Vec<String>,
}

/// A file's entries, and what decides their identity.
pub struct File<'a> {
    cases: &'a Cases,
    suite: &'a Suite,
    selection: Option<&'a Selection>,
    source: Source,
    /// One search of the whole file usually spares every name its own.
    has_unstable_names: bool,
    /// By parent, as are the next two.
    pub groups: Vec<Arc<Group>>,
    is_selected: Vec<bool>,
    source_files: Vec<u32>,
}

impl<'a> File<'a> {
    pub fn new(
        cases: &'a Cases,
        place: &'a Place,
        selection: Option<&'a Selection>,
        source: Source,
    ) -> Self {
        let suite = &place.suite;
        let selected_group = |parent: &Parent| {
            let mut group = group(&place.key.slot.config, suite, parent);
            let class = selection.and_then(|selection| selection.take_from(&group.class));
            let is_selected = class.map(|class| group.class = class).is_some();
            (Arc::new(group), is_selected)
        };
        let (groups, is_selected) = cases.parents.iter().map(selected_group).unzip();
        let source_file = |parent: &Parent| match suite {
            // PyTorch spells one file in several ways.
            Suite::Folder { .. } => 0,
            Suite::Named(_) if !parent.module.is_empty() => text::checksum(&parent.module),
            _ => parent.source_file,
        };
        Self {
            cases,
            suite,
            selection,
            source,
            has_unstable_names: cases.may_have_in_a_name("at 0x")
                || cases.parents.iter().any(|parent| parent.is_googletest)
                    && cases.may_have_in_a_name("DISABLED_"),
            groups,
            is_selected,
            source_files: cases.parents.iter().map(source_file).collect(),
        }
    }

    /// None for a test that is not selected. What stands for a whole module belongs to every selection.
    #[inline]
    fn name(&self, case: &Case) -> Option<Cow<'a, str>> {
        let is_ctest = matches!(
            self.cases.format,
            Format::CtestLog | Format::CtestJunit | Format::CtestXml
        );
        let name = self.cases.name(case);
        let name = if self.has_unstable_names {
            stable_name(name, &self.cases.parents[case.parent])
        } else {
            name.into()
        };
        let name = match name {
            Cow::Borrowed(name) if is_ctest => native_names::ctest_name(name),
            name => name,
        };
        let Some(selection) = self.selection else {
            return Some(name);
        };
        match selection.take_from(&name) {
            Some(rest) if !rest.is_empty() => Some(rest.into()),
            Some(_) => Some(name),
            None if self.is_selected[case.parent] => Some(name),
            None => (case.outcome.cause == Some(Cause::Collection) || name == WHOLE_SUITE)
                .then_some(name),
        }
    }

    fn work(&self, case: &Case) -> Work {
        Work {
            file: self.source_files[case.parent],
            ..case.work
        }
    }

    pub fn resolve(&self, catalog: &RwLock<Catalog>) -> Identified {
        let cases = &self.cases.cases;
        let mut entries = self.intern(catalog);
        entries.sort();
        let mut sources = self
            .cases
            .sessions
            .iter()
            .map(|one| Source {
                span: one.span,
                ..self.source
            })
            .collect_vec();
        let mut resolved = Vec::with_capacity(entries.len());
        let mut repeated = Vec::new();
        for alike in entries.chunk_by(|a, b| a.0 == b.0) {
            if let [(test, case)] = *alike {
                let case = case as usize;
                let Case {
                    outcome, session, ..
                } = cases[case];
                resolved.push(Resolved {
                    test,
                    outcome,
                    case,
                    work: self.work(&cases[case]),
                });
                sources[session as usize].tests += 1;
            } else {
                repeated.push(self.distinct_tests(alike));
            }
        }
        let all_reports = || {
            repeated
                .iter()
                .flatten()
                .map(|entries| entries.reports.as_slice())
        };
        all_reports()
            .flatten()
            .for_each(|report| sources[report.source as usize].tests += 1);
        let merging = Merging::new(&sources, all_reports());
        let mut warnings = Vec::new();
        for tests in &repeated {
            let mut tests = tests
                .iter()
                .map(|entries| self.decide(&merging, entries, &mut warnings))
                .collect_vec();
            // The plain name goes to a test that runs, and not to a disabled one of the same name.
            tests.sort_by_key(|one| one.outcome.cause == Some(Cause::Disabled));
            for (number, one) in tests.iter_mut().enumerate().skip(1) {
                let mut catalog = catalog.write();
                let group = catalog.group_of(one.test);
                let name = format!("{} #{}", catalog.name(one.test), number + 1);
                one.test = catalog.intern(group, &name);
            }
            resolved.extend(tests);
        }
        if !repeated.is_empty() {
            resolved.sort_by_key(|one| one.test);
        }
        Identified { resolved, warnings }
    }

    /// Each entry's id, with its index. Known names need only the shared lock, so files are looked up side by side.
    fn intern(&self, catalog: &RwLock<Catalog>) -> Vec<(StoredId, u32)> {
        let known_groups = {
            let catalog = catalog.read();
            self.groups
                .iter()
                .map(|group| catalog.find_group(group))
                .collect_vec()
        };
        let mut group_ids = known_groups.clone();
        let mut known = Vec::with_capacity(self.cases.cases.len());
        let mut added = Vec::new();
        let mut new = Vec::new();
        let mut previous = None;
        for (first, batch) in (0..).step_by(BATCH).zip(self.cases.cases.chunks(BATCH)) {
            let shared = catalog.read();
            for (index, case) in (first..).zip(batch) {
                let Some(name) = self.name(case) else {
                    continue;
                };
                let seems_new = new.len() >= NEW_IN_A_ROW && new.len() == (index - first) as usize;
                previous = known_groups[case.parent]
                    .filter(|_| !seems_new)
                    .and_then(|group| shared.find_after(previous, group, &name));
                match previous {
                    Some(test) => known.push((test, index)),
                    None => new.push((index, case.parent, name)),
                }
            }
            drop(shared);
            if !new.is_empty() {
                let mut catalog = catalog.write();
                let mut group_id = |parent: usize| {
                    *group_ids[parent]
                        .get_or_insert_with(|| catalog.intern_shared_group(&self.groups[parent]))
                };
                let tests = new
                    .iter()
                    .map(|(_, parent, name)| (group_id(*parent), &**name))
                    .collect_vec();
                let ids = catalog.intern_all(tests.into_iter());
                added.extend(ids.into_iter().zip(new.drain(..).map(|(index, ..)| index)));
            }
        }
        // New ids are the greater ones, so this is usually sorted.
        known.append(&mut added);
        known
    }

    /// Splits entries with one id into tests, and folds their tries.
    /// Entries are the same test only if the file spells their names the same.
    fn distinct_tests(&self, alike: &[(StoredId, u32)]) -> Vec<Entries> {
        let cases = self.cases;
        let mut tests = IndexMap::<_, Entries>::default();
        let mut last_tries = foldhash::HashMap::<_, usize>::default();
        for &(test, index) in alike {
            let index = index as usize;
            let case = &cases.cases[index];
            let class = if matches!(self.suite, Suite::Folder { .. }) {
                ""
            } else {
                &cases.parents[case.parent].class
            };
            // Names that lost a letter in decoding may have differed in just that letter.
            let apart = cases
                .name(case)
                .contains(char::REPLACEMENT_CHARACTER)
                .then_some(index);
            let spelling = (class, cases.name(case), apart);
            let entries = tests.entry(spelling).or_default();
            let work = Work {
                number: case.origin.wrapping_add(1),
                ..self.work(case)
            };
            let line_of_tries = (spelling, case.session, work);
            if let Some(&at) = last_tries.get(&line_of_tries)
                && let Some(outcome) = self.as_next_try(case, entries.reports[at].outcome)
            {
                if outcome.status == case.outcome.status {
                    entries.cases[at] = index;
                }
                entries.reports[at].outcome = outcome;
                continue;
            }
            last_tries.insert(line_of_tries, entries.reports.len());
            entries.reports.push(Report {
                test,
                source: case.session,
                work,
                outcome: case.outcome,
            });
            entries.cases.push(index);
        }
        tests.into_values().collect()
    }

    /// The test's result after this entry, if the file shows it to be another try of the earlier one.
    fn as_next_try(&self, case: &Case, earlier: Outcome) -> Option<Outcome> {
        match self.cases.sessions[case.session as usize].repeats {
            _ if case.in_teardown && earlier.status == Status::Failed => Some(earlier),
            // Only PyTorch's runner writes a failed try as a failure.
            Repeats::TriesShownAsPasses
                if earlier.status.is_failure() && !self.source.is_pytorch =>
            {
                None
            }
            Repeats::TriesShownAsPasses => Some(Outcome {
                saw_failure: true,
                ..case.outcome
            }),
            Repeats::Tries if case.outcome.status == Status::Skipped => Some(earlier),
            Repeats::Tries => Some(case.outcome.after(earlier)),
            Repeats::Unexplained => None,
        }
    }

    /// Adds a warning if it is the first.
    fn decide(
        &self,
        merging: &Merging<'_>,
        Entries { reports, cases }: &Entries,
        warnings: &mut Vec<String>,
    ) -> Resolved {
        let suite_names = reports
            .iter()
            .map(|one| self.cases.sessions[one.source as usize].name);
        let usually = if suite_names.into_iter().all_equal() {
            Usually::Last
        } else {
            Usually::Worst
        };
        let decision = merging.decide(reports, usually);
        let case = cases[decision.by];
        let name = self.cases.name(&self.cases.cases[case]);
        let is_unexplained = decision.unexplained.is_some();
        let are_different = !reports
            .iter()
            .map(|one| (one.work.number, one.work.file))
            .all_equal();
        if warnings.is_empty() && (are_different || is_unexplained && usually == Usually::Worst) {
            warnings.push(format!(
                "different tests share a name, such as {name}; the worst result counts"
            ));
        } else if warnings.len() < 2 && is_unexplained && !decision.outcome.status.is_failure() {
            warnings.push(format!(
                "{name} has several results, and nothing shows a retry; the last counts. If they are different tests, \
                 name them apart. Else choose with merge=worst or merge=best"
            ));
        }
        let work = self.work(&self.cases.cases[case]);
        Resolved {
            test: reports[0].test,
            outcome: decision.outcome,
            case,
            work,
        }
    }
}

/// A test's reports in one file, and the index of each one's entry.
#[derive(Default)]
struct Entries {
    reports: Vec<Report>,
    cases: Vec<usize>,
}
