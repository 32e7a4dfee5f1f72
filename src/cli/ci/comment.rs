//! The gate's comment on a pull request.
//!
//! A project has one comment, with a section for each platform or series. Each job replaces only
//! the sections that it judged.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use backon::{BackoffBuilder, ConstantBuilder};
use itertools::Itertools;

use super::forge::Forge;
use crate::parity::stable_hash;
use crate::report::gate::Gate;

/// GitHub takes 65,536 characters.
const MAX_COMMENT_BYTES: usize = 60_000;
/// Room for a section's marker, and for the blank lines around it.
const SECTION_OVERHEAD_BYTES: usize = 40;
const MAX_ROWS_PER_TABLE: usize = 10;

/// A section begins with an HTML comment that holds its key between these two.
const SECTION_MARKER_START: &str = "<!-- section ";
const SECTION_MARKER_END: &str = " -->";

/// Five attempts, with a random pause after each edit so that jobs stop colliding.
const PAUSES: ConstantBuilder = ConstantBuilder::new()
    .with_delay(Duration::from_millis(750))
    .with_jitter()
    .with_max_times(5);

/// The Markdown of each section, by [`section_key`].
type Sections = BTreeMap<String, String>;

/// Puts the verdict into the project's comment, which is added if there is none yet.
///
/// Jobs that end together may overwrite each other. So each job reads the comment again after
/// writing it, until it finds its own sections there.
pub fn publish(forge: &Forge, project: &str, verdict: &Gate) -> Result<()> {
    let project_hash = stable_hash(project.to_lowercase().as_bytes());
    let marker = format!("<!-- onpar gate {project_hash:x} -->");

    let mut added_id = None;
    for pause in PAUSES.build() {
        let comments = forge.own_comments(&marker)?;
        let Some(oldest) = comments.first() else {
            if added_id.is_some() {
                bail!("the new comment cannot be found again, so it will not be kept up to date");
            }
            let sections = with_verdict(Sections::new(), verdict);
            added_id = Some(forge.add(&render(&marker, &sections))?);
            continue;
        };

        // If another job added a comment first, this job's own is a duplicate.
        if let Some(id) = added_id
            && id != oldest.id
        {
            forge.delete(id)?;
            added_id = None;
        }

        let current = parse(&oldest.body);
        let new_body = render(&marker, &with_verdict(current.clone(), verdict));
        if parse(&new_body) == current {
            return Ok(());
        }
        forge.edit(oldest.id, &new_body)?;
        std::thread::sleep(pause);
    }
    bail!("other jobs keep changing the comment")
}

/// Replaces the sections of the platforms and series that the verdict judges.
fn with_verdict(mut sections: Sections, verdict: &Gate) -> Sections {
    // Before a platform had any run, its section was keyed by the platform without a series.
    for gate in verdict.each() {
        if let Some(platform) = &gate.platform {
            sections.remove(&section_key(platform.as_str()));
        }
    }

    for gate in verdict.each() {
        let key = section_key(&gate.name().unwrap_or_default());
        let markdown = gate.document(MAX_ROWS_PER_TABLE).markdown();
        sections.insert(key, markdown.trim().to_owned());
    }
    sections
}

/// Hashes the name of a platform or series, since users' text could end the HTML comment.
fn section_key(name: &str) -> String {
    format!("{:x}", stable_hash(name.as_bytes()))
}

/// Splits a comment into its sections.
fn parse(body: &str) -> Sections {
    let mut sections = Sections::new();
    // What comes before the first section is the comment's own marker.
    for section in body.split(SECTION_MARKER_START).skip(1) {
        if let Some((key, text)) = section.split_once(SECTION_MARKER_END) {
            let text = text.replace('\r', "");
            sections.insert(key.to_owned(), text.trim().to_owned());
        }
    }
    sections
}

/// Joins the sections into a comment. If that would be too long, the longest lose their details.
fn render(marker: &str, sections: &Sections) -> String {
    let total_bytes: usize = sections.values().map(|text| section_bytes(text)).sum();
    let is_too_long = total_bytes > MAX_COMMENT_BYTES;

    // Sorting by title puts the gates that failed before those that passed.
    let by_title = sections
        .iter()
        .sorted_by_key(|(_, text)| text.lines().next());

    let mut body = marker.to_owned();
    for (key, text) in by_title {
        body += &format!("\n\n{SECTION_MARKER_START}{key}{SECTION_MARKER_END}\n\n");

        let fair_share = MAX_COMMENT_BYTES / sections.len();
        if is_too_long && section_bytes(text) > fair_share {
            body += &title_and_link(text);
        } else {
            body += text;
        }
    }
    body
}

fn section_bytes(text: &str) -> usize {
    text.len() + SECTION_OVERHEAD_BYTES
}

/// Returns a section's first line, and its last if that is a link to the details.
fn title_and_link(text: &str) -> String {
    let title = text.lines().next().unwrap_or_default();
    match text.lines().last() {
        Some(link) if link.starts_with('[') => format!("{title}\n\n{link}"),
        _ => title.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fifty_long_verdicts_fit_and_keep_their_titles_and_links() {
        let details = "x".repeat(9000);
        let mut sections = Sections::new();
        for number in 0..50 {
            let link = format!("[More](https://example.com/{number})");
            let text = format!("## Gate {number}\n\n{details}\n\n{link}");
            sections.insert(number.to_string(), text);
        }

        let body = render("<!-- a -->", &sections);

        assert!(body.len() < MAX_COMMENT_BYTES);
        assert_eq!(
            parse(&body)["49"],
            "## Gate 49\n\n[More](https://example.com/49)"
        );
        assert_eq!(render("<!-- a -->", &parse(&body)), body);
    }
}
