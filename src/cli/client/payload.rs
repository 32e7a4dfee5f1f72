//! The bodies of requests.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};

use anyhow::{Context, Result};
use headers::{ContentLength, ContentType, Expect, HeaderMapExt};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use ureq::http::{Request, Response, request};
use ureq::{Agent, Body, SendBody};

use super::random_hex;

/// A longer body waits for the server's "100 Continue", so that a refusal wastes no time.
const MAX_BYTES_WITHOUT_CONTINUE: u64 = 1024 * 1024;

/// A request's body, which can be sent more than once.
pub enum Payload {
    None,
    Text {
        text: String,
        content_type: ContentType,
    },
    File {
        file: File,
        content_type: ContentType,
    },
}

impl Payload {
    pub fn json(body: &impl Serialize) -> Result<Self> {
        Ok(Self::Text {
            text: serde_json::to_string(body)?,
            content_type: ContentType::json(),
        })
    }

    pub fn toml(text: &str) -> Result<Self> {
        Ok(Self::Text {
            text: text.to_owned(),
            content_type: "application/toml".parse()?,
        })
    }

    /// Sends a request with this body.
    ///
    /// The outer error is a problem on this machine, and the inner one a problem in sending.
    pub(super) fn send(
        &self,
        agent: &Agent,
        mut head: request::Parts,
    ) -> Result<Result<Response<Body>, ureq::Error>> {
        match self {
            Self::None => Ok(agent.run(Request::from_parts(head, ()))),
            Self::Text { text, content_type } => {
                head.headers.typed_insert(content_type.clone());
                Ok(agent.run(Request::from_parts(head, text.as_str())))
            }
            Self::File { file, content_type } => {
                let length = file.metadata()?.len();
                head.headers.typed_insert(content_type.clone());
                head.headers.typed_insert(ContentLength(length));
                if length > MAX_BYTES_WITHOUT_CONTINUE {
                    head.headers.typed_insert(Expect::CONTINUE);
                }

                // The bar is drawn only on a terminal, and is cleared when it is dropped.
                let style = ProgressStyle::with_template("Sending {bar:30} {bytes}/{total_bytes}")?;
                let mut reader = ProgressBar::new(length).with_style(style).wrap_read(file);
                reader.rewind()?;
                let body = SendBody::from_reader(&mut reader);
                Ok(agent.run(Request::from_parts(head, body)))
            }
        }
    }
}

/// Writes a `multipart/form-data` body to a temporary file, from which a retry can send it again.
///
/// ureq's own form would keep every file open at once, and a Bazel tree can hold thousands.
pub struct Multipart {
    out: BufWriter<File>,
    boundary: String,
}

impl Multipart {
    pub fn new() -> Result<Self> {
        let file = tempfile::tempfile().context("cannot make a temporary file")?;
        Ok(Self {
            out: BufWriter::new(file),
            boundary: random_hex(),
        })
    }

    /// Returns a form of files that are in memory, each given as its name and its content.
    pub fn from_files(files: &[(String, Vec<u8>)]) -> Result<Payload> {
        let mut form = Self::new()?;
        for (name, content) in files {
            form.add(name, |out| out.write_all(content))?;
        }
        form.finish()
    }

    /// Adds a file, whose content `write_content` writes.
    pub fn add(
        &mut self,
        file_name: &str,
        write_content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let file_name = file_name.replace(would_break_header, "_");
        write!(self.out, "--{}\r\n", self.boundary)?;
        write!(
            self.out,
            "Content-Disposition: form-data; name=\"file\"; filename=\"{file_name}\"\r\n\r\n"
        )?;
        write_content(&mut self.out)?;
        self.out.write_all(b"\r\n")?;
        Ok(())
    }

    pub fn finish(mut self) -> Result<Payload> {
        write!(self.out, "--{}--\r\n", self.boundary)?;
        let content_type = format!("multipart/form-data; boundary={}", self.boundary);
        Ok(Payload::File {
            file: self.out.into_inner()?,
            content_type: content_type.parse()?,
        })
    }
}

fn would_break_header(letter: char) -> bool {
    letter.is_control() || letter == '"' || letter == '\\'
}
