//! Writes results as pytest and its plugins do.

use std::io::{Result, Write};

use super::{Case, PYTHON_CLOCK_NOISE, Status, by_suite, count, failures, quoted};

const XDIST_WORKERS: usize = 4;

/// A test's set-up, call or teardown, which pytest reports separately.
struct Phase {
    name: &'static str,
    status: Status,
    seconds: f64,
}

impl Phase {
    fn new(name: &'static str, status: Status, seconds: f64) -> Self {
        Self {
            name,
            status,
            seconds: PYTHON_CLOCK_NOISE + seconds,
        }
    }
}

/// Returns a test's phases. A test that is marked as skipped is never called.
fn phases(case: &Case) -> Vec<Phase> {
    let teardown = Phase::new("teardown", Status::Passed, 0.0);
    if case.status == Status::Skipped {
        return vec![Phase::new("setup", Status::Skipped, 0.0), teardown];
    }
    vec![
        Phase::new("setup", Status::Passed, 0.0),
        Phase::new("call", case.status, case.seconds()),
        teardown,
    ]
}

fn python_file(case: &Case) -> String {
    case.suite.replace('.', "/") + ".py"
}

fn node_id(case: &Case) -> String {
    format!("{}::{}", python_file(case), case.qualified_name("::"))
}

fn exit_code(cases: &[Case]) -> u8 {
    if count(cases, Status::Failed) > 0 {
        1
    } else {
        0
    }
}

/// Returns the JSON object that says where and why a test failed.
fn crash(case: &Case) -> String {
    let path = quoted(&python_file(case));
    let message = quoted(&case.message);
    format!(r#"{{"path": {path}, "lineno": 13, "message": {message}}}"#)
}

/// Writes the log of `pytest -v`.
pub fn console(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    console_header(out)?;
    writeln!(out, "collecting ... collected {} items\n", cases.len())?;
    for (index, case) in cases.iter().enumerate() {
        let mut line = format!("{} {}", node_id(case), case.status.uppercase());
        if case.status == Status::Skipped {
            line += &format!(" ({})", case.first_message_line());
        }
        let percent = (index + 1) * 100 / cases.len();
        writeln!(out, "{line:72} [{percent:3}%]")?;
    }
    console_summary(out, cases)
}

/// Writes the log of `pytest -v` with pytest-xdist's workers.
pub fn xdist_console(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    console_header(out)?;
    writeln!(out, "{XDIST_WORKERS} workers [{} items]\n", cases.len())?;
    for (index, case) in cases.iter().enumerate() {
        let id = node_id(case);
        let verdict = case.status.uppercase();
        let worker = index % XDIST_WORKERS;
        let percent = (index + 1) * 100 / cases.len();
        writeln!(out, "{id} \n[gw{worker}] [{percent:3}%] {verdict} {id} ")?;
    }
    console_summary(out, cases)
}

fn console_header(out: &mut dyn Write) -> Result<()> {
    writeln!(out, "{:=^80}", " test session starts ")?;
    writeln!(
        out,
        "platform linux -- Python 3.11.7, pytest-9.2.0, pluggy-1.7.0"
    )
}

fn console_summary(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    writeln!(out, "\n{:=^80}", " FAILURES ")?;
    for case in failures(cases) {
        let title = format!(" {} ", case.qualified_name("."));
        writeln!(out, "_{title:_^78}_")?;
        writeln!(out, "{}:13: in test\n    check()", python_file(case))?;
        writeln!(out, "E   {}", case.first_message_line())?;
    }

    writeln!(out, "{:=^80}", " short test summary info ")?;
    for case in failures(cases) {
        writeln!(
            out,
            "FAILED {} - {}",
            node_id(case),
            case.first_message_line()
        )?;
    }

    let passed = count(cases, Status::Passed);
    let failed = count(cases, Status::Failed);
    let skipped = count(cases, Status::Skipped);
    let totals = format!(" {failed} failed, {passed} passed, {skipped} skipped in 12.34s ");
    writeln!(out, "={totals:=^78}=")
}

/// Writes the file of pytest-json-report.
pub fn json_report(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    let total = cases.len();
    write!(
        out,
        r#"{{"created": 1798249793.6124096, "duration": 12.34, "#
    )?;
    write!(out, r#""exitcode": {}, "root": "/ci", "#, exit_code(cases))?;
    write!(out, r#""environment": {{}}, "summary": {{"#)?;
    for status in [Status::Passed, Status::Failed, Status::Skipped] {
        write!(
            out,
            r#""{}": {}, "#,
            status.lowercase(),
            count(cases, status)
        )?;
    }
    write!(out, r#""total": {total}, "collected": {total}}}, "#)?;

    write!(
        out,
        r#""collectors": [{{"nodeid": "", "outcome": "passed", "result": []}}"#
    )?;
    for module in by_suite(cases) {
        write!(out, ", ")?;
        json_report_collector(out, module)?;
    }

    write!(out, r#"], "tests": ["#)?;
    for (index, case) in cases.iter().enumerate() {
        if index > 0 {
            write!(out, ", ")?;
        }
        json_report_test(out, case)?;
    }
    write!(out, "]}}")
}

/// Writes the list of the tests that were collected from one module.
fn json_report_collector(out: &mut dyn Write, module: &[Case]) -> Result<()> {
    let file = quoted(&python_file(&module[0]));
    write!(
        out,
        r#"{{"nodeid": {file}, "outcome": "passed", "result": ["#
    )?;
    for (index, case) in module.iter().enumerate() {
        if index > 0 {
            write!(out, ", ")?;
        }
        let id = quoted(&node_id(case));
        write!(
            out,
            r#"{{"nodeid": {id}, "type": "Function", "lineno": 12}}"#
        )?;
    }
    write!(out, "]}}")
}

fn json_report_test(out: &mut dyn Write, case: &Case) -> Result<()> {
    let id = quoted(&node_id(case));
    let name = quoted(&case.name);
    let class = quoted(&case.class);
    let file = quoted(&python_file(case));
    write!(out, r#"{{"nodeid": {id}, "lineno": 12, "#)?;
    write!(out, r#""outcome": "{}", "#, case.status.lowercase())?;
    write!(out, r#""keywords": [{name}, {class}, {file}, "ci", ""]"#)?;

    for phase in phases(case) {
        write!(
            out,
            r#", "{}": {{"duration": {}"#,
            phase.name, phase.seconds
        )?;
        write!(out, r#", "outcome": "{}""#, phase.status.lowercase())?;
        match phase.status {
            Status::Passed => {}
            Status::Failed => {
                let trace = quoted(&format!("E   {}", case.message));
                write!(out, r#", "crash": {}, "longrepr": {trace}"#, crash(case))?;
            }
            Status::Skipped => {
                let path = python_file(case);
                let tuple = format!("('/ci/{path}', 12, 'Skipped: {}')", case.message);
                write!(out, r#", "longrepr": {}"#, quoted(&tuple))?;
            }
        }
        write!(out, "}}")?;
    }
    write!(out, "}}")
}

/// Writes the file of pytest-reportlog, which has a line for each phase of each test.
pub fn reportlog(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    writeln!(
        out,
        r#"{{"pytest_version": "9.2.0", "$report_type": "SessionStart"}}"#
    )?;
    for case in cases {
        reportlog_test(out, case)?;
    }
    let exit_code = exit_code(cases);
    writeln!(
        out,
        r#"{{"exitstatus": {exit_code}, "$report_type": "SessionFinish"}}"#
    )
}

fn reportlog_test(out: &mut dyn Write, case: &Case) -> Result<()> {
    let id = quoted(&node_id(case));
    let name = quoted(&case.name);
    let class = quoted(&case.class);
    let file = quoted(&python_file(case));
    let qualified_name = quoted(&case.qualified_name("."));

    for phase in phases(case) {
        let longrepr = match phase.status {
            Status::Passed => "null".to_owned(),
            Status::Failed => reportlog_failure(case),
            Status::Skipped => {
                let reason = quoted(&format!("Skipped: {}", case.message));
                format!("[{file}, 12, {reason}]")
            }
        };
        write!(out, r#"{{"location": [{file}, 12, {qualified_name}], "#)?;
        write!(
            out,
            r#""keywords": {{{name}: 1, {class}: 1, {file}: 1, "ci": 1}}, "#
        )?;
        write!(out, r#""outcome": "{}", "#, phase.status.lowercase())?;
        write!(out, r#""longrepr": {longrepr}, "when": "{}", "#, phase.name)?;
        write!(out, r#""user_properties": [], "sections": [], "#)?;
        write!(out, r#""duration": {}, "#, phase.seconds)?;
        write!(
            out,
            r#""start": 1798249792.5784824, "stop": 1798249792.5786324, "#
        )?;
        writeln!(out, r#""nodeid": {id}, "$report_type": "TestReport"}}"#)?;
    }
    Ok(())
}

/// Returns the JSON object with a failure's place and traceback.
fn reportlog_failure(case: &Case) -> String {
    let crash = crash(case);
    let line = quoted(&format!("E   {}", case.first_message_line()));
    let data = format!(r#"{{"lines": [{line}], "reprfileloc": null}}"#);
    let entry = format!(r#"{{"type": "ReprEntry", "data": {data}}}"#);
    format!(r#"{{"reprcrash": {crash}, "reprtraceback": {{"reprentries": [{entry}]}}}}"#)
}
