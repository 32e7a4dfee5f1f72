//! A project's catalog of test names.

use std::ops::Range;

use futures_util::TryStreamExt;
use itertools::Itertools;
use sqlx::FromRow;

use super::old_spellings::StoredBy;
use super::{Connection, Error, Result, block, old_spellings};
use crate::parity::{Catalog, Group, GroupId, ProjectId, StoredId, TestId};

const NAMES_PER_ROW: usize = block::TESTS as usize;

#[derive(FromRow)]
struct CatalogRow {
    tests: i32,
    /// The tests with lower ids may be spelled as onpar 0.1 read them.
    first_release_tests: i32,
    /// The same for onpar 0.2. This is never the lower number.
    second_release_tests: i32,
}

#[derive(FromRow)]
struct GroupRow {
    config: String,
    suite: String,
    class: String,
}

/// The tests with consecutive ids from `first_id` on.
#[derive(FromRow)]
struct NamesRow {
    first_id: i32,
    group_ids: Vec<i32>,
    names: Vec<String>,
}

/// Keeps others from adding to the catalog until the transaction ends.
pub async fn lock(db: &mut Connection, project: ProjectId) -> Result<()> {
    sqlx::query("SELECT FROM catalogs WHERE project_id = $1 FOR UPDATE")
        .bind(project)
        .execute(db)
        .await?;
    Ok(())
}

/// Adds to `catalog` the names that have been stored since it was read.
pub async fn catch_up(
    db: &mut Connection,
    project: ProjectId,
    catalog: &mut Catalog,
) -> Result<()> {
    let stored: CatalogRow = sqlx::query_as(
        "SELECT tests, first_release_tests, second_release_tests
         FROM catalogs
         WHERE project_id = $1",
    )
    .bind(project)
    .fetch_one(&mut *db)
    .await?;
    let first_new_id = catalog.len();
    if stored.tests as usize <= first_new_id {
        return Ok(());
    }

    // The groups are read after the number of tests, so each of those tests finds its group.
    read_new_groups(db, project, catalog).await?;
    read_new_names(db, project, stored.tests, catalog).await?;

    for index in first_new_id..stored.second_release_tests as usize {
        let id = StoredId::at(index);
        let stored_by = if index < stored.first_release_tests as usize {
            StoredBy::FirstRelease
        } else {
            StoredBy::SecondRelease
        };
        if let Some((group, name)) = old_spellings::current_spelling(catalog.test(id), stored_by) {
            catalog.set_current_spelling(id, group, name);
        }
    }
    Ok(())
}

async fn read_new_groups(
    db: &mut Connection,
    project: ProjectId,
    catalog: &mut Catalog,
) -> Result<()> {
    let rows: Vec<GroupRow> = sqlx::query_as(
        "SELECT config, suite, class
         FROM test_groups
         WHERE project_id = $1 AND id >= $2
         ORDER BY id",
    )
    .bind(project)
    .bind(catalog.groups().len() as i32)
    .fetch_all(db)
    .await?;

    for row in rows {
        catalog.intern_group(&Group {
            config: row.config,
            suite: row.suite,
            class: row.class,
        });
    }
    Ok(())
}

/// Adds the stored names to `catalog` until it has `size` tests.
async fn read_new_names(
    db: &mut Connection,
    project: ProjectId,
    size: i32,
    catalog: &mut Catalog,
) -> Result<()> {
    let mut rows = sqlx::query_as::<_, NamesRow>(
        "SELECT first_id, group_ids, names
         FROM test_names
         WHERE project_id = $1 AND first_id >= $2 AND first_id < $3
         ORDER BY first_id",
    )
    .bind(project)
    .bind(catalog.len() as i32)
    .bind(size)
    .fetch(db);

    while let Some(row) = rows.try_next().await? {
        let tests = row.group_ids.into_iter().zip(row.names);
        for (id, (group, name)) in (row.first_id as usize..).zip(tests) {
            if group as usize >= catalog.groups().len() {
                return Err(out_of_place(id));
            }
            if catalog.intern(group as GroupId, &name).index() != id {
                return Err(out_of_place(id));
            }
        }
    }
    Ok(())
}

fn out_of_place(id: usize) -> Error {
    Error::Damaged(format!("test {id} is out of place in the catalog"))
}

/// Stores the groups and names that `grown` has beyond those of `stored`.
///
/// The caller must hold the [`lock`], and have read `stored` under it.
pub async fn append(
    db: &mut Connection,
    project: ProjectId,
    stored: &Catalog,
    grown: &Catalog,
) -> Result<()> {
    insert_groups(db, project, grown, stored.groups().len()).await?;
    for first_id in (stored.len()..grown.len()).step_by(NAMES_PER_ROW) {
        let end = grown.len().min(first_id + NAMES_PER_ROW);
        insert_names(db, project, grown, first_id..end).await?;
    }

    sqlx::query("UPDATE catalogs SET tests = $2 WHERE project_id = $1")
        .bind(project)
        .bind(grown.len() as i32)
        .execute(db)
        .await?;
    Ok(())
}

/// Stores the catalog's groups from `first_id` on.
async fn insert_groups(
    db: &mut Connection,
    project: ProjectId,
    catalog: &Catalog,
    first_id: usize,
) -> Result<()> {
    let groups = &catalog.groups()[first_id..];
    let configs = groups.iter().map(|group| &*group.config).collect_vec();
    let suites = groups.iter().map(|group| &*group.suite).collect_vec();
    let classes = groups.iter().map(|group| &*group.class).collect_vec();
    sqlx::query(
        "INSERT INTO test_groups (project_id, id, config, suite, class)
         SELECT $1, $2 + number - 1, config, suite, class
         FROM unnest($3::text[], $4::text[], $5::text[])
             WITH ORDINALITY AS new (config, suite, class, number)",
    )
    .bind(project)
    .bind(first_id as i32)
    .bind(configs)
    .bind(suites)
    .bind(classes)
    .execute(db)
    .await?;
    Ok(())
}

/// Stores the tests with these ids as one row.
async fn insert_names(
    db: &mut Connection,
    project: ProjectId,
    catalog: &Catalog,
    ids: Range<usize>,
) -> Result<()> {
    let first_id = ids.start as i32;
    let mut group_ids = Vec::with_capacity(ids.len());
    let mut names = Vec::with_capacity(ids.len());
    for id in ids.map(StoredId::at) {
        group_ids.push(catalog.group_of(id) as i32);
        names.push(catalog.name(id));
    }
    sqlx::query(
        "INSERT INTO test_names (project_id, first_id, group_ids, names)
         VALUES ($1, $2, $3, $4)",
    )
    .bind(project)
    .bind(first_id)
    .bind(group_ids)
    .bind(names)
    .execute(db)
    .await?;
    Ok(())
}
