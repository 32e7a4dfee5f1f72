//! What people have said about gaps outside the rules file: triage notes and pushed skip lists.

use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;
use time::Date;

use super::message_pattern::MessagePattern;
use super::skip_lists::{SkipEntry, SkipIndex};
use crate::parity::{Globs, Platform, Reason, Rules, Stamp, Status, StoredId};

/// Some of the gaps that a triage note is about.
#[derive(Clone, Debug, Default)]
pub struct Cover {
    /// Globs over platform names. An empty list covers every platform.
    pub platforms: Vec<String>,
    /// The status that the tests must have. None allows any.
    pub status: Option<Status>,
    /// Stored ids, so that the note follows its tests through renames.
    pub tests: Vec<StoredId>,
    /// Covers every gap whose message is like this one, including future gaps.
    pub pattern: Option<MessagePattern>,
}

impl Cover {
    /// Returns true if this is certain to cover every platform that the glob matches.
    pub fn includes_glob(&self, glob: &str) -> bool {
        let has_same_or_wider_glob = self
            .platforms
            .iter()
            .any(|covered| covered == glob || covered == "*");
        let single_platform: Option<Platform> = glob.parse().ok();
        has_same_or_wider_glob || covers_platform(&self.platforms, single_platform.as_ref())
    }

    fn masked_pattern(&self) -> Option<(Status, String)> {
        self.pattern.as_ref().map(MessagePattern::masked)
    }
}

/// A cover whose tests can be looked up quickly.
struct IndexedCover<'a> {
    cover: &'a Cover,
    tests: HashSet<StoredId>,
}

impl<'a> IndexedCover<'a> {
    fn new(cover: &'a Cover) -> Self {
        let tests = cover.tests.iter().copied().collect();
        Self { cover, tests }
    }
}

/// Returns true if the covers together hold every gap that `inner` holds on the glob's platforms.
fn covers_include(covers: &[IndexedCover<'_>], inner: &Cover, glob: &str) -> bool {
    let wider: Vec<_> = covers
        .iter()
        .filter(|outer| outer.cover.includes_glob(glob))
        .filter(|outer| outer.cover.status.is_none() || outer.cover.status == inner.status)
        .collect();

    for test in &inner.tests {
        if !wider.iter().any(|outer| outer.tests.contains(test)) {
            return false;
        }
    }

    let pattern = inner.masked_pattern();
    pattern.is_none()
        || wider
            .iter()
            .any(|outer| outer.cover.masked_pattern() == pattern)
}

/// What a triage note is about, and what it says.
#[derive(Clone, Debug)]
pub struct NoteBody {
    pub covers: Vec<Cover>,
    /// If this is an edit, the id of the first version of the note.
    pub edits: Option<i64>,
    /// If this is an edit, the rank of the version that it was made from.
    pub edited_rank: Option<Vec<i64>>,
    pub reason: Reason,
}

impl NoteBody {
    /// Returns the covers that apply to the platform.
    pub fn covers_on<'a>(
        &'a self,
        platform: Option<&'a Platform>,
    ) -> impl Iterator<Item = &'a Cover> {
        self.covers
            .iter()
            .filter(move |cover| covers_platform(&cover.platforms, platform))
    }

    /// Returns the platform globs of all the covers. An empty list means every platform.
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

    /// Returns true if this note covers every gap that the other note does.
    pub fn includes(&self, other: &Self) -> bool {
        let covers: Vec<_> = self.covers.iter().map(IndexedCover::new).collect();
        other.covers.iter().all(|inner| {
            if inner.platforms.is_empty() {
                return covers_include(&covers, inner, "*");
            }
            let mut globs = inner.platforms.iter();
            globs.all(|glob| covers_include(&covers, inner, glob))
        })
    }
}

/// One version of a triage note.
#[derive(Clone, Debug)]
pub struct Note {
    pub id: i64,
    pub body: NoteBody,
    pub created: Stamp,
    pub withdrawn: Option<Stamp>,
}

impl Note {
    /// Returns a key that is greater for the note that wins where two cover one gap.
    ///
    /// A newer note wins. But an edit ranks just above the version that it was made from. So it
    /// takes no gap back from a later note, or from an earlier edit of another part.
    pub fn rank(&self) -> Vec<i64> {
        match &self.body.edited_rank {
            Some(edited_rank) => [edited_rank.as_slice(), &[-self.id]].concat(),
            None => vec![self.body.edits.unwrap_or(self.id), self.id],
        }
    }
}

/// A skip list as a project holds it.
#[derive(Clone, Debug)]
pub struct PushedList {
    pub name: String,
    /// Globs that limit the entries to some platforms. Empty for no limit.
    pub platforms: Vec<String>,
    pub entries: Vec<SkipEntry>,
    /// For each entry, the day on which the list first held it.
    pub first_seen: Vec<Date>,
    pub warnings: Vec<String>,
    pub pushed: Stamp,
}

impl PushedList {
    /// Returns, for each entry, whether it applies to the platform.
    pub fn applies_to(&self, platform: Option<&Platform>, rules: &Rules) -> Vec<bool> {
        let is_covered = covers_platform(&self.platforms, platform);
        self.entries
            .iter()
            .map(|entry| is_covered && entry.applies_to(platform, rules))
            .collect()
    }
}

/// Returns true if one of the globs matches the platform. An empty list covers every platform.
pub fn covers_platform(globs: &[String], platform: Option<&Platform>) -> bool {
    if globs.is_empty() {
        return true;
    }
    let Some(platform) = platform else {
        return false;
    };
    Globs::new(globs.to_vec()).is_ok_and(|globs| globs.matches(platform.as_str()))
}

/// A project's triage notes and skip lists.
#[derive(Default)]
pub struct Annotations {
    /// Newest first.
    pub notes: Vec<Note>,
    /// Each list with the index of its entries.
    pub lists: Arc<Vec<(PushedList, SkipIndex)>>,
}

impl Annotations {
    pub fn new(notes: Vec<Note>, lists: Vec<PushedList>) -> Self {
        let mut indexed_lists = Vec::new();
        for list in lists {
            let index = SkipIndex::new(&list.entries);
            indexed_lists.push((list, index));
        }
        Self {
            notes,
            lists: Arc::new(indexed_lists),
        }
    }

    /// Returns the same skip lists with other notes.
    pub fn with_notes(&self, notes: Vec<Note>) -> Self {
        let lists = Arc::clone(&self.lists);
        Self { notes, lists }
    }

    /// Returns the notes that were neither withdrawn nor replaced.
    pub fn in_force(&self) -> impl Iterator<Item = &Note> {
        self.notes.iter().filter(|note| note.withdrawn.is_none())
    }
}
