//! Brings a server's state of a project up to date.

use std::sync::Arc;

use super::cache::CountedOf;
use super::{Error, ProjectState, Result, Service, StoredResults};
use crate::parity::history::shrinkage::{ConfigCounts, counted_tests};
use crate::parity::{Role, Rules, Run, ScoringRules};
use crate::store::projects::ProjectRow;

/// Returns the project's state at the row's revision or a later one.
pub async fn state(service: &Service, row: &ProjectRow) -> Result<Arc<ProjectState>> {
    let slot = Arc::clone(service.states.lock().entry(row.id).or_default());
    // The lock is held while loading, so that requests share one reload.
    let mut newest = slot.lock().await;
    if let Some(state) = newest.as_ref()
        && state.revision >= row.revision
        && state.today == service.clock.now().date()
    {
        return Ok(Arc::clone(state));
    }

    let mut snapshot = service.db.snapshot().await?;
    let older = newest.as_deref();
    let state = ProjectState::load(&mut snapshot, &row.name, older, &service.clock).await?;
    drop(snapshot);

    let state = Arc::new(with_counts(service, state).await?);
    *newest = Some(Arc::clone(&state));
    Ok(state)
}

/// Returns the state that the project would have if these rules were saved.
pub async fn proposal(
    service: &Service,
    project: &ProjectState,
    rules: Arc<Rules>,
) -> Result<Arc<ProjectState>> {
    let state = with_counts(service, project.with_proposed_rules(rules)).await?;
    Ok(Arc::new(state))
}

/// Gives the timeline the counts of tests that it needs to decide which runs are complete.
///
/// The verdict on one run decides which run the next is compared with, so this may take a few
/// rounds.
async fn with_counts(service: &Service, mut state: ProjectState) -> Result<ProjectState> {
    loop {
        let runs = state.timeline.runs_to_count();
        if runs.is_empty() {
            return Ok(state);
        }

        // The reader shares the state, and gives it back below so that it can be changed.
        let results = StoredResults {
            project: Arc::new(state),
            service: service.clone(),
            is_cached: false,
        };
        let mut counted = Vec::new();
        for (run, role) in runs {
            let counts = count(&results, &run, role).await?;
            counted.push(((run.id, role), counts));
        }

        state = Arc::into_inner(results.project)
            .ok_or_else(|| Error::internal("a new state is in use already"))?;
        state.timeline.add_counted(counted);
    }
}

/// Counts the run's tests in each config, without those that rules exclude in that role.
async fn count(results: &StoredResults, run: &Run, role: Role) -> Result<Arc<ConfigCounts>> {
    let project = &results.project;
    let service = &results.service;
    let targets: Vec<_> = match role {
        Role::Baseline => {
            let targets = project.timeline.targets_of(&run.platform, run.time);
            targets.cloned().collect()
        }
        Role::Target => vec![run.platform.clone()],
    };
    let rules = ScoringRules::shared_by(project.rules(), &targets, project.today);

    let key = CountedOf {
        run: project.run_key(run),
        rules: rules.key.clone(),
    };
    let make = async {
        let catalog = results.catalog().await?;
        let excluded = results.excluded(Arc::new(rules)).await?;
        let of_run = results.of_run(run).await?.results;
        service
            .compute(move || counted_tests(&of_run, &catalog.names, &excluded))
            .await
    };
    service.cache.get(project.id, key, make).await
}
