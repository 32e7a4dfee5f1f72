//! A report made of headings, paragraphs and tables.
//!
//! It can be written for a terminal, as Markdown, or as one HTML file.

use askama::Template;

use super::table::{Table, markdown_prose, markdown_text, markdown_url, one_line};
use crate::parity::display::thousands;

/// One part of a document. All of its text is plain text.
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

/// A title, and the blocks under it.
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

    /// Adds a warning with its details, or nothing if there are no details.
    pub fn alert(&mut self, text: &str, details: &[String]) {
        if !details.is_empty() {
            self.blocks
                .push(Block::Alert(text.into(), details.to_vec()));
        }
    }

    /// Adds the table, without its empty columns.
    pub fn table(&mut self, table: Table) {
        self.blocks.push(Block::Table(table.trimmed()));
    }

    /// Adds a link, or nothing if there is no URL.
    pub fn link(&mut self, text: &str, url: Option<String>) {
        if let Some(url) = url {
            self.blocks.push(Block::Link {
                text: text.into(),
                url,
            });
        }
    }

    /// Adds a table under a heading, or nothing if the table is empty.
    pub fn section(&mut self, heading: impl Into<String>, table: Table) {
        let rows = table.rows().len();
        self.excerpt(heading, table, rows);
    }

    /// Adds a section whose table has the first of `total` rows, and says how many are left out.
    pub fn excerpt(&mut self, heading: impl Into<String>, table: Table, total: usize) {
        if table.is_empty() {
            return;
        }
        let left_out = total.saturating_sub(table.rows().len());
        self.heading(heading);
        self.table(table);
        if left_out > 0 {
            self.paragraph(format!("… and {} more.", thousands(left_out)));
        }
    }

    /// Writes the document for a terminal.
    pub fn text(&self) -> String {
        let mut text = format!("{}\n", one_line(&self.title));
        for block in &self.blocks {
            text += &block.text();
        }
        text
    }

    pub fn markdown(&self) -> String {
        let mut markdown = format!("## {}\n", markdown_text(&self.title));
        for block in &self.blocks {
            markdown.push('\n');
            markdown += &block.markdown();
        }
        markdown
    }

    /// Writes the document as one HTML file that loads no other file.
    pub fn html(&self) -> String {
        self.to_string()
    }
}

impl Block {
    fn text(&self) -> String {
        match self {
            Self::Heading(text) => format!("\n{}\n", one_line(text)),
            Self::Paragraph(text) => format!("{}\n", one_line(text)),
            Self::Alert(text, details) => {
                let details = bullet_list(details, "  -", one_line);
                format!("\n{}\n{details}", text.to_uppercase())
            }
            Self::Table(table) => indented(&table.text(), "  "),
            Self::Code(code) => indented(code, "    "),
            Self::Link { text, url } => format!("\n{text}: {url}\n"),
        }
    }

    fn markdown(&self) -> String {
        match self {
            Self::Heading(text) => format!("### {}\n", markdown_text(text)),
            Self::Paragraph(text) => format!("{}\n", markdown_prose(text)),
            Self::Alert(text, details) => {
                let details = bullet_list(details, "> -", markdown_prose);
                format!("> **{text}**\n{details}")
            }
            Self::Table(table) => table.markdown(),
            // Code is indented and not fenced, since a fence inside it could end the block.
            Self::Code(code) => indented(code, "    "),
            Self::Link { text, url } => {
                format!("[{}]({})\n", markdown_text(text), markdown_url(url))
            }
        }
    }
}

fn indented(text: &str, indent: &str) -> String {
    text.lines()
        .map(|line| format!("{indent}{line}\n"))
        .collect()
}

fn bullet_list(items: &[String], bullet: &str, escape: fn(&str) -> String) -> String {
    items
        .iter()
        .map(|item| format!("{bullet} {}\n", escape(item)))
        .collect()
}
