//! Helpers that build a project's history night by night, and read responses.

use std::ops::Range;
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Project, Ran, junit, onpar, run};

/// The baseline platform of every test project.
pub const CUDA: &str = "cuda/h100";
/// The usual target platform.
pub const ROCM: &str = "rocm/mi350";
/// An expiry date that has passed.
pub const LONG_AGO: &str = "2001-01-01";
/// An expiry date that no test reaches.
pub const FAR_OFF: &str = "2999-01-01";

/// Builds a report of the tests `a`, `b`, `c`… from one character each: `.` passes, `F` fails, `E`
/// is an error, `s` is skipped, `x` is an expected failure, and `-` is absent.
pub fn lettered(verdicts: &str) -> Vec<u8> {
    let verdict = |letter| match letter {
        '.' => Some("pass"),
        'F' => Some("fail: wrong result"),
        'E' => Some("error: no fixture"),
        's' => Some("skip: not ported"),
        'x' => Some("xfail: may have a bug"),
        '-' => None,
        other => panic!("no verdict: {other}"),
    };
    junit(
        ('a'..)
            .zip(verdicts.chars())
            .filter_map(|(name, letter)| Some((name.to_string(), verdict(letter)?))),
    )
}

/// Builds a report of numbered tests. Each entry gives a `module.Class`, the numbers of its tests,
/// and the verdict that they all have.
pub fn numbered(classes: &[(&str, Range<u32>, &str)]) -> Vec<u8> {
    junit(classes.iter().flat_map(|(class, numbers, verdict)| {
        numbers
            .clone()
            .map(move |number| (format!("{class}::test_{number}"), *verdict))
    }))
}

/// Builds a report in which the tests with these numbers pass.
pub fn passing(numbers: Range<u32>) -> Vec<u8> {
    numbered(&[("m.C", numbers, "pass")])
}

/// Builds a JSON Lines file with one record on each line.
pub fn json_lines(records: impl IntoIterator<Item = Value>) -> Vec<u8> {
    records
        .into_iter()
        .map(|record| format!("{record}\n"))
        .collect::<String>()
        .into_bytes()
}

/// Builds a tar archive from the names and contents of files.
pub fn tar(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, *bytes).unwrap();
    }
    archive.into_inner().unwrap()
}

/// Returns a list of what each item of `list` holds at a JSON pointer.
#[track_caller]
pub fn each(list: &Value, pointer: &str) -> Value {
    let items = list.as_array().unwrap_or_else(|| panic!("no list: {list}"));
    items
        .iter()
        .map(|item| item.pointer(pointer).cloned().unwrap_or_default())
        .collect()
}

/// Turns each run of whitespace into one space, as a browser does.
pub fn collapse_whitespace(text: &str) -> String {
    text.split_ascii_whitespace().collect::<Vec<_>>().join(" ")
}

/// Asserts that the text contains every phrase. In a page, a phrase may span lines.
#[track_caller]
pub fn says(text: impl ToString, phrases: &[&str]) {
    let mut text = text.to_string();
    if text.contains("<!doctype html>") {
        text = collapse_whitespace(&text);
    }
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in: {text}");
    }
}

impl Project<'_> {
    /// Uploads a run of the baseline and one of the target, as [`lettered`] spells them. Returns
    /// the target's receipt.
    #[track_caller]
    pub fn night(&self, day: u32, baseline: &str, target: &str) -> Value {
        self.upload(CUDA, day, "", lettered(baseline));
        self.upload(ROCM, day, "", lettered(target))
    }

    /// Returns the comparison of the target's run of that day with its baseline.
    #[track_caller]
    pub fn compared(&self, day: u32) -> Value {
        self.get(&format!("/compare?platform={ROCM}&commit=c{day}"))
    }

    /// Returns what each point of the target's trend holds at a JSON pointer.
    #[track_caller]
    pub fn trend_of(&self, pointer: &str) -> Value {
        each(
            &self.get(&format!("/trend?platform={ROCM}"))["points"],
            pointer,
        )
    }

    /// Replaces the project's rules file, and returns the answer.
    #[track_caller]
    pub fn set_rules(&self, text: &str) -> Value {
        self.call("PUT", "/rules", text).ok()
    }

    /// Adds a note, and returns the answer.
    #[track_caller]
    pub fn add_note(&self, note: Value) -> Value {
        self.call("POST", "/notes", note.to_string()).ok()
    }

    /// Creates a token, and returns its secret.
    #[track_caller]
    pub fn token_for(&self, name: &str, scope: &str) -> String {
        let made = self
            .call(
                "POST",
                "/tokens",
                json!({ "name": name, "scope": scope }).to_string(),
            )
            .ok();
        made["token"].as_str().unwrap().to_owned()
    }

    /// Runs the binary against this project. The words of `line` are the arguments.
    pub fn command(&self, line: &str) -> Ran {
        run(self.onpar().args(line.split_whitespace()))
    }
}

/// A temporary folder of files, in which the binary can run.
pub struct Desk(TempDir);

impl Desk {
    /// Creates the folder from the names and contents of files.
    pub fn with(files: &[(&str, &[u8])]) -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        for (name, bytes) in files {
            std::fs::create_dir_all(desk.path(name).parent().unwrap()).unwrap();
            std::fs::write(desk.path(name), bytes).unwrap();
        }
        desk
    }

    /// Returns the full path of a file in the folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs the binary here without a server. The words of `line` are the arguments.
    pub fn offline(&self, line: &str) -> Ran {
        run(onpar().current_dir(&self.0).args(line.split_whitespace()))
    }

    /// Like [`Self::offline`], but expects success and returns the output as JSON.
    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.offline(&format!("{line} --format json")).ok()).unwrap()
    }

    /// Runs the binary here against a project, with further environment variables.
    pub fn online(&self, project: &Project<'_>, variables: &[(&str, &str)], line: &str) -> Ran {
        run(project
            .onpar()
            .current_dir(&self.0)
            .envs(variables.iter().copied())
            .args(line.split_whitespace()))
    }
}
