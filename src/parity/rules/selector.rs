//! Which tests a rule is about. Every field that is set must match.

use std::fmt;

use itertools::Itertools;
use regex::Regex;

use crate::parity::{Catalog, Globs, Group, Platform, RenamedId, Status};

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

fn allows(globs: Option<&Globs>, text: &str) -> bool {
    globs.is_none_or(|globs| globs.matches(text))
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.globs().next().is_none() && self.status.is_none() && self.message.is_none()
    }

    /// Offline the platform may be unknown, and then only rules about every platform apply.
    pub fn matches_platform(&self, platform: Option<&Platform>) -> bool {
        self.platforms
            .as_ref()
            .is_none_or(|globs| platform.is_some_and(|platform| globs.matches(platform.as_str())))
    }

    pub fn matches_group(&self, group: &Group) -> bool {
        allows(self.config.as_ref(), &group.config)
            && allows(self.suite.as_ref(), &group.suite)
            && allows(self.class.as_ref(), &group.class)
    }

    pub fn matches_name(&self, name: &str) -> bool {
        allows(self.name.as_ref(), name)
    }

    pub fn matches_result(&self, status: Status, message: &str) -> bool {
        self.status
            .as_ref()
            .is_none_or(|statuses| statuses.contains(&status))
            && self
                .message
                .as_ref()
                .is_none_or(|pattern| pattern.is_match(message))
    }

    /// True if it selects tests by name, and so still matches them once they pass.
    pub fn names_tests(&self) -> bool {
        self.suite.is_some() || self.class.is_some() || self.name.is_some()
    }

    /// The tests whose identity matches.
    pub fn tests<'a>(
        &'a self,
        catalog: &'a Catalog<RenamedId>,
    ) -> impl Iterator<Item = RenamedId> + 'a {
        let in_groups = catalog.ids_in(|group| self.matches_group(group));
        in_groups.filter(|&test| self.name.is_none() || self.matches_name(catalog.name(test)))
    }

    fn globs(&self) -> impl Iterator<Item = (&'static str, &Globs)> {
        let all = [
            &self.platforms,
            &self.config,
            &self.suite,
            &self.class,
            &self.name,
        ];
        let keys = ["platforms", "config", "suite", "class", "name"];
        keys.into_iter()
            .zip(all)
            .filter_map(|(key, globs)| Some((key, globs.as_ref()?)))
    }
}

/// As the file spells it, on one line. Stored keys are made from this text, so it must not change.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let globs = self
            .globs()
            .map(|(key, globs)| (key, one_or_list(globs.patterns())));
        let status = self.status.iter().map(|all| {
            (
                "status",
                one_or_list(all.iter().map(|status| status.name())),
            )
        });
        let message = self
            .message
            .iter()
            .map(|pattern| ("message", quoted(pattern.as_str())));
        f.write_str(
            &globs
                .chain(status)
                .chain(message)
                .map(|(key, value)| format!("{key} = {value}"))
                .join(", "),
        )
    }
}

/// A text as a TOML string.
pub fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// One text as a TOML string, or several as a list.
pub fn one_or_list(texts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    match texts
        .into_iter()
        .map(|text| quoted(text.as_ref()))
        .collect::<Vec<_>>()
        .as_slice()
    {
        [one] => one.clone(),
        several => format!("[{}]", several.join(", ")),
    }
}
