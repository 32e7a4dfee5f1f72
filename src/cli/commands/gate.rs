//! `onpar gate`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde::Serialize;
use time::Date;

use crate::cli::ci::forge::{Failure, Forge};
use crate::cli::ci::{self, comment};
use crate::cli::client::{ServerFault, Unreachable, with_query};
use crate::cli::environment::{env_var, non_empty};
use crate::cli::files::read_rules;
use crate::cli::offline::{self, CompareOptions, LocalRuns, PairOptions};
use crate::cli::output::{print, print_json, warn};
use crate::cli::remote::{Outage, Remote};
use crate::formats::upload_request::labels;
use crate::parity::Platform;
use crate::parity::gate::{Demands, Judgement, Lack, Novelty, Verdict};
use crate::parity::ingest::build;
use crate::parity::ledger::annotations::Annotations;
use crate::report::document::Document;
use crate::report::gate::{Gate as Report, MAX_LISTED};
use crate::report::table::one_line;

const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// The flags that choose among a server's runs, and so mean nothing for files.
const SERVER_ONLY_FLAGS: [&str; 8] = [
    "commit",
    "build",
    "label",
    "pull_request",
    "base_commit",
    "wait",
    "series",
    "strict",
];

/// The error that makes onpar exit with 1.
#[derive(Debug, thiserror::Error)]
#[error("the gate did not pass")]
pub struct Failed;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Markdown,
    Text,
    Json,
}

/// Exit with 1 if a commit opens gaps that no rule or note excuses, an explanation has expired, or
/// the gate lacks what it needs to decide
///
/// Given two sets of files it needs no server, and then every gap counts as new.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  onpar gate --project torch --platform rocm/mi350 --wait 600 >> \"$GITHUB_STEP_SUMMARY\"
  onpar gate cuda.xml rocm.xml --allow-unexplained --min-parity 98")]
pub struct Gate {
    /// The baseline's and the target's results, to judge them without a server
    #[arg(num_args = 2, value_names = ["BASELINE", "TARGET"])]
    #[arg(conflicts_with_all = SERVER_ONLY_FLAGS)]
    paths: Vec<PathBuf>,
    /// The platform to judge; may be repeated, and then all must pass
    #[arg(long, env = "ONPAR_PLATFORM")]
    platform: Vec<Platform>,
    /// Only this series of a split platform, such as python=3.12; may be repeated [default: each
    /// one that is expected to run the commit, or that ran it]
    #[arg(long)]
    series: Vec<String>,
    /// The commit to judge [default: from the CI or git]
    #[arg(long, value_name = "SHA")]
    commit: Option<String>,
    /// Which of the commit's runs [default: all of the pull request's, else the newest]
    #[arg(long)]
    build: Option<String>,
    /// Choose the run by a label that it was uploaded with; may be repeated
    #[arg(long, value_name = "KEY=VALUE", conflicts_with = "build")]
    label: Vec<String>,
    /// The commit's pull request [default: from the CI]
    #[arg(long, value_name = "N")]
    pull_request: Option<u64>,
    /// Compare with this commit [default: the one that the CI merged onto, else the run's base,
    /// else the last run]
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
    /// Wait this long while the gate is undecided, or the baseline has yet to run the commit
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

#[derive(Serialize)]
struct GateQuery<'a> {
    platform: &'a [Platform],
    series: &'a [String],
    commit: String,
    build: String,
    base_commit: Option<String>,
    min_parity: Option<f64>,
    allow_unexplained: bool,
    strict: bool,
}

impl Gate {
    pub fn run(mut self, today: Date) -> Result<()> {
        if let Some(min_parity) = self.min_parity {
            ensure!(
                (0.0..=100.0).contains(&min_parity),
                "--min-parity must be between 0 and 100"
            );
        }

        self.remote.server.may_use_oidc = true;
        let result = if self.paths.is_empty() {
            self.wait_for_verdict()
        } else {
            self.judge_files(today)
        };
        let report = match result {
            Ok(report) => report,
            Err(error) => {
                // The comment must not go on showing an earlier verdict.
                if self.comment && (error.is::<Unreachable>() || error.is::<ServerFault>()) {
                    self.update_comment(&self.unanswered());
                }
                return self.outage.ignore_if_allowed(error);
            }
        };

        self.print_report(&report)?;
        if self.comment {
            self.update_comment(&report);
        }

        // Standard output often goes to a summary file, and the job's log should still say why.
        let outcome = match report.verdict {
            Verdict::Passed => return Ok(()),
            Verdict::Failed => "failed",
            Verdict::Undecided => "is undecided",
        };
        for objection in &report.objections {
            eprintln!("The gate {outcome}: {objection}");
        }
        for remedy in &report.remedies {
            eprintln!("What would settle it: {remedy}");
        }
        bail!(Failed)
    }

    /// Asks the server until its verdict is settled, or `--wait` runs out.
    fn wait_for_verdict(&self) -> Result<Report> {
        self.options.ensure_unused()?;
        let path = with_query("/gate", self.query()?)?;

        let deadline = Instant::now() + Duration::from_secs(self.wait.into());
        let mut report: Report = self.remote.get(&path)?.value;
        let mut last_reason = String::new();
        loop {
            let time_left = deadline.saturating_duration_since(Instant::now());
            if report.settled || time_left.is_zero() {
                return Ok(report);
            }

            let reason = reason_to_wait(&report);
            if reason != last_reason {
                eprintln!("Waiting: {reason}");
                last_reason = reason;
            }
            std::thread::sleep(POLL_INTERVAL.min(time_left));

            match self.remote.get(&path) {
                Ok(answer) => report = answer.value,
                // Otherwise --allow-outage would pass a run that the server has refused.
                Err(error) if error.is::<Unreachable>() => {
                    warn(format!("{error}; the server's last answer stands"));
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Returns what the comment says if the server gave no verdict.
    fn unanswered(&self) -> Report {
        let reports = self.platform.iter().map(|platform| Report {
            platform: Some(platform.clone()),
            ..Report::lacking(Lack::Answer)
        });
        Report::of_all(reports.collect())
    }

    /// Combines the flags with what git and the CI say.
    fn query(&self) -> Result<GateQuery<'_>> {
        let (commit, detected) = ci::detect(self.commit.as_deref())?;
        let pull_request = self.pull_request.or(detected.pull_request);
        let build = build::name(
            non_empty(self.build.as_deref()),
            &labels(&self.label)?,
            pull_request,
        );
        ensure!(
            !self.platform.is_empty(),
            "name the platform with --platform"
        );

        let base_commit = match &self.base_commit {
            Some(name) => Some(ci::resolve_commit(name)),
            // A pull request may have been tested on several bases, and its run keeps only one.
            None if detected.is_merged => detected.base_commit,
            None => None,
        };
        Ok(GateQuery {
            platform: &self.platform,
            series: &self.series,
            commit,
            build,
            base_commit,
            min_parity: self.min_parity,
            allow_unexplained: self.allow_unexplained,
            strict: self.strict,
        })
    }

    fn judge_files(&self, today: Date) -> Result<Report> {
        let rules = read_rules(self.rules.as_deref())?;
        ensure!(
            self.platform.len() <= 1,
            "two sets of files hold one target, so give --platform once"
        );
        offline::warn_if_rules_need_platform(&rules, self.platform.first());

        let runs = LocalRuns::read_pair(&self.paths, &self.options, today)?;
        let targets = runs.compare(&CompareOptions {
            rules: &rules,
            annotations: &Annotations::default(),
            platforms: &self.platform,
            partial: self.partial,
        });
        let target = &targets[0];
        let comparison = &target.study.comparison;

        let demands = Demands {
            min_parity: self.min_parity,
            allow_unexplained: self.allow_unexplained,
            strict: self.strict,
        };
        let judgement = if comparison.complete {
            // Without an earlier run, every gap is new and none is known to be a regression.
            let novelty = |_| Novelty::New;
            Judgement::of(&target.total, &target.study.explained, novelty, demands)
        } else {
            Judgement::lacking(Lack::CompleteRun {
                because: comparison.incomplete_because.clone(),
                remedies: Vec::new(),
            })
        };

        let mut report = Report::new(comparison.clone(), &judgement, |gap| target.gap_entry(gap));
        // The platform decides which section of the comment is this job's.
        if self.comment {
            report.platform = self.platform.first().cloned();
        }
        Ok(report)
    }

    fn print_report(&self, report: &Report) -> Result<()> {
        let render = match self.format {
            Format::Markdown => Document::markdown,
            Format::Text => Document::text,
            Format::Json => return print_json(report),
        };
        let text = report
            .verdicts()
            .into_iter()
            .map(|gate| render(&gate.document(MAX_LISTED)))
            .join("\n");
        print(&text)
    }

    /// Writes the verdict into the comment. The exit code stays the verdict's if that fails.
    fn update_comment(&self, report: &Report) {
        let forge = match self.forge() {
            Ok(forge) => forge,
            Err(error) => return warn_of_no_comment(&error),
        };
        let project = self.remote.project.as_deref().unwrap_or_default();
        let selection = self
            .build
            .iter()
            .chain(&self.label)
            .chain(&self.series)
            .sorted()
            .join("\n");

        match comment::publish(&forge, project, &selection, report) {
            Ok(()) => {}
            Err(error) if Failure::refusal(&error).is_some() => warn_of_no_comment(&error),
            Err(error) => self.report_stale_comment(&error, report.verdict),
        }
    }

    fn forge(&self) -> Result<Forge> {
        let pull_request = self
            .pull_request
            .or_else(|| self.detect_pull_request())
            .context("this job is not of a pull request; name one with --pull-request")?;
        Forge::from_environment(pull_request)
    }

    fn detect_pull_request(&self) -> Option<u64> {
        let (_commit, detected) = ci::detect(self.commit.as_deref()).ok()?;
        detected.pull_request
    }

    /// Says that the comment may be out of date, wherever the job's result is read.
    fn report_stale_comment(&self, error: &anyhow::Error, verdict: Verdict) {
        let message = format!(
            "The pull request's comment could not be updated, and may show an earlier verdict. \
             This job's verdict is: {verdict}."
        );
        eprintln!(
            "error: {message} The cause: {}",
            one_line(&format!("{error:#}"))
        );

        // GitHub shows this line as an annotation on the pull request's checks.
        if env_var("GITHUB_ACTIONS").is_some() {
            eprintln!("::error title=onpar gate::{message}");
        }
        if matches!(self.format, Format::Markdown)
            && let Err(error) = print(&format!("\n> **{message}**"))
        {
            warn(error);
        }
    }
}

/// Warns that the job may not comment, which is usual in a pull request from a fork.
fn warn_of_no_comment(error: &anyhow::Error) {
    warn(format!(
        "no comment was written, and the verdict stands: {error:#}"
    ));
}

/// Says why a verdict may still change. Of several runs, the first unsettled one speaks.
fn reason_to_wait(report: &Report) -> String {
    let unsettled = report.gates.iter().find(|gate| !gate.settled);
    let unsettled = unsettled.unwrap_or(report);
    match unsettled.verdict {
        Verdict::Undecided => unsettled.objections.join("; "),
        Verdict::Passed | Verdict::Failed => "the baseline has not run this commit yet".into(),
    }
}
