//! Makes a write safe to send again under its idempotency key.
//!
//! The write's transaction stores a digest of the caller, the key and the whole request. A later
//! request with the same digest is a repeat: it changes nothing, and gets the first one's outcome.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::{Caller, Error, Result, Service};
use crate::store::{self, Transaction};

/// How long a repeat is recognised.
const KEPT_FOR: Duration = Duration::from_hours(24);

/// A request that may change something, and that came with an idempotency key.
pub struct KeyedWrite {
    content: Mutex<blake3::Hasher>,
    lookup: OnceCell<Lookup>,
}

/// What the database knew about the request before its write began.
struct Lookup {
    digest: [u8; 32],
    earlier_outcome: Option<Value>,
}

/// Whether a write may commit.
#[derive(PartialEq)]
pub(super) enum Occurrence {
    First,
    Repeat,
}

impl KeyedWrite {
    pub fn new(method: &str, address: &str, key: &[u8]) -> Arc<Self> {
        let head = format!("{method} {address} {}\n", hex::encode(key));
        let mut content = blake3::Hasher::new();
        content.update(head.as_bytes());
        Arc::new(Self {
            content: Mutex::new(content),
            lookup: OnceCell::new(),
        })
    }

    /// Adds a chunk of the request's body. The whole body must be added before the write begins.
    pub fn add_to_body(&self, chunk: &[u8]) {
        self.content.lock().update(chunk);
    }

    /// Mixes the whole request, with its key, into a random salt.
    pub(super) fn mix_into(&self, salt: [u8; 32]) -> [u8; 32] {
        let content = self.content.lock().finalize();
        blake3::keyed_hash(&salt, content.as_bytes()).into()
    }

    /// Returns the outcome of the write that this request repeats, if it repeats one.
    pub(super) async fn earlier_outcome(
        &self,
        service: &Service,
        caller: &Caller,
    ) -> Result<Option<&Value>> {
        let lookup = self
            .lookup
            .get_or_try_init(|| self.look_up(service, caller))
            .await?;
        Ok(lookup.earlier_outcome.as_ref())
    }

    async fn look_up(&self, service: &Service, caller: &Caller) -> Result<Lookup> {
        let content = self.content.lock().finalize();
        let digest = blake3::keyed_hash(content.as_bytes(), caller.name().as_bytes());
        let digest = *digest.as_bytes();

        let mut db = service.connection().await?;
        let earlier_outcome = store::writes::find(&mut db, &digest).await?;
        Ok(Lookup {
            digest,
            earlier_outcome,
        })
    }

    /// Stores the request and its outcome in the write's transaction, unless it is a repeat.
    ///
    /// Call [`Self::earlier_outcome`] first.
    pub(super) async fn record(
        &self,
        transaction: &mut Transaction,
        outcome: &Value,
    ) -> Result<Occurrence> {
        let Some(lookup) = self.lookup.get() else {
            return Err(Error::internal("a write did not look for an earlier one"));
        };
        if lookup.earlier_outcome.is_some() {
            return Ok(Occurrence::Repeat);
        }

        let was_added = store::writes::add(transaction, &lookup.digest, outcome, KEPT_FOR).await?;
        if !was_added {
            return Err(Error::Unavailable(
                "the same request was under way; send it again for its answer".into(),
            ));
        }
        Ok(Occurrence::First)
    }
}
