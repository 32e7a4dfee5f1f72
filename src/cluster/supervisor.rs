//! Keeps Postgres running exactly as long as the service does.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, bail};

use super::owner::Owner;

pub const PORT: u16 = 5432;

/// A script that runs Postgres, and stops it when standard input closes, which happens even if onpar is killed.
/// Its standard output is the lock file, so the lock is held until Postgres has exited.
const GUARD: &str = r#"
exec 3<&0
"$@" </dev/null >&2 3<&- &
server=$!
{ read -r _ <&3; : >"$0/stopping"; while kill -INT "$server" 2>/dev/null; do sleep 1; done; } >&2 &
watcher=$!
wait "$server"
kill "$watcher" 2>/dev/null
if [ -e "$0/stopping" ]; then rm -rf "$0"; fi
"#;
const MAX_LOG_BYTES: u64 = 16 << 20;

pub struct Supervisor {
    stop: Option<mpsc::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

pub struct Launcher {
    pub binaries: PathBuf,
    pub owner: Owner,
    pub folder: PathBuf,
    pub socket: PathBuf,
}

/// The socket folder of the Postgres in `folder`, if it is running and ready.
pub fn running_socket(folder: &Path) -> Option<PathBuf> {
    let status = fs::read_to_string(folder.join("postgres/postmaster.pid")).ok()?;
    let lines: Vec<_> = status.lines().map(str::trim).collect();
    let socket = PathBuf::from(lines.get(4).filter(|_| lines.get(7) == Some(&"ready"))?);
    std::os::unix::net::UnixStream::connect(socket.join(format!(".s.PGSQL.{PORT}")))
        .ok()
        .map(|_| socket)
}

impl Supervisor {
    pub fn start(launcher: Launcher) -> Result<Self> {
        let mut guard = launcher.launch_and_wait()?;
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(200)) == Err(RecvTimeoutError::Timeout)
            {
                if matches!(guard.try_wait(), Ok(Some(_))) {
                    tracing::warn!(
                        "restarting the private Postgres, which stopped; see {}",
                        launcher.log().display()
                    );
                    match launcher.launch() {
                        Ok(again) => guard = again,
                        Err(error) => tracing::error!("cannot start Postgres: {error:#}"),
                    }
                }
            }
            // Waiting closes the guard's standard input first.
            let _ = guard.wait();
        });
        Ok(Self {
            stop: Some(stop),
            thread: Some(thread),
        })
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        drop(self.stop.take());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Launcher {
    fn log(&self) -> PathBuf {
        self.folder.join("postgres.log")
    }

    fn launch(&self) -> Result<Child> {
        // The Postgres of a service that was just killed may still be shutting down.
        let lock = File::options()
            .append(true)
            .create(true)
            .open(self.folder.join("postgres.lock"))?;
        lock.lock()?;
        let log = File::options().append(true).create(true).open(self.log())?;
        if log.metadata()?.len() > MAX_LOG_BYTES {
            log.set_len(0)?;
        }
        let mut guard = self.owner.command("sh");
        guard
            .args(["-c", GUARD])
            .arg(&self.socket)
            .arg(self.binaries.join("postgres"));
        guard
            .arg("-D")
            .arg(self.folder.join("postgres"))
            .arg("-k")
            .arg(&self.socket)
            .args(["-p", &PORT.to_string()]);
        for setting in [
            "listen_addresses=",
            "jit=off",
            "log_checkpoints=off",
            "log_min_error_statement=panic",
        ] {
            guard.args(["-c", setting]);
        }
        // In its own process group, so that Ctrl-C lets the service finish its requests first.
        Ok(guard
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(lock)
            .stderr(log)
            .spawn()?)
    }

    /// The workers of a Postgres that was killed hold its shared memory for a moment, so a failed start is retried.
    fn launch_and_wait(&self) -> Result<Child> {
        for _ in 0..10 {
            let mut guard = self.launch()?;
            while guard.try_wait()?.is_none() {
                if running_socket(&self.folder).is_some_and(|socket| socket == self.socket) {
                    return Ok(guard);
                }
                thread::sleep(Duration::from_millis(10));
            }
            thread::sleep(Duration::from_millis(300));
        }
        let log = String::from_utf8_lossy(&fs::read(self.log())?).into_owned();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(10)..].join("\n");
        bail!(
            "Postgres did not start. The end of {}:\n{tail}",
            self.log().display()
        )
    }
}
