//! Checks on the short texts that requests carry.

use regex::{Regex, RegexBuilder};
use time::format_description::well_known::{Iso8601, Rfc3339};
use time::{Date, OffsetDateTime, PrimitiveDateTime, UtcOffset};

use super::MIB;
use crate::parity::{BadPlatform, Platform};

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

const MAX_SLUG_LENGTH: usize = 100;
const MAX_COMMIT_LENGTH: usize = 128;
const MAX_URL_LENGTH: usize = 2000;
const MAX_COMPILED_REGEX_BYTES: usize = MIB;

/// Returns the text trimmed, if it is one line that is neither empty nor too long.
pub fn line(field: &'static str, text: &str, max_chars: usize) -> Result<String> {
    let text = text.trim();
    if text.is_empty() || text.chars().count() > max_chars || text.contains(char::is_control) {
        let rule = format!("be one line of 1 to {max_chars} characters");
        return Err(BadField::Must(field, rule));
    }
    Ok(text.to_owned())
}

/// Like [`line`], but an empty text counts as none. That is what an unset variable in CI gives.
pub fn optional_line(
    field: &'static str,
    text: Option<&str>,
    max_chars: usize,
) -> Result<Option<String>> {
    match text {
        Some(text) if !text.trim().is_empty() => Ok(Some(line(field, text, max_chars)?)),
        _ => Ok(None),
    }
}

/// Compiles a regular expression, within a limit on its compiled size.
pub fn regex(field: &'static str, text: &str) -> Result<Regex> {
    let compiled = RegexBuilder::new(text)
        .size_limit(MAX_COMPILED_REGEX_BYTES)
        .build();
    compiled.map_err(|error| BadField::Must(field, format!("be a regular expression: {error}")))
}

/// Checks that a name needs no escaping in a URL's path.
pub fn slug(field: &'static str, text: &str) -> Result<String> {
    let starts_well = text.starts_with(|first: char| first.is_ascii_alphanumeric());
    let has_only_allowed_characters = text
        .chars()
        .all(|character| character.is_ascii_alphanumeric() || "._-+".contains(character));
    if text.len() > MAX_SLUG_LENGTH || !starts_well || !has_only_allowed_characters {
        let rule = format!(
            "be 1 to {MAX_SLUG_LENGTH} letters, digits and . _ - +, \
             and begin with a letter or digit"
        );
        return Err(BadField::Must(field, rule));
    }
    Ok(text.to_owned())
}

/// Checks a commit's name. A hash is returned in lower case.
pub fn commit(field: &'static str, text: &str) -> Result<String> {
    let text = line(field, text, MAX_COMMIT_LENGTH)?;
    let is_hash = text.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_hash {
        return Ok(text.to_ascii_lowercase());
    }
    Ok(text)
}

/// Checks that a text is a web address. Pages link to it, so no other scheme is safe.
pub fn url(field: &'static str, text: Option<&str>) -> Result<Option<String>> {
    let Some(url) = optional_line(field, text, MAX_URL_LENGTH)? else {
        return Ok(None);
    };
    if !url.starts_with("https://") && !url.starts_with("http://") {
        let rule = "begin with https:// or http://";
        return Err(BadField::Must(field, rule.into()));
    }
    Ok(Some(url))
}

/// Reads RFC 3339, a date, or seconds since 1970. A time without a zone is UTC.
pub fn time(field: &'static str, text: &str) -> Result<OffsetDateTime> {
    let text = text.trim();
    let time = unix_time(text).or_else(|| iso_time(&with_iso_separators(text)));
    match time.and_then(|time| time.checked_to_offset(UtcOffset::UTC)) {
        Some(time) if (1970..9999).contains(&time.year()) => Ok(time),
        _ => Err(BadField::Must(
            field,
            "be a time such as 2026-01-05T06:00:00Z, or a date".into(),
        )),
    }
}

fn unix_time(text: &str) -> Option<OffsetDateTime> {
    // A shorter number is a date, such as 20260105.
    if text.len() <= "YYYYMMDD".len() {
        return None;
    }
    OffsetDateTime::from_unix_timestamp(text.parse().ok()?).ok()
}

/// Mends two common spellings. Git writes spaces around the time of day. In a query string, an
/// unescaped `+01:00` arrives with a space for its plus.
fn with_iso_separators(text: &str) -> String {
    let Some((date, rest)) = text.split_at_checked("YYYY-MM-DDT".len()) else {
        return text.to_owned();
    };
    let date = date.trim_end_matches(['T', 't', ' ']);
    let rest = rest.replace(" +", "+").replace(" -", "-").replace(' ', "+");
    format!("{date}T{rest}")
}

fn iso_time(text: &str) -> Option<OffsetDateTime> {
    if let Ok(time) = OffsetDateTime::parse(text, &Rfc3339) {
        return Some(time);
    }
    if let Ok(time) = OffsetDateTime::parse(text, &Iso8601::PARSING) {
        return Some(time);
    }
    if let Ok(without_zone) = PrimitiveDateTime::parse(text, &Iso8601::PARSING) {
        return Some(without_zone.assume_utc());
    }
    let date = Date::parse(text, &Iso8601::DATE).ok()?;
    Some(date.midnight().assume_utc())
}

/// Checks globs over platforms, and returns them in lower case. Empty ones are dropped.
pub fn platform_globs(given: &[String]) -> Result<Vec<String>> {
    let mut globs = Vec::new();
    for glob in given {
        if glob.trim().is_empty() {
            continue;
        }
        if !Platform::is_glob(glob) {
            return Err(BadField::PlatformGlob(glob.clone()));
        }
        globs.push(glob.trim().to_lowercase());
    }
    Ok(globs)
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
