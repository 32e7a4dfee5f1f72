//! The JUnit dialects of pytest and unittest. Their naming rules also apply to other JUnit files.

use regex::regex;

use super::{Cases, FullReport, Parent, Result, Verdict};
use crate::formats::text;
use crate::parity::ingest::python_names::without_xdist_group;
use crate::parity::{Cause, Status, stable_hash};

pub const INTERNAL_ERROR: &str =
    "shows an internal error of pytest, after which no further test ran";

// pytest's messages for a module or class whose tests it did not collect.
pub const COLLECTION_FAILURE: &str = "collection failure";
pub const COLLECTION_SKIPPED: &str = "collection skipped";

/// Adds a test without the `@group` that one mode of pytest-xdist appends to its name.
pub fn add(cases: &mut Cases, parent: usize, name: &str, verdict: Verdict) -> Result {
    let bare_name = without_xdist_group(name);
    let group = &name[bare_name.len()..];

    // A test has one group, so two entries that differ in it are not retries.
    let usual_origin = cases.origin;
    if !group.is_empty() {
        cases.origin ^= stable_hash(group.as_bytes()) as u32;
    }
    let result = cases.add(parent, bare_name, verdict);
    cases.origin = usual_origin;
    result
}

/// Returns the parent of an entry that has only a `classname`.
pub fn parent_of_classname(classname: &str) -> Parent {
    parent(classname, "", "")
}

/// Returns the parent of a JUnit entry. Its module is the part of `classname` before the first
/// capitalised segment, or else the file.
pub fn parent(classname: &str, file: &str, suite_name: &str) -> Parent {
    let file_module = dotted(file);
    if classname.is_empty() {
        return Parent::new(&file_module, without_timestamp(suite_name));
    }

    let (mut module, class) = split_classname(classname);
    // Only xunit1 gives the file, so the file must not count where `classname` already holds it.
    let lacks_module = module.is_empty() && !holds_a_module(classname, &file_module);
    // PyTorch qualifies some classes from one folder higher than its files.
    let has_extra_folder = module.strip_prefix("test.") == Some(&file_module);
    if lacks_module || has_extra_folder {
        module = &file_module;
    }
    Parent {
        written: text::name(classname).into_owned(),
        ..Parent::new(module, class)
    }
}

/// Splits `a.b.C.D` into the module `a.b` and the class `C.D`.
fn split_classname(classname: &str) -> (&str, &str) {
    let mut class_start = 0;
    for segment in classname.split('.') {
        let name = segment.trim_start_matches('_');
        if name.starts_with(char::is_uppercase) {
            break;
        }
        class_start += segment.len() + ".".len();
    }
    let module = &classname[..class_start.saturating_sub(".".len())];
    let class = classname.get(class_start..).unwrap_or_default();
    (module, class)
}

/// Returns true if a `classname` that begins with a capital names a module all the same.
fn holds_a_module(classname: &str, file_module: &str) -> bool {
    let before_parameters = classname.split('{').next().unwrap_or_default();
    let has_lowercase_segment = before_parameters
        .split('.')
        .any(|segment| segment.starts_with(char::is_lowercase));
    let starts_with_file = classname
        .strip_prefix(file_module)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    has_lowercase_segment || starts_with_file
}

/// Removes the timestamp with which unittest-xml-reporting ends the name of a suite.
pub fn without_timestamp(suite_name: &str) -> &str {
    if let Some((name, ending)) = suite_name.rsplit_once('-')
        && ending.len() == "YYYYmmddHHMMSS".len()
        && ending.parse::<u64>().is_ok()
    {
        return name;
    }
    suite_name
}

/// Turns the path `a/b.py` into the module `a.b`.
pub fn dotted(file: &str) -> String {
    let file = file.replace('\\', "/");
    let stem = match file.rsplit_once('.') {
        Some((stem, extension)) if !extension.contains('/') => stem,
        _ => &file,
    };
    stem.trim_start_matches("./")
        .trim_start_matches('/')
        .replace('/', ".")
}

/// Undoes the common escapes of a string that Python printed with `repr`.
pub fn unescape(text: &str) -> String {
    if !text.contains('\\') {
        return text.to_owned();
    }
    text.replace("\\n", "\n").replace("\\'", "'")
}

/// Returns the last exception in a trace. pytest marks its lines with `E`, and in other styles
/// of trace it is the last line.
pub fn message_of(trace: &str) -> String {
    let mut marked_lines: Vec<&str> = trace
        .lines()
        .rev()
        .skip_while(|line| !is_exception_line(line))
        .take_while(|line| is_exception_line(line))
        .collect();
    marked_lines.reverse();

    let Some(first_line) = marked_lines.first() else {
        let last_line = trace.trim_end().lines().last();
        return last_line.unwrap_or_default().to_owned();
    };
    let indent = first_line.len() - first_line["E".len()..].trim_start().len();
    let unmarked_lines: Vec<&str> = marked_lines
        .iter()
        .map(|line| line.get(indent..).unwrap_or_default())
        .collect();
    unmarked_lines.join("\n")
}

fn is_exception_line(line: &str) -> bool {
    line == "E" || line.starts_with("E   ")
}

/// Returns the whole message from the trace, if pytest cut the message short.
///
/// pytest 9 cuts a message at 500 characters, often before it comes to the cause.
pub fn uncut_message(message: &str, trace: &str) -> Option<String> {
    let message = message.strip_suffix("; full report in element text]")?;
    let (kept, _notice) = message.rsplit_once("\n[")?;
    let start = kept.lines().next()?.trim_end_matches("...");
    let whole = message_of(trace);
    whole.starts_with(start).then_some(whole)
}

/// Sets the cause of a failure, and whether it was in a teardown, from its message.
pub fn refine(verdict: &mut Verdict) {
    if !verdict.status.is_failure() {
        return;
    }
    let teardown = regex!("^(?:failed on teardown|test teardown failure)");
    verdict.in_teardown = verdict.status == Status::Error && teardown.is_match(&verdict.message);
    if let Some(cause) = cause_in(&verdict.message) {
        verdict.cause = Some(cause);
    }
}

/// Returns the gravest cause that a failure's message shows.
fn cause_in(message: &str) -> Option<Cause> {
    let mut gravest = None;
    if regex!(r"^\[XPASS\(strict\)\]|^(?:Failed: )?Unexpected success").is_match(message) {
        gravest = gravest.max(Some(Cause::UnexpectedPass));
    }
    if message.contains("crashed while running") {
        gravest = gravest.max(Some(Cause::Crash));
    }
    if message.starts_with("Failed: Timeout") {
        gravest = gravest.max(Some(Cause::Timeout));
    }
    if regex!("OutOfMemoryError|std::bad_alloc").is_match(message) {
        gravest = gravest.max(Some(Cause::OutOfMemory));
    }
    if message.starts_with("failed on setup") {
        gravest = gravest.max(Some(Cause::Setup));
    }
    gravest
}

/// Returns true for the reasons with which PyTorch's `--rerun-disabled-tests` mode skips every
/// ordinary test.
pub fn is_rerun_of_disabled_tests(first_skip: &str) -> bool {
    first_skip.contains("--rerun-disabled-tests") || first_skip.contains("\"num_red\"")
}

/// Says which module or class was the first that could not be collected, and why.
pub fn first_collection_error(cases: &Cases) -> Option<String> {
    let fact = cases
        .facts
        .iter()
        .find(|fact| fact.cause == Cause::Collection)?;
    let name = &cases.parents[fact.parent].written;
    Some(format!("{name} could not be collected: {}", fact.message))
}

/// Makes pytest's report incomplete if an error in collecting kept every test from running.
///
/// The report does not say which other modules the session had. Where a job runs each file in a
/// session of its own there are none, and the other sessions' reports show that.
pub fn check_some_test_ran(cases: &mut Cases) -> Result {
    let is_whole_module = |cause| matches!(cause, Some(Cause::Collection | Cause::Disabled));
    let mut causes = cases.cases.iter().map(|case| case.outcome.cause);
    if causes.all(is_whole_module)
        && let Some(error) = first_collection_error(cases)
    {
        let problem = text::message(&format!("shows that pytest ran no test, since {error}"));
        cases.needs(FullReport::OtherSession, &problem)?;
    }
    Ok(())
}

/// Adds the entry if it stands for all the tests of a module or class, which are then absent.
/// Returns false, and adds nothing, for any other entry.
pub fn add_setup_failure(
    cases: &mut Cases,
    classname: &str,
    name: &str,
    file: &str,
    verdict: &Verdict,
) -> Result<bool> {
    let Some(failure) = SetupFailure::recognise(classname, name, file, verdict) else {
        return Ok(false);
    };
    let cause = if verdict.status == Status::Skipped {
        Cause::Disabled
    } else {
        failure.cause
    };

    let parent = cases.parent(failure.parent);
    if failure.is_class_only {
        cases.add_class_fact(parent, cause, failure.message);
    } else {
        cases.add_suite_fact(parent, cause, failure.message);
    }

    let mut verdict = verdict.clone().with_cause(cause);
    verdict.message = failure.message.to_owned();
    cases.add(parent, failure.name, verdict)?;
    Ok(true)
}

/// An entry for a module or class that could not be collected or set up, or was skipped whole.
struct SetupFailure<'a> {
    parent: Parent,
    name: &'a str,
    is_class_only: bool,
    cause: Cause,
    message: &'a str,
}

impl<'a> SetupFailure<'a> {
    fn recognise(classname: &str, name: &'a str, file: &str, verdict: &'a Verdict) -> Option<Self> {
        // pytest did not collect a module or class.
        if matches!(&*verdict.message, COLLECTION_FAILURE | COLLECTION_SKIPPED) {
            let parent = if classname.is_empty() {
                parent(name, file, "")
            } else {
                parent(&format!("{classname}.{name}"), file, "")
            };
            return Some(Self {
                is_class_only: !parent.class.is_empty(),
                parent,
                name,
                cause: Cause::Collection,
                message: reason_for_not_collecting(verdict).unwrap_or(&verdict.message),
            });
        }

        // unittest could not import a module.
        if classname == "unittest.loader._FailedTest" {
            return Some(Self {
                parent: Parent::new(name, ""),
                name,
                is_class_only: false,
                cause: Cause::Collection,
                message: &verdict.message,
            });
        }

        // unittest names a failed set-up as in `setUpClass (a.B)`.
        if classname.is_empty()
            && let Some((step @ ("setUpModule" | "setUpClass"), owner)) = name.split_once(" (")
            && let Some(owner) = owner.strip_suffix(')')
        {
            return Some(Self {
                parent: parent_of_classname(owner),
                name: step,
                is_class_only: step == "setUpClass",
                cause: Cause::Setup,
                message: &verdict.message,
            });
        }
        None
    }
}

/// Returns the reason of a skip, or the last exception of an error, from the verdict's detail.
fn reason_for_not_collecting(verdict: &Verdict) -> Option<&str> {
    if verdict.status == Status::Skipped {
        // The detail is a Python tuple of file, line and reason.
        let tuple = regex!(r#"(?s), \d+, ['"](?:Skipped: )?(.*)['"]\)\s*$"#);
        let reason = tuple.captures(&verdict.detail)?.get(1)?;
        return Some(reason.as_str());
    }
    let mut last_line_first = verdict.detail.lines().rev();
    let exception = last_line_first.find_map(|line| line.strip_prefix("E "))?;
    Some(exception.trim())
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

    /// Returns `module|class`.
    fn split(classname: &str, file: &str) -> String {
        let parent = parent(classname, file, "pytest");
        format!("{}|{}", parent.module, parent.class)
    }

    #[test]
    fn both_junit_families_give_one_identity() {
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
            assert_eq!(split(classname, file), want);
            assert_eq!(split(classname, ""), want);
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
