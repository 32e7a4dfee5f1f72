//! Names that match nothing, and what was probably meant.
//!
//! A query is refused for an unknown key or platform. Whatever is stored for later, such as a
//! subscription or a goal, is accepted with the same text as a warning, since its platform or its
//! tests may be yet to come.

use itertools::Itertools;

use super::Value;
use crate::parity::Platform;
use crate::parity::display::first_few;

/// An unknown word is taken for a typing error if so few edits make it a known one.
const MAX_TYPO_DISTANCE: usize = 2;
/// How many known words are listed.
const MAX_LISTED_WORDS: usize = 30;
/// How many known words are compared with the given one. Those of similar length come first.
const MAX_COMPARED_WORDS: usize = 50_000;

/// A word that is not one of the known ones.
#[derive(Debug, thiserror::Error)]
#[error("there is no {what} `{given}`; {advice}")]
pub struct Unknown {
    what: String,
    given: String,
    advice: String,
}

impl Unknown {
    /// Suggests the nearest of the known words. `what` is their kind, such as `platform`.
    pub fn new(what: &str, given: &str, known: &[&str]) -> Self {
        let lower_case = given.to_lowercase();
        let nearest = known
            .iter()
            .k_smallest_by_key(MAX_COMPARED_WORDS, |word| word.len().abs_diff(given.len()))
            .map(|word| {
                (
                    strsim::osa_distance(&lower_case, &word.to_lowercase()),
                    word,
                )
            })
            .min();
        let advice = match nearest {
            Some((distance, word)) if distance <= MAX_TYPO_DISTANCE => {
                format!("did you mean `{word}`?")
            }
            Some((_, word)) => {
                let listed = first_few(known, MAX_LISTED_WORDS);
                format!("the nearest is `{word}`, of {listed}")
            }
            None => "there are none".into(),
        };
        Self {
            what: what.into(),
            given: given.into(),
            advice,
        }
    }

    /// Suggests the nearest of these platforms, or its backend if that is what was mistyped.
    pub fn platform(given: &str, platforms: &[Platform]) -> Self {
        let is_near = |backend: &&str| strsim::osa_distance(given, backend) <= MAX_TYPO_DISTANCE;
        let backends = platforms.iter().map(Platform::backend).filter(is_near);
        let names = platforms.iter().map(Platform::as_str);
        let known = names.chain(backends).unique().collect_vec();
        Self::new("platform", given, &known)
    }
}

/// Returns the platforms that a glob matches.
///
/// A backend stands for all its platforms, unless a platform has exactly that name.
pub fn platforms_matching(pattern: &str, platforms: &[Platform]) -> Vec<Platform> {
    // Only a pattern that is far longer than any platform's name fails to compile.
    let Ok(glob) = Value::glob(pattern) else {
        return Vec::new();
    };
    let is_exact_name = platforms
        .iter()
        .any(|platform| platform.as_str().eq_ignore_ascii_case(pattern));

    let mut found = Vec::new();
    for platform in platforms {
        let matches_backend = !is_exact_name && glob.matches(platform.backend());
        if matches_backend || glob.matches(platform.as_str()) {
            found.push(platform.clone());
        }
    }
    found
}
