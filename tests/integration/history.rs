//! One test over time, and the flaky ones.

use serde_json::json;

use crate::nights::{CUDA, ROCM, each, json_lines, lettered, says};
use crate::support::{Project, junit};

#[test]
fn a_tests_history_tells_when_it_changed_and_where_it_ran() {
    let project = Project::new();
    project.night(1, "..", "..");
    project.upload(ROCM, 2, "&shard=2/2", lettered("-."));
    project.upload(CUDA, 3, "", lettered(".."));
    project.upload(
        ROCM,
        3,
        "&shard=1/1&job_url=https://ci.example.com/9",
        lettered("F."),
    );
    project.set_rules("[[known]]\nname = 'a'\nreason = 'Rounding'");
    let history = project.get("/test?suite=m&class=C&name=a");
    assert_eq!(
        each(&history["platforms"], "/platform"),
        json!([CUDA, ROCM])
    );
    let here = &history["platforms"][1];
    assert_eq!(
        each(&here["results"], "/status"),
        json!(["passed", "missed", "failed"])
    );
    assert_eq!(
        [
            &here["last_change"]["from"]["commit"],
            &here["last_change"]["to"]["commit"]
        ],
        ["c1", "c3"]
    );
    let shown = &here["in_full"];
    assert_eq!(
        [
            &shown["message"],
            &shown["detail"],
            &shown["slot"]["shard"],
            &shown["job_url"]
        ],
        [
            "wrong result",
            "trace of a",
            "1/1",
            "https://ci.example.com/9"
        ]
    );
    assert_eq!(
        [
            &here["gap"]["why"]["reason"],
            &history["known_by"][0]["reason"]
        ],
        ["Rounding"; 2]
    );
    says(
        project.call("GET", "/test?name=nothing", []).refused(404),
        &["nothing"],
    );
}

#[test]
fn any_name_that_the_ledger_shows_finds_its_test() {
    let project = Project::new();
    let names = [
        "a/b?c=d&e#f",
        "100% + <b>\"x\"</b>",
        "../..",
        "日本語 – ü",
        "t - map<int, 2>",
        " padded ",
        "a\\b",
        "7",
        "x\ty\nz",
        " ",
    ];
    for (platform, status) in [(CUDA, "passed"), (ROCM, "failed")] {
        let tests = names.map(|name| json!({"class": name, "name": name, "status": status}));
        project.upload(platform, 1, "&config=a%26b", json_lines(tests));
    }
    let gaps = project.get("/ledger")["gaps"]["items"]
        .as_array()
        .unwrap()
        .clone();
    assert_eq!(gaps.len(), names.len());
    for gap in gaps {
        let pairs =
            ["config", "suite", "class", "name"].map(|key| (key, gap[key].as_str().unwrap()));
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(pairs)
            .finish();
        assert_eq!(
            project.get(&format!("/test?{query}"))["platforms"][1]["gap"]["name"],
            gap["name"]
        );
    }
}

#[test]
fn a_test_is_found_by_its_words_and_by_its_name_before_a_rename() {
    let project = Project::new();
    project.upload(
        CUDA,
        1,
        "",
        junit([
            ("fft_cuda[1]", "pass"),
            ("fft_cuda[2]", "pass"),
            ("sum_cuda", "pass"),
        ]),
    );
    project.upload(
        ROCM,
        1,
        "",
        junit([("fft_hip[1]", "pass"), ("fft_hip[2]", "xfail")]),
    );
    project.set_rules("[[rename]]\nfield = 'name'\nfrom = '_hip'\nto = '_cuda'");
    let history = project.get("/test?suite=m&class=C&name=fft_hip%5B1%5D");
    assert_eq!(
        [&history["name"], &history["written_as"][0]["name"]],
        ["fft_cuda[1]", "fft_hip[1]"]
    );
    assert_eq!(
        each(&history["parameter_sets"]["items"], "/statuses"),
        json!([{CUDA: "passed", ROCM: "xfailed"}])
    );
    assert_eq!(
        each(
            &project.get("/search?q=FFT+%5B2")["tests"]["items"],
            "/name"
        ),
        json!(["fft_cuda[2]"])
    );
}

#[test]
fn flaky_tests_are_ranked_and_distinct_from_broken_ones() {
    let project = Project::new();
    project.upload(ROCM, 2, "&attempt=0", lettered("--F"));
    for (day, verdicts) in (1..).zip(["F...", "...F", "FF..", ".F..", ".F..", "FF.."]) {
        project.night(day, "....", verdicts);
    }
    let flaky = &project.get("/flaky?platform=rocm/mi350")["items"];
    assert_eq!(each(flaky, "/name"), json!(["a", "c"]));
    assert_eq!(
        each(flaky, "/summary"),
        json!(["fails one run in 2", "passes only on retry in 1 of 6 runs"])
    );
    let steady = &project.get("/flaky?platform=rocm/mi350&steady=true")["items"];
    assert_eq!(each(steady, "/summary"), json!(["failing for 4 runs"]));
    let gaps = &project.get("/compare/tests?platform=rocm/mi350")["tests"]["items"];
    assert_eq!(each(gaps, "/gap/record/flaky"), json!([true, false]));
}
