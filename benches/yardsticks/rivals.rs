//! The yardsticks: the same work, done without onpar.

use std::path::{Path, PathBuf};
use std::process::Command;

use quick_xml::events::Event;
use rayon::prelude::*;

use crate::generate::{Run, Side};
use crate::measure::{Amount, median, seconds};
use crate::server::Server;
use crate::sql::Sql;

const JUNITPARSER: &str = "junitparser==5.0.3";
const JUNITPARSER_DIFF: &str = "
import collections, pathlib, sys, junitparser
def read(folder):
    statuses = {}
    for path in pathlib.Path(folder).rglob('*.xml'):
        config = path.relative_to(folder).parts[0].split('-')[1]
        for suite in junitparser.JUnitXml.fromfile(str(path)):
            for case in suite:
                statuses[config, path.parent.name, case.classname, case.name] = str(list(map(type, case.result)))
    return statuses
baseline, target = map(read, sys.argv[1:])
print(collections.Counter((baseline.get(test), target.get(test)) for test in baseline.keys() | target.keys()))
";

/// Visits every attribute of every file at or below the paths, one file a task. Returns the length of their values.
pub fn scan(paths: &[PathBuf]) -> usize {
    let entries = paths
        .iter()
        .flat_map(walkdir::WalkDir::new)
        .map(Result::unwrap);
    let files: Vec<_> = entries
        .filter(|entry| entry.file_type().is_file())
        .collect();
    let scan_file = |file: &walkdir::DirEntry| {
        let bytes = std::fs::read(file.path()).unwrap();
        let mut reader = quick_xml::Reader::from_reader(bytes.as_slice());
        let mut length = 0;
        loop {
            match reader.read_event().unwrap() {
                Event::Start(tag) | Event::Empty(tag) => {
                    length += tag
                        .attributes()
                        .with_checks(false)
                        .map(|one| one.unwrap().value.len())
                        .sum::<usize>();
                }
                Event::Eof => return length,
                _ => {}
            }
        }
    };
    files.par_iter().map(scan_file).sum()
}

/// A command that reads and diffs the two folders given to it. It installs junitparser on first use.
pub fn junitparser() -> Result<Command, &'static str> {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("junitparser");
    let python = || Command::new(home.join("bin/python"));
    let works =
        |command: &mut Command| command.output().is_ok_and(|output| output.status.success());
    let is_ready = works(python().args(["-c", "import junitparser"]))
        || works(Command::new("python3").args(["-m", "venv"]).arg(&home))
            && works(python().args(["-m", "pip", "install", JUNITPARSER]));
    let mut command = python();
    command.args(["-c", JUNITPARSER_DIFF]);
    is_ready
        .then_some(command)
        .ok_or("it needs python3 with venv and pip, and PyPI")
}

/// What it costs to keep a row per result, in a Postgres with the settings of onpar's.
pub struct RowTable {
    pub copy: Amount,
    pub join: Amount,
    pub bytes_per_result: Amount,
}

impl RowTable {
    pub fn measure(tests: usize) -> Self {
        let server = Server::start(&[]);
        let sql = Sql::of(&server.folder);
        sql.rows(
            "CREATE TABLE results (
                 run integer, test integer, status smallint, millis integer, message integer, PRIMARY KEY (run, test)
             );
             CREATE INDEX ON results (test, run)",
        );
        let copy = |run: usize| {
            let rows = Run {
                tests,
                night: run / 2,
                side: [Side::Baseline, Side::Target][run % 2],
            }
            .rows(run);
            seconds(|| sql.copy_into("results", rows.as_bytes()))
        };
        let copy = median((0..5).map(copy));
        sql.rows("VACUUM ANALYZE results");
        let join = "SELECT baseline.status, target.status, count(*)
                    FROM (SELECT * FROM results WHERE run = 2) AS baseline
                    FULL JOIN (SELECT * FROM results WHERE run = 3) AS target USING (test) GROUP BY 1, 2";
        let bytes = sql.number("SELECT pg_total_relation_size('results')") as f64;
        Self {
            copy,
            join: median((0..5).map(|_| seconds(|| sql.rows(join)))),
            bytes_per_result: Amount::Bytes(
                bytes / sql.number("SELECT count(*) FROM results") as f64,
            ),
        }
    }
}
