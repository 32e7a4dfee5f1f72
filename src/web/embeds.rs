//! Images for READMEs and release notes.

use axum::Router;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde::Deserialize;

use super::App;
use super::extract::Query;
use super::pages::charts::{self, ChartQuery};
use super::problem::Result;
use crate::parity::Platform;
use crate::report::badge;
use crate::report::chart::Embed;
use crate::report::table::{one_line, shortened};
use crate::service::history::cards::{self, Card};
use crate::service::history::trend::TrendFilter;
use crate::service::releases::read;
use crate::service::{History, ProjectState, Wait};

/// Short enough for GitHub's image proxy to follow a nightly run.
const LIVE_SECONDS: u32 = 300;
/// Only the mark of being superseded can still change.
const PINNED_SECONDS: u32 = 86_400;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/p/{project}/badge.svg", get(badge))
        .route("/p/{project}/trend.svg", get(trend))
}

#[derive(Deserialize)]
struct BadgeQuery {
    platform: Platform,
    series: Option<String>,
    release: Option<String>,
    branch: Option<String>,
    label: Option<String>,
}

async fn badge(
    history: History,
    Query(query): Query<BadgeQuery>,
    headers: HeaderMap,
) -> Result<Response> {
    let History {
        project, results, ..
    } = &history;
    let note;
    let (parity, remark) = if let Some(name) = &query.release {
        let row = project.release_summary(name)?;
        let headline =
            read::headline(results, row, &query.platform, query.series.as_deref()).await?;
        note = headline
            .series
            .map(|series| shortened(&one_line(&series), 80));
        (
            headline.parity,
            row.superseded.as_ref().map(|_| "superseded".to_owned()),
        )
    } else {
        let known = project.platform(&query.platform).ok();
        let platform = known.clone().unwrap_or(query.platform.clone());
        let branch = project.branch_or_default(query.branch.as_deref());
        let card = cards::card(
            &history.waiting(Wait::FOR_PAGE),
            &platform,
            query.series.as_deref(),
            branch,
        )
        .await?;
        note = note_on(&card);
        match card.latest {
            None if known.is_none() => (None, Some("no such platform".into())),
            None => (None, Some("no complete run".into())),
            Some(point) => (
                point.figures.parity,
                card.stale
                    .then(|| format!("{} days old", (project.now() - point.time).whole_days())),
            ),
        }
    };
    let release = query
        .release
        .as_ref()
        .map(|name| format!(" {name}"))
        .unwrap_or_default();
    let usual = format!("{} parity{release}", query.platform);
    let label = shortened(&one_line(&query.label.unwrap_or(usual)), 80);
    let seconds = if query.release.is_some() {
        PINNED_SECONDS
    } else {
        LIVE_SECONDS
    };
    Ok(image(
        badge::svg(&label, parity, note.as_deref(), remark.as_deref()),
        project,
        seconds,
        &headers,
    ))
}

/// Which series the number is of, and whether newer runs are held back.
fn note_on(card: &Card) -> Option<String> {
    let held_back = card
        .held_back
        .as_ref()
        .filter(|_| card.latest.is_some())
        .map(|held| {
            let cause = if held.what_to_do.is_some() {
                "incomplete"
            } else {
                "no baseline run"
            };
            format!("{cause} since {}", held.since.date())
        });
    [
        card.series
            .as_ref()
            .map(|series| shortened(&one_line(series), 80)),
        held_back,
    ]
    .into_iter()
    .flatten()
    .reduce(|a, b| a + ", " + &b)
}

async fn trend(
    history: History,
    Query(query): Query<ChartQuery>,
    Query(filter): Query<TrendFilter>,
    headers: HeaderMap,
) -> Result<Response> {
    let mut chart = charts::trend(&history, None, &query, filter, 240.0)
        .await?
        .charts
        .remove(0);
    chart.title = format!("{}: {}", history.project.name, chart.title);
    Ok(image(
        Embed { chart }.to_string(),
        &history.project,
        LIVE_SECONDS,
        &headers,
    ))
}

fn image(svg: String, project: &ProjectState, seconds: u32, request: &HeaderMap) -> Response {
    // No escape makes these two legal in XML, and a label or a commit may hold them.
    let svg = svg.replace(['\u{fffe}', '\u{ffff}'], "");
    // Weak, since the bytes on the wire depend on the compression.
    let tag = format!("\"{}\"", &blake3::hash(svg.as_bytes()).to_hex()[..20]);
    let mut known = request
        .get_all(header::IF_NONE_MATCH)
        .into_iter()
        .filter_map(|known| known.to_str().ok());
    let is_fresh = known.any(|known| known == "*" || known.contains(&tag));
    let audience = if project.settings.private {
        "private"
    } else {
        "public"
    };
    let headers = [
        (
            header::CONTENT_TYPE,
            "image/svg+xml; charset=utf-8".to_owned(),
        ),
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; style-src 'unsafe-inline'".to_owned(),
        ),
        (
            header::CACHE_CONTROL,
            format!("{audience}, max-age={seconds}"),
        ),
        (header::ETAG, format!("W/{tag}")),
    ];
    if is_fresh {
        (StatusCode::NOT_MODIFIED, headers).into_response()
    } else {
        (headers, svg).into_response()
    }
}
