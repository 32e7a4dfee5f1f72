//! Parses a query's text into a tree of terms as they are written.
//!
//! ```text
//! alternatives = conjunction ("or" conjunction)*
//! conjunction  = (operand "and"?)+
//! operand      = "-" operand | "(" alternatives ")" | term
//! term         = key ":" (regex | quoted text | word) | quoted text | word
//! ```

use std::ops::Range;

use winnow::ascii::Caseless;
use winnow::combinator::{
    alt, cut_err, delimited, eof, fail, not, opt, peek, preceded, repeat, separated, terminated,
};
use winnow::error::ContextError;
use winnow::token::{any, none_of, one_of, take_till, take_while};
use winnow::{LocatingSlice, ModalResult, Parser};

use super::{QueryError, Tree};

const MAX_CHARACTERS: usize = 4000;
const MAX_TERMS: usize = 50;
const MAX_DEPTH: usize = 16;
/// Curly quotes count too, since chat programs and phones put them in.
const QUOTES: [char; 3] = ['"', '“', '”'];

/// How a term's value is written.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Bare,
    Quoted,
    Regex,
}

/// A term as it is written, before its key and value are given a meaning.
pub struct WrittenTerm<'a> {
    pub key: Option<&'a str>,
    /// The value without its quotes or slashes.
    pub value: String,
    pub style: Style,
    /// Where the term is in the query, in bytes.
    pub place: Range<usize>,
}

type Input<'a> = LocatingSlice<&'a str>;
type Parsed<T> = ModalResult<T, ContextError<&'static str>>;

/// Parses a query. A blank one gives an empty tree, which holds for every test.
pub fn parse(text: &str) -> Result<Tree<WrittenTerm<'_>>, QueryError> {
    if let Some((end, _)) = text.char_indices().nth(MAX_CHARACTERS) {
        let cause = format!("a query takes at most {MAX_CHARACTERS} characters");
        return Err(QueryError::new(&text[..end], end..end, cause));
    }
    if text.trim().is_empty() {
        return Ok(Tree::All(Vec::new()));
    }

    let mut query = preceded(spaces, |input: &mut _| alternatives(input, 0));
    let tree = match query.parse(Input::new(text)) {
        Ok(tree) => tree,
        Err(error) => {
            // Only a stray bracket stops the parser without giving a cause.
            let cause = error.inner().context().next();
            let cause = cause.unwrap_or(&"this `)` closes no bracket");
            return Err(QueryError::new(text, error.char_span(), cause));
        }
    };

    if let Some(excess) = tree.terms().get(MAX_TERMS) {
        let cause = format!("a query takes at most {MAX_TERMS} terms");
        return Err(QueryError::new(text, excess.place.clone(), cause));
    }
    Ok(tree)
}

fn spaces(input: &mut Input<'_>) -> Parsed<()> {
    take_while(0.., char::is_whitespace)
        .void()
        .parse_next(input)
}

/// Succeeds where a word ends, and consumes nothing.
fn end_of_word(input: &mut Input<'_>) -> Parsed<()> {
    let separator = one_of((char::is_whitespace, '(', ')'));
    peek(alt((eof.void(), separator.void()))).parse_next(input)
}

/// Returns a parser for a whole word in any case, and the spaces after it.
fn keyword<'a>(word: &'static str) -> impl FnMut(&mut Input<'a>) -> Parsed<()> {
    move |input| {
        (Caseless(word), end_of_word, spaces)
            .void()
            .parse_next(input)
    }
}

fn alternatives<'a>(input: &mut Input<'a>, depth: usize) -> Parsed<Tree<WrittenTerm<'a>>> {
    let alternative = |input: &mut _| conjunction(input, depth);
    let parts = separated(1.., alternative, keyword("or")).parse_next(input)?;
    Ok(Tree::Any(parts))
}

fn conjunction<'a>(input: &mut Input<'a>, depth: usize) -> Parsed<Tree<WrittenTerm<'a>>> {
    let separator = (spaces, opt(keyword("and")));
    let part = terminated(|input: &mut _| operand(input, depth), separator);
    let parts = cut_err(repeat(1.., part))
        .context("a term is missing")
        .parse_next(input)?;
    Ok(Tree::All(parts))
}

fn operand<'a>(input: &mut Input<'a>, depth: usize) -> Parsed<Tree<WrittenTerm<'a>>> {
    if depth > MAX_DEPTH {
        return cut_err(fail)
            .context("brackets and `-` nest at most 16 deep")
            .parse_next(input);
    }

    let minus = ('-', not(one_of(char::is_whitespace)));
    let after_minus =
        cut_err(|input: &mut _| operand(input, depth + 1)).context("a term is missing after `-`");
    let negation = preceded(minus, after_minus).map(|part| Tree::Not(Box::new(part)));

    let opening = ('(', spaces);
    let closing = cut_err(')').context("a `)` is missing");
    let in_brackets = delimited(
        opening,
        |input: &mut _| alternatives(input, depth + 1),
        closing,
    );

    let single_term = preceded(not(keyword("or")), term).map(Tree::Term);
    alt((negation, in_brackets, single_term)).parse_next(input)
}

fn term<'a>(input: &mut Input<'a>) -> Parsed<WrittenTerm<'a>> {
    let after_key =
        cut_err(alt((regex, quoted_text, word))).context("a value is missing after `:`");
    let with_key = (key.map(Some), after_key);
    let without_key = alt((quoted_text, word)).map(|value| (None, value));

    let (parts, place) = alt((with_key, without_key)).with_span().parse_next(input)?;
    let (key, (style, value)) = parts;
    Ok(WrittenTerm {
        key,
        value,
        style,
        place,
    })
}

/// Parses a key and its colon. A double colon, as in `TestOps::test_add`, does not end a key.
fn key<'a>(input: &mut Input<'a>) -> Parsed<&'a str> {
    let first = one_of(('a'..='z', 'A'..='Z'));
    let rest = take_while(0.., ('a'..='z', 'A'..='Z', '0'..='9', '_', '-'));
    terminated((first, rest).take(), (':', not(':'))).parse_next(input)
}

/// Parses a value without quotes.
///
/// Brackets that follow a letter belong to the word, spaces and all, so that a pasted test name
/// is one term.
fn word(input: &mut Input<'_>) -> Parsed<(Style, String)> {
    let round_brackets = ('(', take_till(0.., ['(', ')']), ')').void();
    let letter = none_of((char::is_whitespace, '(', ')')).void();
    let pieces = repeat::<_, _, (), _, _>(1.., alt((square_brackets, round_brackets, letter)));
    let text = preceded(not('('), pieces.take()).parse_next(input)?;
    Ok((Style::Bare, text.to_owned()))
}

/// Skips a pair of square brackets, which may have one more level of them inside.
fn square_brackets(input: &mut Input<'_>) -> Parsed<()> {
    let nested = ('[', take_till(0.., ['[', ']']), ']').void();
    let letter = none_of(['[', ']']).void();
    let contents = repeat::<_, _, (), _, _>(0.., alt((nested, letter)));
    ('[', contents, ']').void().parse_next(input)
}

/// Parses a value in quotes, in which a backslash escapes a quote or a backslash.
fn quoted_text(input: &mut Input<'_>) -> Parsed<(Style, String)> {
    let escaped = preceded('\\', one_of((QUOTES, '\\')));
    let letters = repeat(0.., alt((escaped, none_of(QUOTES))));
    let closing = cut_err(one_of(QUOTES)).context("a closing `\"` is missing");
    let text = delimited(one_of(QUOTES), letters, closing).parse_next(input)?;
    Ok((Style::Quoted, text))
}

/// Parses `/pattern/`, or `/pattern/i` for one that ignores case.
fn regex(input: &mut Input<'_>) -> Parsed<(Style, String)> {
    let escaped = ('\\', any).void();
    let letters = repeat::<_, _, (), _, _>(1.., alt((escaped, none_of('/').void())));
    let pattern = delimited('/', letters.take(), '/').parse_next(input)?;
    let flag = terminated(opt('i'), end_of_word).parse_next(input)?;

    let pattern = match flag {
        Some(_) => format!("(?i){pattern}"),
        None => pattern.to_owned(),
    };
    Ok((Style::Regex, pattern))
}

/// Writes a text as a value that stands for itself, with quotes if it needs them.
pub fn quoted(text: &str) -> String {
    if !needs_quotes(text) {
        return text.into();
    }
    let mut quoted = String::from('"');
    for letter in text.chars() {
        if QUOTES.contains(&letter) || letter == '\\' {
            quoted.push('\\');
        }
        quoted.push(letter);
    }
    quoted.push('"');
    quoted
}

fn needs_quotes(text: &str) -> bool {
    let starts_plainly = text.starts_with(|first: char| first.is_alphanumeric() || first == '_');
    let has_only_plain_letters = text
        .chars()
        .all(|letter| letter.is_alphanumeric() || "_-./+".contains(letter));
    let is_keyword = matches!(text.to_lowercase().as_str(), "or" | "and" | "none");
    !starts_plainly || !has_only_plain_letters || is_keyword
}
