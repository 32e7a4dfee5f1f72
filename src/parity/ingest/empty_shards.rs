//! Finds the shards that were uploaded, but brought no tests of their own.
//!
//! A job that dies early may still upload an empty report, or a file that another shard left.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::summary::current_parts;
use crate::parity::{Results, Slot};

/// Returns the shards that hold no tests, or only a copy of another shard's results.
pub fn empty_shards(results: &Results) -> BTreeSet<Slot> {
    let mut empty = BTreeSet::new();
    let mut taken = BTreeSet::new();

    // Of two shards with the same results, the one that has nothing else keeps them.
    let shards = contents_by_shard(results)
        .into_iter()
        .sorted_by_key(|(_, contents)| contents.shared.len());
    for (slot, contents) in shards {
        let mut has_own_tests = contents.has_own_tests;
        for fingerprint in contents.shared {
            has_own_tests |= taken.insert((&slot.config, &slot.job, fingerprint));
        }
        if !has_own_tests {
            empty.insert(slot.clone());
        }
    }
    empty
}

/// What a shard's parts hold, in all attempts.
#[derive(Default)]
struct Contents {
    /// Some part has a test that no other part reports.
    has_own_tests: bool,
    /// The fingerprints of the parts whose tests are all reported elsewhere too.
    shared: BTreeSet<u64>,
}

fn contents_by_shard(results: &Results) -> BTreeMap<&Slot, Contents> {
    let mut by_shard = BTreeMap::<&Slot, Contents>::new();
    for part in current_parts(results.parts()) {
        // A shard with an unreadable file has a reason of its own to be incomplete.
        if part.key.slot.shard.is_some() && part.findings.broken.is_empty() {
            by_shard.entry(&part.key.slot).or_default();
        }
    }

    for (index, part) in results.parts().iter().enumerate() {
        let Some(contents) = by_shard.get_mut(&part.key.slot) else {
            continue;
        };
        let repeated = results.repeated_in_part(index);
        if repeated.tests < part.findings.tests {
            contents.has_own_tests = true;
        } else if repeated.tests > 0 {
            contents.shared.insert(repeated.fingerprint);
        }
    }
    by_shard
}
