//! Making, checking and revoking tokens.

use crate::formats::fields;
use crate::report::admin::{NewToken, RevokedTokens, Scope, Token, TokenRequest};
use crate::service::{Access, Caller, Error, Page, Paging, Result, Service};
use crate::store;

/// Makes a token recognisable to people and to secret scanners.
const PREFIX: &str = "onpar_";
/// How many characters after the prefix are stored in the clear, to tell tokens apart.
const HINT_LENGTH: usize = 4;
const SECRET_BYTES: usize = 24;
const MAX_NAME_LENGTH: usize = 100;

/// A new token's secret, and what is stored of it.
struct Secret {
    token: String,
    hash: [u8; 32],
    hint: String,
}

impl Secret {
    fn new(random_bytes: [u8; 32]) -> Self {
        let token = format!("{PREFIX}{}", hex::encode(&random_bytes[..SECRET_BYTES]));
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

fn is_configured_admin_token(service: &Service, token: &str) -> bool {
    // blake3's hashes compare in constant time.
    service.admin_hash == Some(blake3::hash(token.as_bytes()))
}

/// Looks up a stored token that has not been revoked.
async fn find_live(service: &Service, token: &str) -> Result<Option<Token>> {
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
    let secret = Secret::new(rand::random());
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
    if let Some((_, (token_id, salt))) = writer.earlier().await? {
        let secret = Secret::new(writer.repeatable_secret(salt));
        return repeated_answer(&access.service, token_id, secret).await;
    }

    let salt = rand::random();
    let secret = Secret::new(writer.repeatable_secret(salt));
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
    writer
        .commit_with(transaction, (about.token_id, salt))
        .await?;
    Ok(NewToken {
        token: secret.token,
        about,
    })
}

/// Answers a repeated request for a token, such as a reload of the page that shows it.
async fn repeated_answer(service: &Service, token_id: i32, secret: Secret) -> Result<NewToken> {
    let mut db = service.connection().await?;
    match store::tokens::live(&mut db, token_id).await? {
        Some(about) => Ok(NewToken {
            token: secret.token,
            about,
        }),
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

/// Revokes the token with this id, or else every token with this name.
pub async fn revoke(access: &Access, name_or_id: &str) -> Result<RevokedTokens> {
    let writer = access.require(Scope::Admin)?;
    let ids = match writer.earlier().await? {
        Some((_, ids)) => ids,
        None => {
            let ids = live_tokens_called(&all_tokens(access).await?, name_or_id);
            let mut transaction = writer.begin().await?;
            store::tokens::revoke(&mut transaction, &ids, access.project.now()).await?;
            writer.commit_with(transaction, &ids).await?;
            ids
        }
    };

    let tokens = all_tokens(access).await?;
    let mut revoked = tokens
        .into_iter()
        .filter(|token| ids.contains(&token.token_id));
    Ok(RevokedTokens {
        oldest: revoked.next().ok_or_else(no_such_token)?,
        also_revoked: revoked.collect(),
    })
}

/// An id wins over a name, even the id of a revoked token, so that an id never hits another token.
fn live_tokens_called(tokens: &[Token], name_or_id: &str) -> Vec<i32> {
    let has_id = |token: &Token| token.token_id.to_string() == name_or_id;
    let is_id = tokens.iter().any(has_id);
    tokens
        .iter()
        .filter(|token| token.revoked_at.is_none())
        .filter(|token| {
            if is_id {
                has_id(token)
            } else {
                token.name == name_or_id
            }
        })
        .map(|token| token.token_id)
        .collect()
}

fn no_such_token() -> Error {
    Error::NotFound("no live token has that name or id; `onpar token list` shows them".into())
}
