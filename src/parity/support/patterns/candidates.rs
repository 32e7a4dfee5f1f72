//! Proposes queries that, judging by the samples, match many gaps and few passes.

use itertools::Itertools;

use super::MIN_GAPS;
use super::bits::Bits;
use super::sample::Sample;

/// So many of the commonest features that do not qualify alone are also tried in pairs.
const MAX_PAIRED_FEATURES: usize = 40;
/// This allows more passes than the exact count will, since a sample may overstate them.
const MAX_PASSES_PER_GAP: f64 = 0.5;
/// A pair's gaps must be as many as this number of sampled passes stands for.
const MIN_PAIR_SIZE_IN_SAMPLED_PASSES: f64 = 3.0;

/// A query, with the sampled gaps and passes that it matches.
pub struct Candidate {
    pub query: String,
    has_two_terms: bool,
    pub gaps: Bits,
    passes: Bits,
}

impl Candidate {
    /// Returns how many sampled gaps it matches beyond those that are covered already.
    pub fn new_gaps(&self, covered: Bits) -> u32 {
        self.gaps.difference(covered).count()
    }

    /// Scores the candidate by its new gaps. Two terms must cover a fifth more than one to tie.
    pub fn score(&self, covered: Bits) -> u32 {
        let points_per_gap = if self.has_two_terms { 5 } else { 6 };
        self.new_gaps(covered) * points_per_gap
    }

    fn both(first: &Self, second: &Self) -> Self {
        Self {
            query: format!("{} {}", first.query, second.query),
            has_two_terms: true,
            gaps: first.gaps.intersection(second.gaps),
            passes: first.passes.intersection(second.passes),
        }
    }

    /// Estimates how many of all the gaps it matches.
    fn estimated_gaps(&self, gaps: &Sample<'_>) -> f64 {
        f64::from(self.gaps.count()) * gaps.weight
    }

    /// Returns true if it probably matches mostly gaps.
    fn is_promising(&self, gaps: &Sample<'_>, passes: &Sample<'_>) -> bool {
        if (self.gaps.count() as usize) < MIN_GAPS {
            return false;
        }
        let estimated_passes = f64::from(self.passes.count()) * passes.weight;
        estimated_passes / self.estimated_gaps(gaps) <= MAX_PASSES_PER_GAP
    }
}

/// Returns the promising candidates, those with the fewest passes first.
pub fn propose(gaps: &Sample<'_>, passes: &Sample<'_>) -> Vec<Candidate> {
    let mut promising = Vec::new();
    let mut too_broad = Vec::new();
    for feature in gaps.common_features() {
        let candidate = Candidate {
            query: feature.term(),
            has_two_terms: false,
            gaps: gaps.tests_with(&feature),
            passes: passes.tests_with(&feature),
        };
        // What every test has says nothing, even if nearly all fail.
        let matched = candidate.gaps.count() + candidate.passes.count();
        if matched as usize == gaps.size() + passes.size() {
            continue;
        }
        if candidate.is_promising(gaps, passes) {
            promising.push(candidate);
        } else {
            too_broad.push(candidate);
        }
    }

    // With few passes in the sample, chance alone would make many small pairs look good.
    let min_pair_gaps = MIN_PAIR_SIZE_IN_SAMPLED_PASSES * passes.weight;
    too_broad.truncate(MAX_PAIRED_FEATURES);
    for (first, second) in too_broad.iter().tuple_combinations() {
        let pair = Candidate::both(first, second);
        if pair.is_promising(gaps, passes) && pair.estimated_gaps(gaps) >= min_pair_gaps {
            promising.push(pair);
        }
    }

    promising.sort_by_key(|candidate| candidate.passes.count());
    promising
}
