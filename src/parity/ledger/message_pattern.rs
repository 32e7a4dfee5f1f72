//! What the messages of many tests have in common.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex, regex};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::boilerplate::without_boilerplate;
use crate::parity::Status;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema, strum::Display,
)]
#[serde(rename_all = "lowercase")]
// The ids of groups are made from these names, and links and releases hold those, so they must not change.
#[strum(serialize_all = "lowercase")]
pub enum Source {
    Triage,
    Rule,
    List,
    /// Something that befell the whole suite, such as a crash.
    Suite,
    Message,
}

impl Source {
    /// Whether a person gave the reason.
    pub fn explains(self) -> bool {
        matches!(self, Self::Triage | Self::Rule | Self::List)
    }
}

/// Matches the gaps whose status and message are like these. The text is kept unmasked, so masking may change later.
#[derive(Clone, Debug, PartialEq)]
pub struct MessagePattern {
    pub status: Status,
    pub source: Source,
    pub text: String,
    /// False in notes of the first release, which compare only the start of a message and must keep their gaps.
    pub is_whole: bool,
}

impl MessagePattern {
    /// The status and the masked text, which gaps that are alike share.
    pub fn masked(&self) -> (Status, String) {
        let text = match self.source {
            Source::Message if self.is_whole => pattern(&self.text),
            Source::Message => masked(&self.text)
                .chars()
                .take(FIRST_RELEASE_LETTERS)
                .collect(),
            _ => self.text.clone(),
        };
        (self.status, text)
    }
}

const FIRST_RELEASE_LETTERS: usize = 240;

/// Raise it whenever [`pattern`] changes its results, so that stored patterns are not used.
pub const PATTERN_VERSION: i16 = 1;

/// The message without boilerplate, measured values and repeated lines.
pub fn pattern(message: &str) -> String {
    // Where NumPy, PyTorch, pytest, TensorFlow and XLA start to list the values that differ, and PyTorch its inputs.
    let listing = regex!(
        r"(?x) Mismatched\ elements: | Mismatch(?::|\ count)\ [0-9] | \(mismatch\ [0-9] | \nMax\ absolute\ difference
        | \n\ ?(?:ACTUAL|x):\ (?:array|tensor)\( | \n\s*comparison\ failed | \nnot\ close\ where
        | \nCaused\ by\ (?:sample|reference)\ input | \nThe\ failure\ occurred\ for\ item"
    );
    let text = without_boilerplate(message);
    let head = listing
        .find(&text)
        .map(|found| &text[..found.start()])
        .filter(|head| head.trim().contains(' '));
    // Numbers that `masked` does not know become ones that it does, and a `nan` that is the cause stays.
    let text = regex!(r"(\d\.?)j\b|\b(?:NaN\b|Inf\b|nan\(ind\))")
        .replace_all(head.unwrap_or(&text), "${1}0");
    let text = regex!(r"\b(nan|inf) location").replace_all(&text, "${1}_location");
    let text = regex!(r"\d+-byte object <[0-9A-F -]+>").replace_all(&text, "0");
    let plainer = |line: String| {
        regex!(r"\B-(N)\b|\b(N)\.?,?(\))")
            .replace_all(&line, "${1}${2}${3}")
            .into_owned()
    };
    let text = text
        .lines()
        .map(masked)
        .map(plainer)
        .filter(|line| !line.is_empty())
        .unique()
        .join(" ");
    regex!(r"\[(?:[\[\]\s,.±+-]*\b(?:N|True|False)\b)+(?:[\s,.]*\])*")
        .replace_all(&text, "[N]")
        .into_owned()
}

/// Masks what differs from test to test. Stored notes depend on it, so new masks belong in [`pattern`].
///
/// Tickets, versions, and words like `gfx942` or `float16`, stay.
fn masked(message: &str) -> String {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(concat!(
            r"(?-u)(?<kept>https?://[!-~]+|\b[A-Z][A-Z0-9]+-\d+\b|\bb/\d+|#\d+\b",
            r"|(?i:\b(?:rocm|hip|cuda|cudnn|miopen|[nr]ccl|triton|python|numpy|scipy|torch|llvm|clang|gcc|driver|version)",
            r"[ <>=!-]*v?\d+(?:\.\d+)+\b))",
            r"|(?<path>(?:\b[A-Za-z]:)?[\w.~+/\\-]*\w\.(?:py|cc|cpp|cxx|cu|cuh|h|hpp|hip|c|rs|so|inc)\b(?::\d+|\(\d+\))*",
            r"|\B/[\w.+-]+(?:/[\w.+-]+)+(?::\d+)*|\b[A-Za-z]:\\[\w.+\\-]+)",
            r"|(?<address>\b0x[0-9a-fA-F]+\b|\b[0-9a-f]{8}-[0-9a-f-]{27}\b|\b[0-9a-f]{12,}\b)",
            r"|(?:\B[-+])?\b\d+(?:[.,]\d+)*\.?(?:[eE][-+]?\d+)?(?:[mun]?s|[KMG]i?B|f)?\b|\b(?:nan|-?inf)\b"
        )).expect("the pattern is valid")
    });
    static LISTS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"N(?:\.?, N\b)+").expect("the pattern is valid"));
    let mask = |found: &Captures<'_>| match (
        found.name("kept"),
        found.name("path"),
        found.name("address"),
    ) {
        (Some(kept), ..) => kept.as_str().to_owned(),
        (_, Some(_), _) => "<path>".into(),
        (.., Some(_)) => "<address>".into(),
        _ => "N".into(),
    };
    let words = message.split_whitespace().join(" ");
    LISTS
        .replace_all(&VARIABLE.replace_all(&words, mask), "N")
        .into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn measured_values_and_places_are_masked() {
        let first =
            "/ci/a/test_x.py:12: 17 of 4096 differ by 3.1e-05 at (3, 41), buffer 0x7f00aa in 20ms";
        let second =
            "C:\\w\\test_y.py:999: 2 of 16 differ by -0.5 at (1, 2, 3),\n buffer 0x1 in 1.5s";
        assert_eq!(
            pattern(first),
            "<path>: N of N differ by N at (N), buffer <address> in N"
        );
        assert_eq!(pattern(second), pattern(first));
    }

    #[test]
    fn tolerance_failures_that_differ_in_numbers_are_alike() {
        let numpy = "AssertionError: \nNot equal to tolerance rtol=0.001, atol=1e-07\n\nMismatched elements:";
        let torch = "AssertionError: Tensor-likes are not close!\n\nMismatched elements:";
        let near = |value| {
            format!(
                "a/b.cc:7\nThe difference between x and y is {value}, where\nx evaluates to {value},"
            )
        };
        let groups = [
            [
                format!(
                    "{numpy} 1 / 6 (16.7%)\nMismatch at index:\n [1]: -1 (ACTUAL), 2 (DESIRED)\n ACTUAL: array([1])"
                ),
                format!("{numpy} 9 / 60 (15%)\nFirst 5 mismatches are at indices:\n[+7 more lines; full report]"),
            ],
            [format!("{torch} 1 / 3 at index (0,)"), format!("{torch} 2 / 8 at index (1, 2)\nTo execute this test")],
            [near("0.5"), format!("{}\n{}", near("-nan"), near("1e-05"))],
            [
                "assert False\n +  where False = allclose(array([1., 2.]), tensor(-inf))".into(),
                "assert False\n +  where False = allclose(array([[1.5+2.5j, nan],\n  ...,\n [-3., 4. ]]), tensor(1.))"
                    .into(),
            ],
            [
                "assert [1.0] == approx([2.0 ± 2.0e-06])\n  \n  comparison failed. Mismatched elements: 1 / 1".into(),
                "assert [1, 3] == approx([2 ± 1e-3, 4 ± 1e-3])\n  \n  comparison failed".into(),
            ],
        ];
        groups
            .iter()
            .for_each(|[a, b]| assert_eq!(pattern(a), pattern(b)));
        assert!(
            groups
                .iter()
                .map(|[message, _]| pattern(message))
                .all_unique()
        );
        let other = |what| {
            pattern(&format!(
                "Not equal to tolerance\n\n{what} mismatch:\n ACTUAL: array([1])"
            ))
        };
        assert_ne!(other("inf location"), other("nan location"));
    }

    #[test]
    fn a_cause_after_a_long_start_counts_except_in_old_notes() {
        let masked = |cause, is_whole| {
            let text = format!("{}no kernel for {cause}", "Something long. ".repeat(20));
            MessagePattern {
                status: Status::Failed,
                source: Source::Message,
                text,
                is_whole,
            }
            .masked()
        };
        assert_ne!(masked("Cast", true), masked("Relu", true));
        assert_eq!(masked("Cast", false), masked("Relu", false));
    }

    #[test]
    fn tickets_versions_and_architectures_stay_apart() {
        let message = "float16 and/or fp8 drift on gfx942, SWDEV-441604 b/505078018 https://example.com/issues/4821";
        assert_eq!(pattern(message), message);
        assert_eq!(
            pattern("ROCm 6.1 bug: off by 6.1; needs CUDA >= 12.4"),
            "ROCm 6.1 bug: off by N; needs CUDA >= 12.4"
        );
    }
}
