//! Badges and charts, as images for READMEs and release notes.

use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use headers::{CacheControl, ETag, HeaderMapExt, IfNoneMatch};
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
use crate::service::{Error, History, ProjectState, Wait};

/// Short enough for GitHub's image proxy to follow a nightly run.
const LIVE_MAX_AGE: Duration = Duration::from_mins(5);
/// Of a release's badge, only the mark of being superseded can still change.
const RELEASE_MAX_AGE: Duration = Duration::from_hours(24);

const MAX_BADGE_TEXT_CHARS: usize = 80;
const CHART_HEIGHT: f64 = 240.0;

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

impl BadgeQuery {
    /// Returns the text of the badge's left half.
    fn label(&self) -> String {
        let label = match (&self.label, &self.release) {
            (Some(label), _) => label.clone(),
            (None, Some(release)) => format!("{} parity {release}", self.platform),
            (None, None) => format!("{} parity", self.platform),
        };
        badge_text(&label)
    }
}

/// What the right half of a badge shows.
struct BadgeValue {
    parity: Option<f64>,
    /// Which series the number is of, and whether newer runs are incomplete.
    note: Option<String>,
    /// Why there is no number, or why it is out of date.
    remark: Option<String>,
}

fn badge_text(text: &str) -> String {
    shortened(&one_line(text), MAX_BADGE_TEXT_CHARS)
}

async fn badge(
    history: History,
    Query(query): Query<BadgeQuery>,
    headers: HeaderMap,
) -> Result<Response> {
    let (value, max_age) = match &query.release {
        Some(name) => (
            release_value(&history, name, &query).await?,
            RELEASE_MAX_AGE,
        ),
        None => (live_value(&history, &query).await?, LIVE_MAX_AGE),
    };
    let svg = badge::svg(
        &query.label(),
        value.parity,
        value.note.as_deref(),
        value.remark.as_deref(),
    );
    image(svg, &history.project, max_age, &headers)
}

async fn release_value(history: &History, name: &str, query: &BadgeQuery) -> Result<BadgeValue> {
    let release = history.project.release_summary(name)?;
    let series = query.series.as_deref();
    let headline = read::headline(&history.results, release, &query.platform, series).await?;
    Ok(BadgeValue {
        parity: headline.parity,
        note: headline.series.as_deref().map(badge_text),
        remark: release.superseded.is_some().then(|| "superseded".into()),
    })
}

async fn live_value(history: &History, query: &BadgeQuery) -> Result<BadgeValue> {
    let project = &history.project;
    let known_platform = project.platform(&query.platform).ok();
    let card = cards::card(
        &history.waiting(Wait::FOR_PAGE),
        known_platform.as_ref().unwrap_or(&query.platform),
        query.series.as_deref(),
        project.branch_or_default(query.branch.as_deref()),
    )
    .await?;

    let remark = match &card.latest {
        None if known_platform.is_none() => Some("no such platform".into()),
        None => Some("no complete run".into()),
        Some(point) if card.stale => {
            let days = (project.now() - point.tested).whole_days();
            Some(format!("{days} days old"))
        }
        Some(_) => None,
    };
    Ok(BadgeValue {
        parity: card.latest.as_ref().and_then(|point| point.figures.parity),
        note: note_on(&card),
        remark,
    })
}

/// Says which series a card's number is of, and since when newer runs have not counted.
fn note_on(card: &Card) -> Option<String> {
    let mut notes = Vec::new();
    if let Some(series) = &card.series {
        notes.push(badge_text(series));
    }
    if let Some(held_back) = &card.held_back
        && card.latest.is_some()
    {
        let cause = match held_back.what_to_do {
            Some(_) => "incomplete",
            None => "no baseline run",
        };
        notes.push(format!("{cause} since {}", held_back.since.date()));
    }

    if notes.is_empty() {
        return None;
    }
    Some(notes.join(", "))
}

async fn trend(
    history: History,
    Query(query): Query<ChartQuery>,
    Query(filter): Query<TrendFilter>,
    headers: HeaderMap,
) -> Result<Response> {
    let mut trend = charts::trend(&history, None, &query, filter, CHART_HEIGHT).await?;
    let mut chart = trend.charts.remove(0);
    chart.title = format!("{}: {}", history.project.name, chart.title);

    let svg = Embed { chart }.to_string();
    image(svg, &history.project, LIVE_MAX_AGE, &headers)
}

/// Answers with an SVG image, or with 304 if the client has it already.
fn image(
    svg: String,
    project: &ProjectState,
    max_age: Duration,
    request_headers: &HeaderMap,
) -> Result<Response> {
    // A label or a commit may hold these two characters, which XML forbids even when escaped.
    let svg = svg.replace(['\u{fffe}', '\u{ffff}'], "");

    // The tag is weak, since the bytes on the wire depend on the compression.
    let hash = blake3::hash(svg.as_bytes()).to_hex();
    let tag: ETag = format!("W/\"{}\"", &hash[..20])
        .parse()
        .map_err(Error::internal)?;
    let client_has_it = request_headers
        .typed_get::<IfNoneMatch>()
        .is_some_and(|condition| !condition.precondition_passes(&tag));

    let cache_control = if project.settings.private {
        CacheControl::new().with_private()
    } else {
        CacheControl::new().with_public()
    };
    let headers = [
        (header::CONTENT_TYPE, "image/svg+xml; charset=utf-8"),
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; style-src 'unsafe-inline'",
        ),
    ];
    let mut response = if client_has_it {
        (StatusCode::NOT_MODIFIED, headers).into_response()
    } else {
        (headers, svg).into_response()
    };
    response.headers_mut().typed_insert(tag);
    response
        .headers_mut()
        .typed_insert(cache_control.with_max_age(max_age));
    Ok(response)
}
