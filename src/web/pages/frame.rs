//! What every page of a project has: the project, the visitor's access, and the links onwards.

use std::fmt::Display;
use std::ops::Deref;
use std::sync::Arc;

use askama::Template;
use axum::extract::FromRequestParts;
use axum::http::Method;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Redirect, Response};

use super::forms::{self, Submission};
use super::shell::Shell;
use crate::parity::{Role, Run, RunId, TestName, Timeline};
use crate::report::admin::Scope;
use crate::service::admin::projects;
use crate::service::{
    Access, Comparisons, Error, Gaps, History, ProjectState, StoredResults, Wait,
};
use crate::web::extract::Typed;
use crate::web::problem::{Problem, Result};
use crate::web::site::Link;
use crate::web::{App, api};

/// The context of a project's page. Each handler extracts one and hands it to its template.
///
/// It derefs to [`Shell`], so the shared templates work with either.
#[derive(Clone)]
pub struct Frame {
    shell: Shell,
    pub project: Arc<ProjectState>,
    pub access: Access,
    pub submission: Submission,
    gaps: Gaps,
}

/// The runs just before and just after a run, in its series and on its branch.
#[derive(Default)]
pub struct AdjacentRuns {
    pub previous: Option<RunId>,
    pub next: Option<RunId>,
}

impl Deref for Frame {
    type Target = Shell;

    fn deref(&self) -> &Shell {
        &self.shell
    }
}

impl FromRequestParts<App> for Frame {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let mut shell = Shell::from_request_parts(parts, app).await?;
        let access = Access::from_request_parts(parts, app).await?;
        shell.access = Some(access.clone());

        Ok(Self {
            shell,
            project: Arc::clone(&access.project),
            submission: Submission::default(),
            gaps: Gaps::new(&access).waiting(Wait::FOR_PAGE),
            access,
        })
    }
}

/// The project's data, and what the visitor may do with it.
impl Frame {
    /// Returns a reader that waits only briefly for older runs to be scored. If any remain, the
    /// page says so.
    pub fn gaps(&self) -> Gaps {
        self.gaps.clone()
    }

    /// Returns a reader that, like [`Self::gaps`], waits only briefly.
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

    /// Returns the name of the project's baseline, which is empty if it has none.
    pub fn baseline_name(&self) -> String {
        match projects::info(&self.project).baseline {
            Some(platform) => platform.to_string(),
            None => String::new(),
        }
    }

    /// Returns the runs on either side of this one. A pull request's run has none.
    pub fn adjacent_runs(&self, id: &RunId) -> AdjacentRuns {
        let timeline = &self.project.timeline;
        let Some(run) = timeline.run(*id) else {
            return AdjacentRuns::default();
        };
        if !run.is_branch_run() {
            return AdjacentRuns::default();
        }

        let branch = timeline.home_branch(run);
        let runs = || timeline.runs_in(&run.platform, &run.series, branch);
        let previous = runs().rfind(|earlier| earlier.order() < run.order());
        let next = runs().find(|later| later.order() > run.order());
        AdjacentRuns {
            previous: previous.map(|run| run.id),
            next: next.map(|run| run.id),
        }
    }
}

/// Links.
impl Frame {
    /// Links to the project's route at `path` in the API.
    pub fn api_route(&self, path: &str) -> Link {
        let project = &self.project.name;
        self.site.link(&format!("/api/v1/projects/{project}{path}"))
    }

    /// Links to a route of the API, with those of this page's parameters that the route accepts.
    pub fn view_in_api(&self, path: &str) -> Link {
        let route = format!("{}{path}", api::PROJECT);
        let accepted = api::keys::of(&Method::GET, &route);
        self.here.only(&accepted).onto(self.api_route(path))
    }

    pub fn test_page(&self, test: &TestName) -> Link {
        self.page("/test")
            .and("config", &test.config)
            .and("suite", &test.suite)
            .and("class", &test.class)
            .and("name", &test.name)
    }

    pub fn run_page(&self, run: impl Display) -> Link {
        self.item_page("/runs", run)
    }

    /// Links to the comparison of a run with its baseline.
    pub fn comparison_page(&self, target_run: impl Display) -> Link {
        self.page("/compare").and("target", target_run)
    }

    /// Links to the page that explains why parity moved between two runs.
    pub fn movement_page(&self, from_run: impl Display, to_run: impl Display) -> Link {
        self.page("/movement")
            .and("from", from_run)
            .and("to", to_run)
    }

    /// Links to a release's page at `path`.
    pub fn release_page(&self, name: &str, path: &str) -> Link {
        self.page(&format!("/releases/{name}{path}"))
    }

    /// Links to a release's route at `path` in the API.
    pub fn release_route(&self, name: &str, path: &str) -> Link {
        self.api_route(&format!("/releases/{name}{path}"))
    }

    /// Does what [`Self::view_in_api`] does, for a route below a release.
    pub fn release_in_api(&self, name: &str, path: &str) -> Link {
        let view = self.view_in_api(&format!("/releases/{{name}}{path}"));
        view.onto(self.release_route(name, path))
    }

    /// Links to this kind of page for another run. If that run has no movement to explain, the
    /// link leads to its comparison, and if it has no comparison, to its own page.
    pub fn same_page_for(&self, id: &RunId) -> Link {
        let timeline = &self.project.timeline;
        let Some(run) = timeline.run(*id) else {
            return self.run_page(id);
        };

        let is_on_a_run_page = self.here.path().starts_with(self.page("/runs/").path());
        if is_on_a_run_page || timeline.pair(run).is_none() {
            self.run_page(id)
        } else if self.is_here(self.page("/movement")) && has_movement(timeline, run) {
            self.page("/movement").and("to", id)
        } else {
            self.comparison_page(id)
        }
    }
}

/// Forms.
impl Frame {
    /// Returns a frame whose form shows what was typed.
    pub fn with_typed(mut self, typed: Typed) -> Self {
        self.submission = Submission::new(typed);
        self
    }

    /// Returns `outcome`, unless it refuses what was typed. In that case `show_page` draws the
    /// form again, with the error beside its field.
    pub async fn respond_to_form<F>(
        mut self,
        outcome: Result<Response>,
        typed: Typed,
        show_page: impl FnOnce(Self) -> F,
    ) -> Result<Response>
    where
        F: Future<Output = Result<Response>>,
    {
        let problem = match outcome {
            Err(problem) if forms::is_about_content(&problem) => problem,
            outcome => return outcome,
        };

        let status = problem.status_code();
        self.submission = Submission::refused(typed, problem);
        let page = Box::pin(show_page(self)).await?;
        Ok((status, page).into_response())
    }
}

/// Returns whether a run and the complete run before it can both be compared test by test.
fn has_movement(timeline: &Timeline, run: &Arc<Run>) -> bool {
    if !has_full_comparison(timeline, run) {
        return false;
    }
    timeline
        .runs_before(run, timeline.home_branch(run))
        .find(|earlier| timeline.is_complete(earlier, Role::Target))
        .is_some_and(|previous| has_full_comparison(timeline, previous))
}

/// Returns whether a run has a baseline run, and neither of the two is incomplete or pruned.
fn has_full_comparison(timeline: &Timeline, run: &Arc<Run>) -> bool {
    let Some(pairing) = timeline.pair(run) else {
        return false;
    };
    timeline.sides_are_complete(&pairing) && !pairing.has_pruned_side()
}

/// Answers with a page.
pub fn render(page: &impl Template) -> Result<Response> {
    let html = page.render().map_err(Error::internal)?;
    Ok(Html(html).into_response())
}

/// Answers by sending the browser to `link`.
pub fn redirect(link: &Link) -> Result<Response> {
    Ok(Redirect::to(&link.to_string()).into_response())
}
