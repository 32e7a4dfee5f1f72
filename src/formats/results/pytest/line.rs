//! The kinds of line in pytest's console output. Parameters may hold anything, so an id ends where a verdict fits.

use memchr::{memchr, memchr_iter, memchr2};

use crate::formats::text;
use crate::parity::Status::{self, Error, Failed, Passed, Skipped, Xfailed};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Word {
    Test(Status),
    Subtest(Status),
    /// A failed try.
    Rerun,
}

/// A word comes before any word that it ends in.
const WORDS: [(&str, Word); 15] = [
    ("SUBPASSED", Word::Subtest(Passed)),
    ("SUBFAILED", Word::Subtest(Failed)),
    ("SUBSKIPPED", Word::Subtest(Skipped)),
    ("SUBXFAIL", Word::Subtest(Xfailed)),
    ("PASSED", Word::Test(Passed)),
    ("SKIPPED", Word::Test(Skipped)),
    ("FAILED", Word::Test(Failed)),
    ("ERROR", Word::Test(Error)),
    ("XFAIL", Word::Test(Xfailed)),
    ("XPASS", Word::Test(Passed)),
    ("RERUN", Word::Rerun),
    ("('RERUN', {'yellow': True})", Word::Rerun),
    ("SUBPASS", Word::Subtest(Passed)),
    ("SUBFAIL", Word::Subtest(Failed)),
    ("SUBSKIP", Word::Subtest(Skipped)),
];

/// The word that the text begins with, and the rest.
pub fn word(text: &str) -> Option<(Word, &str)> {
    let first = text.as_bytes().first();
    let mut candidates = WORDS
        .iter()
        .filter(|(spelling, _)| spelling.as_bytes().first() == first);
    candidates.find_map(|(spelling, word)| Some((*word, text.strip_prefix(spelling)?)))
}

/// Text that is only a verdict: its word, and any reason with its brackets.
fn verdict(text: &str) -> Option<(Word, &str)> {
    let (word, rest) = word(text)?;
    // PyTorch puts the test's time before the reason.
    let timed = rest
        .strip_prefix(" [")
        .and_then(|rest| rest.trim_start_matches(is_numeric).strip_prefix("s]"));
    match (word, timed.unwrap_or(rest)) {
        (_, "") | (Word::Subtest(_), _) => Some((word, "")),
        (Word::Test(Passed | Skipped | Xfailed), rest) if rest.starts_with(" (") => {
            Some((word, &rest[1..]))
        }
        _ => None,
    }
}

/// With `-s`, a verdict follows whatever its test printed last.
pub fn verdict_after_output(text: &str) -> Option<(Word, &str)> {
    let with_reason = || {
        ["SKIPPED (", "XFAIL (", "XPASS ("]
            .iter()
            .find_map(|start| verdict(&text[text.rfind(start)?..]))
    };
    // A logged line may well end in ERROR, and the summary names real errors.
    let last = || {
        WORDS
            .iter()
            .find(|(spelling, word)| text.ends_with(spelling) && *word != Word::Test(Error))
    };
    verdict(text)
        .or_else(with_reason)
        .or_else(|| last().map(|(_, word)| (*word, "")))
}

fn is_numeric(letter: char) -> bool {
    letter.is_ascii_digit() || letter == '.'
}

/// A line without its `[ 50%]`, `[3/7]` or `1.2ms`, and that mark.
pub fn without_progress(line: &str) -> (&str, &str) {
    let is_number = |byte: &u8| matches!(byte, b'0'..=b'9' | b' ' | b'/' | b'%');
    let start = match line.as_bytes() {
        [before @ .., b']'] => before
            .iter()
            .rposition(|byte| !is_number(byte))
            .filter(|&at| {
                before[at] == b'['
                    && before[..at].last().is_none_or(|byte| *byte == b' ')
                    && line[at..].contains(['%', '/'])
            }),
        [.., b'0'..=b'9' | b'u' | b'm', b's' | b'm'] => {
            let before =
                line.trim_end_matches(|letter| is_numeric(letter) || "umsh ".contains(letter));
            let is_time = line[before.len()..]
                .strip_prefix(' ')
                .is_some_and(|time| time.trim_start().starts_with(is_numeric));
            let follows_verdict =
                before.ends_with(')') || WORDS.iter().any(|(word, _)| before.ends_with(word));
            (is_time && follows_verdict).then_some(before.len())
        }
        _ => None,
    };
    start.map_or((line, ""), |at| (line[..at].trim_ascii_end(), &line[at..]))
}

pub fn is_last_mark(progress: &str) -> bool {
    let inside = progress.trim_matches(['[', ']', ' ']);
    inside == "100%"
        || inside
            .split_once('/')
            .is_some_and(|(done, all)| done == all)
}

/// Where an id's first `::` is.
pub fn path_end(id: &str) -> Option<usize> {
    memchr_iter(b':', id.as_bytes()).find(|&at| id.as_bytes().get(at + 1) == Some(&b':'))
}

/// A line of `-v`, without its progress: the id, and what follows it.
pub fn test(line: &str, has_progress: bool) -> Option<(&str, &str)> {
    let names = path_end(line)?;
    let path = &line.as_bytes()[..names];
    let has_space = memchr(b' ', path).is_some();
    let is_python = path.ends_with(b".py") && (has_progress || !has_space);
    if !is_python && (has_space || !path.is_empty() && !path.contains(&b'.')) {
        return None;
    }
    // Before a progress mark, the last word is the verdict whatever the parameters hold.
    if has_progress
        && let Some(id) = line
            .strip_suffix(" PASSED")
            .or_else(|| line.strip_suffix(" FAILED"))
        && id.ends_with(']')
    {
        return Some((id, &line[id.len() + 1..]));
    }
    let parameters = memchr(b'[', &line.as_bytes()[names..]).map_or(line.len(), |at| names + at);
    let mut spaces = memchr_iter(b' ', line.as_bytes())
        .filter(|&at| at > names && (at < parameters || ends_parameters(&line[..at])));
    let first = spaces.clone().next();
    let fits = |at: &usize| line[at + 1..].starts_with("<- ") || verdict(&line[at + 1..]).is_some();
    // Only a test from another kind of file has spaces in its name.
    let fitting = if is_python && first.is_some_and(|at| at < parameters) {
        first
    } else {
        spaces.find(fits)
    };
    let Some(end) = fitting.or(first.filter(|_| is_python)) else {
        return is_python.then_some((line, ""));
    };
    let rest = &line[end + 1..];
    let after_source = rest
        .strip_prefix("<- ")
        .map(|source| source.split_once(' ').map_or("", |(_, rest)| rest));
    Some((&line[..end], after_source.unwrap_or(rest)))
}

/// True after `]`, and after `]@group`.
fn ends_parameters(id: &str) -> bool {
    id.ends_with(']')
        || id
            .rsplit(' ')
            .next()
            .is_some_and(|last| last.contains("]@"))
}

/// `-vv` adds `<- file` to an inherited test.
fn without_source(id: &str) -> &str {
    if id.ends_with(".py") || id.ends_with('>') {
        id.rsplit_once(" <- ").map_or(id, |(id, _)| id)
    } else {
        id
    }
}

/// xdist's `[gw0] [ 50%] PASSED id`: the progress, the word and the id.
pub fn worker_verdict(line: &str) -> Option<(&str, Word, &str)> {
    let rest = line
        .strip_prefix("[gw")?
        .trim_start_matches(is_numeric)
        .strip_prefix("] ")?;
    let (progress, rest) = rest.split_at(
        rest.bytes()
            .position(|byte| !b"[]%/ .0123456789umsh".contains(&byte))?,
    );
    let (word, id) = word_and_id(rest)?;
    Some((progress, word, without_source(id)))
}

/// `FAILED id`, where a subtest's description may stand on either side of the word.
pub fn word_and_id(text: &str) -> Option<(Word, &str)> {
    if let Some((word @ (Word::Test(_) | Word::Rerun), rest)) = word(text) {
        let rest = rest.strip_prefix(' ')?;
        let phased = rest
            .strip_prefix("at setup of ")
            .or_else(|| rest.strip_prefix("at teardown of "));
        return Some((word, phased.unwrap_or(rest)));
    }
    let (description, id) = text.split_at(text[..text.find(".py::")?].rfind(' ')? + 1);
    let (word, _) =
        word(description).or_else(|| word(&description[description.rfind(" SUB")? + 1..]))?;
    Some((word, id))
}

/// `id - message` in the summary.
pub fn id_and_message(text: &str) -> (&str, &str) {
    let parameters = text.find('[').unwrap_or(text.len());
    let splits = text
        .match_indices(" - ")
        .filter(|&(at, _)| at < parameters || ends_parameters(&text[..at]));
    // A message may be cut after an opening bracket, but does not begin inside a pair.
    let opens_first = |rest: &str| {
        memchr2(b'[', b']', rest.as_bytes()).is_none_or(|at| rest.as_bytes()[at] == b'[')
    };
    let best = splits
        .clone()
        .find(|&(at, _)| at < parameters || opens_first(&text[at..]));
    let split = best.or_else(|| splits.clone().next().filter(|_| !text.ends_with(']')));
    split.map_or((text, ""), |(at, _)| (&text[..at], &text[at + 3..]))
}

/// The text of `==== text ====`, for any such rule.
pub fn title(line: &str, rule: char) -> Option<&str> {
    let inside = line
        .strip_prefix(rule)?
        .strip_suffix(rule)?
        .trim_matches(rule);
    inside.strip_prefix(' ')?.strip_suffix(' ')
}

/// The closing line's counts. They are of reports, so a test with an error in its teardown counts twice.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
    pub millis: Option<u64>,
}

/// `1 failed, 2 passed in 0.12s`.
pub fn totals(text: &str) -> Option<Totals> {
    if !text.starts_with(is_numeric) && !text.starts_with("no tests ") {
        return None;
    }
    let (counts, time) = text.rsplit_once(" in ")?;
    let seconds = time.split(" (").next()?;
    let seconds = seconds
        .strip_suffix(" seconds")
        .or_else(|| seconds.strip_suffix('s'))?;
    let mut totals = Totals {
        millis: Some(text::millis(seconds)?),
        ..Totals::default()
    };
    let mut is_known = false;
    for count in counts.split(", ") {
        let (number, kind) = count.split_once(' ')?;
        let number = u64::from(number.parse::<u32>().unwrap_or_default());
        match kind {
            "passed" | "xpassed" => totals.passed += number,
            "failed" | "error" | "errors" => totals.failed += number,
            "skipped" | "xfailed" => totals.skipped += number,
            "tests ran" | "deselected" | "warning" | "warnings" => {}
            _ if kind.contains(" collected") => {}
            _ => continue,
        }
        is_known = true;
    }
    is_known.then_some(totals)
}
