//! Why a request failed, and whether it is worth sending again.

use std::io;
use std::time::Duration;

use anyhow::anyhow;
use ureq::Body;
use ureq::http::{Response, StatusCode, header};

use crate::clock::Clock;
use crate::http_client::retry_after;
use crate::report::problem::{Code, Problem};
use crate::report::table::one_line;

pub(super) const BAD_URL: &str = "--url must look like https://onpar.example.com";

/// The server is down or overloaded. Nothing is wrong with the input.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(pub String);

/// The server answered that it has failed. That is no outage, since it may be a bug that this very
/// input brings out.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ServerFault(pub String);

/// A failure after which the same request may succeed.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub(super) struct Transient {
    pub reason: String,
    /// How long a busy server asked to wait.
    pub retry_after: Option<Duration>,
    /// True if it becomes a [`ServerFault`] once the retries are used up.
    pub is_fault: bool,
}

impl Transient {
    pub fn new(reason: String) -> Self {
        Self {
            reason,
            retry_after: None,
            is_fault: false,
        }
    }
}

/// Returns true if the same request may succeed later.
pub(in crate::cli) fn is_transient(status: StatusCode) -> bool {
    status.is_server_error()
        || status == StatusCode::REQUEST_TIMEOUT
        || status == StatusCode::TOO_MANY_REQUESTS
}

/// Returns true unless a transient failure says that the server is down or busy. `code` is None if
/// the answer is no problem document, such as a proxy's.
fn is_fault(status: StatusCode, code: Option<Code>) -> bool {
    match (code, status.as_u16()) {
        (Some(Code::Internal | Code::DiskFull), _) => true,
        (_, 408 | 429 | 502..=504) => false,
        // Cloudflare has statuses of its own for a server that it cannot reach.
        (None, 520..=530) => false,
        _ => true,
    }
}

/// Returns the error for a response that is no success. It is a [`Transient`] if a retry may help.
pub(super) fn from_response(mut response: Response<Body>, server_url: &str) -> anyhow::Error {
    let status = response.status();
    let problem = response.body_mut().read_json::<Problem>().ok();
    let reason = match &problem {
        Some(problem) => describe_problem(problem),
        None => describe_status(&response),
    };

    if is_transient(status) {
        let now = Clock::default().now();
        return anyhow!(Transient {
            reason,
            retry_after: retry_after(response.headers(), now.into()),
            is_fault: is_fault(status, problem.map(|problem| problem.code)),
        });
    }
    // A token is often refused because it belongs to another server.
    if status == StatusCode::UNAUTHORIZED {
        return anyhow!("{server_url}: {reason}");
    }
    anyhow!(reason)
}

/// Returns the error for a request without a response. It is a [`Transient`] if a retry may help.
pub(super) fn from_transport(error: &ureq::Error, server_url: &str) -> anyhow::Error {
    if matches!(error, ureq::Error::BadUri(_) | ureq::Error::Http(_)) {
        return anyhow!("{BAD_URL}: {error}");
    }
    // A wrong scheme or certificate is permanent, so --allow-outage must not hide it.
    if is_tls_error(error) {
        return anyhow!("cannot connect securely to {server_url}: {error}");
    }
    Transient::new(format!("cannot reach {server_url}: {error}")).into()
}

fn is_tls_error(error: &ureq::Error) -> bool {
    match error {
        ureq::Error::Tls(_) | ureq::Error::Rustls(_) => true,
        // rustls reports a failed handshake in this way.
        ureq::Error::Io(error) => error.kind() == io::ErrorKind::InvalidData,
        _ => false,
    }
}

/// Returns the server's explanation, and what to do about it on the command line.
fn describe_problem(problem: &Problem) -> String {
    let detail = one_line(&problem.detail);
    match hint(problem) {
        Some(hint) => format!("{detail} (on the command line, {hint})"),
        None => detail,
    }
}

/// Returns the flag or the variable that stands for what the server's explanation asks for.
fn hint(problem: &Problem) -> Option<&'static str> {
    if problem.code == Code::Unauthenticated {
        return Some("set ONPAR_TOKEN");
    }
    match problem.field.as_deref()? {
        "allow_unaligned" => Some("use --allow-unaligned"),
        "platform" => Some("use --platform"),
        _ => None,
    }
}

/// Describes a response that is no problem document, such as a proxy's.
fn describe_status(response: &Response<Body>) -> String {
    let description = format!("the server answered {}", response.status());
    if let Some(location) = response.headers().get(header::LOCATION)
        && let Ok(location) = location.to_str()
    {
        return format!("{description}, and points to {location}; check --url");
    }
    description
}
