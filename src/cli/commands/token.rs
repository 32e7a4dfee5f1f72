//! `onpar token`.

use anyhow::Result;
use itertools::Itertools;
use ureq::http::Method;

use crate::cli::cell;
use crate::cli::client::{Answer, segment};
use crate::cli::remote::Remote;
use crate::report::admin::{NewToken, RevokedTokens, Scope, Token, TokenRequest};
use crate::report::table::{Table, cells};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a token and print it, once only; needs the admin token
    #[command(after_help = "Example:
  export ONPAR_TOKEN=$(onpar token create ci --scope upload --project torch)")]
    Create(Create),
    /// List the tokens
    #[command(after_help = "Example:\n  onpar token list --project torch")]
    List(Remote),
    /// Revoke a token immediately
    #[command(after_help = "Example:\n  onpar token revoke ci --project torch")]
    Revoke(Revoke),
}

impl Command {
    pub fn run(mut self) -> Result<()> {
        self.remote_mut().server.prefers_admin = true;
        match self {
            Self::Create(command) => command.run(),
            Self::List(remote) => remote.print_list("/tokens", tokens_table),
            Self::Revoke(command) => command.run(),
        }
    }

    fn remote_mut(&mut self) -> &mut Remote {
        match self {
            Self::Create(command) => &mut command.remote,
            Self::List(remote) => remote,
            Self::Revoke(command) => &mut command.remote,
        }
    }
}

#[derive(clap::Args)]
pub struct Create {
    /// Recorded with everything that the token does
    name: String,
    /// Each scope includes the ones before it
    #[arg(long, value_parser = ["read", "upload", "edit"], default_value = "upload")]
    scope: String,
    #[command(flatten)]
    remote: Remote,
}

impl Create {
    fn run(self) -> Result<()> {
        let request = TokenRequest {
            name: self.name,
            scope: self.scope.parse::<Scope>()?,
        };
        let created: Answer<NewToken> = self.remote.send_json(Method::POST, "/tokens", &request)?;
        self.remote
            .output
            .show_answer(&created, |created| created.token.clone())
    }
}

#[derive(clap::Args)]
pub struct Revoke {
    /// Its id, or a name, which revokes every token that has it
    #[arg(id = "name_or_id")]
    token: String,
    #[command(flatten)]
    remote: Remote,
}

impl Revoke {
    fn run(self) -> Result<()> {
        let path = format!("/tokens/{}", segment(&self.token));
        let answer: Answer<RevokedTokens> = self.remote.delete(&path)?;
        self.remote.output.show_answer(&answer, |revoked| {
            let tokens = std::iter::once(&revoked.oldest).chain(&revoked.also_revoked);
            tokens
                .map(|token| format!("Revoked {} ({}…)", token.name, token.hint))
                .join("\n")
        })
    }
}

fn tokens_table(tokens: &[Token]) -> Table {
    let headings = [
        "TOKEN ID",
        "NAME",
        "SCOPE",
        "HINT",
        "CREATED AT",
        "REVOKED AT",
    ];
    let rows = tokens.iter().map(|token| {
        cells![
            token.token_id,
            token.name,
            token.scope,
            token.hint,
            cell::timestamp(token.created_at),
            cell::optional(token.revoked_at.map(cell::timestamp)),
        ]
    });
    Table::new(headings, rows)
}
