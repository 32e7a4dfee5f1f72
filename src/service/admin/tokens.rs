//! Making, checking and revoking tokens.

use crate::formats::fields;
use crate::report::admin::{NewToken, Scope, Token, TokenRequest};
use crate::service::{Access, Caller, Error, Page, Paging, Result, Service};
use crate::store;

/// Makes a token recognisable to people and to secret scanners.
const PREFIX: &str = "onpar_";
/// How many characters after the prefix are stored in the clear, to tell tokens apart.
const HINT_LENGTH: usize = 4;
const MAX_NAME_LENGTH: usize = 100;

/// A new token's secret, and what is stored of it.
struct Secret {
    token: String,
    hash: [u8; 32],
    hint: String,
}

impl Secret {
    fn new() -> Self {
        let token = format!("{PREFIX}{}", hex::encode(rand::random::<[u8; 24]>()));
        Self {
            hash: blake3::hash(token.as_bytes()).into(),
            hint: token[..PREFIX.len() + HINT_LENGTH].to_owned(),
            token,
        }
    }
}

/// Returns who holds this token.
pub async fn identify(service: &Service, token: &str) -> Result<Caller> {
    if is_configured_admin_token(service, token) {
        return Ok(Caller::Admin);
    }
    let stored = find_live(service, token).await?;
    stored
        .and_then(|token| holder(service, token))
        .ok_or_else(|| Error::Unauthenticated("the token is unknown or was revoked".into()))
}

pub(super) fn is_configured_admin_token(service: &Service, token: &str) -> bool {
    // blake3's hashes compare in constant time.
    service.admin_hash == Some(blake3::hash(token.as_bytes()))
}

/// Looks up a stored token that has not been revoked.
pub(super) async fn find_live(service: &Service, token: &str) -> Result<Option<Token>> {
    let hash = blake3::hash(token.as_bytes());
    let mut db = service.connection().await?;
    Ok(store::tokens::find_live(&mut db, hash.as_bytes()).await?)
}

/// Returns the caller that a stored token stands for.
pub(super) fn holder(service: &Service, token: Token) -> Option<Caller> {
    match token.scope {
        // A configured admin token replaces the generated one.
        Scope::Admin if service.admin_hash.is_some() => None,
        Scope::Admin => Some(Caller::Admin),
        _ => Some(Caller::Token(token)),
    }
}

/// Generates the admin token, if none is configured and none was generated before.
pub async fn first_admin_token(service: &Service) -> Result<Option<String>> {
    if service.admin_hash.is_some() {
        return Ok(None);
    }
    let secret = Secret::new();
    let created = store::tokens::create(
        &mut *service.connection().await?,
        None,
        "admin",
        Scope::Admin,
        &secret.hash,
        &secret.hint,
        service.clock.now(),
    )
    .await?;
    Ok(created.is_some().then_some(secret.token))
}

pub async fn create(access: &Access, request: TokenRequest) -> Result<NewToken> {
    let writer = access.require(Scope::Admin)?;
    if request.scope == Scope::Admin {
        return Err(Error::invalid_field(
            "scope",
            "must be read, upload or edit",
        ));
    }
    let name = fields::line("name", &request.name, MAX_NAME_LENGTH)?;
    if let Some((_, token_id)) = writer.earlier().await? {
        return replace_secret(&access.service, token_id).await;
    }

    let secret = Secret::new();
    let mut transaction = writer.begin().await?;
    let created = store::tokens::create(
        &mut transaction,
        Some(access.project.id),
        &name,
        request.scope,
        &secret.hash,
        &secret.hint,
        access.project.now(),
    )
    .await?;
    let about = created.ok_or_else(|| Error::internal("a new token's hash is taken"))?;
    writer.commit_with(transaction, about.token_id).await?;
    Ok(NewToken {
        token: secret.token,
        about,
    })
}

/// Answers a repeated request for a token. The first secret was lost with its answer and is stored
/// nowhere, so the token gets a new one.
async fn replace_secret(service: &Service, token_id: i32) -> Result<NewToken> {
    let Secret { token, hash, hint } = Secret::new();
    let mut db = service.connection().await?;
    match store::tokens::replace_secret(&mut db, token_id, &hash, &hint).await? {
        Some(about) => Ok(NewToken { token, about }),
        None => Err(Error::Conflict(
            "this request made a token that has been revoked since".into(),
        )),
    }
}

async fn all_tokens(access: &Access) -> Result<Vec<Token>> {
    let mut db = access.service.connection().await?;
    Ok(store::tokens::list(&mut db, access.project.id).await?)
}

pub async fn list(access: &Access, paging: Paging) -> Result<Page<Token>> {
    access.require(Scope::Admin)?;
    let tokens = all_tokens(access).await?;
    Ok(paging.of(&tokens, Token::clone))
}

pub async fn revoke(access: &Access, name_or_id: &str) -> Result<Token> {
    let writer = access.require(Scope::Admin)?;
    let project = &access.project;
    if let Some((_, token_id)) = writer.earlier::<i32>().await? {
        let mut tokens = all_tokens(access).await?.into_iter();
        let revoked = tokens.find(|token| token.token_id == token_id);
        return revoked.ok_or_else(no_such_token);
    }

    let mut transaction = writer.begin().await?;
    let revoked = store::tokens::revoke(&mut transaction, project.id, name_or_id, project.now())
        .await?
        .ok_or_else(no_such_token)?;
    writer.commit_with(transaction, revoked.token_id).await?;
    Ok(revoked)
}

fn no_such_token() -> Error {
    Error::NotFound("no live token has that name or id; `onpar token list` shows them".into())
}
