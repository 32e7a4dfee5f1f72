//! The lists of Triton, TensorRT-LLM, Mesa, ONNX Runtime, torch-xpu-ops, chipStar, cuML,
//! the array API and IREE.

use super::*;

#[test]
fn tritons_expressions_see_the_parameters_from_their_start() {
    let line = |expression: &str| format!("x/a.py::t[r\"{expression}\"]@regexp # GPUBUG-1");
    covers(
        &line("8-int(8|16)"),
        &["x.a||t[8-int8-4]", "a||t[8-int16]"],
        &["a||t[128-int8]", "a||u[8-int8]", "a||t"],
    );
    covers(
        &line("a|b$"),
        &["a||t[ax]", "a||t[b]"],
        &["a||t[xb]", "a||t[bx]"],
    );
    covers(
        &line(r"l\<{.*}>-[[#]{,2}x"),
        &["a||t[l<{1}>-[x]"],
        &["a||t[l1-x]"],
    );
    covers("t[r\".*\"]@regexp", &["a|T|t[1]", "a||t"], &["t||u[1]"]);
    covers("a.py::t[*fp16]", &["a||t[*fp16]"], &["a||t[fp16]"]);
    assert_eq!(
        tickets(&list("f", &line("]"))),
        ["x/a.py::t[r\"]\"]@regexp|GPUBUG-1"]
    );
    assert_eq!(
        refusal(&[("f", &line("(a"))]),
        "f:1: not a valid regular expression: unclosed group"
    );
    assert!(list("f", &line("(?!a)")).warnings[0].contains("explains no gap: look-around"));
}

#[test]
fn tritons_files_may_be_empty_or_name_tutorials() {
    let got = read_all(&[("debug.txt", ""), ("tutorials.txt", "06-fused-attention\n")]).unwrap();
    assert_eq!(
        (
            got.entries.len(),
            got.warnings.len(),
            list("debug.txt", "").entries.len()
        ),
        (1, 0, 0)
    );
}

#[test]
fn the_array_apis_stars_are_text() {
    let text = "array_api_tests/a.py::t[pow(a ** b) -> 1]\narray_api_tests/b.py";
    covers(
        text,
        &["array_api_tests.a||t[pow(a ** b) -> 1]", "b||t"],
        &["array_api_tests.a||t[pow(a or b) -> 1]"],
    );
}

#[test]
fn waives_have_gpus_markers_and_reasons() {
    let text = "a.py::t[x:1] SKIP (https://nvbugs/12 (again))
full:sm90/a.py::t[x:1] XFAIL(slow) # https://bugs.example.com/bug/13
# a.py::old SKIP (https://nvbugs/14)
a.py::u UNSTABLE
a.py::v TIMEOUT (90)
a.py::w TIMEOUT (90) SKIP # (no memory)
a.py::x
";
    let got = list("waives.txt", text);
    let want = [
        "1|a.py::t[x:1]||https://nvbugs/12 (again)",
        "2|a.py::t[x:1]|sm90|slow",
        "4|a.py::u||",
        "6|a.py::w||no memory",
    ];
    assert_eq!(rows(&got), want);
    let ids: Vec<_> = got
        .entries
        .iter()
        .flat_map(|entry| &entry.tickets)
        .collect();
    assert_eq!(
        ids,
        ["https://nvbugs/12", "https://bugs.example.com/bug/13"]
    );
    assert!(
        matches!(&got.warnings[..], [one] if one.starts_with("waives.txt:7:")),
        "{:?}",
        got.warnings
    );
}

#[test]
fn a_waive_is_exact() {
    covers(
        "x/a.py::T::t SKIP",
        &["x.a|T|t", "|A10-1.x.a.T|t"],
        &["x.a|T|t[1]", "x.a|U|t", "x.a|T|t2"],
    );
    covers("x/a.py::T SKIP", &[], &["x.a|T|t"]);
    let wrapped = "test_unittests||test_unittests_v2[unittest/a.py::T -k \"b or c\"]";
    covers(
        "unittest/a.py::T -k \"b or c\" SKIP (x)",
        &[wrapped],
        &["unittest.a|T|b"],
    );
}

#[test]
fn mesas_fails_are_exact_and_its_skips_are_expressions() {
    covers(
        "a.b*,Crash\ns@x (1, 2),Fail\nc,Pass",
        &["||a.b*", "s||s@x (1, 2)"],
        &["||a.bc", "||c"],
    );
    assert!(refusal(&[("f", "a.b,Fail\nc.d\n")]).starts_with("f:2: expected"));
    let text = "a.b\n^w@.*x\ns@!gl 1.1 # 2";
    covers_in(
        "x-skips.txt",
        text,
        &["||k.a.b.c", "||w@1x", "||s@!gl 1.1 # 2"],
        &["||a_b", "||sw@x", "||s@!gl 1.1"],
    );
    covers_in(
        "x-skips.txt",
        "tests/a.py::t",
        &["tests.a||t"],
        &["tests.a||t2"],
    );
    covers_in("x-skips.txt", "*Sort.*", &["|BigSort|a"], &[]);
    assert_eq!(list("x-flakes.txt", "a.b").entries[0].tags, [MAY_PASS]);
    assert!(refusal(&[("x-flakes.txt", "a.b,Fail")]).contains("belongs in the fails file"));
}

#[test]
fn onnx_runtimes_keys_name_providers() {
    let text = r#"{
    // Header

    "current_failing_tests": [
        /* Wrong
         * sums */
        "^test_a", // GPUBUG-1
        // "^test_old",
        ["opset10", "^test_b"],

        "^test_a", // slow
    ],
    "current_failing_tests_pure_DML": ["^test_a"],
    // Random
    "failing_permanently": ["^test_pad*"]
}"#;
    let got = list("f", text);
    let want = [
        "7|^test_a||GPUBUG-1; slow",
        "9|^test_b||Wrong sums",
        "13|^test_a|DML|",
        "15|^test_pad*||Random",
    ];
    assert_eq!(
        (rows(&got), got.entries[3].permanent),
        (want.map(str::to_owned).into(), true)
    );
    covers(text, &["m|T|test_pa_cpu"], &["m|T|test_x_test_pad"]);
    assert!(refusal(&[("f", &text[..text.len() - 4])]).contains("not valid JSON"));
}

#[test]
fn a_python_dict_is_read_as_literals() {
    let text = r#""""skip_dict = {"x.py": ("in a docstring",)}"""
import os
skip_dict: dict = {
    "a.py": ("replaced",),
    # Whole file
    TOP + "/nn/b.py": [
        "one_"
        'word',  # own # reason
        # "old",
        os.system("never"),
    ],
    "a.py": SHARED + ("Lower",),
    "deep/a.py": None,
    f"{TOP}/c.py": {"TestC"},
    "../../test/d.py": ("t[1.5]"),
}
skip_dict["e.py"] = ("later",)
"#;
    let got = list("f", text);
    let want = [
        "7|/nn/b.py::one_word||Whole file",
        "12|a.py::Lower||",
        "14|{TOP}/c.py::TestC||",
        "15|../../test/d.py::t[1.5]||",
    ];
    assert_eq!(rows(&got), want);
    let lines: Vec<_> = got.warnings.iter().map(|warning| &warning[..4]).collect();
    assert_eq!(lines, ["f:10", "f:12", "f:12", "f:17"]);
    let covered = [
        "x.nn.b|T|t_one_word_2",
        "a|T|t_slower",
        "c|TestCXPU|t",
        "d||t[1.5]",
        "test.d||t[1.5]",
    ];
    covers(
        text,
        &covered,
        &[
            "b|T|t_one_word",
            "deep.a|T|t_slower",
            "c|T|t_slower",
            "a|T|replaced",
        ],
    );
    assert_eq!(
        refusal(&[("f", "skip_dict = {\n 'a': ('b',\n")]),
        "f:2: not valid Python: `(` is never closed"
    );
}

#[test]
fn chipstars_expressions_reach_the_end_of_a_name() {
    let text = "TOTAL_TESTS: 9
ANY:
  ALL:
    # Flaky
    shuffle: ''
    Fill - int:
  OPENCL_CPU:
LLVM_MAJOR_VERSION_20:
  LEVEL0_GPU:
    'a.*b': Wrong
";
    let got = list("f", text);
    assert_eq!(
        rows(&got),
        [
            "5|shuffle||Flaky",
            "6|Fill - int||",
            "10|a.*b|LLVM_MAJOR_VERSION_20_LEVEL0_GPU|Wrong"
        ]
    );
    covers(
        text,
        &["||2d_shuffle", "||Fill - int"],
        &["||shuffles", "||Fill - int4"],
    );
    let applies = |platform: &str| {
        got.entries[2].applies_to(Some(&platform.parse().unwrap()), &Default::default())
    };
    assert!(applies("spirv/level0-gpu/llvm20") && !applies("spirv/level0-gpu/llvm19"));
    assert_eq!(
        rows(&list(
            "f",
            "TOTAL_TESTS: 9\nALL:\n  a: x\nOPENCL_CPU:\n  b: ''\n"
        )),
        ["3|a||x", "5|b|OPENCL_CPU|"]
    );
}

#[test]
fn cumls_ids_are_exact_without_the_class() {
    let text = "- reason: One\n  tests:\n  - p.m::t[a*]\n  - p.m::u\n\
                - tests: [p.m::u]\n  reason: Two\n  strict: false\n";
    assert_eq!(
        rows(&list("f", text)),
        ["3|p.m::t[a*]||One", "4|p.m::u||One; Two"]
    );
    covers(
        text,
        &["p.m|T|t[a*]", "m||u", "site.p.m|T|u"],
        &["p.m||t[ab]", "p.m||u[1]", "q.m||u", "p.n||u"],
    );
    assert_eq!(
        refusal(&[("f", &format!("{text}- reason: x\n"))]),
        "f:8: a group needs a `reason` and `tests`"
    );
}

#[test]
fn irees_entries_are_folders() {
    let text = r#"{"config_name": "gpu", "iree_compile_flags": ["--x"],
        "skip_run_tests": ["onnx/node/test_a",],
        "tests_and_expected_outcomes": {"a.py::t[x]": "fail-run", "a.py::t[y]": "pass"}}"#;
    let file = "run_module_io_flags.txt.model.mlir||gpu";
    let [listed, longer] =
        ["test_a", "test_a_b"].map(|folder| format!("onnx.node.{folder}.{file}"));
    covers(text, &[&listed, "a||t[x]"], &[&longer, "a||t[y]"]);
}

#[test]
fn a_tier_that_leaves_a_test_to_another_does_not_switch_it_off() {
    let text = "test_categories:
  quick: {test_patterns: ['A.*'], exclude: [A.slow, A.broken], exclude_windows: [A.io]}
  full: {test_patterns: ['*'], exclude: ['*.broken']}
";
    assert_eq!(
        rows(&list("f", text)),
        [
            "2|A.slow|quick|",
            "2|A.broken||",
            "2|A.io|windows|",
            "3|*.broken||"
        ]
    );
}

#[test]
fn keras_lines_are_parts_of_node_ids_whatever_the_class_is_called() {
    covers(
        "DtypeTest::test_add_\nlower::test_b\nOps::test_c\nRot90\nops/nn_test.py",
        &[
            "k.np_test|NumpyDtypeTest|test_add_('int8', 'bool')",
            "k.np_test.lower||test_b",
            "k.np_test|Ops|test_cumsum",
            "k.np_test|NumPyTestRot90|test_basic",
            "k.ops.nn_test|T|test_relu",
        ],
        &[
            "k.np_test|NumpyDtypeTest|test_add",
            "k.np_test|Other|test_c",
            "k.ops.nn_test_more|T|test_relu",
        ],
    );
    covers(
        "a.py::t\na.py::u\nOpsTest::test_c",
        &["m|OpsTest|test_c[1]"],
        &["m|OpsTest|test_cumsum"],
    );
}
