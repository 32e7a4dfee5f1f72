//! pytest's ids for tests, such as `tests/a.py::Class::test_b[parameters]`.
//!
//! The parameters may hold any text, `::` included.

use memchr::{memchr, memchr_iter, memrchr};

pub const SEPARATOR: &str = "::";

/// Returns the position of the first `::`, which ends the file's path.
pub fn path_end(id: &str) -> Option<usize> {
    let bytes = id.as_bytes();
    memchr_iter(b':', bytes).find(|&colon| bytes.get(colon + 1) == Some(&b':'))
}

/// Returns the position of the `[` that opens the parameters, or else the id's length.
pub fn parameters_start(id: &str, path_end: usize) -> usize {
    match memchr(b'[', &id.as_bytes()[path_end..]) {
        Some(distance) => path_end + distance,
        None => id.len(),
    }
}

/// Splits `a.py::C::t[x::y]` into the parent's id `a.py::C` and the name `t[x::y]`.
pub fn split(id: &str) -> Option<(&str, &str)> {
    let without_parameters = &id[..parameters_start(id, path_end(id)?)];
    // The last colon nearly always ends the separator, and is much faster to find.
    let last_colon = memrchr(b':', without_parameters.as_bytes())?;
    let separator = if id[..last_colon].ends_with(':') {
        last_colon - 1
    } else {
        without_parameters.rfind(SEPARATOR)?
    };
    Some((&id[..separator], &id[separator + SEPARATOR.len()..]))
}

/// Turns `a/b.py::C` into `a.b.C`, as the XML has it.
pub fn dotted(id: &str) -> String {
    let (path, classes) = id.split_at(path_end(id).unwrap_or(id.len()));
    let path = path.replace('\\', "/");
    // The console's paths begin at the working folder, and may lead out of it.
    let path = path.trim_start_matches("../");
    let module = path.strip_suffix(".py").unwrap_or(path).replace('/', ".");
    module + &classes.replace(SEPARATOR, ".")
}

/// Returns true for the id of a method. Only those can belong to a class of unittest.
pub fn has_class(id: &str) -> bool {
    split(id).is_some_and(|(parent_id, _name)| path_end(parent_id).is_some())
}
