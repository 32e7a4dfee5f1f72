//! The same results as CTest, Bazel, deqp-runner, piglit and test-backend-ops write them.

use std::io::{Result, Write};

use super::{Case, Format, Status};

pub const WRITERS: &[Format] = &[
    ("googletest in ctest -V", "ctest.log", ctest_verbose),
    ("Bazel's console", "bazel.log", bazel_console),
    ("deqp-runner CSV", "results.csv", deqp),
    ("piglit JSON", "results.json", piglit),
    ("test-backend-ops CSV", "ops.csv", ggml_ops),
];

fn seconds(case: &Case) -> f64 {
    f64::from(case.millis) / 1000.0
}

fn count(cases: &[Case], status: fn(&Status) -> bool) -> usize {
    cases.iter().filter(|case| status(&case.status)).count()
}

/// Each suite is one program.
fn ctest_verbose(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    let programs: Vec<_> = cases.chunk_by(|a, b| a.suite == b.suite).collect();
    let total = programs.len();
    let mut failed_programs = 0;
    writeln!(out, "Test project /ci/build")?;
    for (n, cases) in (1..).zip(programs) {
        let program = cases[0].suite.replace('.', "_");
        let classes: Vec<_> = cases.chunk_by(|a, b| a.class == b.class).collect();
        let counts = format!("{} tests from {} test suites", cases.len(), classes.len());
        writeln!(
            out,
            "test {n}\n    Start {n}: {program}\n\n{n}: Test command: /ci/build/{program}"
        )?;
        writeln!(out, "{n}: [==========] Running {counts}.")?;
        let mut listed = Vec::new();
        for cases in classes {
            let class = format!("{program}_{}", cases[0].class.replace('.', "_"));
            writeln!(out, "{n}: [----------] {} tests from {class}", cases.len())?;
            for case in cases {
                let (name, marker) = (
                    &case.name,
                    case.word(["       OK ", "  FAILED  ", "  SKIPPED "]),
                );
                writeln!(out, "{n}: [ RUN      ] {class}.{name}")?;
                if !matches!(case.status, Status::Passed) {
                    writeln!(
                        out,
                        "{n}: {program}.cpp:12: {}",
                        case.word(["", "Failure", "Skipped"])
                    )?;
                    case.message
                        .lines()
                        .try_for_each(|line| writeln!(out, "{n}: {line}"))?;
                    listed.push(format!("{n}: [{marker}] {class}.{name}"));
                }
                writeln!(out, "{n}: [{marker}] {class}.{name} ({} ms)", case.millis)?;
            }
        }
        writeln!(out, "{n}: [==========] {counts} ran. (1000 ms total)")?;
        writeln!(
            out,
            "{n}: [  PASSED  ] {} tests.",
            cases.len() - listed.len()
        )?;
        listed.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        let has_failed = count(cases, |status| matches!(status, Status::Failed)) > 0;
        failed_programs += usize::from(has_failed);
        let verdict = if has_failed { "***Failed" } else { "   Passed" };
        writeln!(
            out,
            "{n}/{total} Test #{n}: {program} ........{verdict}    1.00 sec"
        )?;
    }
    let share = 100 * (total - failed_programs) / total.max(1);
    writeln!(
        out,
        "\n{share}% tests passed, {failed_programs} tests failed out of {total}"
    )
}

/// Each case is a target.
fn bazel_console(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    let total = cases.len();
    writeln!(
        out,
        "INFO: Found {total} test targets...\nINFO: Elapsed time: 3.858s, Critical Path: 2.05s"
    )?;
    for case in cases {
        let package = case.suite.replace('.', "/");
        let target = format!("{}_{}", case.class, case.name).replace([' ', ':', '/'], "_");
        let status = case.word(["PASSED", "FAILED", "SKIPPED"]);
        write!(
            out,
            "{:<1$} {status}",
            format!("//{package}:{target}"),
            78 - status.len()
        )?;
        match case.status {
            Status::Passed => writeln!(out, " in {:.1}s", seconds(case)),
            Status::Failed => writeln!(
                out,
                " in {:.1}s\n  /ci/testlogs/{package}/{target}/test.log",
                seconds(case)
            ),
            Status::Skipped => writeln!(out),
        }?;
    }
    let failed = count(cases, |status| matches!(status, Status::Failed));
    let skipped = count(cases, |status| matches!(status, Status::Skipped));
    let (ran, passed) = (total - skipped, total - skipped - failed);
    writeln!(
        out,
        "\nExecuted {ran} out of {total} tests: {passed} tests pass, {failed} fail locally and {skipped} were skipped."
    )
}

fn deqp(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    cases.iter().try_for_each(|case| {
        let status = case.word(["Pass", "Fail", "Skip"]);
        writeln!(
            out,
            "dEQP-VK.{}.{}.{},{status},{}",
            case.suite,
            case.class,
            case.name,
            seconds(case)
        )
    })
}

fn json_text(text: &str) -> String {
    text.replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('\n', "\\n")
        .replace('\t', "\\t")
}

fn piglit(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    write!(
        out,
        "{{\n    \"__type__\": \"TestrunResult\",\n    \"results_version\": 10,\n    \"tests\": {{"
    )?;
    for (index, case) in cases.iter().enumerate() {
        write!(
            out,
            r#"{}
        "{}": {{
            "__type__": "TestResult",
            "command": "/ci/piglit/bin/shader_runner",
            "environment": "",
            "err": "",
            "out": "{}",
            "result": "{}",
            "returncode": 0,
            "subtests": {{
                "__type__": "Subtests"
            }},
            "time": {{
                "start": 1000.0,
                "end": {:.3},
                "__type__": "TimeAttribute"
            }},
            "exception": null,
            "traceback": null,
            "dmesg": "",
            "pid": []
        }}"#,
            if index > 0 { "," } else { "" },
            json_text(&format!("{}@{}@{}", case.suite, case.class, case.name).to_lowercase()),
            json_text(&case.message),
            case.word(["pass", "fail", "skip"]),
            1000.0 + seconds(case),
        )?;
    }
    writeln!(out, "\n    }}\n}}")
}

fn ggml_ops(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    writeln!(
        out,
        r#""backend_name","op_name","op_params","test_mode","supported","error_message","backend_reg_name""#
    )?;
    cases.iter().try_for_each(|case| {
        let parameters = format!("type={},case={}", case.class, case.name).replace('"', "\"\"");
        let result = case.word([
            r#""1","""#,
            r#""1","test failed""#,
            r#""0","not supported""#,
        ]);
        writeln!(
            out,
            r#""Vulkan0","{}","{parameters}","test",{result},"""#,
            case.suite
        )
    })
}
