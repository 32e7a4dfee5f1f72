//! hip-tests' older `DisabledTests` array, in which comments are elements too.
//!
//! The file is JSON only after the C preprocessor has run, so it is read token by token.

use std::iter::Peekable;

use regex::{Matches, regex};

use super::builder::new_listing;
use super::file::LineIndex;
use super::heading::{Heading, set_reason};
use super::preprocessor::{Preprocessor, Targets};
use super::{FileError, ListBuilder, file};
use crate::formats::text;
use crate::parity::ledger::skip_lists::SkipMatcher;
use crate::parity::ledger::tickets;

const KEY: &str = "\"DisabledTests\"";
const NO_BREAK_SPACE: char = '\u{a0}';

pub fn recognises(_name: &str, text: &str) -> bool {
    file::is_json(text) && text.contains(KEY)
}

pub fn read(text: &str, list: &mut ListBuilder) -> Result<(), FileError> {
    let token_pattern = regex!(
        r#"(?x)
        "(?:[^"\\\n]|\\.)*"             # A string.
        | \# (?:.*\\[\x20\t]*\n)* .*    # A preprocessor line, and those that continue it.
        | //.* | (?s:/\*.*?\*/)         # A comment.
        | [^\s,]                        # Any other character but a comma.
        "#
    );
    // Only the file's name says where the list applies, as in `config_amd_linux_gfx90a.json`.
    let file_name = list.file_name().rsplit(['/', '\\']).next();
    let file_name = file_name.unwrap_or_default().to_ascii_lowercase();

    let mut reader = Reader {
        text,
        tokens: token_pattern.find_iter(text).peekable(),
        lines: LineIndex::new(text),
        system: system_in(&file_name),
        preprocessor: Preprocessor::new(architectures_in(&file_name)),
        heading: Heading::default(),
        list,
    };
    reader.skip_to_array()?;
    reader.read_array()
}

struct Reader<'a> {
    text: &'a str,
    tokens: Peekable<Matches<'static, 'a>>,
    lines: LineIndex,
    /// The vendor and operating system, such as `amd_linux`.
    system: Option<String>,
    preprocessor: Preprocessor,
    heading: Heading,
    list: &'a mut ListBuilder,
}

impl Reader<'_> {
    /// Reads up to the array's opening bracket, and follows the preprocessor lines on the way.
    fn skip_to_array(&mut self) -> Result<(), FileError> {
        for token in &mut self.tokens {
            if token.as_str() == KEY {
                break;
            }
            if let Some(directive) = token.as_str().strip_prefix('#') {
                let line = self.lines.line_at(token.start());
                self.preprocessor
                    .follow(directive.trim(), line, self.list)?;
            }
        }

        for expected in [":", "["] {
            let token = self.tokens.next();
            if token.is_none_or(|token| token.as_str() != expected) {
                let line = self.lines.line_at(self.text.find(KEY).unwrap_or_default());
                return Err(FileError::invalid(line, format!("{KEY} must be an array")));
            }
        }
        Ok(())
    }

    fn read_array(&mut self) -> Result<(), FileError> {
        let outer_depth = self.preprocessor.depth();
        let mut previous_line = None;
        while let Some(found) = self.tokens.next() {
            let token = found.as_str();
            let line = self.lines.line_at(found.start());
            let follows_empty_line = previous_line.is_some_and(|previous| line > previous + 1);
            if follows_empty_line {
                self.heading.end_if_used();
            }
            previous_line = Some(self.lines.line_at(found.end()));

            if token == "]" {
                if self.preprocessor.depth() > outer_depth {
                    return Err(FileError::invalid(line, "an #if has no #endif"));
                }
                return Ok(());
            }
            if let Some(directive) = token.strip_prefix('#') {
                self.preprocessor
                    .follow(directive.trim(), line, self.list)?;
                self.heading = Heading::default();
            } else if is_c_comment(token) {
                self.heading.add(undecorated(token));
            } else {
                self.read_element(token, line)?;
            }
        }

        let last_line = self.text.lines().count();
        let problem = format!("the file ends inside {KEY}");
        Err(FileError::invalid(last_line, problem))
    }

    /// Reads one string of the array, which is either a test's name or a comment.
    fn read_element(&mut self, token: &str, line: usize) -> Result<(), FileError> {
        let Ok(element) = serde_json::from_str::<String>(token) else {
            let problem = format!("expected a test's name in double quotes, and found {token}");
            return Err(FileError::invalid(line, problem));
        };
        let element = text::plain(&element).replace(NO_BREAK_SPACE, " ");
        let kind = classify(&element);
        if kind == Element::CommentLikeName {
            let warning =
                format!("\"{element}\" starts like a test's name, and is read as a comment");
            self.list.warn(line, &warning);
        }
        if kind != Element::Name {
            self.heading.add(undecorated(&element));
            return Ok(());
        }

        let comment_token = self.tokens.next_if(|next| {
            is_c_comment(next.as_str()) && self.lines.line_at(next.start()) == line
        });
        let comment_beside = comment_token.map_or("", |comment| undecorated(comment.as_str()));
        let Some(platforms) = self.platforms() else {
            return Ok(());
        };

        let mut listing = new_listing(&element, line);
        listing.on = platforms;
        let heading = self.heading.reason_for(&element);
        set_reason(&mut listing, comment_beside, &heading);
        let matcher = matcher(&element, line, self.list);
        self.list.add(listing, matcher)
    }

    /// Returns the platforms of the current line, or None inside a block that no build reads.
    fn platforms(&self) -> Option<Vec<String>> {
        match (self.preprocessor.targets(), &self.system) {
            (Targets::All, None) => Some(Vec::new()),
            (Targets::All, Some(system)) => Some(vec![system.clone()]),
            (Targets::Only(architectures), _) if architectures.is_empty() => None,
            (Targets::Only(architectures), None) => Some(architectures.clone()),
            (Targets::Only(architectures), Some(system)) => {
                let platforms = architectures.iter().map(|name| format!("{system}_{name}"));
                Some(platforms.collect())
            }
        }
    }
}

fn is_c_comment(token: &str) -> bool {
    token.starts_with("//") || token.starts_with("/*")
}

/// Returns a comment without the marks and rules around it.
fn undecorated(comment: &str) -> &str {
    comment.trim_matches(['/', '=', '#', '-', '*', ' '])
}

fn system_in(file_name: &str) -> Option<String> {
    let system = regex!(r"(?:amd|nvidia)_(?:linux|windows|wsl)").find(file_name)?;
    Some(system.as_str().to_owned())
}

fn architectures_in(file_name: &str) -> Targets {
    let architectures: Vec<String> = file_name
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| regex!(r"^(?:gfx|mi|navi|sm)[0-9]").is_match(word))
        .map(str::to_owned)
        .collect();
    if architectures.is_empty() {
        Targets::All
    } else {
        Targets::Only(architectures)
    }
}

/// What an element of the list is. Names may hold spaces, and comments may start with a name.
#[derive(PartialEq, Eq)]
enum Element {
    Name,
    Comment,
    /// It has the shape of a name, and only its wording shows that it is a comment.
    CommentLikeName,
}

fn classify(element: &str) -> Element {
    let tickets = tickets::find(element);
    let starts_with_ticket = tickets.iter().any(|ticket| element.starts_with(ticket));
    if !has_shape_of_name(element) || element.ends_with(':') || starts_with_ticket {
        return Element::Comment;
    }

    match element.split_once(' ') {
        None if has_prose_word(element) => Element::Comment,
        None => Element::Name,
        Some(_) if !tickets.is_empty() => Element::CommentLikeName,
        // A templated test is written `name - type`, and its type may be any word.
        Some((_name, rest)) if rest.starts_with("- ") => Element::Name,
        Some(_) if has_prose_word(element) => Element::CommentLikeName,
        Some(_) => Element::Name,
    }
}

fn has_shape_of_name(element: &str) -> bool {
    let shape = regex!(
        r"(?x) ^ \^? (?:\.?\*)? (?:
            [A-Za-z_][!-~]*                 # One word.
            | [A-Za-z][\w.]*[_*<]\S*\ .+    # Several words, of which the first is like code.
            | _\S+\ .+
            | \w[\w*]*\ +[-–]\ \S+          # A templated test with its type.
        )$"
    );
    shape.is_match(element)
}

fn has_prose_word(element: &str) -> bool {
    let prose_word = regex!(
        r"(?ix) (?:^|\ ) (?:
            todo | fixme | tbd | notes? | see | is | are | was | were | because | due | until
            | below | following | disabled | flaky | broken
            | fail(?:s|ed|ing)? | hang(?:s|ing)? | crash(?:es|ed|ing)?
        ) (?:[\ ,.:;!]|$)"
    );
    prose_word.is_match(element)
}

/// Returns a matcher for the tests that hip-tests would skip.
///
/// hip-tests widens each `*` to `.*`, and then takes the element for a regular expression. The
/// parts of that syntax which the lists use are turned into a glob.
fn matcher(element: &str, line: usize, list: &mut ListBuilder) -> SkipMatcher {
    if let Some(syntax) = regex!(r"[|\[]|\\[A-Za-z]").find(element) {
        let warning = format!(
            "in {element}, `{}` is read as plain text; put each name in an element of its own",
            syntax.as_str()
        );
        list.warn(line, &warning);
    }

    let unanchored = element.trim_start_matches('^').trim_end_matches('$');
    let mut characters = unanchored.chars().peekable();
    let mut glob = String::new();
    while let Some(character) = characters.next() {
        match character {
            '\\' => glob.extend(characters.next()),
            '.' if characters.peek() == Some(&'+') => {
                characters.next();
                glob.push_str("?*");
            }
            '.' => glob.push('?'),
            _ => glob.push(character),
        }
    }

    if glob == element {
        SkipMatcher::Name
    } else {
        SkipMatcher::Glob { glob }
    }
}
