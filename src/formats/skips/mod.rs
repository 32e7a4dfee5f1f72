//! Reads the lists in which projects disable tests or expect them to fail.
//!
//! A new format is a file in this folder, and a row in [`TEXT_FORMATS`] or [`YAML_FORMATS`].

mod builder;
mod categories;
mod chipstar;
mod comments;
mod cuml;
mod error;
mod expression;
mod file;
mod heading;
mod hip_json;
mod hip_yaml;
mod iree;
mod jsonc;
mod mesa;
mod misplaced_keys;
mod onnxruntime;
mod plain;
mod plain_line;
mod preprocessor;
mod python_dict;
mod python_ids;
mod python_tokens;
mod pytorch;
pub mod removal;
mod sheet;
#[cfg(test)]
mod tests;
mod waives;
mod yaml;
mod yaml_parser;

use std::borrow::Cow;
use std::collections::BTreeMap;

use regex::regex;

use self::builder::ListBuilder;
use self::error::FileError;
pub use self::error::SkipListError;
use self::yaml::Node;
use self::yaml_parser::SharedAnchors;
use super::{MIB, text};
use crate::parity::ledger::skip_lists::SkipEntry;

/// The limit on all of a list's files together. A status CSV of a PyTorch run has about 150 MB.
pub const MAX_BYTES: u64 = 512 * MIB as u64;

/// The entries of one or more files.
#[derive(Debug, Default)]
pub struct SkipList {
    pub entries: Vec<SkipEntry>,
    pub warnings: Vec<String>,
    /// The layout of each file from which entries can be removed.
    layouts: BTreeMap<String, removal::Layout>,
}

/// A format that is read from the file's text.
struct TextFormat {
    recognises: fn(lowercase_name: &str, text: &str) -> bool,
    read: fn(text: &str, list: &mut ListBuilder) -> Result<(), FileError>,
}

/// A format that is read from the file's parsed YAML.
struct YamlFormat {
    recognises: fn(root: &Node) -> bool,
    read: fn(root: &Node, list: &mut ListBuilder) -> Result<(), FileError>,
}

/// These are tried first, and the first one that recognises a file reads it.
const TEXT_FORMATS: &[TextFormat] = &[
    TextFormat {
        recognises: hip_json::recognises,
        read: hip_json::read,
    },
    TextFormat {
        recognises: onnxruntime::recognises,
        read: onnxruntime::read,
    },
    TextFormat {
        recognises: iree::recognises,
        read: iree::read,
    },
    TextFormat {
        recognises: pytorch::recognises,
        read: pytorch::read,
    },
    TextFormat {
        recognises: sheet::recognises,
        read: sheet::read,
    },
    TextFormat {
        recognises: python_dict::recognises,
        read: python_dict::read,
    },
    TextFormat {
        recognises: waives::recognises,
        read: waives::read,
    },
    TextFormat {
        recognises: mesa::recognises_patterns,
        read: mesa::read_patterns,
    },
    TextFormat {
        recognises: mesa::recognises_fails,
        read: mesa::read_fails,
    },
];

/// These are tried next, if the file looks like YAML. Any other file is a plain list.
const YAML_FORMATS: &[YamlFormat] = &[
    YamlFormat {
        recognises: chipstar::recognises,
        read: chipstar::read,
    },
    YamlFormat {
        recognises: cuml::recognises,
        read: cuml::read,
    },
    YamlFormat {
        recognises: categories::recognises,
        read: categories::read,
    },
    YamlFormat {
        recognises: hip_yaml::recognises,
        read: hip_yaml::read,
    },
];

struct DecodedFile<'a> {
    name: Cow<'a, str>,
    text: Result<String, FileError>,
}

/// Reads files, each given as its name and its content, as one list.
///
/// A file that is no skip list gets a warning, as long as some other file is one.
pub fn read(files: &[(String, Vec<u8>)]) -> Result<SkipList, SkipListError> {
    let mut decoded_files = Vec::new();
    for (name, bytes) in files {
        decoded_files.push(DecodedFile {
            name: text::name(name),
            text: file::decode(bytes),
        });
    }
    let anchors = shared_anchors(&decoded_files)?;
    let is_only_file = files.len() == 1;

    let mut builder = ListBuilder::default();
    let mut has_a_list = false;
    let mut unrelated = Vec::new();
    for DecodedFile { name, text } in decoded_files {
        builder.start_file(&name);
        let result = text.and_then(|text| read_file(&text, &anchors, is_only_file, &mut builder));
        match result {
            Ok(()) => {
                builder.finish_file();
                has_a_list = true;
            }
            Err(FileError::OnlyDefinitions) => {}
            Err(error @ FileError::Unrelated(_)) => unrelated.push(error.in_file(&name)),
            Err(error) => return Err(error.in_file(&name)),
        }
    }
    if !has_a_list {
        return Err(no_list_error(files, unrelated));
    }

    let mut list = builder.finish();
    for error in unrelated {
        list.warnings.push(format!("passed over: {error}"));
    }
    Ok(list)
}

/// Collects the anchors of hip-tests' definitions, which its other files use.
fn shared_anchors(files: &[DecodedFile<'_>]) -> Result<SharedAnchors, SkipListError> {
    let mut anchors = SharedAnchors::default();
    for file in files {
        if let Ok(text) = &file.text
            && hip_yaml::has_definitions(text)
        {
            let result = anchors.learn(text);
            result.map_err(|error| error.in_file(&file.name))?;
        }
    }
    Ok(anchors)
}

/// Explains why none of the files gave a list.
fn no_list_error(files: &[(String, Vec<u8>)], unrelated: Vec<SkipListError>) -> SkipListError {
    let Some((first_name, _)) = files.first() else {
        return SkipListError::NoFiles;
    };
    match unrelated.into_iter().next() {
        None => FileError::OnlyDefinitions.in_file(&text::name(first_name)),
        Some(error) if files.len() == 1 => error,
        Some(error) => SkipListError::AllUnrelated {
            files: files.len(),
            first: Box::new(error),
        },
    }
}

/// Detects one file's format, and adds its entries to the list.
fn read_file(
    text: &str,
    anchors: &SharedAnchors,
    is_only_file: bool,
    list: &mut ListBuilder,
) -> Result<(), FileError> {
    if let Some((before, _)) = text.split_once(char::REPLACEMENT_CHARACTER) {
        let line = before.split('\n').count();
        list.warn(line, "some letters are unreadable; save the file as UTF-8");
    }

    let lowercase_name = list.file_name().to_lowercase();
    for format in TEXT_FORMATS {
        if (format.recognises)(&lowercase_name, text) {
            return (format.read)(text, list);
        }
    }
    if has_yaml_block(text) || has_known_yaml_key(text) {
        read_yaml(text, anchors, list)
    } else {
        plain::read(text, is_only_file, list)
    }
}

fn read_yaml(text: &str, anchors: &SharedAnchors, list: &mut ListBuilder) -> Result<(), FileError> {
    let document = match yaml_parser::parse(text, anchors) {
        Ok(document) => document,
        Err(error) if has_known_yaml_key(text) => return Err(error),
        Err(error) => return Err(error.into_unrelated()),
    };

    let format = YAML_FORMATS
        .iter()
        .find(|format| (format.recognises)(&document.root));
    let Some(format) = format else {
        if hip_yaml::has_definitions(text) {
            return Err(FileError::OnlyDefinitions);
        }
        return Err(FileError::unrelated(
            "it is YAML, but not of hip-tests, test_categories, chipStar or cuML",
        ));
    };

    (format.read)(&document.root, list)?;
    for warning in &document.warnings {
        list.warn(warning.line, &warning.message);
    }
    Ok(())
}

/// Whether the text has a key that only the YAML lists have, even if it is not valid YAML.
fn has_known_yaml_key(text: &str) -> bool {
    let known_key = regex!(
        r#"(?mx)
        ^(?:[^\#\n]*[{,])? \ * ["']?
            (?: disabled | unsupported | test_categories | exclude_gpu | TOTAL_TESTS ) ["']?:
        | :\ +\*level_
        | ^-\ +reason:"#
    );
    known_key.is_match(text)
}

/// Whether the text has a key with an indented block below it, or a list item with a key.
///
/// A key alone is not enough, because the patterns of a googletest filter end in a colon too.
fn has_yaml_block(text: &str) -> bool {
    let block = regex!(
        r#"(?m)^["']?[\w.-]+["']? *:(?: +[&#].*)? *\n(?:\s*(?:#.*)?\n)* +[^\s#]|^ *- +\w+:\s"#
    );
    block.is_match(text)
}
