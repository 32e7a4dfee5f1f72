//! Finds known words in a test's name, whatever their case and separators.

use std::ops::Range;

use aho_corasick::{AhoCorasick, BuildError};

/// The kind of word break that comes before a letter or digit.
#[derive(Clone, Copy, PartialEq)]
pub enum Break {
    /// The letter continues a word.
    None,
    /// A capital starts a new word, like the `F` of `gemmFp16`.
    Capital,
    /// The letter starts the name, or follows a character such as `_`.
    Separator,
}

/// A name's letters and digits in lower case, and where its words begin.
///
/// One value can read many names in turn, which saves allocations.
#[derive(Default)]
pub struct NameWords {
    letters: Vec<u8>,
    /// The break before each letter, and one more for the end of the name.
    breaks: Vec<Break>,
}

/// Returns true for ASCII letters and digits, and for every byte of any other script.
fn is_letter(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii()
}

/// Returns the break before the letter at this position of a name.
fn break_at(name: &[u8], position: usize) -> Break {
    if position == 0 || !is_letter(name[position - 1]) {
        return Break::Separator;
    }
    if !name[position].is_ascii_uppercase() {
        return Break::None;
    }
    // In a run of capitals, the last one may start the next word, like the `T` of `DFTTwice`.
    let follows_capital = name[position - 1].is_ascii_uppercase();
    let precedes_lower_case = name.get(position + 1).is_some_and(u8::is_ascii_lowercase);
    if !follows_capital || precedes_lower_case {
        Break::Capital
    } else {
        Break::None
    }
}

impl NameWords {
    pub fn of(name: &str) -> Self {
        let mut words = Self::default();
        words.read(name);
        words
    }

    /// Replaces the contents with the words of this name.
    pub fn read(&mut self, name: &str) {
        self.letters.clear();
        self.breaks.clear();
        let name = name.as_bytes();
        for (position, &byte) in name.iter().enumerate() {
            if is_letter(byte) {
                self.breaks.push(break_at(name, position));
                self.letters.push(byte.to_ascii_lowercase());
            }
        }
        self.breaks.push(Break::Separator);
    }

    pub fn letters(&self) -> &[u8] {
        &self.letters
    }

    /// Returns the break before this position in [`Self::letters`].
    pub fn break_before(&self, position: usize) -> Break {
        self.breaks[position]
    }

    /// Returns true if a word starts at this position, or the name ends there.
    fn is_boundary(&self, position: usize) -> bool {
        self.breaks[position] != Break::None
    }

    /// Returns the word that starts at this position. At the end of the name it is empty.
    pub fn word_at(&self, start: usize) -> &[u8] {
        let length = self.letters.len();
        let next_word = (start + 1..length).find(|&position| self.is_boundary(position));
        &self.letters[start..next_word.unwrap_or(length)]
    }

    /// Returns each word in turn.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.letters.len())
            .filter(|&position| self.is_boundary(position))
            .map(|position| self.word_at(position))
    }
}

/// A list of words or phrases to search names for.
#[derive(Clone, Debug)]
pub struct Vocabulary(AhoCorasick);

/// An entry of a vocabulary that was found in a name.
pub struct Occurrence {
    /// The entry's index in the vocabulary.
    pub entry: usize,
    /// Where it is in [`NameWords::letters`].
    pub range: Range<usize>,
}

impl Vocabulary {
    pub fn new(entries: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, BuildError> {
        let patterns = entries
            .into_iter()
            .map(|entry| NameWords::of(entry.as_ref()).letters);
        Ok(Self(AhoCorasick::new(patterns)?))
    }

    /// Returns each entry that the name has as whole words. They may overlap.
    pub fn find<'a>(&'a self, name: &'a NameWords) -> impl Iterator<Item = Occurrence> + 'a {
        self.0
            .find_overlapping_iter(&name.letters)
            .filter(|found| name.is_boundary(found.start()) && name.is_boundary(found.end()))
            .map(|found| Occurrence {
                entry: found.pattern().as_usize(),
                range: found.range(),
            })
    }
}
