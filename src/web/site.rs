//! Where onpar is seen from outside, and the addresses of its pages.

use std::borrow::Borrow;
use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

use axum::extract::FromRequestParts;
use axum::http::Uri;
use axum::http::request::Parts;
use headers::{HeaderMapExt, Host};

use super::App;
pub use super::link::Link;
use crate::parity::Platform;
use crate::report::period::PeriodReport;

/// The address under which users reach onpar, such as `https://ci.example.com/onpar`.
#[derive(Clone, Debug)]
pub struct PublicUrl {
    /// The scheme and the host.
    origin: String,
    /// Empty, or a path with no slash at its end.
    pub(super) prefix: String,
}

#[derive(Debug, thiserror::Error)]
#[error("write it like https://ci.example.com/onpar")]
pub struct BadUrl;

impl FromStr for PublicUrl {
    type Err = BadUrl;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let uri: Uri = text.parse().map_err(|_| BadUrl)?;
        let (Some(scheme @ ("http" | "https")), Some(authority), None) =
            (uri.scheme_str(), uri.authority(), uri.query())
        else {
            return Err(BadUrl);
        };
        Ok(Self {
            origin: format!("{scheme}://{authority}"),
            prefix: uri.path().trim_end_matches('/').to_owned(),
        })
    }
}

impl fmt::Display for PublicUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.origin, self.prefix)
    }
}

/// Makes links to onpar's pages: under the configured public URL, else under the request's host.
#[derive(Clone)]
pub struct Site(PublicUrl);

impl FromRequestParts<App> for Site {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Infallible> {
        if let Some(public_url) = &app.public_url {
            return Ok(Self(public_url.clone()));
        }
        let origin = match parts.headers.typed_get::<Host>() {
            Some(host) => format!("http://{host}"),
            None => "http://localhost".into(),
        };
        Ok(Self(PublicUrl {
            origin,
            prefix: String::new(),
        }))
    }
}

impl Site {
    /// Returns a link to a path of the site.
    pub fn link(&self, path: &str) -> Link {
        Link::to(format!("{}{path}", self.0.prefix))
    }

    /// Returns a link to a path below a project's pages.
    pub fn project(&self, project: &str, path: &str) -> Link {
        self.link(&format!("/p/{project}{path}"))
    }

    /// Returns a link that will always show this report's days.
    pub fn report(&self, report: &PeriodReport, platforms: &[Platform]) -> Link {
        self.project(&report.project, "/report")
            .with_query(&report.pinned_query(platforms))
    }

    /// Returns the link with its scheme and host, for use outside the site.
    pub fn absolute(&self, link: impl Borrow<Link>) -> String {
        format!("{}{}", self.0.origin, link.borrow())
    }

    pub fn url(&self) -> String {
        self.0.to_string()
    }

    pub fn is_https(&self) -> bool {
        self.0.origin.starts_with("https")
    }
}

/// A request's path without the public URL's prefix, and without extra slashes at its ends.
#[derive(Clone)]
pub struct SitePath(pub String);
