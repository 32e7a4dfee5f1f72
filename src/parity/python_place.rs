//! Tells a Python test's file from its folders and classes.
//!
//! Reports join them all with dots, as in `tests.GPU.test_ops.TestAdd`. A stored suite ends before
//! the first capital, and so is not always the file.

use foldhash::HashSet;
use regex::regex;

use super::ingest::python_names::without_dist_suffix;

/// The folders, file and classes that hold a test.
pub struct PythonPlace<'a> {
    /// Never empty. A suite that is a file's path is one segment.
    segments: Vec<&'a str>,
    /// The parameters of the last class, whose dots separate nothing.
    parameters: &'a str,
}

impl<'a> PythonPlace<'a> {
    pub fn new(suite: &'a str, class: &'a str) -> Self {
        let parameters_start = class.find(['{', '[']).unwrap_or(class.len());
        let (classes, parameters) = class.split_at(parameters_start);
        let module = without_dist_suffix(suite);

        let mut segments = Vec::new();
        if module.ends_with(".py") {
            segments.push(module);
        } else if !module.is_empty() {
            segments.extend(module.split('.'));
        }
        if !classes.is_empty() || segments.is_empty() {
            segments.extend(classes.split('.'));
        }
        Self {
            segments,
            parameters,
        }
    }

    /// Returns the dotted name of the module that ends at this segment.
    pub fn module(&self, file: usize) -> String {
        self.segments[..=file].join(".")
    }

    /// Returns the id of the place, given which segment is the file.
    pub fn id(&self, file: usize) -> String {
        let module = self.module(file);
        let mut id = if module.is_empty() || module.ends_with(".py") {
            module
        } else {
            path_of(&module) + ".py"
        };
        for class in &self.segments[file + 1..] {
            id += "::";
            id += class;
        }
        id + self.parameters
    }

    /// Returns the index of the file's segment.
    ///
    /// `test_a.test_b` is a class of `test_a.py` if other tests show that to be a file.
    pub fn file(&self, known_modules: &HashSet<String>) -> usize {
        let likely = self.likely_file();
        if likely + 1 < self.segments.len() {
            return likely;
        }
        let is_known_file = |&index: &usize| {
            is_named_like_a_test_file(self.segments[index])
                && known_modules.contains(&self.module(index))
        };
        (0..likely).find(is_known_file).unwrap_or(likely)
    }

    /// Returns the index of the file's segment, by Python's and pytest's naming conventions.
    pub fn likely_file(&self) -> usize {
        let segments = &self.segments;
        if segments[0].ends_with(".py") {
            return 0;
        }

        let last = segments.len() - 1;
        let last_is_named_like_a_file = is_named_like_a_test_file(segments[last]);
        let earlier_file = segments[..last]
            .iter()
            .rposition(|segment| is_named_like_a_test_file(segment));
        let last_in_lower_case = segments
            .iter()
            .rposition(|segment| !is_capitalised(segment));

        match (earlier_file, last_in_lower_case) {
            // `gpu.Test_Ops`
            (None, _) if last_is_named_like_a_file => last,
            // `test_suite.test_ops`
            (Some(_), Some(lower)) if lower == last && last_is_named_like_a_file => last,
            // `test_suite.ops.TestAdd`
            (Some(file), Some(lower)) if file < lower && lower < last => lower,
            // `GPU.test_ops.TestAdd`, `test_ops.check_add`
            (Some(file), _) => file,
            // `tests.TestOps.TestAdd`
            (None, Some(lower)) if segments[lower] == "tests" && lower + 1 < last => last - 1,
            // `ops.TestAdd`
            (None, Some(lower)) => lower,
            // `GPU.TestOps.TestAdd`
            (None, None) => last.saturating_sub(1),
        }
    }
}

/// Returns true for the names that pytest collects by default, in any case.
fn is_named_like_a_test_file(segment: &str) -> bool {
    regex!(r"(?i-u)^test_|_test$").is_match(segment)
}

fn is_capitalised(segment: &str) -> bool {
    segment
        .trim_start_matches('_')
        .starts_with(char::is_uppercase)
}

/// Turns a module's name back into its path, in which pytest replaced each slash with a dot.
///
/// The dots in a version (`python3.11`) and at the start of a folder's name (`.venv`) are kept.
fn path_of(module: &str) -> String {
    let (leading_dot, rest) = match module.strip_prefix('.') {
        Some(rest) => (".", rest),
        None => ("", module),
    };
    let version_or_dots = regex!(r"(?-u)\d(?:\.\d+\b)+|\.\.?");
    let path = version_or_dots.replace_all(rest, |found: &regex::Captures<'_>| match &found[0] {
        "." => "/".to_owned(),
        ".." => "/.".to_owned(),
        version => version.to_owned(),
    });
    format!("{leading_dot}{path}")
}
