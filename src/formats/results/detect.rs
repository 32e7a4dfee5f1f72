//! Finds a file's format by its content, and runs the reader of that format.

use std::io::{self, BufRead, Read};

use encoding_rs::UTF_8;
use regex::regex;

use super::{
    Cases, FileError, Node, Pattern, READERS, Reader, Result, Tag, Xml, console, json_lines,
};
use crate::formats::limits::Budget;
use crate::formats::source::{HEAD_BYTES, Source};
use crate::formats::text;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Returns true for the name of a report or an archive. If such a file cannot be read, results
/// were lost, so it must not be ignored as unrelated.
pub fn is_named_like_results(path: &str) -> bool {
    regex!(r"(?i-u)\.(?:xml|zip|tar|tgz|txz|tbz2)(?:\.(?:zst|gz|bz2|xz))*$").is_match(path)
}

/// Reads one file of any format. In a log, the uploader's `pattern` goes before onpar's readers.
pub fn read(
    reader: &mut dyn Read,
    path: &str,
    pattern: Option<&Pattern>,
    budget: &Budget,
) -> Result<Cases> {
    match read_by_content(Source::new(reader), path, pattern, budget) {
        Ok(mut cases) => {
            cases.compact();
            cases.charge_budget()?;
            Ok(cases)
        }
        Err(error @ FileError::Unrelated { .. }) if is_named_like_results(path) => {
            // Damage can make a report look like something else. Reading on to the end lets the
            // archive around it check its checksum.
            io::copy(reader, &mut io::sink())?;
            Err(error)
        }
        Err(error) => Err(error),
    }
}

fn read_by_content(
    mut source: Source<'_>,
    path: &str,
    pattern: Option<&Pattern>,
    budget: &Budget,
) -> Result<Cases> {
    let bytes = source.peek(HEAD_BYTES)?;
    let is_whole_file = bytes.len() < HEAD_BYTES;
    let head_bytes = &bytes[..bytes.len().min(HEAD_BYTES)];
    let untrimmed = UTF_8.decode_without_bom_handling(head_bytes).0.into_owned();
    let head = untrimmed
        .trim_start_matches(|letter: char| letter.is_whitespace() || letter == BYTE_ORDER_MARK);
    if pattern.is_some_and(|pattern| is_log_for(pattern, &untrimmed)) {
        return console::read(source, pattern, budget);
    }
    source.consume(untrimmed.len() - head.len());

    let is_empty = head.is_empty() && is_whole_file;
    // JSON Lines of another kind are unrelated, but an empty such file may be a lost report.
    let must_hold_results =
        is_named_like_results(path) || (is_empty && json_lines::has_extension(path));

    if !is_empty && let Some(start) = start_of_xml(head, path) {
        source.consume(start);
        return read_xml(Xml::new(source), must_hold_results, budget);
    }
    for (format, reader) in READERS {
        if let Reader::Text { recognises, read } = reader
            && recognises(head, path)
        {
            return read(source, Cases::new(*format, budget));
        }
    }

    let result = if is_empty {
        Err(FileError::unrelated("is empty"))
    } else if is_binary(head) {
        Err(FileError::unrelated("is binary data, not test results"))
    } else {
        console::read(source, pattern, budget)
    };
    match result {
        Err(FileError::Unrelated { why, .. }) if must_hold_results => Err(FileError::Invalid(why)),
        result => result,
    }
}

/// Returns true if the pattern matches in the head of a file that is no XML or JSON report.
///
/// Such a file is a log even if it looks like CSV, and its first line keeps its indentation.
fn is_log_for(pattern: &Pattern, head: &str) -> bool {
    let report = regex!(r#"^\s*\{\s*"|<\?xml |<testsuites?[\s>]"#);
    !report.is_match(head) && head.lines().any(|line| pattern.matches(line))
}

/// Returns where the XML begins, or None if the file is not XML.
fn start_of_xml(head: &str, path: &str) -> Option<usize> {
    let markup = regex!(r"^<(\?|!|[A-Za-z_][\w.:-]*([\s/]|>($|[^:])|$)|$)");
    if markup.is_match(head) {
        // A log may open with `<` too.
        let has_report_tag = head.contains("<test") || head.contains("<Site");
        if has_report_tag || !console::has_results(head) {
            return Some(0);
        }
    }

    // A runner that writes its report to standard output may print a few lines first.
    if !is_named_like_results(path) && !path.is_empty() {
        return None;
    }
    if head.is_empty() {
        return Some(0);
    }
    let report = regex!(r"(?m)^[ \t]*(<\?xml |<testsuites?[\s>])").find(head)?;
    if console::has_results(&head[..report.start()]) {
        return None;
    }
    Some(report.start())
}

/// Returns true if over a quarter of the characters do not belong in text.
fn is_binary(head: &str) -> bool {
    let odd_letters = head.chars().filter(|&letter| !is_text(letter)).count();
    odd_letters * 4 > head.chars().count()
}

fn is_text(letter: char) -> bool {
    match letter {
        char::REPLACEMENT_CHARACTER => false,
        '\n' | '\r' | '\t' | '\x1b' | '\x08' => true,
        _ => !letter.is_control(),
    }
}

/// Chooses the reader by the root element.
fn read_xml(mut xml: Xml<'_>, must_hold_results: bool, budget: &Budget) -> Result<Cases> {
    let root_text = loop {
        match xml.next() {
            Ok(Node::Open(tag)) => break tag.content().to_owned(),
            Ok(Node::End) => {
                let why = "is truncated: the XML ends before its first element";
                return Err(FileError::Invalid(why.into()));
            }
            Ok(Node::Close | Node::Other) => {}
            Err(error) if must_hold_results => return Err(error),
            Err(error) => return Err(FileError::unrelated(error.to_string())),
        }
    };
    let root = Tag::new(&root_text);

    for (format, reader) in READERS {
        if let Reader::Xml { roots, read } = reader
            && roots.contains(&root.name())
        {
            return read(xml, &root, Cases::new(*format, budget));
        }
    }

    Err(match root.name() {
        "Catch" | "Catch2TestRun" => {
            FileError::unrelated("is Catch2's own XML; run it with --reporter junit")
        }
        "html" | "HTML" | "Error" if must_hold_results => {
            FileError::Invalid("is a web page, as a failed download leaves".into())
        }
        name => FileError::unrelated(format!(
            "is XML of another kind: its root is <{}>",
            text::name(name)
        )),
    })
}
