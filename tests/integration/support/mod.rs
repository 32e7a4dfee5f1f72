//! A server, a project on it, and result files made to order.

mod server;
pub mod sql;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

pub use self::server::{ADMIN, Reply, Server, scratch};

/// Returns a command for the binary, cut off from the settings and the CI of whoever runs the
/// tests.
pub fn onpar() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_onpar"));
    command
        .env_clear()
        .envs(server::inherited())
        .current_dir("/");
    command
}

/// Returns the full path of a file in `tests/fixtures`.
pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .join(path)
}

/// The exit code, standard output and standard error of a finished command.
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

/// Runs a command to its end.
pub fn run(command: &mut Command) -> Ran {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    Ran {
        code: status.code().unwrap(),
        out: String::from_utf8(stdout).unwrap(),
        err: String::from_utf8(stderr).unwrap(),
    }
}

impl Ran {
    /// Asserts that the command succeeded, and returns its standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.out, self.err);
        self.out
    }
}

/// Builds pytest's XML from `(name, verdict)` pairs. A name is `test` or `module.Class::test`. A
/// verdict is `pass`, `fail`, `error`, `skip` or `xfail`, with a message after a colon if wanted.
pub fn junit<N: AsRef<str>, V: AsRef<str>>(tests: impl IntoIterator<Item = (N, V)>) -> Vec<u8> {
    let case = |(name, verdict): (N, V)| {
        let (class, name) = name
            .as_ref()
            .split_once("::")
            .unwrap_or(("m.C", name.as_ref()));
        let (verdict, message) = verdict
            .as_ref()
            .split_once(':')
            .unwrap_or((verdict.as_ref(), ""));
        let [class, name, message] = [class, name, message.trim()].map(quick_xml::escape::escape);
        let child = match verdict {
            "pass" => String::new(),
            "fail" => format!(r#"<failure message="{message}">trace of {name}</failure>"#),
            "error" => format!(r#"<error message="{message}"/>"#),
            "skip" | "xfail" => {
                format!(r#"<skipped type="pytest.{verdict}" message="{message}"/>"#)
            }
            other => panic!("no verdict: {other}"),
        };
        format!(r#"<testcase classname="{class}" name="{name}" time="0.5">{child}</testcase>"#)
    };
    format!(
        r#"<testsuite name="pytest">{}</testsuite>"#,
        tests.into_iter().map(case).collect::<String>()
    )
    .into_bytes()
}

/// A project that one test has to itself. Its baseline is `cuda/h100`.
pub struct Project<'a> {
    pub server: &'a Server,
    pub name: String,
}

impl Project<'static> {
    /// Creates a project on the server that most tests share.
    pub fn new() -> Self {
        Project::on(Server::shared())
    }
}

impl<'a> Project<'a> {
    /// Creates a project with a fresh name on this server.
    pub fn on(server: &'a Server) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        let name = format!("p{}", NEXT.fetch_add(1, Ordering::Relaxed));
        server
            .call(
                "POST",
                "/api/v1/projects",
                Some(ADMIN),
                json!({ "name": name, "baseline": "cuda/h100", "private": false }).to_string(),
            )
            .ok();
        Self { server, name }
    }

    /// Sends a request as the admin. The path is below `/api/v1/projects/{project}`.
    pub fn call(&self, method: &str, path: &str, body: impl Into<Vec<u8>>) -> Reply {
        self.server.call(
            method,
            &format!("/api/v1/projects/{}{path}", self.name),
            Some(ADMIN),
            body,
        )
    }

    /// Sends a GET that must succeed, and returns its JSON.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("GET", path, []).ok()
    }

    /// Uploads results for commit `c{day}` on that day of January 2026, and returns the receipt.
    /// `more` is further query text, such as `&shard=1/2`.
    #[track_caller]
    pub fn upload(&self, platform: &str, day: u32, more: &str, body: impl Into<Vec<u8>>) -> Value {
        self.call(
            "POST",
            &format!(
                "/uploads?platform={platform}&commit=c{day}&time=2026-01-{day:02}T06:00:00Z{more}"
            ),
            body,
        )
        .ok()
    }

    /// Returns a command for the binary, set up for this project with the admin token.
    pub fn onpar(&self) -> Command {
        let mut command = onpar();
        command
            .env("ONPAR_URL", &self.server.url)
            .env("ONPAR_TOKEN", ADMIN)
            .env("ONPAR_PROJECT", &self.name);
        command
    }
}
