//! What the JSON readers have in common.

use std::cell::RefCell;
use std::io::{BufReader, Read};
use std::rc::Rc;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::formats::source::{ReadFn, Source};
use crate::formats::text;

/// A parser's input, and a function to call at the end of each record, which [`Source::mark`] explains.
pub fn input(source: Source<'_>) -> (impl Read, impl Fn()) {
    let source = Rc::new(RefCell::new(source));
    let shared = Rc::clone(&source);
    let reader = ReadFn(move |buffer: &mut [u8]| shared.borrow_mut().read(buffer));
    (BufReader::new(reader), move || source.borrow_mut().mark())
}

/// Streams JSON values that follow one another.
pub fn records<T: DeserializeOwned>(
    source: Source<'_>,
) -> impl Iterator<Item = serde_json::Result<T>> {
    let (reader, end_record) = input(source);
    serde_json::Deserializer::from_reader(reader)
        .into_iter()
        .inspect(move |_| end_record())
}

/// Seconds as a number or as text. Kept raw, since a parsed value of any shape takes many times its size in memory.
pub fn millis(seconds: &RawValue) -> Option<u64> {
    text::millis(seconds.get().trim_matches('"'))
}
