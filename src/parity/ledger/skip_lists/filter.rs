//! Picks some of a list's entries.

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
    pub fn matches(&self, entry: &SkipEntry, rules: &Rules) -> bool {
        let has_ticket = match self.ticket.as_deref().map(str::trim) {
            None => true,
            Some("none") => entry.tickets.is_empty(),
            Some(wanted) => entry
                .tickets
                .iter()
                .any(|ticket| ticket.eq_ignore_ascii_case(wanted)),
        };
        has_ticket
            && self
                .platform
                .as_ref()
                .is_none_or(|platform| entry.applies_to(Some(platform), rules))
    }
}
