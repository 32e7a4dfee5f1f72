//! Numbers and lists as text.

use std::fmt::Display;

use itertools::Itertools;

/// `1234567` as `1,234,567`.
pub fn thousands(number: impl TryInto<i64>) -> String {
    let number = number.try_into().unwrap_or(i64::MAX);
    let digits = number.unsigned_abs().to_string();
    let mut groups = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy);
    format!("{}{}", if number < 0 { "−" } else { "" }, groups.join(","))
}

/// `1 test`, `1,200 tests`.
pub fn plural(number: impl TryInto<i64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(i64::MAX);
    match noun.strip_suffix("try") {
        _ if number == 1 => format!("1 {noun}"),
        Some(stem) => format!("{} {stem}tries", thousands(number)),
        None => format!("{} {noun}s", thousands(number)),
    }
}

/// Two decimals. Only an exact 0 or 100 is shown as 0.00% or 100%.
pub fn percent(value: Option<f64>) -> String {
    match value {
        None => "n/a".into(),
        Some(value) if value <= 0.0 => "0.00%".into(),
        Some(value) if value >= 100.0 => "100%".into(),
        Some(value) => format!("{:.2}%", value.clamp(0.01, 99.99)),
    }
}

/// A change in a percentage, with its sign: `+0.42 pt`.
pub fn points(change: Option<f64>) -> String {
    match change {
        None => "n/a".into(),
        Some(change) if change.abs() < 0.005 => "±0.00 pt".into(),
        Some(change) => format!(
            "{}{:.2} pt",
            if change > 0.0 { '+' } else { '−' },
            change.abs()
        ),
    }
}

/// `+12`, `−3` or `0`.
pub fn signed(number: i64) -> String {
    format!("{}{}", if number > 0 { "+" } else { "" }, thousands(number))
}

/// A ratio: `2.7×`.
pub fn times(ratio: Option<f64>) -> String {
    ratio.map_or("n/a".into(), |ratio| {
        format!("{ratio:.*}×", if ratio < 10.0 { 2 } else { 1 })
    })
}

/// `340 ms`, `8.0 s`, `4 min 05 s`, `2 h 10 min`.
pub fn duration(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    match seconds {
        ..0.0 => format!("−{}", duration(-seconds)),
        ..0.9995 => format!("{:.0} ms", seconds * 1000.0),
        ..59.95 => format!("{seconds:.1} s"),
        ..3599.5 => format!("{} min {:02} s", whole / 60, whole % 60),
        _ => format!("{} h {:02} min", thousands(whole / 3600), whole % 3600 / 60),
    }
}

/// The first `most` items, and how many follow.
pub fn first_few<T: Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {} more", thousands(more)),
    }
}

/// Cuts a commit hash to eight digits, and leaves any other name as it is.
pub fn short_commit(commit: &str) -> &str {
    if commit.len() > 12 && commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        &commit[..8]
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
        assert_eq!(
            [thousands(0), thousands(999), thousands(-1_234_567)],
            ["0", "999", "−1,234,567"]
        );
        assert_eq!(
            [plural(1, "test"), plural(2, "entry")],
            ["1 test", "2 entries"]
        );
        assert_eq!(
            [duration(0.34), duration(59.99), duration(7800.0)],
            ["340 ms", "1 min 00 s", "2 h 10 min"]
        );
        assert_eq!(first_few(["a", "b", "c"], 2), "a, b and 1 more");
    }
}
