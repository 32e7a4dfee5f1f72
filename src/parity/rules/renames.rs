//! Applies `[[rename]]` rules, and corrects old spellings.
//!
//! Stored results keep their ids, and are renamed whenever they are read.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;

use super::{Field, Rename};
use crate::parity::ingest::spelling;
use crate::parity::{
    Catalog, Counts, Group, RenamedId, Results, RunSummary, StoredId, SuiteFact, Test, TestId,
    TestName,
};

#[derive(Clone, Default)]
pub struct RenamedCatalog {
    /// Tests as result files name them.
    pub stored: Catalog,
    /// Tests under their new names. Without renames it shares all its memory with `stored`.
    pub names: Catalog<RenamedId>,
    mapping: Option<Mapping>,
}

#[derive(Clone, Default)]
struct Mapping {
    rules: Vec<Rename>,
    /// By stored id.
    renamed: Vec<RenamedId>,
    /// By renamed id: the lowest stored id, which stays the same as the catalog grows.
    first_stored: Vec<StoredId>,
    /// By stored id: another stored id with the same new name. From `first_stored`, these lead to all of them.
    next_stored: Vec<Option<StoredId>>,
    /// By rule: how many stored tests it changed.
    changed: Vec<u32>,
}

#[derive(Clone)]
pub struct RenamedResults {
    pub results: Results<RenamedId>,
    /// The tests that more than one of the run's tests were renamed to.
    pub collisions: Vec<RenamedId>,
    /// Each with its config, under the new names. The latest attempt's come first.
    pub facts: Arc<[(String, SuiteFact)]>,
}

/// A run's counts under its configs' new names. Only renames of a whole config can apply.
pub fn renamed_configs(summary: &RunSummary, renames: &[Rename]) -> BTreeMap<String, Counts> {
    let mut configs = BTreeMap::<_, Counts>::new();
    for (config, counts) in &summary.configs {
        let group = Group {
            config: config.clone(),
            suite: String::new(),
            class: String::new(),
        };
        *configs
            .entry(renamed_group(&group, renames).config)
            .or_default() += *counts;
    }
    configs
}

fn renamed_group(group: &Group, renames: &[Rename]) -> Group {
    rename(Test { group, name: "" }, renames).0.into_owned()
}

impl RenamedCatalog {
    pub fn new(stored: &Catalog, renames: &[Rename]) -> Self {
        Self::default().grown(stored.clone(), renames)
    }

    /// Adds the tests that `stored` has gained. The renames must be the same as before.
    pub fn grown(self, stored: Catalog, renames: &[Rename]) -> Self {
        let is_old = |at| spelling::corrected(stored.test(StoredId::at(at))).is_some();
        let has_old_spellings = || {
            self.mapping.is_some()
                || (self.stored.len()..stored.len())
                    .into_par_iter()
                    .any(is_old)
        };
        if renames.is_empty() && !has_old_spellings() {
            return Self {
                names: stored.without_renames(),
                stored,
                mapping: None,
            };
        }
        let mut names = if self.mapping.is_some() {
            self.names
        } else {
            Catalog::default()
        };
        let mut mapping = Mapping {
            rules: renames.to_vec(),
            ..self.mapping.unwrap_or_default()
        };
        mapping.changed.resize(renames.len(), 0);
        let new: Vec<_> = stored.ids().skip(mapping.renamed.len()).collect();
        for batch in new.chunks(1 << 16) {
            let renamed: Vec<_> = batch
                .par_iter()
                .map(|&id| rename(stored.test(id), renames))
                .collect();
            for (&id, (group, name, changed_by)) in batch.iter().zip(renamed) {
                let group = names.intern_group(&group);
                let renamed_id = names.intern(group, &name);
                let first = mapping.first_stored.get(renamed_id.index()).copied();
                let next = first.and_then(|first| mapping.next_stored[first.index()].replace(id));
                mapping.next_stored.push(next);
                if first.is_none() {
                    mapping.first_stored.push(id);
                }
                mapping.renamed.push(renamed_id);
                changed_by
                    .into_iter()
                    .for_each(|rule| mapping.changed[rule] += 1);
            }
        }
        Self {
            stored,
            names,
            mapping: Some(mapping),
        }
    }

    pub fn test(&self, id: RenamedId) -> Test<'_> {
        self.names.test(id)
    }

    pub fn renamed_id(&self, id: StoredId) -> RenamedId {
        self.mapping
            .as_ref()
            .map_or(RenamedId(id.0), |mapping| mapping.renamed[id.index()])
    }

    /// An id that may be kept, since it means the same test under any later renames.
    pub fn stored_id(&self, id: RenamedId) -> StoredId {
        self.mapping
            .as_ref()
            .map_or(StoredId(id.0), |mapping| mapping.first_stored[id.index()])
    }

    /// Every test that was renamed to this one.
    pub fn stored_ids(&self, id: RenamedId) -> Vec<StoredId> {
        let next = |id: &StoredId| self.mapping.as_ref()?.next_stored[id.index()];
        std::iter::successors(Some(self.stored_id(id)), next)
            .sorted_unstable()
            .collect()
    }

    /// The test's new name, and every other name that result files have given it.
    pub fn spellings(&self, id: RenamedId) -> impl Iterator<Item = Test<'_>> {
        let renamed = self.test(id);
        let stored = if self.mapping.is_some() {
            self.stored_ids(id)
        } else {
            Vec::new()
        };
        let others = stored
            .into_iter()
            .map(|id| self.stored.test(id))
            .filter(move |test| *test != renamed);
        std::iter::once(renamed).chain(others)
    }

    /// By its new name, or as result files spell it.
    pub fn find(&self, test: &TestName) -> Option<RenamedId> {
        self.names
            .find_test(test)
            .or_else(|| self.stored.find_test(test).map(|id| self.renamed_id(id)))
    }

    /// The names that a run's own files give the test. Where the run lacks it, every name that it has had.
    pub fn as_written(&self, test: RenamedId, run: &Results) -> Vec<TestName> {
        let spellings = self
            .stored_ids(test)
            .into_iter()
            .max_set_by_key(|&id| run.get(id).is_present());
        let is_selection = run.is_selection();
        let runnable = |Test { group, name }: Test<'_>| {
            // Where the selected parameter stood is not stored, so the name is that of all the parameter sets.
            TestName::from(Test {
                group,
                name: name
                    .split_once('[')
                    .filter(|_| is_selection)
                    .map_or(name, |(function, _)| function),
            })
        };
        spellings
            .into_iter()
            .map(|id| runnable(self.stored.test(id)))
            .collect()
    }

    pub fn changed_by(&self, rename: usize) -> u32 {
        self.mapping
            .as_ref()
            .and_then(|mapping| mapping.changed.get(rename))
            .copied()
            .unwrap_or_default()
    }

    /// The config that the group's tests get if they are uploaded under `config`.
    pub fn renamed_config(&self, config: &str, group: &Group) -> String {
        renamed_group(
            &Group {
                config: config.to_owned(),
                ..group.clone()
            },
            self.rules(),
        )
        .config
    }

    fn rules(&self) -> &[Rename] {
        self.mapping.as_ref().map_or(&[], |mapping| &mapping.rules)
    }

    pub fn rename_results(&self, results: Results) -> RenamedResults {
        // A fact about a suite follows that suite to its new name and config.
        let follow = |(config, fact): (&str, &SuiteFact)| {
            let class = fact.class.clone().unwrap_or_default();
            let group = Group {
                config: config.to_owned(),
                suite: fact.suite.clone(),
                class,
            };
            let Group {
                config,
                suite,
                class,
            } = renamed_group(&group, self.rules());
            (
                config,
                SuiteFact {
                    suite,
                    class: fact.class.as_ref().map(|_| class),
                    ..fact.clone()
                },
            )
        };
        let facts = results.facts().into_iter().map(follow).collect();
        let (results, collisions) = match &self.mapping {
            Some(mapping) => results.renamed(&mapping.renamed),
            None => (results.without_renames(), Vec::new()),
        };
        RenamedResults {
            results,
            collisions,
            facts,
        }
    }

    /// The results as they are stored, unless renames have changed them.
    pub fn stored_results(&self, renamed: &RenamedResults) -> Option<Results> {
        self.mapping.is_none().then(|| renamed.results.as_stored())
    }
}

/// The test's new group and name, and the rules that changed it.
pub fn rename<'a>(
    test: Test<'a>,
    renames: &[Rename],
) -> (Cow<'a, Group>, Cow<'a, str>, Vec<usize>) {
    let corrected = spelling::corrected(test).map(|(group, name)| (group, Cow::Owned(name)));
    let (mut group, mut name) =
        corrected.unwrap_or((Cow::Borrowed(test.group), Cow::Borrowed(test.name)));
    let mut changed_by = Vec::new();
    for (index, rule) in renames.iter().enumerate() {
        if !(rule.selector.matches_group(&group) && rule.selector.matches_name(&name)) {
            continue;
        }
        let old = rule.field.of(Test {
            group: &group,
            name: &name,
        });
        let Cow::Owned(new) = rule.from.replace_all(old, &rule.to) else {
            continue;
        };
        if new != old {
            changed_by.push(index);
            match rule.field {
                Field::Config => group.to_mut().config = new,
                Field::Suite => group.to_mut().suite = new,
                Field::Class => group.to_mut().class = new,
                Field::Name => name = Cow::Owned(new),
            }
        }
    }
    (group, name, changed_by)
}
