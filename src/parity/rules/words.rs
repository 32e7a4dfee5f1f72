//! Finds known words in a test's name, whatever their case and separators.

use std::ops::Range;

use aho_corasick::{AhoCorasick, BuildError};

/// What stands before a letter or digit.
#[derive(Clone, Copy, PartialEq)]
pub enum Break {
    None,
    /// As before the `F` of `gemmFp16`.
    Capital,
    Separator,
}

/// A name's letters and digits in lower case, and where its words begin. It can be used again, to spare allocations.
#[derive(Default)]
pub struct Words {
    letters: Vec<u8>,
    /// One for each letter, and one for the end.
    breaks: Vec<Break>,
}

impl Words {
    pub fn of(name: &str) -> Self {
        let mut words = Self::default();
        words.read(name);
        words
    }

    pub fn read(&mut self, name: &str) {
        self.letters.clear();
        self.breaks.clear();
        let is_letter = |byte: u8| byte.is_ascii_alphanumeric() || !byte.is_ascii();
        let bytes = name.as_bytes();
        let mut before = b' ';
        for (at, &byte) in bytes.iter().enumerate() {
            if is_letter(byte) {
                let ends_capitals = || bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase);
                self.breaks.push(match byte {
                    _ if !is_letter(before) => Break::Separator,
                    b'A'..=b'Z' if !before.is_ascii_uppercase() || ends_capitals() => {
                        Break::Capital
                    }
                    _ => Break::None,
                });
                self.letters.push(byte.to_ascii_lowercase());
            }
            before = byte;
        }
        self.breaks.push(Break::Separator);
    }

    pub fn letters(&self) -> &[u8] {
        &self.letters
    }

    pub fn break_before(&self, at: usize) -> Break {
        self.breaks[at]
    }

    /// The word that begins here. Empty at the end.
    pub fn word_at(&self, start: usize) -> &[u8] {
        let end = (start + 1..self.letters.len()).find(|&at| self.breaks[at] != Break::None);
        &self.letters[start..end.unwrap_or(self.letters.len())]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.letters.len())
            .filter(|&at| self.breaks[at] != Break::None)
            .map(|at| self.word_at(at))
    }
}

#[derive(Clone, Debug)]
pub struct Vocabulary(AhoCorasick);

impl Vocabulary {
    pub fn new(entries: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, BuildError> {
        AhoCorasick::new(
            entries
                .into_iter()
                .map(|entry| Words::of(entry.as_ref()).letters),
        )
        .map(Self)
    }

    /// The index and place of each entry that the name has as whole words.
    pub fn find<'a>(&'a self, name: &'a Words) -> impl Iterator<Item = (usize, Range<usize>)> + 'a {
        let found = self
            .0
            .find_overlapping_iter(&name.letters)
            .map(|hit| (hit.pattern().as_usize(), hit.range()));
        found.filter(|(_, place)| {
            name.breaks[place.start] != Break::None && name.breaks[place.end] != Break::None
        })
    }
}
