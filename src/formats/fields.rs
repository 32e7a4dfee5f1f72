//! Checks on the short texts that requests carry.

use regex::{Regex, RegexBuilder};
use time::format_description::well_known::{Iso8601, Rfc3339};
use time::{Date, OffsetDateTime, PrimitiveDateTime, UtcOffset};

use super::MIB;
use crate::parity::{BadPlatform, Platform};

const MAX_COMPILED_REGEX_BYTES: usize = MIB;

#[derive(Debug, thiserror::Error)]
pub enum BadField {
    /// The field, and the rule that it breaks.
    #[error("`{0}` must {1}")]
    Must(&'static str, String),
    #[error("the label {0:?} must be key=value, such as rocm=7.1")]
    Label(String),
    #[error("the label `{0}` has two values")]
    TwoValues(String),
    #[error("a run takes at most {0} labels")]
    TooManyLabels(usize),
    #[error("{0:?} is no platform, and no glob such as rocm/*")]
    PlatformGlob(String),
    #[error(transparent)]
    Platform(#[from] BadPlatform),
}

type Result<T> = std::result::Result<T, BadField>;

/// One line of text, trimmed and not empty.
pub fn line(field: &'static str, text: &str, longest: usize) -> Result<String> {
    let text = text.trim();
    if text.is_empty() || text.chars().count() > longest || text.contains(char::is_control) {
        return Err(BadField::Must(
            field,
            format!("be one line of 1 to {longest} characters"),
        ));
    }
    Ok(text.to_owned())
}

/// An empty text counts as none, since that is what an unset variable in a CI script gives.
pub fn optional_line(
    field: &'static str,
    text: Option<&str>,
    longest: usize,
) -> Result<Option<String>> {
    text.filter(|text| !text.trim().is_empty())
        .map(|text| line(field, text, longest))
        .transpose()
}

/// A regular expression whose compiled form is bounded in size.
pub fn regex(field: &'static str, text: &str) -> Result<Regex> {
    let compiled = RegexBuilder::new(text)
        .size_limit(MAX_COMPILED_REGEX_BYTES)
        .build();
    compiled.map_err(|error| BadField::Must(field, format!("be a regular expression: {error}")))
}

/// A name that needs no escaping in a URL's path.
pub fn slug(field: &'static str, text: &str) -> Result<String> {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-+".contains(letter);
    if text.len() > 100
        || !text.starts_with(|first: char| first.is_ascii_alphanumeric())
        || !text.chars().all(is_allowed)
    {
        let rule = "be 1 to 100 letters, digits and . _ - +, and begin with a letter or digit";
        return Err(BadField::Must(field, rule.into()));
    }
    Ok(text.to_owned())
}

/// Hashes are kept in lower case.
pub fn commit(field: &'static str, text: &str) -> Result<String> {
    let text = line(field, text, 128)?;
    Ok(if text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        text.to_ascii_lowercase()
    } else {
        text
    })
}

/// Only a web address may become a link.
pub fn url(field: &'static str, text: Option<&str>) -> Result<Option<String>> {
    match optional_line(field, text, 2000)? {
        Some(url)
            if !["https://", "http://"]
                .iter()
                .any(|scheme| url.starts_with(scheme)) =>
        {
            Err(BadField::Must(
                field,
                "begin with https:// or http://".into(),
            ))
        }
        url => Ok(url),
    }
}

/// RFC 3339, a date, or seconds since 1970. A time without a zone is UTC.
pub fn time(field: &'static str, text: &str) -> Result<OffsetDateTime> {
    let text = text.trim();
    // Git writes spaces around the time of day, and in a query string an unescaped `+01:00` arrives with a space.
    let iso = text
        .split_at_checked(11)
        .map_or(text.to_owned(), |(date, rest)| {
            let rest = rest.replace(" +", "+").replace(" -", "-").replace(' ', "+");
            format!("{}T{rest}", date.trim_end_matches(['T', 't', ' ']))
        });
    let seconds = text.parse().ok().filter(|_| text.len() > 8);
    (seconds.and_then(|seconds| OffsetDateTime::from_unix_timestamp(seconds).ok()))
        .or_else(|| OffsetDateTime::parse(&iso, &Rfc3339).ok())
        .or_else(|| OffsetDateTime::parse(&iso, &Iso8601::PARSING).ok())
        .or_else(|| {
            PrimitiveDateTime::parse(&iso, &Iso8601::PARSING)
                .ok()
                .map(PrimitiveDateTime::assume_utc)
        })
        .or_else(|| {
            Date::parse(&iso, &Iso8601::DATE)
                .ok()
                .map(|date| date.midnight().assume_utc())
        })
        .and_then(|time| time.checked_to_offset(UtcOffset::UTC))
        .filter(|time| (1970..9999).contains(&time.year()))
        .ok_or_else(|| {
            BadField::Must(
                field,
                "be a time such as 2026-01-05T06:00:00Z, or a date".into(),
            )
        })
}

/// Globs over platforms, in lower case. Empty ones are dropped.
pub fn platform_globs(given: &[String]) -> Result<Vec<String>> {
    let check = |glob: &String| match Platform::is_glob(glob) {
        true => Ok(glob.trim().to_lowercase()),
        false => Err(BadField::PlatformGlob(glob.clone())),
    };
    given
        .iter()
        .filter(|glob| !glob.trim().is_empty())
        .map(check)
        .collect()
}

#[cfg(test)]
mod tests {
    use time::macros::datetime;

    use super::*;

    #[test]
    fn times_are_read_as_git_and_query_strings_spell_them() {
        let spellings = [
            "2026-01-05T06:00:00Z",
            "2026-01-05T07:00:00 01:00",
            "2026-01-05 07:00:00 +0100",
            "2026-01-05T06:00:00",
            "1767592800",
        ];
        for text in spellings {
            assert_eq!(
                time("time", text).ok(),
                Some(datetime!(2026-01-05 06:00 UTC)),
                "{text}"
            );
        }
        assert!(
            ["", "yesterday", "05/01/2026", "ééééééééééé"]
                .iter()
                .all(|text| time("time", text).is_err())
        );
    }
}
