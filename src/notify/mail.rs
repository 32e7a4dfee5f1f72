//! Sends plain text through the operator's SMTP server.

use lettre::message::header::{self, ContentType};
use lettre::message::{Mailbox, Mailboxes};
use lettre::{Message, SmtpTransport, Transport};

use super::{NotSent, TIMEOUT};
use crate::report::events::Digest;

pub struct Mail {
    transport: SmtpTransport,
    from: Mailbox,
}

pub fn recipients(to: &str) -> Result<Mailboxes, NotSent> {
    let all = to
        .parse::<Mailboxes>()
        .ok()
        .filter(|all| all.iter().next().is_some());
    all.ok_or_else(|| NotSent::because("give email addresses, with commas between"))
}

impl Mail {
    pub fn new(url: &str, from: Mailbox) -> Result<Self, lettre::transport::smtp::Error> {
        Ok(Self {
            transport: SmtpTransport::from_url(url)?.timeout(Some(TIMEOUT)).build(),
            from,
        })
    }

    pub(super) fn send(&self, to: &str, digest: &Digest<'_>) -> Result<(), NotSent> {
        let message = Message::builder()
            .from(self.from.clone())
            .mailbox(header::To::from(recipients(to)?));
        let message = message
            .subject(digest.subject())
            .message_id(None)
            .header(ContentType::TEXT_PLAIN);
        let sent = self
            .transport
            .send(&message.body(digest.text()).map_err(NotSent::because)?);
        sent.map(drop).map_err(|error| NotSent {
            is_final: error.is_permanent(),
            ..NotSent::because(error)
        })
    }
}
