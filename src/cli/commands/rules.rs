//! `onpar rules`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use time::Date;

use crate::cli::client::{Payload, with_query};
use crate::cli::files::{read_rules, read_text};
use crate::cli::offline::{self, Compared, LocalRuns, PairOptions};
use crate::cli::output::{Output, items, plain, warn};
use crate::cli::remote::Remote;
use crate::parity::display::{plural, thousands};
use crate::parity::ledger::annotations::Annotations;
use crate::parity::ledger::rule_effects::{Effect, RuleUse, Sample, rule_uses};
use crate::parity::support::tag_use::{TagUse, tag_uses};
use crate::parity::{Platform, Rules};
use crate::report::rules::{PlatformEffect, Preview};
use crate::report::table::{Table, cells, shortened};

const DEFAULT_FILE: &str = "onpar.toml";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Find mistakes in a rules file; needs no server
    #[command(after_help = "Example:\n  onpar rules check onpar.toml")]
    Check {
        #[arg(default_value = DEFAULT_FILE)]
        file: PathBuf,
        #[command(flatten)]
        output: Output,
    },
    /// Show what a rules file would do to each platform, and what each rule matches
    #[command(after_help = "Examples:
  onpar rules preview --project torch
  onpar rules preview onpar.toml cuda_xml/ rocm_xml/")]
    Preview {
        #[arg(default_value = DEFAULT_FILE)]
        file: PathBuf,
        /// The baseline's and the target's results, to preview without a server, compared with having no rules
        #[arg(num_args = 2, value_names = ["BASELINE", "TARGET"])]
        paths: Vec<PathBuf>,
        /// The platform of those results [env: ONPAR_PLATFORM]
        #[arg(long, requires = "paths")]
        platform: Option<Platform>,
        #[command(flatten)]
        options: Box<PairOptions>,
        #[command(flatten)]
        remote: Remote,
    },
    /// Make a rules file the project's newest version
    #[command(
        after_help = "Example:\n  onpar rules push --project torch --reason 'cpu_repro is blocklisted upstream'"
    )]
    Push {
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
    },
    /// Print the project's rules
    #[command(after_help = "Example:\n  onpar rules pull --project torch > onpar.toml")]
    Pull {
        /// An earlier version
        #[arg(long, value_name = "N")]
        version: Option<u32>,
        #[command(flatten)]
        remote: Remote,
    },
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
            Self::Check { file, output } => {
                let rules = read_rules(Some(&file))?;
                let uses = rule_uses(&rules, &[], today);
                let count = uses.len() + rules.tags.len() + rules.goals.len();
                warn_about_rules(&file, &uses);
                let text = format!("{} is valid: {}", file.display(), plural(count, "rule"));
                output.show(&json!({ "rule_count": count }), |_| text)
            }
            Self::Preview {
                file,
                paths,
                platform,
                options,
                remote,
            } => {
                let rules = read_rules(Some(&file))?;
                let preview = match paths.is_empty() {
                    true => {
                        // The first release took --suite here, so it is no error.
                        options
                            .refuse_any()
                            .unwrap_or_else(|error| warn(error.to_string()));
                        preview_on_server(&remote, read_text(&file)?)?
                    }
                    false => preview_on_files(&rules, &paths, platform, &options, today)?,
                };
                preview.warnings.iter().for_each(warn);
                remote.output.show(&preview, preview_text)
            }
            Self::Push {
                file,
                reason,
                based_on,
                remote,
            } => {
                read_rules(Some(&file))?;
                let path = with_query("/rules", (("reason", reason), ("based_on", based_on)))?;
                let text = read_text(&file)?;
                show_new_version(
                    &remote,
                    &remote.call("PUT", &path, Payload::Toml(text.clone()))?,
                )?;
                // The push has succeeded, so a preview that fails is no error.
                if let Ok(preview) = preview_on_server(&remote, text) {
                    warn_about_rules(&file, &preview.rules);
                }
                Ok(())
            }
            Self::Pull { version, remote } => {
                let path = version.map_or("/rules".into(), |number| {
                    format!("/rules/versions/{number}")
                });
                remote
                    .output
                    .show(&remote.get(&path)?, |version| plain(&version["text"]))
            }
            Self::List(remote) => remote.print_list(
                "/rules/versions",
                &["version", "changed.at", "changed.by", "changed.reason"],
            ),
            Self::Restore { version, remote } => {
                let path = format!("/rules/versions/{version}/restore");
                show_new_version(&remote, &remote.send_json("POST", &path, json!({}))?)
            }
        }
    }
}

fn show_new_version(remote: &Remote, version: &Value) -> Result<()> {
    items(&version["warnings"]).map(plain).for_each(warn);
    remote.output.show(version, |_| {
        format!(
            "{}The rules are at version {}",
            plain(&version["diff"]),
            version["version"]
        )
    })
}

fn warn_about_rules(file: &Path, uses: &[RuleUse]) {
    for rule in uses {
        rule.flags_as_text()
            .iter()
            .for_each(|flag| warn(format!("{}, line {}: {flag}", file.display(), rule.line)));
    }
}

fn preview_on_server(remote: &Remote, rules: String) -> Result<Preview> {
    Ok(serde_json::from_value(remote.call(
        "POST",
        "/rules/preview",
        Payload::Toml(rules),
    )?)?)
}

fn preview_on_files(
    rules: &Rules,
    paths: &[PathBuf],
    flag: Option<Platform>,
    read: &PairOptions,
    today: Date,
) -> Result<Preview> {
    let platform = if flag.is_some() {
        flag
    } else {
        offline::platform_from_env()?
    };
    offline::warn_if_rules_need_platform(rules, platform.as_ref());
    let runs = LocalRuns::read(paths, read, today)?;
    let compare = |rules: &Rules| {
        runs.compare(rules, &Annotations::default(), platform.as_slice(), false)
            .remove(0)
    };
    let Compared {
        study: after,
        total,
        ..
    } = compare(rules);
    let effect = Effect::between(&compare(&Rules::default()).total, &total);
    let sample = Sample {
        platform: platform.clone(),
        pair: after.pair,
        messages: after.messages,
    };
    let samples = [sample];
    let (uses, tags) = (rule_uses(rules, &samples, today), tag_uses(rules, &samples));
    let platform = platform.map_or("target".parse(), Ok)?;
    let platforms = vec![PlatformEffect::new(platform, effect)];
    Ok(Preview {
        platforms,
        rules: uses,
        tags,
        warnings: after.comparison.warnings,
        diff: String::new(),
    })
}

fn preview_text(preview: &Preview) -> String {
    let effects: String = preview
        .platforms
        .iter()
        .map(|one| format!("{}: {}\n", one.platform, one.summary))
        .collect();
    let row = |rule: &RuleUse| {
        cells![
            rule.line,
            rule.kind,
            thousands(rule.tests),
            shortened(&rule.selects, 70),
            rule.flags_as_text().join(", ")
        ]
    };
    let rules = Table::new(
        [">Line", "Rule", ">Tests", "Selects", "Look"],
        preview.rules.iter().map(row),
    );
    let effects = if effects.is_empty() {
        "No platform has a comparison yet.\n".into()
    } else {
        effects
    };
    let rules = if rules.is_empty() {
        String::new()
    } else {
        format!("\n{}", rules.trimmed().text())
    };
    effects + &rules + &preview.tags.iter().map(tag_text).collect::<String>()
}

fn tag_text(tag: &TagUse) -> String {
    let examples = tag
        .untagged_examples
        .iter()
        .map(|test| format!("  without: {}\n", shortened(&test.to_string(), 150)));
    let unused = tag
        .unused_lines
        .iter()
        .map(|line| format!("  line {line} tags nothing\n"));
    format!(
        "\nTag {}: {}\n{}",
        tag.key,
        tag.summary(),
        examples.chain(unused).collect::<String>()
    )
}
