//! Turns comments into reasons. A heading is a comment that explains the tests after it.

use regex::regex;

use super::builder::new_listing;
use super::comments::{Comments, is_commented_out_entry};
use super::file;
use crate::formats::text;
use crate::parity::ledger::skip_lists::Listing;
use crate::parity::ledger::tickets;

const NUMBER_WORDS: [&str; 12] = [
    "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven",
    "twelve",
];

/// The heading that is in force at some line of a file.
#[derive(Default)]
pub struct Heading {
    text: String,
    /// The last test below the heading, without the ` - <type>` of a templated test.
    last_test: Option<String>,
    /// How many more tests it explains, if it counts them, as in "the next two tests hang".
    tests_left: Option<usize>,
}

impl Heading {
    /// Adds a line of comment. A comment that follows a test starts a new heading.
    pub fn add(&mut self, comment: &str) {
        self.end_if_used();
        self.text = text::message(&format!("{} {comment}", self.text));
    }

    /// Ends the heading if any test has followed it.
    pub fn end_if_used(&mut self) {
        if self.last_test.is_some() {
            *self = Self::default();
        }
    }

    /// Moves on to the next test, and returns the heading's text if it reaches that far.
    ///
    /// The last test that a heading counts keeps it for its further types.
    pub fn reason_for(&mut self, test: &str) -> String {
        let test = test.split(" - ").next().unwrap_or(test);
        if self.last_test.is_none() {
            self.tests_left = tests_counted(&self.text);
        }

        let is_another_test = self.last_test.as_deref() != Some(test);
        match self.tests_left {
            Some(0) if is_another_test => self.text.clear(),
            Some(0) | None => {}
            Some(left) => self.tests_left = Some(left - 1),
        }
        self.last_test = Some(test.to_owned());
        self.text.clone()
    }
}

/// Returns how many tests a comment says that it is about.
///
/// "Below test" is no count, because hip-tests writes it above any number of tests.
fn tests_counted(comment: &str) -> Option<usize> {
    let pattern = regex!(
        r"(?ix) \b(?:
            (?:below|following|next)
                \ (?<number>[0-9]+|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve)
                \ test
            | (?:following|next)\ test (?:\ ?(?<several>cases|suites?))? \b
        )"
    );
    let captures = pattern.captures(comment)?;
    match captures.name("number") {
        Some(number) => parse_number(number.as_str()),
        None if captures.name("several").is_some() => None,
        None => Some(1),
    }
}

fn parse_number(number: &str) -> Option<usize> {
    if let Ok(value) = number.parse() {
        return Some(value);
    }
    let index = NUMBER_WORDS
        .iter()
        .position(|word| word.eq_ignore_ascii_case(number))?;
    Some(index + 1)
}

/// A line of a text list that is neither empty nor a comment.
pub struct Line<'a> {
    pub number: usize,
    pub content: &'a str,
    /// The text of the heading that explains it, which may be empty.
    pub heading: String,
}

/// Returns the lines of a list that has `#` comments. An empty line ends a heading.
pub fn lines_with_headings(text: &str) -> impl Iterator<Item = Line<'_>> {
    let mut heading = Heading::default();
    file::numbered_lines(text).filter_map(move |(number, written)| {
        let content = written.trim();
        if content.is_empty() {
            heading = Heading::default();
            return None;
        }
        if content.starts_with('#') {
            let comment = content.trim_matches(['#', '=', '-', ' ', '\t']);
            if is_commented_out_entry(comment) {
                // It still counts as one of the heading's tests.
                heading.reason_for(comment);
            } else {
                heading.add(comment);
            }
            return None;
        }
        Some(Line {
            number,
            content,
            heading: heading.reason_for(content),
        })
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

    /// Returns the listing of the next item, with the reason and the tickets from the comments.
    pub fn listing(&mut self, test: &str, line: usize, comments: &Comments) -> Listing {
        // Several items may share a line, whose heading must be read only once.
        if line != self.previous_line {
            if comments.follows_empty_line {
                self.heading = Heading::default();
            }
            if !comments.above.is_empty() {
                self.heading.add(&comments.above);
            }
        }
        self.previous_line = line;

        let own_comment = format!("{} {}", comments.beside, comments.within);
        let heading = self.heading.reason_for(test);
        let mut listing = new_listing(test, line);
        set_reason(&mut listing, own_comment.trim(), &heading);
        listing.reason = join_reasons(&listing.reason, &self.reason);
        listing
    }
}

/// Joins two reasons, unless one contains the other.
///
/// That is common, because an item on its key's line has the key's comment too.
pub fn join_reasons(first: &str, second: &str) -> String {
    if first.contains(second) {
        first.to_owned()
    } else if second.contains(first) {
        second.to_owned()
    } else {
        format!("{first}; {second}")
    }
}

/// Sets the test's own comment as the reason, or else the wider one. The tickets of both count.
pub fn set_reason(listing: &mut Listing, own_comment: &str, wider_comment: &str) {
    let both = format!("{own_comment} {wider_comment}");
    listing.tickets = tickets::find(&text::plain(&both));
    listing.reason = if own_comment.trim().is_empty() {
        wider_comment.to_owned()
    } else {
        own_comment.to_owned()
    };
}
