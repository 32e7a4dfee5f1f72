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

/// Each message follows the file's name.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// Among other files it is ignored.
    #[error(" is not a skip list: {0}")]
    Unrelated(String),
    /// A list with a mistake on this line. Reading on without it would make its tests look enabled.
    #[error(":{0}: {1}")]
    Invalid(usize, String),
    #[error(" holds only definitions; give it with the groups that use them")]
    OnlyDefinitions,
}

impl FileError {
    /// A mistake is an error only in a file that is clearly a list.
    pub fn unrelated_unless(self, is_a_list: bool) -> Self {
        match self {
            Self::Invalid(line, why) if !is_a_list => {
                Self::Unrelated(format!("line {line}: {why}"))
            }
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
