//! The head of a list that is too long to give whole.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Top<T> {
    pub items: Vec<T>,
    /// With those that are left out.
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
    pub fn of<'a, U>(all: &'a [U], most: usize, show: impl FnMut(&'a U) -> T) -> Self {
        Self {
            items: all.iter().take(most).map(show).collect(),
            total: all.len(),
        }
    }

    pub fn is_whole(&self) -> bool {
        self.items.len() == self.total
    }
}
