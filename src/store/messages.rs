//! Messages and their patterns. One that recurs has a row of its own, and a run's many others lie in packs.

use foldhash::{HashMap, HashSet};
use futures_util::TryStreamExt;
use itertools::Itertools;

use super::message_pack::{self, Pack};
use super::{Connection, Result};
use crate::parity::ledger::message_pattern::PATTERN_VERSION;
use crate::parity::{Message, MessageKey, Messages};
use crate::report::admin::ProjectId;

/// The first half of the advisory lock's key. The project's id is the second.
pub(super) const LOCK: i32 = 0x6d73_6773;

pub(super) fn signed(key: MessageKey) -> i64 {
    key.0.cast_signed()
}

/// Which of the messages have a row. No message is deleted until the transaction ends.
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
    let query =
        sqlx::query_scalar("SELECT key FROM messages WHERE project_id = $1 AND key = ANY($2)");
    let keys: Vec<i64> = query
        .bind(project)
        .bind(messages.iter().map(|(key, _)| signed(key)).collect_vec())
        .fetch_all(db)
        .await?;
    Ok(keys
        .into_iter()
        .map(|key| MessageKey(key.cast_unsigned()))
        .collect())
}

/// Takes each key with its text and pattern. Inserts in order, so uploads that share messages cannot deadlock.
pub async fn add(
    db: &mut Connection,
    project: ProjectId,
    rows: Vec<(MessageKey, &str, &str)>,
) -> Result<()> {
    let rows = rows
        .into_iter()
        .map(|(key, text, pattern)| (signed(key), text, pattern))
        .sorted_unstable()
        .collect_vec();
    for batch in rows.chunks(10_000) {
        let (keys, texts, patterns): (Vec<_>, Vec<_>, Vec<_>) = batch.iter().copied().multiunzip();
        let query = sqlx::query(
            "INSERT INTO messages (project_id, pattern_version, key, text, pattern)
             SELECT $1, $2, * FROM unnest($3::bigint[], $4::text[], $5::text[]) ON CONFLICT DO NOTHING",
        );
        query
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

pub async fn new_pack_ids(db: &mut Connection, packs: usize) -> Result<Vec<i64>> {
    let query = sqlx::query_scalar(
        "SELECT nextval(pg_get_serial_sequence('message_packs', 'id')) FROM generate_series(1, $1)",
    );
    Ok(query.bind(packs as i32).fetch_all(db).await?)
}

pub async fn add_pack(
    db: &mut Connection,
    project: ProjectId,
    id: i64,
    messages: usize,
    pack: &Pack,
) -> Result<()> {
    let query = sqlx::query(
        "INSERT INTO message_packs (id, project_id, pattern_version, texts, patterns, messages)
         VALUES ($1, $2, $3, $4, $5, $6)",
    );
    let query = query.bind(id).bind(project).bind(PATTERN_VERSION);
    query
        .bind(&pack.texts)
        .bind(&pack.patterns)
        .bind(messages as i32)
        .execute(db)
        .await?;
    Ok(())
}

pub async fn get(
    db: &mut Connection,
    project: ProjectId,
    keys: Vec<MessageKey>,
) -> Result<Messages> {
    let keys: HashSet<_> = keys
        .into_iter()
        .filter(|key| *key != MessageKey::NONE)
        .collect();
    let (mut packed, in_rows): (Vec<_>, Vec<_>) =
        keys.into_iter()
            .partition_map(|key| match message_pack::place(key) {
                Some((pack, index)) => itertools::Either::Left((pack, index, key)),
                None => itertools::Either::Right(signed(key)),
            });
    let mut messages = Messages::default();
    if !in_rows.is_empty() {
        let query = sqlx::query_as(
            "SELECT key, text, CASE pattern_version WHEN $3 THEN pattern END FROM messages
             WHERE project_id = $1 AND key = ANY($2)",
        );
        let rows: Vec<(i64, String, Option<String>)> = query
            .bind(project)
            .bind(in_rows)
            .bind(PATTERN_VERSION)
            .fetch_all(&mut *db)
            .await?;
        messages.extend(rows.into_iter().map(|(key, text, pattern)| {
            (
                MessageKey(key.cast_unsigned()),
                Message {
                    text: text.into(),
                    pattern: pattern.map(Into::into),
                },
            )
        }));
    }
    if !packed.is_empty() {
        packed.sort_unstable();
        let by_pack: HashMap<_, _> = packed
            .chunk_by(|a, b| a.0 == b.0)
            .map(|keys| (keys[0].0, keys))
            .collect();
        let query = sqlx::query_as::<_, (i64, i16, Vec<u8>, Vec<u8>)>(
            "SELECT id, pattern_version, texts, patterns FROM message_packs WHERE project_id = $1 AND id = ANY($2)",
        );
        let mut rows = query
            .bind(project)
            .bind(by_pack.keys().copied().collect_vec())
            .fetch(db);
        while let Some((id, version, texts, patterns)) = rows.try_next().await? {
            messages.extend(
                Pack { texts, patterns }
                    .open()?
                    .get(by_pack[&id], version == PATTERN_VERSION)?,
            );
        }
    }
    Ok(messages)
}
