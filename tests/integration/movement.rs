//! Why a platform's number moved.

use serde_json::json;

use crate::nights::{ROCM, each, lettered, says};
use crate::support::Project;

#[test]
fn a_net_zero_still_shows_every_part_with_its_tests() {
    let project = Project::new();
    project.night(1, "...-......", "...-FsFF.s");
    let run = project.night(2, "......s-..", "Fx-s..F-.F")["run"].clone();
    let moved = project.get("/movement?platform=rocm/mi350");
    assert_eq!(
        moved["before"]["total"]["gaps"],
        moved["after"]["total"]["gaps"]
    );
    assert_eq!(
        each(&moved["changes"], "/gaps"),
        json!([1, 1, 1, 1, -2, -1, -1])
    );
    assert_eq!(
        each(&moved["tests"]["items"], "/name"),
        json!(["a", "b", "c", "d", "e", "f", "g", "h"])
    );
    let fixed = &project.get("/movement?platform=rocm/mi350&change=fixed")["tests"]["items"];
    assert_eq!(
        each(fixed, "/message"),
        json!(["wrong result", "not ported"])
    );
    let told = project
        .command(&format!("run why {run} --change fixed"))
        .ok();
    assert!(
        told.contains("Newly failing") && told.contains("fixed") && !told.contains("newly_failing"),
        "{told}"
    );
    assert_eq!(
        project.get("/overview")["regressions"][0]["tests"]["total"],
        3
    );
}

#[test]
fn it_skips_incomplete_runs_and_marks_one_that_is_asked_for() {
    let project = Project::new();
    let first = project.night(1, "..", "..")["run"].clone();
    says(
        project.command(&format!("run why {first}")).err,
        &["no complete run before"],
    );
    let half = project.upload(ROCM, 2, "&shard=1/2", lettered("."))["run"].clone();
    project.night(3, "..", ".F");
    assert_eq!(
        project.get("/movement?platform=rocm/mi350")["before"]["target"]["run"],
        first
    );
    says(
        project
            .command(&format!("run why {half} --from {first}"))
            .ok(),
        &["incomplete", "shard 2/2"],
    );
}

#[test]
fn editing_a_rule_is_no_movement() {
    let project = Project::new();
    project.night(1, "..", ".s");
    project.set_rules("[[exclude]]\nname = 'b'\nreason = 'x'");
    project.night(2, "..", ".s");
    assert_eq!(
        project.get("/movement?platform=rocm/mi350")["tests"]["total"],
        0
    );
}

#[test]
fn of_two_picked_runs_of_one_platform_the_older_is_the_baseline() {
    let project = Project::new();
    // The older commit is uploaded last.
    let [newer, older] = [2, 1].map(|day| project.night(day, "..", "..")["run"].clone());
    let page = |path: String| {
        project
            .server
            .call("GET", &format!("/p/{}{path}", project.name), None, [])
            .text
    };
    for picked in [&newer, &older] {
        let list = scraper::Html::parse_document(&page(format!(
            "/runs?platform={ROCM}&baseline={picked}"
        )));
        let links = scraper::Selector::parse("td.links a").unwrap();
        let links: Vec<_> = list
            .select(&links)
            .filter_map(|link| link.attr("href"))
            .collect();
        assert_eq!(
            links,
            [format!(
                "/p/{}/compare?target={newer}&baseline={older}",
                project.name
            )]
        );
    }
    says(
        page(format!("/compare?baseline={newer}&target={older}")),
        &["Swap sides", "the baseline is the newer run"],
    );
    says(
        page(format!("/movement?from={newer}&to={older}")),
        &["This goes back in time"],
    );
}
