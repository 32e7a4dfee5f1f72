//! The words in which one test's names differ from backend to backend.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

const LIBRARIES: [&str; 9] = [
    "blas", "ccl", "dnn", "fft", "rand", "rtc", "solver", "sparse", "tensor",
];

/// Vendors' libraries, backends and devices, and CuPy's index of a parameter set.
static WORDS: LazyLock<Regex> = LazyLock::new(|| {
    let libraries = format!(
        "(?:cu|nv|roc|hip|mkl|one)(?:{})|[nrx]ccl|miopen",
        LIBRARIES.join("|")
    );
    let backends = "cuda|rocm|hip|xpu|mps|sycl|musa|hpu|vulkan|opencl|(?:nv|amd|intel)gpu_any|nvidia|amd|intel";
    let source =
        format!(r"(?-u)_?(?i:{libraries}|{backends})|_(?:[pvahb][12]00|gb[23]00)|_param_\d+_\{{");
    Regex::new(&source).expect("the pattern is valid")
});

/// With `mark` for each such word. A library keeps its purpose: `cublas` and `rocblas` are both `blas`.
pub fn replaced<'a>(text: &'a str, mark: &str) -> Cow<'a, str> {
    let mut result = String::new();
    let mut end = 0;
    for word in WORDS.find_iter(text) {
        let lower = word.as_str().to_ascii_lowercase().replace("miopen", "dnn");
        let library = LIBRARIES
            .into_iter()
            .find(|library| lower.ends_with(library))
            .unwrap_or_default();
        result.extend([&text[end..word.start()], mark, library]);
        end = word.end();
    }
    if end == 0 {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(result + &text[end..])
    }
}

/// True if each has a backend's word wherever they differ. `test_to_cuda` and `test_to` may be two tests.
pub fn are_counterparts(a: &str, b: &str) -> bool {
    replaced(a, "\0") == replaced(b, "\0")
}
