//! Finds the pytest node ids that cover a test.
//!
//! Results do not say reliably where a module ends and a class starts. So both the node id and
//! the test are written as one dotted path, and every range of the test's segments is tried.

use std::iter;
use std::ops::Range;

use foldhash::HashMap;
use itertools::Itertools;
use wildmatch::WildMatch;

use super::glob_index::GlobIndex;
use super::spellings::Spellings;

/// Limits the work on one path, which grows with the square of its segments.
const MAX_SEGMENTS: usize = 32;

/// The node id of one entry. See [`super::SkipMatcher::Node`] for `folder` and `rest`.
#[derive(Debug)]
pub struct Node {
    pub folder: String,
    pub rest: String,
    /// True if `rest` is a glob.
    pub is_wild: bool,
    /// The entry's position in its list.
    pub entry: usize,
}

/// The node ids of a list, indexed by their `rest`.
#[derive(Debug, Default)]
pub struct NodeIndex {
    nodes: Vec<Node>,
    /// The positions in `nodes` of those without wildcards.
    by_rest: HashMap<String, Vec<usize>>,
    /// Finds the positions of the nodes whose wild `rest` matches somewhere in a path.
    wild: GlobIndex,
}

impl NodeIndex {
    pub fn new(nodes: Vec<Node>) -> Self {
        let mut by_rest = HashMap::<String, Vec<usize>>::default();
        let mut wild = Vec::new();
        for (position, node) in nodes.iter().enumerate() {
            if node.is_wild {
                wild.push((format!("*{}*", node.rest), position));
            } else {
                by_rest.entry(node.rest.clone()).or_default().push(position);
            }
        }
        Self {
            nodes,
            by_rest,
            wild: GlobIndex::new(wild),
        }
    }

    /// Adds the entries that cover the test to `found`. It may add an entry more than once.
    pub fn add_matches(&self, test: &Spellings<'_>, found: &mut Vec<usize>) {
        if self.nodes.is_empty() {
            return;
        }
        let bare_path = path_without_parameters(test);
        let path = bare_path.clone() + &test.variant().replace("::", ".");

        let mut wild_candidates = Vec::new();
        self.wild.add_matches(&path, &mut wild_candidates);
        wild_candidates.sort_unstable();
        wild_candidates.dedup();

        for subpath in subpaths(&bare_path, path.len()) {
            let folder = path[..subpath.start].trim_end_matches('.');
            let rest = &path[subpath];

            let exact = self.by_rest.get(rest).into_iter().flatten();
            let wild = wild_candidates
                .iter()
                .filter(|&&position| WildMatch::new(&self.nodes[position].rest).matches(rest));
            for &position in exact.chain(wild) {
                let node = &self.nodes[position];
                if may_be_one_folder(&node.folder, folder) {
                    found.push(node.entry);
                }
            }
        }
    }
}

/// Writes a node id, or any part of one, with dots for its separators.
pub fn dotted(id: &str) -> String {
    let id = id
        .replace(".py::", ".")
        .replace("::", ".")
        .replace('/', ".");
    match id.strip_suffix(".py") {
        Some(module) => format!("{module}."),
        None => id,
    }
}

/// Returns `module.Class.name[parameters]`, in the form of [`dotted`].
pub fn dotted_id(test: &Spellings<'_>) -> String {
    dotted(&(path_without_parameters(test) + test.variant()))
}

/// Returns `module.Class.name`.
fn path_without_parameters(test: &Spellings<'_>) -> String {
    let parts = [test.module, &test.test.group.class, test.without_variant];
    let path = parts.into_iter().filter(|part| !part.is_empty()).join(".");
    path.replace("::", ".")
}

/// Returns every range of whole segments.
///
/// `full_length` is the path's length with its parameters. A range that includes the name comes
/// both with and without them.
fn subpaths(bare_path: &str, full_length: usize) -> impl Iterator<Item = Range<usize>> {
    let dots = bare_path
        .match_indices('.')
        .map(|(position, _)| position)
        .take(MAX_SEGMENTS);
    let has_parameters = full_length > bare_path.len();
    let end_of_parameters = has_parameters.then_some(full_length);

    let starts = iter::once(0).chain(dots.clone().map(|dot| dot + 1));
    let ends = dots.chain([bare_path.len()]).chain(end_of_parameters);
    starts
        .cartesian_product(ends)
        .filter(|(start, end)| start < end)
        .map(|(start, end)| start..end)
}

/// Returns true if a list's folder and a run's folder may be the same one.
///
/// The two may start their paths at different depths, so it is enough that one ends with the other.
pub fn may_be_one_folder(listed: &str, run: &str) -> bool {
    if listed.is_empty() || run.is_empty() || listed == run {
        return true;
    }
    endings(run).any(|ending| WildMatch::new(listed).matches(ending))
        || endings(listed).any(|ending| WildMatch::new(ending).matches(run))
}

/// Returns `a.b.c`, `b.c` and `c` for `a.b.c`.
pub fn endings(dotted: &str) -> impl Iterator<Item = &str> {
    let endings = iter::successors(Some(dotted), |path| {
        let (_first, rest) = path.split_once('.')?;
        Some(rest)
    });
    endings.take(MAX_SEGMENTS)
}
