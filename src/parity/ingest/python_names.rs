//! Names of Python tests, as earlier versions stored them and as they are read now.

/// `test_a[1]` of `test_a[1]@gpu0`. pytest-xdist's `loadgroup` mode adds the group, and other modes do not.
pub fn without_xdist_group(name: &str) -> &str {
    if memchr::memchr(b'@', name.as_bytes()).is_none() || !name.starts_with("test") {
        return name;
    }
    let function_end = name
        .find(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .unwrap_or(name.len());
    let has_parameters = name[function_end..].starts_with('[');
    let end = name
        .rfind(']')
        .filter(|_| has_parameters)
        .map_or(function_end, |at| at + 1);
    if name[end..].starts_with('@') {
        &name[..end]
    } else {
        name
    }
}

/// `test_a` of `test_a (pkg.test_b)`, as a test was called that two modules of one suite shared.
pub fn without_module(name: &str) -> &str {
    let is_candidate = name.as_bytes().last() == Some(&b')') && name.starts_with("test");
    let module = is_candidate
        .then(|| regex::regex!(r"(?-u) \((?:\w+\.)*(?:test_\w+|\w+_test)\)$").find(name));
    module
        .flatten()
        .map_or(name, |module| &name[..module.start()])
}

/// `distributed.test_a` of `distributed.test_a_dist-nccl`. PyTorch runs such a module once for each backend.
pub fn without_dist_suffix(suite: &str) -> &str {
    suite
        .split_once("_dist-")
        .map_or(suite, |(module, _)| module)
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
            assert_eq!([name, want].map(without_xdist_group), [want; 2]);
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
