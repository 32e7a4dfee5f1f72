//! Names from CTest and googletest, without what differs between runs.
//!
//! Earlier versions stored these names as they were printed. Each function is idempotent, so it serves both kinds.

use std::borrow::Cow;

use regex::{Captures, regex};

/// The name of a test that has no class, as CTest's have none.
pub fn ctest_name(name: &str) -> Cow<'_, str> {
    without_pointers(without_run_counter(name))
}

/// Under `--repeat`, CTest prints `scan (run 1/2)`.
pub fn without_run_counter(mut name: &str) -> &str {
    while name.ends_with(')')
        && let Some(counter) = regex!(r" \(run [0-9]+/[0-9]+\)$")
            .find(name)
            .filter(|counter| counter.start() > 0)
    {
        name = &name[..counter.start()];
    }
    name
}

/// `gtest_discover_tests` names a test `Prefix/Suite.Test/VALUE`, and prints a pointer's value as its address.
fn without_pointers(name: &str) -> Cow<'_, str> {
    let Some(dot) = name.find('.') else {
        return name.into();
    };
    let Some(slash) = name[dot..]
        .find('/')
        .filter(|slash| !name[..dot + slash].contains('['))
    else {
        return name.into();
    };
    let (test, value) = name.split_at(dot + slash);
    // As glibc prints one, as Windows does, and among the bytes of a struct.
    let pointer = regex!(
        r"(?x-u) \b(?: 0x(?<digits>[1-9a-f][0-9a-f]{5,13})\b(?<text>\ pointing\ to)?
        | 0000(?<windows>[0-9A-F]{12})\b
        | (?:[0-9A-F]{2}-[0-9A-F]{2}\ ){2}[0-9A-F]{2}-(?:5[5-9A-F]|6[0-5]|7[0-9A-F])\ 00-00\b )"
    );
    if !pointer.is_match(value) {
        return name.into();
    }
    let masked = pointer.replace_all(value, |found: &Captures<'_>| {
        let digits = found
            .name("digits")
            .or(found.name("windows"))
            .map(|digits| digits.as_str());
        match found.name("text") {
            Some(text) => format!("0x…{}", text.as_str()),
            None if digits.is_none_or(is_address) => "0x…".to_owned(),
            None => found[0].to_owned(),
        }
    });
    format!("{test}{masked}").into()
}

/// Sizes and masks end in a run of one digit. A 32-bit number counts only if it is aligned as the heap is.
fn is_address(digits: &str) -> bool {
    let digits = digits.trim_start_matches('0');
    let is_round = ["00000", "fffff", "FFFFF"]
        .iter()
        .any(|end| digits.ends_with(end));
    !is_round && (digits.len() > 8 || digits.len() > 6 && digits.ends_with('0'))
}

/// Moves the start of a name to its class, where a log's `Suite/<1.5>.Test` was split at the dot in its type.
pub fn googletest_class<'a>(class: &str, name: &'a str) -> Option<(String, &'a str)> {
    memchr::memchr(b'/', class.as_bytes())?;
    let (rest_of_class, rest) = name.rsplit_once('.')?;
    let is_open = class.matches('<').count() > class.matches('>').count();
    (is_open || name.starts_with(|letter: char| letter.is_ascii_digit()))
        .then(|| (format!("{class}.{rest_of_class}"), rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ctest_names_lose_counters_and_addresses() {
        let table = [
            ("scan (run 1/2)", "scan"),
            (
                "All/Pool.Frees/0x55d0c8a1e2b0 (run 2/2)",
                "All/Pool.Frees/0x…",
            ),
            (
                "All/Pool.Frees/(0x1c3f2a0, 0x7ffd54d48fdc, 4)",
                "All/Pool.Frees/(0x…, 0x…, 4)",
            ),
            (
                "All/Pool.Frees/0x4a6f13 pointing to \"a\"",
                "All/Pool.Frees/0x… pointing to \"a\"",
            ),
            ("All/Pool.Frees/000001F4A2B3C4D0", "All/Pool.Frees/0x…"),
            (
                "A/B.c/12-byte object <B0-E2 A1-C8 D0-55 00-00 04-00 00-00>",
                "A/B.c/12-byte object <0x… 04-00 00-00>",
            ),
        ];
        for (printed, want) in table {
            assert_eq!([ctest_name(printed), ctest_name(want)], [want; 2]);
        }
        let values = [
            "0x10",
            "0xdeadbeef",
            "0x100000000",
            "0xffffffffff",
            "0x3ff0000000000001",
            "0000000000000001",
        ];
        for name in values.map(|value| format!("All/Mask.Applies/{value}")) {
            assert_eq!(ctest_name(&name), name);
        }
        assert_eq!(
            ctest_name("test_a[1.5/0x55d0c8a1e2b0]"),
            "test_a[1.5/0x55d0c8a1e2b0]"
        );
    }

    #[test]
    fn a_dot_in_a_type_belongs_to_the_class() {
        assert_eq!(
            googletest_class("Gemm/<a", "b>.Runs"),
            Some(("Gemm/<a.b>".into(), "Runs"))
        );
        assert_eq!(
            googletest_class("Gemm/v1", "5.Runs"),
            Some(("Gemm/v1.5".into(), "Runs"))
        );
        assert_eq!(
            [
                googletest_class("Gemm/v1.5", "Runs"),
                googletest_class("All/Files", "a.txt")
            ],
            [None, None]
        );
    }
}
