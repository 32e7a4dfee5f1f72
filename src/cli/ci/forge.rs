//! The comments on a GitHub pull request or a GitLab merge request.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use headers::{Authorization, ContentType, HeaderMapExt};
use serde::{Deserialize, Serialize};
use ureq::Body;
use ureq::http::{Method, Request, StatusCode};

use crate::cli::client::segment;
use crate::cli::environment::env_var;
use crate::http_client::agent_config;

const PER_PAGE: usize = 100;
const MAX_PAGES: usize = 50;
const TIMEOUT: Duration = Duration::from_secs(30);

const GITHUB_ADVICE: &str =
    "the job needs `pull-requests: write`, which a pull request from a fork does not get";
const GITLAB_ADVICE: &str = "GITLAB_TOKEN must be an access token with the scope `api`, \
                             since CI_JOB_TOKEN may not comment";

/// GitHub's or GitLab's API for the comments on one pull request.
pub struct Forge {
    api_url: String,
    token: String,
    /// Where comments are listed and added.
    list_path: String,
    /// Followed by a comment's id, this is where the comment is edited and deleted.
    edit_path: String,
    edit_method: Method,
    /// What to tell the user if the token is refused.
    permission_advice: &'static str,
}

/// A comment that this job's token wrote.
pub struct Comment {
    pub id: u64,
    pub body: String,
}

/// Anybody's comment, as the API gives it.
#[derive(Deserialize)]
struct ApiComment {
    id: u64,
    body: Option<String>,
    /// GitLab calls it `author`, and GitHub `user`. It is null once the account is deleted.
    #[serde(alias = "user")]
    author: Option<User>,
}

#[derive(Deserialize)]
struct User {
    id: Option<u64>,
    /// `Bot` or `User`, on GitHub only.
    r#type: Option<String>,
}

#[derive(Serialize)]
struct CommentRequest<'a> {
    body: &'a str,
}

impl ApiComment {
    /// Returns true if the token's user wrote it. A token without a known user writes as a bot.
    fn is_written_by(&self, token_user: Option<u64>) -> bool {
        let Some(author) = &self.author else {
            return false;
        };
        match token_user {
            Some(id) => author.id == Some(id),
            None => author.r#type.as_deref() == Some("Bot"),
        }
    }
}

impl Forge {
    /// Finds the API and the token in the variables of this CI job.
    pub fn from_environment(pull_request: u64) -> Result<Self> {
        if let Some(repository) = env_var("GITHUB_REPOSITORY") {
            return Self::github(&repository, pull_request);
        }
        if let Some(api_url) = env_var("CI_API_V4_URL") {
            return Self::gitlab(api_url, pull_request);
        }
        bail!("this is no job of GitHub Actions or GitLab CI")
    }

    fn github(repository: &str, pull_request: u64) -> Result<Self> {
        let api_url = env_var("GITHUB_API_URL").context("GITHUB_API_URL is not set")?;
        let token = env_var("GITHUB_TOKEN")
            .or_else(|| env_var("GH_TOKEN"))
            .context("set GITHUB_TOKEN to ${{ github.token }}")?;

        Ok(Self {
            api_url,
            token,
            list_path: format!("/repos/{repository}/issues/{pull_request}/comments"),
            edit_path: format!("/repos/{repository}/issues/comments"),
            edit_method: Method::PATCH,
            permission_advice: GITHUB_ADVICE,
        })
    }

    fn gitlab(api_url: String, merge_request: u64) -> Result<Self> {
        let token = env_var("GITLAB_TOKEN").context(GITLAB_ADVICE)?;
        let project = env_var("CI_MERGE_REQUEST_PROJECT_ID")
            .or_else(|| env_var("CI_PROJECT_ID"))
            .unwrap_or_default();
        let notes_path = format!(
            "/projects/{}/merge_requests/{merge_request}/notes",
            segment(&project)
        );

        Ok(Self {
            api_url,
            token,
            list_path: notes_path.clone(),
            edit_path: notes_path,
            edit_method: Method::PUT,
            permission_advice: GITLAB_ADVICE,
        })
    }

    /// Returns this token's comments that begin with `marker`, oldest first.
    ///
    /// The author is checked because anybody could write the marker.
    pub fn own_comments(&self, marker: &str) -> Result<Vec<Comment>> {
        let token_user = self.token_user();

        let mut own_comments = Vec::new();
        for page in 1..=MAX_PAGES {
            let path = format!("{}?per_page={PER_PAGE}&page={page}", self.list_path);
            let comments: Vec<ApiComment> = self.send(Method::GET, &path, None)?.read_json()?;
            let is_last_page = comments.len() < PER_PAGE;

            for comment in comments {
                if comment.is_written_by(token_user)
                    && let Some(body) = comment.body
                    && body.starts_with(marker)
                {
                    let id = comment.id;
                    own_comments.push(Comment { id, body });
                }
            }
            if is_last_page {
                break;
            }
        }

        own_comments.sort_by_key(|comment| comment.id);
        Ok(own_comments)
    }

    /// Adds a comment, and returns its id.
    pub fn add(&self, text: &str) -> Result<u64> {
        let mut answer = self.send(Method::POST, &self.list_path, Some(text))?;
        let comment: ApiComment = answer.read_json().context("the new comment has no id")?;
        Ok(comment.id)
    }

    pub fn edit(&self, id: u64, text: &str) -> Result<()> {
        let path = format!("{}/{id}", self.edit_path);
        self.send(self.edit_method.clone(), &path, Some(text))?;
        Ok(())
    }

    pub fn delete(&self, id: u64) -> Result<()> {
        let path = format!("{}/{id}", self.edit_path);
        self.send(Method::DELETE, &path, None)?;
        Ok(())
    }

    /// Returns the id of the token's user. GitHub's job token may not ask for it.
    fn token_user(&self) -> Option<u64> {
        let mut answer = self.send(Method::GET, "/user", None).ok()?;
        let user: User = answer.read_json().ok()?;
        user.id
    }

    /// Sends one request, and returns the body of a successful response.
    fn send(&self, method: Method, path: &str, comment_text: Option<&str>) -> Result<Body> {
        let body = match comment_text {
            Some(text) => serde_json::to_string(&CommentRequest { body: text })?,
            None => String::new(),
        };
        let url = format!("{}{path}", self.api_url.trim_end_matches('/'));
        let mut request = Request::builder().method(method).uri(url).body(body)?;
        let headers = request.headers_mut();
        headers.typed_insert(Authorization::bearer(self.token.trim())?);
        headers.typed_insert(ContentType::json());

        let config = agent_config().timeout_global(Some(TIMEOUT)).build();
        let response = config
            .new_agent()
            .run(request)
            .with_context(|| format!("cannot reach {}", self.api_url))?;

        let status = response.status();
        if status.is_success() {
            return Ok(response.into_body());
        }
        let failure = format!("{} answered {status}", self.api_url);
        match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => {
                bail!("{failure}; {}", self.permission_advice)
            }
            _ => bail!(failure),
        }
    }
}
