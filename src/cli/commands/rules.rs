//! `onpar rules`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use time::Date;
use ureq::http::Method;

use crate::cli::cell;
use crate::cli::client::{Answer, Payload, with_query};
use crate::cli::environment::platform_from_env;
use crate::cli::files::{read_rules, read_text};
use crate::cli::offline::{self, LocalRuns, PairOptions};
use crate::cli::output::{Output, warn, warn_each};
use crate::cli::remote::Remote;
use crate::parity::display::{plural, thousands};
use crate::parity::ledger::rule_effects::{Effect, RuleUse, Sample, rule_uses};
use crate::parity::support::tag_use::{TagUse, tag_uses};
use crate::parity::{Platform, Rules};
use crate::report::rules::{PlatformEffect, Preview, RulesVersion};
use crate::report::table::{Table, cells, shortened};

const DEFAULT_FILE: &str = "onpar.toml";
/// The most characters shown of what a rule selects, and of a test's name.
const SELECTOR_WIDTH: usize = 70;
const TEST_NAME_WIDTH: usize = 150;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Find mistakes in a rules file; needs no server
    #[command(after_help = "Example:\n  onpar rules check onpar.toml")]
    Check(Check),
    /// Show what a rules file would do to each platform, and what each rule matches
    #[command(after_help = "Examples:
  onpar rules preview --project torch
  onpar rules preview onpar.toml cuda_xml/ rocm_xml/")]
    Preview(PreviewCommand),
    /// Make a rules file the project's newest version
    #[command(after_help = "Example:
  onpar rules push --project torch --reason 'cpu_repro is blocklisted upstream'")]
    Push(Push),
    /// Print the project's rules
    #[command(after_help = "Example:\n  onpar rules pull --project torch > onpar.toml")]
    Pull(Pull),
    /// List the versions of the project's rules
    #[command(after_help = "Example:\n  onpar rules list --project torch")]
    List(Remote),
    /// Make an earlier version the newest
    #[command(after_help = "Example:\n  onpar rules restore 3 --project torch")]
    Restore {
        version: u32,
        #[command(flatten)]
        remote: Remote,
    },
}

impl Command {
    pub fn run(self, today: Date) -> Result<()> {
        match self {
            Self::Check(command) => command.run(today),
            Self::Preview(command) => command.run(today),
            Self::Push(command) => command.run(),
            Self::Pull(command) => command.run(),
            Self::List(remote) => remote.print_list("/rules/versions", versions_table),
            Self::Restore { version, remote } => {
                let restored = remote.post(&format!("/rules/versions/{version}/restore"))?;
                show_new_version(&remote, &restored)
            }
        }
    }
}

#[derive(clap::Args)]
pub struct Check {
    #[arg(default_value = DEFAULT_FILE)]
    file: PathBuf,
    #[command(flatten)]
    output: Output,
}

/// What `check` prints as JSON.
#[derive(Serialize)]
struct CheckResult {
    rule_count: usize,
}

impl Check {
    fn run(self, today: Date) -> Result<()> {
        let rules = read_rules(Some(&self.file))?;
        let uses = rule_uses(&rules, &[], today);
        warn_about_rules(&self.file, &uses);

        let rule_count = uses.len() + rules.tags.len() + rules.goals.len();
        self.output.show(&CheckResult { rule_count }, |_| {
            format!(
                "{} is valid: {}",
                self.file.display(),
                plural(rule_count, "rule")
            )
        })
    }
}

#[derive(clap::Args)]
pub struct PreviewCommand {
    #[arg(default_value = DEFAULT_FILE)]
    file: PathBuf,
    /// The baseline's and the target's results, to preview without a server, compared with having
    /// no rules
    #[arg(num_args = 2, value_names = ["BASELINE", "TARGET"])]
    paths: Vec<PathBuf>,
    /// The platform of those results [env: ONPAR_PLATFORM]
    #[arg(long, requires = "paths")]
    platform: Option<Platform>,
    #[command(flatten)]
    options: Box<PairOptions>,
    #[command(flatten)]
    remote: Remote,
}

impl PreviewCommand {
    fn run(self, today: Date) -> Result<()> {
        // Even with a server the file is parsed here, so that an error can name it.
        let rules = read_rules(Some(&self.file))?;
        let preview = if self.paths.is_empty() {
            self.options.ensure_unused()?;
            preview_on_server(&self.remote, &read_text(&self.file)?)?
        } else {
            self.preview_on_files(&rules, today)?
        };

        warn_each(&preview.warnings);
        self.remote.output.show(&preview, preview_text)
    }

    /// Compares the result files with the rules and without any, and describes the difference.
    fn preview_on_files(&self, rules: &Rules, today: Date) -> Result<Preview> {
        let platform = match &self.platform {
            Some(platform) => Some(platform.clone()),
            None => platform_from_env()?,
        };
        offline::warn_if_rules_need_platform(rules, platform.as_ref());

        let runs = LocalRuns::read_pair(&self.paths, &self.options, today)?;
        let total_without_rules = runs
            .compare_pair(&Rules::default(), platform.as_ref())
            .total;
        let with_rules = runs.compare_pair(rules, platform.as_ref());
        let effect = Effect::between(&total_without_rules, &with_rules.total);

        let study = with_rules.study;
        let samples = [Sample {
            platform: platform.clone(),
            pair: study.pair,
            messages: study.messages,
        }];
        let shown_platform = match platform {
            Some(platform) => platform,
            None => "target".parse()?,
        };
        Ok(Preview {
            platforms: vec![PlatformEffect::new(shown_platform, effect)],
            rules: rule_uses(rules, &samples, today),
            tags: tag_uses(rules, &samples),
            warnings: study.comparison.warnings,
            diff: String::new(),
        })
    }
}

fn preview_on_server(remote: &Remote, rules_text: &str) -> Result<Preview> {
    let answer = remote.call(Method::POST, "/rules/preview", &Payload::toml(rules_text)?)?;
    Ok(answer.value)
}

/// Returns the effect on each platform, what each rule matches, and what each tag covers.
fn preview_text(preview: &Preview) -> String {
    let mut text = String::new();
    if preview.platforms.is_empty() {
        text += "No platform has a comparison yet.\n";
    }
    for effect in &preview.platforms {
        text += &format!("{}: {}\n", effect.platform, effect.summary);
    }

    if !preview.rules.is_empty() {
        text.push('\n');
        text += &rule_uses_table(&preview.rules).trimmed().text();
    }

    for tag in &preview.tags {
        text += &tag_text(tag);
    }
    text
}

fn rule_uses_table(uses: &[RuleUse]) -> Table {
    let rows = uses.iter().map(|rule| {
        cells![
            rule.line,
            rule.kind,
            thousands(rule.tests),
            shortened(&rule.selects, SELECTOR_WIDTH),
            cell::list(rule.flags_as_text()),
        ]
    });
    Table::new([">Line", "Rule", ">Tests", "Selects", "Look"], rows)
}

fn tag_text(tag: &TagUse) -> String {
    let mut text = format!("\nTag {}: {}\n", tag.key, tag.summary());
    for test in &tag.untagged_examples {
        let name = shortened(&test.to_string(), TEST_NAME_WIDTH);
        text += &format!("  without: {name}\n");
    }
    for line in &tag.unused_lines {
        text += &format!("  line {line} tags nothing\n");
    }
    text
}

#[derive(clap::Args)]
pub struct Push {
    #[arg(default_value = DEFAULT_FILE)]
    file: PathBuf,
    /// Why the rules change
    #[arg(long)]
    reason: Option<String>,
    /// Refuse unless this is still the newest version, so that no edit made on the page is lost
    #[arg(long, value_name = "N")]
    based_on: Option<u32>,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Serialize)]
struct PushQuery {
    reason: Option<String>,
    based_on: Option<u32>,
}

impl Push {
    fn run(self) -> Result<()> {
        // The file is parsed here first, so that an error can name it.
        read_rules(Some(&self.file))?;
        let text = read_text(&self.file)?;

        let query = PushQuery {
            reason: self.reason,
            based_on: self.based_on,
        };
        let path = with_query("/rules", query)?;
        let pushed = self
            .remote
            .call(Method::PUT, &path, &Payload::toml(&text)?)?;
        show_new_version(&self.remote, &pushed)?;

        // The push has succeeded, so a preview that fails is no error.
        if let Ok(preview) = preview_on_server(&self.remote, &text) {
            warn_about_rules(&self.file, &preview.rules);
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Pull {
    /// An earlier version
    #[arg(long, value_name = "N")]
    version: Option<u32>,
    #[command(flatten)]
    remote: Remote,
}

impl Pull {
    fn run(self) -> Result<()> {
        let path = match self.version {
            Some(version) => format!("/rules/versions/{version}"),
            None => "/rules".to_owned(),
        };
        let rules: Answer<RulesVersion> = self.remote.get(&path)?;
        self.remote
            .output
            .show_answer(&rules, |rules| rules.text.clone())
    }
}

/// Prints what a push or a restore changed.
fn show_new_version(remote: &Remote, rules: &Answer<RulesVersion>) -> Result<()> {
    warn_each(&rules.value.warnings);
    remote.output.show_answer(rules, |rules| {
        format!("{}The rules are at version {}", rules.diff, rules.version)
    })
}

/// Warns of each rule that needs a look, such as one that has expired.
fn warn_about_rules(file: &Path, uses: &[RuleUse]) {
    for rule in uses {
        for flag in rule.flags_as_text() {
            warn(format!("{}, line {}: {flag}", file.display(), rule.line));
        }
    }
}

fn versions_table(versions: &[RulesVersion]) -> Table {
    let rows = versions.iter().map(|rules| match &rules.changed {
        Some(stamp) => cells![
            rules.version,
            cell::timestamp(stamp.at),
            stamp.by,
            stamp.reason
        ],
        None => cells![rules.version, "", "", ""],
    });
    Table::new(
        ["VERSION", "CHANGED AT", "CHANGED BY", "CHANGED REASON"],
        rows,
    )
}
