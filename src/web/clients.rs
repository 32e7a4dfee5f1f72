//! Hands out the client of this server's version, so that a CI job needs one `curl`.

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

/// Around the processor in the name of an archive that `scripts/package` writes.
const NAME_START: &str = concat!("onpar-client-", env!("CARGO_PKG_VERSION"), "-");
const NAME_END: &str = "-linux.tar.gz";

/// The archives by processor, as `uname -m` spells it.
#[derive(Default)]
pub struct Clients(BTreeMap<String, PathBuf>);

#[derive(Debug, thiserror::Error)]
pub enum BadFolder {
    #[error(transparent)]
    Unreadable(#[from] std::io::Error),
    #[error("it holds no {NAME_START}*{NAME_END}; scripts/package builds one")]
    NoClient,
}

impl Clients {
    pub fn in_folder(folder: &Path) -> std::result::Result<Self, BadFolder> {
        let mut archives = BTreeMap::new();
        for entry in folder.read_dir()? {
            let path = entry?.path();
            let processor = || {
                path.file_name()?
                    .to_str()?
                    .strip_prefix(NAME_START)?
                    .strip_suffix(NAME_END)
            };
            archives.extend(processor().map(|processor| (processor.to_owned(), path.clone())));
        }
        if archives.is_empty() {
            Err(BadFolder::NoClient)
        } else {
            Ok(Self(archives))
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

pub fn routes() -> Router<App> {
    Router::new().route("/client/{file}", get(archive))
}

async fn archive(State(app): State<App>, Item(name): Item<String>) -> Result<Response> {
    let Clients(archives) = &app.clients;
    let Some(path) = name
        .strip_suffix(".tar.gz")
        .and_then(|processor| archives.get(processor))
    else {
        let detail = match archives
            .keys()
            .map(|processor| format!("{processor}.tar.gz"))
            .join(", ")
        {
            none if none.is_empty() => {
                "this server hands out no client; start it with --client-dir".to_owned()
            }
            known => format!("there is no client {name:?}; there are {known}"),
        };
        return Err(Problem::not_found(detail));
    };
    let file = tokio::fs::File::open(path).await.map_err(Error::internal)?;
    let length = file.metadata().await.map_err(Error::internal)?.len();
    let headers = [
        (header::CONTENT_TYPE, "application/gzip".to_owned()),
        (header::CONTENT_LENGTH, length.to_string()),
    ];
    Ok((
        headers,
        Body::from_stream(ReaderStream::with_capacity(file, 1 << 16)),
    )
        .into_response())
}
