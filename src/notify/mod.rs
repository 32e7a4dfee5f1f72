//! Sends a message to a webhook, to Slack or by email. Each call blocks, for ten seconds at most over HTTP.

mod guard;
mod http;
mod mail;

use std::time::Duration;

pub use self::guard::Guard;
pub use self::mail::Mail;
use crate::report::events::{Channel, Digest, SubscriptionSettings};

const TIMEOUT: Duration = Duration::from_secs(10);

/// Its text never holds an address or a secret.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct NotSent {
    pub cause: String,
    /// The receiver will never take this message.
    pub is_final: bool,
    pub retry_after: Option<Duration>,
}

impl NotSent {
    fn because(cause: impl ToString) -> Self {
        Self {
            cause: cause.to_string(),
            is_final: false,
            retry_after: None,
        }
    }
}

pub struct Notifier {
    pub guard: Guard,
    pub mail: Option<Mail>,
}

impl Notifier {
    /// Whether a new subscription could ever be served.
    pub fn check(&self, kind: Channel, to: &str) -> Result<(), NotSent> {
        match kind {
            Channel::Webhook | Channel::Slack => self.guard.check_url(to),
            Channel::Email => self.mail().and_then(|_| mail::recipients(to)).map(drop),
        }
    }

    fn mail(&self) -> Result<&Mail, NotSent> {
        self.mail.as_ref().ok_or_else(|| {
            NotSent::because("this server sends no email; start it with --smtp-url and --mail-from")
        })
    }

    /// A webhook gets only the digest's first event. `id` is the same in each attempt.
    pub fn send(
        &self,
        to: &SubscriptionSettings,
        id: &str,
        digest: &Digest<'_>,
    ) -> Result<(), NotSent> {
        match to.kind {
            Channel::Webhook => {
                let body = serde_json::to_vec(&digest.events[0].body(digest.project, digest.home))
                    .map_err(NotSent::because)?;
                let headers = http::signature(to.secret.as_deref().unwrap_or_default(), id, &body)?;
                http::post(&self.guard, &to.to, &headers, &body)
            }
            Channel::Slack => http::post(
                &self.guard,
                &to.to,
                &[],
                digest.slack().to_string().as_bytes(),
            ),
            Channel::Email => self.mail()?.send(&to.to, digest),
        }
    }
}

/// A URL's path is its password, so only its host is shown.
pub fn shown_address(kind: Channel, to: &str) -> String {
    match (kind, to.parse::<ureq::http::Uri>()) {
        (Channel::Email, _) => to.into(),
        (_, uri) => format!("{}/…", uri.unwrap_or_default().host().unwrap_or_default()),
    }
}
