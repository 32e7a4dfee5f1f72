//! A JSON object with comments, and the comments on each of its lines.

use foldhash::HashMap;
use jsonc_parser::ast::{ObjectProp, Value};
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, CommentCollectionStrategy, ParseOptions, parse_to_ast};

use super::comments::{self, CommentsByLine};
use super::{FileError, file};

pub fn parse(text: &str) -> Result<(Vec<ObjectProp<'_>>, CommentsByLine), FileError> {
    file::check_size(text, "JSON")?;
    let collect = CollectOptions {
        comments: CommentCollectionStrategy::Separate,
        tokens: false,
    };
    let parsed = parse_to_ast(text, &collect, &ParseOptions::default()).map_err(|error| {
        FileError::Invalid(
            error.line_display(),
            format!("not valid JSON: {}", error.kind()),
        )
    })?;
    let Some(Value::Object(root)) = parsed.value else {
        return Err(FileError::Invalid(1, "expected a JSON object".into()));
    };
    let line_at = file::line_numbers(text);
    // The parser files each comment under the tokens on both its sides.
    let mut all: Vec<_> = parsed
        .comments
        .iter()
        .flat_map(|map| map.values())
        .flat_map(|run| run.iter())
        .collect();
    all.sort_by_key(|comment| comment.start());
    all.dedup_by_key(|comment| comment.start());
    let mut found = HashMap::<usize, String>::default();
    for comment in all {
        for (line, words) in (line_at(comment.start())..).zip(comment.text().split('\n')) {
            found
                .entry(line)
                .or_default()
                .push_str(words.trim_matches(['/', '*', '=', ' ', '\t']));
        }
    }
    Ok((
        root.properties,
        comments::attach(text, &found, &["//", "/*", "*"]),
    ))
}
