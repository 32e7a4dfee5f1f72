//! Reading results, rules and skip lists from files on this machine.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use walkdir::{DirEntry, WalkDir};

use crate::formats::input::{Input, LocalFile, files_at};
use crate::formats::skips::MAX_BYTES;
use crate::formats::{self, Limits, Pattern, Placement, ReadAhead, ReadError, Reading, Selection};
use crate::parity::{Catalog, Merge, Rules};

const BYTES_PER_MIB: u64 = 1024 * 1024;

/// The flags that say how files are read, here or by a server.
#[derive(Default, PartialEq, clap::Args, serde::Serialize)]
pub struct Interpretation {
    /// The tests' suite, or @file for each file's own name
    #[arg(long, value_name = "NAME")]
    suite: Option<String>,
    #[arg(long, value_name = "VALUE")]
    // As a doc comment, rustdoc would take the brackets for a link.
    #[arg(
        help = "Keep only the tests with this parameter, such as numpy in test_fft[numpy], \
                and take it out of their names"
    )]
    select: Option<String>,
    /// The same for a match in the class or the name, such as _cuda
    #[arg(
        long,
        value_name = "REGEX",
        conflicts_with = "select",
        allow_hyphen_values = true
    )]
    select_regex: Option<String>,
    /// Read logs with this regular expression, which captures a test's `name` and `status` in a
    /// line, and may capture `suite`, `message`, and `seconds` or `millis`
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    pattern: Option<String>,
    /// Which of a test's results counts where nothing shows whether one is a retry
    #[arg(long)]
    merge: Option<Merge>,
}

/// The flags of the commands that read result files themselves.
#[derive(clap::Args)]
pub struct ReadOptions {
    #[command(flatten)]
    pub interpretation: Interpretation,
    #[command(flatten)]
    limits: Limits,
}

/// One run's files, and how to read them.
pub struct RunFiles<'a> {
    /// As the user gave them.
    paths: &'a [PathBuf],
    inputs: Vec<Input>,
    placement: Placement,
    limits: &'a Limits,
    /// Set by [`Self::read_ahead`].
    already_read: Option<Result<ReadAhead, ReadError>>,
}

/// Returns the context for an error in reading this path.
pub fn cannot_read(path: &Path) -> impl Fn() -> String + Copy {
    move || format!("cannot read {}", path.display())
}

/// Returns the context for an error in writing this path.
pub fn cannot_write(path: &Path) -> impl Fn() -> String + Copy {
    move || format!("cannot write {}", path.display())
}

/// Lists every file at or below these paths.
pub fn list(paths: &[PathBuf]) -> Result<Vec<LocalFile>> {
    let mut files = Vec::new();
    for path in paths {
        files.extend(files_at(path).with_context(cannot_read(path))?);
    }
    Ok(files)
}

impl ReadOptions {
    /// Lists the files at `paths`. A `selection` overrides that of the flags.
    pub fn find<'a>(
        &'a self,
        paths: &'a [PathBuf],
        selection: Option<Selection>,
    ) -> Result<RunFiles<'a>> {
        let inputs = list(paths)?.into_iter().map(Input::from).collect();

        let flags = &self.interpretation;
        let selection_of_flags =
            Selection::new(flags.select.as_deref(), flags.select_regex.as_deref())?;
        let placement = Placement {
            suite: flags.suite.clone(),
            merge: flags.merge,
            selection: selection.or(selection_of_flags),
            pattern: flags.pattern.as_deref().map(Pattern::new).transpose()?,
            ..Placement::default()
        };

        Ok(RunFiles {
            paths,
            inputs,
            placement,
            limits: &self.limits,
            already_read: None,
        })
    }
}

impl RunFiles<'_> {
    /// Does the part of reading that needs no catalog, if the run is a single file.
    ///
    /// A single file keeps only one core busy, so it pays to read it while another run is read.
    pub fn read_ahead(&mut self) {
        if self.inputs.len() == 1 {
            self.already_read = Some(ReadAhead::new(&self.inputs, &self.placement, self.limits));
        }
    }

    /// Reads the files, and adds their tests to the catalog.
    pub fn read(self, catalog: Catalog) -> Result<Reading> {
        let result = match self.already_read {
            Some(Ok(already_read)) => already_read.finish(catalog),
            Some(Err(error)) => Err(error),
            None => formats::read(&self.inputs, &self.placement, catalog, self.limits),
        };

        result.map_err(|error| match self.paths {
            // The error names files relative to the folder, so it needs the folder's name.
            [path] if path.is_dir() => anyhow!("{}: {error}", path.display()),
            _ => error.into(),
        })
    }
}

/// Reads a small text file as UTF-8, or as its byte order mark says.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(cannot_read(path))?;
    let (text, _encoding, _had_errors) = encoding_rs::UTF_8.decode(&bytes);
    Ok(text.into_owned())
}

/// Reads a rules file. Without a path, there are no rules.
pub fn read_rules(path: Option<&Path>) -> Result<Rules> {
    let Some(path) = path else {
        return Ok(Rules::default());
    };
    Rules::parse(&read_text(path)?).map_err(|error| anyhow!("{}, {error}", path.display()))
}

/// Returns the name and the content of each file at or below these paths.
///
/// Names are relative to the given folder, so that they are the same in every checkout.
pub fn read_skip_lists(paths: &[PathBuf]) -> Result<Vec<(String, Vec<u8>)>> {
    let mut files = Vec::new();
    let mut total_bytes = 0;
    for root in paths {
        for LocalFile { name, path } in list_skip_lists(root)? {
            total_bytes += path.metadata().with_context(cannot_read(&path))?.len();
            ensure!(
                total_bytes <= MAX_BYTES,
                "{} takes the total past {} MiB; name only the lists",
                path.display(),
                MAX_BYTES / BYTES_PER_MIB
            );

            let content = std::fs::read(&path).with_context(cannot_read(&path))?;
            files.push((name, content));
        }
    }
    Ok(files)
}

/// Lists one file, or the files in a folder but for the hidden ones.
fn list_skip_lists(root: &Path) -> Result<Vec<LocalFile>> {
    let is_folder = root.metadata().with_context(cannot_read(root))?.is_dir();
    let entries = WalkDir::new(root)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| !is_hidden(entry));

    let mut files = Vec::new();
    for entry in entries {
        let entry = entry.with_context(cannot_read(root))?;
        let path = entry.path();
        if is_folder && !path.is_file() {
            continue;
        }

        let name = if is_folder {
            path.strip_prefix(root)?
        } else {
            Path::new(entry.file_name())
        };
        files.push(LocalFile {
            name: name.to_string_lossy().replace('\\', "/"),
            path: path.to_owned(),
        });
    }

    ensure!(!files.is_empty(), "{} holds no files", root.display());
    Ok(files)
}

/// The path that the user named never counts as hidden.
fn is_hidden(entry: &DirEntry) -> bool {
    entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skip_lists_are_named_relative_to_their_folder_and_hidden_files_are_ignored() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("unit")).unwrap();
        for name in ["unit/a.txt", ".gitignore"] {
            std::fs::write(folder.path().join(name), "test_a").unwrap();
        }

        let paths = [folder.path().into(), folder.path().join("unit/a.txt")];
        let files = read_skip_lists(&paths).unwrap();

        let names: Vec<_> = files.iter().map(|(name, _)| name).collect();
        assert_eq!(names, ["unit/a.txt", "a.txt"]);
    }
}
