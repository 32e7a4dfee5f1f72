//! Serves the style sheets, the script and the icon, which are compiled into the binary.

use std::sync::LazyLock;

use axum::Router;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::App;
use super::extract::Item;
use super::problem::{Problem, Result};

struct Asset {
    name: &'static str,
    media_type: &'static str,
    content: &'static str,
}

const ASSETS: [Asset; 4] = [
    Asset {
        name: "chart.css",
        media_type: "text/css",
        content: include_str!("../../static/chart.css"),
    },
    Asset {
        name: "icon.svg",
        media_type: "image/svg+xml",
        content: include_str!("../../static/icon.svg"),
    },
    Asset {
        name: "onpar.css",
        media_type: "text/css",
        content: include_str!("../../static/onpar.css"),
    },
    Asset {
        name: "onpar.js",
        media_type: "text/javascript",
        content: include_str!("../../static/onpar.js"),
    },
];

/// A short hash of all assets. It is part of their URLs, so browsers may cache them forever.
pub static VERSION: LazyLock<String> = LazyLock::new(|| {
    let mut hasher = blake3::Hasher::new();
    for asset in &ASSETS {
        hasher.update(asset.content.as_bytes());
    }
    hasher.finalize().to_hex()[..10].to_owned()
});

pub fn routes() -> Router<App> {
    Router::new().route("/static/{file}", get(asset))
}

async fn asset(Item(name): Item<String>) -> Result<Response> {
    let Some(asset) = ASSETS.iter().find(|asset| asset.name == name) else {
        return Err(Problem::not_found("there is no such file"));
    };
    let headers = [
        (header::CONTENT_TYPE, asset.media_type),
        (header::CACHE_CONTROL, "public, max-age=31536000, immutable"),
    ];
    Ok((headers, asset.content).into_response())
}
