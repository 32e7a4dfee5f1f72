//! One query language on every list of tests.

use serde_json::{Value, json};

use crate::nights::{CUDA, FAR_OFF, ROCM, each, says};
use crate::support::Project;
use crate::support_matrix::{XPU, operators, with_operators};

fn encoded(query: &str) -> String {
    percent_encoding::utf8_percent_encode(query, percent_encoding::NON_ALPHANUMERIC).to_string()
}

impl Project<'_> {
    #[track_caller]
    fn gaps_where(&self, query: &str) -> Value {
        self.get(&format!("/ledger?where={}", encoded(query)))["gaps"]["total"].clone()
    }
}

#[test]
fn the_ledger_answers_across_platforms() {
    let project = with_operators();
    let cases = [
        ("", 9),
        ("only:rocm/mi350", 4),
        ("gap:xpu gap:rocm", 2),
        ("passed:xpu/* op:cast", 3),
        ("passed:cuda/h100", 9),
        ("(add or reduce) -dtype:bf16", 1),
        ("owner:math-libs", 2),
        ("owner:none -is:explained", 7),
        ("status:failed age:>30", 9),
        ("age:<2w", 0),
    ];
    for (query, gaps) in cases {
        assert_eq!(project.gaps_where(query), gaps, "{query}");
    }
    let listed = project
        .command("ledger gaps --where -dtype:bfloat16 --platform xpu/pvc")
        .ok();
    assert_eq!(listed, "None\n");
}

#[test]
fn new_gaps_are_those_that_the_run_before_lacked() {
    let project = with_operators();
    assert_eq!(
        project.gaps_where("is:new"),
        0,
        "a first run has nothing to be new against"
    );
    project.upload(CUDA, 2, "", operators(&[]));
    project.upload(ROCM, 2, "", operators(&["cast[", "model"]));
    let list = project.get(&format!("/compare/tests?platform={ROCM}&where=is:new"));
    assert_eq!(
        each(&list["tests"]["items"], "/name"),
        json!(["test_model"])
    );

    project.set_rules("[[exclude]]\nname = '*cast*'\nreason = 'Not for GPUs'");
    assert_eq!(
        project.get(&format!(
            "/compare/tests?platform={ROCM}&where=is:new&show=excluded"
        ))["tests"]["total"],
        0
    );
}

#[test]
fn an_owner_by_tag_does_not_explain_a_gap() {
    let project = with_operators();
    project.upload(CUDA, 2, "", operators(&[]));
    project.upload(XPU, 2, "", operators(&["BFLOAT16", "sum["]));
    assert_eq!(
        project.get(&format!("/ledger?owner=math-libs&platform={XPU}"))["unexplained_gaps"],
        4
    );
    assert_eq!(
        project.get(&format!("/gate?platform={XPU}&commit=c2"))["passed"],
        false
    );
}

#[test]
fn search_finds_a_runners_id_and_takes_a_query() {
    let project = with_operators();
    let found = |key, text| {
        each(
            &project.get(&format!("/search?{key}={}", encoded(text)))["tests"]["items"],
            "/name",
        )
    };
    for key in ["q", "where"] {
        assert_eq!(
            found(key, "tests/test_ops.py::TestOps::test_add[fp16]"),
            json!(["test_add[fp16]"])
        );
        assert_eq!(found(key, "TestOps.test_model"), json!(["test_model"]));
    }
    assert_eq!(
        found("where", "status:skipped dtype:half"),
        json!(["test_gemm[fp16]"])
    );
    assert_eq!(
        found("where", "failed:rocm failed:xpu"),
        json!(["test_cast[BFLOAT16]"])
    );
}

#[test]
fn flaky_tests_take_a_query() {
    let project = Project::new();
    for (day, target) in (1..).zip(["...", "FF.", "...", "FF.", "..."]) {
        project.night(day, "...", target);
    }
    assert_eq!(
        each(
            &project.get(&format!("/flaky?platform={ROCM}&where=-a"))["items"],
            "/name"
        ),
        json!(["b"])
    );
    assert_eq!(project.get("/search?where=is:flaky")["tests"]["total"], 2);
}

#[test]
fn a_ticket_is_found_as_it_is_shown() {
    let project = with_operators();
    let ticket = "https://github.com/acme/ops/issues/77";
    project.add_note(
        json!({ "where": "op:Cast", "reason": "Casts", "ticket": ticket, "expires": FAR_OFF }),
    );
    for shown in [ticket, "github.com/acme/ops/issues/77", "77"] {
        assert_eq!(
            project.get(&format!("/ledger?ticket={}", encoded(shown)))["gaps"]["total"],
            5,
            "{shown}"
        );
    }
    assert_eq!(project.gaps_where("ticket:none"), 4);
}

#[test]
fn a_mistake_is_shown_in_its_place_with_the_nearest_key() {
    let project = with_operators();
    let query = encoded("<b>add dtpye:int8");
    for list in [
        "/ledger?",
        "/search?",
        "/support?",
        "/compare/tests?platform=rocm/mi350&",
    ] {
        says(
            project
                .call("GET", &format!("{list}where={query}"), [])
                .refused(400),
            &["character 8", "`dtype`"],
        );
    }
    let page = project.server.call(
        "GET",
        &format!("/p/{}/ledger?platform={ROCM}&where={query}", project.name),
        None,
        [],
    );
    assert_eq!(page.status, 400);
    let html = page.text;
    says(
        &html,
        &[
            "<mark>dtpye:int8</mark>",
            r#"name="platform" value="rocm/mi350""#,
        ],
    );
    assert!(!html.contains("<b>add"));
}

#[test]
fn the_box_suggests_keys_and_values() {
    let project = with_operators();
    let suggested = |text| {
        project
            .server
            .call(
                "GET",
                &format!("/p/{}/suggest?text={}", project.name, encoded(text)),
                None,
                [],
            )
            .ok()
    };
    assert_eq!(suggested("add -dt"), json!(["add -dtype:"]));
    assert_eq!(suggested("(op:cast"), json!(["(op:Cast", "(op:CastLike"]));
    assert_eq!(suggested("only:x"), json!(["only:xpu/pvc"]));
}
