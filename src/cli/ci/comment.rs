//! One comment for a project, with a section for each platform. Each job replaces only the sections that it judged.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use itertools::Itertools;

use super::forge::Forge;
use crate::parity::stable_hash;
use crate::report::gate::Gate;

/// GitHub takes 65,536 characters.
const MOST_BYTES: usize = 60_000;
const ROWS: usize = 10;
const SECTION: &str = "<!-- section ";
const ATTEMPTS: usize = 5;

/// By a hash of the platform and series, since those are users' text.
type Sections = BTreeMap<String, String>;

fn read(body: &str) -> Sections {
    let sections = body
        .split(SECTION)
        .skip(1)
        .filter_map(|section| section.split_once(" -->"));
    sections
        .map(|(key, text)| (key.to_owned(), text.replace('\r', "").trim().to_owned()))
        .collect()
}

/// By their titles, which puts those that failed first. Where all would be too long, the longest lose their details.
fn write(beginning: &str, sections: &Sections) -> String {
    let room = match sections.values().map(|text| text.len() + 40).sum::<usize>() {
        ..=MOST_BYTES => usize::MAX,
        _ => MOST_BYTES / sections.len(),
    };
    let shown = |text: &str| match text.len() + 40 <= room {
        true => text.to_owned(),
        false => text
            .lines()
            .take(1)
            .chain(text.lines().last().filter(|line| line.starts_with('[')))
            .join("\n\n"),
    };
    let sections = sections
        .iter()
        .sorted_by_key(|(_, text)| text.lines().next());
    sections.fold(beginning.to_owned(), |body, (key, text)| {
        format!("{body}\n\n{SECTION}{key} -->\n\n{}", shown(text))
    })
}

/// Jobs that end together may write over each other, so each reads the comment again until it has its sections.
pub fn keep(forge: &Forge, project: &str, verdict: &Gate) -> Result<()> {
    let beginning = format!(
        "<!-- onpar gate {:x} -->",
        stable_hash(project.to_lowercase().as_bytes())
    );
    let key = |name: &str| format!("{:x}", stable_hash(name.as_bytes()));
    let section = |gate: &Gate| {
        (
            key(&gate.name().unwrap_or_default()),
            gate.document(ROWS).markdown().trim().to_owned(),
        )
    };
    let own: Sections = verdict.each().into_iter().map(section).collect();
    // A platform that had no run yet had no series either.
    let replaced = verdict
        .each()
        .into_iter()
        .filter_map(|gate| Some(key(gate.platform.as_ref()?.as_str())))
        .collect_vec();
    let mut added = None;
    for _ in 0..ATTEMPTS {
        let Some(oldest) = forge.own_comments(&beginning)?.into_iter().next() else {
            if added.is_some() {
                bail!("the new comment cannot be found again, so it will not be kept up to date");
            }
            added = Some(forge.add(&write(&beginning, &own))?);
            continue;
        };
        if let Some(second) = added.take_if(|id| *id != oldest.id) {
            forge.delete(second)?;
        }
        let mut sections = read(&oldest.body);
        sections.retain(|key, _| !replaced.contains(key));
        sections.extend(own.clone());
        let body = write(&beginning, &sections);
        if read(&body) == read(&oldest.body) {
            return Ok(());
        }
        forge.edit(oldest.id, &body)?;
        std::thread::sleep(Duration::from_millis(rand::random_range(500..1500)));
    }
    bail!("other jobs keep changing the comment")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fifty_long_verdicts_fit_and_keep_their_titles_and_links() {
        let section = |at| {
            (
                format!("{at}"),
                format!(
                    "## Gate {at}\n\n{}\n\n[More](https://example.com/{at})",
                    "x".repeat(9000)
                ),
            )
        };
        let body = write("<!-- a -->", &(0..50).map(section).collect());
        assert!(body.len() < MOST_BYTES);
        assert_eq!(
            read(&body)["49"],
            "## Gate 49\n\n[More](https://example.com/49)"
        );
        assert_eq!(write("<!-- a -->", &read(&body)), body);
    }
}
