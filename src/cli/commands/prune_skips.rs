//! `onpar skips prune`.

use std::path::{Path, PathBuf};
use std::slice::from_ref;

use anyhow::{Context, Result, ensure};
use foldhash::HashSet;
use itertools::Itertools;
use time::Date;
use ureq::http::Method;

use crate::cli::client::{Multipart, with_query};
use crate::cli::files::{cannot_write, read_rules, read_skip_lists};
use crate::cli::offline::{LocalRuns, PairOptions};
use crate::cli::output::{warn_each, write_out};
use crate::cli::remote::Remote;
use crate::formats::skips::{self, SkipList, removal};
use crate::parity::Platform;
use crate::parity::TestName;
use crate::parity::display::{first_few, plural};
use crate::parity::ledger::skip_lists::SkipIndex;
use crate::parity::ledger::skip_lists::verdicts::{EntryVerdict, Judge, ListVerdicts};
use crate::report::rerun::Rerun;

/// The summary has a line for each verdict, in this order.
const VERDICT_TEXTS: [(EntryVerdict, &str); 5] = [
    (EntryVerdict::Passes, "can go: the tests pass"),
    (
        EntryVerdict::Gone,
        "can go: the baseline once reported the tests, and no longer does",
    ),
    (EntryVerdict::Needed, "must stay: a test fails or is flaky"),
    (
        EntryVerdict::Unknown,
        "must stay: a platform has no results for the tests, which the list itself may hide",
    ),
    (
        EntryVerdict::Untried,
        "must stay: a skipped test has not been shown to pass",
    ),
];
const EXAMPLES_PER_VERDICT: usize = 3;

/// Remove the entries whose tests pass on every platform that they cover, or were deleted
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
    /// A glob for the platforms that use the list; may be repeated. With --results, the target's
    /// platform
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
        warn_each(&list.warnings);

        let verdicts = if self.results.is_empty() {
            self.judge_on_server(&files)?
        } else {
            self.judge_by_files(&list, today)?
        };
        ensure!(
            verdicts.entries.len() == list.entries.len(),
            "the server reads this list differently; use its version of onpar"
        );
        let summary = verdicts_text(&list, &verdicts) + &self.rerun_advice(&verdicts.untried);

        let can_go = verdicts
            .entries
            .iter()
            .map(|verdict| verdict.can_go())
            .collect_vec();
        let (edited_files, to_remove_by_hand) =
            removal::remove_entries(files.clone(), list, &can_go);
        let has_edits = files != edited_files;
        for ((name, before), (_, after)) in files.iter().zip(&edited_files) {
            if before != after {
                self.apply_edit(&self.path_of(name), before, after)?;
            }
        }

        eprint!("{summary}");
        if !to_remove_by_hand.is_empty() {
            if has_edits {
                eprintln!("Remove these by hand; the lines are those after the diff:");
            } else {
                eprintln!("Remove these by hand:");
            }
            for entry in &to_remove_by_hand {
                let path = self.path_of(&entry.file);
                eprintln!("  {}:{}: {}", path.display(), entry.line, entry.test);
            }
        }
        if has_edits && !self.write {
            eprintln!("Nothing was changed; --write applies the diff.");
        }
        Ok(())
    }

    /// Has the server judge the entries by the project's latest runs.
    fn judge_on_server(&self, files: &[(String, Vec<u8>)]) -> Result<ListVerdicts> {
        self.options.ensure_unused()?;
        let path = with_query("/skip-list-check", [("platform", &self.platform)])?;
        let answer = self
            .remote
            .call(Method::POST, &path, &Multipart::from_files(files)?)?;
        Ok(answer.value)
    }

    /// Judges the entries by the files of `--results`.
    fn judge_by_files(&self, list: &SkipList, today: Date) -> Result<ListVerdicts> {
        let platform: Option<Platform> = match self.platform.first() {
            Some(name) => Some(name.parse()?),
            None => None,
        };
        ensure!(
            self.platform.len() <= 1,
            "--results holds one target, so give --platform once"
        );

        let rules = read_rules(self.rules.as_deref())?;
        let runs = LocalRuns::read_pair(&self.results, &self.options, today)?;
        let target = runs.compare_pair(&rules, platform.as_ref());

        // A lost shard may hold tests of an entry that the target has not tried.
        let missing = &target.study.comparison.baseline.incomplete_because;
        ensure!(
            missing.is_empty(),
            "the baseline is incomplete: {}",
            missing.join("; ")
        );

        // One run shows no history, so no test is known to be flaky or deleted.
        let is_flaky = |_| false;
        let deleted = HashSet::default();
        let index = SkipIndex::new(&list.entries);
        let pairs = [&target.study.pair];
        let mut judge = Judge::new(&list.entries, &index, &rules, &pairs, &deleted);
        judge.add(
            platform.as_ref(),
            &target.study.pair,
            target.stored_target,
            is_flaky,
        );
        Ok(judge.finish())
    }

    /// Returns the path of one of the list's files.
    fn path_of(&self, file_name: &str) -> PathBuf {
        if self.path.is_dir() {
            self.path.join(file_name)
        } else {
            self.path.clone()
        }
    }

    /// Prints the diff of one file, and with `--write` changes the file.
    fn apply_edit(&self, path: &Path, before: &[u8], after: &[u8]) -> Result<()> {
        let name = path.display().to_string();
        let old_text = String::from_utf8_lossy(before);
        let new_text = String::from_utf8_lossy(after);
        let diff = similar::TextDiff::from_lines(&old_text, &new_text);
        write_out(|out| diff.unified_diff().header(&name, &name).to_writer(out))?;

        if self.write {
            std::fs::write(path, after).with_context(cannot_write(path))?;
        }
        Ok(())
    }

    /// Says how to run the tests that the list kept from running, if there are any.
    fn rerun_advice(&self, untried: &[TestName]) -> String {
        let Some(first) = untried.first() else {
            return String::new();
        };
        let rerun = self.rerun.unwrap_or_else(|| Rerun::likely_for(first));

        let mut advice = "To try those tests, turn the list off".to_owned();
        if let Some(command) = rerun.usage() {
            advice += &format!(", save this as tests.txt and run `{command}`");
        }
        format!("{advice}:\n{}", rerun.text(untried))
    }
}

/// Returns a line for each verdict that some entry has, with a count and a few examples.
fn verdicts_text(list: &SkipList, verdicts: &ListVerdicts) -> String {
    let mut text = String::new();
    for (verdict, description) in VERDICT_TEXTS {
        let mut tests = Vec::new();
        for (entry, entry_verdict) in list.entries.iter().zip(&verdicts.entries) {
            if *entry_verdict == verdict {
                tests.push(&entry.test);
            }
        }

        if !tests.is_empty() {
            let count = plural(tests.len(), "entry");
            let examples = first_few(&tests, EXAMPLES_PER_VERDICT);
            text += &format!("{count} {description} ({examples})\n");
        }
    }
    text
}
