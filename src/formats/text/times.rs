//! Reads the durations and timestamps that test runners write.

use crate::formats::fields;
use crate::parity::Span;

const NANOS_PER_MILLI: i128 = 1_000_000;

/// Reads seconds as runners write them: `0.25`, `1.7e-05`, `0s`, `2,405.5`, `0,750`, `1.234,5`.
pub fn millis(seconds: &str) -> Option<u64> {
    if let Some(millis) = millis_of_usual_form(seconds) {
        return Some(millis);
    }
    match seconds.parse() {
        Ok(number) => seconds_to_millis(number),
        Err(_) => seconds_to_millis(parse_localised(seconds)?),
    }
}

/// Reads the form `0.123`, which nearly every test has, without the cost of parsing a float.
fn millis_of_usual_form(seconds: &str) -> Option<u64> {
    let [whole, b'.', tenths, hundredths, thousandths] = *seconds.as_bytes() else {
        return None;
    };
    let mut millis = 0;
    for digit in [whole, tenths, hundredths, thousandths] {
        if !digit.is_ascii_digit() {
            return None;
        }
        millis = millis * 10 + u64::from(digit - b'0');
    }
    Some(millis)
}

/// Reads a number that may have a unit, separators between its thousands, or a decimal comma.
fn parse_localised(seconds: &str) -> Option<f64> {
    const THOUSANDS_SEPARATORS: [char; 4] = [' ', '\'', '\u{a0}', '\u{202f}'];

    let number = seconds
        .trim()
        .trim_end_matches('s')
        .replace(THOUSANDS_SEPARATORS, "");
    let has_one_comma = number.matches(',').count() == 1;
    let has_decimal_comma = has_one_comma && number.rfind(',') > number.rfind('.');
    let number = if has_decimal_comma {
        number.replace('.', "").replace(',', ".")
    } else {
        number.replace(',', "")
    };
    number.parse().ok()
}

/// Rounds seconds to milliseconds.
///
/// Returns None for a time that no test can have taken, so that a clock that jumped does not wreck
/// every sum.
pub fn seconds_to_millis(seconds: f64) -> Option<u64> {
    let max_seconds = f64::from(u32::MAX) / 1000.0;
    if !(0.0..=max_seconds).contains(&seconds) {
        return None;
    }
    Some((seconds * 1000.0 + 0.5) as u64)
}

/// Returns the time in which a runner certainly ran. `timestamp` is its start, unless `is_end`.
pub fn span(timestamp: &str, millis: u64, is_end: bool) -> Option<Span> {
    let time = fields::time("timestamp", timestamp).ok()?;
    // Some runners date everything at the epoch.
    if time.year() <= 1970 {
        return None;
    }

    let length = i64::try_from(millis).ok()?;
    let mut start = (time.unix_timestamp_nanos() / NANOS_PER_MILLI) as i64;
    if is_end {
        start -= length;
    }
    let end = start.checked_add(length)?;

    // If the timestamp is cut to whole seconds, the real start may be up to a second later.
    if !timestamp.contains('.') {
        start += 1000;
    }
    Some(Span { start, end })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_in_any_locale() {
        let cases = [
            ("2,405.5", 2_405_500),
            ("0,750", 750),
            ("1.234,5", 1_234_500),
            ("0.", 0),
            ("7.025", 7025),
            ("1.5s", 1500),
            (" 2e-3", 2),
        ];
        for (text, expected) in cases {
            assert_eq!(millis(text), Some(expected), "{text}");
        }
        for text in ["", "NaN", "-1", "inf", "1e30"] {
            assert_eq!(millis(text), None, "{text}");
        }
    }
}
