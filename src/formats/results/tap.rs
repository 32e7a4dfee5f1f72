//! The Test Anything Protocol, alone or inside a log.
//!
//! Indented subtests are no tests of their own. They count through the line of their parent.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::mem::take;

use foldhash::HashMap;
use itertools::Itertools;
use regex::regex;

use super::{
    Cases, Ending, Format, LogReader, Parent, Result, Tally, Totals, Verdict, WHOLE_SUITE, bazel,
};
use crate::formats::text::ClippedText;
use crate::parity::{Cause, Status};

/// How many of the comments below a failure make its message.
const MESSAGE_LINES: usize = 4;
const BLANKS: [char; 2] = [' ', '\t'];

/// The output of one program.
#[derive(Default)]
struct Stream {
    has_version: bool,
    /// How many tests a line such as `1..5` promised.
    plan: Option<u64>,
    /// The plan came after the tests, and so ended the stream.
    is_closed: bool,
    read: Tally,
    /// Tests may come in any order, but a second test 1 is another program's.
    has_test_one: bool,
}

#[derive(Default)]
struct Tap {
    cases: Cases,
    is_recognised: bool,
    /// The last line was TAP.
    owns_line: bool,
    lines_read: u64,
    stream: Stream,
    /// The script that `prove` says is running.
    script: String,
    /// The parent of that script's tests, once one was added.
    parent: Option<usize>,
    /// The tests since `prove` began.
    read_under_prove: Tally,
    /// A script failed outside its tests, and got an entry for that.
    has_failed_script: bool,
    /// How often each name has occurred, by a hash of the name and its parent.
    name_counts: HashMap<u64, u32>,
    /// The name and verdict of a failure that waits for the comments below it.
    pending_failure: Option<(String, Verdict)>,
    comments: ClippedText,
    /// The lines of the subtests that failed since the last test.
    failed_subtests: ClippedText,
}

/// A line such as `not ok 3 - description # TODO reason`.
struct TestLine<'a> {
    is_ok: bool,
    number: Option<u64>,
    /// The description and any directive.
    rest: &'a str,
}

/// What follows a `#` in a test's line, with its reason.
enum Directive<'a> {
    Skip(&'a str),
    Todo(&'a str),
}

pub fn reader(cases: Cases) -> Box<dyn LogReader> {
    Box::new(Tap {
        cases,
        ..Default::default()
    })
}

impl LogReader for Tap {
    fn is_recognised(&self) -> bool {
        self.is_recognised
    }

    fn owns_output(&self) -> bool {
        self.owns_line
    }

    fn line(&mut self, line: &str) -> Result {
        self.lines_read += 1;
        if is_time_of_script(line) {
            self.owns_line = false;
            return Ok(());
        }
        if let Some(test) = TestLine::parse(line)
            && (test.is_unmistakable() || self.stream.expects_tests())
        {
            self.is_recognised |= self.shows_start_of_tap(&test);
            self.add_test(&test)?;
        } else if let Some((count, comment)) = parse_plan(line) {
            self.read_plan(count, comment)?;
        } else if line.starts_with("TAP version ") || line.starts_with("KTAP version ") {
            self.end_stream()?;
            self.stream.has_version = true;
            self.is_recognised = true;
        } else if let Some(reason) = line.trim_start().strip_prefix("Bail out!") {
            self.is_recognised |= self.stream.plan.is_some() || self.stream.tests() > 0;
            let totals = Totals {
                ending: Ending::Stopped(format!("it bailed out. {}", reason.trim())),
                ..self.stream.totals()
            };
            totals.check(self.stream.read, &mut self.cases)?;
        } else if line.starts_with(['#', ' ', '\t']) || line.is_empty() {
            // Such a line belongs to whoever printed the line before it.
            return self.read_comment(line);
        } else {
            self.owns_line = false;
            return self.read_prove_line(line);
        }
        self.owns_line = true;
        Ok(())
    }

    fn finish(mut self: Box<Self>, _unread: &[Format]) -> Result<Cases> {
        self.end_stream()?;
        Ok(self.cases)
    }
}

impl Tap {
    /// Returns true if this test shows that the log is TAP, even without a plan or a version.
    fn shows_start_of_tap(&self, test: &TestLine<'_>) -> bool {
        match test.number {
            Some(1) => self.lines_read == 1,
            Some(2) => self.stream.tests() == 1 && self.owns_line,
            _ => false,
        }
    }

    fn add_test(&mut self, test: &TestLine<'_>) -> Result {
        let is_test_one = test.number == Some(1);
        if self.stream.is_closed || (is_test_one && self.stream.has_test_one) {
            self.end_stream()?;
        }
        self.add_pending_failure()?;
        self.is_recognised |= self.stream.plan.is_some();
        self.stream.has_test_one |= is_test_one;

        let (description, directive) = split_directive(test.rest);
        let name = test_name(description, test.number.unwrap_or(self.stream.tests() + 1));
        let verdict = match directive {
            Some(Directive::Skip(reason)) => Verdict::skipped(reason),
            _ if test.is_ok => Verdict::passed(),
            Some(Directive::Todo(reason)) => Verdict::new(Status::Xfailed, None, reason),
            None => Verdict::failed("").with_detail(self.failed_subtests.take()),
        };
        self.stream.read.add(verdict.status);
        self.read_under_prove.add(verdict.status);

        if verdict.status.is_failure() {
            self.pending_failure = Some((name.into_owned(), verdict));
            return Ok(());
        }
        self.failed_subtests.clear();
        self.add_entry(&name, verdict)
    }

    fn parent(&mut self) -> usize {
        if let Some(parent) = self.parent {
            return parent;
        }
        let parent = self.cases.parent(Parent::new(&self.script, ""));
        self.parent = Some(parent);
        parent
    }

    /// Different tests often share a description, so the later ones are numbered.
    fn add_entry(&mut self, name: &str, verdict: Verdict) -> Result {
        let parent = self.parent();
        let hash = self.name_counts.hasher().hash_one((parent, name));
        let count = self.name_counts.entry(hash).or_default();
        *count += 1;

        // A numbered name may equal another test's description, and is not a retry of that test.
        self.cases.begin_new_origin();
        if *count == 1 {
            self.cases.add(parent, name, verdict)
        } else {
            self.cases.add(parent, &format!("{name} #{count}"), verdict)
        }
    }

    /// Reads a comment or an indented line.
    fn read_comment(&mut self, line: &str) -> Result {
        let text = line.trim_ascii_start();
        if text.starts_with("# Subtest") {
            self.add_pending_failure()?;
        } else if text.starts_with("not ok") {
            self.failed_subtests.push_line(text);
        } else if self.pending_failure.is_some() && !text.is_empty() {
            let comment = line.strip_prefix('#').unwrap_or(line);
            self.comments.push_line(comment);
        }
        Ok(())
    }

    fn add_pending_failure(&mut self) -> Result {
        let Some((name, mut verdict)) = self.pending_failure.take() else {
            return Ok(());
        };
        verdict.detail += &self.comments.take();
        // These lines only repeat the test's name and place, or frame its YAML.
        let boilerplate =
            regex!(r"^(?:Failed test|at .* line \d+|Looks like you|---$|\.\.\.$|duration_ms:)");
        verdict.message = verdict
            .detail
            .lines()
            .map(str::trim)
            .filter(|line| !boilerplate.is_match(line))
            .take(MESSAGE_LINES)
            .join("\n");
        self.add_entry(&name, verdict)
    }

    fn read_plan(&mut self, count: u64, comment: &str) -> Result {
        if self.stream.plan.is_some() {
            self.end_stream()?;
        }
        let follows_tests = self.stream.tests() > 0;
        self.stream.plan = Some(count);
        self.stream.is_closed = follows_tests || count == 0;
        self.is_recognised |= follows_tests;
        if count > 0 || comment.is_empty() {
            return Ok(());
        }

        // `1..0 # SKIP reason` skips the whole script.
        self.is_recognised = true;
        let with_hash = format!("#{comment}");
        let (_, directive) = split_directive(&with_hash);
        match directive {
            Some(Directive::Skip(reason) | Directive::Todo(reason)) => self.skip_script(reason),
            None => self.skip_script(comment),
        }
    }

    fn skip_script(&mut self, reason: &str) -> Result {
        let parent = self.parent();
        // Without a script's name, the fact would explain other programs' missed tests.
        if !self.script.is_empty() {
            self.cases.add_suite_fact(parent, Cause::Disabled, reason);
        }
        let verdict = Verdict::skipped(reason).with_cause(Cause::Disabled);
        bazel::add_target(&mut self.cases, parent, verdict)
    }

    /// Reads what `prove` prints around each script's output.
    fn read_prove_line(&mut self, line: &str) -> Result {
        let script_start = regex!(
            r"^(?:\[[\d:]+\] )?(?<script>\S+\.\w+) \.{2,}(?: skipped: (?<reason>.*)| ok\b.*)?$"
        );
        if line.contains(" ..")
            && let Some(found) = script_start.captures(line)
        {
            self.end_stream()?;
            if self.script.is_empty() {
                self.read_under_prove = Tally::default();
            }
            self.script = found["script"].to_owned();
            self.parent = None;
            if let Some(reason) = found.name("reason") {
                self.skip_script(reason.as_str())?;
            }
        } else if line.starts_with("Dubious, test returned ") && self.stream.read.failed == 0 {
            self.has_failed_script = true;
            let parent = self.parent();
            let verdict = Verdict::new(Status::Error, None, line);
            self.cases.add(parent, WHOLE_SUITE, verdict)?;
        } else if line.starts_with("Files=")
            && let Some(found) = regex!(r"^Files=\d+, Tests=(\d+), ").captures(line)
        {
            self.is_recognised = true;
            self.end_stream()?;
            let totals = Totals {
                runner: "prove",
                tests: found[1].parse().ok(),
                advice: "run prove with -v",
                ..Totals::default()
            };
            totals.check(self.read_under_prove, &mut self.cases)?;
        } else if self.is_recognised && matches!(line, "Result: PASS" | "Result: FAIL") {
            self.end_prove(line == "Result: FAIL")?;
        }
        Ok(())
    }

    fn end_prove(&mut self, has_failed: bool) -> Result {
        if self.script.is_empty() {
            return Ok(());
        }
        self.script.clear();
        self.parent = None;
        let is_explained = take(&mut self.has_failed_script);
        let totals = Totals {
            runner: "prove",
            has_failed: has_failed && !is_explained,
            ..Totals::default()
        };
        totals.check(take(&mut self.read_under_prove), &mut self.cases)
    }

    fn end_stream(&mut self) -> Result {
        self.add_pending_failure()?;
        let stream = take(&mut self.stream);
        stream.totals().check(stream.read, &mut self.cases)
    }
}

impl Stream {
    fn tests(&self) -> u64 {
        self.read.tests()
    }

    /// Returns true if the stream has begun and more tests are due. After its last test, a bare
    /// `ok` is from `prove`.
    fn expects_tests(&self) -> bool {
        match self.plan {
            _ if self.is_closed => false,
            Some(plan) => self.tests() < plan,
            None => self.has_version || self.tests() > 0,
        }
    }

    /// A plan may come last, so a stream that has begun and has none broke off.
    fn totals(&self) -> Totals {
        let has_begun = self.has_version || self.tests() > 0;
        let ending = if has_begun && self.plan.is_none() {
            Ending::BrokeOff
        } else {
            Ending::Finished
        };
        Totals {
            runner: "the TAP program",
            planned: self.plan,
            ending,
            ..Totals::default()
        }
    }
}

impl<'a> TestLine<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let is_ok = !line.starts_with("not ");
        let rest = line.strip_prefix(if is_ok { "ok" } else { "not ok" })?;
        if !is_at_end_of_word(rest) {
            return None;
        }
        let mut rest = rest.trim_ascii_start();

        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        let mut number = None;
        if is_at_end_of_word(&rest[digits..])
            && let Ok(parsed) = rest[..digits].parse()
        {
            number = Some(parsed);
            rest = rest[digits..].trim_ascii_start();
        }
        Some(Self {
            is_ok,
            number,
            rest,
        })
    }

    /// Other tools print lines that begin with `ok` too. Returns true if this one has more signs.
    fn is_unmistakable(&self) -> bool {
        self.number.is_some() || !self.is_ok || self.rest.starts_with("- ")
    }
}

/// Returns true for `ok     39 ms (…)`, with which `prove --timer` ends a script that passed.
fn is_time_of_script(line: &str) -> bool {
    line.starts_with("ok  ") && regex!(r"^ok +<?[0-9]+ m?s(?: \(.* CPU\))?$").is_match(line)
}

fn is_at_end_of_word(rest: &str) -> bool {
    rest.is_empty() || rest.starts_with(BLANKS)
}

impl<'a> Directive<'a> {
    /// Parses the directive that the `#` at this position opens, if it opens one.
    fn parse(text: &'a str, hash: usize) -> Option<Self> {
        let before = &text[..hash];
        let after = &text[hash + 1..];
        // `#todo` within a word, as in an address, is part of the description.
        let stands_alone = before.is_empty() || before.ends_with(BLANKS) || after.starts_with(' ');
        let backslashes = before.len() - before.trim_end_matches('\\').len();
        let is_escaped = backslashes % 2 == 1;
        if !stands_alone || is_escaped {
            return None;
        }

        // `SKIP` may go on, as `Skipped:` does, but `TODO` must be a whole word.
        let (keyword, rest) = after.trim_ascii_start().split_at_checked("SKIP".len())?;
        if keyword.eq_ignore_ascii_case("SKIP") {
            Some(Self::Skip(after_first_space(rest)))
        } else if keyword.eq_ignore_ascii_case("TODO") && !rest.starts_with(char::is_alphanumeric) {
            Some(Self::Todo(after_first_space(rest)))
        } else {
            None
        }
    }
}

fn after_first_space(text: &str) -> &str {
    let (_, rest) = text.split_once(' ').unwrap_or_default();
    rest.trim_ascii_start()
}

/// Splits the rest of a test's line into its description and its directive.
fn split_directive(text: &str) -> (&str, Option<Directive<'_>>) {
    for hash in memchr::memchr_iter(b'#', text.as_bytes()) {
        if let Some(directive) = Directive::parse(text, hash) {
            return (&text[..hash], Some(directive));
        }
    }
    (text, None)
}

/// Parses `1..5 # comment` into the count and the comment, which may be empty.
fn parse_plan(line: &str) -> Option<(u64, &str)> {
    let rest = line.strip_prefix("1..")?;
    let (count, comment) = rest.split_once('#').unwrap_or((rest, ""));
    Some((count.trim_end().parse().ok()?, comment))
}

/// Names a test by its description, or by its number if it has none.
fn test_name(description: &str, number: u64) -> Cow<'_, str> {
    let description = match description.strip_prefix('-') {
        Some(rest) if rest.is_empty() || rest.starts_with(' ') => rest,
        _ => description,
    };
    let name = without_time(description).trim_ascii();
    if name.is_empty() {
        format!("test {number}").into()
    } else if name.contains('\\') {
        name.replace("\\#", "#").replace("\\\\", "\\").into()
    } else {
        name.into()
    }
}

/// Removes the `# time=12ms` with which node-tap ends a description.
fn without_time(description: &str) -> &str {
    if !description.ends_with('s') {
        return description;
    }
    let before = description
        .trim_end_matches(|letter: char| letter.is_ascii_digit() || ".ms".contains(letter));
    before.strip_suffix("# time=").unwrap_or(description)
}
