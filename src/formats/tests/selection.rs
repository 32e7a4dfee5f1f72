//! One backend's tests, from a report that holds several.

use super::support::*;
use crate::formats::{Limits, Placement, Selection};

fn selecting(value: Option<&str>, regex: Option<&str>) -> Placement {
    Placement {
        selection: Selection::new(value, regex).unwrap(),
        ..Placement::default()
    }
}

fn report() -> [File; 1] {
    let entries = r#"
        <testcase classname="m" name="test_fft[numpy-float32]"/>
        <testcase classname="m" name="test_fft[dask.array-float32]"><failure/></testcase>
        <testcase classname="m" name="test_plain"/>
        <testcase classname="m.TestOpsCUDA" name="test_add_cuda_float32"><failure/></testcase>
        <testcase classname="m.TestOpsCUDA" name="test_copy"/>
        <testcase classname="m.TestOpsCPU" name="test_add_cpu_float32"/>
        <testcase classname="" name="broken"><error message="collection failure"/></testcase>"#;
    [file(
        "r.xml",
        format!(r#"<testsuite name="pytest" time="9">{entries}</testsuite>"#),
    )]
}

#[test]
fn a_backend_keeps_its_tests_and_every_failed_import() {
    let broken = "broken::broken: error, collection error";
    let dask = read_with(&selecting(Some("dask.array"), None), &report());
    assert_eq!(dask.tests(), [broken, "m::test_fft[float32]: failed"]);
    assert_eq!(
        dask.summary.wall_millis, None,
        "the elapsed time is that of every backend"
    );
    let cuda = read_with(&selecting(None, Some("_cuda|CUDA$")), &report());
    assert_eq!(
        cuda.tests(),
        [
            broken,
            "m::TestOps::test_add_float32: failed",
            "m::TestOps::test_copy: passed"
        ]
    );
}

#[test]
fn a_value_that_selects_nothing_is_refused_with_the_likely_ones() {
    let refusal = try_read(&report(), &selecting(Some("Dask"), None), &Limits::DEFAULT)
        .err()
        .unwrap();
    assert_says(
        &refusal.to_string(),
        "no test has the parameter `Dask`; the likely parameters are dask.array, float32, numpy",
    );
    assert!(Selection::new(Some(""), None).is_err() && Selection::new(None, Some("(")).is_err());
}
