//! The page with the lines that connect a CI job to a project.
//!
//! It stands in for the overview until there is something to compare.

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use serde::Deserialize;

use super::frame::{Frame, render};
use crate::parity::Platform;
use crate::web::App;
use crate::web::extract::Query;
use crate::web::problem::Result;

/// The platform that the lines name if the project has no target yet.
const EXAMPLE_PLATFORM: &str = "rocm/mi350";
/// Fetches the client from the server into the current folder.
const DOWNLOAD_CLIENT: &str =
    r#"curl -fsS --retry 4 "$ONPAR_URL/client/$(uname -m).tar.gz" | tar -xz onpar"#;

#[derive(Default, Deserialize)]
pub struct SetUpQuery {
    /// The platform whose results the job uploads.
    platform: Option<Platform>,
}

#[derive(Template)]
#[template(path = "set_up.html")]
struct SetUpPage {
    frame: Frame,
    baseline: String,
    platform: String,
    /// Whether this server hands out the client.
    has_client: bool,
}

/// The commands need no quoting, because the names of projects and platforms hold no character
/// that is special to a shell, to YAML's blocks or to Groovy.
impl SetUpPage {
    fn export_line(&self) -> String {
        let url = self.frame.site.url();
        let project = &self.frame.project.name;
        format!("export ONPAR_URL={url} ONPAR_PROJECT={project}")
    }

    /// Returns the commands for a first upload by hand.
    fn shell_lines(&self) -> String {
        let baseline = &self.baseline;
        let platform = &self.platform;
        let has_runs = !self.frame.project.active_platforms().is_empty();

        let mut lines = vec![
            self.export_line(),
            "export ONPAR_TOKEN=…  # the admin token, or one from below".to_owned(),
        ];
        if !has_runs && platform != baseline {
            lines.push(format!("onpar upload baseline.xml --platform {baseline}"));
        }
        lines.push(format!("onpar upload results.xml --platform {platform}"));
        lines.join("\n")
    }

    /// Returns the command for an upload without the client.
    fn curl_command(&self) -> String {
        let route = self.frame.api_route("/uploads");
        let url = self
            .frame
            .site
            .absolute(route.and("platform", &self.platform));
        let revision = "commit=$(git rev-parse HEAD)&branch=$(git branch --show-current)";
        let lines = [
            r"curl --fail-with-body --data-binary @results.xml \",
            r#"  -H "Authorization: Bearer $ONPAR_TOKEN" \"#,
            &format!(r#"  "{url}&{revision}""#),
        ];
        lines.join("\n")
    }

    /// Returns the command that makes CI's token.
    fn token_command(&self) -> String {
        let url = self.frame.site.url();
        let project = &self.frame.project.name;
        format!("onpar token create ci --scope upload --project {project} --url {url}")
    }

    /// Returns the commands that a CI job runs after its tests.
    fn upload_lines(&self) -> String {
        let export = self.export_line();
        let upload = format!("upload reports --platform {}", self.platform);
        if self.has_client {
            format!("{export}\n{DOWNLOAD_CLIENT}\n./onpar {upload}")
        } else {
            format!("{export}\nonpar {upload}")
        }
    }
}

pub async fn show(
    State(app): State<App>,
    frame: Frame,
    Query(query): Query<SetUpQuery>,
) -> Result<Response> {
    let first_target = frame.project.targets().into_iter().next();
    let platform = match query.platform.or(first_target) {
        Some(platform) => platform.to_string(),
        None => EXAMPLE_PLATFORM.to_owned(),
    };

    render(&SetUpPage {
        baseline: frame.baseline_name(),
        frame,
        platform,
        has_client: !app.clients.is_empty(),
    })
}
