//! The support matrix, as JSON, text, Markdown and CSV.

use std::collections::BTreeMap;
use std::io::{self, Write};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::document::Document;
use super::table::{Cell, Table};
use super::{Page, csv};
use crate::parity::display::{percent, plural, thousands};
use crate::parity::rules::tag_index::ValueId;
use crate::parity::support::table::{Count, Support, SupportTable};

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct SupportCell {
    pub support: Support,
    pub passed_on_baseline: u32,
    pub passed_on_both: u32,
    pub gaps: u32,
    pub parity: Option<f64>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct SupportRow {
    /// Null for the tests that lack the key.
    pub value: Option<String>,
    /// On all the platforms together.
    #[serde(flatten)]
    pub total: SupportCell,
    pub platforms: BTreeMap<String, SupportCell>,
    /// With a second key: a cell for each of its values, on all the platforms together.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<SupportCell>,
}

pub struct SupportMatrix {
    pub table: SupportTable,
    /// In the table's order.
    pub platforms: Vec<String>,
    /// What a reader of the cells should know.
    pub warnings: Vec<String>,
}

impl From<Count> for SupportCell {
    fn from(count: Count) -> Self {
        let Count {
            passed_on_baseline,
            gaps,
        } = count;
        let passed_on_both = passed_on_baseline - gaps;
        Self {
            support: count.support(),
            passed_on_baseline,
            passed_on_both,
            gaps,
            parity: count.parity(),
        }
    }
}

impl Support {
    pub const LEGEND: [(Self, &str); 4] = [
        (
            Self::Supported,
            "every test that passes on the baseline passes",
        ),
        (Self::Partial, "some pass"),
        (Self::Unsupported, "none passes"),
        (Self::Untested, "no test passes on the baseline"),
    ];

    /// So that no meaning lies in colour alone.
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
    pub fn passed(&self) -> String {
        format!(
            "{}/{}",
            thousands(self.passed_on_both),
            thousands(self.passed_on_baseline)
        )
    }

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
    pub fn by(&self) -> &str {
        &self.table.keys.by.key
    }

    pub fn across(&self) -> Option<&str> {
        self.table
            .keys
            .across
            .as_ref()
            .map(|column| column.key.as_str())
    }

    /// The second key's values. None stands for lacking it.
    pub fn columns(&self) -> Vec<Option<String>> {
        let of_key = self
            .table
            .keys
            .across
            .iter()
            .cartesian_product(&self.table.columns);
        of_key
            .map(|(key, &id)| key.value(id).map(str::to_owned))
            .collect()
    }

    pub fn row(&self, &(id, total): &(ValueId, Count)) -> SupportRow {
        SupportRow {
            value: self.table.keys.by.value(id).map(str::to_owned),
            total: total.into(),
            platforms: self
                .platforms
                .iter()
                .cloned()
                .zip(self.table.by_platform(id).map(Into::into))
                .collect(),
            columns: self.table.by_column(id).map(Into::into).collect(),
        }
    }

    pub fn headings(&self) -> Vec<String> {
        let Some(key) = self.across() else {
            return self.platforms.clone();
        };
        self.columns()
            .iter()
            .map(|value| shown(key, value.as_deref()))
            .collect()
    }

    /// Under [`Self::headings`].
    pub fn cells(&self, row: &SupportRow) -> Vec<SupportCell> {
        match self.across() {
            Some(_) => row.columns.clone(),
            None => self
                .platforms
                .iter()
                .filter_map(|name| row.platforms.get(name).copied())
                .collect(),
        }
    }

    pub fn caveats(&self) -> Vec<String> {
        let left_out = self.table.all_columns - self.table.columns.len();
        let columns = (left_out > 0)
            .then(|| format!("{} with fewer gaps left out", plural(left_out, "column")));
        self.warnings.iter().cloned().chain(columns).collect()
    }

    pub fn document(&self) -> Document {
        let across = self
            .across()
            .map(|key| format!(" and {key} on {}", self.platforms.join(", ")));
        let mut document = Document::new(format!(
            "Support by {}{}",
            self.by(),
            across.unwrap_or_default()
        ));
        document.alert("Worth a look", &self.caveats());
        let row = |row: SupportRow| {
            let cells = self.cells(&row).into_iter().map(|cell| cell.text());
            std::iter::once(shown(self.by(), row.value.as_deref()))
                .chain(cells)
                .map(Cell::from)
                .collect()
        };
        let headings = std::iter::once(self.by().to_owned()).chain(self.headings());
        match self.table.rows.is_empty() {
            true => document.paragraph("No test matches."),
            false => document.table(Table::new(
                headings,
                self.table.rows.iter().map(|one| row(self.row(one))),
            )),
        }
        let meanings = Support::LEGEND
            .map(|(support, meaning)| format!("{} {support}: {meaning}.", support.glyph()));
        document.paragraph(meanings.join(" "));
        document
    }

    /// Three columns for each of the matrix's, so that a spreadsheet can sort and sum them.
    pub fn csv(&self, out: &mut dyn Write) -> io::Result<()> {
        let three = |name: String| [name.clone(), format!("{name} passed"), format!("{name} of")];
        let header = [self.by().to_owned(), "parity".into()]
            .into_iter()
            .chain(self.headings().into_iter().flat_map(three));
        let row = |row: SupportRow| {
            let of_cell = |it: SupportCell| {
                [
                    it.support.to_string(),
                    it.passed_on_both.to_string(),
                    it.passed_on_baseline.to_string(),
                ]
            };
            let parity = row
                .total
                .parity
                .map(|parity| percent(Some(parity)))
                .unwrap_or_default();
            let first = [csv::text(&shown(self.by(), row.value.as_deref())), parity];
            first
                .into_iter()
                .chain(self.cells(&row).into_iter().flat_map(of_cell))
                .collect()
        };
        csv::write_rows(
            header.collect(),
            self.table.rows.iter().map(|one| row(self.row(one))),
            out,
        )
    }
}

pub fn shown(key: &str, value: Option<&str>) -> String {
    value.map_or_else(|| format!("(no {key})"), str::to_owned)
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SupportPage {
    pub by: String,
    /// With a second key: its values, in the order of each row's `columns`. Null stands for lacking it.
    pub columns: Vec<Option<String>>,
    pub warnings: Vec<String>,
    #[serde(flatten)]
    #[schema(inline)]
    pub rows: Page<SupportRow>,
}
