//! Receives large bodies.
//!
//! An upload is written to a temporary file as it arrives, so that a slow client holds neither
//! memory nor a core.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use axum::body::{BodyDataStream, Bytes};
use axum::extract::Request;
use axum::http::{HeaderMap, header};
use futures_util::{Stream, StreamExt, stream};
use headers::{ContentLength, HeaderMapExt};
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::problem::{Code, Problem, Result};
use crate::formats::Limits;
use crate::formats::input::{Content, FileRange, Input};
use crate::service::Error;

const MIB: u64 = 1024 * 1024;

/// A client that sends less than this on average counts as stalled.
const MIN_BYTES_PER_SECOND: f64 = 8.0 * 1024.0;
/// All temporary files together may be this many times as large as the largest body.
const MAX_BODIES_ON_DISK: u64 = 4;
/// Keeps a huge configured limit within what a semaphore can count.
const MAX_DISK_MIB: u64 = 1 << 28;
/// How many bytes the multipart parser may hold in memory while it looks for a part.
const MAX_BUFFERED_BYTES: u64 = 32 * MIB;
const MAX_FILE_NAME_CHARS: usize = 1000;
const WRITE_BUFFER_BYTES: usize = 256 * 1024;

/// How much of a refused body is read, and for how long.
const MAX_DRAINED_BYTES: u64 = 256 * MIB;
const MAX_DRAIN_TIME: Duration = Duration::from_secs(3);

/// Admits large bodies, as far as there are upload slots and disk space.
pub struct Intake {
    limits: Limits,
    /// How long a client may send nothing.
    pub stall: Duration,
    upload_slots: Arc<Semaphore>,
    /// One permit for each MiB of temporary files.
    disk_space: Arc<Semaphore>,
}

/// The files of a body that has arrived.
pub struct Received {
    pub inputs: Vec<Input>,
    /// The body's upload slot and disk space. Hold them until the inputs have been read.
    pub permits: Vec<OwnedSemaphorePermit>,
}

pub fn stalled() -> Problem {
    Problem::new(
        Code::Stalled,
        "the body stalled, and nothing was stored; send it again",
    )
}

/// Answers with a problem, after reading the request's body.
///
/// Many clients read no answer until they have sent everything, and would otherwise see only a
/// broken connection. One that sent `Expect: 100-continue` waits for the answer.
pub async fn refuse<T>(request: Request, problem: Problem) -> Result<T> {
    if !request.headers().contains_key(header::EXPECT) {
        drain(request.into_body().into_data_stream()).await;
    }
    Err(problem)
}

/// Reads and discards the rest of a body, within limits.
async fn drain(mut chunks: BodyDataStream) {
    let discard = async {
        let mut discarded = 0;
        while discarded < MAX_DRAINED_BYTES {
            let Some(Ok(chunk)) = chunks.next().await else {
                break;
            };
            discarded += chunk.len() as u64;
        }
    };
    let _ = timeout(MAX_DRAIN_TIME, discard).await;
}

fn multipart_boundary(headers: &HeaderMap) -> Option<String> {
    let content_type = headers.get(header::CONTENT_TYPE)?.to_str().ok()?;
    multer::parse_boundary(content_type).ok()
}

impl Intake {
    pub fn new(limits: Limits, max_uploads: usize, stall: Duration) -> Self {
        let disk_mib = limits.max_body_mib.saturating_mul(MAX_BODIES_ON_DISK);
        // Each upload's last MiB is rounded up.
        let disk_mib = disk_mib.min(MAX_DISK_MIB) as usize + max_uploads;
        Self {
            limits,
            stall,
            upload_slots: Arc::new(Semaphore::new(max_uploads)),
            disk_space: Arc::new(Semaphore::new(disk_mib)),
        }
    }

    /// Writes the request's body to a temporary file.
    ///
    /// A multipart body gives one input for each part. Any other gives one input, called `name`.
    pub async fn receive(&self, request: Request, name: String) -> Result<Received> {
        let slot = match self.admit(request.headers()) {
            Ok(slot) => slot,
            Err(problem) => return refuse(request, problem).await,
        };
        let boundary = multipart_boundary(request.headers());
        let mut body = request.into_body().into_data_stream();

        let received = self.write_to_disk(&mut body, boundary, slot, name).await;
        if let Err(problem) = &received
            && problem.code != Code::Stalled
        {
            drain(body).await;
        }
        received
    }

    /// Takes an upload slot, unless none is free or the declared length is over the limit.
    fn admit(&self, headers: &HeaderMap) -> Result<OwnedSemaphorePermit> {
        if let Some(ContentLength(length)) = headers.typed_get() {
            self.limits.check_body(length).map_err(Error::from)?;
        }
        Arc::clone(&self.upload_slots)
            .try_acquire_owned()
            .map_err(|_| Problem::busy())
    }

    async fn write_to_disk(
        &self,
        body: &mut BodyDataStream,
        boundary: Option<String>,
        slot: OwnedSemaphorePermit,
        name: String,
    ) -> Result<Received> {
        let buffered = AtomicU64::new(0);
        let watched = WatchedBody {
            chunks: body,
            intake: self,
            buffered: &buffered,
            started: Instant::now(),
            bytes_read: 0,
        };
        let mut chunks = Box::pin(watched.into_stream());
        let mut spool = Spool::new(self, slot)?;

        let Some(boundary) = boundary else {
            spool.begin_file(name);
            while let Some(chunk) = chunks.next().await {
                buffered.store(0, Ordering::Relaxed);
                spool.write(&chunk?).await?;
            }
            return spool.finish().await;
        };

        let mut multipart = multer::Multipart::new(chunks, boundary);
        while let Some(mut part) = multipart.next_field().await.map_err(multipart_problem)? {
            let file_count = spool.files.len() as u64 + 1;
            self.limits.check_entries(file_count).map_err(Error::from)?;

            let name = part.file_name().or(part.name()).unwrap_or_default();
            spool.begin_file(name.chars().take(MAX_FILE_NAME_CHARS).collect());
            while let Some(chunk) = part.chunk().await.map_err(multipart_problem)? {
                buffered.store(0, Ordering::Relaxed);
                spool.write(&chunk).await?;
            }
            buffered.store(0, Ordering::Relaxed);
        }
        spool.finish().await
    }
}

/// A body whose reading fails once it is too large or too slow.
struct WatchedBody<'a> {
    chunks: &'a mut BodyDataStream,
    intake: &'a Intake,
    /// The bytes read since the last write to disk. Whoever writes resets it.
    buffered: &'a AtomicU64,
    started: Instant,
    bytes_read: u64,
}

impl WatchedBody<'_> {
    fn into_stream(self) -> impl Stream<Item = Result<Bytes>> + Send {
        stream::try_unfold(self, |mut body| async move {
            let chunk = body.next_chunk().await?;
            Ok(chunk.map(|chunk| (chunk, body)))
        })
    }

    async fn next_chunk(&mut self) -> Result<Option<Bytes>> {
        // The multipart parser reads for as long as chunks are ready, and keeps them all in memory.
        // It also calls a body truncated if its first chunk and its end come in one go.
        tokio::task::yield_now().await;

        let chunk = match timeout(self.time_to_wait(), self.chunks.next()).await {
            Ok(Some(Ok(chunk))) => chunk,
            Ok(None) => return Ok(None),
            Ok(Some(Err(_))) => {
                return Err(Problem::invalid(
                    "the body broke off, and nothing was stored",
                ));
            }
            Err(_timed_out) => return Err(stalled()),
        };

        let length = chunk.len() as u64;
        self.bytes_read += length;
        let limits = &self.intake.limits;
        limits.check_body(self.bytes_read).map_err(Error::from)?;
        if self.buffered.fetch_add(length, Ordering::Relaxed) > MAX_BUFFERED_BYTES {
            return Err(Problem::invalid(
                "the body does not have the multipart boundary that its Content-Type names",
            ));
        }
        Ok(Some(chunk))
    }

    /// How long the next chunk may take. A client that trickles bytes runs out of time too.
    fn time_to_wait(&self) -> Duration {
        let stall = self.intake.stall;
        let earned = Duration::from_secs_f64(self.bytes_read as f64 / MIN_BYTES_PER_SECOND);
        let time_left = (stall + earned).saturating_sub(self.started.elapsed());
        stall.min(time_left)
    }
}

/// The temporary file that holds a body's files, one after another.
struct Spool {
    file: BufWriter<tokio::fs::File>,
    length: u64,
    files: Vec<SpooledFile>,
    disk_space: Arc<Semaphore>,
    permits: Vec<OwnedSemaphorePermit>,
}

struct SpooledFile {
    name: String,
    start: u64,
    length: u64,
}

impl Spool {
    fn new(intake: &Intake, slot: OwnedSemaphorePermit) -> Result<Self> {
        let file = tempfile::tempfile().map_err(Error::scratch)?;
        Ok(Self {
            file: BufWriter::with_capacity(WRITE_BUFFER_BYTES, file.into()),
            length: 0,
            files: Vec::new(),
            disk_space: Arc::clone(&intake.disk_space),
            permits: vec![slot],
        })
    }

    fn begin_file(&mut self, name: String) {
        self.files.push(SpooledFile {
            name,
            start: self.length,
            length: 0,
        });
    }

    /// Adds a chunk to the file that was begun last, if there is disk space for it.
    async fn write(&mut self, chunk: &[u8]) -> Result<()> {
        let reserved_mib = self.length.div_ceil(MIB);
        self.length += chunk.len() as u64;
        let missing_mib = self.length.div_ceil(MIB) - reserved_mib;
        if missing_mib > 0 {
            let permit = Arc::clone(&self.disk_space)
                .try_acquire_many_owned(missing_mib as u32)
                .map_err(|_| Problem::busy())?;
            self.permits.push(permit);
        }

        self.file.write_all(chunk).await.map_err(Error::scratch)?;
        if let Some(file) = self.files.last_mut() {
            file.length = self.length - file.start;
        }
        Ok(())
    }

    async fn finish(mut self) -> Result<Received> {
        self.file.flush().await.map_err(Error::scratch)?;
        let on_disk = Arc::new(self.file.into_inner().into_std().await);

        let mut inputs = Vec::new();
        for file in self.files {
            let range = FileRange::new(Arc::clone(&on_disk), file.start, file.length);
            inputs.push(Input {
                name: file.name,
                content: Content::FileRange(range),
            });
        }
        Ok(Received {
            inputs,
            permits: self.permits,
        })
    }
}

fn multipart_problem(error: multer::Error) -> Problem {
    match error {
        // The parser wraps the problems of `WatchedBody`.
        multer::Error::StreamReadFailed(cause) => match cause.downcast::<Problem>() {
            Ok(problem) => *problem,
            Err(other) => Problem::invalid(other.to_string()),
        },
        other => Problem::new(
            Code::Unusable,
            format!("the multipart body is truncated or malformed: {other}"),
        ),
    }
}
