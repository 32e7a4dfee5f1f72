//! The lines that connect a CI job to a project. It stands in for the overview until there is something to compare.

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use serde::Deserialize;

use super::frame::{Frame, render};
use crate::parity::Platform;
use crate::service::admin::projects;
use crate::web::App;
use crate::web::extract::Query;
use crate::web::problem::Result;

#[derive(Default, Deserialize)]
pub struct Job {
    platform: Option<Platform>,
}

#[derive(Template)]
#[template(path = "set_up.html")]
struct SetUpPage {
    f: Frame,
    baseline: String,
    platform: String,
    has_client: bool,
}

impl SetUpPage {
    /// Names and platforms hold nothing that is special to a shell, YAML's blocks or Groovy.
    fn upload_lines(&self) -> String {
        let Self { f, platform, .. } = self;
        let program = match self.has_client {
            true => {
                "curl -fsS --retry 4 \"$ONPAR_URL/client/$(uname -m).tar.gz\" | tar -xz onpar\n./onpar"
            }
            false => "onpar",
        };
        let settings = format!(
            "export ONPAR_URL={} ONPAR_PROJECT={}",
            f.site.url(),
            f.project.name
        );
        format!("{settings}\n{program} upload reports --platform {platform}")
    }
}

pub async fn show(State(app): State<App>, f: Frame, Query(job): Query<Job>) -> Result<Response> {
    let baseline = projects::info(&f.project)
        .baseline
        .map(|platform| platform.to_string())
        .unwrap_or_default();
    let platform = job
        .platform
        .or_else(|| f.project.targets().into_iter().next());
    let platform = platform.map_or("rocm/mi350".into(), |platform| platform.to_string());
    render(&SetUpPage {
        baseline,
        platform,
        has_client: !app.clients.is_empty(),
        f,
    })
}
