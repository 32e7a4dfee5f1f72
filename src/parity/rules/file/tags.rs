//! Checks the `[[tag]]` tables.

use regex::regex;
use toml::{Spanned, Value};

use super::checker::{Checked, Checker, IdentityKeys};
use super::tables::{Given, TagTable};
use crate::parity::rules::tags::{self, TagRule, TagSource};
use crate::parity::rules::words::{NameWords, Vocabulary};
use crate::parity::rules::{Field, quoted};

impl Checker<'_> {
    pub fn tag(&self, table: Spanned<TagTable>) -> Checked<TagRule> {
        let span = table.span();
        let table = table.into_inner();
        if let Some(value) = &table.value
            && value.get_ref().trim().is_empty()
        {
            return Err(self.error(value.span(), "`value` must not be empty"));
        }
        if let Some(prefix) = &table.prefix
            && table.values.is_none()
        {
            return Err(self.error(prefix.span(), "`prefix` needs `values`"));
        }

        let source = match (table.values, table.from, table.value) {
            (Some(values), None, None) => self.listed_values(&values, table.prefix)?,
            (Some(values), ..) => {
                return Err(self.error(values.span(), "`values` takes no `value` or `from`"));
            }
            (None, Some(from), template) => self.captured_value(&from, template)?,
            (None, None, Some(value)) => TagSource::Fixed(value.get_ref().trim().into()),
            (None, None, None) => return Err(self.error(span, "give `value`, `values` or `from`")),
        };
        let key = self.tag_key(&table.key)?;
        let selector = self.selector(IdentityKeys {
            config: table.config,
            suite: table.suite,
            class: table.class,
            name: table.name,
        })?;
        Ok(TagRule {
            line: self.line(span),
            key,
            selector,
            field: table.field.unwrap_or(Field::Name),
            source,
        })
    }

    /// Reads a tag's key in lower case. It must not clash with a key that queries already have.
    fn tag_key(&self, written: &Spanned<String>) -> Checked<String> {
        let key = written.get_ref().trim().to_lowercase();
        if !regex!("^[a-z][a-z0-9_-]{0,39}$").is_match(&key) {
            let message = "a key is 1 to 40 letters, digits, _ and -, and begins with a letter";
            return Err(self.error(written.span(), message));
        }
        if tags::group_field(&key).is_some() {
            let message = format!("every test has its own `{key}`; a [[rename]] changes it");
            return Err(self.error(written.span(), message));
        }
        if tags::RESULT_KEYS.contains(&key.as_str()) {
            let message = format!("`{key}` already means something in a query; choose another key");
            return Err(self.error(written.span(), message));
        }
        Ok(key)
    }

    /// Reads `from`. Without a template, the value is its first group, or else its whole match.
    fn captured_value(
        &self,
        from: &Spanned<String>,
        template: Given<String>,
    ) -> Checked<TagSource> {
        let pattern = self.regex(from)?;
        let has_groups = pattern.captures_len() > 1;
        let template = match template {
            Some(template) => {
                self.check_groups(&pattern, &template)?;
                template.into_inner()
            }
            None if has_groups => "${1}".to_owned(),
            None => "${0}".to_owned(),
        };
        Ok(TagSource::Captured { pattern, template })
    }

    fn listed_values(&self, written: &Spanned<Value>, prefix: Given<String>) -> Checked<TagSource> {
        let mut values = Vec::new();
        for value in self.non_empty_texts(written)? {
            let value = value.trim();
            if NameWords::of(value).letters().is_empty() {
                let message = format!("{} has no letter or digit to look for", quoted(value));
                return Err(self.error(written.span(), message));
            }
            values.push(value.to_owned());
        }

        let vocabulary = Vocabulary::new(&values)
            .map_err(|error| self.error(written.span(), error.to_string()))?;
        let prefix = prefix.map(|prefix| NameWords::of(prefix.get_ref()).letters().to_vec());
        Ok(TagSource::Listed {
            values,
            vocabulary,
            prefix,
        })
    }
}
