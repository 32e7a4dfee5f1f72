//! The page of the support matrix, for the latest runs or for a release.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use itertools::Itertools;

use super::frame::{Frame, render};
use super::show::{ShowCount, ShowNumber, ShowText};
use crate::parity::query::{both, tag_term};
use crate::parity::support::table::Support;
use crate::parity::{Platform, Rules};
use crate::report::support::{SupportCell, SupportMatrix, SupportRow, shown};
use crate::service::releases::read;
use crate::service::support::{self, SupportQuery};
use crate::service::{Error, Page, Paging};
use crate::web::extract::{Item, Query};
use crate::web::problem::Result;
use crate::web::site::Link;

const DEFAULT_ROWS_PER_PAGE: u32 = 100;
/// With more columns than this, headings stand upright and cells show only their sign.
const MAX_WIDE_COLUMNS: usize = 12;

#[derive(Template)]
#[template(path = "support.html")]
struct SupportPage {
    frame: Frame,
    /// The name of the release. None for the latest runs.
    release: Option<String>,
    matrix: Arc<SupportMatrix>,
    rows: Page<SupportRow>,
    /// The tag keys that can be chosen for the rows or the columns.
    keys: Vec<String>,
    /// The platforms that can be chosen.
    platforms: Vec<Platform>,
}

/// A cell of the matrix, with the heading of its column and a link to its tests.
struct LinkedCell {
    cell: SupportCell,
    heading: String,
    link: Link,
}

impl SupportPage {
    async fn new(
        frame: Frame,
        release: Option<String>,
        query: SupportQuery,
        mut paging: Paging,
    ) -> Result<Self> {
        let matrix = support::matrix(&frame.gaps(), release.as_deref(), &query).await?;
        paging.per_page.get_or_insert(DEFAULT_ROWS_PER_PAGE);
        let rows = paging.of(&matrix.table.rows, |row| matrix.row(row));

        let (keys, platforms) = match &release {
            Some(name) => {
                let document = read::document(&frame.results(), name).await?;
                let frozen = &document.release;
                let rules = Rules::parse(&frozen.rules_text).map_err(Error::internal)?;
                let platforms = frozen.comparisons.keys().cloned().collect();
                (tag_keys(&rules), platforms)
            }
            None => (tag_keys(frame.project.rules()), frame.project.targets()),
        };

        Ok(Self {
            frame,
            release,
            matrix,
            rows,
            keys,
            platforms,
        })
    }

    fn is_dense(&self) -> bool {
        self.matrix.headings().len() > MAX_WIDE_COLUMNS
    }

    fn row_name(&self, row: &SupportRow) -> String {
        shown(self.matrix.by(), row.value.as_deref())
    }

    /// Returns the query term that selects a row's tests.
    fn row_term(&self, row: &SupportRow) -> String {
        tag_term(self.matrix.by(), row.value.as_deref())
    }

    /// Links to this view in the API. `extension` is `.md`, `.csv`, or empty for JSON.
    fn export_link(&self, extension: &str) -> Link {
        let path = format!("/support{extension}");
        let view = self.frame.view_in_api(&path);
        match &self.release {
            Some(name) => view.onto(self.frame.release_route(name, &path)),
            None => view,
        }
    }

    /// Links to the trend of a row's tests.
    fn trend_page(&self, row: &SupportRow) -> Link {
        self.frame
            .here
            .only(&["platform", "series"])
            .onto(self.frame.page("/trend"))
            .and("where", self.row_term(row))
    }

    fn cells(&self, row: &SupportRow) -> Vec<LinkedCell> {
        let matrix = &self.matrix;
        let row_query = both(self.frame.here.get("where"), &self.row_term(row));
        let columns = matrix.columns();
        let cells = matrix.cells(row).into_iter().zip(matrix.headings());

        let mut linked = Vec::new();
        for (index, (cell, heading)) in cells.enumerate() {
            let link = if let Some(key) = matrix.across() {
                // The column is one value of a tag, on all platforms.
                let column_term = tag_term(key, columns[index].as_deref());
                self.tests_of(&cell, &matrix.platforms, &both(&row_query, &column_term))
            } else {
                // The column is one platform.
                self.tests_of(&cell, &matrix.platforms[index..=index], &row_query)
            };
            linked.push(LinkedCell {
                cell,
                heading,
                link,
            });
        }
        linked
    }

    /// Links to a cell's gaps, or to its tests if it has no gaps.
    fn tests_of(&self, cell: &SupportCell, platforms: &[String], query: &str) -> Link {
        let here = &self.frame.here;
        match self.list_for(cell, platforms) {
            Some(list) => list.and("series", here.get("series")).and("where", query),
            // The matrix itself can split the cell by platform, and those cells have lists.
            None => here.without("columns").with("where", query),
        }
    }

    /// Returns the page that can list a cell of these platforms, if there is one.
    fn list_for(&self, cell: &SupportCell, platforms: &[String]) -> Option<Link> {
        let frame = &self.frame;
        if let Some(name) = &self.release {
            let [platform] = platforms else {
                return None;
            };
            return Some(frame.release_page(name, "/gaps").and("platform", platform));
        }

        let has_gaps = cell.gaps > 0;
        let is_every_platform = platforms.len() == self.platforms.len();
        match platforms {
            [platform] if has_gaps => Some(frame.page("/ledger").and("platform", platform)),
            [platform] => {
                let comparison = frame.page("/compare").and("platform", platform);
                Some(comparison.and("show", "all"))
            }
            _ if !has_gaps => Some(frame.page("/search")),
            _ if is_every_platform => Some(frame.page("/ledger")),
            _ => None,
        }
    }
}

fn tag_keys(rules: &Rules) -> Vec<String> {
    rules.tag_keys().into_iter().map_into().collect()
}

/// Shows the matrix of each platform's latest complete run.
pub async fn latest(
    frame: Frame,
    Query(query): Query<SupportQuery>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    let page = SupportPage::new(frame, None, query, paging).await?;
    render(&page)
}

/// Shows the matrix as a release froze it.
pub async fn of_release(
    frame: Frame,
    Item(name): Item<String>,
    Query(query): Query<SupportQuery>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    let page = SupportPage::new(frame, Some(name), query, paging).await?;
    render(&page)
}
