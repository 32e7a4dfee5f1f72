//! Building and showing URLs.

use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;

const ESCAPED_IN_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'*')
    .remove(b'-')
    .remove(b'.')
    .remove(b'_');

/// Adds a struct's fields, or an array of `(key, value)` pairs, to the path's query.
///
/// A value of `None` is left out, and a list repeats its key.
pub fn with_query(path: &str, query: impl Serialize) -> Result<String> {
    let separator = if path.contains('?') { '&' } else { '?' };
    let query = serde_html_form::to_string(query)?;
    Ok(format!("{path}{separator}{query}"))
}

/// Escapes a name for use as one segment of a URL's path.
pub fn segment(name: &str) -> impl std::fmt::Display {
    utf8_percent_encode(name, ESCAPED_IN_SEGMENT)
}

/// Removes the `user:password@` from a URL that has one.
pub(super) fn without_credentials(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else {
        return url.to_owned();
    };
    let authority = rest.split('/').next().unwrap_or_default();
    match authority.rfind('@') {
        Some(at_sign) => format!("{scheme}://{}", &rest[at_sign + 1..]),
        None => url.to_owned(),
    }
}
