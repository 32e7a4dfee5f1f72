//! What a reader found in one file, before the collector gives its tests their identity.

use std::mem::take;
use std::ops::Range;

use foldhash::{HashMap, HashMapExt};

use super::{FileError, Format, Result, Verdict};
use crate::formats::limits::Budget;
use crate::formats::text;
use crate::parity::ingest::merging::Work;
use crate::parity::{Cause, MessageKey, Messages, Outcome, Span, Status};

// The budget is shared between threads, so it is charged in batches of these sizes.
const BATCH_TESTS: usize = 256;
const BATCH_BYTES: usize = 256 * 1024;

/// A rough cost of keeping a string, on top of its bytes.
const STRING_OVERHEAD_BYTES: usize = 100;
const MAX_WARNINGS: usize = 5;
const MAX_CACHED_MESSAGES: usize = 1000;
const MAX_CACHED_MESSAGE_BYTES: usize = 1000;

/// A test's module and class, as its file gives them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Parent {
    pub module: String,
    pub class: String,
    /// The `classname` that the module and the class were split from, or else the class.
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

    /// Returns a parent whose suite cannot be renamed. See [`Self::is_fixed`].
    pub fn fixed(suite: &str, class: &str) -> Self {
        Self {
            is_fixed: true,
            ..Self::new(suite, class)
        }
    }
}

/// One entry of a file. A test that was retried may have several.
#[derive(Clone)]
pub struct Case {
    /// An index in [`Cases::parents`].
    pub parent: usize,
    /// A range of [`Cases::names`].
    name: Range<usize>,
    pub outcome: Outcome,
    pub in_teardown: bool,
    /// See [`Cases::origin`].
    pub origin: u32,
    /// An index in [`Cases::sessions`].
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

/// What it means when one session has several entries of the same name.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Repeats {
    /// They are tries of one test.
    #[default]
    Tries,
    /// They are tries, but all but the last failed even if they look like passes. pytest writes
    /// a failed try as an empty entry.
    TriesShownAsPasses,
    /// The format does not say.
    Unexplained,
}

/// A report that names all the tests of a run, and so can make up for a file that does not.
#[derive(Clone, Debug, PartialEq)]
pub enum FullReport {
    /// A report of a Python runner or lit that has at least this many tests which the file does
    /// not name. The time identifies two copies of one session.
    Tests { at_least: u64, millis: Option<u64> },
    /// Another file that names all the tests of this one, and can be trusted with their results.
    SameTests,
    /// The report of another pytest session, in which tests ran.
    OtherSession,
    /// The report of a program that ran this many tests, some of them in this class.
    Googletest { tests: u64, class: Option<String> },
    /// The results of this many Bazel targets.
    Bazel { targets: u64 },
    /// The events of a build that stopped early. Its `bazel-testlogs` will not do, since earlier
    /// builds may have filled it.
    BazelEvents { targets: u64 },
    /// deqp-runner's `results.csv`.
    Deqp,
}

/// A [`crate::parity::SuiteFact`] whose suite is not known yet.
pub struct Fact {
    pub parent: usize,
    /// The fact is about the parent's class, not its whole suite.
    pub is_class_only: bool,
    pub cause: Cause,
    pub message: String,
}

/// The entries of one file, and all else that its reader learned.
#[derive(Default)]
pub struct Cases {
    pub format: Format,
    pub parents: Vec<Parent>,
    pub cases: Vec<Case>,
    /// The traces of failures, by index in `cases`.
    pub details: HashMap<usize, String>,
    pub messages: Messages,
    pub facts: Vec<Fact>,
    pub elapsed_millis: Option<u64>,
    /// Why the file, though readable, does not hold its whole run.
    pub incomplete: Option<String>,
    /// Reports that must come with the file, each with why the run is incomplete without it.
    pub needed: Vec<(FullReport, String)>,
    pub warnings: Vec<String>,
    /// The Bazel target that the file says it is from.
    pub target: Option<String>,
    /// Stored with each entry that is added from here on. Entries of the same name are retries
    /// only if their origin is equal.
    pub origin: u32,
    /// Never empty.
    pub sessions: Vec<Session>,
    /// The index of the session that new entries belong to.
    pub session: u32,
    /// Stored with each entry that is added from here on. Unlike `origin`, it means the same in
    /// every file.
    pub work: Work,
    /// The CTest tests whose googletest cases were read too, by origin. The value is true if the
    /// cases explain the test's result.
    pub programs: HashMap<u32, bool>,
    /// The Bazel targets that were left out of the build, and have no entry.
    pub skipped_targets: Vec<String>,
    /// Bazel counts targets that failed to build and that it does not name, and names all that ran.
    pub unnamed_targets_did_not_run: bool,
    has_discarded: bool,
    /// The names of all entries, joined, so that an entry needs no allocation of its own.
    names: String,
    parent_indices: HashMap<Parent, usize>,
    /// Thousands of skips share a reason, which is cleaned and hashed once.
    message_keys: HashMap<String, MessageKey>,
    budget: Budget,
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

    /// A quick test that returns false only if no entry's name holds the text.
    pub fn may_have_in_a_name(&self, text: &str) -> bool {
        memchr::memmem::find(self.names.as_bytes(), text.as_bytes()).is_some()
    }

    /// Returns the index of this parent, and adds the parent if it is new.
    pub fn parent(&mut self, parent: Parent) -> usize {
        if let Some(&index) = self.parent_indices.get(&parent) {
            return index;
        }
        let index = self.new_parent(parent.clone());
        self.parent_indices.insert(parent, index);
        index
    }

    /// Adds a parent without looking for an equal one, and returns its index. This is faster than
    /// [`Self::parent`] where nearly every entry has a parent of its own.
    pub fn new_parent(&mut self, parent: Parent) -> usize {
        let text_bytes = parent.module.len() + parent.class.len() + parent.written.len();
        // Most parents are kept twice: in the list, and as a key of `parent_indices`.
        self.uncharged_bytes += 2 * (size_of::<Parent>() + text_bytes);
        self.parents.push(parent);
        self.parents.len() - 1
    }

    /// Adds an entry. Fails if its name is empty, or if the upload is past a limit.
    pub fn add(&mut self, parent: usize, name: &str, verdict: Verdict) -> Result {
        let name = text::name(name);
        if name.is_empty() {
            return Err(FileError::Invalid("has a test without a name".into()));
        }
        let name_start = self.names.len();
        self.names.push_str(&name);

        let is_failure = verdict.status.is_failure();
        if is_failure && !verdict.detail.is_empty() {
            self.keep_detail_of_next_entry(&verdict.detail);
        }

        let outcome = Outcome {
            status: verdict.status,
            cause: verdict.cause,
            saw_failure: verdict.retried || is_failure,
            stand_in: verdict.stand_in,
            millis: u32::try_from(verdict.millis).unwrap_or_default(),
            message: self.message_key(verdict.message),
        };
        self.cases.push(Case {
            parent,
            name: name_start..self.names.len(),
            outcome,
            in_teardown: verdict.in_teardown,
            origin: self.origin,
            session: self.session,
            work: self.work,
        });

        self.uncharged_tests += 1;
        self.uncharged_bytes += name.len();
        if self.uncharged_tests >= BATCH_TESTS {
            self.charge_budget()?;
        }
        Ok(())
    }

    fn keep_detail_of_next_entry(&mut self, raw_detail: &str) {
        let detail = text::detail(raw_detail);
        if !detail.is_empty() && self.budget.spend_detail(detail.len()) {
            self.details.insert(self.cases.len(), detail);
        }
    }

    /// Cleans and stores a message, and returns its key.
    fn message_key(&mut self, raw: String) -> MessageKey {
        if raw.is_empty() {
            return MessageKey::NONE;
        }
        if let Some(&key) = self.message_keys.get(&raw) {
            return key;
        }

        let message = text::message(&raw);
        self.uncharged_bytes += message.len();
        let key = self.messages.add(&message);
        if raw.len() < MAX_CACHED_MESSAGE_BYTES && self.message_keys.len() < MAX_CACHED_MESSAGES {
            self.message_keys.insert(raw, key);
        }
        key
    }

    /// Moves the entry that was added last to the place of an earlier one, which is removed.
    pub fn replace_with_last(&mut self, earlier: usize) {
        self.cases.swap_remove(earlier);
        self.details.remove(&earlier);
        if let Some(detail) = self.details.remove(&self.cases.len()) {
            self.details.insert(earlier, detail);
        }
    }

    /// Makes sure that the next entry is not taken for a retry of an earlier one.
    pub fn begin_new_origin(&mut self) {
        self.origin = self.origin.wrapping_add(1);
    }

    /// Begins the session that the next entries belong to.
    pub fn begin_session(&mut self, session: Session) {
        self.uncharged_bytes += size_of::<Session>();
        self.session = self.sessions.len() as u32;
        self.sessions.push(session);
    }

    /// Adds the time of one of the runs in a log, which came one after the other.
    pub fn add_elapsed(&mut self, millis: u64) {
        *self.elapsed_millis.get_or_insert(0) += millis;
    }

    /// Records why other tests of the parent's suite may be absent.
    pub fn add_suite_fact(&mut self, parent: usize, cause: Cause, message: &str) {
        self.add_fact(Fact {
            parent,
            is_class_only: false,
            cause,
            message: text::message(message),
        });
    }

    /// Records why other tests of the parent's class may be absent.
    pub fn add_class_fact(&mut self, parent: usize, cause: Cause, message: &str) {
        self.add_fact(Fact {
            parent,
            is_class_only: true,
            cause,
            message: text::message(message),
        });
    }

    fn add_fact(&mut self, fact: Fact) {
        self.uncharged_bytes += size_of::<Fact>() + fact.message.len();
        self.facts.push(fact);
    }

    /// Marks the file as incomplete for this reason, unless the report comes with it.
    pub fn needs(&mut self, report: FullReport, problem: &str) -> Result {
        self.needed.push((report, problem.to_owned()));
        self.charge_text(problem.len())
    }

    /// Marks an entry for removal. Indices stay valid until [`Self::compact`].
    pub fn discard(&mut self, entry: usize) {
        self.cases[entry].outcome = Outcome::default();
        self.has_discarded = true;
    }

    /// Discards all that was read from the output of googletest programs.
    pub fn discard_googletest(&mut self) {
        for entry in 0..self.cases.len() {
            let parent = self.cases[entry].parent;
            if self.parents[parent].is_googletest {
                self.discard(entry);
            }
        }
        self.facts
            .retain(|fact| !self.parents[fact.parent].is_googletest);
        self.needed
            .retain(|(report, _)| !matches!(report, FullReport::Googletest { .. }));
    }

    /// Discards all but one of these entries for each test. The one that stays is the first
    /// with the highest `severity`.
    pub fn keep_worst(
        &mut self,
        entries: impl ExactSizeIterator<Item = usize>,
        severity: fn(Status) -> u8,
    ) {
        let mut kept_by_test = HashMap::with_capacity(entries.len());
        let mut unwanted = Vec::new();
        for entry in entries {
            let case = &self.cases[entry];
            let test = (case.parent as u32, case.origin, self.name(case));
            let kept = kept_by_test.entry(test).or_insert(entry);
            if *kept == entry {
                continue;
            }
            if severity(case.outcome.status) > severity(self.cases[*kept].outcome.status) {
                unwanted.push(*kept);
                *kept = entry;
            } else {
                unwanted.push(entry);
            }
        }

        for entry in unwanted {
            self.discard(entry);
        }
    }

    /// Removes the discarded entries. Also sorts those of a CTest log by their numbers, so that
    /// `ctest -j` does not change their order.
    pub fn compact(&mut self) {
        let needs_sorting = self.format == Format::CtestLog
            && !self.cases.is_sorted_by_key(|case| case.work.number);
        if !self.has_discarded && !needs_sorting {
            return;
        }
        self.has_discarded = false;

        let mut order: Vec<usize> = (0..self.cases.len())
            .filter(|&entry| self.cases[entry].outcome.is_present())
            .collect();
        order.sort_by_key(|&entry| self.cases[entry].work.number);

        let old_cases = take(&mut self.cases);
        let mut old_details = take(&mut self.details);
        self.cases.reserve_exact(order.len());
        for old_index in order {
            let case = &old_cases[old_index];
            if case.outcome.status.is_failure()
                && let Some(detail) = old_details.remove(&old_index)
            {
                self.details.insert(self.cases.len(), detail);
            }
            self.cases.push(case.clone());
        }
    }

    /// Adds a warning, unless it is a repeat or the file has several already.
    pub fn warn(&mut self, warning: &str) {
        let warning = text::message(warning);
        if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Warns of an unknown status, and returns an error for it, since it must not count as a pass.
    pub fn unknown_status(&mut self, word: &str) -> Verdict {
        self.warn(&format!(
            "the status `{word}` is unknown, and counts as an error"
        ));
        Verdict::new(Status::Error, None, format!("Unknown status `{word}`"))
    }

    /// Charges the budget for text that a reader keeps in memory.
    pub fn charge_text(&mut self, bytes: usize) -> Result {
        self.uncharged_bytes += bytes + STRING_OVERHEAD_BYTES;
        if self.uncharged_bytes >= BATCH_BYTES {
            self.charge_budget()?;
        }
        Ok(())
    }

    /// Charges the budget for the current batch. Fails if the upload is past a limit.
    pub fn charge_budget(&mut self) -> Result {
        let tests = take(&mut self.uncharged_tests);
        let bytes = take(&mut self.uncharged_bytes);
        self.budget.spend_results(tests, bytes)?;
        Ok(())
    }
}
