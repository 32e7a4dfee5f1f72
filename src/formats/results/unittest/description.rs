//! Parses how unittest describes a test, such as `test_a (module.Class.test_a)`.

/// A name may hold brackets too, but hardly this many.
const MAX_BRACKETS: usize = 16;

const FIXTURES: [&str; 4] = [
    "setUpClass",
    "tearDownClass",
    "setUpModule",
    "tearDownModule",
];

/// A test, or a fixture of a class or module.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TestId {
    /// The module and the class, with dots between them.
    pub owner: String,
    pub name: String,
}

impl TestId {
    pub fn new(owner: &str, name: &str) -> Self {
        Self {
            owner: owner.to_owned(),
            name: name.to_owned(),
        }
    }

    /// Returns true for an entry such as `setUpClass`, which unittest does not count as a test.
    pub fn is_fixture(&self) -> bool {
        FIXTURES.contains(&self.name.as_str())
    }
}

pub struct Description<'a> {
    pub id: TestId,
    /// The name is repeated after the class, as it is from Python 3.11 on.
    pub repeats_name: bool,
    /// What follows, which is empty unless it describes a subtest.
    pub rest: &'a str,
}

impl<'a> Description<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut without_repeat = None;
        for (space, _) in text.match_indices(" (").take(MAX_BRACKETS) {
            let name = &text[..space];
            let inside = &text[space + " (".len()..];
            if name.is_empty() {
                continue;
            }
            if let Some((owner, rest)) = inside.split_once(&format!(".{name})"))
                && is_dotted_name(owner)
            {
                return Some(Self {
                    id: TestId::new(owner, name),
                    repeats_name: true,
                    rest,
                });
            }

            // The name may end in parameters such as `(np.float32)`, so the last such pair counts.
            if let Some((owner, rest)) = inside.split_once(')')
                && is_dotted_name(owner)
                && (owner.contains('.') || FIXTURES.contains(&name))
            {
                without_repeat = Some(Self {
                    id: TestId::new(owner, name),
                    repeats_name: false,
                    rest,
                });
            }
        }
        without_repeat
    }
}

fn is_dotted_name(text: &str) -> bool {
    // The name of a class that a function made holds `<locals>`.
    let is_allowed = |letter: char| letter.is_alphanumeric() || "_.<>-".contains(letter);
    text.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && text.chars().all(is_allowed)
}
