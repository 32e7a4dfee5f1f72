//! The parameters that choose and sort the ledger's gaps.

use std::ops::Bound::{Included, Unbounded};

use serde::Deserialize;
use time::Duration;
use utoipa::{IntoParams, ToSchema};

use crate::parity::query::{Facts, RowTerm, TestQuery, Value};
use crate::parity::{Platform, Status};
use crate::service::{ProjectState, Result};

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum LedgerSort {
    #[default]
    Oldest,
    Newest,
    /// Failures first.
    Status,
    Name,
}

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LedgerFilter {
    pub platform: Option<Platform>,
    /// Such as `python=3.12`. Default: every series. A gap that several series share is then listed
    /// once, under the one with the lowest parity.
    pub series: Option<String>,
    pub config: Option<String>,
    /// A suite, or a class where there is none.
    pub suite: Option<String>,
    /// May be repeated.
    #[serde(default)]
    #[param(inline, required = false)]
    pub status: Vec<Status>,
    pub category: Option<String>,
    /// A ticket, or `none` for gaps without one.
    pub ticket: Option<String>,
    /// An owner, or `none` for gaps without one.
    pub owner: Option<String>,
    /// Only gaps that are at least this many days old, or have been in a skip list that long.
    #[param(maximum = 65535)]
    pub older_than: Option<u16>,
    /// Whether a note, a rule or a skip list gives the reason.
    pub explained: Option<bool>,
    /// The `group` of a reason.
    pub group: Option<String>,
    /// Text in the test's name, message or reason.
    pub q: Option<String>,
    /// A query, such as `dtype:bfloat16 owner:none age:>30`.
    pub r#where: Option<String>,
    /// Default: `oldest`.
    #[param(inline)]
    pub sort: Option<LedgerSort>,
    /// Lists one gap for all parameter sets of a test that share a platform, a status and a reason.
    /// It has no effect on a CSV file.
    pub fold: Option<bool>,
}

impl LedgerFilter {
    /// Combines all the fields that choose among one platform's gaps into one query.
    pub(super) fn query(&self, project: &ProjectState) -> Result<TestQuery> {
        let mut terms: Vec<TestQuery> = Vec::new();

        if let Some(category) = &self.category {
            terms.push(RowTerm::Category(Value::spelled(category)?).into());
        }
        if let Some(ticket) = &self.ticket {
            terms.push(RowTerm::Ticket(value_or_none(ticket)?).into());
        }
        if let Some(owner) = &self.owner {
            terms.push(RowTerm::Owner(value_or_none(owner)?).into());
        }
        if let Some(days) = self.older_than {
            let min_age = Duration::days(days.into());
            terms.push(RowTerm::Age(Included(min_age), Unbounded).into());
        }
        if let Some(group) = &self.group {
            terms.push(RowTerm::Group(group.clone()).into());
        }
        if !self.status.is_empty() {
            let statuses = self
                .status
                .iter()
                .map(|&status| RowTerm::Status(status).into());
            terms.push(TestQuery::Any(statuses.collect()));
        }
        if let Some(config) = &self.config {
            terms.push(TestQuery::tag("config", Value::Exactly(config.clone())));
        }
        if let Some(suite) = &self.suite {
            terms.push(TestQuery::in_area(suite));
        }
        match self.explained {
            Some(true) => terms.push(RowTerm::Explained.into()),
            Some(false) => terms.push(TestQuery::Not(Box::new(RowTerm::Explained.into()))),
            None => {}
        }
        let text = self.q.as_deref().unwrap_or_default().trim();
        if !text.is_empty() {
            terms.push(in_name_message_or_reason(Value::within(text)?));
        }
        terms.push(project.query(self.r#where.as_deref(), Facts::History)?);

        Ok(TestQuery::All(terms))
    }
}

/// Reads an owner or a ticket. The word `none` matches gaps that have none.
fn value_or_none(text: &str) -> Result<Value> {
    if text == "none" {
        return Ok(Value::None);
    }
    Ok(Value::spelled(text.trim())?)
}

fn in_name_message_or_reason(text: Value) -> TestQuery {
    TestQuery::Any(vec![
        TestQuery::in_full_name(&text),
        RowTerm::Message(text.clone()).into(),
        RowTerm::Reason(text).into(),
    ])
}
