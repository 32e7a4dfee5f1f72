//! The flags and requests shared by the commands that work on one project on a server.

use anyhow::{Context, Result};
use serde_json::Value;

use super::client::{Payload, Server, Unreachable, segment};
use super::output::{Output, json_table, warn};

/// A project on a server. `Remote<()>` is for commands without the usual `--format` flag.
#[derive(clap::Args)]
pub struct Remote<O: clap::Args = Output> {
    #[command(flatten)]
    pub output: O,
    /// The project's name
    #[arg(long, env = "ONPAR_PROJECT")]
    pub project: Option<String>,
    #[command(flatten)]
    pub server: Server,
}

/// Every `path` here is relative to the project's own.
impl<O: clap::Args> Remote<O> {
    fn full_path(&self, path: &str) -> Result<String> {
        let project = self
            .project
            .as_ref()
            .context("name the project with --project or ONPAR_PROJECT")?;
        Ok(format!("/api/v1/projects/{}{path}", segment(project)))
    }

    pub fn call(&self, method: &str, path: &str, payload: Payload) -> Result<Value> {
        self.server.call(method, &self.full_path(path)?, &payload)
    }

    pub fn send_json(&self, method: &str, path: &str, json: Value) -> Result<Value> {
        self.call(method, path, Payload::Json(json))
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        self.call("GET", path, Payload::None)
    }

    pub fn delete(&self, path: &str) -> Result<Value> {
        self.call("DELETE", path, Payload::None)
    }

    pub fn get_text(&self, path: &str) -> Result<String> {
        self.server.get_text(&self.full_path(path)?)
    }

    pub fn get_all_pages(&self, path: &str, pointer: &str) -> Result<Value> {
        self.server.get_all_pages(&self.full_path(path)?, pointer)
    }
}

impl Remote {
    /// Prints every page of a list, with a column for each key.
    pub fn print_list(&self, path: &str, keys: &[&str]) -> Result<()> {
        self.output.show(&self.get_all_pages(path, "")?, |list| {
            json_table(&list["items"], keys)
        })
    }
}

#[derive(clap::Args)]
pub struct Outage {
    /// Warn and exit with 0 when the server cannot be reached; bad input still fails
    #[arg(long, env = "ONPAR_ALLOW_OUTAGE", value_parser = clap::builder::FalseyValueParser::new())]
    allow_outage: bool,
}

impl Outage {
    pub fn ignore_if_allowed(&self, error: anyhow::Error) -> Result<()> {
        if !(self.allow_outage && error.is::<Unreachable>()) {
            return Err(error);
        }
        warn(format!("{error}; continuing, since --allow-outage is set"));
        Ok(())
    }
}
