//! The data types in a test's name, each in one spelling: PyTorch's where it has one.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::LazyLock;

use super::words::{Break, Vocabulary, Words};

/// Each type, then its other spellings.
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
/// Each width, then its layouts.
const SMALL_FLOATS: &[&str] = &[
    "8 e4m3 e4m3fn e4m3fnuz e4m3b11fnuz e5m2 e5m2fnuz e8m0 e8m0fnu e3m4",
    "6 e2m3 e3m2",
    "4 e2m1 e2m1fn",
];
/// ggml's.
const QUANTISED: &str = "q4_0 q4_1 q5_0 q5_1 q8_0 q8_1 q2_k q3_k q4_k q5_k q6_k q8_k iq1_s iq1_m iq2_xxs iq2_xs \
                         iq2_s iq3_xxs iq3_s iq4_nl iq4_xs";
/// Before these, `half` and `double` are plain English.
const PLAIN_ENGLISH: &str =
    "backward backwards buffer down even free grad open pixel quant quote quotes up way";

struct Spellings {
    vocabulary: Vocabulary,
    /// For each entry of the vocabulary.
    types: Vec<String>,
}

static SPELLINGS: LazyLock<Spellings> = LazyLock::new(|| {
    let mut rows: Vec<String> = NAMED
        .iter()
        .copied()
        .chain(QUANTISED.split_whitespace())
        .map(String::from)
        .collect();
    rows.extend(
        [1, 2, 4]
            .into_iter()
            .flat_map(|bits| [format!("int{bits}"), format!("uint{bits}")]),
    );
    for bits in [8, 16, 32, 64] {
        rows.extend([
            format!("int{bits} i{bits} s{bits}"),
            format!("uint{bits} u{bits} ui{bits}"),
        ]);
    }
    for (bits, layouts) in SMALL_FLOATS.iter().filter_map(|row| row.split_once(' ')) {
        rows.extend(
            layouts
                .split(' ')
                .map(|it| format!("float{bits}_{it} fp{bits}{it} f{bits}{it} {it}")),
        );
    }
    let with_type = rows.iter().flat_map(|row| {
        row.split(' ')
            .zip(row.split(' ').take(1).map(String::from).cycle())
    });
    let (spellings, types): (Vec<_>, _) = with_type.unzip();
    Spellings {
        vocabulary: Vocabulary::new(spellings).expect("the vocabulary is small"),
        types,
    }
});

/// In their order in the name, each once.
pub fn in_name(name: &Words) -> Vec<&'static str> {
    let mut found: Vec<_> = SPELLINGS
        .vocabulary
        .find(name)
        .filter(|(_, place)| is_a_type(name, place))
        .collect();
    found.sort_by_key(|(_, place)| (place.start, Reverse(place.end)));
    let mut types = Vec::new();
    let mut end = 0;
    for (spelling, place) in found {
        let dtype = SPELLINGS.types[spelling].as_str();
        if place.start >= end {
            end = place.end;
            types.extend((!types.contains(&dtype)).then_some(dtype));
        }
    }
    types
}

fn is_a_type(name: &Words, place: &Range<usize>) -> bool {
    let letters = name.letters();
    // `float8_e5m2` is one type, and `[float-16]` is two parameters.
    let is_split =
        |at: usize| name.break_before(at) == Break::Separator && !letters[at - 1].is_ascii_digit();
    let is_english = matches!(&letters[place.clone()], b"half" | b"double")
        && (PLAIN_ENGLISH
            .split(' ')
            .any(|word| word.as_bytes() == name.word_at(place.end))
            || letters[place.end..].starts_with(b"toeven"));
    !is_english && !(place.start + 1..place.end).any(is_split)
}

/// The one spelling of a type that is written in any other.
pub fn spelled(text: &str) -> Option<&'static str> {
    let words = Words::of(text);
    let (spelling, _) = SPELLINGS
        .vocabulary
        .find(&words)
        .find(|(_, place)| place.len() == words.letters().len())?;
    Some(&SPELLINGS.types[spelling])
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
            assert_eq!(in_name(&Words::of(name)).join(" "), types, "{name}");
        }
        assert_eq!(
            ["BF16", "Half", "float16x"].map(spelled),
            [Some("bfloat16"), Some("float16"), None]
        );
    }
}
