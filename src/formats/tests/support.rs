//! Builds uploads in memory, and describes what was read in lines that are easy to compare.

use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::formats::input::{Content, FileRange, Input, files_at};
use crate::formats::{self, Limits, Placement, ReadError, Reading};
use crate::parity::{Catalog, Results, RunSummary, TestName};

/// A file's name and content.
pub type File = (String, Vec<u8>);

pub fn file(name: &str, content: impl AsRef<[u8]>) -> File {
    (name.to_owned(), content.as_ref().to_vec())
}

pub fn fixture_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .join(path)
}

/// Returns a file under `tests/fixtures/runners`.
pub fn fixture(path: &str) -> File {
    let content = std::fs::read(fixture_path("runners").join(path)).unwrap();
    file(path, content)
}

pub fn fixture_text(path: &str) -> String {
    let (_name, content) = fixture(path);
    String::from_utf8_lossy(&content).into_owned()
}

/// Returns the files under a folder of `tests/fixtures`, named from there on.
pub fn fixtures_in(folder: &str) -> Vec<File> {
    let root = fixture_path(folder);
    let mut files = Vec::new();
    for found in files_at(&root).unwrap() {
        let name = found.path.strip_prefix(&root).unwrap().to_str().unwrap();
        files.push(file(name, std::fs::read(&found.path).unwrap()));
    }
    files
}

/// Returns the files with a prefix before their names.
pub fn under(prefix: &str, files: &[File]) -> Vec<File> {
    files
        .iter()
        .map(|(name, content)| file(&format!("{prefix}{name}"), content))
        .collect()
}

/// Wraps `<testcase>` elements in a suite.
pub fn junit(entries: &str) -> String {
    format!(r#"<testsuite name="s">{entries}</testsuite>"#)
}

/// A report of one test that passed.
pub fn passing(name: &str) -> File {
    file(
        &format!("{name}.xml"),
        junit(&format!(r#"<testcase classname="m.C" name="{name}"/>"#)),
    )
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn tar(files: &[File]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        archive
            .append_data(&mut header, name, content.as_slice())
            .unwrap();
    }
    archive.into_inner().unwrap()
}

/// Uncompressed, so that a test can find an entry's bytes and damage them.
pub fn zip(files: &[File]) -> Vec<u8> {
    let options =
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        archive.start_file(name.as_str(), options).unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Writes the files one after another to a temporary file, as the server does with a request.
pub fn inputs(files: &[File]) -> Vec<Input> {
    let scratch = Arc::new(tempfile::tempfile().unwrap());
    let mut inputs = Vec::new();
    let mut start = 0;
    for (name, content) in files {
        scratch.as_ref().write_all(content).unwrap();
        let length = content.len() as u64;
        let range = FileRange::new(Arc::clone(&scratch), start, length);
        inputs.push(Input {
            name: name.clone(),
            content: Content::FileRange(range),
        });
        start += length;
    }
    inputs
}

pub fn try_read(
    files: &[File],
    placement: &Placement,
    limits: &Limits,
) -> Result<Reading, ReadError> {
    formats::read(&inputs(files), placement, Catalog::default(), limits)
}

/// Reads files that may be refused, with the default placement and limits.
pub fn try_run(files: &[File]) -> Result<Run, ReadError> {
    try_read(files, &Placement::default(), &Limits::DEFAULT).map(Run::of)
}

pub fn read(files: &[File]) -> Run {
    try_run(files).unwrap()
}

/// Reads the files with a given suite.
pub fn read_as(suite: &str, files: &[File]) -> Run {
    let placement = Placement {
        suite: Some(suite.into()),
        ..Placement::default()
    };
    read_with(&placement, files)
}

pub fn read_with(placement: &Placement, files: &[File]) -> Run {
    Run::of(try_read(files, placement, &Limits::DEFAULT).unwrap())
}

pub fn read_text(name: &str, text: &str) -> Run {
    read(&[file(name, text)])
}

pub fn read_path(path: &Path) -> Run {
    let files = files_at(path).unwrap();
    let inputs: Vec<_> = files.into_iter().map(Input::from).collect();
    let placement = Placement::default();
    let reading = formats::read(&inputs, &placement, Catalog::default(), &Limits::DEFAULT);
    Run::of(reading.unwrap())
}

/// Returns the error for files that must be refused.
pub fn refusal(files: &[File]) -> String {
    refusal_within(files, &Limits::DEFAULT)
}

pub fn refusal_within(files: &[File], limits: &Limits) -> String {
    match try_read(files, &Placement::default(), limits) {
        Ok(reading) => panic!("was accepted as {:?}", Run::of(reading).tests()),
        Err(error) => error.to_string(),
    }
}

#[track_caller]
pub fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "{text:?} does not say {words:?}");
}

/// What was read, and the run that it makes by itself.
pub struct Run {
    pub reading: Reading,
    pub results: Results,
    pub summary: RunSummary,
}

impl Run {
    pub fn of(reading: Reading) -> Self {
        let results = Results::from_parts(&reading.parts, &reading.catalog);
        Self {
            summary: RunSummary::of(&results, &reading.catalog),
            results,
            reading,
        }
    }

    /// Sorted lines such as `suite::class::name: failed, crash`.
    pub fn tests(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (id, outcome) in self.results.present() {
            let cause = outcome
                .cause
                .map(|cause| format!(", {cause}"))
                .unwrap_or_default();
            let flaky = if outcome.is_flaky() { ", flaky" } else { "" };
            lines.push(format!(
                "{}: {}{cause}{flaky}",
                TestName::from(self.reading.catalog.test(id)),
                outcome.status
            ));
        }
        lines.sort();
        lines
    }

    pub fn counts(&self) -> String {
        self.summary.counts().to_string()
    }

    /// Why the run is incomplete; empty when it is not.
    pub fn missing(&self) -> String {
        self.summary.missing_as_text().join("\n")
    }

    pub fn warnings(&self) -> String {
        self.reading.warnings.join("\n")
    }

    /// Lines such as `suite: crash`.
    pub fn facts(&self) -> Vec<String> {
        self.results
            .facts()
            .iter()
            .map(|(_, fact)| format!("{}: {}", fact.suite, fact.cause))
            .collect()
    }

    pub fn message(&self, name: &str) -> &str {
        let (_, outcome) = self
            .results
            .present()
            .find(|(id, _)| self.reading.catalog.name(*id) == name)
            .unwrap();
        self.reading.messages.text(outcome.message)
    }
}
