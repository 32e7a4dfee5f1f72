//! Finds the pytest node ids that cover a test.
//!
//! Results do not say reliably where a module ends and a class starts, so both sides are one dotted path.

use std::ops::Range;

use foldhash::HashMap;
use itertools::Itertools;
use wildmatch::WildMatch;

use super::glob_index::GlobIndex;

/// Each pair of a path's segments is tried.
const MOST_SEGMENTS: usize = 32;

/// The fields of [`SkipMatcher::Node`], with the number to report for it.
#[derive(Debug)]
pub struct Node {
    pub folder: String,
    pub rest: String,
    pub is_wild: bool,
    pub number: usize,
}

#[derive(Debug, Default)]
pub struct Nodes {
    nodes: Vec<Node>,
    by_rest: HashMap<String, Vec<usize>>,
    /// Each wild `rest`, anywhere in a path.
    wild: GlobIndex,
}

impl Nodes {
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

    /// `parts` are a test's module, class and bare name. May add a number more than once.
    pub fn add_matches(&self, parts: [&str; 3], parameters: &str, found: &mut Vec<usize>) {
        if self.nodes.is_empty() {
            return;
        }
        let bare = parts
            .into_iter()
            .filter(|part| !part.is_empty())
            .join(".")
            .replace("::", ".");
        let path = bare.clone() + &parameters.replace("::", ".");
        let mut wild = Vec::new();
        self.wild.add_matches(&path, &mut wild);
        wild.sort_unstable();
        wild.dedup();
        for subpath in subpaths(&bare, path.len()) {
            let folder = path[..subpath.start].trim_end_matches('.');
            let rest = &path[subpath];
            let wild = wild
                .iter()
                .filter(|&&position| WildMatch::new(&self.nodes[position].rest).matches(rest));
            let nodes = self
                .by_rest
                .get(rest)
                .into_iter()
                .flatten()
                .chain(wild)
                .map(|&position| &self.nodes[position]);
            found.extend(
                nodes
                    .filter(|node| may_be_one_folder(&node.folder, folder))
                    .map(|node| node.number),
            );
        }
    }
}

/// Every range of whole segments. A range that includes the name comes both with and without the parameters.
fn subpaths(bare: &str, full_length: usize) -> impl Iterator<Item = Range<usize>> {
    let dots = || {
        bare.match_indices('.')
            .map(|(at, _)| at)
            .take(MOST_SEGMENTS)
    };
    let ends = move || {
        dots()
            .chain([bare.len()])
            .chain((full_length > bare.len()).then_some(full_length))
    };
    let starts = [0].into_iter().chain(dots().map(|dot| dot + 1));
    starts.flat_map(move |start| {
        ends()
            .filter(move |end| *end > start)
            .map(move |end| start..end)
    })
}

/// The list and the run may start their paths in different folders.
pub fn may_be_one_folder(listed: &str, run: &str) -> bool {
    listed.is_empty()
        || listed == run
        || run.is_empty()
        || endings(run).any(|ending| WildMatch::new(listed).matches(ending))
        || endings(listed).any(|ending| WildMatch::new(ending).matches(run))
}

pub fn endings(dotted: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(dotted), |rest| Some(rest.split_once('.')?.1)).take(MOST_SEGMENTS)
}
