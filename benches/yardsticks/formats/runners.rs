//! Writes results as lit, TAP and Go do, and as onpar's JSON Lines.

use std::io::{Result, Write};

use super::{Case, PYTHON_CLOCK_NOISE, Status, by_suite, count, failures, quoted};

const LIT_OUTPUT_OF_A_PASS: &str = "Exit Code: 0\n\nCommand Output (stdout):\n--\n\
    # RUN: at line 1\ncheck\n# executed command: check\n\n--\n";

fn lit_name(case: &Case) -> String {
    format!("Kernels :: {}/{}", case.suite, case.qualified_name("/"))
}

fn lit_code(case: &Case) -> &'static str {
    match case.status {
        Status::Passed => "PASS",
        Status::Failed => "FAIL",
        Status::Skipped => "UNSUPPORTED",
    }
}

/// Writes the file of `lit --output`.
pub fn lit_json(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    write!(
        out,
        "{{\n  \"__version__\": [\n    23,\n    1,\n    8\n  ],\n"
    )?;
    write!(out, "  \"elapsed\": 12.34,\n  \"tests\": [")?;
    for (index, case) in cases.iter().enumerate() {
        let comma = if index == 0 { "" } else { "," };
        let code = lit_code(case);
        let elapsed = PYTHON_CLOCK_NOISE + case.seconds();
        let name = quoted(&lit_name(case));
        let output = match case.status {
            Status::Passed => quoted(LIT_OUTPUT_OF_A_PASS),
            Status::Failed | Status::Skipped => quoted(&case.message),
        };
        write!(
            out,
            r#"{comma}
    {{
      "code": "{code}",
      "elapsed": {elapsed},
      "name": {name},
      "output": {output}
    }}"#
        )?;
    }
    writeln!(out, "\n  ]\n}}")
}

/// Writes the log of `lit -v`.
pub fn lit_console(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    let stars = "*".repeat(20);
    let total = cases.len();

    writeln!(out, "-- Testing: {total} tests, 4 workers --")?;
    for (number, case) in (1..).zip(cases) {
        let name = lit_name(case);
        writeln!(out, "{}: {name} ({number} of {total})", lit_code(case))?;
        if case.status == Status::Failed {
            writeln!(out, "{stars} TEST '{name}' FAILED {stars}")?;
            writeln!(out, "Exit Code: 1\n\n{}\n{stars}", case.message)?;
        }
    }

    let failed = count(cases, Status::Failed);
    writeln!(out, "{stars}\nFailed Tests ({failed}):")?;
    for case in failures(cases) {
        writeln!(out, "  {}", lit_name(case))?;
    }

    writeln!(out, "\n\nTesting Time: 12.34s\n")?;
    writeln!(out, "Total Discovered Tests: {total}")?;
    writeln!(out, "  Unsupported: {}", count(cases, Status::Skipped))?;
    writeln!(out, "  Passed     : {}", count(cases, Status::Passed))?;
    writeln!(out, "  Failed     : {failed}")
}

/// Writes version 13 of the Test Anything Protocol.
pub fn tap(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    writeln!(out, "TAP version 13\n1..{}", cases.len())?;
    for (number, case) in (1..).zip(cases) {
        let name = format!("{} {}", case.suite, case.qualified_name(" ")).replace('#', "\\#");
        let message = case.first_message_line();
        match case.status {
            Status::Passed => writeln!(out, "ok {number} - {name}")?,
            Status::Failed => {
                writeln!(out, "not ok {number} - {name}")?;
                writeln!(out, "#   Failed test '{name}'\n# {message}")?;
            }
            Status::Skipped => writeln!(out, "ok {number} - {name} # SKIP {message}")?,
        }
    }
    Ok(())
}

/// Writes the events of `go test -json`, in which each suite is a package.
pub fn go_json(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    for cases in by_suite(cases) {
        let package = quoted(&format!("example.com/{}", cases[0].suite));
        go_event(out, &package, "start", "")?;
        for case in cases {
            go_test(out, &package, case)?;
        }
        let has_failed = count(cases, Status::Failed) > 0;
        let action = if has_failed { "fail" } else { "pass" };
        go_event(out, &package, action, r#","Elapsed":12.34"#)?;
    }
    Ok(())
}

fn go_test(out: &mut dyn Write, package: &str, case: &Case) -> Result<()> {
    let name = case.qualified_name("_");
    let action = case.status.verb();
    let seconds = case.seconds();

    let mut lines = vec![format!("=== RUN   {name}\n")];
    if case.status != Status::Passed {
        lines.push(format!("    a_test.go:13: {}\n", case.first_message_line()));
    }
    lines.push(format!(
        "--- {}: {name} ({seconds:.2}s)\n",
        action.to_uppercase()
    ));

    let test_field = format!(r#","Test":{}"#, quoted(&name));
    go_event(out, package, "run", &test_field)?;
    for line in lines {
        let fields = format!(r#"{test_field},"Output":{}"#, quoted(&line));
        go_event(out, package, "output", &fields)?;
    }
    let fields = format!(r#"{test_field},"Elapsed":{seconds}"#);
    go_event(out, package, action, &fields)
}

/// Writes one event. `package` is a JSON string, and each of `fields` starts with a comma.
fn go_event(out: &mut dyn Write, package: &str, action: &str, fields: &str) -> Result<()> {
    write!(out, r#"{{"Time":"2026-01-05T06:00:00.123456789Z","#)?;
    writeln!(out, r#""Action":"{action}","Package":{package}{fields}}}"#)
}

/// Writes onpar's own format.
pub fn json_lines(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    for case in cases {
        write!(out, r#"{{"suite": {}"#, quoted(&case.suite))?;
        write!(out, r#", "class": {}"#, quoted(&case.class))?;
        write!(out, r#", "name": {}"#, quoted(&case.name))?;
        write!(out, r#", "status": "{}""#, case.status.lowercase())?;
        write!(out, r#", "seconds": {}"#, case.seconds())?;
        if case.status != Status::Passed {
            write!(out, r#", "message": {}"#, quoted(&case.message))?;
        }
        writeln!(out, "}}")?;
    }
    Ok(())
}
