//! How long a reader waits for what needs all of history.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// Points of a trend say that they are pending, so they are not worth a long wait.
pub const FOR_POINTS: Duration = Duration::from_millis(1500);
pub const FOR_AGES: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    /// Pages, badges and the gate score only the newest runs, and take the rest as far as it is ready.
    No,
    /// A server that fills its caches reads all of history, but leaves its scoring to the queue.
    WithoutScoring,
    Briefly,
    /// For answers that cannot say that something is pending.
    Forever,
}

/// One for each request.
pub struct Patience {
    pub wait: Wait,
    began: Instant,
    gave_up: AtomicBool,
}

impl Patience {
    pub fn new(wait: Wait) -> Self {
        Self {
            wait,
            began: Instant::now(),
            gave_up: AtomicBool::new(false),
        }
    }

    pub fn allows_scoring(&self, longest: Duration) -> bool {
        self.wait == Wait::Forever || self.wait == Wait::Briefly && self.began.elapsed() < longest
    }

    pub fn give_up(&self) {
        self.gave_up.store(true, Ordering::Relaxed);
    }

    pub fn gave_up(&self) -> bool {
        self.gave_up.load(Ordering::Relaxed)
    }
}
