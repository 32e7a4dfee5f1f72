//! PyTorch's disabled tests: `"test_x (__main__.TestClass)": [issue number, issue URL, [platforms]]`.

use serde_json::Value;
use serde_json::value::RawValue;

use super::{FileError, ListBuilder, file};
use crate::parity::ledger::skip_lists::{Listing, SkipMatcher};

pub fn read(text: &str, list: &mut ListBuilder) -> Result<(), FileError> {
    let not_json = |error: serde_json::Error| match text.contains("(__main__.") {
        true => FileError::Invalid(error.line(), format!("not valid JSON: {error}")),
        false => FileError::Unrelated(format!("it is not valid JSON: {error}")),
    };
    let mut reader = serde_json::Deserializer::from_str(text);
    // Keeps duplicate keys, and each value's place in the text.
    let members =
        tuple_vec_map::deserialize::<String, &RawValue, _>(&mut reader).map_err(not_json)?;
    reader.end().map_err(not_json)?;
    if !members.is_empty() && members.iter().all(|(key, _)| matcher(key).is_none()) {
        return Err(FileError::Unrelated(
            "it is JSON, but not of hip-tests, PyTorch, ONNX Runtime or IREE".into(),
        ));
    }
    let line_at = file::line_numbers(text);
    for (test, raw) in members {
        let line = line_at(raw.get().as_ptr().addr() - text.as_ptr().addr());
        let Some(matcher) = matcher(&test) else {
            list.warn(
                line,
                &format!("{test} is left out: it is not written as test_x (__main__.TestClass)"),
            );
            continue;
        };
        let (issue, on) = issue_and_platforms(raw).ok_or_else(|| {
            FileError::Invalid(
                line,
                format!("{test} needs an issue's URL and a list of platforms"),
            )
        })?;
        let reason = if issue.is_empty() {
            String::new()
        } else {
            format!("Disabled by {issue}")
        };
        list.add(
            Listing {
                test,
                on,
                reason,
                line,
                ..Listing::default()
            },
            matcher,
        )?;
    }
    Ok(())
}

pub fn matcher(key: &str) -> Option<SkipMatcher> {
    let (name, owner) = key.trim().strip_suffix(')')?.rsplit_once(" (")?;
    let name = name.trim();
    let mut segments = owner.rsplit('.');
    // Python 3.11 and later repeat the method after the class.
    let class = segments
        .find(|segment| *segment != name)
        .filter(|class| !class.is_empty() && owner.contains('.'))?;
    (name.starts_with("test") && !class.contains(' ')).then(|| SkipMatcher::Pytorch {
        class: class.to_owned(),
        name: name.to_owned(),
    })
}

/// The issue's number comes first in some revisions only.
fn issue_and_platforms(raw: &RawValue) -> Option<(String, Vec<String>)> {
    let mut parts: Vec<Value> = serde_json::from_str(raw.get()).ok()?;
    let platforms = serde_json::from_value(parts.pop()?).ok()?;
    Some((serde_json::from_value(parts.pop()?).ok()?, platforms))
}
