//! What the CSV readers have in common. A spreadsheet may have changed the separator, or put a title on top.

use std::io::Read;

use csv::{Reader, ReaderBuilder, StringRecord};

use super::{FileError, Result};
use crate::formats::source::{HEAD_BYTES, Source};

fn reader<R: Read>(input: R, separator: u8) -> Reader<R> {
    ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .from_reader(input)
}

/// The first separator under which the rows of a file's head fit. Blank rows are left out.
pub fn separator(head: &str, fit: fn(&[StringRecord]) -> bool) -> Option<u8> {
    b",;\t|"
        .iter()
        .copied()
        .filter(|separator| head.as_bytes().contains(separator))
        .find(|&separator| {
            let rows = reader(head.as_bytes(), separator)
                .into_records()
                .map_while(Result::ok);
            fit(&Vec::from_iter(rows.filter(|row| !is_blank(row))))
        })
}

fn is_blank(row: &StringRecord) -> bool {
    row.as_slice().trim_start().is_empty()
}

/// Streams the rows that are not blank, each with its line number.
pub fn read(
    mut source: Source<'_>,
    fit: fn(&[StringRecord]) -> bool,
    mut each: impl FnMut(&StringRecord, u64) -> Result,
) -> Result {
    let head = source.peek(HEAD_BYTES)?;
    let separator = separator(
        &String::from_utf8_lossy(&head[..head.len().min(HEAD_BYTES)]),
        fit,
    )
    .unwrap_or(b',');
    let mut rows = reader(source, separator);
    let mut row = StringRecord::new();
    while rows
        .read_record(&mut row)
        .map_err(|error| FileError::Io(error.into()))?
    {
        rows.get_mut().mark();
        if !is_blank(&row) {
            each(&row, row.position().map_or(0, csv::Position::line))?;
        }
    }
    Ok(())
}

pub fn damaged_row(line: u64) -> String {
    format!("is truncated or damaged: line {line} is not a whole result")
}
