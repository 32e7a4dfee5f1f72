//! Keeps a server's copy of a project's catalog up to date, and adds the names of new tests.

use crate::formats::Reading;
use crate::parity::{Catalog, Part, StoredId, TestId};
use crate::service::shared::blocking;
use crate::service::{Access, ProjectState, Result, Service};
use crate::store::{self, Connection};

/// Returns the cached catalog, after updating it if it lacks a test of the project's revision.
pub async fn current(service: &Service, project: &ProjectState) -> Result<Catalog> {
    let cache = &project.cache;
    if is_cache_behind(project) {
        let _guard = cache.growing.lock().await;
        // Another request may have updated it while this one waited.
        if is_cache_behind(project) {
            let mut db = service.connection().await?;
            let newest = newest(&mut db, project).await?;
            *cache.catalog.lock() = newest;
        }
    }
    Ok(cache.catalog.lock().clone())
}

fn is_cache_behind(project: &ProjectState) -> bool {
    project.cache.catalog.lock().len() < project.tests
}

/// Returns the catalog as the database has it now.
pub async fn newest(db: &mut Connection, project: &ProjectState) -> Result<Catalog> {
    let mut catalog = project.cache.catalog.lock().clone();
    store::catalog::catch_up(db, project.id, &mut catalog).await?;
    Ok(catalog)
}

/// Stores the names that `reading` added to the `known` catalog, and makes their ids final.
///
/// The names commit in a transaction of their own, so that the catalog is locked only briefly.
pub async fn register(access: &Access, mut reading: Reading, known: &Catalog) -> Result<Reading> {
    if reading.catalog.len() == known.len() {
        return Ok(reading);
    }

    let project = &access.project;
    let _guard = project.cache.growing.lock().await;
    let mut transaction = access.service.begin().await?;
    store::catalog::lock(&mut transaction, project.id).await?;
    let stored = newest(&mut transaction, project).await?;

    // Another upload may have taken the ids that this one gave its new tests.
    let has_grown = stored.len() != known.len() || stored.groups().len() != known.groups().len();
    if has_grown {
        let first_new_id = known.len();
        let stored = stored.clone();
        reading = blocking(move || renumber(reading, first_new_id, stored)).await?;
    }

    store::catalog::append(&mut transaction, project.id, &stored, &reading.catalog).await?;
    store::commit(transaction).await?;
    *project.cache.catalog.lock() = reading.catalog.clone();
    Ok(reading)
}

/// Adds the reading's tests from `first_new_id` on to `stored`, and gives them their ids in that.
fn renumber(mut reading: Reading, first_new_id: usize, mut stored: Catalog) -> Reading {
    // Each group is looked up once, and not for each of its tests.
    let mut stored_groups = vec![None; reading.catalog.groups().len()];
    let mut final_ids = Vec::new();
    for id in reading.catalog.ids().skip(first_new_id) {
        let test = reading.catalog.test(id);
        let stored_group = &mut stored_groups[reading.catalog.group_of(id) as usize];
        let group = *stored_group.get_or_insert_with(|| stored.intern_group(test.group));
        final_ids.push(stored.intern(group, test.name));
    }

    for part in &mut reading.parts {
        replace_ids(part, |id| match id.index().checked_sub(first_new_id) {
            Some(position) => final_ids[position],
            None => id,
        });
    }
    reading.catalog = stored;
    reading
}

fn replace_ids(part: &mut Part, new_id: impl Fn(StoredId) -> StoredId) {
    for (id, _) in &mut part.results {
        *id = new_id(*id);
    }
    part.results.sort_by_key(|(id, _)| *id);

    let details = std::mem::take(&mut part.details);
    part.details = details
        .into_iter()
        .map(|(id, text)| (new_id(id), text))
        .collect();
}
