//! Reduces a failure's message to a pattern, so that tests that fail alike can be grouped.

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
// Group ids are hashed from these names. Links and releases hold those ids, so the names must
// not change.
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
    /// Returns true if a person gave the reason.
    pub fn explains(self) -> bool {
        matches!(self, Self::Triage | Self::Rule | Self::List)
    }
}

/// Matches the gaps whose status and message are like these.
///
/// The text is kept unmasked, so that a later release can mask it differently.
#[derive(Clone, Debug, PartialEq)]
pub struct MessagePattern {
    pub status: Status,
    pub source: Source,
    pub text: String,
    /// False in notes of the first release, which compare only the start of a message.
    /// They must keep covering the same gaps.
    pub is_whole: bool,
}

impl MessagePattern {
    /// Returns the status and the masked text. Gaps that are alike have the same two.
    pub fn masked(&self) -> (Status, String) {
        (self.status, self.masked_text())
    }

    /// Returns the text without the parts that differ from test to test.
    pub fn masked_text(&self) -> String {
        match self.source {
            Source::Message if self.is_whole => pattern(&self.text),
            Source::Message => {
                let masked = mask_variable_parts(&self.text);
                masked.chars().take(FIRST_RELEASE_CHARS).collect()
            }
            _ => self.text.clone(),
        }
    }
}

/// How many characters of a masked message the first release compared.
const FIRST_RELEASE_CHARS: usize = 240;

/// Raise this whenever [`pattern`] changes its results, so that stored patterns are not used.
pub const PATTERN_VERSION: i16 = 1;

/// Returns the message without boilerplate, measured values and repeated lines.
pub fn pattern(message: &str) -> String {
    let text = without_boilerplate(message);
    let text = before_value_listing(&text);
    let text = normalize_special_numbers(text);
    let text = text
        .lines()
        .map(mask_line)
        .filter(|line| !line.is_empty())
        .unique()
        .join(" ");
    collapse_arrays(&text)
}

/// Cuts a message where it starts to list the values that differ, or the test's inputs.
///
/// The phrases are those of NumPy, PyTorch, pytest, TensorFlow and XLA.
fn before_value_listing(text: &str) -> &str {
    let listing_start = regex!(
        r"(?x) Mismatched\ elements:
        | Mismatch(?::|\ count)\ [0-9]
        | \(mismatch\ [0-9]
        | \nMax\ absolute\ difference
        | \n\ ?(?:ACTUAL|x):\ (?:array|tensor)\(
        | \n\s*comparison\ failed
        | \nnot\ close\ where
        | \nCaused\ by\ (?:sample|reference)\ input
        | \nThe\ failure\ occurred\ for\ item"
    );
    let Some(listing) = listing_start.find(text) else {
        return text;
    };

    // A single word, such as "AssertionError:", is too little to group by.
    let head = &text[..listing.start()];
    if head.trim().contains(' ') {
        head
    } else {
        text
    }
}

/// Rewrites the numbers that [`mask_variable_parts`] does not know as ones that it does.
fn normalize_special_numbers(text: &str) -> String {
    let imaginary_or_not_finite = regex!(r"(\d\.?)j\b|\b(?:NaN\b|Inf\b|nan\(ind\))");
    let text = imaginary_or_not_finite.replace_all(text, "${1}0");

    // In "nan location mismatch" the `nan` is the cause, so it must not be masked as a number.
    let text = regex!(r"\b(nan|inf) location").replace_all(&text, "${1}_location");

    let googletest_byte_dump = regex!(r"\d+-byte object <[0-9A-F -]+>");
    googletest_byte_dump.replace_all(&text, "0").into_owned()
}

/// Masks one line, and drops what is left around its numbers: `-N` is `N`, and `(N,)` is `(N)`.
fn mask_line(line: &str) -> String {
    let masked = mask_variable_parts(line);
    let sign_or_trailing_mark = regex!(r"\B-(N)\b|\b(N)\.?,?(\))");
    sign_or_trailing_mark
        .replace_all(&masked, "${1}${2}${3}")
        .into_owned()
}

/// Replaces each array of masked numbers or booleans with `[N]`, whatever its shape.
fn collapse_arrays(text: &str) -> String {
    let array = regex!(r"\[(?:[\[\]\s,.±+-]*\b(?:N|True|False)\b)+(?:[\s,.]*\])*");
    array.replace_all(text, "[N]").into_owned()
}

/// Matches paths, addresses and numbers. The group `kept` matches text that must stay although it
/// holds those.
static VARIABLE_PART: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = concat!(
        r"(?-u)",
        // Links and tickets.
        r"(?<kept>https?://[!-~]+|\b[A-Z][A-Z0-9]+-\d+\b|\bb/\d+|#\d+\b",
        // A product's name with its version.
        r"|(?i:\b(?:rocm|hip|cuda|cudnn|miopen|[nr]ccl|triton|python|numpy|scipy|torch",
        r"|llvm|clang|gcc|driver|version)[ <>=!-]*v?\d+(?:\.\d+)+\b))",
        // A source file with its line, an absolute Unix path, or an absolute Windows path.
        r"|(?<path>(?:\b[A-Za-z]:)?[\w.~+/\\-]*\w\.(?:py|cc|cpp|cxx|cu|cuh|h|hpp|hip|c|rs|so|inc)",
        r"\b(?::\d+|\(\d+\))*",
        r"|\B/[\w.+-]+(?:/[\w.+-]+)+(?::\d+)*",
        r"|\b[A-Za-z]:\\[\w.+\\-]+)",
        // A pointer, a UUID or a hash.
        r"|(?<address>\b0x[0-9a-fA-F]+\b|\b[0-9a-f]{8}-[0-9a-f-]{27}\b|\b[0-9a-f]{12,}\b)",
        // A number, with its sign, exponent and unit.
        r"|(?:\B[-+])?\b\d+(?:[.,]\d+)*\.?(?:[eE][-+]?\d+)?(?:[mun]?s|[KMG]i?B|f)?\b",
        r"|\b(?:nan|-?inf)\b"
    );
    Regex::new(pattern).expect("the pattern is valid")
});

/// Masks the paths, addresses and numbers that differ from test to test.
///
/// Tickets, versions, and words like `gfx942` or `float16` stay. Stored notes depend on this
/// function's results, so new masks belong in [`pattern`].
fn mask_variable_parts(message: &str) -> String {
    let one_line = message.split_whitespace().join(" ");
    let masked = VARIABLE_PART.replace_all(&one_line, mask_for);
    let number_list = regex!(r"N(?:\.?, N\b)+");
    number_list.replace_all(&masked, "N").into_owned()
}

/// Returns the text that replaces a match of [`VARIABLE_PART`].
fn mask_for(found: &Captures<'_>) -> String {
    if let Some(kept) = found.name("kept") {
        kept.as_str().to_owned()
    } else if found.name("path").is_some() {
        "<path>".to_owned()
    } else if found.name("address").is_some() {
        "<address>".to_owned()
    } else {
        "N".to_owned()
    }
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
        let numpy = "AssertionError: \nNot equal to tolerance rtol=0.001, atol=1e-07\n\n\
                     Mismatched elements:";
        let torch = "AssertionError: Tensor-likes are not close!\n\nMismatched elements:";
        let alike = [
            [
                format!(
                    "{numpy} 1 / 6 (16.7%)\nMismatch at index:\n \
                     [1]: -1 (ACTUAL), 2 (DESIRED)\n ACTUAL: array([1])"
                ),
                format!(
                    "{numpy} 9 / 60 (15%)\nFirst 5 mismatches are at indices:\n\
                     [+7 more lines; full report]"
                ),
            ],
            [
                format!("{torch} 1 / 3 at index (0,)"),
                format!("{torch} 2 / 8 at index (1, 2)\nTo execute this test"),
            ],
            [
                expect_near_failure("0.5"),
                expect_near_failure("-nan") + "\n" + &expect_near_failure("1e-05"),
            ],
            [
                "assert False\n +  where False = allclose(array([1., 2.]), tensor(-inf))".into(),
                "assert False\n +  where False = allclose(array([[1.5+2.5j, nan],\n  ...,\n \
                 [-3., 4. ]]), tensor(1.))"
                    .into(),
            ],
            [
                "assert [1.0] == approx([2.0 ± 2.0e-06])\n  \n  comparison failed. \
                 Mismatched elements: 1 / 1"
                    .into(),
                "assert [1, 3] == approx([2 ± 1e-3, 4 ± 1e-3])\n  \n  comparison failed".into(),
            ],
        ];

        for [first, second] in &alike {
            assert_eq!(pattern(first), pattern(second));
        }
        let mut patterns = alike.iter().map(|[message, _]| pattern(message));
        assert!(patterns.all_unique());
    }

    /// Returns what googletest's `EXPECT_NEAR` prints.
    fn expect_near_failure(value: &str) -> String {
        format!(
            "a/b.cc:7\nThe difference between x and y is {value}, where\nx evaluates to {value},"
        )
    }

    #[test]
    fn a_nan_or_inf_that_is_the_cause_stays() {
        let inf = "Not equal to tolerance\n\ninf location mismatch:\n ACTUAL: array([1])";
        let nan = "Not equal to tolerance\n\nnan location mismatch:\n ACTUAL: array([1])";
        assert_ne!(pattern(inf), pattern(nan));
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
        let message = "float16 and/or fp8 drift on gfx942, SWDEV-441604 b/505078018 \
                       https://example.com/issues/4821";
        assert_eq!(pattern(message), message);
        assert_eq!(
            pattern("ROCm 6.1 bug: off by 6.1; needs CUDA >= 12.4"),
            "ROCm 6.1 bug: off by N; needs CUDA >= 12.4"
        );
    }
}
