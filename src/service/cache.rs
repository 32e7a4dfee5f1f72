//! Everything derived that a server keeps in memory.
//!
//! A key has a field for each input of its value, so nothing is ever invalidated.

use std::collections::BTreeMap;
use std::sync::Arc;

use blake3::Hash;
use foldhash::HashMap;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use moka::policy::EvictionPolicy;
use parking_lot::Mutex;
use time::Date;

use super::{Error, Result};
use crate::parity::compare::across_rules::Moves;
use crate::parity::compare::key::{PairKey, RulesKey};
use crate::parity::compare::movement::Moved;
use crate::parity::compare::timing::Timing;
use crate::parity::history::flakiness::{PassesAndFailures, RECENT_RUNS, Records, Window};
use crate::parity::history::gap_ages::GapAges;
use crate::parity::history::shrinkage::ConfigCounts;
use crate::parity::ledger::attention::Attention;
use crate::parity::ledger::rule_effects::RuleUse;
use crate::parity::support::patterns::Pattern;
use crate::parity::support::table::SupportSort;
use crate::parity::support::tag_use::TagUse;
use crate::parity::{
    Catalog, ExcludedTests, Explained, GapDetails, Messages, Platform, RenamedCatalog,
    RenamedResults, RunId, Scored, Scores, Status, Tags, Tally, UploadId,
};
use crate::report::admin::ProjectId;
use crate::report::ledger::Analysis;
use crate::report::movement::Regressions;
use crate::report::releases::FrozenRelease;
use crate::report::support::SupportMatrix;

/// A run's results under one set of renames.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RunKey {
    pub uploads: Vec<UploadId>,
    pub renames: Arc<str>,
}

/// Everything that the reasons of a pair's gaps depend on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ReasonsKey {
    pub pair: PairKey,
    pub platform: Platform,
    pub rules_version: i32,
    pub ledger_revision: i64,
    /// The catalog's size, where a new spelling of a test could match a skip list.
    pub tests: Option<usize>,
    pub today: Date,
}

/// Changes with every write to the project, and at midnight.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CacheVersion {
    pub revision: i64,
    pub today: Date,
}

/// A request's text, or its absence. It is hashed, because a reader chooses its length and keys are not weighed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Text(Option<Hash>);

impl Text {
    pub fn of(text: Option<&str>) -> Self {
        Self(text.map(|text| blake3::hash(text.as_bytes())))
    }
}

/// A key, and the type of the value under it.
pub trait CacheKey: Send {
    type Value: Send + Sync + 'static;

    fn into_key(self) -> Key;
    /// Wraps the value, and estimates its size in bytes.
    fn entry(value: Self::Value) -> (Value, usize);
    fn value(value: Value) -> Option<Arc<Self::Value>>;
}

macro_rules! cached {
    ($($(#[$doc:meta])* pub struct $key:ident { $($field:ident: $input:ty),* } => $value:ty, |$it:pat_param| $bytes:expr;)*) => {
        #[derive(Clone, PartialEq, Eq, Hash)]
        #[allow(clippy::enum_variant_names, reason = "named after the keys")]
        pub enum Key { $($key($key)),* }

        #[derive(Clone)]
        #[allow(clippy::enum_variant_names, reason = "named after the keys")]
        pub enum Value { $($key(Arc<$value>)),* }

        $(
            $(#[$doc])*
            #[derive(Clone, PartialEq, Eq, Hash)]
            pub struct $key { $(pub $field: $input),* }

            impl CacheKey for $key {
                type Value = $value;

                fn into_key(self) -> Key {
                    Key::$key(self)
                }

                fn entry(value: $value) -> (Value, usize) {
                    let $it = &value;
                    let bytes = $bytes;
                    (Value::$key(Arc::new(value)), bytes)
                }

                fn value(value: Value) -> Option<Arc<$value>> {
                    if let Value::$key(value) = value { Some(value) } else { None }
                }
            }
        )*
    };
}

cached! {
    pub struct ResultsOf { run: RunKey } => RenamedResults, |it| it.results.bytes();
    pub struct MessagesOf { run: RunKey } => Messages, |it| it.bytes();
    pub struct StatusesOf { run: RunKey } => Vec<Status>, |it| it.len();
    pub struct PassesOf { run: RunKey } => PassesAndFailures, |it| it.bytes();
    pub struct RecordsOf { runs: Vec<RunKey>, window: Window } => Records, |it| it.len() * 40 + RECENT_RUNS * 200;
    pub struct ExcludedOf { rules: RulesKey, tests: usize } => ExcludedTests, |it| it.bytes();
    pub struct CountedOf { run: RunKey, rules: RulesKey } => ConfigCounts, |it| it.len() * 100;
    pub struct ScoresOf { pair: PairKey } => Scored, |it| it.breakdown.gaps.len() * 16 + it.breakdown.areas.len() * 400;
    pub struct SuiteTallyOf { pair: PairKey, suite: Text, config: Text } => Tally, |it| size_of_val(it);
    /// `tests` is a hash of their ids.
    pub struct DetailsOf { version: CacheVersion, pair: PairKey, tests: Hash } => GapDetails, |it| it.bytes();
    pub struct TimingOf { pair: PairKey, earlier: [Vec<RunKey>; 2] } => Timing, |_| 100_000;
    pub struct MovesOf { before: PairKey, after: PairKey } => Vec<Moved>, |it| size_of_val(it.as_slice());
    /// `comparisons` is the history of a point.
    pub struct AgesOf { comparisons: Hash } => GapAges, |it| it.bytes();
    pub struct ExplainedOf { reasons: ReasonsKey } => Explained, |it| it.bytes();
    pub struct CategoriesOf { reasons: ReasonsKey } => BTreeMap<String, u32>, |it| it.len() * 100;
    pub struct AnalysisOf { reasons: ReasonsKey } => Analysis,
        |it| (it.reasons.len() + it.suspects.len() + it.collisions.len()) * 1000;
    pub struct PatternsOf { reasons: ReasonsKey } => Vec<Pattern>, |it| it.len() * 100;
    pub struct SupportOf {
        version: CacheVersion, release: Text, by: Text, columns: Text, platforms: Vec<Platform>, series: Text,
        query: Text, sort: Option<SupportSort>
    } => SupportMatrix, |it| it.table.bytes();
    pub struct QueryTallyOf { pair: PairKey, rules_version: i32, query: Text, config: Text, suite: Text } => Tally,
        |it| size_of_val(it);
    pub struct TagUsesOf { version: CacheVersion } => Vec<TagUse>, |it| it.len() * 2000;
    pub struct AttentionOf { version: CacheVersion } => Vec<Attention>, |it| it.len() * 400;
    pub struct RegressionsOf { reasons: ReasonsKey, comparisons: Hash } => Vec<Regressions>, |it| it.len() * 5000;
    pub struct RuleUsesOf { version: CacheVersion } => Vec<RuleUse>, |it| it.len() * 500;
    pub struct ReleaseOf { id: i32 } => FrozenRelease, |it| it.gap_count() * 500 + 100_000;
    pub struct ReleaseMovesOf { from: String, to: String, platform: Platform, series: Option<String> } => Moves, |it| it.bytes();
}

/// One cache for all projects, bounded in bytes.
pub struct Cache(moka::future::Cache<(ProjectId, Key), (Value, usize)>);

impl Cache {
    pub fn new(bytes: u64) -> Self {
        let weigh =
            |_: &_, (_, bytes): &(Value, usize)| u32::try_from(bytes + 300).unwrap_or(u32::MAX);
        let builder = moka::future::Cache::builder()
            .max_capacity(bytes)
            .weigher(weigh);
        Self(builder.eviction_policy(EvictionPolicy::lru()).build())
    }

    /// Runs `make` if the key has no value. Callers that ask for one key at once share that work.
    pub fn get<'a, K: CacheKey + 'a>(
        &'a self,
        project: ProjectId,
        key: K,
        make: impl Future<Output = Result<K::Value>> + Send + 'a,
    ) -> BoxFuture<'a, Result<Arc<K::Value>>> {
        let value = self.get_or_make(
            (project, key.into_key()),
            make.map(|made| made.map(K::entry)).boxed(),
        );
        value
            .map(|value| {
                K::value(value?).ok_or_else(|| Error::internal("a cached value is of another kind"))
            })
            .boxed()
    }

    /// Not generic, so that moka's code is compiled once.
    async fn get_or_make(
        &self,
        key: (ProjectId, Key),
        make: BoxFuture<'_, Result<(Value, usize)>>,
    ) -> Result<Value> {
        let entry = self
            .0
            .entry(key)
            .or_try_insert_with(make)
            .await
            .map_err(Arc::unwrap_or_clone)?;
        if entry.is_fresh() {
            // Values are large, so evict now and not at moka's next housekeeping.
            self.0.run_pending_tasks().await;
        }
        Ok(entry.into_value().0)
    }

    /// Like [`Self::get`] if `keep`. Else a value that has to be made is not cached, so that it evicts nothing.
    pub fn get_or_pass<'a, K: CacheKey + 'a>(
        &'a self,
        keep: bool,
        project: ProjectId,
        key: K,
        make: impl Future<Output = Result<K::Value>> + Send + 'a,
    ) -> BoxFuture<'a, Result<Arc<K::Value>>> {
        if keep {
            return self.get(project, key, make);
        }
        // Boxed at once, since futures that nest by value outgrow the stack.
        let make = make.boxed();
        let peek_or_make = async move {
            match self.peek(project, key).await {
                Some(value) => Ok(value),
                None => make.await.map(Arc::new),
            }
        };
        peek_or_make.boxed()
    }

    pub async fn peek<K: CacheKey>(&self, project: ProjectId, key: K) -> Option<Arc<K::Value>> {
        K::value(self.0.get(&(project, key.into_key())).await?.0)
    }
}

/// What a server keeps of one project from revision to revision. It is never evicted.
#[derive(Default)]
pub struct ProjectCache {
    /// Replaced whole, by whoever holds `growing`.
    pub catalog: Mutex<Catalog>,
    pub growing: tokio::sync::Mutex<()>,
    /// The latest one, with the key of its renames.
    pub renamed_catalog: Mutex<Option<(Arc<str>, Arc<RenamedCatalog>)>>,
    /// Of the latest catalog and rules.
    pub tags: Mutex<Option<Arc<Tags>>>,
    /// By baseline and target run.
    pub scores: Mutex<HashMap<(RunId, RunId), KeyedScores>>,
}

/// Scores, and the key that they were computed under. A pruned pair's scores are final and have no key.
pub type KeyedScores = (Option<PairKey>, Arc<Scores>);
