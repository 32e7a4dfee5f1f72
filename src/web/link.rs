//! A link to one of onpar's pages, with methods to change its query.

use std::fmt::{self, Display};

/// A path and a query. The query never holds an empty value, since that counts as absent.
#[derive(Clone)]
pub struct Link {
    path: String,
    query: Vec<(String, String)>,
}

impl Link {
    pub(super) fn to(path: String) -> Self {
        Self {
            path,
            query: Vec::new(),
        }
    }

    /// Replaces the query with this encoded one.
    pub fn with_query(mut self, query: &str) -> Self {
        self.query = form_urlencoded::parse(query.as_bytes())
            .into_owned()
            .filter(|(_, value)| !value.is_empty())
            .collect();
        self
    }

    /// Removes some keys from the query. Templates give them as one text, with spaces between.
    pub fn without(&self, keys: &str) -> Self {
        let removed: Vec<&str> = keys.split(' ').collect();
        let mut link = self.clone();
        link.query
            .retain(|(key, _)| !removed.contains(&key.as_str()));
        link
    }

    /// Removes all but these keys from the query.
    pub fn only(&self, keys: &[&str]) -> Self {
        let mut link = self.clone();
        link.query.retain(|(key, _)| keys.contains(&key.as_str()));
        link
    }

    /// Adds a value to the query, beside any others of the same key.
    pub fn and(mut self, key: &str, value: impl ToString) -> Self {
        let value = value.to_string();
        if !value.is_empty() {
            self.query.push((key.to_owned(), value));
        }
        self
    }

    /// Replaces a key's value. Unless the key is `page`, the link goes back to the first page.
    pub fn with(&self, key: &str, value: impl ToString) -> Self {
        self.without(key).without("page").and(key, value)
    }

    /// Adds a segment to the path.
    pub fn below(self, segment: impl Display) -> Self {
        Self {
            path: format!("{}/{segment}", self.path),
            ..self
        }
    }

    /// Returns the other link's path with this link's query.
    pub fn onto(&self, other: Self) -> Self {
        Self {
            path: other.path,
            query: self.query.clone(),
        }
    }

    /// Returns a key's first value, which is empty if the query lacks the key.
    pub fn get(&self, wanted_key: &str) -> &str {
        match self.query.iter().find(|(key, _)| key == wanted_key) {
            Some((_, value)) => value,
            None => "",
        }
    }

    /// Whether this is the key's first value.
    pub fn holds(&self, key: &str, value: impl Display) -> bool {
        let value = value.to_string();
        self.get(key) == value
    }

    pub fn into_pairs(self) -> Vec<(String, String)> {
        self.query
    }

    pub fn has_query(&self) -> bool {
        !self.query.is_empty()
    }

    pub fn path(&self) -> &str {
        &self.path
    }
}

impl Display for Link {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.query.is_empty() {
            return formatter.write_str(&self.path);
        }
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(&self.query)
            .finish();
        // A slash is safe in a query, and platforms are easier to read with it.
        let query = query.replace("%2F", "/");
        write!(formatter, "{}?{query}", self.path)
    }
}
