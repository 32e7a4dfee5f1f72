//! Reads a project's test names, results and messages.

use std::sync::Arc;

use itertools::Itertools;

use super::catalog;
use crate::parity::history::flakiness::RunResult;
use crate::parity::{
    ExcludedTests, MessageKey, Messages, Position, RenamedCatalog, RenamedId, RenamedResults,
    Results, Rules, Run, ScoringRules, Status, StoredId, Tags, TestId, TestName,
};
use crate::service::cache::{ExcludedOf, MessagesOf, ResultsOf};
use crate::service::{Access, Error, ProjectState, Result, Service};
use crate::store::results::Depth;
use crate::store::{self, block};

#[derive(Clone)]
pub struct StoredResults {
    pub project: Arc<ProjectState>,
    pub(in crate::service) service: Service,
    /// False on a walk through history, which would push today's runs out of the cache.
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

    /// Under today's renames.
    pub async fn catalog(&self) -> Result<Arc<RenamedCatalog>> {
        let Self {
            project, service, ..
        } = self;
        let make = || async {
            let stored = catalog::current(service, project).await?;
            let kept = project.cache.renamed_catalog.lock().clone();
            let kept = kept
                .filter(|(renames, _)| *renames == project.renames_key)
                .map(|(_, kept)| kept);
            if let Some(kept) = kept
                .as_ref()
                .filter(|kept| kept.stored.len() >= stored.len())
            {
                return Ok(Arc::clone(kept));
            }
            let older = kept.map(Arc::unwrap_or_clone).unwrap_or_default();
            let rules = Arc::clone(&project.timeline.rules);
            let grown = Arc::new(
                service
                    .compute(move || older.grown(stored, &rules.renames))
                    .await?,
            );
            *project.cache.renamed_catalog.lock() =
                Some((Arc::clone(&project.renames_key), Arc::clone(&grown)));
            Ok(grown)
        };
        project.catalog.get_or_try_init(make).await.cloned()
    }

    /// Under the renames of a preview's or a release's rules.
    pub async fn catalog_under(&self, rules: &Rules) -> Result<Arc<RenamedCatalog>> {
        if *rules.renames_key() == *self.project.renames_key {
            return self.catalog().await;
        }
        let stored = catalog::current(&self.service, &self.project).await?;
        let renames = rules.renames.clone();
        self.service
            .compute(move || Arc::new(RenamedCatalog::new(&stored, &renames)))
            .await
    }

    /// Under today's rules.
    pub async fn tags(&self) -> Result<Arc<Tags>> {
        let (catalog, rules) = (self.catalog().await?, &self.project.timeline.rules);
        let mut kept = self.project.cache.tags.lock();
        kept.take_if(|tags| {
            !Arc::ptr_eq(&tags.catalog, &catalog) || !Arc::ptr_eq(&tags.rules, rules)
        });
        Ok(Arc::clone(kept.get_or_insert_with(|| {
            Arc::new(Tags::new(catalog, Arc::clone(rules)))
        })))
    }

    /// The tests as this run's own files name them.
    pub async fn as_written(
        &self,
        run: &Run,
        tests: impl IntoIterator<Item = RenamedId>,
    ) -> Result<Vec<TestName>> {
        let catalog = self.catalog().await?;
        let stored = self.unrenamed(run).await?;
        Ok(tests
            .into_iter()
            .flat_map(|test| catalog.as_written(test, &stored))
            .collect())
    }

    /// For telling how a run spells its tests. Empty if it was pruned.
    pub async fn unrenamed(&self, run: &Run) -> Result<Results> {
        if run.pruned {
            return Ok(Results::default());
        }
        let cached = self.of_run(run).await?;
        match self.catalog().await?.stored_results(&cached) {
            Some(results) => Ok(results),
            None => self.load(run).await,
        }
    }

    pub async fn excluded(&self, rules: Arc<ScoringRules>) -> Result<Arc<ExcludedTests>> {
        let catalog = self.catalog().await?;
        let key = ExcludedOf {
            rules: rules.key.clone(),
            tests: catalog.names.len(),
        };
        let make = self
            .service
            .compute(move || ExcludedTests::new(&rules, &catalog.names));
        self.service.cache.get(self.project.id, key, make).await
    }

    /// Not cached, and not renamed.
    pub async fn load(&self, run: &Run) -> Result<Results> {
        if run.pruned {
            let id = run.id;
            return Err(Error::Gone(format!(
                "the results of run {id} were pruned; only its scores and gaps remain"
            )));
        }
        let catalog = catalog::current(&self.service, &self.project).await?;
        let parts =
            store::results::load(&mut *self.service.connection().await?, &run.tags.uploads).await?;
        Ok(self
            .service
            .compute(move || store::results::merge(&parts, &catalog))
            .await??)
    }

    pub async fn of_run(&self, run: &Run) -> Result<RenamedResults> {
        let make = async {
            let (catalog, results) = (self.catalog().await?, self.load(run).await?);
            self.service
                .compute(move || catalog.rename_results(results))
                .await
        };
        let key = ResultsOf {
            run: self.project.run_key(run),
        };
        self.service
            .cache
            .get_or_pass(self.is_cached, self.project.id, key, make)
            .await
            .map(Arc::unwrap_or_clone)
    }

    /// For each run, the results of only these tests, which must be sorted.
    pub async fn of_tests(
        &self,
        runs: &[Arc<Run>],
        tests: Vec<StoredId>,
        depth: Depth,
    ) -> Result<Vec<Results<Position>>> {
        if tests.is_empty() {
            return Ok(vec![Results::default(); runs.len()]);
        }
        let uploads: Vec<_> = runs
            .iter()
            .flat_map(|run| run.tags.uploads.iter().copied())
            .collect();
        let parts = store::results::load_for_tests(
            &mut *self.service.connection().await?,
            &uploads,
            &tests,
            depth,
        )
        .await?;
        let all_runs = runs;
        let runs = runs.to_vec();
        let chosen = tests.clone();
        let merge = move || {
            let mut decoder = block::Decoder::new()?;
            let by_upload = parts.iter().into_group_map_by(|part| part.upload);
            let of_run = |run: &Arc<Run>| {
                let parts = run
                    .tags
                    .uploads
                    .iter()
                    .filter_map(|upload| by_upload.get(upload))
                    .flatten();
                store::results::merge_only(&parts.copied().collect_vec(), &tests, &mut decoder)
            };
            runs.iter().map(of_run).collect::<store::Result<Vec<_>>>()
        };
        let mut all = Vec::new();
        for (run, results) in all_runs.iter().zip(self.service.compute(merge).await??) {
            all.push(self.settled(run, &chosen, results).await?);
        }
        Ok(all)
    }

    /// For each run and test: its status, and what that says about flakiness. Where renames merge tests, the worst.
    pub async fn statuses(
        &self,
        runs: &[Arc<Run>],
        tests: &[RenamedId],
    ) -> Result<Vec<Vec<(Status, Option<RunResult>)>>> {
        let catalog = self.catalog().await?;
        let stored = tests
            .iter()
            .enumerate()
            .flat_map(|(at, &test)| catalog.stored_ids(test).into_iter().map(move |id| (id, at)));
        let (ids, owners): (Vec<_>, Vec<_>) = stored.sorted_unstable().unzip();
        let of_run = |run: Results<Position>| {
            let mut statuses = vec![(Status::Missed, None); tests.len()];
            for (at, outcome) in run
                .present()
                .sorted_by_key(|(_, one)| (one.status.severity(), one.saw_failure))
            {
                statuses[owners[at.index()]] = (outcome.status, RunResult::of(&run, at));
            }
            statuses
        };
        Ok(self
            .of_tests(runs, ids, Depth::Statuses)
            .await?
            .into_iter()
            .map(of_run)
            .collect())
    }

    /// Where parts disagree on one of the tests, it takes the whole run to tell a retry from different work.
    pub async fn settled(
        &self,
        run: &Run,
        tests: &[StoredId],
        some: Results<Position>,
    ) -> Result<Results<Position>> {
        let is_contested = some.contested().next().is_some();
        Ok(if is_contested {
            self.load(run).await?.only(tests)
        } else {
            some
        })
    }

    pub async fn messages(&self, keys: Vec<MessageKey>) -> Result<Messages> {
        Ok(store::messages::get(
            &mut *self.service.connection().await?,
            self.project.id,
            keys,
        )
        .await?)
    }

    pub async fn messages_of(&self, run: &Run) -> Result<Arc<Messages>> {
        let make = async {
            let results = self.of_run(run).await?.results;
            self.messages(
                self.service
                    .compute(move || Vec::from_iter(results.message_keys()))
                    .await?,
            )
            .await
        };
        self.service
            .cache
            .get(
                self.project.id,
                MessagesOf {
                    run: self.project.run_key(run),
                },
                make,
            )
            .await
    }
}
