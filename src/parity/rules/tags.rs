//! A test's tags: those that `[[tag]]` rules give it, and those that every test has.

use std::borrow::Cow;
use std::cmp::Reverse;

use itertools::Itertools;
use regex::Regex;

use super::words::{NameWords, Vocabulary};
use super::{Field, Rules, Selector, dtypes};
use crate::parity::ingest::parameters::name_stem;
use crate::parity::{Group, Test};

pub const DTYPE: &str = "dtype";
pub const FUNCTION: &str = "function";
pub const OWNER: &str = "owner";
pub const CATEGORY: &str = "category";
/// The keys that every test has, even without rules.
const BUILT_IN: [&str; 5] = [FUNCTION, DTYPE, "class", "suite", "config"];
/// The keys that ask about a test's results in a query, and so cannot be tags.
pub const RESULT_KEYS: [&str; 16] = [
    "status", "message", "cause", "reason", "ticket", "group", "is", "age", "gap", "only",
    "passed", "failed", "error", "skipped", "xfailed", "missed",
];

/// A `[[tag]]`, which gives the selected tests a value for one key.
#[derive(Clone, Debug)]
pub struct TagRule {
    pub line: usize,
    pub key: String,
    pub selector: Selector,
    /// The part of the test in which the value is searched for.
    pub field: Field,
    pub source: TagSource,
}

/// Where a rule gets the tag's value from.
#[derive(Clone, Debug)]
pub enum TagSource {
    /// Every selected test gets this value.
    Fixed(String),
    /// The value is the template, filled with the pattern's groups.
    Captured { pattern: Regex, template: String },
    /// The value is the longest of a list that the field has as whole words.
    Listed {
        values: Vec<String>,
        vocabulary: Vocabulary,
        /// If set, a value counts only where exactly these letters come before it.
        prefix: Option<Vec<u8>>,
    },
}

impl TagRule {
    /// Returns the value that the rule gives a test, whose group must match the selector.
    ///
    /// `words` is scratch space.
    fn value<'a>(&'a self, test: Test<'_>, words: &mut NameWords) -> Option<Cow<'a, str>> {
        if !self.selector.matches_name(test.name) {
            return None;
        }
        let text = self.field.of(test);
        match &self.source {
            TagSource::Fixed(value) => Some(Cow::Borrowed(value)),
            TagSource::Captured { pattern, template } => {
                let mut value = String::new();
                pattern.captures(text)?.expand(template, &mut value);
                if value.is_empty() {
                    return None;
                }
                Some(Cow::Owned(value))
            }
            TagSource::Listed {
                values,
                vocabulary,
                prefix,
            } => {
                words.read(text);
                let entry = longest_entry(vocabulary, words, prefix.as_deref())?;
                Some(Cow::Borrowed(&values[entry]))
            }
        }
    }
}

/// Returns the index of the longest entry that the name has. Of equals, the earliest wins.
fn longest_entry(
    vocabulary: &Vocabulary,
    name: &NameWords,
    prefix: Option<&[u8]>,
) -> Option<usize> {
    let longest = vocabulary
        .find(name)
        .filter(|found| prefix.is_none_or(|prefix| prefix == &name.letters()[..found.range.start]))
        .min_by_key(|found| (Reverse(found.range.len()), found.range.start, found.entry))?;
    Some(longest.entry)
}

/// Returns the function that reads a key's value, if all the tests of a group share that value.
pub fn group_field(key: &str) -> Option<fn(&Group) -> &str> {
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
    /// The rules that give this key.
    rules: Vec<&'a TagRule>,
    last_group: Option<&'a Group>,
    /// Those of `rules` that select `last_group`.
    group_rules: Vec<&'a TagRule>,
    /// Scratch space for reading names.
    words: NameWords,
}

impl<'a> Tagger<'a> {
    pub fn new(rules: &'a Rules, key: &'a str) -> Self {
        Self {
            key,
            rules: rules.tags.iter().filter(|rule| rule.key == key).collect(),
            last_group: None,
            group_rules: Vec::new(),
            words: NameWords::default(),
        }
    }

    /// Returns the first rule that gives the test a value, and that value.
    pub fn by_rule(&mut self, test: Test<'a>) -> Option<(&'a TagRule, Cow<'a, str>)> {
        self.enter_group(test.group);
        for &rule in &self.group_rules {
            if let Some(value) = rule.value(test, &mut self.words) {
                return Some((rule, value));
            }
        }
        None
    }

    /// Finds the rules that select the group, unless it is the same group as last time.
    fn enter_group(&mut self, group: &'a Group) {
        if self
            .last_group
            .is_some_and(|last| std::ptr::eq(last, group))
        {
            return;
        }
        self.last_group = Some(group);
        self.group_rules.clear();
        for &rule in &self.rules {
            if rule.selector.matches_group(group) {
                self.group_rules.push(rule);
            }
        }
    }

    /// Calls `visit` with each of the test's values. Only `dtype` can have more than one.
    ///
    /// A value that a rule gives replaces the built-in ones.
    pub fn each_value(&mut self, test: Test<'a>, mut visit: impl FnMut(Cow<'a, str>)) {
        if let Some((_, value)) = self.by_rule(test) {
            visit(value);
        } else if self.key == DTYPE {
            for dtype in self.dtypes_of(test) {
                visit(Cow::Borrowed(dtype));
            }
        } else {
            let value = built_in_value(self.key, test);
            if !value.is_empty() {
                visit(Cow::Borrowed(value));
            }
        }
    }

    /// Returns the data types in the test's name, or else those in its class's name.
    fn dtypes_of(&mut self, test: Test<'_>) -> Vec<&'static str> {
        self.words.read(test.name);
        let in_name = dtypes::in_name(&self.words);

        // Only typed and parameterised classes hold the type in their own name.
        if in_name.is_empty() && test.group.class.contains(['<', '/', '{']) {
            self.words.read(&test.group.class);
            return dtypes::in_name(&self.words);
        }
        in_name
    }
}

/// Returns the test's value of a built-in key other than `dtype`. It is empty if there is none.
fn built_in_value<'a>(key: &str, test: Test<'a>) -> &'a str {
    if key == FUNCTION {
        return name_stem(test.name);
    }
    match group_field(key) {
        Some(field) => field(test.group),
        None => "",
    }
}

impl Rules {
    /// Returns the keys that rules give, in the order of the file.
    pub fn own_tag_keys(&self) -> impl Iterator<Item = &str> {
        self.tags.iter().map(|rule| rule.key.as_str()).unique()
    }

    /// Returns every tag key, in the order in which pages offer them.
    ///
    /// The project's own keys come first, then the built-in ones, then `owner` and `category`.
    pub fn tag_keys(&self) -> Vec<&str> {
        let (ledger_keys, subject_keys): (Vec<_>, Vec<_>) = self
            .own_tag_keys()
            .partition(|key| [OWNER, CATEGORY].contains(key));
        subject_keys
            .into_iter()
            .chain(BUILT_IN)
            .chain(ledger_keys)
            .unique()
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns a test's values of the key, joined by spaces.
    fn values(rules: &str, key: &str, class: &str, name: &str) -> String {
        let rules = Rules::parse(rules).unwrap();
        let group = Group {
            config: "default".into(),
            suite: "test_linalg".into(),
            class: class.into(),
        };
        let mut values = Vec::new();
        let test = Test {
            group: &group,
            name,
        };
        Tagger::new(&rules, key).each_value(test, |value| values.push(value));
        values.join(" ")
    }

    #[test]
    fn the_longest_listed_value_wins_as_whole_words() {
        let rules = "[[tag]]\nkey = 'op'\n\
                     values = ['Cast', 'CastLike', 'Log', 'ReduceLogSum', \
                     'Sum', 'DFT', 'Min', 'Max']";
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
        let rules = "[[tag]]\nkey = 'op'\nprefix = 'test_'\n\
                     values = ['Gemm', 'Transpose', 'Sum', 'Cast', 'CastLike']";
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
                     [[tag]]\nkey = 'op'\nfield = 'class'\nfrom = '^Test(.+)'\n\
                     value = 'class ${1}'\n\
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
