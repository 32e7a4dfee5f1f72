//! `onpar token`.

use anyhow::Result;
use serde_json::json;

use crate::cli::client::segment;
use crate::cli::output::{items, plain, warn};
use crate::cli::remote::Remote;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a token and print it, once only; needs the admin token
    #[command(
        after_help = "Example:\n  export ONPAR_TOKEN=$(onpar token create ci --scope upload --project torch)"
    )]
    Create {
        /// Recorded with everything that the token does
        name: String,
        /// Each scope includes the ones before it
        #[arg(long, value_parser = ["read", "upload", "edit"], default_value = "upload")]
        scope: String,
        #[command(flatten)]
        remote: Remote,
    },
    /// List the tokens
    #[command(after_help = "Example:\n  onpar token list --project torch")]
    List(Remote),
    /// Revoke a token immediately
    #[command(after_help = "Example:\n  onpar token revoke ci --project torch")]
    Revoke {
        /// Its id or name; if several share the name, the oldest is revoked
        #[arg(id = "name_or_id")]
        token: String,
        #[command(flatten)]
        remote: Remote,
    },
}

impl Command {
    pub fn run(mut self) -> Result<()> {
        let (Self::Create { remote, .. } | Self::List(remote) | Self::Revoke { remote, .. }) =
            &mut self;
        remote.server.prefers_admin = true;
        match self {
            Self::Create {
                name,
                scope,
                remote,
            } => {
                let created =
                    remote.send_json("POST", "/tokens", json!({ "name": name, "scope": scope }))?;
                remote
                    .output
                    .show(&created, |created| plain(&created["token"]))
            }
            Self::List(remote) => remote.print_list(
                "/tokens",
                &[
                    "token_id",
                    "name",
                    "scope",
                    "hint",
                    "created_at",
                    "revoked_at",
                ],
            ),
            Self::Revoke { token, remote } => {
                let token = remote.delete(&format!("/tokens/{}", segment(&token)))?;
                let all = remote.get_all_pages("/tokens", "").unwrap_or_default();
                for other in items(&all["items"])
                    .filter(|it| it["name"] == token["name"] && it["revoked_at"].is_null())
                {
                    warn(format!(
                        "token {} has the same name, and still works",
                        other["token_id"]
                    ));
                }
                remote.output.show(&token, |_| {
                    format!(
                        "Revoked {} ({}…)",
                        plain(&token["name"]),
                        plain(&token["hint"])
                    )
                })
            }
        }
    }
}
