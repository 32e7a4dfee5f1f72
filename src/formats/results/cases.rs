//! What a reader found in one file, before the collector gives its tests their identity.

use std::mem::take;
use std::ops::Range;

use foldhash::HashMap;

use super::{FileError, Format, Result};
use crate::formats::limits::Budget;
use crate::formats::text;
use crate::parity::ingest::merging::Work;
use crate::parity::{Cause, MessageKey, Messages, Outcome, Span, Status};

// Gaps are grouped by their messages, so every reader says these alike.
pub const FAILED_TO_BUILD: &str = "Failed to build";
pub const PROCESS_DIED: &str = "The process died during this test";

/// The budget is shared between threads, so it is charged in batches.
const BATCH: usize = 256;

/// A test's module and class, as its file gives them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Parent {
    pub module: String,
    pub class: String,
    /// The `classname` that the two were split from, if they were.
    pub written: String,
    /// The file names the suite outright, so neither its path nor the uploader changes it.
    pub is_fixed: bool,
    pub is_googletest: bool,
    /// A checksum of the path of the tests' source file. Zero if the report names none.
    pub source_file: u32,
}

impl Parent {
    pub fn new(module: &str, class: &str) -> Self {
        let class = text::name(class).into_owned();
        Self {
            module: text::name(module).into_owned(),
            written: class.clone(),
            class,
            ..Self::default()
        }
    }

    pub fn fixed(suite: &str, class: &str) -> Self {
        Self {
            is_fixed: true,
            ..Self::new(suite, class)
        }
    }
}

/// One entry, as a reader hands it over.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub status: Status,
    pub cause: Option<Cause>,
    pub millis: u64,
    pub message: String,
    pub detail: String,
    /// An earlier try failed.
    pub retried: bool,
    pub in_teardown: bool,
    pub stand_in: bool,
}

impl Verdict {
    pub fn new(status: Status, cause: Option<Cause>, message: impl Into<String>) -> Self {
        Self {
            status,
            cause,
            message: message.into(),
            ..Self::default()
        }
    }

    pub fn passed() -> Self {
        Self {
            status: Status::Passed,
            ..Self::default()
        }
    }
}

#[derive(Clone)]
pub struct Case {
    pub parent: usize,
    name: Range<usize>,
    pub outcome: Outcome,
    pub in_teardown: bool,
    pub origin: u32,
    pub session: u32,
    pub work: Work,
}

/// One invocation of a runner, or one suite of it.
#[derive(Clone, Copy, Default)]
pub struct Session {
    /// A checksum of its name.
    pub name: u32,
    pub span: Option<Span>,
    pub repeats: Repeats,
}

/// What entries of one name in one session are.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Repeats {
    #[default]
    Tries,
    /// pytest writes a failed try as an empty entry, so having been tried again is the only sign.
    TriesShownAsPasses,
    Unexplained,
}

/// A report that names all the tests of a run.
#[derive(Clone, Debug, PartialEq)]
pub enum FullReport {
    /// Of pytest or lit, with this many tests that the file does not name. The time tells two copies of one session.
    Tests {
        at_least: u64,
        millis: Option<u64>,
    },
    /// Of a program that ran this many tests, some of them in this class.
    Googletest {
        tests: u64,
        class: Option<String>,
    },
    Bazel {
        targets: u64,
    },
    /// The same for a build that stopped early, whose tree may be filled by earlier builds.
    BazelEvents {
        targets: u64,
    },
    Deqp,
}

/// A [`crate::parity::SuiteFact`] whose suite is not known yet.
pub struct Fact {
    pub parent: usize,
    pub is_class_only: bool,
    pub cause: Cause,
    pub message: String,
}

#[derive(Default)]
pub struct Cases {
    pub format: Format,
    pub parents: Vec<Parent>,
    pub cases: Vec<Case>,
    /// By index of case.
    pub details: HashMap<usize, String>,
    pub messages: Messages,
    pub facts: Vec<Fact>,
    pub elapsed_millis: Option<u64>,
    /// Why the file, though readable, does not hold its whole run.
    pub incomplete: Option<String>,
    /// The same, unless this report lies beside the file.
    pub needed: Vec<(FullReport, String)>,
    pub warnings: Vec<String>,
    /// The Bazel target that the file says it is from.
    pub target: Option<String>,
    /// Stored with each entry added next. Entries with the same name are retries only if their origin is equal.
    pub origin: u32,
    /// Never empty. The entries added next belong to the one at `session`.
    pub sessions: Vec<Session>,
    pub session: u32,
    /// Stored with each entry added next. Unlike `origin`, it means the same in every file.
    pub work: Work,
    /// By origin, the CTest tests whose googletest cases were read too. True if the cases explain the test's result.
    pub programs: HashMap<u32, bool>,
    /// The Bazel targets that were left out of the build, and have no entry.
    pub skipped_targets: Vec<String>,
    has_discarded: bool,
    names: String,
    parent_ids: HashMap<Parent, usize>,
    /// Thousands of skips share a reason, which is cleaned and hashed once.
    message_keys: HashMap<String, MessageKey>,
    budget: Budget,
    /// Not yet charged to the budget.
    uncharged_tests: usize,
    uncharged_bytes: usize,
}

impl Cases {
    pub fn new(format: Format, budget: &Budget) -> Self {
        Self {
            format,
            sessions: vec![Session::default()],
            budget: budget.clone(),
            ..Self::default()
        }
    }

    #[inline]
    pub fn name(&self, case: &Case) -> &str {
        &self.names[case.name.clone()]
    }

    /// False if no entry's name holds the text.
    pub fn may_have_in_a_name(&self, text: &str) -> bool {
        memchr::memmem::find(self.names.as_bytes(), text.as_bytes()).is_some()
    }

    pub fn parent(&mut self, parent: Parent) -> usize {
        self.parent_ids.get(&parent).copied().unwrap_or_else(|| {
            self.parent_ids.insert(parent.clone(), self.parents.len());
            self.new_parent(parent)
        })
    }

    /// Faster than [`Self::parent`] where nearly every entry has a parent of its own.
    pub fn new_parent(&mut self, parent: Parent) -> usize {
        self.uncharged_bytes += 2
            * (size_of::<Parent>()
                + parent.module.len()
                + parent.class.len()
                + parent.written.len());
        self.parents.push(parent);
        self.parents.len() - 1
    }

    pub fn add(&mut self, parent: usize, name: &str, verdict: Verdict) -> Result {
        let Verdict {
            status,
            cause,
            stand_in,
            in_teardown,
            ..
        } = verdict;
        let start = self.names.len();
        self.names.push_str(&text::name(name));
        if self.names.len() == start {
            return Err(FileError::Invalid("has a test without a name".into()));
        }
        if status.is_failure() && !verdict.detail.is_empty() {
            let detail = text::detail(&verdict.detail);
            if !detail.is_empty() && self.budget.spend_detail(detail.len()) {
                self.details.insert(self.cases.len(), detail);
            }
        }
        let message = self.message_key(verdict.message);
        let millis = u32::try_from(verdict.millis).unwrap_or_default();
        let saw_failure = verdict.retried || status.is_failure();
        let outcome = Outcome {
            status,
            cause,
            saw_failure,
            stand_in,
            millis,
            message,
        };
        let Self {
            origin,
            session,
            work,
            ..
        } = *self;
        self.cases.push(Case {
            parent,
            name: start..self.names.len(),
            outcome,
            in_teardown,
            origin,
            session,
            work,
        });
        self.uncharged_tests += 1;
        self.uncharged_bytes += self.names.len() - start;
        if self.uncharged_tests >= BATCH {
            self.charge_budget()
        } else {
            Ok(())
        }
    }

    /// Puts the entry that was added last in the place of an earlier one.
    pub fn replace_with_last(&mut self, earlier: usize) {
        self.cases.swap_remove(earlier);
        self.details.remove(&earlier);
        if let Some(detail) = self.details.remove(&self.cases.len()) {
            self.details.insert(earlier, detail);
        }
    }

    /// The entries added next belong to it.
    pub fn begin_session(&mut self, session: Session) {
        self.uncharged_bytes += size_of::<Session>();
        self.session = self.sessions.len() as u32;
        self.sessions.push(session);
    }

    /// Records why the other tests of the parent's suite, or only of its class, may be absent.
    pub fn add_fact(&mut self, parent: usize, is_class_only: bool, cause: Cause, message: &str) {
        let message = text::message(message);
        self.uncharged_bytes += size_of::<Fact>() + message.len();
        self.facts.push(Fact {
            parent,
            is_class_only,
            cause,
            message,
        });
    }

    /// The file is incomplete for this reason, unless the report lies beside it.
    pub fn needs(&mut self, report: FullReport, problem: &str) -> Result {
        self.needed.push((report, problem.to_owned()));
        self.charge_text(problem.len())
    }

    /// Takes an entry back. Indices hold until [`Self::compact`].
    pub fn discard(&mut self, entry: usize) {
        self.cases[entry].outcome = Outcome::default();
        self.has_discarded = true;
    }

    /// Takes back all that was read from the output of googletest programs.
    pub fn discard_googletest(&mut self) {
        for entry in 0..self.cases.len() {
            if self.parents[self.cases[entry].parent].is_googletest {
                self.discard(entry);
            }
        }
        self.facts
            .retain(|fact| !self.parents[fact.parent].is_googletest);
        self.needed
            .retain(|(report, _)| !matches!(report, FullReport::Googletest { .. }));
    }

    /// Leaves one of these entries for each test: its first failure, else its first pass, else its first skip.
    pub fn keep_worst(&mut self, entries: impl ExactSizeIterator<Item = usize>) {
        let rank = |entry: usize| {
            let outcome = self.cases[entry].outcome;
            (
                outcome.status.is_failure(),
                outcome.passed(),
                outcome.is_present(),
            )
        };
        let mut kept = HashMap::with_capacity_and_hasher(entries.len(), Default::default());
        let mut others = Vec::new();
        for entry in entries {
            let case = &self.cases[entry];
            let worst = kept
                .entry((case.parent as u32, case.origin, self.name(case)))
                .or_insert(entry);
            if *worst != entry {
                others.push(if rank(entry) > rank(*worst) {
                    std::mem::replace(worst, entry)
                } else {
                    entry
                });
            }
        }
        others.into_iter().for_each(|entry| self.discard(entry));
    }

    /// Removes the discarded entries, and puts CTest's in the order of their numbers, which `-j` does not change.
    pub fn compact(&mut self) {
        let is_sorted =
            self.format != Format::CtestLog || self.cases.is_sorted_by_key(|case| case.work.number);
        if !take(&mut self.has_discarded) && is_sorted {
            return;
        }
        let mut order = Vec::from_iter(
            (0..self.cases.len()).filter(|&entry| self.cases[entry].outcome.is_present()),
        );
        order.sort_by_key(|&entry| self.cases[entry].work.number);
        let mut details = take(&mut self.details);
        let failures = order
            .iter()
            .enumerate()
            .filter(|(_, old)| self.cases[**old].outcome.status.is_failure());
        self.details = failures
            .filter_map(|(new, old)| Some((new, details.remove(old)?)))
            .collect();
        self.cases = order
            .into_iter()
            .map(|entry| self.cases[entry].clone())
            .collect();
    }

    pub fn leave_unnamed(&mut self, tests: u64, millis: Option<u64>, problem: String) {
        self.uncharged_bytes += 100 + problem.len();
        self.needed.push((
            FullReport::Tests {
                at_least: tests.max(1),
                millis,
            },
            problem,
        ));
    }

    pub fn warn(&mut self, warning: &str) {
        let warning = text::message(warning);
        if self.warnings.len() < 5 && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// An unknown status is never a pass.
    pub fn unknown_status(&mut self, word: &str) -> Verdict {
        self.warn(&format!(
            "the status `{word}` is unknown, and counts as an error"
        ));
        Verdict::new(Status::Error, None, format!("Unknown status `{word}`"))
    }

    /// Charges the budget for text that a reader keeps in memory.
    pub fn charge_text(&mut self, bytes: usize) -> Result {
        self.uncharged_bytes += bytes + 100;
        if self.uncharged_bytes >= BATCH << 10 {
            self.charge_budget()
        } else {
            Ok(())
        }
    }

    pub fn charge_budget(&mut self) -> Result {
        Ok(self.budget.spend_results(
            take(&mut self.uncharged_tests),
            take(&mut self.uncharged_bytes),
        )?)
    }

    fn message_key(&mut self, raw: String) -> MessageKey {
        if raw.is_empty() {
            return MessageKey::NONE;
        }
        self.message_keys.get(&raw).copied().unwrap_or_else(|| {
            let message = text::message(&raw);
            self.uncharged_bytes += message.len();
            let key = self.messages.add(&message);
            if raw.len() < 1000 && self.message_keys.len() < 1000 {
                self.message_keys.insert(raw, key);
            }
            key
        })
    }
}
