//! How a test's twin is spelt differently, both for people to read and as a rename.

use super::backend_words::{are_counterparts, first_chip};
use super::case_index::shifted_arguments;
use super::checkout::Checkouts;
use super::similarity::{CommonEnds, extra_folders};
use crate::parity::Test;
use crate::parity::rules::Field;

/// The difference in one field between a missed test and its twin.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Difference {
    pub field: Field,
    /// The part that differs, as each side spells it.
    pub on_target: String,
    pub on_baseline: String,
    /// The `from` and `to` of a `[[rename]]` that gives both sides one spelling.
    pub from: String,
    pub to: String,
    /// True if it is a checkout's path or a case's index, which say nothing about the test.
    pub is_incidental: bool,
}

/// Returns a difference for each field in which the two tests differ.
pub fn differences(target: Test<'_>, baseline: Test<'_>) -> Vec<Difference> {
    [Field::Config, Field::Suite, Field::Class, Field::Name]
        .into_iter()
        .filter(|field| field.of(target) != field.of(baseline))
        .map(|field| Difference::new(field, field.of(target), field.of(baseline)))
        .collect()
}

impl Difference {
    /// Describes how the field's whole text on the target differs from that on the baseline.
    pub fn new(field: Field, target: &str, baseline: &str) -> Self {
        if field == Field::Suite
            && let Some(folders) = extra_folders(target, baseline)
        {
            return Self::in_folders(folders, target, baseline);
        }

        if field != Field::Config
            && let Some(difference) = Self::in_chip(field, target, baseline)
        {
            return difference;
        }
        if field == Field::Name && !are_counterparts(target, baseline) {
            if let Some(checkouts) = Checkouts::of(target, baseline) {
                return Self::in_checkout(checkouts);
            }
            if let Some(arguments) = shifted_arguments(target, baseline) {
                return Self::in_case_index(&arguments);
            }
        }

        let ends = match field {
            // A config is always renamed as a whole.
            Field::Config => CommonEnds::default(),
            _ => CommonEnds::in_whole_words(target, baseline),
        };
        if target[..ends.prefix].ends_with("_param") {
            return Self::in_parameter_index(field);
        }
        Self::in_words(
            field,
            ends,
            ends.middle_of(target),
            ends.middle_of(baseline),
        )
    }

    /// One side's suite has these folders before the other side's.
    fn in_folders(folders: &str, target: &str, baseline: &str) -> Self {
        let with_folders = format!("{folders}*");
        let without_folders = "*".to_owned();
        let (on_target, on_baseline) = if target.len() > baseline.len() {
            (with_folders, without_folders)
        } else {
            (without_folders, with_folders)
        };
        Self {
            field: Field::Suite,
            on_target,
            on_baseline,
            from: format!("^{}", regex::escape(folders)),
            to: String::new(),
            is_incidental: false,
        }
    }

    /// CuPy numbers its parameter sets, and the numbers shift where a side lacks some sets.
    fn in_parameter_index(field: Field) -> Self {
        Self {
            field,
            on_target: "another index".into(),
            on_baseline: "_param_N_".into(),
            from: r"_param_\d+_".into(),
            to: "_param_".into(),
            is_incidental: false,
        }
    }

    /// Returns None unless each side names its own chip, in one place or in several.
    fn in_chip(field: Field, target: &str, baseline: &str) -> Option<Self> {
        let on_target = first_chip(target)?;
        let on_baseline = first_chip(baseline)?;
        if on_baseline.contains(on_target) || target.replace(on_target, on_baseline) != baseline {
            return None;
        }
        Some(Self {
            field,
            on_target: on_target.into(),
            on_baseline: on_baseline.into(),
            from: regex::escape(on_target),
            to: on_baseline.into(),
            is_incidental: false,
        })
    }

    fn in_checkout(checkouts: Checkouts<'_>) -> Self {
        let Checkouts {
            on_target,
            on_baseline,
        } = checkouts;
        // A rename applies to both sides, so it must not match the spelling that it makes.
        let (from, to) = if on_baseline.contains(on_target) {
            (on_baseline, on_target)
        } else {
            (on_target, on_baseline)
        };
        Self {
            field: Field::Name,
            on_target: on_target.into(),
            on_baseline: on_baseline.into(),
            from: regex::escape(from),
            to: to.into(),
            is_incidental: true,
        }
    }

    /// pytest's ids have these arguments' names, each with an index that has shifted.
    fn in_case_index(arguments: &[&str]) -> Self {
        Self {
            field: Field::Name,
            on_target: "another index".into(),
            on_baseline: format!("{}N", arguments.join("N, ")),
            from: format!(r"\b({})\d+\b", arguments.join("|")),
            to: "${1}".into(),
            is_incidental: true,
        }
    }

    /// The two sides have different words between their common ends.
    fn in_words(field: Field, ends: CommonEnds, on_target: &str, on_baseline: &str) -> Self {
        let is_at_start = ends.prefix == 0;
        let is_at_end = ends.suffix == 0;

        // A rename applies to both sides, so it must not match the spelling that it makes.
        let would_change_baseline = match (is_at_start, is_at_end) {
            (true, true) => false,
            (true, false) => on_baseline.starts_with(on_target),
            (false, true) => on_baseline.ends_with(on_target),
            (false, false) => on_baseline.contains(on_target),
        };
        let (from, to) = if would_change_baseline {
            (on_baseline, on_target)
        } else {
            (on_target, on_baseline)
        };

        let start_anchor = if is_at_start { "^" } else { "" };
        let end_anchor = if is_at_end { "$" } else { "" };
        Self {
            field,
            on_target: on_target.into(),
            on_baseline: on_baseline.into(),
            from: format!("{start_anchor}{}{end_anchor}", regex::escape(from)),
            to: to.replace('$', "$$"),
            is_incidental: false,
        }
    }
}
