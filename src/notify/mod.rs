//! Sends a message to a webhook, to Slack or by email.
//!
//! Each call blocks. Over HTTP it takes ten seconds at most.

mod guard;
mod http;
mod mail;

use std::time::Duration;

use ureq::http::{HeaderMap, Uri};

pub use self::guard::Guard;
pub use self::mail::Mail;
use crate::report::events::{Channel, Digest, SubscriptionSettings};

const TIMEOUT: Duration = Duration::from_secs(10);

/// Why a message was not sent. The text never holds an address or a secret, so it may be shown.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct NotSent {
    pub cause: String,
    /// True if the receiver will never take this message, so another attempt is pointless.
    pub is_final: bool,
    /// How long the receiver asked to wait before the next attempt.
    pub retry_after: Option<Duration>,
}

impl NotSent {
    /// Returns a failure after which the message may be sent again.
    fn because(cause: impl ToString) -> Self {
        Self {
            cause: cause.to_string(),
            is_final: false,
            retry_after: None,
        }
    }
}

/// Sends messages over every channel that the operator has set up.
pub struct Notifier {
    pub guard: Guard,
    /// None if the server was started without an SMTP server.
    pub mail: Option<Mail>,
}

impl Notifier {
    /// Checks that messages could be sent to the address of a new subscription.
    pub fn check(&self, channel: Channel, address: &str) -> Result<(), NotSent> {
        match channel {
            Channel::Webhook | Channel::Slack => self.guard.check_url(address),
            Channel::Email => {
                self.require_mail()?;
                mail::recipients(address)?;
                Ok(())
            }
        }
    }

    /// Sends the digest to a subscriber. `message_id` must be the same in each attempt.
    pub fn send(
        &self,
        subscription: &SubscriptionSettings,
        message_id: &str,
        digest: &Digest<'_>,
    ) -> Result<(), NotSent> {
        let address = &subscription.to;
        match subscription.kind {
            Channel::Webhook => self.send_webhook(subscription, message_id, digest),
            Channel::Slack => {
                let body = digest.slack().to_string();
                http::post(&self.guard, address, &HeaderMap::new(), body.as_bytes())
            }
            Channel::Email => self.require_mail()?.send(address, digest),
        }
    }

    /// Signs and posts the digest's first event. A webhook takes one event in each request.
    fn send_webhook(
        &self,
        subscription: &SubscriptionSettings,
        message_id: &str,
        digest: &Digest<'_>,
    ) -> Result<(), NotSent> {
        let event = digest.events[0].body(digest.first_event_id, digest.project, digest.home);
        let body = serde_json::to_vec(&event).map_err(NotSent::because)?;

        let secret = subscription.secret.as_deref().unwrap_or_default();
        let headers = http::signature_headers(secret, message_id, &body)?;
        http::post(&self.guard, &subscription.to, &headers, &body)
    }

    fn require_mail(&self) -> Result<&Mail, NotSent> {
        self.mail.as_ref().ok_or_else(|| {
            NotSent::because("this server sends no email; start it with --smtp-url and --mail-from")
        })
    }
}

/// Returns the part of an address that may be shown.
///
/// Of a URL that is only the host, since a webhook's path works as its password.
pub fn shown_address(channel: Channel, address: &str) -> String {
    match channel {
        Channel::Email => address.to_owned(),
        Channel::Webhook | Channel::Slack => {
            let uri: Uri = address.parse().unwrap_or_default();
            format!("{}/…", uri.host().unwrap_or_default())
        }
    }
}
