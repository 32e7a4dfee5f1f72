//! Writing results and warnings.

use std::io::{self, Write};

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;
use serde_json::Value;

use crate::report::rerun::Rerun;
use crate::report::table::{Cell, Table};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum TextOrJson {
    Text,
    Json,
}

/// A command's own formats, and those that rerun its tests.
#[derive(Clone, Copy, PartialEq)]
pub enum OrRerun<T> {
    Own(T),
    Rerun(Rerun),
}

impl<T: ValueEnum + 'static> ValueEnum for OrRerun<T> {
    fn value_variants<'a>() -> &'a [Self] {
        let own = T::value_variants().iter().cloned().map(Self::Own);
        own.chain(Rerun::value_variants().iter().copied().map(Self::Rerun))
            .collect::<Vec<_>>()
            .leak()
    }

    fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
        match self {
            Self::Own(format) => format.to_possible_value(),
            Self::Rerun(format) => format.to_possible_value(),
        }
    }
}

#[derive(clap::Args)]
pub struct Output {
    /// How to print the result
    #[arg(long, default_value = "text")]
    pub format: TextOrJson,
}

impl Output {
    pub fn show<T: Serialize>(&self, value: &T, as_text: impl FnOnce(&T) -> String) -> Result<()> {
        match self.format {
            TextOrJson::Text => print(&as_text(value)),
            TextOrJson::Json => print_json(value),
        }
    }
}

/// Prints the text with exactly one trailing newline.
pub fn print(text: &str) -> Result<()> {
    write_out(|out| writeln!(out, "{}", text.trim_end_matches('\n')))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(&serde_json::to_string_pretty(value)?)
}

/// Ignores a closed pipe, as when the output goes to `head`.
pub fn write_out(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn warn(warning: impl std::fmt::Display) {
    eprintln!("warning: {warning}");
}

/// The elements of a JSON array. Any other value has none.
pub fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

/// A JSON value as text for people. Null and false are blank.
pub fn plain(value: &Value) -> String {
    match value {
        Value::Null | Value::Bool(false) => String::new(),
        Value::Bool(true) => "yes".into(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

/// A table of an array of objects, with a column for each key. A key such as `created.at` names a nested value.
pub fn json_table(array: &Value, keys: &[&str]) -> String {
    let cell = |item: &Value, key: &str| {
        Cell::from(plain(key.split('.').fold(item, |value, step| &value[step])))
    };
    let headings = keys.iter().map(|key| {
        key.trim_start_matches("counts.")
            .replace(['.', '_'], " ")
            .to_uppercase()
    });
    table_text(Table::new(
        headings,
        items(array).map(|item| keys.iter().map(|key| cell(item, key)).collect()),
    ))
}

/// The table without its empty columns, or "None" if it has no rows.
pub fn table_text(table: Table) -> String {
    if table.is_empty() {
        "None".into()
    } else {
        table.trimmed().text()
    }
}
