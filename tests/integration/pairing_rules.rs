//! A port that shares no commits with its baseline.

use serde_json::json;

use crate::nights::{CUDA, ROCM, lettered, says};
use crate::support::Project;

fn why_unpaired(project: &Project<'_>) -> String {
    project.get("/overview")["platforms"][0]["held_back"]["incomplete_because"].to_string()
}

#[test]
fn pair_by_takes_the_newest_run_with_the_label_and_else_the_next() {
    let project = Project::new();
    let baseline = |day, torch| {
        project.upload(CUDA, day, &format!("&label=torch={torch}"), lettered(".."))["run"].clone()
    };
    let runs = [
        baseline(1, "2.8"),
        baseline(2, "2.8"),
        baseline(3, "2.9"),
        baseline(25, "2.8"),
        baseline(26, "3.0"),
    ];
    for (day, torch) in [(20, "2.8"), (21, "3.0"), (22, "3.1")] {
        project.upload(ROCM, day, &format!("&label=torch={torch}"), lettered(".F"));
    }
    says(
        why_unpaired(&project),
        &["no run of commit c22", "`pair_by`"],
    );

    project.set_rules("[platforms.'rocm/*']\npair_by = ['torch']");
    assert_eq!(project.trend_of("/baseline_run"), json!([runs[1], runs[4]]));
    assert_eq!(project.trend_of("/aligned"), json!([true, true]));
    says(why_unpaired(&project), &["no complete run with torch=3.1"]);
    project.upload(ROCM, 23, "", lettered(".F"));
    says(why_unpaired(&project), &["has no label `torch`"]);
}

#[test]
fn baseline_days_reaches_further_back_and_is_unaligned() {
    let project = Project::new();
    project.upload(CUDA, 1, "", lettered(".."));
    project.upload(ROCM, 20, "", lettered(".F"));
    project.set_rules("[platforms.'rocm/*']\nbaseline_days = 18");
    says(why_unpaired(&project), &["in the 18 days before"]);
    project.set_rules("[platforms.'rocm/*']\nbaseline_days = 19");
    assert_eq!(project.trend_of("/aligned"), json!([false]));
}

#[test]
fn pruning_keeps_the_run_that_baseline_commit_names() {
    let project = Project::new();
    let pinned = project.upload(CUDA, 1, "", lettered(".."))["run"].clone();
    project.upload(CUDA, 2, "", lettered("..."));
    project.upload(CUDA, 3, "", lettered("..."));
    project.upload(ROCM, 20, "", lettered(".F"));
    project.set_rules("[platforms.'rocm/*']\nbaseline_commit = 'c1'");
    let pruned = project
        .call("POST", "/prune", json!({ "older_than": 0 }).to_string())
        .ok();
    assert_eq!(pruned["runs"].as_array().unwrap().len(), 1);
    project.upload(ROCM, 21, "", lettered(".."));
    assert_eq!(project.trend_of("/baseline_run"), json!([pinned, pinned]));
    assert_eq!(project.trend_of("/parity"), json!([50.0, 100.0]));
}

#[test]
fn the_baseline_run_with_most_labels_in_common_wins() {
    let project = Project::new();
    let wanted =
        project.upload(CUDA, 1, "&label=os=linux&label=python=3.10", lettered("."))["run"].clone();
    project.upload(CUDA, 1, "&label=os=linux&label=python=3.12", lettered("."));
    for day in [1, 2] {
        project.upload(
            ROCM,
            day,
            "&label=os=linux&label=python=3.10&label=rocm=7",
            lettered("."),
        );
    }
    assert_eq!(project.trend_of("/baseline_run"), json!([wanted, wanted]));
}
