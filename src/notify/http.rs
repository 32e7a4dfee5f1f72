//! Signs and posts JSON.

use std::time::Duration;

use time::OffsetDateTime;
use time::format_description::well_known::Rfc2822;
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::unversioned::transport::DefaultConnector;

use super::{Guard, NotSent, TIMEOUT};
use crate::clock::Clock;

/// The headers of Standard Webhooks. Receivers hold the time against their own clocks, so it is the real one.
pub fn signature(
    secret: &str,
    id: &str,
    body: &[u8],
) -> Result<[(&'static str, String); 3], NotSent> {
    let now = Clock::default().now().unix_timestamp();
    let signed =
        standardwebhooks::Webhook::new(secret).and_then(|webhook| webhook.sign(id, now, body));
    Ok([
        ("webhook-id", id.into()),
        ("webhook-timestamp", now.to_string()),
        ("webhook-signature", signed.map_err(NotSent::because)?),
    ])
}

/// Uses no proxy and follows no redirect, since either would take it past the guard.
pub fn post(
    guard: &Guard,
    url: &str,
    headers: &[(&str, String)],
    body: &[u8],
) -> Result<(), NotSent> {
    let config = Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(None)
        .user_agent(concat!("onpar/", env!("CARGO_PKG_VERSION")))
        .tls_config(
            TlsConfig::builder()
                .root_certs(RootCerts::PlatformVerifier)
                .build(),
        )
        .timeout_global(Some(TIMEOUT));
    let request = Agent::with_parts(config.build(), DefaultConnector::new(), guard.clone())
        .post(url)
        .content_type("application/json");
    let request = headers.iter().fold(request, |request, (name, value)| {
        request.header(*name, value)
    });
    let response = request
        .send(body)
        .map_err(|error| NotSent::because(error.to_string().replace(url, "the address")))?;
    let status = response.status();
    if status.is_success() {
        return Ok(());
    }
    let advice = if status.is_redirection() {
        "; redirects are not followed"
    } else {
        ""
    };
    let retry_after = response
        .headers()
        .get("retry-after")
        .and_then(|value| value.to_str().ok());
    Err(NotSent {
        cause: format!("the receiver answered {status}{advice}"),
        is_final: matches!(status.as_u16(), 410 | 413),
        retry_after: retry_after.and_then(|text| wait(text, Clock::default().now())),
    })
}

/// `Retry-After` gives seconds or a date.
fn wait(text: &str, now: OffsetDateTime) -> Option<Duration> {
    let until = || {
        (OffsetDateTime::parse(text, &Rfc2822).ok()? - now)
            .try_into()
            .ok()
    };
    text.trim()
        .parse()
        .ok()
        .map(Duration::from_secs)
        .or_else(until)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_given_in_seconds_or_as_a_date() {
        let now = time::macros::datetime!(2026-01-05 06:00 UTC);
        let waits = [
            "90",
            "Mon, 05 Jan 2026 06:01:30 GMT",
            "Mon, 05 Jan 2026 05:00:00 GMT",
            "soon",
        ]
        .map(|text| wait(text, now));
        assert_eq!(
            waits.map(|wait| wait.map(|wait| wait.as_secs())),
            [Some(90), Some(90), None, None]
        );
    }
}
