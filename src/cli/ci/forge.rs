//! The comments on a GitHub pull request or a GitLab merge request.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use ureq::http::Request;

use crate::cli::client::{agent, env_var, segment};
use crate::cli::output::items;

const PER_PAGE: usize = 100;
const MOST_PAGES: usize = 50;

pub struct Forge {
    api: String,
    token: String,
    /// Where comments are listed and added, and below which they are edited.
    comments: String,
    edits: (&'static str, String),
    advice: &'static str,
}

pub struct Comment {
    pub id: u64,
    pub body: String,
}

impl Forge {
    pub fn of_job(number: u64) -> Result<Self> {
        if let Some(repository) = env_var("GITHUB_REPOSITORY") {
            return Ok(Self {
                api: env_var("GITHUB_API_URL").context("GITHUB_API_URL is not set")?,
                token: env_var("GITHUB_TOKEN")
                    .or_else(|| env_var("GH_TOKEN"))
                    .context("set GITHUB_TOKEN to ${{ github.token }}")?,
                comments: format!("/repos/{repository}/issues/{number}/comments"),
                edits: ("PATCH", format!("/repos/{repository}/issues/comments")),
                advice: "the job needs `pull-requests: write`, which a pull request from a fork does not get",
            });
        }
        let api =
            env_var("CI_API_V4_URL").context("this is no job of GitHub Actions or GitLab CI")?;
        let project = env_var("CI_MERGE_REQUEST_PROJECT_ID")
            .or_else(|| env_var("CI_PROJECT_ID"))
            .unwrap_or_default();
        let comments = format!(
            "/projects/{}/merge_requests/{number}/notes",
            segment(&project)
        );
        let advice = "GITLAB_TOKEN must be an access token with the scope `api`, since CI_JOB_TOKEN may not comment";
        Ok(Self {
            api,
            token: env_var("GITLAB_TOKEN").context(advice)?,
            edits: ("PUT", comments.clone()),
            comments,
            advice,
        })
    }

    fn call(&self, method: &str, path: &str, body: Option<&str>) -> Result<Value> {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.api.trim_end_matches('/')))
            .header("authorization", format!("Bearer {}", self.token.trim()))
            .header("content-type", "application/json");
        let agent = agent();
        let request = request.body(
            body.map(|body| json!({ "body": body }).to_string())
                .unwrap_or_default(),
        )?;
        let request = agent
            .configure_request(request)
            .timeout_global(Some(Duration::from_secs(30)))
            .build();
        let mut response = agent
            .run(request)
            .with_context(|| format!("cannot reach {}", self.api))?;
        match response.status() {
            status if status.is_success() => {
                Ok(response.body_mut().read_json().unwrap_or_default())
            }
            status if matches!(status.as_u16(), 401 | 403 | 404) => {
                bail!("{} answered {status}; {}", self.api, self.advice)
            }
            status => bail!("{} answered {status}", self.api),
        }
    }

    /// Those that begin so, oldest first. Anybody could write that beginning, so the author must be this token's.
    pub fn own_comments(&self, beginning: &str) -> Result<Vec<Comment>> {
        // GitHub's job token may not ask who it is. It writes as a bot.
        let own_id = self
            .call("GET", "/user", None)
            .ok()
            .and_then(|user| user["id"].as_u64());
        let is_own = |comment: &&Value| {
            let author = comment.get("user").unwrap_or(&comment["author"]);
            own_id.map_or(author["type"] == "Bot", |id| author["id"] == id)
        };
        let read = |comment: &Value| {
            Some(Comment {
                id: comment["id"].as_u64()?,
                body: comment["body"].as_str()?.into(),
            })
        };
        let mut found = Vec::new();
        for page in 1..=MOST_PAGES {
            let comments = self.call(
                "GET",
                &format!("{}?per_page={PER_PAGE}&page={page}", self.comments),
                None,
            )?;
            found.extend(
                items(&comments)
                    .filter(is_own)
                    .filter_map(read)
                    .filter(|it| it.body.starts_with(beginning)),
            );
            if items(&comments).count() < PER_PAGE {
                break;
            }
        }
        found.sort_by_key(|comment| comment.id);
        Ok(found)
    }

    /// Returns its id.
    pub fn add(&self, body: &str) -> Result<u64> {
        self.call("POST", &self.comments, Some(body))?["id"]
            .as_u64()
            .context("the new comment has no id")
    }

    pub fn edit(&self, id: u64, body: &str) -> Result<()> {
        self.call(self.edits.0, &format!("{}/{id}", self.edits.1), Some(body))
            .map(drop)
    }

    pub fn delete(&self, id: u64) -> Result<()> {
        self.call("DELETE", &format!("{}/{id}", self.edits.1), None)
            .map(drop)
    }
}
