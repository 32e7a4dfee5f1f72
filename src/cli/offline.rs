//! Comparing result files without a server.

use std::path::PathBuf;
use std::slice::from_ref;
use std::sync::Arc;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use time::{Date, OffsetDateTime};

use super::files::{self, Interpretation, ReadOptions, RunFiles};
use super::output::{warn, warn_each};
use crate::formats::{Selection, skips};
use crate::parity::display::first_few;
use crate::parity::ledger::annotations::{Annotations, PushedList};
use crate::parity::ledger::skip_lists::unmapped_words;
use crate::parity::support::patterns;
use crate::parity::{
    Breakdown, Catalog, ExplainedGap, Explainer, Messages, Pair, Part, Partial, Platform,
    RenamedCatalog, Results, Role, Rules, RunSummary, Scored, ScoringRules, Stamp, Tags, Tally,
};
use crate::report::ledger::{Analysis, GapEntry};
use crate::report::{Comparison, Side, Study};

const MAX_WORDS_IN_WARNING: usize = 8;

/// Warns if some rules cannot apply, since silently ignoring a rule would give a wrong number.
pub fn warn_if_rules_need_platform(rules: &Rules, platform: Option<&Platform>) {
    if platform.is_none() && rules.names_platforms() {
        warn("some rules name platforms, and apply only with --platform");
    }
}

/// Reads a skip list as though it had just been pushed to a project with these platforms.
pub fn read_skip_list(
    path: &PathBuf,
    platforms: &[Platform],
    rules: &Rules,
    now: OffsetDateTime,
) -> Result<PushedList> {
    let name = path.display().to_string();
    let list = skips::read(&files::read_skip_lists(from_ref(path))?)?;
    warn_each(&list.warnings);

    let names_platforms = list.entries.iter().any(|entry| !entry.on.is_empty());
    let unmapped = unmapped_words(&list.entries, platforms, rules);
    if names_platforms && platforms.is_empty() {
        warn(format!(
            "some entries of {name} name platforms, and apply only with --platform"
        ));
    } else if !unmapped.is_empty() {
        warn(format!(
            "{name}: entries for {} do not apply here; see [skip_words]",
            first_few(&unmapped, MAX_WORDS_IN_WARNING)
        ));
    }

    let pushed = Stamp {
        by: String::new(),
        at: now,
        reason: String::new(),
    };
    Ok(PushedList {
        name,
        entries: list.entries,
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
    /// Fails if any of these flags is given.
    ///
    /// A command that asks a server calls this, since the server read its files at their upload.
    pub fn ensure_unused(&self) -> Result<()> {
        let is_unused = self.baseline_select.is_none()
            && self.target_select.is_none()
            && self.baseline_select_regex.is_none()
            && self.target_select_regex.is_none()
            && self.read.interpretation == Interpretation::default();
        ensure!(
            is_unused,
            "--suite, --merge, --pattern and the --select flags apply to result files; \
             give them to `onpar upload`"
        );
        Ok(())
    }

    /// Returns the selection that applies to one side alone, if there is one.
    fn selection(&self, role: Role) -> Result<Option<Selection>> {
        let (value, regex) = match role {
            Role::Baseline => (&self.baseline_select, &self.baseline_select_regex),
            Role::Target => (&self.target_select, &self.target_select_regex),
        };
        Ok(Selection::new(value.as_deref(), regex.as_deref())?)
    }

    fn selects_same_tests_on_both_sides(&self) -> bool {
        self.baseline_select == self.target_select
            && self.baseline_select_regex == self.target_select_regex
    }

    fn find<'a>(&'a self, path: &'a PathBuf, role: Role) -> Result<RunFiles<'a>> {
        self.read.find(from_ref(path), self.selection(role)?)
    }

    /// Lists a target's files, and starts to read them.
    fn prepare_target<'a>(&'a self, path: &'a PathBuf) -> Result<RunFiles<'a>> {
        let mut files = self.find(path, Role::Target)?;
        files.read_ahead();
        Ok(files)
    }
}

/// A baseline run and its targets, read from files into one catalog.
pub struct LocalRuns {
    catalog: Catalog,
    messages: Arc<Messages>,
    today: Date,
    baseline: LocalRun,
    targets: Vec<LocalRun>,
}

/// What one run's files hold, before it is merged into one result for each test.
struct UnmergedRun {
    parts: Vec<Part>,
    warnings: Vec<String>,
}

struct LocalRun {
    results: Results,
    summary: RunSummary,
    warnings: Vec<String>,
}

/// How the targets are compared with the baseline.
pub struct CompareOptions<'a> {
    pub rules: &'a Rules,
    pub annotations: &'a Annotations,
    /// One for each target, or none at all.
    pub platforms: &'a [Platform],
    /// True if the targets ran only a chosen subset of the tests.
    pub partial: bool,
}

/// One target compared with the baseline.
pub struct Compared<'a> {
    pub study: Study,
    /// The baseline's and then the target's.
    pub summaries: [&'a RunSummary; 2],
    pub total: Tally,
    /// The same for all targets.
    pub tags: Arc<Tags>,
    /// The target's results before any renames.
    pub stored_target: &'a Results,
    breakdown: Breakdown,
    scoring: ScoringRules,
}

impl UnmergedRun {
    /// Merges the parts, and prints any warnings that this gives.
    fn merge(self, catalog: &Catalog) -> LocalRun {
        let results = Results::from_parts(&self.parts, catalog);
        let merge_warnings = results.warnings(catalog);
        warn_each(&merge_warnings);

        let mut warnings = self.warnings;
        warnings.extend(merge_warnings);
        LocalRun {
            summary: RunSummary::of(&results, catalog),
            results,
            warnings,
        }
    }
}

impl LocalRun {
    fn side(&self, role: Role, partial: bool) -> Side {
        let incomplete_because = self.summary.incomplete_because(role, partial);
        Side::new(&self.summary, &incomplete_because)
    }
}

impl LocalRuns {
    /// Reads one run from each path.
    pub fn read(
        baseline_path: &PathBuf,
        target_paths: &[PathBuf],
        options: &PairOptions,
        today: Date,
    ) -> Result<Self> {
        if target_paths.contains(baseline_path) && options.selects_same_tests_on_both_sides() {
            warn(
                "the baseline is compared with itself; \
                 --baseline-select and --target-select tell two backends apart",
            );
        }

        // The runs enter the catalog one at a time, so that tests get the same ids every time.
        // While one run does, the next is prepared on another thread.
        let mut catalog = Catalog::default();
        let mut messages = Messages::default();
        let mut unmerged_runs = Vec::new();
        let mut target_paths = target_paths.iter();
        let mut current = Some(options.find(baseline_path, Role::Baseline)?);
        while let Some(files) = current {
            let next_path = target_paths.next();
            let (reading, next) = rayon::join(
                || files.read(catalog),
                || next_path.map(|path| options.prepare_target(path)),
            );

            let reading = reading?;
            warn_each(&reading.warnings);
            catalog = reading.catalog;
            messages.absorb(reading.messages);
            unmerged_runs.push(UnmergedRun {
                parts: reading.parts,
                warnings: reading.warnings,
            });
            current = next.transpose()?;
        }

        let mut runs: Vec<LocalRun> = unmerged_runs
            .into_par_iter()
            .map(|run| run.merge(&catalog))
            .collect();
        let baseline = runs.remove(0);
        Ok(Self {
            catalog,
            messages: Arc::new(messages),
            today,
            baseline,
            targets: runs,
        })
    }

    /// Reads the two paths of a command's `BASELINE TARGET` argument.
    pub fn read_pair(paths: &[PathBuf], options: &PairOptions, today: Date) -> Result<Self> {
        Self::read(&paths[0], &paths[1..], options, today)
    }

    /// Compares each target with the baseline.
    pub fn compare(&self, options: &CompareOptions<'_>) -> Vec<Compared<'_>> {
        let catalog = Arc::new(RenamedCatalog::new(&self.catalog, &options.rules.renames));
        let rules = Arc::new(options.rules.clone());
        let tags = Arc::new(Tags::new(Arc::clone(&catalog), rules));

        let mut compared = Vec::new();
        for (index, target) in self.targets.iter().enumerate() {
            let platform = options.platforms.get(index);
            compared.push(self.compare_target(target, platform, &catalog, &tags, options));
        }
        compared
    }

    /// Compares the first target with the baseline, without notes or skip lists.
    pub fn compare_pair(&self, rules: &Rules, platform: Option<&Platform>) -> Compared<'_> {
        let options = CompareOptions {
            rules,
            annotations: &Annotations::default(),
            platforms: platform.map(from_ref).unwrap_or_default(),
            partial: false,
        };
        self.compare(&options).remove(0)
    }

    fn compare_target<'a>(
        &'a self,
        target: &'a LocalRun,
        platform: Option<&Platform>,
        catalog: &Arc<RenamedCatalog>,
        tags: &Arc<Tags>,
        options: &CompareOptions<'_>,
    ) -> Compared<'a> {
        let baseline = &self.baseline;

        let scoring = ScoringRules::new(options.rules, None, platform, self.today);
        let results = [baseline.results.clone(), target.results.clone()];
        let partial = Partial {
            baseline: false,
            target: options.partial,
        };
        let pair = Pair::with_rules(&scoring, Arc::clone(catalog), results, partial);
        let Scored { scores, breakdown } = pair.score();

        let explainer = Explainer {
            rules: options.rules,
            annotations: options.annotations,
            platform,
            catalog,
            today: self.today,
        };
        let explained = explainer.explain(&breakdown, Arc::clone(&self.messages));

        let baseline_side = baseline.side(Role::Baseline, false);
        let mut target_side = target.side(Role::Target, options.partial);
        target_side.label = platform.map(ToString::to_string);
        let aligned = true;
        let mut comparison =
            Comparison::new(baseline_side, target_side, &scores, aligned, |_| false);
        comparison.warnings.extend_from_slice(&baseline.warnings);
        comparison.warnings.extend_from_slice(&target.warnings);

        Compared {
            study: Study {
                comparison,
                pair,
                explained: Arc::new(explained),
                messages: Arc::clone(&self.messages),
                repository: None,
            },
            summaries: [&baseline.summary, &target.summary],
            total: scores.total(),
            tags: Arc::clone(tags),
            stored_target: &target.results,
            breakdown,
            scoring,
        }
    }
}

impl Compared<'_> {
    /// Finds the reasons for the gaps, the patterns in them, and what the rules exclude.
    pub fn analysis(&self, rules: &Rules, platform: Option<&Platform>) -> Analysis {
        let pair = &self.study.pair;
        let explained = &self.study.explained;
        let (mut analysis, patterns) = rayon::join(
            || {
                Analysis::new(
                    pair,
                    &self.breakdown,
                    explained,
                    rules,
                    &self.scoring,
                    platform,
                )
            },
            || patterns::find(&pair.clone().into(), explained, &self.tags),
        );

        analysis.patterns = patterns;
        if !self.study.comparison.target.complete {
            analysis.withhold_exclusions();
        }
        analysis
    }

    /// Describes one of this comparison's gaps as the API would.
    pub fn gap_entry(&self, gap: &ExplainedGap) -> GapEntry {
        GapEntry::without_history(gap, &self.study.explained, &self.study.pair.catalog)
    }
}
