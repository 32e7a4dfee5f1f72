//! What every page has: its place in the site, and the links that lead on from it.

use std::borrow::Borrow;
use std::ops::Deref;
use std::sync::Arc;

use askama::Template;
use axum::extract::FromRequestParts;
use axum::http::Method;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Redirect, Response};
use time::OffsetDateTime;

use super::forms::Sent;
use crate::parity::display::plural;
use crate::parity::{Platform, Role, Run, RunId, TestName};
use crate::report::admin::Scope;
use crate::service::{
    Access, Caller, Comparisons, Error, Gaps, History, ProjectState, StoredResults, Wait,
};
use crate::web::problem::{Problem, Result};
use crate::web::site::{Link, Site, SitePath};
use crate::web::{App, api, assets};

/// Each with its path below the project's.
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

/// The part of a page that needs no project.
#[derive(Clone)]
pub struct Shell {
    pub site: Site,
    /// This page, with its query.
    pub here: Link,
    pub access: Option<Access>,
    /// People can sign in through the team's own provider.
    pub has_provider: bool,
    now: OffsetDateTime,
}

#[derive(Clone)]
pub struct Frame {
    pub(super) shell: Shell,
    pub(super) sent: Sent,
    pub project: Arc<ProjectState>,
    pub access: Access,
    pub(super) gaps: Gaps,
}

impl Deref for Frame {
    type Target = Shell;

    fn deref(&self) -> &Shell {
        &self.shell
    }
}

impl FromRequestParts<App> for Shell {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Ok(site) = Site::from_request_parts(parts, app).await;
        let path = parts
            .extensions
            .get::<SitePath>()
            .map_or("", |path| path.0.trim_end_matches('/'));
        let here = site
            .link(path)
            .with_query(parts.uri.query().unwrap_or_default())
            .without("_key");
        Ok(Self {
            here,
            site,
            access: None,
            has_provider: app.login.is_some(),
            now: app.service.clock.now(),
        })
    }
}

impl FromRequestParts<App> for Frame {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let shell = Shell::from_request_parts(parts, app).await?;
        let access = Access::from_request_parts(parts, app).await?;
        Ok(Self {
            shell: Shell {
                access: Some(access.clone()),
                ..shell
            },
            sent: Sent::default(),
            project: Arc::clone(&access.project),
            gaps: Gaps::new(&access).waiting(Wait::FOR_PAGE),
            access,
        })
    }
}

impl Shell {
    pub fn project_shown(&self) -> Option<&ProjectState> {
        self.access.as_ref().map(|access| &*access.project)
    }

    pub fn age(&self, time: &OffsetDateTime) -> String {
        match (self.now - *time).whole_minutes().max(1) {
            minutes @ ..60 => plural(minutes, "minute"),
            minutes @ ..2880 => plural(minutes / 60, "hour"),
            minutes @ ..1_051_200 => plural(minutes / 1440, "day"),
            minutes => plural(minutes / 525_600, "year"),
        }
    }

    /// How many rows of a list of reasons to show.
    pub fn reasons_shown(&self, usually: usize) -> usize {
        if self.here.get("reasons").is_empty() {
            usually
        } else {
            100
        }
    }

    pub fn asset(&self, name: &str) -> Link {
        self.site
            .link(&format!("/static/{name}"))
            .and("v", &*assets::VERSION)
    }

    /// A page of the project.
    pub fn to(&self, path: &str) -> Link {
        self.site.project(
            self.project_shown().map_or("", |project| &project.name),
            path,
        )
    }

    pub fn item(&self, list: &str, id: impl std::fmt::Display) -> Link {
        self.to(&format!("{list}/{id}"))
    }

    /// The navigation, and whether each entry holds this page.
    pub fn sections(&self) -> Vec<(&'static str, Link, bool)> {
        let below = self
            .here
            .path()
            .strip_prefix(self.to("").path())
            .unwrap_or("/elsewhere");
        let below = match below.split('/').nth(1) {
            Some("skip-lists" | "triage") => "/ledger",
            Some("report" | "subscriptions") => "/activity",
            _ => below,
        };
        let holds = |path: &str| {
            if path.is_empty() {
                below.is_empty()
            } else {
                below.starts_with(path)
            }
        };
        SECTIONS
            .map(|(name, path)| (name, self.to(path), holds(path)))
            .into()
    }

    pub fn is_here(&self, link: impl Borrow<Link>) -> bool {
        self.here.path().eq_ignore_ascii_case(link.borrow().path())
    }

    pub fn sign_in(&self) -> Link {
        self.to("/sign-in").and("next", &self.here)
    }

    pub fn may_configure(&self) -> bool {
        self.access
            .as_ref()
            .is_some_and(|access| access.may(Scope::Edit))
    }

    /// The person, or the name of the token, that this browser signed in with.
    pub fn signed_in(&self) -> Option<String> {
        let caller = &self.access.as_ref()?.caller;
        (!matches!(caller, Caller::Anonymous)).then(|| caller.name())
    }
}

impl Frame {
    /// It does not wait for history, and the page says so if something was pending.
    pub fn gaps(&self) -> Gaps {
        self.gaps.clone()
    }

    pub fn history(&self) -> History {
        self.gaps.history.clone()
    }

    pub fn comparisons(&self) -> Comparisons {
        Comparisons::new(&self.access)
    }

    pub fn results(&self) -> StoredResults {
        StoredResults::new(&self.access)
    }

    pub fn may_edit(&self) -> bool {
        self.access.may(Scope::Edit)
    }

    pub fn may_administer(&self) -> bool {
        self.access.may(Scope::Admin)
    }

    /// A route of the API.
    pub fn api(&self, path: &str) -> Link {
        self.site
            .link(&format!("/api/v1/projects/{}{path}", self.project.name))
    }

    /// This view by a route of the API, without the keys that only pages know.
    pub fn json(&self, path: &str) -> Link {
        self.here
            .only(&api::keys::of(
                &Method::GET,
                &format!("{}{path}", api::PROJECT),
            ))
            .onto(self.api(path))
    }

    pub fn test(&self, test: &TestName) -> Link {
        let TestName {
            config,
            suite,
            class,
            name,
        } = test;
        self.to("/test")
            .and("config", config)
            .and("suite", suite)
            .and("class", class)
            .and("name", name)
    }

    pub fn comparison(&self, target: impl ToString) -> Link {
        self.to("/compare").and("target", target)
    }

    /// This kind of page for another run, or the nearest kind that the run has.
    pub fn step_to(&self, run: &RunId) -> Link {
        let (timeline, id) = (&self.project.timeline, *run);
        let is_whole = |run: &Arc<Run>| {
            timeline
                .pair(run)
                .is_some_and(|it| timeline.sides_are_complete(&it) && !it.has_pruned_side())
        };
        let has_moved = |run: &Arc<Run>| {
            is_whole(run)
                && timeline
                    .runs_before(run, timeline.home_branch(run))
                    .find(|it| timeline.is_complete(it, Role::Target))
                    .is_some_and(is_whole)
        };
        match timeline.run(id).filter(|run| timeline.pair(run).is_some()) {
            Some(run) if self.is_here(self.to("/movement")) && has_moved(run) => {
                self.to("/movement").and("to", id)
            }
            Some(_) if !self.here.path().starts_with(self.to("/runs/").path()) => {
                self.comparison(id)
            }
            _ => self.item("/runs", id),
        }
    }

    pub fn style(&self, platform: &Platform, series: impl Borrow<Option<String>>) -> Option<usize> {
        super::charts::style_of(&self.project, platform, series.borrow())
    }

    /// The runs of its series and branch that came just before and just after this one.
    pub fn beside(&self, run: &RunId) -> [Option<RunId>; 2] {
        let timeline = &self.project.timeline;
        let Some(run) = timeline.run(*run).filter(|run| !run.is_pull_request()) else {
            return [None; 2];
        };
        let line = || timeline.runs_in(&run.platform, &run.series, timeline.home_branch(run));
        [
            line().rev().find(|it| it.order() < run.order()),
            line().find(|it| it.order() > run.order()),
        ]
        .map(|it| it.map(|it| it.id))
    }
}

pub fn render(page: &impl Template) -> Result<Response> {
    Ok(Html(page.render().map_err(Error::internal)?).into_response())
}

pub fn redirect(link: &Link) -> Result<Response> {
    Ok(Redirect::to(&link.to_string()).into_response())
}
