//! PyTorch's JSON of disabled tests.
//!
//! Each member is `"test_x (__main__.TestClass)": [issue number, issue URL, [platforms]]`.

use serde_json::Value;
use serde_json::value::RawValue;

use super::builder::new_listing;
use super::file::LineIndex;
use super::{FileError, ListBuilder, file};
use crate::parity::ledger::skip_lists::SkipMatcher;

/// The issue that disables a test.
struct Issue {
    url: String,
    platforms: Vec<String>,
}

/// Takes any JSON that no other format has taken. [`read`] then refuses what is not PyTorch's.
pub fn recognises(_name: &str, text: &str) -> bool {
    file::is_json(text)
}

pub fn read(text: &str, list: &mut ListBuilder) -> Result<(), FileError> {
    let members = parse_members(text).map_err(|error| syntax_error(text, &error))?;
    let names_a_test = members.iter().any(|(key, _)| matcher(key).is_some());
    if !members.is_empty() && !names_a_test {
        return Err(FileError::unrelated(
            "it is JSON, but not of hip-tests, PyTorch, ONNX Runtime or IREE",
        ));
    }

    let lines = LineIndex::new(text);
    for (test, value) in members {
        // A raw value is a slice of the text, so its address gives its offset.
        let offset = value.get().as_ptr().addr() - text.as_ptr().addr();
        let line = lines.line_at(offset);

        let Some(matcher) = matcher(&test) else {
            let warning =
                format!("{test} is left out: it is not written as test_x (__main__.TestClass)");
            list.warn(line, &warning);
            continue;
        };
        let Some(issue) = parse_issue(value) else {
            let problem = format!("{test} needs an issue's URL and a list of platforms");
            return Err(FileError::invalid(line, problem));
        };

        let mut listing = new_listing(&test, line);
        listing.on = issue.platforms;
        if !issue.url.is_empty() {
            listing.reason = format!("Disabled by {}", issue.url);
        }
        list.add(listing, matcher)?;
    }
    Ok(())
}

/// Returns the object's members in order, including those with a duplicate key.
fn parse_members(text: &str) -> serde_json::Result<Vec<(String, &RawValue)>> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let members = tuple_vec_map::deserialize(&mut deserializer)?;
    deserializer.end()?;
    Ok(members)
}

/// Broken JSON is a mistake only in a file that clearly is PyTorch's.
fn syntax_error(text: &str, error: &serde_json::Error) -> FileError {
    if text.contains("(__main__.") {
        FileError::invalid(error.line(), format!("not valid JSON: {error}"))
    } else {
        FileError::unrelated(format!("it is not valid JSON: {error}"))
    }
}

/// Reads the array from its end, because only some revisions start it with the issue's number.
fn parse_issue(value: &RawValue) -> Option<Issue> {
    let mut elements: Vec<Value> = serde_json::from_str(value.get()).ok()?;
    let platforms = serde_json::from_value(elements.pop()?).ok()?;
    let url = serde_json::from_value(elements.pop()?).ok()?;
    Some(Issue { url, platforms })
}

/// Reads unittest's `test_x (__main__.TestClass)`. Returns None for any other text.
pub fn matcher(key: &str) -> Option<SkipMatcher> {
    let (name, class_path) = key.trim().strip_suffix(')')?.rsplit_once(" (")?;
    let name = name.trim();
    if !name.starts_with("test") || !class_path.contains('.') {
        return None;
    }

    // Python 3.11 and later repeat the method after the class.
    let class = class_path.rsplit('.').find(|segment| *segment != name)?;
    if class.is_empty() || class.contains(' ') {
        return None;
    }
    Some(SkipMatcher::Pytorch {
        class: class.to_owned(),
        name: name.to_owned(),
    })
}
