//! A build matrix: an array library under two versions of Python. One day it drops a module.

use itertools::{Itertools, iproduct};
use serde_json::json;

use super::{chance, upload_night};
use crate::service::{Access, Result};

const BASELINE: &str = "cuda/a100";
/// Each with the share of its tests that are skipped on ROCm.
const MODULES: [(&str, f64); 5] = [
    ("core", 0.02),
    ("linalg", 0.12),
    ("random", 0.05),
    ("sparse", 0.2),
    ("legacy", 0.4),
];
const LEGACY_DROPPED_DAYS_AGO: u32 = 8;

pub async fn fill(access: Access) -> Result<()> {
    for (days_ago, platform, python) in
        iproduct!((0..20).rev(), [BASELINE, "rocm/mi300"], ["3.10", "3.12"])
    {
        let files = vec![("results.jsonl".into(), results(platform, python, days_ago))];
        upload_night(
            &access,
            platform,
            days_ago,
            vec![format!("python={python}")],
            files,
        )
        .await?;
    }
    Ok(())
}

fn results(platform: &str, python: &str, days_ago: u32) -> String {
    let modules = MODULES
        .into_iter()
        .filter(|(module, _)| *module != "legacy" || days_ago > LEGACY_DROPPED_DAYS_AGO);
    let line = |((module, skipped), number): ((&str, f64), u32)| {
        let luck = chance(format_args!("{number} of {module}"));
        let (status, message) = match module {
            _ if platform == BASELINE => ("passed", ""),
            _ if luck < skipped * (0.7 + f64::from(days_ago) / 60.0) => {
                ("skipped", "No HIP kernel yet")
            }
            "random" if python == "3.10" && luck > 0.8 => {
                ("failed", "ImportError: the wheel lacks hipRAND")
            }
            "core" if python == "3.12" && luck > 0.95 && days_ago < 5 => {
                ("failed", "BufferError: view is not writable")
            }
            _ => ("passed", ""),
        };
        json!({ "suite": module, "name": format!("test_{module}_{number}"), "status": status, "message": message })
    };
    modules.cartesian_product(0..80).map(line).join("\n")
}
