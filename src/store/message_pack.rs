//! Many messages in one row, so that those which differ only in their numbers compress together.
//!
//! A packed message needs no index, since its key says where it is.

use std::sync::Arc;

use itertools::Itertools;

use super::{Error, Result};
use crate::parity::{Message, MessageKey};

pub const MESSAGES: usize = 1024;
/// No text is long enough for a key made from it to begin with these bits.
const PACKED: u64 = 0xf << 60;
const PACK_BITS: u32 = 38;
/// No message holds one.
const SEPARATOR: &str = "\0";

/// The key of the message at `index` of a pack. It keeps the top of the text's own key, and with that its order.
pub fn key(own: MessageKey, pack: i64, index: usize) -> MessageKey {
    MessageKey(PACKED | own.0 >> 52 << 48 | (pack.cast_unsigned() * MESSAGES as u64 + index as u64))
}

/// The pack and the index, if the message is in one.
pub fn place(key: MessageKey) -> Option<(i64, usize)> {
    let pack = (key.0 / MESSAGES as u64 % (1 << PACK_BITS)).cast_signed();
    (key.0 & PACKED == PACKED).then_some((pack, key.0 as usize % MESSAGES))
}

pub struct Pack {
    pub texts: Vec<u8>,
    pub patterns: Vec<u8>,
}

impl Pack {
    /// Takes each text with its pattern.
    pub fn new<'a>(messages: impl Iterator<Item = [&'a str; 2]> + Clone) -> Result<Self> {
        let column = |at: usize| {
            zstd::bulk::compress(
                messages
                    .clone()
                    .map(|both| both[at])
                    .join(SEPARATOR)
                    .as_bytes(),
                3,
            )
        };
        Ok(Self {
            texts: column(0)?,
            patterns: column(1)?,
        })
    }

    pub fn open(&self) -> Result<OpenPack> {
        let column = |packed: &[u8]| {
            String::from_utf8(zstd::decode_all(packed).map_err(Error::damaged)?)
                .map_err(Error::damaged)
        };
        Ok(OpenPack {
            texts: column(&self.texts)?,
            patterns: column(&self.patterns)?,
        })
    }
}

pub struct OpenPack {
    texts: String,
    patterns: String,
}

impl OpenPack {
    /// Each text with its pattern.
    pub fn all(&self) -> Vec<[&str; 2]> {
        self.texts
            .split('\0')
            .zip(self.patterns.split('\0'))
            .map(Into::into)
            .collect()
    }

    /// The messages with these keys, which are sorted by index.
    pub fn get(
        &self,
        keys: &[(i64, usize, MessageKey)],
        has_patterns: bool,
    ) -> Result<Vec<(MessageKey, Message)>> {
        let all = self.all();
        let mut shared: Arc<str> = "".into();
        let message = |&(_, index, key): &(i64, usize, MessageKey)| {
            let [text, pattern] = *all
                .get(index)
                .ok_or_else(|| Error::damaged("a pack of messages is too short"))?;
            if *shared != *pattern {
                shared = pattern.into();
            }
            Ok((
                key,
                Message {
                    text: text.into(),
                    pattern: has_patterns.then(|| Arc::clone(&shared)),
                },
            ))
        };
        keys.iter().map(message).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_finds_its_place_and_keeps_its_order() {
        let [short, long] = ["a", &"b".repeat(1000)].map(MessageKey::of);
        let last_pack = (1 << PACK_BITS) - 1;
        assert_eq!([short, long].map(place), [None, None]);
        assert_eq!(
            place(key(long, last_pack, MESSAGES - 1)),
            Some((last_pack, MESSAGES - 1))
        );
        assert!(key(short, last_pack, 7) < key(long, 1, 0));
    }
}
