//! Reads a release's own copy of its results, under the rules that it was made with.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use crate::parity::query::{
    ExpectedReads, Facts, Filter, Language, PlatformResults, RowEvidence, TestQuery,
};
use crate::parity::{
    Explained, ExplainedGap, Message, Messages, Pair, Partial, RenamedCatalog, Results, Rules,
    RunId, ScoringRules, Tags,
};
use crate::report::RunRef;
use crate::report::releases::{Entry, FrozenGap, FrozenRelease, Release};
use crate::service::{Error, Result, StoredResults};
use crate::store;

/// The two runs of one entry of a release.
pub(super) struct FrozenPair {
    /// Under the release's rules.
    pub pair: Pair,
    /// The baseline's results and the target's, under the names in their reports.
    pub before_renames: [Results; 2],
}

pub(super) async fn load_pair(
    results: &StoredResults,
    release: &Release,
    entry: Entry<'_>,
) -> Result<FrozenPair> {
    let comparison = entry.comparison;
    let (Some(baseline), Some(target)) = (&comparison.baseline.stored, &comparison.target.stored)
    else {
        return Err(Error::internal("a release does not name its runs"));
    };

    let rules = Rules::parse(&release.rules_text).map_err(Error::internal)?;
    let scoring = ScoringRules::new(
        &rules,
        Some(&baseline.platform),
        Some(&target.platform),
        release.created.at.date(),
    );
    let catalog = results.catalog_under(&rules).await?;
    let before_renames = [
        load_results(results, release, baseline.run, &catalog).await?,
        load_results(results, release, target.run, &catalog).await?,
    ];

    let line_up = move || FrozenPair {
        pair: Pair::with_rules(
            &scoring,
            catalog,
            before_renames.clone(),
            Partial::default(),
        ),
        before_renames,
    };
    results.service.compute(line_up).await
}

/// Loads the release's copy of one run's results.
async fn load_results(
    results: &StoredResults,
    release: &Release,
    run: RunId,
    catalog: &RenamedCatalog,
) -> Result<Results> {
    let service = &results.service;
    let id = results.project.release_summary(&release.name)?.id;
    let blocks = store::releases::blocks(&mut *service.connection().await?, id, run).await?;

    let test_count = catalog.stored.len();
    let unpack = move || store::releases::unpack_results(&blocks, test_count);
    Ok(service.compute(unpack).await??)
}

/// A release's tests with their tags, and a query that is ready to be tried on them.
pub struct FrozenTests<'a> {
    pub tags: Arc<Tags>,
    pub filter: Arc<Filter>,
    results: &'a StoredResults,
    document: &'a FrozenRelease,
}

impl<'a> FrozenTests<'a> {
    pub async fn new(
        results: &'a StoredResults,
        document: &'a FrozenRelease,
        query: Option<&str>,
    ) -> Result<Self> {
        let release = &document.release;
        let tags = tags_of(results, release).await?;

        let platforms = runs_of(release)
            .into_iter()
            .map(|run| run.platform.clone())
            .unique()
            .collect_vec();
        let language = Language {
            rules: &tags.rules,
            platforms: &platforms,
            facts: Facts::Results,
        };
        let query = language.parse(query.unwrap_or_default())?;

        let elsewhere = load_elsewhere(results, document, &tags.catalog, &query).await?;
        let filter_tags = Arc::clone(&tags);
        let compile = move || Filter::new(&query, &filter_tags, &elsewhere, ExpectedReads::Most);
        let filter = results.service.compute(compile).await?;
        Ok(Self {
            tags,
            filter: Arc::new(filter),
            results,
            document,
        })
    }

    /// Returns an entry's results, and its gaps with the reasons that they had at the release.
    pub async fn of(&self, entry: Entry<'_>) -> Result<(Pair, RowEvidence)> {
        let frozen = load_pair(self.results, &self.document.release, entry).await?;
        let explained = frozen_reasons(&frozen.pair, entry, self.document.gaps_of(entry.name));
        let evidence = RowEvidence {
            explained: Arc::new(explained),
            ..RowEvidence::default()
        };
        Ok((frozen.pair, evidence))
    }
}

/// Returns the tests' tags under the release's rules.
async fn tags_of(results: &StoredResults, release: &Release) -> Result<Arc<Tags>> {
    if release.rules_text == results.project.rules_text() {
        // Today's tags are cached.
        return results.tags().await;
    }
    let rules = Arc::new(Rules::parse(&release.rules_text).map_err(Error::internal)?);
    let catalog = results.catalog_under(&rules).await?;
    Ok(Arc::new(Tags::new(catalog, rules)))
}

/// Returns each baseline and target run of the release once.
fn runs_of(release: &Release) -> Vec<&RunRef> {
    release
        .entries()
        .into_iter()
        .flat_map(|entry| [&entry.comparison.baseline, &entry.comparison.target])
        .filter_map(|side| side.stored.as_ref())
        .unique_by(|run| run.run)
        .collect()
}

/// Loads the gaps and statuses of the other platforms that the query asks about.
async fn load_elsewhere(
    results: &StoredResults,
    document: &FrozenRelease,
    catalog: &Arc<RenamedCatalog>,
    query: &TestQuery,
) -> Result<PlatformResults> {
    let release = &document.release;
    let mut elsewhere = PlatformResults::default();

    for entry in release.entries() {
        let platform = entry.name.platform;
        if query.needs_gaps_of(platform) {
            let gaps = document.gaps_of(entry.name).iter();
            let tests = gaps.filter_map(|gap| catalog.find(&gap.test)).collect();
            elsewhere.gaps.push((platform.clone(), tests));
        }
    }

    let wanted_platforms = query.needs_statuses_of();
    for run in runs_of(release) {
        if !wanted_platforms.contains(&&run.platform) {
            continue;
        }
        let stored = load_results(results, release, run.run, catalog).await?;
        let catalog = Arc::clone(catalog);
        let read = move || PlatformResults::statuses_in(&catalog.rename_results(stored).results);
        let statuses = Arc::new(results.service.compute(read).await?);
        elsewhere.statuses.push((run.platform.clone(), statuses));
    }
    Ok(elsewhere)
}

/// Rebuilds the explanation of an entry's gaps from the reasons and messages in its release.
fn frozen_reasons(pair: &Pair, entry: Entry<'_>, gaps: &[FrozenGap]) -> Explained {
    let reasons = &entry.released.reasons;
    let mut index_of_group = HashMap::default();
    for (index, reason) in reasons.iter().enumerate() {
        index_of_group.insert(&reason.why.group, index);
    }

    let mut explained_gaps = Vec::new();
    let mut messages = Messages::default();
    for gap in gaps {
        let row = pair.catalog.find(&gap.test).and_then(|test| pair.row(test));
        let (Some(row), Some(&why)) = (row, index_of_group.get(&gap.group)) else {
            continue;
        };
        let message = Message {
            text: gap.message.as_str().into(),
            pattern: None,
        };
        messages.extend([(row.target.message, message)]);
        explained_gaps.push(ExplainedGap {
            test: row.test,
            status: gap.status,
            cause: row.target.cause,
            message: row.target.message,
            why,
            expired: None,
            excuse: None,
        });
    }

    let whys = reasons.iter().map(|reason| reason.why.clone()).collect();
    Explained::new(explained_gaps, whys, Arc::new(messages))
}
