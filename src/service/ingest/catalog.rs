//! Keeps a server's copy of a project's catalog up to date, and adds the names of new tests.

use crate::formats::Reading;
use crate::parity::{Catalog, StoredId, TestId};
use crate::service::shared::blocking;
use crate::service::{Access, ProjectState, Result, Service};
use crate::store::{self, Connection};

/// The cached catalog, updated if it lacks a test of this revision.
pub async fn current(service: &Service, project: &ProjectState) -> Result<Catalog> {
    let cache = &project.cache;
    let is_behind = || cache.catalog.lock().len() < project.tests;
    if is_behind() {
        let _turn = cache.growing.lock().await;
        if is_behind() {
            let newest = newest(&mut *service.connection().await?, project).await?;
            *cache.catalog.lock() = newest;
        }
    }
    Ok(cache.catalog.lock().clone())
}

/// The catalog as the database has it now.
pub async fn newest(db: &mut Connection, project: &ProjectState) -> Result<Catalog> {
    let mut catalog = project.cache.catalog.lock().clone();
    store::catalog::catch_up(db, project.id, &mut catalog).await?;
    Ok(catalog)
}

/// Stores the names that `reading` added to a catalog of `known` tests, and gives its results their final ids.
/// Names commit first and by themselves, so that the lock on the catalog is short.
pub async fn register(access: &Access, mut reading: Reading, known: &Catalog) -> Result<Reading> {
    let Access {
        project, service, ..
    } = access;
    if reading.catalog.len() == known.len() {
        return Ok(reading);
    }
    let _turn = project.cache.growing.lock().await;
    let mut transaction = service.begin().await?;
    store::catalog::lock(&mut transaction, project.id).await?;
    let stored = newest(&mut transaction, project).await?;
    if (stored.len(), stored.groups().len()) != (known.len(), known.groups().len()) {
        let known = known.len();
        let stored = stored.clone();
        reading = blocking(move || renumbered(reading, known, stored)).await?;
    }
    store::catalog::append(&mut transaction, project.id, &stored, &reading.catalog).await?;
    store::commit(transaction).await?;
    *project.cache.catalog.lock() = reading.catalog.clone();
    Ok(reading)
}

/// Another upload added names meanwhile, so the ids from `known` on are replaced by their ids in `stored`.
fn renumbered(mut reading: Reading, known: usize, mut stored: Catalog) -> Reading {
    let mut groups = vec![None; reading.catalog.groups().len()];
    let intern = |id: StoredId| {
        let group = reading.catalog.group_of(id);
        let test = reading.catalog.test(id);
        let group = *groups[group as usize].get_or_insert_with(|| stored.intern_group(test.group));
        stored.intern(group, test.name)
    };
    let moved: Vec<StoredId> = reading.catalog.ids().skip(known).map(intern).collect();
    let final_id = |id: StoredId| id.index().checked_sub(known).map_or(id, |new| moved[new]);
    for part in &mut reading.parts {
        part.results
            .iter_mut()
            .for_each(|(id, _)| *id = final_id(*id));
        part.results.sort_by_key(|(id, _)| *id);
        part.details = std::mem::take(&mut part.details)
            .into_iter()
            .map(|(id, text)| (final_id(id), text))
            .collect();
    }
    Reading {
        catalog: stored,
        ..reading
    }
}
