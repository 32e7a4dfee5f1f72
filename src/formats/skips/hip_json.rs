//! hip-tests' older `DisabledTests` array, in which comments are elements too.
//!
//! It is JSON only after the C preprocessor, so it is read token by token.

use regex::regex;

use super::heading::{Heading, with_reason};
use super::preprocessor::{Preprocessor, Targets};
use super::{FileError, ListBuilder, file};
use crate::formats::text;
use crate::parity::ledger::skip_lists::{Listing, SkipMatcher};
use crate::parity::ledger::tickets;

const KEY: &str = "\"DisabledTests\"";

pub fn recognises(_: &str, text: &str) -> bool {
    file::is_json(text) && text.contains(KEY)
}

pub fn read(text: &str, list: &mut ListBuilder) -> Result<(), FileError> {
    let token_pattern =
        regex!(r#""(?:[^"\\\n]|\\.)*"|#(?:.*\\[ \t]*\n)*.*|//.*|(?s:/\*.*?\*/)|[^\s,]"#);
    let line_at = file::line_numbers(text);
    let (system, architectures) = platform_of(&list.file);
    let mut preprocessor = Preprocessor::new(architectures);
    let mut tokens = token_pattern.find_iter(text).peekable();
    for token in tokens.by_ref().take_while(|token| token.as_str() != KEY) {
        if let Some(directive) = token.as_str().strip_prefix('#') {
            preprocessor.follow(directive.trim(), line_at(token.start()), list)?;
        }
    }
    if ![":", "["]
        .iter()
        .all(|wanted| tokens.next().is_some_and(|token| token.as_str() == *wanted))
    {
        return Err(FileError::Invalid(
            line_at(text.find(KEY).unwrap_or_default()),
            format!("{KEY} must be an array"),
        ));
    }
    let outer_depth = preprocessor.depth();
    let mut heading = Heading::default();
    let mut previous_end = None;
    while let Some(found) = tokens.next() {
        let token = found.as_str();
        let line = line_at(found.start());
        let broken = |cause: String| FileError::Invalid(line, cause);
        if previous_end
            .replace(line_at(found.end()))
            .is_some_and(|previous| line > previous + 1)
        {
            heading.end_if_used();
        }
        if token == "]" && preprocessor.depth() > outer_depth {
            return Err(broken("an #if has no #endif".into()));
        } else if token == "]" {
            return Ok(());
        } else if let Some(directive) = token.strip_prefix('#') {
            preprocessor.follow(directive.trim(), line, list)?;
            heading = Heading::default();
        } else if is_c_comment(token) {
            heading.add(undecorated(token));
        } else {
            let element: String = serde_json::from_str(token).map_err(|_| {
                broken(format!(
                    "expected a test's name in double quotes, and found {token}"
                ))
            })?;
            let element = text::plain(&element).replace('\u{a0}', " ");
            if !is_name(&element, line, list) {
                heading.add(undecorated(&element));
                continue;
            }
            let beside =
                tokens.next_if(|next| is_c_comment(next.as_str()) && line_at(next.start()) == line);
            let Some(on) = platforms(system.as_deref(), preprocessor.targets()) else {
                continue;
            };
            let above = heading.reason_for(&element);
            let matcher = matcher(&element, line, list);
            let listing = Listing {
                test: element,
                on,
                line,
                ..Listing::default()
            };
            list.add(
                with_reason(
                    listing,
                    beside.map_or("", |comment| undecorated(comment.as_str())),
                    &above,
                ),
                matcher,
            )?;
        }
    }
    Err(FileError::Invalid(
        text.lines().count(),
        format!("the file ends inside {KEY}"),
    ))
}

fn is_c_comment(token: &str) -> bool {
    token.starts_with("//") || token.starts_with("/*")
}

fn undecorated(comment: &str) -> &str {
    comment.trim_matches(['/', '=', '#', '-', '*', ' '])
}

/// Only the file's name says where the list applies: `config_amd_linux_gfx90a.json`.
fn platform_of(file: &str) -> (Option<String>, Targets) {
    let architecture_pattern = regex!(r"^(?:gfx|mi|navi|sm)[0-9]");
    let name = file
        .rsplit(['/', '\\'])
        .next()
        .unwrap_or(file)
        .to_ascii_lowercase();
    let words = name.split(|letter: char| !letter.is_ascii_alphanumeric());
    let named: Vec<_> = words
        .filter(|word| architecture_pattern.is_match(word))
        .map(str::to_owned)
        .collect();
    let system = regex!(r"(?:amd|nvidia)_(?:linux|windows|wsl)")
        .find(&name)
        .map(|system| system.as_str().to_owned());
    (
        system,
        if named.is_empty() {
            Targets::All
        } else {
            Targets::Only(named)
        },
    )
}

/// None inside a block that no build reads.
fn platforms(system: Option<&str>, targets: &Targets) -> Option<Vec<String>> {
    let on_system = |architecture: &String| {
        system.map_or(architecture.clone(), |system| {
            format!("{system}_{architecture}")
        })
    };
    match targets {
        Targets::Only(named) => (!named.is_empty()).then(|| named.iter().map(on_system).collect()),
        Targets::All => Some(system.map(str::to_owned).into_iter().collect()),
    }
}

/// Names may hold spaces and comments may start with a name, so it warns when it has to guess from the wording.
fn is_name(element: &str, line: usize, list: &mut ListBuilder) -> bool {
    let name_shape = regex!(
        r"^\^?(?:\.?\*)?(?:[A-Za-z_][!-~]*|[A-Za-z][\w.]*[_*<]\S* .+|_\S+ .+|\w[\w*]* +[-–] \S+)$"
    );
    let prose = regex!(
        r"(?ix) (?:^|\ )(?:todo|fixme|tbd|notes?|see|is|are|was|were|because|due|until|below|following|disabled|flaky|
        broken|fail(?:s|ed|ing)?|hang(?:s|ing)?|crash(?:es|ed|ing)?)(?:[\ ,.:;!]|$)"
    );
    let tickets = tickets::find(element);
    if !name_shape.is_match(element)
        || element.ends_with(':')
        || tickets.iter().any(|id| element.starts_with(id))
    {
        return false;
    }
    let is_typed = element
        .split_once(' ')
        .map(|(_, rest)| rest.starts_with("- "));
    let is_comment = match is_typed {
        None => prose.is_match(element),
        Some(true) => !tickets.is_empty(),
        Some(false) => !tickets.is_empty() || prose.is_match(element),
    };
    if is_comment && is_typed.is_some() {
        list.warn(
            line,
            &format!("\"{element}\" starts like a test's name, and is read as a comment"),
        );
    }
    !is_comment
}

/// hip-tests widens each `*` to `.*`, and then takes the element for a regular expression.
fn matcher(element: &str, line: usize, list: &mut ListBuilder) -> SkipMatcher {
    if element.contains(['|', '[']) {
        list.warn(
            line,
            &format!("in {element}, `|` and `[` are read as plain text; write one name an element"),
        );
    }
    let mut letters = element
        .trim_start_matches('^')
        .trim_end_matches('$')
        .chars()
        .peekable();
    let mut glob = String::new();
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => glob.extend(letters.next()),
            '.' if letters.next_if_eq(&'+').is_some() => glob += "?*",
            '.' => glob.push('?'),
            _ => glob.push(letter),
        }
    }
    if glob == element {
        SkipMatcher::Name
    } else {
        SkipMatcher::Glob { glob }
    }
}
