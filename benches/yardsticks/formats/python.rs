//! Writes results as pytest and its plugins, lit, TAP and Go do, and as onpar's JSON Lines.

use std::io::{Result, Write};

use super::{Case, Format, Status};

pub const WRITERS: &[Format] = &[
    ("pytest -v", "pytest.log", |out, cases| {
        pytest_console(out, cases, false)
    }),
    ("pytest -v, xdist", "pytest-xdist.log", |out, cases| {
        pytest_console(out, cases, true)
    }),
    ("pytest-json-report", "report.json", pytest_json_report),
    ("pytest-reportlog", "reportlog.jsonl", pytest_reportlog),
    ("lit JSON", "lit.json", lit_json),
    ("lit console", "lit.log", lit_console),
    ("TAP", "results.tap", tap),
    ("go test -json", "go.json", go_json),
    ("JSON Lines", "results.jsonl", json_lines),
];

fn counts(cases: &[Case]) -> [usize; 3] {
    [0, 1, 2].map(|kind| {
        cases
            .iter()
            .filter(|case| case.word([0, 1, 2]) == kind)
            .count()
    })
}

fn failures(cases: &[Case]) -> impl Iterator<Item = &Case> {
    cases
        .iter()
        .filter(|case| matches!(case.status, Status::Failed))
}

/// A JSON string.
fn quoted(text: &str) -> String {
    let escaped = text
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('\n', "\\n")
        .replace('\t', "\\t");
    format!("\"{escaped}\"")
}

fn first_line(case: &Case) -> &str {
    case.message.lines().next().unwrap_or_default()
}

fn seconds(case: &Case) -> f64 {
    f64::from(case.millis) / 1000.0
}

/// Python's clocks give many digits.
fn python_seconds(case: &Case, phase: &str) -> f64 {
    0.000_014_958_400_004_161_376 + if phase == "call" { seconds(case) } else { 0.0 }
}

fn python_file(case: &Case) -> String {
    case.suite.replace('.', "/") + ".py"
}

/// The class, if any, and the name.
fn qualified(case: &Case, separator: &str) -> String {
    if case.class.is_empty() {
        case.name.clone()
    } else {
        format!("{}{separator}{}", case.class, case.name)
    }
}

fn node_id(case: &Case) -> String {
    format!("{}::{}", python_file(case), qualified(case, "::"))
}

fn pytest_console(out: &mut dyn Write, cases: &[Case], is_xdist: bool) -> Result<()> {
    writeln!(
        out,
        "{:=^80}\nplatform linux -- Python 3.11.7, pytest-9.2.0, pluggy-1.7.0",
        " test session starts "
    )?;
    writeln!(
        out,
        "{}",
        if is_xdist {
            format!("4 workers [{} items]\n", cases.len())
        } else {
            format!("collecting ... collected {} items\n", cases.len())
        }
    )?;
    for (index, case) in cases.iter().enumerate() {
        let (id, verdict) = (node_id(case), case.word(["PASSED", "FAILED", "SKIPPED"]));
        let percent = (index + 1) * 100 / cases.len();
        if is_xdist {
            writeln!(
                out,
                "{id} \n[gw{}] [{percent:3}%] {verdict} {id} ",
                index % 4
            )?;
        } else {
            let reason = if verdict == "SKIPPED" {
                format!(" ({})", first_line(case))
            } else {
                String::new()
            };
            writeln!(
                out,
                "{:72} [{percent:3}%]",
                format!("{id} {verdict}{reason}")
            )?;
        }
    }
    writeln!(out, "\n{:=^80}", " FAILURES ")?;
    for case in failures(cases) {
        writeln!(out, "_{:_^78}_", format!(" {} ", qualified(case, ".")))?;
        writeln!(
            out,
            "{}:13: in test\n    check()\nE   {}",
            python_file(case),
            first_line(case)
        )?;
    }
    writeln!(out, "{:=^80}", " short test summary info ")?;
    failures(cases)
        .try_for_each(|case| writeln!(out, "FAILED {} - {}", node_id(case), first_line(case)))?;
    let [passed, failed, skipped] = counts(cases);
    writeln!(
        out,
        "={:=^78}=",
        format!(" {failed} failed, {passed} passed, {skipped} skipped in 12.34s ")
    )
}

/// The phases that pytest reports, with their outcomes. A marked skip ends at the set-up.
fn phases(case: &Case) -> &'static [(&'static str, &'static str)] {
    case.word([
        &[
            ("setup", "passed"),
            ("call", "passed"),
            ("teardown", "passed"),
        ][..],
        &[
            ("setup", "passed"),
            ("call", "failed"),
            ("teardown", "passed"),
        ],
        &[("setup", "skipped"), ("teardown", "passed")],
    ])
}

fn crash(case: &Case) -> String {
    format!(
        r#"{{"path": {}, "lineno": 13, "message": {}}}"#,
        quoted(&python_file(case)),
        quoted(&case.message)
    )
}

fn pytest_json_report(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    let ([passed, failed, skipped], total) = (counts(cases), cases.len());
    write!(
        out,
        r#"{{"created": 1798249793.6124096, "duration": 12.34, "exitcode": {}, "root": "/ci", "#,
        failed.min(1)
    )?;
    write!(
        out,
        r#""environment": {{}}, "summary": {{"passed": {passed}, "failed": {failed}, "skipped": {skipped}, "#
    )?;
    write!(
        out,
        r#""total": {total}, "collected": {total}}}, "collectors": [{{"nodeid": "", "outcome": "passed", "result": []}}"#
    )?;
    let comma = |index| if index == 0 { "" } else { ", " };
    for module in cases.chunk_by(|a, b| a.suite == b.suite) {
        write!(
            out,
            r#", {{"nodeid": {}, "outcome": "passed", "result": ["#,
            quoted(&python_file(&module[0]))
        )?;
        for (index, case) in module.iter().enumerate() {
            write!(
                out,
                r#"{}{{"nodeid": {}, "type": "Function", "lineno": 12}}"#,
                comma(index),
                quoted(&node_id(case))
            )?;
        }
        write!(out, "]}}")?;
    }
    write!(out, r#"], "tests": ["#)?;
    for (index, case) in cases.iter().enumerate() {
        let outcome = case.word(["passed", "failed", "skipped"]);
        let [id, name, class, file] =
            [&node_id(case), &case.name, &case.class, &python_file(case)].map(|text| quoted(text));
        write!(
            out,
            r#"{}{{"nodeid": {id}, "lineno": 12, "outcome": "{outcome}", "#,
            comma(index)
        )?;
        write!(out, r#""keywords": [{name}, {class}, {file}, "ci", ""]"#)?;
        for (phase, outcome) in phases(case) {
            write!(
                out,
                r#", "{phase}": {{"duration": {}, "outcome": "{outcome}""#,
                python_seconds(case, phase)
            )?;
            if *outcome == "failed" {
                write!(
                    out,
                    r#", "crash": {}, "longrepr": {}"#,
                    crash(case),
                    quoted(&format!("E   {}", case.message))
                )?;
            } else if *outcome == "skipped" {
                let tuple = format!(
                    "('/ci/{}', 12, 'Skipped: {}')",
                    python_file(case),
                    case.message
                );
                write!(out, r#", "longrepr": {}"#, quoted(&tuple))?;
            }
            write!(out, "}}")?;
        }
        write!(out, "}}")?;
    }
    write!(out, "]}}")
}

fn pytest_reportlog(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    writeln!(
        out,
        r#"{{"pytest_version": "9.2.0", "$report_type": "SessionStart"}}"#
    )?;
    for case in cases {
        let [id, name, class, file] =
            [&node_id(case), &case.name, &case.class, &python_file(case)].map(|text| quoted(text));
        for (phase, outcome) in phases(case) {
            let longrepr = match *outcome {
                "passed" => "null".to_owned(),
                "skipped" => format!(
                    "[{file}, 12, {}]",
                    quoted(&format!("Skipped: {}", case.message))
                ),
                _ => {
                    let line = quoted(&format!("E   {}", first_line(case)));
                    let entry = format!(
                        r#"{{"type": "ReprEntry", "data": {{"lines": [{line}], "reprfileloc": null}}}}"#
                    );
                    format!(
                        r#"{{"reprcrash": {}, "reprtraceback": {{"reprentries": [{entry}]}}}}"#,
                        crash(case)
                    )
                }
            };
            write!(
                out,
                r#"{{"location": [{file}, 12, {}], "#,
                quoted(&qualified(case, "."))
            )?;
            write!(
                out,
                r#""keywords": {{{name}: 1, {class}: 1, {file}: 1, "ci": 1}}, "outcome": "{outcome}", "#
            )?;
            write!(
                out,
                r#""longrepr": {longrepr}, "when": "{phase}", "user_properties": [], "sections": [], "#
            )?;
            write!(
                out,
                r#""duration": {}, "start": 1798249792.5784824, "#,
                python_seconds(case, phase)
            )?;
            writeln!(
                out,
                r#""stop": 1798249792.5786324, "nodeid": {id}, "$report_type": "TestReport"}}"#
            )?;
        }
    }
    writeln!(
        out,
        r#"{{"exitstatus": {}, "$report_type": "SessionFinish"}}"#,
        failures(cases).count().min(1)
    )
}

fn lit_name(case: &Case) -> String {
    format!("Kernels :: {}/{}", case.suite, qualified(case, "/"))
}

const LIT_CODES: [&str; 3] = ["PASS", "FAIL", "UNSUPPORTED"];

fn lit_json(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    write!(
        out,
        "{{\n  \"__version__\": [\n    23,\n    1,\n    8\n  ],\n  \"elapsed\": 12.34,\n  \"tests\": ["
    )?;
    for (index, case) in cases.iter().enumerate() {
        let (comma, code) = (if index == 0 { "" } else { "," }, case.word(LIT_CODES));
        let passed = "Exit Code: 0\n\nCommand Output (stdout):\n--\n# RUN: at line 1\ncheck\n# executed command: check\n\n--\n";
        let output = quoted(case.word([passed, &case.message, &case.message]));
        write!(
            out,
            "{comma}\n    {{\n      \"code\": \"{code}\",\n      \"elapsed\": {},\n",
            python_seconds(case, "call")
        )?;
        write!(
            out,
            "      \"name\": {},\n      \"output\": {output}\n    }}",
            quoted(&lit_name(case))
        )?;
    }
    writeln!(out, "\n  ]\n}}")
}

fn lit_console(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    let (rule, total) = ("*".repeat(20), cases.len());
    writeln!(out, "-- Testing: {total} tests, 4 workers --")?;
    for (index, case) in cases.iter().enumerate() {
        let name = lit_name(case);
        writeln!(
            out,
            "{}: {name} ({} of {total})",
            case.word(LIT_CODES),
            index + 1
        )?;
        if matches!(case.status, Status::Failed) {
            writeln!(
                out,
                "{rule} TEST '{name}' FAILED {rule}\nExit Code: 1\n\n{}\n{rule}",
                case.message
            )?;
        }
    }
    let [passed, failed, skipped] = counts(cases);
    writeln!(out, "{rule}\nFailed Tests ({failed}):")?;
    failures(cases).try_for_each(|case| writeln!(out, "  {}", lit_name(case)))?;
    writeln!(
        out,
        "\n\nTesting Time: 12.34s\n\nTotal Discovered Tests: {total}"
    )?;
    writeln!(
        out,
        "  Unsupported: {skipped}\n  Passed     : {passed}\n  Failed     : {failed}"
    )
}

fn tap(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    writeln!(out, "TAP version 13\n1..{}", cases.len())?;
    for (number, case) in (1..).zip(cases) {
        let name = format!("{} {}", case.suite, qualified(case, " ")).replace('#', "\\#");
        match case.status {
            Status::Passed => writeln!(out, "ok {number} - {name}")?,
            Status::Failed => writeln!(
                out,
                "not ok {number} - {name}\n#   Failed test '{name}'\n# {}",
                first_line(case)
            )?,
            Status::Skipped => writeln!(out, "ok {number} - {name} # SKIP {}", first_line(case))?,
        }
    }
    Ok(())
}

fn go_json(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    for package in cases.chunk_by(|a, b| a.suite == b.suite) {
        let path = quoted(&format!("example.com/{}", package[0].suite));
        let mut event = |action: &str, rest: &str| {
            writeln!(
                out,
                r#"{{"Time":"2026-01-05T06:00:00.123456789Z","Action":"{action}","Package":{path}{rest}}}"#
            )
        };
        event("start", "")?;
        for case in package {
            let name = qualified(case, "_");
            let test = format!(r#","Test":{}"#, quoted(&name));
            let output = |text: String| format!(r#"{test},"Output":{}"#, quoted(&text));
            let action = case.word(["pass", "fail", "skip"]);
            event("run", &test)?;
            event("output", &output(format!("=== RUN   {name}\n")))?;
            if action != "pass" {
                event(
                    "output",
                    &output(format!("    a_test.go:13: {}\n", first_line(case))),
                )?;
            }
            event(
                "output",
                &output(format!(
                    "--- {}: {name} ({:.2}s)\n",
                    action.to_uppercase(),
                    seconds(case)
                )),
            )?;
            event(action, &format!(r#"{test},"Elapsed":{}"#, seconds(case)))?;
        }
        event(
            if failures(package).next().is_some() {
                "fail"
            } else {
                "pass"
            },
            r#","Elapsed":12.34"#,
        )?;
    }
    Ok(())
}

fn json_lines(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    for case in cases {
        let [suite, class, name] = [&case.suite, &case.class, &case.name].map(|text| quoted(text));
        let status = case.word(["passed", "failed", "skipped"]);
        write!(
            out,
            r#"{{"suite": {suite}, "class": {class}, "name": {name}, "status": "{status}", "#
        )?;
        let message = if status == "passed" {
            String::new()
        } else {
            format!(r#", "message": {}"#, quoted(&case.message))
        };
        writeln!(out, r#""seconds": {}{message}}}"#, seconds(case))?;
    }
    Ok(())
}
