//! Finds the values in a query that no test and no reason has.
//!
//! A message or a reason's text is not checked, since a query for one usually waits for a failure
//! that has not happened yet.

use std::sync::Arc;

use itertools::Itertools;

use super::filter::ticket_matches;
use super::{
    ExpectedReads, Filter, Language, PlatformResults, QueryError, RowTerm, Term, TestQuery,
    Unknown, Value, syntax,
};
use crate::parity::rules::tags::{CATEGORY, OWNER};
use crate::parity::{RenamedId, Tags, TestId, Why};

/// The tests and the reasons whose values a query may ask for.
pub struct KnownValues {
    pub tags: Arc<Tags>,
    pub reasons: Vec<Why>,
}

impl KnownValues {
    /// Returns true if checking this query takes [`Self::reasons`].
    pub fn needs_reasons(query: &TestQuery) -> bool {
        query.asks(|term| {
            matches!(
                term,
                RowTerm::Owner(_) | RowTerm::Category(_) | RowTerm::Ticket(_) | RowTerm::Group(_)
            )
        })
    }

    /// Returns each of the query's values that nothing has.
    pub fn unknown_in(
        &self,
        language: &Language<'_>,
        text: &str,
    ) -> Result<Vec<Unknown>, QueryError> {
        let written = syntax::parse(text)?;
        let query = language.parse(text)?;

        let mut unknown = Vec::new();
        for (written, term) in written.terms().into_iter().zip(query.terms()) {
            unknown.extend(self.check(&written.value, term));
        }
        Ok(unknown)
    }

    /// `given` is the term's value as it was written.
    fn check(&self, given: &str, term: &Term) -> Option<Unknown> {
        let reasons = self.reasons.iter();
        match term {
            Term::Name(_) => self.check_name(given, term),
            Term::Tag(key, value) => self.check_tag(key, given, value, Vec::new()),
            Term::Row(RowTerm::Owner(value)) => {
                let owners = reasons.filter_map(|why| why.owner.as_deref());
                self.check_tag(OWNER, given, value, owners.collect())
            }
            Term::Row(RowTerm::Category(value)) => {
                self.check_tag(CATEGORY, given, value, reasons.map(Why::category).collect())
            }
            Term::Row(RowTerm::Ticket(value)) => self.check_ticket(given, value),
            Term::Row(RowTerm::Group(group)) => {
                let groups = reasons.map(|why| why.group.as_str()).unique().collect_vec();
                let is_known = groups.contains(&group.as_str());
                (!is_known).then(|| Unknown::new("group", given, &groups))
            }
            _ => None,
        }
    }

    fn check_name(&self, given: &str, term: &Term) -> Option<Unknown> {
        let query = TestQuery::Term(term.clone());
        let no_results = PlatformResults::default();
        let filter = Filter::new(&query, &self.tags, &no_results, ExpectedReads::Most);
        if !filter.all_tests(&[]).is_empty() {
            return None;
        }

        let catalog = self.tags.names();
        let names = (0..catalog.len()).map(|index| catalog.name(RenamedId::at(index)));
        Some(Unknown::new("test", given, &names.unique().collect_vec()))
    }

    /// Looks for the value among the tests' tags, and among those that reasons give.
    fn check_tag(
        &self,
        key: &str,
        given: &str,
        value: &Value,
        of_reasons: Vec<&str>,
    ) -> Option<Unknown> {
        let column = self.tags.column(key).ok();
        let of_tests = column.iter().flat_map(|column| column.values());
        let known = of_tests
            .map(String::as_str)
            .chain(of_reasons)
            .filter(|text| !text.is_empty())
            .unique()
            .collect_vec();

        if matches!(value, Value::None) || known.iter().any(|text| value.matches(text)) {
            return None;
        }
        Some(Unknown::new(key, given, &known))
    }

    fn check_ticket(&self, given: &str, value: &Value) -> Option<Unknown> {
        let tickets = || self.reasons.iter().flat_map(|why| &why.tickets);
        if matches!(value, Value::None) || tickets().any(|ticket| ticket_matches(ticket, value)) {
            return None;
        }
        let ids = tickets().map(|ticket| ticket.id.as_str()).unique();
        Some(Unknown::new("ticket", given, &ids.collect_vec()))
    }
}
