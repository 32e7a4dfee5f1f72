//! What pages say of themselves, of a fleet, and of what is missing.

use crate::nights::{CUDA, Desk, ROCM, lettered, says};
use crate::pages::select;
use crate::sessions::Browser;
use crate::support::{Project, junit};

#[test]
fn a_comparison_says_whether_it_is_live_and_a_pinned_one_that_its_runs_changed() {
    let project = Project::new();
    let browser = Browser::anonymous(&project);
    let run = project.night(1, "..", ".F")["run"].clone();
    let state = |path: &str| select(&browser.get(path), ".side .tag", "").remove(0);
    let live = format!("/compare?platform={ROCM}");
    assert_eq!(
        [state(&live), state(&format!("/compare?target={run}"))],
        ["Live", "Live"]
    );
    let pinned = select(&browser.get(&live), "a.share", "href").remove(0);
    project.night(2, "..", "..");
    assert_eq!(
        (state(&pinned), select(&browser.get(&pinned), ".big", "")),
        ("Pinned".into(), vec!["50.00%".into()])
    );
    assert!(!browser.get(&pinned).text.contains("have changed since"));
    project.upload(ROCM, 1, "&attempt=2", lettered(".."));
    says(
        browser.get(&pinned).text,
        &["These runs have changed since this link was made"],
    );
    let next = select(&browser.get(&pinned), "a[rel=next]", "href").remove(0);
    says(browser.get(&next).text, &[">c2<", "Previous run"]);
}

#[test]
fn the_compare_tab_opens_on_a_platform_whose_newest_run_counts() {
    let project = Project::new();
    project.night(1, "..", "..");
    project.upload("xpu/pvc", 1, "", lettered(".."));
    project.upload(ROCM, 2, "&shard=1/2", lettered(".-"));
    assert!(
        Browser::anonymous(&project)
            .get("/compare")
            .header("location")
            .ends_with("platform=xpu/pvc")
    );
}

#[test]
fn with_nothing_to_compare_a_page_says_what_is_missing() {
    let project = Project::new();
    let browser = Browser::anonymous(&project);
    says(browser.get("/compare").text, &["Nothing has been uploaded"]);
    let run = project.upload(ROCM, 1, "", lettered(".F"))["run"].clone();
    says(
        browser.get("/compare").text,
        &["Nothing to compare yet", CUDA],
    );
    says(browser.get("/ledger").text, &["no complete comparison yet"]);
    assert!(
        browser
            .get(&format!("/compare?platform={ROCM}"))
            .header("location")
            .ends_with(&format!("/runs/{run}"))
    );
}

#[test]
fn a_fleet_is_grouped_sorted_and_filtered_and_drawn_apart_until_some_are_chosen() {
    let project = Project::new();
    let browser = Browser::anonymous(&project);
    project.upload(CUDA, 1, "", lettered(".........."));
    for number in 0..14 {
        let platform = format!("{}/g{number:02}", if number < 10 { "rocm" } else { "xpu" });
        project.upload(
            &platform,
            1,
            "",
            lettered(&format!("{:.<10}", "F".repeat(number * 3 % 7))),
        );
    }
    let rows = |query: &str| select(&browser.get(query), ".fleet th label", "");
    assert_eq!(
        select(&browser.get(""), ".fleet .group th", ""),
        ["rocm 10 platforms", "xpu 4 platforms"]
    );
    assert_eq!(
        rows("?q=XPU&sort=parity"),
        ["xpu/g11", "xpu/g13", "xpu/g10", "xpu/g12"]
    );
    assert_eq!(
        select(&browser.get("/trend"), ".multiples .chart", "").len(),
        14
    );
    assert_eq!(
        select(
            &browser.get("/trend?platform=rocm/g00&platform=rocm/g08"),
            ".chart .series",
            "class"
        ),
        ["series s0", "series s1"]
    );
    let projects = project.server.call("GET", "/", None, []);
    assert_eq!(
        select(
            &projects,
            &format!("[aria-label='Parity in {}'] tbody tr", project.name),
            ""
        )
        .len(),
        14
    );
}

#[test]
fn any_of_many_suites_can_be_chosen() {
    let project = Project::new();
    for (platform, verdict) in [(CUDA, "pass"), (ROCM, "fail")] {
        project.upload(
            platform,
            1,
            "",
            junit((0..210).map(|number| (format!("s{number:03}.C::t"), verdict))),
        );
    }
    let browser = Browser::anonymous(&project);
    assert_eq!(
        select(&browser.get("/ledger"), "input[name=suite]", "list"),
        ["all-suite"]
    );
    assert_eq!(
        select(
            &browser.get("/support?by=suite&sort=name&page=3"),
            ".support tbody th",
            ""
        )
        .pop()
        .unwrap(),
        "s209"
    );
}

#[test]
fn a_test_that_has_failed_on_both_sides_for_weeks_says_since_when() {
    let project = Project::new();
    for day in 1..=25 {
        project.night(day, if day < 3 { ".." } else { ".F" }, ".F");
    }
    let page = Browser::anonymous(&project).get("/test?suite=m&class=C&name=b");
    says(
        select(&page, ".result", "").concat(),
        &[
            "Last changed from passed between c2 and c3",
            "Unchanged since at least c1",
        ],
    );
}

#[test]
fn a_target_that_fails_everything_is_not_said_to_agree() {
    let desk = Desk::with(&[("a.xml", &lettered("..")), ("b.xml", &lettered("FF"))]);
    for format in ["text", "summary"] {
        assert!(
            !desk
                .offline(&format!("compare a.xml b.xml --format {format}"))
                .ok()
                .contains("gree"),
            "{format}"
        );
    }
    says(
        desk.offline("compare a.xml b.xml --format summary --rocm-figures")
            .ok(),
        &["| Agree | 100% |", "leaves out failures"],
    );
}
