//! Streams a large answer to the client while it is being written.

use std::io;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use futures_util::{StreamExt, stream};
use tokio::sync::Semaphore;
use tokio_util::io::{ReaderStream, SyncIoBridge};

use super::problem::{Problem, Result};
use crate::report::csv::Export;

/// How many exports may be under way. Each holds a thread.
pub const AT_ONCE: usize = 8;
const BUFFER_BYTES: usize = 256 * 1024;

/// Runs the export on a thread of its own, and returns what it writes as a body.
///
/// If the export fails midway, the connection breaks, so a part is never taken for the whole.
pub fn stream(slots: &Arc<Semaphore>, export: Export) -> Result<Body> {
    let slot = Arc::clone(slots)
        .try_acquire_owned()
        .map_err(|_| Problem::busy())?;

    let (writer, reader) = tokio::io::duplex(BUFFER_BYTES);
    let mut out = SyncIoBridge::new(writer);
    let writing = tokio::task::spawn_blocking(move || {
        let _slot = slot;
        export(&mut out)
    });

    let content = ReaderStream::with_capacity(reader, BUFFER_BYTES);
    let outcome = stream::once(async {
        writing.await.map_err(io::Error::other)??;
        Ok(Bytes::new())
    });
    Ok(Body::from_stream(content.chain(outcome)))
}
