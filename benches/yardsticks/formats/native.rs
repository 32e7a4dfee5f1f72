//! Writes results as CTest, Bazel, deqp-runner, piglit and test-backend-ops do.

use std::io::{Result, Write};

use super::{Case, Status, by_suite, count, quoted};

/// Bazel pads a target's label so that its status ends in this column.
const BAZEL_LINE_WIDTH: usize = 78;

/// Writes the log of `ctest -V`, in which each suite is one googletest program.
pub fn ctest_verbose(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    let total = by_suite(cases).count();
    let mut failed_programs = 0;

    writeln!(out, "Test project /ci/build")?;
    for (number, cases) in (1..).zip(by_suite(cases)) {
        let program = cases[0].suite.replace('.', "_");
        writeln!(out, "test {number}\n    Start {number}: {program}\n")?;
        writeln!(out, "{number}: Test command: /ci/build/{program}")?;
        googletest_program(out, number, &program, cases)?;

        let has_failed = count(cases, Status::Failed) > 0;
        failed_programs += usize::from(has_failed);
        let verdict = if has_failed { "***Failed" } else { "   Passed" };
        write!(out, "{number}/{total} Test #{number}: {program} ")?;
        writeln!(out, "........{verdict}    1.00 sec")?;
    }

    let percent = 100 * (total - failed_programs) / total.max(1);
    writeln!(
        out,
        "\n{percent}% tests passed, {failed_programs} tests failed out of {total}"
    )
}

/// Writes one program's output. CTest starts each line with the program's number.
fn googletest_program(
    out: &mut dyn Write,
    number: usize,
    program: &str,
    cases: &[Case],
) -> Result<()> {
    let classes: Vec<_> = cases
        .chunk_by(|left, right| left.class == right.class)
        .collect();
    let counts = format!("{} tests from {} test suites", cases.len(), classes.len());
    let mut not_passed = Vec::new();

    writeln!(out, "{number}: [==========] Running {counts}.")?;
    for cases in classes {
        let class = format!("{program}_{}", cases[0].class.replace('.', "_"));
        writeln!(
            out,
            "{number}: [----------] {} tests from {class}",
            cases.len()
        )?;
        for case in cases {
            let (marker, heading) = match case.status {
                Status::Passed => ("       OK ", None),
                Status::Failed => ("  FAILED  ", Some("Failure")),
                Status::Skipped => ("  SKIPPED ", Some("Skipped")),
            };
            let verdict_line = format!("{number}: [{marker}] {class}.{}", case.name);
            writeln!(out, "{number}: [ RUN      ] {class}.{}", case.name)?;
            if let Some(heading) = heading {
                writeln!(out, "{number}: {program}.cpp:12: {heading}")?;
                for line in case.message.lines() {
                    writeln!(out, "{number}: {line}")?;
                }
                not_passed.push(verdict_line.clone());
            }
            writeln!(out, "{verdict_line} ({} ms)", case.millis)?;
        }
    }

    let passed = count(cases, Status::Passed);
    writeln!(out, "{number}: [==========] {counts} ran. (1000 ms total)")?;
    writeln!(out, "{number}: [  PASSED  ] {passed} tests.")?;
    for line in not_passed {
        writeln!(out, "{line}")?;
    }
    Ok(())
}

/// Writes the summary of `bazel test`, in which each case is a target.
pub fn bazel_console(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    let total = cases.len();
    writeln!(out, "INFO: Found {total} test targets...")?;
    writeln!(out, "INFO: Elapsed time: 3.858s, Critical Path: 2.05s")?;

    for case in cases {
        let package = case.suite.replace('.', "/");
        let target = format!("{}_{}", case.class, case.name).replace([' ', ':', '/'], "_");
        let label = format!("//{package}:{target}");
        let status = case.status.uppercase();
        let width = BAZEL_LINE_WIDTH - status.len();
        write!(out, "{label:<width$} {status}")?;
        if case.status != Status::Skipped {
            write!(out, " in {:.1}s", case.seconds())?;
        }
        writeln!(out)?;
        if case.status == Status::Failed {
            writeln!(out, "  /ci/testlogs/{package}/{target}/test.log")?;
        }
    }

    let passed = count(cases, Status::Passed);
    let failed = count(cases, Status::Failed);
    let skipped = count(cases, Status::Skipped);
    let executed = passed + failed;
    writeln!(
        out,
        "\nExecuted {executed} out of {total} tests: \
         {passed} tests pass, {failed} fail locally and {skipped} were skipped."
    )
}

/// Writes deqp-runner's `results.csv`.
pub fn deqp(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    for case in cases {
        let status = match case.status {
            Status::Passed => "Pass",
            Status::Failed => "Fail",
            Status::Skipped => "Skip",
        };
        write!(out, "dEQP-VK.{}.{}.{}", case.suite, case.class, case.name)?;
        writeln!(out, ",{status},{}", case.seconds())?;
    }
    Ok(())
}

/// Writes piglit's `results.json`.
pub fn piglit(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    write!(
        out,
        r#"{{
    "__type__": "TestrunResult",
    "results_version": 10,
    "tests": {{"#
    )?;
    for (index, case) in cases.iter().enumerate() {
        let comma = if index == 0 { "" } else { "," };
        let name = quoted(&format!("{}@{}@{}", case.suite, case.class, case.name).to_lowercase());
        let output = quoted(&case.message);
        let result = case.status.verb();
        let end = 1000.0 + case.seconds();
        write!(
            out,
            r#"{comma}
        {name}: {{
            "__type__": "TestResult",
            "command": "/ci/piglit/bin/shader_runner",
            "environment": "",
            "err": "",
            "out": {output},
            "result": "{result}",
            "returncode": 0,
            "subtests": {{
                "__type__": "Subtests"
            }},
            "time": {{
                "start": 1000.0,
                "end": {end:.3},
                "__type__": "TimeAttribute"
            }},
            "exception": null,
            "traceback": null,
            "dmesg": "",
            "pid": []
        }}"#
        )?;
    }
    writeln!(out, "\n    }}\n}}")
}

/// Writes the CSV of ggml's `test-backend-ops`, in which each suite is an operator.
pub fn ggml_ops(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    write!(out, r#""backend_name","op_name","op_params","test_mode","#)?;
    writeln!(out, r#""supported","error_message","backend_reg_name""#)?;
    for case in cases {
        let parameters = format!("type={},case={}", case.class, case.name).replace('"', "\"\"");
        let (supported, error) = match case.status {
            Status::Passed => (1, ""),
            Status::Failed => (1, "test failed"),
            Status::Skipped => (0, "not supported"),
        };
        write!(out, r#""Vulkan0","{}","{parameters}","test","#, case.suite)?;
        writeln!(out, r#""{supported}","{error}","""#)?;
    }
    Ok(())
}
