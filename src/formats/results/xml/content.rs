//! The text between tags. It is read here and not by quick-xml, so any amount takes no memory.

use std::borrow::Cow;
use std::io::{self, BufRead};

use memchr::{memchr, memmem};
use quick_xml::escape::resolve_xml_entity;

use crate::formats::source::Source;
use crate::formats::text::ClippedText;

const CDATA_START: &[u8] = b"<![CDATA[";
const CDATA_END: &[u8] = b"]]>";

/// Moves on to the next tag. The text before it goes into `clip`, if there is one, still escaped.
#[inline]
pub fn read_up_to_tag(
    source: &mut Source<'_>,
    mut clip: Option<&mut ClippedText>,
) -> io::Result<()> {
    loop {
        source.mark();
        let text = source.peek(CDATA_START.len())?;
        match text {
            [b'<', b'!', ..] if text.starts_with(CDATA_START) => {
                source.consume(CDATA_START.len());
                read_cdata(source, clip.as_deref_mut())?;
            }
            [] | [b'<', ..] => return Ok(()),
            _ => {
                let length = memchr(b'<', text).unwrap_or(text.len());
                if let Some(clip) = &mut clip {
                    clip.push(&text[..length]);
                }
                source.consume(length);
            }
        }
    }
}

/// Moves past the rest of a CDATA section.
fn read_cdata(source: &mut Source<'_>, mut clip: Option<&mut ClippedText>) -> io::Result<()> {
    loop {
        source.mark();
        let text = source.peek(CDATA_END.len())?;
        let is_end_of_file = text.len() < CDATA_END.len();
        let end_marker = memmem::find(text, CDATA_END);
        let length = match end_marker {
            Some(position) => position,
            None if is_end_of_file => text.len(),
            // The last bytes of the buffer may begin the end marker, so they are read again.
            None => text.len() - (CDATA_END.len() - 1),
        };
        if let Some(clip) = &mut clip {
            push_escaped(clip, &text[..length]);
        }
        source.consume(length);

        if end_marker.is_some() {
            source.consume(CDATA_END.len());
            return Ok(());
        }
        if is_end_of_file {
            return Ok(());
        }
    }
}

/// Escapes each `&` of a CDATA section, so that all the text in `clip` can be unescaped alike.
fn push_escaped(clip: &mut ClippedText, text: &[u8]) {
    for piece in text.split_inclusive(|&byte| byte == b'&') {
        clip.push(piece);
        if piece.ends_with(b"&") {
            clip.push(b"amp;");
        }
    }
}

/// Replaces XML's own entities. Any other is left as written, so none is fetched or expanded.
///
/// Unlike a conforming parser, this accepts `&#27;` and a bare `&`, which runners do write.
#[inline]
pub fn unescape(text: &str) -> Cow<'_, str> {
    let Some(first_ampersand) = memchr(b'&', text.as_bytes()) else {
        return Cow::Borrowed(text);
    };
    let mut unescaped = String::with_capacity(text.len());
    unescaped.push_str(&text[..first_ampersand]);
    for after_ampersand in text[first_ampersand + 1..].split('&') {
        if let Some((entity, rest)) = after_ampersand.split_once(';')
            && let Some(letter) = resolve(entity)
        {
            unescaped.push(letter);
            unescaped.push_str(rest);
        } else {
            unescaped.push('&');
            unescaped.push_str(after_ampersand);
        }
    }
    Cow::Owned(unescaped)
}

/// Returns the character that an entity such as `lt`, `#60` or `#x3c` stands for.
fn resolve(entity: &str) -> Option<char> {
    let Some(number) = entity.strip_prefix('#') else {
        return resolve_xml_entity(entity)?.chars().next();
    };
    let code = match number.strip_prefix(['x', 'X']) {
        Some(hexadecimal) => u32::from_str_radix(hexadecimal, 16),
        None => number.parse(),
    };
    char::from_u32(code.ok()?)
}
