//! Getting into a private project, and forms and tokens that must not open it by accident.

use scraper::{Html, Selector};
use serde_json::json;

use crate::nights::{each, says};
use crate::sessions::Browser;
use crate::support::{ADMIN, Project, Reply, Server, run};

/// Returns the form that holds an input of this name, as its action and its encoded fields.
fn form_with(page: &Reply, input: &str, changes: &[(&str, &str)]) -> (String, String) {
    let html = Html::parse_document(&page.text);
    let selector = Selector::parse(&format!("form:has([name={input}])")).unwrap();
    let form = html.select(&selector).next().unwrap();

    let mut body = form_urlencoded::Serializer::new(String::new());
    for field in form.select(&Selector::parse("input").unwrap()) {
        let name = field.attr("name").unwrap();
        let is_unticked = field.attr("type") == Some("checkbox") && field.attr("checked").is_none();
        if !is_unticked && changes.iter().all(|(changed, _)| *changed != name) {
            body.append_pair(name, field.attr("value").unwrap_or_default());
        }
    }
    body.extend_pairs(changes);
    (form.attr("action").unwrap().into(), body.finish())
}

fn submit(browser: &Browser<'_>, page: &Reply, input: &str, changes: &[(&str, &str)]) -> Reply {
    let (action, body) = form_with(page, input, changes);
    browser.post(&action, &body)
}

fn status_with(project: &Project<'_>, token: &str) -> u16 {
    let path = format!("/api/v1/projects/{}", project.name);
    project.server.call("GET", &path, Some(token), []).status
}

/// Opens the sign-in link in a text, and returns the answer.
fn open_link(server: &Server, text: &str) -> Reply {
    let link = &text[text.find("/sign-in/link").unwrap()..];
    let link = link.split_whitespace().next().unwrap();
    server.call("GET", link, None, [])
}

#[test]
fn a_new_project_is_private_and_its_link_signs_in_once() {
    let other = Project::new();
    let server = other.server;
    let name = format!("{}-secret", other.name);
    let arguments = ["project", "create", &name, "--baseline", "cuda"];
    let created = run(other.onpar().args(arguments));
    let home = format!("/p/{name}");
    let stranger = server.call("GET", &home, None, []);
    assert_eq!(stranger.status, 404);
    says(stranger.text, &["Sign in"]);

    let code = created.err.split("code=").nth(1).unwrap().trim();
    let as_cookie = format!("onpar.{name}={code}");
    let with_link = server.send("GET", &home, &[("cookie", &as_cookie)], []);
    assert_eq!(with_link.unwrap().status, 404, "a link is no session");

    let opened = open_link(server, &created.err);
    assert_eq!(opened.header("location"), home);
    let cookie = opened.header("set-cookie").split(';').next().unwrap();
    let signed_in = server.send("GET", &home, &[("cookie", cookie)], []);
    assert_eq!(signed_in.unwrap().status, 200);
    assert_eq!(open_link(server, &created.err).status, 403);

    let name = format!("{}-open", other.name);
    let arguments = ["project", "create", &name, "--baseline", "cuda", "--public"];
    run(other.onpar().args(arguments)).ok();
    let page = server.call("GET", &format!("/p/{name}"), None, []);
    assert_eq!(page.status, 200);
}

#[test]
fn an_empty_server_prints_a_link_for_the_admin() {
    let server = Server::start(&[]);
    let log = std::fs::read_to_string(server.folder.join("serve.log")).unwrap();
    let opened = open_link(&server, &log);
    let cookie = opened.header("set-cookie").split(';').next().unwrap();

    let project = Project::on(&server);
    let settings = format!("/p/{}/settings", project.name);
    let page = server.send("GET", &settings, &[("cookie", cookie)], []);
    assert_eq!(page.unwrap().status, 200);
}

#[test]
fn a_link_ends_with_the_token_that_made_it() {
    let project = Project::new();
    let token = project.token_for("reader", "read");
    let mut command = project.onpar();
    let link = run(command
        .env("ONPAR_TOKEN", token)
        .args(["project", "sign-in"]))
    .ok();
    project.call("DELETE", "/tokens/reader", []).ok();
    assert_eq!(open_link(project.server, &link).status, 403);
}

#[test]
fn a_form_that_was_open_meanwhile_changes_only_what_its_user_changed() {
    let project = Project::new();
    let set_roles = |names: &[&str]| {
        let roles: Vec<_> = names
            .iter()
            .map(|who| json!({ "who": who, "scope": "read" }))
            .collect();
        let body = json!({ "roles": roles }).to_string();
        project.call("PUT", "/roles", body).ok();
    };
    set_roles(&["@a.example", "@b.example"]);
    project.set_rules("# one");
    project.set_rules("# two");
    let admin = Browser::signed_in(&project, ADMIN);
    let settings = admin.get("/settings");
    let rules = admin.get("/rules");

    let change = json!({ "private": true, "github_repositories": ["team/port"] });
    project.call("PATCH", "", change.to_string()).ok();
    set_roles(&["@a.example", "@c.example"]);
    project.set_rules("# three");

    submit(&admin, &settings, "description", &[("description", "New")]);
    let now = project.get("");
    assert_eq!(
        json!([
            now["private"],
            now["description"],
            now["github_repositories"]
        ]),
        json!([true, "New", ["team/port"]])
    );

    let lines = "@a.example read\n@b.example read\n@d.example read";
    submit(&admin, &settings, "roles", &[("roles", lines)]);
    assert_eq!(
        each(&project.get("/roles")["roles"], "/who"),
        json!(["@a.example", "@c.example", "@d.example"])
    );

    let restored = submit(&admin, &rules, "restore", &[("restore", "1")]);
    assert_eq!(restored.status, 409);
    assert_eq!(project.get("/rules")["text"], "# three");
}

#[test]
fn an_id_revokes_that_token_and_a_name_revokes_all_that_have_it() {
    let project = Project::new();
    let leaked = project.token_for("leaked", "read");
    let id = project.get("/tokens")["items"][0]["token_id"].to_string();
    let named_like_the_id = project.token_for(&id, "read");
    let namesakes = [(); 2].map(|()| project.token_for("ci", "read"));

    project.command(&format!("token revoke {id}")).ok();
    project.command("token revoke ci").ok();
    assert_eq!(status_with(&project, &named_like_the_id), 200);
    for token in namesakes.iter().chain([&leaked]) {
        assert_eq!(status_with(&project, token), 401);
    }
}

#[test]
fn reloading_the_page_of_a_new_token_shows_the_same_secret() {
    let project = Project::new();
    let admin = Browser::signed_in(&project, ADMIN);
    let changes = [("name", "ci"), ("scope", "read")];
    let (action, body) = form_with(&admin.get("/settings"), "scope", &changes);
    let secret_on = |page: Reply| {
        let found = regex::regex!("onpar_[0-9a-f]{48}").find(&page.text);
        found.unwrap().as_str().to_owned()
    };

    let secret = secret_on(admin.post(&action, &body));
    assert_eq!(secret_on(admin.post(&action, &body)), secret);
    assert_eq!(status_with(&project, &secret), 200);
    assert_eq!(project.get("/tokens")["total"], 1);
}

#[test]
fn a_feed_asks_for_a_password_whether_the_project_is_private_or_absent() {
    let project = Project::new();
    project.call("PATCH", "", r#"{"private": true}"#).ok();
    let feed = |name: &str| {
        let path = format!("/p/{name}/feed.atom");
        let reply = project.server.call("GET", &path, None, []);
        let challenge = reply.header("www-authenticate").to_owned();
        (reply.status, challenge, reply.text)
    };
    let (status, challenge, _) = feed(&project.name);
    assert_eq!((status, &*challenge), (401, r#"Basic realm="onpar""#));
    assert_eq!(feed(&project.name), feed("absent"));
}

#[test]
fn no_sign_in_link_goes_into_a_ci_log() {
    let other = Project::new();
    let name = format!("{}-in-ci", other.name);
    let arguments = ["project", "create", &name, "--baseline", "cuda"];

    let created = run(other.onpar().env("CI", "true").args(arguments));

    assert_eq!(created.err, "");
    assert!(created.ok().contains(&name));
}
