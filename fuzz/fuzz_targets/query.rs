//! Reads arbitrary text as a query. From the repository's root:
//!
//!     cargo fuzz run -s none query -- -max_len=512 -max_total_time=120

#![no_main]
#![allow(dead_code, unused_imports)]

// Included by path, so that the server's dependencies need not be built.
#[path = "../../src/parity/mod.rs"]
mod parity;

use parity::query::{Facts, Language};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let platforms = ["cuda/a100", "rocm/mi300"].map(|name| name.parse().expect("a valid platform"));
    let language = Language {
        rules: &parity::Rules::default(),
        platforms: &platforms,
        facts: Facts::History,
    };
    if let Err(mistake) = language.parse(text) {
        assert!(
            mistake.text.get(mistake.place.clone()).is_some(),
            "the place is outside the text"
        );
        assert!(!mistake.to_string().is_empty());
    }
});
