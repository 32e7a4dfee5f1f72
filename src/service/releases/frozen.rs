//! A release's own tests, under the rules that it was made with.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use crate::parity::query::{Elsewhere, Evidence, Facts, Filter, Language, Reads};
use crate::parity::{
    Explained, ExplainedGap, Message, Messages, Pair, Partial, Results, Rules, ScoringRules, Tags,
};
use crate::report::releases::{Entry, FrozenGap, FrozenRelease, Release};
use crate::service::{Error, Result, StoredResults};
use crate::store;

/// A release's tags, and a query that is ready for its tests.
pub struct FrozenTests<'a> {
    pub tags: Arc<Tags>,
    pub filter: Arc<Filter>,
    results: &'a StoredResults,
    document: &'a FrozenRelease,
}

/// A release's own copy of a pair, under the rules that it was made with, and its results without any renames.
pub(super) async fn load_pair(
    results: &StoredResults,
    release: &Release,
    entry: Entry<'_>,
) -> Result<(Pair, [Results; 2])> {
    let StoredResults {
        project, service, ..
    } = results;
    let id = project.release_summary(&release.name)?.id;
    let (Some(baseline), Some(target)) = (
        &entry.comparison.baseline.stored,
        &entry.comparison.target.stored,
    ) else {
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
    let mut db = service.connection().await?;
    let sides = [
        store::releases::blocks(&mut db, id, baseline.run).await?,
        store::releases::blocks(&mut db, id, target.run).await?,
    ];
    drop(db);
    let unpack = move || {
        let [baseline, target] =
            sides.map(|blocks| store::releases::unpack_results(&blocks, catalog.stored.len()));
        let stored = [baseline?, target?];
        Ok((
            Pair::with_rules(&scoring, catalog, stored.clone(), Partial::default()),
            stored,
        ))
    };
    service.compute(unpack).await?
}

impl<'a> FrozenTests<'a> {
    pub async fn new(
        results: &'a StoredResults,
        document: &'a FrozenRelease,
        query: Option<&str>,
    ) -> Result<Self> {
        let release = &document.release;
        let tags = match release.rules_text == results.project.rules_text() {
            true => results.tags().await?,
            false => {
                let rules = Arc::new(Rules::parse(&release.rules_text).map_err(Error::internal)?);
                Arc::new(Tags::new(results.catalog_under(&rules).await?, rules))
            }
        };
        let sides = |entry: &Entry<'a>| {
            [&entry.comparison.baseline, &entry.comparison.target].map(|side| side.stored.as_ref())
        };
        let runs = release
            .entries()
            .iter()
            .flat_map(sides)
            .flatten()
            .unique_by(|run| run.run)
            .collect_vec();
        let platforms = runs
            .iter()
            .map(|run| run.platform.clone())
            .unique()
            .collect_vec();
        let query = Language {
            rules: &tags.rules,
            platforms: &platforms,
            facts: Facts::Results,
        }
        .parse(query.unwrap_or_default())?;
        let mut elsewhere = Elsewhere::default();
        for entry in release
            .entries()
            .into_iter()
            .filter(|entry| query.needs_gaps_of(entry.name.platform))
        {
            let gaps = document
                .gaps_of(entry.name)
                .iter()
                .filter_map(|gap| tags.catalog.find(&gap.test));
            elsewhere
                .gaps
                .push((entry.name.platform.clone(), gaps.collect()));
        }
        let id = results.project.release_summary(&release.name)?.id;
        let with_statuses = query.needs_statuses_of();
        for run in runs
            .into_iter()
            .filter(|run| with_statuses.contains(&&run.platform))
            .collect_vec()
        {
            let blocks =
                store::releases::blocks(&mut *results.service.connection().await?, id, run.run)
                    .await?;
            let catalog = Arc::clone(&tags.catalog);
            let read = move || {
                let stored = store::releases::unpack_results(&blocks, catalog.stored.len());
                stored.map(|stored| Elsewhere::statuses_in(&catalog.rename_results(stored).results))
            };
            elsewhere.statuses.push((
                run.platform.clone(),
                Arc::new(results.service.compute(read).await??),
            ));
        }
        let own_tags = Arc::clone(&tags);
        let filter = results
            .service
            .compute(move || Filter::new(&query, &own_tags, &elsewhere, Reads::Most))
            .await?;
        Ok(Self {
            tags,
            filter: Arc::new(filter),
            results,
            document,
        })
    }

    /// An entry's results, and its gaps with their frozen reasons.
    pub async fn of(&self, entry: Entry<'_>) -> Result<(Pair, Evidence)> {
        let (pair, _) = load_pair(self.results, &self.document.release, entry).await?;
        let whys = entry
            .released
            .reasons
            .iter()
            .map(|group| group.why.clone())
            .collect_vec();
        let places: HashMap<_, _> = whys
            .iter()
            .enumerate()
            .map(|(at, why)| (&why.group, at))
            .collect();
        let mut messages = Messages::default();
        let explain = |gap: &FrozenGap| {
            let row = pair.row(pair.catalog.find(&gap.test)?)?;
            let (cause, message, why) = (
                row.target.cause,
                row.target.message,
                *places.get(&gap.group)?,
            );
            messages.extend([(
                message,
                Message {
                    text: gap.message.as_str().into(),
                    pattern: None,
                },
            )]);
            Some(ExplainedGap {
                test: row.test,
                status: gap.status,
                cause,
                message,
                why,
                expired: None,
            })
        };
        let gaps = self
            .document
            .gaps_of(entry.name)
            .iter()
            .filter_map(explain)
            .collect();
        let explained = Arc::new(Explained::new(gaps, whys, Arc::new(messages)));
        Ok((
            pair,
            Evidence {
                explained,
                ..Evidence::default()
            },
        ))
    }
}
