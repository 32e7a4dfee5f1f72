//! Thousands of globs matched at once.
//!
//! One automaton over so many `*Word*` patterns outgrows its cache. So each glob is indexed by the rarest four
//! bytes that it requires, and is tried only on texts that hold them. A rule's few globs are up to six times faster
//! as one automaton, which is why [`crate::parity::Globs`] does not use this.

use foldhash::HashMap;
use wildmatch::WildMatch;

type Gram = [u8; 4];

#[derive(Debug, Default)]
pub struct GlobIndex {
    /// Each with its longest piece of text, which is far quicker to look for, and the number to report for it.
    globs: Vec<(WildMatch, String, usize)>,
    by_gram: HashMap<Gram, Vec<usize>>,
    without_gram: Vec<usize>,
}

impl GlobIndex {
    pub fn new(globs: Vec<(String, usize)>) -> Self {
        let mut uses = HashMap::<Gram, usize>::default();
        for gram in globs.iter().flat_map(|(glob, _)| required_grams(glob)) {
            *uses.entry(gram).or_default() += 1;
        }
        let mut patterns = Self::default();
        for (position, (glob, _)) in globs.iter().enumerate() {
            match required_grams(glob).min_by_key(|gram| uses.get(gram)) {
                Some(gram) => patterns.by_gram.entry(gram).or_default().push(position),
                None => patterns.without_gram.push(position),
            }
        }
        let longest = |glob: &str| {
            glob.split(['*', '?'])
                .max_by_key(|piece| piece.len())
                .unwrap_or_default()
                .to_owned()
        };
        let globs = globs
            .iter()
            .map(|(glob, number)| (WildMatch::new(glob), longest(glob), *number));
        Self {
            globs: globs.collect(),
            ..patterns
        }
    }

    pub fn is_empty(&self) -> bool {
        self.globs.is_empty()
    }

    /// May add a number more than once.
    pub fn add_matches(&self, text: &str, found: &mut Vec<usize>) {
        if self.is_empty() {
            return;
        }
        let candidates = grams(text)
            .filter_map(|gram| self.by_gram.get(&gram))
            .flatten()
            .chain(&self.without_gram);
        let globs = candidates.map(|&position| &self.globs[position]);
        let matching = globs.filter(|(glob, piece, _)| text.contains(piece) && glob.matches(text));
        found.extend(matching.map(|(.., number)| *number));
    }
}

fn grams(text: &str) -> impl Iterator<Item = Gram> {
    text.as_bytes().array_windows().copied()
}

fn required_grams(glob: &str) -> impl Iterator<Item = Gram> {
    glob.split(['*', '?']).flat_map(grams)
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
