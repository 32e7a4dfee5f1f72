//! The key under which a pair's scores are stored.
//!
//! Stored scores under another key are computed again, so these bytes must not change by accident. They are spelled
//! out here, and depend on no name in the code. A pruned pair keeps its scores, whatever their key.

use itertools::Itertools;

use crate::parity::UploadId;
use crate::parity::rules::Rule;

/// Raise it whenever [`super::pair::Pair::score`] changes its results.
const SCORER_VERSION: u32 = 2;

/// Equal exactly when two sets of rules score alike.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RulesKey(String);

/// Covers everything that a pair's scores depend on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PairKey(pub String);

impl RulesKey {
    pub fn new(excludes: &[Rule], configs: Option<&[String]>, renames: &str) -> Self {
        let selectors = list(
            excludes
                .iter()
                .map(|rule| quoted(&rule.selector.to_string())),
        );
        let configs = configs.map_or("None".into(), |names| {
            format!("Some({})", list(names.iter().map(|name| quoted(name))))
        });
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
        uploads: [&[UploadId]; 2],
        partial: [bool; 2],
    ) -> Self {
        let [baseline, target] = partial;
        let uploads = uploads
            .map(|ids| list(ids.iter().map(UploadId::to_string)))
            .join(" ");
        Self(hash(&format!(
            "{version} {uploads} Partial {{ baseline: {baseline}, target: {target} }} {rules}"
        )))
    }
}

fn list(mut items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.join(", "))
}

fn quoted(text: &str) -> String {
    let escaped = |letter: char| {
        if letter == '\'' {
            letter.to_string()
        } else {
            letter.escape_debug().to_string()
        }
    };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}

fn hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..32].to_owned()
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
        exclude = [
            { platforms = "rocm/*", config = "default", suite = ["a", "b"], class = "C\n", name = "it's \"é\" \\ e\u0301", reason = "x" },
            { name = "b", reason = "y" },
        ]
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
            key("", [&[1], &[]], false, true),
            key(RULES, [&[1, 20], &[3, 4, 5]], true, false),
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
