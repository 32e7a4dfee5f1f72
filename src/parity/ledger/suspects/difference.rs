//! How a test's twin is spelt differently, in words and as a rename.

use crate::parity::Test;
use crate::parity::rules::Field;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Difference {
    pub field: Field,
    /// On the target.
    pub here: String,
    /// On the baseline.
    pub there: String,
    pub from: String,
    pub to: String,
}

/// One for each field that differs.
pub fn differences(here: Test<'_>, there: Test<'_>) -> Vec<Difference> {
    let fields: [(Field, &str, &str); 4] = [
        (Field::Config, &here.group.config, &there.group.config),
        (Field::Suite, &here.group.suite, &there.group.suite),
        (Field::Class, &here.group.class, &there.group.class),
        (Field::Name, here.name, there.name),
    ];
    let differing = fields.into_iter().filter(|(_, here, there)| here != there);
    differing
        .map(|(field, here, there)| Difference::new(field, here, there))
        .collect()
}

/// In bytes, not overlapping.
pub fn common_ends(a: &str, b: &str) -> (usize, usize) {
    let prefix = a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
    let suffix = a.as_bytes()[prefix..]
        .iter()
        .rev()
        .zip(b.as_bytes()[prefix..].iter().rev());
    (prefix, suffix.take_while(|(a, b)| a == b).count())
}

/// What one module has before the other, as when pytest has another rootdir: `tests.` of `tests.test_a` and `test_a`.
pub fn extra_folders<'a>(a: &'a str, b: &'a str) -> Option<&'a str> {
    a.strip_suffix(b)
        .or_else(|| b.strip_suffix(a))
        .filter(|folders| folders.ends_with('.'))
}

impl Difference {
    pub fn new(field: Field, here: &str, there: &str) -> Self {
        if let Some(folders) = extra_folders(here, there).filter(|_| field == Field::Suite) {
            let shown = |suite: &str, other: &str| {
                format!(
                    "{}*",
                    if suite.len() > other.len() {
                        folders
                    } else {
                        ""
                    }
                )
            };
            let from = format!("^{}", regex::escape(folders));
            return Self {
                field,
                here: shown(here, there),
                there: shown(there, here),
                from,
                to: String::new(),
            };
        }
        let (prefix, suffix) = if field == Field::Config {
            (0, 0)
        } else {
            common_words(here, there)
        };
        if here[..prefix].ends_with("_param") {
            let from = r"_param_\d+_".into();
            let to = "_param_".into();
            return Self {
                field,
                here: "another index".into(),
                there: "_param_N_".into(),
                from,
                to,
            };
        }
        let [here, there] = [here, there].map(|text| &text[prefix..text.len() - suffix]);
        // A rename applies to both sides, so it must not match the spelling that it makes.
        let would_change_baseline = match (prefix, suffix) {
            (0, 0) => false,
            (0, _) => there.starts_with(here),
            (_, 0) => there.ends_with(here),
            _ => there.contains(here),
        };
        let (from, to) = if would_change_baseline {
            (there, here)
        } else {
            (here, there)
        };
        let start = if prefix == 0 { "^" } else { "" };
        let end = if suffix == 0 { "$" } else { "" };
        let from = format!("{start}{}{end}", regex::escape(from));
        Self {
            field,
            here: here.into(),
            there: there.into(),
            from,
            to: to.replace('$', "$$"),
        }
    }
}

/// The common ends, cut back to whole words and so that neither text is used up.
fn common_words(a: &str, b: &str) -> (usize, usize) {
    let (mut prefix, mut suffix) = common_ends(a, b);
    while suffix > 0
        && ![a, b]
            .iter()
            .all(|text| is_boundary(text, text.len() - suffix))
    {
        suffix -= 1;
    }
    while prefix > 0
        && ![a, b]
            .iter()
            .all(|text| is_boundary(text, prefix) && prefix + suffix < text.len())
    {
        prefix -= 1;
    }
    (prefix, suffix)
}

fn is_boundary(text: &str, at: usize) -> bool {
    let Some((before, after)) = text.split_at_checked(at) else {
        return false;
    };
    match (before.chars().next_back(), after.chars().next()) {
        (Some(last), Some(next)) => {
            !next.is_alphanumeric() || !last.is_uppercase() && next.is_uppercase()
        }
        _ => true,
    }
}
