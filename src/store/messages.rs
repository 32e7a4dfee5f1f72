//! Messages and their patterns.
//!
//! A message that is likely to recur has a row of its own. An upload's many others are in packs.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures_util::TryStreamExt;
use itertools::Itertools;
use sqlx::FromRow;

use super::message_pack::{Entry, Pack, Place};
use super::{Connection, Error, Result};
use crate::parity::ledger::message_pattern::PATTERN_VERSION;
use crate::parity::{Message, MessageKey, Messages, ProjectId};

/// The first half of the key of the advisory lock on a project's messages. The project's id is the
/// second half. Uploads share the lock, and deleting messages takes it alone.
pub(super) const LOCK: i32 = i32::from_be_bytes(*b"msgs");
const ROWS_PER_INSERT: usize = 10_000;

/// Returns the key as it is stored, since Postgres has no unsigned integers.
pub(super) fn signed(key: MessageKey) -> i64 {
    key.0.cast_signed()
}

fn unsigned(key: i64) -> MessageKey {
    MessageKey(key.cast_unsigned())
}

/// Returns the keys of those messages that have a row already.
///
/// It also keeps all the project's messages from being deleted until the transaction ends.
pub async fn known(
    db: &mut Connection,
    project: ProjectId,
    messages: &Messages,
) -> Result<HashSet<MessageKey>> {
    sqlx::query("SELECT FROM pg_advisory_xact_lock_shared($1, $2)")
        .bind(LOCK)
        .bind(project)
        .execute(&mut *db)
        .await?;

    let keys = messages.iter().map(|(key, _)| signed(key)).collect_vec();
    let known: Vec<i64> =
        sqlx::query_scalar("SELECT key FROM messages WHERE project_id = $1 AND key = ANY($2)")
            .bind(project)
            .bind(keys)
            .fetch_all(db)
            .await?;
    Ok(known.into_iter().map(unsigned).collect())
}

/// Gives each message a row, unless it has one.
pub async fn add(
    db: &mut Connection,
    project: ProjectId,
    mut messages: Vec<(MessageKey, Entry<'_>)>,
) -> Result<()> {
    // All uploads insert in the same order, so that those which share messages cannot deadlock.
    messages.sort_unstable_by_key(|(key, _)| signed(*key));

    for batch in messages.chunks(ROWS_PER_INSERT) {
        let keys = batch.iter().map(|(key, _)| signed(*key)).collect_vec();
        let texts = batch.iter().map(|(_, entry)| entry.text).collect_vec();
        let patterns = batch.iter().map(|(_, entry)| entry.pattern).collect_vec();
        sqlx::query(
            "INSERT INTO messages (project_id, pattern_version, key, text, pattern)
             SELECT $1, $2, *
             FROM unnest($3::bigint[], $4::text[], $5::text[])
             ON CONFLICT DO NOTHING",
        )
        .bind(project)
        .bind(PATTERN_VERSION)
        .bind(keys)
        .bind(texts)
        .bind(patterns)
        .execute(&mut *db)
        .await?;
    }
    Ok(())
}

/// Reserves ids for new packs. Their messages' keys need them before the packs are stored.
pub async fn new_pack_ids(db: &mut Connection, count: usize) -> Result<Vec<i64>> {
    let ids = sqlx::query_scalar(
        "SELECT nextval(pg_get_serial_sequence('message_packs', 'id'))
         FROM generate_series(1, $1)",
    )
    .bind(count as i32)
    .fetch_all(db)
    .await?;
    Ok(ids)
}

pub async fn add_pack(
    db: &mut Connection,
    project: ProjectId,
    id: i64,
    message_count: usize,
    pack: &Pack,
) -> Result<()> {
    sqlx::query(
        "INSERT INTO message_packs (id, project_id, pattern_version, texts, patterns, messages)
         VALUES ($1, $2, $3, $4, $5, $6)",
    )
    .bind(id)
    .bind(project)
    .bind(PATTERN_VERSION)
    .bind(&pack.texts)
    .bind(&pack.patterns)
    .bind(message_count as i32)
    .execute(db)
    .await?;
    Ok(())
}

/// Returns the messages with these keys. A pattern of another version than today's is left out.
pub async fn get(
    db: &mut Connection,
    project: ProjectId,
    keys: Vec<MessageKey>,
) -> Result<Messages> {
    let mut keys: HashSet<_> = keys.into_iter().collect();
    keys.remove(&MessageKey::NONE);

    let mut in_rows = Vec::new();
    let mut in_packs = KeysByPack::default();
    for key in keys {
        match Place::of(key) {
            Some(place) => in_packs
                .entry(place.pack)
                .or_default()
                .push((place.index, key)),
            None => in_rows.push(signed(key)),
        }
    }

    let mut messages = Messages::default();
    if !in_rows.is_empty() {
        read_rows(db, project, in_rows, &mut messages).await?;
    }
    if !in_packs.is_empty() {
        read_packs(db, project, in_packs, &mut messages).await?;
    }
    Ok(messages)
}

#[derive(FromRow)]
struct MessageRow {
    key: i64,
    text: String,
    pattern: Option<String>,
}

async fn read_rows(
    db: &mut Connection,
    project: ProjectId,
    keys: Vec<i64>,
    messages: &mut Messages,
) -> Result<()> {
    let rows: Vec<MessageRow> = sqlx::query_as(
        "SELECT key, text, CASE pattern_version WHEN $3 THEN pattern END AS pattern
         FROM messages
         WHERE project_id = $1 AND key = ANY($2)",
    )
    .bind(project)
    .bind(keys)
    .bind(PATTERN_VERSION)
    .fetch_all(db)
    .await?;

    messages.extend(rows.into_iter().map(|row| {
        let message = Message {
            text: row.text.into(),
            pattern: row.pattern.map(Arc::from),
        };
        (unsigned(row.key), message)
    }));
    Ok(())
}

/// For each pack's id, the index and the key of each message that is wanted from it.
type KeysByPack = HashMap<i64, Vec<(usize, MessageKey)>>;

#[derive(FromRow)]
struct PackRow {
    id: i64,
    pattern_version: i16,
    #[sqlx(flatten)]
    pack: Pack,
}

async fn read_packs(
    db: &mut Connection,
    project: ProjectId,
    mut wanted: KeysByPack,
    messages: &mut Messages,
) -> Result<()> {
    let mut rows = sqlx::query_as::<_, PackRow>(
        "SELECT id, pattern_version, texts, patterns
         FROM message_packs
         WHERE project_id = $1 AND id = ANY($2)",
    )
    .bind(project)
    .bind(wanted.keys().copied().collect_vec())
    .fetch(db);

    while let Some(row) = rows.try_next().await? {
        let keys = wanted.remove(&row.id).unwrap_or_default();
        messages.extend(row.messages(keys)?);
    }
    Ok(())
}

impl PackRow {
    /// Returns the messages at the wanted indexes, each under its key.
    fn messages(&self, mut wanted: Vec<(usize, MessageKey)>) -> Result<Vec<(MessageKey, Message)>> {
        let pack = self.pack.open()?;
        let entries = pack.entries();
        let has_current_patterns = self.pattern_version == PATTERN_VERSION;

        // A pack is sorted by pattern, so in its order neighbours can share one copy of theirs.
        wanted.sort_unstable();
        let mut pattern: Arc<str> = "".into();

        let mut messages = Vec::with_capacity(wanted.len());
        for (index, key) in wanted {
            let Some(entry) = entries.get(index) else {
                return Err(Error::damaged("a pack of messages is too short"));
            };
            if *pattern != *entry.pattern {
                pattern = entry.pattern.into();
            }
            let message = Message {
                text: entry.text.into(),
                pattern: has_current_patterns.then(|| Arc::clone(&pattern)),
            };
            messages.push((key, message));
        }
        Ok(messages)
    }
}
