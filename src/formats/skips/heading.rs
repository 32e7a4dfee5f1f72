//! A comment that explains the tests after it, and how far it reaches.

use regex::regex;

use super::comments::{Comments, is_an_entry};
use crate::formats::text;
use crate::parity::ledger::skip_lists::Listing;
use crate::parity::ledger::tickets;

const NUMBERS: [&str; 12] = [
    "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven",
    "twelve",
];

#[derive(Default)]
pub struct Heading {
    text: String,
    /// Without its ` - <type>`.
    last_explained: Option<String>,
    /// Where the comment counts its tests.
    tests_left: Option<usize>,
}

impl Heading {
    /// A comment after a test starts a new heading.
    pub fn add(&mut self, comment: &str) {
        self.end_if_used();
        self.text = text::message(&format!("{} {comment}", self.text));
    }

    pub fn end_if_used(&mut self) {
        if self.last_explained.is_some() {
            *self = Self::default();
        }
    }

    /// Empty past the tests that the comment counts. The last of those keeps it for its other types.
    pub fn reason_for(&mut self, test: &str) -> String {
        let test = test.split(" - ").next().unwrap_or(test);
        if self.last_explained.is_none() {
            self.tests_left = tests_counted(&self.text);
        }
        if self.tests_left == Some(0) && self.last_explained.as_deref() != Some(test) {
            self.text.clear();
        }
        self.tests_left = self.tests_left.map(|left| left.saturating_sub(1));
        self.last_explained = Some(test.to_owned());
        self.text.clone()
    }
}

/// Each line that is neither empty nor a `#` comment: its number, its content, and the comment above it.
pub fn lines_with_headings(text: &str) -> impl Iterator<Item = (usize, &str, String)> {
    let mut heading = Heading::default();
    (1..)
        .zip(text.lines().map(str::trim))
        .filter_map(move |(line, content)| {
            let comment = content
                .starts_with('#')
                .then(|| content.trim_matches(['#', '=', '-', ' ', '\t']));
            match comment {
                _ if content.is_empty() => heading = Heading::default(),
                Some(entry) if is_an_entry(entry) => drop(heading.reason_for(entry)),
                Some(comment) => heading.add(comment),
                None => return Some((line, content, heading.reason_for(content))),
            }
            None
        })
}

/// Gives the items of one list in YAML, JSON or Python their reasons, in order.
pub struct Block {
    /// The comment on the whole list.
    reason: String,
    heading: Heading,
    previous_line: usize,
}

impl Block {
    pub fn new(reason: String) -> Self {
        Self {
            reason,
            heading: Heading::default(),
            previous_line: 0,
        }
    }

    pub fn listing(&mut self, test: &str, line: usize, comments: &Comments) -> Listing {
        if std::mem::replace(&mut self.previous_line, line) != line {
            if comments.follows_empty_line {
                self.heading = Heading::default();
            }
            if !comments.above.is_empty() {
                self.heading.add(&comments.above);
            }
        }
        let listing = Listing {
            test: test.to_owned(),
            line,
            ..Listing::default()
        };
        let own = format!("{} {}", comments.beside, comments.within);
        let listing = with_reason(listing, own.trim(), &self.heading.reason_for(test));
        Listing {
            reason: join_reasons(&listing.reason, &self.reason),
            ..listing
        }
    }
}

/// Avoids repeats: an item on its key's line has the key's comment too.
pub fn join_reasons(first: &str, second: &str) -> String {
    match (first.contains(second), second.contains(first)) {
        (true, _) => first.to_owned(),
        (_, true) => second.to_owned(),
        _ => format!("{first}; {second}"),
    }
}

/// "Below test" is no count: hip-tests writes it above any number of tests.
fn tests_counted(comment: &str) -> Option<usize> {
    let count = regex!(
        r"(?ix) \b(?: (?:below|following|next)\ ([0-9]+|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve)\ test
        | (?:following|next)\ test(?:\ ?(cases|suites?))?\b )"
    );
    let found = count.captures(comment)?;
    let Some(number) = found.get(1).map(|number| number.as_str()) else {
        return found.get(2).is_none().then_some(1);
    };
    number.parse().ok().or_else(|| {
        Some(
            NUMBERS
                .iter()
                .position(|word| word.eq_ignore_ascii_case(number))?
                + 1,
        )
    })
}

/// The test's own comment is the reason, else the wider one. The tickets of both count.
pub fn with_reason(listing: Listing, own: &str, wider: &str) -> Listing {
    let tickets = tickets::find(&text::plain(&format!("{own} {wider}")));
    Listing {
        reason: if own.trim().is_empty() { wider } else { own }.to_owned(),
        tickets,
        ..listing
    }
}
