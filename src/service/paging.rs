//! Cuts a list into pages.

use std::cmp::Ordering;

use serde::Deserialize;
use utoipa::IntoParams;

pub use crate::report::Page;

const DEFAULT_PAGE_SIZE: usize = 50;
const MAX_PAGE_SIZE: usize = 1000;

/// The page that a request asks for.
#[derive(Clone, Copy, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// Counted from 1.
    #[param(nullable = false, format = Int64, maximum = 4294967295_u32)]
    pub page: Option<u32>,
    /// Default: 50. At most 1,000.
    #[param(nullable = false, format = Int64, maximum = 4294967295_u32)]
    pub per_page: Option<u32>,
}

impl Paging {
    /// Asks for a list's first items.
    pub fn first(items: u32) -> Self {
        Self {
            page: None,
            per_page: Some(items),
        }
    }

    fn number(self) -> usize {
        self.page.unwrap_or(1).max(1) as usize
    }

    fn size(self) -> usize {
        match self.per_page {
            Some(size) => (size as usize).clamp(1, MAX_PAGE_SIZE),
            None => DEFAULT_PAGE_SIZE,
        }
    }

    /// Returns how many items come before the page, and how many the page may have.
    pub fn range(self) -> (usize, usize) {
        ((self.number() - 1) * self.size(), self.size())
    }

    /// Makes the page from items that were read by [`Self::range`], of `total` in the whole list.
    pub fn page_of<T>(self, items: Vec<T>, total: usize) -> Page<T> {
        Page {
            items,
            total,
            page: self.number(),
            per_page: self.size(),
        }
    }

    /// Sorts the list only as far as the end of the page, since it may have 250,000 items.
    pub fn sort<T>(self, list: &mut [T], order: impl Fn(&T, &T) -> Ordering) {
        let end = list.len().min(self.number() * self.size());
        if end < list.len() {
            list.select_nth_unstable_by(end, &order);
        }
        list[..end].sort_unstable_by(order);
    }

    /// Cuts the page out of a whole list, and converts only the page's items.
    pub fn of<T, U>(self, list: &[T], convert: impl FnMut(&T) -> U) -> Page<U> {
        let (skipped, size) = self.range();
        let items = list.iter().skip(skipped).take(size).map(convert).collect();
        self.page_of(items, list.len())
    }
}
