//! Reading results, rules and skip lists from files on this machine.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use walkdir::{DirEntry, WalkDir};

use crate::formats::input::{Input, LocalFile, files_at};
use crate::formats::skips::MOST_BYTES;
use crate::formats::{self, Limits, Placement, ReadAhead, ReadError, Reading, Selection};
use crate::parity::{Catalog, Merge, Rules};

/// The flags that say how files are read, here or by a server.
#[derive(Default, PartialEq, clap::Args, serde::Serialize)]
pub struct Interpretation {
    /// The tests' suite, or @file for each file's own name
    #[arg(long, value_name = "NAME")]
    suite: Option<String>,
    /// Keep only the tests with this parameter, such as numpy in test_fft[numpy], and take it out of their names
    #[arg(long, value_name = "VALUE", verbatim_doc_comment)]
    select: Option<String>,
    /// The same for a match in the class or the name, such as _cuda
    #[arg(
        long,
        value_name = "REGEX",
        conflicts_with = "select",
        allow_hyphen_values = true
    )]
    select_regex: Option<String>,
    /// Which of a test's results counts where nothing shows whether one is a retry
    #[arg(long)]
    merge: Option<Merge>,
}

#[derive(clap::Args)]
pub struct ReadOptions {
    #[command(flatten)]
    pub interpretation: Interpretation,
    #[command(flatten)]
    limits: Limits,
}

pub fn cannot_read(path: &Path) -> impl Fn() -> String + Copy {
    move || format!("cannot read {}", path.display())
}

/// One run's files, and how to read them.
pub struct RunFiles<'a> {
    paths: &'a [PathBuf],
    inputs: Vec<Input>,
    placement: Placement,
    limits: &'a Limits,
    ahead: Option<Result<ReadAhead, ReadError>>,
}

/// Every file at or below these paths.
pub fn list(paths: &[PathBuf]) -> Result<Vec<LocalFile>> {
    let listed = paths
        .iter()
        .map(|path| files_at(path).with_context(cannot_read(path)));
    Ok(listed
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .flatten()
        .collect())
}

impl ReadOptions {
    /// Lists the files at `paths`. A `selection` overrides that of the flags.
    pub fn find<'a>(
        &'a self,
        paths: &'a [PathBuf],
        selection: Option<Selection>,
    ) -> Result<RunFiles<'a>> {
        let inputs = list(paths)?.into_iter().map(Input::from).collect();
        let Interpretation {
            suite,
            select,
            select_regex,
            merge,
        } = &self.interpretation;
        let selection = selection.or(Selection::new(select.as_deref(), select_regex.as_deref())?);
        let placement = Placement {
            suite: suite.clone(),
            merge: *merge,
            selection,
            ..Placement::default()
        };
        Ok(RunFiles {
            paths,
            inputs,
            placement,
            limits: &self.limits,
            ahead: None,
        })
    }
}

impl RunFiles<'_> {
    /// A single file keeps only one core busy, so it is read beside other work.
    pub fn read_ahead(mut self) -> Self {
        self.ahead = (self.inputs.len() == 1)
            .then(|| ReadAhead::new(&self.inputs, &self.placement, self.limits));
        self
    }

    pub fn read(self, catalog: Catalog) -> Result<Reading> {
        let reading = match self.ahead {
            Some(ahead) => ahead.and_then(|ahead| ahead.finish(catalog)),
            None => formats::read(&self.inputs, &self.placement, catalog, self.limits),
        };
        reading.map_err(|error| match self.paths {
            [path] if path.is_dir() => anyhow!("{}: {error}", path.display()),
            _ => error.into(),
        })
    }
}

/// Reads a small text file as UTF-8, or as its byte order mark says.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(cannot_read(path))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Without a path, there are no rules.
pub fn read_rules(path: Option<&Path>) -> Result<Rules> {
    let Some(path) = path else {
        return Ok(Rules::default());
    };
    Rules::parse(&read_text(path)?).map_err(|error| anyhow!("{}, {error}", path.display()))
}

/// Each file's name and content. Names are relative to the given folder, so they are the same in every checkout.
pub fn read_skip_lists(paths: &[PathBuf]) -> Result<Vec<(String, Vec<u8>)>> {
    let is_hidden = |entry: &DirEntry| {
        entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let max_mib = MOST_BYTES >> 20;
    let mut files = Vec::new();
    let mut bytes = 0;
    for root in paths {
        let is_folder = root.metadata().with_context(cannot_read(root))?.is_dir();
        let before = files.len();
        for entry in WalkDir::new(root)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| !is_hidden(entry))
        {
            let entry = entry.with_context(cannot_read(root))?;
            let path = entry.path();
            if is_folder && !path.is_file() {
                continue;
            }
            bytes += path.metadata().with_context(cannot_read(path))?.len();
            ensure!(
                bytes <= MOST_BYTES,
                "{} takes the total past {max_mib} MiB; name only the lists",
                path.display()
            );
            let name = if is_folder {
                path.strip_prefix(root)?
            } else {
                Path::new(entry.file_name())
            };
            let content = std::fs::read(path).with_context(cannot_read(path))?;
            files.push((name.to_string_lossy().replace('\\', "/"), content));
        }
        ensure!(files.len() > before, "{} holds no files", root.display());
    }
    Ok(files)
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
        let found =
            read_skip_lists(&[folder.path().into(), folder.path().join("unit/a.txt")]).unwrap();
        assert_eq!(
            found.iter().map(|(name, _)| name).collect::<Vec<_>>(),
            ["unit/a.txt", "a.txt"]
        );
    }
}
