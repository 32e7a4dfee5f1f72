//! An XML start tag as runners write nearly every one: `<name key="value">`. One pass reads it, far faster than a parser.

use std::ops::Range;

use memchr::memchr;

/// Positions in the tag.
pub struct Attribute {
    pub key: Range<usize>,
    pub value: Range<usize>,
}

/// Reused from tag to tag.
#[derive(Default)]
pub struct PlainTag {
    pub name_end: usize,
    pub attributes: Vec<Attribute>,
    pub is_empty: bool,
    pub has_entities: bool,
}

impl PlainTag {
    /// Gives the tag's length. None if the text begins with anything else, or ends inside the tag.
    pub fn read(&mut self, text: &[u8]) -> Option<usize> {
        self.attributes.clear();
        self.has_entities = false;
        self.name_end = end_of_name(text, 1)?;
        let mut at = self.name_end;
        let (length, is_empty) = loop {
            match text[at..] {
                [b'>', ..] => break (at + 1, false),
                [b'/', b'>', ..] => break (at + 2, true),
                [b' ', b'/', b'>', ..] => break (at + 3, true),
                [b' ', ..] => {}
                _ => return None,
            }
            let key = at + 1..end_of_name(text, at + 1)?;
            let start = key.end + 2;
            let [b'=', b'"', value @ ..] = &text[key.end..] else {
                return None;
            };
            let mut end = start + quote_or_ampersand(value)?;
            if text[end] == b'&' {
                self.has_entities = true;
                end += memchr(b'"', &text[end..])?;
            }
            self.attributes.push(Attribute {
                key,
                value: start..end,
            });
            at = end + 1;
        };
        self.is_empty = is_empty;
        Some(length)
    }
}

fn end_of_name(text: &[u8], start: usize) -> Option<usize> {
    let mut end = start;
    while IS_IN_NAME[usize::from(*text.get(end)?)] {
        end += 1;
    }
    (end > start).then_some(end)
}

const IS_IN_NAME: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0_u8;
    while byte.is_ascii() {
        table[byte as usize] = byte.is_ascii_alphabetic() || byte == b'-' || byte == b'_';
        byte += 1;
    }
    table
};

/// Tests eight bytes at a time, since most values are too short for a call of `memchr` to pay.
fn quote_or_ampersand(text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let (words, rest) = text.as_chunks();
    for (number, word) in words.iter().enumerate() {
        // The two differ in one bit. Either becomes a zero byte, and the lowest of those sets its top bit.
        let word = (u64::from_le_bytes(*word) | (ONES * u64::from(b'"' ^ b'&')))
            ^ (ONES * u64::from(b'&'));
        let found = word.wrapping_sub(ONES) & !word & (ONES << 7);
        if found != 0 {
            return Some(8 * number + found.trailing_zeros() as usize / 8);
        }
    }
    rest.iter()
        .position(|byte| matches!(byte, b'"' | b'&'))
        .map(|at| 8 * words.len() + at)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_quote_or_an_ampersand_stops_the_search() {
        for (byte, at) in itertools::iproduct!(0..=u8::MAX, 0..19) {
            let mut text = [b'#'; 19];
            text[at] = byte;
            assert_eq!(
                quote_or_ampersand(&text),
                matches!(byte, b'"' | b'&').then_some(at)
            );
        }
    }
}
