//! Keeps Postgres running exactly as long as the service does.

use std::fs::{self, File};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, bail};

use super::owner::Owner;

/// Postgres listens on no port. The number is only part of its socket's name.
pub const PORT: u16 = 5432;

/// A shell script that runs Postgres, and stops it when standard input closes.
///
/// That happens even if onpar is killed. The script's standard output is the lock file, so the
/// lock is held until Postgres has exited. `$0` is the socket's folder, and `$@` the command.
const WRAPPER_SCRIPT: &str = r#"
exec 3<&0
"$@" </dev/null >&2 3<&- &
server=$!
{
  read -r _ <&3
  : >"$0/stopping"
  while kill -INT "$server" 2>/dev/null; do sleep 1; done
} >&2 &
watcher=$!
wait "$server"
kill "$watcher" 2>/dev/null
if [ -e "$0/stopping" ]; then rm -rf "$0"; fi
"#;

const POSTGRES_SETTINGS: [&str; 4] = [
    "listen_addresses=",
    "jit=off",
    "log_checkpoints=off",
    "log_min_error_statement=panic",
];

/// A log that is longer than this is emptied at the next start.
const MAX_LOG_BYTES: u64 = 16 * 1024 * 1024;
const LOG_LINES_IN_ERROR: usize = 10;

const START_ATTEMPTS: usize = 10;
const PAUSE_BETWEEN_STARTS: Duration = Duration::from_millis(300);
const READY_POLL_INTERVAL: Duration = Duration::from_millis(10);
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Lines of `postmaster.pid`, counted from 0.
const SOCKET_FOLDER_LINE: usize = 4;
const STATUS_LINE: usize = 7;

/// Restarts Postgres whenever it exits, and stops it when dropped.
pub struct Supervisor {
    /// Nothing is sent. Dropping the sender tells the thread to stop.
    stop: Option<mpsc::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

/// Everything that is needed to start Postgres.
pub struct Launcher {
    pub binaries: PathBuf,
    pub owner: Owner,
    /// onpar's data folder, which holds Postgres' own.
    pub folder: PathBuf,
    /// The folder for the socket.
    pub socket: PathBuf,
}

/// Returns the socket folder of the Postgres in `folder`, if it is running and ready.
pub fn running_socket(folder: &Path) -> Option<PathBuf> {
    let pid_file = fs::read_to_string(folder.join("postgres/postmaster.pid")).ok()?;
    let lines: Vec<&str> = pid_file.lines().map(str::trim).collect();
    if *lines.get(STATUS_LINE)? != "ready" {
        return None;
    }

    // The file outlives a Postgres that was killed, so only a connection shows that it runs.
    let socket_folder = PathBuf::from(lines.get(SOCKET_FOLDER_LINE)?);
    UnixStream::connect(socket_folder.join(format!(".s.PGSQL.{PORT}"))).ok()?;
    Some(socket_folder)
}

impl Supervisor {
    /// Starts Postgres, and returns once it is ready.
    pub fn start(launcher: Launcher) -> Result<Self> {
        let wrapper = launcher.launch_until_ready()?;
        let (stop, stop_signal) = mpsc::channel();
        let thread = thread::spawn(move || supervise(&launcher, wrapper, &stop_signal));
        Ok(Self {
            stop: Some(stop),
            thread: Some(thread),
        })
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        drop(self.stop.take());
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

/// Restarts Postgres whenever it exits until `stop_signal` is disconnected, and then stops it.
fn supervise(launcher: &Launcher, mut wrapper: Child, stop_signal: &Receiver<()>) {
    while stop_signal.recv_timeout(EXIT_POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        let has_exited = matches!(wrapper.try_wait(), Ok(Some(_)));
        if !has_exited {
            continue;
        }

        tracing::warn!(
            "restarting the private Postgres, which stopped; see {}",
            launcher.log_path().display()
        );
        match launcher.launch() {
            Ok(restarted) => wrapper = restarted,
            Err(error) => tracing::error!("cannot start Postgres: {error:#}"),
        }
    }

    // `wait` first closes the script's standard input, which makes it stop Postgres.
    let _ = wrapper.wait();
}

impl Launcher {
    fn log_path(&self) -> PathBuf {
        self.folder.join("postgres.log")
    }

    /// Starts Postgres under [`WRAPPER_SCRIPT`], and returns the script's process at once.
    fn launch(&self) -> Result<Child> {
        // The Postgres of a service that was just killed may still be shutting down.
        let lock = open_to_append(&self.folder.join("postgres.lock"))?;
        lock.lock()?;

        let log = open_to_append(&self.log_path())?;
        if log.metadata()?.len() > MAX_LOG_BYTES {
            log.set_len(0)?;
        }

        let mut command = self.owner.command("sh");
        command.args(["-c", WRAPPER_SCRIPT]).arg(&self.socket);
        command.arg(self.binaries.join("postgres"));
        command.arg("-D").arg(self.folder.join("postgres"));
        command.arg("-k").arg(&self.socket);
        command.arg("-p").arg(PORT.to_string());
        for setting in POSTGRES_SETTINGS {
            command.args(["-c", setting]);
        }

        // In a process group of its own, Postgres does not get the terminal's Ctrl-C. The service
        // can then finish its requests first.
        command.process_group(0);
        command.stdin(Stdio::piped()).stdout(lock).stderr(log);
        Ok(command.spawn()?)
    }

    /// Starts Postgres, and waits until it takes connections.
    ///
    /// A failed start is retried, since the workers of a Postgres that was killed hold its shared
    /// memory for a moment.
    fn launch_until_ready(&self) -> Result<Child> {
        for _ in 0..START_ATTEMPTS {
            let mut wrapper = self.launch()?;
            while wrapper.try_wait()?.is_none() {
                if running_socket(&self.folder).as_ref() == Some(&self.socket) {
                    return Ok(wrapper);
                }
                thread::sleep(READY_POLL_INTERVAL);
            }
            thread::sleep(PAUSE_BETWEEN_STARTS);
        }

        bail!(
            "Postgres did not start. The end of {}:\n{}",
            self.log_path().display(),
            self.end_of_log()?
        )
    }

    fn end_of_log(&self) -> Result<String> {
        let bytes = fs::read(self.log_path())?;
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<&str> = text.lines().collect();
        let first_shown = lines.len().saturating_sub(LOG_LINES_IN_ERROR);
        Ok(lines[first_shown..].join("\n"))
    }
}

fn open_to_append(path: &Path) -> std::io::Result<File> {
    File::options().append(true).create(true).open(path)
}
