//! Comparing result files without a server.

use std::path::PathBuf;
use std::slice::from_ref;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use rayon::prelude::*;
use time::{Date, OffsetDateTime};

use super::client::env_var;
use super::files::{self, Interpretation, ReadOptions, RunFiles};
use super::output::warn;
use crate::formats::{Selection, skips};
use crate::parity::display::first_few;
use crate::parity::ledger::annotations::{Annotations, PushedList};
use crate::parity::ledger::skip_lists::unmapped_words;
use crate::parity::support::patterns;
use crate::parity::{
    Breakdown, Catalog, ExplainedGap, Explainer, Messages, Pair, Partial, Platform, RenamedCatalog,
    Results, Role, Rules, RunSummary, Scored, ScoringRules, Stamp, Tags, Tally,
};
use crate::report::ledger::{Analysis, GapEntry};
use crate::report::{Comparison, Side, Study};

pub fn platform_from_env() -> Result<Option<Platform>> {
    env_var("ONPAR_PLATFORM")
        .map(|name| name.parse().map_err(|why| anyhow!("ONPAR_PLATFORM: {why}")))
        .transpose()
}

/// Silently ignoring a rule would give a wrong number.
pub fn warn_if_rules_need_platform(rules: &Rules, platform: Option<&Platform>) {
    if platform.is_none() && rules.names_platforms() {
        warn("some rules name platforms, and apply only with --platform");
    }
}

/// Reads a skip list as though it had just been pushed to a project with these platforms.
pub fn skip_list(
    path: &PathBuf,
    platforms: &[Platform],
    rules: &Rules,
    now: OffsetDateTime,
) -> Result<PushedList> {
    let list = skips::read(&files::read_skip_lists(from_ref(path))?)?;
    list.warnings.iter().for_each(warn);
    let entries = list.entries;
    let name = path.display().to_string();
    if platforms.is_empty() && entries.iter().any(|entry| !entry.on.is_empty()) {
        warn(format!(
            "some entries of {name} name platforms, and apply only with --platform"
        ));
    } else if let words @ [_, ..] = unmapped_words(&entries, platforms, rules).as_slice() {
        warn(format!(
            "{name}: entries for {} do not apply here; see [skip_words]",
            first_few(words, 8)
        ));
    }
    let pushed = Stamp {
        by: String::new(),
        at: now,
        reason: String::new(),
    };
    Ok(PushedList {
        name,
        entries,
        pushed,
        platforms: Vec::new(),
        first_seen: Vec::new(),
        warnings: Vec::new(),
    })
}

/// How a baseline's and a target's files are read.
#[derive(clap::Args)]
pub struct PairOptions {
    /// --select, for the baseline alone
    #[arg(long, value_name = "VALUE")]
    baseline_select: Option<String>,
    /// --select, for the target alone
    #[arg(long, value_name = "VALUE")]
    target_select: Option<String>,
    /// --select-regex, for the baseline alone
    #[arg(
        long,
        value_name = "REGEX",
        conflicts_with = "baseline_select",
        allow_hyphen_values = true
    )]
    baseline_select_regex: Option<String>,
    /// --select-regex, for the target alone
    #[arg(
        long,
        value_name = "REGEX",
        conflicts_with = "target_select",
        allow_hyphen_values = true
    )]
    target_select_regex: Option<String>,
    #[command(flatten)]
    read: ReadOptions,
}

impl PairOptions {
    /// For a command that asks a server, which read its files when they were uploaded.
    pub fn refuse_any(&self) -> Result<()> {
        let sides = [
            &self.baseline_select,
            &self.target_select,
            &self.baseline_select_regex,
            &self.target_select_regex,
        ];
        ensure!(
            sides.iter().all(|flag| flag.is_none())
                && self.read.interpretation == Interpretation::default(),
            "--suite, --merge and the --select flags apply to result files; give them to `onpar upload`"
        );
        Ok(())
    }

    fn selection(&self, role: Role) -> Result<Option<Selection>> {
        let (value, regex) = match role {
            Role::Baseline => (&self.baseline_select, &self.baseline_select_regex),
            Role::Target => (&self.target_select, &self.target_select_regex),
        };
        Ok(Selection::new(value.as_deref(), regex.as_deref())?)
    }
}

/// A baseline run and its targets, read from files into one catalog.
pub struct LocalRuns {
    catalog: Catalog,
    messages: Arc<Messages>,
    today: Date,
    /// The baseline comes first.
    runs: Vec<LocalRun>,
}

struct LocalRun {
    results: Results,
    summary: RunSummary,
    warnings: Vec<String>,
}

/// One target compared with the baseline.
pub struct Compared<'a> {
    pub study: Study,
    /// The baseline's and the target's.
    pub summaries: [&'a RunSummary; 2],
    pub total: Tally,
    /// The same for all targets.
    pub tags: Arc<Tags>,
    /// Without renames.
    pub stored_target: &'a Results,
    breakdown: Breakdown,
    scoring: ScoringRules,
}

impl LocalRuns {
    /// Each path is one run, and the first is the baseline.
    pub fn read(paths: &[PathBuf], options: &PairOptions, today: Date) -> Result<Self> {
        let sides = [Role::Baseline, Role::Target]
            .map(|role| Some(options.selection(role).ok()??.to_string()));
        if paths[1..].contains(&paths[0]) && sides[0] == sides[1] {
            warn(
                "the baseline is compared with itself; --baseline-select and --target-select tell two backends apart",
            );
        }
        let mut catalog = Catalog::default();
        let mut messages = Messages::default();
        let mut unmerged = Vec::new();
        let find = |index: usize| {
            let path = from_ref(paths.get(index)?);
            let selection = options.selection(if index == 0 {
                Role::Baseline
            } else {
                Role::Target
            });
            Some(selection.and_then(|selection| options.read.find(path, selection)))
        };
        // Runs get their ids in order, so that they are the same every time. Meanwhile the next run is prepared.
        let mut next = find(0);
        while let Some(files) = next {
            let files = files?;
            let prepare = || Some(find(unmerged.len() + 1)?.map(RunFiles::read_ahead));
            let reading;
            (reading, next) = rayon::join(|| files.read(catalog), prepare);
            let reading = reading?;
            reading.warnings.iter().for_each(warn);
            messages.absorb(reading.messages);
            unmerged.push((reading.parts, reading.warnings));
            catalog = reading.catalog;
        }
        let runs = unmerged.into_par_iter().map(|(parts, mut warnings)| {
            let results = Results::from_parts(&parts, &catalog);
            warnings.extend(
                results
                    .warnings(&catalog)
                    .into_iter()
                    .inspect(|warning| warn(warning)),
            );
            LocalRun {
                summary: RunSummary::of(&results, &catalog),
                results,
                warnings,
            }
        });
        Ok(Self {
            runs: runs.collect(),
            catalog,
            messages: Arc::new(messages),
            today,
        })
    }

    /// Compares each target with the baseline. `platforms` has one for each target, or is empty.
    pub fn compare(
        &self,
        rules: &Rules,
        annotations: &Annotations,
        platforms: &[Platform],
        partial: bool,
    ) -> Vec<Compared<'_>> {
        let Self {
            today, messages, ..
        } = self;
        let catalog = &Arc::new(RenamedCatalog::new(&self.catalog, &rules.renames));
        let tags = Arc::new(Tags::new(Arc::clone(catalog), Arc::new(rules.clone())));
        let compare = |(index, target): (usize, _)| {
            let runs: [&LocalRun; 2] = [&self.runs[0], target];
            let platform = platforms.get(index);
            let scoring = ScoringRules::new(rules, None, platform, *today);
            let results = runs.map(|run| run.results.clone());
            let pair = Pair::with_rules(
                &scoring,
                Arc::clone(catalog),
                results,
                Partial {
                    baseline: false,
                    target: partial,
                },
            );
            let Scored { scores, breakdown } = pair.score();
            let explainer = Explainer {
                rules,
                annotations,
                platform,
                catalog,
                today: *today,
            };
            let explained = Arc::new(explainer.explain(&breakdown, Arc::clone(messages)));
            let side = |run: &LocalRun, role, partial| {
                Side::new(&run.summary, &run.summary.incomplete_because(role, partial))
            };
            let baseline = side(runs[0], Role::Baseline, false);
            let mut target = side(target, Role::Target, partial);
            target.label = platform.map(ToString::to_string);
            let mut comparison = Comparison::new(baseline, target, &scores, true, |_| false);
            comparison
                .warnings
                .extend(runs.iter().flat_map(|run| run.warnings.clone()));
            let study = Study {
                comparison,
                pair,
                explained,
                messages: Arc::clone(messages),
                repository: None,
            };
            Compared {
                study,
                tags: Arc::clone(&tags),
                stored_target: &runs[1].results,
                summaries: runs.map(|run| &run.summary),
                total: scores.total(),
                breakdown,
                scoring,
            }
        };
        self.runs[1..].iter().enumerate().map(compare).collect()
    }
}

impl Compared<'_> {
    pub fn analysis(&self, rules: &Rules, platform: Option<&Platform>) -> Analysis {
        let Self {
            study,
            breakdown,
            scoring,
            ..
        } = self;
        let analyse = || {
            Analysis::new(
                &study.pair,
                breakdown,
                &study.explained,
                rules,
                scoring,
                platform,
            )
        };
        let (analysis, patterns) = rayon::join(analyse, || {
            patterns::find(&study.pair.clone().into(), &study.explained, &self.tags)
        });
        let mut analysis = Analysis {
            patterns,
            ..analysis
        };
        if !study.comparison.target.complete {
            analysis.withhold_exclusions();
        }
        analysis
    }

    pub fn entry(&self, gap: &ExplainedGap) -> GapEntry {
        GapEntry::without_history(gap, &self.study.explained, &self.study.pair.catalog)
    }
}
