//! Tickets named in free text, and their links.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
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
/// With a short number these name a version, and with a long one a ticket.
const PRODUCTS: &[&str] = &["CLANG", "CUDA", "HIP", "LLVM", "RHEL", "ROCM", "SLES"];

/// Slashes stay, so that `b/123` can be a path.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b'/');

/// In order of appearance, each once.
pub fn find(text: &str) -> Vec<String> {
    static CANDIDATE: LazyLock<Regex> = LazyLock::new(|| {
        let url = r#"https?://[^\s<>"'`()\[\]]+"#;
        let short = r"[A-Za-z0-9][\w.-]*/[\w.-]+#[0-9]+|b/[0-9]{5,}";
        Regex::new(&format!(
            "(?<url>{url})|{short}|(?<project>[A-Z][A-Z0-9]+)-(?<number>[0-9]+)"
        ))
        .expect("the pattern is valid")
    });
    static TICKET_URL: LazyLock<Regex> = LazyLock::new(|| {
        let page = r"(?:issues|pull|pulls|merge_requests|work_items|bug)/|browse/[A-Z][A-Z0-9]+-|show_bug\.cgi\?id=";
        Regex::new(&format!(
            r"^https?://(?:[^?#]+?/(?:{page})|nvbugs[\w.]*/)[0-9]+\b"
        ))
        .expect("the pattern is valid")
    });
    let tickets = CANDIDATE.captures_iter(text).filter_map(|found| {
        let whole = found.get(0)?;
        if found.name("url").is_some() {
            return TICKET_URL.find(whole.as_str()).map(|url| url.as_str());
        }
        let is_key = |(project, number): (regex::Match, regex::Match)| {
            is_key(project.as_str(), number.as_str())
        };
        let is_ticket = found
            .name("project")
            .zip(found.name("number"))
            .is_none_or(is_key);
        (is_ticket && stands_alone(&text[..whole.start()], &text[whole.end()..]))
            .then_some(whole.as_str())
    });
    tickets.unique().map(str::to_owned).collect()
}

fn is_key(project: &str, number: &str) -> bool {
    let fewest_digits = match project.len() {
        _ if PRODUCTS.contains(&project) => 3,
        ..4 => 2,
        _ => 1,
    };
    !NOT_PROJECTS.contains(&project)
        && !number.starts_with('0')
        && (fewest_digits..=9).contains(&number.len())
}

/// Not a piece of a longer word, a version or a date.
fn stands_alone(before: &str, after: &str) -> bool {
    let goes_on = after
        .strip_prefix(['.', '-'])
        .is_some_and(|rest| rest.starts_with(|next: char| next.is_ascii_digit()));
    !before.ends_with(char::is_alphanumeric)
        && !after.starts_with(char::is_alphanumeric)
        && !goes_on
}

/// The longest pattern in `[tickets]` that matches gives the link.
pub fn link(ticket: &str, rules: &Rules) -> Option<String> {
    if ticket.starts_with("https://") || ticket.starts_with("http://") {
        return (!ticket.contains(|letter: char| letter.is_whitespace() || letter.is_control()))
            .then(|| ticket.into());
    }
    let matching = rules
        .tickets
        .iter()
        .filter(|(globs, _)| globs.matches(ticket));
    let (_, template) =
        matching.max_by_key(|(globs, _)| globs.patterns().iter().map(String::len).max())?;
    Some(template.replace("{}", &utf8_percent_encode(ticket, ENCODED).to_string()))
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Ticket {
    pub id: String,
    pub url: Option<String>,
}

/// The named ticket, and any others that the text mentions.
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
        let text = "SWDEV-441604: slow (b/505078018), see https://example.com/o/r/issues/12#note. \
                    cupy/cupy#4662, Fails_ROCM-2104, [x](https://example.com/o/r/pull/3/files) SWDEV-441604.";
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
        let text = "(https://nvbugs/5000026) https://nvbugspro.nvidia.com/bug/4963654 https://example.com/5000026";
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
        let text = "UTF-8 SHA-256 ISO-8859 ISO-8859-1 gfx-942 GFX-942 ROCM-7 CUDA-12.4 1E-05 lib/123456 TOP-5 \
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
