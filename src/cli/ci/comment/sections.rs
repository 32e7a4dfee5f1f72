//! The text of the gate's comment, which has a section for each platform.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use crate::parity::stable_hash;
use crate::report::gate::Gate;

/// GitHub takes 65,536 characters.
const MAX_COMMENT_BYTES: usize = 60_000;
/// Room for a section's marker, and for the blank lines around it.
const SECTION_OVERHEAD_BYTES: usize = 50;
const MAX_ROWS_PER_TABLE: usize = 10;

/// A section begins with an HTML comment that holds its key and its version between these two.
const MARKER_START: &str = "<!-- section ";
const MARKER_END: &str = " -->";

/// Orders the texts that a section has had. The greater one replaces the other.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Version {
    /// One more than that of the text that its job replaced.
    number: u32,
    /// Greater for a worse verdict, which counts if two jobs replace the same text.
    severity: u8,
}

struct Section {
    version: Version,
    markdown: String,
}

/// A comment's sections. A key is a hash, since users' text could end the HTML comment.
#[derive(Default)]
pub struct Sections(BTreeMap<String, Section>);

impl Sections {
    /// Returns a section for each platform, with the verdicts on all its runs.
    pub fn of(gate: &Gate, selection: &str) -> Self {
        let mut sections = BTreeMap::new();
        for verdict in gate.verdicts() {
            let platform = verdict.platform.as_ref().map_or("", |name| name.as_str());
            let key = stable_hash(format!("{platform}\n{selection}").as_bytes());

            // The worst verdict comes first, and so gives the section its severity.
            let section = sections.entry(format!("{key:x}")).or_insert(Section {
                version: Version {
                    number: 1,
                    severity: verdict.verdict as u8,
                },
                markdown: String::new(),
            });
            section.markdown += &verdict.document(MAX_ROWS_PER_TABLE).markdown();
            section.markdown.push('\n');
        }
        Self(sections)
    }

    /// Splits a comment into its sections.
    pub fn parse(body: &str) -> Self {
        // What comes before the first section is the comment's own marker.
        let sections = body.split(MARKER_START).skip(1);
        Self(sections.filter_map(parse_section).collect())
    }

    /// Takes each of the other's sections, unless this has a newer version of it.
    pub fn keep_newer(&mut self, other: Self) {
        for (key, section) in other.0 {
            let kept = self.0.get(&key);
            if kept.is_none_or(|kept| kept.version < section.version) {
                self.0.insert(key, section);
            }
        }
    }

    /// Takes each of the other's sections as the next version.
    pub fn replace(&mut self, other: Self) {
        for (key, mut section) in other.0 {
            if let Some(replaced) = self.0.get(&key) {
                section.version.number = replaced.version.number.saturating_add(1);
            }
            self.0.insert(key, section);
        }
    }

    pub fn has_same_versions(&self, other: &Self) -> bool {
        self.versions().eq(other.versions())
    }

    fn versions(&self) -> impl Iterator<Item = (&String, Version)> {
        self.0.iter().map(|(key, section)| (key, section.version))
    }

    /// Joins the sections into a comment, worst first. If that would be too long, the longest lose
    /// their details.
    pub fn render(&self, marker: &str) -> String {
        let total_bytes: usize = self.0.values().map(Section::bytes).sum();
        let is_too_long = total_bytes > MAX_COMMENT_BYTES;
        let worst_first = self.0.iter().sorted_by_key(|(_, section)| {
            let title = section.markdown.lines().next();
            (Reverse(section.version.severity), title)
        });

        let mut body = marker.to_owned();
        for (key, section) in worst_first {
            let Version { number, severity } = section.version;
            body += &format!("\n\n{MARKER_START}{key} {number} {severity}{MARKER_END}\n\n");

            let fair_share = MAX_COMMENT_BYTES / self.0.len();
            if is_too_long && section.bytes() > fair_share {
                body += &section.titles_and_links();
            } else {
                body += section.markdown.trim();
            }
        }
        body
    }
}

/// Reads what follows [`MARKER_START`].
fn parse_section(text: &str) -> Option<(String, Section)> {
    let (marker, markdown) = text.split_once(MARKER_END)?;
    let (key, number, severity) = marker.split(' ').collect_tuple()?;
    let section = Section {
        version: Version {
            number: number.parse().ok()?,
            severity: severity.parse().ok()?,
        },
        markdown: markdown.replace('\r', "").trim().to_owned(),
    };
    Some((key.to_owned(), section))
}

impl Section {
    fn bytes(&self) -> usize {
        self.markdown.len() + SECTION_OVERHEAD_BYTES
    }

    /// Returns only each verdict's title, and its link to the details.
    fn titles_and_links(&self) -> String {
        self.markdown
            .lines()
            .filter(|line| line.starts_with("## ") || line.starts_with('['))
            .join("\n\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fifty_long_verdicts_fit_and_keep_their_titles_and_links() {
        let details = "x".repeat(9000);
        let mut long_body = String::new();
        for number in 0..50 {
            let link = format!("[More](https://example.com/{number})");
            long_body += &format!("<!-- section {number} 1 0 -->");
            long_body += &format!("## Gate {number}\n\n{details}\n\n{link}");
        }

        let body = Sections::parse(&long_body).render("<!-- a -->");

        assert!(body.len() < MAX_COMMENT_BYTES);
        let sections = Sections::parse(&body);
        assert_eq!(
            sections.0["49"].markdown,
            "## Gate 49\n\n[More](https://example.com/49)"
        );
        assert_eq!(sections.render("<!-- a -->"), body);
    }
}
