//! Files of different formats that describe one run, such as a log and its XML.
//!
//! Each format leaves some facts out, and then shows a pass: CTest's XML cuts off the output in
//! which a test says that it skips. So a pass in one file never lifts another result in the other.

use foldhash::HashSet;

use crate::formats::Format;
use crate::parity::Merge;
use crate::parity::ingest::merging::{Report, Source};

/// How many of a test's reports are compared with all its others, so that the work stays linear.
const MAX_REPORTS_CHECKED: usize = 16;

/// The files of one part. A report's `source` is an index in both lists.
pub struct Files<'a> {
    pub formats: &'a [Format],
    pub sources: &'a [Source],
}

impl Files<'_> {
    /// Replaces each pass with what another file of the same run says, where that is no pass.
    ///
    /// `repeats` has the reports of the tests that several files have, sorted by test.
    pub fn correct_false_passes(&self, repeats: &mut [Report]) {
        let mut corrections = Vec::new();
        let mut sharing_passes = None;
        let mut first_index = 0;
        for reports in repeats.chunk_by(|left, right| left.test == right.test) {
            let others = reports.iter().filter(|report| !report.outcome.passed());
            for other in others.take(MAX_REPORTS_CHECKED) {
                for (offset, pass) in reports.iter().enumerate() {
                    if !self.may_be_false_pass(pass, other) {
                        continue;
                    }
                    let sharing_passes =
                        sharing_passes.get_or_insert_with(|| pairs_sharing_a_pass(repeats));
                    if self.are_one_run(pass.source, other.source, sharing_passes) {
                        corrections.push((first_index + offset, other.outcome));
                    }
                }
            }
            first_index += reports.len();
        }

        for (index, outcome) in corrections {
            repeats[index].outcome = repeats[index].outcome.worst(outcome);
        }
    }

    /// Returns true if `pass` is a pass that nothing explains, should both be from one run.
    fn may_be_false_pass(&self, pass: &Report, other: &Report) -> bool {
        if !pass.outcome.passed() || pass.outcome.stand_in || other.outcome.stand_in {
            return false;
        }
        let [pass_file, other_file] = [pass.source as usize, other.source as usize];
        let source = &self.sources[pass_file];
        let other_source = &self.sources[other_file];
        // PyTorch's log names only some tests, and its runner writes a report for each try.
        if self.formats[pass_file] == self.formats[other_file]
            || source.is_pytorch
            || other_source.is_pytorch
            || source.shard != other_source.shard
        {
            return false;
        }
        let may_be_a_retry = pass.outcome.is_flaky() || source.merge == Some(Merge::Best);
        !(other.outcome.status.is_failure() && may_be_a_retry)
    }

    /// A shard passes other tests than its siblings, and a rerun other tests than its first run.
    fn are_one_run(&self, file: u32, other: u32, sharing_passes: &HashSet<(u32, u32)>) -> bool {
        let is_same_size = self.sources[file as usize].tests == self.sources[other as usize].tests;
        is_same_size || sharing_passes.contains(&(file.min(other), file.max(other)))
    }
}

/// Returns the pairs of files that both pass some test. The lower index comes first.
fn pairs_sharing_a_pass(repeats: &[Report]) -> HashSet<(u32, u32)> {
    let mut pairs = HashSet::default();
    for reports in repeats.chunk_by(|left, right| left.test == right.test) {
        let passes = reports.iter().filter(|report| report.outcome.passed());
        for (index, first) in passes.clone().take(MAX_REPORTS_CHECKED).enumerate() {
            for second in passes.clone().skip(index + 1) {
                pairs.insert((first.source, second.source));
            }
        }
    }
    pairs
}
