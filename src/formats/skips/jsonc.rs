//! Parses a JSON object that has comments.

use foldhash::HashMap;
use jsonc_parser::ast::{Comment, ObjectProp, Value};
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, CommentCollectionStrategy, ParseOptions, parse_to_ast};

use super::comments::{self, CommentsByLine};
use super::file::LineIndex;
use super::{FileError, file};

/// A parsed file.
pub struct Document<'a> {
    /// The members of the outermost object.
    pub members: Vec<ObjectProp<'a>>,
    pub comments: CommentsByLine,
    lines: LineIndex,
}

impl Document<'_> {
    /// Returns the line on which a value or a member starts.
    pub fn line_of(&self, node: &impl Ranged) -> usize {
        self.lines.line_at(node.start())
    }
}

pub fn parse(text: &str) -> Result<Document<'_>, FileError> {
    file::check_size(text, "JSON")?;
    let collect = CollectOptions {
        comments: CommentCollectionStrategy::Separate,
        tokens: false,
    };
    let parsed = parse_to_ast(text, &collect, &ParseOptions::default()).map_err(|error| {
        let problem = format!("not valid JSON: {}", error.kind());
        FileError::invalid(error.line_display(), problem)
    })?;
    let Some(Value::Object(root)) = parsed.value else {
        return Err(FileError::invalid(1, "expected a JSON object"));
    };

    // The parser files each comment twice, under the tokens on both its sides.
    let comment_map = parsed.comments.unwrap_or_default();
    let mut all_comments: Vec<_> = comment_map.values().flat_map(|run| run.iter()).collect();
    all_comments.sort_by_key(|comment| comment.start());
    all_comments.dedup_by_key(|comment| comment.start());

    let lines = LineIndex::new(text);
    let found_comments = text_by_line(&all_comments, &lines);
    Ok(Document {
        members: root.properties,
        comments: comments::attach(text, &found_comments, &["//", "/*", "*"]),
        lines,
    })
}

/// Returns the comments' text on each line, without the marks around it.
fn text_by_line(comments: &[&Comment<'_>], lines: &LineIndex) -> HashMap<usize, String> {
    let mut by_line = HashMap::<usize, String>::default();
    for comment in comments {
        let first_line = lines.line_at(comment.start());
        for (offset, text) in comment.text().split('\n').enumerate() {
            let text = text.trim_matches(['/', '*', '=', ' ', '\t']);
            let line = first_line + offset;
            by_line.entry(line).or_default().push_str(text);
        }
    }
    by_line
}
