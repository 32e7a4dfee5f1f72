//! The entries of skip lists: which tests they name, and on which platforms.

pub mod expressions;
mod filter;
mod glob_index;
pub mod gone;
mod matching;
mod node_ids;
mod platform_words;
mod spellings;
pub mod verdicts;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::filter::EntryFilter;
pub use self::matching::SkipIndex;
pub use self::platform_words::unmapped_words;

/// The tag of an entry whose tests run, and are allowed to pass.
pub const MAY_PASS: &str = "may-pass";

/// One disabled test or pattern. It explains a gap, and never changes a score.
#[derive(
    Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema, derive_more::Deref,
)]
pub struct SkipEntry {
    #[deref]
    #[serde(flatten)]
    pub listing: Listing,
    #[serde(default)]
    pub matcher: SkipMatcher,
}

impl SkipEntry {
    /// Returns true if the entry's tests run, and are allowed to pass.
    pub fn may_pass(&self) -> bool {
        self.tags.iter().any(|tag| tag == MAY_PASS)
    }
}

/// What a skip list says about one disabled test or pattern.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Listing {
    /// As the list spells it.
    pub test: String,
    /// As the list spells its platforms. Empty for everywhere.
    pub on: Vec<String>,
    pub reason: String,
    pub tickets: Vec<String>,
    pub file: String,
    pub line: usize,
    pub owner: Option<String>,
    pub category: Option<String>,
    /// The list calls the test unsupported, so nobody means to enable it.
    pub permanent: bool,
    pub tags: Vec<String>,
    /// hip-tests' level, or several joined by commas.
    pub level: Option<String>,
}

impl From<&SkipEntry> for Listing {
    fn from(entry: &SkipEntry) -> Self {
        entry.listing.clone()
    }
}

/// How an entry finds its tests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum SkipMatcher {
    /// `test` is a name or `Class.Name`, and may be a glob. It also covers the ` - <type>` and
    /// `[parameters]` variants of that name.
    #[default]
    Name,
    /// As `Name`, for a `test` that is spelt as a regular expression.
    Glob { glob: String },
    /// `test` is a googletest filter pattern, held against `Class.Name`.
    Filter,
    /// The class by its start, and the name with or without its device and dtypes.
    Pytorch { class: String, name: String },
    /// The test of this identity, in any config.
    Exact {
        suite: String,
        class: String,
        name: String,
    },
    /// A pytest node id as a dotted path, with all the tests below it. Both parts are globs.
    /// A run may have more or less of the folder.
    Node { folder: String, rest: String },
    /// All tests of the suites that match one of the globs. A Bazel target's label is its suite.
    Suites { globs: Vec<String> },
    /// As `Node`, but for exactly one test, and with no patterns.
    Id { folder: String, rest: String },
    /// The function that `Node` would cover, for the parameters in which the regular expression
    /// is found.
    Parameters {
        folder: String,
        rest: String,
        expression: String,
    },
    /// Exactly this name, in any class of the module. An empty module stands for all.
    Literal { module: String, name: String },
    /// pytest's `-k` within a module. `other_modules` have the same file name, and are in deeper
    /// folders.
    Keyword {
        module: String,
        word: String,
        other_modules: Vec<String>,
    },
    /// The regular expression is found in the name, or in `Class.Name`.
    Regex { expression: String },
    /// `test` is found anywhere in the pytest node id.
    Substring,
}
