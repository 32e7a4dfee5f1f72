//! Makes a write safe to send again: its transaction records a digest of the request, by which a repeat is known.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::{Caller, Error, Result, Service};
use crate::store::{self, Transaction};

const KEPT_WITH_KEY: Duration = Duration::from_hours(24);
/// Longer than a client goes on retrying.
const KEPT_WITHOUT_KEY: Duration = Duration::from_mins(15);
/// How long a write may take from its commit to its answer.
const TIME_TO_ANSWER: Duration = Duration::from_secs(2);

/// One request that may change something.
///
/// With an idempotency key, every equal request is a repeat. Without one, it is a repeat only until one of them has
/// been answered, since a client may well mean to do the same thing twice.
pub struct WriteRequest {
    content: Mutex<blake3::Hasher>,
    has_key: bool,
    record: OnceCell<Record>,
}

struct Record {
    digest: [u8; 32],
    /// The outcome of the write that this request repeats.
    earlier: Option<Value>,
}

impl WriteRequest {
    pub fn new(method: &str, address: &str, key: Option<&[u8]>) -> Arc<Self> {
        let mut content = blake3::Hasher::new();
        content.update(
            format!(
                "{method} {address} {}\n",
                hex::encode(key.unwrap_or_default())
            )
            .as_bytes(),
        );
        Arc::new(Self {
            content: Mutex::new(content),
            has_key: key.is_some(),
            record: OnceCell::new(),
        })
    }

    /// The whole body must be added before the write begins.
    pub fn add_to_body(&self, bytes: &[u8]) {
        self.content.lock().update(bytes);
    }

    /// The outcome of the write that this request repeats, if it repeats one.
    pub(super) async fn earlier(
        &self,
        service: &Service,
        caller: &Caller,
    ) -> Result<Option<&Value>> {
        let look_up = || async {
            let digest = *blake3::keyed_hash(
                self.content.lock().finalize().as_bytes(),
                caller.name().as_bytes(),
            )
            .as_bytes();
            let find = || async {
                Result::Ok(store::writes::find(&mut *service.connection().await?, &digest).await?)
            };
            let mut found = find().await?;
            // An equal request that is about to be answered is another client's.
            if let Some(rest) = found
                .as_ref()
                .and_then(|(_, age)| TIME_TO_ANSWER.checked_sub(*age))
                && !self.has_key
            {
                tokio::time::sleep(rest).await;
                found = find().await?.filter(|(_, age)| *age >= TIME_TO_ANSWER);
            }
            Result::Ok(Record {
                digest,
                earlier: found.map(|(outcome, _)| outcome),
            })
        };
        Ok(self.record.get_or_try_init(look_up).await?.earlier.as_ref())
    }

    /// Adds the request to the write's transaction. False for a repeat, which must not commit. Call it after `earlier`.
    pub(super) async fn record(
        &self,
        transaction: &mut Transaction,
        outcome: &Value,
    ) -> Result<bool> {
        let record = self
            .record
            .get()
            .ok_or_else(|| Error::internal("a write did not look for an earlier one"))?;
        if record.earlier.is_some() {
            return Ok(false);
        }
        let kept_for = if self.has_key {
            KEPT_WITH_KEY
        } else {
            KEPT_WITHOUT_KEY
        };
        if !store::writes::add(transaction, &record.digest, outcome, kept_for).await?
            && self.has_key
        {
            return Err(Error::Unavailable(
                "the same request was under way; send it again for its answer".into(),
            ));
        }
        Ok(true)
    }

    /// Call it when the answer is one after which a client does not retry.
    pub async fn answered(&self, service: &Service) {
        let Some(record) = self.record.get().filter(|_| !self.has_key) else {
            return;
        };
        let forget = async {
            Result::Ok(
                store::writes::delete(&mut *service.connection().await?, &record.digest).await?,
            )
        };
        if let Err(error) = forget.await {
            tracing::warn!("cannot mark a write as answered: {error}");
        }
    }
}
