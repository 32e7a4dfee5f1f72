//! Forms keep what was typed, and take effect once.

use serde_json::json;

use crate::nights::{ROCM, says};
use crate::pages::select;
use crate::sessions::Browser;
use crate::support::{ADMIN, Project};

fn with_a_gap() -> Project<'static> {
    let project = Project::new();
    project.night(1, "..", ".F");
    project
}

fn on_test(name: &str) -> String {
    format!(r#"_form=note&test=["default","m","C","{name}"]"#)
}

#[test]
fn a_fault_stands_beside_its_field_and_the_rest_is_kept() {
    let project = with_a_gap();
    let browser = Browser::signed_in(&project, ADMIN);
    let long = "x".repeat(1001);
    let forms = [
        (
            "/releases",
            "_form=release&name=a b&commit=kept".to_owned(),
            "name",
            "commit",
        ),
        (
            "/triage",
            format!("{}&reason=Why&owner=kept&expires=2001-01-01", on_test("b")),
            "expires",
            "owner",
        ),
        (
            "/triage",
            format!("{}&reason=Why&owner=kept&ticket={long}", on_test("b")),
            "ticket",
            "owner",
        ),
        (
            "/subscriptions",
            "_form=new&kind=slack&events=silent&to=nowhere&platforms=kept".into(),
            "to",
            "platforms",
        ),
        (
            "/settings",
            "_form=general&default_branch=kept&repository=nowhere".into(),
            "repository",
            "default_branch",
        ),
    ];
    for (path, form, wrong, right) in forms {
        let page = browser.post(path, &form);
        assert!(matches!(page.status, 400 | 422), "{path}: {}", page.status);
        assert_eq!(
            select(&page, "input[aria-invalid]", "name"),
            [wrong],
            "{path}"
        );
        assert_eq!(
            select(&page, "input[aria-invalid] + .fault", "").len(),
            1,
            "{path}"
        );
        assert_eq!(
            select(&page, &format!("input[name={right}]"), "value"),
            ["kept"],
            "{path}"
        );
    }
    let page = browser.post("/subscriptions", "_form=new&kind=email&to=a@example.com");
    says(
        &select(&page, ".fault", "")[0],
        &["at least one type of event"],
    );
    let page = browser.post("/releases", "_form=release&name=v1&commit=c9");
    says(&select(&page, ".fault", "")[0], &["no run of commit c9"]);
}

#[test]
fn a_double_click_takes_effect_once_and_both_clicks_succeed() {
    let project = with_a_gap();
    let browser = Browser::signed_in(&project, ADMIN);
    let group = project.get("/ledger")["reasons"]["items"][0]["group"]
        .as_str()
        .unwrap()
        .to_owned();
    let forms = [
        ("/releases".to_owned(), "name=v1&commit=c1".to_owned()),
        (
            format!("/triage?group={group}"),
            format!("group={group}&reason=Why"),
        ),
    ];
    for (page, form) in forms {
        let action = select(&browser.get(&page), "main form[method=post]", "action").remove(0);
        let together = std::thread::scope(|scope| {
            [(); 2]
                .map(|()| scope.spawn(|| browser.post(&action, &form).status))
                .map(|click| click.join().unwrap())
        });
        assert_eq!(
            (together, browser.post(&action, &form).status),
            ([303, 303], 303),
            "{page}"
        );
    }
    assert_eq!(
        [
            &project.get("/releases")["total"],
            &project.get("/notes")["total"]
        ],
        [1, 1]
    );
}

#[test]
fn a_note_that_explains_nothing_needs_a_tick_and_lengths_are_in_characters() {
    let project = with_a_gap();
    let browser = Browser::signed_in(&project, ADMIN);
    let form = format!("{}&reason=Later&owner={}", on_test("a"), "组".repeat(300));
    says(
        &select(&browser.post("/triage", &form), ".fault", "")[0],
        &["would explain no open gap"],
    );
    assert_eq!(project.get("/notes")["total"], 0);
    assert_eq!(
        browser
            .post("/triage", &format!("{form}&anyway=true"))
            .status,
        303
    );
}

#[test]
fn a_preview_keeps_the_reason_and_rules_can_go_back_to_none() {
    let project = with_a_gap();
    let browser = Browser::signed_in(&project, ADMIN);
    assert_eq!(
        select(
            &browser.post("/rules", "_form=edit&text=%23&reason=kept"),
            "input[name=reason]",
            "value"
        ),
        ["kept"]
    );
    project.set_rules("[[known]]\nname = \"b\"\nreason = \"Why\"\nowner = \"kernels\"");
    assert_eq!(
        select(
            &browser.get("/ledger"),
            "select[name=owner] option",
            "value"
        ),
        ["", "kernels", "none"]
    );
    assert_eq!(
        select(&browser.get("/rules"), "button[name=restore]", "value"),
        ["0"]
    );
    assert_eq!(browser.post("/rules", "restore=0").status, 303);
    assert_eq!(
        [
            &project.get("/rules")["version"],
            &project.get("/rules")["text"]
        ],
        [&json!(2), &json!("")]
    );
}

#[test]
fn an_admin_sets_a_project_up_on_its_pages() {
    let project = with_a_gap();
    let admin = Browser::signed_in(&project, ADMIN);
    let token = select(
        &admin.post("/settings/tokens", "name=lead&scope=edit"),
        "pre",
        "",
    )
    .remove(0);
    let forms = [
        (
            "/settings",
            "default_branch=main&description=Kernels&private=true&github_repositories=o/a, o/b"
                .to_owned(),
        ),
        (
            "/settings/platform",
            format!("platform={ROCM}&name=rocm/mi355"),
        ),
        (
            "/settings/baseline",
            "platform=cuda/b200&from=2999-01-01".into(),
        ),
        (
            "/settings/roles",
            "roles=@example.com read%0D%0Agroup:GPU team Edit".into(),
        ),
    ];
    forms
        .iter()
        .for_each(|(path, form)| assert_eq!(admin.post(path, form).status, 303, "{path}"));
    assert_eq!(
        project.get("/roles")["roles"][1],
        json!({ "who": "group:GPU team", "scope": "edit" })
    );

    // An editor's form has no field for privacy, and must not clear it.
    let editor = Browser::signed_in(&project, &token);
    assert_eq!(editor.post("/settings", "default_branch=main").status, 303);
    assert_eq!(
        editor
            .post("/settings/tokens", "name=more&scope=edit")
            .status,
        403
    );
    let info = project.get("");
    let expected = json!([true, "", ["o/a", "o/b"], "rocm/mi355", "cuda/b200"]);
    assert_eq!(
        json!([
            info["private"],
            info["description"],
            info["github_repositories"],
            info["platforms"][1]["platform"],
            info["baselines"][1]["platform"]
        ]),
        expected
    );
    admin.post(
        &select(&admin.get("/settings"), "form[action*=revoke]", "action")[0],
        "",
    );
    assert_eq!(editor.get("").status, 404);
}
