//! Checks that a document reads the same here as with quick-xml alone.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

#[derive(Debug, PartialEq)]
enum Token {
    Open {
        name: String,
        attributes: Vec<(String, String)>,
    },
    Close,
}

/// Returns the document's tokens as [`Xml`] reads them, or None if it refuses the document.
fn read_with_onpar(document: &str) -> Option<Vec<Token>> {
    let mut bytes = document.as_bytes();
    let mut xml = Xml::new(Source::new(&mut bytes));
    let mut tokens = Vec::new();
    loop {
        match xml.next().ok()? {
            Node::Open(tag) => {
                let mut attributes = Vec::new();
                let result = tag.for_each_attribute(|key, value| {
                    let key = String::from_utf8_lossy(key).into_owned();
                    attributes.push((key, tag.unescape(value).into_owned()));
                });
                result.ok()?;
                let name = tag.name().to_owned();
                tokens.push(Token::Open { name, attributes });
            }
            Node::Close => tokens.push(Token::Close),
            Node::Other => {}
            Node::End => return Some(tokens),
        }
    }
}

/// Returns the document's tokens as quick-xml reads them, or None if it refuses the document.
fn read_with_quick_xml(document: &str) -> Option<Vec<Token>> {
    let mut reader = Reader::from_str(document);
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().allow_dangling_amp = true;
    let mut tokens = Vec::new();
    let mut depth = 0;
    loop {
        match reader.read_event().ok()? {
            Event::Start(tag) => {
                let mut attributes = Vec::new();
                for attribute in tag.attributes().with_checks(false) {
                    let attribute = attribute.ok()?;
                    let value = content::unescape(&attribute.value).into_owned();
                    attributes.push((attribute.key.0.to_owned(), value));
                }
                let qualified_name = tag.name().0;
                let (_, name) = qualified_name
                    .split_once(':')
                    .unwrap_or(("", qualified_name));
                let name = name.to_owned();
                tokens.push(Token::Open { name, attributes });
                depth += 1;
            }
            Event::End(_) => {
                tokens.push(Token::Close);
                depth -= 1;
            }
            Event::Eof => return (depth == 0).then_some(tokens),
            _ => {}
        }
    }
}

/// Most choices are plain, so that whole tags often are.
fn name() -> impl Strategy<Value = &'static str> {
    prop_oneof![
        8 => select(&["a", "ab", "testcase", "system-out", "_b"][..]),
        1 => select(&["a1", "a.b", "ns:a", "größe"][..]),
    ]
}

fn attribute() -> impl Strategy<Value = String> {
    let space = prop_oneof![10 => Just(" "), 1 => select(&["", "  ", "\n\t"][..])];
    let equals = prop_oneof![10 => Just("="), 1 => Just(" = ")];
    let quote = prop_oneof![10 => Just("\""), 1 => Just("'")];
    let value = r#"([a-c #é<>/='"&;]|&amp;|&quot;|&#27;|/>){0,20}"#;
    (space, name(), equals, quote, value).prop_map(|(space, key, equals, quote, value)| {
        let value = value.replace(quote, "");
        format!("{space}{key}{equals}{quote}{value}{quote}")
    })
}

/// Generates a start tag without its ending, and the tag's name.
fn tag_opening() -> impl Strategy<Value = (String, &'static str)> {
    (name(), vec(attribute(), 0..4)).prop_map(|(name, attributes)| {
        // Without a space, the first key would be part of the tag's name.
        let attributes = attributes.concat();
        let needs_space = attributes.starts_with(|letter: char| !letter.is_whitespace());
        let space = if needs_space { " " } else { "" };
        (format!("<{name}{space}{attributes}"), name)
    })
}

fn document() -> impl Strategy<Value = String> {
    element_or_text().prop_map(|content| format!("<root>{content}</root>"))
}

fn element_or_text() -> impl Strategy<Value = String> {
    let empty_element = (tag_opening(), select(&["/>", " />", "\n/>"][..]))
        .prop_map(|((opening, _), ending)| opening + ending);
    let other = select(&["text", "\n  ", "&lt;", "<!-- <a> -->", "<![CDATA[</a>]]>"][..]);
    let leaf = prop_oneof![3 => empty_element, 1 => other.prop_map(str::to_owned)];

    leaf.prop_recursive(3, 12, 4, |child| {
        let endings = &[">", ">", ">", " >"][..];
        (
            tag_opening(),
            select(endings),
            vec(child, 0..4),
            select(endings),
        )
            .prop_map(|((opening, name), ending, children, last_ending)| {
                format!(
                    "{opening}{ending}{}</{name}{last_ending}",
                    children.concat()
                )
            })
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_document_reads_as_with_quick_xml(document in document()) {
        let expected = read_with_quick_xml(&document);
        prop_assert!(expected.is_some());
        prop_assert_eq!(read_with_onpar(&document), expected);
    }

    #[test]
    fn a_damaged_document_reads_as_with_quick_xml(
        document in document(),
        place in any::<prop::sample::Index>(),
        replacement in r#"[<>/ ="'a]?"#,
    ) {
        let start = document.floor_char_boundary(place.index(document.len()));
        let end = document.ceil_char_boundary(start + 1);
        let mut damaged = document.clone();
        damaged.replace_range(start..end, &replacement);
        prop_assert_eq!(read_with_onpar(&damaged), read_with_quick_xml(&damaged));

        let truncated = &document[..start];
        prop_assert_eq!(read_with_onpar(truncated), read_with_quick_xml(truncated));
    }
}

#[test]
fn a_usual_tag_is_plain() {
    let tag = br#"<testcase classname="a.B" name="test_c[d&lt;e]" time="0.1" />"#;
    assert_eq!(PlainTag::default().read(tag), Some(tag.len()));
}

#[test]
fn end_tags_are_checked_whichever_tokenizer_reads_them() {
    assert!(read_with_onpar("<a><b x='1'><c></c ></b><d/></a>").is_some());
    for document in [
        "<a><b></a></b>",
        "<a x='1'></b>",
        "<a></ab>",
        "<a></a></a>",
        "<a><b></b>",
    ] {
        assert_eq!(read_with_onpar(document), None, "{document}");
    }
}
