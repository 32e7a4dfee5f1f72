//! The name of a platform: `backend/arch/variant`.

use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const MAX_SEGMENTS: usize = 3;
const MAX_SEGMENT_LEN: usize = 64;

/// One to three segments, in lower case: `cuda`, `rocm/mi350`, `rocm/gfx1151/windows`.
#[derive(
    Clone,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    derive_more::AsRef,
    derive_more::Display,
)]
#[as_ref(forward)]
#[serde(try_from = "String")]
#[schema(value_type = String, example = "rocm/mi350")]
pub struct Platform(Arc<str>);

impl Platform {
    /// Returns true for a valid platform name, which may have the wildcards `*` and `?` in it.
    pub fn is_glob(pattern: &str) -> bool {
        pattern.replace(['*', '?'], "x").parse::<Self>().is_ok()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the first segment: `rocm` for `rocm/mi350`.
    pub fn backend(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }

    /// Returns true if `named` is this platform or its backend.
    pub fn matches(&self, named: &Self) -> bool {
        self == named || self.backend() == named.as_str()
    }
}

/// The error for a text that is not a platform's name.
#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not a platform; write backend/arch or backend/arch/variant, such as rocm/mi350, \
     in letters, digits and . _ - + :"
)]
pub struct BadPlatform(String);

impl FromStr for Platform {
    type Err = BadPlatform;

    fn from_str(text: &str) -> Result<Self, BadPlatform> {
        let text = text.trim();
        if text.split('/').count() > MAX_SEGMENTS || !text.split('/').all(is_valid_segment) {
            return Err(BadPlatform(text.into()));
        }
        Ok(Self(text.to_ascii_lowercase().into()))
    }
}

fn is_valid_segment(segment: &str) -> bool {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-+:".contains(letter);
    segment.len() <= MAX_SEGMENT_LEN
        && segment.starts_with(|first: char| first.is_ascii_alphanumeric())
        && segment.chars().all(is_allowed)
}

impl TryFrom<String> for Platform {
    type Error = BadPlatform;

    fn try_from(text: String) -> Result<Self, BadPlatform> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn platforms_are_case_insensitive_and_at_most_three_deep() {
        assert_eq!(
            "ROCm/MI350".parse::<Platform>().unwrap().as_str(),
            "rocm/mi350"
        );
        for bad in ["", "a//b", "a/b/c/d", "a/<b>", "../x", "rocm/*"] {
            assert!(bad.parse::<Platform>().is_err(), "{bad}");
        }
    }
}
