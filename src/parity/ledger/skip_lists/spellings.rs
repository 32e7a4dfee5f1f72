//! The ways in which skip lists spell one test.

use std::borrow::Cow;

use super::SkipMatcher;
use super::node_ids::may_be_one_folder;
use crate::parity::Test;
use crate::parity::ingest::parameters::is_dtype;
use crate::parity::ingest::python_names::without_dist_suffix;

/// The devices that PyTorch appends to a test's name.
const DEVICES: &[&str] = &[
    "cpu", "cuda", "hpu", "lazy", "meta", "mps", "mtia", "xla", "xpu",
];

/// A test, with the forms of its name that a list may use.
pub struct Spellings<'a> {
    pub test: Test<'a>,
    /// `Class.Name`. CTest has no classes, and holds both in the name.
    pub qualified: Cow<'a, str>,
    /// The suite without PyTorch's `_dist-*` suffix.
    pub module: &'a str,
    /// The name without Catch2's ` - <type>` or pytest's `[parameters]`.
    pub without_variant: &'a str,
    /// The name without PyTorch's device and dtypes.
    without_device: &'a str,
}

impl<'a> Spellings<'a> {
    pub fn of(test: Test<'a>) -> Self {
        let qualified = match test.group.class.as_str() {
            "" => Cow::Borrowed(without_parameter_comment(test.name)),
            class => Cow::Owned([class, test.name].join(".")),
        };
        Self {
            test,
            qualified,
            module: without_dist_suffix(&test.group.suite),
            without_variant: without_variant(test.name),
            without_device: without_device(test.name).unwrap_or(test.name),
        }
    }

    /// Returns the name's ` - <type>` or `[parameters]`, which may be empty.
    pub fn variant(&self) -> &'a str {
        &self.test.name[self.without_variant.len()..]
    }

    /// Returns the text inside the name's `[parameters]`, which may be empty.
    pub fn parameters(&self) -> &'a str {
        self.variant()
            .strip_prefix('[')
            .and_then(|inner| inner.strip_suffix(']'))
            .unwrap_or_default()
    }

    /// Returns the name with and without the class, and with and without the variant.
    pub fn names(&self) -> [&str; 4] {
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

    /// Returns the file, class and name that pytest's `-k` searches, in lower case, a line each.
    pub fn keywords(&self) -> String {
        let file = last_segment(self.module);
        let class = &self.test.group.class;
        let name = self.test.name;
        format!("{file}.py\n{class}\n{name}").to_lowercase()
    }

    /// Returns every key under which an entry for this test may be indexed.
    pub fn lookup_keys(&self) -> impl Iterator<Item = &str> {
        let name = self.test.name;
        let spellings = self
            .names()
            .into_iter()
            .chain([self.without_device, before_address(name)]);
        // Most spellings equal the name, and it is enough to look that up once.
        spellings.filter(move |key| *key != name).chain([name])
    }

    /// Returns true if an entry that is indexed under `key` names the test.
    pub fn is_named_by(&self, matcher: &SkipMatcher, key: &str) -> bool {
        let test = self.test;
        match matcher {
            SkipMatcher::Name => self.names().contains(&key),
            SkipMatcher::Filter => key == self.qualified,
            SkipMatcher::Pytorch { class, name } => {
                let is_same_name = name == test.name || name == self.without_device;
                is_same_name && last_segment(&test.group.class).starts_with(class)
            }
            SkipMatcher::Exact { suite, class, name } => {
                test.group.suite == *suite
                    && test.group.class == *class
                    && before_address(test.name) == before_address(name)
            }
            SkipMatcher::Literal { module, .. } if module.is_empty() => {
                key == test.name || key == self.qualified
            }
            SkipMatcher::Literal { module, .. } => {
                key == test.name && may_be_one_folder(module, self.module)
            }
            _ => false,
        }
    }
}

/// Removes googletest's comment on a parameter, which CMake's test discovery keeps in the name.
fn without_parameter_comment(name: &str) -> &str {
    let Some((before, comment)) = name.split_once('#') else {
        return name;
    };
    if comment.starts_with(" GetParam()") || comment.starts_with(" TypeParam") {
        before.trim_end()
    } else {
        name
    }
}

fn last_segment(dotted: &str) -> &str {
    dotted.rsplit('.').next().unwrap_or(dotted)
}

/// Removes Catch2's ` - <type>` or pytest's `[parameters]`.
fn without_variant(name: &str) -> &str {
    for (position, byte) in name.bytes().enumerate() {
        let starts_type = byte == b' ' && name[position..].starts_with(" - ");
        if byte == b'[' || starts_type {
            return &name[..position];
        }
    }
    name
}

/// Cuts a name at its first memory address, as the ROCm sheets do.
pub fn before_address(name: &str) -> &str {
    if !name.contains(' ') {
        return name;
    }
    match name.split_once("at 0x") {
        Some((before, _address)) => before.trim_end(),
        None => name.trim_end(),
    }
}

/// Returns the `test_add` of `test_add_cuda_float32`, or None if the name has no device.
fn without_device(name: &str) -> Option<&str> {
    let mut rest = name;
    loop {
        let (before, last_word) = rest.rsplit_once('_')?;
        if !is_dtype(last_word) {
            return DEVICES.contains(&last_word).then_some(before);
        }
        rest = before;
    }
}
