//! A test's tags: those that `[[tag]]` rules give it, and those that every test has.

use std::borrow::Cow;
use std::cmp::Reverse;

use itertools::Itertools;
use regex::Regex;

use super::words::{Vocabulary, Words};
use super::{Field, Rules, Selector, dtypes};
use crate::parity::ingest::parameters::name_stem;
use crate::parity::{Group, Test};

pub const DTYPE: &str = "dtype";
pub const FUNCTION: &str = "function";
pub const OWNER: &str = "owner";
pub const CATEGORY: &str = "category";
const BUILT_IN: [&str; 5] = [FUNCTION, DTYPE, "class", "suite", "config"];
/// The keys of a query that are no tags.
pub const RESULT_KEYS: [&str; 16] = [
    "status", "message", "cause", "reason", "ticket", "group", "is", "age", "gap", "only",
    "passed", "failed", "error", "skipped", "xfailed", "missed",
];

#[derive(Clone, Debug)]
pub struct TagRule {
    pub line: usize,
    pub key: String,
    pub selector: Selector,
    pub field: Field,
    pub source: TagSource,
}

#[derive(Clone, Debug)]
pub enum TagSource {
    Fixed(String),
    /// A pattern, and the text that its groups fill.
    Captured(Regex, String),
    /// With the letters that must be all that stands before a value.
    Listed(Vec<String>, Vocabulary, Option<Vec<u8>>),
}

impl TagRule {
    /// The test's group must match the selector.
    fn value<'a>(&'a self, test: Test<'_>, words: &mut Words) -> Option<Cow<'a, str>> {
        let text = self
            .selector
            .matches_name(test.name)
            .then(|| self.field.of(test))?;
        match &self.source {
            TagSource::Fixed(value) => Some(value.into()),
            TagSource::Captured(from, template) => {
                let mut value = String::new();
                from.captures(text)?.expand(template, &mut value);
                (!value.is_empty()).then(|| value.into())
            }
            TagSource::Listed(values, vocabulary, prefix) => {
                words.read(text);
                let follows = |start| {
                    prefix
                        .as_ref()
                        .is_none_or(|prefix| words.letters()[..start] == **prefix)
                };
                let longest = vocabulary
                    .find(words)
                    .filter(|(_, place)| follows(place.start))
                    .min_by_key(|(at, place)| (Reverse(place.len()), place.start, *at));
                longest.map(|(at, _)| (&values[at]).into())
            }
        }
    }
}

/// For the keys that all the tests of a group share.
pub fn of_group(key: &str) -> Option<fn(&Group) -> &str> {
    match key {
        "config" => Some(|group| &group.config),
        "suite" => Some(Group::area),
        "class" => Some(|group| &group.class),
        _ => None,
    }
}

/// Finds one key's values. It is quickest on tests that come group by group.
pub struct Tagger<'a> {
    key: &'a str,
    rules: Vec<&'a TagRule>,
    /// The last group seen, and the rules that select it.
    group: Option<&'a Group>,
    selecting: Vec<&'a TagRule>,
    words: Words,
}

impl<'a> Tagger<'a> {
    pub fn new(rules: &'a Rules, key: &'a str) -> Self {
        let rules = rules.tags.iter().filter(|rule| rule.key == key).collect();
        Self {
            key,
            rules,
            group: None,
            selecting: Vec::new(),
            words: Words::default(),
        }
    }

    /// The first rule that gives the test a value, and that value.
    pub fn by_rule(&mut self, test: Test<'a>) -> Option<(&'a TagRule, Cow<'a, str>)> {
        if !self
            .group
            .is_some_and(|last| std::ptr::eq(last, test.group))
        {
            self.group = Some(test.group);
            self.selecting.clear();
            self.selecting.extend(
                self.rules
                    .iter()
                    .filter(|rule| rule.selector.matches_group(test.group)),
            );
        }
        self.selecting
            .iter()
            .find_map(|&rule| Some((rule, rule.value(test, &mut self.words)?)))
    }

    /// Only `dtype` can have more than one value.
    pub fn each_value(&mut self, test: Test<'a>, mut take: impl FnMut(Cow<'a, str>)) {
        if let Some((_, value)) = self.by_rule(test) {
            return take(value);
        }
        let own = match self.key {
            FUNCTION => name_stem(test.name),
            DTYPE => {
                // Typed and parameterised classes hold the type in their own name.
                let is_typed = test.group.class.contains(['<', '/', '{']);
                let mut find = |text| {
                    self.words.read(text);
                    dtypes::in_name(&self.words)
                };
                let types = Some(find(test.name)).filter(|types| !types.is_empty() || !is_typed);
                return types
                    .unwrap_or_else(|| find(&test.group.class))
                    .into_iter()
                    .map(Cow::from)
                    .for_each(take);
            }
            key => of_group(key).map_or("", |field| field(test.group)),
        };
        if !own.is_empty() {
            take(own.into());
        }
    }
}

impl Rules {
    /// The keys that rules give, in the order of the file.
    pub fn own_tag_keys(&self) -> impl Iterator<Item = &str> {
        self.tags.iter().map(|rule| rule.key.as_str()).unique()
    }

    /// First the keys that say what a test is about, then the built-in ones, then `owner` and `category`.
    pub fn tag_keys(&self) -> Vec<&str> {
        let (of_ledger, own): (Vec<_>, Vec<_>) = self
            .own_tag_keys()
            .partition(|key| [OWNER, CATEGORY].contains(key));
        own.into_iter()
            .chain(BUILT_IN)
            .chain(of_ledger)
            .unique()
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(rules: &str, key: &str, class: &str, name: &str) -> String {
        let rules = Rules::parse(rules).unwrap();
        let group = Group {
            config: "default".into(),
            suite: "test_linalg".into(),
            class: class.into(),
        };
        let mut values = Vec::new();
        Tagger::new(&rules, key).each_value(
            Test {
                group: &group,
                name,
            },
            |value| values.push(value),
        );
        values.join(" ")
    }

    #[test]
    fn the_longest_listed_value_wins_as_whole_words() {
        let rules = "[[tag]]\nkey = 'op'\nvalues = ['Cast', 'CastLike', 'Log', 'ReduceLogSum', 'Sum', 'DFT', 'Min', 'Max']";
        for (name, op) in [
            ("test_castlike_FLOAT", "CastLike"),
            ("test_cast_like", "CastLike"),
            ("test_reduce_log_sum_axes", "ReduceLogSum"),
            ("RunsDFTTwice", "DFT"),
            ("test_max_of_min", "Max"),
            ("test_broadcast", ""),
            ("test_log10", ""),
        ] {
            assert_eq!(values(rules, "op", "C", name), op, "{name}");
        }
    }

    #[test]
    fn with_a_prefix_only_the_value_after_it_counts() {
        let rules = "[[tag]]\nkey = 'op'\nprefix = 'test_'\nvalues = ['Gemm', 'Transpose', 'Sum', 'Cast', 'CastLike']";
        let names = [
            "test_gemm_transposeA",
            "test_castlike_a",
            "test_sce_sum",
            "gemm",
        ];
        assert_eq!(
            names.map(|name| values(rules, "op", "C", name)),
            ["Gemm", "CastLike", "", ""]
        );
    }

    #[test]
    fn the_first_rule_that_gives_a_key_wins() {
        let rules = "[[tag]]\nkey = 'op'\nvalue = 'elsewhere'\nsuite = 'test_nn'\n\
                     [[tag]]\nkey = 'op'\nfrom = '^test_([a-z]+)_'\n\
                     [[tag]]\nkey = 'op'\nfield = 'class'\nfrom = '^Test(.+)'\nvalue = 'class ${1}'\n\
                     [[tag]]\nkey = 'dtype'\nvalue = 'posit8'\nname = '*posit*'";
        assert_eq!(values(rules, "op", "TestQr", "test_svd_small"), "svd");
        assert_eq!(values(rules, "op", "TestQr", "other"), "class Qr");
        assert_eq!(values(rules, "dtype", "C", "test_posit_f16"), "posit8");
        assert_eq!(values(rules, "dtype", "C", "test_f16"), "float16");
    }

    #[test]
    fn every_test_has_the_built_in_keys() {
        let keys = BUILT_IN.map(|key| values("", key, "C", "test_add[fp16-int8]"));
        assert_eq!(
            keys,
            ["test_add", "float16 int8", "C", "test_linalg", "default"]
        );
        assert_eq!(values("", FUNCTION, "", "ABS(type=f32,ne=[1,2])"), "ABS");
        assert_eq!(values("", DTYPE, "Gemm/<half>", "Small"), "float16");
    }

    #[test]
    fn a_mistaken_rule_names_its_line_and_cause() {
        for (rule, cause) in [
            ("key = 'op'", "give `value`, `values` or `from`"),
            (
                "key = 'op'\nvalues = ['a']\nvalue = 'b'",
                "takes no `value`",
            ),
            (
                "key = 'op'\nvalue = 'a'\nprefix = 'test_'",
                "`prefix` needs `values`",
            ),
            ("key = 'op'\nvalues = ['+']", "no letter or digit"),
            ("key = 'op'\nfrom = 'a'\nvalue = '${1}'", "no group `1`"),
            ("key = 'op'\nvalue = ' '", "must not be empty"),
            ("key = 'status'\nvalue = 'a'", "already means something"),
            ("key = 'suite'\nvalue = 'a'", "[[rename]]"),
            ("key = 'my op'\nvalue = 'a'", "letters, digits"),
        ] {
            let error = Rules::parse(&format!("[[tag]]\n{rule}"))
                .unwrap_err()
                .to_string();
            assert!(
                error.starts_with("line ") && error.contains(cause),
                "{error}"
            );
        }
    }
}
