//! One page of a long list.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Top;

/// One page of a list.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The number of items on all pages together.
    pub total: usize,
    /// The number of this page, counted from 1.
    pub page: usize,
    pub per_page: usize,
}

impl<T> From<Page<T>> for Top<T> {
    fn from(first: Page<T>) -> Self {
        Self {
            items: first.items,
            total: first.total,
        }
    }
}

impl<T> Page<T> {
    /// Returns the number of pages. An empty list has one.
    pub fn pages(&self) -> usize {
        self.total.div_ceil(self.per_page).max(1)
    }

    /// Converts each item of the page.
    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Page<U> {
        Page {
            items: self.items.into_iter().map(convert).collect(),
            total: self.total,
            page: self.page,
            per_page: self.per_page,
        }
    }
}
