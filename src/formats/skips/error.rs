//! Why files give no skip list.

use crate::formats::text;

#[derive(Debug, thiserror::Error)]
pub enum SkipListError {
    #[error("there is no file to read")]
    NoFiles,
    #[error("{}", text::message(&format!("{file}{error}")))]
    InFile { file: String, error: FileError },
    #[error("none of the {files} files is a skip list; {first}")]
    AllUnrelated { files: usize, first: Box<Self> },
}

/// Why one file gives no entries. Each message is written to follow the file's name.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// The file is something else. Among other files, it is ignored.
    #[error(" is not a skip list: {0}")]
    Unrelated(String),
    /// The file is a list with a mistake. Ignoring it would make its tests look enabled.
    #[error(":{line}: {problem}")]
    Invalid { line: usize, problem: String },
    #[error(" holds only definitions; give it with the groups that use them")]
    OnlyDefinitions,
}

impl FileError {
    pub fn unrelated(reason: impl Into<String>) -> Self {
        Self::Unrelated(reason.into())
    }

    pub fn invalid(line: usize, problem: impl Into<String>) -> Self {
        let problem = problem.into();
        Self::Invalid { line, problem }
    }

    /// Turns a mistake into the reason to ignore a file that is not clearly a list.
    pub fn into_unrelated(self) -> Self {
        match self {
            Self::Invalid { line, problem } => Self::Unrelated(format!("line {line}: {problem}")),
            error => error,
        }
    }

    pub fn in_file(self, file: &str) -> SkipListError {
        SkipListError::InFile {
            file: file.to_owned(),
            error: self,
        }
    }
}
