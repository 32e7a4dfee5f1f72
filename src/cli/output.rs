//! Writing results and warnings.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;

use super::client::Answer;
use crate::report::rerun::Rerun;
use crate::report::table::Table;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum TextOrJson {
    Text,
    Json,
}

/// A value of `--format` for a command that can also print its tests for a test runner.
#[derive(Clone, Copy, PartialEq)]
pub enum FormatOrRerun<F> {
    /// One of the command's own formats.
    Format(F),
    Rerun(Rerun),
}

impl<F: ValueEnum + 'static> ValueEnum for FormatOrRerun<F> {
    fn value_variants<'a>() -> &'a [Self] {
        let formats = F::value_variants().iter().cloned().map(Self::Format);
        let reruns = Rerun::value_variants().iter().copied().map(Self::Rerun);
        let variants: Vec<Self> = formats.chain(reruns).collect();
        // clap wants a slice that lives forever, and a generic type cannot have a static one.
        variants.leak()
    }

    fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
        match self {
            Self::Format(format) => format.to_possible_value(),
            Self::Rerun(rerun) => rerun.to_possible_value(),
        }
    }
}

/// The `--format` flag of most commands.
#[derive(clap::Args)]
pub struct Output {
    /// How to print the result
    #[arg(long, default_value = "text")]
    pub format: TextOrJson,
}

impl Output {
    /// Prints a value as JSON, or as the text that `to_text` makes of it.
    pub fn show<T: Serialize>(&self, value: &T, to_text: impl FnOnce(&T) -> String) -> Result<()> {
        match self.format {
            TextOrJson::Text => print(&to_text(value)),
            TextOrJson::Json => print_json(value),
        }
    }

    /// Prints the JSON that the server sent, or the text that `to_text` makes of the answer.
    pub fn show_answer<T>(
        &self,
        answer: &Answer<T>,
        to_text: impl FnOnce(&T) -> String,
    ) -> Result<()> {
        self.show(&answer.json, |_| to_text(&answer.value))
    }
}

/// Prints the text with exactly one trailing newline.
pub fn print(text: &str) -> Result<()> {
    write_out(|out| writeln!(out, "{}", text.trim_end_matches('\n')))
}

/// Prints the text as it is, for output that a program reads.
pub fn print_verbatim(text: &str) -> Result<()> {
    write_out(|out| out.write_all(text.as_bytes()))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(&serde_json::to_string_pretty(value)?)
}

/// Writes to standard output. A closed pipe, as when the output goes to `head`, is no error.
pub fn write_out(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Ok(()) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        Err(error) => Err(error.into()),
    }
}

pub fn warn(warning: impl Display) {
    eprintln!("warning: {warning}");
}

pub fn warn_each(warnings: impl IntoIterator<Item = impl Display>) {
    for warning in warnings {
        warn(warning);
    }
}

/// Returns the table without its empty columns, or "None" if it has no rows.
pub fn table_text(table: Table) -> String {
    if table.is_empty() {
        "None".into()
    } else {
        table.trimmed().text()
    }
}
