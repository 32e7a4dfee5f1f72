//! Browsers' sessions.
//!
//! A browser holds a session's secret, and never a token. The session ends at sign-out, when it
//! expires, or when its token is revoked.

use time::Duration;

use super::tokens;
use crate::service::{Caller, Person, Result, Service};
use crate::store;
use crate::store::sessions::SessionRow;

/// How long a session lasts that began with a token.
pub const WITH_A_TOKEN: Duration = Duration::days(30);
/// How long a person's session lasts. It is short, since their groups are read only at sign-in.
pub const AS_A_PERSON: Duration = Duration::DAY;

fn new_secret() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}

fn hash(secret: &str) -> [u8; 32] {
    blake3::hash(secret.as_bytes()).into()
}

/// Returns a value that ties a session to the configured admin token, if there is one.
///
/// It depends on the session's secret too, so a copy of the database is no help in guessing the
/// admin token.
fn admin_proof(service: &Service, secret: &str) -> Option<Vec<u8>> {
    let admin_hash = service.admin_hash?;
    let proof = blake3::keyed_hash(admin_hash.as_bytes(), secret.as_bytes());
    Some(proof.as_bytes().to_vec())
}

/// Stores a new session, and deletes those that have expired.
async fn store_session(
    service: &Service,
    secret: &str,
    row: &SessionRow,
    lifetime: Duration,
) -> Result<()> {
    let now = service.clock.now();
    let mut db = service.connection().await?;
    store::sessions::remove(&mut db, &[], now).await?;
    store::sessions::add(&mut db, &hash(secret), row, now + lifetime).await?;
    Ok(())
}

/// Begins a session for a token that has been identified already. Returns the session's secret.
pub async fn begin_with_token(service: &Service, token: &str) -> Result<String> {
    let secret = new_secret();
    let mut row = SessionRow::default();
    if tokens::is_configured_admin_token(service, token) {
        row.admin_proof = admin_proof(service, &secret);
    } else {
        let stored = tokens::find_live(service, token).await?;
        row.token_id = stored.map(|token| token.token_id);
    }
    store_session(service, &secret, &row, WITH_A_TOKEN).await?;
    Ok(secret)
}

/// Begins a session for a person whom the provider has identified. Returns the session's secret.
pub async fn begin_as(service: &Service, person: Person) -> Result<String> {
    let secret = new_secret();
    let row = SessionRow {
        email: Some(person.email),
        groups: person.groups,
        ..SessionRow::default()
    };
    store_session(service, &secret, &row, AS_A_PERSON).await?;
    Ok(secret)
}

/// Returns who has the session with this secret, or None if it has ended.
pub async fn identify(service: &Service, secret: &str) -> Result<Option<Caller>> {
    let mut db = service.connection().await?;
    let now = service.clock.now();
    let Some(session) = store::sessions::find(&mut db, &hash(secret), now).await? else {
        return Ok(None);
    };

    if let Some(token_id) = session.token_id {
        let token = store::tokens::live(&mut db, token_id).await?;
        return Ok(token.and_then(|token| tokens::holder(service, token)));
    }
    if let Some(email) = session.email {
        let groups = session.groups;
        return Ok(Some(Caller::Person(Person { email, groups })));
    }
    if session.admin_proof.is_some() && session.admin_proof == admin_proof(service, secret) {
        return Ok(Some(Caller::Admin));
    }
    Ok(None)
}

pub async fn end(service: &Service, secret: &str) -> Result<()> {
    let mut db = service.connection().await?;
    store::sessions::remove(&mut db, &hash(secret), service.clock.now()).await?;
    Ok(())
}
