//! Formats numbers and lists as text.

use std::fmt::Display;

use itertools::Itertools;

/// Formats `1234567` as `1,234,567`.
pub fn thousands(number: impl TryInto<i64>) -> String {
    let number = number.try_into().unwrap_or(i64::MAX);
    let sign = if number < 0 { "−" } else { "" };
    let digits = number.unsigned_abs().to_string();
    let groups_of_three = digits.as_bytes().rchunks(3).rev();
    let grouped = groups_of_three.map(String::from_utf8_lossy).join(",");
    format!("{sign}{grouped}")
}

/// Formats a count with its noun: `1 test`, `1,200 tests`, `2 entries`.
pub fn plural(number: impl TryInto<i64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(i64::MAX);
    if number == 1 {
        return format!("1 {noun}");
    }
    match noun.strip_suffix("try") {
        Some(stem) => format!("{} {stem}tries", thousands(number)),
        None => format!("{} {noun}s", thousands(number)),
    }
}

/// Formats a percentage with two decimals. Only an exact 0 or 100 is shown as 0.00% or 100%.
pub fn percent(value: Option<f64>) -> String {
    match value {
        None => "n/a".into(),
        Some(value) if value <= 0.0 => "0.00%".into(),
        Some(value) if value >= 100.0 => "100%".into(),
        Some(value) => format!("{:.2}%", value.clamp(0.01, 99.99)),
    }
}

/// Formats a change in a percentage, with its sign: `+0.42 pt`.
pub fn points(change: Option<f64>) -> String {
    const ROUNDS_TO_ZERO: f64 = 0.005;
    match change {
        None => "n/a".into(),
        Some(change) if change.abs() < ROUNDS_TO_ZERO => "±0.00 pt".into(),
        Some(change) if change > 0.0 => format!("+{change:.2} pt"),
        Some(change) => format!("−{:.2} pt", change.abs()),
    }
}

/// Formats a change in a count: `+12`, `−3` or `0`.
pub fn signed(number: i64) -> String {
    let plus = if number > 0 { "+" } else { "" };
    format!("{plus}{}", thousands(number))
}

/// Formats a ratio: `2.70×` or `12.5×`.
pub fn times(ratio: Option<f64>) -> String {
    match ratio {
        None => "n/a".into(),
        Some(ratio) if ratio < 10.0 => format!("{ratio:.2}×"),
        Some(ratio) => format!("{ratio:.1}×"),
    }
}

/// Formats a time in units that suit it: `340 ms`, `8.0 s`, `4 min 05 s`, `2 h 10 min`.
pub fn duration(seconds: f64) -> String {
    let whole_seconds = seconds.round() as u64;
    let minutes = whole_seconds / 60;
    let hours = minutes / 60;

    // Each limit is the point from which rounding would print `1000 ms`, `60.0 s` or `60 min`.
    match seconds {
        ..0.0 => format!("−{}", duration(-seconds)),
        ..0.9995 => format!("{:.0} ms", seconds * 1000.0),
        ..59.95 => format!("{seconds:.1} s"),
        ..3599.5 => format!("{minutes} min {:02} s", whole_seconds % 60),
        _ => format!("{} h {:02} min", thousands(hours), minutes % 60),
    }
}

/// Lists the first `limit` items, and says how many follow: `a, b and 3 more`.
pub fn first_few<T: Display>(items: impl IntoIterator<Item = T>, limit: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(limit).join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {} more", thousands(more)),
    }
}

/// Cuts a long commit hash to eight digits, and leaves any other name as it is.
pub fn short_commit(commit: &str) -> &str {
    const LONGEST_UNCUT: usize = 12;
    const SHOWN_DIGITS: usize = 8;
    if commit.len() > LONGEST_UNCUT && commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        &commit[..SHOWN_DIGITS]
    } else {
        commit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parity_with_gaps_never_shows_as_whole() {
        assert_eq!(percent(Some(99.9997)), "99.99%");
        assert_eq!(percent(Some(100.0)), "100%");
        assert_eq!(percent(Some(0.0003)), "0.01%");
        assert_eq!(percent(None), "n/a");
    }

    #[test]
    fn numbers_read_well() {
        assert_eq!(thousands(0), "0");
        assert_eq!(thousands(999), "999");
        assert_eq!(thousands(-1_234_567), "−1,234,567");
        assert_eq!(plural(1, "test"), "1 test");
        assert_eq!(plural(2, "entry"), "2 entries");
        assert_eq!(duration(0.34), "340 ms");
        assert_eq!(duration(59.99), "1 min 00 s");
        assert_eq!(duration(7800.0), "2 h 10 min");
        assert_eq!(first_few(["a", "b", "c"], 2), "a, b and 1 more");
    }
}
