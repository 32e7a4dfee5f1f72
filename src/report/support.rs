//! The support matrix, as JSON, text, Markdown and CSV.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::document::Document;
use super::table::{Cell, Table, cells};
use super::{Page, csv};
use crate::parity::display::{percent, plural, thousands};
use crate::parity::rules::tag_index::ValueId;
use crate::parity::support::table::{Count, Support, SupportTable};

/// How well some tests are supported, with the counts behind that.
#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct SupportCell {
    pub support: Support,
    pub passed_on_baseline: u32,
    pub passed_on_both: u32,
    pub gaps: u32,
    pub parity: Option<f64>,
}

/// The support of the tests that have one value of a key.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct SupportRow {
    /// Null for the tests that lack the key.
    pub value: Option<String>,
    /// The cell for all the platforms together.
    #[serde(flatten)]
    pub total: SupportCell,
    pub platforms: BTreeMap<String, SupportCell>,
    /// With a second key, a cell for each of its values, over all the platforms together.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<SupportCell>,
}

/// A support table, with the names and warnings that it takes to show it.
pub struct SupportMatrix {
    pub table: SupportTable,
    /// The names of the platforms, in the table's order.
    pub platforms: Vec<String>,
    /// What a reader of the cells should know.
    pub warnings: Vec<String>,
}

impl From<Count> for SupportCell {
    fn from(count: Count) -> Self {
        Self {
            support: count.support(),
            passed_on_baseline: count.passed_on_baseline,
            passed_on_both: count.passed_on_baseline - count.gaps,
            gaps: count.gaps,
            parity: count.parity(),
        }
    }
}

impl Support {
    /// Each level of support, and what it means.
    pub const LEGEND: [(Self, &str); 4] = [
        (
            Self::Supported,
            "every test that passes on the baseline passes",
        ),
        (Self::Partial, "some pass"),
        (Self::Unsupported, "none passes"),
        (Self::Untested, "no test passes on the baseline"),
    ];

    /// Returns the level's symbol, so that readers need not tell the levels apart by colour.
    pub fn glyph(self) -> char {
        match self {
            Self::Supported => '✓',
            Self::Partial => '◐',
            Self::Unsupported => '✕',
            Self::Untested => '–',
        }
    }
}

impl SupportCell {
    /// Returns the two numbers behind parity, as in `97/100`.
    pub fn passed(&self) -> String {
        format!(
            "{}/{}",
            thousands(self.passed_on_both),
            thousands(self.passed_on_baseline)
        )
    }

    /// Returns the symbol, followed by the counts if there are gaps.
    fn text(&self) -> String {
        let glyph = self.support.glyph();
        if self.gaps == 0 {
            glyph.into()
        } else {
            format!("{glyph} {}", self.passed())
        }
    }
}

impl SupportMatrix {
    /// Returns the key whose values are the rows.
    pub fn by(&self) -> &str {
        &self.table.keys.by.key
    }

    /// Returns the key whose values are the columns. Without one, the platforms are the columns.
    pub fn across(&self) -> Option<&str> {
        let across = self.table.keys.across.as_ref()?;
        Some(&across.key)
    }

    /// Returns the values of the second key. None stands for the tests that lack the key.
    pub fn columns(&self) -> Vec<Option<String>> {
        let Some(across) = &self.table.keys.across else {
            return Vec::new();
        };
        self.table
            .columns
            .iter()
            .map(|&value| across.value(value).map(str::to_owned))
            .collect()
    }

    /// Returns the cells of one of the table's rows.
    pub fn row(&self, &(value, total): &(ValueId, Count)) -> SupportRow {
        let platform_cells = self.table.by_platform(value).map(SupportCell::from);
        SupportRow {
            value: self.table.keys.by.value(value).map(str::to_owned),
            total: total.into(),
            platforms: self.platforms.iter().cloned().zip(platform_cells).collect(),
            columns: self.table.by_column(value).map(SupportCell::from).collect(),
        }
    }

    fn rows(&self) -> impl Iterator<Item = SupportRow> {
        self.table.rows.iter().map(|row| self.row(row))
    }

    /// Returns the headings of the columns: the second key's values, or else the platforms.
    pub fn headings(&self) -> Vec<String> {
        let Some(key) = self.across() else {
            return self.platforms.clone();
        };
        self.columns()
            .iter()
            .map(|value| shown(key, value.as_deref()))
            .collect()
    }

    /// Returns the row's cells, in the order of [`Self::headings`].
    pub fn cells(&self, row: &SupportRow) -> Vec<SupportCell> {
        if self.across().is_some() {
            return row.columns.clone();
        }
        self.platforms
            .iter()
            .filter_map(|name| row.platforms.get(name).copied())
            .collect()
    }

    /// Returns the warnings, and how many columns are left out.
    pub fn caveats(&self) -> Vec<String> {
        let mut caveats = self.warnings.clone();
        let left_out = self.table.all_columns - self.table.columns.len();
        if left_out > 0 {
            let columns = plural(left_out, "column");
            caveats.push(format!("{columns} with fewer gaps left out"));
        }
        caveats
    }

    pub fn document(&self) -> Document {
        let mut title = format!("Support by {}", self.by());
        if let Some(key) = self.across() {
            title += &format!(" and {key} on {}", self.platforms.join(", "));
        }

        let mut document = Document::new(title);
        document.alert("Worth a look", &self.caveats());
        if self.table.rows.is_empty() {
            document.paragraph("No test matches.");
        } else {
            document.table(self.text_table());
        }

        let legend = Support::LEGEND
            .map(|(support, meaning)| format!("{} {support}: {meaning}.", support.glyph()));
        document.paragraph(legend.join(" "));
        document
    }

    fn text_table(&self) -> Table {
        let mut table = Table::empty([self.by()]);
        table.add_columns(self.headings());
        for row in self.rows() {
            let mut cells = cells![shown(self.by(), row.value.as_deref())];
            for cell in self.cells(&row) {
                cells.push(Cell::from(cell.text()));
            }
            table.push(cells);
        }
        table
    }

    /// Writes the matrix as CSV. Each cell becomes three, so that a spreadsheet can sort and sum.
    pub fn csv(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut header = vec![self.by().to_owned(), "parity".into()];
        for heading in self.headings() {
            header.push(heading.clone());
            header.push(format!("{heading} passed"));
            header.push(format!("{heading} of"));
        }
        csv::write_rows(header, self.rows().map(|row| self.csv_row(&row)), out)
    }

    fn csv_row(&self, row: &SupportRow) -> Vec<String> {
        let value = csv::text(&shown(self.by(), row.value.as_deref()));
        let parity = match row.total.parity {
            Some(_) => percent(row.total.parity),
            None => String::new(),
        };

        let mut cells = vec![value, parity];
        for cell in self.cells(row) {
            cells.push(cell.support.to_string());
            cells.push(cell.passed_on_both.to_string());
            cells.push(cell.passed_on_baseline.to_string());
        }
        cells
    }
}

/// Returns the label of a key's value, which is `(no KEY)` for the tests that lack the key.
pub fn shown(key: &str, value: Option<&str>) -> String {
    match value {
        Some(value) => value.to_owned(),
        None => format!("(no {key})"),
    }
}

/// One page of the support matrix.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct SupportPage {
    pub by: String,
    /// The values of the second key, if there is one, in the order of each row's `columns`. Null
    /// stands for the tests that lack the key.
    pub columns: Vec<Option<String>>,
    pub warnings: Vec<String>,
    #[serde(flatten)]
    #[schema(inline)]
    pub rows: Page<SupportRow>,
}
