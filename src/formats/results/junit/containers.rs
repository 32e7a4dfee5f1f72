//! The elements around a JUnit entry, and the dialect that they and the entry reveal.

use regex::regex;

use super::counts::{Found, Stated, Unit};
use super::entry::Entry;
use crate::formats::results::{Result, Tag, googletest, lit, python};
use crate::formats::text;
use crate::parity::Span;

/// A `<testsuites>`, a `<testsuite>`, or a wrapper of an unknown kind.
#[derive(Default)]
pub struct Container {
    pub name: String,
    pub millis: Option<u64>,
    pub span: Option<Span>,
    /// It is a `<testsuite>`.
    pub is_suite: bool,
    /// The index of the session that its entries belong to, if it is a suite.
    pub session: u32,
    pub is_dated_at_epoch: bool,
    /// How many checks failed, if it is doctest's suite.
    pub doctest_failures: Option<u32>,
    pub stated: Stated,
    /// What the file had shown when the container opened.
    pub found_before: Found,
    is_catch2: bool,
    /// It has just the attributes that lit writes.
    may_be_lit: bool,
}

impl Container {
    pub fn new(tag: &Tag<'_>) -> Result<Self> {
        let [name, time, hostname, timestamp] =
            tag.values(["name", "time", "hostname", "timestamp"])?;
        let name = text::name(&name).into_owned();
        let millis = text::millis(&time);
        let is_catch2 = hostname == "tbd";

        // Catch2 and unittest-xml-reporting give the time at which they ended.
        let is_unittest = python::without_timestamp(&name) != name;
        let timestamp_is_end = is_catch2 || is_unittest;
        let span = millis.and_then(|millis| text::span(&timestamp, millis, timestamp_is_end));

        let doctest_failures = doctest_failures(tag)?;
        let unit = if doctest_failures.is_some() {
            Unit::Unknown
        } else if is_catch2 {
            Unit::Assertions
        } else if name == "pytest" || has_attributes_of_pytest(tag) {
            Unit::Subtests
        } else {
            Unit::Entries
        };

        Ok(Self {
            name,
            millis,
            span,
            is_suite: tag.name() == "testsuite",
            session: 0,
            is_dated_at_epoch: googletest::is_epoch(&timestamp),
            doctest_failures,
            stated: Stated::new(tag, unit)?,
            found_before: Found::default(),
            is_catch2,
            may_be_lit: has_attributes_of_lit(tag)?,
        })
    }

    /// Returns true if it stands for a run, or a part of one. A bare wrapper does not.
    pub fn is_a_run(&self) -> bool {
        self.is_suite || self.millis.is_some()
    }
}

fn doctest_failures(tag: &Tag<'_>) -> Result<Option<u32>> {
    let [version, failures] = tag.raw_values(["doctest_version", "failures"])?;
    if version.is_none() {
        return Ok(None);
    }
    Ok(Some(
        failures.unwrap_or_default().parse().unwrap_or_default(),
    ))
}

/// The name of pytest's suite can be set, but it always writes its counts in this order.
fn has_attributes_of_pytest(tag: &Tag<'_>) -> bool {
    regex!(r#"errors="\d+"\s+failures="\d+"\s+skipped="\d+"\s+tests="#).is_match(tag.content())
}

fn has_attributes_of_lit(tag: &Tag<'_>) -> Result<bool> {
    let required = tag.raw_values(["failures", "skipped"])?;
    let never_written = tag.raw_values(["errors", "timestamp", "hostname"])?;
    Ok(required.iter().all(Option::is_some) && never_written.iter().all(Option::is_none))
}

/// The runner that wrote an entry.
pub enum Dialect {
    Piglit,
    Googletest,
    Catch2,
    Doctest,
    Ctest,
    /// Bazel, for a test program that wrote no report itself.
    BazelStandIn,
    Lit,
    Absltest,
    /// pytest, unittest, or any runner that needs no rules of its own.
    Ordinary,
}

/// The containers that are open, from the root inwards.
#[derive(Default)]
pub struct OpenContainers {
    containers: Vec<Container>,
    has_seen_piglit: bool,
}

impl OpenContainers {
    pub fn push(&mut self, container: Container) {
        self.has_seen_piglit |= container.is_suite && container.name == "piglit";
        self.containers.push(container);
    }

    pub fn pop(&mut self) -> Option<Container> {
        let closed = self.containers.pop()?;
        // The counts of a container are the sums of those inside it.
        if let Some(outer) = self.containers.last_mut() {
            outer.stated.unit = outer.stated.unit.max(closed.stated.unit);
        }
        Some(closed)
    }

    pub fn is_inside_a_run(&self) -> bool {
        self.containers.iter().any(Container::is_a_run)
    }

    /// Returns the innermost `<testsuite>`.
    pub fn suite(&self) -> Option<&Container> {
        self.containers.iter().rfind(|container| container.is_suite)
    }

    pub fn suite_name(&self) -> &str {
        self.suite().map_or("", |suite| &suite.name)
    }

    /// Returns the dialect of an entry in these containers.
    pub fn dialect_of(&self, entry: &Entry) -> Dialect {
        if self.is_piglit(entry) {
            Dialect::Piglit
        } else if self.is_googletest(entry) {
            Dialect::Googletest
        } else if entry.name.is_empty() {
            Dialect::Ordinary
        } else if self.is_catch2() {
            Dialect::Catch2
        } else if self.is_doctest() {
            Dialect::Doctest
        } else if entry.is_from_ctest() {
            Dialect::Ctest
        } else if self.is_bazel_stand_in(entry) {
            Dialect::BazelStandIn
        } else if self.is_lit(entry) {
            Dialect::Lit
        } else if self.is_absltest(entry) {
            Dialect::Absltest
        } else {
            Dialect::Ordinary
        }
    }

    pub fn is_piglit(&self, entry: &Entry) -> bool {
        self.has_seen_piglit && entry.classname.starts_with("piglit.") && !entry.status.is_empty()
    }

    pub fn is_googletest(&self, entry: &Entry) -> bool {
        let root = self.containers.first();
        let has_its_root = root.is_some_and(|root| root.name == "AllTests" && !root.is_suite);
        let has_its_attributes = !entry.result.is_empty() && entry.classname == self.suite_name();
        (has_its_root || has_its_attributes) && !entry.classname.contains('.')
    }

    pub fn is_catch2(&self) -> bool {
        self.suite().is_some_and(|suite| suite.is_catch2)
    }

    fn is_doctest(&self) -> bool {
        self.suite()
            .is_some_and(|suite| suite.doctest_failures.is_some())
    }

    fn is_bazel_stand_in(&self, entry: &Entry) -> bool {
        entry.has_duration && entry.classname.is_empty() && entry.name == self.suite_name()
    }

    fn is_lit(&self, entry: &Entry) -> bool {
        self.suite().is_some_and(|suite| {
            suite.may_be_lit && lit::is_classname(&entry.classname, &suite.name)
        })
    }

    fn is_absltest(&self, entry: &Entry) -> bool {
        !entry.result.is_empty() && entry.classname.ends_with(self.suite_name())
    }
}
