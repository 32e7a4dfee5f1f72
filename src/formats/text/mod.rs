//! Makes text from files safe to store and show.

mod clipped;
mod times;

use std::borrow::Cow;

use regex::regex;

pub use self::clipped::ClippedText;
pub use self::times::{millis, seconds_to_millis, span};
use super::KIB;
use crate::parity::stable_hash;

const NAME_BYTES: usize = 2000;
/// Room for the ellipsis and the hash with which a shortened name ends.
const NAME_HASH_BYTES: usize = 20;
const MESSAGE_BYTES: usize = 1000;
pub const DETAIL_BYTES: usize = 16 * KIB;
/// Room for the note that [`ClippedText`] puts in a detail, so that it is not cut a second time.
const CLIPPING_NOTE_BYTES: usize = 100;

/// Whether the text contains an ASCII character. It is several times faster than `contains`.
#[inline]
pub fn contains_ascii(text: &str, ascii: u8) -> bool {
    memchr::memchr(ascii, text.as_bytes()).is_some()
}

/// The same as `==`, but fast for empty strings.
///
/// `==` calls `memcmp` even for those, and their dangling pointers make its vector loads very slow.
#[inline]
pub fn is_same(left: &str, right: &str) -> bool {
    left.len() == right.len() && (left.is_empty() || left == right)
}

/// Removes colour codes and other terminal codes, and the hidden notes of CI systems.
pub fn without_colours(text: &str) -> Cow<'_, str> {
    if !contains_ascii(text, b'\x1b') && !text.contains("x1B") {
        return Cow::Borrowed(text);
    }
    let codes = regex!(
        r"(?x)
        # A hidden note of Jenkins.
        \x1b\[8mha:[^\x1b]*
        # A control sequence, also with the escape character as pytest and CTest spell it in XML.
        | (?: \x1b | \#x1B | \[NON-XML-CHAR-0x1B\] ) \[ [0-?]* [\x20-/]* [@-~]
        # A command for the terminal, such as a link.
        | \x1b[\]_] [^\x07\x1b]* (?: \x07 | \x1b\\ )
        # A reset of the character set.
        | \x1b\(B"
    );
    codes.replace_all(text, "")
}

/// Returns the text trimmed, with no terminal codes and no control characters but `\t` and `\n`.
pub fn plain(text: &str) -> String {
    let text = without_colours(text)
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace(is_unwanted_control, "");
    text.trim().to_owned()
}

fn is_unwanted_control(character: char) -> bool {
    character.is_control() && character != '\n' && character != '\t'
}

/// Returns [`plain`] text that is short enough for a result's message.
pub fn message(text: &str) -> String {
    head_and_tail(plain(text), MESSAGE_BYTES)
}

/// Returns [`plain`] text that is short enough for a failure's detail.
pub fn detail(text: &str) -> String {
    head_and_tail(plain(text), DETAIL_BYTES + CLIPPING_NOTE_BYTES)
}

/// Cuts out the middle of a text that is too long.
fn head_and_tail(text: String, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text;
    }
    let head_end = text.floor_char_boundary(max_bytes / 2);
    let tail_start = text.ceil_char_boundary(text.len() - max_bytes / 2);
    format!("{} […] {}", &text[..head_end], &text[tail_start..])
}

/// Returns a name that is safe to store.
///
/// Control characters are spelled out, and a very long name is cut and ends in a hash, so that
/// different names stay different.
#[inline]
pub fn name(text: &str) -> Cow<'_, str> {
    if has_suspect_byte(text.as_bytes()) || text.len() > NAME_BYTES {
        Cow::Owned(clean_name(text))
    } else {
        Cow::Borrowed(text)
    }
}

fn clean_name(text: &str) -> String {
    let mut clean = String::new();
    for character in without_colours(text).chars().take(NAME_BYTES + 1) {
        if character.is_control() {
            clean.extend(character.escape_default());
        } else {
            clean.push(character);
        }
    }
    if clean.len() > NAME_BYTES {
        clean.truncate(clean.floor_char_boundary(NAME_BYTES - NAME_HASH_BYTES));
        clean += &format!("…{:016x}", stable_hash(text.as_bytes()));
    }
    clean
}

/// Whether the text may have a control character. If this is false, it certainly has none.
///
/// It runs for every name. Blocks of a fixed size with no early exit compile to vector code.
pub fn has_suspect_byte(text: &[u8]) -> bool {
    const BLOCK_BYTES: usize = 16;

    // The last block overlaps the one before it, and so covers the bytes that are left over.
    let Some(last_block) = text.last_chunk::<BLOCK_BYTES>() else {
        return block_has_suspect_byte(text);
    };
    let (blocks, _left_over) = text.as_chunks::<BLOCK_BYTES>();
    let mut found = block_has_suspect_byte(last_block);
    for block in blocks {
        found |= block_has_suspect_byte(block);
    }
    found
}

#[inline]
fn block_has_suspect_byte(block: &[u8]) -> bool {
    const DELETE: u8 = 0x7f;
    /// In UTF-8, the control characters U+0080 to U+009F start with this byte.
    const C1_CONTROL_START: u8 = 0xc2;

    let mut found = false;
    for &byte in block {
        found |= (byte < b' ') | (byte == DELETE) | (byte == C1_CONTROL_START);
    }
    found
}

/// Returns a hash that is cheap enough to compute for every name, and the same on every machine.
///
/// The checksum of an empty name is zero.
pub fn checksum(name: &str) -> u32 {
    /// 2^64 divided by the golden ratio, the usual multiplier for spreading bits.
    const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
    const ROTATION_BITS: u32 = 23;

    let (words, left_over) = name.as_bytes().as_chunks::<8>();
    let mut sum = 0;
    for &byte in left_over {
        sum = (sum << u8::BITS) | u64::from(byte);
    }
    for &word in words {
        sum = u64::rotate_left(sum, ROTATION_BITS) ^ u64::from_le_bytes(word);
        sum = sum.wrapping_mul(MULTIPLIER);
    }

    // The upper half of a product is the better mixed one.
    let upper_half = sum.wrapping_mul(MULTIPLIER) >> u32::BITS;
    upper_half as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_loses_its_control_characters() {
        assert_eq!(
            message("\x1b[31mbad\x1b[0m\0 #x1B[1mnews\r\nhere "),
            "bad news\nhere"
        );
        assert_eq!(name("a\0b\n"), "a\\u{0}b\\n");
    }

    #[test]
    fn long_names_stay_distinct() {
        let long = "é".repeat(3000);
        assert_ne!(name(&format!("{long}a")), name(&format!("{long}b")));
        assert!(name(&long).len() <= NAME_BYTES);
    }
}
