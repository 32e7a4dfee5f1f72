//! What a request does when it needs work that the background has not done yet.
//!
//! `docs/design/scores.md` explains the two modes and the budget.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashSet;
use parking_lot::Mutex;

use crate::parity::{Pairing, Run, RunId};

/// What it costs to read a run of any size, counted in tests. It stands for the queries.
const COST_OF_A_RUN: u64 = 5_000;

/// Whether a request may answer with `pending`.
#[derive(Clone, Copy)]
pub enum Wait {
    /// Does all the missing work, so the answer is always whole.
    Forever,
    /// Does missing work on runs with this many tests in all, and answers with `pending` if there
    /// is more.
    UpTo { tests: u64 },
}

impl Wait {
    /// For pages, badges and the gate, which must always be quick.
    pub const FOR_PAGE: Self = Self::UpTo { tests: 600_000 };
    /// For the API and the trend page, where a whole answer is worth a few seconds.
    pub const FOR_API: Self = Self::UpTo { tests: 30_000_000 };
}

/// Returns the runs that work on a comparison reads.
pub fn both_runs(pairing: &Pairing) -> impl Iterator<Item = &Arc<Run>> {
    [&pairing.baseline, &pairing.target].into_iter()
}

/// Counts the missing work that one request takes on.
pub(super) struct Budget {
    wait: Wait,
    /// When the request began.
    pub began: Instant,
    spent: Mutex<Spent>,
}

#[derive(Default)]
struct Spent {
    /// A request pays for each run once, however much it derives from it.
    runs: HashSet<RunId>,
    tests: u64,
    is_exceeded: bool,
}

impl Budget {
    pub fn new(wait: Wait) -> Self {
        Self {
            wait,
            began: Instant::now(),
            spent: Mutex::default(),
        }
    }

    /// Pays for work on all of these runs, or returns false if they cost too much.
    ///
    /// After one refusal the answer is pending anyway, so every later call is refused too.
    pub fn try_spend<'a>(&self, runs: impl Iterator<Item = &'a Arc<Run>>) -> bool {
        let Wait::UpTo { tests: limit } = self.wait else {
            return true;
        };
        let mut spent = self.spent.lock();
        if spent.is_exceeded {
            return false;
        }

        for run in runs {
            if spent.runs.insert(run.id) {
                spent.tests += u64::from(run.summary.counts().tests()) + COST_OF_A_RUN;
            }
            if spent.tests > limit {
                spent.is_exceeded = true;
                return false;
            }
        }
        true
    }

    /// Returns true if some work was refused.
    pub fn is_exceeded(&self) -> bool {
        self.spent.lock().is_exceeded
    }
}
