//! The HTTP client: tokens, retries and bodies.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::{Value, json};
use ureq::http::{Request, Response, StatusCode, header, request};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, SendBody};

use super::output::{items, warn};
use crate::report::VERSION_HEADER;
use crate::report::table::one_line;

/// The server is down or overloaded. Nothing is wrong with the input.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(pub String);

/// A failure after which the request may be sent again.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
struct Retry {
    reason: String,
    /// From the `Retry-After` of a busy server.
    after_seconds: Option<u64>,
}

/// Retries that a busy server asks for have this limit, and do not count towards `--retries`.
const MAX_BUSY_RETRIES: u32 = 60;
const BAD_URL: &str = "--url must look like https://onpar.example.com";

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub struct Server {
    /// The server's address
    #[arg(
        long,
        env = "ONPAR_URL",
        default_value = "http://127.0.0.1:8080",
        hide_env_values = true
    )]
    url: String,
    /// A token, which wins over the admin token unless a command needs that; without one, ONPAR_ADMIN_TOKEN is used, or in GitHub Actions the workflow's OIDC token
    #[arg(long, env = "ONPAR_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// How many times to retry when the server cannot be reached
    #[arg(long, env = "ONPAR_RETRIES", value_name = "N", default_value_t = 4)]
    retries: u32,
    /// Use ONPAR_ADMIN_TOKEN even if ONPAR_TOKEN is set too.
    #[arg(skip)]
    pub prefers_admin: bool,
    #[arg(skip)]
    pub may_use_oidc: bool,
}

pub enum Payload {
    None,
    Json(Value),
    Toml(String),
    File { file: File, content_type: String },
}

/// Adds a struct's fields, or a tuple of `(key, value)` pairs, to the path's query. `None` is left out.
pub fn with_query(path: &str, query: impl Serialize) -> Result<String> {
    Ok(format!(
        "{path}{}{}",
        if path.contains('?') { '&' } else { '?' },
        serde_html_form::to_string(query)?
    ))
}

/// Escapes a name for use as one segment of a URL's path.
pub fn segment(name: &str) -> impl std::fmt::Display {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'*')
        .remove(b'-')
        .remove(b'.')
        .remove(b'_');
    utf8_percent_encode(name, ESCAPED)
}

/// An empty variable counts as unset.
pub fn env_var(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn agent() -> Agent {
    let config = Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .user_agent(concat!("onpar/", env!("CARGO_PKG_VERSION")))
        .tls_config(
            TlsConfig::builder()
                .root_certs(RootCerts::PlatformVerifier)
                .build(),
        )
        .timeout_connect(Some(Duration::from_secs(10)))
        .timeout_send_body(Some(Duration::from_hours(1)))
        .timeout_recv_response(Some(Duration::from_mins(10)));
    config.build().new_agent()
}

impl Server {
    /// The URL without any user or password, for messages and links.
    pub fn url(&self) -> String {
        let url = self.url.trim_end_matches('/');
        let Some((scheme, rest)) = url.split_once("://") else {
            return url.to_owned();
        };
        let host = rest
            .split('/')
            .next()
            .and_then(|authority| authority.rfind('@'))
            .map_or(0, |at| at + 1);
        format!("{scheme}://{}", &rest[host..])
    }

    fn token(&self) -> Result<Option<String>> {
        let own = self.token.clone().filter(|token| !token.is_empty());
        let admin = env_var("ONPAR_ADMIN_TOKEN");
        let is_from_flag = own != env_var("ONPAR_TOKEN");
        match if self.prefers_admin && !is_from_flag {
            admin.or(own)
        } else {
            own.or(admin)
        } {
            None if self.may_use_oidc => self.oidc_token(),
            token => Ok(token),
        }
    }

    /// GitHub sets both variables in a job that has the permission `id-token: write`.
    fn oidc_token(&self) -> Result<Option<String>> {
        let Some(url) = env_var("ACTIONS_ID_TOKEN_REQUEST_URL") else {
            return Ok(None);
        };
        let Some(secret) = env_var("ACTIONS_ID_TOKEN_REQUEST_TOKEN") else {
            return Ok(None);
        };
        let request = agent()
            .get(url)
            .query("audience", self.url())
            .header(header::AUTHORIZATION, format!("Bearer {secret}"));
        let reason =
            |cause: &dyn std::fmt::Display| format!("GitHub gave this job no OIDC token: {cause}");
        let mut response = request.call().map_err(|error| Retry {
            reason: reason(&error),
            after_seconds: None,
        })?;
        let status = response.status();
        match response.body_mut().read_json::<Value>().unwrap_or_default()["value"].as_str() {
            Some(token) => Ok(Some(token.to_owned())),
            None if status.is_client_error() && !is_transient(status) => bail!(reason(&status)),
            None => bail!(Retry {
                reason: reason(&status),
                after_seconds: None
            }),
        }
    }

    /// Fails with [`Retry`] if another attempt may succeed.
    fn send_once(&self, method: &str, path: &str, payload: &Payload, key: &str) -> Result<Body> {
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url.trim_end_matches('/')));
        if method != "GET" {
            request = request.header("idempotency-key", key);
        }
        if let Some(token) = self.token()? {
            request = request.header(header::AUTHORIZATION, format!("Bearer {}", token.trim()));
        }
        let (reason, after_seconds) = match transmit(request, payload)? {
            Ok(response) if response.status().is_success() => {
                if let (Payload::File { .. }, Some(note)) = (payload, older_server(&response)) {
                    warn(format!(
                        "{note}, so it may read these files differently, or ignore a newer format"
                    ));
                }
                return Ok(response.into_body());
            }
            Ok(response) if is_transient(response.status()) => {
                let seconds = header_text(&response, header::RETRY_AFTER)
                    .and_then(|seconds| seconds.parse().ok());
                (error_message(response), seconds)
            }
            Ok(response) if response.status() == StatusCode::UNAUTHORIZED => {
                bail!("{}: {}", self.url(), error_message(response))
            }
            Ok(response) => bail!(error_message(response)),
            Err(error @ (ureq::Error::BadUri(_) | ureq::Error::Http(_))) => {
                bail!("{BAD_URL}: {error}")
            }
            // A wrong scheme or certificate is permanent, so --allow-outage must not hide it.
            Err(error) if is_tls_error(&error) => {
                bail!("cannot connect securely to {}: {error}", self.url())
            }
            Err(error) => (format!("cannot reach {}: {error}", self.url()), None),
        };
        bail!(Retry {
            reason,
            after_seconds
        })
    }

    /// Returns the body of a successful response, after retries if need be.
    fn send(&self, method: &str, path: &str, payload: &Payload) -> Result<impl Read + use<>> {
        // An attempt that fails may have taken effect. By this key the server knows the next for a repeat.
        let key = hex::encode(rand::random::<[u8; 16]>());
        let mut failures = 0;
        let mut busy = 0;
        loop {
            let Retry {
                reason,
                after_seconds,
            } = match self.send_once(method, path, payload, &key) {
                Ok(body) => return Ok(body.into_reader()),
                Err(error) => error.downcast()?,
            };
            *(if after_seconds.is_some() {
                &mut busy
            } else {
                &mut failures
            }) += 1;
            ensure!(
                self.retries > 0 && failures <= self.retries && busy <= MAX_BUSY_RETRIES,
                Unreachable(reason)
            );
            let delay = after_seconds.map_or(0.25 * f64::from(1 << failures.min(7)), |after| {
                after.min(120) as f64
            });
            // The jitter keeps shards that were refused together from retrying together.
            let delay = delay * rand::random_range(1.0..1.3);
            eprintln!("{reason}; trying again in {delay:.1} s");
            std::thread::sleep(Duration::from_secs_f64(delay));
        }
    }

    /// Reads the whole response first, so that a truncated one is never printed.
    pub fn get_text(&self, path: &str) -> Result<String> {
        io::read_to_string(self.send("GET", path, &Payload::None)?).map_err(|_| self.truncated())
    }

    pub fn call(&self, method: &str, path: &str, payload: &Payload) -> Result<Value> {
        serde_json::from_reader(io::BufReader::new(self.send(method, path, payload)?)).map_err(
            |error| {
                if error.is_io() || error.is_eof() {
                    self.truncated()
                } else {
                    self.not_onpar()
                }
            },
        )
    }

    /// The last page's response, in which the list at the JSON `pointer` holds the items of all pages.
    pub fn get_all_pages(&self, path: &str, pointer: &str) -> Result<Value> {
        let mut all = Vec::new();
        for page in 1.. {
            let path = with_query(path, [("page", page), ("per_page", 1000)])?;
            let mut response = self.call("GET", &path, &Payload::None)?;
            let Some(list) = response
                .pointer_mut(pointer)
                .filter(|list| list["items"].is_array())
            else {
                break;
            };
            let total = list["total"].as_u64().unwrap_or_default();
            all.extend(items(&list["items"]).cloned());
            if list["items"] == json!([]) || all.len() as u64 >= total {
                *list = json!({ "items": all, "total": total });
                return Ok(response);
            }
        }
        Err(self.not_onpar())
    }

    pub fn check_health(self) -> Result<()> {
        Self { retries: 0, ..self }
            .send("GET", "/healthz", &Payload::None)
            .map(drop)
    }

    fn truncated(&self) -> anyhow::Error {
        Unreachable(format!("the response from {} was cut short", self.url())).into()
    }

    fn not_onpar(&self) -> anyhow::Error {
        anyhow!(
            "{} did not answer like an onpar server; check --url",
            self.url()
        )
    }
}

/// The outer error is a problem on this machine, and the inner one a problem in sending.
fn transmit(
    request: request::Builder,
    payload: &Payload,
) -> Result<Result<Response<Body>, ureq::Error>> {
    let agent = agent();
    let send_text = |request: request::Builder, content_type, text: &str| {
        request
            .header(header::CONTENT_TYPE, content_type)
            .body(text)
            .map(|request| agent.run(request))
    };
    let sent = match payload {
        Payload::None => request.body(()).map(|request| agent.run(request)),
        Payload::Json(json) => send_text(request, "application/json", &json.to_string()),
        Payload::Toml(text) => send_text(request, "application/toml", text),
        Payload::File { file, content_type } => {
            let length = file.metadata()?.len();
            let style = ProgressStyle::with_template("Sending {bar:30} {bytes}/{total_bytes}")?;
            // The bar is drawn only on a terminal, and is cleared when it is dropped.
            let mut reader = ProgressBar::new(length).with_style(style).wrap_read(file);
            reader.rewind()?;
            let request = request
                .header(header::CONTENT_TYPE, content_type)
                .header(header::CONTENT_LENGTH, length);
            let request = if length > 1 << 20 {
                request.header(header::EXPECT, "100-continue")
            } else {
                request
            };
            request
                .body(SendBody::from_reader(&mut reader))
                .map(|request| agent.run(request))
        }
    };
    sent.with_context(|| format!("{BAD_URL}, and a token must be one line"))
}

fn is_tls_error(error: &ureq::Error) -> bool {
    matches!(error, ureq::Error::Tls(_) | ureq::Error::Rustls(_))
        || matches!(error, ureq::Error::Io(error) if error.kind() == io::ErrorKind::InvalidData)
}

/// Whether the same request may succeed later.
fn is_transient(status: StatusCode) -> bool {
    status.is_server_error()
        || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status)
}

fn header_text(response: &Response<Body>, name: header::HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

/// Says so if the server is of an earlier release than this client. The first release sends no version.
fn older_server(response: &Response<Body>) -> Option<String> {
    let own = env!("CARGO_PKG_VERSION");
    let version =
        header_text(response, header::HeaderName::from_static(VERSION_HEADER)).unwrap_or("0.1.0");
    let release = |version: &str| {
        version
            .split('.')
            .take(2)
            .map(|part| part.parse().ok())
            .collect::<Vec<Option<u32>>>()
    };
    (release(version) < release(own))
        .then(|| format!("the server's onpar {version} is older than this client's {own}"))
}

/// The server's explanation of a failure, with its advice reworded for the command line.
fn error_message(mut response: Response<Body>) -> String {
    let may_be_unknown = matches!(response.status().as_u16(), 400 | 404 | 405 | 422);
    let note = older_server(&response)
        .filter(|_| may_be_unknown)
        .map(|note| format!(" ({note})"))
        .unwrap_or_default();
    if let Some(detail) =
        response.body_mut().read_json::<Value>().unwrap_or_default()["detail"].as_str()
    {
        return one_line(&format!("{detail}{note}"))
            .replace(
                "send it as `Authorization: Bearer TOKEN`",
                "set ONPAR_TOKEN",
            )
            .replace("`allow_unaligned`", "--allow-unaligned")
            .replace("name one with `platform`", "name one with --platform");
    }
    let redirect = header_text(&response, header::LOCATION)
        .map(|to| format!(", and points to {to}; check --url"));
    format!(
        "the server answered {}{}",
        response.status(),
        redirect.unwrap_or_default()
    )
}

/// A `multipart/form-data` body in a temporary file, so that a retry can send it again.
/// ureq's own form would keep every file open at once, and a Bazel tree can hold thousands of archives.
pub struct Multipart {
    out: BufWriter<File>,
    boundary: String,
}

impl Multipart {
    pub fn new() -> Result<Self> {
        let out = BufWriter::new(tempfile::tempfile().context("cannot make a temporary file")?);
        Ok(Self {
            out,
            boundary: hex::encode(rand::random::<[u8; 16]>()),
        })
    }

    /// Of files that are in memory, each with its name.
    pub fn of(files: &[(String, Vec<u8>)]) -> Result<Payload> {
        let mut form = Self::new()?;
        files
            .iter()
            .try_for_each(|(name, bytes)| form.add(name, |out| out.write_all(bytes)))?;
        form.finish()
    }

    pub fn add(
        &mut self,
        name: &str,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let name = name.replace(
            |letter: char| letter.is_control() || letter == '"' || letter == '\\',
            "_",
        );
        let disposition =
            format!(r#"Content-Disposition: form-data; name="file"; filename="{name}""#);
        write!(self.out, "--{}\r\n{disposition}\r\n\r\n", self.boundary)?;
        write(&mut self.out)?;
        Ok(self.out.write_all(b"\r\n")?)
    }

    pub fn finish(mut self) -> Result<Payload> {
        write!(self.out, "--{}--\r\n", self.boundary)?;
        let content_type = format!("multipart/form-data; boundary={}", self.boundary);
        Ok(Payload::File {
            file: self.out.into_inner()?,
            content_type,
        })
    }
}
