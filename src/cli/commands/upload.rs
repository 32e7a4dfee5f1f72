//! `onpar upload`.

use std::path::PathBuf;

use anyhow::Result;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;
use ureq::http::Method;

use crate::cli::client::{Answer, Payload, Unreachable};
use crate::cli::files::{self, Interpretation};
use crate::cli::output::warn_each;
use crate::cli::remote::{Outage, Remote};
use crate::cli::{ci, pack};
use crate::formats::input::{Input, LocalFile};
use crate::formats::upload_request::UploadRequest;
use crate::formats::{self, Limits, ReadError};
use crate::parity::{Catalog, Platform, Shard};
use crate::report::ingest::Uploaded;
use crate::report::projects::ProjectInfo;

/// Send test results to a server
///
/// Omitted values come from git, and from the variables of GitHub Actions, GitLab CI, Jenkins,
/// Buildkite, Azure Pipelines, CircleCI, Gerrit or Zuul.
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
    /// Its branch [default: from the CI or git; else none in CI, and the default branch elsewhere]
    #[arg(long)]
    branch: Option<String>,
    /// Put the run on no branch, and so on no trend
    #[arg(long, conflicts_with = "branch")]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    no_branch: bool,
    /// The commit's date, or its time in RFC 3339
    #[arg(long)]
    time: Option<String>,
    /// When the tests ran, where the files do not give it [default: --time if given, else now]
    #[arg(long, value_name = "TIME")]
    tested: Option<String>,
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
    /// True in a CI job that shows neither a branch nor a pull request.
    #[arg(skip)]
    #[serde(skip)]
    is_branch_in_doubt: bool,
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
        self.drop_empty_flags();
        self.fill_in_from_ci()?;

        let files = files::list(&self.paths)?;
        let payload = pack::results(&files)?;

        match self.send(&payload) {
            Ok(uploaded) => self.report(&uploaded),
            Err(error) if error.is::<Unreachable>() => {
                check_locally(&self.query()?, files, now)?;
                self.outage.ignore_if_allowed(error)
            }
            Err(error) => Err(error),
        }
    }

    fn send(&mut self, payload: &Payload) -> Result<Answer<Uploaded>> {
        self.fill_in_from_default_branch()?;
        if self.is_branch_in_doubt && self.branch.is_none() {
            self.no_branch = true;
        }
        let path = format!("/uploads?{}", self.query()?);
        self.remote.call(Method::POST, &path, payload)
    }

    /// The flags have the names of the API's query keys.
    fn query(&self) -> Result<String> {
        Ok(serde_html_form::to_string(self)?)
    }

    /// Treats a flag as omitted if it is empty, as `--branch "$UNSET"` leaves it.
    fn drop_empty_flags(&mut self) {
        let flags = [
            &mut self.branch,
            &mut self.time,
            &mut self.tested,
            &mut self.base_commit,
            &mut self.job,
            &mut self.job_url,
        ];
        for flag in flags {
            if flag.as_deref() == Some("") {
                *flag = None;
            }
        }
    }

    /// Replaces omitted flags with what git and the CI say.
    fn fill_in_from_ci(&mut self) -> Result<()> {
        let (commit, mut detected) = ci::detect(self.commit.as_deref())?;
        if self.no_pull_request && detected.pull_request.is_some() {
            detected.pull_request = None;
            detected.branch = None;
            detected.base_commit = None;
        }

        self.commit = Some(commit);
        self.pull_request = self.pull_request.or(detected.pull_request);
        if self.branch.is_none() && !self.no_branch {
            self.branch = detected.branch;
            let is_placed = self.branch.is_some() || self.pull_request.is_some();
            self.is_branch_in_doubt = detected.is_in_ci && !is_placed;
        }
        self.base_commit = match &self.base_commit {
            Some(name) => Some(ci::resolve_commit(name)),
            None => detected.base_commit,
        };
        if self.time.is_none() {
            self.time = detected.time.and_then(|time| time.format(&Rfc3339).ok());
            // The server would take a commit's time alone for a backfill.
            self.tested.get_or_insert_with(|| "now".into());
        }

        // With --shard, the CI's job name is not used. The shards of one config may run in jobs
        // of different names, and must still be counted together.
        if self.job.is_none() && self.shard.is_none() {
            self.job = detected.job;
        }
        self.shard = self.shard.or(detected.shard);
        self.attempt = self.attempt.or(detected.attempt);
        self.job_url = self.job_url.take().or(detected.job_url);
        Ok(())
    }

    /// Asks the checkout how the commit relates to the project's default branch.
    ///
    /// A commit that is on it settles a doubt about the branch. Any other gets its merge base.
    fn fill_in_from_default_branch(&mut self) -> Result<()> {
        let Some(commit) = &self.commit else {
            return Ok(());
        };
        let has_question = self.is_branch_in_doubt || self.base_commit.is_none();
        if !has_question || !ci::is_in_checkout(commit) {
            return Ok(());
        }

        let project: Answer<ProjectInfo> = self.remote.get("")?;
        let default_branch = project.value.settings.default_branch;
        let Some(merge_base) = ci::merge_base_with(&default_branch, commit) else {
            return Ok(());
        };

        let goes_on_default_branch = match &self.branch {
            _ if self.pull_request.is_some() => false,
            Some(branch) => *branch == default_branch,
            None => !self.is_branch_in_doubt && !self.no_branch,
        };
        if merge_base == *commit {
            if self.is_branch_in_doubt {
                self.branch = Some(default_branch);
            }
        } else if !goes_on_default_branch {
            self.base_commit.get_or_insert(merge_base);
        }
        Ok(())
    }

    /// Describes the upload on standard error, and prints the run's URL.
    fn report(&self, answer: &Answer<Uploaded>) -> Result<()> {
        let uploaded = &answer.value;
        warn_each(&uploaded.warnings);

        let outcome = if uploaded.duplicate {
            "Already there as"
        } else {
            "Stored as"
        };
        eprintln!(
            "{outcome} upload {} of run {}: {}",
            uploaded.upload, uploaded.run, uploaded.counts
        );
        for reason in &uploaded.incomplete_because {
            eprintln!("The run is incomplete so far: {reason}");
        }
        self.remote
            .output
            .show_answer(answer, |uploaded| uploaded.url.clone())
    }
}

/// Checks the flags and files as the server would have, so that an outage does not hide bad input.
fn check_locally(query: &str, files: Vec<LocalFile>, now: OffsetDateTime) -> Result<()> {
    let request = UploadRequest::new(serde_html_form::from_str(query)?, now)?;

    let inputs: Vec<Input> = files.into_iter().map(Input::from).collect();
    let reading = formats::read(
        &inputs,
        &request.placement,
        Catalog::default(),
        &Limits::DEFAULT,
    );
    match reading {
        Err(error @ ReadError::NothingReadable(_)) => Err(error.into()),
        // The server's limits may be higher than the defaults, so no other error is certain.
        _ => Ok(()),
    }
}
