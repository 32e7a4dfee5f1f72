//! The first items of a list that is too long to give whole.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The first items of a list, and the length of the whole list.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Top<T> {
    pub items: Vec<T>,
    /// The number of items in the whole list, including those that are left out.
    pub total: usize,
}

impl<T> Default for Top<T> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            total: 0,
        }
    }
}

impl<T> Top<T> {
    /// Converts the first `limit` items of the list.
    pub fn of<'a, U>(list: &'a [U], limit: usize, convert: impl FnMut(&'a U) -> T) -> Self {
        Self {
            items: list.iter().take(limit).map(convert).collect(),
            total: list.len(),
        }
    }

    /// Returns true if no item is left out.
    pub fn is_whole(&self) -> bool {
        self.items.len() == self.total
    }
}
