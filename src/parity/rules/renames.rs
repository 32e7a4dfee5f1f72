//! Applies `[[rename]]` rules, and joins tests that were stored under an old spelling.
//!
//! Stored results keep their ids, and are renamed whenever they are read.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;

use super::{Field, Rename};
use crate::parity::{
    Catalog, Counts, Group, RenamedId, Results, RunSummary, StoredId, SuiteFact, Test, TestId,
    TestName,
};

/// How many tests are renamed in parallel before their new names are added to the catalog.
const BATCH_SIZE: usize = 65_536;

/// A catalog, and the same tests under their new names.
#[derive(Clone, Default)]
pub struct RenamedCatalog {
    /// Tests as result files name them.
    pub stored: Catalog,
    /// Tests under their new names. Without renames it shares all its memory with `stored`.
    pub names: Catalog<RenamedId>,
    /// None if no test has a new name, so that stored and renamed ids are equal.
    mapping: Option<Mapping>,
}

/// Translates between stored ids and renamed ids.
#[derive(Clone, Default)]
struct Mapping {
    rules: Vec<Rename>,
    /// By stored id.
    renamed: Vec<RenamedId>,
    /// By renamed id: the lowest stored id, which stays the same as the catalog grows.
    first_stored: Vec<StoredId>,
    /// By stored id: another stored id with the same new name. These form a linked list that
    /// starts at `first_stored`.
    next_stored: Vec<Option<StoredId>>,
    /// By rule: how many stored tests it changed.
    changed: Vec<u32>,
}

impl Mapping {
    /// Records the new id of the next stored test.
    fn push(&mut self, stored: StoredId, renamed: RenamedId) {
        self.renamed.push(renamed);
        if let Some(first) = self.first_stored.get(renamed.index()) {
            // Insert it into the linked list, right after the first.
            let second = self.next_stored[first.index()].replace(stored);
            self.next_stored.push(second);
        } else {
            self.first_stored.push(stored);
            self.next_stored.push(None);
        }
    }

    /// Renames the stored tests that have no new id yet, and adds their new names to `names`.
    fn add_new_tests(
        &mut self,
        stored: &Catalog,
        names: &mut Catalog<RenamedId>,
        renames: &[Rename],
    ) {
        let new_ids: Vec<_> = stored.ids().skip(self.renamed.len()).collect();
        for batch in new_ids.chunks(BATCH_SIZE) {
            let renamed_tests: Vec<_> = batch
                .par_iter()
                .map(|&id| rename(stored.current_spelling(id), renames))
                .collect();
            for (&id, renamed) in batch.iter().zip(renamed_tests) {
                let group = names.intern_group(&renamed.group);
                self.push(id, names.intern(group, &renamed.name));
                for rule in renamed.changed_by {
                    self.changed[rule] += 1;
                }
            }
        }
    }
}

/// A run's results under their new names.
#[derive(Clone)]
pub struct RenamedResults {
    pub results: Results<RenamedId>,
    /// Each with its config, under the new names. The latest attempt's come first.
    pub facts: Arc<[(String, SuiteFact)]>,
}

/// One test after the renames have been applied.
pub struct RenamedTest<'a> {
    pub group: Cow<'a, Group>,
    pub name: Cow<'a, str>,
    /// The indexes of the rules that changed it.
    pub changed_by: Vec<usize>,
}

/// Returns a run's counts under its configs' new names.
pub fn renamed_configs(summary: &RunSummary, renames: &[Rename]) -> BTreeMap<String, Counts> {
    let mut configs = BTreeMap::<_, Counts>::new();
    for (config, counts) in &summary.configs {
        *configs.entry(renamed_config(config, renames)).or_default() += *counts;
    }
    configs
}

/// Returns a config's new name. Only renames of a whole config apply.
pub fn renamed_config(config: &str, renames: &[Rename]) -> String {
    let group = Group {
        config: config.to_owned(),
        suite: String::new(),
        class: String::new(),
    };
    renamed_group(&group, renames).config
}

fn renamed_group(group: &Group, renames: &[Rename]) -> Group {
    rename(Test { group, name: "" }, renames).group.into_owned()
}

impl RenamedCatalog {
    pub fn new(stored: &Catalog, renames: &[Rename]) -> Self {
        Self::default().grown(stored.clone(), renames)
    }

    /// Adds the tests that `stored` has gained. The renames must be the same as before.
    pub fn grown(self, stored: Catalog, renames: &[Rename]) -> Self {
        if renames.is_empty() && !stored.has_old_spellings() {
            return Self {
                names: stored.without_renames(),
                stored,
                mapping: None,
            };
        }

        let (mut mapping, mut names) = match self.mapping {
            Some(mapping) => (mapping, self.names),
            None => (Mapping::default(), Catalog::default()),
        };
        mapping.rules = renames.to_vec();
        mapping.changed.resize(renames.len(), 0);
        mapping.add_new_tests(&stored, &mut names, renames);
        Self {
            stored,
            names,
            mapping: Some(mapping),
        }
    }

    /// Returns the test under its new name.
    pub fn test(&self, id: RenamedId) -> Test<'_> {
        self.names.test(id)
    }

    pub fn renamed_id(&self, id: StoredId) -> RenamedId {
        match &self.mapping {
            Some(mapping) => mapping.renamed[id.index()],
            None => RenamedId(id.0),
        }
    }

    /// Returns an id that may be kept, since it means the same test under any later renames.
    pub fn stored_id(&self, id: RenamedId) -> StoredId {
        match &self.mapping {
            Some(mapping) => mapping.first_stored[id.index()],
            None => StoredId(id.0),
        }
    }

    /// Returns every test that was renamed to this one, in the order of their ids.
    pub fn stored_ids(&self, id: RenamedId) -> Vec<StoredId> {
        let mut current = self.stored_id(id);
        let mut ids = vec![current];
        if let Some(mapping) = &self.mapping {
            while let Some(next) = mapping.next_stored[current.index()] {
                ids.push(next);
                current = next;
            }
        }
        ids.sort_unstable();
        ids
    }

    /// Returns true if renames gave several different tests this name. Old spellings of one test's
    /// name do not count as different tests.
    pub fn is_folded(&self, id: RenamedId) -> bool {
        let stored_ids = self.stored_ids(id).into_iter();
        let mut spellings = stored_ids.map(|id| self.stored.current_spelling(id));
        !spellings.all_equal()
    }

    /// Returns the test's new name, and then every other name that result files have given it.
    pub fn spellings(&self, id: RenamedId) -> impl Iterator<Item = Test<'_>> {
        let renamed = self.test(id);
        let stored = if self.mapping.is_some() {
            self.stored_ids(id)
        } else {
            Vec::new()
        };
        let old_names = stored
            .into_iter()
            .map(|id| self.stored.test(id))
            .filter(move |test| *test != renamed);
        std::iter::once(renamed).chain(old_names)
    }

    /// Finds a test by its new name, or else as result files spell it.
    pub fn find(&self, test: &TestName) -> Option<RenamedId> {
        if let Some(id) = self.names.find_test(test) {
            return Some(id);
        }
        let stored = self.stored.find_test(test)?;
        Some(self.renamed_id(stored))
    }

    /// Returns the names that a run's own files give the test.
    ///
    /// If the run lacks the test, it returns every name that the test has had. For a run that was
    /// read with `--select`, the names have no parameters.
    pub fn as_written(&self, test: RenamedId, run: &Results) -> Vec<TestName> {
        let mut ids = self.stored_ids(test);
        if ids.iter().any(|&id| run.get(id).is_present()) {
            ids.retain(|&id| run.get(id).is_present());
        }

        let is_selection = run.is_selection();
        let mut names = Vec::new();
        for id in ids {
            let mut test = self.stored.test(id);
            // `--select` removes one parameter from each name, and its position is not stored. So
            // give the function's name, which runs all its parameter sets.
            if is_selection && let Some((function, _parameters)) = test.name.split_once('[') {
                test.name = function;
            }
            names.push(TestName::from(test));
        }
        names
    }

    /// Returns how many stored tests the rename at this index changed.
    pub fn tests_changed_by(&self, rename: usize) -> u32 {
        match &self.mapping {
            Some(mapping) => mapping.changed.get(rename).copied().unwrap_or(0),
            None => 0,
        }
    }

    /// Returns the config that the group's tests get if they are uploaded under `config`.
    pub fn config_after_upload(&self, config: &str, group: &Group) -> String {
        let uploaded = Group {
            config: config.to_owned(),
            ..group.clone()
        };
        renamed_group(&uploaded, self.rules()).config
    }

    fn rules(&self) -> &[Rename] {
        match &self.mapping {
            Some(mapping) => &mapping.rules,
            None => &[],
        }
    }

    /// Moves a run's results, and its facts about suites, to their new names.
    pub fn rename_results(&self, results: Results) -> RenamedResults {
        let facts = results
            .facts()
            .into_iter()
            .map(|(config, fact)| self.rename_fact(config, fact))
            .collect();
        let results = match &self.mapping {
            Some(mapping) => results.renamed(&mapping.renamed),
            None => results.without_renames(),
        };
        RenamedResults { results, facts }
    }

    /// Returns the new config of a fact's suite, and the fact under the suite's new name.
    fn rename_fact(&self, config: &str, fact: &SuiteFact) -> (String, SuiteFact) {
        let old_group = Group {
            config: config.to_owned(),
            suite: fact.suite.clone(),
            class: fact.class.clone().unwrap_or_default(),
        };
        let new_group = renamed_group(&old_group, self.rules());

        let mut fact = fact.clone();
        fact.suite = new_group.suite;
        if fact.class.is_some() {
            fact.class = Some(new_group.class);
        }
        (new_group.config, fact)
    }

    /// Returns the results as they are stored, or None if renames may have changed them.
    pub fn stored_results(&self, renamed: &RenamedResults) -> Option<Results> {
        match self.mapping {
            Some(_) => None,
            None => Some(renamed.results.as_stored()),
        }
    }
}

/// Applies each rename to a test in turn.
pub fn rename<'a>(test: Test<'a>, renames: &[Rename]) -> RenamedTest<'a> {
    let mut group = Cow::Borrowed(test.group);
    let mut name = Cow::Borrowed(test.name);
    let mut changed_by = Vec::new();
    for (index, rule) in renames.iter().enumerate() {
        let current = Test {
            group: &group,
            name: &name,
        };
        let Some(new_text) = rule.apply(current) else {
            continue;
        };
        changed_by.push(index);
        match rule.field {
            Field::Config => group.to_mut().config = new_text,
            Field::Suite => group.to_mut().suite = new_text,
            Field::Class => group.to_mut().class = new_text,
            Field::Name => name = Cow::Owned(new_text),
        }
    }
    RenamedTest {
        group,
        name,
        changed_by,
    }
}

impl Rename {
    /// Returns the new text of the rule's field, or None if the rule does not change the test.
    fn apply(&self, test: Test<'_>) -> Option<String> {
        if !self.selector.matches_group(test.group) || !self.selector.matches_name(test.name) {
            return None;
        }
        let old_text = self.field.of(test);
        match self.from.replace_all(old_text, &self.to) {
            Cow::Owned(new_text) if new_text != old_text => Some(new_text),
            _ => None,
        }
    }
}
