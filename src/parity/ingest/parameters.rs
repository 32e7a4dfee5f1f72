//! The parameters that runners add to a test's name.

/// pytest's `[…]`, googletest's `/3`, Catch2's ` - int`, absltest's `0 (…)`, ggml's `(…)` and PyTorch's dtypes.
pub fn name_stem(name: &str) -> &str {
    if name.ends_with(')')
        && let Some((stem, _)) = name.split_once('(')
        && !stem.is_empty()
        && !stem.contains(['[', '/', ' '])
    {
        return stem;
    }
    if let Some(at) = memchr::memchr3(b'[', b'/', b' ', name.as_bytes()) {
        let (stem, rest) = name.split_at(at);
        return match rest.as_bytes() {
            // CTest names a googletest case `Sizes/Value.Even/3`.
            [b'/', ..] => name
                .rsplit_once('/')
                .filter(|(_, last)| !last.contains('.'))
                .map_or(name, |(stem, _)| stem),
            [b' ', b'(', ..] => stem.trim_end_matches(|letter: char| letter.is_ascii_digit()),
            [b' ', ..] => name.split_once(" - ").map_or(name, |(stem, _)| stem),
            _ => stem,
        };
    }
    let mut stem = name;
    while let Some((shorter, _)) = stem.rsplit_once('_').filter(|(_, last)| is_dtype(last)) {
        stem = shorter;
    }
    stem
}

/// A word of the dtypes at the end of a PyTorch test's name. `float8_e4m3fn` is two of them.
pub fn is_dtype(word: &str) -> bool {
    const KINDS: [&str; 7] = ["bfloat", "complex", "float", "int", "qint", "quint", "uint"];
    let kind = word.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let is_float8_layout = matches!(word.as_bytes(), [b'e', b'0'..=b'9', b'm', b'0'..=b'9', ..]);
    word == "bool" || is_float8_layout || kind != word && KINDS.contains(&kind)
}
