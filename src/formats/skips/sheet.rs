//! The ROCm PyTorch team's skip-reasons TSV and status CSV, also as spreadsheets save them.

use csv::{ReaderBuilder, StringRecord};
use itertools::Itertools;

use super::builder::{Duplicate, new_listing};
use super::file::LineIndex;
use super::{FileError, ListBuilder};
use crate::formats::layout::without_module;
use crate::parity::ingest::python_names::without_dist_suffix;
use crate::parity::ledger::skip_lists::{Listing, SkipMatcher};

/// The columns that name the test. A sheet needs all of them.
const TEST_COLUMNS: [&str; 3] = ["test_file", "test_class", "test_name"];
/// The columns that explain it. A sheet needs at least one.
const NOTE_COLUMNS: [&str; 3] = ["skip_reason", "assignee", "comments"];
const DELIMITERS: [u8; 4] = *b"\t,;|";
/// Titles and empty rows may stand above the header.
const LAST_HEADER_LINE: usize = 30;

pub fn recognises(_name: &str, text: &str) -> bool {
    Header::find(text).is_some()
}

pub fn read(text: &str, list: &mut ListBuilder) -> Result<(), FileError> {
    let Some(header) = Header::find(text) else {
        return Err(FileError::unrelated("it has no header"));
    };
    let lines = LineIndex::new(text);
    header.check_columns(lines.line_at(header.offset))?;
    let columns = Columns::of(&header);

    let table = &text.as_bytes()[header.offset..];
    let mut reader = csv_reader(table, header.delimiter);
    let mut record = StringRecord::new();
    loop {
        // The reader passes over empty lines, so the row starts after them.
        let mut start = reader.position().byte() as usize;
        while table.get(start) == Some(&b'\n') {
            start += 1;
        }
        let line = lines.line_at(header.offset + start);

        match reader.read_record(&mut record) {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(error) => return Err(FileError::invalid(line, error.to_string())),
        }
        let end = reader.position().byte() as usize;
        let written = table.get(start..end).unwrap_or_default();
        check_quotes(written, header.delimiter, line, list)?;
        add_row(&record, &columns, line, list)?;
    }
}

struct Header {
    /// Where its line starts in the text.
    offset: usize,
    delimiter: u8,
    names: Vec<String>,
}

impl Header {
    /// Finds the first line that has two known columns, with any of the delimiters.
    fn find(text: &str) -> Option<Self> {
        let mut offset = 0;
        for line in text.split_inclusive('\n').take(LAST_HEADER_LINE) {
            for delimiter in DELIMITERS {
                let mut records = csv_reader(line.as_bytes(), delimiter).into_records();
                let Some(Ok(cells)) = records.next() else {
                    continue;
                };
                let names = cells.iter().map(column_name).collect_vec();
                let known_columns = names.iter().filter(|name| is_known_column(name)).count();
                if known_columns >= 2 {
                    return Some(Self {
                        offset,
                        delimiter,
                        names,
                    });
                }
            }
            offset += line.len();
        }
        None
    }

    fn position(&self, column: &str) -> Option<usize> {
        self.names.iter().position(|name| name == column)
    }

    fn check_columns(&self, line: usize) -> Result<(), FileError> {
        let has_notes = NOTE_COLUMNS
            .iter()
            .any(|name| self.position(name).is_some());
        if !has_notes {
            let reason = format!("its header has none of {}", NOTE_COLUMNS.join(", "));
            return Err(FileError::unrelated(reason));
        }
        for name in TEST_COLUMNS {
            if self.position(name).is_none() {
                let problem = format!("the header has no {name} column");
                return Err(FileError::invalid(line, problem));
            }
        }
        Ok(())
    }
}

/// What the header says about the rows: where each cell is, and the platform they are about.
struct Columns {
    file: Option<usize>,
    class: Option<usize>,
    name: Option<usize>,
    category: Option<usize>,
    assignee: Option<usize>,
    comments: Option<usize>,
    count: usize,
    is_about_rocm: bool,
}

impl Columns {
    fn of(header: &Header) -> Self {
        // The first status column of a status CSV is that of its target.
        let first_status = header.names.iter().find(|name| name.starts_with("status_"));
        Self {
            file: header.position("test_file"),
            class: header.position("test_class"),
            name: header.position("test_name"),
            category: header.position("skip_reason"),
            assignee: header.position("assignee"),
            comments: header.position("comments"),
            count: header.names.len(),
            is_about_rocm: first_status.is_some_and(|name| name == "status_rocm"),
        }
    }
}

/// The cells of one row, trimmed. A cell that the row does not have is empty.
struct Row<'a> {
    file: &'a str,
    class: &'a str,
    name: &'a str,
    category: &'a str,
    assignee: &'a str,
    comments: &'a str,
}

impl<'a> Row<'a> {
    fn new(record: &'a StringRecord, columns: &Columns) -> Self {
        Self {
            file: cell(record, columns.file),
            class: cell(record, columns.class),
            name: cell(record, columns.name),
            category: cell(record, columns.category),
            assignee: cell(record, columns.assignee),
            comments: cell(record, columns.comments),
        }
    }

    fn has_notes(&self) -> bool {
        !self.category.is_empty() || !self.assignee.is_empty() || !self.comments.is_empty()
    }

    fn is_header(&self) -> bool {
        column_name(self.name) == "test_name"
    }

    fn listing(&self, line: usize) -> Listing {
        let test = join_non_empty(&[self.file, self.class, self.name], "::");
        let mut listing = new_listing(&test, line);
        listing.reason = join_non_empty(&[self.category, self.comments], ": ");
        if !self.assignee.is_empty() {
            listing.owner = Some(self.assignee.to_owned());
        }
        if !self.category.is_empty() {
            listing.category = Some(self.category.to_owned());
        }
        listing
    }

    fn matcher(&self) -> SkipMatcher {
        // The team's scripts leave the module in the class if the file has a `_dist-*` suffix, or
        // if the test has no class.
        let module = without_dist_suffix(self.file);
        SkipMatcher::Exact {
            suite: self.file.into(),
            class: without_module(self.class, module).into(),
            name: self.name.into(),
        }
    }
}

fn add_row(
    record: &StringRecord,
    columns: &Columns,
    line: usize,
    list: &mut ListBuilder,
) -> Result<(), FileError> {
    let row = Row::new(record, columns);
    if !row.has_notes() || row.is_header() {
        return Ok(());
    }
    let mut extra_cells = record.iter().skip(columns.count);
    if extra_cells.any(|cell| !cell.trim().is_empty()) {
        let warning =
            "the row has more cells than the header; quote a cell that holds the separator";
        list.warn(line, warning);
    }
    if row.name.is_empty() {
        list.warn(line, "the row is left out: it has no test_name");
        return Ok(());
    }

    let mut listing = row.listing(line);
    if columns.is_about_rocm {
        listing.on.push("rocm".to_owned());
    }
    // A test has a row for each config. The first row wins, as in the team's scripts.
    let Some(Duplicate { listed, new }) = list.add_unless_listed(listing, row.matcher())? else {
        return Ok(());
    };
    if listed.reason != new.reason || listed.owner != new.owner {
        let warning = format!(
            "duplicate row for {}: line {} is kept, and line {line} is not",
            new.test, listed.line
        );
        list.warn(line, &warning);
    }
    Ok(())
}

/// Checks that each quoted cell of a row ends with its closing quote.
///
/// The CSV reader accepts any quoting, and so lets a stray quote swallow the rows after it.
fn check_quotes(
    row: &[u8],
    delimiter: u8,
    line: usize,
    list: &mut ListBuilder,
) -> Result<(), FileError> {
    let mut position = 0;
    while let Some(opening) = next_quote(row, position) {
        position = opening + 1;
        let starts_cell = opening == 0 || row[opening - 1] == delimiter;
        if !starts_cell {
            continue;
        }

        let Some(closing) = closing_quote(row, opening) else {
            return Err(unclosed_quote_error(row, opening, line));
        };
        position = closing + 1;
        let next_byte = row.get(closing + 1);
        let ends_cell = next_byte.is_none_or(|&byte| byte == delimiter || byte == b'\n');
        if ends_cell {
            continue;
        }

        let spans_lines = row[opening..closing].contains(&b'\n');
        if spans_lines {
            return Err(unclosed_quote_error(row, opening, line));
        }
        let warning = "a cell goes on after its closing quote; \
                       quote all of it, and double the quotes inside";
        list.warn(line, warning);
    }
    Ok(())
}

fn next_quote(row: &[u8], start: usize) -> Option<usize> {
    let offset = memchr::memchr(b'"', &row[start..])?;
    Some(start + offset)
}

/// Returns the position of the quote that closes a cell. Two quotes in a row are text.
fn closing_quote(row: &[u8], opening: usize) -> Option<usize> {
    let mut quote = next_quote(row, opening + 1)?;
    while row.get(quote + 1) == Some(&b'"') {
        quote = next_quote(row, quote + 2)?;
    }
    Some(quote)
}

fn unclosed_quote_error(row: &[u8], opening: usize, row_line: usize) -> FileError {
    let line = row_line + memchr::memchr_iter(b'\n', &row[..opening]).count();
    FileError::invalid(line, "a cell opens a quote and does not end with one")
}

fn csv_reader(table: &[u8], delimiter: u8) -> csv::Reader<&[u8]> {
    ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(table)
}

/// Returns `test_name` for a header's cell such as `Test Name`.
fn column_name(cell: &str) -> String {
    cell.split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .join("_")
        .to_lowercase()
}

fn is_known_column(name: &str) -> bool {
    TEST_COLUMNS.contains(&name) || NOTE_COLUMNS.contains(&name)
}

fn cell(record: &StringRecord, column: Option<usize>) -> &str {
    let cell = column.and_then(|column| record.get(column));
    cell.unwrap_or_default().trim()
}

fn join_non_empty(parts: &[&str], separator: &str) -> String {
    parts.iter().filter(|part| !part.is_empty()).join(separator)
}
