//! `onpar gate`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use time::Date;

use crate::cli::ci::forge::Forge;
use crate::cli::ci::{self, comment};
use crate::cli::client::with_query;
use crate::cli::files::read_rules;
use crate::cli::offline::{self, LocalRuns, PairOptions};
use crate::cli::output::{print, print_json, warn};
use crate::cli::remote::{Outage, Remote};
use crate::formats::upload_request::labels;
use crate::parity::Platform;
use crate::parity::gate::{Thresholds, judge};
use crate::parity::ingest::build;
use crate::parity::ledger::annotations::Annotations;
use crate::report::{Study, gate};

const POLL_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error("the gate failed")]
pub struct Failed;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Markdown,
    Text,
    Json,
}

/// Exit with 1 if a commit opens gaps that no rule or note explains, an explanation has expired, or the run is incomplete
///
/// Given two sets of files it needs no server, and then every gap counts as new.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  onpar gate --project torch --platform rocm/mi350 --wait 600 >> \"$GITHUB_STEP_SUMMARY\"
  onpar gate cuda.xml rocm.xml --allow-unexplained --min-parity 98")]
pub struct Gate {
    /// The baseline's and the target's results, to judge them without a server
    #[arg(num_args = 2, value_names = ["BASELINE", "TARGET"])]
    #[arg(conflicts_with_all = ["commit", "build", "label", "pull_request", "base_commit", "wait", "series", "strict"])]
    paths: Vec<PathBuf>,
    /// The platform to judge; may be repeated, and then all must pass
    #[arg(long, env = "ONPAR_PLATFORM")]
    platform: Vec<Platform>,
    /// Only this series of a split platform, such as python=3.12 [default: each one that ran the commit]
    #[arg(long)]
    series: Option<String>,
    /// The commit to judge [default: from the CI or git]
    #[arg(long, value_name = "SHA")]
    commit: Option<String>,
    /// Which of the commit's runs [default: the pull request's, else the newest]
    #[arg(long)]
    build: Option<String>,
    /// Choose the run by a label that it was uploaded with; may be repeated
    #[arg(long, value_name = "KEY=VALUE", conflicts_with = "build")]
    label: Vec<String>,
    /// The commit's pull request [default: from the CI]
    #[arg(long, value_name = "N")]
    pull_request: Option<u64>,
    /// Compare with this commit [default: the one that the CI merged onto, else the run's base, else the last run]
    #[arg(long, value_name = "SHA")]
    base_commit: Option<String>,
    /// Fail below this parity
    #[arg(long, value_name = "PERCENT")]
    min_parity: Option<f64>,
    /// Let new gaps pass although no rule or note explains them
    #[arg(long)]
    allow_unexplained: bool,
    /// Fail if a test that passed in the reference run is a gap, whatever explains it
    #[arg(long)]
    strict: bool,
    /// Wait this long for the run and its baseline to be complete
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    wait: u32,
    /// Keep one comment up to date on the pull request; needs GITHUB_TOKEN or GITLAB_TOKEN
    #[arg(long)]
    comment: bool,
    /// A rules file, when judging files
    #[arg(long, value_name = "FILE", requires = "paths")]
    rules: Option<PathBuf>,
    /// The target's files hold only a chosen subset of the tests
    #[arg(long, requires = "paths")]
    partial: bool,
    /// How to print the verdict
    #[arg(long, default_value = "markdown")]
    format: Format,
    #[command(flatten)]
    outage: Outage,
    #[command(flatten)]
    options: PairOptions,
    #[command(flatten)]
    remote: Remote<()>,
}

impl Gate {
    pub fn run(mut self, today: Date) -> Result<()> {
        let is_percentage = |number| (0.0..=100.0).contains(&number);
        ensure!(
            self.min_parity.is_none_or(is_percentage),
            "--min-parity must be between 0 and 100"
        );
        self.remote.server.may_use_oidc = true;
        let verdict = if self.paths.is_empty() {
            self.ask_server()
        } else {
            self.judge_files(today)
        };
        verdict
            .and_then(|verdict| self.report(&verdict))
            .or_else(|error| self.outage.ignore_if_allowed(error))
    }

    fn report(&self, verdict: &gate::Gate) -> Result<()> {
        let documents = || {
            verdict
                .each()
                .into_iter()
                .map(|gate| gate.document(gate::LISTED))
        };
        match self.format {
            Format::Markdown => print(&documents().map(|document| document.markdown()).join("\n"))?,
            Format::Text => print(&documents().map(|document| document.text()).join("\n"))?,
            Format::Json => print_json(verdict)?,
        }
        if self.comment
            && let Err(error) = self.keep_comment(verdict)
        {
            warn(format!(
                "no comment was written, and the verdict stands: {error:#}"
            ));
        }
        // The report often goes to a summary file, and the job's log should still say why it failed.
        verdict
            .objections
            .iter()
            .for_each(|objection| eprintln!("The gate failed: {objection}"));
        if verdict.passed {
            Ok(())
        } else {
            Err(Failed.into())
        }
    }

    fn keep_comment(&self, verdict: &gate::Gate) -> Result<()> {
        let number = self
            .pull_request
            .or_else(|| ci::detect(self.commit.as_deref()).ok()?.1.pull_request);
        let forge = Forge::of_job(
            number.context("this job is not of a pull request; name one with --pull-request")?,
        )?;
        comment::keep(
            &forge,
            self.remote.project.as_deref().unwrap_or_default(),
            verdict,
        )
    }

    fn ask_server(&self) -> Result<gate::Gate> {
        self.options.refuse_any()?;
        let (commit, detected) = ci::detect(self.commit.as_deref())?;
        let build = self.build.as_deref().filter(|build| !build.is_empty());
        let build = build::name(
            build,
            &labels(&self.label)?,
            self.pull_request.or(detected.pull_request),
        );
        ensure!(
            !self.platform.is_empty(),
            "name the platform with --platform"
        );
        // A pull request may have been tested on several bases, and its run keeps only one.
        let merged_onto = detected.base_commit.filter(|_| detected.is_merged);
        let query = (
            ("platform", &self.platform),
            ("series", &self.series),
            ("commit", commit),
            ("build", build),
            (
                "base_commit",
                self.base_commit
                    .as_deref()
                    .map(ci::resolve_commit)
                    .or(merged_onto),
            ),
            ("min_parity", self.min_parity),
            ("allow_unexplained", self.allow_unexplained),
            ("strict", self.strict.then_some(true)),
        );
        let path = with_query("/gate", query)?;
        let deadline = Instant::now() + Duration::from_secs(self.wait.into());
        let mut last_reason = String::new();
        loop {
            let verdict: gate::Gate = serde_json::from_value(self.remote.get(&path)?)?;
            if verdict.settled || Instant::now() >= deadline {
                return Ok(verdict);
            }
            let unsettled = verdict
                .gates
                .iter()
                .find(|gate| !gate.settled)
                .unwrap_or(&verdict);
            let reason = match &unsettled.comparison {
                Some(comparison) if comparison.complete && comparison.aligned => {
                    "not every series has run this commit".into()
                }
                Some(comparison) if comparison.complete => {
                    "the baseline has not run this commit yet".into()
                }
                _ => unsettled.objections.join("; "),
            };
            if reason != last_reason {
                eprintln!("Waiting: {reason}");
                last_reason = reason;
            }
            std::thread::sleep(
                POLL_INTERVAL.min(deadline.saturating_duration_since(Instant::now())),
            );
        }
    }

    fn judge_files(&self, today: Date) -> Result<gate::Gate> {
        let rules = read_rules(self.rules.as_deref())?;
        ensure!(
            self.platform.len() < 2,
            "two sets of files hold one target, so give --platform once"
        );
        offline::warn_if_rules_need_platform(&rules, self.platform.first());
        let runs = LocalRuns::read(&self.paths, &self.options, today)?;
        let compared = &runs.compare(
            &rules,
            &Annotations::default(),
            &self.platform,
            self.partial,
        )[0];
        let Study {
            comparison,
            explained,
            ..
        } = &compared.study;
        let thresholds = Thresholds {
            min_parity: self.min_parity,
            allow_unexplained: self.allow_unexplained,
        };
        let verdict = judge(
            &comparison.incomplete_because,
            &compared.total,
            explained,
            |_| true,
            |_| false,
            thresholds,
        );
        let gate = gate::Gate::new(comparison.clone(), verdict, |gap| compared.entry(gap));
        Ok(gate::Gate {
            platform: self.platform.first().cloned().filter(|_| self.comment),
            ..gate
        })
    }
}
