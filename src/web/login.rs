//! Signing in through the team's own OpenID Connect provider: the code flow, with PKCE.

use std::time::Duration;

use headers::{Authorization, HeaderMapExt};
use openidconnect::core::{CoreAuthenticationFlow, CoreClient, CoreProviderMetadata};
use openidconnect::{
    AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope, TokenResponse,
};
use serde::{Deserialize, Serialize};
use ureq::http::Request;

use super::identity::{self, Claims};
use crate::http_client::agent_config;
use crate::service::{Error, Person, Result};

const PROVIDER_TIMEOUT: Duration = Duration::from_secs(10);

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

/// The team's identity provider. The methods block while they ask it.
#[derive(Clone)]
pub struct Login {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub scopes: Vec<String>,
}

/// What a browser keeps while it is at the provider. It proves that an answer is to its request.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub state: String,
    nonce: String,
    verifier: String,
}

/// Sends one of the OpenID Connect library's requests to the provider.
fn fetch(request: HttpRequest) -> std::result::Result<HttpResponse, ureq::Error> {
    let config = agent_config().timeout_global(Some(PROVIDER_TIMEOUT));
    let (head, mut body) = config.build().new_agent().run(request)?.into_parts();
    Ok(HttpResponse::from_parts(head, body.read_to_vec()?))
}

fn refused(cause: impl Into<anyhow::Error>) -> Error {
    let cause = cause.into();
    Error::Forbidden(format!("the provider's answer was refused: {cause:#}"))
}

impl Login {
    fn discover(&self) -> anyhow::Result<CoreProviderMetadata> {
        let issuer = IssuerUrl::new(self.issuer.clone())?;
        Ok(CoreProviderMetadata::discover(&issuer, &fetch)?)
    }

    /// Asks the provider for its addresses and keys. It will send the browser back to `return_to`.
    fn client(&self, return_to: String) -> Result<Client> {
        let provider = self.discover().map_err(|cause| {
            Error::Unavailable(format!("cannot ask {}: {cause:#}", self.issuer))
        })?;
        let id = ClientId::new(self.client_id.clone());
        let secret = self.client_secret.clone().map(ClientSecret::new);
        let return_to = RedirectUrl::new(return_to).map_err(Error::internal)?;
        Ok(CoreClient::from_provider_metadata(provider, id, secret).set_redirect_uri(return_to))
    }

    /// Begins a sign-in. Returns the provider's URL to send the browser to, and what it must keep.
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
        let attempt = Attempt {
            state: state.into_secret(),
            nonce: nonce.secret().clone(),
            verifier: verifier.into_secret(),
        };
        Ok((url.into(), attempt))
    }

    /// Exchanges the code that the browser came back with for the person's identity.
    pub fn finish(&self, return_to: String, attempt: Attempt, code: String) -> Result<Person> {
        let client = self.client(return_to)?;
        let tokens = client
            .exchange_code(AuthorizationCode::new(code))
            .map_err(refused)?
            .set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier))
            .request(&fetch)
            .map_err(refused)?;
        let Some(id_token) = tokens.id_token() else {
            return Err(refused(anyhow::anyhow!("it has no ID token")));
        };
        // Some providers, such as ZITADEL, add an audience of their own. It is checked below.
        let verifier = client
            .id_token_verifier()
            .set_other_audience_verifier_fn(|_| true);
        let verified = id_token
            .claims(&verifier, &Nonce::new(attempt.nonce))
            .map_err(refused)?;
        // The signature has just been checked. This only reads the claims that the library omits.
        let claims = jsonwebtoken::dangerous::insecure_decode::<Claims>(id_token.to_string())
            .map_err(refused)?
            .claims;
        if verified.audiences().len() > 1 && claims.azp.as_ref() != Some(&self.client_id) {
            return Err(refused(anyhow::anyhow!(
                "its ID token was issued to another client"
            )));
        }

        let user_info = match client.user_info_url() {
            Some(url) => fetch_user_info(url, tokens.access_token().secret(), &claims.sub),
            None => Ok(Claims::default()),
        };
        let person = match user_info {
            Ok(user_info) => identity::person(&claims, &user_info),
            // The failure matters only if the ID token is not enough.
            Err(cause) => {
                tracing::warn!("cannot read a user's info: {cause:#}");
                Some(identity::person(&claims, &Claims::default()).ok_or_else(|| refused(cause))?)
            }
        };
        person.ok_or_else(|| {
            let cause = "the provider has not verified your email address, and names no group";
            Error::Forbidden(cause.into())
        })
    }
}

/// Asks the provider for the claims of the user whom the ID token names as `subject`.
fn fetch_user_info(url: &str, access_token: &str, subject: &str) -> anyhow::Result<Claims> {
    let mut request = Request::get(url).body(Vec::new())?;
    request
        .headers_mut()
        .typed_insert(Authorization::bearer(access_token)?);
    let response = fetch(request)?;
    anyhow::ensure!(
        response.status().is_success(),
        "the user's info is answered with {}",
        response.status()
    );

    let claims: Claims = serde_json::from_slice(response.body())?;
    anyhow::ensure!(claims.sub == subject, "the user's info is somebody else's");
    Ok(claims)
}
