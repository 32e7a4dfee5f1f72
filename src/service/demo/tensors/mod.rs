//! Sixty nights of a tensor library's tests, on one CUDA and four ROCm architectures.
//!
//! The reports have PyTorch's layout.

mod results;
mod suite;

use futures_util::future::try_join_all;
use time::{Date, Duration};

use self::results::{Night, Verdict};
use self::suite::{BASELINE, DAYS, DemoTest, PLATFORMS, all_tests};
use super::{DemoFile, commit, inputs, upload_night};
use crate::report::releases::NewRelease;
use crate::service::ledger::list::{self, LedgerFilter};
use crate::service::ledger::notes::{self, NewNote};
use crate::service::ledger::rules::{self, RulesPush};
use crate::service::ledger::skip_lists::{self, ListPush};
use crate::service::releases::create;
use crate::service::{Access, Gaps, Paging, Result};

const DEFAULT_SHARDS: usize = 3;
const ROCM_UPGRADED_DAYS_AGO: u32 = 24;

/// The rules that the project has from its first night.
const FIRST_RULES: &str = r#"[platforms."rocm/navi31"]
configs = ["default"]

[[exclude]]
suite = "compiler.test_cpu_repro"
reason = "Runs on the CPU only, and is blocklisted on ROCm"

[[tag]]
key = "op"
values = [
  "add", "mul", "cumsum", "scatter", "gather", "sort", "topk", "where", "clamp", "index_put",
  "eigh", "svd", "qr", "lstsq", "cholesky", "inv", "fft", "irfft", "stft",
  "coo_mm", "csr_mm", "bsr_add",
  "conv2d", "conv3d", "conv_transpose2d", "batch_norm", "layer_norm", "group_norm",
  "depthwise", "flash", "efficient", "paged", "capture", "shard", "reshard",
  "all_reduce", "all_gather", "broadcast",
]

[tickets]
"DEMO-*" = "https://tracker.example.com/browse/{}"
"#;

/// The rules that are added after the last night. Dates replace the words in braces.
const KNOWN_RULES: &str = r#"
[[goal]]
platform = "rocm/mi300"
parity = 98
by = {later}

[[known]]
message = "hipSOLVER"
reason = "Waits for batched solver routines"
category = "Math libraries"
ticket = "DEMO-1874"
owner = "math-libs"
expires = {soon}

[[known]]
suite = "test_sparse"
status = "xfailed"
reason = "Wrong results from sparse products"
category = "Math libraries"
owner = "math-libs"

[[known]]
message = "channels_last_3d"
reason = "MIOpen lacks this memory layout"
category = "Missing feature"
ticket = "DEMO-2210"
owner = "dnn"

[[known]]
message = "^Temporarily off"
reason = "Off until the tolerance is agreed"
category = "Numerics"
ticket = "DEMO-1502"
owner = "math-libs"
expires = {past}

[[known]]
name = "test_broadcast_empty_*"
reason = "Hangs on empty buffers"
category = "Collectives"
ticket = "DEMO-990"
owner = "collectives"
"#;

/// Uploads the project's history, explains some of its gaps, and makes two releases.
pub async fn fill(access: Access) -> Result<()> {
    push_rules(&access, FIRST_RULES, "Leave out what never runs on ROCm").await?;

    let tests = all_tests();
    for days_ago in (0..DAYS).rev() {
        let nights = PLATFORMS.map(|platform| Night { platform, days_ago });
        try_join_all(nights.map(|night| upload(&access, &tests, night))).await?;
    }

    // Some of these explanations are old or expired, so that they need attention.
    let access = access.reopen().await?;
    push_known_rules(&access).await?;
    push_skip_list(&access, &tests).await?;
    add_note(&access.reopen().await?).await?;

    for (name, days_ago) in [("v2.8", 42), ("v2.9", 9)] {
        let release = NewRelease {
            name: name.into(),
            commit: commit(days_ago),
            ..NewRelease::default()
        };
        create::create(&access.reopen().await?, release).await?;
    }
    Ok(())
}

async fn upload(access: &Access, tests: &[DemoTest], night: Night) -> Result<()> {
    let mut files: Vec<_> = tests
        .chunk_by(|a, b| a.suite_index == b.suite_index)
        .filter_map(|suite_tests| report(suite_tests, night))
        .collect();
    files.sort_by(|a, b| a.name.cmp(&b.name));

    let platform = night.platform.name;
    let label = if platform == BASELINE {
        "cuda=13.0"
    } else if night.days_ago < ROCM_UPGRADED_DAYS_AGO {
        "rocm=7.1"
    } else {
        "rocm=7.0"
    };
    upload_night(access, platform, night.days_ago, vec![label.into()], files).await
}

/// Returns the report of one suite's tests, or None if the night has none for it.
fn report(tests: &[DemoTest], night: Night) -> Option<DemoFile> {
    let config = tests[0].suite.config;
    let module = tests[0].suite.module;
    let platform = night.platform.name;
    if config != "default" && platform == "rocm/navi31" {
        return None;
    }

    let shards = if config == "default" {
        DEFAULT_SHARDS
    } else {
        1
    };
    let shard = tests[0].suite_index % shards + 1;
    // Two runs lose a shard, so that they are incomplete.
    let loses_shard = matches!(
        (platform, night.days_ago),
        ("rocm/mi200", 0) | ("rocm/mi300", 31)
    );
    if loses_shard && shard == 2 {
        return None;
    }

    let cases: String = tests.iter().map(|test| night.test_case(test)).collect();
    if cases.is_empty() {
        return None;
    }
    let path = format!("test-{config}-{shard}-{shards}/python-pytest/{module}/report.xml");
    let xml = format!(r#"<testsuites><testsuite name="pytest">{cases}</testsuite></testsuites>"#);
    Some(DemoFile::new(&path, xml))
}

fn days_from_today(access: &Access, days: i64) -> Date {
    access.project.today + Duration::days(days)
}

async fn push_rules(access: &Access, text: &str, reason: &str) -> Result<()> {
    let push = RulesPush {
        based_on: None,
        reason: Some(reason.into()),
    };
    rules::push(access, text, push).await?;
    Ok(())
}

async fn push_known_rules(access: &Access) -> Result<()> {
    let known = KNOWN_RULES
        .replace("{soon}", &days_from_today(access, 75).to_string())
        .replace("{past}", &days_from_today(access, -6).to_string())
        .replace("{later}", &days_from_today(access, 120).to_string());
    let text = format!("{FIRST_RULES}{known}");
    push_rules(access, &text, "Explain the library gaps").await
}

/// Pushes a list of the tests that are absent on ROCm, and of one that does not exist.
async fn push_skip_list(access: &Access, tests: &[DemoTest]) -> Result<()> {
    let mut text = String::from("# Hangs when ranks share a device\n");
    for test in tests {
        if let Some(problem) = &test.problem
            && problem.verdict == Verdict::Absent
        {
            text += &format!("{}\n", test.name);
        }
    }
    text += "\n# DEMO-311: crashes the runner\ntest_reduce_scatter_legacy\n";

    let name = "rocm-disabled.txt";
    let files = inputs(vec![DemoFile::new(name, text)])?;
    let push = ListPush {
        platform: vec!["rocm/*".into()],
        date: Some(days_from_today(access, -410)),
    };
    skip_lists::push(access, name, push, files).await?;
    Ok(())
}

/// Adds a triage note on the gaps whose message is about head sizes.
async fn add_note(access: &Access) -> Result<()> {
    let filter = LedgerFilter {
        q: Some("head sizes".into()),
        ..LedgerFilter::default()
    };
    let ledger = list::page(&Gaps::new(access), filter, Paging::first(1)).await?;
    let largest_reason = ledger.reasons.items.first();

    let note = NewNote {
        group: largest_reason.map(|reason| reason.group.why.group.clone()),
        reason: "Attention kernels for large heads are being written".into(),
        category: Some(Some("Missing feature".into())),
        ticket: Some(Some("DEMO-2345".into())),
        owner: Some(Some("kernels".into())),
        expires: Some(Some(days_from_today(access, 40))),
        ..NewNote::default()
    };
    notes::add(access, note).await?;
    Ok(())
}
