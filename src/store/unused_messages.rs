//! Finds and deletes the messages that nothing refers to.

use foldhash::{HashMap, HashSet};
use futures_util::TryStreamExt;

use super::message_pack::{self, MESSAGES, Pack};
use super::messages::{LOCK, signed};
use super::{Connection, Result, block, breakdown};
use crate::parity::MessageKey;
use crate::report::admin::ProjectId;

/// The messages that results, releases or the gaps of pruned runs refer to.
#[derive(Default)]
pub struct InUse {
    rows: HashSet<i64>,
    /// By pack: a bit for each message.
    packs: HashMap<i64, [u64; MESSAGES / 64]>,
    parts: Vec<i64>,
}

impl InUse {
    fn add(&mut self, key: MessageKey) {
        match message_pack::place(key) {
            Some((pack, index)) => {
                self.packs.entry(pack).or_default()[index / 64] |= 1 << (index % 64)
            }
            None => _ = self.rows.insert(signed(key)),
        }
    }

    /// Reads all that may refer to a message. It takes no lock, so that uploads go on meanwhile.
    pub async fn find(db: &mut Connection, project: ProjectId) -> Result<Self> {
        let mut in_use = Self::default();
        // Pruning and making a release only copy keys from results, so those are read first.
        in_use.add_new_parts(db, project).await?;
        let query = sqlx::query_scalar::<_, Vec<u8>>(
            "SELECT rest FROM release_blocks JOIN releases ON release_id = releases.id WHERE project_id = $1",
        );
        let mut rows = query.bind(project).fetch(&mut *db);
        while let Some(rest) = rows.try_next().await? {
            block::message_keys(&rest)?.for_each(|key| in_use.add(key));
        }
        drop(rows);
        let query = sqlx::query_scalar::<_, Vec<u8>>(
            "SELECT breakdown FROM comparisons JOIN runs ON target_run = runs.id WHERE project_id = $1 AND pruned",
        );
        let mut rows = query.bind(project).fetch(db);
        while let Some(packed) = rows.try_next().await? {
            breakdown::unpack(&packed)?
                .gaps
                .iter()
                .for_each(|gap| in_use.add(gap.message));
        }
        Ok(in_use)
    }

    async fn add_new_parts(&mut self, db: &mut Connection, project: ProjectId) -> Result<()> {
        let query = sqlx::query_as::<_, (i64, Vec<u8>)>(
            "SELECT part_id, substring(rest FOR 2 + 8 * (get_byte(head, 0) + 256 * get_byte(head, 1)))
             FROM blocks JOIN parts ON part_id = parts.id JOIN uploads ON upload_id = uploads.id
             JOIN runs ON run_id = runs.id, LATERAL (SELECT substring(rest FOR 2) AS head) AS count
             WHERE project_id = $1 AND NOT EXISTS (SELECT FROM unnest($2::bigint[]) AS seen WHERE seen = parts.id)",
        );
        let mut parts = HashSet::default();
        let mut rows = query
            .bind(project)
            .bind(std::mem::take(&mut self.parts))
            .fetch(db);
        while let Some((part, rest)) = rows.try_next().await? {
            parts.insert(part);
            block::message_keys(&rest)?.for_each(|key| self.add(key));
        }
        self.parts.extend(parts);
        Ok(())
    }

    /// Deletes every other message, and returns their number. Uploads wait until the transaction ends.
    pub async fn delete_others(mut self, db: &mut Connection, project: ProjectId) -> Result<u64> {
        sqlx::query("SELECT FROM pg_advisory_xact_lock($1, $2)")
            .bind(LOCK)
            .bind(project)
            .execute(&mut *db)
            .await?;
        self.add_new_parts(db, project).await?;
        let query = sqlx::query(
            "DELETE FROM messages
             WHERE project_id = $1 AND NOT EXISTS (SELECT FROM unnest($2::bigint[]) AS used WHERE used = key)",
        );
        let mut deleted = query
            .bind(project)
            .bind(Vec::from_iter(self.rows))
            .execute(&mut *db)
            .await?
            .rows_affected();
        let query = sqlx::query_as("SELECT id, messages FROM message_packs WHERE project_id = $1");
        let packs: Vec<(i64, i32)> = query.bind(project).fetch_all(&mut *db).await?;
        for (id, messages) in packs {
            let used = self.packs.remove(&id).unwrap_or_default();
            let kept: u32 = used.iter().map(|bits| bits.count_ones()).sum();
            let unused = messages.cast_unsigned().saturating_sub(kept);
            if unused > 0 {
                keep_only(db, id, kept, |index| {
                    used[index / 64] >> (index % 64) & 1 == 1
                })
                .await?;
                deleted += u64::from(unused);
            }
        }
        Ok(deleted)
    }
}

/// The others become empty, so that the `kept` ones stay in their places.
async fn keep_only(
    db: &mut Connection,
    id: i64,
    kept: u32,
    is_used: impl Fn(usize) -> bool,
) -> Result<()> {
    if kept == 0 {
        sqlx::query("DELETE FROM message_packs WHERE id = $1")
            .bind(id)
            .execute(db)
            .await?;
        return Ok(());
    }
    let query = sqlx::query_as("SELECT texts, patterns FROM message_packs WHERE id = $1");
    let (texts, patterns) = query.bind(id).fetch_one(&mut *db).await?;
    let open = Pack { texts, patterns }.open()?;
    let pack = Pack::new(
        open.all()
            .into_iter()
            .enumerate()
            .map(|(index, both)| if is_used(index) { both } else { ["", ""] }),
    )?;
    let query = sqlx::query(
        "UPDATE message_packs SET messages = $2, texts = $3, patterns = $4 WHERE id = $1",
    );
    query
        .bind(id)
        .bind(kept.cast_signed())
        .bind(pack.texts)
        .bind(pack.patterns)
        .execute(db)
        .await?;
    Ok(())
}
