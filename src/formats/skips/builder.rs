//! Collects a list's entries and warnings, file by file: cleaned, bounded, and each entry once.

use indexmap::map::Entry;

use super::heading::join_reasons;
use super::removal::Layout;
use super::{FileError, SkipList};
use crate::formats::{IndexMap, text};
use crate::parity::display::{plural, thousands};
use crate::parity::ledger::skip_lists::{Listing, SkipEntry, SkipMatcher};
use crate::parity::ledger::tickets;

const MAX_ENTRIES: usize = 200_000;
/// A comment or a block's labels are copied to each of its entries, so a small file can make much text.
const MAX_TEXT_BYTES: usize = 64 << 20;
const MAX_WARNINGS: usize = 100;
/// Of one entry's platforms, tags or tickets.
pub const MAX_VALUES: usize = 100;

#[derive(Default)]
pub struct ListBuilder {
    /// What the finished files gave.
    pub list: SkipList,
    total_bytes: usize,
    /// How many regular expressions were read.
    pub expressions: usize,
    /// The file that is being read, which the fields below are about.
    pub file: String,
    entries: IndexMap<(String, Vec<String>, bool), SkipEntry>,
    warnings: Vec<(usize, String)>,
    warnings_left_out: usize,
}

impl ListBuilder {
    pub fn start_file(&mut self, file: &str) {
        let list = std::mem::take(&mut self.list);
        *self = Self {
            list,
            total_bytes: self.total_bytes,
            expressions: self.expressions,
            file: file.to_owned(),
            ..Self::default()
        };
    }

    pub fn set_layout(&mut self, layout: Layout) {
        self.list.layouts.insert(self.file.clone(), layout);
    }

    pub fn warn(&mut self, line: usize, warning: &str) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings
                .push((line, text::message(warning).replace('\n', " ")));
        } else {
            self.warnings_left_out += 1;
        }
    }

    /// A later entry for the same test and platforms replaces the earlier one, and keeps its tickets.
    pub fn add(&mut self, listing: Listing, matcher: SkipMatcher) -> Result<(), FileError> {
        let line = listing.line;
        if let Some((kept, later)) = self.add_unless_listed(listing, matcher)? {
            let earlier = std::mem::replace(kept, later);
            let warning = duplicate(&earlier.test, earlier.line, line);
            extend_unique(&mut kept.listing.tickets, earlier.listing.tickets);
            if kept.reason.is_empty() {
                kept.listing.reason = earlier.listing.reason;
            }
            self.warn(line, &warning);
        }
        Ok(())
    }

    /// For formats in which a test commonly recurs: its entry has all the reasons, tags and tickets.
    pub fn add_or_merge(
        &mut self,
        listing: Listing,
        matcher: SkipMatcher,
    ) -> Result<(), FileError> {
        if let Some((
            SkipEntry {
                listing: earlier, ..
            },
            again,
        )) = self.add_unless_listed(listing, matcher)?
        {
            earlier.reason = text::message(&join_reasons(&earlier.reason, &again.reason));
            extend_unique(&mut earlier.tags, again.listing.tags);
            extend_unique(&mut earlier.tickets, again.listing.tickets);
        }
        Ok(())
    }

    /// If the test is listed for these platforms already, gives that entry and the new one instead.
    pub fn add_unless_listed(
        &mut self,
        listing: Listing,
        matcher: SkipMatcher,
    ) -> Result<Option<(&mut SkipEntry, SkipEntry)>, FileError> {
        let line = listing.line;
        if listing.on.len() > MAX_VALUES {
            return Err(FileError::Invalid(
                line,
                format!("an entry can name at most {MAX_VALUES} platforms"),
            ));
        }
        let too_large = |limit: String| {
            Err(FileError::Invalid(
                line,
                format!("a list can hold at most {limit}"),
            ))
        };
        let mut entry = SkipEntry { listing, matcher };
        self.total_bytes += clean(&mut entry, &self.file);
        if self.total_bytes > MAX_TEXT_BYTES {
            return too_large(format!(
                "{} MiB of names, reasons and tags",
                MAX_TEXT_BYTES >> 20
            ));
        }
        let is_full = self.list.entries.len() + self.entries.len() >= MAX_ENTRIES;
        match self
            .entries
            .entry((entry.test.clone(), entry.on.clone(), entry.permanent))
        {
            Entry::Occupied(earlier) => return Ok(Some((earlier.into_mut(), entry))),
            Entry::Vacant(_) if is_full => {
                return too_large(format!("{} entries", thousands(MAX_ENTRIES)));
            }
            Entry::Vacant(place) => place.insert(entry),
        };
        Ok(None)
    }

    pub fn finish_file(&mut self) {
        let list = &mut self.list;
        self.entries.sort_by_key(|_, entry| entry.line);
        self.warnings.sort();
        list.entries
            .extend(self.entries.drain(..).map(|(_, entry)| entry));
        list.warnings.extend(
            self.warnings
                .iter()
                .map(|(line, warning)| format!("{}:{line}: {warning}", self.file)),
        );
        if self.warnings_left_out > 0 {
            list.warnings.push(format!(
                "{}: {}",
                self.file,
                plural(self.warnings_left_out, "more warning")
            ));
        }
    }
}

pub fn duplicate(key: &str, earlier: usize, later: usize) -> String {
    format!("duplicate key {key}: line {later} replaces line {earlier}")
}

/// The union of two entries' tags or tickets.
fn extend_unique(words: &mut Vec<String>, more: Vec<String>) {
    for word in more {
        if words.len() < MAX_VALUES && !words.contains(&word) {
            words.push(word);
        }
    }
}

/// Makes the entry's texts safe to store, and gives their size in bytes.
fn clean(SkipEntry { listing, matcher }: &mut SkipEntry, file: &str) -> usize {
    listing.tickets.truncate(MAX_VALUES);
    extend_unique(
        &mut listing.tickets,
        tickets::find(&text::plain(&listing.reason)),
    );
    listing.tags.truncate(MAX_VALUES);
    listing.tags.shrink_to_fit();
    listing.tickets.shrink_to_fit();
    listing.reason = text::message(&listing.reason);
    listing.file = file.to_owned();
    let matched_by = match matcher {
        SkipMatcher::Name | SkipMatcher::Filter => Vec::new(),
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
        } => [module, word].into_iter().chain(other_modules).collect(),
        SkipMatcher::Regex { expression } => vec![expression],
        SkipMatcher::Suites { globs } => globs.iter_mut().collect(),
    };
    let lists = [&mut listing.on, &mut listing.tags, &mut listing.tickets]
        .into_iter()
        .flatten();
    let optional = [
        &mut listing.owner,
        &mut listing.category,
        &mut listing.level,
    ]
    .into_iter()
    .flatten();
    let mut bytes = listing.reason.len() + file.len();
    for word in lists
        .chain(optional)
        .chain(matched_by)
        .chain([&mut listing.test])
    {
        *word = text::name(word).into_owned();
        bytes += size_of::<String>() + word.len();
    }
    bytes
}
