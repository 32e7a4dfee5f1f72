//! Compiles the terms that depend only on the test, whichever platform a row is about.

use std::sync::Arc;

use super::ExpectedReads;
use crate::parity::query::runner_id::RunnerId;
use crate::parity::query::{RowTerm, Value};
use crate::parity::rules::tags::{self, CATEGORY, OWNER};
use crate::parity::{GroupId, Platform, RenamedId, Results, Status, Tags, TestId};

/// Decides a term for a test, given also the test's group.
pub type TestCheck = Box<dyn Fn(RenamedId, GroupId) -> bool + Send + Sync>;

/// The results on the platforms that a query names. Only what the query asks for is filled in.
#[derive(Default)]
pub struct PlatformResults {
    /// Each platform's statuses, by test.
    pub statuses: Vec<(Platform, Arc<Vec<Status>>)>,
    /// Each platform's gaps.
    pub gaps: Vec<(Platform, Vec<RenamedId>)>,
}

impl PlatformResults {
    /// Returns a run's statuses by test, up to the last test that the run has.
    pub fn statuses_in(results: &Results<RenamedId>) -> Vec<Status> {
        let mut statuses = Vec::new();
        for (test, outcome) in results.present() {
            statuses.resize(test.index(), Status::Missed);
            statuses.push(outcome.status);
        }
        statuses
    }

    /// Compiles a check that the test has this status on one of the platforms.
    pub(super) fn has_status(&self, wanted: Status, platforms: &[Platform]) -> TestCheck {
        let runs: Vec<_> = self
            .statuses
            .iter()
            .filter(|(platform, _)| platforms.contains(platform))
            .map(|(_, statuses)| Arc::clone(statuses))
            .collect();
        Box::new(move |test, _| {
            runs.iter().any(|statuses| {
                let status = statuses.get(test.index()).copied().unwrap_or_default();
                status == wanted
            })
        })
    }

    /// Compiles a check that the test is a gap on one of the platforms.
    pub(super) fn is_gap_on(&self, platforms: &[Platform], tags: &Tags) -> TestCheck {
        self.is_gap_where(|platform| platforms.contains(platform), tags)
    }

    /// Compiles a check that the test is a gap on one of the platforms, and on no other.
    pub(super) fn is_gap_only_on(&self, platforms: &[Platform], tags: &Tags) -> TestCheck {
        let on_these = self.is_gap_on(platforms, tags);
        let on_others = self.is_gap_where(|platform| !platforms.contains(platform), tags);
        Box::new(move |test, group| on_these(test, group) && !on_others(test, group))
    }

    fn is_gap_where(&self, is_chosen: impl Fn(&Platform) -> bool, tags: &Tags) -> TestCheck {
        let gaps = self
            .gaps
            .iter()
            .filter(|(platform, _)| is_chosen(platform))
            .flat_map(|(_, gaps)| gaps);
        is_among(gaps.copied(), tags)
    }
}

/// Compiles a check that the test is one of these. Tests beyond the catalog's end are ignored.
pub fn is_among(tests: impl IntoIterator<Item = RenamedId>, tags: &Tags) -> TestCheck {
    let mut is_member = vec![false; tags.names().len()];
    for test in tests {
        if let Some(flag) = is_member.get_mut(test.index()) {
            *flag = true;
        }
    }
    Box::new(move |test, _| is_member[test.index()])
}

/// Compiles a term about the test's name.
///
/// It also returns every test that can match, where those were found on the way.
pub fn has_name(
    value: &Value,
    tags: &Tags,
    reads: ExpectedReads,
) -> (TestCheck, Option<Vec<RenamedId>>) {
    let Value::Within(text, regex) = value else {
        return (name_matches(value, tags), None);
    };

    let (by_name, matching_tests) = if reads == ExpectedReads::Most && !text.is_empty() {
        let tests = tags.names().named_like(regex);
        (is_among(tests.iter().copied(), tags), Some(tests))
    } else {
        (name_matches(value, tags), None)
    };

    let Some(runner_id) = RunnerId::new(text, tags.names()) else {
        return (by_name, matching_tests);
    };
    let catalog = Arc::clone(&tags.catalog);
    let by_id_or_name: TestCheck = Box::new(move |test, group| {
        runner_id.matches(test, group, &catalog.names) || by_name(test, group)
    });
    (by_id_or_name, None)
}

fn name_matches(value: &Value, tags: &Tags) -> TestCheck {
    let catalog = Arc::clone(&tags.catalog);
    let value = value.clone();
    Box::new(move |test, _| value.matches(catalog.names.name(test)))
}

/// Compiles a check that one of the test's values of the key matches.
pub fn has_tag(key: &str, value: &Value, tags: &Tags) -> TestCheck {
    if let Some(field) = tags::group_field(key) {
        let groups = tags.names().groups().iter();
        let group_matches = value.match_each(groups.map(|group| field(group)));
        return Box::new(move |_, group| group_matches[group as usize]);
    }

    let Ok(column) = tags.column(key) else {
        // No rule gives this key, so every test lacks it.
        let matches_missing_value = value.matches("");
        return Box::new(move |_, _| matches_missing_value);
    };
    let value_matches = value.match_each(column.values().iter().map(String::as_str));
    Box::new(move |test, _| column.of(test).iter().any(|&id| value_matches[id as usize]))
}

/// Returns true if the key is a field of groups, and no group has a matching value.
pub fn matches_no_group(key: &str, value: &Value, tags: &Tags) -> bool {
    let Some(field) = tags::group_field(key) else {
        return false;
    };
    !tags
        .names()
        .groups()
        .iter()
        .any(|group| value.matches(field(group)))
}

/// Compiles what a term about a row means for a test that has no reason, because it is no gap.
pub fn without_reason(term: &RowTerm, tags: &Tags) -> TestCheck {
    match term {
        RowTerm::Owner(value) => has_tag(OWNER, value, tags),
        RowTerm::Category(value) => has_tag(CATEGORY, value, tags),
        RowTerm::Ticket(Value::None) | RowTerm::Reason(Value::None) => Box::new(|_, _| true),
        _ => Box::new(|_, _| false),
    }
}
