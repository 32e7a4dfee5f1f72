//! The Test Anything Protocol, alone or inside a log. Indented subtests count through their parent's line.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::mem::take;

use foldhash::HashMap;
use regex::regex;

use super::{Cases, Format, LogReader, Parent, Result, Verdict, WHOLE_SUITE, bazel};
use crate::formats::text::{self, ClippedText};
use crate::parity::display::thousands;
use crate::parity::{Cause, Status};

/// One program's output.
#[derive(Default)]
struct Stream {
    has_version: bool,
    plan: Option<u64>,
    /// The plan came after the tests, and so ended the stream.
    is_closed: bool,
    tests: u64,
    /// Tests may come in any order, but a second test 1 is another program's.
    has_test_one: bool,
    has_failure: bool,
}

#[derive(Default)]
struct Tap {
    cases: Cases,
    is_recognised: bool,
    owns_line: bool,
    is_past_first_line: bool,
    stream: Stream,
    /// The script that `prove` says is running, and its parent.
    script: String,
    parent: Option<usize>,
    all_tests: u64,
    /// How often each name has occurred, by its hash with its parent.
    names: HashMap<u64, u32>,
    /// A failure waits for the comments below it.
    waiting: Option<(String, Verdict)>,
    comments: ClippedText,
    /// The failed subtests since the last test.
    subtests: ClippedText,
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
        let is_first = !std::mem::replace(&mut self.is_past_first_line, true);
        let follows_own_line = std::mem::replace(&mut self.owns_line, true);
        if let Some((is_ok, number, rest)) = self.test_line(line) {
            self.is_recognised |= is_first && number == Some(1)
                || number == Some(2) && self.stream.tests == 1 && follows_own_line;
            self.add_test(is_ok, number, rest)?;
        } else if let Some((count, comment)) = plan(line) {
            self.add_plan(count, comment)?;
        } else if line.starts_with("TAP version ") || line.starts_with("KTAP version ") {
            self.end_stream()?;
            (self.stream.has_version, self.is_recognised) = (true, true);
        } else if let Some(reason) = line.trim_start().strip_prefix("Bail out!") {
            self.is_recognised |= self.stream.plan.is_some() || self.stream.tests > 0;
            self.cases.incomplete = Some(text::message(&format!(
                "shows that the tests bailed out: {}",
                reason.trim()
            )));
        } else if line.starts_with(['#', ' ', '\t']) || line.is_empty() {
            self.owns_line = follows_own_line;
            self.comment(line)?;
        } else {
            self.owns_line = false;
            self.harness_line(line)?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, _: &[Format]) -> Result<Cases> {
        self.end_stream()?;
        Ok(self.cases)
    }
}

/// `1..5`, with any comment.
fn plan(line: &str) -> Option<(u64, &str)> {
    let rest = line.strip_prefix("1..")?;
    let (count, comment) = rest.split_once('#').unwrap_or((rest, ""));
    Some((count.trim_end().parse().ok()?, comment))
}

/// A test's description, and any directive with its reason. `\#` opens no directive.
fn split_directive(text: &str) -> (&str, Option<(&'static str, &str)>) {
    let directive = |at: usize| {
        let rest = text[at + 1..].trim_ascii_start();
        let word = ["SKIP", "TODO"].into_iter().find(|word| {
            rest.get(..4)
                .is_some_and(|start| start.eq_ignore_ascii_case(word))
        })?;
        let reason = || {
            rest.split_once(' ')
                .map_or("", |(_, reason)| reason.trim_ascii_start())
        };
        // `#todo` within a word, as in an address, is part of the description.
        let stands_alone =
            at == 0 || text[..at].ends_with([' ', '\t']) || text[at..].starts_with("# ");
        let is_escaped = text[..at]
            .bytes()
            .rev()
            .take_while(|byte| *byte == b'\\')
            .count()
            % 2
            == 1;
        let is_whole = word == "SKIP" || !rest[4..].starts_with(char::is_alphanumeric);
        (stands_alone && is_whole && !is_escaped).then(|| (&text[..at], Some((word, reason()))))
    };
    memchr::memchr_iter(b'#', text.as_bytes())
        .find_map(directive)
        .unwrap_or((text, None))
}

impl Tap {
    /// Whether the test is ok, its number, and the rest. Other tools print `ok` too, so outside a stream it needs more.
    fn test_line<'a>(&self, line: &'a str) -> Option<(bool, Option<u64>, &'a str)> {
        let (is_ok, rest) = line
            .strip_prefix("ok")
            .map(|rest| (true, rest))
            .or_else(|| Some((false, line.strip_prefix("not ok")?)))?;
        let rest = if rest.is_empty() {
            rest
        } else {
            rest.strip_prefix([' ', '\t'])?.trim_ascii_start()
        };
        let (digits, after) = rest.split_at(
            rest.bytes()
                .position(|byte| !byte.is_ascii_digit())
                .unwrap_or(rest.len()),
        );
        let number = digits
            .parse()
            .ok()
            .filter(|_| after.is_empty() || after.starts_with([' ', '\t']));
        let Stream {
            has_version,
            plan,
            is_closed,
            tests,
            ..
        } = self.stream;
        // `prove` prints a bare `ok` after a script's last test.
        let is_inside = !is_closed && plan.map_or(has_version || tests > 0, |plan| tests < plan);
        let rest = if number.is_some() {
            after.trim_ascii_start()
        } else {
            rest
        };
        (number.is_some() || is_inside || !is_ok || rest.starts_with("- "))
            .then_some((is_ok, number, rest))
    }

    fn add_test(&mut self, is_ok: bool, number: Option<u64>, rest: &str) -> Result {
        if self.stream.is_closed || number == Some(1) && self.stream.has_test_one {
            self.end_stream()?;
        }
        self.flush()?;
        self.is_recognised |= self.stream.plan.is_some();
        self.stream.tests += 1;
        self.stream.has_test_one |= number == Some(1);
        self.all_tests += 1;
        let (description, directive) = split_directive(rest);
        let verdict = match (is_ok, directive) {
            (_, Some(("SKIP", reason))) => Verdict::new(Status::Skipped, None, reason),
            (true, _) => Verdict::passed(),
            (false, Some(("TODO", reason))) => Verdict::new(Status::Xfailed, None, reason),
            (false, _) => Verdict {
                detail: self.subtests.take(),
                ..Verdict::new(Status::Failed, None, "")
            },
        };
        self.subtests.clear();
        let description = description
            .strip_prefix('-')
            .filter(|rest| rest.is_empty() || rest.starts_with(' '))
            .unwrap_or(description);
        let name: Cow<'_, str> = match without_time(description).trim_ascii() {
            "" => format!("test {}", number.unwrap_or(self.stream.tests)).into(),
            name if name.contains('\\') => name.replace("\\#", "#").replace("\\\\", "\\").into(),
            name => name.into(),
        };
        if verdict.status != Status::Failed {
            return self.add(&name, verdict);
        }
        self.stream.has_failure = true;
        self.waiting = Some((name.into_owned(), verdict));
        Ok(())
    }

    fn parent(&mut self) -> usize {
        *self
            .parent
            .get_or_insert_with(|| self.cases.parent(Parent::new(&self.script, "")))
    }

    /// Different tests often share a description, so the later ones are numbered.
    fn add(&mut self, name: &str, verdict: Verdict) -> Result {
        let parent = self.parent();
        let count = self
            .names
            .entry(self.names.hasher().hash_one((parent, name)))
            .or_default();
        *count += 1;
        // A numbered name may equal another description, and is no retry of it.
        self.cases.origin += 1;
        let name = if *count > 1 {
            Cow::from(format!("{name} #{count}"))
        } else {
            name.into()
        };
        self.cases.add(parent, &name, verdict)
    }

    fn comment(&mut self, line: &str) -> Result {
        let text = line.trim_ascii_start();
        if text.starts_with("# Subtest") {
            self.flush()?;
        } else if text.starts_with("not ok") {
            self.subtests.push_line(text);
        } else if self.waiting.is_some() && !text.is_empty() {
            self.comments
                .push_line(line.strip_prefix('#').unwrap_or(line));
        }
        Ok(())
    }

    fn flush(&mut self) -> Result {
        let Some((name, mut verdict)) = self.waiting.take() else {
            return Ok(());
        };
        verdict.detail += &self.comments.take();
        // These lines only repeat the test's name and place, or frame its YAML.
        let says_nothing =
            regex!(r"^(?:Failed test|at .* line \d+|Looks like you|---$|\.\.\.$|duration_ms:)");
        let lines = verdict
            .detail
            .lines()
            .map(str::trim)
            .filter(|line| !says_nothing.is_match(line));
        verdict.message = Vec::from_iter(lines.take(4)).join("\n");
        self.add(&name, verdict)
    }

    fn add_plan(&mut self, count: u64, comment: &str) -> Result {
        if self.stream.plan.is_some() {
            self.end_stream()?;
        }
        (self.stream.plan, self.stream.is_closed) =
            (Some(count), self.stream.tests > 0 || count == 0);
        self.is_recognised |= self.stream.tests > 0 || count == 0 && !comment.is_empty();
        if count > 0 || comment.is_empty() {
            return Ok(());
        }
        self.skip_script(
            split_directive(&format!("#{comment}"))
                .1
                .map_or(comment, |(_, reason)| reason),
        )
    }

    fn skip_script(&mut self, reason: &str) -> Result {
        let parent = self.parent();
        // Without a script's name, the fact would explain other programs' missed tests.
        if !self.script.is_empty() {
            self.cases.add_fact(parent, false, Cause::Disabled, reason);
        }
        bazel::add_target(
            &mut self.cases,
            parent,
            Verdict::new(Status::Skipped, Some(Cause::Disabled), reason),
        )
    }

    /// What `prove` prints around each script's output.
    fn harness_line(&mut self, line: &str) -> Result {
        if line.contains(" ..")
            && let Some(found) =
                regex!(r"^(?:\[[\d:]+\] )?(\S+\.\w+) \.{2,}(?: skipped: (.*)| ok\b.*)?$")
                    .captures(line)
        {
            self.end_stream()?;
            (self.script, self.parent) = (found[1].to_owned(), None);
            found
                .get(2)
                .map_or(Ok(()), |reason| self.skip_script(reason.as_str()))?;
        } else if line.starts_with("Dubious, test returned ") && !self.stream.has_failure {
            let parent = self.parent();
            self.cases
                .add(parent, WHOLE_SUITE, Verdict::new(Status::Error, None, line))?;
        } else if line.starts_with("Files=")
            && let Some(found) = regex!(r"^Files=\d+, Tests=(\d+), ").captures(line)
        {
            self.is_recognised = true;
            if found[1]
                .parse()
                .is_ok_and(|tests: u64| tests > take(&mut self.all_tests))
            {
                self.cases.incomplete = Some("does not name its tests; run prove with -v".into());
            }
        }
        Ok(())
    }

    fn end_stream(&mut self) -> Result {
        self.flush()?;
        let Stream {
            has_version,
            plan,
            tests,
            ..
        } = take(&mut self.stream);
        let problem = match plan {
            Some(plan) if plan != tests => {
                format!(
                    "has {} of the {} tests that it planned",
                    thousands(tests),
                    thousands(plan)
                )
            }
            None if has_version || tests > 0 => {
                "is truncated: its tests have no plan, such as `1..5`".into()
            }
            _ => return Ok(()),
        };
        self.cases.incomplete.get_or_insert(problem);
        Ok(())
    }
}

/// node-tap ends a description in `# time=12ms`.
fn without_time(description: &str) -> &str {
    if !description.ends_with('s') {
        return description;
    }
    let before = description
        .trim_end_matches(|letter: char| letter.is_ascii_digit() || ".ms".contains(letter));
    before.strip_suffix("# time=").unwrap_or(description)
}
