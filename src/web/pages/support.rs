//! The support matrix.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;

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

const ROWS: u32 = 100;
/// Past so many columns, headings stand upright and cells show only their sign.
const ROOMY_COLUMNS: usize = 12;

#[derive(Template)]
#[template(path = "support.html")]
struct SupportPage {
    f: Frame,
    release: Option<String>,
    matrix: Arc<SupportMatrix>,
    rows: Page<SupportRow>,
    keys: Vec<String>,
    /// Those that can be chosen.
    platforms: Vec<Platform>,
}

impl SupportPage {
    async fn show(
        f: Frame,
        release: Option<String>,
        query: SupportQuery,
        paging: Paging,
    ) -> Result<Response> {
        let matrix = support::matrix(&f.gaps(), release.as_deref(), &query).await?;
        let keys_of = |rules: &Rules| rules.tag_keys().into_iter().map(str::to_owned).collect();
        let (keys, platforms) = match &release {
            Some(name) => {
                let release = &read::document(&f.results(), name).await?.release;
                let rules = Rules::parse(&release.rules_text).map_err(Error::internal)?;
                (
                    keys_of(&rules),
                    release.comparisons.keys().cloned().collect(),
                )
            }
            None => (keys_of(f.project.rules()), f.project.targets()),
        };
        let paging = Paging {
            per_page: paging.per_page.or(Some(ROWS)),
            ..paging
        };
        render(&Self {
            rows: paging.of(&matrix.table.rows, |row| matrix.row(row)),
            f,
            release,
            matrix,
            keys,
            platforms,
        })
    }

    fn is_dense(&self) -> bool {
        self.matrix.headings().len() > ROOMY_COLUMNS
    }

    fn name(&self, row: &SupportRow) -> String {
        shown(self.matrix.by(), row.value.as_deref())
    }

    fn export(&self, ending: &str) -> Link {
        let path = self
            .release
            .as_ref()
            .map(|name| format!("/releases/{name}"))
            .unwrap_or_default();
        self.f
            .json(&format!("/support{ending}"))
            .onto(self.f.api(&format!("{path}/support{ending}")))
    }

    fn term(&self, row: &SupportRow) -> String {
        tag_term(self.matrix.by(), row.value.as_deref())
    }

    fn trend(&self, row: &SupportRow) -> Link {
        self.f
            .here
            .only(&["platform", "series"])
            .onto(self.f.to("/trend"))
            .and("where", self.term(row))
    }

    /// Each with its heading, and the list of its tests. A cell without gaps lists the tests that it has.
    fn cells(&self, row: &SupportRow) -> Vec<(SupportCell, String, Link)> {
        let Self { f, matrix, .. } = self;
        let of_row = both(f.here.get("where"), &self.term(row));
        let columns = matrix.columns();
        let cell = |(at, (cell, heading)): (usize, (SupportCell, String))| {
            let (query, platforms) = match matrix.across() {
                Some(key) => (
                    both(&of_row, &tag_term(key, columns[at].as_deref())),
                    &matrix.platforms[..],
                ),
                None => (of_row.clone(), &matrix.platforms[at..=at]),
            };
            let list = match (&self.release, platforms) {
                (Some(name), [platform]) => f
                    .to(&format!("/releases/{name}/gaps"))
                    .and("platform", platform),
                (Some(_), _) => {
                    return (
                        cell,
                        heading,
                        f.here.without("columns").with("where", query),
                    );
                }
                (None, [platform]) if cell.gaps > 0 => f.to("/ledger").and("platform", platform),
                (None, _) if cell.gaps > 0 && platforms.len() == self.platforms.len() => {
                    f.to("/ledger")
                }
                (None, _) if cell.gaps > 0 => {
                    return (
                        cell,
                        heading,
                        f.here.without("columns").with("where", query),
                    );
                }
                (None, [platform]) => f
                    .to("/compare")
                    .and("platform", platform)
                    .and("show", "all"),
                (None, _) => f.to("/search"),
            };
            (
                cell,
                heading,
                list.and("series", f.here.get("series")).and("where", query),
            )
        };
        matrix
            .cells(row)
            .into_iter()
            .zip(matrix.headings())
            .enumerate()
            .map(cell)
            .collect()
    }
}

pub async fn latest(
    f: Frame,
    Query(query): Query<SupportQuery>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    SupportPage::show(f, None, query, paging).await
}

pub async fn of_release(
    f: Frame,
    Item(name): Item<String>,
    Query(query): Query<SupportQuery>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    SupportPage::show(f, Some(name), query, paging).await
}
