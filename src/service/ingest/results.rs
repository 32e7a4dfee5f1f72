//! Reads a project's test names, results and messages.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use super::catalog;
use crate::parity::compare::pair::doubts::overrule_passes;
use crate::parity::history::flakiness::RunResult;
use crate::parity::rerun::RerunTests;
use crate::parity::{
    ExcludedTests, MessageKey, Messages, Position, RenamedCatalog, RenamedId, RenamedResults,
    Results, Rules, Run, ScoringRules, Status, StoredId, Tags, TestId,
};
use crate::service::cache::{ExcludedOf, MessagesOf, ResultsOf};
use crate::service::{Access, Error, ProjectState, Result, Service};
use crate::store::results::{Depth, PackedPart};
use crate::store::{self, block};

/// Reads the results of one project, at one revision.
#[derive(Clone)]
pub struct StoredResults {
    pub project: Arc<ProjectState>,
    pub(in crate::service) service: Service,
    /// Whether decoded runs are added to the cache. A walk through history turns this off, since
    /// it would push out the recent runs.
    pub(in crate::service) is_cached: bool,
}

impl StoredResults {
    pub fn new(access: &Access) -> Self {
        Self {
            project: Arc::clone(&access.project),
            service: access.service.clone(),
            is_cached: true,
        }
    }

    /// Returns the catalog under today's renames.
    pub async fn catalog(&self) -> Result<Arc<RenamedCatalog>> {
        let once_per_revision = &self.project.catalog;
        let catalog = once_per_revision
            .get_or_try_init(|| self.update_renamed_catalog())
            .await?;
        Ok(Arc::clone(catalog))
    }

    /// Applies today's renames to those tests that the cached renamed catalog lacks.
    async fn update_renamed_catalog(&self) -> Result<Arc<RenamedCatalog>> {
        let project = &self.project;
        let stored = catalog::current(&self.service, project).await?;
        let older = match self.cached_renamed_catalog() {
            Some(cached) if cached.stored.len() >= stored.len() => return Ok(cached),
            Some(cached) => Arc::unwrap_or_clone(cached),
            None => RenamedCatalog::default(),
        };

        let rules = Arc::clone(&project.timeline.rules);
        let grow = move || Arc::new(older.grown(stored, &rules.renames));
        let grown = self.service.compute(grow).await?;

        let renames_key = Arc::clone(&project.renames_key);
        *project.cache.renamed_catalog.lock() = Some((renames_key, Arc::clone(&grown)));
        Ok(grown)
    }

    /// Returns the renamed catalog of an earlier revision, unless the renames have changed since.
    fn cached_renamed_catalog(&self) -> Option<Arc<RenamedCatalog>> {
        let (renames_key, catalog) = self.project.cache.renamed_catalog.lock().clone()?;
        if renames_key != self.project.renames_key {
            return None;
        }
        Some(catalog)
    }

    /// Returns the catalog under the renames of other rules, such as a preview's or a release's.
    pub async fn catalog_under(&self, rules: &Rules) -> Result<Arc<RenamedCatalog>> {
        if *rules.renames_key() == *self.project.renames_key {
            return self.catalog().await;
        }
        let stored = catalog::current(&self.service, &self.project).await?;
        let renames = rules.renames.clone();
        let rename = move || Arc::new(RenamedCatalog::new(&stored, &renames));
        self.service.compute(rename).await
    }

    /// Returns the tests' tags under today's rules.
    pub async fn tags(&self) -> Result<Arc<Tags>> {
        let catalog = self.catalog().await?;
        let rules = &self.project.timeline.rules;

        let mut cached = self.project.cache.tags.lock();
        if let Some(tags) = &*cached
            && Arc::ptr_eq(&tags.catalog, &catalog)
            && Arc::ptr_eq(&tags.rules, rules)
        {
            return Ok(Arc::clone(tags));
        }
        let tags = Arc::new(Tags::new(catalog, Arc::clone(rules)));
        *cached = Some(Arc::clone(&tags));
        Ok(tags)
    }

    /// Returns these tests under the names that the run's own files give them.
    pub async fn as_written(
        &self,
        run: &Run,
        tests: impl IntoIterator<Item = RenamedId>,
    ) -> Result<RerunTests> {
        let catalog = self.catalog().await?;
        let results = self.unrenamed(run).await?;
        Ok(RerunTests::of_run(&catalog, &results, tests))
    }

    /// Returns a run's results under their stored ids, or no results if the run was pruned.
    pub async fn unrenamed(&self, run: &Run) -> Result<Results> {
        if run.pruned {
            return Ok(Results::default());
        }
        // The cached results serve if no rename has changed them.
        let cached = self.of_run(run).await?;
        match self.catalog().await?.stored_results(&cached) {
            Some(results) => Ok(results),
            None => self.load(run).await,
        }
    }

    /// Returns the tests that these rules exclude.
    pub async fn excluded(&self, rules: Arc<ScoringRules>) -> Result<Arc<ExcludedTests>> {
        let catalog = self.catalog().await?;
        let key = ExcludedOf {
            rules: rules.key.clone(),
            tests: catalog.names.len(),
        };
        let compute = self
            .service
            .compute(move || ExcludedTests::new(&rules, &catalog.names));
        self.service.cache.get(self.project.id, key, compute).await
    }

    /// Reads a run's results from the database, without the cache and without renames.
    pub async fn load(&self, run: &Run) -> Result<Results> {
        if run.pruned {
            let id = run.id;
            return Err(Error::Gone(format!(
                "the results of run {id} were pruned; only its scores and gaps remain"
            )));
        }
        let catalog = catalog::current(&self.service, &self.project).await?;
        let parts = {
            let mut db = self.service.connection().await?;
            store::results::load(&mut db, &run.tags.uploads).await?
        };
        let merge = move || store::results::merge(&parts, &catalog);
        Ok(self.service.compute(merge).await??)
    }

    /// Returns a run's results under today's renames, from the cache if it has them.
    pub async fn of_run(&self, run: &Run) -> Result<RenamedResults> {
        let key = ResultsOf {
            run: self.project.run_key(run),
        };
        let load = self.load_renamed(run);
        let cache = &self.service.cache;
        let results = cache
            .get_or_pass(self.is_cached, self.project.id, key, load)
            .await?;
        Ok(Arc::unwrap_or_clone(results))
    }

    async fn load_renamed(&self, run: &Run) -> Result<RenamedResults> {
        let catalog = self.catalog().await?;
        let results = self.load(run).await?;
        let rename = move || catalog.rename_results(results);
        self.service.compute(rename).await
    }

    /// Returns, for each run, the results of only these tests, which must be sorted.
    pub async fn of_tests(
        &self,
        runs: &[Arc<Run>],
        tests: Vec<StoredId>,
        depth: Depth,
    ) -> Result<Vec<Results<Position>>> {
        if tests.is_empty() {
            return Ok(vec![Results::default(); runs.len()]);
        }

        let uploads = runs.iter().flat_map(|run| &run.tags.uploads);
        let uploads = uploads.copied().collect_vec();
        let parts = {
            let mut db = self.service.connection().await?;
            store::results::load_for_tests(&mut db, &uploads, &tests, depth).await?
        };
        let merged = {
            let runs = runs.to_vec();
            let tests = tests.clone();
            let merge = move || merge_each_run(&runs, &parts, &tests);
            self.service.compute(merge).await??
        };

        let mut by_run = Vec::new();
        for (run, results) in runs.iter().zip(merged) {
            by_run.push(self.resolve_disagreements(run, &tests, results).await?);
        }
        Ok(by_run)
    }

    /// Returns, for each run and then each test, its status and what that says about flakiness.
    pub async fn statuses(
        &self,
        runs: &[Arc<Run>],
        tests: &[RenamedId],
    ) -> Result<Vec<Vec<(Status, Option<RunResult>)>>> {
        let mut by_run = Vec::new();
        for results in self.as_compared(runs, tests, Depth::Statuses).await? {
            let positions = (0..tests.len()).map(Position::at);
            let statuses =
                positions.map(|test| (results.get(test).status, RunResult::of(&results, test)));
            by_run.push(statuses.collect());
        }
        Ok(by_run)
    }

    /// Returns, for each run, the results of only these tests as its own comparison reads them.
    pub async fn as_compared(
        &self,
        runs: &[Arc<Run>],
        tests: &[RenamedId],
        depth: Depth,
    ) -> Result<Vec<Results<Position>>> {
        let catalog = self.catalog().await?;
        let by_run = self.of_renamed_tests(runs, tests, depth).await?;

        // The baselines are read only if they may overrule a pass.
        let has_folded_test = tests.iter().any(|&test| catalog.is_folded(test));
        let has_skip_beside_pass = by_run
            .iter()
            .any(|results| results.skipped_by_another_job().next().is_some());
        if !has_folded_test && !has_skip_beside_pass {
            return Ok(by_run);
        }

        let timeline = &self.project.timeline;
        let pairings = runs.iter().map(|run| timeline.pair(run)).collect_vec();
        let baselines = pairings.iter().flatten().map(|pairing| &pairing.baseline);
        let baselines = baselines.unique_by(|run| run.id).cloned().collect_vec();
        let on_baselines = self
            .of_renamed_tests(&baselines, tests, Depth::Statuses)
            .await?;
        let by_baseline: HashMap<_, _> = baselines
            .iter()
            .map(|run| run.id)
            .zip(on_baselines)
            .collect();

        let is_folded = |position: Position| catalog.is_folded(tests[position.index()]);
        let mut compared = Vec::with_capacity(runs.len());
        for (results, pairing) in by_run.into_iter().zip(&pairings) {
            compared.push(match pairing {
                Some(pairing) => {
                    overrule_passes(&by_baseline[&pairing.baseline.id], results, is_folded)
                }
                None => results,
            });
        }
        Ok(compared)
    }

    /// Returns, for each run, the results of only these tests, by their positions in `tests`.
    async fn of_renamed_tests(
        &self,
        runs: &[Arc<Run>],
        tests: &[RenamedId],
        depth: Depth,
    ) -> Result<Vec<Results<Position>>> {
        let catalog = self.catalog().await?;

        // Each stored id, with the position in `tests` of the test that it was renamed to.
        let mut stored = Vec::new();
        for (index, &test) in tests.iter().enumerate() {
            let stored_ids = catalog.stored_ids(test).into_iter();
            stored.extend(stored_ids.map(|id| (id, Position::at(index))));
        }
        stored.sort_unstable();
        let (stored_ids, positions): (Vec<_>, Vec<_>) = stored.into_iter().unzip();

        let by_run = self.of_tests(runs, stored_ids, depth).await?;
        Ok(by_run
            .iter()
            .map(|results| results.renamed(&positions))
            .collect())
    }

    /// Corrects results that were merged from only the blocks that hold `tests`.
    ///
    /// If parts disagree on a test, it takes the whole run to tell a retry from different work.
    pub async fn resolve_disagreements(
        &self,
        run: &Run,
        tests: &[StoredId],
        results: Results<Position>,
    ) -> Result<Results<Position>> {
        let parts_agree = results.contested().next().is_none();
        if parts_agree {
            return Ok(results);
        }
        Ok(self.load(run).await?.only(tests))
    }

    /// Reads the messages with these keys from the database.
    pub async fn messages(&self, keys: Vec<MessageKey>) -> Result<Messages> {
        let mut db = self.service.connection().await?;
        Ok(store::messages::get(&mut db, self.project.id, keys).await?)
    }

    /// Returns all messages of a run, from the cache if it has them.
    pub async fn messages_of(&self, run: &Run) -> Result<Arc<Messages>> {
        let key = MessagesOf {
            run: self.project.run_key(run),
        };
        let load = self.load_messages_of(run);
        self.service.cache.get(self.project.id, key, load).await
    }

    async fn load_messages_of(&self, run: &Run) -> Result<Messages> {
        let results = self.of_run(run).await?.results;
        let find_keys = move || Vec::from_iter(results.message_keys());
        let keys = self.service.compute(find_keys).await?;
        self.messages(keys).await
    }
}

/// Merges the results of `tests` for each run, from those of `parts` that belong to it.
fn merge_each_run(
    runs: &[Arc<Run>],
    parts: &[PackedPart],
    tests: &[StoredId],
) -> store::Result<Vec<Results<Position>>> {
    let parts_by_upload = parts.iter().into_group_map_by(|part| part.upload);
    let mut decoder = block::Decoder::new()?;
    let mut by_run = Vec::new();
    for run in runs {
        let mut run_parts = Vec::new();
        for upload in &run.tags.uploads {
            if let Some(upload_parts) = parts_by_upload.get(upload) {
                run_parts.extend_from_slice(upload_parts);
            }
        }
        by_run.push(store::results::merge_only(&run_parts, tests, &mut decoder)?);
    }
    Ok(by_run)
}
