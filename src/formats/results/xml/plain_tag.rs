//! A tokenizer for start tags as runners write nearly all of them: `<name key="value">`, with
//! single spaces and double quotes. Any other tag is left to quick-xml.
//!
//! It exists for speed alone. With quick-xml reading every tag, `onpar compare` takes 1.5 times
//! the CPU time on 360,000 tests a side. Property tests check that the two agree.

use std::ops::Range;

use memchr::memchr;

/// Where an attribute's key and value lie in its tag.
pub struct Attribute {
    pub key: Range<usize>,
    pub value: Range<usize>,
}

/// The layout of a tag. One value is reused from tag to tag.
#[derive(Default)]
pub struct PlainTag {
    pub name_end: usize,
    pub attributes: Vec<Attribute>,
    /// The tag ends in `/>`.
    pub is_empty: bool,
    /// Some value holds a `&`.
    pub has_entities: bool,
}

impl PlainTag {
    /// Reads the tag whose `<` the text begins with, and returns its length. Returns None if the
    /// tag is not plain, or if the text ends inside it.
    pub fn read(&mut self, text: &[u8]) -> Option<usize> {
        self.attributes.clear();
        self.has_entities = false;
        self.name_end = end_of_name(text, "<".len())?;

        let mut position = self.name_end;
        let ending = loop {
            match text[position..] {
                [b'>', ..] => break ">",
                [b'/', b'>', ..] => break "/>",
                [b' ', b'/', b'>', ..] => break " />",
                [b' ', ..] => position = self.read_attribute(text, position + 1)?,
                _ => return None,
            }
        };
        self.is_empty = ending.len() > ">".len();
        Some(position + ending.len())
    }

    /// Reads the `key="value"` that begins at `start`, and returns the position after it.
    #[inline]
    fn read_attribute(&mut self, text: &[u8], start: usize) -> Option<usize> {
        let key_end = end_of_name(text, start)?;
        let [b'=', b'"', from_value @ ..] = &text[key_end..] else {
            return None;
        };
        let value_start = key_end + "=\"".len();

        let mut value_end = value_start + find_quote_or_ampersand(from_value)?;
        if text[value_end] == b'&' {
            self.has_entities = true;
            value_end += memchr(b'"', &text[value_end..])?;
        }

        self.attributes.push(Attribute {
            key: start..key_end,
            value: value_start..value_end,
        });
        Some(value_end + "\"".len())
    }
}

/// Returns the end of the name that begins at `start`. Returns None if no name begins there, or
/// if the text ends inside it.
fn end_of_name(text: &[u8], start: usize) -> Option<usize> {
    let mut end = start;
    while IS_IN_NAME[usize::from(*text.get(end)?)] {
        end += 1;
    }
    (end > start).then_some(end)
}

/// For each byte, whether a plain name may hold it.
const IS_IN_NAME: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0_u8;
    while byte.is_ascii() {
        table[byte as usize] = byte.is_ascii_alphabetic() || byte == b'-' || byte == b'_';
        byte += 1;
    }
    table
};

/// How many bytes are tested at once, as one `u64`.
const WORD_BYTES: usize = 8;

/// Returns the position of the first `"` or `&`.
///
/// This tests a word at a time, since most values are too short for a call of `memchr2` to pay.
fn find_quote_or_ampersand(text: &[u8]) -> Option<usize> {
    // The two bytes differ in a single bit. Setting that bit turns a quote into an ampersand.
    const DIFFERING_BIT: u64 = in_every_byte(b'"' ^ b'&');
    const AMPERSANDS: u64 = in_every_byte(b'&');

    let (words, last_bytes) = text.as_chunks::<WORD_BYTES>();
    for (word_index, bytes) in words.iter().enumerate() {
        let quotes_as_ampersands = u64::from_le_bytes(*bytes) | DIFFERING_BIT;
        let matches_as_zeros = quotes_as_ampersands ^ AMPERSANDS;
        if let Some(byte_index) = first_zero_byte(matches_as_zeros) {
            return Some(word_index * WORD_BYTES + byte_index);
        }
    }
    let byte_index = last_bytes
        .iter()
        .position(|byte| matches!(byte, b'"' | b'&'))?;
    Some(words.len() * WORD_BYTES + byte_index)
}

/// Returns the index of the lowest byte that is zero.
fn first_zero_byte(word: u64) -> Option<usize> {
    const ONES: u64 = in_every_byte(1);
    const TOP_BITS: u64 = in_every_byte(0x80);

    // Subtracting one turns a byte's top bit from off to on only if the byte is zero. The borrow
    // may mark higher bytes too, but never a lower one.
    let marks = word.wrapping_sub(ONES) & !word & TOP_BITS;
    if marks == 0 {
        return None;
    }
    Some((marks.trailing_zeros() / u8::BITS) as usize)
}

const fn in_every_byte(byte: u8) -> u64 {
    u64::from_le_bytes([byte; WORD_BYTES])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_quote_or_an_ampersand_stops_the_search() {
        // Two whole words, and some bytes after them.
        const LENGTH: usize = 19;
        for (byte, position) in itertools::iproduct!(0..=u8::MAX, 0..LENGTH) {
            let mut text = [b'#'; LENGTH];
            text[position] = byte;
            let expected = matches!(byte, b'"' | b'&').then_some(position);
            assert_eq!(find_quote_or_ampersand(&text), expected);
        }
    }
}
