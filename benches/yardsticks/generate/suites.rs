//! The made-up test suites: their sizes, their tests' names and their reasons for skips.

/// One class of tests, as it runs under one config.
pub struct Suite {
    pub config: &'static str,
    /// The folder below `test-reports` that holds its reports.
    pub folder: &'static str,
    /// A name that ends in `_` stands for many small modules, each with a number after it.
    pub module: &'static str,
    pub class: &'static str,
    /// Its share of all tests.
    pub share: f64,
}

const PYTEST: &str = "python-pytest";
const SPAWN: &str = "distributed.test_distributed_spawn";
/// The module that the target never runs.
pub const BASELINE_ONLY: &str = "inductor.test_cpu_repro";
/// The module whose tests' names hold memory addresses, which differ from run to run.
pub const WITH_ADDRESSES: &str = "torch_np.numpy_tests.core.test_multiarray";

pub const SUITES: &[Suite] = &[
    Suite {
        config: "default",
        folder: PYTEST,
        module: "test_ops",
        class: "TestCommonCUDA",
        share: 0.17,
    },
    Suite {
        config: "default",
        folder: PYTEST,
        module: "test_meta",
        class: "TestMetaCUDA",
        share: 0.12,
    },
    Suite {
        config: "default",
        folder: PYTEST,
        module: "test_transformers",
        class: "TestSDPACudaOnlyCUDA",
        share: 0.09,
    },
    Suite {
        config: "default",
        folder: PYTEST,
        module: "test_unary_ufuncs",
        class: "TestUnaryUfuncsCUDA",
        share: 0.08,
    },
    Suite {
        config: "default",
        folder: PYTEST,
        module: "test_decomp",
        class: "TestDecompCUDA",
        share: 0.06,
    },
    Suite {
        config: "default",
        folder: PYTEST,
        module: "test_linalg",
        class: "TestLinalgCUDA",
        share: 0.04,
    },
    Suite {
        config: "default",
        folder: PYTEST,
        module: "functorch.test_ops",
        class: "TestOperatorsCUDA",
        share: 0.06,
    },
    Suite {
        config: "default",
        folder: PYTEST,
        module: "inductor.test_torchinductor",
        class: "GPUTests",
        share: 0.05,
    },
    Suite {
        config: "default",
        folder: PYTEST,
        module: "dynamo.test_feature_",
        class: "FeatureTests",
        share: 0.07,
    },
    Suite {
        config: "default",
        folder: PYTEST,
        module: "nn.test_layer_",
        class: "TestLayerDeviceTypeCUDA",
        share: 0.0848,
    },
    Suite {
        config: "default",
        folder: PYTEST,
        module: WITH_ADDRESSES,
        class: "TestArgmaxArgminCommon",
        share: 0.003,
    },
    Suite {
        config: "default",
        folder: PYTEST,
        module: BASELINE_ONLY,
        class: "CPUReproTests",
        share: 0.0022,
    },
    Suite {
        config: "distributed",
        folder: PYTEST,
        module: "distributed.test_c10d_nccl",
        class: "ProcessGroupNCCLTest",
        share: 0.008,
    },
    Suite {
        config: "distributed",
        folder: PYTEST,
        module: "distributed.fsdp.test_plan_",
        class: "TestFSDPCUDA",
        share: 0.016,
    },
    Suite {
        config: "distributed",
        folder: "dist-nccl-init-env",
        module: SPAWN,
        class: "TestDistBackendWithSpawn",
        share: 0.003,
    },
    Suite {
        config: "distributed",
        folder: "dist-gloo-init-file",
        module: SPAWN,
        class: "TestDistBackendWithSpawn",
        share: 0.003,
    },
    Suite {
        config: "inductor",
        folder: PYTEST,
        module: "test_ops",
        class: "TestCommonCUDA",
        share: 0.09,
    },
    Suite {
        config: "inductor",
        folder: PYTEST,
        module: "inductor.test_torchinductor_opinfo",
        class: "TestInductorOpInfoCUDA",
        share: 0.05,
    },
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

const OPERATORS: [&str; 13] = [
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

const DTYPES: [&str; 10] = [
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

/// The reasons for skips that both sides give.
pub const SHARED_SKIPS: [&str; 5] = [
    "Only runs on cpu",
    "slow test: set PYTORCH_TEST_WITH_SLOW=1 to run it",
    "operator has no out= variant",
    "dtype is outside this operator's supported set",
    "needs 8 devices, this runner has 4",
];

/// The reasons for skips that only the target gives.
pub const TARGET_SKIPS: [&str; 6] = [
    "skipIfRocm: kernel has no HIP port yet",
    "skipCUDAIfRocm: result drifts past tolerance on gfx942",
    "solver routine arrives in hipSOLVER >= 8.0",
    "needs compute capability >= (9, 0) & an NVIDIA driver",
    "MIOpen lacks the 'channels_last_3d' layout here",
    "disabled on rocm, see https://example.com/issues/4821",
];

/// Returns the name that a suite's test has on the first night.
///
/// The names run through every data type, then every operator, then every check, and then start
/// again with the next variant.
pub fn test_name(index: usize) -> String {
    let tests_per_check = DTYPES.len() * OPERATORS.len();
    let tests_per_variant = tests_per_check * CHECKS.len();

    let dtype = DTYPES[index % DTYPES.len()];
    let operator = OPERATORS[index / DTYPES.len() % OPERATORS.len()];
    let check = CHECKS[index / tests_per_check % CHECKS.len()];
    let variant = index / tests_per_variant;
    format!("test_{check}_{operator}_variant_{variant}_cuda_{dtype}")
}

/// Returns an operator with a variant, as tests' names hold it. Each index gives a different one.
pub fn operator_variant(index: usize) -> String {
    let operator = OPERATORS[index % OPERATORS.len()];
    let variant = index / OPERATORS.len();
    format!("{operator}_variant_{variant}")
}
