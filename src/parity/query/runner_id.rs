//! Finds a test by the id that its runner prints, such as `tests/test_ops.py::TestOps::test_add` or `Gemm.Fp16`.

use crate::parity::ingest::parameters::name_stem;
use crate::parity::{Catalog, Group, GroupId, RenamedId};

/// The name must begin within so many parts of the id.
const MOST_PARTS: usize = 16;

pub struct RunnerId {
    /// By group: what the id says of its tests' names, if it names the group. Empty for all of them.
    names: Vec<Option<String>>,
}

/// Paths, modules, classes and Bazel labels in one spelling, with a dot before each part.
fn dotted(text: &str) -> String {
    let text = text
        .strip_suffix(".py")
        .unwrap_or(text)
        .replace(".py::", ".")
        .to_lowercase();
    text.split(['.', '/', '\\', ':'])
        .filter(|part| !part.is_empty())
        .flat_map(|part| [".", part])
        .collect()
}

/// A runner's paths may begin in another folder than those of its report.
fn is_same_place(one: &str, other: &str) -> bool {
    !one.is_empty() && !other.is_empty() && (one.ends_with(other) || other.ends_with(one))
}

impl RunnerId {
    /// None unless the text names some group.
    pub fn new(text: &str, catalog: &Catalog<RenamedId>) -> Option<Self> {
        let ends = regex::regex!(r"::|\.")
            .find_iter(text)
            .take(MOST_PARTS)
            .filter(|end| end.end() < text.len());
        let mut readings: Vec<_> = ends
            .map(|end| (dotted(&text[..end.start()]), &text[end.end()..]))
            .collect();
        readings.retain(|(_, name)| *name != "py" && !name.starts_with("py::"));
        let whole = (text.contains(".py") || text.starts_with("//")).then(|| dotted(text));
        if readings.is_empty() && whole.is_none() {
            return None;
        }
        let name_in = |group: &Group| {
            let suite = dotted(&group.suite);
            let place = format!("{suite}{}", dotted(&group.class));
            let is_whole = whole
                .iter()
                .any(|whole| is_same_place(whole, &suite) || is_same_place(whole, &place));
            let reading = readings
                .iter()
                .find(|(owner, _)| is_same_place(owner, &place));
            if is_whole {
                Some(String::new())
            } else {
                reading.map(|(_, name)| name.to_string())
            }
        };
        let names: Vec<_> = catalog
            .groups()
            .iter()
            .map(|group| name_in(group))
            .collect();
        names.iter().any(Option::is_some).then_some(Self { names })
    }

    /// An id without parameters stands for all of them, as it does for the runner.
    pub fn names(&self, test: RenamedId, group: GroupId, catalog: &Catalog<RenamedId>) -> bool {
        self.names[group as usize].as_ref().is_some_and(|wanted| {
            let name = catalog.name(test);
            wanted.is_empty()
                || wanted.eq_ignore_ascii_case(name)
                || wanted.eq_ignore_ascii_case(name_stem(name))
        })
    }
}
