//! Measures the release binary, each time beside a yardstick from the same run.
//! docs/performance.md gives the method.

#![allow(
    clippy::unwrap_used,
    reason = "a measure that cannot be taken should stop the benchmark"
)]

mod driver;
mod fleet;
mod formats;
mod generate;
mod measure;
mod pages;
mod reading;
mod rivals;
mod sections;
#[allow(dead_code, reason = "shared with the integration tests")]
#[path = "../../tests/integration/support/server.rs"]
mod server;
#[path = "../../tests/integration/support/sql.rs"]
mod sql;
mod support;
mod table;

use clap::{Parser, ValueEnum, value_parser};

use self::sections::Bench;

/// A group of measurements that can be run alone.
#[derive(Clone, Copy, Debug, ValueEnum)]
enum Section {
    Compare,
    Junitparser,
    Formats,
    Upload,
    Bytes,
    Stored,
    Shards,
    Pages,
    Support,
    Scale,
    Wide,
    Long,
}

#[derive(Parser)]
#[command(bin_name = "cargo bench --")]
struct Arguments {
    /// What to measure [default: everything]
    sections: Vec<Section>,
    /// Tests in a run; the targets are meant for the default
    #[arg(long, default_value_t = 360_000)]
    #[arg(value_parser = value_parser!(u32).range(36_000..=450_000))]
    tests: u32,
    /// Runs stored while the pages are measured
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u16).range(100..=1500))]
    runs: u16,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let arguments = Arguments::parse();
    let tests = arguments.tests as usize;
    let bench = Bench::new(tests, arguments.runs.into());
    let sections = if arguments.sections.is_empty() {
        Section::value_variants()
    } else {
        &arguments.sections
    };

    let cores = rayon::current_num_threads();
    println!("{tests} tests a run, {cores} cores\n");
    table::print_heading();
    for section in sections {
        let seconds = measure::seconds(|| match section {
            Section::Compare => bench.compare(),
            Section::Junitparser => bench.junitparser(),
            Section::Formats => reading::formats(tests),
            Section::Upload => bench.upload(),
            Section::Bytes => bench.bytes(),
            Section::Stored => bench.stored(),
            Section::Shards => bench.shards(),
            Section::Pages => bench.pages(),
            Section::Support => bench.support(),
            Section::Scale => bench.scale(),
            Section::Wide => bench.wide(),
            Section::Long => bench.long(),
        });
        eprintln!("{section:?} took {seconds:.0} s");
    }
}
