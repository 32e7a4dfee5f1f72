//! Browsers' sessions, and the links that begin one.
//!
//! A browser holds a session's secret, and never a token. The session ends at sign-out, when it
//! expires, or when its token is revoked. A sign-in link is a short session that can do only one
//! thing, once: be exchanged for a real one.

use time::{Duration, OffsetDateTime};

use super::tokens;
use crate::service::{Caller, Error, Person, Result, Service};
use crate::store;
use crate::store::sessions::SessionRow;

/// How long a session lasts that began with a token.
const TOKEN_SESSION_LIFETIME: Duration = Duration::days(30);
/// How long a person's session lasts. It is short, since their groups are read only at sign-in.
const PERSON_SESSION_LIFETIME: Duration = Duration::DAY;
/// A link may end up in a log, so it does not last long.
const LINK_LIFETIME: Duration = Duration::HOUR;

/// A session or a link that has just been stored.
pub struct Begun {
    pub secret: String,
    pub lifetime: Duration,
    pub expires_at: OffsetDateTime,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Session,
    Link,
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

/// Begins a session for a caller who has been identified.
pub async fn begin(service: &Service, caller: &Caller) -> Result<Begun> {
    store_new(service, caller, Kind::Session).await
}

/// Makes a link that signs a browser in as this caller, once.
pub async fn new_link(service: &Service, caller: &Caller) -> Result<Begun> {
    store_new(service, caller, Kind::Link).await
}

/// Makes a link for the admin, if there is no project yet.
///
/// Later starts make none, since whoever collects the server's log could use it.
pub async fn first_link(service: &Service) -> Result<Option<Begun>> {
    let projects = store::projects::find(&mut *service.connection().await?, None).await?;
    if !projects.is_empty() {
        return Ok(None);
    }
    Ok(Some(new_link(service, &Caller::Admin).await?))
}

/// Stores a session or a link, and deletes those that have expired.
async fn store_new(service: &Service, caller: &Caller, kind: Kind) -> Result<Begun> {
    let secret = hex::encode(rand::random::<[u8; 32]>());
    let mut db = service.connection().await?;
    let mut row = SessionRow {
        is_link: kind == Kind::Link,
        ..SessionRow::default()
    };
    match caller {
        Caller::Admin if service.admin_hash.is_some() => {
            row.admin_proof = admin_proof(service, &secret);
        }
        Caller::Admin => row.token_id = store::tokens::generated_admin_id(&mut db).await?,
        Caller::Token(token) => row.token_id = Some(token.token_id),
        Caller::Person(person) => {
            row.person = Some(person.name.clone());
            row.email.clone_from(&person.email);
            row.groups.clone_from(&person.groups);
        }
        Caller::Anonymous | Caller::Workflow(_) => {
            return Err(Error::Forbidden(
                "only a token or a person can sign in".into(),
            ));
        }
    }

    let lifetime = match (kind, caller) {
        (Kind::Link, _) => LINK_LIFETIME,
        (Kind::Session, Caller::Person(_)) => PERSON_SESSION_LIFETIME,
        (Kind::Session, _) => TOKEN_SESSION_LIFETIME,
    };
    let now = service.clock.now();
    let expires_at = now + lifetime;
    store::sessions::remove(&mut db, &[], now).await?;
    store::sessions::add(&mut db, &hash(&secret), &row, expires_at).await?;
    Ok(Begun {
        secret,
        lifetime,
        expires_at,
    })
}

/// Returns who has the session with this secret, or None if it has ended.
pub async fn identify(service: &Service, secret: &str) -> Result<Option<Caller>> {
    let now = service.clock.now();
    let row = store::sessions::find(&mut *service.connection().await?, &hash(secret), now).await?;
    owner_of(service, secret, row).await
}

/// Uses a link up, and returns who made it. Returns None if it was used before, or has expired.
pub async fn use_link(service: &Service, secret: &str) -> Result<Option<Caller>> {
    let now = service.clock.now();
    let mut db = service.connection().await?;
    let row = store::sessions::take_link(&mut db, &hash(secret), now).await?;
    drop(db);
    owner_of(service, secret, row).await
}

async fn owner_of(
    service: &Service,
    secret: &str,
    row: Option<SessionRow>,
) -> Result<Option<Caller>> {
    let Some(row) = row else {
        return Ok(None);
    };
    if let Some(token_id) = row.token_id {
        let token = store::tokens::live(&mut *service.connection().await?, token_id).await?;
        return Ok(token.and_then(|token| tokens::holder(service, token)));
    }
    if let Some(name) = row.person {
        return Ok(Some(Caller::Person(Person {
            name,
            email: row.email,
            groups: row.groups,
        })));
    }
    if row.admin_proof.is_some() && row.admin_proof == admin_proof(service, secret) {
        return Ok(Some(Caller::Admin));
    }
    Ok(None)
}

pub async fn end(service: &Service, secret: &str) -> Result<()> {
    let mut db = service.connection().await?;
    store::sessions::remove(&mut db, &hash(secret), service.clock.now()).await?;
    Ok(())
}
