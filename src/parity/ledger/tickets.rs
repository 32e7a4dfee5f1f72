//! Tickets named in free text, and their links.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::parity::Rules;

/// Standards, algorithms and hardware that are spelled like a tracker's keys.
const NOT_PROJECTS: &[&str] = &[
    "AES", "ANSI", "ARM", "AVX", "BF", "CDNA", "CP", "CPU", "CRC", "ECMA", "FP", "GCC", "GFX",
    "GMT", "GPL", "GPT", "GPU", "IEC", "IEEE", "INT", "ISO", "LATIN", "LGPL", "MD", "MI", "PEP",
    "RDNA", "RESNET", "RFC", "RSA", "RTX", "RX", "SHA", "SHA2", "SHA3", "SM", "UCS", "UINT", "UTC",
    "UTF", "WINDOWS", "X86",
];
/// Products whose name is followed by a version if the number is short, and else by a ticket.
const PRODUCTS: &[&str] = &["CLANG", "CUDA", "HIP", "LLVM", "RHEL", "ROCM", "SLES"];

/// The characters to encode in a link. Slashes stay, so that `b/123` can be a path.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b'/');

const MAX_TICKET_DIGITS: usize = 9;

/// Matches text that may be a ticket.
static CANDIDATE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = concat!(
        r#"(?<url>https?://[^\s<>"'`()\[\]]+)"#,
        // GitHub's `owner/repo#123`, and Google's `b/12345`.
        r"|[A-Za-z0-9][\w.-]*/[\w.-]+#[0-9]+|b/[0-9]{5,}",
        // Jira's `PROJECT-123`.
        r"|(?<project>[A-Z][A-Z0-9]+)-(?<number>[0-9]+)",
    );
    Regex::new(pattern).expect("the pattern is valid")
});

/// Matches a link to a ticket, up to the end of the ticket's number.
static TICKET_URL: LazyLock<Regex> = LazyLock::new(|| {
    let page = concat!(
        r"(?:issues|pull|pulls|merge_requests|work_items|bug)/",
        r"|browse/[A-Z][A-Z0-9]+-",
        r"|show_bug\.cgi\?id=",
    );
    let pattern = format!(r"^https?://(?:[^?#]+?/(?:{page})|nvbugs[\w.]*/)[0-9]+\b");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// Returns the tickets that the text mentions, each once, in order of appearance.
pub fn find(text: &str) -> Vec<String> {
    CANDIDATE
        .captures_iter(text)
        .filter_map(|candidate| as_ticket(&candidate, text))
        .unique()
        .map(str::to_owned)
        .collect()
}

/// Returns the ticket in a match of [`CANDIDATE`], or None if the match only looks like one.
fn as_ticket<'a>(candidate: &Captures<'a>, text: &str) -> Option<&'a str> {
    if let Some(url) = candidate.name("url") {
        let ticket = TICKET_URL.find(url.as_str())?;
        return Some(ticket.as_str());
    }

    if let Some(project) = candidate.name("project")
        && !is_jira_key(project.as_str(), &candidate["number"])
    {
        return None;
    }

    let whole = candidate.get(0)?;
    let before = &text[..whole.start()];
    let after = &text[whole.end()..];
    stands_alone(before, after).then_some(whole.as_str())
}

/// Returns true if `project-number` is likely a ticket, unlike `UTF-8`, `ROCM-7` or `TOP-5`.
fn is_jira_key(project: &str, number: &str) -> bool {
    if NOT_PROJECTS.contains(&project) || number.starts_with('0') {
        return false;
    }
    let min_digits = if PRODUCTS.contains(&project) {
        3
    } else if project.len() < 4 {
        2
    } else {
        1
    };
    (min_digits..=MAX_TICKET_DIGITS).contains(&number.len())
}

/// Returns true if the text between these two is not part of a longer word, version or date.
fn stands_alone(before: &str, after: &str) -> bool {
    let is_inside_word =
        before.ends_with(char::is_alphanumeric) || after.starts_with(char::is_alphanumeric);
    let more_numbers_follow = after
        .strip_prefix(['.', '-'])
        .is_some_and(|rest| rest.starts_with(|next: char| next.is_ascii_digit()));
    !is_inside_word && !more_numbers_follow
}

/// Returns the ticket's link: itself if it is a URL, else from the longest match in `[tickets]`.
pub fn link(ticket: &str, rules: &Rules) -> Option<String> {
    if ticket.starts_with("https://") || ticket.starts_with("http://") {
        if ticket.contains(char::is_whitespace) || ticket.contains(char::is_control) {
            return None;
        }
        return Some(ticket.to_owned());
    }

    let (_, template) = rules
        .tickets
        .iter()
        .filter(|(globs, _)| globs.matches(ticket))
        .max_by_key(|(globs, _)| globs.patterns().iter().map(String::len).max())?;
    let encoded = utf8_percent_encode(ticket, ENCODED).to_string();
    Some(template.replace("{}", &encoded))
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Ticket {
    pub id: String,
    pub url: Option<String>,
}

/// Returns the named tickets and any others that the text mentions, sorted and with their links.
pub fn tickets_of(
    named: impl IntoIterator<Item = String>,
    text: &str,
    rules: &Rules,
) -> Vec<Ticket> {
    let ids: BTreeSet<_> = named
        .into_iter()
        .chain(find(text))
        .filter(|id| !id.is_empty())
        .collect();
    ids.into_iter()
        .map(|id| Ticket {
            url: link(&id, rules),
            id,
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tickets_are_found_once_and_without_what_surrounds_them() {
        let text = "SWDEV-441604: slow (b/505078018), \
                    see https://example.com/o/r/issues/12#note. \
                    cupy/cupy#4662, Fails_ROCM-2104, \
                    [x](https://example.com/o/r/pull/3/files) SWDEV-441604.";
        let issue = "https://example.com/o/r/issues/12";
        let pull = "https://example.com/o/r/pull/3";
        assert_eq!(
            find(text),
            [
                "SWDEV-441604",
                "b/505078018",
                issue,
                "cupy/cupy#4662",
                "ROCM-2104",
                pull
            ]
        );
    }

    #[test]
    fn nvidias_bug_links_are_tickets() {
        let text = "(https://nvbugs/5000026) https://nvbugspro.nvidia.com/bug/4963654 \
                    https://example.com/5000026";
        assert_eq!(
            find(text),
            [
                "https://nvbugs/5000026",
                "https://nvbugspro.nvidia.com/bug/4963654"
            ]
        );
    }

    #[test]
    fn standards_versions_and_paths_are_no_tickets() {
        let text = "UTF-8 SHA-256 ISO-8859 ISO-8859-1 gfx-942 GFX-942 ROCM-7 \
                    CUDA-12.4 1E-05 lib/123456 TOP-5 \
                    BUILD-2024-01-02 https://example.com/ABC-12/docs";
        assert_eq!(find(text), [""; 0]);
    }

    #[test]
    fn the_most_specific_rule_links_a_ticket() {
        let rules =
            Rules::parse("[tickets]\n'*' = 'https://a.test/?q={}'\n'SW-*' = 'https://b.test/{}'")
                .unwrap();
        assert_eq!(link("SW-12", &rules).unwrap(), "https://b.test/SW-12");
        assert_eq!(
            link("o/r#1 &\"", &rules).unwrap(),
            "https://a.test/?q=o/r%231%20%26%22"
        );
        assert_eq!(
            link("https://c.test/1", &rules).unwrap(),
            "https://c.test/1"
        );
        assert_eq!(link("javascript:x", &Rules::default()), None);
    }
}
