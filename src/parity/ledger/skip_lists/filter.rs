//! Filters a skip list's entries by platform and ticket.

use serde::Deserialize;
use utoipa::IntoParams;

use super::SkipEntry;
use crate::parity::{Platform, Rules};

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EntryFilter {
    /// Only the entries that apply to this platform.
    pub platform: Option<Platform>,
    /// A ticket, or `none` for entries without one.
    pub ticket: Option<String>,
}

impl EntryFilter {
    /// Returns true if the entry meets every condition that is set.
    pub fn matches(&self, entry: &SkipEntry, rules: &Rules) -> bool {
        self.matches_ticket(entry) && self.matches_platform(entry, rules)
    }

    fn matches_ticket(&self, entry: &SkipEntry) -> bool {
        match self.ticket.as_deref().map(str::trim) {
            None => true,
            Some("none") => entry.tickets.is_empty(),
            Some(wanted) => entry
                .tickets
                .iter()
                .any(|ticket| ticket.eq_ignore_ascii_case(wanted)),
        }
    }

    fn matches_platform(&self, entry: &SkipEntry, rules: &Rules) -> bool {
        match &self.platform {
            None => true,
            Some(platform) => entry.applies_to(Some(platform), rules),
        }
    }
}
