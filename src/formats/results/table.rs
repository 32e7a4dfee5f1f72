//! What the CSV readers have in common.
//!
//! A file may have been through a spreadsheet, which can change its separator or put a title on
//! top. Each reader therefore gives a function that says whether some rows fit its format.

use std::io::Read;

use csv::{Position, Reader, ReaderBuilder, StringRecord};

use super::{FileError, Result};
use crate::formats::source::{HEAD_BYTES, Source};

const SEPARATORS: [u8; 4] = *b",;\t|";

/// Returns the first separator with which the rows of a file's head fit the format.
pub fn separator(head: &str, rows_fit: fn(&[StringRecord]) -> bool) -> Option<u8> {
    for separator in SEPARATORS {
        if !head.as_bytes().contains(&separator) {
            continue;
        }
        let rows: Vec<StringRecord> = csv_reader(head.as_bytes(), separator)
            .into_records()
            .map_while(Result::ok)
            .filter(|row| !is_blank(row))
            .collect();
        if rows_fit(&rows) {
            return Some(separator);
        }
    }
    None
}

/// Calls `read_row` with each row that is not blank, and with its line number.
pub fn read(
    mut source: Source<'_>,
    rows_fit: fn(&[StringRecord]) -> bool,
    mut read_row: impl FnMut(&StringRecord, u64) -> Result,
) -> Result {
    let buffered = source.peek(HEAD_BYTES)?;
    let head = String::from_utf8_lossy(&buffered[..buffered.len().min(HEAD_BYTES)]);
    let separator = separator(&head, rows_fit).unwrap_or(b',');

    let mut reader = csv_reader(source, separator);
    let mut row = StringRecord::new();
    loop {
        match reader.read_record(&mut row) {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(error) => return Err(FileError::Io(error.into())),
        }
        reader.get_mut().mark();
        if !is_blank(&row) {
            let line = row.position().map_or(0, Position::line);
            read_row(&row, line)?;
        }
    }
}

/// Returns why a file with a damaged row at this line is incomplete.
pub fn damaged_row(line: u64) -> String {
    format!("is truncated or damaged: line {line} is not a whole result")
}

fn csv_reader<R: Read>(input: R, separator: u8) -> Reader<R> {
    ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .from_reader(input)
}

fn is_blank(row: &StringRecord) -> bool {
    row.as_slice().trim_start().is_empty()
}
