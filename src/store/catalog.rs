//! A project's catalog of test names.

use futures_util::TryStreamExt;
use itertools::Itertools;

use super::{Connection, Error, Result, block};
use crate::parity::{Catalog, Group, GroupId, StoredId, TestId};
use crate::report::admin::ProjectId;

/// Keeps other writers out until the transaction ends.
pub async fn lock(db: &mut Connection, project: ProjectId) -> Result<()> {
    sqlx::query("SELECT FROM catalogs WHERE project_id = $1 FOR UPDATE")
        .bind(project)
        .execute(db)
        .await?;
    Ok(())
}

/// Adds the names that were stored since `catalog` was read.
pub async fn catch_up(
    db: &mut Connection,
    project: ProjectId,
    catalog: &mut Catalog,
) -> Result<()> {
    // Groups are read after this count, so they cover every name below it.
    let query = sqlx::query_scalar("SELECT tests FROM catalogs WHERE project_id = $1");
    let stored: i32 = query.bind(project).fetch_one(&mut *db).await?;
    if stored as usize <= catalog.len() {
        return Ok(());
    }
    let query = sqlx::query_as(
        "SELECT config, suite, class FROM test_groups WHERE project_id = $1 AND id >= $2 ORDER BY id",
    );
    for (config, suite, class) in query
        .bind(project)
        .bind(catalog.groups().len() as i32)
        .fetch_all(&mut *db)
        .await?
    {
        catalog.intern_group(&Group {
            config,
            suite,
            class,
        });
    }
    let query = sqlx::query_as::<_, (i32, Vec<i32>, Vec<String>)>(
        "SELECT first_id, group_ids, names FROM test_names
         WHERE project_id = $1 AND first_id >= $2 AND first_id < $3 ORDER BY first_id",
    );
    let mut rows = query
        .bind(project)
        .bind(catalog.len() as i32)
        .bind(stored)
        .fetch(db);
    while let Some((first, groups, names)) = rows.try_next().await? {
        for (id, (group, name)) in (first as usize..).zip(groups.into_iter().zip(names)) {
            if group as usize >= catalog.groups().len()
                || catalog.intern(group as GroupId, &name).index() != id
            {
                return Err(Error::Damaged(format!(
                    "test {id} is out of place in the catalog"
                )));
            }
        }
    }
    Ok(())
}

/// Stores what `grown` has beyond `stored`, which must be up to date under the lock.
pub async fn append(
    db: &mut Connection,
    project: ProjectId,
    stored: &Catalog,
    grown: &Catalog,
) -> Result<()> {
    let new_groups = &grown.groups()[stored.groups().len()..];
    let column = |field: fn(&Group) -> &str| {
        new_groups
            .iter()
            .map(|group| field(group))
            .collect::<Vec<_>>()
    };
    let query = sqlx::query(
        "INSERT INTO test_groups (project_id, id, config, suite, class)
         SELECT $1, $2 + number - 1, config, suite, class
         FROM unnest($3::text[], $4::text[], $5::text[]) WITH ORDINALITY AS new (config, suite, class, number)",
    );
    let query = query
        .bind(project)
        .bind(stored.groups().len() as i32)
        .bind(column(|group| &group.config));
    query
        .bind(column(|group| &group.suite))
        .bind(column(|group| &group.class))
        .execute(&mut *db)
        .await?;
    for first in (stored.len()..grown.len()).step_by(block::TESTS as usize) {
        let ids = (first..grown.len().min(first + block::TESTS as usize)).map(StoredId::at);
        let groups = ids
            .clone()
            .map(|id| grown.group_of(id) as i32)
            .collect_vec();
        let names = ids.map(|id| grown.name(id)).collect_vec();
        let query = sqlx::query(
            "INSERT INTO test_names (project_id, first_id, group_ids, names) VALUES ($1, $2, $3, $4)",
        );
        query
            .bind(project)
            .bind(first as i32)
            .bind(groups)
            .bind(names)
            .execute(&mut *db)
            .await?;
    }
    let query = sqlx::query("UPDATE catalogs SET tests = $2 WHERE project_id = $1");
    query
        .bind(project)
        .bind(grown.len() as i32)
        .execute(db)
        .await?;
    Ok(())
}
