//! A skip list's file as text, and the questions that several formats ask about it.

use regex::regex;

use super::FileError;
use crate::formats::MIB;
use crate::formats::source::encoding;

/// The limit for a file that is parsed into a tree, which takes many times the file's size.
const MAX_TREE_FILE_BYTES: usize = 8 * MIB;
/// A file is binary if more than one in this many bytes is NUL.
const BYTES_PER_STRAY_NUL: usize = 20;
/// How many lines are looked at to recognise a format.
const SAMPLED_LINES: usize = 1000;
const ZIP_SIGNATURE: &[u8] = b"PK\x03\x04";

/// Returns the file as UTF-8 in which every line ends in a line feed, however it was saved.
pub fn decode(bytes: &[u8]) -> Result<String, FileError> {
    if bytes.starts_with(ZIP_SIGNATURE) {
        return Err(FileError::unrelated(
            "it is a workbook or an archive; save the sheet as CSV, or unpack the archive",
        ));
    }
    let (decoded, _encoding, _had_errors) = encoding(bytes).decode(bytes);
    let mut text = regex!("\r\n?").replace_all(&decoded, "\n").into_owned();
    if !text.ends_with('\n') {
        text.push('\n');
    }

    // Exports leave a stray NUL in a cell. A binary file has them from its start, or throughout.
    let nuls = memchr::memchr_iter(0, text.as_bytes()).count();
    if nuls == 0 {
        return Ok(text);
    }
    let first_line = text.lines().next().unwrap_or_default();
    if first_line.contains('\0') || nuls > text.len() / BYTES_PER_STRAY_NUL {
        return Err(FileError::unrelated("it is binary"));
    }
    Ok(text.replace('\0', ""))
}

/// Whether the text opens a JSON object, after any comments and preprocessor lines.
pub fn is_json(text: &str) -> bool {
    let opening = regex!(
        r"(?x) ^\s*
        (?:
            (?:
                \# (?:.*\\[\x20\t]*\n)* .*\n    # A preprocessor line, and those that continue it.
                | //.*\n                        # A line comment.
                | /\* (?:[^*]|\*+[^*/])* \*+/   # A block comment.
            )
            \s*
        )*
        \{"
    );
    opening.is_match(text)
}

/// Refuses a file that is too large to be parsed into a tree.
pub fn check_size(text: &str, language: &str) -> Result<(), FileError> {
    if text.len() > MAX_TREE_FILE_BYTES {
        let limit = MAX_TREE_FILE_BYTES / MIB;
        let problem = format!("a {language} list can be at most {limit} MiB long");
        return Err(FileError::invalid(1, problem));
    }
    Ok(())
}

/// Returns each line with its number, counted from 1.
pub fn numbered_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines())
}

/// Returns the lines that are neither empty nor `#` comments, trimmed and with their numbers.
pub fn content_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    numbered_lines(text)
        .map(|(number, line)| (number, line.trim()))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

/// Whether at least half of the first [`content_lines`] meet the condition. False if none exist.
pub fn most_lines(text: &str, condition: impl Fn(&str) -> bool) -> bool {
    let mut sampled = 0;
    let mut matching = 0;
    for (_, line) in content_lines(text).take(SAMPLED_LINES) {
        sampled += 1;
        if condition(line) {
            matching += 1;
        }
    }
    matching > 0 && matching * 2 >= sampled
}

/// Finds the line on which a byte of a text is.
pub struct LineIndex {
    line_feeds: Vec<usize>,
}

impl LineIndex {
    pub fn new(text: &str) -> Self {
        let line_feeds = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        Self { line_feeds }
    }

    /// Lines are counted from 1.
    pub fn line_at(&self, offset: usize) -> usize {
        let line_feeds = &self.line_feeds;
        line_feeds.partition_point(|&line_feed| line_feed < offset) + 1
    }
}
