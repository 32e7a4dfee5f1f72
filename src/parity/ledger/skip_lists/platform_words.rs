//! Maps a skip list's platform words, such as `amd_windows`, to a project's platforms.

use std::collections::BTreeSet;

use super::SkipEntry;
use crate::parity::{Platform, Rules};

const WINDOWS: &[&str] = &["windows", "win", "win32", "win64", "win10", "win11"];
const WSL: &[&str] = &["wsl", "wsl2"];
const MAC: &[&str] = &["mac", "macos", "darwin", "osx"];
/// TensorRT-LLM names a GPU, or its compute capability.
const GPUS: [(&str, &[&str]); 6] = [
    ("sm80", &["a100", "a30"]),
    ("sm86", &["a10", "a40"]),
    ("sm89", &["l4", "l20", "l40", "l40s"]),
    ("sm90", &["h20", "h100", "h200", "gh200"]),
    ("sm100", &["b200", "gb200"]),
    ("sm103", &["b300", "gb300"]),
];

impl SkipEntry {
    /// Where the platform is unknown, only an entry about every platform applies.
    pub fn applies_to(&self, platform: Option<&Platform>, rules: &Rules) -> bool {
        let is_named = |platform| {
            self.on
                .iter()
                .any(|word| names_platform(&word.to_lowercase(), platform, rules))
        };
        self.on.is_empty() || platform.is_some_and(is_named)
    }
}

/// The words that match none of the platforms and that no rule maps, sorted.
pub fn unmapped_words(entries: &[SkipEntry], platforms: &[Platform], rules: &Rules) -> Vec<String> {
    let words: BTreeSet<&String> = entries.iter().flat_map(|entry| &entry.on).collect();
    let is_mapped = |word: &str| {
        rules.skip_words.contains_key(word)
            || platforms
                .iter()
                .any(|platform| names_platform(word, platform, rules))
    };
    words
        .into_iter()
        .filter(|word| !is_mapped(&word.to_lowercase()))
        .cloned()
        .collect()
}

/// Each part of a word like `linux_gfx942` must hold, and rules can map the parts too.
pub(super) fn names_platform(word: &str, platform: &Platform, rules: &Rules) -> bool {
    let by_rule = |word: &str| {
        rules
            .skip_words
            .get(word)
            .map(|globs| globs.matches(platform.as_str()))
    };
    by_rule(word).unwrap_or_else(|| {
        // chipStar's `LLVM_MAJOR_VERSION_20` is `llvm20`.
        let short = word.replace("_major_version_", "");
        platform.as_str().split('/').any(|segment| segment == word)
            || short
                .split('_')
                .all(|part| by_rule(part).unwrap_or_else(|| holds_by_default(part, platform)))
    })
}

fn holds_by_default(part: &str, platform: &Platform) -> bool {
    // The pieces of `gfx942:xnack+` and `windows-asan` count as well as whole segments.
    let pieces = || {
        platform
            .as_str()
            .split('/')
            .flat_map(|segment| segment.split(['-', '_', ':', '+']).chain([segment]))
    };
    let has = |words: &[&str]| pieces().any(|piece| words.contains(&piece));
    let family = part
        .strip_prefix("gfx")
        .and_then(|number| number.find('x'))
        .map(|at| &part[.."gfx".len() + at]);
    match part {
        "" => false,
        "amd" | "rocm" | "hip" => matches!(platform.backend(), "amd" | "rocm" | "hip"),
        "nvidia" | "cuda" => matches!(platform.backend(), "nvidia" | "cuda"),
        "linux" => ![WINDOWS, WSL, MAC].into_iter().any(has),
        "windows" | "win" => has(WINDOWS),
        "wsl" => has(WSL),
        "mac" | "macos" => has(MAC),
        _ if GPUS
            .iter()
            .any(|(capability, gpus)| *capability == part && has(gpus)) =>
        {
            true
        }
        _ => family.map_or_else(
            || has(&[part]),
            |family| pieces().any(|piece| piece.starts_with(family)),
        ),
    }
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

    fn reached(words: &str, rules: &Rules) -> String {
        platforms()
            .iter()
            .map(|platform| {
                if entry(words).applies_to(Some(platform), rules) {
                    'x'
                } else {
                    '.'
                }
            })
            .collect()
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
