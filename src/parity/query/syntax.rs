//! From a query's text to its terms as they are written.

use std::ops::Range;

use winnow::ascii::Caseless;
use winnow::combinator::{
    alt, cut_err, delimited, eof, fail, not, opt, peek, preceded, repeat, separated, terminated,
};
use winnow::error::ContextError;
use winnow::token::{any, none_of, one_of, take_till, take_while};
use winnow::{LocatingSlice, ModalResult, Parser};

use super::{Mistake, Tree};

const LONGEST: usize = 4000;
const MOST_TERMS: usize = 50;
const DEEPEST: usize = 16;
const QUOTES: [char; 3] = ['"', '“', '”'];

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Bare,
    Quoted,
    Regex,
}

pub struct Written<'a> {
    pub key: Option<&'a str>,
    pub value: String,
    pub style: Style,
    pub place: Range<usize>,
}

type Input<'a> = LocatingSlice<&'a str>;
type Parsed<T> = ModalResult<T, ContextError<&'static str>>;

pub fn parse(text: &str) -> Result<Tree<Written<'_>>, Mistake> {
    if let Some((end, _)) = text.char_indices().nth(LONGEST) {
        let cause = format!("a query takes at most {LONGEST} characters");
        return Err(Mistake {
            text: text[..end].into(),
            place: end..end,
            cause,
        });
    }
    let mistake = |place, cause| Mistake {
        text: text.into(),
        place,
        cause,
    };
    if text.trim().is_empty() {
        return Ok(Tree::All(Vec::new()));
    }
    let tree = preceded(spaces, |input: &mut _| either(input, 0))
        .parse(Input::new(text))
        .map_err(|error| {
            let cause = error
                .inner()
                .context()
                .next()
                .unwrap_or(&"this `)` closes no bracket");
            mistake(error.char_span(), cause.to_string())
        })?;
    match tree.terms().get(MOST_TERMS) {
        Some(term) => Err(mistake(
            term.place.clone(),
            format!("a query takes at most {MOST_TERMS} terms"),
        )),
        None => Ok(tree),
    }
}

fn spaces(input: &mut Input<'_>) -> Parsed<()> {
    take_while(0.., char::is_whitespace)
        .void()
        .parse_next(input)
}

fn word_ends(input: &mut Input<'_>) -> Parsed<()> {
    peek(alt((
        eof.void(),
        one_of((char::is_whitespace, '(', ')')).void(),
    )))
    .parse_next(input)
}

fn keyword<'a>(word: &'static str) -> impl FnMut(&mut Input<'a>) -> Parsed<()> {
    move |input| (Caseless(word), word_ends, spaces).void().parse_next(input)
}

fn either<'a>(input: &mut Input<'a>, depth: usize) -> Parsed<Tree<Written<'a>>> {
    let part = terminated(
        |input: &mut _| one(input, depth),
        (spaces, opt(keyword("and"))),
    );
    let side_by_side = cut_err(repeat(1.., part).map(Tree::All)).context("a term is missing");
    separated(1.., side_by_side, keyword("or"))
        .map(Tree::Any)
        .parse_next(input)
}

fn one<'a>(input: &mut Input<'a>, depth: usize) -> Parsed<Tree<Written<'a>>> {
    if depth > DEEPEST {
        return cut_err(fail)
            .context("brackets and `-` nest at most 16 deep")
            .parse_next(input);
    }
    let minus = ('-', not(one_of(char::is_whitespace)));
    let negated =
        cut_err(|input: &mut _| one(input, depth + 1)).context("a term is missing after `-`");
    let closing = cut_err(')').context("a `)` is missing");
    alt((
        preceded(minus, negated).map(|part| Tree::Not(Box::new(part))),
        delimited(
            ('(', spaces),
            |input: &mut _| either(input, depth + 1),
            closing,
        ),
        preceded(not(keyword("or")), term).map(Tree::Term),
    ))
    .parse_next(input)
}

fn term<'a>(input: &mut Input<'a>) -> Parsed<Written<'a>> {
    let name = (
        one_of(('a'..='z', 'A'..='Z')),
        take_while(0.., ('a'..='z', 'A'..='Z', '0'..='9', '_', '-')),
    )
        .take();
    let key = terminated(name, (':', not(':')));
    let value = cut_err(alt((regex, in_quotes, word))).context("a value is missing after `:`");
    let parts = alt((
        (key.map(Some), value),
        alt((in_quotes, word)).map(|text| (None, text)),
    ));
    parts
        .with_span()
        .map(|((key, (style, value)), place)| Written {
            key,
            value,
            style,
            place,
        })
        .parse_next(input)
}

/// Brackets that follow a letter belong to the word, spaces and all, so that a pasted test name is one term.
fn word(input: &mut Input<'_>) -> Parsed<(Style, String)> {
    let inner = ('[', take_till(0.., ['[', ']']), ']').void();
    let square = (
        '[',
        repeat::<_, _, (), _, _>(0.., alt((inner, none_of(['[', ']']).void()))),
        ']',
    )
        .void();
    let round = ('(', take_till(0.., ['(', ')']), ')').void();
    let letter = none_of((char::is_whitespace, '(', ')')).void();
    let pieces = repeat::<_, _, (), _, _>(1.., alt((square, round, letter)));
    preceded(not('('), pieces.take())
        .map(|text: &str| (Style::Bare, text.into()))
        .parse_next(input)
}

fn in_quotes(input: &mut Input<'_>) -> Parsed<(Style, String)> {
    let letter = alt((preceded('\\', one_of((QUOTES, '\\'))), none_of(QUOTES)));
    let closing = cut_err(one_of(QUOTES)).context("a closing `\"` is missing");
    delimited(one_of(QUOTES), repeat(0.., letter), closing)
        .map(|text| (Style::Quoted, text))
        .parse_next(input)
}

fn regex(input: &mut Input<'_>) -> Parsed<(Style, String)> {
    let letters =
        repeat::<_, _, (), _, _>(1.., alt((('\\', any).void(), none_of('/').void()))).take();
    let with_flag =
        |(text, flag): (&str, Option<char>)| format!("{}{text}", flag.map_or("", |_| "(?i)"));
    let pattern = terminated((delimited('/', letters, '/'), opt('i')), word_ends);
    pattern
        .map(|parts| (Style::Regex, with_flag(parts)))
        .parse_next(input)
}

/// The text as a query spells it, so that it stands for itself.
pub fn quoted(text: &str) -> String {
    let is_plain = text.starts_with(|first: char| first.is_alphanumeric() || first == '_')
        && text
            .chars()
            .all(|letter| letter.is_alphanumeric() || "_-./+".contains(letter))
        && !["or", "and", "none"].contains(&text.to_lowercase().as_str());
    if is_plain {
        return text.into();
    }
    let escaped = |letter| {
        (QUOTES.contains(&letter) || letter == '\\')
            .then_some('\\')
            .into_iter()
            .chain([letter])
    };
    format!("\"{}\"", text.chars().flat_map(escaped).collect::<String>())
}
