//! The parameters that runners add to a test's name.

/// Returns a test's name without its parameters.
///
/// It knows pytest's `[…]`, googletest's `/3`, Catch2's ` - int`, absltest's `0 (…)`, ggml's `(…)`
/// and PyTorch's dtypes.
pub fn name_stem(name: &str) -> &str {
    if let Some(operation) = ggml_operation(name) {
        return operation;
    }
    let Some(separator) = memchr::memchr3(b'[', b'/', b' ', name.as_bytes()) else {
        return without_dtypes(name);
    };

    let (stem, rest) = name.split_at(separator);
    match rest.as_bytes() {
        [b'/', ..] => without_googletest_parameter(name),
        // absltest also numbers its cases: `test_add0 (1, 2)`.
        [b' ', b'(', ..] => without_trailing_digits(stem),
        [b' ', ..] => without_catch2_type(name),
        _ => stem,
    }
}

/// Returns `MUL_MAT` for `MUL_MAT(type=f16)`.
fn ggml_operation(name: &str) -> Option<&str> {
    let (operation, _) = name.strip_suffix(')')?.split_once('(')?;
    if operation.is_empty() || operation.contains(['[', '/', ' ']) {
        return None;
    }
    Some(operation)
}

/// Returns `Sizes/Value.Even` for `Sizes/Value.Even/3`, and leaves `Sizes/Value.Even` as it is.
fn without_googletest_parameter(name: &str) -> &str {
    match name.rsplit_once('/') {
        Some((stem, last_segment)) if !last_segment.contains('.') => stem,
        _ => name,
    }
}

/// Returns `sorts a list` for `sorts a list - int`.
fn without_catch2_type(name: &str) -> &str {
    match name.split_once(" - ") {
        Some((stem, _)) => stem,
        None => name,
    }
}

/// Returns `test_add_cuda` for `test_add_cuda_float32_int8`.
fn without_dtypes(mut name: &str) -> &str {
    while let Some((stem, last_word)) = name.rsplit_once('_')
        && is_dtype(last_word)
    {
        name = stem;
    }
    name
}

fn without_trailing_digits(text: &str) -> &str {
    text.trim_end_matches(|letter: char| letter.is_ascii_digit())
}

/// Returns true for a word of a PyTorch dtype. `float8_e4m3fn` consists of two such words.
pub fn is_dtype(word: &str) -> bool {
    const KINDS: [&str; 7] = ["bfloat", "complex", "float", "int", "qint", "quint", "uint"];

    let is_float8_layout = matches!(word.as_bytes(), [b'e', b'0'..=b'9', b'm', b'0'..=b'9', ..]);
    if word == "bool" || is_float8_layout {
        return true;
    }
    let kind = without_trailing_digits(word);
    let has_width = kind.len() < word.len();
    has_width && KINDS.contains(&kind)
}
