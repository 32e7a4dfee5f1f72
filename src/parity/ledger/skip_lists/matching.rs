//! Matches a test against a skip list's entries.

use std::borrow::Cow;

use foldhash::HashMap;
use itertools::Itertools;

use super::expressions::{LazyRegex, wider_glob};
use super::glob_index::GlobIndex;
use super::node_ids::{Node, Nodes, endings, may_be_one_folder};
use super::{SkipEntry, SkipMatcher};
use crate::parity::glob::is_wild;
use crate::parity::ingest::parameters::is_dtype;
use crate::parity::ingest::python_names::without_dist_suffix;
use crate::parity::{RenamedCatalog, RenamedId, Test};

const DEVICES: &[&str] = &[
    "cpu", "cuda", "hpu", "lazy", "meta", "mps", "mtia", "xla", "xpu",
];

#[derive(Debug, Default)]
pub struct SkipIndex {
    matchers: Vec<SkipMatcher>,
    /// Entries without wildcards, under a word that each of their tests has among its [`Spellings`].
    by_word: HashMap<String, Vec<usize>>,
    names: GlobIndex,
    filters: GlobIndex,
    suites: GlobIndex,
    nodes: Nodes,
    /// In lower case.
    keywords: GlobIndex,
    /// A wider glob for each regular expression.
    expressions: GlobIndex,
    /// For each entry.
    compiled: Vec<LazyRegex>,
}

impl SkipIndex {
    pub fn new(entries: &[SkipEntry]) -> Self {
        let mut by_word = HashMap::<String, Vec<usize>>::default();
        let mut names = Vec::new();
        let mut filters = Vec::new();
        let mut suites = Vec::new();
        let mut nodes = Vec::new();
        let mut keywords = Vec::new();
        let mut expressions = Vec::new();
        for (position, entry) in entries.iter().enumerate() {
            let mut index = |word: &str| by_word.entry(word.to_owned()).or_default().push(position);
            let test = without_disabled(&entry.test);
            match &entry.matcher {
                SkipMatcher::Filter if is_wild(&test) => filters.push((test, position)),
                SkipMatcher::Name if is_wild(&test) => names.push((test, position)),
                SkipMatcher::Name | SkipMatcher::Filter => index(&test),
                SkipMatcher::Pytorch { name, .. } | SkipMatcher::Literal { name, .. } => {
                    index(name)
                }
                SkipMatcher::Exact { name, .. } => index(before_address(name)),
                SkipMatcher::Glob { glob } => names.push((glob.clone(), position)),
                SkipMatcher::Suites { globs } => {
                    suites.extend(globs.iter().map(|glob| (glob.clone(), position)))
                }
                SkipMatcher::Node { folder, rest }
                | SkipMatcher::Id { folder, rest }
                | SkipMatcher::Parameters { folder, rest, .. } => {
                    let is_wild =
                        matches!(entry.matcher, SkipMatcher::Node { .. }) && is_wild(rest);
                    nodes.push(Node {
                        folder: folder.clone(),
                        rest: rest.clone(),
                        is_wild,
                        number: position,
                    });
                }
                SkipMatcher::Keyword { word, .. } => {
                    keywords.push((format!("*{}*", word.to_lowercase()), position))
                }
                SkipMatcher::Regex { expression } => {
                    expressions.push((wider_glob(expression), position))
                }
            }
        }
        Self {
            matchers: entries.iter().map(|entry| entry.matcher.clone()).collect(),
            by_word,
            names: GlobIndex::new(names),
            filters: GlobIndex::new(filters),
            suites: GlobIndex::new(suites),
            nodes: Nodes::new(nodes),
            keywords: GlobIndex::new(keywords),
            expressions: GlobIndex::new(expressions),
            compiled: entries.iter().map(|_| LazyRegex::default()).collect(),
        }
    }

    /// As [`Self::matching`], for any of the test's names: lists spell tests as their runners do, whatever renames say.
    pub fn matching_any_name(&self, catalog: &RenamedCatalog, test: RenamedId) -> Vec<usize> {
        catalog
            .spellings(test)
            .flat_map(|test| self.matching(test))
            .sorted_unstable()
            .dedup()
            .collect()
    }

    /// Positions in the entries that were given, ascending, whatever their platforms.
    pub fn matching(&self, test: Test<'_>) -> Vec<usize> {
        let mut found = Vec::new();
        if self.matchers.is_empty() {
            return found;
        }
        let spellings = Spellings::of(test);
        for word in spellings.words() {
            let indexed = self.by_word.get(word).into_iter().flatten();
            found.extend(
                indexed.filter(|&&position| spellings.match_entry(&self.matchers[position], word)),
            );
        }
        self.filters.add_matches(&spellings.qualified, &mut found);
        let names = spellings.names();
        for (_, name) in names
            .iter()
            .enumerate()
            .filter(|(at, name)| !names[..*at].contains(name))
        {
            self.names.add_matches(name, &mut found);
        }
        self.suites.add_matches(&test.group.suite, &mut found);
        let path = [
            spellings.module,
            &test.group.class,
            spellings.without_variant,
        ];
        self.nodes
            .add_matches(path, spellings.variant(), &mut found);
        if !self.keywords.is_empty() {
            self.keywords.add_matches(&spellings.keywords(), &mut found);
        }
        self.expressions
            .add_matches(&spellings.qualified, &mut found);
        found.sort_unstable();
        found.dedup();
        found.retain(|&position| self.confirms(position, &spellings));
        found
    }

    /// The indexes find more tests than some kinds of entry cover.
    fn confirms(&self, position: usize, spellings: &Spellings<'_>) -> bool {
        let name = spellings.test.name;
        let is_found = |expression, text| self.compiled[position].is_match(expression, text);
        match &self.matchers[position] {
            SkipMatcher::Id { rest, .. } => rest.ends_with(&name.replace("::", ".")),
            SkipMatcher::Parameters {
                rest, expression, ..
            } => {
                let parameters = spellings
                    .variant()
                    .strip_prefix('[')
                    .and_then(|inner| inner.strip_suffix(']'));
                rest.ends_with(spellings.without_variant)
                    && is_found(expression, parameters.unwrap_or_default())
            }
            SkipMatcher::Keyword {
                module,
                other_modules,
                ..
            } => {
                let is_in =
                    |module: &String| endings(spellings.module).any(|ending| ending == module);
                is_in(module) && !other_modules.iter().any(is_in)
            }
            SkipMatcher::Regex { expression } => {
                is_found(expression, name) || is_found(expression, &spellings.qualified)
            }
            _ => true,
        }
    }
}

/// The ways in which lists spell one test.
struct Spellings<'a> {
    test: Test<'a>,
    /// `Class.Name`. CTest has no classes, and holds both in the name.
    qualified: Cow<'a, str>,
    /// The suite without PyTorch's `_dist-*` suffix.
    module: &'a str,
    without_variant: &'a str,
    without_device: &'a str,
}

impl<'a> Spellings<'a> {
    fn of(test: Test<'a>) -> Self {
        let qualified = match test.group.class.as_str() {
            "" => Cow::Borrowed(without_parameter_comment(test.name)),
            class => Cow::Owned([class, test.name].join(".")),
        };
        let suite = test.group.suite.as_str();
        Self {
            test,
            qualified,
            module: without_dist_suffix(suite),
            without_variant: without_variant(test.name),
            without_device: without_device(test.name).unwrap_or(test.name),
        }
    }

    fn variant(&self) -> &'a str {
        &self.test.name[self.without_variant.len()..]
    }

    /// With and without the class, and with and without the variant.
    fn names(&self) -> [&str; 4] {
        let qualified_without_variant = self
            .qualified
            .strip_suffix(self.variant())
            .unwrap_or(&self.qualified);
        [
            self.test.name,
            self.without_variant,
            &self.qualified,
            qualified_without_variant,
        ]
    }

    /// What pytest's `-k` looks at, a line each.
    fn keywords(&self) -> String {
        format!(
            "{}.py\n{}\n{}",
            last_segment(self.module),
            self.test.group.class,
            self.test.name
        )
        .to_lowercase()
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        let name = self.test.name;
        let others = self
            .names()
            .into_iter()
            .chain([self.without_device, before_address(name)]);
        others.filter(move |word| *word != name).chain([name])
    }

    /// True if an entry that is indexed under `word` names the test.
    fn match_entry(&self, matcher: &SkipMatcher, word: &str) -> bool {
        let Test {
            group,
            name: own_name,
        } = self.test;
        match matcher {
            SkipMatcher::Name => self.names().contains(&word),
            SkipMatcher::Filter => word == self.qualified,
            SkipMatcher::Pytorch { class, name } => {
                last_segment(&group.class).starts_with(class)
                    && [own_name, self.without_device].contains(&&**name)
            }
            SkipMatcher::Exact { suite, class, name } => {
                group.suite == *suite
                    && group.class == *class
                    && before_address(own_name) == before_address(name)
            }
            SkipMatcher::Literal { module, .. } if module.is_empty() => {
                word == own_name || word == self.qualified
            }
            SkipMatcher::Literal { module, .. } => {
                word == own_name && may_be_one_folder(module, self.module)
            }
            _ => false,
        }
    }
}

/// Test discovery keeps googletest's comment on a parameter in the name.
fn without_parameter_comment(name: &str) -> &str {
    let is_comment = |text: &str| text.starts_with(" GetParam()") || text.starts_with(" TypeParam");
    name.split_once('#')
        .filter(|(_, rest)| is_comment(rest))
        .map_or(name, |(start, _)| start.trim_end())
}

fn last_segment(dotted: &str) -> &str {
    dotted.rsplit('.').next().unwrap_or(dotted)
}

/// Without Catch2's ` - <type>` or pytest's `[parameters]`.
fn without_variant(name: &str) -> &str {
    let end = name
        .bytes()
        .enumerate()
        .position(|(at, byte)| byte == b'[' || (byte == b' ' && name[at..].starts_with(" - ")));
    &name[..end.unwrap_or(name.len())]
}

/// Results are stored without googletest's prefix.
fn without_disabled(pattern: &str) -> String {
    let pattern = pattern
        .strip_prefix("DISABLED_")
        .filter(|rest| *rest != "*")
        .unwrap_or(pattern);
    // `DISABLED_*` means any disabled test, and without the prefix it would match every test.
    if pattern.contains("DISABLED_*") {
        return pattern.to_owned();
    }
    pattern
        .replace(".DISABLED_", ".")
        .replace("/DISABLED_", "/")
}

/// The ROCm sheets cut a name at its first memory address.
fn before_address(name: &str) -> &str {
    if name.contains(' ') {
        name.split("at 0x").next().unwrap_or(name).trim_end()
    } else {
        name
    }
}

/// `test_add` of `test_add_cuda_float32`.
fn without_device(name: &str) -> Option<&str> {
    let (mut rest, mut last) = name.rsplit_once('_')?;
    while is_dtype(last) {
        (rest, last) = rest.rsplit_once('_')?;
    }
    DEVICES.contains(&last).then_some(rest)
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

    /// Tests are written `suite|class|name`.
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
