//! The absolute paths in tests' names, which depend on where a runner checks the code out.

use std::ops::Range;

use regex::regex;

use super::similarity::is_data_type;

const SEPARATORS: [char; 2] = ['/', '\\'];

/// Returns the position of the name's first absolute path.
pub fn first_path(name: &str) -> Option<Range<usize>> {
    if !name.contains(SEPARATORS) {
        return None;
    }
    let path = regex!(r#"(?:^|[\s\[(=,'"-])((?:[A-Za-z]:)?(?:[/\\]+[\w.@+~-]+){2,})"#);
    Some(path.captures(name)?.get(1)?.range())
}

/// Returns the file name of the name's first absolute path, or None if it has no such path.
pub fn file_of_first_path(name: &str) -> Option<&str> {
    name[first_path(name)?].rsplit(SEPARATORS).next()
}

/// The folders that hold the two sides' checkouts, each with its last separator.
#[derive(Clone, Copy)]
pub struct Checkouts<'a> {
    pub on_target: &'a str,
    pub on_baseline: &'a str,
}

impl<'a> Checkouts<'a> {
    /// Returns None unless the names differ only in the folders that their paths begin with.
    pub fn of(target: &'a str, baseline: &'a str) -> Option<Self> {
        let target_path = &target[first_path(target)?];
        let baseline_path = &baseline[first_path(baseline)?];

        let target_segments = target_path.split_inclusive(SEPARATORS).rev();
        let baseline_segments = baseline_path.split_inclusive(SEPARATORS).rev();
        let shared_end: Vec<_> = target_segments
            .zip(baseline_segments)
            .take_while(|(on_target, on_baseline)| on_target == on_baseline)
            .map(|(segment, _)| segment)
            .collect();
        // A file's own folder may be the parameter, as in `/models/bert/model.onnx`.
        if shared_end.len() < 2 {
            return None;
        }

        let shorter = target_path.len().min(baseline_path.len());
        let shared_bytes: usize = shared_end.iter().map(|segment| segment.len()).sum();
        if shared_bytes == shorter {
            return None;
        }
        let checkouts = Self {
            on_target: &target_path[..target_path.len() - shared_bytes],
            on_baseline: &baseline_path[..baseline_path.len() - shared_bytes],
        };

        let names_a_dtype = has_dtype(checkouts.on_target) || has_dtype(checkouts.on_baseline);
        if names_a_dtype || checkouts.spell_for_target(baseline) != target {
            return None;
        }
        Some(checkouts)
    }

    /// Returns the name that the target would give one of the baseline's tests.
    pub fn spell_for_target(self, baseline: &str) -> String {
        baseline.replace(self.on_baseline, self.on_target)
    }
}

fn has_dtype(folders: &str) -> bool {
    let mut words = folders.split(|letter: char| !letter.is_alphanumeric());
    words.any(is_data_type)
}
