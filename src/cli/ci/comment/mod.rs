//! Keeps the gate's comment on a pull request up to date.
//!
//! Neither GitHub nor GitLab can edit a comment on the condition that it has not changed, so jobs
//! that end together overwrite each other. Each job therefore remembers the newest version of every
//! section that it has seen, and writes them all. It then waits until any edit that was based on
//! an earlier read has arrived, and starts over unless the comment still has those sections.

mod sections;

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use backon::{BackoffBuilder, ExponentialBuilder};

use self::sections::Sections;
use super::forge::{Failure, Forge};
use crate::parity::stable_hash;
use crate::report::gate::Gate;

/// How long a job goes on trying.
const TIME_LIMIT: Duration = Duration::from_mins(5);

/// The least time that a job allows for other jobs' edits to arrive.
const MIN_SETTLE_TIME: Duration = Duration::from_secs(3);
/// On a slow forge, it allows this many times as long as its own slowest read and edit took.
const SETTLE_ROUNDS: u32 = 2;

/// The pauses after failures in a row.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(1))
    .with_max_times(5);

/// What one look at the comment led to.
enum Round {
    Wrote,
    UpToDate,
}

/// One job's work on the comment.
struct Update<'a> {
    forge: &'a Forge,
    /// The text that the project's comment begins with.
    marker: String,
    /// This job's sections, until its first read shows which versions they replace.
    own: Option<Sections>,
    /// What the comment should have.
    newest: Sections,
    has_just_added: bool,
}

/// Puts the verdict into the project's comment, which is added if there is none yet.
///
/// `selection` has the flags that narrowed the runs to judge. Jobs that differ in it have separate
/// sections.
pub fn publish(forge: &Forge, project: &str, selection: &str, gate: &Gate) -> Result<()> {
    let project_hash = stable_hash(project.to_lowercase().as_bytes());
    let mut update = Update {
        forge,
        marker: format!("<!-- onpar gate {project_hash:x} -->"),
        own: Some(Sections::of(gate, selection)),
        newest: Sections::default(),
        has_just_added: false,
    };

    let deadline = Instant::now() + TIME_LIMIT;
    let mut backoff = BACKOFF.build();
    let mut slowest_round = Duration::ZERO;
    while Instant::now() < deadline {
        let start = Instant::now();
        let outcome = update.read_and_write();
        slowest_round = slowest_round.max(start.elapsed());

        let mut pause = MIN_SETTLE_TIME.max(slowest_round * SETTLE_ROUNDS);
        match outcome {
            Ok(Round::UpToDate) => return Ok(()),
            Ok(Round::Wrote) => backoff = BACKOFF.build(),
            // A failed write is never sent again as it is. It may have taken effect, and other
            // jobs may have written since.
            Err(error) => pause = pause.max(pause_after(error, backoff.next(), deadline)?),
        }
        // The random part keeps jobs that collided from colliding again.
        std::thread::sleep(pause + Duration::from_secs(1).mul_f64(rand::random()));
    }
    bail!("other jobs keep changing the comment")
}

/// Returns how long to wait before the next attempt, or the error if there is to be none.
fn pause_after(
    error: anyhow::Error,
    backoff: Option<Duration>,
    deadline: Instant,
) -> Result<Duration> {
    let pause = match (error.downcast_ref::<Failure>(), backoff) {
        (Some(Failure::RateLimit { wait, .. }), Some(backoff)) => backoff.max(*wait),
        (Some(Failure::Outage(_)), Some(backoff)) => backoff,
        _ => return Err(error),
    };
    if pause > deadline.saturating_duration_since(Instant::now()) {
        return Err(error);
    }

    eprintln!("{error}; trying again");
    Ok(pause)
}

impl Update<'_> {
    /// Reads the project's comments, and writes the oldest one unless it has the newest sections.
    fn read_and_write(&mut self) -> Result<Round> {
        let comments = self.forge.own_comments(&self.marker)?;
        for comment in &comments {
            self.newest.keep_newer(Sections::parse(&comment.body));
        }
        if let Some(own) = self.own.take() {
            self.newest.replace(own);
        }
        let body = self.newest.render(&self.marker);

        let Some((oldest, duplicates)) = comments.split_first() else {
            if self.has_just_added {
                bail!("the new comment cannot be found again, so it will not be kept up to date");
            }
            self.forge.add(&body)?;
            self.has_just_added = true;
            return Ok(Round::Wrote);
        };
        self.has_just_added = false;

        if !Sections::parse(&oldest.body).has_same_versions(&self.newest) {
            self.forge.edit(oldest.id, &body)?;
            return Ok(Round::Wrote);
        }

        // Jobs that found no comment at the same moment have each added one.
        for duplicate in duplicates {
            self.forge.delete(duplicate.id)?;
        }
        Ok(Round::UpToDate)
    }
}
