//! Times `onpar inspect` on the same results in each format.

use std::fs::File;
use std::io::{BufWriter, Result, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use quick_xml::escape::escape;

use crate::formats::{Case, Format, NATIVE_FORMATS, RUNNER_FORMATS, Status};
use crate::generate::{Run, Side};
use crate::measure::{Amount, measure_command, median};
use crate::table::{Bounds, Row, Yardstick};

const JUNIT: Format = Format::new("JUnit XML", "report.xml", junit);
/// How often each file of the usual size is read.
const TURNS: usize = 7;

/// Writes one JUnit XML report, as pytest does.
fn junit(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    let tests = cases.len();
    write!(
        out,
        r#"<testsuites><testsuite name="pytest" tests="{tests}">"#
    )?;
    for case in cases {
        write!(
            out,
            r#"<testcase classname="{}.{}" "#,
            case.suite, case.class
        )?;
        write!(out, r#"name="{}" time="{:.3}""#, case.name, case.seconds())?;
        let (tag, type_attribute) = match case.status {
            Status::Passed => {
                write!(out, " />")?;
                continue;
            }
            Status::Failed => ("failure", ""),
            Status::Skipped => ("skipped", r#" type="pytest.skip""#),
        };
        let message = escape(&case.message);
        write!(out, r#"><{tag}{type_attribute} message="{message}">"#)?;
        write!(out, "{}.py:1: {message}</{tag}></testcase>", case.suite)?;
    }
    write!(out, "</testsuite></testsuites>")
}

/// Writes a whole run as one pytest report in `folder`, and returns its path.
pub fn write_single_report(run: Run, folder: &Path) -> PathBuf {
    let path = folder.join(format!("report-{}.xml", run.side as u8));
    write_file(&path, &JUNIT, &run.plain_cases());
    path
}

fn write_file(path: &Path, format: &Format, cases: &[Case]) {
    let mut file = BufWriter::new(File::create(path).unwrap());
    (format.write)(&mut file, cases).unwrap();
    file.flush().unwrap();
}

fn time_inspect(path: &Path) -> f64 {
    let mut onpar = Command::new(env!("CARGO_BIN_EXE_onpar"));
    onpar.arg("inspect").arg(path);
    onpar.args(["--max-unpacked-mib", "16384", "--max-text-mib", "2048"]);
    measure_command(&mut onpar).seconds
}

/// Returns the median time to read the cases in each format. The formats take turns, so that other
/// load on the machine slows them all alike.
fn reading_times<const N: usize>(
    formats: [&Format; N],
    cases: &[Case],
    turns: usize,
) -> [Amount; N] {
    let folder = tempfile::tempdir().unwrap();
    for format in formats {
        write_file(&folder.path().join(format.file_name), format, cases);
    }

    let mut times = [const { Vec::new() }; N];
    for _ in 0..turns {
        for (format, times) in formats.iter().zip(&mut times) {
            times.push(time_inspect(&folder.path().join(format.file_name)));
        }
    }
    times.map(median)
}

/// Compares each format with JUnit XML, and then with itself at ten times the tests.
pub fn formats(tests: usize) {
    let usual_cases = Run::new(tests, 0, Side::Target).plain_cases();
    let tenfold_cases = Run::new(10 * tests, 0, Side::Target).plain_cases();

    let mut usual_times = Vec::new();
    for format in RUNNER_FORMATS.iter().chain(NATIVE_FORMATS) {
        let [time, junit_time] = reading_times([format, &JUNIT], &usual_cases, TURNS);
        Row::new(format!("reading {}", format.name), time)
            .beside(Yardstick::new(JUNIT.name, junit_time))
            .within(Bounds::ratio(2.0, 1.0))
            .print();
        usual_times.push((format, time));
    }
    let [junit_time] = reading_times([&JUNIT], &usual_cases, TURNS);
    usual_times.insert(0, (&JUNIT, junit_time));

    let usual_size = format!("at {tests} tests");
    for (format, usual_time) in usual_times {
        let [time] = reading_times([format], &tenfold_cases, 1);
        Row::new(format!("reading {}, 10× the tests", format.name), time)
            .beside(Yardstick::new(&usual_size, usual_time))
            .within(Bounds::ratio(12.0, 10.0))
            .print();
    }
}
