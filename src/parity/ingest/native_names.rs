//! Removes from CTest's and googletest's names what differs from run to run.
//!
//! Applying one of these functions twice gives the same name as applying it once.

use std::borrow::Cow;

use regex::{Captures, regex};

/// What stands in a name in place of a memory address.
const MASKED_ADDRESS: &str = "0x…";

/// Returns the name of a CTest test without its run counter and without memory addresses.
pub fn ctest_name(name: &str) -> Cow<'_, str> {
    without_pointers(without_run_counter(name))
}

/// Returns `scan` for `scan (run 1/2)`, which CTest prints under `--repeat`.
pub fn without_run_counter(mut name: &str) -> &str {
    // The test for the bracket spares most names the regex.
    while name.ends_with(')')
        && let Some(counter) = regex!(r" \(run [0-9]+/[0-9]+\)$").find(name)
        && counter.start() > 0
    {
        name = &name[..counter.start()];
    }
    name
}

/// Masks the addresses in a test's parameter, which is printed as an address if it is a pointer.
fn without_pointers(name: &str) -> Cow<'_, str> {
    let Some((test, parameter)) = split_at_parameter(name) else {
        return name.into();
    };
    let pointer = regex!(
        r"(?x-u) \b(?:
            # As glibc prints it.
            0x(?<digits>[1-9a-f][0-9a-f]{5,13})\b(?<text>\ pointing\ to)?
            # As Windows prints it.
            | 0000(?<windows>[0-9A-F]{12})\b
            # Among the bytes of a struct.
            | (?:[0-9A-F]{2}-[0-9A-F]{2}\ ){2}[0-9A-F]{2}-(?:5[5-9A-F]|6[0-5]|7[0-9A-F])\ 00-00\b
        )"
    );
    if !pointer.is_match(parameter) {
        return name.into();
    }
    let masked = pointer.replace_all(parameter, mask_if_address);
    format!("{test}{masked}").into()
}

/// Splits `Prefix/Suite.Test/VALUE`, as `gtest_discover_tests` names a test, before `/VALUE`.
fn split_at_parameter(name: &str) -> Option<(&str, &str)> {
    let dot = name.find('.')?;
    let slash = dot + name[dot..].find('/')?;
    let (test, parameter) = name.split_at(slash);
    // In a name like `test_a[1.5/2]`, the dot and the slash are part of a pytest parameter.
    if test.contains('[') {
        return None;
    }
    Some((test, parameter))
}

/// Returns the replacement for something that looks like a pointer.
fn mask_if_address(found: &Captures<'_>) -> String {
    if let Some(pointing_to) = found.name("text") {
        return format!("{MASKED_ADDRESS}{}", pointing_to.as_str());
    }
    match found.name("digits").or(found.name("windows")) {
        Some(digits) if !is_address(digits.as_str()) => found[0].to_owned(),
        _ => MASKED_ADDRESS.to_owned(),
    }
}

/// Returns true if the hexadecimal digits look like an address, and not like a size or a mask.
fn is_address(digits: &str) -> bool {
    let digits = digits.trim_start_matches('0');
    let is_size_or_mask = ["00000", "fffff", "FFFFF"]
        .iter()
        .any(|ending| digits.ends_with(ending));
    if is_size_or_mask {
        return false;
    }
    match digits.len() {
        0..=6 => false,
        // A 32-bit number counts only if it is aligned as the heap is.
        7..=8 => digits.ends_with('0'),
        _ => true,
    }
}

/// Returns the right class and name for a typed test that was split at a dot within its type.
///
/// A log has `Suite/<1.5>.Test`, which a split at the first dot makes `Suite/<1` and `5>.Test`.
/// Returns None if the split was right.
pub fn googletest_class<'a>(class: &str, name: &'a str) -> Option<(String, &'a str)> {
    if !class.contains('/') {
        return None;
    }
    let (rest_of_class, real_name) = name.rsplit_once('.')?;

    let ends_inside_type = class.matches('<').count() > class.matches('>').count();
    let ends_inside_number = name.starts_with(|letter: char| letter.is_ascii_digit());
    if !ends_inside_type && !ends_inside_number {
        return None;
    }
    Some((format!("{class}.{rest_of_class}"), real_name))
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
            assert_eq!(ctest_name(printed), want);
            assert_eq!(ctest_name(want), want);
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
        assert_eq!(googletest_class("Gemm/v1.5", "Runs"), None);
        assert_eq!(googletest_class("All/Files", "a.txt"), None);
    }
}
