//! `onpar serve` on a free port of loopback, with its private Postgres.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;
use ureq::http::{HeaderMap, Request};

/// Every test server's admin token.
pub const ADMIN: &str = "test-admin-token-0123456789abcdef";

/// A shell script that runs the server, and stops it when standard input closes. So no server
/// outlives the tests, not even one in a static. Last, it deletes the folder `$0`, if one is named.
const GUARD: &str = r#"exec 3<&0; "$@" </dev/null 3<&- & server=$!; echo "pid $server"; exec >&-
read -r _ <&3; kill "$server" 2>/dev/null; wait "$server"; [ -z "$0" ] || rm -rf "$0""#;

/// Returns the few variables of the tester's environment that the binary needs.
pub(super) fn inherited() -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os().filter(|(key, _)| {
        ["PATH", "LD_LIBRARY_PATH", "ONPAR_POSTGRES_BIN"]
            .iter()
            .any(|kept| key == kept)
    })
}

/// Creates a temporary folder that Postgres' user can enter when the tests run as root.
pub fn scratch() -> TempDir {
    tempfile::Builder::new()
        .prefix("onpar-test-")
        .permissions(fs::Permissions::from_mode(0o755))
        .tempdir_in("/tmp")
        .unwrap()
}

/// A running server, which stops when this is dropped.
pub struct Server {
    pub url: String,
    pub pid: u32,
    /// Holds `data` and `serve.log`.
    pub folder: PathBuf,
    guard: Child,
}

/// A whole HTTP response.
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    /// Parses the body as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text)
            .unwrap_or_else(|_| panic!("{} is no JSON: {}", self.status, self.text))
    }

    /// Asserts that the status is 200 or 201, and returns the JSON.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(
            matches!(self.status, 200 | 201),
            "{}: {}",
            self.status,
            self.text
        );
        self.json()
    }

    /// Checks the status, and returns what the problem document says.
    #[track_caller]
    pub fn refused(self, status: u16) -> String {
        assert_eq!(
            (self.status, self.header("content-type")),
            (status, "application/problem+json"),
            "{}",
            self.text
        );
        self.json()["detail"].as_str().unwrap().to_owned()
    }

    /// Returns a header's value, or an empty string if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }
}

impl Server {
    /// Returns the server that most tests share, and starts it on first use.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Server> = LazyLock::new(|| Server::start(&[]));
        &SHARED
    }

    /// Starts a server with its own data, which is deleted when it stops.
    pub fn start(flags: &[&str]) -> Self {
        let folder = scratch().keep();
        Self::launch(&folder, flags, &folder)
    }

    /// Starts a server whose clock stands still at `now`, until [`Self::set_time`] moves it.
    pub fn start_at(now: time::OffsetDateTime) -> Self {
        let folder = scratch().keep();
        File::create(folder.join("clock"))
            .unwrap()
            .set_modified(now.into())
            .unwrap();
        Self::launch(&folder, &[], &folder)
    }

    /// Moves the clock of a server from [`Self::start_at`].
    pub fn set_time(&self, now: time::OffsetDateTime) {
        File::open(self.folder.join("clock"))
            .unwrap()
            .set_modified(now.into())
            .unwrap();
    }

    /// Starts a server in a folder that outlives it. It uses `folder/data` unless the flags give a
    /// `--database-url`.
    pub fn start_in(folder: &Path, flags: &[&str]) -> Self {
        Self::launch(folder, flags, Path::new(""))
    }

    /// Starts the server and waits until it listens. `remove` is deleted when it stops.
    fn launch(folder: &Path, flags: &[&str], remove: &Path) -> Self {
        let log = File::options()
            .create(true)
            .append(true)
            .open(folder.join("serve.log"))
            .unwrap();
        let mut guard = Command::new("sh");
        guard
            .env_clear()
            .envs(inherited())
            .env("ONPAR_ADMIN_TOKEN", ADMIN)
            .env("ONPAR_DATA_DIR", folder.join("data"));
        let clock = folder.join("clock");
        if clock.exists() {
            guard.env("ONPAR_TEST_CLOCK", clock);
        }
        guard
            .env("ONPAR_LISTEN", "127.0.0.1:0")
            .args(["-c", GUARD])
            .arg(remove)
            .args([env!("CARGO_BIN_EXE_onpar"), "serve"])
            .args(flags);
        let mut guard = guard
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(guard.stdout.take().unwrap())
            .lines()
            .map(Result::unwrap);
        let mut after = |start: &str| {
            let found = lines.find_map(|line| line.strip_prefix(start).map(str::to_owned));
            found.unwrap_or_else(|| {
                panic!(
                    "the server did not start: {}",
                    fs::read_to_string(folder.join("serve.log")).unwrap()
                )
            })
        };
        Self {
            pid: after("pid ").parse().unwrap(),
            url: after("onpar is at "),
            folder: folder.to_owned(),
            guard,
        }
    }

    /// Sends a request, with a bearer token if one is given. Panics if no response arrives.
    pub fn call(
        &self,
        method: &str,
        path: &str,
        token: Option<&str>,
        body: impl Into<Vec<u8>>,
    ) -> Reply {
        let bearer = token.map(|token| format!("Bearer {token}"));
        self.send(
            method,
            path,
            bearer
                .as_deref()
                .map(|bearer| ("authorization", bearer))
                .as_slice(),
            body,
        )
        .unwrap()
    }

    /// Sends a request with these headers. It follows no redirect, and any status is `Ok`.
    pub fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl Into<Vec<u8>>,
    ) -> Result<Reply, ureq::Error> {
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None);
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url));
        let request = headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, *value)
        });
        let (head, mut body) = config
            .build()
            .new_agent()
            .run(request.body(body.into())?)?
            .into_parts();
        Ok(Reply {
            status: head.status.as_u16(),
            headers: head.headers,
            text: body.with_config().limit(u64::MAX).read_to_string()?,
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes the guard's standard input first.
        self.guard.wait().unwrap();
    }
}
