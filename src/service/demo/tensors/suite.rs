//! The tensor library's platforms, its tests, and the problems that those have on ROCm.

use itertools::iproduct;

use super::results::Verdict;
use crate::service::demo::chance;

pub const DAYS: u32 = 60;
pub const BASELINE: &str = "cuda/h100";

#[derive(Clone, Copy)]
pub struct DemoPlatform {
    pub name: &'static str,
    /// How long its tests take, relative to the baseline's.
    pub time_factor: f64,
    /// The share of the tests' problems that affect it.
    pub problem_share: f64,
}

pub const PLATFORMS: [DemoPlatform; 5] = [
    DemoPlatform {
        name: BASELINE,
        time_factor: 1.0,
        problem_share: 0.0,
    },
    DemoPlatform {
        name: "rocm/mi200",
        time_factor: 1.5,
        problem_share: 0.85,
    },
    DemoPlatform {
        name: "rocm/mi300",
        time_factor: 1.15,
        problem_share: 0.6,
    },
    DemoPlatform {
        name: "rocm/mi350",
        time_factor: 0.9,
        problem_share: 0.45,
    },
    DemoPlatform {
        name: "rocm/navi31",
        time_factor: 1.8,
        problem_share: 1.0,
    },
];

/// A module with one class, which tests each operator with every check and data type.
#[derive(Clone, Copy)]
pub struct Suite {
    pub config: &'static str,
    pub module: &'static str,
    pub class: &'static str,
    operators: &'static str,
}

const SUITES: [Suite; 11] = [
    Suite {
        config: "default",
        module: "test_ops",
        class: "TestCommon",
        operators: "add mul cumsum scatter gather sort topk where clamp index_put",
    },
    Suite {
        config: "default",
        module: "test_linalg",
        class: "TestLinalg",
        operators: "eigh svd qr lstsq cholesky inv",
    },
    Suite {
        config: "default",
        module: "test_attention",
        class: "TestAttention",
        operators: "flash efficient paged",
    },
    Suite {
        config: "default",
        module: "test_fft",
        class: "TestFFT",
        operators: "fft irfft stft",
    },
    Suite {
        config: "default",
        module: "test_sparse",
        class: "TestSparse",
        operators: "coo_mm csr_mm bsr_add",
    },
    Suite {
        config: "default",
        module: "nn.test_convolution",
        class: "TestConvolution",
        operators: "conv2d conv3d conv_transpose2d depthwise",
    },
    Suite {
        config: "default",
        module: "nn.test_normalization",
        class: "TestNorm",
        operators: "batch_norm layer_norm group_norm",
    },
    Suite {
        config: "default",
        module: "test_graphs",
        class: "TestGraphs",
        operators: "capture",
    },
    Suite {
        config: "default",
        module: "compiler.test_cpu_repro",
        class: "CpuRepro",
        operators: "vectorize",
    },
    Suite {
        config: "distributed",
        module: "distributed.test_collectives",
        class: "TestCollectives",
        operators: "all_reduce all_gather broadcast",
    },
    Suite {
        config: "distributed",
        module: "distributed.test_sharding",
        class: "TestSharding",
        operators: "shard reshard",
    },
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

/// Something that goes wrong on ROCm for a share of a module's tests.
struct ProblemKind {
    module: &'static str,
    share: f64,
    verdict: Verdict,
}

const PROBLEM_KINDS: [ProblemKind; 10] = [
    ProblemKind {
        module: "test_linalg",
        share: 0.16,
        verdict: Verdict::Skip("Needs a batched routine that hipSOLVER does not have yet"),
    },
    ProblemKind {
        module: "nn.test_convolution",
        share: 0.13,
        verdict: Verdict::Skip("MIOpen lacks the channels_last_3d layout, see DEMO-2210"),
    },
    ProblemKind {
        module: "test_attention",
        share: 0.15,
        verdict: Verdict::Skip("No kernel for head sizes over 256"),
    },
    ProblemKind {
        module: "test_sparse",
        share: 0.14,
        verdict: Verdict::ExpectedFailure("hipSPARSE may have a bug here"),
    },
    ProblemKind {
        module: "test_fft",
        share: 0.07,
        verdict: Verdict::Skip("Temporarily off: result drifts past tolerance"),
    },
    ProblemKind {
        module: "test_ops",
        share: 0.022,
        verdict: Verdict::Fail("AssertionError: {} of 4096 elements differ, largest gap 0.0{}"),
    },
    ProblemKind {
        module: "test_ops",
        share: 0.02,
        verdict: Verdict::Skip("Kernel has no HIP port yet"),
    },
    ProblemKind {
        module: "nn.test_normalization",
        share: 0.03,
        verdict: Verdict::Fail("RuntimeError: invalid configuration argument at norm.hip:{}"),
    },
    ProblemKind {
        module: "distributed.test_collectives",
        share: 0.08,
        verdict: Verdict::Absent,
    },
    ProblemKind {
        module: "distributed.test_sharding",
        share: 0.06,
        verdict: Verdict::Skip("Needs 8 devices, this runner has 4"),
    },
];

/// What goes wrong for one test.
pub struct Problem {
    pub verdict: Verdict,
    /// A platform is affected if its [`DemoPlatform::problem_share`] is above this.
    pub threshold: f64,
    pub fixed_days_ago: Option<u32>,
}

pub struct DemoTest {
    pub suite: Suite,
    /// The suite's position among all suites, which decides its shard.
    pub suite_index: usize,
    pub name: String,
    /// Its usual duration on the baseline.
    pub seconds: f64,
    pub problem: Option<Problem>,
    /// A number from 0 to 1. The lowest tests are flaky, and the highest are skipped.
    pub roll: f64,
}

/// Returns every test, suite by suite.
pub fn all_tests() -> Vec<DemoTest> {
    let mut tests = Vec::new();
    for (suite_index, suite) in SUITES.into_iter().enumerate() {
        for (operator, check, dtype) in iproduct!(suite.operators.split(' '), CHECKS, DTYPES) {
            let function = format!("test_{operator}_{check}");
            let name = format!("{function}_cuda_{dtype}");
            tests.push(DemoTest {
                suite,
                suite_index,
                // The high power makes most tests quick, and a few slow.
                seconds: 0.02 + 40.0 * chance(format_args!("time {name}")).powi(9),
                problem: problem_of(suite.module, &function, &name),
                roll: chance(format_args!("luck {name}")),
                name,
            });
        }
    }
    tests
}

/// Returns the first problem that hits the test, if any does.
fn problem_of(module: &str, function: &str, name: &str) -> Option<Problem> {
    for (index, kind) in PROBLEM_KINDS.iter().enumerate() {
        if kind.module != module {
            continue;
        }
        // A problem hits two fifths of a function's data types, so that gaps come in clusters.
        let hits_function = chance(format_args!("{index} {function}")) < kind.share * 2.5;
        let hits_dtype = chance(format_args!("{index} {name}")) < 0.4;
        if hits_function && hits_dtype {
            // A little over half of the problems get fixed within the demo's days.
            let fixed_days_ago = (chance(format_args!("fixed {function}")) * 110.0) as u32;
            return Some(Problem {
                verdict: kind.verdict,
                threshold: chance(format_args!("depth {name}")),
                fixed_days_ago: (fixed_days_ago < DAYS).then_some(fixed_days_ago),
            });
        }
    }
    None
}
