//! PyTorch's artifact layout and job logs.

use super::support::*;

fn report(module: &str, entries: &str) -> File {
    file(
        &format!("test/test-reports/python-pytest/{module}/{module}-0123456789abcdef.xml"),
        junit(entries),
    )
}

fn shard(name: &str, child: &str) -> File {
    let entry = format!(r#"<testcase classname="test.test_a.TestA" name="t">{child}</testcase>"#);
    file(
        &format!("test-reports-{name}.zip"),
        zip(&[report("test_a", &entry)]),
    )
}

#[test]
fn a_log_blames_the_tests_that_crashed_and_no_others() {
    let run = read(&[fixture("pytorch/job.log")]);
    let want = [
        "inductor.test_ops::TestOps::test_dies: failed, crash",
        "inductor.test_ops::TestOps::test_flaky[a[0] b]: passed, flaky",
        "inductor.test_ops::TestOps_{x=1.5}::test_big: failed, out of memory",
        "test_import::(whole suite): failed",
        "test_slow::TestSlow::test_hangs: failed, timeout",
    ];
    assert_eq!(run.tests(), want);
    assert_eq!(
        run.facts(),
        [
            "inductor.test_ops: crash",
            "inductor.test_ops: out of memory",
            "test_slow: timeout"
        ]
    );
}

#[test]
fn the_runners_retry_lines_decide_which_test_crashed() {
    let retry = "stepcurrent: skipping 1 already run items. Running only test/a.py::C::b";
    let flaky = "The following tests failed and then succeeded when run \
                 in a new process['test/a.py::C::b']";
    let table: [(&str, &[&str]); 5] = [
        (
            &format!("a.py::C::a\nSIGSEGV\n{retry}\na 1/1 failed!"),
            &["a::C::b: failed, crash"],
        ),
        (
            &format!(
                "a.py::C::b SIGSEGV\n{retry}\na.py::C::b SKIPPED\n{flaky}\na 1/1 was successful"
            ),
            &[],
        ),
        (
            &format!(
                "{retry}\nTest succeeded in new process\na.py::C::c\n\
                 Got exit code 124\n{flaky}\na 1/1 failed!"
            ),
            &["a::C::b: passed, flaky", "a::C::c: failed, timeout"],
        ),
        (
            "a.py::C::a PASSED\nstd::bad_alloc\na 1/1 failed!",
            &["a::(whole suite): failed, out of memory"],
        ),
        ("a.py::C::a PASSED\na.py::C::b", &["a::C::b: failed, crash"]),
    ];
    for (output, want) in table {
        assert_eq!(
            read_text("a.txt", &format!("Running a 1/1 ... [now]\n{output}")).tests(),
            want,
            "{output}"
        );
    }
}

#[test]
fn a_log_beside_reports_adds_only_what_they_miss() {
    let entries = r#"<testcase classname="TestOps" name="test_flaky[a[0] b]"/>
        <testcase classname="TestOps" name="test_ok"/>"#;
    let reports = under(
        "test-inductor-1-1_7/",
        &[report("inductor.test_ops", entries)],
    );
    let run = read(&[
        reports[0].clone(),
        file("rocm_inductor1.txt", fixture_text("pytorch/job.log")),
    ]);
    assert_eq!(run.counts(), "2 passed (1 flaky), 4 failed");
    assert_eq!(run.summary.configs.keys().collect::<Vec<_>>(), ["inductor"]);
}

#[test]
fn a_backend_gives_log_and_report_the_same_suite() {
    let log = "Running distributed/test_spawn 1/1 ... [now]\n\
               Running distributed tests for the nccl backend with env init_method\n\
               distributed/test_spawn.py::C::t SIGSEGV\ndistributed/test_spawn 1/1 failed!";
    let entry = junit(
        r#"<testcase classname="test.distributed.test_spawn.C" name="t"><failure/></testcase>"#,
    );
    let run = read(&[
        file("a.txt", log),
        file(
            "test-reports/dist-nccl-init-env/distributed.test_spawn/a.xml",
            entry,
        ),
    ]);
    assert_eq!(
        run.tests(),
        ["distributed.test_spawn_dist-nccl-init-env::C::t: failed, crash"]
    );
}

#[test]
fn a_zips_name_gives_config_shard_and_attempt() {
    let first = shard("runattempt1-test-slow-1-2-linux.rocm.gpu_1", "");
    let run = read(&[file(
        "all.tar",
        tar(&[
            shard("runattempt2-test-slow-1-2-linux.rocm.gpu_2", "<failure/>"),
            first,
        ]),
    )]);
    assert_eq!(run.tests(), ["test_a::TestA::t [slow]: failed"]);
    assert_says(&run.missing(), "shard 2/2 of config slow");
}

#[test]
fn side_jobs_are_left_out() {
    let run = read(&[
        shard("test-default-1-1-gpu_1", "<skipped/>"),
        shard("test-default-1-1-gpu-mem_leak_check_2", ""),
    ]);
    assert_eq!(run.tests(), ["test_a::TestA::t: skipped"]);
    let rerun = junit(
        r#"<testcase name="t"><skipped message="--rerun-disabled-tests is set"/></testcase>"#,
    );
    assert_says(&refusal(&[file("a.xml", &rerun)]), "rerun_disabled_tests");
    assert_says(
        &read(&[file("a.xml", rerun), passing("b")]).warnings(),
        "were left out",
    );
    let ordinary =
        junit(r#"<testcase name="t"><skipped message="num_reductions is 0"/></testcase>"#);
    assert_eq!(read_text("a.xml", &ordinary).tests(), ["s::t: skipped"]);
}
