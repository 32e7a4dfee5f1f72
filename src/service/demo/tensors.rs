//! Sixty nights of a tensor library's tests, in PyTorch's layout, on one CUDA and four ROCm architectures.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use time::Duration;

use super::{chance, commit, inputs, upload_night};
use crate::report::releases::NewRelease;
use crate::service::ledger::list::{self, LedgerFilter};
use crate::service::ledger::notes::{self, NewNote};
use crate::service::ledger::rules::{self, RulesPush};
use crate::service::ledger::skip_lists::{self, ListPush};
use crate::service::releases::create;
use crate::service::{Access, Gaps, Paging, Result};

const DAYS: u32 = 60;
const BASELINE: &str = "cuda/h100";
/// Name, duration factor, and the share of `TROUBLES` that affects it.
const PLATFORMS: [(&str, f64, f64); 5] = [
    (BASELINE, 1.0, 0.0),
    ("rocm/mi200", 1.5, 0.85),
    ("rocm/mi300", 1.15, 0.6),
    ("rocm/mi350", 0.9, 0.45),
    ("rocm/navi31", 1.8, 1.0),
];
const DTYPES: [&str; 5] = ["float16", "bfloat16", "float32", "float64", "complex64"];
const CHECKS: [&str; 7] = [
    "forward",
    "backward",
    "out",
    "noncontiguous",
    "batched",
    "empty",
    "large",
];
/// Config, module, class and operators.
const SUITES: [(&str, &str, &str, &str); 11] = [
    (
        "default",
        "test_ops",
        "TestCommon",
        "add mul cumsum scatter gather sort topk where clamp index_put",
    ),
    (
        "default",
        "test_linalg",
        "TestLinalg",
        "eigh svd qr lstsq cholesky inv",
    ),
    (
        "default",
        "test_attention",
        "TestAttention",
        "flash efficient paged",
    ),
    ("default", "test_fft", "TestFFT", "fft irfft stft"),
    (
        "default",
        "test_sparse",
        "TestSparse",
        "coo_mm csr_mm bsr_add",
    ),
    (
        "default",
        "nn.test_convolution",
        "TestConvolution",
        "conv2d conv3d conv_transpose2d depthwise",
    ),
    (
        "default",
        "nn.test_normalization",
        "TestNorm",
        "batch_norm layer_norm group_norm",
    ),
    ("default", "test_graphs", "TestGraphs", "capture"),
    (
        "default",
        "compiler.test_cpu_repro",
        "CpuRepro",
        "vectorize",
    ),
    (
        "distributed",
        "distributed.test_collectives",
        "TestCollectives",
        "all_reduce all_gather broadcast",
    ),
    (
        "distributed",
        "distributed.test_sharding",
        "TestSharding",
        "shard reshard",
    ),
];
/// What goes wrong in a module: the share of its tests, the verdict and the message.
const TROUBLES: [(&str, f64, &str, &str); 10] = [
    (
        "test_linalg",
        0.16,
        "skip",
        "Needs a batched routine that hipSOLVER does not have yet",
    ),
    (
        "nn.test_convolution",
        0.13,
        "skip",
        "MIOpen lacks the channels_last_3d layout, see DEMO-2210",
    ),
    (
        "test_attention",
        0.15,
        "skip",
        "No kernel for head sizes over 256",
    ),
    (
        "test_sparse",
        0.14,
        "xfail",
        "hipSPARSE may have a bug here",
    ),
    (
        "test_fft",
        0.07,
        "skip",
        "Temporarily off: result drifts past tolerance",
    ),
    (
        "test_ops",
        0.022,
        "fail",
        "AssertionError: {} of 4096 elements differ, largest gap 0.0{}",
    ),
    ("test_ops", 0.02, "skip", "Kernel has no HIP port yet"),
    (
        "nn.test_normalization",
        0.03,
        "fail",
        "RuntimeError: invalid configuration argument at norm.hip:{}",
    ),
    ("distributed.test_collectives", 0.08, "absent", ""),
    (
        "distributed.test_sharding",
        0.06,
        "skip",
        "Needs 8 devices, this runner has 4",
    ),
];
const FLAKY_MESSAGE: &str = "AssertionError: stream did not finish within {} ms";

const FIRST_RULES: &str = r#"[platforms."rocm/navi31"]
configs = ["default"]

[[exclude]]
suite = "compiler.test_cpu_repro"
reason = "Runs on the CPU only, and is blocklisted on ROCm"

[[tag]]
key = "op"
values = [
  "add", "mul", "cumsum", "scatter", "gather", "sort", "topk", "where", "clamp", "index_put",
  "eigh", "svd", "qr", "lstsq", "cholesky", "inv", "fft", "irfft", "stft", "coo_mm", "csr_mm", "bsr_add",
  "conv2d", "conv3d", "conv_transpose2d", "batch_norm", "layer_norm", "group_norm",
  "depthwise", "flash", "efficient", "paged", "capture", "shard", "reshard", "all_reduce", "all_gather", "broadcast",
]

[tickets]
"DEMO-*" = "https://tracker.example.com/browse/{}"
"#;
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

struct Test {
    suite: usize,
    name: String,
    seconds: f64,
    /// Its index in `TROUBLES`, the share above which a platform is affected, and how many days ago it was fixed.
    trouble: Option<(usize, f64, Option<u32>)>,
    luck: f64,
}

fn tests() -> Vec<Test> {
    let mut tests = Vec::new();
    for (suite, (_, module, _, operators)) in SUITES.iter().enumerate() {
        for stem in operators
            .split(' ')
            .flat_map(|operator| CHECKS.map(|check| format!("test_{operator}_{check}")))
        {
            for name in DTYPES.map(|dtype| format!("{stem}_cuda_{dtype}")) {
                let has = |(index, (of, share, ..)): &(usize, &(&str, f64, &str, &str))| {
                    of == module
                        && chance(format_args!("{index} {stem}")) < share * 2.5
                        && chance(format_args!("{index} {name}")) < 0.4
                };
                let fixed = Some((chance(format_args!("fixed {stem}")) * 110.0) as u32)
                    .filter(|days_ago| *days_ago < DAYS);
                let depth = chance(format_args!("depth {name}"));
                let trouble = TROUBLES
                    .iter()
                    .enumerate()
                    .find(has)
                    .map(|(index, _)| (index, depth, fixed));
                let seconds = 0.02 + 40.0 * chance(format_args!("time {name}")).powi(9);
                tests.push(Test {
                    suite,
                    seconds,
                    trouble,
                    luck: chance(format_args!("luck {name}")),
                    name,
                });
            }
        }
    }
    tests
}

impl Test {
    fn verdict(
        &self,
        (platform, _, depth): (&str, f64, f64),
        days_ago: u32,
    ) -> (&'static str, String) {
        let module = SUITES[self.suite].1;
        let tonight = || chance(format_args!("{} {platform} {days_ago}", self.name));
        let never_runs = module == "compiler.test_cpu_repro"
            || module == "test_graphs" && platform == "rocm/navi31";
        let is = |stem: &str| self.name.starts_with(stem);
        let (verdict, message) = match self.trouble {
            _ if never_runs && platform != BASELINE => ("absent", ""),
            _ if self.luck > 0.93 => ("skip", "This dtype is outside the operator's supported set"),
            _ if platform == BASELINE => (
                if self.luck > 0.925 { "skip" } else { "pass" },
                "Needs a newer driver",
            ),
            _ if is("test_paged_backward") && platform == "rocm/mi350" && days_ago < 1 => (
                "fail",
                "RuntimeError: illegal memory access in paged_attention_bwd",
            ),
            _ if is("test_sort_large") && platform == "rocm/mi300" && days_ago < 12 => {
                ("fail", "Failed: Timeout >900.0s")
            }
            _ if is("test_depthwise_b") && (17..24).contains(&days_ago) => {
                ("fail", "RuntimeError: no solver found for this convolution")
            }
            _ if is("test_csr_mm_out_cuda_float6") && days_ago < 4 => {
                ("fail", "[XPASS(strict)] hipSPARSE may have a bug here")
            }
            Some((index, needs, fixed))
                if needs < depth && fixed.is_none_or(|fixed| days_ago > fixed) =>
            {
                (TROUBLES[index].2, TROUBLES[index].3)
            }
            _ if self.luck < 0.002 && tonight() < 0.2 => ("fail", FLAKY_MESSAGE),
            _ if self.luck < 0.005 && tonight() < 0.25 => ("retry", FLAKY_MESSAGE),
            _ => ("pass", ""),
        };
        let number = 11 + (self.luck * 800.0) as u32;
        (
            verdict,
            if verdict == "pass" {
                String::new()
            } else {
                message.replace("{}", &number.to_string())
            },
        )
    }

    fn xml(&self, platform: (&str, f64, f64), days_ago: u32) -> String {
        let (verdict, message) = self.verdict(platform, days_ago);
        let (_, module, class, _) = SUITES[self.suite];
        let message = quick_xml::escape::escape(message);
        let trace = || {
            format!(
                "Traceback (most recent call last):\n  File \"{}.py\", line 214, in {}\n    self.assertEqual(actual, expected)\n{message}",
                module.replace('.', "/"),
                self.name
            )
        };
        let child = match verdict {
            "absent" => return String::new(),
            "skip" | "xfail" => {
                format!(r#"<skipped type="pytest.{verdict}" message="{message}"/>"#)
            }
            "fail" => format!(r#"<failure message="{message}">{}</failure>"#, trace()),
            "retry" => format!(r#"<rerun message="{message}"/>"#),
            _ => String::new(),
        };
        let drift = if module == "test_fft" && platform.0 == "rocm/mi350" && days_ago < 6 {
            2.4
        } else {
            1.0
        };
        let noise = 0.95 + 0.1 * (self.luck * 977.0 * f64::from(days_ago + 1) * platform.1).fract();
        let seconds = if verdict == "skip" {
            0.001
        } else {
            self.seconds * platform.1 * drift * noise
        };
        format!(
            r#"<testcase classname="{class}" name="{}" time="{seconds:.3}">{child}</testcase>"#,
            self.name
        )
    }
}

async fn upload(
    access: &Access,
    tests: &[Test],
    platform: (&'static str, f64, f64),
    days_ago: u32,
) -> Result<()> {
    let mut files = BTreeMap::<String, String>::new();
    for tests in tests.chunk_by(|a, b| a.suite == b.suite) {
        let (config, module, ..) = SUITES[tests[0].suite];
        let (shard, shards) = if config == "default" {
            (tests[0].suite % 3 + 1, 3)
        } else {
            (1, 1)
        };
        let is_lost =
            shard == 2 && [("rocm/mi200", 0), ("rocm/mi300", 31)].contains(&(platform.0, days_ago));
        let cases: String = tests
            .iter()
            .map(|test| test.xml(platform, days_ago))
            .collect();
        if !(is_lost || cases.is_empty() || config != "default" && platform.0 == "rocm/navi31") {
            let path = format!("test-{config}-{shard}-{shards}/python-pytest/{module}/report.xml");
            files.insert(
                path,
                format!(r#"<testsuites><testsuite name="pytest">{cases}</testsuite></testsuites>"#),
            );
        }
    }
    let rocm = if days_ago < 24 {
        "rocm=7.1"
    } else {
        "rocm=7.0"
    };
    let label = if platform.0 == BASELINE {
        "cuda=13.0"
    } else {
        rocm
    };
    upload_night(
        access,
        platform.0,
        days_ago,
        vec![label.into()],
        files.into_iter().collect(),
    )
    .await
}

pub async fn fill(access: Access) -> Result<()> {
    let tests = tests();
    let reason = Some("Leave out what never runs on ROCm".into());
    rules::push(
        &access,
        FIRST_RULES,
        RulesPush {
            based_on: None,
            reason,
        },
    )
    .await?;
    for days_ago in (0..DAYS).rev() {
        try_join_all(PLATFORMS.map(|platform| upload(&access, &tests, platform, days_ago))).await?;
    }
    explain(&access.reopen().await?, &tests).await?;
    for (name, days_ago) in [("v2.8", 42), ("v2.9", 9)] {
        let new = NewRelease {
            name: name.into(),
            commit: commit(days_ago),
            ..NewRelease::default()
        };
        create::create(&access.reopen().await?, new).await?;
    }
    Ok(())
}

/// Rules, a skip list and a triage note, some of them in need of attention.
async fn explain(access: &Access, tests: &[Test]) -> Result<()> {
    let day = |ahead| access.project.today + Duration::days(ahead);
    let known = KNOWN_RULES
        .replace("{soon}", &day(75).to_string())
        .replace("{past}", &day(-6).to_string())
        .replace("{later}", &day(120).to_string());
    let rules = FIRST_RULES.to_owned() + &known;
    rules::push(
        access,
        &rules,
        RulesPush {
            based_on: None,
            reason: Some("Explain the library gaps".into()),
        },
    )
    .await?;

    let off = tests.iter().filter(|test| {
        test.trouble
            .is_some_and(|(index, ..)| TROUBLES[index].2 == "absent")
    });
    let list = off.fold(
        String::from("# Hangs when ranks share a device\n"),
        |list, test| list + &test.name + "\n",
    );
    let list = vec![(
        "rocm-disabled.txt".into(),
        list + "\n# DEMO-311: crashes the runner\ntest_reduce_scatter_legacy\n",
    )];
    let push = ListPush {
        platform: vec!["rocm/*".into()],
        date: Some(day(-410)),
    };
    skip_lists::push(access, "rocm-disabled.txt", push, inputs(list)?).await?;

    let access = access.reopen().await?;
    let filter = LedgerFilter {
        q: Some("head sizes".into()),
        ..LedgerFilter::default()
    };
    let ledger = list::page(&Gaps::new(&access), filter, Paging::first(1)).await?;
    let note = NewNote {
        group: ledger
            .reasons
            .items
            .first()
            .map(|reason| reason.group.why.group.clone()),
        reason: "Attention kernels for large heads are being written".into(),
        category: Some(Some("Missing feature".into())),
        ticket: Some(Some("DEMO-2345".into())),
        owner: Some(Some("kernels".into())),
        expires: Some(Some(day(40))),
        ..NewNote::default()
    };
    notes::add(&access, note).await.map(drop)
}
