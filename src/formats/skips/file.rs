//! A skip list's file as text.

use regex::regex;

use super::FileError;
use crate::formats::source::encoding;

/// Of a file that is parsed into a tree, which takes many times its size.
const MAX_TREE_FILE_BYTES: usize = 8 << 20;

/// UTF-8 with line feeds, however the file was saved.
pub fn decode(bytes: &[u8]) -> Result<String, FileError> {
    let unrelated = |why: &str| Err(FileError::Unrelated(why.into()));
    if bytes.starts_with(b"PK\x03\x04") {
        return unrelated(
            "it is a workbook or an archive; save the sheet as CSV, or unpack the archive",
        );
    }
    let mut text = regex!("\r\n?")
        .replace_all(&encoding(bytes).decode(bytes).0, "\n")
        .into_owned();
    if !text.ends_with('\n') {
        text.push('\n');
    }
    // Exports leave a stray NUL in a cell. A binary file has them from its start, or throughout.
    let nuls = memchr::memchr_iter(0, text.as_bytes()).count();
    if text
        .lines()
        .next()
        .is_some_and(|first| first.contains('\0'))
        || nuls > text.len() / 20
    {
        unrelated("it is binary")
    } else {
        Ok(if nuls > 0 {
            text.replace('\0', "")
        } else {
            text
        })
    }
}

/// True if the text opens a JSON object, after any comments and preprocessor lines.
pub fn is_json(text: &str) -> bool {
    regex!(r"^\s*(?:(?:(?:#(?:.*\\[ \t]*\n)*|//).*\n|/\*(?:[^*]|\*+[^*/])*\*+/)\s*)*\{")
        .is_match(text)
}

pub fn check_size(text: &str, language: &str) -> Result<(), FileError> {
    let cause = || {
        format!(
            "a {language} list can be at most {} MiB long",
            MAX_TREE_FILE_BYTES >> 20
        )
    };
    if text.len() > MAX_TREE_FILE_BYTES {
        Err(FileError::Invalid(1, cause()))
    } else {
        Ok(())
    }
}

/// True if the test holds for at least half of the first lines that are neither empty nor comments, and for one.
pub fn most_lines(text: &str, test: impl Fn(&str) -> bool) -> bool {
    let lines = || {
        text.lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .take(1000)
    };
    lines().filter(|line| test(line)).count() * 2 >= lines().count().max(1)
}

/// Gives a function from a byte offset to its line number.
pub fn line_numbers(text: &str) -> impl Fn(usize) -> usize {
    let line_feeds: Vec<_> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
    move |offset| line_feeds.partition_point(|&line_feed| line_feed < offset) + 1
}
