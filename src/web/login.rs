//! Signing in through the team's own OpenID Connect provider: the code flow, with PKCE.

use std::time::Duration;

use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreGenderClaim, CoreProviderMetadata,
};
use openidconnect::{
    AdditionalClaims, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope, TokenResponse, UserInfoClaims,
};
use serde::{Deserialize, Serialize};

use crate::http_client::agent_config;
use crate::service::{Error, Person, Result};

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

/// Its methods block while they ask the provider.
#[derive(Clone)]
pub struct Login {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub scopes: Vec<String>,
}

/// What a browser keeps while it is at the provider, to show that the answer is to its own request.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub state: String,
    nonce: String,
    verifier: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Groups {
    #[serde(default)]
    groups: Vec<String>,
}

impl AdditionalClaims for Groups {}

fn fetch(request: HttpRequest) -> std::result::Result<HttpResponse, ureq::Error> {
    let (head, mut body) = agent_config()
        .timeout_global(Some(Duration::from_secs(10)))
        .build()
        .new_agent()
        .run(request)?
        .into_parts();
    Ok(HttpResponse::from_parts(head, body.read_to_vec()?))
}

fn refused(why: impl Into<anyhow::Error>) -> Error {
    Error::Forbidden(format!(
        "the provider's answer was refused: {:#}",
        why.into()
    ))
}

impl Login {
    fn client(&self, return_to: String) -> Result<Client> {
        let discover = || {
            anyhow::Ok(CoreProviderMetadata::discover(
                &IssuerUrl::new(self.issuer.clone())?,
                &fetch,
            )?)
        };
        let provider = discover()
            .map_err(|why| Error::Unavailable(format!("cannot ask {}: {why:#}", self.issuer)))?;
        let secret = self.client_secret.clone().map(ClientSecret::new);
        let client = CoreClient::from_provider_metadata(
            provider,
            ClientId::new(self.client_id.clone()),
            secret,
        );
        Ok(client.set_redirect_uri(RedirectUrl::new(return_to).map_err(Error::internal)?))
    }

    /// Returns where to send the browser.
    pub fn begin(&self, return_to: String) -> Result<(String, Attempt)> {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (url, state, nonce) = self
            .client(return_to)?
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                CsrfToken::new_random,
                Nonce::new_random,
            )
            .add_scopes(self.scopes.iter().cloned().map(Scope::new))
            .set_pkce_challenge(challenge)
            .url();
        Ok((
            url.into(),
            Attempt {
                state: state.into_secret(),
                nonce: nonce.secret().clone(),
                verifier: verifier.into_secret(),
            },
        ))
    }

    pub fn finish(&self, return_to: String, attempt: Attempt, code: String) -> Result<Person> {
        let client = self.client(return_to)?;
        let exchange = client
            .exchange_code(AuthorizationCode::new(code))
            .map_err(refused)?;
        let tokens = exchange
            .set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier))
            .request(&fetch)
            .map_err(refused)?;
        let id_token = tokens
            .id_token()
            .ok_or_else(|| refused(anyhow::anyhow!("it has no ID token")))?;
        let claims = id_token
            .claims(&client.id_token_verifier(), &Nonce::new(attempt.nonce))
            .map_err(refused)?;
        // Some providers put these claims in the ID token, which has been verified, and others in the user's info.
        let in_token = jsonwebtoken::dangerous::insecure_decode::<Groups>(id_token.to_string())
            .map(|token| token.claims);
        let mut groups = in_token.unwrap_or_default().groups;
        let mut email = claims
            .email()
            .filter(|_| claims.email_verified() == Some(true))
            .cloned();
        if let Ok(request) = client.user_info(
            tokens.access_token().clone(),
            Some(claims.subject().clone()),
        ) {
            let info: UserInfoClaims<Groups, CoreGenderClaim> =
                request.request(&fetch).map_err(refused)?;
            email = email.or(info
                .email()
                .filter(|_| info.email_verified() == Some(true))
                .cloned());
            groups.extend_from_slice(&info.additional_claims().groups);
        }
        let email = email.ok_or_else(|| {
            Error::Forbidden("the provider has not verified your email address".into())
        })?;
        Ok(Person {
            email: email.to_ascii_lowercase(),
            groups,
        })
    }
}
