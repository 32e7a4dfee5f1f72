//! ONNX Runtime's `onnx_backend_test_series_filters.jsonc`.
//!
//! It has lists of regular expressions. A list's key may name the one provider that it is for.

use jsonc_parser::ast::{ObjectProp, Value};
use regex::regex;

use super::heading::Block;
use super::jsonc::Document;
use super::{FileError, ListBuilder, expression, file, jsonc};
use crate::parity::ledger::skip_lists::SkipMatcher;

/// One element of a list.
struct Filter<'a> {
    pattern: &'a str,
    opset: Option<&'a str>,
}

pub fn recognises(_name: &str, text: &str) -> bool {
    let key =
        regex!(r#""(?:current_failing_tests|failing_permanently|unsupported_usages)\w*"\s*:"#);
    file::is_json(text) && key.is_match(text)
}

pub fn read(text: &str, list: &mut ListBuilder) -> Result<(), FileError> {
    let document = jsonc::parse(text)?;
    for member in &document.members {
        read_filters(member, &document, list)?;
    }
    Ok(())
}

fn read_filters(
    member: &ObjectProp<'_>,
    document: &Document<'_>,
    list: &mut ListBuilder,
) -> Result<(), FileError> {
    let key = member.name.as_str();
    let key_line = document.line_of(member);
    let Some(array) = member.value.as_array() else {
        let problem = format!("{key} must be a list of regular expressions");
        return Err(FileError::invalid(key_line, problem));
    };
    let provider = provider(key);
    let is_permanent = key.starts_with("failing_permanently") || key == "unsupported_usages";

    let mut block = Block::new(document.comments.at(key_line).on_the_line());
    for element in &array.elements {
        let line = document.line_of(element);
        let Some(filter) = parse_filter(element) else {
            let problem = "expected an expression, or [opset, expression]";
            return Err(FileError::invalid(line, problem));
        };
        let expression = expression::from_python(filter.pattern);
        expression::check(&expression, line, list)?;

        let mut listing = block.listing(filter.pattern, line, &document.comments.at(line));
        listing.on.extend(provider.map(str::to_owned));
        listing.tags.extend(filter.opset.map(str::to_owned));
        listing.permanent = is_permanent;
        list.add_or_merge(listing, SkipMatcher::Regex { expression })?;
    }
    Ok(())
}

/// Reads `"pattern"` or `["opset", "pattern"]`.
fn parse_filter<'a>(element: &'a Value<'_>) -> Option<Filter<'a>> {
    if let Some(array) = element.as_array()
        && let [opset, pattern] = array.elements.as_slice()
    {
        return Some(Filter {
            pattern: non_empty_string(pattern)?,
            opset: Some(non_empty_string(opset)?),
        });
    }
    Some(Filter {
        pattern: non_empty_string(element)?,
        opset: None,
    })
}

fn non_empty_string<'a>(value: &'a Value<'_>) -> Option<&'a str> {
    match value.as_string_lit()?.value.as_ref() {
        "" => None,
        text => Some(text),
    }
}

/// Returns `DML` for `current_failing_tests_pure_DML`.
///
/// An opset or a precision at the key's end does not narrow the list.
fn provider(key: &str) -> Option<&str> {
    let pattern = regex!(
        r"(?x) ^(?:current_failing_tests|failing_permanently)_ (?:pure_)?
        (?<provider>.+?) (?:_opset\d+|_FP\d+)?$"
    );
    let captures = pattern.captures(key)?;
    Some(captures.name("provider")?.as_str())
}
