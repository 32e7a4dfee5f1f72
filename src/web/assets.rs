//! The style sheets, the script and the icon, from inside the binary.

use std::sync::LazyLock;

use axum::Router;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::App;
use super::extract::Item;
use super::problem::{Problem, Result};

/// Name, media type and content.
const ASSETS: [(&str, &str, &str); 4] = [
    (
        "chart.css",
        "text/css",
        include_str!("../../static/chart.css"),
    ),
    (
        "icon.svg",
        "image/svg+xml",
        include_str!("../../static/icon.svg"),
    ),
    (
        "onpar.css",
        "text/css",
        include_str!("../../static/onpar.css"),
    ),
    (
        "onpar.js",
        "text/javascript",
        include_str!("../../static/onpar.js"),
    ),
];

/// Pages put it into the assets' addresses, so browsers may cache those for ever.
pub static VERSION: LazyLock<String> = LazyLock::new(|| {
    blake3::hash(ASSETS.map(|(.., content)| content).concat().as_bytes()).to_hex()[..10].to_owned()
});

pub fn routes() -> Router<App> {
    Router::new().route("/static/{file}", get(asset))
}

async fn asset(Item(name): Item<String>) -> Result<Response> {
    let found = ASSETS.into_iter().find(|(known, ..)| *known == name);
    let (_, media_type, content) =
        found.ok_or_else(|| Problem::not_found("there is no such file"))?;
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CACHE_CONTROL, "public, max-age=31536000, immutable"),
    ];
    Ok((headers, content).into_response())
}
