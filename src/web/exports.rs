//! Large answers, sent as they are written.

use std::io;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use futures_util::{StreamExt, stream};
use tokio::sync::Semaphore;
use tokio_util::io::{ReaderStream, SyncIoBridge};

use super::problem::{Problem, Result};
use crate::report::csv::Export;

pub const AT_ONCE: usize = 8;
const BUFFER: usize = 1 << 18;

/// A failure midway breaks the connection, so a part is never taken for the whole.
pub fn stream(slots: &Arc<Semaphore>, export: Export) -> Result<Body> {
    let slot = Arc::clone(slots)
        .try_acquire_owned()
        .map_err(|_| Problem::busy())?;
    let (writer, reader) = tokio::io::duplex(BUFFER);
    let mut out = SyncIoBridge::new(writer);
    let writing = tokio::task::spawn_blocking(move || (export(&mut out), slot).0);
    let ending = stream::once(async {
        writing
            .await
            .map_err(io::Error::other)?
            .map(|()| Bytes::new())
    });
    Ok(Body::from_stream(
        ReaderStream::with_capacity(reader, BUFFER).chain(ending),
    ))
}
