//! `onpar upload`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::cli::ci;
use crate::cli::client::{Multipart, Payload, Unreachable};
use crate::cli::files::{self, Interpretation, cannot_read};
use crate::cli::output::{items, plain, warn};
use crate::cli::remote::{Outage, Remote};
use crate::formats::input::{LocalFile, is_packed};
use crate::formats::upload_request::UploadRequest;
use crate::formats::{self, Limits};
use crate::parity::{Catalog, Counts, Platform, Shard};

/// Send test results to a server
///
/// Omitted values come from git and from the variables of GitHub Actions, GitLab CI or Jenkins.
#[derive(clap::Args, serde::Serialize)]
#[command(after_help = "Examples:
  onpar upload report.xml --project cupy --platform rocm/mi350
  onpar upload bazel-testlogs --project xla --platform cuda/a100 --label cuda=13.0
  onpar upload results/ --project torch --platform rocm/mi350 --config distributed --shard 2/3")]
pub struct Upload {
    /// Result files, folders or archives
    #[arg(required = true, value_name = "PATH")]
    #[serde(skip)]
    paths: Vec<PathBuf>,
    /// Where the tests ran: backend/arch or backend/arch/variant
    #[arg(long, env = "ONPAR_PLATFORM")]
    platform: Platform,
    /// The commit that was tested
    #[arg(long, value_name = "SHA")]
    commit: Option<String>,
    /// Its branch [default: from the CI or git, else the project's default branch]
    #[arg(long)]
    branch: Option<String>,
    /// Its date, or its time in RFC 3339
    #[arg(long)]
    time: Option<String>,
    /// Its pull request, which keeps the run off every trend
    #[arg(long, value_name = "N")]
    pull_request: Option<u64>,
    /// Ignore the pull request that the CI is building
    #[arg(long, conflicts_with = "pull_request")]
    #[serde(skip)]
    no_pull_request: bool,
    /// The commit that it was merged onto for the tests, else its merge base
    #[arg(long, value_name = "SHA")]
    base_commit: Option<String>,
    /// A label such as rocm=7.1; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    label: Vec<String>,
    /// A name that tells runs of the same commit apart [default: the labels]
    #[arg(long)]
    build: Option<String>,
    /// Only a chosen subset of the tests ran
    #[arg(long)]
    partial: bool,
    /// How the suite was run, such as distributed [default: default]
    #[arg(long)]
    config: Option<String>,
    /// The job's name; shards are counted per config and job
    #[arg(long)]
    job: Option<String>,
    /// Which shard this is, counted from 1
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// The attempt's number; for each test, the highest attempt counts
    #[arg(long, value_name = "N")]
    attempt: Option<u64>,
    #[command(flatten)]
    #[serde(flatten)]
    interpretation: Interpretation,
    /// A link to the job's log
    #[arg(long, value_name = "URL")]
    job_url: Option<String>,
    /// The elapsed time, where the files do not give it
    #[arg(long, value_name = "SECONDS")]
    wall_seconds: Option<f64>,
    #[command(flatten)]
    #[serde(skip)]
    outage: Outage,
    #[command(flatten)]
    #[serde(skip)]
    remote: Remote,
}

impl Upload {
    pub fn run(mut self, now: OffsetDateTime) -> Result<()> {
        self.remote.server.may_use_oidc = true;
        self.fill_in_from_ci()?;
        let query = serde_html_form::to_string(&self)?;
        let files = files::list(&self.paths)?;
        let receipt = self
            .remote
            .call("POST", &format!("/uploads?{query}"), pack(&files)?);
        if receipt
            .as_ref()
            .is_err_and(|error| error.is::<Unreachable>())
        {
            check_locally(&query, files, now)?;
        }
        receipt
            .and_then(|receipt| self.report(&receipt))
            .or_else(|error| self.outage.ignore_if_allowed(error))
    }

    /// Replaces omitted and empty flags with what git and the CI say.
    fn fill_in_from_ci(&mut self) -> Result<()> {
        let (commit, mut detected) = ci::detect(self.commit.as_deref())?;
        if self.no_pull_request && detected.pull_request.take().is_some() {
            detected.branch = None;
            detected.base_commit = None;
        }
        let given = |flag: &Option<String>| flag.clone().filter(|text| !text.is_empty());
        if let Some(tag) = detected.tag.filter(|_| given(&self.branch).is_none()) {
            warn(format!(
                "{tag} is a tag, so its run goes on the default branch's trend; --branch names another"
            ));
        }
        self.commit = Some(commit);
        self.branch = given(&self.branch).or(detected.branch);
        self.time = given(&self.time).or_else(|| detected.time?.format(&Rfc3339).ok());
        self.pull_request = self.pull_request.or(detected.pull_request);
        self.base_commit = given(&self.base_commit)
            .as_deref()
            .map(ci::resolve_commit)
            .or(detected.base_commit);
        // Shards of one config may run in jobs of different names, and must still be counted together.
        self.job = given(&self.job).or(detected.job.filter(|_| self.shard.is_none()));
        self.shard = self.shard.or(detected.shard);
        self.attempt = self.attempt.or(detected.attempt);
        self.job_url = given(&self.job_url).or(detected.job_url);
        Ok(())
    }

    fn report(&self, receipt: &Value) -> Result<()> {
        items(&receipt["warnings"]).map(plain).for_each(warn);
        let counts: Counts = serde_json::from_value(receipt["counts"].clone())?;
        let done = if receipt["duplicate"] == true {
            "Already there as"
        } else {
            "Stored as"
        };
        eprintln!(
            "{done} upload {} of run {}: {counts}",
            receipt["upload"], receipt["run"]
        );
        items(&receipt["incomplete_because"])
            .for_each(|why| eprintln!("The run is incomplete so far: {}", plain(why)));
        self.remote
            .output
            .show(receipt, |receipt| plain(&receipt["url"]))
    }
}

/// Checks the flags and files as the server would have, so that an outage does not hide bad input.
fn check_locally(query: &str, files: Vec<LocalFile>, now: OffsetDateTime) -> Result<()> {
    let request = UploadRequest::new(serde_html_form::from_str(query)?, now)?;
    let inputs: Vec<_> = files.into_iter().map(Into::into).collect();
    match formats::read(
        &inputs,
        &request.placement,
        Catalog::default(),
        &Limits::DEFAULT,
    ) {
        Err(error @ formats::ReadError::NothingReadable(_)) => Err(error.into()),
        _ => Ok(()),
    }
}

/// Archives are sent as they are, each in its own part. Other files are compressed: several go into one tar.
fn pack(files: &[LocalFile]) -> Result<Payload> {
    let mut form = Multipart::new()?;
    let mut loose = Vec::new();
    for file @ LocalFile { name, path } in files {
        let mut head = Vec::new();
        if path.is_file() {
            File::open(path)
                .and_then(|open| open.take(512).read_to_end(&mut head))
                .with_context(cannot_read(path))?;
        }
        let needs_compression = path.is_file() && !is_packed(&head);
        if needs_compression && files.len() > 1 {
            loose.push(file);
            continue;
        }
        let write = |out: &mut dyn Write| match path.exists() {
            true if needs_compression => zstd::stream::copy_encode(File::open(path)?, out, 1),
            true => io::copy(&mut File::open(path)?, out).map(drop),
            // A dangling link is sent as an empty file, which the server reports if it should have held results.
            false => Ok(()),
        };
        form.add(name, write).with_context(cannot_read(path))?;
    }
    if !loose.is_empty() {
        let bar = indicatif::ProgressBar::new(loose.len() as u64).with_style(
            indicatif::ProgressStyle::with_template("Packing {bar:30} {pos}/{len} files")?,
        );
        form.add("", |out| {
            let mut archive = tar::Builder::new(zstd::Encoder::new(out, 1)?);
            for file in bar.wrap_iter(loose.iter()) {
                let open = File::open(&file.path)?;
                let mut header = tar::Header::new_gnu();
                let length = open.metadata()?.len();
                header.set_size(length);
                // A log may grow or shrink meanwhile, so cut or pad it to the size in the header.
                archive.append_data(
                    &mut header,
                    &file.name,
                    open.chain(io::repeat(b'\n')).take(length),
                )?;
            }
            archive.into_inner()?.finish().map(drop)
        })?;
    }
    form.finish()
}
