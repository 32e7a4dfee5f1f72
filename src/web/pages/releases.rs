//! The pages of releases: their list, one release, its gaps, and two releases side by side.

use std::collections::BTreeSet;

use askama::Template;
use axum::response::Response;
use serde::Deserialize;

use super::frame::{Frame, redirect, render};
use super::query::{RerunChoice, RerunText};
use super::show::{
    ShowChanges, ShowCount, ShowNumber, ShowOptionalText, ShowText, ShowTime, query_value,
};
use crate::parity::compare::movement::Change;
use crate::parity::{Platform, ReasonGroup, Role};
use crate::report::movement::MovedTest;
use crate::report::releases::{
    Entry, EntryName, FrozenGap, NewRelease, Release, ReleaseComparison, ReleaseSummary,
    Superseded, Supersession,
};
use crate::service::releases::changes::{self, ChangesQuery, Earlier};
use crate::service::releases::create;
use crate::service::releases::read::{self, GapsQuery};
use crate::service::{Page, Paging};
use crate::web::extract::{Form, Item, Query};
use crate::web::problem::Result;
use crate::web::site::Link;

impl Link {
    /// Narrows the link to one entry of a release: a platform, and its series if it has several.
    fn of_entry(&self, name: &EntryName<'_>) -> Self {
        self.with("platform", name.platform)
            .with("series", name.series.unwrap_or_default())
    }
}

#[derive(Template)]
#[template(path = "releases.html")]
struct ReleasesPage {
    frame: Frame,
    releases: Page<ReleaseSummary>,
    preview: Option<ReleasePreview>,
}

/// A release that the form has described, and that is not frozen yet.
struct ReleasePreview {
    request: NewRelease,
    release: Release,
}

impl ReleasePreview {
    /// Returns the fields of the form that freezes this release, against the predecessor shown.
    fn fields(&self) -> Vec<(String, String)> {
        let request = NewRelease {
            previous: self.release.previous.clone(),
            dry_run: false,
            ..self.request.clone()
        };
        let encoded = serde_html_form::to_string(request).unwrap_or_default();
        form_urlencoded::parse(encoded.as_bytes())
            .into_owned()
            .collect()
    }
}

impl ReleasesPage {
    /// Returns every platform that one of the listed releases has.
    fn platforms(&self) -> BTreeSet<&Platform> {
        let releases = self.releases.items.iter();
        releases.flat_map(|row| row.head.scores.keys()).collect()
    }
}

pub async fn list(frame: Frame, Query(paging): Query<Paging>) -> Result<Response> {
    let releases = read::list(&frame.project, paging);
    render(&ReleasesPage {
        frame,
        releases,
        preview: None,
    })
}

pub async fn create(frame: Frame, Form(new, typed): Form<NewRelease>) -> Result<Response> {
    let outcome = preview_or_create(frame.clone().with_typed(typed.clone()), new).await;
    let show_list = |frame| list(frame, Query(Paging::default()));
    frame.respond_to_form(outcome, typed, show_list).await
}

async fn preview_or_create(frame: Frame, request: Result<NewRelease>) -> Result<Response> {
    let request = request?;
    let release = create::create(&frame.access, request.clone())
        .await?
        .release;
    if !request.dry_run {
        return redirect(&frame.release_page(&release.name, ""));
    }
    render(&ReleasesPage {
        releases: read::list(&frame.project, Paging::default()),
        preview: Some(ReleasePreview { request, release }),
        frame,
    })
}

#[derive(Template)]
#[template(path = "release.html")]
struct ReleasePage {
    frame: Frame,
    release: Release,
    superseded: Option<Superseded>,
    /// The release notes, as Markdown.
    notes: String,
}

impl ReleasePage {
    /// How many reasons are listed for each platform.
    const MAX_REASONS: usize = 8;

    /// Returns the text that a preview of a shared link shows.
    fn parities(&self) -> String {
        let mut parities = Vec::new();
        for entry in self.release.entries() {
            let parity = entry.comparison.total.figures.parity.as_percent();
            parities.push(format!("{} {parity}", entry.name));
        }
        format!("Test parity: {}", parities.join(", "))
    }

    fn badge(&self, platform: &Platform) -> Link {
        self.frame
            .page("/badge.svg")
            .and("platform", platform)
            .and("release", &self.release.name)
    }

    /// Returns Markdown that shows each platform's badge, linked to this page.
    fn badge_markdown(&self) -> String {
        let site = &self.frame.site;
        let page = site.absolute(self.frame.release_page(&self.release.name, ""));

        let mut markdown = String::new();
        for platform in self.release.comparisons.keys() {
            let badge = site.absolute(self.badge(platform));
            markdown += &format!("[![{platform} parity]({badge})]({page})\n");
        }
        markdown
    }

    /// Links to this release's page at `path`, for one entry.
    fn entry_page(&self, path: &str, entry: &Entry<'_>) -> Link {
        let page = self.frame.release_page(&self.release.name, path);
        page.of_entry(&entry.name)
    }

    /// Returns the name of the newest other release, and a link that compares the two.
    fn comparison_with_another(&self) -> Option<(&str, Link)> {
        let name = self.release.name.as_str();
        let releases = &self.frame.project.releases;
        let other_name = releases.iter().rfind(|row| row.name != name)?.name.as_str();

        let is_newest = releases.last()?.name == name;
        let (older, newer) = if is_newest {
            (other_name, name)
        } else {
            (name, other_name)
        };
        let comparison = self.frame.release_page(newer, "/compare");
        Some((other_name, comparison.and("from", older)))
    }
}

fn baseline_name<'a>(entry: &'a Entry<'_>) -> &'a str {
    entry.comparison.baseline.name(Role::Baseline)
}

pub async fn show(frame: Frame, Item(name): Item<String>) -> Result<Response> {
    let info = read::info(&frame.results(), &name).await?;
    let url = frame.site.absolute(frame.release_page(&name, ""));
    let notes = read::notes(&frame.results(), &name, &url).await?;

    render(&ReleasePage {
        frame,
        release: info.release,
        superseded: info.superseded,
        notes,
    })
}

/// The form that marks a release as superseded.
#[derive(Deserialize)]
pub struct SupersedeForm {
    successor: Option<String>,
    reason: Option<String>,
    /// Takes the mark back.
    undo: Option<bool>,
}

pub async fn supersede(
    frame: Frame,
    Item(name): Item<String>,
    Form(form, typed): Form<SupersedeForm>,
) -> Result<Response> {
    let outcome = try_to_supersede(&frame, &name, form).await;
    let show_release = |frame| show(frame, Item(name));
    frame.respond_to_form(outcome, typed, show_release).await
}

async fn try_to_supersede(
    frame: &Frame,
    name: &str,
    form: Result<SupersedeForm>,
) -> Result<Response> {
    let form = form?;
    let mark = match form.undo {
        Some(true) => None,
        _ => Some(Supersession {
            successor: form.successor,
            reason: form.reason,
        }),
    };

    read::supersede(&frame.access, name, mark).await?;
    redirect(&frame.here)
}

#[derive(Template)]
#[template(path = "release_gaps.html")]
struct GapsPage {
    frame: Frame,
    /// The release's name.
    name: String,
    /// The platform's name, with its series if it has several.
    platform: String,
    reasons: Vec<ReasonGroup>,
    gaps: Page<FrozenGap>,
    rerun: Option<RerunText>,
}

impl GapsPage {
    fn reason_of(&self, group: &str) -> Option<&ReasonGroup> {
        self.reasons.iter().find(|reason| reason.why.group == group)
    }
}

/// Lists one platform's gaps as a release froze them.
pub async fn gaps(
    frame: Frame,
    Item(name): Item<String>,
    Query(query): Query<GapsQuery>,
    Query(rerun): Query<RerunChoice>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    let results = frame.results();
    let gaps = read::gaps(&results, &name, &query, paging).await?;
    let document = read::document(&results, &name).await?;
    let series = query.series.as_deref();
    let entry = read::entry(&frame.project, &document.release, &query.platform, series)?;
    let rerun = rerun.text(read::tests(&results, &name, &query)).await?;

    render(&GapsPage {
        frame,
        name,
        platform: entry.name.to_string(),
        reasons: entry.released.reasons.clone(),
        gaps,
        rerun,
    })
}

#[derive(Template)]
#[template(path = "release_compare.html")]
struct ComparePage {
    frame: Frame,
    comparison: ReleaseComparison,
    /// The name of the chosen entry, and its tests that moved. None if the releases share none.
    shown: Option<(String, Page<MovedTest>)>,
}

impl ComparePage {
    fn is_shown(&self, name: &EntryName<'_>) -> bool {
        let Some((shown_name, _)) = &self.shown else {
            return false;
        };
        *shown_name == name.to_string()
    }

    fn caveats(&self) -> Vec<String> {
        let rows = self.comparison.rows();
        rows.iter()
            .flat_map(|(name, progress)| progress.caveats(name))
            .collect()
    }
}

/// A [`ChangesQuery`] in which the platform may be left out.
#[derive(Deserialize)]
pub struct ChangesChoice {
    platform: Option<Platform>,
    series: Option<String>,
    change: Option<Change>,
}

impl ChangesChoice {
    /// Falls back on the comparison's first entry if no platform was chosen.
    fn into_query(self, comparison: &ReleaseComparison) -> Option<ChangesQuery> {
        if let Some(platform) = self.platform {
            return Some(ChangesQuery {
                platform,
                series: self.series,
                change: self.change,
            });
        }

        let rows = comparison.rows();
        let (first, _) = rows.first()?;
        Some(ChangesQuery {
            platform: first.platform.clone(),
            series: first.series.map(str::to_owned),
            change: self.change,
        })
    }
}

/// Compares a release with an earlier one.
pub async fn compare(
    frame: Frame,
    Item(name): Item<String>,
    Query(earlier): Query<Earlier>,
    Query(choice): Query<ChangesChoice>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    let results = frame.results();
    let comparison = changes::compare(&results, &name, &earlier).await?;

    let mut shown = None;
    if let Some(query) = choice.into_query(&comparison) {
        let document = read::document(&results, &name).await?;
        let series = query.series.as_deref();
        let entry = read::entry(&frame.project, &document.release, &query.platform, series)?;
        let tests = changes::tests(&results, &name, &earlier, &query, paging).await?;
        shown = Some((entry.name.to_string(), tests));
    }

    render(&ComparePage {
        frame,
        comparison,
        shown,
    })
}
