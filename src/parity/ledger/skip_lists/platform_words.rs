//! Maps a skip list's platform words, such as `amd_windows`, to a project's platforms.

use std::collections::BTreeSet;

use super::SkipEntry;
use crate::parity::{Platform, Rules};

const WINDOWS: &[&str] = &["windows", "win", "win32", "win64", "win10", "win11"];
const WSL: &[&str] = &["wsl", "wsl2"];
const MAC: &[&str] = &["mac", "macos", "darwin", "osx"];
/// The GPUs of each compute capability. TensorRT-LLM names either one.
const GPUS: [(&str, &[&str]); 6] = [
    ("sm80", &["a100", "a30"]),
    ("sm86", &["a10", "a40"]),
    ("sm89", &["l4", "l20", "l40", "l40s"]),
    ("sm90", &["h20", "h100", "h200", "gh200"]),
    ("sm100", &["b200", "gb200"]),
    ("sm103", &["b300", "gb300"]),
];

impl SkipEntry {
    /// Returns true if the entry applies to the platform.
    ///
    /// Where the platform is unknown, only an entry about every platform applies.
    pub fn applies_to(&self, platform: Option<&Platform>, rules: &Rules) -> bool {
        if self.on.is_empty() {
            return true;
        }
        let Some(platform) = platform else {
            return false;
        };
        self.on
            .iter()
            .any(|word| names_platform(&word.to_lowercase(), platform, rules))
    }
}

/// Returns the words that match none of the platforms and that no rule maps, sorted.
pub fn unmapped_words(entries: &[SkipEntry], platforms: &[Platform], rules: &Rules) -> Vec<String> {
    let words: BTreeSet<&String> = entries.iter().flat_map(|entry| &entry.on).collect();
    words
        .into_iter()
        .filter(|word| !is_mapped(&word.to_lowercase(), platforms, rules))
        .cloned()
        .collect()
}

fn is_mapped(word: &str, platforms: &[Platform], rules: &Rules) -> bool {
    rules.skip_words.contains_key(word)
        || platforms
            .iter()
            .any(|platform| names_platform(word, platform, rules))
}

/// Returns true if a word, in lower case, stands for the platform.
///
/// A rule under `[skip_words]` decides if there is one. Otherwise each part of a word like
/// `linux_gfx942` must hold, and rules can map those parts too.
pub(super) fn names_platform(word: &str, platform: &Platform, rules: &Rules) -> bool {
    if let Some(globs) = rules.skip_words.get(word) {
        return globs.matches(platform.as_str());
    }
    if platform.as_str().split('/').any(|segment| segment == word) {
        return true;
    }

    // chipStar's `LLVM_MAJOR_VERSION_20` is `llvm20`.
    let word = word.replace("_major_version_", "");
    word.split('_')
        .all(|part| match rules.skip_words.get(part) {
            Some(globs) => globs.matches(platform.as_str()),
            None => holds_by_default(part, platform),
        })
}

/// Returns true if one part of a word, which no rule maps, describes the platform.
fn holds_by_default(part: &str, platform: &Platform) -> bool {
    match part {
        "" => false,
        "amd" | "rocm" | "hip" => matches!(platform.backend(), "amd" | "rocm" | "hip"),
        "nvidia" | "cuda" => matches!(platform.backend(), "nvidia" | "cuda"),
        "linux" => {
            let other_systems = [WINDOWS, WSL, MAC];
            !other_systems.iter().any(|words| has_piece(platform, words))
        }
        "windows" | "win" => has_piece(platform, WINDOWS),
        "wsl" => has_piece(platform, WSL),
        "mac" | "macos" => has_piece(platform, MAC),
        _ => match gfx_family(part) {
            Some(family) => pieces(platform).any(|piece| piece.starts_with(family)),
            None => has_piece(platform, &[part]) || has_gpu_of_capability(platform, part),
        },
    }
}

/// Returns the segments of a platform's name, and the pieces of ones like `gfx942:xnack+`.
fn pieces(platform: &Platform) -> impl Iterator<Item = &str> {
    let segments = platform.as_str().split('/');
    segments.flat_map(|segment| segment.split(['-', '_', ':', '+']).chain([segment]))
}

fn has_piece(platform: &Platform, words: &[&str]) -> bool {
    pieces(platform).any(|piece| words.contains(&piece))
}

fn has_gpu_of_capability(platform: &Platform, wanted: &str) -> bool {
    GPUS.iter()
        .any(|(capability, gpus)| *capability == wanted && has_piece(platform, gpus))
}

/// Returns the `gfx110` of `gfx110x`, or None if the word is not a family of AMD GPUs.
fn gfx_family(word: &str) -> Option<&str> {
    let number = word.strip_prefix("gfx")?;
    let digits = number.find('x')?;
    Some(&word[.."gfx".len() + digits])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parity::ledger::skip_lists::Listing;

    fn platforms() -> [Platform; 4] {
        [
            "cuda/h100",
            "rocm/gfx942/asan",
            "rocm/gfx1101/windows",
            "hip/gfx1151/wsl",
        ]
        .map(|name| name.parse().unwrap())
    }

    fn entry(words: &str) -> SkipEntry {
        let on = words.split_whitespace().map(str::to_owned).collect();
        SkipEntry {
            listing: Listing {
                on,
                ..Listing::default()
            },
            ..SkipEntry::default()
        }
    }

    /// Returns an `x` for each of the platforms that the words reach, and a dot for the others.
    fn reached(words: &str, rules: &Rules) -> String {
        let entry = entry(words);
        let mut marks = String::new();
        for platform in platforms() {
            let applies = entry.applies_to(Some(&platform), rules);
            marks.push(if applies { 'x' } else { '.' });
        }
        marks
    }

    #[test]
    fn words_have_defaults_and_their_parts_combine() {
        for (words, want) in [
            ("", "xxxx"),
            ("ROCm", ".xxx"),
            ("linux", "xx.."),
            ("nvidia_linux win", "x.x."),
            ("amd_windows", "..x."),
            ("amd_wsl asan", ".x.x"),
            ("linux_gfx942", ".x.."),
            ("sm90", "x..."),
            ("gfx110X_windows", "..x."),
            ("skipIfRocm not_rocm gfx94 _ mac gfx110X_linux", "...."),
        ] {
            assert_eq!(reached(words, &Rules::default()), want, "{words}");
        }
    }

    #[test]
    fn a_rule_wins_and_is_never_reported() {
        let rules =
            Rules::parse("[skip_words]\namd_windows = 'hip/*'\nsm90 = 'cuda/h100'\nmac = 'mps/*'")
                .unwrap();
        assert_eq!(
            [
                reached("AMD_Windows", &rules),
                reached("linux_sm90", &rules)
            ],
            ["...x", "x..."]
        );
        let entries = [entry("mac slow asan"), entry("slow nvidia_windows")];
        assert_eq!(
            unmapped_words(&entries, &platforms(), &rules),
            ["nvidia_windows", "slow"]
        );
    }
}
