//! JUnit XML: walks the suites, and hands each entry to the dialect that wrote it.

mod entry;
mod subtests;

use self::entry::Entry;
use self::subtests::Subtests;
use super::{
    Cases, FileError, Format, Node, Parent, Repeats, Result, Session, Tag, Verdict, WHOLE_SUITE,
    Xml, bazel, catch2, ctest, googletest, lit, piglit, python,
};
use crate::formats::text::{self, ClippedText};
use crate::parity::{Cause, Span, Status};

/// A `<testsuites>` or a `<testsuite>`.
#[derive(Default)]
struct Container {
    name: String,
    millis: Option<u64>,
    is_suite: bool,
    is_catch2: bool,
    span: Option<Span>,
    session: u32,
    /// Has just the attributes that lit writes.
    may_be_lit: bool,
}

impl Container {
    fn new(tag: &Tag<'_>) -> Result<Self> {
        let [name, time, hostname, timestamp] =
            tag.values(["name", "time", "hostname", "timestamp"])?;
        let name = text::name(&name).into_owned();
        let is_suite = tag.name() == "testsuite";
        let millis = text::millis(&time);
        let is_catch2 = hostname == "tbd";
        // Catch2 and unittest-xml-reporting give the time at which they ended.
        let is_end = is_catch2 || python::without_timestamp(&name) != name;
        let span = millis.and_then(|millis| text::span(&timestamp, millis, is_end));
        let attributes = tag.raw(["failures", "skipped", "errors", "timestamp", "hostname"])?;
        let may_be_lit = matches!(attributes, [Some(_), Some(_), None, None, None]);
        Ok(Self {
            name,
            millis,
            is_suite,
            is_catch2,
            may_be_lit,
            span,
            session: 0,
        })
    }
}

#[derive(Default)]
struct Walk {
    cases: Cases,
    open: Vec<Container>,
    /// The times of the outermost containers that give one, and whether each did.
    sessions: (usize, Option<u64>),
    sections: catch2::Sections,
    subtests: Subtests,
    /// A stand-in waits for the log that follows it.
    stand_in: Option<Verdict>,
    /// So do piglit's subtests that did not pass, each with its parent and name.
    unexplained: Vec<(usize, String, Verdict)>,
    is_piglit: bool,
    /// Neighbours share a class, which is split once.
    last_parent: Option<(String, String, usize)>,
    /// The last entry was in this suite and of that class, and no dialect claimed it.
    was_ordinary: bool,
    reruns_disabled_tests: Option<bool>,
    clip: ClippedText,
}

pub fn read(mut xml: Xml<'_>, root: &Tag<'_>, cases: Cases) -> Result<Cases> {
    let mut walk = Walk {
        cases,
        ..Walk::default()
    };
    walk.enter(Container::new(root)?);
    let mut entry = Entry::default();
    loop {
        match xml.next()? {
            Node::Open(tag) => match tag.name() {
                "testcase" => {
                    entry.start(&tag)?;
                    let wants_output =
                        walk.is_catch2() || walk.is_from_piglit(&entry) && entry.status != "pass";
                    entry.read_children(&mut xml, &mut walk.clip, wants_output)?;
                    if walk.cases.cases.is_empty()
                        && entry.is_only_a_name()
                        && walk.is_from_googletest(&entry)
                    {
                        return Err(googletest::only_a_list());
                    }
                    walk.add(&mut entry)?;
                }
                "testsuite" | "testsuites" => walk.enter(Container::new(&tag)?),
                "error" | "failure" => {
                    let [message] = tag.values(["message"])?;
                    let detail = xml.text(&mut walk.clip)?;
                    walk.add_suite_error(message, detail)?;
                }
                "system-out" if walk.stand_in.is_some() => {
                    let log = xml.text(&mut walk.clip)?;
                    walk.add_stand_in(&log)?;
                }
                "system-out" if !walk.unexplained.is_empty() => {
                    let output = xml.text(&mut walk.clip)?;
                    walk.add_piglit_subtests(&output)?;
                }
                "properties" | "system-out" | "system-err" => xml.skip()?,
                // Entries may lie in a wrapper that no dialect here knows.
                _ => walk.open.push(Container::default()),
            },
            Node::Close => {
                walk.add_stand_in("")?;
                walk.add_piglit_subtests("")?;
                walk.leave();
            }
            Node::Other => {}
            Node::End => return walk.finish(),
        }
    }
}

impl Walk {
    fn enter(&mut self, mut container: Container) {
        if container.is_suite && container.name == "pytest" {
            self.cases.format = Format::Pytest;
        }
        self.is_piglit |= container.is_suite && container.name == "piglit";
        let is_inside_a_session = self
            .open
            .iter()
            .any(|outer| outer.is_suite || outer.millis.is_some());
        if !is_inside_a_session && (container.is_suite || container.millis.is_some()) {
            self.sessions = (self.sessions.0 + 1, container.millis);
        }
        if container.is_suite {
            let name = text::checksum(python::without_timestamp(&container.name));
            let is_pytest = self.cases.format == Format::Pytest;
            let repeats = if is_pytest {
                Repeats::TriesShownAsPasses
            } else {
                Repeats::Unexplained
            };
            self.cases.begin_session(Session {
                name,
                span: container.span,
                repeats,
            });
            container.session = self.cases.session;
        }
        self.last_parent = None;
        self.open.push(container);
    }

    fn leave(&mut self) {
        self.open.pop();
        self.was_ordinary = false;
        self.cases.session = self.suite().map_or(0, |suite| suite.session);
    }

    fn suite(&self) -> Option<&Container> {
        self.open.iter().rfind(|container| container.is_suite)
    }

    fn suite_name(&self) -> &str {
        self.suite().map_or("", |suite| &suite.name)
    }

    fn is_from_googletest(&self, entry: &Entry) -> bool {
        let has_its_root = self
            .open
            .first()
            .is_some_and(|root| root.name == "AllTests" && !root.is_suite);
        let has_its_marks = !entry.result.is_empty() && entry.classname == self.suite_name();
        (has_its_root || has_its_marks) && !entry.classname.contains('.')
    }

    fn is_catch2(&self) -> bool {
        self.suite().is_some_and(|suite| suite.is_catch2)
    }

    fn is_from_piglit(&self, entry: &Entry) -> bool {
        self.is_piglit && entry.classname.starts_with("piglit.") && !entry.status.is_empty()
    }

    /// The `status` is what happened. The children say what was expected, and give no reason.
    fn add_piglit(&mut self, entry: &Entry) -> Result {
        let parent = self.cases.parent(python::parent(&entry.classname, "", ""));
        let verdict = Verdict {
            millis: entry.millis,
            ..piglit::verdict(&entry.status, &mut self.cases)
        };
        if verdict.status != Status::Passed && entry.classname == self.suite_name() {
            self.unexplained.push((parent, entry.name.clone(), verdict));
            return self.cases.charge_text(entry.name.len());
        }
        self.cases.origin = self.cases.cases.len() as u32;
        self.cases.add(
            parent,
            &entry.name,
            piglit::explain_from_xml(verdict, &entry.output, &entry.error_output),
        )
    }

    fn add_piglit_subtests(&mut self, output: &str) -> Result {
        for (parent, name, verdict) in self.unexplained.drain(..) {
            self.cases.origin = self.cases.cases.len() as u32;
            self.cases
                .add(parent, &name, piglit::explain_from_xml(verdict, output, ""))?;
        }
        Ok(())
    }

    fn add(&mut self, entry: &mut Entry) -> Result {
        // Most entries are passes that follow another test of their class.
        if entry.is_bare()
            && self.was_ordinary
            && let Some(parent) = self.same_parent(entry)
        {
            let verdict = Verdict {
                millis: entry.millis,
                ..Verdict::passed()
            };
            return python::add(&mut self.cases, parent, &entry.name, verdict);
        }
        self.was_ordinary = false;
        self.add_stand_in("")?;
        if self.is_from_piglit(entry) {
            return self.add_piglit(entry);
        }
        let is_mayfail = self.is_catch2()
            && entry
                .skip_message()
                .is_some_and(|message| message.contains("!mayfail"));
        let mut verdict = entry.verdict(&mut self.cases);
        if self.is_from_googletest(entry) {
            self.cases.format = Format::GoogletestXml;
            if entry.is_dated_at_epoch && verdict.status == Status::Passed {
                verdict = googletest::never_started();
            }
            let parent = googletest::parent(if entry.classname.is_empty() {
                self.suite_name()
            } else {
                &entry.classname
            });
            let parent = Parent {
                source_file: text::checksum(&entry.file),
                ..parent
            };
            googletest::add(&mut self.cases, parent, &entry.name, verdict)
        } else if entry.name.is_empty() {
            self.add_ordinary(entry, verdict)
        } else if self.is_catch2() {
            self.cases.format = Format::Catch2;
            let parent = self
                .cases
                .parent(catch2::parent(self.suite_name(), &entry.classname));
            self.cases
                .charge_text(2 * entry.name.len() + verdict.message.len() + verdict.detail.len())?;
            let mut verdict = catch2::refine(verdict, is_mayfail);
            if entry.output.contains(ctest::HIP_SKIP) {
                verdict = ctest::unless_nothing_ran(verdict, &entry.output);
            }
            self.sections.add(parent, &entry.name, verdict);
            Ok(())
        } else if entry.is_from_ctest() {
            self.cases.format = Format::CtestJunit;
            self.cases.origin = self.cases.cases.len() as u32;
            self.cases.work.piece = ctest::shard(&entry.output);
            let parent = self.cases.parent(Parent::default());
            self.cases
                .add(parent, &entry.name, ctest::refine(verdict, &entry.output))
        } else if entry.has_duration
            && entry.classname.is_empty()
            && entry.name == self.suite_name()
        {
            self.cases.format = Format::BazelStandIn;
            self.stand_in = Some(verdict);
            Ok(())
        } else if self.suite().is_some_and(|suite| {
            suite.may_be_lit && lit::is_classname(&entry.classname, &suite.name)
        }) {
            self.cases.format = Format::LitXml;
            let verdict = lit::refine_xml(&mut self.cases, verdict);
            self.add_ordinary(entry, verdict)
        } else {
            if !entry.result.is_empty() && entry.classname.ends_with(self.suite_name()) {
                self.cases.format = Format::Absltest;
                // absltest spells an ordinary skip as googletest spells a disabled test.
                verdict.cause = verdict.cause.filter(|cause| *cause != Cause::Disabled);
            }
            self.add_ordinary(entry, verdict)?;
            self.was_ordinary = entry.result.is_empty() && self.same_parent(entry).is_some();
            Ok(())
        }
    }

    /// The parent that was used last, if it is this entry's too.
    fn same_parent(&self, entry: &Entry) -> Option<usize> {
        let (classname, file, parent) = self.last_parent.as_ref()?;
        (text::is_same(classname, &entry.classname) && text::is_same(file, &entry.file))
            .then_some(*parent)
    }

    fn add_ordinary(&mut self, entry: &Entry, mut verdict: Verdict) -> Result {
        if verdict.status == Status::Skipped && self.reruns_disabled_tests.is_none() {
            self.reruns_disabled_tests = Some(python::is_rerun_of_disabled_tests(&verdict.message));
        }
        if entry.name.is_empty() {
            if verdict.status.is_failure() {
                return self.add_suite_error(verdict.message, verdict.detail);
            }
            self.cases.incomplete =
                Some("ends in a test that never finished: the run was stopped early".into());
            return Ok(());
        }
        if verdict.status != Status::Passed {
            python::refine(&mut verdict);
            if entry.classname == "pytest" && entry.name == "internal" {
                self.cases.incomplete = Some(python::INTERNAL_ERROR.into());
            }
            if python::add_setup_failure(
                &mut self.cases,
                &entry.classname,
                &entry.name,
                &entry.file,
                &verdict,
            )? {
                return Ok(());
            }
        }
        let parent = match self.same_parent(entry) {
            Some(parent) => parent,
            None => {
                let parent = python::parent(&entry.classname, &entry.file, self.suite_name());
                let parent = self.cases.parent(Parent {
                    source_file: text::checksum(&entry.file),
                    ..parent
                });
                // With no class of its own an entry depends on its suite, which may close at any time.
                self.last_parent = (!entry.classname.is_empty())
                    .then(|| (entry.classname.clone(), entry.file.clone(), parent));
                parent
            }
        };
        match self
            .subtests
            .take(&mut self.cases, parent, entry, verdict)?
        {
            Some(verdict) => python::add(&mut self.cases, parent, &entry.name, verdict),
            None => Ok(()),
        }
    }

    /// Ant reports a class that fails to load on the suite itself.
    fn add_suite_error(&mut self, message: String, detail: String) -> Result {
        let parent = self.cases.parent(python::parent(self.suite_name(), "", ""));
        let message = if message.is_empty() {
            detail.trim().lines().next().unwrap_or_default().into()
        } else {
            message
        };
        self.cases.add_fact(
            parent,
            !self.cases.parents[parent].class.is_empty(),
            Cause::Setup,
            &message,
        );
        let verdict = Verdict::new(Status::Error, Some(Cause::Setup), message);
        self.cases
            .add(parent, WHOLE_SUITE, Verdict { detail, ..verdict })
    }

    fn add_stand_in(&mut self, log: &str) -> Result {
        let Some(verdict) = self.stand_in.take() else {
            return Ok(());
        };
        let executable = self.suite_name().to_owned();
        bazel::add_stand_in(&mut self.cases, &executable, verdict, log)
    }

    fn finish(mut self) -> Result<Cases> {
        if self.reruns_disabled_tests == Some(true) {
            return Err(FileError::SideJob);
        }
        self.sections.add_to(&mut self.cases)?;
        self.subtests.add_to(&mut self.cases)?;
        self.cases.elapsed_millis = self.sessions.1.filter(|_| self.sessions.0 == 1);
        Ok(self.cases)
    }
}
