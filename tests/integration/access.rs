//! Tokens, scopes and private projects.

use serde_json::json;

use crate::nights::{each, lettered, says};
use crate::support::{ADMIN, Project, Reply};

const UPLOAD: &str = "/uploads?platform=rocm/mi350&commit=c1";

fn ask(
    project: &Project<'_>,
    token: Option<&str>,
    method: &str,
    path: &str,
    body: impl Into<Vec<u8>>,
) -> Reply {
    project.server.call(
        method,
        &format!("/api/v1/projects/{}{path}", project.name),
        token,
        body,
    )
}

#[test]
fn each_scope_includes_the_one_before() {
    let project = Project::new();
    let statuses = |token: Option<&str>| {
        let requests = [
            ("GET", "/runs", Vec::new()),
            ("POST", UPLOAD, lettered(".")),
            ("PUT", "/rules", b"# none".into()),
            ("GET", "/tokens", Vec::new()),
        ];
        requests.map(|(method, path, body)| ask(&project, token, method, path, body).status)
    };
    assert_eq!(statuses(None), [200, 401, 401, 401]);
    assert_eq!(
        statuses(Some(&Project::new().token_for("foreign", "edit"))),
        [200, 403, 403, 403]
    );
    assert_eq!(
        statuses(Some(&project.token_for("r", "read"))),
        [200, 403, 403, 403]
    );
    assert_eq!(
        statuses(Some(&project.token_for("u", "upload"))),
        [200, 201, 403, 403]
    );
    assert_eq!(
        statuses(Some(&project.token_for("e", "edit"))),
        [200, 200, 200, 403]
    );
}

#[test]
fn an_upload_token_cannot_make_corrections() {
    let project = Project::new();
    let stored = project.night(1, ".", "F");
    let token = project.token_for("ci", "upload");
    let corrections = [
        ("PUT", format!("/runs/{}/accept", stored["run"]), json!({})),
        (
            "PUT",
            format!("/uploads/{}/void", stored["upload"]),
            json!({}),
        ),
        ("POST", "/baselines".into(), json!({"platform": "a"})),
        (
            "PATCH",
            "/platforms".into(),
            json!({"platform": "rocm/mi350", "retired": true}),
        ),
        ("PATCH", String::new(), json!({"default_branch": "x"})),
        (
            "POST",
            "/notes".into(),
            json!({"reason": "x", "group": "y"}),
        ),
        ("PUT", "/skip-lists/x".into(), json!("a")),
        ("POST", "/rules/versions/1/restore".into(), json!({})),
    ];
    for (method, path, body) in corrections {
        says(
            ask(&project, Some(&token), method, &path, body.to_string()).refused(403),
            &["`edit`"],
        );
    }
}

#[test]
fn one_project_never_reaches_anothers_runs() {
    let ours = Project::new();
    let theirs = Project::new().night(1, ".", "F");
    ours.call("GET", &format!("/runs/{}", theirs["run"]), [])
        .refused(404);
    ours.call("PUT", &format!("/runs/{}/accept", theirs["run"]), "{}")
        .refused(404);
    says(
        ours.call("PUT", &format!("/uploads/{}/void", theirs["upload"]), "{}")
            .refused(404),
        &["no upload"],
    );
}

#[test]
fn a_token_is_shown_once_and_revoked_at_once() {
    let project = Project::new();
    let token = project.command("token create ci").ok().trim().to_owned();
    assert!(token.starts_with("onpar_"));
    ask(&project, Some(&token), "POST", UPLOAD, lettered(".")).ok();
    let listed = project.command("token list").ok();
    assert!(
        listed.contains("upload") && !listed.contains(&token),
        "{listed}"
    );
    says(project.command("token revoke ci").ok(), &["Revoked ci"]);
    says(
        ask(&project, Some(&token), "POST", UPLOAD, lettered(".")).refused(401),
        &["revoked"],
    );
    assert_eq!(project.command("token revoke ci").code, 2);
    project
        .call(
            "POST",
            "/tokens",
            json!({"name": "x", "scope": "admin"}).to_string(),
        )
        .refused(400);
}

#[test]
fn a_private_project_looks_absent_to_strangers() {
    let project = Project::new();
    project.night(1, ".", "F");
    project.command("project set --private true").ok();
    let reader = project.token_for("r", "read");
    let foreign = Project::new().token_for("f", "edit");
    for path in [
        "",
        "/runs",
        "/rules",
        "/ledger",
        "/ledger.csv",
        "/compare?platform=rocm/mi350",
        "/search?q=a",
    ] {
        let statuses = [None, Some(&*foreign), Some(&*reader)]
            .map(|token| ask(&project, token, "GET", path, []).status);
        assert_eq!(statuses, [404, 404, 200], "{path}");
    }
    let is_listed = |token| {
        let all = project
            .server
            .call("GET", "/api/v1/projects?per_page=1000", token, [])
            .ok();
        each(&all["items"], "/name")
            .as_array()
            .unwrap()
            .contains(&json!(project.name))
    };
    assert_eq!(
        [None, Some(&*reader), Some(ADMIN)].map(is_listed),
        [false, true, true]
    );
}

#[test]
fn only_the_admin_creates_projects_and_names_are_unique() {
    let project = Project::new();
    let line = format!("project create {}-more --baseline cuda", project.name);
    let editor = project.command(&format!(
        "{line} --token {}",
        project.token_for("e", "edit")
    ));
    assert_eq!(editor.code, 2);
    says(editor.err, &["admin token"]);
    says(project.command(&line).ok(), &["/p/", "-more"]);
    says(project.command(&line).err, &["exists"]);
}

#[test]
fn another_projects_token_is_named() {
    let (project, other) = (Project::new(), Project::new());
    let kept = project.token_for("ci", "upload");
    let path = format!(
        "/api/v1/projects/{}/uploads?platform=cuda&commit=c1",
        other.name
    );
    assert!(
        other
            .server
            .call("POST", &path, Some(&kept), [])
            .refused(403)
            .contains("`ci` is another project's")
    );
}
