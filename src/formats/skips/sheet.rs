//! The ROCm PyTorch team's skip-reasons TSV and status CSV, also as spreadsheets save them.

use csv::{ReaderBuilder, StringRecord};

use super::{FileError, ListBuilder, file};
use crate::formats::layout::without_module;
use crate::parity::ingest::python_names::without_dist_suffix;
use crate::parity::ledger::skip_lists::{Listing, SkipMatcher};

const IDENTITY: [&str; 3] = ["test_file", "test_class", "test_name"];
const NOTES: [&str; 3] = ["skip_reason", "assignee", "comments"];
/// Titles and empty rows may stand above the header.
const LAST_HEADER_LINE: usize = 30;

struct Header {
    offset: usize,
    delimiter: u8,
    columns: Vec<String>,
}

impl Header {
    fn find(text: &str) -> Option<Self> {
        let mut offset = 0;
        for line in text.split_inclusive('\n').take(LAST_HEADER_LINE) {
            for delimiter in *b"\t,;|" {
                let Some(Ok(cells)) = reader(line, delimiter).into_records().next() else {
                    continue;
                };
                let columns: Vec<_> = cells.iter().map(column_name).collect();
                let is_known = |name: &&String| {
                    IDENTITY.contains(&name.as_str()) || NOTES.contains(&name.as_str())
                };
                if columns.iter().filter(is_known).count() >= 2 {
                    return Some(Self {
                        offset,
                        delimiter,
                        columns,
                    });
                }
            }
            offset += line.len();
        }
        None
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column == name)
    }
}

fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text.as_bytes())
}

/// `Test Name` is `test_name`.
fn column_name(cell: &str) -> String {
    let words = cell
        .split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_lowercase()
}

pub fn recognises(_: &str, text: &str) -> bool {
    Header::find(text).is_some()
}

pub fn read(text: &str, list: &mut ListBuilder) -> Result<(), FileError> {
    let header =
        Header::find(text).ok_or_else(|| FileError::Unrelated("it has no header".into()))?;
    let line_at = file::line_numbers(text);
    let identity = IDENTITY.map(|name| header.position(name));
    let notes = NOTES.map(|name| header.position(name));
    if notes.iter().all(Option::is_none) {
        return Err(FileError::Unrelated(format!(
            "its header has none of {}",
            NOTES.join(", ")
        )));
    }
    if let Some(absent) = IDENTITY.iter().find(|name| header.position(name).is_none()) {
        return Err(FileError::Invalid(
            line_at(header.offset),
            format!("the header has no {absent} column"),
        ));
    }
    // A status CSV names its target first.
    let target = header
        .columns
        .iter()
        .find_map(|column| column.strip_prefix("status_"));
    let on: Vec<String> = target
        .filter(|target| *target == "rocm")
        .map(str::to_owned)
        .into_iter()
        .collect();
    let body = &text[header.offset..];
    let mut rows = reader(body, header.delimiter);
    let mut row = StringRecord::new();
    loop {
        let start = usize::try_from(rows.position().byte()).unwrap_or(body.len());
        let empty_lines = body
            .bytes()
            .skip(start)
            .take_while(|byte| *byte == b'\n')
            .count();
        let line = line_at(header.offset + start + empty_lines);
        if !rows
            .read_record(&mut row)
            .map_err(|error| FileError::Invalid(line, error.to_string()))?
        {
            return Ok(());
        }
        let written = body
            .as_bytes()
            .get(start + empty_lines..rows.position().byte() as usize)
            .unwrap_or_default();
        check_quotes(written, header.delimiter, line, list)?;
        let cell = |position: Option<usize>| {
            position
                .and_then(|position| row.get(position))
                .unwrap_or_default()
                .trim()
        };
        let identity = identity.map(cell);
        let notes = notes.map(cell);
        if notes.iter().all(|note| note.is_empty()) || column_name(identity[2]) == "test_name" {
            continue;
        }
        if row
            .iter()
            .skip(header.columns.len())
            .any(|extra| !extra.trim().is_empty())
        {
            list.warn(
                line,
                "the row has more cells than the header; quote a cell that holds the separator",
            );
        }
        if identity[2].is_empty() {
            list.warn(line, "the row is left out: it has no test_name");
            continue;
        }
        // The first row wins, as in the scripts that the sheets are kept for. Each config repeats a test's row.
        let listing = Listing {
            on: on.clone(),
            line,
            ..listing(identity, notes)
        };
        if let Some((first, again)) = list.add_unless_listed(listing, matcher(identity))?
            && (&first.reason, &first.owner) != (&again.reason, &again.owner)
        {
            let warning = format!(
                "duplicate row for {}: line {} is kept, and line {line} is not",
                again.test, first.line
            );
            list.warn(line, &warning);
        }
    }
}

/// The CSV reader takes any quoting, and so lets a stray quote swallow the rows after it.
fn check_quotes(
    row: &[u8],
    delimiter: u8,
    line: usize,
    list: &mut ListBuilder,
) -> Result<(), FileError> {
    let mut quotes = memchr::memchr_iter(b'"', row).peekable();
    while let Some(opening) = quotes.next() {
        if row[..opening]
            .last()
            .is_some_and(|before| *before != delimiter)
        {
            continue;
        }
        let mut closing = quotes.next();
        while closing.is_some_and(|at| quotes.next_if_eq(&(at + 1)).is_some()) {
            closing = quotes.next();
        }
        let ends_cell = |at: usize| {
            row.get(at + 1)
                .is_none_or(|after| [delimiter, b'\n'].contains(after))
        };
        let own_line = || line + memchr::memchr_iter(b'\n', &row[..opening]).count();
        match closing {
            Some(at) if ends_cell(at) => {}
            Some(at) if !row[opening..at].contains(&b'\n') => {
                let warning = "a cell goes on after its closing quote; quote all of it, and double the quotes inside";
                list.warn(line, warning);
            }
            _ => {
                return Err(FileError::Invalid(
                    own_line(),
                    "a cell opens a quote and does not end with one".into(),
                ));
            }
        }
    }
    Ok(())
}

fn listing(identity: [&str; 3], [category, assignee, comments]: [&str; 3]) -> Listing {
    let joined = |parts: &[&str], by| {
        parts
            .iter()
            .filter(|part| !part.is_empty())
            .copied()
            .collect::<Vec<_>>()
            .join(by)
    };
    let given = |cell: &str| (!cell.is_empty()).then(|| cell.to_owned());
    Listing {
        test: joined(&identity, "::"),
        reason: joined(&[category, comments], ": "),
        owner: given(assignee),
        category: given(category),
        ..Listing::default()
    }
}

fn matcher([file, class, name]: [&str; 3]) -> SkipMatcher {
    // The scripts leave the module in the class where the file has a `_dist-*` suffix, or the test has no class.
    let module = without_dist_suffix(file);
    SkipMatcher::Exact {
        suite: file.into(),
        class: without_module(class, module).into(),
        name: name.into(),
    }
}
