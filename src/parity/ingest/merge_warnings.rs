//! The warnings about results that were merged, though they may be of different work.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::parity::display::{first_few, plural};
use crate::parity::{Catalog, Slot, StoredId, TestName};

/// How many pairs of sources get a warning that they disagree.
const MAX_DISAGREEMENTS: usize = 20;

/// The pairs of sources that disagree on some tests for no known reason.
#[derive(Clone, Debug, Default)]
pub struct Disagreements(BTreeMap<[u32; 2], Disagreement>);

#[derive(Clone, Debug)]
struct Disagreement {
    tests: u32,
    example: StoredId,
}

impl Disagreements {
    /// Counts one more test on which the two sources disagree.
    pub fn add(&mut self, mut sources: [u32; 2], test: StoredId) {
        sources.sort_unstable();
        if let Some(known) = self.0.get_mut(&sources) {
            known.tests += 1;
        } else if self.0.len() < MAX_DISAGREEMENTS {
            let first = Disagreement {
                tests: 1,
                example: test,
            };
            self.0.insert(sources, first);
        }
    }

    /// Returns a warning for each pair of sources.
    pub fn warnings(
        &self,
        catalog: &Catalog,
        name_of_source: impl Fn(usize) -> String,
    ) -> Vec<String> {
        let mut warnings = Vec::new();
        for (sources, disagreement) in &self.0 {
            let mut names = sources.map(|source| name_of_source(source as usize));
            names.sort();
            warnings.push(disagreement.warning(&names, catalog));
        }
        warnings
    }
}

impl Disagreement {
    fn warning(&self, [first, second]: &[String; 2], catalog: &Catalog) -> String {
        let second = if second == first { "another" } else { second };
        let tests = plural(self.tests, "test");
        let example = TestName::from(catalog.test(self.example));
        let how_to_separate = if example.suite.is_empty() {
            "If they are different programs, set suite=@file"
        } else {
            "If they are different work, give each its own config or suite"
        };
        format!(
            "{first} and {second} disagree on {tests}, such as {example}, and nothing shows a \
             retry; the worst result counts. {how_to_separate}. If one is a retry, give it the \
             same job and a higher attempt. Else choose with merge=worst or merge=best"
        )
    }
}

/// Returns a warning if several CI jobs gave results for the same slot and attempt.
///
/// PyTorch's `mem_leak_check` job differs from the real one only in its id.
pub fn twin_jobs_warning(slot: &Slot, job_ids: impl Iterator<Item = u64>) -> Option<String> {
    let job_ids = job_ids.sorted().dedup().collect_vec();
    if job_ids.len() < 2 {
        return None;
    }
    Some(format!(
        "more than one job gave {slot} in one attempt: {}. Their results were merged; leave out \
         any mem_leak_check job",
        first_few(job_ids, 5)
    ))
}
