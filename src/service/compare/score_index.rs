//! A server's copy of the small column of `comparisons`: the scores, without their breakdown.
//!
//! A trend needs the scores of thousands of runs after every write, so these are never evicted.
//! Only [`super::scores`] reads and writes them.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::parity::compare::key::PairKey;
use crate::parity::{Pairing, RunId, Scores};

/// The latest scores that this server has seen of each of a project's comparisons.
#[derive(Default)]
pub struct ScoreIndex {
    entries: Mutex<HashMap<RunIds, Entry>>,
}

#[derive(PartialEq, Eq, Hash)]
struct RunIds {
    baseline: RunId,
    target: RunId,
}

struct Entry {
    computed_under: PairKey,
    scores: Arc<Scores>,
    /// It was read after a run was pruned, so the database's row can no longer change.
    is_final: bool,
}

impl RunIds {
    fn of(pairing: &Pairing) -> Self {
        Self {
            baseline: pairing.baseline.id,
            target: pairing.target.id,
        }
    }
}

impl ScoreIndex {
    /// Returns the scores that were computed under this key.
    pub(super) fn get(&self, pairing: &Pairing, key: &PairKey) -> Option<Arc<Scores>> {
        let entries = self.entries.lock();
        let entry = entries.get(&RunIds::of(pairing))?;
        if entry.computed_under != *key {
            return None;
        }
        Some(Arc::clone(&entry.scores))
    }

    /// Returns the final scores of a pruned pair, after the key that they were computed under.
    pub(super) fn get_final(&self, pairing: &Pairing) -> Option<(PairKey, Arc<Scores>)> {
        let entries = self.entries.lock();
        let entry = entries.get(&RunIds::of(pairing))?;
        if !entry.is_final {
            return None;
        }
        Some((entry.computed_under.clone(), Arc::clone(&entry.scores)))
    }

    pub(super) fn insert(&self, pairing: &Pairing, computed_under: PairKey, scores: Arc<Scores>) {
        let entry = Entry {
            computed_under,
            scores,
            is_final: pairing.has_pruned_side(),
        };
        self.entries.lock().insert(RunIds::of(pairing), entry);
    }
}
