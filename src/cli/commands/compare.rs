//! `onpar compare`.

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use serde::Serialize;
use time::OffsetDateTime;

use crate::cli::files::read_rules;
use crate::cli::offline::{self, Compared, LocalRuns, PairOptions};
use crate::cli::offline_query::Queried;
use crate::cli::output::{OrRerun, print, print_json, warn, write_out};
use crate::parity::compare::timing::Timing;
use crate::parity::ledger::annotations::Annotations;
use crate::parity::support::table::SupportSort;
use crate::parity::{Platform, Rules};
use crate::report::document::Document;
use crate::report::ledger::{Analysis, GapEntry};
use crate::report::support::{SupportMatrix, SupportRow};
use crate::report::{Comparison, csv, summary, text};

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
  onpar compare cuda_xml/ rocm_xml/ --rules onpar.toml --platform rocm/mi350 --format csv > status.csv
  onpar compare cuda.xml rocm.xml --by function --columns dtype --format markdown
  onpar compare cuda.xml rocm.xml --where status:failed --format pytest > tests.txt
  onpar compare h100/ mi300/ mi350/ --platform rocm/mi300 --platform rocm/mi350 --format summary")]
pub struct Compare {
    /// The baseline's results: a file, folder or archive
    baseline: PathBuf,
    /// The target's results; a summary, --by and the rerun formats take several
    #[arg(required = true)]
    target: Vec<PathBuf>,
    /// A rules file
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// The target's platform, for rules and skip lists that name platforms; once for each target [env: ONPAR_PLATFORM]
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
    format: OrRerun<Format>,
    /// List every gap in the text, JSON and Markdown
    #[arg(long)]
    gaps: bool,
    /// List, rerun or count --by only the tests for which this query holds; the scores stay those of all tests
    #[arg(long, value_name = "QUERY", allow_hyphen_values = true)]
    r#where: Option<String>,
    /// Print the support matrix, with a row for each value of this key, such as function, dtype or a rule's own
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

#[derive(Serialize)]
struct JsonReport<'a> {
    #[serde(flatten)]
    comparison: &'a Comparison,
    #[serde(flatten)]
    analysis: Analysis,
    timing: Timing,
    #[serde(skip_serializing_if = "Option::is_none")]
    gaps: Option<Vec<GapEntry>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<BTreeMap<&'a str, Vec<SupportRow>>>,
    /// With a second key: its values, in the order of each row's `columns`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    columns: Vec<Option<String>>,
}

impl Compare {
    pub fn run(mut self, now: OffsetDateTime) -> Result<()> {
        if self.platform.is_empty() && self.target.len() == 1 {
            self.platform.extend(offline::platform_from_env()?);
        }
        let format = self.check_format()?;
        ensure!(
            [0, self.target.len()].contains(&self.platform.len()),
            "give --platform once for each target"
        );
        ensure!(
            self.baseline_name != self.target_name,
            "--baseline-name and --target-name must differ"
        );
        let rules = read_rules(self.rules.as_deref())?;
        let skip_lists = self
            .skips
            .iter()
            .map(|path| offline::skip_list(path, &self.platform, &rules, now));
        let annotations = Annotations::new(Vec::new(), skip_lists.collect::<Result<_>>()?);
        offline::warn_if_rules_need_platform(&rules, self.platform.first());
        let paths = [std::slice::from_ref(&self.baseline), &self.target].concat();
        // The process ends next, which frees the memory faster.
        let runs = ManuallyDrop::new(LocalRuns::read(&paths, &self.options, now.date())?);
        let mut compared = runs.compare(&rules, &annotations, &self.platform, self.partial);
        let names_paths =
            self.target.len() > 1 || format == OrRerun::Own(Format::Summary) || self.by.is_some();
        for (one, path) in compared
            .iter_mut()
            .zip(&self.target)
            .filter(|_| names_paths)
        {
            one.study
                .comparison
                .target
                .label
                .get_or_insert_with(|| path.display().to_string());
        }
        let queried = Queried::new(&compared, &self.platform, self.r#where.as_deref())?;
        let matrix = self
            .by
            .as_ref()
            .map(|by| queried.matrix(by, self.columns.as_deref(), self.sort))
            .transpose()?;
        if matches!(
            format,
            OrRerun::Rerun(_) | OrRerun::Own(Format::Csv | Format::TimingCsv)
        ) {
            let reasons = compared
                .iter()
                .flat_map(|one| &one.study.comparison.incomplete_because);
            reasons.for_each(|reason| warn(format!("the comparison is incomplete: {reason}")));
        }
        let names = [self.baseline_name.clone(), self.target_name.clone()];
        let format = match format {
            OrRerun::Rerun(form) => {
                return write_out(|out| out.write_all(form.text(&queried.tests()).as_bytes()));
            }
            OrRerun::Own(format) => format,
        };
        match (format, &matrix) {
            (Format::Csv, Some(matrix)) => write_out(|out| matrix.csv(out)),
            (Format::Csv, None) => write_out(|out| csv::statuses(&compared[0].study, &names, out)),
            (Format::TimingCsv, _) => write_out(|out| csv::timing(&compared[0].study, &names, out)),
            (Format::Summary, None) => print(&summary::markdown(
                &compared.into_iter().map(|one| one.study).collect_vec(),
                &[],
                self.rocm_figures,
            )),
            (Format::Json, _) | (_, None) => {
                self.report(format, &compared[0], &queried, matrix.as_ref(), &rules)
            }
            (_, Some(matrix)) => format.print(&matrix.document()),
        }
    }

    /// Refuses the flags that the format would ignore.
    fn check_format(&self) -> Result<OrRerun<Format>> {
        let (is_matrix, has_several) = (self.by.is_some(), self.target.len() > 1);
        let format = match self.format {
            OrRerun::Rerun(_) | OrRerun::Own(Format::TimingCsv) if is_matrix => {
                bail!("--by cannot be printed in this format")
            }
            OrRerun::Rerun(_) => return Ok(self.format),
            OrRerun::Own(Format::Markdown) if has_several => Format::Summary,
            OrRerun::Own(format) => format,
        };
        let takes_several = format == Format::Summary || is_matrix && format != Format::Json;
        ensure!(
            takes_several || !has_several,
            "several targets need --format summary"
        );
        let takes_query =
            is_matrix || !matches!(format, Format::Summary | Format::Csv | Format::TimingCsv);
        ensure!(
            takes_query || self.r#where.is_none(),
            "--where needs --by in this format, which counts every test"
        );
        Ok(OrRerun::Own(format))
    }

    fn report<'a>(
        &self,
        format: Format,
        compared: &'a Compared<'a>,
        queried: &Queried<'a>,
        matrix: Option<&SupportMatrix>,
        rules: &Rules,
    ) -> Result<()> {
        let study = &compared.study;
        let analyse = || compared.analysis(rules, self.platform.first());
        let (analysis, timing) =
            rayon::join(analyse, || Timing::of(&study.pair, compared.summaries));
        let chosen = queried.gaps(compared);
        let entries = |failures_only: bool| -> Vec<_> {
            let gaps = chosen
                .iter()
                .filter(|one| !failures_only || one.status.is_failure());
            gaps.map(|gap| compared.entry(gap)).collect()
        };
        let gaps =
            (self.gaps || self.r#where.is_some() || format == Format::Html).then(|| entries(false));
        if format == Format::Json {
            let by = matrix.map(|matrix| {
                [(
                    matrix.by(),
                    matrix
                        .table
                        .rows
                        .iter()
                        .map(|row| matrix.row(row))
                        .collect(),
                )]
                .into()
            });
            let columns = matrix.map(SupportMatrix::columns).unwrap_or_default();
            return print_json(&JsonReport {
                comparison: &study.comparison,
                analysis,
                timing,
                gaps,
                by,
                columns,
            });
        }
        let max_rows = if format == Format::Html { 500 } else { 12 };
        let mut document = text::comparison(
            &study.comparison,
            &analysis,
            &timing,
            &entries(true),
            max_rows,
        );
        let heading = self.r#where.as_ref().map_or("Every gap".into(), |query| {
            format!("Every gap with {query}")
        });
        document.section(heading, text::gaps(gaps.iter().flatten()));
        format.print(&document)
    }
}

impl Format {
    fn print(self, document: &Document) -> Result<()> {
        print(&match self {
            Self::Html => document.html(),
            Self::Markdown | Self::Summary => document.markdown(),
            _ => document.text(),
        })
    }
}
