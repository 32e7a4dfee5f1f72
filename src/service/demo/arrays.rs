//! A build matrix: an array library under two versions of Python. One day it drops a module.

use itertools::iproduct;
use serde_json::json;

use super::{DemoFile, chance, upload_night};
use crate::service::{Access, Result};

const DAYS: u32 = 20;
const BASELINE: &str = "cuda/a100";
const PLATFORMS: [&str; 2] = [BASELINE, "rocm/mi300"];
const PYTHONS: [&str; 2] = ["3.10", "3.12"];
/// Each module, with the share of its tests that are skipped on ROCm.
const MODULES: [(&str, f64); 5] = [
    ("core", 0.02),
    ("linalg", 0.12),
    ("random", 0.05),
    ("sparse", 0.2),
    ("legacy", 0.4),
];
const TESTS_PER_MODULE: u32 = 80;
const LEGACY_DROPPED_DAYS_AGO: u32 = 8;

/// One night's run of one cell of the matrix.
struct Job {
    platform: &'static str,
    python: &'static str,
    days_ago: u32,
}

/// Uploads the project's history, oldest first.
pub async fn fill(access: Access) -> Result<()> {
    for (days_ago, platform, python) in iproduct!((0..DAYS).rev(), PLATFORMS, PYTHONS) {
        let job = Job {
            platform,
            python,
            days_ago,
        };
        let files = vec![DemoFile::new("results.jsonl", job.results())];
        let labels = vec![format!("python={python}")];
        upload_night(&access, platform, days_ago, labels, files).await?;
    }
    Ok(())
}

impl Job {
    /// Returns the job's results as JSON Lines.
    fn results(&self) -> String {
        let mut lines = Vec::new();
        for (module, skipped_share) in MODULES {
            if module == "legacy" && self.days_ago <= LEGACY_DROPPED_DAYS_AGO {
                continue;
            }
            for number in 0..TESTS_PER_MODULE {
                let (status, message) = self.status_and_message(module, skipped_share, number);
                let result = json!({
                    "suite": module,
                    "name": format!("test_{module}_{number}"),
                    "status": status,
                    "message": message,
                });
                lines.push(result.to_string());
            }
        }
        lines.join("\n")
    }

    fn status_and_message(&self, module: &str, skipped_share: f64, number: u32) -> (&str, &str) {
        if self.platform == BASELINE {
            return ("passed", "");
        }
        let roll = chance(format_args!("{number} of {module}"));
        // The port improves, so fewer tests are skipped each night.
        let skipped_tonight = skipped_share * (0.7 + f64::from(self.days_ago) / 60.0);
        if roll < skipped_tonight {
            return ("skipped", "No HIP kernel yet");
        }
        match (module, self.python) {
            ("random", "3.10") if roll > 0.8 => ("failed", "ImportError: the wheel lacks hipRAND"),
            ("core", "3.12") if roll > 0.95 && self.days_ago < 5 => {
                ("failed", "BufferError: view is not writable")
            }
            _ => ("passed", ""),
        }
    }
}
