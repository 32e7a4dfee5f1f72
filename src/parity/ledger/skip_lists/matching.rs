//! Matches a test against a skip list's entries.

use foldhash::HashMap;
use itertools::Itertools;

use super::expressions::{LazyRegex, wider_glob};
use super::glob_index::GlobIndex;
use super::node_ids::{Node, NodeIndex, dotted, dotted_id, endings};
use super::spellings::{Spellings, before_address};
use super::{SkipEntry, SkipMatcher};
use crate::parity::glob::is_wild;
use crate::parity::{RenamedCatalog, RenamedId, Test};

/// A list's entries, indexed so that a test is compared with only a few of them.
///
/// An entry is referred to by its position in the list.
#[derive(Debug, Default)]
pub struct SkipIndex {
    /// Each entry's matcher.
    matchers: Vec<SkipMatcher>,
    /// Each entry's regular expression, if it has one and it has been needed.
    regexes: Vec<LazyRegex>,
    /// The entries without wildcards, each under one of its tests' [`Spellings::lookup_keys`].
    by_key: HashMap<String, Vec<usize>>,
    names: GlobIndex,
    filters: GlobIndex,
    suites: GlobIndex,
    nodes: NodeIndex,
    /// The words of pytest's `-k`, in lower case.
    keywords: GlobIndex,
    /// For each regular expression, a glob that matches at least the same tests.
    expressions: GlobIndex,
    /// The parts of node ids, as dotted paths.
    substrings: GlobIndex,
}

/// The entries, sorted by the index that will hold them. The fields are those of [`SkipIndex`].
#[derive(Default)]
struct IndexBuilder {
    by_key: HashMap<String, Vec<usize>>,
    names: Vec<(String, usize)>,
    filters: Vec<(String, usize)>,
    suites: Vec<(String, usize)>,
    nodes: Vec<Node>,
    keywords: Vec<(String, usize)>,
    expressions: Vec<(String, usize)>,
    substrings: Vec<(String, usize)>,
}

impl IndexBuilder {
    fn add(&mut self, position: usize, entry: &SkipEntry) {
        let test = without_disabled_prefix(&entry.test);
        match &entry.matcher {
            SkipMatcher::Filter if is_wild(&test) => self.filters.push((test, position)),
            SkipMatcher::Name if is_wild(&test) => self.names.push((test, position)),
            SkipMatcher::Name | SkipMatcher::Filter => self.add_key(&test, position),
            SkipMatcher::Pytorch { name, .. } | SkipMatcher::Literal { name, .. } => {
                self.add_key(name, position);
            }
            SkipMatcher::Exact { name, .. } => self.add_key(before_address(name), position),
            SkipMatcher::Glob { glob } => self.names.push((glob.clone(), position)),
            SkipMatcher::Suites { globs } => {
                for glob in globs {
                    self.suites.push((glob.clone(), position));
                }
            }
            SkipMatcher::Node { folder, rest }
            | SkipMatcher::Id { folder, rest }
            | SkipMatcher::Parameters { folder, rest, .. } => {
                let allows_globs = matches!(entry.matcher, SkipMatcher::Node { .. });
                self.nodes.push(Node {
                    folder: folder.clone(),
                    rest: rest.clone(),
                    is_wild: allows_globs && is_wild(rest),
                    entry: position,
                });
            }
            SkipMatcher::Keyword { word, .. } => {
                let glob = format!("*{}*", word.to_lowercase());
                self.keywords.push((glob, position));
            }
            SkipMatcher::Regex { expression } => {
                self.expressions.push((wider_glob(expression), position));
            }
            SkipMatcher::Substring => {
                let glob = format!("*{}*", dotted(&entry.test));
                self.substrings.push((glob, position));
            }
        }
    }

    fn add_key(&mut self, key: &str, position: usize) {
        self.by_key
            .entry(key.to_owned())
            .or_default()
            .push(position);
    }
}

impl SkipIndex {
    pub fn new(entries: &[SkipEntry]) -> Self {
        let mut builder = IndexBuilder::default();
        for (position, entry) in entries.iter().enumerate() {
            builder.add(position, entry);
        }
        Self {
            matchers: entries.iter().map(|entry| entry.matcher.clone()).collect(),
            regexes: entries.iter().map(|_| LazyRegex::default()).collect(),
            by_key: builder.by_key,
            names: GlobIndex::new(builder.names),
            filters: GlobIndex::new(builder.filters),
            suites: GlobIndex::new(builder.suites),
            nodes: NodeIndex::new(builder.nodes),
            keywords: GlobIndex::new(builder.keywords),
            expressions: GlobIndex::new(builder.expressions),
            substrings: GlobIndex::new(builder.substrings),
        }
    }

    /// Returns every test of the catalog with each entry that matches it.
    pub fn all_matches(&self, catalog: &RenamedCatalog) -> Vec<(RenamedId, usize)> {
        let mut matches = Vec::new();
        for test in catalog.names.ids() {
            for entry in self.matching_any_name(catalog, test) {
                matches.push((test, entry));
            }
        }
        matches
    }

    /// Returns the entries that match the test under any of its names, in the list's order.
    ///
    /// Lists spell tests as their runners do, so the names from before any renames count too.
    pub fn matching_any_name(&self, catalog: &RenamedCatalog, test: RenamedId) -> Vec<usize> {
        catalog
            .spellings(test)
            .flat_map(|test| self.matching(test))
            .sorted_unstable()
            .dedup()
            .collect()
    }

    /// Returns the entries that match the test, whatever their platforms, in the list's order.
    pub fn matching(&self, test: Test<'_>) -> Vec<usize> {
        if self.matchers.is_empty() {
            return Vec::new();
        }
        let spellings = Spellings::of(test);
        let mut found = self.candidates(&spellings);
        found.sort_unstable();
        found.dedup();
        found.retain(|&position| self.confirms(position, &spellings));
        found
    }

    /// Returns the entries that the indexes find for a test, in no order and with repeats.
    fn candidates(&self, spellings: &Spellings<'_>) -> Vec<usize> {
        let mut found = Vec::new();
        for key in spellings.lookup_keys() {
            let Some(positions) = self.by_key.get(key) else {
                continue;
            };
            for &position in positions {
                if spellings.is_named_by(&self.matchers[position], key) {
                    found.push(position);
                }
            }
        }

        let names = spellings.names();
        for (index, name) in names.iter().enumerate() {
            let is_repeat = names[..index].contains(name);
            if !is_repeat {
                self.names.add_matches(name, &mut found);
            }
        }

        self.filters.add_matches(&spellings.qualified, &mut found);
        self.suites
            .add_matches(&spellings.test.group.suite, &mut found);
        self.nodes.add_matches(spellings, &mut found);
        self.expressions
            .add_matches(&spellings.qualified, &mut found);
        // Building these texts allocates, so it is done only for lists that need them.
        if !self.keywords.is_empty() {
            self.keywords.add_matches(&spellings.keywords(), &mut found);
        }
        if !self.substrings.is_empty() {
            self.substrings
                .add_matches(&dotted_id(spellings), &mut found);
        }
        found
    }

    /// Checks a candidate, since the indexes find more tests than some kinds of entry cover.
    fn confirms(&self, position: usize, spellings: &Spellings<'_>) -> bool {
        let name = spellings.test.name;
        let regex = &self.regexes[position];
        match &self.matchers[position] {
            SkipMatcher::Id { rest, .. } => rest.ends_with(&name.replace("::", ".")),
            SkipMatcher::Parameters {
                rest, expression, ..
            } => {
                rest.ends_with(spellings.without_variant)
                    && regex.is_match(expression, spellings.parameters())
            }
            SkipMatcher::Keyword {
                module,
                other_modules,
                ..
            } => {
                is_in_module(spellings, module)
                    && !other_modules
                        .iter()
                        .any(|other| is_in_module(spellings, other))
            }
            SkipMatcher::Regex { expression } => {
                regex.is_match(expression, name) || regex.is_match(expression, &spellings.qualified)
            }
            _ => true,
        }
    }
}

/// Returns true if the dotted path of the test's module ends with `module`.
fn is_in_module(spellings: &Spellings<'_>, module: &str) -> bool {
    endings(spellings.module).any(|ending| ending == module)
}

/// Removes googletest's `DISABLED_` from a pattern, because results are stored without it.
fn without_disabled_prefix(pattern: &str) -> String {
    let pattern = match pattern.strip_prefix("DISABLED_") {
        Some(rest) if rest != "*" => rest,
        _ => pattern,
    };
    // `DISABLED_*` means any disabled test, and without the prefix it would match every test.
    if pattern.contains("DISABLED_*") {
        return pattern.to_owned();
    }
    pattern
        .replace(".DISABLED_", ".")
        .replace("/DISABLED_", "/")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parity::Group;
    use crate::parity::ledger::skip_lists::Listing;

    fn entry(test: &str, matcher: SkipMatcher) -> SkipEntry {
        SkipEntry {
            listing: Listing {
                test: test.into(),
                ..Listing::default()
            },
            matcher,
        }
    }

    /// Asserts that an entry matches `covered` and not `others`. Tests are written
    /// `suite|class|name`.
    fn check(test: &str, matcher: SkipMatcher, covered: &[&str], others: &[&str]) {
        let index = SkipIndex::new(&[entry(test, matcher)]);
        for candidate in covered.iter().chain(others) {
            let [suite, class, name] = candidate.split('|').collect::<Vec<_>>()[..] else {
                panic!("{candidate}")
            };
            let group = Group {
                config: "default".into(),
                suite: suite.into(),
                class: class.into(),
            };
            let found = index.matching(Test {
                group: &group,
                name,
            });
            assert_eq!(
                found == [0],
                covered.contains(candidate),
                "{test} against {candidate}"
            );
        }
    }

    #[test]
    fn a_name_covers_its_types_and_parameters() {
        let covered = [
            "||Unit_a",
            "||Unit_a - pair<int, char>",
            "bin|Fixture|Unit_a - int",
            "m|T|Unit_a[1 - 2]",
        ];
        check(
            "Unit_a",
            SkipMatcher::Name,
            &covered,
            &["||Unit_ab", "||Unit_a_b - int", "|Unit_a|b", "Unit_a||b"],
        );
        check(
            "Unit_a - int",
            SkipMatcher::Name,
            &["||Unit_a - int"],
            &["||Unit_a - int2", "||Unit_a"],
        );
        check(
            "Unit_*_b",
            SkipMatcher::Name,
            &["||Unit_a_b", "bin|F|Unit_a_b", "||Unit_a_b - int"],
            &["||Unit_a_bc"],
        );
        check(
            "Sort.DISABLED_Big",
            SkipMatcher::Name,
            &["|Sort|Big", "||Sort.Big"],
            &["|Scan|Big"],
        );
    }

    #[test]
    fn a_filter_is_matched_with_class_and_name() {
        check(
            "*/Sort/*",
            SkipMatcher::Filter,
            &["|All/Sort/0|Big", "||All/Sort/0.Big"],
            &["|Sort|Big"],
        );
        check(
            "Get*",
            SkipMatcher::Filter,
            &["|GetTest|A"],
            &["|Tuple|GetFirst"],
        );
        check(
            "A/B.c/0",
            SkipMatcher::Filter,
            &["|A/B|c/0", "||A/B.c/0  # GetParam() = 4"],
            &["|A/B|c/01"],
        );
    }

    #[test]
    fn pytorch_takes_a_class_prefix_and_drops_device_and_dtypes() {
        let matcher = SkipMatcher::Pytorch {
            class: "TestOps".into(),
            name: "test_a".into(),
        };
        let covered = [
            "m|TestOps|test_a",
            "m|TestOpsCUDA|test_a_cuda",
            "m|TestOpsXPU|test_a_xpu_int8_float8_e4m3fn",
        ];
        check(
            "",
            matcher,
            &covered,
            &[
                "m|TestNN|test_a",
                "m|TestOps|test_a_b_cuda",
                "m|TestOps|test_a_float32",
            ],
        );
    }

    #[test]
    fn a_sheets_row_is_exact_up_to_an_address() {
        let matcher = SkipMatcher::Exact {
            suite: "m".into(),
            class: "T".into(),
            name: "t_<function f".into(),
        };
        check(
            "",
            matcher,
            &["m|T|t_<function f at 0x…>"],
            &["n|T|t_<function f", "m|TCUDA|t_<function f"],
        );
    }

    #[test]
    fn thousands_of_patterns_each_find_their_own_tests() {
        let entry = |number| entry(&format!("*Suite{number}x*.Case*"), SkipMatcher::Name);
        let index = SkipIndex::new(&(0..3000).map(entry).collect::<Vec<_>>());
        for number in 0..6000 {
            let group = Group {
                config: String::new(),
                suite: String::new(),
                class: format!("All/Suite{number}x/3"),
            };
            let want = Vec::from_iter((number < 3000).then_some(number));
            assert_eq!(
                index.matching(Test {
                    group: &group,
                    name: "CaseOfLargeInput"
                }),
                want
            );
        }
    }
}
