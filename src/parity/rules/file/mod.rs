//! Parses `onpar.toml`, and checks each of its tables while turning it into [`Rules`].

mod checker;
mod platforms;
mod tables;
mod tags;

use toml::{Spanned, Value};

use self::checker::{Checked, Checker, IdentityKeys};
use self::tables::{Completeness, File, GoalTable, RenameTable, RuleTable};
use super::{Goal, Rename, Rule, Selector, ShrinkBounds};
use crate::parity::query::{Facts, Language};
use crate::parity::{Globs, Reason, Rules, Status};

/// A mistake in the rules file.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct RulesError {
    pub line: usize,
    pub message: String,
}

impl Rules {
    /// Parses and checks the text of a rules file. It stops at the first mistake.
    pub fn parse(text: &str) -> Result<Self, RulesError> {
        let byte_order_mark = '\u{feff}';
        let checker = Checker {
            text: text.trim_start_matches(byte_order_mark),
        };
        let file = checker.read_tables()?;

        let mut rules = Self {
            shrink: checker.shrink_bounds(file.completeness)?,
            platforms: checker.platform_rules(file.platforms)?,
            ..Self::default()
        };
        for table in file.exclude {
            rules.excludes.push(checker.exclude(table)?);
        }
        for table in file.known {
            rules.known.push(checker.rule(table)?);
        }
        for table in file.rename {
            rules.renames.push(checker.rename(table)?);
        }
        for table in file.tag {
            rules.tags.push(checker.tag(table)?);
        }
        for (pattern, link) in file.tickets {
            rules.tickets.push(checker.ticket_link(pattern, link)?);
        }
        for (word, platforms) in file.skip_words {
            let patterns = checker.texts(&platforms)?;
            let globs = checker.platform_globs(&patterns, platforms.span())?;
            rules.skip_words.insert(word.to_lowercase(), globs);
        }
        // Goals come last, because their queries may use the tags.
        for table in file.goal {
            let goal = checker.goal(table, &rules)?;
            rules.goals.push(goal);
        }
        Ok(rules)
    }
}

impl Checker<'_> {
    fn read_tables(&self) -> Checked<File> {
        let nul = self.text.find('\0').or(self.text.find("\\u0000"));
        if let Some(position) = nul {
            let message = "a NUL character cannot be stored; remove it";
            return Err(self.error(position..position, message));
        }
        toml::from_str(self.text)
            .map_err(|error| self.error(error.span().unwrap_or_default(), error.message()))
    }

    fn shrink_bounds(&self, table: Completeness) -> Checked<ShrinkBounds> {
        let defaults = ShrinkBounds::default();
        let percent = match &table.shrink_percent {
            Some(percent) => self.percent("shrink_percent", percent)?,
            None => defaults.percent,
        };
        Ok(ShrinkBounds {
            percent,
            tests: table.shrink_tests.unwrap_or(defaults.tests),
            settle_runs: table.settle_runs.unwrap_or(defaults.settle_runs),
        })
    }

    /// Checks an `[[exclude]]`, which is like a `[[known]]` but must not select by result.
    fn exclude(&self, table: Spanned<RuleTable>) -> Checked<Rule> {
        let status_span = table.get_ref().status.as_ref().map(Spanned::span);
        let message_span = table.get_ref().message.as_ref().map(Spanned::span);
        if let Some(span) = status_span.or(message_span) {
            let message = "[[exclude]] takes no `status` or `message`, \
                           since skipping a test could then raise parity; \
                           use [[known]] to explain such gaps";
            return Err(self.error(span, message));
        }
        self.rule(table)
    }

    fn rule(&self, table: Spanned<RuleTable>) -> Checked<Rule> {
        let span = table.span();
        let table = table.into_inner();
        if table.reason.get_ref().trim().is_empty() {
            return Err(self.error(table.reason.span(), "`reason` must say why"));
        }

        let platforms = table
            .platforms
            .map(|value| self.platforms(&value))
            .transpose()?;
        let status = table
            .status
            .map(|value| self.statuses(&value))
            .transpose()?;
        let message = table
            .message
            .map(|pattern| self.regex(&pattern))
            .transpose()?;
        let identity = self.selector(IdentityKeys {
            config: table.config,
            suite: table.suite,
            class: table.class,
            name: table.name,
        })?;
        let selector = Selector {
            platforms,
            status,
            message,
            ..identity
        };
        if selector.is_empty() {
            let message =
                "this rule would match every test; give it a `suite`, `name` or other selector";
            return Err(self.error(span, message));
        }

        let expires = match &table.expires {
            Some(value) => Some(self.date("expires", value)?),
            None => None,
        };
        let reason = Reason {
            reason: table.reason.into_inner(),
            category: table.category,
            ticket: table.ticket,
            owner: table.owner,
            expires,
        };
        Ok(Rule {
            line: self.line(span),
            selector,
            reason,
        })
    }

    fn platforms(&self, value: &Spanned<Value>) -> Checked<Globs> {
        let patterns = self.non_empty_texts(value)?;
        self.platform_globs(&patterns, value.span())
    }

    fn statuses(&self, value: &Spanned<Value>) -> Checked<Vec<Status>> {
        let mut statuses = Vec::new();
        for word in self.non_empty_texts(value)? {
            match word.parse::<Status>() {
                Ok(status) => statuses.push(status),
                Err(error) => return Err(self.error(value.span(), error.to_string())),
            }
        }
        Ok(statuses)
    }

    fn rename(&self, table: Spanned<RenameTable>) -> Checked<Rename> {
        let line = self.line(table.span());
        let table = table.into_inner();
        let from = self.regex(&table.from)?;
        self.check_groups(&from, &table.to)?;
        let selector = self.selector(IdentityKeys {
            config: table.config,
            suite: table.suite,
            class: table.class,
            name: table.name,
        })?;
        Ok(Rename {
            line,
            selector,
            field: table.field,
            from,
            to: table.to.into_inner(),
        })
    }

    /// Checks one entry of `[tickets]`.
    fn ticket_link(&self, pattern: String, link: Spanned<String>) -> Checked<(Globs, String)> {
        let span = link.span();
        let link = link.into_inner();
        if !link.starts_with("https://") && !link.starts_with("http://") {
            return Err(self.error(span, "a ticket link must start with https:// or http://"));
        }
        let globs = self.compile_globs(vec![pattern], span)?;
        Ok((globs, link))
    }

    fn goal(&self, table: GoalTable, rules: &Rules) -> Checked<Goal> {
        let parity = self.percent("parity", &table.parity)?;
        if let Some(query) = &table.r#where {
            let language = Language {
                rules,
                platforms: &[],
                facts: Facts::Names,
            };
            if let Err(mistake) = language.parse(query.get_ref()) {
                return Err(self.error(query.span(), mistake.to_string()));
            }
        }
        Ok(Goal {
            platform: table.platform,
            parity,
            by: self.date("by", &table.by)?,
            r#where: table.r#where.map(Spanned::into_inner),
        })
    }
}
