//! A browser holds a session's secret, and never a token. The session ends with its token, at sign-out, or in time.

use time::Duration;

use super::tokens;
use crate::service::{Caller, Person, Result, Service};
use crate::store;
use crate::store::sessions::SessionRow;

pub const WITH_A_TOKEN: Duration = Duration::days(30);
/// A person's groups are those that the provider gave at sign-in, so they must not grow old.
pub const AS_A_PERSON: Duration = Duration::DAY;

/// It takes the session's secret, so the database alone gives nothing to guess the admin token against.
fn admin_proof(service: &Service, secret: &str) -> Option<Vec<u8>> {
    service.admin_hash.map(|admin| {
        blake3::keyed_hash(admin.as_bytes(), secret.as_bytes())
            .as_bytes()
            .into()
    })
}

fn hash(secret: &str) -> [u8; 32] {
    blake3::hash(secret.as_bytes()).into()
}

async fn begin(
    service: &Service,
    lasts: Duration,
    row: impl FnOnce(&str) -> SessionRow,
) -> Result<String> {
    let (secret, now) = (hex::encode(rand::random::<[u8; 32]>()), service.clock.now());
    let mut db = service.connection().await?;
    store::sessions::remove(&mut db, &[], now).await?;
    store::sessions::add(&mut db, &hash(&secret), &row(&secret), now + lasts).await?;
    Ok(secret)
}

/// Returns the session's secret. The token must have been identified.
pub async fn begin_with_token(service: &Service, token: &str) -> Result<String> {
    let stored = store::tokens::find_live(&mut *service.connection().await?, &hash(token)).await?;
    let is_admin = service.admin_hash == Some(blake3::hash(token.as_bytes()));
    let row = |secret: &str| SessionRow {
        token_id: stored.filter(|_| !is_admin).map(|token| token.token_id),
        admin_proof: admin_proof(service, secret).filter(|_| is_admin),
        ..SessionRow::default()
    };
    begin(service, WITH_A_TOKEN, row).await
}

pub async fn begin_as(service: &Service, Person { email, groups }: Person) -> Result<String> {
    begin(service, AS_A_PERSON, |_| SessionRow {
        email: Some(email),
        groups,
        ..SessionRow::default()
    })
    .await
}

/// None if the session has ended.
pub async fn identify(service: &Service, secret: &str) -> Result<Option<Caller>> {
    let mut db = service.connection().await?;
    Ok(
        match store::sessions::find(&mut db, &hash(secret), service.clock.now()).await? {
            Some(SessionRow {
                token_id: Some(id), ..
            }) => store::tokens::live(&mut db, id)
                .await?
                .and_then(|token| tokens::holder(service, token)),
            Some(SessionRow {
                email: Some(email),
                groups,
                ..
            }) => Some(Caller::Person(Person { email, groups })),
            Some(SessionRow {
                admin_proof: Some(proof),
                ..
            }) if Some(&proof) == admin_proof(service, secret).as_ref() => Some(Caller::Admin),
            _ => None,
        },
    )
}

pub async fn end(service: &Service, secret: &str) -> Result<()> {
    Ok(store::sessions::remove(
        &mut *service.connection().await?,
        &hash(secret),
        service.clock.now(),
    )
    .await?)
}
