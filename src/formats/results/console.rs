//! Console logs. Results may begin after any amount of build output, so every reader follows the whole log.

use regex::regex;

use super::{Cases, FORMATS, FileError, Format, Reader, Result, bazel};
use crate::formats::limits::Budget;
use crate::formats::source::Source;
use crate::formats::text;

const MAX_LINE_BYTES: usize = 1 << 20;

pub trait LogReader {
    /// Takes a line without its colours and its CI prefix.
    fn line(&mut self, line: &str) -> Result;

    /// True once the log has shown this runner's output.
    fn is_recognised(&self) -> bool;

    /// True while the lines may be what this runner's tests print. Other readers do not see those.
    fn owns_output(&self) -> bool {
        false
    }

    /// `unread` are the later formats of the table that the log also holds.
    fn finish(self: Box<Self>, unread: &[Format]) -> Result<Cases>;
}

/// True if the text holds a runner's results.
pub fn has_results(text: &str) -> bool {
    text.contains("[ RUN      ]") || text.contains("Test project ")
}

pub fn read(mut source: Source<'_>, budget: &Budget) -> Result<Cases> {
    let start = |(format, _, reader): &(Format, _, Reader)| match reader {
        Reader::Log(new) => Some((*format, new(Cases::new(*format, budget)))),
        _ => None,
    };
    let mut readers: Vec<_> = FORMATS.iter().filter_map(start).collect();
    let mut owner: Option<usize> = None;
    let mut spare = Vec::new();
    let mut target = None;
    let mut number = 0_u64;
    while let Some(mut raw) = source.line(&mut spare, MAX_LINE_BYTES)? {
        number += 1;
        if text::has(&raw, 0) {
            raw = raw.replace('\0', "").into();
        }
        let line = text::without_colours(&raw);
        let line = without_ci_prefix(&line).trim_end();
        if number == 1 && line.starts_with("Start testing: ") {
            return Err(FileError::unrelated(
                "is CTest's LastTest.log, which leaves tests out; upload CTest's console output",
            ));
        }
        // Logs of several Bazel targets may have been joined, and then no one target is the file's.
        if line.trim_start().starts_with("Executing")
            && let Some(named) = bazel::target_in(line)
        {
            target = (number <= 3 || target.as_ref() == Some(&named)).then_some(named);
        }
        // The owner comes first. The others see the line only if it ends the owner's output.
        let first = owner.take();
        for at in first
            .into_iter()
            .chain((0..readers.len()).filter(|at| Some(*at) != first))
        {
            readers[at].1.line(line)?;
            if readers[at].1.owns_output() {
                owner = Some(at);
                break;
            }
        }
    }
    // A Bazel target's results are those of its `test.xml`.
    readers.retain(|(format, _)| target.is_none() || !format.may_be_nested());
    let mut recognised = readers
        .into_iter()
        .filter(|(_, reader)| reader.is_recognised());
    let Some((_, reader)) = recognised.next() else {
        return Err(FileError::Unrelated {
            why: "holds no test results in a format that onpar reads".into(),
            target,
        });
    };
    let unread = Vec::from_iter(recognised.map(|(format, _)| format));
    let mut cases = reader.finish(&unread)?;
    for format in unread.iter().filter(|format| format.may_be_nested()) {
        cases.warn(&format!(
            "results of another kind ({}) were not read; upload them separately",
            format.words()
        ));
    }
    cases.target = target;
    Ok(cases)
}

/// Removes what CI systems put before each line: GitHub's job and step, timestamps, GitLab's stream, Docker's step.
fn without_ci_prefix(line: &str) -> &str {
    let may_have_one = matches!(
        line.as_bytes(),
        [b'0'..=b'9' | b'#' | 0xef, ..] | [b'[', b'0'..=b'9' | b'A'..=b'Z', ..] | [b'A'..=b'Z', _, _, b' ', ..]
    );
    let has_tab = text::has(line, b'\t');
    if !may_have_one && !has_tab {
        return line;
    }
    let prefix = regex!(
        r"(?x) ^\x{feff}?(?:[^\t]*\t[^\t]*\t)??
        (?: \[?(?:\d{4}[-/]\d\d[-/]\d\d[T\ ]|[A-Z][a-z]{2}\ [\ \d]\d\ )?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?\]?
            (?:\ \d\d[OE]\+?)?(?:[\ \t]|$)
        | \#\d+\ \d+\.\d+\ )+"
    );
    // Most lines have no sign of a prefix, and are spared the search.
    let head = &line.as_bytes()[..line.len().min(32)];
    let has_time = memchr::memchr_iter(b':', head).any(|at| head.get(at + 3) == Some(&b':'));
    if !has_time && !line.starts_with(['#', '\u{feff}']) && !has_tab {
        return line;
    }
    &line[prefix.find(line).map_or(0, |prefix| prefix.end())..]
}
