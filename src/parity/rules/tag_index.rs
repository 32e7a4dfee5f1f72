//! The tags of a whole catalog, found once for each key that is asked for.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use rayon::prelude::*;

use super::tags::Tagger;
use crate::parity::{Catalog, RenamedCatalog, RenamedId, Rules, Test, TestId};

/// How many tests one thread tags at a time.
const BATCH_SIZE: usize = 16_384;

/// A value's index in its [`TagColumn`].
pub type ValueId = u32;

/// The tags that one set of rules gives the tests of one catalog.
pub struct Tags {
    pub catalog: Arc<RenamedCatalog>,
    pub rules: Arc<Rules>,
    /// A column for every key. Each is built on first use.
    columns: BTreeMap<String, OnceLock<Arc<TagColumn>>>,
}

#[derive(Debug, thiserror::Error)]
#[error("no test has the key `{key}`; there are {known}, and a [[tag]] rule gives others")]
pub struct UnknownKey {
    key: String,
    known: String,
}

impl Tags {
    pub fn new(catalog: Arc<RenamedCatalog>, rules: Arc<Rules>) -> Self {
        let columns = rules
            .tag_keys()
            .into_iter()
            .map(|key| (key.to_owned(), OnceLock::new()))
            .collect();
        Self {
            catalog,
            rules,
            columns,
        }
    }

    pub fn names(&self) -> &Catalog<RenamedId> {
        &self.catalog.names
    }

    /// Returns every test's values of the key, whose case is ignored.
    pub fn column(&self, key: &str) -> Result<Arc<TagColumn>, UnknownKey> {
        let normalized = key.trim().to_lowercase();
        let Some(cell) = self.columns.get(&normalized) else {
            return Err(UnknownKey {
                key: key.into(),
                known: self.rules.tag_keys().join(", "),
            });
        };
        let column =
            cell.get_or_init(|| Arc::new(TagColumn::new(&normalized, &self.rules, self.names())));
        Ok(Arc::clone(column))
    }
}

/// Every test's values of one key.
pub struct TagColumn {
    pub key: String,
    /// The distinct values. The first is empty, and stands for lacking the key.
    values: Vec<String>,
    /// By test: where its values begin in `ids`. One more entry marks the end.
    starts: Vec<u32>,
    /// The values of every test, one test after another.
    ids: Vec<ValueId>,
}

/// A column, or a part of one, while it is built. The fields are those of [`TagColumn`].
struct ColumnBuilder<'a> {
    values: IndexSet<Cow<'a, str>, RandomState>,
    starts: Vec<u32>,
    ids: Vec<ValueId>,
}

impl<'a> ColumnBuilder<'a> {
    fn new() -> Self {
        Self {
            values: IndexSet::from_iter([Cow::from("")]),
            starts: vec![0],
            ids: Vec::new(),
        }
    }

    /// Returns the value's id, and gives it one if it is new.
    fn intern(&mut self, value: Cow<'a, str>) -> ValueId {
        let (index, _is_new) = self.values.insert_full(value);
        index as ValueId
    }

    /// Adds the values of the next test.
    fn add_test(&mut self, tagger: &mut Tagger<'a>, test: Test<'a>) {
        let start = self.ids.len();
        tagger.each_value(test, |value| {
            let id = self.intern(value);
            self.ids.push(id);
        });
        if self.ids.len() == start {
            self.ids.push(TagColumn::NONE);
        }
        self.starts.push(self.ids.len() as u32);
    }

    /// Adds the next batch of tests, whose values are numbered differently.
    fn append(&mut self, batch: Self) {
        let new_ids: Vec<_> = batch
            .values
            .into_iter()
            .map(|value| self.intern(value))
            .collect();
        let offset = self.ids.len() as u32;
        self.starts
            .extend(batch.starts[1..].iter().map(|start| offset + start));
        self.ids
            .extend(batch.ids.iter().map(|&id| new_ids[id as usize]));
    }
}

/// Tags the batch of tests that begins at the index `first`.
fn tag_batch<'a>(
    key: &'a str,
    rules: &'a Rules,
    names: &'a Catalog<RenamedId>,
    first: usize,
) -> ColumnBuilder<'a> {
    let mut tagger = Tagger::new(rules, key);
    let mut batch = ColumnBuilder::new();
    let end = names.len().min(first + BATCH_SIZE);
    for test in (first..end).map(RenamedId::at) {
        batch.add_test(&mut tagger, names.test(test));
    }
    batch
}

impl TagColumn {
    /// The value of the tests that lack the key.
    pub const NONE: ValueId = 0;

    fn new(key: &str, rules: &Rules, names: &Catalog<RenamedId>) -> Self {
        let batches: Vec<_> = (0..names.len())
            .into_par_iter()
            .step_by(BATCH_SIZE)
            .map(|first| tag_batch(key, rules, names, first))
            .collect();

        let mut column = ColumnBuilder::new();
        for batch in batches {
            column.append(batch);
        }
        Self {
            key: key.into(),
            values: column.values.into_iter().map(Cow::into_owned).collect(),
            starts: column.starts,
            ids: column.ids,
        }
    }

    /// Returns the test's values. A test without any has [`Self::NONE`], so this is never empty.
    #[inline]
    pub fn of(&self, test: RenamedId) -> &[ValueId] {
        let start = self.starts[test.index()] as usize;
        let end = self.starts[test.index() + 1] as usize;
        &self.ids[start..end]
    }

    /// Returns the text of every value, by its id.
    pub fn values(&self) -> &[String] {
        &self.values
    }

    /// Returns the value's text, or None for [`Self::NONE`].
    pub fn value(&self, id: ValueId) -> Option<&str> {
        if id == Self::NONE {
            return None;
        }
        Some(&self.values[id as usize])
    }
}
