//! Where onpar is seen from outside, and the addresses of its pages.

use std::borrow::Borrow;
use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{Uri, header};

use super::App;
use crate::parity::Platform;
use crate::report::period::PeriodReport;

/// Such as `https://ci.example.com/onpar`.
#[derive(Clone, Debug)]
pub struct PublicUrl {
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
        let parts = |uri: Uri| {
            let scheme = uri
                .scheme_str()
                .filter(|scheme| ["http", "https"].contains(scheme) && uri.query().is_none())?;
            let prefix = uri.path().trim_end_matches('/').to_owned();
            Some(Self {
                origin: format!("{scheme}://{}", uri.authority()?),
                prefix,
            })
        };
        text.parse().ok().and_then(parts).ok_or(BadUrl)
    }
}

impl fmt::Display for PublicUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin, self.prefix)
    }
}

/// The configured public URL, else the host that this request named.
#[derive(Clone)]
pub struct Site(PublicUrl);

impl FromRequestParts<App> for Site {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Infallible> {
        let host = parts
            .headers
            .get(header::HOST)
            .and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let origin = format!(
            "http://{}",
            host.as_ref().map_or("localhost", Authority::as_str)
        );
        Ok(Self(app.public_url.clone().unwrap_or(PublicUrl {
            origin,
            prefix: String::new(),
        })))
    }
}

impl Site {
    /// A link within the site.
    pub fn link(&self, path: &str) -> Link {
        Link {
            path: format!("{}{path}", self.0.prefix),
            query: Vec::new(),
        }
    }

    pub fn project(&self, project: &str, path: &str) -> Link {
        self.link(&format!("/p/{project}{path}"))
    }

    /// A link that keeps to the report's days.
    pub fn report(&self, report: &PeriodReport, platforms: &[Platform]) -> Link {
        self.project(&report.project, "/report")
            .with_query(&report.pinned_query(platforms))
    }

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

/// A request's path without the public URL's prefix, and without the slashes that a careless link adds.
#[derive(Clone)]
pub struct SitePath(pub String);

#[derive(Clone)]
pub struct Link {
    path: String,
    query: Vec<(String, String)>,
}

impl Link {
    /// Empty values, which forms send for fields left alone, are dropped.
    pub fn with_query(mut self, query: &str) -> Self {
        self.query = form_urlencoded::parse(query.as_bytes())
            .into_owned()
            .filter(|(_, value)| !value.is_empty())
            .collect();
        self
    }

    /// Without these keys, given as one text with spaces between.
    pub fn without(&self, keys: &str) -> Self {
        let mut link = self.clone();
        link.query
            .retain(|(key, _)| !keys.split(' ').any(|dropped| dropped == key));
        link
    }

    pub fn only(&self, keys: &[&str]) -> Self {
        let mut link = self.clone();
        link.query.retain(|(key, _)| keys.contains(&key.as_str()));
        link
    }

    pub fn and(mut self, key: &str, value: impl ToString) -> Self {
        self.query.extend(
            Some((key.to_owned(), value.to_string())).filter(|(_, value)| !value.is_empty()),
        );
        self
    }

    /// Any change but of the page goes back to the first page.
    pub fn with(&self, key: &str, value: impl ToString) -> Self {
        self.without(key).without("page").and(key, value)
    }

    pub fn below(self, step: impl std::fmt::Display) -> Self {
        Self {
            path: format!("{}/{step}", self.path),
            ..self
        }
    }

    /// The same query on another path.
    pub fn onto(&self, other: Self) -> Self {
        Self {
            path: other.path,
            query: self.query.clone(),
        }
    }

    pub fn get(&self, key: &str) -> &str {
        self.query
            .iter()
            .find(|(found, _)| found == key)
            .map_or("", |(_, value)| value)
    }

    pub fn holds(&self, key: &str, value: impl std::fmt::Display) -> bool {
        value.to_string().eq(self.get(key))
    }

    pub fn into_pairs(self) -> Vec<(String, String)> {
        self.query
    }

    pub fn has_query(&self) -> bool {
        !self.query.is_empty()
    }

    pub fn path(&self) -> &str {
        &self.path
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(&self.query)
            .finish();
        // A slash is safe in a query, and platforms read better with it.
        write!(
            f,
            "{}{}{}",
            self.path,
            if query.is_empty() { "" } else { "?" },
            query.replace("%2F", "/")
        )
    }
}
