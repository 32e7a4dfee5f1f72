//! Console logs. Results may begin after any amount of build output, so the readers of all log
//! formats follow the whole log side by side. The first that recognised its runner wins.

use regex::regex;

use super::pattern::PatternLog;
use super::{Cases, FileError, Format, Pattern, READERS, Reader, Result, bazel};
use crate::formats::limits::Budget;
use crate::formats::source::Source;
use crate::formats::text;

const MAX_LINE_BYTES: usize = 1024 * 1024;
/// A Bazel `test.log` names its target within this many lines.
const BAZEL_HEADER_LINES: u64 = 3;
/// A timestamp that is part of a prefix lies within this many bytes.
const TIMESTAMP_SEARCH_BYTES: usize = 32;

/// Follows one runner's output through a log.
pub trait LogReader {
    /// Reads a line, from which colours and any CI prefix were removed.
    fn line(&mut self, line: &str) -> Result;

    /// Returns true once the log has shown this runner's output.
    fn is_recognised(&self) -> bool;

    /// Returns true while the lines may be what this runner's tests print. Other readers do not
    /// see those lines.
    fn owns_output(&self) -> bool {
        false
    }

    /// Returns the results. `unread` lists the other formats that were recognised in the log.
    fn finish(self: Box<Self>, unread: &[Format]) -> Result<Cases>;
}

/// Returns true if the text holds the console output of googletest or CTest.
pub fn has_results(text: &str) -> bool {
    text.contains("[ RUN      ]") || text.contains("Test project ")
}

pub fn read(mut source: Source<'_>, pattern: Option<&Pattern>, budget: &Budget) -> Result<Cases> {
    let mut log = Log::new(budget);
    let mut own_reader = pattern.map(|pattern| pattern.reader(Cases::new(Format::Pattern, budget)));
    let mut line_buffer = Vec::new();
    while let Some(mut raw) = source.line(&mut line_buffer, MAX_LINE_BYTES)? {
        if text::contains_ascii(&raw, b'\0') {
            raw = raw.replace('\0', "").into();
        }
        let whole_line = text::without_colours(&raw);
        let line = without_ci_prefix(&whole_line).trim_end();
        if let Some(own_reader) = &mut own_reader {
            own_reader.read_either(line, &whole_line)?;
        }
        log.read_line(line)?;
    }

    match own_reader {
        Some(own_reader) if own_reader.is_recognised() => log.finish_with_pattern(own_reader),
        _ => log.finish(),
    }
}

struct Candidate {
    format: Format,
    reader: Box<dyn LogReader>,
}

#[derive(Default)]
struct Log {
    candidates: Vec<Candidate>,
    /// The index of the candidate that owned the last line.
    owner: Option<usize>,
    line_number: u64,
    /// The Bazel target whose `test.log` this is.
    target: Option<String>,
}

impl Log {
    fn new(budget: &Budget) -> Self {
        let mut log = Self::default();
        for (format, reader) in READERS {
            if let Reader::Log(new_reader) = reader {
                log.candidates.push(Candidate {
                    format: *format,
                    reader: new_reader(Cases::new(*format, budget)),
                });
            }
        }
        log
    }

    fn read_line(&mut self, line: &str) -> Result {
        self.line_number += 1;
        if self.line_number == 1 && line.starts_with("Start testing: ") {
            return Err(FileError::unrelated(
                "is CTest's LastTest.log, which leaves tests out; upload CTest's console output",
            ));
        }
        if line.trim_start().starts_with("Executing")
            && let Some(target) = bazel::target_in(line)
        {
            self.note_target(target);
        }

        // The owner comes first. The others see the line only if it ends the owner's output.
        let last_owner = self.owner.take();
        if let Some(index) = last_owner
            && self.offer(index, line)?
        {
            return Ok(());
        }
        for index in 0..self.candidates.len() {
            if Some(index) != last_owner && self.offer(index, line)? {
                break;
            }
        }
        Ok(())
    }

    /// Gives the line to one candidate. Returns true if that candidate owns it.
    fn offer(&mut self, index: usize, line: &str) -> Result<bool> {
        let reader = &mut self.candidates[index].reader;
        reader.line(line)?;
        let is_owner = reader.owns_output();
        if is_owner {
            self.owner = Some(index);
        }
        Ok(is_owner)
    }

    fn note_target(&mut self, target: String) {
        if self.line_number <= BAZEL_HEADER_LINES {
            self.target = Some(target);
        } else if self.target != Some(target) {
            // The logs of several targets were joined, so the file belongs to none of them.
            self.target = None;
        }
    }

    /// Returns what the uploader's pattern read, in place of all other results in the log.
    fn finish_with_pattern(self, own_reader: PatternLog<'_>) -> Result<Cases> {
        let mut cases = Box::new(own_reader).finish(&[])?;
        for Candidate { format, reader } in self.candidates {
            if reader.is_recognised() {
                cases.warn(&unread_warning(format));
            }
        }
        cases.target = self.target;
        Ok(cases)
    }

    fn finish(mut self) -> Result<Cases> {
        self.candidates
            .retain(|candidate| candidate.reader.is_recognised());
        if self.target.is_some() {
            // The results of a Bazel target are in its `test.xml`, whatever its tests print.
            self.candidates
                .retain(|candidate| !candidate.format.may_be_nested());
        }

        let mut candidates = self.candidates.into_iter();
        let Some(winner) = candidates.next() else {
            return Err(FileError::Unrelated {
                why: "holds no test results in a format that onpar reads".into(),
                target: self.target,
            });
        };
        let unread: Vec<Format> = candidates.map(|candidate| candidate.format).collect();

        let mut cases = winner.reader.finish(&unread)?;
        for format in unread {
            if format.may_be_nested() || format == Format::AbsltestLog {
                cases.warn(&unread_warning(format));
            }
        }
        cases.target = self.target;
        Ok(cases)
    }
}

fn unread_warning(format: Format) -> String {
    let kind = format.display_name();
    format!("results of another kind ({kind}) were not read; upload them separately")
}

/// Removes what CI systems put before each line.
fn without_ci_prefix(line: &str) -> &str {
    if !may_have_ci_prefix(line) {
        return line;
    }
    let prefix_pattern = regex!(
        r"(?x) ^\x{feff}?
        (?:[^\t]*\t[^\t]*\t)??                                           # GitHub's job and step
        (?:
            \[?
            (?:\d{4}[-/]\d\d[-/]\d\d[T\ ]|[A-Z][a-z]{2}\ [\ \d]\d\ )?    # a date
            \d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?              # a time
            \]?
            (?:\ \d\d[OE]\+?)?                                           # GitLab's stream
            (?:[\ \t]|$)
        |
            \#\d+\ \d+\.\d+\x20                                          # Docker's step
        )+"
    );
    match prefix_pattern.find(line) {
        Some(prefix) => &line[prefix.end()..],
        None => line,
    }
}

/// A quick test that spares most lines the search for a prefix.
fn may_have_ci_prefix(line: &str) -> bool {
    if text::contains_ascii(line, b'\t') || line.starts_with('#') || line.starts_with('\u{feff}') {
        return true;
    }
    let bytes = line.as_bytes();
    let starts_like_a_timestamp = matches!(
        bytes,
        [b'0'..=b'9', ..] | [b'[', b'0'..=b'9' | b'A'..=b'Z', ..] | [b'A'..=b'Z', _, _, b' ', ..]
    );
    if !starts_like_a_timestamp {
        return false;
    }
    // A time has two colons with the minutes between them.
    let head = &bytes[..bytes.len().min(TIMESTAMP_SEARCH_BYTES)];
    memchr::memchr_iter(b':', head).any(|colon| head.get(colon + ":00".len()) == Some(&b':'))
}
