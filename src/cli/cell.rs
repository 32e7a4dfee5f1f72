//! Values as the text of a table's cell.
//!
//! What is absent or false is blank, so that a column with nothing to say is left out.

use std::fmt::Display;

use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

pub fn optional(value: Option<impl Display>) -> String {
    match value {
        Some(value) => value.to_string(),
        None => String::new(),
    }
}

pub fn yes_if(condition: bool) -> &'static str {
    if condition { "yes" } else { "" }
}

pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().join(", ")
}

/// Writes a time as the API does.
pub fn timestamp(time: OffsetDateTime) -> String {
    time.format(&Rfc3339).unwrap_or_default()
}

/// Returns the name that a variant of an enum has in the API, which flags take too.
pub fn api_name(variant: impl Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(Value::String(name)) => name,
        _ => String::new(),
    }
}
