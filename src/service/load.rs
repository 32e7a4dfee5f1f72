//! Brings a server's state of a project up to date.

use std::sync::Arc;

use itertools::Itertools;

use super::cache::CountedOf;
use super::{Error, ProjectState, Result, Service, StoredResults};
use crate::parity::history::shrinkage::{ConfigCounts, counted_tests};
use crate::parity::{Role, Run, ScoringRules};
use crate::store::projects::ProjectRow;

/// The project at the row's revision or a later one.
pub async fn state(service: &Service, row: &ProjectRow) -> Result<Arc<ProjectState>> {
    let newest = Arc::clone(service.states.lock().entry(row.id).or_default());
    let mut newest = newest.lock().await;
    let today = service.clock.now().date();
    if let Some(state) = newest
        .as_ref()
        .filter(|state| state.revision >= row.revision && state.today == today)
    {
        return Ok(Arc::clone(state));
    }
    let mut state = ProjectState::load(
        &mut *service.db.snapshot().await?,
        &row.name,
        newest.as_deref(),
        &service.clock,
    )
    .await?;
    // One verdict decides which run the next is compared with, so this may take a few rounds.
    while let runs @ [_, ..] = state.timeline.runs_to_count().as_slice() {
        let results = StoredResults {
            project: Arc::new(state),
            service: service.clone(),
            is_cached: false,
        };
        let mut counted = Vec::new();
        for (run, role) in runs {
            counted.push(((run.id, *role), count(&results, run, *role).await?));
        }
        state = Arc::into_inner(results.project)
            .ok_or_else(|| Error::internal("a new state is in use already"))?;
        state.timeline.add_counted(counted);
    }
    Ok(Arc::clone(newest.insert(Arc::new(state))))
}

/// The run's counts without the tests that rules exclude in that role.
async fn count(results: &StoredResults, run: &Run, role: Role) -> Result<Arc<ConfigCounts>> {
    let StoredResults {
        project, service, ..
    } = results;
    let targets = match role {
        Role::Baseline => project
            .timeline
            .targets_of(&run.platform, run.time)
            .cloned()
            .collect_vec(),
        Role::Target => vec![run.platform.clone()],
    };
    let rules = Arc::new(ScoringRules::shared_by(
        project.rules(),
        &targets,
        project.today,
    ));
    let key = CountedOf {
        run: project.run_key(run),
        rules: rules.key.clone(),
    };
    let make = async {
        let catalog = results.catalog().await?;
        let excluded = results.excluded(rules).await?;
        let of_run = results.of_run(run).await?.results;
        service
            .compute(move || counted_tests(&of_run, &catalog.names, &excluded))
            .await
    };
    service.cache.get(project.id, key, make).await
}
