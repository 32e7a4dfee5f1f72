//! Gives every test a dense integer id.
//!
//! A catalog only grows, and a clone shares its names with the original. That lets an upload add
//! names to its own copy while readers keep using theirs.

use std::collections::HashMap;
use std::fmt;
use std::hash::BuildHasher;
use std::marker::PhantomData;
use std::ops::Range;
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

/// The number of names in a [`Chunk`]. Growing a shared catalog copies at most one chunk.
const CHUNK: usize = 4096;

/// A shared index of up to this many names is always copied to let it grow.
const MAX_COPIED: usize = 50_000;

/// What the tests of one class have in common.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Group {
    pub config: String,
    pub suite: String,
    pub class: String,
}

impl Group {
    /// Returns what pages and summaries group by: the suite, or the class if there is no suite.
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
        if !self.suite.is_empty() {
            write!(f, "{}::", self.suite)?;
        }
        if !self.class.is_empty() {
            write!(f, "{}::", self.class)?;
        }
        f.write_str(&self.name)?;
        if self.config != DEFAULT_CONFIG {
            write!(f, " [{}]", self.config)?;
        }
        Ok(())
    }
}

/// The names and groups of up to [`CHUNK`] tests with consecutive ids.
#[derive(Clone, Default)]
struct Chunk {
    /// All names, with nothing between them.
    names: String,
    /// Where each name ends in `names`.
    ends: Vec<u32>,
    groups: Vec<GroupId>,
}

impl Chunk {
    fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    fn push(&mut self, group: GroupId, name: &str) {
        self.names.push_str(name);
        self.ends.push(self.names.len() as u32);
        self.groups.push(group);
    }

    #[inline]
    fn name(&self, offset: usize) -> &str {
        &self.names[self.name_range(offset)]
    }

    #[inline]
    fn name_range(&self, offset: usize) -> Range<usize> {
        let start = if offset == 0 {
            0
        } else {
            self.ends[offset - 1]
        };
        start as usize..self.ends[offset] as usize
    }

    /// Returns true if the test at `offset` has this group and name.
    #[inline]
    fn has(&self, offset: usize, group: GroupId, name: &str) -> bool {
        self.groups[offset] == group
            && self.names.as_bytes()[self.name_range(offset)] == *name.as_bytes()
    }

    /// Returns the offsets of the tests whose names contain a match of `pattern`.
    fn search(&self, pattern: &regex::Regex) -> Vec<usize> {
        let mut offsets = Vec::new();
        let mut start = 0;
        // Searching all the names as one text is faster than searching each name.
        while let Some(found) = pattern.find_at(&self.names, start) {
            let offset = self
                .ends
                .partition_point(|&end| end as usize <= found.start());
            let Some(&name_end) = self.ends.get(offset) else {
                break;
            };
            let is_within_one_name = found.end() <= name_end as usize;
            if is_within_one_name {
                offsets.push(offset);
            }
            start = name_end as usize;
        }
        offsets
    }
}

/// A hash table that finds the id of a test or of a group.
type Index = HashTable<IndexEntry>;

/// An id with the hash of its name, so that growing the table reads no name.
#[derive(Clone, Copy)]
struct IndexEntry {
    id: u32,
    hash: u32,
}

impl IndexEntry {
    fn table_hash(&self) -> u64 {
        table_hash(self.hash)
    }
}

/// Repeats a 32-bit hash in both halves of 64 bits, since the table reads both ends of its hashes.
fn table_hash(hash: u32) -> u64 {
    (u64::from(hash) << u32::BITS) | u64::from(hash)
}

/// A test that is being looked up, with its hash.
#[derive(Clone, Copy)]
struct HashedTest<'a> {
    hash: u32,
    group: GroupId,
    name: &'a str,
}

#[derive(Clone, Default)]
struct Groups {
    list: Vec<Arc<Group>>,
    index: Index,
}

/// The names of a project's tests. To "intern" a name is to find its id, or else give it the next.
#[derive(Clone, Default)]
pub struct Catalog<Id = StoredId> {
    groups: Arc<Groups>,
    chunks: Vec<Arc<Chunk>>,
    /// The indexes of the older names, oldest first. They never change, so clones share them.
    closed_indexes: Vec<Arc<Index>>,
    /// How many names the closed indexes hold.
    closed_names: usize,
    /// The index of the newest names.
    open_index: Arc<Index>,
    /// The group and name that today's readers give to tests that were stored under others.
    current_spellings: Arc<HashMap<StoredId, (Group, String)>>,
    hasher: RandomState,
    id: PhantomData<Id>,
}

impl Catalog {
    /// Returns the same catalog for a project without renames, where both kinds of id are equal.
    pub fn without_renames(&self) -> Catalog<RenamedId> {
        let copy = self.clone();
        Catalog {
            groups: copy.groups,
            chunks: copy.chunks,
            closed_indexes: copy.closed_indexes,
            closed_names: copy.closed_names,
            open_index: copy.open_index,
            current_spellings: copy.current_spellings,
            hasher: copy.hasher,
            id: PhantomData,
        }
    }

    /// Notes that today's readers give a stored test another group or name.
    pub fn set_current_spelling(&mut self, id: StoredId, group: Group, name: String) {
        Arc::make_mut(&mut self.current_spellings).insert(id, (group, name));
    }

    /// Returns true if [`Self::current_spelling`] differs from [`Self::test`] for some test.
    pub fn has_old_spellings(&self) -> bool {
        !self.current_spellings.is_empty()
    }

    /// Returns the test as today's readers name it.
    pub fn current_spelling(&self, id: StoredId) -> Test<'_> {
        match self.current_spellings.get(&id) {
            Some((group, name)) => Test { group, name },
            None => self.test(id),
        }
    }
}

impl<Id: TestId> Catalog<Id> {
    pub fn len(&self) -> usize {
        self.closed_names + self.open_index.len()
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> + use<Id> {
        (0..self.len()).map(Id::at)
    }

    /// Returns the tests of the groups that `is_wanted` picks. It is asked once for each group.
    pub fn ids_in<F: Fn(&Group) -> bool>(
        &self,
        is_wanted: F,
    ) -> impl Iterator<Item = Id> + use<'_, Id, F> {
        let wanted_groups = self.mark_groups(is_wanted);
        let tests_to_check = if wanted_groups.contains(&true) {
            self.len()
        } else {
            0
        };
        self.ids()
            .take(tests_to_check)
            .zip(self.group_ids())
            .filter(move |(_, group)| wanted_groups[*group as usize])
            .map(|(id, _)| id)
    }

    /// Returns, for each group id, whether the group is wanted.
    fn mark_groups(&self, is_wanted: impl Fn(&Group) -> bool) -> Vec<bool> {
        self.groups().iter().map(|group| is_wanted(group)).collect()
    }

    pub fn groups(&self) -> &[Arc<Group>] {
        &self.groups.list
    }

    pub fn group(&self, id: GroupId) -> &Group {
        &self.groups.list[id as usize]
    }

    /// Returns the chunk that holds a test, and the test's offset in it.
    #[inline]
    fn locate(&self, id: Id) -> (&Chunk, usize) {
        (&self.chunks[id.index() / CHUNK], id.index() % CHUNK)
    }

    #[inline]
    pub fn group_of(&self, id: Id) -> GroupId {
        let (chunk, offset) = self.locate(id);
        chunk.groups[offset]
    }

    /// Returns each test's group, in the order of the tests' ids.
    pub fn group_ids(&self) -> impl Iterator<Item = GroupId> {
        self.chunks
            .iter()
            .flat_map(|chunk| chunk.groups.iter().copied())
    }

    #[inline]
    pub fn name(&self, id: Id) -> &str {
        let (chunk, offset) = self.locate(id);
        chunk.name(offset)
    }

    #[inline]
    pub fn test(&self, id: Id) -> Test<'_> {
        Test {
            group: self.group(self.group_of(id)),
            name: self.name(id),
        }
    }

    pub fn find_group(&self, group: &Group) -> Option<GroupId> {
        self.find_hashed_group(self.hash_group(group), group)
    }

    pub fn find(&self, group: GroupId, name: &str) -> Option<Id> {
        self.find_hashed(self.hash_test(group, name))
    }

    /// Like [`Self::find`], but first tries the id after `previous`.
    ///
    /// Runners repeat their order from run to run, so that is usually the answer.
    #[inline]
    pub fn find_after(&self, previous: Option<Id>, group: GroupId, name: &str) -> Option<Id> {
        if let Some(previous) = previous {
            let next = Id::at(previous.index() + 1);
            if next.index() < self.len() && self.is_id_of(next, group, name) {
                return Some(next);
            }
        }
        self.find(group, name)
    }

    pub fn find_test(&self, test: &TestName) -> Option<Id> {
        let group = self.find_group(&test.group())?;
        self.find(group, &test.name)
    }

    pub fn intern_group(&mut self, group: &Group) -> GroupId {
        match self.find_group(group) {
            Some(id) => id,
            None => self.intern_shared_group(&Arc::new(group.clone())),
        }
    }

    /// Like [`Self::intern_group`], but shares a new group instead of copying it.
    pub fn intern_shared_group(&mut self, group: &Arc<Group>) -> GroupId {
        let hash = self.hash_group(group);
        if let Some(id) = self.find_hashed_group(hash, group) {
            return id;
        }

        let Groups { list, index } = Arc::make_mut(&mut self.groups);
        let id = list.len() as GroupId;
        list.push(Arc::clone(group));
        let entry = IndexEntry { id, hash };
        index.insert_unique(entry.table_hash(), entry, IndexEntry::table_hash);
        id
    }

    pub fn intern(&mut self, group: GroupId, name: &str) -> Id {
        let test = self.hash_test(group, name);
        if let Some(id) = self.find_hashed(test) {
            return id;
        }
        let new_id = Id::at(self.len());
        self.intern_hashed(&[test], |_| {});
        new_id
    }

    /// Like [`Self::intern`] for each test, but faster for many names that are probably new.
    pub fn intern_all<'a>(&mut self, tests: impl Iterator<Item = (GroupId, &'a str)>) -> Vec<Id> {
        // With the hashes ready, the processor can wait for several places of the table at once.
        let tests: Vec<_> = tests
            .map(|(group, name)| self.hash_test(group, name))
            .collect();
        let mut ids = Vec::with_capacity(tests.len());
        self.intern_hashed(&tests, |id| ids.push(id));
        ids
    }

    /// Interns the tests, and passes each one's id to `on_id`.
    fn intern_hashed(&mut self, mut tests: &[HashedTest<'_>], mut on_id: impl FnMut(Id)) {
        if !tests.is_empty() {
            self.close_index_if_costly_to_copy();
        }
        while !tests.is_empty() {
            let room = self.make_room_in_last_chunk();
            let (fitting, rest) = tests.split_at(tests.len().min(room));
            self.intern_into_last_chunk(fitting, &mut on_id);
            tests = rest;
        }
    }

    /// An index that clones share must be copied before it grows. A large one is closed instead.
    fn close_index_if_costly_to_copy(&mut self) {
        // The limit grows with the catalog, so that a look-up has few indexes to search.
        let limit = MAX_COPIED.max(self.closed_names / 8);
        let is_shared = Arc::strong_count(&self.open_index) > 1;
        if is_shared && self.open_index.len() > limit {
            let closed = std::mem::take(&mut self.open_index);
            self.closed_names += closed.len();
            self.closed_indexes.push(closed);
        }
    }

    /// Begins a new chunk if the last one is full, and returns how many more names fit.
    fn make_room_in_last_chunk(&mut self) -> usize {
        let room = self.chunks.len() * CHUNK - self.len();
        if room > 0 {
            return room;
        }
        if let Some(full) = self.chunks.last_mut().and_then(Arc::get_mut) {
            full.names.shrink_to_fit();
        }
        self.chunks.push(Arc::default());
        CHUNK
    }

    /// Interns tests that all fit into the last chunk.
    fn intern_into_last_chunk(&mut self, tests: &[HashedTest<'_>], on_id: &mut impl FnMut(Id)) {
        let Some((last_chunk, full_chunks)) = self.chunks.split_last_mut() else {
            return;
        };
        let last_chunk = Arc::make_mut(last_chunk);
        let open_index = Arc::make_mut(&mut self.open_index);

        for &HashedTest { hash, group, name } in tests {
            let is_this_test = |entry: &IndexEntry| {
                let id = entry.id as usize;
                let chunk = match full_chunks.get(id / CHUNK) {
                    Some(full) => &**full,
                    None => &*last_chunk,
                };
                entry.hash == hash && chunk.has(id % CHUNK, group, name)
            };

            let mut closed_indexes = self.closed_indexes.iter();
            let known = closed_indexes.find_map(|index| index.find(table_hash(hash), is_this_test));
            if let Some(known) = known {
                on_id(Id::at(known.id as usize));
                continue;
            }

            let next_id = (self.closed_names + open_index.len()) as u32;
            let entry = open_index.entry(table_hash(hash), is_this_test, IndexEntry::table_hash);
            let id = match entry {
                Entry::Occupied(known) => known.get().id,
                Entry::Vacant(vacant) => {
                    vacant.insert(IndexEntry { id: next_id, hash });
                    last_chunk.push(group, name);
                    next_id
                }
            };
            on_id(Id::at(id as usize));
        }
    }

    /// Returns the tests with a wanted group and a wanted name. It searches on all cores.
    pub fn find_all(
        &self,
        is_wanted_group: impl Fn(&Group) -> bool,
        is_wanted_name: impl Fn(&str) -> bool + Sync,
    ) -> Vec<Id> {
        let wanted_groups = self.mark_groups(is_wanted_group);
        self.search_chunks(|chunk| {
            (0..chunk.len())
                .filter(|&offset| wanted_groups[chunk.groups[offset] as usize])
                .filter(|&offset| is_wanted_name(chunk.name(offset)))
                .collect()
        })
    }

    /// Returns the tests whose name, without its suite and class, contains a match of `pattern`.
    pub fn named_like(&self, pattern: &regex::Regex) -> Vec<Id> {
        self.search_chunks(|chunk| chunk.search(pattern))
    }

    /// Runs `search` on all chunks in parallel, and turns the offsets that it finds into ids.
    fn search_chunks(&self, search: impl Fn(&Chunk) -> Vec<usize> + Sync) -> Vec<Id> {
        self.chunks
            .par_iter()
            .enumerate()
            .flat_map_iter(|(number, chunk)| {
                let offsets = search(chunk).into_iter();
                offsets.map(move |offset| Id::at(number * CHUNK + offset))
            })
            .collect()
    }

    fn hash_group(&self, group: &Group) -> u32 {
        self.hasher.hash_one(group) as u32
    }

    fn hash_test<'a>(&self, group: GroupId, name: &'a str) -> HashedTest<'a> {
        let hash = self.hasher.hash_one((group, name)) as u32;
        HashedTest { hash, group, name }
    }

    fn find_hashed_group(&self, hash: u32, group: &Group) -> Option<GroupId> {
        let entry = self.groups.index.find(table_hash(hash), |entry| {
            entry.hash == hash && self.group(entry.id) == group
        })?;
        Some(entry.id)
    }

    fn find_hashed(&self, HashedTest { hash, group, name }: HashedTest<'_>) -> Option<Id> {
        let is_this_test = |entry: &IndexEntry| {
            entry.hash == hash && self.is_id_of(Id::at(entry.id as usize), group, name)
        };
        let mut indexes = self.closed_indexes.iter().chain([&self.open_index]);
        let entry = indexes.find_map(|index| index.find(table_hash(hash), is_this_test))?;
        Some(Id::at(entry.id as usize))
    }

    #[inline]
    fn is_id_of(&self, id: Id, group: GroupId, name: &str) -> bool {
        let (chunk, offset) = self.locate(id);
        chunk.has(offset, group, name)
    }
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
        let mut at_once = Catalog::<u32>::default();
        let mut one_by_one = Catalog::<u32>::default();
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
        let names: Vec<_> = (0..3 * MAX_COPIED)
            .map(|number| format!("t{number}"))
            .collect();
        let mut catalog = Catalog::<u32>::default();
        let group = catalog.intern_group(&Group {
            config: "c".into(),
            suite: "s".into(),
            class: String::new(),
        });
        let mut clones = Vec::new();
        for end in (0..=names.len()).step_by(MAX_COPIED * 3 / 5) {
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
