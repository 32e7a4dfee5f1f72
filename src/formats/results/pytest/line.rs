//! Parses the kinds of line in pytest's console output.
//!
//! A test's parameters may hold any text, so its id is taken to end where a verdict fits.

use memchr::{memchr, memchr_iter, memchr2, memchr2_iter};

use super::node_id;
use crate::formats::text;
use crate::parity::Status::{self, Error, Failed, Passed, Skipped, Xfailed};

/// What a word such as `PASSED` reports.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StatusWord {
    Test(Status),
    Subtest(Status),
    /// A try failed, and the test runs again.
    Rerun,
}

/// The first match wins, so a word comes before any shorter word that it begins or ends with.
const STATUS_WORDS: [(&str, StatusWord); 15] = [
    ("SUBPASSED", StatusWord::Subtest(Passed)),
    ("SUBFAILED", StatusWord::Subtest(Failed)),
    ("SUBSKIPPED", StatusWord::Subtest(Skipped)),
    ("SUBXFAIL", StatusWord::Subtest(Xfailed)),
    ("PASSED", StatusWord::Test(Passed)),
    ("SKIPPED", StatusWord::Test(Skipped)),
    ("FAILED", StatusWord::Test(Failed)),
    ("ERROR", StatusWord::Test(Error)),
    ("XFAIL", StatusWord::Test(Xfailed)),
    ("XPASS", StatusWord::Test(Passed)),
    ("RERUN", StatusWord::Rerun),
    ("('RERUN', {'yellow': True})", StatusWord::Rerun),
    ("SUBPASS", StatusWord::Subtest(Passed)),
    ("SUBFAIL", StatusWord::Subtest(Failed)),
    ("SUBSKIP", StatusWord::Subtest(Skipped)),
];

/// Returns the status word that the text begins with, and the rest of the text.
pub fn leading_word(text: &str) -> Option<(StatusWord, &str)> {
    let first_byte = text.as_bytes().first();
    for (spelling, word) in &STATUS_WORDS {
        // Comparing one byte first is much faster, and this runs for each test.
        if spelling.as_bytes().first() == first_byte
            && let Some(rest) = text.strip_prefix(spelling)
        {
            return Some((*word, rest));
        }
    }
    None
}

/// Parses text that is only a verdict. Returns its word, and any reason with its brackets.
fn verdict(text: &str) -> Option<(StatusWord, &str)> {
    let (word, rest) = leading_word(text)?;
    let rest = after_pytorch_time(rest).unwrap_or(rest);
    match word {
        _ if rest.is_empty() => Some((word, "")),
        StatusWord::Subtest(_) => Some((word, "")),
        StatusWord::Test(Passed | Skipped | Xfailed) if rest.starts_with(" (") => {
            Some((word, &rest[1..]))
        }
        _ => None,
    }
}

/// Returns the text after the ` [0.01s]` that PyTorch puts between a word and its reason.
fn after_pytorch_time(text: &str) -> Option<&str> {
    let time = text.strip_prefix(" [")?;
    time.trim_start_matches(is_numeric).strip_prefix("s]")
}

/// Like [`verdict`], but the verdict may follow what the test printed last, as it does with `-s`.
pub fn verdict_after_output(text: &str) -> Option<(StatusWord, &str)> {
    if let Some(found) = verdict(text) {
        return Some(found);
    }
    for opening in ["SKIPPED (", "XFAIL (", "XPASS ("] {
        if let Some(start) = text.rfind(opening)
            && let Some(found) = verdict(&text[start..])
        {
            return Some(found);
        }
    }
    for (spelling, word) in &STATUS_WORDS {
        // A logged line may well end in ERROR, and the summary names the real errors.
        if text.ends_with(spelling) && *word != StatusWord::Test(Error) {
            return Some((*word, ""));
        }
    }
    None
}

fn is_numeric(letter: char) -> bool {
    letter.is_ascii_digit() || letter == '.'
}

/// Splits a line into its text and its progress mark, such as `[ 50%]`, `[3/7]` or `1.2ms`.
/// The mark is empty if there is none.
pub fn split_progress(line: &str) -> (&str, &str) {
    let mark_start = match line.as_bytes() {
        [.., b']'] => start_of_count_mark(line),
        [.., b'0'..=b'9' | b'u' | b'm', b's' | b'm'] => start_of_time_mark(line),
        _ => None,
    };
    match mark_start {
        Some(start) => (line[..start].trim_ascii_end(), &line[start..]),
        None => (line, ""),
    }
}

/// Returns where a closing `[ 50%]` or `[3/7]` begins.
fn start_of_count_mark(line: &str) -> Option<usize> {
    let bytes = line.strip_suffix(']')?.as_bytes();
    let start = bytes
        .iter()
        .rposition(|byte| !matches!(byte, b'0'..=b'9' | b' ' | b'/' | b'%'))?;
    let stands_alone = start == 0 || bytes[start - 1] == b' ';
    let is_mark = bytes[start] == b'[' && stands_alone && line[start..].contains(['%', '/']);
    is_mark.then_some(start)
}

/// Returns where a closing `1.2ms` or `1m 3s` begins, if it follows a verdict.
fn start_of_time_mark(line: &str) -> Option<usize> {
    let before = line.trim_end_matches(|letter| is_numeric(letter) || "umsh ".contains(letter));
    let time = line[before.len()..].strip_prefix(' ')?;
    if !time.trim_start().starts_with(is_numeric) {
        return None;
    }
    let follows_reason = before.ends_with(')');
    let follows_word = STATUS_WORDS.iter().any(|(word, _)| before.ends_with(word));
    (follows_reason || follows_word).then_some(before.len())
}

/// Returns true for the progress mark of a session's last test.
pub fn is_last_mark(progress: &str) -> bool {
    let inside = progress.trim_matches(['[', ']', ' ']);
    match inside.split_once('/') {
        Some((done, total)) => done == total,
        None => inside == "100%",
    }
}

/// Returns true for a line of `-q`, which has a letter for each test.
pub fn is_dots(text: &str, progress: &str) -> bool {
    progress.starts_with('[')
        && !text.is_empty()
        && text.bytes().all(|letter| b".FEsxXRuy,-".contains(&letter))
}

/// Whether a line may be other text that mentions a test, as in `running a.py::test_b`.
#[derive(Clone, Copy, PartialEq)]
pub enum Expected {
    /// A test is due, so a space before the `::` is part of its path.
    Test,
    AnyText,
}

/// Parses a line of `-v`, as [`split_progress`] split it. Returns the test's id and what follows.
pub fn id_and_rest<'a>(
    text: &'a str,
    progress: &str,
    expected: Expected,
) -> Option<(&'a str, &'a str)> {
    let has_progress = !progress.is_empty();
    let path_end = node_id::path_end(text)?;
    let path = &text.as_bytes()[..path_end];
    let path_has_space = memchr(b' ', path).is_some();
    let is_python = path.ends_with(b".py")
        && (has_progress
            || !path_has_space
            || (expected == Expected::Test && may_be_path(&text[..path_end])));
    if !is_python {
        // Plugins collect tests from other kinds of file.
        let is_file_name = !path_has_space && (path.is_empty() || path.contains(&b'.'));
        if !is_file_name {
            return None;
        }
    }

    // Before a progress mark, the last word is the verdict whatever the parameters hold.
    if has_progress
        && let Some(id) = text
            .strip_suffix(" PASSED")
            .or_else(|| text.strip_suffix(" FAILED"))
        && id.ends_with(']')
    {
        return Some((id, &text[id.len() + 1..]));
    }

    let id_end = if is_python {
        end_of_python_id(text, path_end)
    } else {
        // Such a test may have spaces in its name, so only a verdict shows where the name ends.
        possible_id_ends(text, path_end).find(|&space| may_follow_id(&text[space + 1..]))?
    };
    let rest = text.get(id_end + 1..).unwrap_or_default();
    Some((&text[..id_end], after_source_file(rest)))
}

/// Tells a path with a space in it from a logged line or a verdict that ends in a path.
pub fn may_be_path(text: &str) -> bool {
    !text.starts_with([' ', '[']) && !text.contains(": ") && leading_word(text).is_none()
}

/// Splits what follows a test's first word into the rest of its name and its verdict.
///
/// absltest's named parameters give methods names such as `test_norm_(0, 1)_true`.
pub fn rest_of_name_and_verdict(text: &str) -> Option<(&str, &str)> {
    if leading_word(text).is_some() {
        return None;
    }
    let mut spaces = memchr_iter(b' ', text.as_bytes());
    let space = spaces.find(|&space| may_follow_id(&text[space + 1..]))?;
    Some((&text[..space], after_source_file(&text[space + 1..])))
}

/// Cuts off what a test's teardown printed straight after a reason in brackets.
pub fn reason_without_output(text: &str) -> &str {
    let mut depth = 0_usize;
    for bracket in memchr2_iter(b'(', b')', text.as_bytes()) {
        if text.as_bytes()[bracket] == b'(' {
            depth += 1;
            continue;
        }
        depth = depth.saturating_sub(1);
        let (reason, rest) = text.split_at(bracket + 1);
        let starts_a_line = rest.starts_with(|next: char| next.is_alphanumeric() || next == '[');
        if depth == 0 && (starts_a_line || !text.ends_with(')')) {
            return reason;
        }
    }
    text
}

fn end_of_python_id(text: &str, path_end: usize) -> usize {
    let mut possible_ends = possible_id_ends(text, path_end).peekable();
    let Some(&first_end) = possible_ends.peek() else {
        // The name has no parameters, or has brackets in its middle.
        let name_and_verdict = rest_of_name_and_verdict(&text[path_end..]);
        return name_and_verdict.map_or(text.len(), |(name, _)| path_end + name.len());
    };
    let has_parameters = memchr(b'[', &text.as_bytes()[path_end..first_end]).is_some();
    if !has_parameters {
        return first_end;
    }
    possible_ends
        .find(|&space| may_follow_id(&text[space + 1..]))
        .unwrap_or(first_end)
}

/// Returns the positions of the spaces that lie before the parameters, or just after their end.
fn possible_id_ends(text: &str, path_end: usize) -> impl Iterator<Item = usize> {
    let parameters_start = node_id::parameters_start(text, path_end);
    memchr_iter(b' ', text.as_bytes())
        .filter(move |&space| space > path_end)
        .filter(move |&space| space < parameters_start || ends_parameters(&text[..space]))
}

fn may_follow_id(text: &str) -> bool {
    // After an id that fills the line, pytest cuts off the start of a reason: `SKIPPEDason)`.
    let has_reason = matches!(
        leading_word(text),
        Some((StatusWord::Test(Skipped | Xfailed), _))
    );
    text.starts_with("<- ") || has_reason || verdict(text).is_some()
}

/// Returns true if the id ends in `]`, or in `]@group` as under xdist.
fn ends_parameters(id: &str) -> bool {
    if id.ends_with(']') {
        return true;
    }
    let last_word = id.rsplit(' ').next().unwrap_or_default();
    last_word.contains("]@")
}

/// Skips the leading `<- file` that `-vv` prints after the id of an inherited test.
fn after_source_file(text: &str) -> &str {
    let Some(source) = text.strip_prefix("<- ") else {
        return text;
    };
    source.split_once(' ').map_or("", |(_file, rest)| rest)
}

/// Removes the closing `<- file` that `-vv` adds to the id of an inherited test.
fn without_source_file(id: &str) -> &str {
    if (id.ends_with(".py") || id.ends_with('>'))
        && let Some((id, _file)) = id.rsplit_once(" <- ")
    {
        return id;
    }
    id
}

/// xdist's `[gw0] [ 50%] PASSED id`.
pub struct WorkerVerdict<'a> {
    /// Such as `gw0`.
    pub worker: &'a str,
    pub progress: &'a str,
    pub word: StatusWord,
    pub id: &'a str,
}

pub fn worker_verdict(line: &str) -> Option<WorkerVerdict<'_>> {
    let after_worker = line.strip_prefix("[gw")?.trim_start_matches(is_numeric);
    let worker = &line[1..line.len() - after_worker.len()];
    let rest = after_worker.strip_prefix("] ")?;

    let progress_length = rest
        .bytes()
        .position(|byte| !b"[]%/ .0123456789umsh".contains(&byte))?;
    let (progress, rest) = rest.split_at(progress_length);

    let (word, id) = word_and_id(rest)?;
    let id = without_source_file(id);
    node_id::path_end(id)?;
    Some(WorkerVerdict {
        worker,
        progress,
        word,
        id,
    })
}

/// Parses `FAILED id`. A subtest's description may stand on either side of its word.
pub fn word_and_id(text: &str) -> Option<(StatusWord, &str)> {
    if let Some((word @ (StatusWord::Test(_) | StatusWord::Rerun), rest)) = leading_word(text) {
        let rest = after_pytorch_time(rest).unwrap_or(rest).strip_prefix(' ')?;
        let after_phase = rest
            .strip_prefix("at setup of ")
            .or_else(|| rest.strip_prefix("at teardown of "));
        return Some((word, after_phase.unwrap_or(rest)));
    }

    let extension = text.find(".py::")?;
    let word_start = match leading_word(text) {
        Some(_) => 0,
        None => text[..extension].rfind(" SUB")? + 1,
    };
    let (word, _) = leading_word(&text[word_start..])?;

    // The path may have spaces too, but a description ends in a bracket.
    let before_extension = &text[word_start..extension];
    let description_end = before_extension
        .rfind("] ")
        .max(before_extension.rfind(") "));
    let space = match description_end {
        Some(bracket) => bracket + 1,
        None => before_extension.find(' ')?,
    };
    Some((word, &text[word_start + space + 1..]))
}

/// Splits the summary's `id - message`. The message is empty if there is none.
pub fn id_and_message(text: &str) -> (&str, &str) {
    const DASH: &str = " - ";
    let parameters_start = text.find('[').unwrap_or(text.len());
    let mut first_after_parameters = None;
    for (position, _) in text.match_indices(DASH) {
        let id = &text[..position];
        let message = &text[position + DASH.len()..];
        if position < parameters_start {
            return (id, message);
        }
        if !ends_parameters(id) {
            continue;
        }
        // A message may be cut after an opening bracket, but it does not begin inside a pair.
        if !starts_inside_brackets(message) {
            return (id, message);
        }
        first_after_parameters.get_or_insert((id, message));
    }

    match first_after_parameters {
        Some(id_and_message) if !text.ends_with(']') => id_and_message,
        _ => (text, ""),
    }
}

fn starts_inside_brackets(text: &str) -> bool {
    let bytes = text.as_bytes();
    memchr2(b'[', b']', bytes).is_some_and(|bracket| bytes[bracket] == b']')
}

/// Returns the text of `==== text ====`, where `rule` is the letter that draws the line.
pub fn title(line: &str, rule: char) -> Option<&str> {
    let inside = line.strip_prefix(rule)?.strip_suffix(rule)?;
    let padded = inside.trim_matches(rule);
    padded.strip_prefix(' ')?.strip_suffix(' ')
}

/// The counts in a session's last line. They count reports, so a test with an error in its
/// teardown counts twice.
#[derive(Clone, Copy, Default)]
pub struct LastLine {
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
    pub passed_subtests: u64,
    pub millis: u64,
}

/// Parses `1 failed, 2 passed in 0.12s`.
pub fn totals(text: &str) -> Option<LastLine> {
    if !text.starts_with(is_numeric) && !text.starts_with("no tests ") {
        return None;
    }
    let (counts, time) = text.rsplit_once(" in ")?;
    // A long time is given twice, as in `75.10s (0:01:15)`.
    let time = time.split(" (").next()?;
    let seconds = time
        .strip_suffix(" seconds")
        .or_else(|| time.strip_suffix('s'))?;
    let mut totals = LastLine {
        millis: text::millis(seconds)?,
        ..LastLine::default()
    };

    let mut has_known_count = false;
    for count in counts.split(", ") {
        let (number, kind) = count.split_once(' ')?;
        let number = u64::from(number.parse::<u32>().unwrap_or_default());
        match kind {
            "passed" | "xpassed" => totals.passed += number,
            "failed" | "error" | "errors" => totals.failed += number,
            "skipped" | "xfailed" => totals.skipped += number,
            "subtests passed" => totals.passed_subtests += number,
            "tests ran" | "deselected" | "warning" | "warnings" => {}
            _ if kind.contains(" collected") => {}
            _ => continue,
        }
        has_known_count = true;
    }
    has_known_count.then_some(totals)
}
