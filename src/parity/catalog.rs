//! Gives every test a dense integer. A catalog only grows, and a clone shares all its names with the original.

use std::fmt;
use std::hash::BuildHasher;
use std::marker::PhantomData;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{RenamedId, StoredId, TestId};

pub type GroupId = u32;

pub const DEFAULT_CONFIG: &str = "default";
/// The name of an entry that stands for a whole Bazel target or test file.
pub const WHOLE_SUITE: &str = "(whole suite)";

fn default_config() -> String {
    DEFAULT_CONFIG.into()
}

/// Growing a shared catalog copies at most this many names.
const CHUNK: usize = 4096;

/// What the tests of one class have in common.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Group {
    pub config: String,
    pub suite: String,
    pub class: String,
}

impl Group {
    /// What pages and summaries group by: the suite, or the class where there is none.
    pub fn area(&self) -> &str {
        if self.suite.is_empty() {
            &self.class
        } else {
            &self.suite
        }
    }
}

/// A test's identity, borrowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Test<'a> {
    pub group: &'a Group,
    pub name: &'a str,
}

/// A test's identity.
#[derive(
    Clone,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    IntoParams,
)]
#[into_params(parameter_in = Query)]
pub struct TestName {
    #[serde(default = "default_config")]
    pub config: String,
    #[serde(default)]
    pub suite: String,
    #[serde(default)]
    pub class: String,
    pub name: String,
}

impl TestName {
    pub fn group(&self) -> Group {
        Group {
            config: self.config.clone(),
            suite: self.suite.clone(),
            class: self.class.clone(),
        }
    }
}

impl From<Test<'_>> for TestName {
    fn from(test: Test<'_>) -> Self {
        let Group {
            config,
            suite,
            class,
        } = test.group.clone();
        Self {
            config,
            suite,
            class,
            name: test.name.to_owned(),
        }
    }
}

impl fmt::Display for TestName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for outer in [&self.suite, &self.class]
            .into_iter()
            .filter(|outer| !outer.is_empty())
        {
            write!(f, "{outer}::")?;
        }
        f.write_str(&self.name)?;
        if self.config != DEFAULT_CONFIG {
            write!(f, " [{}]", self.config)
        } else {
            Ok(())
        }
    }
}

#[derive(Clone, Default)]
struct Chunk {
    names: String,
    ends: Vec<u32>,
    groups: Vec<GroupId>,
}

impl Chunk {
    #[inline]
    fn name(&self, at: usize) -> &str {
        &self.names[self.range(at)]
    }

    #[inline]
    fn range(&self, at: usize) -> std::ops::Range<usize> {
        at.checked_sub(1)
            .map_or(0, |before| self.ends[before] as usize)..self.ends[at] as usize
    }

    #[inline]
    fn has(&self, at: usize, group: GroupId, name: &str) -> bool {
        self.groups[at] == group && self.names.as_bytes()[self.range(at)] == *name.as_bytes()
    }
}

const MOST_COPIED: usize = 50_000;

/// Ids, each with its hash, so that growing the table reads no name.
type Index = HashTable<(u32, u32)>;

#[derive(Clone, Default)]
struct Groups {
    list: Vec<Arc<Group>>,
    index: Index,
}

#[derive(Clone, Default)]
pub struct Catalog<Id = StoredId> {
    groups: Arc<Groups>,
    chunks: Vec<Arc<Chunk>>,
    /// Of the older names, oldest first. They never change, so clones share them for good.
    closed_indexes: Vec<Arc<Index>>,
    /// How many names those hold.
    closed_names: usize,
    index: Arc<Index>,
    hasher: RandomState,
    id: PhantomData<Id>,
}

impl Catalog {
    /// The same catalog for a project without renames.
    pub fn without_renames(&self) -> Catalog<RenamedId> {
        let Self {
            groups,
            chunks,
            closed_indexes,
            closed_names,
            index,
            hasher,
            ..
        } = self.clone();
        Catalog {
            groups,
            chunks,
            closed_indexes,
            closed_names,
            index,
            hasher,
            id: PhantomData,
        }
    }
}

impl<Id: TestId> Catalog<Id> {
    pub fn len(&self) -> usize {
        self.closed_names + self.index.len()
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> + use<Id> {
        (0..self.len()).map(Id::at)
    }

    /// The tests of the groups that `is_wanted` picks. It is asked once for each group.
    pub fn ids_in<F: Fn(&Group) -> bool>(
        &self,
        is_wanted: F,
    ) -> impl Iterator<Item = Id> + use<'_, Id, F> {
        let wanted: Vec<bool> = self.groups().iter().map(|group| is_wanted(group)).collect();
        let ids = self.ids().take(if wanted.contains(&true) {
            self.len()
        } else {
            0
        });
        ids.zip(self.group_ids())
            .filter(move |(_, group)| wanted[*group as usize])
            .map(|(id, _)| id)
    }

    pub fn groups(&self) -> &[Arc<Group>] {
        &self.groups.list
    }

    pub fn group(&self, id: GroupId) -> &Group {
        &self.groups.list[id as usize]
    }

    #[inline]
    pub fn group_of(&self, id: Id) -> GroupId {
        self.chunks[id.index() / CHUNK].groups[id.index() % CHUNK]
    }

    /// Each test's group, in the order of ids.
    pub fn group_ids(&self) -> impl Iterator<Item = GroupId> {
        self.chunks
            .iter()
            .flat_map(|chunk| chunk.groups.iter().copied())
    }

    #[inline]
    pub fn name(&self, id: Id) -> &str {
        self.chunks[id.index() / CHUNK].name(id.index() % CHUNK)
    }

    #[inline]
    pub fn test(&self, id: Id) -> Test<'_> {
        Test {
            group: self.group(self.group_of(id)),
            name: self.name(id),
        }
    }

    pub fn find_group(&self, group: &Group) -> Option<GroupId> {
        self.find_hashed_group(self.hasher.hash_one(group) as u32, group)
    }

    pub fn find(&self, group: GroupId, name: &str) -> Option<Id> {
        self.find_hashed(self.hash(group, name), group, name)
    }

    /// Runners repeat their order from run to run, so the id after the last one found is usually the answer.
    #[inline]
    pub fn find_after(&self, previous: Option<Id>, group: GroupId, name: &str) -> Option<Id> {
        let guess = previous
            .map(|id| Id::at(id.index() + 1))
            .filter(|&id| id.index() < self.len() && self.is(id, group, name));
        guess.or_else(|| self.find(group, name))
    }

    pub fn find_test(&self, test: &TestName) -> Option<Id> {
        self.find(self.find_group(&test.group())?, &test.name)
    }

    pub fn intern_group(&mut self, group: &Group) -> GroupId {
        self.find_group(group)
            .unwrap_or_else(|| self.intern_shared_group(&Arc::new(group.clone())))
    }

    /// The same without a copy.
    pub fn intern_shared_group(&mut self, group: &Arc<Group>) -> GroupId {
        let hash = self.hasher.hash_one(&**group) as u32;
        self.find_hashed_group(hash, group).unwrap_or_else(|| {
            let Groups { list, index } = Arc::make_mut(&mut self.groups);
            let id = list.len() as GroupId;
            list.push(Arc::clone(group));
            index.insert_unique(spread(hash), (id, hash), |entry| spread(entry.1));
            id
        })
    }

    pub fn intern(&mut self, group: GroupId, name: &str) -> Id {
        let hash = self.hash(group, name);
        self.find_hashed(hash, group, name).unwrap_or_else(|| {
            self.intern_hashed(&[(hash, group, name)], drop);
            Id::at(self.len() - 1)
        })
    }

    /// Faster than [`Self::intern`] for many names that are probably new.
    pub fn intern_all<'a>(&mut self, tests: impl Iterator<Item = (GroupId, &'a str)>) -> Vec<Id> {
        // With the hashes ready, the processor waits for several places of the table at once.
        let tests =
            Vec::from_iter(tests.map(|(group, name)| (self.hash(group, name), group, name)));
        let mut ids = Vec::with_capacity(tests.len());
        self.intern_hashed(&tests, |id| ids.push(id));
        ids
    }

    fn intern_hashed(&mut self, mut tests: &[(u32, GroupId, &str)], mut found: impl FnMut(Id)) {
        // A shared index must be copied before it grows, so a large one is closed instead.
        let is_large = self.index.len() > MOST_COPIED.max(self.closed_names / 8);
        if is_large && !tests.is_empty() && Arc::strong_count(&self.index) > 1 {
            self.closed_names += self.index.len();
            self.closed_indexes.push(std::mem::take(&mut self.index));
        }
        while !tests.is_empty() {
            let index = Arc::make_mut(&mut self.index);
            if self.closed_names + index.len() == self.chunks.len() * CHUNK {
                if let Some(full) = self.chunks.last_mut().and_then(Arc::get_mut) {
                    full.names.shrink_to_fit();
                }
                self.chunks.push(Arc::default());
            }
            let [full @ .., open] = &mut *self.chunks else {
                return;
            };
            let open = Arc::make_mut(open);
            let (fitting, rest) = tests.split_at(tests.len().min(CHUNK - open.ends.len()));
            for &(hash, group, name) in fitting {
                let chunk = |id: usize| full.get(id / CHUNK).map_or(&*open, |chunk| chunk);
                let is_same = |&(id, other): &(u32, u32)| {
                    other == hash && chunk(id as usize).has(id as usize % CHUNK, group, name)
                };
                if let Some(known) = self
                    .closed_indexes
                    .iter()
                    .find_map(|closed| closed.find(spread(hash), is_same))
                {
                    found(Id::at(known.0 as usize));
                    continue;
                }
                let next = self.closed_names + index.len();
                found(Id::at(
                    match index.entry(spread(hash), is_same, |entry| spread(entry.1)) {
                        Entry::Occupied(known) => known.get().0 as usize,
                        Entry::Vacant(place) => {
                            place.insert((next as u32, hash));
                            open.names.push_str(name);
                            open.ends.push(open.names.len() as u32);
                            open.groups.push(group);
                            next
                        }
                    },
                ));
            }
            tests = rest;
        }
    }

    /// The tests with a wanted group and name, found on all cores.
    pub fn find_all(
        &self,
        in_group: impl Fn(&Group) -> bool,
        named: impl Fn(&str) -> bool + Sync,
    ) -> Vec<Id> {
        let wanted: Vec<bool> = self.groups().iter().map(|group| in_group(group)).collect();
        let in_chunk = |(number, chunk): (usize, &Arc<Chunk>)| {
            let is_wanted =
                |&at: &usize| wanted[chunk.groups[at] as usize] && named(chunk.name(at));
            (0..chunk.groups.len())
                .filter(is_wanted)
                .map(|at| Id::at(number * CHUNK + at))
                .collect::<Vec<_>>()
        };
        self.chunks
            .par_iter()
            .enumerate()
            .flat_map_iter(in_chunk)
            .collect()
    }

    /// The tests whose own name has a match of `text`.
    pub fn named_like(&self, text: &regex::Regex) -> Vec<Id> {
        let in_chunk = |(number, chunk): (usize, &Arc<Chunk>)| {
            let mut found = Vec::new();
            let mut from = 0;
            // One search runs through all the names of a chunk; a match across two names is checked and dropped.
            while let Some(hit) = text.find_at(&chunk.names, from) {
                let at = chunk
                    .ends
                    .partition_point(|&end| end as usize <= hit.start());
                let Some(&end) = chunk.ends.get(at) else {
                    break;
                };
                if hit.end() <= end as usize {
                    found.push(Id::at(number * CHUNK + at));
                }
                from = end as usize;
            }
            found
        };
        self.chunks
            .par_iter()
            .enumerate()
            .flat_map_iter(in_chunk)
            .collect()
    }

    fn hash(&self, group: GroupId, name: &str) -> u32 {
        self.hasher.hash_one((group, name)) as u32
    }

    fn find_hashed_group(&self, hash: u32, group: &Group) -> Option<GroupId> {
        let found = self.groups.index.find(spread(hash), |entry| {
            entry.1 == hash && self.group(entry.0) == group
        });
        found.map(|entry| entry.0)
    }

    fn find_hashed(&self, hash: u32, group: GroupId, name: &str) -> Option<Id> {
        let id = |entry: &(u32, u32)| Id::at(entry.0 as usize);
        let is_same = |entry: &(u32, u32)| entry.1 == hash && self.is(id(entry), group, name);
        self.closed_indexes
            .iter()
            .chain([&self.index])
            .find_map(|index| index.find(spread(hash), is_same))
            .map(id)
    }

    #[inline]
    fn is(&self, id: Id, group: GroupId, name: &str) -> bool {
        self.chunks[id.index() / CHUNK].has(id.index() % CHUNK, group, name)
    }
}

/// The table reads both ends of a 64-bit hash.
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

#[cfg(test)]
mod tests {
    use super::*;

    impl TestId for u32 {
        fn at(index: usize) -> Self {
            index as u32
        }

        fn index(self) -> usize {
            self as usize
        }
    }

    fn group() -> Group {
        Group {
            config: "default".into(),
            suite: "m".into(),
            class: "C".into(),
        }
    }

    #[test]
    fn a_clone_grows_without_touching_the_original() {
        let mut original = Catalog::<u32>::default();
        let group = original.intern_group(&group());
        let ids: Vec<_> = (0..5000)
            .map(|number| original.intern(group, &format!("t{number}")))
            .collect();
        let mut grown = original.clone();
        assert_eq!(grown.intern(group, "new"), 5000);
        assert_eq!(grown.intern(group, "t4097"), ids[4097]);
        assert_eq!((original.len(), original.find(group, "new")), (5000, None));
        assert_eq!(grown.find_after(Some(7), group, "t4999"), Some(4999));
    }

    #[test]
    fn many_names_at_once_get_the_ids_that_they_get_one_by_one() {
        let names =
            Vec::from_iter((0..20_000).map(|number| format!("t{}", number / 2 % (2 * CHUNK))));
        let [mut at_once, mut one_by_one] = [(); 2].map(|()| Catalog::<u32>::default());
        let want = Vec::from_iter(names.iter().map(|name| one_by_one.intern(0, name)));
        assert_eq!(
            at_once.intern_all(names.iter().map(|name| (0, name.as_str()))),
            want
        );
        assert_eq!(at_once.intern(0, "new") as usize, 2 * CHUNK);
        assert_eq!(at_once.name(4097), "t4097");
    }

    #[test]
    fn a_search_never_matches_across_two_names() {
        let mut catalog = Catalog::<u32>::default();
        let group = catalog.intern_group(&group());
        for name in ["xa", "bx", "ab_ab", "größe_ab"] {
            catalog.intern(group, name);
        }
        assert_eq!(
            catalog.named_like(&regex::Regex::new("ab").unwrap()),
            [2, 3]
        );
    }

    #[test]
    fn a_large_catalog_grows_without_changing_its_clones() {
        let names: Vec<_> = (0..3 * MOST_COPIED)
            .map(|number| format!("t{number}"))
            .collect();
        let mut catalog = Catalog::<u32>::default();
        let group = catalog.intern_group(&Group {
            config: "c".into(),
            suite: "s".into(),
            class: String::new(),
        });
        let mut clones = Vec::new();
        for end in (0..=names.len()).step_by(MOST_COPIED * 3 / 5) {
            let ids = catalog.intern_all(names[..end].iter().map(|name| (group, name.as_str())));
            assert_eq!(ids, Vec::from_iter(0..end as u32));
            clones.push((end, catalog.clone()));
        }
        assert_eq!(catalog.closed_indexes.len(), 2);
        for (end, clone) in clones {
            assert_eq!(clone.len(), end);
            for (id, name) in names.iter().enumerate().step_by(999) {
                assert_eq!(clone.find(group, name), (id < end).then_some(id as u32));
            }
        }
    }
}
