//! Signs and posts JSON.

use ureq::http::{HeaderMap, HeaderValue, Response, StatusCode};
use ureq::unversioned::transport::DefaultConnector;
use ureq::{Agent, Body};

use super::{Guard, NotSent, TIMEOUT};
use crate::clock::Clock;
use crate::http_client::{agent_config, retry_after};

/// Returns the three headers with which the Standard Webhooks scheme signs a body.
pub fn signature_headers(
    secret: &str,
    message_id: &str,
    body: &[u8],
) -> Result<HeaderMap, NotSent> {
    // Receivers compare the timestamp with their own clocks, so a test's clock must not set it.
    let timestamp = Clock::default().now().unix_timestamp();
    let webhook = standardwebhooks::Webhook::new(secret).map_err(NotSent::because)?;
    let signature = webhook
        .sign(message_id, timestamp, body)
        .map_err(NotSent::because)?;

    let mut headers = HeaderMap::new();
    headers.insert("webhook-id", header_value(message_id)?);
    headers.insert("webhook-timestamp", HeaderValue::from(timestamp));
    headers.insert("webhook-signature", header_value(&signature)?);
    Ok(headers)
}

fn header_value(text: &str) -> Result<HeaderValue, NotSent> {
    HeaderValue::from_str(text).map_err(NotSent::because)
}

/// Posts JSON to a URL, if the guard allows the address that its host resolves to.
pub fn post(guard: &Guard, url: &str, headers: &HeaderMap, body: &[u8]) -> Result<(), NotSent> {
    // A proxy or a redirect would take the request past the guard.
    let config = agent_config()
        .proxy(None)
        .max_redirects(0)
        .timeout_global(Some(TIMEOUT))
        .build();
    let agent = Agent::with_parts(config, DefaultConnector::new(), guard.clone());

    let mut request = agent.post(url).content_type("application/json");
    for (name, value) in headers {
        request = request.header(name, value);
    }

    match request.send(body) {
        Ok(response) if response.status().is_success() => Ok(()),
        Ok(response) => Err(refusal(&response)),
        Err(error) => {
            // The URL is a secret, and some of ureq's errors quote it.
            let cause = error.to_string().replace(url, "the address");
            Err(NotSent::because(cause))
        }
    }
}

/// Describes a response whose status is not a success.
fn refusal(response: &Response<Body>) -> NotSent {
    let status = response.status();
    let mut cause = format!("the receiver answered {status}");
    if status.is_redirection() {
        cause.push_str("; redirects are not followed");
    }

    NotSent {
        cause,
        is_final: matches!(status, StatusCode::GONE | StatusCode::PAYLOAD_TOO_LARGE),
        retry_after: retry_after(response.headers(), Clock::default().now().into()),
    }
}
