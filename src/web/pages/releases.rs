//! Releases, one release, its gaps, and two releases side by side.

use askama::Template;
use axum::response::Response;
use itertools::Itertools;
use serde::Deserialize;

use super::frame::{Frame, redirect, render};
use super::query::{RerunChoice, RerunText};
use super::show::{ShowCount, ShowNumber, ShowText, ShowTime, key};
use crate::parity::compare::movement::Change;
use crate::parity::{Platform, ReasonGroup};
use crate::report::movement::MovedTest;
use crate::report::releases::{
    Entry, EntryName, FrozenGap, NewRelease, Release, ReleaseComparison, ReleaseInfo,
    ReleaseSummary, Superseded, Supersession,
};
use crate::service::releases::changes::{self, ChangesQuery, Earlier};
use crate::service::releases::create;
use crate::service::releases::read::{self, GapsQuery};
use crate::service::{Page, Paging};
use crate::web::extract::{Form, Item, Query};
use crate::web::problem::Result;
use crate::web::site::Link;

impl Frame {
    fn release(&self, name: &str, path: &str) -> Link {
        self.to(&format!("/releases/{name}{path}"))
    }

    fn release_api(&self, name: &str, path: &str) -> Link {
        self.api(&format!("/releases/{name}{path}"))
    }
}

impl Link {
    fn of_entry(&self, name: &EntryName<'_>) -> Self {
        self.with("platform", name.platform)
            .with("series", name.series.unwrap_or_default())
    }
}

#[derive(Template)]
#[template(path = "releases.html")]
struct ReleasesPage {
    f: Frame,
    releases: Page<ReleaseSummary>,
}

impl ReleasesPage {
    fn platforms(&self) -> std::collections::BTreeSet<&Platform> {
        self.releases
            .items
            .iter()
            .flat_map(|row| row.head.scores.keys())
            .collect()
    }
}

pub async fn list(f: Frame, Query(paging): Query<Paging>) -> Result<Response> {
    render(&ReleasesPage {
        releases: read::list(&f.project, paging),
        f,
    })
}

pub async fn create(f: Frame, Form(new, typed): Form<NewRelease>) -> Result<Response> {
    let outcome =
        async { redirect(&f.release(&create::create(&f.access, new?).await?.release.name, "")) }
            .await;
    f.or_again(outcome, typed, |f| list(f, Query(Paging::default())))
        .await
}

#[derive(Template)]
#[template(path = "release.html")]
struct ReleasePage {
    f: Frame,
    release: Release,
    superseded: Option<Superseded>,
    notes: String,
}

impl ReleasePage {
    const LISTED: usize = 8;

    /// For the text under a shared link.
    fn parities(&self) -> String {
        let parity =
            |one: Entry<'_>| format!("{} {}", one.name, one.comparison.total.figures.parity.pct());
        format!(
            "Test parity: {}",
            self.release.entries().into_iter().map(parity).join(", ")
        )
    }

    fn badge(&self, platform: &Platform) -> Link {
        self.f
            .to("/badge.svg")
            .and("platform", platform)
            .and("release", &self.release.name)
    }

    fn below(&self, path: &str, entry: &Entry<'_>) -> Link {
        self.f
            .release(&self.release.name, path)
            .of_entry(&entry.name)
    }

    /// The newest other release, and its comparison with this one, from the older to the newer.
    fn another(&self) -> Option<(&str, Link)> {
        let own = self.release.name.as_str();
        let releases = &self.f.project.releases;
        let other = releases.iter().rfind(|row| row.name != own)?.name.as_str();
        let (from, to) = if releases.last()?.name == own {
            (other, own)
        } else {
            (own, other)
        };
        Some((other, self.f.release(to, "/compare").and("from", from)))
    }
}

pub async fn show(f: Frame, Item(name): Item<String>) -> Result<Response> {
    let ReleaseInfo {
        release,
        superseded,
    } = read::info(&f.results(), &name).await?;
    let url = f.site.absolute(f.release(&name, ""));
    render(&ReleasePage {
        notes: read::notes(&f.results(), &name, &url).await?,
        release,
        superseded,
        f,
    })
}

#[derive(Deserialize)]
pub struct Marking {
    successor: Option<String>,
    reason: Option<String>,
    undo: Option<bool>,
}

pub async fn supersede(
    f: Frame,
    Item(name): Item<String>,
    Form(mark, typed): Form<Marking>,
) -> Result<Response> {
    let outcome = async {
        let Marking {
            successor,
            reason,
            undo,
        } = mark?;
        read::supersede(
            &f.access,
            &name,
            (undo != Some(true)).then_some(Supersession { successor, reason }),
        )
        .await?;
        redirect(&f.here)
    };
    let outcome = outcome.await;
    f.or_again(outcome, typed, |f| show(f, Item(name))).await
}

#[derive(Template)]
#[template(path = "release_gaps.html")]
struct GapsPage {
    f: Frame,
    name: String,
    /// With its series, if it is split.
    platform: String,
    reasons: Vec<ReasonGroup>,
    gaps: Page<FrozenGap>,
    rerun: Option<RerunText>,
}

impl GapsPage {
    fn reason(&self, group: &str) -> Option<&ReasonGroup> {
        self.reasons.iter().find(|reason| reason.why.group == group)
    }
}

pub async fn gaps(
    f: Frame,
    Item(name): Item<String>,
    Query(query): Query<GapsQuery>,
    Query(rerun): Query<RerunChoice>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    let gaps = read::gaps(&f.results(), &name, &query, paging).await?;
    let document = read::document(&f.results(), &name).await?;
    let entry = read::entry(
        &f.project,
        &document.release,
        &query.platform,
        query.series.as_deref(),
    )?;
    let rerun = rerun.text(read::tests(&f.results(), &name, &query)).await?;
    render(&GapsPage {
        rerun,
        f,
        name,
        platform: entry.name.to_string(),
        reasons: entry.released.reasons.clone(),
        gaps,
    })
}

#[derive(Template)]
#[template(path = "release_compare.html")]
struct ComparePage {
    f: Frame,
    comparison: ReleaseComparison,
    /// The name of a row, and its tests.
    shown: Option<(String, Page<MovedTest>)>,
}

impl ComparePage {
    fn is_shown(&self, name: &EntryName<'_>) -> bool {
        self.shown
            .as_ref()
            .is_some_and(|(shown, _)| *shown == name.to_string())
    }

    fn caveats(&self) -> Vec<String> {
        self.comparison
            .rows()
            .iter()
            .flat_map(|(name, progress)| progress.caveats(name))
            .collect()
    }
}

#[derive(Deserialize)]
pub struct Choice {
    platform: Option<Platform>,
    series: Option<String>,
    change: Option<Change>,
}

pub async fn compare(
    f: Frame,
    Item(name): Item<String>,
    Query(earlier): Query<Earlier>,
    Query(choice): Query<Choice>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    let comparison = changes::compare(&f.results(), &name, &earlier).await?;
    let mut shown = None;
    let first = comparison
        .rows()
        .first()
        .map(|(row, _)| (row.platform.clone(), row.series.map(str::to_owned)));
    if let Some((platform, series)) = choice
        .platform
        .map(|platform| (platform, choice.series))
        .or(first)
    {
        let document = read::document(&f.results(), &name).await?;
        let row = read::entry(&f.project, &document.release, &platform, series.as_deref())?
            .name
            .to_string();
        let query = ChangesQuery {
            platform,
            series,
            change: choice.change,
        };
        shown = Some((
            row,
            changes::tests(&f.results(), &name, &earlier, &query, paging).await?,
        ));
    }
    render(&ComparePage {
        f,
        comparison,
        shown,
    })
}
