//! Collects a list's entries and warnings, file by file.
//!
//! It cleans their texts, enforces the limits on a list, and keeps each entry once.

use std::mem::{replace, take};

use indexmap::map::Entry;

use super::heading::join_reasons;
use super::removal::Layout;
use super::{FileError, SkipList};
use crate::formats::{IndexMap, MIB, text};
use crate::parity::display::{plural, thousands};
use crate::parity::ledger::skip_lists::{Listing, SkipEntry, SkipMatcher};
use crate::parity::ledger::tickets;

const MAX_ENTRIES: usize = 200_000;
/// A comment or a block's labels are copied to each of its entries, so a small file can make much
/// text.
const MAX_TEXT_BYTES: usize = 64 * MIB;
/// A compiled expression takes far more memory than a name.
const MAX_EXPRESSIONS: usize = 20_000;
const MAX_WARNINGS_PER_FILE: usize = 100;
/// The most platforms, tags or tickets that one entry may have.
pub const MAX_VALUES: usize = 100;

#[derive(Default)]
pub struct ListBuilder {
    /// What the finished files gave.
    list: SkipList,
    text_bytes: usize,
    expressions: usize,
    file: CurrentFile,
}

/// What the file that is being read has given. It joins the list only if all of it can be read.
#[derive(Default)]
struct CurrentFile {
    name: String,
    entries: IndexMap<EntryKey, SkipEntry>,
    warnings: Vec<Warning>,
    warnings_left_out: usize,
}

/// A file has one entry for each key.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntryKey {
    test: String,
    platforms: Vec<String>,
    permanent: bool,
}

impl EntryKey {
    pub fn of(entry: &SkipEntry) -> Self {
        Self {
            test: entry.test.clone(),
            platforms: entry.on.clone(),
            permanent: entry.permanent,
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Warning {
    pub line: usize,
    pub message: String,
}

/// An entry that was not added, and the entry with the same key that is in the list.
pub struct Duplicate<'a> {
    pub listed: &'a mut SkipEntry,
    pub new: SkipEntry,
}

impl ListBuilder {
    /// Starts the next file, and drops what an unfinished one has given.
    pub fn start_file(&mut self, name: &str) {
        self.file = CurrentFile {
            name: name.to_owned(),
            ..CurrentFile::default()
        };
    }

    pub fn file_name(&self) -> &str {
        &self.file.name
    }

    /// Says that entries can be removed from the current file, and how.
    pub fn set_layout(&mut self, layout: Layout) {
        self.list.layouts.insert(self.file.name.clone(), layout);
    }

    pub fn warn(&mut self, line: usize, warning: &str) {
        if self.file.warnings.len() >= MAX_WARNINGS_PER_FILE {
            self.file.warnings_left_out += 1;
            return;
        }
        let message = text::message(warning).replace('\n', " ");
        self.file.warnings.push(Warning { line, message });
    }

    /// Counts one regular expression, and fails if the list has too many.
    pub fn count_expression(&mut self, line: usize) -> Result<(), FileError> {
        self.expressions += 1;
        if self.expressions > MAX_EXPRESSIONS {
            let limit = format!("{} regular expressions", thousands(MAX_EXPRESSIONS));
            return Err(too_large(line, &limit));
        }
        Ok(())
    }

    /// Adds an entry. If it has the key of an earlier one, it replaces that one with a warning.
    ///
    /// It keeps the earlier entry's tickets, and its reason too if it has none of its own.
    pub fn add(&mut self, listing: Listing, matcher: SkipMatcher) -> Result<(), FileError> {
        let line = listing.line;
        let Some(Duplicate { listed, new }) = self.add_unless_listed(listing, matcher)? else {
            return Ok(());
        };
        let earlier = replace(listed, new).listing;
        extend_unique(&mut listed.listing.tickets, earlier.tickets);
        if listed.reason.is_empty() {
            listed.listing.reason = earlier.reason;
        }
        let warning = duplicate_key_warning(&earlier.test, earlier.line, line);
        self.warn(line, &warning);
        Ok(())
    }

    /// Adds an entry, or gives its reason, tags and tickets to an earlier one with the same key.
    ///
    /// This is for formats in which it is normal to list a test several times.
    pub fn add_or_merge(
        &mut self,
        listing: Listing,
        matcher: SkipMatcher,
    ) -> Result<(), FileError> {
        let Some(Duplicate { listed, new }) = self.add_unless_listed(listing, matcher)? else {
            return Ok(());
        };
        let listed = &mut listed.listing;
        listed.reason = text::message(&join_reasons(&listed.reason, &new.reason));
        extend_unique(&mut listed.tags, new.listing.tags);
        extend_unique(&mut listed.tickets, new.listing.tickets);
        Ok(())
    }

    /// Adds an entry, unless an earlier one has the same key. In that case it returns the two.
    pub fn add_unless_listed(
        &mut self,
        listing: Listing,
        matcher: SkipMatcher,
    ) -> Result<Option<Duplicate<'_>>, FileError> {
        let line = listing.line;
        if listing.on.len() > MAX_VALUES {
            let problem = format!("an entry can name at most {MAX_VALUES} platforms");
            return Err(FileError::invalid(line, problem));
        }

        let mut entry = SkipEntry { listing, matcher };
        entry.listing.file = self.file.name.clone();
        self.text_bytes += clean(&mut entry);
        if self.text_bytes > MAX_TEXT_BYTES {
            let limit = format!("{} MiB of names, reasons and tags", MAX_TEXT_BYTES / MIB);
            return Err(too_large(line, &limit));
        }

        let is_full = self.list.entries.len() + self.file.entries.len() >= MAX_ENTRIES;
        match self.file.entries.entry(EntryKey::of(&entry)) {
            Entry::Occupied(listed) => Ok(Some(Duplicate {
                listed: listed.into_mut(),
                new: entry,
            })),
            Entry::Vacant(_) if is_full => {
                let limit = format!("{} entries", thousands(MAX_ENTRIES));
                Err(too_large(line, &limit))
            }
            Entry::Vacant(slot) => {
                slot.insert(entry);
                Ok(None)
            }
        }
    }

    /// Moves the current file's entries and warnings to the list, in the order of their lines.
    pub fn finish_file(&mut self) {
        let mut file = take(&mut self.file);
        let name = file.name;

        file.entries.sort_by_key(|_, entry| entry.line);
        self.list.entries.extend(file.entries.into_values());

        file.warnings.sort();
        for Warning { line, message } in file.warnings {
            self.list.warnings.push(format!("{name}:{line}: {message}"));
        }
        if file.warnings_left_out > 0 {
            let more = plural(file.warnings_left_out, "more warning");
            self.list.warnings.push(format!("{name}: {more}"));
        }
    }

    pub fn finish(self) -> SkipList {
        self.list
    }
}

/// Returns a listing that has only a test and a line.
pub fn new_listing(test: &str, line: usize) -> Listing {
    Listing {
        test: test.to_owned(),
        line,
        ..Listing::default()
    }
}

pub fn duplicate_key_warning(key: &str, earlier_line: usize, later_line: usize) -> String {
    format!("duplicate key {key}: line {later_line} replaces line {earlier_line}")
}

fn too_large(line: usize, limit: &str) -> FileError {
    FileError::invalid(line, format!("a list can hold at most {limit}"))
}

/// Adds the tags or tickets that are not there yet, up to the limit.
fn extend_unique(values: &mut Vec<String>, more: Vec<String>) {
    for value in more {
        if values.len() < MAX_VALUES && !values.contains(&value) {
            values.push(value);
        }
    }
}

/// Makes the entry's texts safe to store, and adds the tickets in its reason. Returns its size.
fn clean(entry: &mut SkipEntry) -> usize {
    let listing = &mut entry.listing;
    let tickets_in_reason = tickets::find(&text::plain(&listing.reason));
    listing.tickets.truncate(MAX_VALUES);
    extend_unique(&mut listing.tickets, tickets_in_reason);
    listing.tickets.shrink_to_fit();
    listing.tags.truncate(MAX_VALUES);
    listing.tags.shrink_to_fit();
    listing.reason = text::message(&listing.reason);

    let mut names = matcher_texts(&mut entry.matcher);
    names.push(&mut listing.test);
    names.extend(&mut listing.on);
    names.extend(&mut listing.tags);
    names.extend(&mut listing.tickets);
    names.extend(&mut listing.owner);
    names.extend(&mut listing.category);
    names.extend(&mut listing.level);

    let mut bytes = listing.reason.len() + listing.file.len();
    for name in names {
        *name = text::name(name).into_owned();
        bytes += size_of::<String>() + name.len();
    }
    bytes
}

fn matcher_texts(matcher: &mut SkipMatcher) -> Vec<&mut String> {
    match matcher {
        SkipMatcher::Name | SkipMatcher::Filter | SkipMatcher::Substring => Vec::new(),
        SkipMatcher::Glob { glob } => vec![glob],
        SkipMatcher::Pytorch { class, name } => vec![class, name],
        SkipMatcher::Exact { suite, class, name } => vec![suite, class, name],
        SkipMatcher::Node { folder, rest } | SkipMatcher::Id { folder, rest } => vec![folder, rest],
        SkipMatcher::Parameters {
            folder,
            rest,
            expression,
        } => vec![folder, rest, expression],
        SkipMatcher::Literal { module, name } => vec![module, name],
        SkipMatcher::Keyword {
            module,
            word,
            other_modules,
        } => {
            let mut texts = vec![module, word];
            texts.extend(other_modules);
            texts
        }
        SkipMatcher::Regex { expression } => vec![expression],
        SkipMatcher::Suites { globs } => globs.iter_mut().collect(),
    }
}
