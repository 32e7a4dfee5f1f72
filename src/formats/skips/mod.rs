//! The table of skip list formats. A new format is a file in this folder and a row in the table.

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

use regex::regex;

use self::builder::ListBuilder;
use self::error::FileError;
pub use self::error::SkipListError;
use self::yaml::{Node, SharedAnchors};
use super::text;
use crate::parity::ledger::skip_lists::SkipEntry;

/// A status CSV of a whole PyTorch run has about 150 MB.
pub const MOST_BYTES: u64 = 512 << 20;

#[derive(Debug, Default)]
pub struct SkipList {
    pub entries: Vec<SkipEntry>,
    pub warnings: Vec<String>,
    /// By file: how its entries are laid out, where they can be removed.
    layouts: std::collections::BTreeMap<String, removal::Layout>,
}

/// How a format is recognised and read: from the file's name in lower case and its text, or from its YAML.
enum Reader {
    Text(
        fn(&str, &str) -> bool,
        fn(&str, &mut ListBuilder) -> Result<(), FileError>,
    ),
    Yaml(
        fn(&Node) -> bool,
        fn(&Node, &mut ListBuilder) -> Result<(), FileError>,
    ),
}

/// Text is tried before YAML, and the first row that recognises a file wins. Any other text is a plain list.
const FORMATS: &[Reader] = &[
    Reader::Text(hip_json::recognises, hip_json::read),
    Reader::Text(onnxruntime::recognises, onnxruntime::read),
    Reader::Text(iree::recognises, iree::read),
    Reader::Text(|_, text| file::is_json(text), pytorch::read),
    Reader::Text(sheet::recognises, sheet::read),
    Reader::Text(python_dict::recognises, python_dict::read),
    Reader::Text(waives::recognises, waives::read),
    Reader::Text(mesa::recognises_patterns, mesa::read_patterns),
    Reader::Text(mesa::recognises_fails, mesa::read_fails),
    Reader::Yaml(chipstar::recognises, chipstar::read),
    Reader::Yaml(cuml::recognises, cuml::read),
    Reader::Yaml(categories::recognises, categories::read),
    Reader::Yaml(hip_yaml::recognises, hip_yaml::read),
];

/// Reads files, each with its name, as one list.
pub fn read(files: &[(String, Vec<u8>)]) -> Result<SkipList, SkipListError> {
    let texts: Vec<_> = files
        .iter()
        .map(|(name, bytes)| (text::name(name), file::decode(bytes)))
        .collect();
    let mut anchors = SharedAnchors::default();
    for (name, text) in &texts {
        if let Some(text) = text
            .as_ref()
            .ok()
            .filter(|text| hip_yaml::has_definitions(text))
        {
            anchors.learn(text).map_err(|error| error.in_file(name))?;
        }
    }
    let mut has_a_list = false;
    let mut unrelated = Vec::new();
    let mut builder = ListBuilder::default();
    for (name, text) in texts {
        builder.start_file(&name);
        match text.and_then(|text| read_one(&text, &anchors, files.len() == 1, &mut builder)) {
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
        return Err(match (files, unrelated.into_iter().next()) {
            ([], _) => SkipListError::NoFiles,
            ([_], Some(error)) => error,
            (_, Some(first)) => SkipListError::AllUnrelated {
                files: files.len(),
                first: Box::new(first),
            },
            ([(name, _), ..], None) => FileError::OnlyDefinitions.in_file(&text::name(name)),
        });
    }
    builder.list.warnings.extend(
        unrelated
            .iter()
            .map(|error| format!("passed over: {error}")),
    );
    Ok(builder.list)
}

fn read_one(
    text: &str,
    anchors: &SharedAnchors,
    is_alone: bool,
    list: &mut ListBuilder,
) -> Result<(), FileError> {
    if let Some((before, _)) = text.split_once(char::REPLACEMENT_CHARACTER) {
        list.warn(
            before.split('\n').count(),
            "some letters are unreadable; save the file as UTF-8",
        );
    }
    for reader in FORMATS {
        if let Reader::Text(recognises, read) = reader
            && recognises(&list.file.to_lowercase(), text)
        {
            return read(text, list);
        }
    }
    let known_key = regex!(
        r#"(?mx) ^(?:[^\#\n]*[{,])?\ *["']?(?:disabled|unsupported|test_categories|exclude_gpu|TOTAL_TESTS)["']?:
        | :\ +\*level_ | ^-\ +reason:"#
    );
    // A key alone is not enough: a filter's patterns end in a colon too.
    let block = regex!(
        r#"(?m)^["']?[\w.-]+["']? *:(?: +[&#].*)? *\n(?:\s*(?:#.*)?\n)* +[^\s#]|^ *- +\w+:\s"#
    );
    if !block.is_match(text) && !known_key.is_match(text) {
        return plain::read(text, is_alone, list);
    }
    let document = yaml::parse(text, anchors)
        .map_err(|error| error.unrelated_unless(known_key.is_match(text)))?;
    match FORMATS
        .iter()
        .find(|reader| matches!(reader, Reader::Yaml(recognises, _) if recognises(&document.root)))
    {
        Some(Reader::Yaml(_, read)) => read(&document.root, list)?,
        _ if hip_yaml::has_definitions(text) => return Err(FileError::OnlyDefinitions),
        _ => {
            return Err(FileError::Unrelated(
                "it is YAML, but not of hip-tests, test_categories, chipStar or cuML".into(),
            ));
        }
    }
    document
        .warnings
        .iter()
        .for_each(|(line, warning)| list.warn(*line, warning));
    Ok(())
}
