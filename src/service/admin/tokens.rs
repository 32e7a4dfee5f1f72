//! Making, checking and revoking tokens.

use crate::formats::fields;
use crate::report::admin::{NewToken, Scope, Token, TokenRequest};
use crate::service::{Access, Caller, Error, Page, Paging, Result, Service};
use crate::store;

/// Makes a token recognisable to people and to secret scanners.
const PREFIX: &str = "onpar_";

pub async fn identify(service: &Service, token: &str) -> Result<Caller> {
    // Hashes compare in constant time.
    let hash = blake3::hash(token.as_bytes());
    if service.admin_hash == Some(hash) {
        return Ok(Caller::Admin);
    }
    let found =
        store::tokens::find_live(&mut *service.connection().await?, hash.as_bytes()).await?;
    found
        .and_then(|token| holder(service, token))
        .ok_or_else(|| Error::Unauthenticated("the token is unknown or was revoked".into()))
}

/// A configured admin token replaces the generated one.
pub(super) fn holder(service: &Service, token: Token) -> Option<Caller> {
    match token.scope {
        Scope::Admin => service.admin_hash.is_none().then_some(Caller::Admin),
        _ => Some(Caller::Token(token)),
    }
}

/// The admin token, if none is configured and this is the first start.
pub async fn first_admin_token(service: &Service) -> Result<Option<String>> {
    if service.admin_hash.is_some() {
        return Ok(None);
    }
    let Secret { token, hash, hint } = Secret::new();
    let mut db = service.connection().await?;
    let made = store::tokens::create(
        &mut db,
        None,
        "admin",
        Scope::Admin,
        &hash,
        &hint,
        service.clock.now(),
    )
    .await?;
    Ok(made.map(|_| token))
}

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
            hint: token[..PREFIX.len() + 4].to_owned(),
            token,
        }
    }
}

pub async fn create(access: &Access, request: TokenRequest) -> Result<NewToken> {
    let writer = access.require(Scope::Admin)?;
    let Access {
        project, service, ..
    } = access;
    if request.scope == Scope::Admin {
        return Err(Error::invalid_field(
            "scope",
            "must be read, upload or edit",
        ));
    }
    let name = fields::line("name", &request.name, 100)?;
    let Secret { token, hash, hint } = Secret::new();
    // The first secret was lost with its answer and is stored nowhere, so a repeat gives the token another.
    if let Some((_, id)) = writer.earlier().await? {
        let about =
            store::tokens::replace_secret(&mut *service.connection().await?, id, &hash, &hint)
                .await?;
        let revoked =
            || Error::Conflict("this request made a token that has been revoked since".into());
        return Ok(NewToken {
            token,
            about: about.ok_or_else(revoked)?,
        });
    }
    let mut transaction = writer.begin().await?;
    let made = store::tokens::create(
        &mut transaction,
        Some(project.id),
        &name,
        request.scope,
        &hash,
        &hint,
        project.now(),
    );
    let about = made
        .await?
        .ok_or_else(|| Error::internal("a new token's hash is taken"))?;
    writer.commit_with(transaction, about.token_id).await?;
    Ok(NewToken { token, about })
}

pub async fn list(access: &Access, paging: Paging) -> Result<Page<Token>> {
    access.require(Scope::Admin)?;
    let tokens =
        store::tokens::list(&mut *access.service.connection().await?, access.project.id).await?;
    Ok(paging.of(&tokens, Token::clone))
}

pub async fn revoke(access: &Access, name_or_id: &str) -> Result<Token> {
    let writer = access.require(Scope::Admin)?;
    let Access {
        project, service, ..
    } = access;
    let unknown = || {
        Error::NotFound("no live token has that name or id; `onpar token list` shows them".into())
    };
    if let Some((_, id)) = writer.earlier::<i32>().await? {
        let tokens = store::tokens::list(&mut *service.connection().await?, project.id).await?;
        return tokens
            .into_iter()
            .find(|token| token.token_id == id)
            .ok_or_else(unknown);
    }
    let mut transaction = writer.begin().await?;
    let revoked =
        store::tokens::revoke(&mut transaction, project.id, name_or_id, project.now()).await?;
    let revoked = revoked.ok_or_else(unknown)?;
    writer
        .commit_with(transaction, revoked.token_id)
        .await
        .map(|_| revoked)
}
