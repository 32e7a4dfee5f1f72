//! The key under which a pair's scores are stored.
//!
//! Scores that are stored under another key are computed again, so the key must not change by
//! accident. The hashed text is therefore written by hand, not with `Debug`, which would follow
//! the names in the code. A pruned pair keeps its scores, whatever their key.

use itertools::Itertools;

use crate::parity::UploadId;
use crate::parity::rules::Rule;

/// Raise it whenever [`super::pair::Pair::score`] changes its results.
const SCORER_VERSION: u32 = 3;

/// A hash of the rules that affect scores. Rules with equal keys give equal scores.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RulesKey(String);

/// A hash of everything that a pair's scores depend on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PairKey(pub String);

impl RulesKey {
    pub fn new(excludes: &[Rule], configs: Option<&[String]>, renames: &str) -> Self {
        let selectors = list(excludes, |rule| quoted(&rule.selector.to_string()));
        let configs = match configs {
            Some(names) => format!("Some({})", list(names, |name| quoted(name))),
            None => "None".to_owned(),
        };
        Self(hash(&format!("{selectors} {configs} {renames}")))
    }
}

impl PairKey {
    /// `uploads` and `partial` are the baseline's and the target's.
    pub fn new(rules: &RulesKey, uploads: [&[UploadId]; 2], partial: [bool; 2]) -> Self {
        Self::of_version(SCORER_VERSION, rules, uploads, partial)
    }

    fn of_version(
        version: u32,
        RulesKey(rules): &RulesKey,
        [baseline_uploads, target_uploads]: [&[UploadId]; 2],
        [baseline_is_partial, target_is_partial]: [bool; 2],
    ) -> Self {
        let baseline_uploads = list(baseline_uploads, UploadId::to_string);
        let target_uploads = list(target_uploads, UploadId::to_string);
        let partial =
            format!("Partial {{ baseline: {baseline_is_partial}, target: {target_is_partial} }}");
        let text = format!("{version} {baseline_uploads} {target_uploads} {partial} {rules}");
        Self(hash(&text))
    }
}

/// Formats the items as `[a, b, c]`.
fn list<T>(items: &[T], to_text: impl Fn(&T) -> String) -> String {
    format!("[{}]", items.iter().map(to_text).join(", "))
}

/// Puts the text in double quotes, and escapes everything special except single quotes.
fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for letter in text.chars() {
        if letter == '\'' {
            quoted.push(letter);
        } else {
            quoted.extend(letter.escape_debug());
        }
    }
    quoted.push('"');
    quoted
}

fn hash(text: &str) -> String {
    const HEX_DIGITS: usize = 32;
    blake3::hash(text.as_bytes()).to_hex()[..HEX_DIGITS].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parity::{Rules, ScoringRules};

    const RULES: &str = r#"
        platforms."rocm/*".configs = ["default", "it's \"é\" \\ \t\u200b"]
        rename = [
            { field = "name", from = '_hip\b', to = "_cuda", suite = "a" },
            { field = "config", from = "a", to = "b" },
            { field = "suite", from = "a", to = "" },
            { field = "class", from = "a", to = "b" },
        ]

        [[exclude]]
        platforms = "rocm/*"
        config = "default"
        suite = ["a", "b"]
        class = "C\n"
        name = "it's \"é\" \\ e\u0301"
        reason = "x"

        [[exclude]]
        name = "b"
        reason = "y"
    "#;

    /// The values are those of the first release.
    #[test]
    fn only_the_scorers_version_changes_stored_keys() {
        let platform = "rocm/mi350".parse().unwrap();
        let key = |rules: &str, uploads, baseline, target| {
            let rules = ScoringRules::new(
                &Rules::parse(rules).unwrap(),
                None,
                Some(&platform),
                time::Date::MIN,
            );
            let first = PairKey::of_version(1, &rules.key, uploads, [baseline, target]);
            assert_ne!(first, PairKey::new(&rules.key, uploads, [baseline, target]));
            first.0
        };
        let keys = [
            key("", [&[UploadId(1)], &[]], false, true),
            key(
                RULES,
                [&[1, 20].map(UploadId), &[3, 4, 5].map(UploadId)],
                true,
                false,
            ),
        ];
        assert_eq!(
            keys,
            [
                "a2afddb49fcbe1bb9700d6b348416e68",
                "18b9094aca71f8a7a36ed5f83ce4c4cf"
            ]
        );
    }
}
