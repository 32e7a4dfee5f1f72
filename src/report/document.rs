//! A report as headings, paragraphs and tables, which can be written for a terminal, as Markdown or as one HTML file.

use askama::Template;
use itertools::Itertools;

use super::table::{Table, markdown_prose, markdown_text, markdown_url, one_line};
use crate::parity::display::thousands;

pub enum Block {
    Heading(String),
    Paragraph(String),
    /// A warning and its details.
    Alert(String, Vec<String>),
    Table(Table),
    Code(String),
    Link {
        text: String,
        url: String,
    },
}

#[derive(Template)]
#[template(path = "document.html")]
pub struct Document {
    pub title: String,
    pub blocks: Vec<Block>,
}

impl Document {
    pub fn new(title: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            blocks: Vec::new(),
        }
    }

    pub fn heading(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Heading(text.into()));
    }

    pub fn paragraph(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Paragraph(text.into()));
    }

    /// Adds nothing if there are no details.
    pub fn alert(&mut self, text: &str, details: &[String]) {
        if !details.is_empty() {
            self.blocks
                .push(Block::Alert(text.into(), details.to_vec()));
        }
    }

    pub fn table(&mut self, table: Table) {
        self.blocks.push(Block::Table(table.trimmed()));
    }

    /// A table under its heading. Adds nothing if the table is empty.
    pub fn section(&mut self, heading: impl Into<String>, table: Table) {
        let rows = table.rows().len();
        self.excerpt(heading, table, rows);
    }

    /// A section, with a line for the rows of `total` that it leaves out.
    pub fn excerpt(&mut self, heading: impl Into<String>, table: Table, total: usize) {
        if !table.is_empty() {
            let more = total.saturating_sub(table.rows().len());
            self.heading(heading);
            self.table(table);
            if more > 0 {
                self.paragraph(format!("… and {} more.", thousands(more)));
            }
        }
    }

    pub fn text(&self) -> String {
        let block = |block: &Block| match block {
            Block::Heading(text) => format!("\n{}\n", one_line(text)),
            Block::Paragraph(text) => format!("{}\n", one_line(text)),
            Block::Alert(text, items) => format!(
                "\n{}\n{}",
                text.to_uppercase(),
                list(items, "  -", one_line)
            ),
            Block::Table(table) => table
                .text()
                .lines()
                .map(|line| format!("  {line}\n"))
                .collect(),
            Block::Code(code) => code.lines().map(|line| format!("    {line}\n")).collect(),
            Block::Link { text, url } => format!("\n{text}: {url}\n"),
        };
        format!(
            "{}\n{}",
            one_line(&self.title),
            self.blocks.iter().map(block).collect::<String>()
        )
    }

    pub fn markdown(&self) -> String {
        let block = |block: &Block| match block {
            Block::Heading(text) => format!("### {}\n", markdown_text(text)),
            Block::Paragraph(text) => format!("{}\n", markdown_prose(text)),
            Block::Alert(text, items) => {
                format!("> **{text}**\n{}", list(items, "> -", markdown_prose))
            }
            Block::Table(table) => table.markdown(),
            // Indented, so that no fence inside it can end it.
            Block::Code(code) => code.lines().map(|line| format!("    {line}\n")).collect(),
            Block::Link { text, url } => {
                format!("[{}]({})\n", markdown_text(text), markdown_url(url))
            }
        };
        let title = format!("## {}\n", markdown_text(&self.title));
        std::iter::once(title)
            .chain(self.blocks.iter().map(block))
            .join("\n")
    }

    /// One file that loads nothing.
    pub fn html(&self) -> String {
        self.to_string()
    }
}

fn list(items: &[String], bullet: &str, escape: fn(&str) -> String) -> String {
    items
        .iter()
        .map(|item| format!("{bullet} {}\n", escape(item)))
        .collect()
}
