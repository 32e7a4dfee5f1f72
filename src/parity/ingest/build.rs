//! The name that tells runs of one commit apart.

use std::collections::BTreeMap;

use itertools::Itertools;

const PULL_REQUEST_PREFIX: &str = "pr/";

/// Returns a build's name: the one that the uploader gave, or else the run's labels.
///
/// The builds of a pull request begin with `pr/N`, which keeps them off every trend.
pub fn name(
    given: Option<&str>,
    labels: &BTreeMap<String, String>,
    pull_request: Option<u64>,
) -> String {
    let name = match given {
        Some(given) => given.to_owned(),
        None => name_from_labels(labels),
    };
    let Some(number) = pull_request else {
        return name;
    };

    if pull_request_of(&name).is_some() {
        name
    } else if name.is_empty() {
        format!("{PULL_REQUEST_PREFIX}{number}")
    } else {
        format!("{PULL_REQUEST_PREFIX}{number}/{name}")
    }
}

fn name_from_labels(labels: &BTreeMap<String, String>) -> String {
    labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .join(",")
}

/// Returns the name that the uploader gave, or None if the build is named after its labels.
pub fn given_name<'a>(build: &'a str, labels: &BTreeMap<String, String>) -> Option<&'a str> {
    let name = match pull_request_of(build) {
        Some(pull_request) => build[pull_request.len()..].trim_start_matches('/'),
        None => build,
    };
    if name.is_empty() || name == name_from_labels(labels) {
        return None;
    }
    Some(name)
}

/// Returns the `pr/N` that a build's name begins with.
pub fn pull_request_of(build: &str) -> Option<&str> {
    let number = build.strip_prefix(PULL_REQUEST_PREFIX)?.split('/').next()?;
    Some(&build[..PULL_REQUEST_PREFIX.len() + number.len()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pull_requests_builds_differ_by_their_labels_too() {
        let labels = BTreeMap::from([("rocm".into(), "7.1".into())]);
        assert_eq!(name(None, &labels, None), "rocm=7.1");
        assert_eq!(name(None, &labels, Some(7)), "pr/7/rocm=7.1");
        assert_eq!(name(Some("asan"), &labels, Some(7)), "pr/7/asan");
        assert_eq!(name(Some("pr/8"), &labels, Some(7)), "pr/8");

        assert_eq!(pull_request_of("pr/7/asan"), Some("pr/7"));
        assert_eq!(pull_request_of("pr/7"), Some("pr/7"));
        assert_eq!(pull_request_of("rocm=7.1"), None);
    }
}
