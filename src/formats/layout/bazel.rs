//! What a file's path says about it, in Bazel's test logs.

use std::str::FromStr;

use regex::{Captures, regex};

use super::file_name;
use crate::parity::Shard;

/// A file whose path follows Bazel's layout.
#[derive(Debug, PartialEq)]
pub struct BazelFile<'a> {
    /// The path of the target's folder.
    pub folder: &'a str,
    /// Which earlier try this is. None for the last try.
    pub earlier_try: Option<i32>,
    pub shard: Option<Shard>,
    /// True if only Bazel writes such a path. Any tool may write a `test.xml`.
    pub is_certain: bool,
}

/// Reads a path such as `pkg/target/shard_1_of_2/test.xml`. Returns None for any other layout.
pub fn bazel_file(path: &str) -> Option<BazelFile<'_>> {
    // This spares most paths the regular expression.
    let name = file_name(path);
    if !name.starts_with("test.") && !name.starts_with("attempt_") {
        return None;
    }

    let pattern = regex!(
        r"(?x)
        ^(?<folder>.+?)
        (?<shard_or_run>
            /shard_(?<index>\d+)_of_(?<total>\d+) (?:_run_\d+_of_\d+)?
            | /run_\d+_of_\d+
        )?
        /(?: test | test_attempts/attempt_(?<try>\d{1,4}) )
        \.(?:xml|log) (?:\.gz|\.zst|\.bz2|\.xz)?$"
    );
    let captures = pattern.captures(path)?;
    let earlier_try = number(&captures, "try");
    let shard = match (number(&captures, "index"), number(&captures, "total")) {
        (Some(index), Some(total)) => Shard::new(index, total),
        _ => None,
    };
    Some(BazelFile {
        folder: captures.name("folder")?.as_str(),
        earlier_try,
        shard,
        is_certain: earlier_try.is_some() || captures.name("shard_or_run").is_some(),
    })
}

fn number<T: FromStr>(captures: &Captures<'_>, group: &str) -> Option<T> {
    captures.name(group)?.as_str().parse().ok()
}

/// Whether the path would follow Bazel's layout if it lay in a target's folder.
pub fn has_bazel_name(path: &str) -> bool {
    bazel_file(&format!("target/{path}")).is_some()
}

/// Whether a folder or an archive has the name that Bazel gives to its tree of test logs.
fn is_bazel_root(name: &str) -> bool {
    let stem = without_extensions(name);
    stem == "testlogs" || stem.contains("bazel-testlogs") || stem.contains("bazel_testlogs")
}

/// The same, but also for a name such as `rocm_testlogs`.
///
/// Teams rename the tree like that, but they give such names to other folders too.
pub(super) fn may_be_bazel_root(name: &str) -> bool {
    let stem = without_extensions(name);
    is_bazel_root(name) || stem.ends_with("-testlogs") || stem.ends_with("_testlogs")
}

fn without_extensions(name: &str) -> &str {
    name.split('.').next().unwrap_or_default()
}

/// Returns the part of a path that lies below `bazel-testlogs`.
pub fn below_bazel_root(path: &str) -> Option<&str> {
    below_innermost_root(path, is_bazel_root)
}

/// The same below a folder such as `rocm_testlogs`, for a tree that shows other signs of Bazel.
pub fn below_possible_bazel_root(path: &str) -> Option<&str> {
    below_innermost_root(path, may_be_bazel_root)
}

fn below_innermost_root(path: &str, is_root: fn(&str) -> bool) -> Option<&str> {
    for (slash, _) in path.rmatch_indices('/') {
        if is_root(file_name(&path[..slash])) {
            return Some(&path[slash + 1..]);
        }
    }
    None
}

/// Returns the label of a target's folder: `xla/service/foo_test` is `//xla/service:foo_test`.
pub fn bazel_label(folder: &str) -> String {
    if let Some(external) = folder.strip_prefix("external/")
        && let Some((repository, inner_folder)) = external.split_once('/')
    {
        return format!("@{repository}{}", label_in_repository(inner_folder));
    }
    label_in_repository(folder)
}

fn label_in_repository(folder: &str) -> String {
    let (package, target) = folder.rsplit_once('/').unwrap_or(("", folder));
    format!("//{package}:{target}")
}

/// Returns the folder below `bazel-testlogs` that holds a label's logs.
pub fn bazel_folder(label: &str) -> String {
    let (repository, rest) = label.split_once("//").unwrap_or(("", label));
    let folder = rest.trim_start_matches(':').replace(':', "/");
    match repository.trim_start_matches('@') {
        "" => folder,
        name => format!("external/{name}/{folder}"),
    }
}

/// Returns a label in the spelling that its folder gives.
///
/// A target's own name may hold slashes, and a folder does not show where the package ends. So
/// `//xla:tests/a` becomes `//xla/tests:a`.
pub fn canonical_label(label: &str) -> String {
    let is_in_main_repository = label.starts_with("//") && !label.starts_with("//external/");
    if is_in_main_repository && has_plain_target_name(label) {
        return label.to_owned();
    }
    bazel_label(&bazel_folder(label))
}

/// Whether the label has a colon, and no slash or other colon after it.
fn has_plain_target_name(label: &str) -> bool {
    let bytes = label.as_bytes();
    let Some(colon) = memchr::memchr(b':', bytes) else {
        return false;
    };
    memchr::memchr2(b'/', b':', &bytes[colon + 1..]).is_none()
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
