//! The messages of failed and skipped tests. Each is kept once, under a key made from its text.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// How many of a key's top bits hold the length class. The other bits hold the hash.
const LENGTH_CLASS_BITS: u32 = 4;
const HASH_BITS: u32 = u64::BITS - LENGTH_CLASS_BITS;
const MAX_LENGTH_CLASS: u32 = (1 << LENGTH_CLASS_BITS) - 1;

/// The estimated memory of an entry of [`Messages`], without its text.
const BYTES_PER_ENTRY: usize = 80;

/// Identifies a message by its text.
///
/// The top bits grow with the text's length, so the greater of two keys is the fuller message.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct MessageKey(pub u64);

impl MessageKey {
    /// The key of a result that has no message.
    pub const NONE: Self = Self(0);

    pub fn of(text: &str) -> Self {
        if text.is_empty() {
            return Self::NONE;
        }
        // The class goes up by one each time that the length doubles.
        let length_class = (text.len().ilog2() + 1).min(MAX_LENGTH_CLASS);
        let top_bits = u64::from(length_class) << HASH_BITS;
        let hash_bits = stable_hash(text.as_bytes()) >> LENGTH_CLASS_BITS;
        Self(top_bits | hash_bits)
    }
}

/// Returns a hash that is the same on every machine and in every version, so it may be stored.
pub fn stable_hash(bytes: &[u8]) -> u64 {
    let mut first_bytes = [0; 8];
    first_bytes.copy_from_slice(&blake3::hash(bytes).as_bytes()[..8]);
    u64::from_le_bytes(first_bytes)
}

/// The text of one message.
#[derive(Clone, Debug)]
pub struct Message {
    pub text: Arc<str>,
    /// The pattern that groups it with similar messages, if one was stored with it.
    pub pattern: Option<Arc<str>>,
}

/// A set of messages, by key.
#[derive(Clone, Debug, Default)]
pub struct Messages(foldhash::HashMap<MessageKey, Message>);

impl Messages {
    /// Adds the text unless it is empty or known already, and returns its key.
    pub fn add(&mut self, text: &str) -> MessageKey {
        let key = MessageKey::of(text);
        if key != MessageKey::NONE {
            self.0.entry(key).or_insert_with(|| Message {
                text: text.into(),
                pattern: None,
            });
        }
        key
    }

    /// Returns the message's text, which is empty for an unknown key.
    pub fn text(&self, key: MessageKey) -> &str {
        self.0.get(&key).map_or("", |message| &message.text)
    }

    pub fn stored_pattern(&self, key: MessageKey) -> Option<&str> {
        self.0.get(&key)?.pattern.as_deref()
    }

    pub fn iter(&self) -> impl Iterator<Item = (MessageKey, &Arc<str>)> {
        self.0.iter().map(|(key, message)| (*key, &message.text))
    }

    /// Estimates the memory that this takes in a cache.
    pub fn bytes(&self) -> usize {
        self.0
            .values()
            .map(|message| message.text.len() + BYTES_PER_ENTRY)
            .sum()
    }

    /// Adds all the messages of `other`.
    pub fn absorb(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

impl Extend<(MessageKey, Message)> for Messages {
    fn extend<I: IntoIterator<Item = (MessageKey, Message)>>(&mut self, messages: I) {
        self.0.extend(messages);
    }
}
