//! Settings from environment variables.
//!
//! An empty variable counts as unset, since CI systems leave unused variables empty.

use anyhow::{Result, anyhow};

use crate::parity::Platform;

/// Returns a variable's value, unless it is unset or empty.
pub fn env_var(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Returns the platform in `ONPAR_PLATFORM`, for the commands whose flag does not read it itself.
pub fn platform_from_env() -> Result<Option<Platform>> {
    let Some(name) = env_var("ONPAR_PLATFORM") else {
        return Ok(None);
    };
    match name.parse() {
        Ok(platform) => Ok(Some(platform)),
        Err(error) => Err(anyhow!("ONPAR_PLATFORM: {error}")),
    }
}

/// Makes the flags of a command and of all its subcommands ignore their variable if it is empty.
pub fn ignore_empty_variables(command: clap::Command) -> clap::Command {
    command
        .mut_args(ignore_variable_if_empty)
        .mut_subcommands(ignore_empty_variables)
}

fn ignore_variable_if_empty(flag: clap::Arg) -> clap::Arg {
    match flag.get_env().and_then(std::env::var_os) {
        Some(value) if value.is_empty() => flag.env(None),
        _ => flag,
    }
}

/// Returns a flag's value, unless it is empty, as `--flag "$UNSET"` leaves it.
pub fn non_empty(flag: Option<&str>) -> Option<&str> {
    flag.filter(|value| !value.is_empty())
}
