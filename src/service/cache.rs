//! Everything derived that a server keeps in memory.
//!
//! A key has a field for each input of its value, so nothing is ever invalidated.

use std::collections::BTreeMap;
use std::sync::Arc;

use blake3::Hash;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use moka::policy::EvictionPolicy;
use parking_lot::Mutex;
use time::Date;

use super::compare::score_index::ScoreIndex;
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
    Catalog, ExcludedTests, Explained, GapDetails, Messages, Platform, ProjectId, RenamedCatalog,
    RenamedResults, Scored, Status, Tags, Tally, UploadId,
};
use crate::report::ledger::Analysis;
use crate::report::movement::Regressions;
use crate::report::releases::FrozenRelease;
use crate::report::support::SupportMatrix;

/// A run's results under one set of renames.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RunKey {
    pub uploads: Vec<UploadId>,
    pub renames: Arc<str>,
    /// Results that were cached before pruning must not be found after it.
    pub is_pruned: bool,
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

/// Stands for a text from a request, or for its absence.
///
/// The text is hashed because a reader chooses its length, and keys do not count towards the
/// cache's size.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TextHash(Option<Hash>);

impl TextHash {
    pub fn of(text: Option<&str>) -> Self {
        Self(text.map(|text| blake3::hash(text.as_bytes())))
    }
}

/// A key, and the type of the value under it.
pub trait CacheKey: Send {
    type Value: Send + Sync + 'static;

    fn into_key(self) -> Key;
    /// Wraps the value, and estimates its size.
    fn into_entry(value: Self::Value) -> Entry;
    /// Unwraps the value. Returns None if it is of another kind.
    fn unwrap_value(value: Value) -> Option<Arc<Self::Value>>;
}

/// A cached value of any kind.
#[derive(Clone)]
pub struct Entry {
    value: Value,
    bytes: usize,
}

/// Declares each kind of cached value: its key, its type, and an estimate of its size in bytes.
///
/// moka takes one type of key and one of value, so this also makes the enums [`Key`] and [`Value`],
/// with a variant for each kind.
macro_rules! cached {
    ($(
        $(#[$doc:meta])*
        pub struct $key:ident {
            $($(#[$field_doc:meta])* $field:ident: $field_type:ty),* $(,)?
        }
        value: $value_type:ty,
        bytes: |$value:pat_param| $bytes:expr;
    )*) => {
        /// A key of any kind.
        #[derive(Clone, PartialEq, Eq, Hash)]
        #[allow(clippy::enum_variant_names, reason = "named after the keys")]
        pub enum Key {
            $($key($key)),*
        }

        /// A value of any kind.
        #[derive(Clone)]
        #[allow(clippy::enum_variant_names, reason = "named after the keys")]
        pub enum Value {
            $($key(Arc<$value_type>)),*
        }

        $(
            $(#[$doc])*
            #[derive(Clone, PartialEq, Eq, Hash)]
            pub struct $key {
                $($(#[$field_doc])* pub $field: $field_type),*
            }

            impl CacheKey for $key {
                type Value = $value_type;

                fn into_key(self) -> Key {
                    Key::$key(self)
                }

                fn into_entry(value: $value_type) -> Entry {
                    let $value = &value;
                    let bytes = $bytes;
                    Entry { value: Value::$key(Arc::new(value)), bytes }
                }

                fn unwrap_value(value: Value) -> Option<Arc<$value_type>> {
                    match value {
                        Value::$key(value) => Some(value),
                        _ => None,
                    }
                }
            }
        )*
    };
}

// The numbers in `bytes` are rough sizes of one item. They only decide when the cache is full.
cached! {
    /// A run's merged results.
    pub struct ResultsOf { run: RunKey }
    value: RenamedResults,
    bytes: |renamed| renamed.results.bytes();

    /// The texts of all messages in a run.
    pub struct MessagesOf { run: RunKey }
    value: Messages,
    bytes: |messages| messages.bytes();

    /// Each test's status in a run.
    pub struct StatusesOf { run: RunKey }
    value: Vec<Status>,
    bytes: |statuses| statuses.len();

    /// Which tests passed and which failed in a run.
    pub struct PassesOf { run: RunKey }
    value: PassesAndFailures,
    bytes: |passes| passes.bytes();

    /// The flaky and the failing tests of some recent runs.
    pub struct RecordsOf { runs: Vec<RunKey>, window: Window }
    value: Records,
    bytes: |records| records.len() * 40 + RECENT_RUNS * 200;

    /// The tests that rules exclude.
    pub struct ExcludedOf {
        rules: RulesKey,
        /// The catalog's size.
        tests: usize,
    }
    value: ExcludedTests,
    bytes: |excluded| excluded.bytes();

    /// How many tests each config of a run has, without the excluded ones.
    pub struct CountedOf { run: RunKey, rules: RulesKey }
    value: ConfigCounts,
    bytes: |counts| counts.len() * 100;

    /// A comparison's scores and gaps. Only `compare::scores` uses this key.
    pub struct ScoresOf { pair: PairKey }
    value: Scored,
    bytes: |scored| scored.breakdown.gaps.len() * 16 + scored.breakdown.areas.len() * 400;

    /// The score of one suite.
    pub struct SuiteTallyOf { pair: PairKey, suite: TextHash, config: TextHash }
    value: Tally,
    bytes: |tally| size_of_val(tally);

    /// The score of the tests that a query names.
    pub struct QueryTallyOf {
        pair: PairKey,
        rules_version: i32,
        query: TextHash,
        config: TextHash,
        suite: TextHash,
    }
    value: Tally,
    bytes: |tally| size_of_val(tally);

    /// What a list shows beside some gaps.
    pub struct DetailsOf {
        version: CacheVersion,
        pair: PairKey,
        /// A hash of their ids.
        tests: Hash,
    }
    value: GapDetails,
    bytes: |details| details.bytes();

    /// The comparison of two runs' durations.
    pub struct TimingOf {
        pair: PairKey,
        earlier_baselines: Vec<RunKey>,
        earlier_targets: Vec<RunKey>,
    }
    value: Timing,
    bytes: |_| 100_000;

    /// The tests that differ between two comparisons.
    pub struct MovesOf { before: PairKey, after: PairKey }
    value: Vec<Moved>,
    bytes: |moves| size_of_val(moves.as_slice());

    /// The gaps' ages at a point of a trend line.
    pub struct AgesOf {
        /// The point's `history`: a hash of every complete comparison up to it.
        comparisons: Hash,
    }
    value: GapAges,
    bytes: |ages| ages.bytes();

    /// A comparison's gaps, each with its reason.
    pub struct ExplainedOf { reasons: ReasonsKey }
    value: Explained,
    bytes: |explained| explained.bytes();

    /// The number of a comparison's gaps in each category.
    pub struct CategoriesOf { reasons: ReasonsKey }
    value: BTreeMap<String, u32>,
    bytes: |categories| categories.len() * 100;

    /// A comparison's gaps grouped by reason, and what looks wrong with its tests' names.
    pub struct AnalysisOf { reasons: ReasonsKey }
    value: Analysis,
    bytes: |analysis| {
        let items = analysis.reasons.len() + analysis.suspects.len() + analysis.collisions.len();
        items * 1000
    };

    /// The tags that a comparison's gaps have in common.
    pub struct PatternsOf { reasons: ReasonsKey }
    value: Vec<Pattern>,
    bytes: |patterns| patterns.len() * 100;

    /// The support matrix that a request asks for.
    pub struct SupportOf {
        version: CacheVersion,
        release: TextHash,
        by: TextHash,
        columns: TextHash,
        platforms: Vec<Platform>,
        series: TextHash,
        query: TextHash,
        sort: Option<SupportSort>,
    }
    value: SupportMatrix,
    bytes: |matrix| matrix.table.bytes();

    /// Which tests each tag of the rules applies to.
    pub struct TagUsesOf { version: CacheVersion }
    value: Vec<TagUse>,
    bytes: |uses| uses.len() * 2000;

    /// What each rule applies to.
    pub struct RuleUsesOf { version: CacheVersion }
    value: Vec<RuleUse>,
    bytes: |uses| uses.len() * 500;

    /// What in the ledger needs somebody to act.
    pub struct AttentionOf { version: CacheVersion }
    value: Vec<Attention>,
    bytes: |items| items.len() * 400;

    /// A series' recent regressions that are still open.
    pub struct RegressionsOf {
        reasons: ReasonsKey,
        /// The `history` of the series' latest complete point.
        comparisons: Hash,
    }
    value: Vec<Regressions>,
    bytes: |steps| steps.len() * 5000;

    /// A release's frozen document.
    pub struct ReleaseOf { id: i32 }
    value: FrozenRelease,
    bytes: |release| release.gap_count() * 500 + 100_000;

    /// The tests that differ between two releases.
    pub struct ReleaseMovesOf {
        from: String,
        to: String,
        platform: Platform,
        series: Option<String>,
    }
    value: Moves,
    bytes: |moves| moves.bytes();
}

/// What an entry takes besides its value: its key, and moka's bookkeeping.
const ENTRY_OVERHEAD_BYTES: usize = 300;

/// One cache for all projects, bounded in bytes.
pub struct Cache(moka::future::Cache<(ProjectId, Key), Entry>);

impl Cache {
    pub fn new(bytes: u64) -> Self {
        let cache = moka::future::Cache::builder()
            .max_capacity(bytes)
            .weigher(|_key, entry| weight(entry))
            .eviction_policy(EvictionPolicy::lru())
            .build();
        Self(cache)
    }

    /// Returns the key's value, and runs `make` if it has none. Callers that ask for one key at
    /// once share that work.
    pub fn get<'a, K: CacheKey + 'a>(
        &'a self,
        project: ProjectId,
        key: K,
        make: impl Future<Output = Result<K::Value>> + Send + 'a,
    ) -> BoxFuture<'a, Result<Arc<K::Value>>> {
        // Boxed at once, since futures that nest by value outgrow the stack.
        let make_entry = make.map_ok(K::into_entry).boxed();
        let lookup = async move {
            let key = (project, key.into_key());
            let value = self.get_or_make(key, make_entry).await?;
            K::unwrap_value(value)
                .ok_or_else(|| Error::internal("a cached value is of another kind"))
        };
        lookup.boxed()
    }

    /// The part of [`Self::get`] that is not generic, so that moka's code is compiled once.
    async fn get_or_make(
        &self,
        key: (ProjectId, Key),
        make: BoxFuture<'_, Result<Entry>>,
    ) -> Result<Value> {
        let found = self.0.entry(key).or_try_insert_with(make).await;
        let found = found.map_err(Arc::unwrap_or_clone)?;
        if found.is_fresh() {
            // Values are large, so evict now and not at moka's next housekeeping.
            self.0.run_pending_tasks().await;
        }
        Ok(found.into_value().value)
    }

    /// Like [`Self::get`], but a value that has to be made is cached only if `keep` is true.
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

        // Boxed at once, as in `get`.
        let make = make.boxed();
        let lookup = async move {
            match self.peek(project, key).await {
                Some(value) => Ok(value),
                None => make.await.map(Arc::new),
            }
        };
        lookup.boxed()
    }

    /// Returns the key's value if it is cached.
    pub async fn peek<K: CacheKey>(&self, project: ProjectId, key: K) -> Option<Arc<K::Value>> {
        let entry = self.0.get(&(project, key.into_key())).await?;
        K::unwrap_value(entry.value)
    }
}

fn weight(entry: &Entry) -> u32 {
    u32::try_from(entry.bytes + ENTRY_OVERHEAD_BYTES).unwrap_or(u32::MAX)
}

/// What a server keeps of one project from revision to revision. It is never evicted.
#[derive(Default)]
pub struct ProjectCache {
    /// The tests' names as they are stored. Whoever holds `growing` replaces it whole.
    pub catalog: Mutex<Catalog>,
    pub growing: tokio::sync::Mutex<()>,
    /// The latest renamed catalog, after the key of its renames.
    pub renamed_catalog: Mutex<Option<(Arc<str>, Arc<RenamedCatalog>)>>,
    /// The tags of the latest catalog under the latest rules.
    pub tags: Mutex<Option<Arc<Tags>>>,
    pub scores: ScoreIndex,
}
