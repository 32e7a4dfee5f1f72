//! Messages are kept once, under a key made from their text.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The top four bits grow with the text's length, so the greater of two keys is the fuller message.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct MessageKey(pub u64);

impl MessageKey {
    pub const NONE: Self = Self(0);

    pub fn of(text: &str) -> Self {
        if text.is_empty() {
            return Self::NONE;
        }
        let length_class = u64::from(text.len().ilog2().min(14) + 1);
        Self(length_class << 60 | stable_hash(text.as_bytes()) >> 4)
    }
}

/// A hash that is the same on every machine and in every version, so it may be stored.
pub fn stable_hash(bytes: &[u8]) -> u64 {
    let [a, b, c, d, e, f, g, h, ..] = *blake3::hash(bytes).as_bytes();
    u64::from_le_bytes([a, b, c, d, e, f, g, h])
}

#[derive(Clone, Debug)]
pub struct Message {
    pub text: Arc<str>,
    /// What it shares with messages like it, where that was stored with it.
    pub pattern: Option<Arc<str>>,
}

/// Texts by key.
#[derive(Clone, Debug, Default)]
pub struct Messages(foldhash::HashMap<MessageKey, Message>);

impl Messages {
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

    pub fn text(&self, key: MessageKey) -> &str {
        self.0.get(&key).map_or("", |message| &message.text)
    }

    pub fn stored_pattern(&self, key: MessageKey) -> Option<&str> {
        self.0.get(&key)?.pattern.as_deref()
    }

    pub fn iter(&self) -> impl Iterator<Item = (MessageKey, &Arc<str>)> {
        self.0.iter().map(|(key, message)| (*key, &message.text))
    }

    pub fn bytes(&self) -> usize {
        self.0.values().map(|message| message.text.len() + 80).sum()
    }

    pub fn absorb(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

impl Extend<(MessageKey, Message)> for Messages {
    fn extend<I: IntoIterator<Item = (MessageKey, Message)>>(&mut self, messages: I) {
        self.0.extend(messages);
    }
}
