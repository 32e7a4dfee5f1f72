//! llama.cpp's `test-backend-ops --output csv`. A test is an operation with its parameters, whatever the backend.

use csv::StringRecord;

use super::{Cases, Parent, Result, Verdict, table};
use crate::formats::IndexMap;
use crate::formats::source::Source;
use crate::parity::Status;

const MODES: [&str; 4] = ["support", "test", "grad", "perf"];

struct Header {
    width: usize,
    backend: Option<usize>,
    /// Of the operation, its parameters, the mode, `supported` and the message.
    columns: [usize; 5],
}

impl Header {
    fn new(cells: &StringRecord) -> Option<Self> {
        let find = |name: &str| {
            cells
                .iter()
                .position(|cell| cell.trim().replace(' ', "_").eq_ignore_ascii_case(name))
        };
        let columns = [
            find("op_name")?,
            find("op_params")?,
            find("test_mode")?,
            find("supported")?,
            find("error_message")?,
        ];
        let width = (0..cells.len()).rfind(|&at| !cells[at].is_empty())? + 1;
        Some(Self {
            width,
            backend: find("backend_name"),
            columns,
        })
    }
}

fn fit(rows: &[StringRecord]) -> bool {
    rows.iter().any(|cells| Header::new(cells).is_some())
}

pub fn recognises(head: &str, _path: &str) -> bool {
    regex::regex!("(?i-u)op[_ ]params").is_match(head) && table::separator(head, fit).is_some()
}

#[derive(Default)]
struct Rows {
    cases: Cases,
    header: Option<Header>,
    backends: IndexMap<String, ()>,
    last_parent: Option<usize>,
    name: String,
}

pub fn read(source: Source<'_>, cases: Cases) -> Result<Cases> {
    let mut rows = Rows {
        cases,
        ..Rows::default()
    };
    table::read(source, fit, |cells, line| rows.add(cells, line))?;
    let Rows {
        mut cases,
        backends,
        ..
    } = rows;
    // The list of cases has some twice.
    cases.keep_worst(0..cases.cases.len());
    if backends.len() > 1 {
        cases.warn("it holds several backends, and the worst result counts; choose one with -b");
    }
    Ok(cases)
}

impl Rows {
    fn add(&mut self, cells: &StringRecord, line: u64) -> Result {
        let cases = &mut self.cases;
        let Some(header) = &self.header else {
            self.header = Header::new(cells);
            return Ok(());
        };
        // A remark may precede the row on its line. Any commas in it push the cells to the right.
        let cell = |at: usize| cells.get(at).unwrap_or_default().trim();
        let mode_at = |shift: usize| {
            MODES
                .iter()
                .position(|mode| *mode == cell(header.columns[2] + shift))
        };
        let found = (0..=cells.len().saturating_sub(header.width))
            .find_map(|shift| Some((shift, mode_at(shift)?)));
        if cell(0).starts_with("failed to allocate") {
            cases.incomplete.get_or_insert_with(|| {
                format!("lacks a test that failed to allocate, at line {line}")
            });
        }
        let Some((shift, mode)) = found.filter(|_| cells.len() >= header.width) else {
            // Files may have been joined, and a backend logs between the rows.
            let is_cut = found.is_some()
                || self
                    .backends
                    .contains_key(cell(header.backend.unwrap_or_default()));
            if let Some(header) = Header::new(cells) {
                self.header = Some(header);
            } else if is_cut || flag(cell(header.columns[3])).is_some() {
                cases
                    .incomplete
                    .get_or_insert_with(|| table::damaged_row(line));
            }
            return Ok(());
        };
        let [operation, parameters, _, supported, message] =
            header.columns.map(|at| cell(at + shift));
        let backend = header.backend.map_or("", |at| cell(at + shift));
        let (remark, backend) = backend
            .strip_suffix('"')
            .and_then(|rest| rest.rsplit_once('"'))
            .unwrap_or(("", backend));
        let verdict = match flag(supported) {
            Some(false) => Verdict::new(Status::Skipped, None, "Not supported"),
            Some(true) if MODES[mode] == "support" || message.is_empty() => Verdict::passed(),
            Some(true) => Verdict::new(Status::Failed, None, format!("{message} {remark}")),
            None => cases.unknown_status(supported),
        };
        cases.origin = match self.backends.get_index_of(backend) {
            Some(index) => index,
            None => cases
                .charge_text(backend.len())
                .map(|()| self.backends.insert_full(backend.to_owned(), ()).0)?,
        } as u32;
        // That an operation is supported does not make up for its failed test.
        cases.work.piece = mode as u32 + 1;
        let parent = self
            .last_parent
            .filter(|&last| cases.parents[last].module == operation);
        let parent = *self
            .last_parent
            .insert(parent.unwrap_or_else(|| cases.parent(Parent::new(operation, ""))));
        // As the program's `-o` takes it.
        self.name.clear();
        self.name.extend([operation, "(", parameters, ")"]);
        cases.add(parent, &self.name, verdict)
    }
}

fn flag(cell: &str) -> Option<bool> {
    match cell {
        "1" | "1.0" | "TRUE" | "True" | "true" => Some(true),
        "0" | "0.0" | "FALSE" | "False" | "false" => Some(false),
        _ => None,
    }
}
