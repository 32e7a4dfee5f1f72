//! An experiment: one CTest suite at `-j1` and `-j16`, on three architectures.

use super::{chance, upload_night};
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

pub async fn fill(access: Access) -> Result<()> {
    rules::push(&access, RULES, RulesPush::default()).await?;
    for days_ago in (0..10).rev() {
        for (arch, pace) in [("gfx90a", 1.5), ("gfx942", 1.0), ("gfx950", 0.8)] {
            for workers in [1, 16] {
                let files = vec![("ctest.log".into(), log(arch, pace, workers, days_ago))];
                upload_night(
                    &access,
                    &format!("rocm/{arch}/j{workers}"),
                    days_ago,
                    Vec::new(),
                    files,
                )
                .await?;
            }
        }
    }
    Ok(())
}

fn log(arch: &str, pace: f64, workers: usize, days_ago: u32) -> String {
    let names: Vec<_> = KERNELS
        .iter()
        .flat_map(|kernel| TYPES.map(|kind| format!("test_{kernel}_{kind}")))
        .collect();
    let mut log = String::from("Test project /build\n");
    let mut busy_until = vec![0.0_f64; workers];
    for (number, name) in (1..).zip(&names) {
        let crowding = if workers > 1 {
            1.2 + 1.3 * chance(format_args!("crowding {name}")).powi(3)
        } else {
            1.0
        };
        let noise = 0.97 + 0.06 * chance(format_args!("{name} {arch} {workers} {days_ago}"));
        let seconds =
            (4.0 + 150.0 * chance(format_args!("{name}")).powi(3)) * pace * crowding * noise;
        let (verdict, seconds, output) = match (name.as_str(), arch) {
            ("test_attention_fp32", "gfx90a" | "gfx942") if workers > 1 => (
                "***Failed",
                3.1,
                "hipMalloc failed: out of memory with 15 other tests on the device\n",
            ),
            ("test_reduce_fp16", "gfx950") if workers > 1 && days_ago.is_multiple_of(3) => {
                ("***Timeout", 400.0, "")
            }
            (_, "gfx90a") if name.ends_with("fp8") => ("***Skipped", 0.1, ""),
            _ => ("   Passed", seconds, ""),
        };
        busy_until.sort_by(f64::total_cmp);
        busy_until[0] += seconds;
        log += &format!(
            "    Start {number}: {name}\n{number}/{} Test #{number}: {name} ......{verdict}  {seconds:.2} sec\n{output}",
            names.len()
        );
    }
    let elapsed = busy_until.into_iter().fold(0.0, f64::max);
    log + &format!("\n97% tests passed\n\nTotal Test time (real) = {elapsed:.2} sec\n")
}
