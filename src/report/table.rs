//! One table, for a terminal, Markdown or HTML. Every cell is plain text.

use std::sync::LazyLock;

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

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

/// `cells![a, b]` makes a row of cells, and of anything that can be displayed.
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
    /// A leading `>` in a heading marks a column of numbers.
    pub fn new<H: AsRef<str>>(
        headings: impl IntoIterator<Item = H>,
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) -> Self {
        let column = |heading: H| Column {
            title: heading.as_ref().trim_start_matches('>').into(),
            is_numeric: heading.as_ref().starts_with('>'),
        };
        Self {
            columns: headings.into_iter().map(column).collect(),
            rows: rows.into_iter().collect(),
        }
    }

    /// Without the columns that no row fills.
    pub fn trimmed(mut self) -> Self {
        for column in (0..self.columns.len()).rev() {
            if self.rows.iter().all(|row| row[column].text.is_empty()) {
                self.columns.remove(column);
                self.rows
                    .iter_mut()
                    .for_each(|row| drop(row.remove(column)));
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

    pub fn text(&self) -> String {
        let titles = self
            .columns
            .iter()
            .map(|column| one_line(&column.title))
            .collect();
        let body = self
            .rows
            .iter()
            .map(|row| row.iter().map(|cell| one_line(&cell.text)).collect());
        let rows: Vec<Vec<_>> = std::iter::once(titles).chain(body).collect();
        let width = |at: usize| {
            rows.iter()
                .filter_map(|row| row.get(at))
                .map(|cell| cell.chars().count())
                .max()
        };
        let widths: Vec<_> = (0..self.columns.len())
            .map(|at| width(at).unwrap_or_default().min(200))
            .collect();
        let pad = |((cell, &width), column): ((&String, &usize), &Column)| match column.is_numeric {
            true => format!("{cell:>width$}"),
            false => format!("{cell:width$}"),
        };
        let line = |row: &Vec<String>| {
            row.iter()
                .zip(&widths)
                .zip(&self.columns)
                .map(pad)
                .join("  ")
        };
        rows.iter()
            .map(|row| line(row).trim_end().to_owned() + "\n")
            .collect()
    }

    pub fn markdown(&self) -> String {
        let cell = |cell: &Cell| match &cell.url {
            Some(url) => format!("[{}]({})", markdown_text(&cell.text), markdown_url(url)),
            None => markdown_prose(&cell.text),
        };
        let titles = self
            .columns
            .iter()
            .map(|column| markdown_text(&column.title))
            .collect();
        let rule = self
            .columns
            .iter()
            .map(|column| if column.is_numeric { "--:" } else { "---" }.into())
            .collect();
        let rows = [titles, rule]
            .into_iter()
            .chain(self.rows.iter().map(|row| row.iter().map(cell).collect()));
        rows.map(|row: Vec<String>| format!("| {} |\n", row.join(" | ")))
            .collect()
    }
}

pub fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// At most `most` characters.
pub fn shortened(text: &str, most: usize) -> String {
    text.char_indices()
        .nth(most)
        .map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// Escapes text so that GitHub's Markdown finds no markup, table cell, tag, formula or mention in it.
pub fn markdown_text(text: &str) -> String {
    let letters: Vec<char> = one_line(text).chars().collect();
    let is_word = |at: Option<usize>| {
        at.and_then(|at| letters.get(at))
            .is_some_and(|letter| letter.is_alphanumeric())
    };
    let mut escaped = String::new();
    for (at, &letter) in letters.iter().enumerate() {
        match letter {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '@' => escaped.push_str("@&#8203;"),
            '_' if is_word(at.checked_sub(1)) && is_word(Some(at + 1)) => escaped.push('_'),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' => {
                escaped.extend(['\\', letter])
            }
            _ => escaped.push(letter),
        }
    }
    escaped
}

/// Like [`markdown_text`], but a URL becomes a link, since escaping would break it.
pub fn markdown_prose(text: &str) -> String {
    let word = |word: &str| {
        let (before, rest) = word.split_at(usize::from(word.starts_with('(')));
        let closing = if rest.contains('(') { '.' } else { ')' };
        let (url, after) =
            rest.split_at(rest.trim_end_matches(['.', ',', ';', ':', closing]).len());
        // A URL that was cut short would lead to the wrong page.
        match (url.starts_with("https://") || url.starts_with("http://")) && !url.ends_with('…') {
            true => format!("{before}<{}>{after}", markdown_url(url)),
            false => markdown_text(word),
        }
    };
    one_line(text).split(' ').map(word).join(" ")
}

pub fn markdown_url(url: &str) -> String {
    static UNSAFE: LazyLock<AsciiSet> = LazyLock::new(|| {
        b":/?#&=%.-_~+,@"
            .iter()
            .fold(NON_ALPHANUMERIC.union(AsciiSet::EMPTY), |set, &safe| {
                set.remove(safe)
            })
    });
    utf8_percent_encode(url, &UNSAFE).to_string()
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
        let table = Table::new(
            ["Test", ">Job"],
            [[cells!["a|b\n<img> [x](y) `c` _d_ test_ok\\"], vec![link]].concat()],
        );
        let row =
            r"| a\|b &lt;img&gt; \[x\](y) \`c\` \_d\_ test_ok\\ | [j](https://a/b%29%20c%7Cd) |";
        assert_eq!(
            table.markdown(),
            format!("| Test | Job |\n| --- | --: |\n{row}\n")
        );
    }
}
