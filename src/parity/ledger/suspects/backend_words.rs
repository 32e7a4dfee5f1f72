//! The words in which one test's names differ from backend to backend.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// What vendors' libraries are for, as in `cublas` and `rocblas`.
const LIBRARIES: [&str; 9] = [
    "blas", "ccl", "dnn", "fft", "rand", "rtc", "solver", "sparse", "tensor",
];

/// Matches vendors' libraries, backends and devices, and CuPy's index of a parameter set.
static BACKEND_WORD: LazyLock<Regex> = LazyLock::new(|| {
    let purposes = LIBRARIES.join("|");
    let libraries = format!("(?:cu|nv|roc|hip|mkl|one)(?:{purposes})|[nrx]ccl|miopen");
    let backends = "cuda|rocm|hip|xpu|mps|sycl|musa|hpu|vulkan|opencl\
                    |(?:nv|amd|intel)gpu_any|nvidia|amd|intel";
    let devices = "_(?:[pvahb][12]00|gb[23]00)";
    let parameter_index = r"_param_\d+_\{";
    let pattern = format!("(?-u)_?(?i:{libraries}|{backends})|{devices}|{parameter_index}");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// Removes the words that name a backend. Both `cublas` and `rocblas` become `blas`.
pub fn without_backend(text: &str) -> Cow<'_, str> {
    replace_backend_words(text, "")
}

/// Returns true if both names have a backend's word wherever they differ.
///
/// It is not enough that one has such a word: `test_to_cuda` and `test_to` may be two tests.
pub fn are_counterparts(a: &str, b: &str) -> bool {
    replace_backend_words(a, "\0") == replace_backend_words(b, "\0")
}

/// Writes `placeholder` for each backend's word, followed by a library's purpose.
fn replace_backend_words<'a>(text: &'a str, placeholder: &str) -> Cow<'a, str> {
    let mut result = String::new();
    let mut copied_to = 0;
    for word in BACKEND_WORD.find_iter(text) {
        result.push_str(&text[copied_to..word.start()]);
        result.push_str(placeholder);
        result.push_str(library_purpose(word.as_str()));
        copied_to = word.end();
    }
    if copied_to == 0 {
        return Cow::Borrowed(text);
    }
    result.push_str(&text[copied_to..]);
    Cow::Owned(result)
}

/// Returns what the library is for, or an empty text if the word is not a library.
fn library_purpose(word: &str) -> &'static str {
    let word = word.to_ascii_lowercase();
    if word.ends_with("miopen") {
        return "dnn";
    }
    let purpose = LIBRARIES
        .into_iter()
        .find(|purpose| word.ends_with(purpose));
    purpose.unwrap_or_default()
}
