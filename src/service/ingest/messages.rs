//! Finds the patterns of an upload's new messages, and chooses how each is stored.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use rayon::prelude::*;

use crate::parity::ledger::message_pattern::pattern;
use crate::parity::{MessageKey, Messages, Part};
use crate::report::admin::ProjectId;
use crate::store::message_pack::{self, MESSAGES, Pack};
use crate::store::{self, Connection};

/// An upload with no more new messages than this gives each a row.
const MOST_ROWS: usize = 256;
/// A message that this many tests share is likely to come again, and a row is stored only once.
const SHARED_BY: usize = 4;

pub struct NewMessages {
    texts: Messages,
    /// Each with its pattern.
    rows: Vec<(MessageKey, String)>,
    /// Each with the keys of its messages.
    packs: Vec<(Vec<MessageKey>, Pack)>,
    pack_ids: Vec<i64>,
}

impl NewMessages {
    pub fn new(
        texts: Messages,
        known: &HashSet<MessageKey>,
        parts: &[Part],
    ) -> store::Result<Self> {
        let mut uses = indexmap::IndexMap::<_, usize, foldhash::fast::RandomState>::default();
        if texts.iter().any(|(key, _)| !known.contains(&key)) {
            let keys = parts
                .iter()
                .flat_map(|part| &part.results)
                .map(|(_, outcome)| outcome.message);
            keys.filter(|key| *key != MessageKey::NONE && !known.contains(key))
                .for_each(|key| *uses.entry(key).or_default() += 1);
        }
        let keys = uses.keys().copied().collect_vec();
        let all: Vec<_> = keys
            .into_par_iter()
            .map(|key| (key, pattern(texts.text(key))))
            .collect();
        let (rows, mut packed): (Vec<_>, Vec<_>) = all
            .into_iter()
            .partition(|(key, _)| uses.len() <= MOST_ROWS || uses[key] >= SHARED_BY);
        packed.par_sort_by(|one, other| one.1.cmp(&other.1));
        let pack = |messages: &[(MessageKey, String)]| {
            let pack = Pack::new(
                messages
                    .iter()
                    .map(|(key, pattern)| [texts.text(*key), pattern]),
            )?;
            Ok((messages.iter().map(|(key, _)| *key).collect(), pack))
        };
        let packs = packed
            .par_chunks(MESSAGES)
            .map(pack)
            .collect::<store::Result<_>>()?;
        Ok(Self {
            texts,
            rows,
            packs,
            pack_ids: Vec::new(),
        })
    }

    /// Stores the rows. Returns the new key of each message that goes into a pack.
    pub async fn store_rows(
        &mut self,
        db: &mut Connection,
        project: ProjectId,
    ) -> store::Result<HashMap<MessageKey, MessageKey>> {
        let rows = self
            .rows
            .iter()
            .map(|(key, pattern)| (*key, self.texts.text(*key), pattern.as_str()));
        store::messages::add(db, project, rows.collect()).await?;
        if !self.packs.is_empty() {
            self.pack_ids = store::messages::new_pack_ids(db, self.packs.len()).await?;
        }
        let mut new_keys = HashMap::default();
        for ((keys, _), &id) in self.packs.iter().zip(&self.pack_ids) {
            new_keys.extend(
                keys.iter()
                    .enumerate()
                    .map(|(index, &key)| (key, message_pack::key(key, id, index))),
            );
        }
        Ok(new_keys)
    }

    pub async fn store_packs(&self, db: &mut Connection, project: ProjectId) -> store::Result<()> {
        for ((keys, pack), &id) in self.packs.iter().zip(&self.pack_ids) {
            store::messages::add_pack(db, project, id, keys.len(), pack).await?;
        }
        Ok(())
    }
}
