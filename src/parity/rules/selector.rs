//! Selects the tests that a rule is about.

use std::fmt;

use regex::Regex;

use crate::parity::{Catalog, Globs, Group, Platform, RenamedId, Status};

/// The conditions of a rule. Every field that is set must match.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    pub platforms: Option<Globs>,
    pub config: Option<Globs>,
    pub suite: Option<Globs>,
    pub class: Option<Globs>,
    pub name: Option<Globs>,
    pub status: Option<Vec<Status>>,
    pub message: Option<Regex>,
}

/// Returns true if the condition is not set, or matches the text.
fn allows(globs: Option<&Globs>, text: &str) -> bool {
    globs.is_none_or(|globs| globs.matches(text))
}

fn matches_everything(globs: &Globs) -> bool {
    let mut patterns = globs.patterns().iter();
    patterns.any(|pattern| !pattern.is_empty() && pattern.trim_matches('*').is_empty())
}

impl Selector {
    /// Returns true if no condition is set, so that it matches every test.
    pub fn is_empty(&self) -> bool {
        self.platforms.is_none()
            && self.config.is_none()
            && !self.names_tests()
            && self.status.is_none()
            && self.message.is_none()
    }

    /// Returns true if the rule applies to the platform.
    ///
    /// Offline the platform may be unknown, and then only rules about every platform apply.
    pub fn matches_platform(&self, platform: Option<&Platform>) -> bool {
        let Some(globs) = &self.platforms else {
            return true;
        };
        platform.is_some_and(|platform| globs.matches(platform.as_str()))
    }

    pub fn matches_group(&self, group: &Group) -> bool {
        allows(self.config.as_ref(), &group.config)
            && allows(self.suite.as_ref(), &group.suite)
            && allows(self.class.as_ref(), &group.class)
    }

    pub fn matches_name(&self, name: &str) -> bool {
        allows(self.name.as_ref(), name)
    }

    /// Returns true if the target's status and message meet the conditions on them.
    pub fn matches_result(&self, status: Status, message: &str) -> bool {
        if let Some(statuses) = &self.status
            && !statuses.contains(&status)
        {
            return false;
        }
        self.message
            .as_ref()
            .is_none_or(|pattern| pattern.is_match(message))
    }

    /// Returns true if it selects tests by name, and so still matches them once they pass.
    pub fn names_tests(&self) -> bool {
        self.suite.is_some() || self.class.is_some() || self.name.is_some()
    }

    /// Like [`Self::names_tests`], but a `*` that matches every name does not count.
    pub fn singles_out_tests(&self) -> bool {
        let conditions = [&self.suite, &self.class, &self.name];
        conditions
            .into_iter()
            .flatten()
            .any(|globs| !matches_everything(globs))
    }

    /// Returns the tests whose identity matches.
    pub fn tests<'a>(
        &'a self,
        catalog: &'a Catalog<RenamedId>,
    ) -> impl Iterator<Item = RenamedId> + 'a {
        let in_groups = catalog.ids_in(|group| self.matches_group(group));
        in_groups.filter(|&test| self.name.is_none() || self.matches_name(catalog.name(test)))
    }
}

/// Writes the conditions as the file spells them, on one line.
///
/// Stored keys are made from this text, so it must not change.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let glob_conditions = [
            ("platforms", &self.platforms),
            ("config", &self.config),
            ("suite", &self.suite),
            ("class", &self.class),
            ("name", &self.name),
        ];
        let mut conditions = Vec::new();
        for (key, globs) in glob_conditions {
            if let Some(globs) = globs {
                conditions.push(format!("{key} = {}", one_or_list(globs.patterns())));
            }
        }
        if let Some(statuses) = &self.status {
            let names = statuses.iter().map(|status| status.name());
            conditions.push(format!("status = {}", one_or_list(names)));
        }
        if let Some(pattern) = &self.message {
            conditions.push(format!("message = {}", quoted(pattern.as_str())));
        }
        f.write_str(&conditions.join(", "))
    }
}

/// Writes a text as a TOML string.
pub fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// Writes one text as a TOML string, or several as a TOML list.
pub fn one_or_list(texts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let strings: Vec<_> = texts
        .into_iter()
        .map(|text| quoted(text.as_ref()))
        .collect();
    match strings.as_slice() {
        [only] => only.clone(),
        several => format!("[{}]", several.join(", ")),
    }
}
