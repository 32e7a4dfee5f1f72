//! The words in which one test's names differ from backend to backend.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// What vendors' libraries are for, as in `cublas` and `rocblas`.
const LIBRARIES: [&str; 9] = [
    "blas", "ccl", "dnn", "fft", "rand", "rtc", "solver", "sparse", "tensor",
];

/// Matches a chip's name at the start of a word, such as `sm90`, `_gfx942` or `wormhole_b0`.
const CHIP: &str = r"(?x:
    (?: _ | \b )
    (?i: sm_? (?: 5[023] | 6[012] | 7[025] | 8[0679] | 90 | 10[0-3] | 110 | 12[01] ) a?
       | volta | turing | ampere | hopper | blackwell
       | gfx (?: 90[ac] | \d{3,4} x? ) | mi[1-4]\d[05][ax]? | navi[1-4]\d | [cr]dna\d
       | pvc | bmg | gaudi\d?
       | grayskull | wormhole (?: _b0 )? | blackhole )
    | S[mM] (?: 7[05] | 8[069] | 90 | 1[02]0 ) | Gfx (?: 90[ac] | \d{3,4} )
)";

/// Matches vendors' libraries, backends, devices and chips, and CuPy's index of a parameter set.
static BACKEND_WORD: LazyLock<Regex> = LazyLock::new(|| {
    let purposes = LIBRARIES.join("|");
    let libraries = format!("(?:cu|nv|roc|hip|mkl|one)(?:{purposes})|[nrx]ccl|miopen");
    let backends = "cuda|rocm|hip|xpu|mps|sycl|musa|hpu|vulkan|opencl\
                    |(?:nv|amd|intel)gpu_any|nvidia|amd|intel";
    let devices = "_(?:[pvahb][12]00|gb[23]00)";
    let parameter_index = r"_param_\d+_\{";
    let pattern = format!("(?-u)_?(?i:{libraries}|{backends})|{devices}|{CHIP}|{parameter_index}");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// Returns the first chip that the text names.
pub fn first_chip(text: &str) -> Option<&str> {
    static CHIP_WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("(?-u){CHIP}")).expect("the pattern is valid"));
    let chip = CHIP_WORD.find(text)?.as_str();
    Some(chip.trim_start_matches('_'))
}

/// Removes the words that name a backend. Both `cublas` and `rocblas` become `blas`.
pub fn without_backend(text: &str) -> Cow<'_, str> {
    replace_backend_words(text, "")
}

/// Returns true if both names have a backend's word wherever they differ.
///
/// It is not enough that one has such a word: `test_to_cuda` and `test_to` may be two tests.
pub fn are_counterparts(a: &str, b: &str) -> bool {
    counterpart_key(a) == counterpart_key(b)
}

/// Returns a text that is the same for a name and all its counterparts.
pub fn counterpart_key(text: &str) -> Cow<'_, str> {
    replace_backend_words(text, "\0")
}

/// Writes `placeholder` for each backend's word, followed by a library's purpose.
pub fn replace_backend_words<'a>(text: &'a str, placeholder: &str) -> Cow<'a, str> {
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
