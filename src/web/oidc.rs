//! Verifies the OpenID Connect tokens with which GitHub Actions workflows upload without a stored secret.

use std::time::Duration;

use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::Deserialize;
use time::OffsetDateTime;
use tokio::sync::Mutex;

use super::PublicUrl;
use crate::clock::Clock;
use crate::http_client::agent_config;
use crate::service::{Error, Result};

const KEYS_LAST: Duration = Duration::from_secs(3600);
/// While the issuer cannot be reached. The limit keeps a key that it has withdrawn from working forever.
const KEYS_LAST_IN_OUTAGE: Duration = Duration::from_hours(24);
/// An unknown key may be a new one, but must not let anyone make the server hammer the issuer.
const LEAST_BETWEEN_FETCHES: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: u32 = 10;

pub struct Verifier {
    issuer: String,
    clock: Clock,
    keys: Mutex<Keys>,
}

#[derive(Default)]
struct Keys {
    /// From the last fetch that succeeded.
    good: Option<(OffsetDateTime, JwkSet)>,
    last_fetch: Option<(OffsetDateTime, Result<()>)>,
}

#[derive(Deserialize)]
struct Claims {
    repository: String,
}

pub fn is_jwt(token: &str) -> bool {
    token.trim().starts_with("eyJ") && token.matches('.').count() == 2
}

fn refused(why: impl std::fmt::Display) -> Error {
    Error::Unauthenticated(format!("the OIDC token was refused: {why}"))
}

impl Verifier {
    pub fn new(issuer: String, clock: Clock) -> Self {
        Self {
            issuer: issuer.trim_end_matches('/').to_owned(),
            clock,
            keys: Mutex::default(),
        }
    }

    /// The audience is this server's public URL, so that a token for any other service is of no use here.
    pub async fn repository(&self, token: &str, audience: Option<&PublicUrl>) -> Result<String> {
        let audience = audience
            .ok_or_else(|| refused("the server needs --public-url, which is the audience"))?
            .to_string();
        let key_id = jsonwebtoken::decode_header(token)
            .map_err(refused)?
            .kid
            .ok_or_else(|| refused("it names no key"))?;
        let mut validation = Validation::new(Algorithm::RS256);
        validation.set_issuer(&[&self.issuer]);
        validation.set_audience(&[&audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.validate_nbf = true;
        let decoded = jsonwebtoken::decode::<Claims>(token, &self.key(&key_id).await?, &validation);
        let refusal = |error| {
            refused(format_args!(
                "{error}; it must be current, from {} and for {audience}",
                self.issuer
            ))
        };
        Ok(decoded.map_err(refusal)?.claims.repository)
    }

    async fn key(&self, id: &str) -> Result<DecodingKey> {
        let mut keys = self.keys.lock().await;
        let is_within = |then: &OffsetDateTime, limit: Duration| {
            (self.clock.now() - *then).unsigned_abs() < limit
        };
        let find = |keys: &Keys, limit| {
            let (_, good) = keys
                .good
                .as_ref()
                .filter(|(fetched, _)| is_within(fetched, limit))?;
            good.find(id).map(DecodingKey::from_jwk)
        };
        let may_fetch = keys
            .last_fetch
            .as_ref()
            .is_none_or(|(tried, _)| !is_within(tried, LEAST_BETWEEN_FETCHES));
        if may_fetch && find(&keys, KEYS_LAST).is_none() {
            let issuer = self.issuer.clone();
            let fetched = tokio::task::spawn_blocking(move || fetch_keys(&issuer))
                .await
                .map_err(Error::internal)?;
            let now = self.clock.now();
            let fetched = fetched
                .map(|good| keys.good = Some((now, good)))
                .map_err(|error| {
                    let why = format!("cannot fetch the keys of {}: {error}", self.issuer);
                    tracing::warn!("{why}");
                    Error::Unavailable(why)
                });
            keys.last_fetch = Some((now, fetched));
        }
        match (find(&keys, KEYS_LAST_IN_OUTAGE), &keys.last_fetch) {
            (Some(key), _) => key.map_err(refused),
            (None, Some((_, Err(outage)))) => Err(outage.clone()),
            (None, _) => Err(refused("the issuer has no such key")),
        }
    }
}

/// Only the configured issuer is ever asked, whatever a token says.
fn fetch_keys(issuer: &str) -> std::result::Result<JwkSet, ureq::Error> {
    #[derive(Deserialize)]
    struct Discovery {
        jwks_uri: String,
    }
    let agent = agent_config()
        .http_status_as_error(true)
        .max_redirects(MAX_REDIRECTS)
        .timeout_global(Some(Duration::from_secs(10)))
        .build()
        .new_agent();
    let discovery: Discovery = agent
        .get(format!("{issuer}/.well-known/openid-configuration"))
        .call()?
        .body_mut()
        .read_json()?;
    agent.get(discovery.jwks_uri).call()?.body_mut().read_json()
}
