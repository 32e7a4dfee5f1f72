use super::*;

fn test(suite: &str, class: &str, name: &str) -> TestName {
    TestName {
        config: "default".into(),
        suite: suite.into(),
        class: class.into(),
        name: name.into(),
    }
}

fn with_presence(presence: Presence, names: &[TestName]) -> RerunTests {
    let mut tests = RerunTests::of_names(names);
    for test in &mut tests.tests {
        test.presence = presence;
    }
    tests
}

fn text(rerun: Rerun, names: &[TestName]) -> String {
    rerun.text_for(&with_presence(Presence::Ran, names))
}

#[test]
fn node_ids_name_files_classes_and_parameters() {
    let tests = [
        test("tests.test_ops", "Outer.Inner", "test_add[1.5-a b]"),
        test("d.spawn_dist-nccl-init-env", "", "test_ring"),
        test("test_cupy", "TestA_param_0_{x=0.5}", "test_a"),
        test("test_long", "", "test_b[abc…123]"),
        test("test_lost", "", WHOLE_SUITE),
    ];
    let expected = "d/spawn.py::test_ring\n\
                    test_cupy.py::TestA_param_0_{x=0.5}::test_a\n\
                    test_long.py::test_b\n\
                    test_lost.py\n\
                    tests/test_ops.py::Outer::Inner::test_add[1.5-a b]\n";
    assert_eq!(text(Rerun::Pytest, &tests), expected);
}

#[test]
fn a_file_is_told_from_its_folders_and_classes() {
    for (suite, class, expected) in [
        (
            "tests",
            "GPU.test_ops.TestA",
            "tests/GPU/test_ops.py::TestA",
        ),
        ("", "Tests.test_ops", "Tests/test_ops.py"),
        ("gpu", "Test_Ops", "gpu/Test_Ops.py"),
        ("tests", "TestOps.TestA", "tests/TestOps.py::TestA"),
        ("", "GPU.Ops.TestA", "GPU/Ops.py::TestA"),
        ("test_ops", "Test_Add", "test_ops.py::Test_Add"),
        ("test_ops.check_add", "", "test_ops.py::check_add"),
        ("test_suite.test_ops", "", "test_suite/test_ops.py"),
        ("test_suite.ops", "TestA", "test_suite/ops.py::TestA"),
        ("app.tests", "OpsTest", "app/tests.py::OpsTest"),
        ("a/b.py", "lower", "a/b.py::lower"),
        (".venv.python3.11.a", "", ".venv/python3.11/a.py"),
        ("a..tox.v2.01_basic.b", "", "a/.tox/v2/01_basic/b.py"),
    ] {
        let id = text(Rerun::Pytest, &[test(suite, class, "t")]);
        assert_eq!(id, format!("{expected}::t\n"));
    }
}

#[test]
fn other_tests_show_that_a_name_is_a_file() {
    let tests = [test("test_a", "TestA", "t"), test("test_a.test_b", "", "t")];
    assert_eq!(
        text(Rerun::Pytest, &tests),
        "test_a.py::TestA::t\ntest_a.py::test_b::t\n"
    );
}

#[test]
fn pytest_gets_only_the_tests_that_some_run_has() {
    let shared = test("test_a", "", "test_shared");
    let lost = test("test_a", "", "test_lost");
    let mut tests = with_presence(Presence::Absent, &[shared.clone(), lost]);
    tests.append(with_presence(Presence::Skipped, &[shared]));

    let list = Rerun::Pytest.list(&tests);
    assert_eq!(list.text, "test_a.py::test_shared\n");
    assert_eq!(list.warnings.len(), 1);
    assert!(list.warnings[0].ends_with("stops pytest: test_a::test_lost"));
}

#[test]
fn filters_keep_a_names_signs_from_being_syntax() {
    let tests = [
        test("//a:b", "Sizes/Gemm", "Run/-1"),
        test("//a:b", "", "add (a+b) 0x…"),
    ];
    assert_eq!(text(Rerun::Gtest, &tests[..1]), "Sizes/Gemm.Run/?1\n");
    assert_eq!(
        text(Rerun::Ctest, &tests),
        "^(Sizes/Gemm\\.Run/-1|add \\(a\\+b\\) 0x.*)$\n"
    );
    assert_eq!(text(Rerun::Bazel, &tests), "//a:b\n");
}

#[test]
fn a_disabled_test_is_tried_under_each_of_its_names() {
    let list = Rerun::Gtest.list(&with_presence(Presence::Disabled, &[test("", "A", "b")]));
    assert_eq!(
        list.text,
        "A.DISABLED_b:A.b:DISABLED_A.DISABLED_b:DISABLED_A.b\n"
    );
    assert!(list.warnings[0].contains("--gtest_also_run_disabled_tests"));
}

#[test]
fn a_list_that_is_too_long_for_one_command_says_so() {
    let names = (0..5000).map(|number| test("", "Gemm", &format!("{number:030}")));
    let tests = with_presence(Presence::Ran, &names.collect_vec());
    assert!(Rerun::Gtest.list(&tests).warnings[0].contains("gtest-flags"));
    assert!(Rerun::Ctest.list(&tests).warnings[0].contains("xargs"));
    assert!(Rerun::GtestFlags.list(&tests).warnings.is_empty());
}

#[test]
fn an_empty_list_does_not_run_everything() {
    assert_eq!(text(Rerun::Gtest, &[]), "-*\n");
    assert_eq!(text(Rerun::Ctest, &[]), "^$\n");
    assert!(text(Rerun::Pytest, &[]).contains("--deselect=\n"));
}
