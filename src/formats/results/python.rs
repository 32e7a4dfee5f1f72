//! The JUnit dialects of pytest and unittest, whose naming rules also apply to other JUnit files.

use regex::regex;

use super::{Cases, Parent, Result, Verdict};
use crate::formats::text;
use crate::parity::ingest::python_names::without_xdist_group;
use crate::parity::{Cause, Status, stable_hash};

pub const INTERNAL_ERROR: &str =
    "shows an internal error of pytest, after which no further test ran";

/// Adds a test under the name that it has in any mode of pytest-xdist.
pub fn add(cases: &mut Cases, parent: usize, name: &str, verdict: Verdict) -> Result {
    let bare = without_xdist_group(name);
    // A test has one group, so names that differ in it are no retries.
    let group = if bare.len() < name.len() {
        stable_hash(&name.as_bytes()[bare.len()..]) as u32
    } else {
        0
    };
    cases.origin ^= group;
    let added = cases.add(parent, bare, verdict);
    cases.origin ^= group;
    added
}

/// The module is `classname` up to its first capitalised segment, else the file.
pub fn parent(classname: &str, file: &str, suite_name: &str) -> Parent {
    let file_module = dotted(file);
    if classname.is_empty() {
        return Parent::new(&file_module, without_timestamp(suite_name));
    }
    let is_module = |segment: &&str| {
        !segment
            .trim_start_matches('_')
            .starts_with(char::is_uppercase)
    };
    let length: usize = classname
        .split('.')
        .take_while(is_module)
        .map(|segment| segment.len() + 1)
        .sum();
    let module = &classname[..length.saturating_sub(1)];
    let class = classname.get(length..).unwrap_or_default();
    let before_parameters = classname.split('{').next().unwrap_or_default();
    let names_a_module = before_parameters
        .split('.')
        .any(|segment| segment.starts_with(char::is_lowercase));
    let module = match module {
        // Only xunit1 gives the file, so it must not count where `classname` already holds it.
        "" if !names_a_module
            && !classname.starts_with(&format!("{file_module}."))
            && classname != file_module =>
        {
            &file_module
        }
        // PyTorch qualifies some classes from one folder higher than its files.
        _ if module.strip_prefix("test.") == Some(&file_module) => &file_module,
        _ => module,
    };
    Parent {
        written: text::name(classname).into_owned(),
        ..Parent::new(module, class)
    }
}

/// unittest-xml-reporting ends its suites' names in a timestamp.
pub fn without_timestamp(suite_name: &str) -> &str {
    let stamped = suite_name
        .rsplit_once('-')
        .filter(|(_, end)| end.len() == 14 && end.parse::<u64>().is_ok());
    stamped.map_or(suite_name, |(name, _)| name)
}

pub fn dotted(file: &str) -> String {
    let file = file.replace('\\', "/");
    let stem = file
        .rsplit_once('.')
        .filter(|(_, extension)| !extension.contains('/'))
        .map_or(&*file, |(stem, _)| stem);
    stem.trim_start_matches("./")
        .trim_start_matches('/')
        .replace('/', ".")
}

/// The last exception's lines, which begin with `E`. Other styles of trace end in it.
pub fn message_of(trace: &str) -> String {
    let is_marked = |line: &&str| *line == "E" || line.starts_with("E   ");
    let marked: Vec<_> = trace
        .lines()
        .rev()
        .skip_while(|line| !is_marked(line))
        .take_while(is_marked)
        .collect();
    let Some(first) = marked.last() else {
        return trace
            .trim_end()
            .lines()
            .last()
            .unwrap_or_default()
            .to_owned();
    };
    let indent = first.len() - first[1..].trim_start().len();
    Vec::from_iter(
        marked
            .iter()
            .rev()
            .map(|line| line.get(indent..).unwrap_or_default()),
    )
    .join("\n")
}

/// pytest 9 cuts a message at 500 characters, often before its cause. The trace has all of it.
pub fn uncut_message(message: &str, trace: &str) -> Option<String> {
    let (kept, _) = message
        .strip_suffix("; full report in element text]")?
        .rsplit_once("\n[")?;
    let start = kept.lines().next()?.trim_end_matches("...");
    Some(message_of(trace)).filter(|whole| whole.starts_with(start))
}

/// Finds the cause of a failure in its message.
pub fn refine(verdict: &mut Verdict) {
    if verdict.status.is_failure() {
        let Verdict {
            status, message, ..
        } = &*verdict;
        let causes = [
            (
                Cause::UnexpectedPass,
                regex!(r"^\[XPASS\(strict\)\]|^(?:Failed: )?Unexpected success").is_match(message),
            ),
            (Cause::Crash, message.contains("crashed while running")),
            (Cause::Timeout, message.starts_with("Failed: Timeout")),
            (
                Cause::OutOfMemory,
                regex!("OutOfMemoryError|std::bad_alloc").is_match(message),
            ),
            (Cause::Setup, message.starts_with("failed on setup")),
        ];
        verdict.in_teardown = *status == Status::Error
            && regex!("^(?:failed on teardown|test teardown failure)").is_match(message);
        verdict.cause = causes
            .into_iter()
            .filter_map(|(cause, found)| found.then_some(cause))
            .max()
            .or(verdict.cause);
    }
}

/// PyTorch's `--rerun-disabled-tests` mode skips every ordinary test with one of these reasons.
pub fn is_rerun_of_disabled_tests(first_skip: &str) -> bool {
    first_skip.contains("--rerun-disabled-tests") || first_skip.contains("\"num_red\"")
}

/// Adds an entry that stands for all the tests of a module or class, which are absent. False for any other entry.
pub fn add_setup_failure(
    cases: &mut Cases,
    classname: &str,
    name: &str,
    file: &str,
    entry: &Verdict,
) -> Result<bool> {
    let is_skip = entry.status == Status::Skipped;
    let mut reason = None;
    let (parent, name, is_class_only, cause) =
        if matches!(&*entry.message, "collection failure" | "collection skipped") {
            reason = if is_skip {
                let found = regex!(r#"(?s), \d+, ['"](?:Skipped: )?(.*)['"]\)\s*$"#)
                    .captures(&entry.detail);
                found
                    .and_then(|found| found.get(1))
                    .map(|reason| reason.as_str())
            } else {
                entry
                    .detail
                    .lines()
                    .rev()
                    .find_map(|line| line.strip_prefix("E "))
                    .map(str::trim)
            };
            let parent = parent(
                &if classname.is_empty() {
                    name.to_owned()
                } else {
                    format!("{classname}.{name}")
                },
                file,
                "",
            );
            (
                parent.clone(),
                name,
                !parent.class.is_empty(),
                Cause::Collection,
            )
        } else if classname == "unittest.loader._FailedTest" {
            (Parent::new(name, ""), name, false, Cause::Collection)
        } else if classname.is_empty()
            && let Some((step @ ("setUpModule" | "setUpClass"), owner)) = name.split_once(" (")
            && let Some(owner) = owner.strip_suffix(')')
        {
            (
                parent(owner, "", ""),
                step,
                step == "setUpClass",
                Cause::Setup,
            )
        } else {
            return Ok(false);
        };
    let cause = if is_skip { Cause::Disabled } else { cause };
    let message = reason.unwrap_or(&entry.message).to_owned();
    let parent = cases.parent(parent);
    cases.add_fact(parent, is_class_only, cause, &message);
    cases
        .add(
            parent,
            name,
            Verdict {
                cause: Some(cause),
                message,
                ..entry.clone()
            },
        )
        .map(|()| true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_that_pytest_cut_is_taken_from_its_trace() {
        let trace = "    run()\nE   Fail: the node has no kernel\nE   for opset 28\n\na.py:3: Fail";
        for cut in [
            "Fail: the node...\n[truncated",
            "Fail: the node has no kernel\n[+1 more line",
        ] {
            let whole = uncut_message(&format!("{cut}; full report in element text]"), trace);
            assert_eq!(
                whole.as_deref(),
                Some("Fail: the node has no kernel\nfor opset 28")
            );
        }
        assert_eq!(
            uncut_message(
                "failed on setup...\n[truncated; full report in element text]",
                trace
            ),
            None
        );
        assert_eq!(uncut_message("Fail: the node", trace), None);
    }

    #[test]
    fn both_junit_families_give_one_identity() {
        let split = |classname, file| {
            let parent = parent(classname, file, "pytest");
            format!("{}|{}", parent.module, parent.class)
        };
        for (classname, file, want) in [
            (
                "tests.test_a.TestB.Inner",
                "tests/test_a.py",
                "tests.test_a|TestB.Inner",
            ),
            ("tests.test_a", "tests/base.py", "tests.test_a|"),
            (
                "Tests.test_a.TestB",
                "Tests/test_a.py",
                "|Tests.test_a.TestB",
            ),
            ("Tests.test_a.TestB", "Tests/base.py", "|Tests.test_a.TestB"),
            (
                "test.test_a.TestB_param_1_{x=1.5}",
                "test/test_a.py",
                "test.test_a|TestB_param_1_{x=1.5}",
            ),
        ] {
            assert_eq!(
                (split(classname, file), split(classname, "")),
                (want.into(), want.into())
            );
        }
        assert_eq!(
            split("TestOpsCUDA", "inductor\\test_ops.py"),
            "inductor.test_ops|TestOpsCUDA"
        );
        assert_eq!(
            split("test.test_ops.TestOpsCUDA", "test_ops.py"),
            "test_ops|TestOpsCUDA"
        );
    }
}
