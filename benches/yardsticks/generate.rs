//! Nightly PyTorch CI reports, made up. The same arguments always give the same bytes.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use quick_xml::escape::escape;
use rayon::prelude::*;

use crate::formats::{self, Status};

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Baseline,
    Target,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Pass,
    Fail,
    Error,
    Skip,
    Xfail,
    Flaky,
    Absent,
}

use Verdict::{Absent, Error, Fail, Flaky, Pass, Skip, Xfail};

const PYTEST: &str = "python-pytest";
const SPAWN: &str = "distributed.test_distributed_spawn";
const BASELINE_ONLY: &str = "inductor.test_cpu_repro";
const WITH_ADDRESSES: &str = "torch_np.numpy_tests.core.test_multiarray";
/// Config, report folder, module, class, share of all tests. A module that ends in `_` is many small ones.
const SUITES: [(&str, &str, &str, &str, f64); 18] = [
    ("default", PYTEST, "test_ops", "TestCommonCUDA", 0.17),
    ("default", PYTEST, "test_meta", "TestMetaCUDA", 0.12),
    (
        "default",
        PYTEST,
        "test_transformers",
        "TestSDPACudaOnlyCUDA",
        0.09,
    ),
    (
        "default",
        PYTEST,
        "test_unary_ufuncs",
        "TestUnaryUfuncsCUDA",
        0.08,
    ),
    ("default", PYTEST, "test_decomp", "TestDecompCUDA", 0.06),
    ("default", PYTEST, "test_linalg", "TestLinalgCUDA", 0.04),
    (
        "default",
        PYTEST,
        "functorch.test_ops",
        "TestOperatorsCUDA",
        0.06,
    ),
    (
        "default",
        PYTEST,
        "inductor.test_torchinductor",
        "GPUTests",
        0.05,
    ),
    (
        "default",
        PYTEST,
        "dynamo.test_feature_",
        "FeatureTests",
        0.07,
    ),
    (
        "default",
        PYTEST,
        "nn.test_layer_",
        "TestLayerDeviceTypeCUDA",
        0.0848,
    ),
    (
        "default",
        PYTEST,
        WITH_ADDRESSES,
        "TestArgmaxArgminCommon",
        0.003,
    ),
    ("default", PYTEST, BASELINE_ONLY, "CPUReproTests", 0.0022),
    (
        "distributed",
        PYTEST,
        "distributed.test_c10d_nccl",
        "ProcessGroupNCCLTest",
        0.008,
    ),
    (
        "distributed",
        PYTEST,
        "distributed.fsdp.test_plan_",
        "TestFSDPCUDA",
        0.016,
    ),
    (
        "distributed",
        "dist-nccl-init-env",
        SPAWN,
        "TestDistBackendWithSpawn",
        0.003,
    ),
    (
        "distributed",
        "dist-gloo-init-file",
        SPAWN,
        "TestDistBackendWithSpawn",
        0.003,
    ),
    ("inductor", PYTEST, "test_ops", "TestCommonCUDA", 0.09),
    (
        "inductor",
        PYTEST,
        "inductor.test_torchinductor_opinfo",
        "TestInductorOpInfoCUDA",
        0.05,
    ),
];
/// Baseline, target, share of all tests. The rest pass on the baseline.
const SETTLED: [(Verdict, Verdict, f64); 8] = [
    (Skip, Skip, 0.23),
    (Xfail, Xfail, 0.012),
    (Flaky, Pass, 0.00005),
    (Fail, Fail, 0.00002),
    (Skip, Pass, 0.006),
    (Skip, Absent, 0.001),
    (Absent, Pass, 0.003),
    (Absent, Skip, 0.006),
];
/// The target's results for the baseline's passes.
const GAPS: [(Verdict, f64); 6] = [
    (Skip, 0.0256),
    (Absent, 0.0054),
    (Fail, 0.00027),
    (Error, 0.00003),
    (Xfail, 0.0007),
    (Flaky, 0.00013),
];
const CHECKS: [&str; 8] = [
    "comprehensive",
    "noncontiguous_samples",
    "dispatch_symbolic_meta_outplace",
    "reference_numerics_extremal",
    "variant_consistency_eager",
    "python_ref_torch_fallback",
    "vmapjvpall_has_batch_rule",
    "out_warning",
];
pub const OPERATORS: [&str; 13] = [
    "addmm",
    "baddbmm",
    "cumsum",
    "fft_irfftn",
    "index_reduce_amax",
    "linalg_eigh",
    "linalg_lstsq",
    "masked_logsumexp",
    "nn_functional_conv_transpose2d",
    "nn_functional_interpolate_bicubic",
    "nn_functional_scaled_dot_product_attention",
    "scatter_reduce_mean",
    "special_bessel_j1",
];
const TYPES: [&str; 10] = [
    "bfloat16",
    "bool",
    "complex64",
    "complex128",
    "float16",
    "float32",
    "float64",
    "int8",
    "int32",
    "int64",
];
/// Five used by both sides, then six only by the target.
const SKIPS: [&str; 11] = [
    "Only runs on cpu",
    "slow test: set PYTORCH_TEST_WITH_SLOW=1 to run it",
    "operator has no out= variant",
    "dtype is outside this operator's supported set",
    "needs 8 devices, this runner has 4",
    "skipIfRocm: kernel has no HIP port yet",
    "skipCUDAIfRocm: result drifts past tolerance on gfx942",
    "solver routine arrives in hipSOLVER >= 8.0",
    "needs compute capability >= (9, 0) & an NVIDIA driver",
    "MIOpen lacks the 'channels_last_3d' layout here",
    "disabled on rocm, see https://example.com/issues/4821",
];
const FRAME: &str = "  File \"torch/testing/_internal/common_utils.py\", line 3100, in wrapper\n    return method()\n";

/// Evenly spread from 0 to 1, and the same for the same keys.
fn chance(keys: [usize; 3]) -> f64 {
    let hash = blake3::hash(keys.map(|key| (key as u64).to_le_bytes()).as_flattened());
    f64::from(u32::from_le_bytes(*hash.as_bytes().first_chunk().unwrap())) / 2_f64.powi(32)
}

fn pick<T>(mut roll: f64, shares: impl IntoIterator<Item = (T, f64)>) -> Option<T> {
    let is_hit = |(_, share): &(T, f64)| {
        roll -= share;
        roll < 0.0
    };
    shares.into_iter().find(is_hit).map(|(picked, _)| picked)
}

/// The name that a suite's test has on the first night.
pub fn test_name(index: usize) -> String {
    let check = CHECKS[index / 130 % 8];
    let operator = OPERATORS[index / 10 % 13];
    let kind = TYPES[index % 10];
    format!(
        "test_{check}_{operator}_variant_{}_cuda_{kind}",
        index / 1040
    )
}

impl Side {
    pub fn platform(self) -> &'static str {
        if self == Self::Baseline {
            "cuda/h100"
        } else {
            "rocm/mi350"
        }
    }

    fn shards(self, config: &str) -> usize {
        match (config, self) {
            ("default", Self::Baseline) => 14,
            ("default", Self::Target) => 8,
            ("distributed", Self::Baseline) => 10,
            ("distributed", Self::Target) => 3,
            _ => 2,
        }
    }
}

/// One platform's results of one night.
#[derive(Clone, Copy)]
pub struct Run {
    pub tests: usize,
    pub night: usize,
    pub side: Side,
}

struct Case {
    id: usize,
    /// In its suite.
    index: usize,
    verdict: Verdict,
    millis: u32,
    /// Its reason, if it is skipped.
    skip: usize,
}

struct Report {
    suite: usize,
    module: String,
    cases: Vec<Case>,
}

impl Run {
    fn case(self, id: usize, index: usize, module: &str) -> Case {
        let settled = pick(
            chance([0, id, 0]),
            SETTLED.map(|(baseline, target, share)| ((baseline, target), share)),
        );
        // Each test rolls again every tenth night, which changes about 0.5% of the target's statuses a night.
        let unsettled = || {
            (
                Pass,
                pick(chance([1, id, (self.night + id) / 10]), GAPS).unwrap_or(Pass),
            )
        };
        let (baseline, target) = settled.unwrap_or_else(unsettled);
        let (verdict, pace) = match self.side {
            Side::Baseline => (baseline, 1.0),
            Side::Target => (
                if module == BASELINE_ONLY {
                    Absent
                } else {
                    target
                },
                1.15,
            ),
        };
        let jitter = 0.8 + 0.4 * chance([3 + self.side as usize, id, self.night]);
        let usual = 2.0 * (8.0 * chance([2, id, 0]).powi(2)).exp();
        let millis = if verdict == Skip {
            1
        } else {
            (usual * pace * jitter).round() as u32
        };
        let salt = (chance([5, id, 0]) * 30.0) as usize;
        Case {
            id,
            index,
            verdict,
            millis,
            skip: if baseline == Skip {
                salt % 5
            } else {
                5 + salt % 6
            },
        }
    }

    fn reports(self) -> Vec<Report> {
        let mut reports = Vec::new();
        let mut first = 0;
        for (suite, (_, _, module, _, share)) in SUITES.into_iter().enumerate() {
            let count = (self.tests as f64 * share).ceil() as usize;
            let is_many = module.ends_with('_');
            let size = if is_many {
                70
            } else {
                (self.tests / 100).clamp(1, 2500)
            };
            let report = |start: usize| {
                let cases = (start..count.min(start + size))
                    .map(|index| self.case(first + index, index, module));
                let module = if is_many {
                    format!("{module}{}", start / size)
                } else {
                    module.to_owned()
                };
                Report {
                    suite,
                    module,
                    cases: cases.filter(|case| case.verdict != Absent).collect(),
                }
            };
            reports.par_extend((0..count).into_par_iter().step_by(size).map(report));
            first += count;
        }
        reports.retain(|report| !report.cases.is_empty());
        reports
    }

    fn xml(self, report: &Report, cases: &[&Case], is_retry: bool) -> String {
        let (config, _, _, class, _) = SUITES[report.suite];
        let module = &report.module;
        let class = if config == "distributed" && !is_retry {
            format!("test.{module}.{class}")
        } else {
            class.into()
        };
        let file = module.replace('.', "/");
        let mut body = String::new();
        for case in cases {
            let mut name = test_name(case.index);
            if module == WITH_ADDRESSES {
                let address = 0x7f00_0000_0000 + 4096 * (2 * self.night + self.side as usize);
                name = format!(
                    "test_keepdims_shape_(2, {})_method_&lt;function argmax at {address:#x}&gt;",
                    case.index
                );
            } else if case.id % 5000 + self.night >= 5000 {
                // One test in 5,000 is replaced by a new one each night.
                name += "_new";
            }
            let seconds = f64::from(case.millis) / 1000.0;
            let place = format!("test/{file}.py:{}", 100 + case.id % 4000);
            let fault = |tag| {
                let fault = "RuntimeError: kernel launch failed";
                let frames = FRAME.repeat(3 + case.id % 9);
                format!(
                    "><{tag} message=\"{fault}\">{frames}{fault}\n\n{place}: in {name}</{tag}></testcase>"
                )
            };
            let ending = match case.verdict {
                Skip => {
                    let reason = escape(SKIPS[case.skip]).replace("&apos;", "'");
                    format!(
                        r#"><skipped type="pytest.skip" message="{reason}">{place}: {reason}</skipped></testcase>"#
                    )
                }
                Xfail => r#"><skipped type="pytest.xfail" message="" /></testcase>"#.into(),
                Flaky if is_retry => " />".into(),
                Fail | Flaky => fault("failure"),
                Error => fault("error"),
                Pass | Absent => " />".into(),
            };
            write!(body, r#"<testcase classname="{class}" name="{name}" time="{seconds:.3}" file="{file}.py"{ending}"#)
                .unwrap();
        }
        let tests = cases.len();
        let seconds = 2 + cases.iter().map(|case| case.millis).sum::<u32>() / 1000;
        let suite = format!(
            r#"name="pytest" tests="{tests}" time="{seconds}" timestamp="2026-01-05T06:00:00""#
        );
        format!(
            r#"<?xml version="1.0" encoding="utf-8"?><testsuites><testsuite {suite}>{body}</testsuite></testsuites>"#
        )
    }

    /// Its folder below `parent`, with a folder for each shard. It is written unless it is there already.
    pub fn written_in(self, parent: &Path) -> PathBuf {
        let folder = parent.join(format!("{}-{}-{}", self.tests, self.night, self.side as u8));
        if folder.exists() {
            return folder;
        }
        let mut turns = BTreeMap::<&str, usize>::new();
        let place = |report: Report| {
            let (config, kind, ..) = SUITES[report.suite];
            let turn = *turns
                .entry(config)
                .and_modify(|turn| *turn += 1)
                .or_default();
            let shards = self.side.shards(config);
            let shard = format!(
                "test-{config}-{}-{shards}_{}",
                turn % shards + 1,
                1000 * config.len() + turn % shards
            );
            (
                folder.join(format!(
                    "{shard}/test/test-reports/{kind}/{}",
                    report.module
                )),
                turn,
                report,
            )
        };
        let placed: Vec<_> = self.reports().into_iter().map(place).collect();
        placed.par_iter().for_each(|(place, turn, report)| {
            fs::create_dir_all(place).unwrap();
            let write = |number: usize, xml| {
                fs::write(
                    place.join(format!("{}-{turn:08x}{number:08x}.xml", report.module)),
                    xml,
                )
                .unwrap()
            };
            write(
                0,
                self.xml(report, &report.cases.iter().collect::<Vec<_>>(), false),
            );
            for case in report
                .cases
                .iter()
                .filter(|case| matches!(case.verdict, Fail | Flaky))
            {
                write(case.id + 1, self.xml(report, &[case], true));
            }
        });
        folder
    }

    /// The results in the terms that every format has.
    pub fn plain_cases(self) -> Vec<formats::Case> {
        let plain = |report: &Report, case: &Case| {
            let (status, message) = match case.verdict {
                Skip | Xfail => (Status::Skipped, SKIPS[case.skip]),
                Fail | Error => (Status::Failed, "RuntimeError: kernel launch failed"),
                Pass | Flaky | Absent => (Status::Passed, ""),
            };
            let (config, folder, _, class, _) = SUITES[report.suite];
            let suite = format!("{config}.{}.{}", folder.replace('-', "_"), report.module);
            let name = test_name(case.index);
            formats::Case {
                suite,
                class: class.into(),
                name,
                status,
                millis: case.millis,
                message: message.into(),
            }
        };
        self.reports()
            .iter()
            .flat_map(|report| report.cases.iter().map(move |case| plain(report, case)))
            .collect()
    }

    /// A row per result, as `COPY` takes them: run, test, status, milliseconds, message.
    pub fn rows(self, run: usize) -> String {
        let mut rows = String::new();
        for Case {
            id,
            verdict,
            millis,
            skip,
            ..
        } in self.reports().into_iter().flat_map(|report| report.cases)
        {
            let message = if verdict == Skip { skip + 1 } else { 0 };
            writeln!(rows, "{run}\t{id}\t{}\t{millis}\t{message}", verdict as u8).unwrap();
        }
        rows
    }
}
