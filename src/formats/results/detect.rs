//! Finds a file's row in the table of formats, by content, and runs its reader.

use std::io::{self, BufRead, Read};

use encoding_rs::UTF_8;
use regex::regex;

use super::{Cases, FORMATS, FileError, Node, Reader, Result, Tag, Xml, console, json_lines};
use crate::formats::limits::Budget;
use crate::formats::source::{HEAD_BYTES, Source};
use crate::formats::text;

/// A file with such a name that cannot be read is a lost result, not an unrelated file.
pub fn is_named_like_results(path: &str) -> bool {
    regex!(r"(?i-u)\.(?:xml|zip|tar|tgz|txz|tbz2)(?:\.(?:zst|gz|bz2|xz))*$").is_match(path)
}

pub fn read(reader: &mut dyn Read, path: &str, budget: &Budget) -> Result<Cases> {
    let mut found = read_by_content(Source::new(reader), path, budget);
    match &mut found {
        Ok(cases) => {
            cases.compact();
            cases.charge_budget()?;
        }
        // Damage can make a report look like something else, and an archive's checksum comes at the end.
        Err(FileError::Unrelated { .. }) if is_named_like_results(path) => {
            _ = io::copy(reader, &mut io::sink())?
        }
        Err(_) => {}
    }
    found
}

fn read_by_content(mut source: Source<'_>, path: &str, budget: &Budget) -> Result<Cases> {
    let bytes = source.peek(HEAD_BYTES)?;
    let is_whole = bytes.len() < HEAD_BYTES;
    let untrimmed = UTF_8
        .decode_without_bom_handling(&bytes[..bytes.len().min(HEAD_BYTES)])
        .0
        .into_owned();
    let head =
        untrimmed.trim_start_matches(|letter: char| letter.is_whitespace() || letter == '\u{feff}');
    source.consume(untrimmed.len() - head.len());
    let is_empty = head.is_empty() && is_whole;
    // Other JSON Lines files are unrelated, but an empty one may be a lost report.
    let is_expected = is_named_like_results(path) || is_empty && json_lines::has_extension(path);

    if !is_empty && let Some(start) = start_of_xml(head, path) {
        source.consume(start);
        return read_xml(Xml::new(source), is_expected, budget);
    }
    for (format, _, reader) in FORMATS {
        if let Reader::Text(recognises, read) = reader
            && recognises(head, path)
        {
            return read(source, Cases::new(*format, budget));
        }
    }
    let found = if is_empty {
        Err(FileError::unrelated("is empty"))
    } else if is_binary(head) {
        Err(FileError::unrelated("is binary data, not test results"))
    } else {
        console::read(source, budget)
    };
    match found {
        Err(FileError::Unrelated { why, .. }) if is_expected => Err(FileError::Invalid(why)),
        found => found,
    }
}

/// A runner that writes its report to standard output may print a few lines first, and a log may open with `<`.
fn start_of_xml(head: &str, path: &str) -> Option<usize> {
    let markup = regex!(r"^<(\?|!|[A-Za-z_][\w.:-]*([\s/]|>($|[^:])|$)|$)");
    if markup.is_match(head)
        && (head.contains("<test") || head.contains("<Site") || !console::has_results(head))
    {
        return Some(0);
    }
    if !(is_named_like_results(path) || path.is_empty()) {
        return None;
    }
    let start = if head.is_empty() {
        0
    } else {
        regex!(r"(?m)^[ \t]*(<\?xml |<testsuites?[\s>])")
            .find(head)?
            .start()
    };
    (!console::has_results(&head[..start])).then_some(start)
}

fn is_binary(head: &str) -> bool {
    let is_odd = |letter: &char| {
        *letter == '\u{fffd}' || letter.is_control() && !"\n\r\t\x1b\x08".contains(*letter)
    };
    head.chars().filter(is_odd).count() * 4 > head.chars().count()
}

fn read_xml(mut xml: Xml<'_>, is_expected: bool, budget: &Budget) -> Result<Cases> {
    let root = loop {
        match xml.next() {
            Ok(Node::Open(tag)) => break tag.content().to_owned(),
            Ok(Node::End) => {
                return Err(FileError::Invalid(
                    "is truncated: the XML ends before its first element".into(),
                ));
            }
            Ok(_) => {}
            Err(error) => {
                return Err(if is_expected {
                    error
                } else {
                    FileError::unrelated(error.to_string())
                });
            }
        }
    };
    let root = Tag::new(&root);
    for (format, _, reader) in FORMATS {
        if let Reader::Xml(roots, read) = reader
            && roots.contains(&root.name())
        {
            return read(xml, &root, Cases::new(*format, budget));
        }
    }
    Err(match root.name() {
        "Catch" | "Catch2TestRun" => {
            FileError::unrelated("is Catch2's own XML; run it with --reporter junit")
        }
        "html" | "HTML" | "Error" if is_expected => {
            FileError::Invalid("is a web page, as a failed download leaves".into())
        }
        other => FileError::unrelated(format!(
            "is XML of another kind: its root is <{}>",
            text::name(other)
        )),
    })
}
