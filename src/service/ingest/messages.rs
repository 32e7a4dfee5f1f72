//! Finds the patterns of an upload's new messages, and chooses how each is stored.

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use crate::parity::ledger::message_pattern::pattern;
use crate::parity::{MessageKey, Messages, Part, ProjectId};
use crate::store::message_pack::{Entry, MAX_MESSAGES, Pack, Place};
use crate::store::{self, Connection};

/// An upload with no more new messages than this gives each of them a row.
const MAX_WITHOUT_PACKS: usize = 256;
/// A message that this many tests share gets a row in any case. It is likely to come again, and a
/// row, unlike a pack, is shared by later uploads.
const MIN_TESTS_FOR_ROW: usize = 4;

/// The messages of an upload that have no row yet.
pub struct NewMessages {
    texts: Messages,
    rows: Vec<NewMessage>,
    packs: Vec<NewPack>,
    /// The id of each of `packs`, once [`Self::reserve_packs`] has been called.
    pack_ids: Vec<i64>,
}

struct NewMessage {
    key: MessageKey,
    pattern: String,
}

impl NewMessage {
    fn entry<'a>(&'a self, texts: &'a Messages) -> Entry<'a> {
        Entry {
            text: texts.text(self.key),
            pattern: &self.pattern,
        }
    }
}

struct NewPack {
    /// The keys of its messages' texts, in the pack's order.
    keys: Vec<MessageKey>,
    pack: Pack,
}

impl NewPack {
    fn new(messages: &[NewMessage], texts: &Messages) -> store::Result<Self> {
        let entries = messages.iter().map(|message| message.entry(texts));
        Ok(Self {
            keys: messages.iter().map(|message| message.key).collect(),
            pack: Pack::new(&entries.collect_vec())?,
        })
    }
}

impl NewMessages {
    /// Prepares those of `texts` that the parts refer to, and that are not `known`.
    pub fn new(
        texts: Messages,
        known: &HashSet<MessageKey>,
        parts: &[Part],
    ) -> store::Result<Self> {
        let uses = count_uses(&texts, known, parts);
        let keys = uses.keys().copied().collect_vec();
        let messages: Vec<_> = keys
            .into_par_iter()
            .map(|key| NewMessage {
                key,
                pattern: pattern(texts.text(key)),
            })
            .collect();

        let are_few = messages.len() <= MAX_WITHOUT_PACKS;
        let (rows, mut to_pack): (Vec<_>, Vec<_>) = messages
            .into_iter()
            .partition(|message| are_few || uses[&message.key] >= MIN_TESTS_FOR_ROW);

        // Messages with the same pattern compress best side by side.
        to_pack.par_sort_by(|left, right| left.pattern.cmp(&right.pattern));
        let packs = to_pack
            .par_chunks(MAX_MESSAGES)
            .map(|messages| NewPack::new(messages, &texts))
            .collect::<store::Result<_>>()?;

        Ok(Self {
            texts,
            rows,
            packs,
            pack_ids: Vec::new(),
        })
    }

    pub async fn store_rows(&self, db: &mut Connection, project: ProjectId) -> store::Result<()> {
        let rows = self
            .rows
            .iter()
            .map(|message| (message.key, message.entry(&self.texts)))
            .collect();
        store::messages::add(db, project, rows).await
    }

    /// Gives the packs their ids. Returns each packed message's new key, by the key of its text.
    pub async fn reserve_packs(
        &mut self,
        db: &mut Connection,
    ) -> store::Result<HashMap<MessageKey, MessageKey>> {
        let mut new_keys = HashMap::default();
        if self.packs.is_empty() {
            return Ok(new_keys);
        }

        self.pack_ids = store::messages::new_pack_ids(db, self.packs.len()).await?;
        for (new_pack, &pack) in self.packs.iter().zip(&self.pack_ids) {
            new_keys.reserve(new_pack.keys.len());
            for (index, &text_key) in new_pack.keys.iter().enumerate() {
                new_keys.insert(text_key, Place { pack, index }.key(text_key));
            }
        }
        Ok(new_keys)
    }

    /// Stores the packs under the ids that [`Self::reserve_packs`] gave them.
    pub async fn store_packs(&self, db: &mut Connection, project: ProjectId) -> store::Result<()> {
        for (NewPack { keys, pack }, &id) in self.packs.iter().zip(&self.pack_ids) {
            store::messages::add_pack(db, project, id, keys.len(), pack).await?;
        }
        Ok(())
    }
}

/// Returns how many results have each message that is not `known`, in the order of first use.
fn count_uses(
    texts: &Messages,
    known: &HashSet<MessageKey>,
    parts: &[Part],
) -> IndexMap<MessageKey, usize, RandomState> {
    let mut uses = IndexMap::default();
    // This is the usual case, and it spares a pass over all results.
    if texts.iter().all(|(key, _)| known.contains(&key)) {
        return uses;
    }

    for part in parts {
        for (_, outcome) in &part.results {
            let key = outcome.message;
            if key != MessageKey::NONE && !known.contains(&key) {
                *uses.entry(key).or_default() += 1;
            }
        }
    }
    uses
}
