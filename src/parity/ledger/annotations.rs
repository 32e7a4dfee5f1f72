//! What people have said about gaps outside the rules file: triage notes and pushed skip lists.

use foldhash::HashSet;
use itertools::Itertools;
use time::Date;

use super::message_pattern::MessagePattern;
use super::skip_lists::{SkipEntry, SkipIndex};
use crate::parity::{Globs, Platform, Reason, Rules, Stamp, Status, StoredId};

/// Some of the gaps that a triage note is about.
#[derive(Clone, Debug, Default)]
pub struct Cover {
    /// Globs. Empty for every platform.
    pub platforms: Vec<String>,
    /// The status that the tests must have. None for any.
    pub status: Option<Status>,
    /// Stored ids, so that the note follows its tests through renames.
    pub tests: Vec<StoredId>,
    /// Covers every gap like this one, later ones too.
    pub pattern: Option<MessagePattern>,
}

impl Cover {
    /// True if it is sure to cover every platform that the glob matches.
    pub fn includes_glob(&self, glob: &str) -> bool {
        self.platforms.iter().any(|own| own == glob || own == "*")
            || covers_platform(&self.platforms, glob.parse().ok().as_ref())
    }
}

/// What a triage note is about, and what it says.
#[derive(Clone, Debug)]
pub struct NoteBody {
    pub covers: Vec<Cover>,
    /// The first version of the note that this one edits.
    pub edits: Option<i64>,
    pub reason: Reason,
}

impl NoteBody {
    pub fn covers_on<'a>(
        &'a self,
        platform: Option<&'a Platform>,
    ) -> impl Iterator<Item = &'a Cover> {
        self.covers
            .iter()
            .filter(move |cover| covers_platform(&cover.platforms, platform))
    }

    /// Globs. Empty for every platform.
    pub fn platforms(&self) -> Vec<String> {
        if self.covers.iter().any(|cover| cover.platforms.is_empty()) {
            return Vec::new();
        }
        self.covers
            .iter()
            .flat_map(|cover| &cover.platforms)
            .unique()
            .cloned()
            .collect()
    }

    /// True if it covers every gap that the other does.
    pub fn includes(&self, other: &Self) -> bool {
        let tests: Vec<HashSet<_>> = self
            .covers
            .iter()
            .map(|cover| cover.tests.iter().collect())
            .collect();
        let masked = |cover: &Cover| cover.pattern.as_ref().map(MessagePattern::masked);
        let includes = |old: &Cover, glob: &str| {
            let is_wider = |new: &Cover| {
                new.includes_glob(glob) && (new.status.is_none() || new.status == old.status)
            };
            let wider = self
                .covers
                .iter()
                .zip(&tests)
                .filter(|(new, _)| is_wider(new))
                .collect_vec();
            old.tests
                .iter()
                .all(|test| wider.iter().any(|(_, tests)| tests.contains(test)))
                && (old.pattern.is_none()
                    || wider.iter().any(|(new, _)| masked(new) == masked(old)))
        };
        other
            .covers
            .iter()
            .all(|old| match old.platforms.as_slice() {
                [] => includes(old, "*"),
                globs => globs.iter().all(|glob| includes(old, glob)),
            })
    }
}

#[derive(Clone, Debug)]
pub struct Note {
    pub id: i64,
    pub body: NoteBody,
    pub created: Stamp,
    pub withdrawn: Option<Stamp>,
}

impl Note {
    /// Greater for a newer note. An edit keeps its note's place, so it takes no gap back from a later note.
    pub fn rank(&self) -> (i64, i64) {
        (self.body.edits.unwrap_or(self.id), self.id)
    }
}

#[derive(Clone, Debug)]
pub struct PushedList {
    pub name: String,
    /// Globs that limit the entries to some platforms. Empty for no limit.
    pub platforms: Vec<String>,
    pub entries: Vec<SkipEntry>,
    /// For each entry.
    pub first_seen: Vec<Date>,
    pub warnings: Vec<String>,
    pub pushed: Stamp,
}

impl PushedList {
    /// For each entry.
    pub fn applies_to(&self, platform: Option<&Platform>, rules: &Rules) -> Vec<bool> {
        let is_covered = covers_platform(&self.platforms, platform);
        self.entries
            .iter()
            .map(|entry| is_covered && entry.applies_to(platform, rules))
            .collect()
    }
}

/// An empty list covers every platform.
pub fn covers_platform(globs: &[String], platform: Option<&Platform>) -> bool {
    let matches = |name| Globs::new(globs.to_vec()).is_ok_and(|globs| globs.matches(name));
    globs.is_empty() || platform.map(Platform::as_str).is_some_and(matches)
}

#[derive(Default)]
pub struct Annotations {
    /// Newest first.
    pub notes: Vec<Note>,
    pub lists: Vec<(PushedList, SkipIndex)>,
}

impl Annotations {
    pub fn new(notes: Vec<Note>, lists: Vec<PushedList>) -> Self {
        let indexes: Vec<_> = lists
            .iter()
            .map(|list| SkipIndex::new(&list.entries))
            .collect();
        Self {
            notes,
            lists: lists.into_iter().zip(indexes).collect(),
        }
    }

    /// The notes that were neither withdrawn nor replaced.
    pub fn in_force(&self) -> impl Iterator<Item = &Note> {
        self.notes.iter().filter(|note| note.withdrawn.is_none())
    }
}
