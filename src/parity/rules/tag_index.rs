//! The tags of a whole catalog, found once for each key that is asked for.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use rayon::prelude::*;

use super::tags::Tagger;
use crate::parity::{Catalog, RenamedCatalog, RenamedId, Rules, TestId};

const BATCH: usize = 1 << 14;

/// A value's index in its [`TagColumn`].
pub type ValueId = u32;

pub struct Tags {
    pub catalog: Arc<RenamedCatalog>,
    pub rules: Arc<Rules>,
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

    pub fn column(&self, key: &str) -> Result<Arc<TagColumn>, UnknownKey> {
        let unknown = || UnknownKey {
            key: key.into(),
            known: self.rules.tag_keys().join(", "),
        };
        let (key, column) = self
            .columns
            .get_key_value(&key.trim().to_lowercase())
            .ok_or_else(unknown)?;
        Ok(Arc::clone(column.get_or_init(|| {
            Arc::new(TagColumn::new(key, &self.rules, self.names()))
        })))
    }
}

/// Every test's values of one key.
pub struct TagColumn {
    pub key: String,
    /// The first is empty, and stands for lacking the key.
    values: Vec<String>,
    /// By test: where its values begin in `ids`. One more marks the end.
    starts: Vec<u32>,
    ids: Vec<ValueId>,
}

/// Some tests' values, numbered among themselves.
struct Batch<'a> {
    values: IndexSet<Cow<'a, str>, RandomState>,
    ends: Vec<u32>,
    ids: Vec<ValueId>,
}

impl<'a> Batch<'a> {
    fn new() -> Self {
        Self {
            values: IndexSet::from_iter([Cow::from("")]),
            ends: Vec::new(),
            ids: Vec::new(),
        }
    }

    fn id_of(&mut self, value: Cow<'a, str>) -> ValueId {
        self.values.insert_full(value).0 as ValueId
    }
}

impl TagColumn {
    pub const NONE: ValueId = 0;

    fn new(key: &str, rules: &Rules, names: &Catalog<RenamedId>) -> Self {
        let read = |first: usize| {
            let mut tagger = Tagger::new(rules, key);
            let mut batch = Batch::new();
            for at in first..names.len().min(first + BATCH) {
                let start = batch.ids.len();
                tagger.each_value(names.test(RenamedId::at(at)), |value| {
                    let id = batch.id_of(value);
                    batch.ids.push(id);
                });
                batch
                    .ids
                    .extend((batch.ids.len() == start).then_some(Self::NONE));
                batch.ends.push(batch.ids.len() as u32);
            }
            batch
        };
        let batches: Vec<_> = (0..names.len())
            .into_par_iter()
            .step_by(BATCH)
            .map(read)
            .collect();
        let mut all = Batch {
            ends: vec![0],
            ..Batch::new()
        };
        for Batch { values, ends, ids } in batches {
            let renumbered: Vec<_> = values.into_iter().map(|value| all.id_of(value)).collect();
            let offset = all.ids.len() as u32;
            all.ends.extend(ends.iter().map(|end| offset + end));
            all.ids
                .extend(ids.iter().map(|&id| renumbered[id as usize]));
        }
        let values = all.values.into_iter().map(Cow::into_owned).collect();
        Self {
            key: key.into(),
            values,
            starts: all.ends,
            ids: all.ids,
        }
    }

    /// Never empty.
    #[inline]
    pub fn of(&self, test: RenamedId) -> &[ValueId] {
        &self.ids[self.starts[test.index()] as usize..self.starts[test.index() + 1] as usize]
    }

    /// By id.
    pub fn values(&self) -> &[String] {
        &self.values
    }

    pub fn value(&self, id: ValueId) -> Option<&str> {
        (id != Self::NONE).then(|| self.values[id as usize].as_str())
    }
}
