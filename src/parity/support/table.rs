//! Counts passes and gaps for each value of a key.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ParityRows;
use crate::parity::query::{Evidence, Filter};
use crate::parity::rules::tag_index::{TagColumn, UnknownKey, ValueId};
use crate::parity::{Row, Tags, share};

/// More columns of a second key than this cannot be read. Those with the most gaps are kept.
const MOST_COLUMNS: usize = 60;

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
        match self.gaps {
            _ if self.passed_on_baseline == 0 => Support::Untested,
            0 => Support::Supported,
            gaps if gaps == self.passed_on_baseline => Support::Unsupported,
            _ => Support::Partial,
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
    /// By value. None if no test has it.
    pub by_value: Vec<Option<Count>>,
    crossed: HashMap<(ValueId, ValueId), Count>,
}

impl Keys {
    /// By the project's first own key unless one is given, else by `function`.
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

    /// Counts the tests for which the filter holds.
    pub fn count_where(&self, rows: &ParityRows, filter: &Filter, evidence: &Evidence) -> Counts {
        let holds = filter.on(evidence);
        self.count(rows.iter().filter(|row| holds(row)))
    }

    pub fn count(&self, rows: impl Iterator<Item = Row>) -> Counts {
        let mut counts = Counts {
            by_value: vec![None; self.by.values().len()],
            crossed: HashMap::default(),
        };
        rows.for_each(|row| {
            let one = Count {
                passed_on_baseline: row.baseline.passed().into(),
                gaps: row.is_gap().into(),
            };
            for &value in self.by.of(row.test) {
                *counts.by_value[value as usize].get_or_insert_default() += one;
                for &other in self.across.iter().flat_map(|across| across.of(row.test)) {
                    *counts.crossed.entry((value, other)).or_default() += one;
                }
            }
        });
        counts
    }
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

pub struct SupportTable {
    pub keys: Keys,
    /// Each with its counts on all platforms together.
    pub rows: Vec<(ValueId, Count)>,
    /// The second key's values that are shown, and how many it has.
    pub columns: Vec<ValueId>,
    pub all_columns: usize,
    platforms: Vec<Vec<Option<Count>>>,
    crossed: HashMap<(ValueId, ValueId), Count>,
}

/// By name in any case, with the tests that lack the key last. `int8` comes before `int16`.
fn name_order(column: &TagColumn, id: ValueId) -> impl Ord + use<'_> {
    let name = column.value(id).unwrap_or_default();
    let (word, rest) = name.split_at(
        name.find(|letter: char| letter.is_ascii_digit())
            .unwrap_or(name.len()),
    );
    (
        id == TagColumn::NONE,
        word.to_lowercase(),
        rest.bytes().take_while(u8::is_ascii_digit).count(),
        name,
    )
}

impl SupportTable {
    pub fn new(keys: Keys, platforms: Vec<Counts>, sort: SupportSort) -> Self {
        let total = |at: usize| {
            platforms
                .iter()
                .filter_map(|one| one.by_value[at])
                .reduce(|a, b| a + b)
        };
        let mut rows = (0..keys.by.values().len())
            .filter_map(|at| Some((at as ValueId, total(at)?)))
            .collect_vec();
        rows.sort_by_cached_key(|&(id, _)| name_order(&keys.by, id));
        let parity = |count: &Count| count.parity().unwrap_or(f64::INFINITY);
        match sort {
            SupportSort::Gaps => {
                rows.sort_by_key(|(_, count)| (Reverse(count.gaps), count.passed_on_baseline == 0))
            }
            SupportSort::Parity => rows.sort_by(|(_, a), (_, b)| {
                parity(a).total_cmp(&parity(b)).then(b.gaps.cmp(&a.gaps))
            }),
            SupportSort::Name => {}
        }
        let mut crossed = HashMap::<_, Count>::default();
        let mut by_column = HashMap::<_, Count>::default();
        for (&cell, &count) in platforms.iter().flat_map(|one| &one.crossed) {
            *crossed.entry(cell).or_default() += count;
            *by_column.entry(cell.1).or_default() += count;
        }
        let all_columns = by_column.len();
        let largest = by_column
            .into_iter()
            .k_largest_by_key(MOST_COLUMNS, |&(id, it)| {
                (it.gaps, it.passed_on_baseline, id)
            });
        let mut columns = largest.map(|(id, _)| id).collect_vec();
        columns.sort_by_cached_key(|&id| keys.across.as_ref().map(|across| name_order(across, id)));
        let platforms = platforms.into_iter().map(|one| one.by_value).collect();
        Self {
            keys,
            rows,
            columns,
            all_columns,
            platforms,
            crossed,
        }
    }

    /// In the order in which the platforms were given.
    pub fn by_platform(&self, value: ValueId) -> impl Iterator<Item = Count> {
        self.platforms
            .iter()
            .map(move |counts| counts[value as usize].unwrap_or_default())
    }

    /// In the order of `columns`.
    pub fn by_column(&self, value: ValueId) -> impl Iterator<Item = Count> {
        self.columns.iter().map(move |&column| {
            self.crossed
                .get(&(value, column))
                .copied()
                .unwrap_or_default()
        })
    }

    pub fn bytes(&self) -> usize {
        self.keys.by.values().len() * (self.platforms.len() * 12 + 80) + self.crossed.len() * 24
    }
}
