//! Large bodies. An upload waits in a nameless file, so a slow client holds neither memory nor a core.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use axum::body::{BodyDataStream, Bytes};
use axum::extract::Request;
use axum::http::{HeaderMap, header};
use futures_util::{Stream, StreamExt, stream};
use tokio::io::AsyncWriteExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::problem::{Code, Problem, Result};
use crate::formats::Limits;
use crate::formats::input::{Content, FileRange, Input};
use crate::service::Error;

/// A client that is slower than this, in bytes a second, counts as stalled.
const SLOWEST: f64 = 8.0 * 1024.0;
/// Temporary files take at most this many of the largest body.
const BODIES_ON_DISK: u64 = 4;
const LONGEST_PART_HEADER: u64 = 32 << 20;

pub struct Intake {
    limits: Limits,
    pub stall: Duration,
    uploads: Arc<Semaphore>,
    /// In MiB.
    disk: Arc<Semaphore>,
}

/// `room` reserves an upload slot and disk space. Hold it until the inputs have been read.
pub struct Received {
    pub inputs: Vec<Input>,
    pub room: Vec<OwnedSemaphorePermit>,
}

pub fn stalled() -> Problem {
    Problem::new(
        Code::Stalled,
        "the body stalled, and nothing was stored; send it again",
    )
}

fn boundary(headers: &HeaderMap) -> Option<String> {
    multer::parse_boundary(headers.get(header::CONTENT_TYPE)?.to_str().ok()?).ok()
}

/// Many clients read no answer before they have sent everything, and would see only a broken connection.
pub async fn refuse<T>(request: Request, problem: Problem) -> Result<T> {
    if !request.headers().contains_key(header::EXPECT) {
        drain(request.into_body().into_data_stream()).await;
    }
    Err(problem)
}

async fn drain(mut chunks: BodyDataStream) {
    const MOST: usize = 256 << 20;
    let mut read = 0;
    let drain = async {
        while let Some(Ok(chunk)) = chunks.next().await.filter(|_| read < MOST) {
            read += chunk.len();
        }
    };
    let _ = timeout(Duration::from_secs(3), drain).await;
}

struct Spool {
    file: tokio::io::BufWriter<tokio::fs::File>,
    length: u64,
    room: Vec<OwnedSemaphorePermit>,
}

impl Intake {
    pub fn new(limits: Limits, uploads: usize, stall: Duration) -> Self {
        let disk = usize::try_from(limits.max_body_mib.saturating_mul(BODIES_ON_DISK))
            .unwrap_or(usize::MAX)
            .min(1 << 28)
            + uploads;
        let [uploads, disk] = [uploads, disk].map(|permits| Arc::new(Semaphore::new(permits)));
        Self {
            limits,
            stall,
            uploads,
            disk,
        }
    }

    /// Refuses at once what is too large or has no room.
    fn admit(&self, headers: &HeaderMap) -> Result<OwnedSemaphorePermit> {
        let declared = headers
            .get(header::CONTENT_LENGTH)
            .and_then(|length| length.to_str().ok()?.parse().ok());
        self.limits
            .check_body(declared.unwrap_or_default())
            .map_err(Error::from)?;
        Arc::clone(&self.uploads)
            .try_acquire_owned()
            .map_err(|_| Problem::busy())
    }

    /// The body's chunks, ending in a problem once it is too large or too slow.
    fn watched<'a>(
        &self,
        body: &'a mut BodyDataStream,
        unclaimed: Arc<AtomicU64>,
    ) -> impl Stream<Item = Result<Bytes>> + Send + use<'a> {
        let limits = self.limits.clone();
        let stall = self.stall;
        let started = Instant::now();
        stream::try_unfold((body, 0_u64), move |(chunks, read)| {
            let limits = limits.clone();
            let unclaimed = Arc::clone(&unclaimed);
            async move {
                // The multipart parser reads for as long as chunks are ready, and keeps them all in memory. It also
                // calls a body truncated if its first chunk and its end come in one go.
                tokio::task::yield_now().await;
                let earned = (stall + Duration::from_secs_f64(read as f64 / SLOWEST))
                    .saturating_sub(started.elapsed());
                let chunk = timeout(stall.min(earned), chunks.next())
                    .await
                    .map_err(|_| stalled())?;
                let Some(chunk) = chunk else { return Ok(None) };
                let chunk = chunk
                    .map_err(|_| Problem::invalid("the body broke off, and nothing was stored"))?;
                let length = chunk.len() as u64;
                limits.check_body(read + length).map_err(Error::from)?;
                if unclaimed.fetch_add(length, Ordering::Relaxed) > LONGEST_PART_HEADER {
                    return Err(Problem::invalid(
                        "the body does not have the multipart boundary that its Content-Type names",
                    ));
                }
                Ok(Some((chunk, (chunks, read + length))))
            }
        })
    }

    /// `name` is that of a body that is not multipart.
    pub async fn receive(&self, request: Request, name: String) -> Result<Received> {
        let slot = match self.admit(request.headers()) {
            Ok(slot) => slot,
            Err(problem) => return refuse(request, problem).await,
        };
        let boundary = boundary(request.headers());
        let mut body = request.into_body().into_data_stream();
        let received = self.spool(&mut body, boundary, slot, name).await;
        if received
            .as_ref()
            .is_err_and(|problem| problem.code != Code::Stalled)
        {
            drain(body).await;
        }
        received
    }

    async fn spool(
        &self,
        body: &mut BodyDataStream,
        boundary: Option<String>,
        slot: OwnedSemaphorePermit,
        name: String,
    ) -> Result<Received> {
        let unclaimed = Arc::new(AtomicU64::new(0));
        let mut chunks = Box::pin(self.watched(body, Arc::clone(&unclaimed)));
        let file = tempfile::tempfile().map_err(Error::scratch)?;
        let mut spool = Spool {
            file: tokio::io::BufWriter::with_capacity(1 << 18, file.into()),
            length: 0,
            room: vec![slot],
        };
        let mut files = Vec::new();
        if let Some(boundary) = boundary {
            let mut multipart = multer::Multipart::new(chunks, boundary);
            while let Some(mut field) = multipart.next_field().await.map_err(multipart_problem)? {
                self.limits
                    .check_entries(files.len() as u64 + 1)
                    .map_err(Error::from)?;
                let name = field
                    .file_name()
                    .or(field.name())
                    .unwrap_or_default()
                    .chars()
                    .take(1000)
                    .collect();
                let start = spool.length;
                while let Some(chunk) = field.chunk().await.map_err(multipart_problem)? {
                    self.keep(&mut spool, &chunk, &unclaimed).await?;
                }
                unclaimed.store(0, Ordering::Relaxed);
                files.push((name, start, spool.length - start));
            }
        } else {
            while let Some(chunk) = chunks.next().await {
                self.keep(&mut spool, &chunk?, &unclaimed).await?;
            }
            files.push((name, 0, spool.length));
        }
        spool.file.flush().await.map_err(Error::scratch)?;
        let file = Arc::new(spool.file.into_inner().into_std().await);
        let range =
            |start, length| Content::FileRange(FileRange::new(Arc::clone(&file), start, length));
        let input = |(name, start, length)| Input {
            name,
            content: range(start, length),
        };
        Ok(Received {
            inputs: files.into_iter().map(input).collect(),
            room: spool.room,
        })
    }

    async fn keep(&self, spool: &mut Spool, chunk: &[u8], unclaimed: &AtomicU64) -> Result<()> {
        unclaimed.store(0, Ordering::Relaxed);
        let before = spool.length.div_ceil(1 << 20);
        spool.length += chunk.len() as u64;
        if let more @ 1.. = (spool.length.div_ceil(1 << 20) - before) as u32 {
            spool.room.push(
                Arc::clone(&self.disk)
                    .try_acquire_many_owned(more)
                    .map_err(|_| Problem::busy())?,
            );
        }
        Ok(spool.file.write_all(chunk).await.map_err(Error::scratch)?)
    }
}

fn multipart_problem(error: multer::Error) -> Problem {
    match error {
        multer::Error::StreamReadFailed(cause) => cause.downcast().map_or_else(
            |other| Problem::invalid(other.to_string()),
            |problem| *problem,
        ),
        other => Problem::new(
            Code::Unusable,
            format!("the multipart body is truncated or malformed: {other}"),
        ),
    }
}
