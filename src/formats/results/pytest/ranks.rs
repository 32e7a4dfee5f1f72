//! A log that several processes share, with a tag such as `[1]<stdout>:` before each line.
//!
//! Each process, called a rank, runs the same tests in a session of its own. A failure on any
//! rank counts.

use std::collections::BTreeMap;
use std::mem::swap;

use regex::regex;

use super::log::PytestLog;
use crate::formats::results::{Cases, Format, LogReader, Result};

struct RankedLog {
    /// Follows the lines that have no tag, and holds the results of all ranks.
    untagged: PytestLog,
    ranks: BTreeMap<u32, Rank>,
    last_line_was_tagged: bool,
}

struct Rank {
    log: PytestLog,
    /// The index of the session that its tests go into.
    session: u32,
    /// Ranks run side by side, so only the time of one of them counts.
    gives_time: bool,
}

pub fn reader(cases: Cases) -> Box<dyn LogReader> {
    Box::new(RankedLog {
        untagged: PytestLog::new(cases),
        ranks: BTreeMap::new(),
        last_line_was_tagged: false,
    })
}

impl LogReader for RankedLog {
    fn is_recognised(&self) -> bool {
        self.untagged.is_recognised() || !self.ranks.is_empty()
    }

    fn owns_output(&self) -> bool {
        !self.last_line_was_tagged && self.untagged.owns_output()
    }

    fn line(&mut self, line: &str) -> Result {
        self.last_line_was_tagged = false;
        let may_start_session = line.ends_with('=');
        if self.ranks.is_empty() && !may_start_session {
            return self.untagged.line(line);
        }
        let Some((number, rest)) = split_tag(line) else {
            return self.untagged.line(line);
        };

        let is_new_rank = !self.ranks.contains_key(&number)
            && rest.contains("= test session starts =")
            && !self.untagged.is_in_session();
        if is_new_rank {
            self.add_rank(number)?;
        }
        let Some(rank) = self.ranks.get_mut(&number) else {
            return self.untagged.line(line);
        };
        self.last_line_was_tagged = true;
        rank.run(number, &mut self.untagged, |log| log.line(rest))
    }

    fn finish(mut self: Box<Self>, _unread: &[Format]) -> Result<Cases> {
        for (&number, rank) in &mut self.ranks {
            rank.run(number, &mut self.untagged, PytestLog::end_of_file)?;
        }
        self.untagged.end_of_file()?;
        Ok(self.untagged.tests.cases)
    }
}

impl RankedLog {
    fn add_rank(&mut self, number: u32) -> Result {
        let tests = &mut self.untagged.tests;
        tests.cases.charge_text(size_of::<Rank>())?;
        let rank = Rank {
            log: PytestLog::default(),
            session: tests.cases.session,
            gives_time: self.ranks.is_empty(),
        };
        self.ranks.insert(number, rank);
        tests.end_session()
    }
}

impl Rank {
    /// Lends the results that `holder` has to this rank's log, for one step.
    fn run(
        &mut self,
        number: u32,
        holder: &mut PytestLog,
        step: impl FnOnce(&mut PytestLog) -> Result,
    ) -> Result {
        let cases = &mut holder.tests.cases;
        let elapsed_before = cases.elapsed_millis;
        swap(&mut cases.session, &mut self.session);
        // The piece 0 means "unknown".
        cases.work.piece = number + 1;

        swap(&mut holder.tests, &mut self.log.tests);
        let result = step(&mut self.log);
        swap(&mut holder.tests, &mut self.log.tests);

        let cases = &mut holder.tests.cases;
        cases.work.piece = 0;
        swap(&mut cases.session, &mut self.session);
        if !self.gives_time {
            cases.elapsed_millis = elapsed_before;
        }
        result
    }
}

/// Returns the rank's number and the rest of the line.
fn split_tag(line: &str) -> Option<(u32, &str)> {
    let tag = regex!(
        r"(?x) ^(?:
            \[(?:\d+,)?(\d{1,6})\]<std(?:out|err)>:\ ?   # horovodrun, mpirun --tag-output
            | \[(?:rank|default)(\d{1,6})\]:             # torchrun --tee
            | \[(\d{1,6})\](?:\ |$)                      # mpiexec -l
            | \ *(\d{1,6}):(?:\ |$)                      # srun -l
        )"
    );
    let found = tag.captures(line)?;
    let number = found.iter().skip(1).flatten().next()?;
    Some((number.as_str().parse().ok()?, &line[found[0].len()..]))
}
