//! Lists, a page at a time.

use serde::Deserialize;
use utoipa::IntoParams;

pub use crate::report::Page;

const DEFAULT: usize = 50;
const MOST: usize = 1000;

#[derive(Clone, Copy, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// Counted from 1.
    #[param(nullable = false, format = Int64, maximum = 4294967295_u32)]
    pub page: Option<u32>,
    /// 50 unless given; at most 1,000.
    #[param(nullable = false, format = Int64, maximum = 4294967295_u32)]
    pub per_page: Option<u32>,
}

impl Paging {
    pub fn first(items: u32) -> Self {
        Self {
            page: None,
            per_page: Some(items),
        }
    }

    fn page_and_size(self) -> (usize, usize) {
        let page = self.page.map_or(1, |page| page.max(1) as usize);
        let per_page = self
            .per_page
            .map_or(DEFAULT, |size| (size as usize).clamp(1, MOST));
        (page, per_page)
    }

    /// How many items come before the page, and how many it may have.
    pub fn range(self) -> (usize, usize) {
        let (page, per_page) = self.page_and_size();
        ((page - 1) * per_page, per_page)
    }

    /// For items that were read by [`Self::range`].
    pub fn page_of<T>(self, items: Vec<T>, total: usize) -> Page<T> {
        let (page, per_page) = self.page_and_size();
        Page {
            items,
            total,
            page,
            per_page,
        }
    }

    /// Sorts only as far as the end of the page, since a list may have a quarter of a million items.
    pub fn sort<T>(self, all: &mut [T], order: impl Fn(&T, &T) -> std::cmp::Ordering) {
        let (page, per_page) = self.page_and_size();
        let head = if page * per_page < all.len() {
            all.select_nth_unstable_by(page * per_page, &order).0
        } else {
            all
        };
        head.sort_unstable_by(order);
    }

    pub fn of<T, U>(self, all: &[T], show: impl FnMut(&T) -> U) -> Page<U> {
        let (skipped, most) = self.range();
        self.page_of(
            all.iter().skip(skipped).take(most).map(show).collect(),
            all.len(),
        )
    }
}
