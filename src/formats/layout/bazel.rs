//! What a file's path says about it, in Bazel's test logs.

use regex::regex;

use super::file_name;
use crate::parity::Shard;

/// A file whose path follows Bazel's layout.
#[derive(Debug, PartialEq)]
pub struct BazelFile<'a> {
    /// The path of the target's folder.
    pub folder: &'a str,
    /// Which earlier try this is; none for the last.
    pub earlier_try: Option<i32>,
    pub shard: Option<Shard>,
    /// Only Bazel writes such a path.
    pub is_certain: bool,
}

pub fn bazel_file(path: &str) -> Option<BazelFile<'_>> {
    if !["test.", "attempt_"]
        .iter()
        .any(|start| file_name(path).starts_with(start))
    {
        return None;
    }
    let path_pattern = regex!(
        r"(?x) ^(.+?)(/(?:shard_(?<index>\d+)_of_(?<total>\d+)(?:_run_\d+_of_\d+)?|run_\d+_of_\d+))?
        /(?:test|test_attempts/attempt_(?<try>\d{1,4}))\.(?:xml|log)(?:\.gz|\.zst|\.bz2|\.xz)?$"
    );
    let found = path_pattern.captures(path)?;
    let earlier_try = found
        .name("try")
        .and_then(|number| number.as_str().parse().ok());
    let number = |name| found.name(name)?.as_str().parse().ok();
    Some(BazelFile {
        folder: found.get(1)?.as_str(),
        earlier_try,
        shard: number("index")
            .zip(number("total"))
            .and_then(|(index, total)| Shard::new(index, total)),
        is_certain: earlier_try.is_some() || found.get(2).is_some(),
    })
}

pub fn has_bazel_name(path: &str) -> bool {
    bazel_file(&format!("target/{path}")).is_some()
}

fn is_bazel_root(folder: &str) -> bool {
    let stem = folder.split('.').next().unwrap_or_default();
    stem == "testlogs" || stem.contains("bazel-testlogs") || stem.contains("bazel_testlogs")
}

/// Teams rename the tree, but also give such names to other folders.
pub(super) fn may_be_bazel_root(folder: &str) -> bool {
    let stem = folder.split('.').next().unwrap_or_default();
    is_bazel_root(folder) || stem.ends_with("-testlogs") || stem.ends_with("_testlogs")
}

/// The part of a target's folder that lies below `bazel-testlogs`.
pub fn below_bazel_root(folder: &str) -> Option<&str> {
    below(folder, is_bazel_root)
}

/// The same below a folder such as `rocm_testlogs`, for a tree that shows other signs of Bazel.
pub fn below_possible_bazel_root(folder: &str) -> Option<&str> {
    below(folder, may_be_bazel_root)
}

fn below(folder: &str, is_root: fn(&str) -> bool) -> Option<&str> {
    let mut splits = folder
        .rmatch_indices('/')
        .map(|(at, _)| (&folder[..at], &folder[at + 1..]));
    splits
        .find(|(above, _)| is_root(file_name(above)))
        .map(|(_, below)| below)
}

/// `xla/service/foo_test` as `//xla/service:foo_test`.
pub fn bazel_label(folder: &str) -> String {
    let external = folder
        .strip_prefix("external/")
        .and_then(|rest| rest.split_once('/'));
    let (repository, folder) = external.map_or((String::new(), folder), |(name, rest)| {
        (format!("@{name}"), rest)
    });
    let (package, target) = folder.rsplit_once('/').unwrap_or(("", folder));
    format!("{repository}//{package}:{target}")
}

/// Where a label's logs lie below `bazel-testlogs`.
pub fn bazel_folder(label: &str) -> String {
    let (repository, rest) = label.split_once("//").unwrap_or(("", label));
    let folder = rest.trim_start_matches(':').replace(':', "/");
    match repository.trim_start_matches('@') {
        "" => folder,
        name => format!("external/{name}/{folder}"),
    }
}

/// A label in the one spelling that a path can give too: a target's own name may hold slashes.
pub fn canonical_label(label: &str) -> String {
    let bytes = label.as_bytes();
    let has_plain_name = memchr::memchr(b':', bytes)
        .is_some_and(|at| memchr::memchr2(b'/', b':', &bytes[at + 1..]).is_none());
    if has_plain_name && label.starts_with("//") && !label.starts_with("//external/") {
        return label.to_owned();
    }
    bazel_label(&bazel_folder(label))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bazel_paths_and_labels_agree() {
        let file = bazel_file(
            "ci/bazel-testlogs/xla/a_test/shard_1_of_2_run_1_of_2/test_attempts/attempt_3.xml",
        )
        .unwrap();
        assert_eq!(file.earlier_try, Some(3));
        assert_eq!(
            bazel_label(below_bazel_root(file.folder).unwrap()),
            "//xla:a_test"
        );
        let labels = ["@@//:t", "@tsl//p:t", "//xla:tests/a.hlo.test"].map(canonical_label);
        assert_eq!(labels, ["//:t", "@tsl//p:t", "//xla/tests:a.hlo.test"]);
    }
}
