//! A start tag's name and attributes, whichever tokenizer read it.

use std::borrow::Cow;

use quick_xml::events::attributes::Attributes;

use super::content::unescape;
use super::plain_tag::{Attribute, PlainTag};
use crate::formats::results::{FileError, Result};

#[derive(Clone, Copy)]
pub struct Tag<'a> {
    /// A plain tag has its brackets here, and any other has not.
    text: &'a str,
    plain: Option<&'a PlainTag>,
}

impl<'a> Tag<'a> {
    /// Makes a tag from what stands between its brackets.
    pub fn new(content: &'a str) -> Self {
        Self {
            text: content,
            plain: None,
        }
    }

    /// Makes a tag from its whole text, and the layout that was read from that.
    pub(super) fn plain(text: &'a str, layout: &'a PlainTag) -> Self {
        Self {
            text,
            plain: Some(layout),
        }
    }

    /// Returns what stands between the brackets.
    pub fn content(self) -> &'a str {
        match self.plain {
            Some(_) => self.text.trim_matches(['<', '/', '>']),
            None => self.text,
        }
    }

    /// Returns the name without its namespace.
    #[inline]
    pub fn name(self) -> &'a str {
        if let Some(plain) = self.plain {
            return &self.text["<".len()..plain.name_end];
        }
        let qualified_name = self.qualified_name();
        match qualified_name.split_once(':') {
            Some((_namespace, name)) => name,
            None => qualified_name,
        }
    }

    /// Returns the whole name of a tag that is not plain.
    fn qualified_name(self) -> &'a str {
        let mut words = self.text.split([' ', '\t', '\r', '\n']);
        words.next().unwrap_or_default()
    }

    /// Calls `visit` with each attribute's key and value. The value is still escaped.
    #[inline]
    pub fn for_each_attribute(self, mut visit: impl FnMut(&[u8], &'a str)) -> Result {
        let Some(plain) = self.plain else {
            return self.parse_attributes(&mut visit);
        };
        for Attribute { key, value } in &plain.attributes {
            let key = &self.text.as_bytes()[key.clone()];
            let value = self.text.get(value.clone()).unwrap_or_default();
            visit(key, value);
        }
        Ok(())
    }

    fn parse_attributes(self, visit: &mut dyn FnMut(&[u8], &'a str)) -> Result {
        let name_end = self.qualified_name().len();
        for attribute in Attributes::new(self.text, name_end).with_checks(false) {
            let Ok(attribute) = attribute else {
                let why = format!("has a malformed attribute in a <{}> tag", self.name());
                return Err(FileError::Invalid(why));
            };
            // quick-xml always borrows a value that it has not unescaped.
            if let Cow::Borrowed(value) = attribute.value {
                visit(attribute.key.0.as_bytes(), value);
            }
        }
        Ok(())
    }

    /// Returns the values of the attributes with these keys, still escaped.
    pub fn raw_values<const N: usize>(self, keys: [&str; N]) -> Result<[Option<&'a str>; N]> {
        let mut values = [None; N];
        self.for_each_attribute(|key, value| {
            if let Some(index) = keys.iter().position(|wanted| wanted.as_bytes() == key) {
                values[index] = Some(value);
            }
        })?;
        Ok(values)
    }

    /// Returns the values of the attributes with these keys. One that is absent is empty.
    pub fn values<const N: usize>(self, keys: [&str; N]) -> Result<[String; N]> {
        let raw_values = self.raw_values(keys)?;
        Ok(raw_values.map(|value| self.unescape(value.unwrap_or_default()).into_owned()))
    }

    /// Returns the text that one of this tag's values stands for.
    #[inline(always)]
    pub fn unescape(self, value: &'a str) -> Cow<'a, str> {
        match self.plain {
            Some(plain) if !plain.has_entities => Cow::Borrowed(value),
            _ => unescape(value),
        }
    }
}
