//! rocm-libraries' `test_categories.yaml`.
//!
//! It has googletest patterns that are excluded from a category, a system or an architecture.

use super::FileError;
use super::builder::{ListBuilder, MAX_VALUES};
use super::heading::Block;
use super::misplaced_keys::MisplacedKeys;
use super::yaml::{Node, comments_on_the_lines};
use crate::parity::Globs;
use crate::parity::ledger::skip_lists::SkipMatcher;

/// Where the patterns of one list are excluded.
#[derive(Clone, Copy)]
enum Scope<'a> {
    Everywhere,
    /// On one operating system or architecture.
    Platform(&'a str),
    /// In each of these categories that excludes the pattern.
    Categories(&'a [Category<'a>]),
}

/// One list of excluded patterns, and what its entries have in common.
struct Exclusion<'a> {
    patterns: &'a Node,
    scope: Scope<'a>,
    tags: Vec<String>,
    reason: String,
}

/// The tests that a category, such as `quick`, runs.
struct Category<'a> {
    name: &'a str,
    selected: Globs,
    excluded: Globs,
}

pub fn recognises(root: &Node) -> bool {
    root.get("test_categories").is_some() || root.get("exclude_gpu").is_some()
}

pub fn read(root: &Node, list: &mut ListBuilder) -> Result<(), FileError> {
    let mut misplaced = MisplacedKeys::new(&["exclude"]);
    if let Some(section) = root.get("test_categories") {
        read_categories(section, &mut misplaced, list)?;
    }
    if let Some((key, section)) = root.field("exclude_gpu")
        && !section.pairs().is_empty()
    {
        misplaced.mark_known(key);
        read_gpu_exclusions(section, &mut misplaced, list)?;
    }

    let advice = "`exclude` belongs under a category, \
                  and a block with `test_patterns` under a top-level `exclude_gpu`";
    for (key, value) in root.pairs() {
        misplaced.report(key, value, advice, list);
    }
    Ok(())
}

fn read_categories(
    section: &Node,
    misplaced: &mut MisplacedKeys,
    list: &mut ListBuilder,
) -> Result<(), FileError> {
    let mut categories = Vec::new();
    for (name, fields) in section.pairs() {
        match Category::new(name, fields) {
            Some(category) if categories.len() < MAX_VALUES => categories.push(category),
            _ => list.warn(
                name.line,
                "this category is past the limit of categories or patterns, \
                 so the tests that it runs may be listed as excluded everywhere",
            ),
        }
    }
    let scope_by_field = [
        ("exclude", Scope::Categories(&categories)),
        ("exclude_windows", Scope::Platform("windows")),
        ("exclude_linux", Scope::Platform("linux")),
    ];

    for (name, fields) in section.pairs() {
        for (field, scope) in scope_by_field {
            let Some((key, patterns)) = fields.field(field) else {
                continue;
            };
            misplaced.mark_known(key);
            let exclusion = Exclusion {
                patterns,
                scope,
                tags: name.texts(),
                reason: comments_on_the_lines([key]),
            };
            add_patterns(exclusion, list)?;
        }
    }
    Ok(())
}

/// Reads the blocks such as `exclude_gpu_gfx942`.
fn read_gpu_exclusions(
    section: &Node,
    misplaced: &mut MisplacedKeys,
    list: &mut ListBuilder,
) -> Result<(), FileError> {
    for (name, fields) in section.pairs() {
        let Some((key, patterns)) = fields.field("test_patterns") else {
            continue;
        };
        misplaced.mark_known(name);

        let scope = match name.text() {
            Some(name) => Scope::Platform(name.trim_start_matches("exclude_gpu_")),
            None => Scope::Everywhere,
        };
        let mut tags = fields.texts_of("labels");
        tags.truncate(MAX_VALUES);
        let exclusion = Exclusion {
            patterns,
            scope,
            tags,
            reason: comments_on_the_lines([name, key]),
        };
        add_patterns(exclusion, list)?;
    }
    Ok(())
}

/// Adds an entry for each pattern. One item may hold several, with colons between them.
fn add_patterns(exclusion: Exclusion<'_>, list: &mut ListBuilder) -> Result<(), FileError> {
    let mut block = Block::new(exclusion.reason);
    for item in exclusion.patterns.items() {
        if item.is_map() {
            let problem = "a pattern must be text; put it in quotes";
            return Err(FileError::invalid(item.line, problem));
        }
        let filter = item.text().unwrap_or_default();
        let mut template = block.listing(filter, item.line, &item.comments);
        // The filter may be long, and must not be copied for each of its patterns.
        template.test.clear();

        for pattern in filter.split(':').filter(|pattern| !pattern.is_empty()) {
            let mut listing = template.clone();
            listing.test = pattern.to_owned();
            listing.on = exclusion.scope.platforms(pattern);
            listing.tags = exclusion.tags.clone();
            list.add_or_merge(listing, SkipMatcher::Filter)?;
        }
    }
    Ok(())
}

impl Scope<'_> {
    /// Returns the platforms of a pattern's entry. An empty list means all platforms.
    fn platforms(self, pattern: &str) -> Vec<String> {
        match self {
            Self::Everywhere => Vec::new(),
            Self::Platform(name) => vec![name.to_owned()],
            Self::Categories(categories) => {
                if categories.iter().any(|category| category.runs(pattern)) {
                    categories_excluding(pattern, categories)
                } else {
                    // No category runs these tests, so they are off everywhere.
                    Vec::new()
                }
            }
        }
    }
}

/// Returns the names of the categories that exclude the pattern's tests.
fn categories_excluding(pattern: &str, categories: &[Category<'_>]) -> Vec<String> {
    categories
        .iter()
        .filter(|category| category.excluded.matches(pattern))
        .map(|category| category.name.to_owned())
        .collect()
}

impl<'a> Category<'a> {
    fn new(name: &'a Node, fields: &Node) -> Option<Self> {
        Some(Self {
            name: name.text()?,
            selected: globs(&fields.texts_of("test_patterns"))?,
            excluded: globs(&fields.texts_of("exclude"))?,
        })
    }

    fn runs(&self, pattern: &str) -> bool {
        self.selected.matches(pattern) && !self.excluded.matches(pattern)
    }
}

fn globs(filters: &[String]) -> Option<Globs> {
    let patterns = filters.iter().flat_map(|filter| filter.split(':'));
    Globs::new(patterns.map(str::to_owned).collect()).ok()
}
