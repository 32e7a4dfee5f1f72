//! An experiment: one CTest suite at `-j1` and `-j16`, on three architectures.

use itertools::iproduct;

use super::{DemoFile, chance, upload_night};
use crate::service::ledger::rules::{self, RulesPush};
use crate::service::{Access, Result};

const RULES: &str = "# Each architecture's parallel run is compared with its own sequential one.
[platforms.\"rocm/*/j16\"]
baseline = \"rocm/*/j1\"
";
const KERNELS: [&str; 8] = [
    "gemm",
    "batched_gemm",
    "grouped_conv",
    "reduce",
    "softmax",
    "layernorm",
    "attention",
    "transpose",
];
const TYPES: [&str; 5] = ["fp32", "fp16", "bf16", "fp8", "int8"];
/// Each architecture, with how long its tests take relative to the others'.
const ARCHITECTURES: [(&str, f64); 3] = [("gfx90a", 1.5), ("gfx942", 1.0), ("gfx950", 0.8)];
const WORKERS: [usize; 2] = [1, 16];
const DAYS: u32 = 10;

/// One night's run of CTest.
struct Job {
    arch: &'static str,
    time_factor: f64,
    workers: usize,
    days_ago: u32,
}

/// What CTest prints about one test.
struct TestResult {
    verdict: &'static str,
    seconds: f64,
    output: &'static str,
}

/// Uploads the project's rules and history, oldest first.
pub async fn fill(access: Access) -> Result<()> {
    rules::push(&access, RULES, RulesPush::default()).await?;
    for days_ago in (0..DAYS).rev() {
        for ((arch, time_factor), workers) in iproduct!(ARCHITECTURES, WORKERS) {
            let job = Job {
                arch,
                time_factor,
                workers,
                days_ago,
            };
            let platform = format!("rocm/{arch}/j{workers}");
            let files = vec![DemoFile::new("ctest.log", job.log())];
            upload_night(&access, &platform, days_ago, Vec::new(), files).await?;
        }
    }
    Ok(())
}

impl Job {
    /// Returns CTest's console output.
    fn log(&self) -> String {
        let total = KERNELS.len() * TYPES.len();
        let mut log = String::from("Test project /build\n");
        let mut busy_until = vec![0.0_f64; self.workers];
        for (index, (kernel, dtype)) in iproduct!(KERNELS, TYPES).enumerate() {
            let number = index + 1;
            let name = format!("test_{kernel}_{dtype}");
            let TestResult {
                verdict,
                seconds,
                output,
            } = self.result(&name);
            log += &format!(
                "    Start {number}: {name}\n\
                 {number}/{total} Test #{number}: {name} ......{verdict}  {seconds:.2} sec\n\
                 {output}"
            );

            // The worker that is free first takes the test.
            busy_until.sort_by(f64::total_cmp);
            busy_until[0] += seconds;
        }

        let elapsed = busy_until.into_iter().fold(0.0, f64::max);
        log + &format!("\n97% tests passed\n\nTotal Test time (real) = {elapsed:.2} sec\n")
    }

    fn result(&self, name: &str) -> TestResult {
        let is_parallel = self.workers > 1;
        let is_bad_night = self.days_ago.is_multiple_of(3);
        match (name, self.arch) {
            ("test_attention_fp32", "gfx90a" | "gfx942") if is_parallel => TestResult {
                verdict: "***Failed",
                seconds: 3.1,
                output: "hipMalloc failed: out of memory with 15 other tests on the device\n",
            },
            ("test_reduce_fp16", "gfx950") if is_parallel && is_bad_night => TestResult {
                verdict: "***Timeout",
                seconds: 400.0,
                output: "",
            },
            (_, "gfx90a") if name.ends_with("fp8") => TestResult {
                verdict: "***Skipped",
                seconds: 0.1,
                output: "",
            },
            _ => TestResult {
                verdict: "   Passed",
                seconds: self.seconds_to_pass(name),
                output: "",
            },
        }
    }

    fn seconds_to_pass(&self, name: &str) -> f64 {
        let Self {
            arch,
            time_factor,
            workers,
            days_ago,
        } = self;
        let usual = 4.0 + 150.0 * chance(format_args!("{name}")).powi(3);
        // Tests that share a device slow each other down.
        let crowding = if *workers > 1 {
            1.2 + 1.3 * chance(format_args!("crowding {name}")).powi(3)
        } else {
            1.0
        };
        let noise = 0.97 + 0.06 * chance(format_args!("{name} {arch} {workers} {days_ago}"));
        usual * time_factor * crowding * noise
    }
}
