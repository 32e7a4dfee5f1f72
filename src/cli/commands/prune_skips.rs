//! `onpar skips prune`.

use std::path::PathBuf;
use std::slice::from_ref;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use time::Date;

use crate::cli::client::{Multipart, with_query};
use crate::cli::files::{read_rules, read_skip_lists};
use crate::cli::offline::{Compared, LocalRuns, PairOptions};
use crate::cli::output::{warn, write_out};
use crate::cli::remote::Remote;
use crate::formats::skips::{self, SkipList, removal};
use crate::parity::Platform;
use crate::parity::display::{first_few, plural};
use crate::parity::ledger::annotations::Annotations;
use crate::parity::ledger::skip_lists::verdicts::{EntryVerdict, Judge, ListVerdicts};
use crate::report::rerun::Rerun;

/// Remove the entries whose tests pass on every platform that they cover, or no longer exist
///
/// It prints a diff, and changes the list only with --write.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  onpar skips prune rocm-skips.txt --project torch --platform 'rocm/*'
  onpar skips prune rocm-skips.txt --results cuda.xml unskipped.xml --write")]
pub struct Prune {
    /// A skip list, or a folder of its files
    #[arg(value_name = "FILE")]
    path: PathBuf,
    /// Change the files
    #[arg(long)]
    write: bool,
    /// A glob for the platforms that use the list; may be repeated. With --results, the target's platform
    #[arg(long)]
    platform: Vec<String>,
    /// Judge by these results instead of the project's latest runs; needs no server
    #[arg(long, num_args = 2, value_names = ["BASELINE", "TARGET"])]
    results: Vec<PathBuf>,
    /// A rules file, with --results
    #[arg(long, value_name = "FILE", requires = "results")]
    rules: Option<PathBuf>,
    /// The form in which to print the tests that were skipped [default: by their names]
    #[arg(long, value_name = "FORMAT")]
    rerun: Option<Rerun>,
    #[command(flatten)]
    options: PairOptions,
    #[command(flatten)]
    remote: Remote<()>,
}

impl Prune {
    pub fn run(self, today: Date) -> Result<()> {
        let files = read_skip_lists(from_ref(&self.path))?;
        let list = skips::read(&files)?;
        list.warnings.iter().for_each(warn);
        let verdicts: ListVerdicts = match self.results.is_empty() {
            true => {
                self.options.refuse_any()?;
                let path = with_query("/skip-list-check", [("platform", &self.platform)])?;
                serde_json::from_value(self.remote.call("POST", &path, Multipart::of(&files)?)?)?
            }
            false => self.judge_by_files(&list, today)?,
        };
        ensure!(
            verdicts.entries.len() == list.entries.len(),
            "the server reads this list differently; use its version of onpar"
        );
        let summary = self.summary(&list, &verdicts);
        let can_go = verdicts
            .entries
            .iter()
            .map(|verdict| verdict.can_go())
            .collect_vec();
        let (edited, by_hand) = removal::without(files.clone(), list, &can_go);
        let place = |name: &str| {
            if self.path.is_dir() {
                self.path.join(name)
            } else {
                self.path.clone()
            }
        };
        for ((name, before), (_, after)) in files
            .iter()
            .zip(&edited)
            .filter(|(before, after)| before != after)
        {
            let path = place(name);
            let (shown, texts) = (
                path.display().to_string(),
                [before, after].map(|bytes| String::from_utf8_lossy(bytes)),
            );
            let diff = similar::TextDiff::from_lines(&texts[0], &texts[1]);
            write_out(|out| diff.unified_diff().header(&shown, &shown).to_writer(out))?;
            if self.write {
                std::fs::write(&path, after).with_context(|| format!("cannot write {shown}"))?;
            }
        }
        eprint!("{summary}");
        if !by_hand.is_empty() {
            eprintln!(
                "Remove these by hand{}:",
                if files == edited {
                    ""
                } else {
                    "; the lines are those after the diff"
                }
            );
            by_hand.iter().for_each(|entry| {
                eprintln!(
                    "  {}:{}: {}",
                    place(&entry.file).display(),
                    entry.line,
                    entry.test
                )
            });
        }
        if files != edited && !self.write {
            eprintln!("Nothing was changed; --write applies the diff.");
        }
        Ok(())
    }

    fn judge_by_files(&self, list: &SkipList, today: Date) -> Result<ListVerdicts> {
        let platform: Option<Platform> =
            self.platform.first().map(|name| name.parse()).transpose()?;
        ensure!(
            self.platform.len() < 2,
            "--results holds one target, so give --platform once"
        );
        let rules = read_rules(self.rules.as_deref())?;
        let runs = LocalRuns::read(&self.results, &self.options, today)?;
        let Compared {
            study,
            stored_target,
            ..
        } = runs
            .compare(&rules, &Annotations::default(), platform.as_slice(), false)
            .remove(0);
        // A lost shard's tests would look as though they no longer exist.
        let faults = &study.comparison.baseline.incomplete_because;
        ensure!(
            faults.is_empty(),
            "the baseline is incomplete: {}",
            faults.join("; ")
        );
        let mut judge = Judge::new(&list.entries, &rules);
        judge.add(platform.as_ref(), &study.pair, stored_target, |_| false);
        Ok(judge.finish())
    }

    fn summary(&self, list: &SkipList, ListVerdicts { entries, untried }: &ListVerdicts) -> String {
        let lines = [
            (EntryVerdict::Passes, "can go: the tests pass"),
            (EntryVerdict::Gone, "can go: no such test runs any more"),
            (EntryVerdict::Needed, "must stay: a test fails or is flaky"),
            (
                EntryVerdict::Unknown,
                "must stay: there are no results for every platform, or the results may lack tests that exist",
            ),
            (
                EntryVerdict::Untried,
                "must stay: a skipped test has not been shown to pass",
            ),
        ];
        let line = |(verdict, text): (EntryVerdict, &str)| {
            let names = entries
                .iter()
                .positions(|own| *own == verdict)
                .map(|at| &list.entries[at].test)
                .collect_vec();
            (!names.is_empty()).then(|| {
                format!(
                    "{} {text} ({})\n",
                    plural(names.len(), "entry"),
                    first_few(&names, 3)
                )
            })
        };
        let summary: String = lines.into_iter().filter_map(line).collect();
        let Some(first) = untried.first() else {
            return summary;
        };
        let form = self.rerun.unwrap_or_else(|| Rerun::likely_for(first));
        let usage = form
            .usage()
            .map(|usage| format!(", save this as tests.txt and run `{usage}`"))
            .unwrap_or_default();
        format!(
            "{summary}To try those tests, turn the list off{usage}:\n{}",
            form.text(untried)
        )
    }
}
