//! A set of the tests in a sample.

/// The most tests that a sample holds.
pub const SAMPLE_SIZE: usize = 1024;
const BITS_PER_WORD: usize = u64::BITS as usize;

/// One bit for each test of a sample.
#[derive(Clone, Copy, Default)]
pub struct Bits([u64; SAMPLE_SIZE / BITS_PER_WORD]);

impl Bits {
    /// Builds the set from whether each test, in order, is in it.
    pub fn from_flags(flags: impl Iterator<Item = bool>) -> Self {
        let mut bits = Self::default();
        for (position, is_set) in flags.enumerate() {
            let word = position / BITS_PER_WORD;
            let bit = position % BITS_PER_WORD;
            bits.0[word] |= u64::from(is_set) << bit;
        }
        bits
    }

    pub fn intersection(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }

    pub fn union(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }

    pub fn difference(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & !other.0[word]))
    }

    pub fn count(self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }
}
