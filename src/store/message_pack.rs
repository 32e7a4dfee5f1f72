//! Many messages in one row, so that those which differ only in their numbers compress together.
//!
//! A packed message needs no index, since its key says where it is. From the top, the key has:
//!
//! | Bits | Content |
//! |--:|---|
//! | 4 | all set, which marks the key as that of a packed message |
//! | 12 | the top bits of the key of the message's text, which keep messages ordered by length |
//! | 38 | the pack's id |
//! | 10 | the message's index in the pack |

use itertools::Itertools;
use sqlx::FromRow;

use super::{Error, Result, ZSTD_LEVEL};
use crate::parity::MessageKey;

const INDEX_BITS: u32 = 10;
const PACK_BITS: u32 = 38;
const ORDER_BITS: u32 = 12;

const PACK_SHIFT: u32 = INDEX_BITS;
const ORDER_SHIFT: u32 = PACK_SHIFT + PACK_BITS;
const MARK_SHIFT: u32 = ORDER_SHIFT + ORDER_BITS;

const INDEX_MASK: u64 = (1 << INDEX_BITS) - 1;
const PACK_MASK: u64 = (1 << PACK_BITS) - 1;
/// No message is long enough for the key of its text to begin with these bits.
const MARK: u64 = 0b1111;

/// The greatest number of messages in a pack.
pub const MAX_MESSAGES: usize = 1 << INDEX_BITS;
/// Stands between a pack's strings. No message contains it.
const SEPARATOR: &str = "\0";

/// Where a packed message is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub pack: i64,
    pub index: usize,
}

impl Place {
    /// Returns the place that a key names, or None if the message is not in a pack.
    pub fn of(key: MessageKey) -> Option<Self> {
        if key.0 >> MARK_SHIFT != MARK {
            return None;
        }
        Some(Self {
            pack: ((key.0 >> PACK_SHIFT) & PACK_MASK).cast_signed(),
            index: (key.0 & INDEX_MASK) as usize,
        })
    }

    /// Returns the key of the message at this place, given the key of its text.
    pub fn key(self, text_key: MessageKey) -> MessageKey {
        let order = text_key.0 >> (u64::BITS - ORDER_BITS);
        MessageKey(
            (MARK << MARK_SHIFT)
                | (order << ORDER_SHIFT)
                | (self.pack.cast_unsigned() << PACK_SHIFT)
                | self.index as u64,
        )
    }
}

/// One message of a pack.
#[derive(Clone, Copy, Default)]
pub struct Entry<'a> {
    pub text: &'a str,
    pub pattern: &'a str,
}

/// A pack as it is stored.
#[derive(FromRow)]
pub struct Pack {
    pub texts: Vec<u8>,
    pub patterns: Vec<u8>,
}

impl Pack {
    pub fn new(entries: &[Entry<'_>]) -> Result<Self> {
        let texts = entries.iter().map(|entry| entry.text).join(SEPARATOR);
        let patterns = entries.iter().map(|entry| entry.pattern).join(SEPARATOR);
        Ok(Self {
            texts: zstd::bulk::compress(texts.as_bytes(), ZSTD_LEVEL)?,
            patterns: zstd::bulk::compress(patterns.as_bytes(), ZSTD_LEVEL)?,
        })
    }

    pub fn open(&self) -> Result<OpenPack> {
        Ok(OpenPack {
            texts: decompress(&self.texts)?,
            patterns: decompress(&self.patterns)?,
        })
    }
}

fn decompress(compressed: &[u8]) -> Result<String> {
    let bytes = zstd::decode_all(compressed).map_err(Error::damaged)?;
    String::from_utf8(bytes).map_err(Error::damaged)
}

/// A pack that has been decompressed.
pub struct OpenPack {
    texts: String,
    patterns: String,
}

impl OpenPack {
    /// Returns all messages, in the order of their indexes.
    pub fn entries(&self) -> Vec<Entry<'_>> {
        let texts = self.texts.split('\0');
        let patterns = self.patterns.split('\0');
        texts
            .zip(patterns)
            .map(|(text, pattern)| Entry { text, pattern })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_finds_its_place_and_keeps_its_order() {
        let short = MessageKey::of("a");
        let long = MessageKey::of(&"b".repeat(1000));
        assert_eq!(Place::of(short), None);
        assert_eq!(Place::of(long), None);

        let first = Place { pack: 1, index: 0 };
        let last = Place {
            pack: PACK_MASK.cast_signed(),
            index: MAX_MESSAGES - 1,
        };
        assert_eq!(Place::of(last.key(long)), Some(last));
        assert!(last.key(short) < first.key(long));
    }

    #[test]
    fn a_key_has_the_stored_layout() {
        let place = Place { pack: 3, index: 5 };
        let key = place.key(MessageKey(0x1234_5678_9abc_def0));
        assert_eq!(key, MessageKey(0xf123_0000_0000_0c05));
    }
}
