//! `onpar compare`.

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::Serialize;
use time::OffsetDateTime;

use crate::cli::environment::platform_from_env;
use crate::cli::files::read_rules;
use crate::cli::offline::{self, CompareOptions, Compared, LocalRuns, PairOptions};
use crate::cli::offline_query::QueriedTargets;
use crate::cli::output::{
    FormatOrRerun, print, print_json, print_verbatim, warn, warn_each, write_out,
};
use crate::parity::compare::timing::Timing;
use crate::parity::ledger::annotations::Annotations;
use crate::parity::support::table::SupportSort;
use crate::parity::{ExplainedGap, Platform, Rules};
use crate::report::document::Document;
use crate::report::ledger::{Analysis, GapEntry};
use crate::report::support::{SupportMatrix, SupportRow};
use crate::report::{Comparison, csv, summary, text};

/// The most rows in each of the report's tables.
const MAX_ROWS_IN_TEXT: usize = 12;
const MAX_ROWS_IN_HTML: usize = 500;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// The text report, as Markdown
    Markdown,
    /// One self-contained file
    Html,
    /// Every test, with the columns of the ROCm status CSV
    Csv,
    /// Every suite, with the columns of the ROCm running-time CSV
    TimingCsv,
    /// Markdown for a CI summary, with several targets side by side
    Summary,
}

/// Compare two sets of result files; needs no server
#[derive(clap::Args)]
#[command(after_help = "Examples:
  onpar compare cuda.xml rocm.xml
  onpar compare report.xml report.xml --baseline-select numpy --target-select dask.array
  onpar compare cuda_xml/ rocm_xml/ --rules onpar.toml --platform rocm/mi350 --format csv \
  > status.csv
  onpar compare cuda.xml rocm.xml --by function --columns dtype --format markdown
  onpar compare cuda.xml rocm.xml --where status:failed --format pytest > tests.txt
  onpar compare h100/ mi300/ mi350/ --platform rocm/mi300 --platform rocm/mi350 \
  --format summary")]
pub struct Compare {
    /// The baseline's results: a file, folder or archive
    baseline: PathBuf,
    /// The target's results; a summary, --by and the rerun formats take several
    #[arg(required = true)]
    target: Vec<PathBuf>,
    /// A rules file
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// The target's platform, for rules and skip lists that name platforms; once for each target
    /// [env: ONPAR_PLATFORM]
    #[arg(long)]
    platform: Vec<Platform>,
    /// A skip list that explains gaps; may be repeated
    #[arg(long, value_name = "FILE")]
    skips: Vec<PathBuf>,
    /// The target ran only a chosen subset of the tests
    #[arg(long)]
    partial: bool,
    /// How to print the result; the last five rerun the gaps
    #[arg(long, default_value = "text")]
    format: FormatOrRerun<Format>,
    /// List every gap in the text, JSON and Markdown
    #[arg(long)]
    gaps: bool,
    /// List, rerun or count --by only the tests for which this query holds; the scores stay those
    /// of all tests
    #[arg(long, value_name = "QUERY", allow_hyphen_values = true)]
    r#where: Option<String>,
    /// Print the support matrix, with a row for each value of this key, such as function, dtype or
    /// a rule's own
    #[arg(long, value_name = "KEY")]
    by: Option<String>,
    /// A second key, whose values become the matrix's columns
    #[arg(long, value_name = "KEY", requires = "by")]
    columns: Option<String>,
    /// The order of the matrix's rows
    #[arg(long, default_value = "gaps", requires = "by")]
    sort: SupportSort,
    /// Add the ROCm scripts' Agree and Disagree to the summary; they leave out failures
    #[arg(long)]
    rocm_figures: bool,
    /// The baseline's name in a CSV's columns
    #[arg(long, value_name = "NAME", default_value = "baseline")]
    baseline_name: String,
    /// The target's name in a CSV's columns
    #[arg(long, value_name = "NAME", default_value = "target")]
    target_name: String,
    #[command(flatten)]
    options: PairOptions,
}

/// What `--format json` prints.
#[derive(Serialize)]
struct JsonReport<'a> {
    #[serde(flatten)]
    comparison: &'a Comparison,
    #[serde(flatten)]
    analysis: Analysis,
    timing: Timing,
    #[serde(skip_serializing_if = "Option::is_none")]
    gaps: Option<Vec<GapEntry>>,
    /// With `--by`: the matrix's rows, under the name of that key.
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<BTreeMap<&'a str, Vec<SupportRow>>>,
    /// With a second key: its values, in the order of each row's `columns`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    columns: Vec<Option<String>>,
}

/// What the report on one target says, in any format.
struct TargetReport<'a> {
    target: &'a Compared<'a>,
    analysis: Analysis,
    timing: Timing,
    /// The gaps for which the `--where` query holds.
    gaps: Vec<&'a ExplainedGap>,
}

impl Compare {
    pub fn run(mut self, now: OffsetDateTime) -> Result<()> {
        self.fill_in_defaults()?;
        self.check_flags()?;

        let rules = read_rules(self.rules.as_deref())?;
        let annotations = self.read_skip_lists(&rules, now)?;
        offline::warn_if_rules_need_platform(&rules, self.platform.first());

        // The runs are never dropped, since the end of the process frees their memory faster.
        let runs = LocalRuns::read(&self.baseline, &self.target, &self.options, now.date())?;
        let runs = ManuallyDrop::new(runs);

        let mut targets = runs.compare(&CompareOptions {
            rules: &rules,
            annotations: &annotations,
            platforms: &self.platform,
            partial: self.partial,
        });
        if self.shows_target_names() {
            self.label_targets_by_path(&mut targets);
        }
        self.print_result(targets, &rules)
    }

    fn has_several_targets(&self) -> bool {
        self.target.len() > 1
    }

    fn fill_in_defaults(&mut self) -> Result<()> {
        if self.platform.is_empty() && !self.has_several_targets() {
            self.platform.extend(platform_from_env()?);
        }
        // The summary is the Markdown for several targets.
        if self.has_several_targets() && self.format == FormatOrRerun::Format(Format::Markdown) {
            self.format = FormatOrRerun::Format(Format::Summary);
        }
        Ok(())
    }

    fn check_flags(&self) -> Result<()> {
        self.check_format()?;
        ensure!(
            self.platform.is_empty() || self.platform.len() == self.target.len(),
            "give --platform once for each target"
        );
        ensure!(
            self.baseline_name != self.target_name,
            "--baseline-name and --target-name must differ"
        );
        Ok(())
    }

    /// Refuses the flags that the format would ignore.
    fn check_format(&self) -> Result<()> {
        let is_matrix = self.by.is_some();
        let takes_matrix = !matches!(
            self.format,
            FormatOrRerun::Rerun(_) | FormatOrRerun::Format(Format::TimingCsv)
        );
        ensure!(
            takes_matrix || !is_matrix,
            "--by cannot be printed in this format"
        );

        let FormatOrRerun::Format(format) = self.format else {
            return Ok(());
        };

        let takes_several_targets = match format {
            Format::Summary => true,
            Format::Json => false,
            _ => is_matrix,
        };
        ensure!(
            takes_several_targets || !self.has_several_targets(),
            "several targets need --format summary"
        );

        let takes_query = match format {
            Format::Summary | Format::Csv | Format::TimingCsv => is_matrix,
            _ => true,
        };
        ensure!(
            takes_query || self.r#where.is_none(),
            "--where needs --by in this format, which counts every test"
        );
        Ok(())
    }

    fn read_skip_lists(&self, rules: &Rules, now: OffsetDateTime) -> Result<Annotations> {
        let mut lists = Vec::new();
        for path in &self.skips {
            lists.push(offline::read_skip_list(path, &self.platform, rules, now)?);
        }
        let notes = Vec::new();
        Ok(Annotations::new(notes, lists))
    }

    fn shows_target_names(&self) -> bool {
        self.has_several_targets()
            || self.by.is_some()
            || self.format == FormatOrRerun::Format(Format::Summary)
    }

    /// Names each target that has no platform after its path.
    fn label_targets_by_path(&self, targets: &mut [Compared<'_>]) {
        for (target, path) in targets.iter_mut().zip(&self.target) {
            let side = &mut target.study.comparison.target;
            if side.label.is_none() {
                side.label = Some(path.display().to_string());
            }
        }
    }

    fn print_result(&self, targets: Vec<Compared<'_>>, rules: &Rules) -> Result<()> {
        let queried = QueriedTargets::new(&targets, &self.platform, self.r#where.as_deref())?;
        let matrix = match &self.by {
            Some(key) => Some(queried.support_matrix(key, self.columns.as_deref(), self.sort)?),
            None => None,
        };

        let format = match self.format {
            FormatOrRerun::Format(format) => format,
            FormatOrRerun::Rerun(rerun) => {
                warn_if_incomplete(&targets);
                let list = rerun.list(&queried.tests_to_rerun());
                warn_each(list.warnings);
                return print_verbatim(&list.text);
            }
        };
        if matches!(format, Format::Csv | Format::TimingCsv) {
            warn_if_incomplete(&targets);
        }

        let first = &targets[0];
        let side_names = [self.baseline_name.clone(), self.target_name.clone()];
        match (format, &matrix) {
            (Format::Json, _) => {
                let report = self.target_report(first, &queried, rules);
                print_json(&self.to_json(report, matrix.as_ref()))
            }
            (Format::Csv, Some(matrix)) => write_out(|out| matrix.csv(out)),
            (_, Some(matrix)) => print_document(&matrix.document(), format),
            (Format::Csv, None) => write_out(|out| csv::statuses(&first.study, &side_names, out)),
            (Format::TimingCsv, None) => {
                write_out(|out| csv::timing(&first.study, &side_names, out))
            }
            (Format::Summary, None) => {
                let studies = targets.into_iter().map(|target| target.study).collect_vec();
                print(&summary::markdown(&studies, &[], self.rocm_figures))
            }
            (Format::Text | Format::Markdown | Format::Html, None) => {
                let report = self.target_report(first, &queried, rules);
                print_document(&self.to_document(&report, format), format)
            }
        }
    }

    fn target_report<'a>(
        &self,
        target: &'a Compared<'a>,
        queried: &QueriedTargets<'a>,
        rules: &Rules,
    ) -> TargetReport<'a> {
        let (analysis, timing) = rayon::join(
            || target.analysis(rules, self.platform.first()),
            || Timing::of(&target.study.pair, target.summaries),
        );
        TargetReport {
            target,
            analysis,
            timing,
            gaps: queried.gaps(target),
        }
    }

    fn lists_every_gap(&self) -> bool {
        self.gaps || self.r#where.is_some() || self.format == FormatOrRerun::Format(Format::Html)
    }

    fn to_json<'a>(
        &self,
        report: TargetReport<'a>,
        matrix: Option<&'a SupportMatrix>,
    ) -> JsonReport<'a> {
        let gaps = self.lists_every_gap().then(|| report.gap_entries());
        let mut json = JsonReport {
            comparison: &report.target.study.comparison,
            analysis: report.analysis,
            timing: report.timing,
            gaps,
            by: None,
            columns: Vec::new(),
        };

        if let Some(matrix) = matrix {
            let rows = matrix.table.rows.iter().map(|row| matrix.row(row));
            json.by = Some(BTreeMap::from([(matrix.by(), rows.collect())]));
            json.columns = matrix.columns();
        }
        json
    }

    fn to_document(&self, report: &TargetReport<'_>, format: Format) -> Document {
        let max_rows = match format {
            Format::Html => MAX_ROWS_IN_HTML,
            _ => MAX_ROWS_IN_TEXT,
        };
        let mut document = text::comparison(
            &report.target.study.comparison,
            &report.analysis,
            &report.timing,
            &report.failure_entries(),
            max_rows,
        );

        if self.lists_every_gap() {
            let heading = match &self.r#where {
                Some(query) => format!("Every gap with {query}"),
                None => "Every gap".to_owned(),
            };
            document.section(heading, text::gaps(report.gap_entries().iter()));
        }
        document
    }
}

impl TargetReport<'_> {
    fn gap_entries(&self) -> Vec<GapEntry> {
        self.gaps
            .iter()
            .map(|gap| self.target.gap_entry(gap))
            .collect()
    }

    fn failure_entries(&self) -> Vec<GapEntry> {
        self.gaps
            .iter()
            .filter(|gap| gap.status.is_failure())
            .map(|gap| self.target.gap_entry(gap))
            .collect()
    }
}

/// Warns of incomplete comparisons, for the formats that have no place to say so themselves.
fn warn_if_incomplete(targets: &[Compared<'_>]) {
    for target in targets {
        for reason in &target.study.comparison.incomplete_because {
            warn(format!("the comparison is incomplete: {reason}"));
        }
    }
}

fn print_document(document: &Document, format: Format) -> Result<()> {
    let text = match format {
        Format::Html => document.html(),
        Format::Markdown | Format::Summary => document.markdown(),
        _ => document.text(),
    };
    print(&text)
}
