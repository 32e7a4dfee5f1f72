//! What every page has, even one that is about no project: its address, header and navigation.

use std::borrow::Borrow;
use std::fmt::Display;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use time::OffsetDateTime;

use super::forms::IDEMPOTENCY_KEY;
use crate::parity::display::plural;
use crate::report::admin::Scope;
use crate::service::{Access, Caller, ProjectState};
use crate::web::problem::{Problem, Result};
use crate::web::site::{Link, Site, SitePath};
use crate::web::{App, assets};

/// The entries of the navigation: each a name, and a path below the project's.
const SECTIONS: [(&str, &str); 10] = [
    ("Overview", ""),
    ("Activity", "/activity"),
    ("Trends", "/trend"),
    ("Support", "/support"),
    ("Compare", "/compare"),
    ("Ledger", "/ledger"),
    ("Flaky", "/flaky"),
    ("Runs", "/runs"),
    ("Rules", "/rules"),
    ("Releases", "/releases"),
];

/// How many rows a short list has after "Show all" was chosen.
const EXPANDED_ROWS: usize = 100;

/// The part of a page's frame that needs no project.
#[derive(Clone)]
pub struct Shell {
    pub site: Site,
    /// This page's address, with its query.
    pub here: Link,
    /// The visitor's access to the project that the header shows, if it shows one.
    pub access: Option<Access>,
    /// Whether people can sign in through the team's identity provider.
    pub has_provider: bool,
    now: OffsetDateTime,
}

/// An entry of the navigation.
pub struct Section {
    pub name: &'static str,
    pub link: Link,
    /// Whether this page belongs to the section.
    pub is_current: bool,
}

impl FromRequestParts<App> for Shell {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Ok(site) = Site::from_request_parts(parts, app).await;
        let path = match parts.extensions.get::<SitePath>() {
            Some(SitePath(path)) => path.trim_end_matches('/'),
            None => "",
        };
        let query = parts.uri.query().unwrap_or_default();

        Ok(Self {
            here: site.link(path).with_query(query).without(IDEMPOTENCY_KEY),
            site,
            access: None,
            has_provider: app.login.is_some(),
            now: app.service.clock.now(),
        })
    }
}

impl Shell {
    /// Returns the project that the header shows.
    pub fn project_shown(&self) -> Option<&ProjectState> {
        self.access.as_ref().map(|access| &*access.project)
    }

    /// Returns the text that names the project after a page's own title.
    pub fn title_suffix(&self) -> String {
        match self.project_shown() {
            Some(project) => format!(" · {}", project.name),
            None => String::new(),
        }
    }

    /// Returns why the project shows no results although some have arrived.
    pub fn default_branch_warning(&self) -> Option<String> {
        self.project_shown()?.default_branch_warning()
    }

    /// Returns the name of the person or the token that this browser signed in with.
    pub fn signed_in_name(&self) -> Option<String> {
        match &self.access.as_ref()?.caller {
            Caller::Anonymous => None,
            caller => Some(caller.name()),
        }
    }

    /// Returns whether the visitor may open the project's settings.
    pub fn may_configure(&self) -> bool {
        self.access
            .as_ref()
            .is_some_and(|access| access.may(Scope::Edit))
    }

    /// Returns the entries of the navigation.
    pub fn sections(&self) -> Vec<Section> {
        let section = |(name, path)| Section {
            name,
            link: self.page(path),
            is_current: self.is_in_section(path),
        };
        SECTIONS.into_iter().map(section).collect()
    }

    fn is_in_section(&self, section_path: &str) -> bool {
        let home = self.page("");
        let Some(path) = self.here.path().strip_prefix(home.path()) else {
            return false;
        };
        if section_path.is_empty() {
            return path.is_empty();
        }

        // Some pages belong to a section whose path they do not share.
        match path.split('/').nth(1) {
            Some("skip-lists" | "triage") => section_path == "/ledger",
            Some("report" | "subscriptions") => section_path == "/activity",
            _ => path.starts_with(section_path),
        }
    }

    /// Returns the time since `time` in a fitting unit, such as `3 hours`.
    pub fn age(&self, time: &OffsetDateTime) -> String {
        const DAYS_IN_A_YEAR: i64 = 365;

        let age = self.now - *time;
        if age.whole_hours() < 1 {
            plural(age.whole_minutes().max(1), "minute")
        } else if age.whole_days() < 2 {
            plural(age.whole_hours(), "hour")
        } else if age.whole_days() < 2 * DAYS_IN_A_YEAR {
            plural(age.whole_days(), "day")
        } else {
            plural(age.whole_days() / DAYS_IN_A_YEAR, "year")
        }
    }

    /// Returns whether "Show all" was chosen for the page's short lists.
    pub fn shows_all_rows(&self) -> bool {
        !self.here.get("reasons").is_empty()
    }

    /// Returns how many rows of a short list to show.
    pub fn rows_shown(&self, default: usize) -> usize {
        if self.shows_all_rows() {
            EXPANDED_ROWS
        } else {
            default
        }
    }

    /// Links to this page with its short lists expanded.
    pub fn with_all_rows(&self) -> Link {
        self.here.with("reasons", "all")
    }

    /// Returns whether `link` leads to this page, whatever its query.
    pub fn is_here(&self, link: impl Borrow<Link>) -> bool {
        self.here.path().eq_ignore_ascii_case(link.borrow().path())
    }

    /// Links to a file of `static/`. The version in the link lets browsers cache the file.
    pub fn asset(&self, name: &str) -> Link {
        self.site
            .link(&format!("/static/{name}"))
            .and("v", &*assets::VERSION)
    }

    /// Links to the project's page at `path`.
    pub fn page(&self, path: &str) -> Link {
        let project = self.project_shown().map_or("", |project| &project.name);
        self.site.project(project, path)
    }

    /// Links to the page of one item, below the page that lists it.
    pub fn item_page(&self, list_path: &str, id: impl Display) -> Link {
        self.page(list_path).below(id)
    }

    /// Links to the sign-in form, which leads back to this page.
    pub fn sign_in_page(&self) -> Link {
        self.page("/sign-in").and("next", &self.here)
    }
}
