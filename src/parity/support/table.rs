//! Counts passes and gaps for each value of a key.

use std::cmp::{Reverse, max_by_key};
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ParityRows;
use crate::parity::query::{Filter, RowEvidence};
use crate::parity::rules::tag_index::{TagColumn, UnknownKey, ValueId};
use crate::parity::{Row, Tags, share};

/// A table with more columns than this is too wide to read. Those with the most gaps are kept.
const MAX_COLUMNS: usize = 60;

/// Rough sizes in memory, for the cache's budget.
const BYTES_PER_VALUE: usize = 80;
const BYTES_PER_PLATFORM_COUNT: usize = 12;
const BYTES_PER_CELL: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Support {
    /// Every test that passes on the baseline passes here.
    Supported,
    Partial,
    Unsupported,
    /// No test that counts passes on the baseline.
    Untested,
}

/// How many tests pass on the baseline, and how many of those are gaps.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    derive_more::Add,
    derive_more::AddAssign,
    derive_more::Sum,
)]
pub struct Count {
    pub passed_on_baseline: u32,
    pub gaps: u32,
}

impl Count {
    pub fn support(self) -> Support {
        if self.passed_on_baseline == 0 {
            Support::Untested
        } else if self.gaps == 0 {
            Support::Supported
        } else if self.gaps == self.passed_on_baseline {
            Support::Unsupported
        } else {
            Support::Partial
        }
    }

    pub fn parity(self) -> Option<f64> {
        share(self.passed_on_baseline - self.gaps, self.passed_on_baseline)
    }
}

/// The key of the rows, and the key of the columns if those are not platforms.
#[derive(Clone)]
pub struct Keys {
    pub by: Arc<TagColumn>,
    pub across: Option<Arc<TagColumn>>,
}

/// One comparison's counts.
pub struct Counts {
    /// By value of the rows' key. None if no test has that value.
    pub by_value: Vec<Option<Count>>,
    /// Empty unless there is a key for the columns.
    cells: HashMap<Cell, Count>,
}

/// A value of the rows' key with a value of the columns' key.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Cell {
    row: ValueId,
    column: ValueId,
}

impl Keys {
    /// Looks up the keys. `by` defaults to the project's first own key, or else to `function`.
    pub fn new(tags: &Tags, by: Option<&str>, across: Option<&str>) -> Result<Self, UnknownKey> {
        let by = by.unwrap_or_else(|| tags.rules.tag_keys()[0]);
        let (by, across) = rayon::join(
            || tags.column(by),
            || across.map(|key| tags.column(key)).transpose(),
        );
        Ok(Self {
            by: by?,
            across: across?,
        })
    }

    /// Counts the tests of one platform's series for which the filter holds.
    ///
    /// Each test counts once, and is a gap if it is one in any series.
    pub fn count_where(&self, all_series: &[(ParityRows, RowEvidence)], filter: &Filter) -> Counts {
        let mut rows_by_series = Vec::new();
        for (rows, evidence) in all_series {
            let holds = filter.on(evidence);
            rows_by_series.push(rows.iter().filter(move |row| holds(row)));
        }
        if rows_by_series.len() == 1 {
            return self.count(rows_by_series.remove(0));
        }

        let rows = rows_by_series
            .into_iter()
            .kmerge_by(|left, right| left.test < right.test)
            .coalesce(keep_worse_if_same_test);
        self.count(rows)
    }

    /// Counts these tests. A test with several values counts under each of them.
    pub fn count(&self, rows: impl Iterator<Item = Row>) -> Counts {
        let mut counts = Counts {
            by_value: vec![None; self.by.values().len()],
            cells: HashMap::default(),
        };
        rows.for_each(|row| self.count_row(&row, &mut counts));
        counts
    }

    #[inline]
    fn count_row(&self, row: &Row, counts: &mut Counts) {
        let count = Count {
            passed_on_baseline: row.baseline.passed().into(),
            gaps: row.is_gap().into(),
        };
        for &value in self.by.of(row.test) {
            *counts.by_value[value as usize].get_or_insert_default() += count;
            let Some(across) = &self.across else {
                continue;
            };
            for &column in across.of(row.test) {
                let cell = Cell { row: value, column };
                *counts.cells.entry(cell).or_default() += count;
            }
        }
    }
}

/// Of two rows of one test, keeps a gap, and else one that passes on the baseline.
fn keep_worse_if_same_test(left: Row, right: Row) -> Result<Row, (Row, Row)> {
    if left.test != right.test {
        return Err((left, right));
    }
    Ok(max_by_key(left, right, |row| {
        (row.is_gap(), row.baseline.passed())
    }))
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub enum SupportSort {
    /// The most gaps first
    #[default]
    Gaps,
    /// The lowest parity first
    Parity,
    Name,
}

/// The support matrix: a row for each value of a key, across platforms or across a second key.
pub struct SupportTable {
    pub keys: Keys,
    /// Each value with its count on all platforms together.
    pub rows: Vec<(ValueId, Count)>,
    /// The second key's values that are shown.
    pub columns: Vec<ValueId>,
    /// How many values the second key has, shown or not.
    pub all_columns: usize,
    /// Each platform's [`Counts::by_value`].
    platforms: Vec<Vec<Option<Count>>>,
    /// The cells of all platforms together.
    cells: HashMap<Cell, Count>,
}

impl SupportTable {
    /// Builds the table from each platform's counts.
    pub fn new(keys: Keys, platforms: Vec<Counts>, sort: SupportSort) -> Self {
        let mut rows = row_totals(&keys.by, &platforms);
        sort_rows(&mut rows, &keys.by, sort);

        let mut cells = HashMap::<Cell, Count>::default();
        let mut column_totals = HashMap::<ValueId, Count>::default();
        for (&cell, &count) in platforms.iter().flat_map(|counts| &counts.cells) {
            *cells.entry(cell).or_default() += count;
            *column_totals.entry(cell.column).or_default() += count;
        }
        let all_columns = column_totals.len();
        let columns = match &keys.across {
            Some(across) => shown_columns(across, column_totals),
            None => Vec::new(),
        };

        Self {
            keys,
            rows,
            columns,
            all_columns,
            platforms: platforms
                .into_iter()
                .map(|counts| counts.by_value)
                .collect(),
            cells,
        }
    }

    /// Returns a row's count on each platform, in the order in which the platforms were given.
    pub fn by_platform(&self, value: ValueId) -> impl Iterator<Item = Count> {
        self.platforms
            .iter()
            .map(move |counts| counts[value as usize].unwrap_or_default())
    }

    /// Returns a row's count in each of `columns`.
    pub fn by_column(&self, value: ValueId) -> impl Iterator<Item = Count> {
        self.columns.iter().map(move |&column| {
            let cell = Cell { row: value, column };
            self.cells.get(&cell).copied().unwrap_or_default()
        })
    }

    /// Estimates the memory that this takes.
    pub fn bytes(&self) -> usize {
        let per_value = BYTES_PER_VALUE + self.platforms.len() * BYTES_PER_PLATFORM_COUNT;
        self.keys.by.values().len() * per_value + self.cells.len() * BYTES_PER_CELL
    }
}

/// Adds up each value's counts over the platforms. Values that no test has are left out.
fn row_totals(key: &TagColumn, platforms: &[Counts]) -> Vec<(ValueId, Count)> {
    let mut rows = Vec::new();
    for id in 0..key.values().len() {
        let counts = platforms.iter().filter_map(|counts| counts.by_value[id]);
        if let Some(total) = counts.reduce(|a, b| a + b) {
            rows.push((id as ValueId, total));
        }
    }
    rows
}

/// Sorts the rows. Ties are in the order of their names.
fn sort_rows(rows: &mut [(ValueId, Count)], key: &TagColumn, sort: SupportSort) {
    rows.sort_by_cached_key(|&(id, _)| name_order(key, id));
    match sort {
        SupportSort::Gaps => rows.sort_by_key(|(_, count)| {
            let is_untested = count.passed_on_baseline == 0;
            (Reverse(count.gaps), is_untested)
        }),
        SupportSort::Parity => rows.sort_by(|(_, a), (_, b)| {
            let a_parity = a.parity().unwrap_or(f64::INFINITY);
            let b_parity = b.parity().unwrap_or(f64::INFINITY);
            a_parity.total_cmp(&b_parity).then(b.gaps.cmp(&a.gaps))
        }),
        SupportSort::Name => {}
    }
}

/// Chooses the columns with the most gaps, and sorts them by name.
fn shown_columns(key: &TagColumn, totals: HashMap<ValueId, Count>) -> Vec<ValueId> {
    let mut columns: Vec<_> = totals
        .into_iter()
        .k_largest_by_key(MAX_COLUMNS, |&(id, count)| {
            (count.gaps, count.passed_on_baseline, id)
        })
        .map(|(id, _)| id)
        .collect();
    columns.sort_by_cached_key(|&id| name_order(key, id));
    columns
}

/// Returns a key that sorts values by name in any case, with `int8` before `int16`.
///
/// The value for the tests that lack the key comes last.
fn name_order(key: &TagColumn, id: ValueId) -> impl Ord + use<'_> {
    let name = key.value(id).unwrap_or_default();
    let first_digit = name.find(|letter: char| letter.is_ascii_digit());
    let (word, rest) = name.split_at(first_digit.unwrap_or(name.len()));
    let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
    let lacks_key = id == TagColumn::NONE;
    (lacks_key, word.to_lowercase(), digits, name)
}
