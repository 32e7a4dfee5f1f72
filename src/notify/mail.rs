//! Sends plain text through the operator's SMTP server.

use lettre::message::header::{self, ContentType};
use lettre::message::{Mailbox, Mailboxes};
use lettre::{Message, SmtpTransport, Transport};

use super::{NotSent, TIMEOUT};
use crate::report::events::Digest;

/// An SMTP server, and the sender's address.
pub struct Mail {
    transport: SmtpTransport,
    from: Mailbox,
}

/// Parses one or more email addresses with commas between them.
pub fn recipients(addresses: &str) -> Result<Mailboxes, NotSent> {
    if let Ok(mailboxes) = addresses.parse::<Mailboxes>()
        && mailboxes.iter().next().is_some()
    {
        return Ok(mailboxes);
    }
    Err(NotSent::because(
        "give email addresses, with commas between",
    ))
}

impl Mail {
    pub fn new(url: &str, from: Mailbox) -> Result<Self, lettre::transport::smtp::Error> {
        let transport = SmtpTransport::from_url(url)?.timeout(Some(TIMEOUT)).build();
        Ok(Self { transport, from })
    }

    /// Sends the digest as one message to all the addresses.
    pub(super) fn send(&self, addresses: &str, digest: &Digest<'_>) -> Result<(), NotSent> {
        let message = Message::builder()
            .from(self.from.clone())
            .mailbox(header::To::from(recipients(addresses)?))
            .subject(digest.subject())
            .message_id(None)
            .header(ContentType::TEXT_PLAIN)
            .body(digest.text())
            .map_err(NotSent::because)?;

        match self.transport.send(&message) {
            Ok(_) => Ok(()),
            Err(error) => Err(NotSent {
                is_final: error.is_permanent(),
                ..NotSent::because(error)
            }),
        }
    }
}
