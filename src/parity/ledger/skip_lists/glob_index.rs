//! Matches a text against thousands of globs at once.
//!
//! One automaton over so many `*Word*` patterns outgrows its cache. So each glob is indexed by the
//! rarest four bytes that it requires, and is tried only on texts that hold them.
//!
//! A rule's few globs are up to six times faster as one automaton, which is why
//! [`crate::parity::Globs`] does not use this.

use foldhash::HashMap;
use wildmatch::WildMatch;

const WILDCARDS: [char; 2] = ['*', '?'];

/// Four consecutive bytes of a text.
type Gram = [u8; 4];

#[derive(Debug, Default)]
pub struct GlobIndex {
    globs: Vec<IndexedGlob>,
    /// The positions in `globs` of those whose rarest gram this is.
    by_gram: HashMap<Gram, Vec<usize>>,
    /// The positions of the globs that are too short to have a gram, and so are always tried.
    without_gram: Vec<usize>,
}

#[derive(Debug)]
struct IndexedGlob {
    matcher: WildMatch,
    /// The longest text between wildcards. Searching for it is far quicker than matching.
    longest_literal: String,
    id: usize,
}

impl IndexedGlob {
    fn new(glob: &str, id: usize) -> Self {
        let longest_literal = glob.split(WILDCARDS).max_by_key(|literal| literal.len());
        Self {
            matcher: WildMatch::new(glob),
            longest_literal: longest_literal.unwrap_or_default().to_owned(),
            id,
        }
    }

    fn matches(&self, text: &str) -> bool {
        text.contains(&self.longest_literal) && self.matcher.matches(text)
    }
}

impl GlobIndex {
    /// Indexes the globs. Each comes with the id to report when it matches.
    pub fn new(globs: Vec<(String, usize)>) -> Self {
        let mut gram_counts = HashMap::<Gram, usize>::default();
        for gram in globs.iter().flat_map(|(glob, _)| required_grams(glob)) {
            *gram_counts.entry(gram).or_default() += 1;
        }

        let mut index = Self::default();
        for (position, (glob, id)) in globs.iter().enumerate() {
            let rarest = required_grams(glob).min_by_key(|gram| gram_counts.get(gram));
            match rarest {
                Some(gram) => index.by_gram.entry(gram).or_default().push(position),
                None => index.without_gram.push(position),
            }
            index.globs.push(IndexedGlob::new(glob, *id));
        }
        index
    }

    pub fn is_empty(&self) -> bool {
        self.globs.is_empty()
    }

    /// Adds the ids of the globs that match the text to `found`. It may add an id more than once.
    pub fn add_matches(&self, text: &str, found: &mut Vec<usize>) {
        if self.is_empty() {
            return;
        }
        let candidates = grams(text)
            .filter_map(|gram| self.by_gram.get(&gram))
            .flatten()
            .chain(&self.without_gram);
        for &position in candidates {
            let glob = &self.globs[position];
            if glob.matches(text) {
                found.push(glob.id);
            }
        }
    }
}

fn grams(text: &str) -> impl Iterator<Item = Gram> {
    text.as_bytes().array_windows().copied()
}

/// Returns the grams that every text matching the glob must hold.
fn required_grams(glob: &str) -> impl Iterator<Item = Gram> {
    glob.split(WILDCARDS).flat_map(grams)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parity::Globs;

    proptest::proptest! {
        #[test]
        fn patterns_agree_with_the_rules_globs(glob in "[aaaé*?]{0,8}", text in "[aaaaé]{0,9}") {
            let mut found = Vec::new();
            GlobIndex::new(vec![(glob.clone(), 0)]).add_matches(&text, &mut found);
            assert_eq!(!found.is_empty(), Globs::new(vec![glob]).unwrap().matches(&text));
        }
    }
}
