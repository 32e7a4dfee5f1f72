//! What moved between two comparisons that each have their own rules, as two releases do.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::movement::{self, Moved};
use crate::parity::{
    Inclusion, Pair, RenamedCatalog, RenamedId, RenamedResults, Results, Row, StoredId, TestId,
    share,
};

/// Parity over the tests that count, and pass on the baseline, both times.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LikeForLike {
    pub tests: u32,
    pub passed_before: u32,
    pub passed_after: u32,
}

impl LikeForLike {
    fn new(before: &Pair, after: &Pair) -> Self {
        let mut sums = Self {
            tests: 0,
            passed_before: 0,
            passed_after: 0,
        };
        let is_scored = |row: &Row| row.is_counted() && row.baseline.passed();
        for now in after.rows().filter(is_scored) {
            if let Some(then) = before.row(now.test).filter(is_scored) {
                sums.tests += 1;
                sums.passed_before += u32::from(then.target.passed());
                sums.passed_after += u32::from(now.target.passed());
            }
        }
        sums
    }

    /// Before and after.
    pub fn parities(&self) -> [Option<f64>; 2] {
        [self.passed_before, self.passed_after].map(|passed| share(passed, self.tests))
    }

    /// In points of parity.
    pub fn change(&self) -> Option<f64> {
        let [before, after] = self.parities();
        Some(after? - before?)
    }
}

/// Moves with the catalog that their ids belong to.
pub struct Moves {
    pub moves: Vec<Moved>,
    pub like_for_like: LikeForLike,
    pub catalog: Arc<RenamedCatalog>,
}

impl Moves {
    /// `stored` are the results of `before`, as they were uploaded.
    pub fn between(before: &Pair, stored: &[Results; 2], after: &Pair) -> Self {
        let before = under_names_of(after, before, stored);
        Self {
            moves: movement::between(&before, after),
            like_for_like: LikeForLike::new(&before, after),
            catalog: Arc::clone(&after.catalog),
        }
    }

    /// A shared catalog is not counted.
    pub fn bytes(&self) -> usize {
        let own_names = if Arc::strong_count(&self.catalog) == 1 {
            self.catalog.names.len()
        } else {
            0
        };
        self.moves.len() * size_of::<Moved>() + own_names * 100
    }
}

const BASELINE: usize = 0;
const TARGET: usize = 1;

/// `before` under the renames of `after`. Those need not cover a spelling that has gone out of use, so such a test
/// follows the renames of `before`. Each test keeps its exclusion, since rules select by the names of their own time.
fn under_names_of(after: &Pair, before: &Pair, stored: &[Results; 2]) -> Pair {
    let old = |test: StoredId| before.catalog.renamed_id(test);
    let new = |test: StoredId| after.catalog.renamed_id(test);
    let is_in_use = |test: &RenamedId| after.row(*test).is_some();
    let mut inclusions = vec![Inclusion::Counted; after.names().len()];
    let mut rename = |side: usize, other_side: usize| {
        let results = &stored[side];
        let taken: HashSet<_> = results.present().map(|(test, _)| new(test)).collect();
        let partners: HashMap<_, _> = stored[other_side]
            .present()
            .map(|(test, _)| (old(test), new(test)))
            .collect();
        let other_name = |test: StoredId| {
            let partner = partners
                .get(&old(test))
                .copied()
                .filter(|id| !taken.contains(id));
            let as_it_was = after
                .names()
                .find_test(&before.catalog.test(old(test)).into());
            let in_use = partner
                .into_iter()
                .chain(as_it_was.filter(|id| !taken.contains(id)))
                .find(is_in_use);
            // The two sides of a test that was removed stay together, or it would look like a closed gap.
            in_use.or(partner.filter(|_| side == TARGET))
        };
        let mut ids: Vec<_> = after.catalog.stored.ids().map(new).collect();
        for (test, _) in results.present() {
            let id = &mut ids[test.index()];
            if !is_in_use(id) {
                *id = other_name(test).unwrap_or(*id);
            }
            inclusions[id.index()] = before
                .excluded
                .of(old(test), before.names().group_of(old(test)));
        }
        let (results, collisions) = results.renamed(&ids);
        let facts = Arc::clone(&[&before.baseline, &before.target][side].facts);
        RenamedResults {
            results,
            collisions,
            facts,
        }
    };
    let target = rename(TARGET, BASELINE);
    let baseline = rename(BASELINE, TARGET);
    Pair::new(
        Arc::clone(&after.catalog),
        Arc::new(inclusions.into()),
        [baseline, target],
        before.partial,
    )
}
