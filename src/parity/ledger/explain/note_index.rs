//! Finds the triage notes that cover a gap.

use foldhash::HashMap;

use super::Explainer;
use crate::parity::ledger::annotations::Note;
use crate::parity::ledger::message_pattern::MessagePattern;
use crate::parity::{RenamedId, Status, TestId, Why};

/// The notes in force on one platform, indexed by what they cover.
///
/// A note is referred to by its index in `notes`.
pub struct NoteIndex<'a> {
    notes: &'a [Note],
    by_test: HashMap<RenamedId, Vec<NoteOnTest>>,
    /// The newest note on each pattern.
    by_pattern: HashMap<PatternKey, usize>,
    /// True if some note compares only the start of a message.
    has_prefix_patterns: bool,
}

struct NoteOnTest {
    note: usize,
    /// The status that the test must have. None allows any.
    status: Option<Status>,
}

#[derive(PartialEq, Eq, Hash)]
struct PatternKey {
    is_whole: bool,
    masked: (Status, String),
}

impl PatternKey {
    fn of(pattern: &MessagePattern) -> Self {
        Self {
            is_whole: pattern.is_whole,
            masked: pattern.masked(),
        }
    }
}

impl<'a> NoteIndex<'a> {
    pub fn new(explainer: &Explainer<'a>) -> Self {
        let catalog = explainer.catalog;
        let notes = &explainer.annotations.notes;
        let mut index = Self {
            notes,
            by_test: HashMap::default(),
            by_pattern: HashMap::default(),
            has_prefix_patterns: false,
        };

        for (position, note) in notes.iter().enumerate() {
            if note.withdrawn.is_some() {
                continue;
            }
            for cover in note.body.covers_on(explainer.platform) {
                for &test in &cover.tests {
                    // The note may be newer than the catalog.
                    if test.index() < catalog.stored.len() {
                        index.add_test(position, catalog.renamed_id(test), cover.status);
                    }
                }
                if let Some(pattern) = &cover.pattern {
                    index.add_pattern(position, pattern);
                }
            }
        }
        index
    }

    fn add_test(&mut self, note: usize, test: RenamedId, status: Option<Status>) {
        let notes = self.by_test.entry(test).or_default();
        notes.push(NoteOnTest { note, status });
    }

    fn add_pattern(&mut self, note: usize, pattern: &MessagePattern) {
        let key = PatternKey::of(pattern);
        let newest = self.by_pattern.entry(key).or_insert(note);
        if self.notes[note].rank() > self.notes[*newest].rank() {
            *newest = note;
        }
        if !pattern.is_whole {
            self.has_prefix_patterns = true;
        }
    }

    /// Returns the newest note on a message. `result` is the reason made from that message.
    pub fn newest_on_message(&self, result: &Why) -> Option<usize> {
        let mut keys = vec![PatternKey {
            is_whole: true,
            masked: result.pattern.clone()?,
        }];
        if self.has_prefix_patterns {
            let prefix_pattern = MessagePattern {
                is_whole: false,
                ..result.message_pattern()?
            };
            keys.push(PatternKey::of(&prefix_pattern));
        }

        keys.iter()
            .filter_map(|key| self.by_pattern.get(key).copied())
            .max_by_key(|&note| self.notes[note].rank())
    }

    /// Returns the newest note that names the test.
    pub fn newest_on_test(&self, test: RenamedId, status: Status) -> Option<usize> {
        self.by_test
            .get(&test)?
            .iter()
            .filter(|entry| entry.status.is_none_or(|wanted| wanted == status))
            .map(|entry| entry.note)
            .max_by_key(|&note| self.notes[note].rank())
    }

    /// Returns true if a newer note names the test. That replaces a note on the message for good,
    /// so the older one does not return when the newer one expires.
    pub fn is_replaced_for(&self, message_note: usize, test: RenamedId, status: Status) -> bool {
        self.newest_on_test(test, status)
            .is_some_and(|newest| self.notes[newest].rank() >= self.notes[message_note].rank())
    }
}
