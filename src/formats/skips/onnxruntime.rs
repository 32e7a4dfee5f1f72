//! ONNX Runtime's `onnx_backend_test_series_filters.jsonc`: lists of regular expressions, some for one provider.

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;
use regex::regex;

use super::heading::Block;
use super::{FileError, ListBuilder, expression, file, jsonc};
use crate::parity::ledger::skip_lists::{Listing, SkipMatcher};

pub fn recognises(_: &str, text: &str) -> bool {
    file::is_json(text)
        && regex!(r#""(?:current_failing_tests|failing_permanently|unsupported_usages)\w*"\s*:"#)
            .is_match(text)
}

pub fn read(text: &str, list: &mut ListBuilder) -> Result<(), FileError> {
    let (members, comments) = jsonc::parse(text)?;
    let line_at = file::line_numbers(text);
    for member in &members {
        let key = member.name.as_str();
        let key_line = line_at(member.start());
        let not_a_list = || {
            FileError::Invalid(
                key_line,
                format!("{key} must be a list of regular expressions"),
            )
        };
        let mut block = Block::new(comments.at(key_line).on_the_line());
        for item in &member.value.as_array().ok_or_else(not_a_list)?.elements {
            let line = line_at(item.start());
            let not_an_item = || {
                FileError::Invalid(
                    line,
                    "expected an expression, or [opset, expression]".into(),
                )
            };
            let (opset, test) = opset_and_expression(item).ok_or_else(not_an_item)?;
            let expression = expression::from_python(test);
            expression::check(&expression, line, list)?;
            let listing = Listing {
                on: provider(key).map(str::to_owned).into_iter().collect(),
                permanent: key.starts_with("failing_permanently") || key == "unsupported_usages",
                tags: opset.map(str::to_owned).into_iter().collect(),
                ..block.listing(test, line, &comments.at(line))
            };
            list.add_or_merge(listing, SkipMatcher::Regex { expression })?;
        }
    }
    Ok(())
}

fn opset_and_expression<'a>(item: &'a Value<'_>) -> Option<(Option<&'a str>, &'a str)> {
    let text = |value: &'a Value<'_>| {
        value
            .as_string_lit()
            .map(|text| &*text.value)
            .filter(|text| !text.is_empty())
    };
    match item.as_array().map(|pair| &pair.elements[..]) {
        Some([opset, test]) => Some((Some(text(opset)?), text(test)?)),
        _ => Some((None, text(item)?)),
    }
}

/// `DML` of `current_failing_tests_pure_DML`. An opset or a precision at the end does not narrow the list.
fn provider(key: &str) -> Option<&str> {
    let pattern = regex!(
        r"^(?:current_failing_tests|failing_permanently)_(?:pure_)?(.+?)(?:_opset\d+|_FP\d+)?$"
    );
    Some(pattern.captures(key)?.get(1)?.as_str())
}
