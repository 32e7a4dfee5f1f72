//! Signing in through the team's own OpenID Connect provider: the code flow, with PKCE.

use std::time::Duration;

use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreGenderClaim, CoreProviderMetadata,
};
use openidconnect::{
    AdditionalClaims, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndUserEmail,
    EndpointMaybeSet, EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce,
    OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope, TokenResponse,
    UserInfoClaims,
};
use serde::{Deserialize, Serialize};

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

#[derive(Debug, Default, Serialize, Deserialize)]
struct Groups {
    #[serde(default)]
    groups: Vec<String>,
}

impl AdditionalClaims for Groups {}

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
        let claims = id_token
            .claims(&client.id_token_verifier(), &Nonce::new(attempt.nonce))
            .map_err(refused)?;

        // Some providers put the address and the groups in the ID token, and others in the user's
        // info, so both are read.
        let mut email = verified(claims.email(), claims.email_verified());
        let mut groups = groups_in_verified_token(&id_token.to_string());
        let subject = Some(claims.subject().clone());
        if let Ok(request) = client.user_info(tokens.access_token().clone(), subject) {
            let info: UserInfoClaims<Groups, CoreGenderClaim> =
                request.request(&fetch).map_err(refused)?;
            email = email.or(verified(info.email(), info.email_verified()));
            groups.extend_from_slice(&info.additional_claims().groups);
        }

        match email {
            Some(email) => Ok(Person { email, groups }),
            None => Err(Error::Forbidden(
                "the provider has not verified your email address".into(),
            )),
        }
    }
}

/// Returns the address in lower case, but only if the provider says that it has verified it.
fn verified(email: Option<&EndUserEmail>, is_verified: Option<bool>) -> Option<String> {
    match (email, is_verified) {
        (Some(email), Some(true)) => Some(email.to_ascii_lowercase()),
        _ => None,
    }
}

/// Reads the `groups` claim. It checks no signature, so the token must have been verified already.
fn groups_in_verified_token(token: &str) -> Vec<String> {
    match jsonwebtoken::dangerous::insecure_decode::<Groups>(token) {
        Ok(decoded) => decoded.claims.groups,
        Err(_) => Vec::new(),
    }
}
