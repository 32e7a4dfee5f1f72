//! Finds the twins whose pytest ids differ only in an index, because one side lacks a case.

use foldhash::HashSet;
use itertools::Itertools;

use super::{Search, Twins, Unmatched};
use crate::parity::Row;
use crate::parity::ledger::suspects::case_index::{CaseId, Indexed};

/// One test of a function, on either side or on both.
struct Case<'a> {
    row: Row,
    id: CaseId<'a>,
}

/// Two cases that differ only in their index.
struct Shifted {
    twins: Twins,
    on_baseline: i64,
    on_target: i64,
}

impl Search<'_> {
    /// Matches cases of one function that have the same parameters, apart from a shifted index.
    pub(super) fn match_shifted_indexes(&mut self, unmatched: &Unmatched) {
        for class in self.classes_with_names(unmatched, has_index) {
            let cases = class.into_iter().filter_map(|row| {
                let id = CaseId::parse(self.names.name(row.test))?;
                Some(Case { row, id })
            });
            let by_function = cases.into_group_map_by(|case| case.id.function);
            for cases in by_function.into_values() {
                self.match_within_function(&cases);
            }
        }
    }

    fn match_within_function(&mut self, cases: &[Case<'_>]) {
        let by_distance = shifted_cases(cases)
            .into_iter()
            .into_group_map_by(|shifted| shifted.on_target - shifted.on_baseline);

        for shifted in by_distance.into_values() {
            // It takes two indexes that moved alike to tell a shift from another value.
            if shifted.iter().map(|case| case.on_baseline).all_equal() {
                continue;
            }
            for Shifted { twins, .. } in shifted {
                if self.is_free(twins.missed) && self.is_free(twins.extra) {
                    self.join(twins.missed, twins.extra);
                }
            }
        }
    }
}

fn has_index(name: &str) -> bool {
    CaseId::parse(name).is_some_and(|id| id.indexed().next().is_some())
}

/// Pairs the cases that their other parameters identify on both sides.
fn shifted_cases(cases: &[Case<'_>]) -> Vec<Shifted> {
    let arguments = arguments_with_other_indexes(cases);
    let by_other_parameters = cases
        .iter()
        .into_group_map_by(|case| without_indexes(&case.id, &arguments));

    let mut shifted = Vec::new();
    for alike in by_other_parameters.into_values() {
        let (missed, extra) = match alike[..] {
            [a, b] if !a.row.target.is_present() && !b.row.baseline.is_present() => (a, b),
            [a, b] if !b.row.target.is_present() && !a.row.baseline.is_present() => (b, a),
            _ => continue,
        };
        let mut indexes = missed.id.indexed().zip(extra.id.indexed());
        if let Some((on_baseline, on_target)) = indexes.find(|(a, b)| a != b) {
            shifted.push(Shifted {
                twins: Twins {
                    missed: missed.row.test,
                    extra: extra.row.test,
                },
                on_baseline: on_baseline.index,
                on_target: on_target.index,
            });
        }
    }
    shifted
}

/// Returns the arguments that have some index on only one side.
fn arguments_with_other_indexes<'a>(cases: &[Case<'a>]) -> HashSet<&'a str> {
    let mut on_baseline = HashSet::default();
    let mut on_target = HashSet::default();
    for case in cases {
        if case.row.baseline.is_present() {
            on_baseline.extend(case.id.indexed());
        }
        if case.row.target.is_present() {
            on_target.extend(case.id.indexed());
        }
    }
    on_baseline
        .symmetric_difference(&on_target)
        .map(|indexed| indexed.argument)
        .collect()
}

/// Returns the id's parameters, without the indexes of these arguments.
fn without_indexes<'a>(id: &CaseId<'a>, arguments: &HashSet<&str>) -> Vec<&'a str> {
    id.parameters
        .iter()
        .map(|&parameter| match Indexed::parse(parameter) {
            Some(indexed) if arguments.contains(indexed.argument) => indexed.argument,
            _ => parameter,
        })
        .collect()
}
