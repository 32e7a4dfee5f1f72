//! Reads arbitrary bytes as an upload and as a skip list. From the repository's root:
//!
//!     cargo fuzz run -s none read fuzz/corpus/read tests/fixtures -- -max_len=16384 -max_total_time=180

#![no_main]
#![allow(dead_code, unused_imports)]

// Included by path, so that the server's dependencies need not be built.
#[path = "../../src/formats/mod.rs"]
mod formats;
#[path = "../../src/parity/mod.rs"]
mod parity;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, LazyLock};

use formats::input::{Content, FileRange, Input};
use formats::{Limits, Placement};
use parity::{Catalog, Results};

/// A file's name changes how it is read.
const NAMES: [&str; 4] = [
    "",
    "report.xml",
    "bazel-testlogs/a/b/test.log",
    "test-default-1-2_3/python-pytest/test_a/a.xml",
];

const LIST_NAMES: [&str; 3] = ["list", "a-skips.txt", "a-xfails.txt"];

static SCRATCH: LazyLock<Arc<File>> =
    LazyLock::new(|| Arc::new(tempfile::tempfile().expect("a temporary file")));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(list) = formats::skips::read(&[(
        LIST_NAMES[bytes.len() % LIST_NAMES.len()].into(),
        bytes.to_vec(),
    )]) {
        let group = parity::Group {
            config: "default".into(),
            suite: "a.test_b".into(),
            class: "TestC".into(),
        };
        let test = parity::Test {
            group: &group,
            name: "test_d[1-é]",
        };
        parity::ledger::skip_lists::SkipIndex::new(&list.entries).matching(test);
    }
    SCRATCH.write_all_at(bytes, 0).expect("room for the input");
    let content = Content::FileRange(FileRange::new(Arc::clone(&SCRATCH), 0, bytes.len() as u64));
    let input = Input {
        name: NAMES[bytes.len() % NAMES.len()].into(),
        content,
    };
    let limits = Limits {
        max_unpacked_mib: 4,
        ..Limits::DEFAULT
    };
    let Ok(reading) = formats::read(&[input], &Placement::default(), Catalog::default(), &limits)
    else {
        return;
    };
    for (id, outcome) in Results::from_parts(&reading.parts, &reading.catalog).present() {
        let test = reading.catalog.test(id);
        assert!(!test.name.is_empty(), "a test has no name");
        // Postgres refuses NUL in text.
        let texts = [
            &test.group.suite,
            &test.group.class,
            test.name,
            reading.messages.text(outcome.message),
        ];
        assert!(!texts.concat().contains('\0'), "{texts:?}");
    }
});
