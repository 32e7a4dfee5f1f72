//! Finds the twins whose names hold an absolute path, where the two sides' checkouts differ.

use itertools::Itertools;

use super::{Search, Unmatched};
use crate::parity::ledger::suspects::checkout::{Checkouts, file_of_first_path, first_path};
use crate::parity::{Catalog, RenamedId};

/// How many missed tests of a class are used to find its checkouts.
const SAMPLE_SIZE: usize = 16;
/// How many extras with the same file name each of them is compared with.
const MAX_CANDIDATES: usize = 64;

impl Search<'_> {
    /// Matches tests of one class that differ only in the folder of the checkout.
    pub(super) fn match_in_other_checkout(&mut self, unmatched: &Unmatched) {
        let names = self.names;
        let has_path = |name: &str| first_path(name).is_some();
        for class in self.classes_with_names(unmatched, has_path) {
            // A path that both sides have shows that their checkouts are the same.
            let shares_a_path = class
                .iter()
                .any(|row| row.baseline.is_present() && row.target.is_present());
            if shares_a_path {
                continue;
            }

            let (missed, extras): (Vec<_>, Vec<_>) = class
                .iter()
                .map(|row| row.test)
                .filter(|&test| self.is_free(test))
                .partition(|&test| self.is_on_baseline(test));
            let Some(checkouts) = find_checkouts(names, &missed, &extras) else {
                continue;
            };

            for test in missed {
                let name = checkouts.spell_for_target(names.name(test));
                if let Some(twin) = names.find(names.group_of(test), &name)
                    && self.is_free(twin)
                    && !self.is_on_baseline(twin)
                {
                    self.join(test, twin);
                }
            }
        }
    }
}

/// Returns the shortest folders that tell a missed test from an extra.
///
/// Longer ones reach into the checkout, where two folders hold different files.
fn find_checkouts<'a>(
    names: &'a Catalog<RenamedId>,
    missed: &[RenamedId],
    extras: &[RenamedId],
) -> Option<Checkouts<'a>> {
    let extras_by_file = extras
        .iter()
        .map(|&test| names.name(test))
        .into_group_map_by(|&name| file_of_first_path(name));

    let mut found = Vec::new();
    for &test in missed.iter().take(SAMPLE_SIZE) {
        let name = names.name(test);
        let candidates = extras_by_file.get(&file_of_first_path(name));
        for &extra in candidates.into_iter().flatten().take(MAX_CANDIDATES) {
            found.extend(Checkouts::of(extra, name));
        }
    }
    found
        .into_iter()
        .min_by_key(|checkouts| checkouts.on_baseline.len())
}
