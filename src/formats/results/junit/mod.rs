//! JUnit XML. Walks through the suites, and adds each entry by the rules of its dialect.

mod containers;
mod counts;
mod entry;
mod subtests;

use self::containers::{Container, Dialect, OpenContainers};
use self::counts::Found;
use self::entry::{Entry, Output};
use self::subtests::Subtests;
use super::googletest_fail_fast::FailFastInReport;
use super::{
    Cases, FileError, Format, Node, Parent, Repeats, Result, Session, Tag, Verdict, WHOLE_SUITE,
    Xml, bazel, catch2, ctest, doctest, googletest, lit, meson, piglit, python, wgpu,
};
use crate::formats::text::{self, ClippedText};
use crate::parity::{Cause, Status};

/// What has been read of one file.
#[derive(Default)]
struct Report {
    cases: Cases,
    open: OpenContainers,
    found: Found,
    /// How many runs the file holds side by side, and the time of the last of them.
    outermost_runs: usize,
    outermost_millis: Option<u64>,
    catch2_sections: catch2::Sections,
    doctest_checks: doctest::FailedChecks,
    fail_fast: FailFastInReport,
    wgpu_tests: wgpu::Tests,
    subtests: Subtests,
    /// Bazel's stand-in entry waits for the suite's `<system-out>`, which follows it.
    pending_stand_in: Option<Verdict>,
    /// So do piglit's subtests that did not pass.
    pending_piglit_subtests: Vec<PiglitSubtest>,
    /// Neighbours share a class, which is split only once.
    last_class: Option<Class>,
    /// The last entry was of `last_class`, in this suite, and in no special dialect.
    last_was_ordinary: bool,
    /// The first skip shows whether the file is from PyTorch's `--rerun-disabled-tests`.
    reruns_disabled_tests: Option<bool>,
    /// Reused for the text of every element.
    clip: ClippedText,
}

struct PiglitSubtest {
    parent: usize,
    name: String,
    verdict: Verdict,
}

/// The attributes that decide an ordinary entry's parent, and that parent.
struct Class {
    classname: String,
    file: String,
    parent: usize,
}

pub fn read(mut xml: Xml<'_>, root: &Tag<'_>, cases: Cases) -> Result<Cases> {
    let mut report = Report {
        cases,
        ..Report::default()
    };
    report.enter(Container::new(root)?);

    let mut entry = Entry::default();
    loop {
        let tag = match xml.next()? {
            Node::Open(tag) => tag,
            Node::Close => {
                report.leave()?;
                continue;
            }
            Node::Other => continue,
            Node::End => return report.finish(),
        };
        match tag.name() {
            "testcase" => {
                entry.start(&tag)?;
                let output = report.output_policy(&entry);
                entry.read_children(&mut xml, &mut report.clip, output)?;
                report.found.add(&entry);
                report.add(&mut entry)?;
            }
            "testsuite" | "testsuites" => report.enter(Container::new(&tag)?),
            "error" | "failure" => {
                let [message] = tag.values(["message"])?;
                let detail = xml.text(&mut report.clip)?;
                report.found.add_suite_error();
                report.add_suite_error(message, detail)?;
            }
            "system-out" if report.pending_stand_in.is_some() => {
                let log = xml.text(&mut report.clip)?;
                report.add_pending_stand_in(&log)?;
            }
            "system-out" if !report.pending_piglit_subtests.is_empty() => {
                let output = xml.text(&mut report.clip)?;
                report.add_pending_piglit_subtests(&output)?;
            }
            "properties" | "system-out" | "system-err" => xml.skip()?,
            // Entries may lie in a wrapper that no dialect here knows.
            _ => report.open.push(Container::default()),
        }
    }
}

impl Report {
    fn enter(&mut self, mut container: Container) {
        if container.is_a_run() && !self.open.is_inside_a_run() {
            self.outermost_runs += 1;
            self.outermost_millis = container.millis;
        }
        if container.is_suite {
            self.begin_session(&container);
            container.session = self.cases.session;
            self.fail_fast.start_suite(container.is_dated_at_epoch);
            self.doctest_checks.counted += u64::from(container.doctest_failures.unwrap_or(0));
        }
        container.found_before = self.found;
        self.last_class = None;
        self.open.push(container);
    }

    fn begin_session(&mut self, suite: &Container) {
        if suite.name == "pytest" {
            self.cases.format = Format::Pytest;
        }
        let repeats = match self.cases.format {
            Format::Pytest => Repeats::TriesShownAsPasses,
            _ => Repeats::Unexplained,
        };
        self.cases.begin_session(Session {
            name: text::checksum(python::without_timestamp(&suite.name)),
            span: suite.span,
            repeats,
        });
    }

    fn leave(&mut self) -> Result {
        self.add_pending_stand_in("")?;
        self.add_pending_piglit_subtests("")?;
        if let Some(closed) = self.open.pop() {
            let found = self.found.since(closed.found_before);
            closed.stated.check(found, &mut self.cases)?;
        }
        self.last_was_ordinary = false;
        self.cases.session = self.open.suite().map_or(0, |suite| suite.session);
        Ok(())
    }

    fn output_policy(&self, entry: &Entry) -> Output {
        let needs_piglit_reason = self.open.is_piglit(entry) && entry.status != "pass";
        if needs_piglit_reason || self.open.is_catch2() {
            Output::Keep
        } else {
            Output::Skip
        }
    }

    fn add(&mut self, entry: &mut Entry) -> Result {
        if let Some(name) = wgpu::Name::parse(&entry.name) {
            return self.add_wgpu(name, entry);
        }

        // Most entries are passes that follow another test of their class, and need no more care.
        if self.last_was_ordinary
            && entry.is_plain_pass()
            && let Some(parent) = self.parent_of_last_class(entry)
        {
            let verdict = Verdict::passed().with_millis(entry.millis);
            return python::add(&mut self.cases, parent, &entry.name, verdict);
        }

        let is_first = self.cases.cases.is_empty();
        if is_first && entry.is_only_a_name() && self.open.is_googletest(entry) {
            return Err(googletest::only_a_list());
        }
        self.last_was_ordinary = false;
        self.add_pending_stand_in("")?;

        match self.open.dialect_of(entry) {
            Dialect::Piglit => self.add_piglit(entry),
            Dialect::Googletest => self.add_googletest(entry),
            Dialect::Catch2 => self.add_catch2(entry),
            Dialect::Doctest => self.add_doctest(entry),
            Dialect::Ctest => self.add_ctest(entry),
            Dialect::Lit => self.add_lit(entry),
            Dialect::Absltest => self.add_absltest(entry),
            Dialect::BazelStandIn => {
                self.cases.format = Format::BazelStandIn;
                self.pending_stand_in = Some(entry.take_verdict(&mut self.cases));
                Ok(())
            }
            Dialect::Ordinary => {
                let verdict = entry.take_verdict(&mut self.cases);
                self.add_ordinary(entry, verdict)?;
                self.last_was_ordinary = !entry.name.is_empty()
                    && entry.result.is_empty()
                    && self.parent_of_last_class(entry).is_some();
                Ok(())
            }
        }
    }

    /// In piglit's XML, `status` says what happened. The children only say what was expected.
    fn add_piglit(&mut self, entry: &Entry) -> Result {
        let parent = python::parent_of_classname(&entry.classname);
        let parent = self.cases.parent(parent);
        let verdict = piglit::verdict(&entry.status, &mut self.cases).with_millis(entry.millis);

        let is_subtest = entry.classname == self.open.suite_name();
        if is_subtest && verdict.status != Status::Passed {
            self.pending_piglit_subtests.push(PiglitSubtest {
                parent,
                name: entry.name.clone(),
                verdict,
            });
            return self.cases.charge_text(entry.name.len());
        }

        let verdict = piglit::explain_from_xml(verdict, &entry.stdout, &entry.stderr);
        add_without_retries(&mut self.cases, parent, &entry.name, verdict)
    }

    fn add_pending_piglit_subtests(&mut self, output: &str) -> Result {
        for subtest in self.pending_piglit_subtests.drain(..) {
            let verdict = piglit::explain_from_xml(subtest.verdict, output, "");
            add_without_retries(&mut self.cases, subtest.parent, &subtest.name, verdict)?;
        }
        Ok(())
    }

    fn add_googletest(&mut self, entry: &mut Entry) -> Result {
        self.cases.format = Format::GoogletestXml;
        let mut verdict = entry.take_verdict(&mut self.cases);
        if entry.is_dated_at_epoch && verdict.status == Status::Passed {
            verdict = googletest::never_started();
        }
        self.fail_fast
            .read_test(&verdict, entry.is_dated_at_epoch, &mut self.cases);

        let class = if entry.classname.is_empty() {
            self.open.suite_name()
        } else {
            &entry.classname
        };
        let mut parent = googletest::parent(class);
        parent.source_file = text::checksum(&entry.file);
        googletest::add(&mut self.cases, parent, &entry.name, verdict)
    }

    fn add_catch2(&mut self, entry: &mut Entry) -> Result {
        self.cases.format = Format::Catch2;
        let parent = catch2::parent(self.open.suite_name(), &entry.classname);
        let parent = self.cases.parent(parent);

        let may_fail = entry.may_fail();
        let verdict = entry.take_verdict(&mut self.cases);
        let bytes_held = 2 * entry.name.len() + verdict.message.len() + verdict.detail.len();
        self.cases.charge_text(bytes_held)?;

        let mut verdict = catch2::refine(verdict, may_fail);
        if entry.stdout.contains(ctest::HIP_SKIP) {
            verdict = ctest::unless_nothing_ran(verdict, &entry.stdout);
        }
        self.catch2_sections.add(parent, &entry.name, verdict);
        Ok(())
    }

    fn add_doctest(&mut self, entry: &mut Entry) -> Result {
        self.cases.format = Format::Doctest;
        self.doctest_checks.named += u64::from(entry.failures);
        let parent = self.ordinary_parent(entry);
        let verdict = entry.take_verdict(&mut self.cases);
        let bytes_held = 2 * entry.name.len() + verdict.message.len() + verdict.detail.len();
        self.cases.charge_text(bytes_held)?;

        // doctest does not mark a test that may fail.
        let may_fail = false;
        let verdict = catch2::refine(verdict, may_fail);
        self.catch2_sections.add(parent, &entry.name, verdict);
        Ok(())
    }

    fn add_wgpu(&mut self, name: wgpu::Name, entry: &mut Entry) -> Result {
        let parent = self.ordinary_parent(entry);
        let verdict = entry.take_verdict(&mut self.cases);
        let bytes_held = entry.name.len() + verdict.message.len() + verdict.detail.len();
        self.wgpu_tests.add(parent, name, verdict);
        self.cases.charge_text(bytes_held)
    }

    fn add_ctest(&mut self, entry: &mut Entry) -> Result {
        self.cases.format = Format::CtestJunit;
        self.cases.work.piece = ctest::shard(&entry.stdout).unwrap_or_default();
        let parent = self.cases.parent(Parent::default());
        let verdict = ctest::refine(entry.take_verdict(&mut self.cases), &entry.stdout);
        add_without_retries(&mut self.cases, parent, &entry.name, verdict)
    }

    fn add_lit(&mut self, entry: &mut Entry) -> Result {
        self.cases.format = Format::LitXml;
        let verdict = entry.take_verdict(&mut self.cases);
        let verdict = lit::refine_xml(&mut self.cases, verdict);
        self.add_ordinary(entry, verdict)
    }

    fn add_absltest(&mut self, entry: &mut Entry) -> Result {
        self.cases.format = Format::Absltest;
        let mut verdict = entry.take_verdict(&mut self.cases);
        // absltest spells an ordinary skip as googletest spells a disabled test.
        if verdict.cause == Some(Cause::Disabled) {
            verdict.cause = None;
        }
        self.add_ordinary(entry, verdict)
    }

    /// Adds an entry by the rules of pytest and unittest.
    fn add_ordinary(&mut self, entry: &Entry, mut verdict: Verdict) -> Result {
        if verdict.status == Status::Skipped && self.reruns_disabled_tests.is_none() {
            self.reruns_disabled_tests = Some(python::is_rerun_of_disabled_tests(&verdict.message));
        }
        if entry.name.is_empty() {
            return self.add_nameless(verdict);
        }

        if verdict.status != Status::Passed {
            python::refine(&mut verdict);
            if entry.classname == "pytest" && entry.name == "internal" {
                self.cases.incomplete = Some(python::INTERNAL_ERROR.into());
            }
            if verdict.message == meson::INTERRUPTED {
                self.cases.incomplete = Some(meson::STOPPED.into());
            }
            let was_added = python::add_setup_failure(
                &mut self.cases,
                &entry.classname,
                &entry.name,
                &entry.file,
                &verdict,
            )?;
            if was_added {
                return Ok(());
            }
        }

        let parent = self.ordinary_parent(entry);
        if let Some(test) = subtests::test_of(entry, verdict.status) {
            return self
                .subtests
                .add(&mut self.cases, parent, test, entry, verdict);
        }
        python::add(&mut self.cases, parent, &entry.name, verdict)
    }

    fn add_nameless(&mut self, verdict: Verdict) -> Result {
        if verdict.status.is_failure() {
            return self.add_suite_error(verdict.message, verdict.detail);
        }
        let problem = "ends in a test that never finished: the run was stopped early";
        self.cases.incomplete = Some(problem.into());
        Ok(())
    }

    fn ordinary_parent(&mut self, entry: &Entry) -> usize {
        if let Some(parent) = self.parent_of_last_class(entry) {
            return parent;
        }
        let mut parent = python::parent(&entry.classname, &entry.file, self.open.suite_name());
        parent.source_file = text::checksum(&entry.file);
        let parent = self.cases.parent(parent);

        // An entry without a class depends on its suite, which may close at any time.
        self.last_class = if entry.classname.is_empty() {
            None
        } else {
            Some(Class {
                classname: entry.classname.clone(),
                file: entry.file.clone(),
                parent,
            })
        };
        parent
    }

    /// Returns the parent that was used last, if it is this entry's too.
    fn parent_of_last_class(&self, entry: &Entry) -> Option<usize> {
        let class = self.last_class.as_ref()?;
        let is_same_class = text::is_same(&class.classname, &entry.classname)
            && text::is_same(&class.file, &entry.file);
        is_same_class.then_some(class.parent)
    }

    /// Adds an error of the suite itself, which is how Ant reports a class that fails to load.
    fn add_suite_error(&mut self, mut message: String, detail: String) -> Result {
        if message.is_empty() {
            message = detail.trim().lines().next().unwrap_or_default().to_owned();
        }
        let parent = python::parent_of_classname(self.open.suite_name());
        let has_class = !parent.class.is_empty();
        let parent = self.cases.parent(parent);
        if has_class {
            self.cases.add_class_fact(parent, Cause::Setup, &message);
        } else {
            self.cases.add_suite_fact(parent, Cause::Setup, &message);
        }

        let verdict = Verdict::new(Status::Error, Some(Cause::Setup), message);
        self.cases
            .add(parent, WHOLE_SUITE, verdict.with_detail(detail))
    }

    fn add_pending_stand_in(&mut self, log: &str) -> Result {
        let Some(verdict) = self.pending_stand_in.take() else {
            return Ok(());
        };
        let executable = self.open.suite_name();
        bazel::add_stand_in(&mut self.cases, executable, verdict, log)
    }

    fn finish(mut self) -> Result<Cases> {
        if self.reruns_disabled_tests == Some(true) {
            return Err(FileError::SideJob);
        }
        self.catch2_sections.add_to(&mut self.cases)?;
        self.doctest_checks.check(&mut self.cases)?;
        self.wgpu_tests.add_to(&mut self.cases)?;
        self.subtests.add_to(&mut self.cases)?;
        if self.cases.format == Format::Pytest {
            python::check_some_test_ran(&mut self.cases)?;
        }
        if self.outermost_runs == 1 {
            self.cases.elapsed_millis = self.outermost_millis;
        }
        Ok(self.cases)
    }
}

/// Adds an entry of a runner that lists each test once, so that a name that recurs is no retry.
fn add_without_retries(cases: &mut Cases, parent: usize, name: &str, verdict: Verdict) -> Result {
    cases.origin = cases.cases.len() as u32;
    cases.add(parent, name, verdict)
}
