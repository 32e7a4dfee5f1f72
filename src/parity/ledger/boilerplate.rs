//! The parts of a failure's message that say nothing about its cause.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// The patterns to remove. The text of their capture groups is kept.
const PARTS: [&str; 9] = [
    // pytest's note on what it cut.
    r"\[(?:\+\d+ more lines?|truncated);[^\]\n]*\]",
    // PyTorch's advice, which names the test.
    r"(?s)\n\s*To execute this test, run the following.*",
    r"(?s)\n(?:CUDA|HIP) kernel errors might be asynchronously reported.*",
    // Python's stack frames.
    r#"Traceback \(most recent call last\):|\n *File "[^"\n]*", line \d+.*(?:\n {4}.*)*"#,
    // ONNX Runtime's wrapping.
    concat!(
        r"[\w.]+: \[ONNXRuntimeError\] : \d+ : ",
        r"|Non-zero status code returned while running ",
        r"|Name:'[^'\n]*' Status Message: ",
    ),
    // The module of an exception.
    r"(?m)^(?:[a-z_]\w*\.)+([A-Z]\w*: )",
    // The C++ function that follows a file and line.
    concat!(
        r"(\.(?:cc|cpp|cu|h):\d+ )",
        // Its return type, name and parameters.
        r"(?:(?:[\w:<>,*&]+ ){0,4}[\w<>]+::[\w:<>~]+\((?:[^()\n]|\([^()\n]*\))*",
        // The rest of its signature, or the dots where that was cut off.
        r"(?:\)(?: const)?(?:::<lambda\([^()\n]*\)>)?(?: \[with [^\]\n]*\])? ?|\.\.\.))",
    ),
    // The folders of a source file.
    concat!(
        r"(?m)(^|[\s(])(?:[A-Za-z]:)?(?:[\w.~+-]*[/\\])+",
        r"([\w+-]+\.(?:py|cc|cpp|cxx|cu|cuh|h|hpp|hip|c|rs|inc)\b)",
    ),
    // googletest's first line.
    r"^(?:unknown file|Failed)\n",
];

/// Returns the message without its boilerplate, or unchanged if nothing else would be left.
pub fn without_boilerplate(message: &str) -> String {
    static PATTERNS: LazyLock<[Regex; PARTS.len()]> =
        LazyLock::new(|| PARTS.map(|part| Regex::new(part).expect("the pattern is valid")));

    let mut text = message.to_owned();
    for pattern in &*PATTERNS {
        if let Cow::Owned(shorter) = pattern.replace_all(&text, "${1}${2}") {
            text = shorter;
        }
    }

    if text.trim().is_empty() {
        message.to_owned()
    } else {
        text
    }
}
