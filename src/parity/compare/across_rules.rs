//! Finds what moved between two comparisons that each have their own rules, as two releases do.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::movement::{self, Moved};
use crate::parity::{
    Inclusion, Pair, RenamedCatalog, RenamedId, RenamedResults, Results, Role, Row, StoredId,
    TestId, share,
};

/// The estimated memory of one test's entry in a catalog.
const BYTES_PER_NAME: usize = 100;

/// Parity over only the tests that count and pass on the baseline in both comparisons.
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
        for row_after in after.rows().filter(counts_toward_parity) {
            if let Some(row_before) = before.row(row_after.test).filter(counts_toward_parity) {
                sums.tests += 1;
                sums.passed_before += u32::from(row_before.target.passed());
                sums.passed_after += u32::from(row_after.target.passed());
            }
        }
        sums
    }

    /// Returns the parity before and the parity after.
    pub fn parities(&self) -> [Option<f64>; 2] {
        [
            share(self.passed_before, self.tests),
            share(self.passed_after, self.tests),
        ]
    }

    /// Returns the change in parity, in percentage points.
    pub fn change(&self) -> Option<f64> {
        let [before, after] = self.parities();
        Some(after? - before?)
    }
}

fn counts_toward_parity(row: &Row) -> bool {
    row.is_counted() && row.baseline.passed()
}

/// The tests that moved, with the catalog that their ids belong to.
pub struct Moves {
    pub moves: Vec<Moved>,
    pub like_for_like: LikeForLike,
    pub catalog: Arc<RenamedCatalog>,
}

impl Moves {
    /// `stored` has the baseline's and the target's results of `before`, without any renames.
    pub fn between(before: &Pair, stored: &[Results; 2], after: &Pair) -> Self {
        let before = Translator { before, after }.translate_pair(stored);
        Self {
            moves: movement::between(&before, after),
            like_for_like: LikeForLike::new(&before, after),
            catalog: Arc::clone(&after.catalog),
        }
    }

    /// Estimates the memory that this takes in a cache. A shared catalog is not counted.
    pub fn bytes(&self) -> usize {
        let mut bytes = self.moves.len() * size_of::<Moved>();
        if Arc::strong_count(&self.catalog) == 1 {
            bytes += self.catalog.names.len() * BYTES_PER_NAME;
        }
        bytes
    }
}

/// Gives the tests of the earlier pair the ids that they have in the later pair.
///
/// The later renames need not cover a spelling that has gone out of use, so such a test follows
/// the earlier renames.
struct Translator<'a> {
    before: &'a Pair,
    after: &'a Pair,
}

impl Translator<'_> {
    /// Returns the earlier pair with the later pair's ids.
    ///
    /// Each test keeps the exclusion that it had, since rules select by the names of their time.
    fn translate_pair(&self, [baseline, target]: &[Results; 2]) -> Pair {
        let mut inclusions = vec![Inclusion::Counted; self.after.names().len()];
        let new_target = self.translate_side(Role::Target, target, baseline, &mut inclusions);
        let new_baseline = self.translate_side(Role::Baseline, baseline, target, &mut inclusions);
        Pair::new(
            Arc::clone(&self.after.catalog),
            Arc::new(inclusions.into()),
            [new_baseline, new_target],
            self.before.partial,
        )
    }

    /// Renames one side's results, and records each test's earlier inclusion under its new id.
    fn translate_side(
        &self,
        role: Role,
        results: &Results,
        other_side: &Results,
        inclusions: &mut [Inclusion],
    ) -> RenamedResults {
        let taken: HashSet<_> = results
            .present()
            .map(|(test, _)| self.new_id(test))
            .collect();
        let other_side_ids: HashMap<_, _> = other_side
            .present()
            .map(|(test, _)| (self.old_id(test), self.new_id(test)))
            .collect();

        let stored_ids = self.after.catalog.stored.ids();
        let mut new_ids: Vec<_> = stored_ids.map(|test| self.new_id(test)).collect();
        for (test, _) in results.present() {
            let old_id = self.old_id(test);
            let new_id = &mut new_ids[test.index()];
            if !self.is_in_use(*new_id) {
                let partner = other_side_ids.get(&old_id).copied();
                if let Some(replacement) = self.replacement_id(role, old_id, partner, &taken) {
                    *new_id = replacement;
                }
            }
            let old_group = self.before.names().group_of(old_id);
            inclusions[new_id.index()] = self.before.excluded.inclusion_of(old_id, old_group);
        }

        let results = results.renamed(&new_ids);
        let facts = match role {
            Role::Baseline => Arc::clone(&self.before.baseline.facts),
            Role::Target => Arc::clone(&self.before.target.facts),
        };
        RenamedResults { results, facts }
    }

    /// Finds another id for a test whose new id the later pair does not use.
    ///
    /// `partner` is the new id of the test that it was compared with. `taken` has the new ids of
    /// the tests on its own side.
    fn replacement_id(
        &self,
        role: Role,
        old_id: RenamedId,
        partner: Option<RenamedId>,
        taken: &HashSet<RenamedId>,
    ) -> Option<RenamedId> {
        let partner = partner.filter(|id| !taken.contains(id));
        if partner.is_some_and(|id| self.is_in_use(id)) {
            return partner;
        }

        let old_name = self.before.catalog.test(old_id).into();
        if let Some(id) = self.after.names().find_test(&old_name)
            && !taken.contains(&id)
            && self.is_in_use(id)
        {
            return Some(id);
        }

        // The test was removed. The target takes the baseline's id, so that the two sides stay in
        // one row. In two rows, a test that passed on both would look like a gap that closed.
        match role {
            Role::Target => partner,
            Role::Baseline => None,
        }
    }

    fn old_id(&self, test: StoredId) -> RenamedId {
        self.before.catalog.renamed_id(test)
    }

    fn new_id(&self, test: StoredId) -> RenamedId {
        self.after.catalog.renamed_id(test)
    }

    fn is_in_use(&self, new_id: RenamedId) -> bool {
        self.after.row(new_id).is_some()
    }
}
