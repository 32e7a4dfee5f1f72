//! The yardsticks: the same work, done without onpar.

use std::path::{Path, PathBuf};
use std::process::Command;

use quick_xml::events::Event;
use rayon::prelude::*;

use crate::generate::{Run, Side};
use crate::measure::{Amount, median, seconds};
use crate::server::Server;
use crate::sql::Sql;
use crate::table::Yardstick;

const JUNITPARSER: &str = "junitparser==5.0.3";
/// A Python program that counts the pairs of statuses in two folders of reports.
const JUNITPARSER_DIFF: &str = "
import collections, pathlib, sys, junitparser

def read(folder):
    statuses = {}
    for path in pathlib.Path(folder).rglob('*.xml'):
        config = path.relative_to(folder).parts[0].split('-')[1]
        for suite in junitparser.JUnitXml.fromfile(str(path)):
            for case in suite:
                test = config, path.parent.name, case.classname, case.name
                statuses[test] = str(list(map(type, case.result)))
    return statuses

baseline, target = map(read, sys.argv[1:])
tests = baseline.keys() | target.keys()
print(collections.Counter((baseline.get(test), target.get(test)) for test in tests))
";

const CREATE_ROW_TABLE: &str = "
    CREATE TABLE results (
        run integer,
        test integer,
        status smallint,
        millis integer,
        message integer,
        PRIMARY KEY (run, test)
    );
    CREATE INDEX ON results (test, run)";

/// Counts the pairs of statuses in the second night's two runs.
const JOIN_TWO_RUNS: &str = "
    SELECT baseline.status, target.status, count(*)
    FROM (SELECT * FROM results WHERE run = 2) AS baseline
    FULL JOIN (SELECT * FROM results WHERE run = 3) AS target USING (test)
    GROUP BY 1, 2";

/// Visits every XML attribute of every file at or below the paths, with one task for each file.
/// Returns the total length of the values, so that the work cannot be optimized away.
pub fn scan(paths: &[PathBuf]) -> usize {
    let files: Vec<_> = paths
        .iter()
        .flat_map(walkdir::WalkDir::new)
        .map(Result::unwrap)
        .filter(|entry| entry.file_type().is_file())
        .collect();
    files.par_iter().map(|file| scan_file(file.path())).sum()
}

fn scan_file(path: &Path) -> usize {
    let bytes = std::fs::read(path).unwrap();
    let mut reader = quick_xml::Reader::from_reader(bytes.as_slice());
    let mut length = 0;
    loop {
        match reader.read_event().unwrap() {
            Event::Start(tag) | Event::Empty(tag) => {
                for attribute in tag.attributes().with_checks(false) {
                    length += attribute.unwrap().value.len();
                }
            }
            Event::Eof => return length,
            _ => {}
        }
    }
}

/// Returns a command that reads and compares the two folders that are given to it as arguments.
/// On first use, this installs junitparser in a virtual environment.
pub fn junitparser() -> Result<Command, &'static str> {
    let venv = Path::new(env!("CARGO_TARGET_TMPDIR")).join("junitparser");
    let python = || Command::new(venv.join("bin/python"));

    if !succeeds(python().args(["-c", "import junitparser"])) {
        let is_installed = succeeds(Command::new("python3").args(["-m", "venv"]).arg(&venv))
            && succeeds(python().args(["-m", "pip", "install", JUNITPARSER]));
        if !is_installed {
            return Err("it needs python3 with venv and pip, and PyPI");
        }
    }

    let mut command = python();
    command.args(["-c", JUNITPARSER_DIFF]);
    Ok(command)
}

fn succeeds(command: &mut Command) -> bool {
    command.output().is_ok_and(|output| output.status.success())
}

/// What it costs to keep a row for each result, in a Postgres with the same settings as onpar's.
pub struct RowTable {
    /// The time to load one run.
    pub copy: Yardstick<'static>,
    /// The time to compare two runs.
    pub join: Yardstick<'static>,
    pub bytes_per_result: Yardstick<'static>,
}

impl RowTable {
    pub fn measure(tests: usize) -> Self {
        let server = Server::start(&[]);
        let sql = Sql::of(&server.folder);
        sql.rows(CREATE_ROW_TABLE);

        let mut copy_times = Vec::new();
        for run_id in 0..5 {
            // Each night has a run of the baseline, and then one of the target.
            let night = run_id / 2;
            let side = [Side::Baseline, Side::Target][run_id % 2];
            let rows = Run::new(tests, night, side).rows(run_id);
            copy_times.push(seconds(|| sql.copy_into("results", rows.as_bytes())));
        }
        sql.rows("VACUUM ANALYZE results");

        let bytes = sql.number("SELECT pg_total_relation_size('results')") as f64;
        let join_time = median((0..5).map(|_| seconds(|| sql.rows(JOIN_TWO_RUNS))));
        let results = sql.number("SELECT count(*) FROM results") as f64;
        Self {
            copy: Yardstick::new("COPY of rows", median(copy_times)),
            join: Yardstick::new("SQL join", join_time),
            bytes_per_result: Yardstick::new("a row", Amount::Bytes(bytes / results)),
        }
    }
}
