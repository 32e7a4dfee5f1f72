//! One page of a long list.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Top;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// On all pages.
    pub total: usize,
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
    pub fn pages(&self) -> usize {
        self.total.div_ceil(self.per_page).max(1)
    }

    pub fn map<U>(self, show: impl FnMut(T) -> U) -> Page<U> {
        let Self {
            items,
            total,
            page,
            per_page,
        } = self;
        Page {
            items: items.into_iter().map(show).collect(),
            total,
            page,
            per_page,
        }
    }
}
