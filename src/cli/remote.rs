//! The flags and requests shared by the commands that work on one project on a server.

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::http::Method;

use super::client::{Answer, Payload, Server, Unreachable, segment};
use super::output::{Output, table_text, warn};
use crate::report::Page;
use crate::report::table::Table;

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

/// Each `path` here is relative to the project's own path in the API.
impl<O: clap::Args> Remote<O> {
    pub fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        payload: &Payload,
    ) -> Result<Answer<T>> {
        self.server.call(method, &self.full_path(path)?, payload)
    }

    pub fn send_json<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<Answer<T>> {
        self.call(method, path, &Payload::json(body)?)
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Answer<T>> {
        self.call(Method::GET, path, &Payload::None)
    }

    /// Sends a POST without a body.
    pub fn post<T: DeserializeOwned>(&self, path: &str) -> Result<Answer<T>> {
        self.call(Method::POST, path, &Payload::None)
    }

    pub fn delete<T: DeserializeOwned>(&self, path: &str) -> Result<Answer<T>> {
        self.call(Method::DELETE, path, &Payload::None)
    }

    pub fn get_text(&self, path: &str) -> Result<String> {
        self.server.get_text(&self.full_path(path)?)
    }

    /// Gets every item of a list.
    pub fn get_list<T: DeserializeOwned>(&self, path: &str) -> Result<Answer<Page<T>>> {
        self.get_all_pages(path, "")
    }

    /// Gets an answer that holds a list, with every item. See [`Server::get_all_pages`].
    pub fn get_all_pages<T: DeserializeOwned>(
        &self,
        path: &str,
        page_pointer: &str,
    ) -> Result<Answer<T>> {
        self.server
            .get_all_pages(&self.full_path(path)?, page_pointer)
    }

    fn full_path(&self, path: &str) -> Result<String> {
        let project = self
            .project
            .as_ref()
            .context("name the project with --project or ONPAR_PROJECT")?;
        Ok(format!("/api/v1/projects/{}{path}", segment(project)))
    }
}

impl Remote {
    /// Gets every item of a list, and prints them as a table or as JSON.
    pub fn print_list<T: DeserializeOwned>(
        &self,
        path: &str,
        to_table: fn(&[T]) -> Table,
    ) -> Result<()> {
        let list = self.get_list(path)?;
        self.output
            .show_answer(&list, |list| table_text(to_table(&list.items)))
    }
}

/// The flag that keeps an outage of the server from failing a CI job.
#[derive(clap::Args)]
pub struct Outage {
    /// Warn and exit with 0 when the server is down or busy; bad input and a fault of the server
    /// still fail
    #[arg(long, env = "ONPAR_ALLOW_OUTAGE")]
    #[arg(value_parser = clap::builder::FalseyValueParser::new())]
    allow_outage: bool,
}

impl Outage {
    /// Turns an outage into a warning if the flag is set, and returns any other error unchanged.
    pub fn ignore_if_allowed(&self, error: anyhow::Error) -> Result<()> {
        if self.allow_outage && error.is::<Unreachable>() {
            warn(format!("{error}; continuing, since --allow-outage is set"));
            return Ok(());
        }
        Err(error)
    }
}
