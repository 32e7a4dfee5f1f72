//! Measures how alike two names are.

use regex::regex;

use crate::parity::ingest::parameters::is_dtype;

/// Edit distance takes quadratic time, so it is computed only for shorter texts.
const EDIT_DISTANCE_LIMIT_BYTES: usize = 300;

/// The lengths in bytes of the start and the end that two texts share. The two never overlap.
#[derive(Clone, Copy, Default)]
pub struct CommonEnds {
    pub prefix: usize,
    pub suffix: usize,
}

impl CommonEnds {
    pub fn of(a: &str, b: &str) -> Self {
        let prefix = a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
        let a_backwards = a.as_bytes()[prefix..].iter().rev();
        let b_backwards = b.as_bytes()[prefix..].iter().rev();
        let suffix = a_backwards
            .zip(b_backwards)
            .take_while(|(a, b)| a == b)
            .count();
        Self { prefix, suffix }
    }

    /// Returns the common ends, cut back to whole words and so that neither text is used up.
    pub fn in_whole_words(a: &str, b: &str) -> Self {
        let mut ends = Self::of(a, b);
        while ends.suffix > 0 && !(ends.suffix_fits(a) && ends.suffix_fits(b)) {
            ends.suffix -= 1;
        }
        while ends.prefix > 0 && !(ends.prefix_fits(a) && ends.prefix_fits(b)) {
            ends.prefix -= 1;
        }
        ends
    }

    fn suffix_fits(self, text: &str) -> bool {
        is_word_boundary(text, text.len() - self.suffix)
    }

    fn prefix_fits(self, text: &str) -> bool {
        is_word_boundary(text, self.prefix) && self.prefix + self.suffix < text.len()
    }

    /// Returns the text between the ends, which must be in whole words.
    pub fn middle_of(self, text: &str) -> &str {
        &text[self.prefix..text.len() - self.suffix]
    }
}

/// Returns true at either end of the text, before a separator, and before a word's capital letter.
fn is_word_boundary(text: &str, position: usize) -> bool {
    let Some((before, after)) = text.split_at_checked(position) else {
        return false;
    };
    let (Some(previous), Some(next)) = (before.chars().next_back(), after.chars().next()) else {
        return true;
    };
    let starts_capitalised_word = !previous.is_uppercase() && next.is_uppercase();
    !next.is_alphanumeric() || starts_capitalised_word
}

/// Returns how many bytes of the longer text lie between the common ends.
///
/// This is an upper bound on the edit distance, and is far quicker to compute.
pub fn differing_bytes(a: &str, b: &str) -> usize {
    let ends = CommonEnds::of(a, b);
    a.len().max(b.len()) - ends.prefix - ends.suffix
}

/// Returns true if at least 70% of the longer text is the same in the other.
pub fn is_near(a: &str, b: &str) -> bool {
    let longer = a.len().max(b.len());
    if differing_bytes(a, b) * 100 <= longer * 30 {
        return true;
    }
    longer < EDIT_DISTANCE_LIMIT_BYTES && strsim::normalized_levenshtein(a, b) >= 0.7
}

/// Returns the folders that one module has before the other, as when pytest's rootdir differs.
///
/// For `tests.test_a` and `test_a`, in either order, that is `tests.`.
pub fn extra_folders<'a>(a: &'a str, b: &'a str) -> Option<&'a str> {
    let extra = a.strip_suffix(b).or_else(|| b.strip_suffix(a))?;
    extra.ends_with('.').then_some(extra)
}

/// Returns true for a word such as `float16`, `bf16` or `i8`.
pub fn is_data_type(word: &str) -> bool {
    is_dtype(word) || regex!(r"^(?:b?fp?|tf|[isu])(?:4|8|16|32|64)$").is_match(word)
}
