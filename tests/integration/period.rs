//! The report on a period, and goals.

use serde_json::json;

use crate::events::noon;
use crate::nights::{CUDA, ROCM, each, lettered, says};
use crate::support::{ADMIN, Project, Server};

const RULES: &str = r#"
[[goal]]
platform = "rocm/mi350"
parity = 100
by = 2026-03-01

[[goal]]
platform = "rocm/mi350"
parity = 100
by = 2026-03-01
where = "f"

[[goal]]
platform = "xpu/pvc"
parity = 90
by = 2026-03-01

[[known]]
name = "f"
reason = "No such | kernel"
owner = "kernels"
expires = 2026-01-30
"#;

#[test]
fn a_report_says_what_moved_who_owns_the_rest_and_how_goals_stand() {
    let server = Server::start_at(noon(22));
    let project = Project::on(&server);
    project.set_rules(RULES);
    for (day, target) in [(1, ".FFFFs"), (8, "..FFFs"), (15, "...FFs"), (22, "F....s")] {
        project.night(day, "......", target);
    }
    project.upload("xpu/pvc", 8, "", lettered("...FFF"));
    let text = project.command("report --since 7d").ok();
    says(
        &text,
        &[
            ", 2026-01-16 to 2026-01-22",
            "| rocm/mi350 | 66.67% | +16.67 pt | 2 | 2 | 1 |",
            "no run since 2026-01-08",
            "Tests: 1 newly failing; 2 fixed.",
            "| kernels | 1 | 0 | 1 | 0 | 0 |",
            "| (no owner) | 1 | 1 | 0 | 0 | 0 |",
            "| 2026-01-30 | No such \\| kernel | kernels |",
            "100% on rocm/mi350 by 2026-03-01: on track for about 2026-02-05. \
             It is at 66.67%, with 2 gaps to close",
            "100% for f on rocm/mi350 by 2026-03-01: not at this pace.",
            "90% on xpu/pvc by 2026-03-01: too little history",
        ],
    );
    let trend = server
        .call("GET", &format!("/p/{}/trend", project.name), None, [])
        .text;
    says(
        trend,
        &["Goal: rocm/mi350 by 2026-03-01", "on track for about"],
    );

    // The report's own link keeps to its days.
    server.set_time(noon(29));
    project.night(29, "......", "......");
    assert_eq!(
        project
            .call("GET", "/report.md?from=2026-01-16&to=2026-01-22", [])
            .text,
        text
    );
    assert_eq!(
        each(
            &project.get("/report?from=c1&platform=rocm/mi350")["platforms"],
            "/fixed/total"
        ),
        json!([5])
    );

    project
        .command("project rename-platform rocm/mi350 rocm/mi355")
        .ok();
    says(
        server
            .call("GET", &format!("/p/{}/trend", project.name), None, [])
            .text,
        &["Goal: rocm/mi350 by 2026-03-01"],
    );
}

#[test]
fn mistakes_in_a_goal_or_a_period_are_named() {
    let project = Project::new();
    project.upload(CUDA, 1, "", lettered("."));
    let goal = |rest| {
        project
            .call(
                "PUT",
                "/rules",
                format!("[[goal]]\nplatform = \"rocm\"\nby = 2027-01-01\n{rest}"),
            )
            .refused(422)
    };
    says(goal("parity = 101"), &["line 4", "between 0 and 100"]);
    says(
        goal("parity = 99\nwhere = \"is:new\""),
        &["line 5", "only names and tags"],
    );
    says(
        project.command("report --since soon").err,
        &["`soon` is no date"],
    );
    says(
        project
            .command("report --since 2026-02-01 --until 2026-01-01")
            .err,
        &["after its last day"],
    );
}

#[test]
fn a_goal_for_a_backend_is_one_for_each_platform_and_a_mistyped_one_warns() {
    let project = Project::new();
    project.night(1, "..", ".F");
    project.upload("rocm/mi300", 1, "", lettered(".."));
    let goal = |platform: &str, query: &str| {
        format!(
            "[[goal]]\nplatform = \"{platform}\"\nparity = 99\nby = 2026-03-01\n\
             where = \"{query}\""
        )
    };

    assert_eq!(
        project.set_rules(&goal("rocm", "suite:m"))["warnings"],
        json!([])
    );
    let goals = &project.get("/report?from=2026-01-01&to=2026-01-02")["goals"];
    assert_eq!(each(goals, "/platform"), json!(["rocm/mi300", ROCM]));
    assert_eq!(each(goals, "/gaps_left"), json!([0, 1]));

    let mistyped = goal("rocm/mi3500", "suite:n");
    let warnings = ["did you mean `rocm/mi300`?", "did you mean `m`?"];
    let preview = project
        .call("POST", "/rules/preview", mistyped.clone())
        .ok();
    says(&preview["warnings"], &warnings);
    says(&project.set_rules(&mistyped)["warnings"], &warnings);
    let page = format!("/p/{}/rules", project.name);
    says(
        project.server.call("GET", &page, Some(ADMIN), []).text,
        &warnings,
    );
}

#[test]
fn a_baseline_without_runs_warns_once_other_platforms_have_some() {
    let project = Project::new();
    assert_eq!(project.get("")["warnings"], json!([]));
    project.upload("cuda/h10", 1, "", lettered("."));
    project.upload(ROCM, 1, "", lettered("."));

    let warning = ["there is no platform `cuda/h100`; did you mean `cuda/h10`?"];
    says(project.command("project show").err, &warning);
    for page in ["", "/settings"] {
        let page = format!("/p/{}{page}", project.name);
        says(
            project.server.call("GET", &page, Some(ADMIN), []).text,
            &warning,
        );
    }

    assert_eq!(project.command("project baseline cuda").err, "");
    let planned = project.command("project baseline cdua --from 2999-01-01");
    says(planned.err, &["did you mean `cuda`?"]);
}
