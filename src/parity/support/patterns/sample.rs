//! A sample of tests, with the words and tags that they have.

use std::cmp::Reverse;

use foldhash::HashMap;
use itertools::Itertools;
use memchr::memmem::Finder;

use super::MIN_GAPS;
use super::bits::{Bits, SAMPLE_SIZE};
use crate::parity::rules::tags::{CATEGORY, OWNER, Tagger};
use crate::parity::rules::words::NameWords;
use crate::parity::{RenamedId, Tags, query};

const MAX_FEATURES: usize = 150;
const MIN_WORD_BYTES: usize = 3;

/// Something that tests can have in common, and that one term of a query can select.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Feature<'a> {
    Tag {
        /// The key's position among the keys. It sorts the project's own keys first.
        rank: usize,
        key: &'a str,
        value: String,
    },
    /// A word of the name, in lower case.
    Word(String),
}

impl Feature<'_> {
    /// Writes the term that selects the tests with this feature.
    pub fn term(&self) -> String {
        match self {
            Self::Tag { key, value, .. } => query::tag_term(key, Some(value)),
            Self::Word(word) => query::name_term(word),
        }
    }
}

struct SampledTest<'a> {
    name: &'a str,
    lower_case_name: String,
    tags: Vec<Feature<'a>>,
}

/// At most [`SAMPLE_SIZE`] tests that stand for a larger set.
pub struct Sample<'a> {
    tests: Vec<SampledTest<'a>>,
    /// How many tests of the larger set each one stands for.
    pub weight: f64,
}

impl<'a> Sample<'a> {
    pub fn new(population: &[RenamedId], tags: &'a Tags) -> Self {
        let mut taggers = Vec::new();
        for key in tags.rules.tag_keys() {
            // A reason's owner or category would replace the tag's, and the counts would differ.
            if key != OWNER && key != CATEGORY {
                taggers.push((key, Tagger::new(&tags.rules, key)));
            }
        }

        let size = population.len().min(SAMPLE_SIZE);
        let mut tests = Vec::new();
        for slice in 0..size {
            let position = position_in_slice(slice, size, population.len());
            let test = tags.names().test(population[position]);
            let mut features = Vec::new();
            for (rank, (key, tagger)) in taggers.iter_mut().enumerate() {
                tagger.each_value(test, |value| {
                    let value = value.into_owned();
                    features.push(Feature::Tag { rank, key, value });
                });
            }
            tests.push(SampledTest {
                name: test.name,
                lower_case_name: test.name.to_ascii_lowercase(),
                tags: features,
            });
        }

        let weight = population.len() as f64 / size.max(1) as f64;
        Self { tests, weight }
    }

    /// Returns how many tests are in the sample.
    pub fn size(&self) -> usize {
        self.tests.len()
    }

    /// Returns the commonest features, from the most to the least common.
    pub fn common_features(&self) -> Vec<Feature<'a>> {
        let mut counts = HashMap::<_, usize>::default();
        for test in &self.tests {
            let words = NameWords::of(test.name);
            for word in words.iter().filter(|word| is_meaningful(word)).unique() {
                let word = String::from_utf8_lossy(word).into_owned();
                *counts.entry(Feature::Word(word)).or_default() += 1;
            }
            for tag in &test.tags {
                *counts.entry(tag.clone()).or_default() += 1;
            }
        }

        counts
            .into_iter()
            .filter(|(_, count)| *count >= MIN_GAPS)
            .map(|(feature, count)| (Reverse(count), feature))
            .k_smallest(MAX_FEATURES)
            .map(|(_, feature)| feature)
            .collect()
    }

    /// Returns the tests that the feature's term would select.
    pub fn tests_with(&self, feature: &Feature<'_>) -> Bits {
        let tests = self.tests.iter();
        match feature {
            Feature::Tag { .. } => Bits::from_flags(tests.map(|test| test.tags.contains(feature))),
            Feature::Word(word) => {
                let finder = Finder::new(word);
                let names = tests.map(|test| test.lower_case_name.as_bytes());
                Bits::from_flags(names.map(|name| finder.find(name).is_some()))
            }
        }
    }
}

/// Returns false for very short words, and for numbers.
fn is_meaningful(word: &[u8]) -> bool {
    word.len() >= MIN_WORD_BYTES && word.iter().any(u8::is_ascii_alphabetic)
}

/// Cuts `0..length` into equal slices, and picks a position in one of them.
///
/// Parameters repeat in cycles, so even steps could miss a data type altogether. The position is
/// scattered by a hash, which keeps the sample the same from call to call.
fn position_in_slice(slice: usize, slices: usize, length: usize) -> usize {
    // This is Knuth's multiplicative hash, whose lowest bits are the least random.
    const MULTIPLIER: usize = 2_654_435_761;
    const DROPPED_BITS: u32 = 7;
    let hash = slice.wrapping_mul(MULTIPLIER) >> DROPPED_BITS;

    let start = slice * length / slices;
    let end = (slice + 1) * length / slices;
    start + hash % (end - start)
}
