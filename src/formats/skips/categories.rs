//! rocm-libraries' `test_categories.yaml`: googletest patterns that are excluded by category, system or architecture.

use itertools::Itertools;

use super::FileError;
use super::builder::{ListBuilder, MAX_VALUES};
use super::heading::Block;
use super::misplaced_keys::MisplacedKeys;
use super::yaml::{Node, Value, joined};
use crate::parity::Globs;
use crate::parity::ledger::skip_lists::{Listing, SkipMatcher};

const EXCLUSIONS: [(&str, Option<&str>); 3] = [
    ("exclude", None),
    ("exclude_windows", Some("windows")),
    ("exclude_linux", Some("linux")),
];

pub fn recognises(root: &Node) -> bool {
    root.get("test_categories")
        .or(root.get("exclude_gpu"))
        .is_some()
}

pub fn read(root: &Node, list: &mut ListBuilder) -> Result<(), FileError> {
    let mut misplaced = MisplacedKeys::new(&["exclude"]);
    let categories = root
        .get("test_categories")
        .map(Node::pairs)
        .unwrap_or_default();
    let tiers = categories
        .iter()
        .take(MAX_VALUES)
        .filter_map(Tier::new)
        .collect_vec();
    for (name, category) in categories {
        for (field, system) in EXCLUSIONS {
            if let Some((key, patterns)) = category.field(field) {
                misplaced.mark_known(key);
                let on = |pattern: &str| {
                    system.map_or_else(|| tiers_without(pattern, &tiers), |it| vec![it.into()])
                };
                add(patterns, on, &name.texts(), comments_on(&[key]), list)?;
            }
        }
    }
    if let Some((section, blocks)) = root
        .field("exclude_gpu")
        .filter(|(_, blocks)| !blocks.pairs().is_empty())
    {
        misplaced.mark_known(section);
        for (name, block) in blocks.pairs() {
            let Some((key, patterns)) = block.field("test_patterns") else {
                continue;
            };
            misplaced.mark_known(name);
            let architecture = name
                .text()
                .map(|name| name.trim_start_matches("exclude_gpu_"));
            let mut labels = block.get("labels").map(Node::texts).unwrap_or_default();
            labels.truncate(MAX_VALUES);
            let on = |_: &str| architecture.map(str::to_owned).into_iter().collect();
            add(patterns, on, &labels, comments_on(&[name, key]), list)?;
        }
    }
    let advice = "`exclude` belongs under a category, and a block with `test_patterns` under a top-level `exclude_gpu`";
    root.pairs()
        .iter()
        .for_each(|pair| misplaced.report(pair, advice, list));
    Ok(())
}

/// Leaves out the comments inside a block, which may be about only some of its patterns.
fn comments_on(keys: &[&Node]) -> String {
    joined(
        keys.iter()
            .flat_map(|key| [&key.comments.above, &key.comments.beside]),
    )
}

/// A category as a selection of tests.
struct Tier<'a> {
    name: &'a str,
    selected: Globs,
    excluded: Globs,
}

impl<'a> Tier<'a> {
    fn new((name, category): &'a (Node, Node)) -> Option<Self> {
        let globs = |field| {
            let texts = category.get(field).map(Node::texts).unwrap_or_default();
            Globs::new(
                texts
                    .iter()
                    .flat_map(|text| text.split(':'))
                    .map(str::to_owned)
                    .collect(),
            )
            .ok()
        };
        Some(Self {
            name: name.text()?,
            selected: globs("test_patterns")?,
            excluded: globs("exclude")?,
        })
    }
}

/// The categories that leave these tests to another. Empty if none runs them, since they are then off everywhere.
fn tiers_without(pattern: &str, tiers: &[Tier<'_>]) -> Vec<String> {
    let (excluding, others): (Vec<_>, Vec<_>) = tiers
        .iter()
        .partition(|tier| tier.excluded.matches(pattern));
    let runs_elsewhere = others.iter().any(|tier| tier.selected.matches(pattern));
    excluding
        .iter()
        .filter(|_| runs_elsewhere)
        .map(|tier| tier.name.to_owned())
        .collect()
}

fn add(
    patterns: &Node,
    on: impl Fn(&str) -> Vec<String>,
    tags: &[String],
    block_reason: String,
    list: &mut ListBuilder,
) -> Result<(), FileError> {
    let mut block = Block::new(block_reason);
    for item in patterns.items() {
        if matches!(*item.value, Value::Map(_)) {
            return Err(FileError::Invalid(
                item.line,
                "a pattern must be text; put it in quotes".into(),
            ));
        }
        let written = item.text().unwrap_or_default();
        let shared = Listing {
            test: String::new(),
            ..block.listing(written, item.line, &item.comments)
        };
        for pattern in written.split(':').filter(|pattern| !pattern.is_empty()) {
            let listing = Listing {
                test: pattern.to_owned(),
                on: on(pattern),
                tags: tags.to_vec(),
                ..shared.clone()
            };
            list.add_or_merge(listing, SkipMatcher::Filter)?;
        }
    }
    Ok(())
}
