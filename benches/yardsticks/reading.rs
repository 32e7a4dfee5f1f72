//! Times `onpar inspect` on the same results in each format.

use std::fs::File;
use std::io::{BufWriter, Result, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use quick_xml::escape::escape;

use crate::formats::{Case, Format, native, python};
use crate::generate::{Run, Side};
use crate::measure::{Amount, Bounds, median, print, watch};

const JUNIT: Format = ("JUnit XML", "report.xml", junit);

fn junit(out: &mut dyn Write, cases: &[Case]) -> Result<()> {
    write!(
        out,
        r#"<testsuites><testsuite name="pytest" tests="{}">"#,
        cases.len()
    )?;
    for case @ Case {
        suite,
        class,
        name,
        millis,
        message,
        ..
    } in cases
    {
        let seconds = f64::from(*millis) / 1000.0;
        write!(
            out,
            r#"<testcase classname="{suite}.{class}" name="{name}" time="{seconds:.3}""#
        )?;
        let message = escape(message);
        match case.word([
            None,
            Some(("failure", "")),
            Some(("skipped", r#" type="pytest.skip""#)),
        ]) {
            None => write!(out, " />"),
            Some((tag, kind)) => {
                write!(
                    out,
                    r#"><{tag}{kind} message="{message}">{suite}.py:1: {message}</{tag}></testcase>"#
                )
            }
        }?;
    }
    write!(out, "</testsuite></testsuites>")
}

/// One run as a single pytest report below `folder`.
pub fn one_report(run: Run, folder: &Path) -> PathBuf {
    let path = folder.join(format!("report-{}.xml", run.side as u8));
    write_file(&path, JUNIT, &run.plain_cases());
    path
}

fn write_file(path: &Path, (_, _, write): Format, cases: &[Case]) {
    let mut file = BufWriter::new(File::create(path).unwrap());
    write(&mut file, cases).and_then(|()| file.flush()).unwrap();
}

/// The median time to read each format's file. They take turns, so that other load on the machine slows all.
fn read(formats: &[Format], cases: &[Case], turns: usize) -> Vec<Amount> {
    let folder = tempfile::tempdir().unwrap();
    for &format @ (_, name, _) in formats {
        write_file(&folder.path().join(name), format, cases);
    }
    let once = |(_, name, _): &Format| {
        let mut onpar = Command::new(env!("CARGO_BIN_EXE_onpar"));
        let limits = ["--max-unpacked-mib", "16384", "--max-text-mib", "2048"];
        watch(
            onpar
                .arg("inspect")
                .arg(folder.path().join(name))
                .args(limits),
        )
        .0
    };
    let times: Vec<Vec<_>> = (0..turns)
        .map(|_| formats.iter().map(once).collect())
        .collect();
    (0..formats.len())
        .map(|at| median(times.iter().map(|turn| turn[at])))
        .collect()
}

pub fn formats(tests: usize) {
    let [small, large] = [tests, 10 * tests].map(|tests| {
        Run {
            tests,
            night: 0,
            side: Side::Target,
        }
        .plain_cases()
    });
    let mut sizes = Vec::new();
    for &format @ (name, ..) in python::WRITERS.iter().chain(native::WRITERS) {
        let times = read(&[format, JUNIT], &small, 7);
        print(
            &format!("reading {name}"),
            times[0],
            Some((JUNIT.0, times[1])),
            Bounds::Ratio(2.0, 1.0),
        );
        sizes.push((format, times[0]));
    }
    sizes.insert(0, (JUNIT, read(&[JUNIT], &small, 7)[0]));
    let itself = format!("at {tests} tests");
    for (format @ (name, ..), small) in sizes {
        let time = read(&[format], &large, 1)[0];
        print(
            &format!("reading {name}, 10× the tests"),
            time,
            Some((&itself, small)),
            Bounds::Ratio(12.0, 10.0),
        );
    }
}
