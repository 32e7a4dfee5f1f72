//! The name that tells runs of one commit apart.

use std::collections::BTreeMap;

use itertools::Itertools;

/// The given name, else the labels. A pull request's builds begin with `pr/N`, which keeps them off every trend.
pub fn name(
    given: Option<&str>,
    labels: &BTreeMap<String, String>,
    pull_request: Option<u64>,
) -> String {
    let of_labels = || {
        labels
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .join(",")
    };
    let own = given.map_or_else(of_labels, str::to_owned);
    match pull_request.filter(|_| pull_request_of(&own).is_none()) {
        Some(number) if own.is_empty() => format!("pr/{number}"),
        Some(number) => format!("pr/{number}/{own}"),
        None => own,
    }
}

/// The name that the uploader gave, if the build is not just named after its labels.
pub fn given_name<'a>(build: &'a str, labels: &BTreeMap<String, String>) -> Option<&'a str> {
    let own = pull_request_of(build).map_or(build, |request| {
        build[request.len()..].trim_start_matches('/')
    });
    (!own.is_empty() && own != name(None, labels, None)).then_some(own)
}

/// The `pr/N` that a build begins with.
pub fn pull_request_of(build: &str) -> Option<&str> {
    let number = build.strip_prefix("pr/")?.split('/').next()?;
    Some(&build[.."pr/".len() + number.len()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pull_requests_builds_differ_by_their_labels_too() {
        let labels = BTreeMap::from([("rocm".into(), "7.1".into())]);
        let names = [
            (None, None),
            (None, Some(7)),
            (Some("asan"), Some(7)),
            (Some("pr/8"), Some(7)),
        ];
        assert_eq!(
            names.map(|(given, number)| name(given, &labels, number)),
            ["rocm=7.1", "pr/7/rocm=7.1", "pr/7/asan", "pr/8"]
        );
        assert_eq!(
            ["pr/7/asan", "pr/7", "rocm=7.1"].map(pull_request_of),
            [Some("pr/7"), Some("pr/7"), None]
        );
    }
}
