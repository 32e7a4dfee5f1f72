//! The tables of `onpar.toml` as serde reads them, before any checks.
//!
//! A [`Value`] stands where a key takes several types, such as one text or a list of them.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::{Spanned, Value};

use crate::parity::Platform;
use crate::parity::rules::Field;

/// An optional key's value, with its place in the text for error messages.
pub type Given<T> = Option<Spanned<T>>;

/// The whole file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub completeness: Completeness,
    pub platforms: BTreeMap<Spanned<String>, PlatformTable>,
    pub exclude: Vec<Spanned<RuleTable>>,
    pub known: Vec<Spanned<RuleTable>>,
    pub rename: Vec<Spanned<RenameTable>>,
    pub tag: Vec<Spanned<TagTable>>,
    pub goal: Vec<GoalTable>,
    pub tickets: BTreeMap<String, Spanned<String>>,
    pub skip_words: BTreeMap<String, Spanned<Value>>,
}

/// `[completeness]`.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Completeness {
    pub shrink_percent: Given<f64>,
    pub shrink_tests: Option<u32>,
    pub settle_runs: Option<u16>,
}

/// `[platforms."KEY"]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlatformTable {
    pub configs: Given<Value>,
    pub baseline: Given<String>,
    pub shrink_percent: Given<f64>,
    pub shrink_tests: Option<u32>,
    pub settle_runs: Option<u16>,
    pub series: Given<Value>,
    pub pair_by: Given<Value>,
    pub baseline_commit: Given<String>,
    pub baseline_days: Option<u16>,
}

/// `[[exclude]]` or `[[known]]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RuleTable {
    pub platforms: Given<Value>,
    pub config: Given<Value>,
    pub suite: Given<Value>,
    pub class: Given<Value>,
    pub name: Given<Value>,
    pub status: Given<Value>,
    pub message: Given<String>,
    pub reason: Spanned<String>,
    pub category: Option<String>,
    pub ticket: Option<String>,
    pub owner: Option<String>,
    pub expires: Given<Value>,
}

/// `[[rename]]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RenameTable {
    pub field: Field,
    pub from: Spanned<String>,
    pub to: Spanned<String>,
    pub config: Given<Value>,
    pub suite: Given<Value>,
    pub class: Given<Value>,
    pub name: Given<Value>,
}

/// `[[tag]]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TagTable {
    pub key: Spanned<String>,
    pub value: Given<String>,
    pub values: Given<Value>,
    pub prefix: Given<String>,
    pub from: Given<String>,
    pub field: Option<Field>,
    pub config: Given<Value>,
    pub suite: Given<Value>,
    pub class: Given<Value>,
    pub name: Given<Value>,
}

/// `[[goal]]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GoalTable {
    pub platform: Platform,
    pub parity: Spanned<f64>,
    pub by: Spanned<Value>,
    pub r#where: Given<String>,
}
