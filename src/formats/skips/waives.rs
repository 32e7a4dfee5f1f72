//! TensorRT-LLM's `waives.txt`: `[full:GPU/]id MARKER [(reason)]`.

use regex::regex;

use super::heading::{lines_with_headings, with_reason};
use super::removal::Layout;
use super::{FileError, ListBuilder, file, python_ids};
use crate::parity::ledger::skip_lists::{Listing, MAY_PASS};

pub fn recognises(_: &str, text: &str) -> bool {
    let waive = regex!(r"^[^\s#]*(?:\.py|/)[^#]*\s(?:SKIP|XFAIL|UNSTABLE|TIMEOUT)\s*(?:[(#]|$)");
    file::most_lines(text, |line| waive.is_match(line))
}

pub fn read(text: &str, list: &mut ListBuilder) -> Result<(), FileError> {
    list.set_layout(Layout::Lines);
    let waive = regex!(
        r"^(?:full:(?<gpu>[^/]+)/)?(?<id>[^#]+?)(?:\s+TIMEOUT\s*\(\d+\))?\s+(?<marker>SKIP|XFAIL|UNSTABLE)\b(?<rest>.*)"
    );
    for (line, content, above) in lines_with_headings(text) {
        let Some(found) = waive.captures(content) else {
            if !content.contains(" TIMEOUT") {
                list.warn(
                    line,
                    "the line is left out: it has no SKIP, XFAIL or UNSTABLE",
                );
            }
            continue;
        };
        let id = &found["id"];
        let matcher = match id.starts_with("unittest/") {
            true => python_ids::exact(&format!("test_unittests.py::test_unittests_v2[{id}]")),
            false => python_ids::exact(id),
        };
        let listing = Listing {
            test: id.to_owned(),
            on: found
                .name("gpu")
                .map(|gpu| gpu.as_str().to_owned())
                .into_iter()
                .collect(),
            tags: (&found["marker"] == "UNSTABLE")
                .then(|| MAY_PASS.to_owned())
                .into_iter()
                .collect(),
            line,
            ..Listing::default()
        };
        let rest = found["rest"].trim();
        let (reason, beside) = match regex!(r"^\((.*?)\)\s*(?:#(.*))?$").captures(rest) {
            Some(parts) => (
                parts.get(1).map_or("", |it| it.as_str()),
                parts.get(2).map_or("", |it| it.as_str()),
            ),
            None => (rest.trim_matches(['#', '(', ')', ' ', '\t']), ""),
        };
        list.add(
            with_reason(listing, reason, &format!("{beside} {above}")),
            matcher,
        )?;
    }
    Ok(())
}
