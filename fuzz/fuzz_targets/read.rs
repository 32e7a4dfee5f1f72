//! Reads arbitrary bytes as an upload and as a skip list. From the repository's root:
//!
//!     cargo fuzz run -s none read fuzz/corpus/read tests/fixtures \
//!         -- -max_len=16384 -max_total_time=180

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
use parity::ledger::skip_lists::SkipIndex;
use parity::{Catalog, Group, Results, Test};

/// A file's name changes how it is read, so the input's length picks one of these.
const UPLOAD_NAMES: [&str; 4] = [
    "",
    "report.xml",
    "bazel-testlogs/a/b/test.log",
    "test-default-1-2_3/python-pytest/test_a/a.xml",
];
const LIST_NAMES: [&str; 3] = ["list", "a-skips.txt", "a-xfails.txt"];

/// An upload is read from a file. Every input is written to the start of this one.
static SCRATCH: LazyLock<Arc<File>> =
    LazyLock::new(|| Arc::new(tempfile::tempfile().expect("a temporary file")));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    read_as_skip_list(bytes);
    read_as_upload(bytes);
});

/// Neither reading a list nor matching a test against it may panic.
fn read_as_skip_list(bytes: &[u8]) {
    let name = LIST_NAMES[bytes.len() % LIST_NAMES.len()];
    let Ok(list) = formats::skips::read(&[(name.into(), bytes.to_vec())]) else {
        return;
    };

    let group = Group {
        config: "default".into(),
        suite: "a.test_b".into(),
        class: "TestC".into(),
    };
    let test = Test {
        group: &group,
        name: "test_d[1-é]",
    };
    SkipIndex::new(&list.entries).matching(test);
}

/// Whatever is read from an upload must be fit to store.
fn read_as_upload(bytes: &[u8]) {
    SCRATCH.write_all_at(bytes, 0).expect("room for the input");
    let range = FileRange::new(Arc::clone(&SCRATCH), 0, bytes.len() as u64);
    let input = Input {
        name: UPLOAD_NAMES[bytes.len() % UPLOAD_NAMES.len()].into(),
        content: Content::FileRange(range),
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
        let message = reading.messages.text(outcome.message);
        let texts = [&test.group.suite, &test.group.class, test.name, message];
        assert!(!texts.concat().contains('\0'), "{texts:?}");
    }
}
