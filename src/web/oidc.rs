//! Verifies the OpenID Connect tokens with which GitHub Actions uploads without a stored secret.

use std::time::Duration;

use jsonwebtoken::jwk::{Jwk, JwkSet};
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::Deserialize;
use time::OffsetDateTime;
use tokio::sync::Mutex;

use super::PublicUrl;
use crate::clock::Clock;
use crate::http_client::agent_config;
use crate::service::{Error, Result, Workflow, blocking};

/// How long the issuer's keys are used before they are fetched again.
const MAX_KEY_AGE: Duration = Duration::from_hours(1);
/// How long they are used while the issuer cannot be reached. It may have withdrawn one meanwhile.
const MAX_KEY_AGE_IN_OUTAGE: Duration = Duration::from_hours(24);
/// An unknown key causes a fetch, since it may be new. This keeps anyone from causing many.
const MIN_TIME_BETWEEN_FETCHES: Duration = Duration::from_secs(30);
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: u32 = 10;

pub struct Verifier {
    issuer: String,
    clock: Clock,
    keys: Mutex<KeyCache>,
}

#[derive(Default)]
struct KeyCache {
    /// The keys from the last fetch that succeeded, and its time.
    keys: Option<(JwkSet, OffsetDateTime)>,
    last_attempt: Option<OffsetDateTime>,
    /// Why the last attempt failed, if it did.
    last_error: Option<Error>,
}

impl KeyCache {
    /// Returns a key, unless it was fetched longer ago than `max_age`.
    fn find(&self, id: &str, now: OffsetDateTime, max_age: Duration) -> Option<&Jwk> {
        let (keys, fetched_at) = self.keys.as_ref()?;
        if (now - *fetched_at).unsigned_abs() >= max_age {
            return None;
        }
        keys.find(id)
    }

    fn may_fetch(&self, now: OffsetDateTime) -> bool {
        self.last_attempt
            .is_none_or(|time| (now - time).unsigned_abs() >= MIN_TIME_BETWEEN_FETCHES)
    }
}

/// Whether a token looks like a JSON Web Token, and so not like one of onpar's own.
pub fn is_jwt(token: &str) -> bool {
    token.starts_with("eyJ") && token.matches('.').count() == 2
}

fn refused(cause: impl std::fmt::Display) -> Error {
    Error::Unauthenticated(format!("the OIDC token was refused: {cause}"))
}

impl Verifier {
    pub fn new(issuer: String, clock: Clock) -> Self {
        Self {
            issuer: issuer.trim_end_matches('/').to_owned(),
            clock,
            keys: Mutex::default(),
        }
    }

    /// Verifies a workflow's token, and returns what it says of the workflow.
    ///
    /// The audience is this server's public URL, so a token for another service is of no use here.
    pub async fn workflow(&self, token: &str, audience: Option<&PublicUrl>) -> Result<Workflow> {
        let Some(audience) = audience else {
            return Err(refused(
                "the server needs --public-url, which is the audience",
            ));
        };
        let header = jsonwebtoken::decode_header(token).map_err(refused)?;
        let key_id = header.kid.ok_or_else(|| refused("it names no key"))?;
        let key = self.key(&key_id).await?;

        let mut validation = Validation::new(Algorithm::RS256);
        validation.set_issuer(&[&self.issuer]);
        validation.set_audience(&[audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.validate_nbf = true;
        match jsonwebtoken::decode::<Workflow>(token, &key, &validation) {
            Ok(decoded) => Ok(decoded.claims),
            Err(error) => Err(refused(format_args!(
                "{error}; it must be current, from {} and for {audience}",
                self.issuer
            ))),
        }
    }

    /// Returns one of the issuer's keys. It fetches them if this one is unknown or old.
    async fn key(&self, id: &str) -> Result<DecodingKey> {
        let mut cache = self.keys.lock().await;
        let now = self.clock.now();
        if cache.find(id, now, MAX_KEY_AGE).is_none() && cache.may_fetch(now) {
            self.refresh(&mut cache).await?;
        }

        if let Some(key) = cache.find(id, now, MAX_KEY_AGE_IN_OUTAGE) {
            return DecodingKey::from_jwk(key).map_err(refused);
        }
        match &cache.last_error {
            Some(outage) => Err(outage.clone()),
            None => Err(refused("the issuer has no such key")),
        }
    }

    /// Fetches the keys. If that fails, the old ones stay, and the cache remembers why.
    async fn refresh(&self, cache: &mut KeyCache) -> Result<()> {
        let issuer = self.issuer.clone();
        let fetched = blocking(move || fetch_keys(&issuer)).await?;

        let now = self.clock.now();
        cache.last_attempt = Some(now);
        match fetched {
            Ok(keys) => {
                cache.keys = Some((keys, now));
                cache.last_error = None;
            }
            Err(error) => {
                let message = format!("cannot fetch the keys of {}: {error}", self.issuer);
                tracing::warn!("{message}");
                cache.last_error = Some(Error::Unavailable(message));
            }
        }
        Ok(())
    }
}

/// Fetches the configured issuer's keys. An issuer that a token names is never asked.
fn fetch_keys(issuer: &str) -> std::result::Result<JwkSet, ureq::Error> {
    #[derive(Deserialize)]
    struct Discovery {
        jwks_uri: String,
    }

    let agent = agent_config()
        .http_status_as_error(true)
        .max_redirects(MAX_REDIRECTS)
        .timeout_global(Some(FETCH_TIMEOUT))
        .build()
        .new_agent();
    let discovery: Discovery = agent
        .get(format!("{issuer}/.well-known/openid-configuration"))
        .call()?
        .body_mut()
        .read_json()?;
    agent.get(discovery.jwks_uri).call()?.body_mut().read_json()
}
