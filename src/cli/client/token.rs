//! Which token a request carries.

use anyhow::{Context, Result, bail};
use headers::{Authorization, HeaderMapExt};
use serde::Deserialize;

use super::failure::{Transient, is_transient};
use super::{BAD_TOKEN, Server, agent};
use crate::cli::environment::{env_var, non_empty};

const NO_OIDC_TOKEN: &str = "GitHub gave this job no OIDC token";

/// GitHub's answer to a request for an OIDC token.
#[derive(Deserialize)]
struct OidcAnswer {
    value: String,
}

impl Server {
    /// Returns the token to send, if there is any.
    pub(super) fn token(&self) -> Result<Option<String>> {
        if let Some(token) = self.configured_token() {
            return Ok(Some(token));
        }
        if self.may_use_oidc {
            return self.oidc_token();
        }
        Ok(None)
    }

    /// Chooses among `--token`, `ONPAR_TOKEN` and `ONPAR_ADMIN_TOKEN`. The flag always wins.
    fn configured_token(&self) -> Option<String> {
        let token = non_empty(self.token.as_deref()).map(str::to_owned);
        let admin_token = env_var("ONPAR_ADMIN_TOKEN");

        // clap fills the field from the flag or from the variable, and does not say from which.
        let is_from_flag = token != env_var("ONPAR_TOKEN");
        if self.prefers_admin && !is_from_flag {
            admin_token.or(token)
        } else {
            token.or(admin_token)
        }
    }

    /// Asks GitHub Actions for a token that is meant for this server.
    ///
    /// Returns None unless this is a job with the permission `id-token: write`.
    fn oidc_token(&self) -> Result<Option<String>> {
        let Some(url) = env_var("ACTIONS_ID_TOKEN_REQUEST_URL") else {
            return Ok(None);
        };
        let Some(secret) = env_var("ACTIONS_ID_TOKEN_REQUEST_TOKEN") else {
            return Ok(None);
        };

        let mut request = agent().get(url).query("audience", self.url());
        if let Some(headers) = request.headers_mut() {
            headers.typed_insert(Authorization::bearer(&secret).context(BAD_TOKEN)?);
        }
        let mut response = match request.call() {
            Ok(response) => response,
            Err(error) => bail!(Transient::new(format!("{NO_OIDC_TOKEN}: {error}"))),
        };
        if let Ok(answer) = response.body_mut().read_json::<OidcAnswer>() {
            return Ok(Some(answer.value));
        }

        let status = response.status();
        let reason = format!("{NO_OIDC_TOKEN}: {status}");
        if status.is_client_error() && !is_transient(status) {
            bail!(reason);
        }
        bail!(Transient::new(reason))
    }
}
