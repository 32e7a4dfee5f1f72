//! Removes from the names of Python tests what depends on how they were run.

/// Returns `test_a[1]` for `test_a[1]@gpu0`.
///
/// pytest-xdist adds the group in its `loadgroup` mode, and not in its other modes.
pub fn without_xdist_group(name: &str) -> &str {
    if !name.contains('@') || !name.starts_with("test") {
        return name;
    }

    // An `@` within the parameters is part of the name.
    let function_end = name
        .find(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .unwrap_or(name.len());
    let has_parameters = name[function_end..].starts_with('[');
    let end = match name.rfind(']') {
        Some(closing_bracket) if has_parameters => closing_bracket + 1,
        _ => function_end,
    };

    let (test, rest) = name.split_at(end);
    if rest.starts_with('@') { test } else { name }
}

/// Returns `distributed.test_a` for `distributed.test_a_dist-nccl`.
///
/// PyTorch runs such a module once for each of its distributed backends.
pub fn without_dist_suffix(suite: &str) -> &str {
    match suite.split_once("_dist-") {
        Some((module, _backend)) => module,
        None => suite,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_group_is_removed_and_only_once() {
        for (name, want) in [
            ("test_a@gpu0", "test_a"),
            ("test_a[u@v]@a_b", "test_a[u@v]"),
            ("test_é@a@b", "test_é"),
        ] {
            assert_eq!(without_xdist_group(name), want);
            assert_eq!(without_xdist_group(want), want);
        }
        for name in [
            "test_a[x]@y]",
            "test_a[u@v",
            "spec@arb@copy",
            "test mail to a@b",
            "test(Foo@1b)",
            "test_a",
        ] {
            assert_eq!(without_xdist_group(name), name);
        }
    }
}
