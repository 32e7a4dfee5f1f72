//! The client of an onpar server.
//!
//! This module sends requests and retries them. Its submodules choose the token, encode the body,
//! classify failures and read answers.

mod answer;
mod failure;
mod payload;
mod token;
mod url;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use headers::{Authorization, HeaderMapExt};
use ureq::http::{Method, Request, request};
use ureq::{Agent, Body};

pub use self::answer::Answer;
pub(super) use self::failure::is_transient;
use self::failure::{BAD_URL, Transient};
pub use self::failure::{ServerFault, Unreachable};
pub use self::payload::{Multipart, Payload};
pub use self::url::{segment, with_query};
use crate::http_client::agent_config;

const BAD_TOKEN: &str = "a token must be one line";

const FIRST_RETRY_DELAY: Duration = Duration::from_millis(500);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(32);
/// The retries that a busy server asks for have this limit, and do not count towards `--retries`.
const MAX_BUSY_RETRIES: u32 = 60;
const MAX_BUSY_DELAY: Duration = Duration::from_secs(120);

/// The flags that say which server to ask, and with which token.
#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub struct Server {
    /// The server's address
    #[arg(
        long,
        env = "ONPAR_URL",
        default_value = "http://127.0.0.1:8080",
        hide_env_values = true
    )]
    url: String,
    /// A token, which wins over the admin token unless a command needs that; without one,
    /// ONPAR_ADMIN_TOKEN is used, or in GitHub Actions the workflow's OIDC token
    #[arg(long, env = "ONPAR_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// How many times to retry when the server cannot be reached
    #[arg(long, env = "ONPAR_RETRIES", value_name = "N", default_value_t = 4)]
    retries: usize,
    /// Use ONPAR_ADMIN_TOKEN even if ONPAR_TOKEN is set too.
    #[arg(skip)]
    pub prefers_admin: bool,
    /// Without any token, ask GitHub Actions for an OIDC token.
    #[arg(skip)]
    pub may_use_oidc: bool,
}

impl Server {
    /// Returns the server's URL without any user or password, for messages and links.
    pub fn url(&self) -> String {
        url::without_credentials(self.url.trim_end_matches('/'))
    }

    /// Checks once, without retries, that the server and its database answer.
    pub fn check_health(mut self) -> Result<()> {
        self.retries = 0;
        self.send(&Method::GET, "/healthz", &Payload::None)?;
        Ok(())
    }

    /// Sends a request, with retries if need be, and returns the body of the successful response.
    ///
    /// Once the retries are used up, it fails with [`ServerFault`] if any attempt met one, and
    /// otherwise with [`Unreachable`].
    fn send(&self, method: &Method, path: &str, payload: &Payload) -> Result<Body> {
        // An attempt that fails may still have taken effect. The key lets the server recognise the
        // next attempt as a repeat.
        let idempotency_key = random_hex();
        let mut schedule = RetrySchedule::new(self.retries);
        // A server that fails on a request and then goes down is still at fault.
        let mut fault = None;

        loop {
            let failure = match self.send_once(method, path, payload, &idempotency_key) {
                Ok(body) => return Ok(body),
                // Any other error is permanent, and is returned.
                Err(error) => error.downcast::<Transient>()?,
            };
            if failure.is_fault {
                fault = Some(ServerFault(failure.reason.clone()));
            }
            let Some(delay) = schedule.next_delay(&failure) else {
                match fault {
                    Some(fault) => bail!(fault),
                    None => bail!(Unreachable(failure.reason)),
                }
            };

            eprintln!("{failure}; trying again in {:.1} s", delay.as_secs_f64());
            std::thread::sleep(delay);
        }
    }

    /// Makes one attempt. Fails with [`Transient`] if another attempt may succeed.
    fn send_once(
        &self,
        method: &Method,
        path: &str,
        payload: &Payload,
        idempotency_key: &str,
    ) -> Result<Body> {
        let request = self.request_head(method, path, idempotency_key)?;
        match payload.send(&agent(), request)? {
            Ok(response) if response.status().is_success() => Ok(response.into_body()),
            Ok(response) => Err(failure::from_response(response, &self.url())),
            Err(error) => Err(failure::from_transport(&error, &self.url())),
        }
    }

    /// Builds all of a request but its body and the headers that describe the body.
    fn request_head(
        &self,
        method: &Method,
        path: &str,
        idempotency_key: &str,
    ) -> Result<request::Parts> {
        let url = format!("{}{path}", self.url.trim_end_matches('/'));
        let mut builder = Request::builder().method(method).uri(url);
        if method != Method::GET {
            builder = builder.header("idempotency-key", idempotency_key);
        }
        let (mut head, ()) = builder.body(()).context(BAD_URL)?.into_parts();

        if let Some(token) = self.token()? {
            let authorization = Authorization::bearer(token.trim()).context(BAD_TOKEN)?;
            head.headers.typed_insert(authorization);
        }
        Ok(head)
    }
}

/// Decides whether one request is sent again, and after what delay.
///
/// Every delay has a random part, so that shards that failed together do not retry together.
struct RetrySchedule {
    backoff: ExponentialBackoff,
    busy_retries_left: u32,
}

impl RetrySchedule {
    fn new(retries: usize) -> Self {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(FIRST_RETRY_DELAY)
            .with_max_delay(MAX_RETRY_DELAY)
            .with_max_times(retries)
            .with_jitter()
            .build();
        Self {
            backoff,
            busy_retries_left: if retries == 0 { 0 } else { MAX_BUSY_RETRIES },
        }
    }

    /// Returns None if the client should give up.
    fn next_delay(&mut self, failure: &Transient) -> Option<Duration> {
        let Some(requested_delay) = failure.retry_after else {
            return self.backoff.next();
        };

        self.busy_retries_left = self.busy_retries_left.checked_sub(1)?;
        let jitter = rand::random_range(1.0..1.3);
        Some(requested_delay.min(MAX_BUSY_DELAY).mul_f64(jitter))
    }
}

/// Returns an agent whose timeouts allow for a large upload, and for the server to read it.
fn agent() -> Agent {
    agent_config()
        .timeout_connect(Some(Duration::from_secs(10)))
        .timeout_send_body(Some(Duration::from_hours(1)))
        .timeout_recv_response(Some(Duration::from_mins(10)))
        .build()
        .new_agent()
}

/// Returns 128 random bits as text.
fn random_hex() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}
