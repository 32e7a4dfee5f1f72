//! Finds and deletes the messages that nothing refers to.

use foldhash::{HashMap, HashSet};
use futures_util::TryStreamExt;
use sqlx::FromRow;

use super::message_pack::{Entry, MAX_MESSAGES, Pack, Place};
use super::messages::{LOCK, signed};
use super::{Connection, Result, block, breakdown};
use crate::parity::{MessageKey, ProjectId};

const WORD_BITS: usize = u64::BITS as usize;

/// A set of indexes in a pack, with one bit for each.
#[derive(Default)]
struct IndexSet([u64; MAX_MESSAGES / WORD_BITS]);

impl IndexSet {
    fn insert(&mut self, index: usize) {
        self.0[index / WORD_BITS] |= Self::bit(index);
    }

    fn contains(&self, index: usize) -> bool {
        self.0[index / WORD_BITS] & Self::bit(index) != 0
    }

    fn len(&self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }

    fn bit(index: usize) -> u64 {
        1 << (index % WORD_BITS)
    }
}

/// The messages that results, releases or the gaps of pruned runs refer to.
#[derive(Default)]
pub struct InUse {
    /// The keys of those that have a row.
    rows: HashSet<i64>,
    /// For each pack's id, the indexes of those that are in it.
    packs: HashMap<i64, IndexSet>,
    /// The ids of the parts whose messages have been added.
    parts_read: HashSet<i64>,
}

#[derive(FromRow)]
struct BlockKeysRow {
    part_id: i64,
    /// The start of the block's `rest`, which holds its message keys.
    keys: Vec<u8>,
}

#[derive(FromRow)]
struct PackSizeRow {
    id: i64,
    messages: i32,
}

impl InUse {
    /// Reads everything that may refer to a message. It takes no lock, so uploads go on meanwhile.
    pub async fn find(db: &mut Connection, project: ProjectId) -> Result<Self> {
        let mut in_use = Self::default();
        // Pruning and making a release copy keys from the results. Reading the results first means
        // that no key is missed if one of them happens meanwhile.
        in_use.add_unread_parts(db, project).await?;
        in_use.add_releases(db, project).await?;
        in_use.add_gaps_of_pruned_runs(db, project).await?;
        Ok(in_use)
    }

    fn add(&mut self, key: MessageKey) {
        if let Some(place) = Place::of(key) {
            self.packs
                .entry(place.pack)
                .or_default()
                .insert(place.index);
        } else {
            self.rows.insert(signed(key));
        }
    }

    fn add_keys_of_block(&mut self, rest: &[u8]) -> Result<()> {
        for key in block::message_keys(rest)? {
            self.add(key);
        }
        Ok(())
    }

    async fn add_unread_parts(&mut self, db: &mut Connection, project: ProjectId) -> Result<()> {
        // `rest` begins with a little-endian count of two bytes, and that many keys of eight.
        let mut rows = sqlx::query_as::<_, BlockKeysRow>(
            "SELECT part_id,
                 substring(rest FOR 2 + 8 * (get_byte(head, 0) + 256 * get_byte(head, 1))) AS keys
             FROM blocks
             JOIN parts ON part_id = parts.id
             JOIN uploads ON upload_id = uploads.id
             JOIN runs ON run_id = runs.id
             CROSS JOIN LATERAL (SELECT substring(rest FOR 2) AS head) AS count
             WHERE project_id = $1
                 AND NOT EXISTS (SELECT FROM unnest($2::bigint[]) AS seen WHERE seen = parts.id)",
        )
        .bind(project)
        .bind(Vec::from_iter(self.parts_read.iter().copied()))
        .fetch(db);

        while let Some(row) = rows.try_next().await? {
            self.parts_read.insert(row.part_id);
            self.add_keys_of_block(&row.keys)?;
        }
        Ok(())
    }

    async fn add_releases(&mut self, db: &mut Connection, project: ProjectId) -> Result<()> {
        let mut rows = sqlx::query_scalar::<_, Vec<u8>>(
            "SELECT rest
             FROM release_blocks
             JOIN releases ON release_id = releases.id
             WHERE project_id = $1",
        )
        .bind(project)
        .fetch(db);

        while let Some(rest) = rows.try_next().await? {
            self.add_keys_of_block(&rest)?;
        }
        Ok(())
    }

    async fn add_gaps_of_pruned_runs(
        &mut self,
        db: &mut Connection,
        project: ProjectId,
    ) -> Result<()> {
        let mut rows = sqlx::query_scalar::<_, Vec<u8>>(
            "SELECT breakdown
             FROM comparisons
             JOIN runs ON target_run = runs.id
             WHERE project_id = $1 AND pruned",
        )
        .bind(project)
        .fetch(db);

        while let Some(packed) = rows.try_next().await? {
            for gap in &breakdown::unpack(&packed)?.gaps {
                self.add(gap.message);
            }
        }
        Ok(())
    }

    /// Deletes every other message, and returns their number.
    ///
    /// The project's uploads wait until the transaction ends.
    pub async fn delete_others(mut self, db: &mut Connection, project: ProjectId) -> Result<u64> {
        sqlx::query("SELECT FROM pg_advisory_xact_lock($1, $2)")
            .bind(LOCK)
            .bind(project)
            .execute(&mut *db)
            .await?;
        // More uploads may have arrived since `find`.
        self.add_unread_parts(db, project).await?;

        let from_rows = delete_other_rows(db, project, self.rows).await?;
        let from_packs = delete_others_from_packs(db, project, self.packs).await?;
        Ok(from_rows + from_packs)
    }
}

async fn delete_other_rows(
    db: &mut Connection,
    project: ProjectId,
    used_keys: HashSet<i64>,
) -> Result<u64> {
    let deleted = sqlx::query(
        "DELETE FROM messages
         WHERE project_id = $1
             AND NOT EXISTS (SELECT FROM unnest($2::bigint[]) AS used WHERE used = key)",
    )
    .bind(project)
    .bind(Vec::from_iter(used_keys))
    .execute(db)
    .await?;
    Ok(deleted.rows_affected())
}

async fn delete_others_from_packs(
    db: &mut Connection,
    project: ProjectId,
    mut used_by_pack: HashMap<i64, IndexSet>,
) -> Result<u64> {
    let packs: Vec<PackSizeRow> =
        sqlx::query_as("SELECT id, messages FROM message_packs WHERE project_id = $1")
            .bind(project)
            .fetch_all(&mut *db)
            .await?;

    let mut deleted = 0;
    for pack in packs {
        let used = used_by_pack.remove(&pack.id).unwrap_or_default();
        let unused = pack.messages.cast_unsigned().saturating_sub(used.len());
        if unused == 0 {
            continue;
        }
        if used.len() == 0 {
            delete_pack(db, pack.id).await?;
        } else {
            empty_unused_messages(db, pack.id, &used).await?;
        }
        deleted += u64::from(unused);
    }
    Ok(deleted)
}

async fn delete_pack(db: &mut Connection, id: i64) -> Result<()> {
    sqlx::query("DELETE FROM message_packs WHERE id = $1")
        .bind(id)
        .execute(db)
        .await?;
    Ok(())
}

/// Replaces a pack's unused messages with empty ones, so that the others keep their indexes.
async fn empty_unused_messages(db: &mut Connection, id: i64, used: &IndexSet) -> Result<()> {
    let pack: Pack = sqlx::query_as("SELECT texts, patterns FROM message_packs WHERE id = $1")
        .bind(id)
        .fetch_one(&mut *db)
        .await?;
    let open_pack = pack.open()?;

    let mut entries = open_pack.entries();
    for (index, entry) in entries.iter_mut().enumerate() {
        if !used.contains(index) {
            *entry = Entry::default();
        }
    }
    let pack = Pack::new(&entries)?;

    sqlx::query("UPDATE message_packs SET messages = $2, texts = $3, patterns = $4 WHERE id = $1")
        .bind(id)
        .bind(used.len().cast_signed())
        .bind(pack.texts)
        .bind(pack.patterns)
        .execute(db)
        .await?;
    Ok(())
}
