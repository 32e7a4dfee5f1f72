//! A release, a commit, a date or a label names a run.

use serde_json::json;

use crate::nights::{CUDA, ROCM, each, lettered, says};
use crate::support::Project;

fn with_three_nights() -> Project<'static> {
    let project = Project::new();
    for (day, target, driver) in [(1, "FFF.", "6.3"), (3, "FF..", "6.4"), (5, "F...", "7.0")] {
        project.upload(CUDA, day, "", lettered("...."));
        project.upload(
            ROCM,
            day,
            &format!("&label=rocm={driver}"),
            lettered(target),
        );
    }
    project.command("release create v1 --commit c3").ok();
    project
}

#[test]
fn each_kind_of_name_finds_the_same_run() {
    let project = with_three_nights();
    for name in [
        "v1",
        "release:v1",
        "c3",
        "commit:c3",
        "2026-01-03",
        "2026-01-04",
        "rocm=6.4",
        "rocm/mi350@v1",
    ] {
        let movement = project.get(&format!("/movement?platform={ROCM}&from={name}"));
        assert_eq!(movement["before"]["total"]["gaps"], 2, "{name}");
        assert_eq!(
            project.get(&format!("/compare?target={name}"))["total"]["gaps"],
            2,
            "{name}"
        );
    }
    says(
        project
            .command("run why c5 --from v1 --platform rocm/mi350")
            .ok(),
        &["Fixed"],
    );
    let trend = project.get(&format!("/trend?platform={ROCM}&from=v1&to=c5"));
    assert_eq!(each(&trend["points"], "/commit"), json!(["c3", "c5"]));
}

#[test]
fn a_baseline_is_looked_for_on_the_baseline_unless_a_platform_is_named() {
    let project = with_three_nights();
    let baseline = |name| {
        project.get(&format!("/compare?platform={ROCM}&baseline={name}"))["baseline"].clone()
    };
    assert_eq!(
        [&baseline("v1")["platform"], &baseline("v1")["commit"]],
        [CUDA, "c3"]
    );
    assert_eq!(baseline("rocm/mi350@c1")["platform"], ROCM);
}

#[test]
fn a_name_that_fits_no_run_or_any_platform_is_refused() {
    let project = with_three_nights();
    says(
        project
            .call("GET", "/compare?target=2025-12-31", [])
            .refused(404),
        &["has no run `2025-12-31`"],
    );
    project.upload("xpu/pvc", 3, "", lettered("...."));
    says(
        project.call("GET", "/compare?target=v1", []).refused(400),
        &["`platform`"],
    );
}
