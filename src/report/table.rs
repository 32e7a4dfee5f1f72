//! One table, for a terminal, Markdown or HTML. Every cell is plain text.

use std::sync::LazyLock;

use itertools::{Itertools, izip};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// A text table pads its cells to at most this many characters. Longer cells stick out.
const MAX_COLUMN_WIDTH: usize = 200;

/// A cell's text, and the page that it links to, if any.
#[derive(Clone)]
pub struct Cell {
    pub text: String,
    pub url: Option<String>,
}

impl<T: std::fmt::Display> From<T> for Cell {
    fn from(value: T) -> Self {
        Self {
            text: value.to_string(),
            url: None,
        }
    }
}

impl From<&Cell> for Cell {
    fn from(cell: &Cell) -> Self {
        cell.clone()
    }
}

/// `cells![a, b]` makes a row from cells, and from anything that can be displayed.
macro_rules! cells {
    ($($cell:expr),* $(,)?) => { vec![$($crate::report::table::Cell::from(&$cell)),*] };
}
pub(crate) use cells;

pub struct Column {
    pub title: String,
    pub is_numeric: bool,
}

pub struct Table {
    pub columns: Vec<Column>,
    rows: Vec<Vec<Cell>>,
}

impl Table {
    /// Makes a table from its headings and rows. A heading that starts with `>` is aligned to the
    /// right, as a column of numbers.
    pub fn new<H: AsRef<str>>(
        headings: impl IntoIterator<Item = H>,
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) -> Self {
        let mut table = Self::empty(headings);
        table.rows.extend(rows);
        table
    }

    /// Makes a table that has no rows yet. The headings are as for [`Self::new`].
    pub fn empty<H: AsRef<str>>(headings: impl IntoIterator<Item = H>) -> Self {
        let mut table = Self {
            columns: Vec::new(),
            rows: Vec::new(),
        };
        table.add_columns(headings);
        table
    }

    /// Adds columns to a table that has no rows yet.
    pub fn add_columns<H: AsRef<str>>(&mut self, headings: impl IntoIterator<Item = H>) {
        for heading in headings {
            let heading = heading.as_ref();
            self.columns.push(Column {
                title: heading.trim_start_matches('>').into(),
                is_numeric: heading.starts_with('>'),
            });
        }
    }

    /// Adds a row, which must have a cell for each column.
    pub fn push(&mut self, row: Vec<Cell>) {
        self.rows.push(row);
    }

    /// Removes the columns that are empty in every row.
    pub fn trimmed(mut self) -> Self {
        for column in (0..self.columns.len()).rev() {
            if self.rows.iter().all(|row| row[column].text.is_empty()) {
                self.columns.remove(column);
                for row in &mut self.rows {
                    row.remove(column);
                }
            }
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn rows(&self) -> &[Vec<Cell>] {
        &self.rows
    }

    /// Writes the table for a terminal, with its columns lined up.
    pub fn text(&self) -> String {
        let titles = self.columns.iter().map(|column| one_line(&column.title));
        let mut lines = vec![titles.collect_vec()];
        for row in &self.rows {
            lines.push(row.iter().map(|cell| one_line(&cell.text)).collect());
        }

        let mut widths = vec![0; self.columns.len()];
        for line in &lines {
            for (width, cell) in widths.iter_mut().zip(line) {
                let cell_width = cell.chars().count().min(MAX_COLUMN_WIDTH);
                *width = cell_width.max(*width);
            }
        }

        let mut text = String::new();
        for line in &lines {
            let mut padded = Vec::new();
            for (cell, column, &width) in izip!(line, &self.columns, &widths) {
                if column.is_numeric {
                    padded.push(format!("{cell:>width$}"));
                } else {
                    padded.push(format!("{cell:width$}"));
                }
            }
            text += padded.join("  ").trim_end();
            text.push('\n');
        }
        text
    }

    pub fn markdown(&self) -> String {
        let titles = self
            .columns
            .iter()
            .map(|column| markdown_text(&column.title));
        let alignments = self
            .columns
            .iter()
            .map(|column| if column.is_numeric { "--:" } else { "---" });

        let mut markdown = markdown_row(titles);
        markdown += &markdown_row(alignments);
        for row in &self.rows {
            markdown += &markdown_row(row.iter().map(markdown_cell));
        }
        markdown
    }
}

fn markdown_row(mut cells: impl Iterator<Item = impl std::fmt::Display>) -> String {
    format!("| {} |\n", cells.join(" | "))
}

fn markdown_cell(cell: &Cell) -> String {
    match &cell.url {
        Some(url) => format!("[{}]({})", markdown_text(&cell.text), markdown_url(url)),
        None => markdown_prose(&cell.text),
    }
}

/// Replaces line breaks and other control characters with spaces.
pub fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Cuts the text after `max_chars` characters, and marks the cut with `…`.
pub fn shortened(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Escapes text so that GitHub finds no markup, table cell, tag, formula or mention in it.
pub fn markdown_text(text: &str) -> String {
    let letters: Vec<char> = one_line(text).chars().collect();
    let mut escaped = String::new();
    for (index, &letter) in letters.iter().enumerate() {
        match letter {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            // A zero-width space keeps `@name` from mentioning someone.
            '@' => escaped.push_str("@&#8203;"),
            // An underscore inside a word is not emphasis, and test names have many.
            '_' if is_inside_word(&letters, index) => escaped.push('_'),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' => {
                escaped.extend(['\\', letter]);
            }
            _ => escaped.push(letter),
        }
    }
    escaped
}

/// Returns true if the character at `index` has a letter or digit on both sides.
fn is_inside_word(letters: &[char], index: usize) -> bool {
    match (letters[..index].last(), letters.get(index + 1)) {
        (Some(before), Some(after)) => before.is_alphanumeric() && after.is_alphanumeric(),
        _ => false,
    }
}

/// Like [`markdown_text`], but a URL becomes a link, since escaping would break it.
pub fn markdown_prose(text: &str) -> String {
    one_line(text).split(' ').map(markdown_word).join(" ")
}

/// Makes the word a link if it is a URL, perhaps with punctuation around it. Otherwise escapes it.
fn markdown_word(word: &str) -> String {
    let (before, rest) = match word.strip_prefix('(') {
        Some(rest) => ("(", rest),
        None => ("", word),
    };
    // A closing bracket belongs to the URL if the URL has an opening one.
    let url = if rest.contains('(') {
        rest.trim_end_matches(['.', ',', ';', ':'])
    } else {
        rest.trim_end_matches(['.', ',', ';', ':', ')'])
    };
    let after = &rest[url.len()..];

    let is_url = url.starts_with("https://") || url.starts_with("http://");
    // A URL that was cut short would lead to the wrong page.
    if !is_url || url.ends_with('…') {
        return markdown_text(word);
    }
    format!("{before}<{}>{after}", markdown_url(url))
}

/// Percent-encodes each character of a URL that could end a Markdown link or table cell.
pub fn markdown_url(url: &str) -> String {
    static ENCODED: LazyLock<AsciiSet> = LazyLock::new(|| {
        let mut encoded = NON_ALPHANUMERIC.union(AsciiSet::EMPTY);
        for &safe in b":/?#&=%.-_~+,@" {
            encoded = encoded.remove(safe);
        }
        encoded
    });
    utf8_percent_encode(url, &ENCODED).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_web_address_stays_a_link_to_the_same_page() {
        let prose =
            markdown_prose("see (https://a.test/1?x=1&y=_2#c), not <b> or http://b.test/a|b>");
        assert_eq!(
            prose,
            "see (<https://a.test/1?x=1&y=_2#c>), not &lt;b&gt; or <http://b.test/a%7Cb%3E>"
        );
        assert_eq!(
            markdown_prose("t[http://a.test] https://a.test/12… https://a.test/(b)"),
            r"t\[http://a.test\] https://a.test/12… <https://a.test/%28b%29>"
        );
    }

    #[test]
    fn no_name_breaks_out_of_a_markdown_cell() {
        let link = Cell {
            text: "j".into(),
            url: Some("https://a/b) c|d".into()),
        };
        let mut table = Table::empty(["Test", ">Job"]);
        table.push(cells!["a|b\n<img> [x](y) `c` _d_ test_ok\\", link]);
        let row =
            r"| a\|b &lt;img&gt; \[x\](y) \`c\` \_d\_ test_ok\\ | [j](https://a/b%29%20c%7Cd) |";
        assert_eq!(
            table.markdown(),
            format!("| Test | Job |\n| --- | --: |\n{row}\n")
        );
    }
}
