//! Finds the data types in a test's name.
//!
//! Each type has one canonical name, which is PyTorch's where it has one.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::LazyLock;

use super::words::{Break, NameWords, Vocabulary};

/// Each line has a type's canonical name, and then its other spellings.
const NAMED: &[&str] = &[
    "float16 fp16 f16 half",
    "bfloat16 bf16 bhalf",
    "float32 fp32 f32 float",
    "float64 fp64 f64 double",
    "float128 fp128 longdouble",
    "tfloat32 tf32",
    "float8 fp8 f8",
    "bfloat8 bf8",
    "float4 fp4",
    "complex32 chalf",
    "complex64 c64 cfloat",
    "complex128 c128 cdouble",
    "bool boolean",
    "string",
    "qint8",
    "quint8",
    "qint32",
    "mxfp4",
    "mxfp8",
];
/// The layouts of exponent and mantissa, for each width of small float.
const SMALL_FLOATS: &[(u8, &str)] = &[
    (
        8,
        "e4m3 e4m3fn e4m3fnuz e4m3b11fnuz e5m2 e5m2fnuz e8m0 e8m0fnu e3m4",
    ),
    (6, "e2m3 e3m2"),
    (4, "e2m1 e2m1fn"),
];
/// ggml's quantised types.
const QUANTISED: &str = "q4_0 q4_1 q5_0 q5_1 q8_0 q8_1 q2_k q3_k q4_k q5_k q6_k q8_k \
                         iq1_s iq1_m iq2_xxs iq2_xs iq2_s iq3_xxs iq3_s iq4_nl iq4_xs";
/// Before these words, `half` and `double` are plain English.
const PLAIN_ENGLISH: &str =
    "backward backwards buffer down even free grad open pixel quant quote quotes up way";

/// Every spelling of every type.
struct Spellings {
    vocabulary: Vocabulary,
    /// The canonical name for each entry of the vocabulary.
    canonical: Vec<String>,
}

static SPELLINGS: LazyLock<Spellings> = LazyLock::new(|| {
    let lines = spelling_lines();
    let mut spellings = Vec::new();
    let mut canonical = Vec::new();
    for line in &lines {
        let names: Vec<_> = line.split(' ').collect();
        for &spelling in &names {
            spellings.push(spelling);
            canonical.push(names[0].to_owned());
        }
    }
    Spellings {
        vocabulary: Vocabulary::new(spellings).expect("the vocabulary is small"),
        canonical,
    }
});

/// Returns a line for every type, in the form of [`NAMED`].
fn spelling_lines() -> Vec<String> {
    let mut lines: Vec<String> = NAMED.iter().copied().map(String::from).collect();
    lines.extend(QUANTISED.split_whitespace().map(String::from));
    for bits in [1, 2, 4] {
        lines.push(format!("int{bits}"));
        lines.push(format!("uint{bits}"));
    }
    for bits in [8, 16, 32, 64] {
        lines.push(format!("int{bits} i{bits} s{bits}"));
        lines.push(format!("uint{bits} u{bits} ui{bits}"));
    }
    for (bits, layouts) in SMALL_FLOATS {
        for layout in layouts.split(' ') {
            lines.push(format!(
                "float{bits}_{layout} fp{bits}{layout} f{bits}{layout} {layout}"
            ));
        }
    }
    lines
}

/// Returns the canonical names of the types in a name, each once, in order of appearance.
pub fn in_name(name: &NameWords) -> Vec<&'static str> {
    let mut occurrences: Vec<_> = SPELLINGS
        .vocabulary
        .find(name)
        .filter(|found| !is_plain_english(name, &found.range) && !is_split(name, &found.range))
        .collect();
    // Where spellings overlap, the earliest wins, and then the longest.
    occurrences.sort_by_key(|found| (found.range.start, Reverse(found.range.end)));

    let mut types = Vec::new();
    let mut previous_end = 0;
    for found in occurrences {
        if found.range.start < previous_end {
            continue;
        }
        previous_end = found.range.end;
        let dtype = SPELLINGS.canonical[found.entry].as_str();
        if !types.contains(&dtype) {
            types.push(dtype);
        }
    }
    types
}

/// Returns true for the `half` of `half_pixel`, the `double` of `double_backward`, and the like.
fn is_plain_english(name: &NameWords, range: &Range<usize>) -> bool {
    let letters = name.letters();
    if !matches!(&letters[range.clone()], b"half" | b"double") {
        return false;
    }
    let next_word = name.word_at(range.end);
    PLAIN_ENGLISH
        .split(' ')
        .any(|word| word.as_bytes() == next_word)
        || letters[range.end..].starts_with(b"toeven")
}

/// Returns true if the range has a separator that does not follow a digit.
///
/// So `float8_e5m2` is one type, while `[float-16]` is two parameters.
fn is_split(name: &NameWords, range: &Range<usize>) -> bool {
    (range.start + 1..range.end).any(|position| {
        let follows_digit = name.letters()[position - 1].is_ascii_digit();
        name.break_before(position) == Break::Separator && !follows_digit
    })
}

/// Returns the canonical name of a type, or None unless the whole text is a spelling of one.
pub fn canonical_name(text: &str) -> Option<&'static str> {
    let words = NameWords::of(text);
    let mut occurrences = SPELLINGS.vocabulary.find(&words);
    let whole = occurrences.find(|found| found.range.len() == words.letters().len())?;
    Some(&SPELLINGS.canonical[whole.entry])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_one_name() {
        for (name, types) in [
            ("test_add_cuda_float16", "float16"),
            ("HandlesFp16", "float16"),
            ("Gemm/Half", "float16"),
            ("test_cast_FLOAT16_to_BFLOAT16_cpu", "float16 bfloat16"),
            ("TypedBFloat16", "bfloat16"),
            ("GemmF16F32F16", "float16 float32"),
            (
                "test_cast_FLOAT_to_FLOAT8E4M3FNUZ",
                "float32 float8_e4m3fnuz",
            ),
            ("test_mm_cuda_float8_e4m3fn", "float8_e4m3fn"),
            (
                "test_dequantizelinear_e4m3fn_float16",
                "float8_e4m3fn float16",
            ),
            ("test_sum[torch.uint8-DOUBLE]", "uint8 float64"),
            ("ConvertUInt4", "uint4"),
            ("MUL_MAT(type_a=q4_K,type_b=f32,m=16)", "q4_k float32"),
            ("test_pad[float-16]", "float32"),
            ("test_b_float16", "float16"),
            ("test_resize_half_pixel_symmetric", ""),
            ("test_conv_double_backward", ""),
            ("test_print8_floating", ""),
        ] {
            assert_eq!(in_name(&NameWords::of(name)).join(" "), types, "{name}");
        }
        assert_eq!(
            ["BF16", "Half", "float16x"].map(canonical_name),
            [Some("bfloat16"), Some("float16"), None]
        );
    }
}
