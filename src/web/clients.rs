//! Serves the client of this server's version, so that a CI job can install it with one `curl`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use itertools::Itertools;
use tokio_util::io::ReaderStream;

use super::App;
use super::extract::Item;
use super::problem::{Problem, Result};
use crate::service::Error;

/// `scripts/package` names an archive with this prefix, the processor, and the suffix below.
const ARCHIVE_PREFIX: &str = concat!("onpar-client-", env!("CARGO_PKG_VERSION"), "-");
const ARCHIVE_SUFFIX: &str = "-linux.tar.gz";
const READ_BUFFER_BYTES: usize = 64 * 1024;

/// The client archives that the server has.
#[derive(Default)]
pub struct Clients {
    /// By processor, as `uname -m` spells it.
    archives: BTreeMap<String, PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum BadFolder {
    #[error(transparent)]
    Unreadable(#[from] std::io::Error),
    #[error("it holds no {ARCHIVE_PREFIX}*{ARCHIVE_SUFFIX}; scripts/package builds one")]
    NoClient,
}

impl Clients {
    /// Finds the archives of this version in a folder.
    pub fn in_folder(folder: &Path) -> std::result::Result<Self, BadFolder> {
        let mut archives = BTreeMap::new();
        for entry in folder.read_dir()? {
            let path = entry?.path();
            if let Some(processor) = processor_of(&path) {
                archives.insert(processor.to_owned(), path);
            }
        }
        if archives.is_empty() {
            return Err(BadFolder::NoClient);
        }
        Ok(Self { archives })
    }

    pub fn is_empty(&self) -> bool {
        self.archives.is_empty()
    }

    /// Returns the archive for a name such as `x86_64.tar.gz`, or says which names there are.
    fn find(&self, name: &str) -> Result<&Path> {
        if let Some(processor) = name.strip_suffix(".tar.gz")
            && let Some(path) = self.archives.get(processor)
        {
            return Ok(path);
        }
        if self.is_empty() {
            return Err(Problem::not_found(
                "this server hands out no client; start it with --client-dir",
            ));
        }
        let known = self
            .archives
            .keys()
            .map(|processor| format!("{processor}.tar.gz"))
            .join(", ");
        Err(Problem::not_found(format!(
            "there is no client {name:?}; there are {known}"
        )))
    }
}

/// Returns the processor in an archive's name, or None for any other file.
fn processor_of(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?;
    name.strip_prefix(ARCHIVE_PREFIX)?
        .strip_suffix(ARCHIVE_SUFFIX)
}

pub fn routes() -> Router<App> {
    Router::new().route("/client/{file}", get(archive))
}

async fn archive(State(app): State<App>, Item(name): Item<String>) -> Result<Response> {
    let path = app.clients.find(&name)?;
    let file = tokio::fs::File::open(path).await.map_err(Error::internal)?;
    let length = file.metadata().await.map_err(Error::internal)?.len();

    let headers = [
        (header::CONTENT_TYPE, "application/gzip".to_owned()),
        (header::CONTENT_LENGTH, length.to_string()),
    ];
    let body = Body::from_stream(ReaderStream::with_capacity(file, READ_BUFFER_BYTES));
    Ok((headers, body).into_response())
}
