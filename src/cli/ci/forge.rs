//! The comments on a GitHub pull request or a GitLab merge request.

use std::cell::OnceCell;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail};
use headers::{Authorization, ContentType, HeaderMapExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use ureq::Body;
use ureq::http::{HeaderMap, Method, Request, Response, StatusCode};

use crate::cli::client::{is_transient, segment};
use crate::cli::environment::env_var;
use crate::clock::Clock;
use crate::http_client::{agent_config, retry_after};

const PER_PAGE: usize = 100;
const MAX_PAGES: usize = 50;
const TIMEOUT: Duration = Duration::from_secs(30);
/// How long both forges ask to wait after a rate limit whose headers give no time.
const DEFAULT_RATE_LIMIT_WAIT: Duration = Duration::from_mins(1);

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
    token_user: OnceCell<Option<u64>>,
}

/// Why a request to the forge failed, where that decides what to do next.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The token may not do this, or what it names does not exist.
    #[error("{reason}; {advice}")]
    Refused {
        status: StatusCode,
        reason: String,
        advice: &'static str,
    },
    #[error("{reason}, and asks to wait {} s", wait.as_secs())]
    RateLimit { reason: String, wait: Duration },
    /// The request may or may not have taken effect.
    #[error("{0}")]
    Outage(String),
}

impl Failure {
    /// Returns the status of the answer, if the error is a refusal.
    pub fn refusal(error: &anyhow::Error) -> Option<StatusCode> {
        match error.downcast_ref()? {
            Self::Refused { status, .. } => Some(*status),
            Self::RateLimit { .. } | Self::Outage(_) => None,
        }
    }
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
            token_user: OnceCell::new(),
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
            token_user: OnceCell::new(),
        })
    }

    /// Returns this token's comments that begin with `marker`, oldest first.
    ///
    /// The author is checked because anybody could write the marker.
    pub fn own_comments(&self, marker: &str) -> Result<Vec<Comment>> {
        let token_user = self.token_user()?;

        let mut own_comments = Vec::new();
        for page in 1..=MAX_PAGES {
            let path = format!("{}?per_page={PER_PAGE}&page={page}", self.list_path);
            let comments: Vec<ApiComment> = self.get(&path)?;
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
        // A comment that is added between two pages can move another onto both.
        own_comments.dedup_by_key(|comment| comment.id);
        Ok(own_comments)
    }

    pub fn add(&self, text: &str) -> Result<()> {
        self.send(Method::POST, &self.list_path, Some(text))?;
        Ok(())
    }

    /// Replaces a comment's text. A comment that is gone is no error.
    pub fn edit(&self, id: u64, text: &str) -> Result<()> {
        self.change(self.edit_method.clone(), id, Some(text))
    }

    /// Deletes a comment, unless another job already has.
    pub fn delete(&self, id: u64) -> Result<()> {
        self.change(Method::DELETE, id, None)
    }

    fn change(&self, method: Method, id: u64, text: Option<&str>) -> Result<()> {
        let path = format!("{}/{id}", self.edit_path);
        match self.send(method, &path, text) {
            Ok(_) => Ok(()),
            Err(error) if Failure::refusal(&error) == Some(StatusCode::NOT_FOUND) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Returns the id of the token's user, or None for GitHub's job token, which may not ask.
    fn token_user(&self) -> Result<Option<u64>> {
        if let Some(&id) = self.token_user.get() {
            return Ok(id);
        }
        let id = match self.get::<User>("/user") {
            Ok(user) => user.id,
            Err(error) if Failure::refusal(&error).is_some() => None,
            Err(error) => return Err(error),
        };
        Ok(*self.token_user.get_or_init(|| id))
    }

    fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let answer = self.send(Method::GET, path, None)?.read_json();
        answer.map_err(|error| {
            let reason = format!("cannot read the answer of {}: {error}", self.api_url);
            Failure::Outage(reason).into()
        })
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
        match config.new_agent().run(request) {
            Ok(response) if response.status().is_success() => Ok(response.into_body()),
            Ok(response) => Err(self.failure(response)),
            Err(error) => {
                let reason = format!("cannot reach {}: {error}", self.api_url);
                bail!(Failure::Outage(reason))
            }
        }
    }

    /// Returns the error for a response that is no success.
    fn failure(&self, mut response: Response<Body>) -> anyhow::Error {
        let status = response.status();
        let reason = format!("{} answered {status}", self.api_url);
        let text = response.body_mut().read_to_string().unwrap_or_default();
        let requested_wait = requested_wait(response.headers(), Clock::default().now().into());

        // GitHub may report a rate limit as a 403, which only its headers or its text tell apart.
        let is_rate_limit = match status {
            StatusCode::TOO_MANY_REQUESTS => true,
            StatusCode::FORBIDDEN => requested_wait.is_some() || text.contains("rate limit"),
            _ => is_transient(status) && requested_wait.is_some(),
        };
        if is_rate_limit {
            let wait = requested_wait.unwrap_or(DEFAULT_RATE_LIMIT_WAIT);
            return Failure::RateLimit { reason, wait }.into();
        }

        match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => {
                anyhow!(Failure::Refused {
                    status,
                    reason,
                    advice: self.permission_advice,
                })
            }
            _ if is_transient(status) => anyhow!(Failure::Outage(reason)),
            _ => anyhow!(reason),
        }
    }
}

/// Returns how long a response's headers ask to wait: `Retry-After`, or else the time until a quota
/// that is used up is reset.
fn requested_wait(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    if let Some(wait) = retry_after(headers, now) {
        return Some(wait);
    }
    if quota_header(headers, "remaining")? > 0 {
        return None;
    }
    let reset = Duration::from_secs(quota_header(headers, "reset")?);
    let now = now.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    Some(reset.saturating_sub(now))
}

/// Reads GitHub's header `x-ratelimit-NAME`, or GitLab's `ratelimit-NAME`.
fn quota_header(headers: &HeaderMap, name: &str) -> Option<u64> {
    let value = headers
        .get(format!("x-ratelimit-{name}"))
        .or_else(|| headers.get(format!("ratelimit-{name}")))?;
    value.to_str().ok()?.parse().ok()
}
