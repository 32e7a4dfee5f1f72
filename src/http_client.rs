//! What every outgoing HTTP request has in common, whether the client or the server sends it.

use std::time::{Duration, SystemTime};

use headers::Header;
use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::http::{HeaderMap, header};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

/// Returns the settings that every agent starts from. The caller adds its own timeouts.
///
/// The agent trusts the system's certificates, follows no redirect, and returns a response of any
/// status instead of an error.
pub fn agent_config() -> ConfigBuilder<AgentScope> {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .build();

    Agent::config_builder()
        .user_agent(concat!("onpar/", env!("CARGO_PKG_VERSION")))
        .tls_config(tls)
        .max_redirects(0)
        .http_status_as_error(false)
}

/// Returns how long a response's `Retry-After` asks to wait, in seconds or until a date.
///
/// Returns None if the header is missing or malformed, or if its date has passed.
pub fn retry_after(response_headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    // `headers::RetryAfter` can be written but not inspected, so each form is read on its own.
    let value = response_headers.get(header::RETRY_AFTER)?;
    if let Ok(date) = headers::Date::decode(&mut std::iter::once(value)) {
        return SystemTime::from(date).duration_since(now).ok();
    }

    let seconds = value.to_str().ok()?.trim().parse().ok()?;
    Some(Duration::from_secs(seconds))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds_to_wait(retry_after_header: &str) -> Option<u64> {
        let now = time::macros::datetime!(2026-01-05 06:00 UTC);
        let mut headers = HeaderMap::new();
        headers.insert(header::RETRY_AFTER, retry_after_header.parse().unwrap());
        retry_after(&headers, now.into()).map(|wait| wait.as_secs())
    }

    #[test]
    fn a_wait_is_given_in_seconds_or_as_a_date() {
        assert_eq!(seconds_to_wait("90"), Some(90));
        assert_eq!(seconds_to_wait("Mon, 05 Jan 2026 06:01:30 GMT"), Some(90));
        assert_eq!(seconds_to_wait("Mon, 05 Jan 2026 05:00:00 GMT"), None);
        assert_eq!(seconds_to_wait("soon"), None);
    }
}
