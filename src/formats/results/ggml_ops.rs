//! llama.cpp's `test-backend-ops --output csv`. A test is an operation with its parameters,
//! whatever the backend.

use csv::StringRecord;
use foldhash::HashSet;
use regex::regex;

use super::parents::LastParent;
use super::{Cases, Parent, Result, Verdict, table};
use crate::formats::source::Source;
use crate::parity::Status;

/// The program's modes. Each is a piece of work of its own, so that a supported operation does
/// not make up for its failed test. The numbers are stored.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Support = 1,
    Test = 2,
    Grad = 3,
    Perf = 4,
}

/// The position of each column.
struct Header {
    width: usize,
    backend: Option<usize>,
    operation: usize,
    parameters: usize,
    mode: usize,
    supported: usize,
    message: usize,
}

struct Row<'a> {
    /// What the program printed before the row, on the same line.
    remark: &'a str,
    backend: &'a str,
    operation: &'a str,
    parameters: &'a str,
    mode: Mode,
    supported: &'a str,
    message: &'a str,
}

#[derive(Default)]
struct Results {
    cases: Cases,
    header: Option<Header>,
    backends: HashSet<String>,
    last_parent: LastParent,
    /// Reused from row to row.
    test_name: String,
}

pub fn recognises(head: &str, _path: &str) -> bool {
    regex!("(?i-u)op[_ ]params").is_match(head) && table::separator(head, rows_fit).is_some()
}

fn rows_fit(rows: &[StringRecord]) -> bool {
    rows.iter().any(|cells| Header::parse(cells).is_some())
}

pub fn read(source: Source<'_>, cases: Cases) -> Result<Cases> {
    let mut results = Results {
        cases,
        ..Results::default()
    };
    table::read(source, rows_fit, |cells, line| results.add_row(cells, line))?;

    let mut cases = results.cases;
    // The program's own list of tests has some twice, and each backend has them all.
    cases.keep_worst(0..cases.cases.len(), Status::severity);
    if results.backends.len() > 1 {
        cases.warn("it holds several backends, and the worst result counts; choose one with -b");
    }
    Ok(cases)
}

impl Results {
    fn add_row(&mut self, cells: &StringRecord, line: u64) -> Result {
        let Some(header) = &self.header else {
            self.header = Header::parse(cells);
            return Ok(());
        };
        if self.cases.incomplete.is_none() && cell(cells, 0).starts_with("failed to allocate") {
            let problem = format!("lacks a test that failed to allocate, at line {line}");
            self.cases.incomplete = Some(problem);
        }
        if let Some(row) = Row::parse(cells, header) {
            return self.add_result(&row);
        }

        // Files may have been joined, and a backend logs between the rows.
        if let Some(next_header) = Header::parse(cells) {
            self.header = Some(next_header);
        } else if self.cases.incomplete.is_none() && self.is_part_of_a_result(cells, header) {
            self.cases.incomplete = Some(table::damaged_row(line));
        }
        Ok(())
    }

    fn is_part_of_a_result(&self, cells: &StringRecord, header: &Header) -> bool {
        let backend = cell(cells, header.backend.unwrap_or(0));
        self.backends.contains(backend)
            || Mode::parse(cell(cells, header.mode)).is_some()
            || parse_flag(cell(cells, header.supported)).is_some()
    }

    fn add_result(&mut self, row: &Row<'_>) -> Result {
        let verdict = match parse_flag(row.supported) {
            Some(false) => Verdict::skipped("Not supported"),
            Some(true) if row.mode == Mode::Support || row.message.is_empty() => Verdict::passed(),
            Some(true) => Verdict::failed(format!("{} {}", row.message, row.remark)),
            None => self.cases.unknown_status(row.supported),
        };
        if let Some(backend) = row.backend_under_test()
            && !self.backends.contains(backend)
        {
            self.cases.charge_text(backend.len())?;
            self.backends.insert(backend.to_owned());
        }
        self.cases.work.piece = row.mode as u32;

        let operation = row.operation;
        let parent = self
            .last_parent
            .find(&mut self.cases, operation, || Parent::new(operation, ""));
        // The test is named as the program's `-o` takes it.
        self.test_name.clear();
        self.test_name.extend([operation, "(", row.parameters, ")"]);
        self.cases.add(parent, &self.test_name, verdict)
    }
}

impl Mode {
    fn parse(cell: &str) -> Option<Self> {
        match cell {
            "support" => Some(Self::Support),
            "test" => Some(Self::Test),
            "grad" => Some(Self::Grad),
            "perf" => Some(Self::Perf),
            _ => None,
        }
    }
}

impl Header {
    fn parse(cells: &StringRecord) -> Option<Self> {
        let last_column = (0..cells.len()).rfind(|&column| !cells[column].is_empty())?;
        Some(Self {
            operation: find_column(cells, "op_name")?,
            parameters: find_column(cells, "op_params")?,
            mode: find_column(cells, "test_mode")?,
            supported: find_column(cells, "supported")?,
            message: find_column(cells, "error_message")?,
            backend: find_column(cells, "backend_name"),
            width: last_column + 1,
        })
    }
}

fn find_column(header: &StringRecord, name: &str) -> Option<usize> {
    header
        .iter()
        .position(|cell| cell.trim().replace(' ', "_").eq_ignore_ascii_case(name))
}

impl<'a> Row<'a> {
    fn parse(cells: &'a StringRecord, header: &Header) -> Option<Self> {
        // A remark may precede the row on its line, and each comma in it shifts the cells.
        let extra_cells = cells.len().checked_sub(header.width)?;
        (0..=extra_cells).find_map(|shift| Self::parse_shifted(cells, header, shift))
    }

    /// A test that cannot run lists the backend that refused each of its tensors. That may be the
    /// CPU, which only gives the reference values.
    fn backend_under_test(&self) -> Option<&'a str> {
        if self.mode == Mode::Support || parse_flag(self.supported) != Some(false) {
            return Some(self.backend);
        }
        self.backend.split(", ").find(|&backend| backend != "CPU")
    }

    fn parse_shifted(cells: &'a StringRecord, header: &Header, shift: usize) -> Option<Self> {
        let mode = Mode::parse(cell(cells, header.mode + shift))?;
        let (remark, backend) = match header.backend {
            Some(column) => split_remark(cell(cells, column + shift)),
            None => ("", ""),
        };
        Some(Self {
            remark,
            backend,
            operation: cell(cells, header.operation + shift),
            parameters: cell(cells, header.parameters + shift),
            mode,
            supported: cell(cells, header.supported + shift),
            message: cell(cells, header.message + shift),
        })
    }
}

/// Splits a first cell such as `remark "CUDA0"` into the remark and the backend.
fn split_remark(cell: &str) -> (&str, &str) {
    cell.strip_suffix('"')
        .and_then(|rest| rest.rsplit_once('"'))
        .unwrap_or(("", cell))
}

fn cell(cells: &StringRecord, column: usize) -> &str {
    cells.get(column).unwrap_or_default().trim()
}

fn parse_flag(cell: &str) -> Option<bool> {
    match cell {
        "1" | "1.0" | "TRUE" | "True" | "true" => Some(true),
        "0" | "0.0" | "FALSE" | "False" | "false" => Some(false),
        _ => None,
    }
}
