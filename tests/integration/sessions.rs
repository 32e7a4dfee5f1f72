//! A browser's session, and when it ends.

use serde_json::json;
use time::Duration;

use crate::events::noon;
use crate::nights::says;
use crate::support::sql::Sql;
use crate::support::{ADMIN, Project, Reply, Server};

/// A project's pages, as a browser sees them.
pub struct Browser<'a> {
    project: &'a Project<'a>,
    cookie: String,
}

impl<'a> Browser<'a> {
    pub fn anonymous(project: &'a Project<'a>) -> Self {
        Self {
            project,
            cookie: String::new(),
        }
    }

    pub fn signed_in(project: &'a Project<'a>, token: &str) -> Self {
        let reply = Self::anonymous(project).post("/sign-in", &format!("token={token}"));
        Self {
            project,
            cookie: reply.header("set-cookie").split(';').next().unwrap().into(),
        }
    }

    fn send(&self, method: &str, path: &str, body: &str) -> Reply {
        let home = format!("/p/{}", self.project.name);
        let path = if path.starts_with(&home) {
            path.into()
        } else {
            home + path
        };
        self.project
            .server
            .send(method, &path, &[("cookie", &self.cookie)], body)
            .unwrap()
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "")
    }

    pub fn post(&self, path: &str, form: &str) -> Reply {
        self.send("POST", path, form)
    }
}

#[test]
fn a_copy_of_the_cookie_holds_no_token_and_ends_with_its_session() {
    let server = Server::start_at(noon(1));
    let project = Project::on(&server);
    project
        .call("PATCH", "", json!({ "private": true }).to_string())
        .ok();
    let token = project.token_for("reader", "read");
    let [leaving, staying, admin] =
        [&token, &token, ADMIN].map(|token| Browser::signed_in(&project, token));
    let stored = Sql::of(&server.folder)
        .rows("SELECT _sessions::text FROM _sessions")
        .concat();
    let secret = leaving.cookie.split_once('=').unwrap().1;
    assert!(
        !secret.contains(&token)
            && !secret.contains(&hex::encode(&token))
            && !stored.contains(secret)
    );
    assert_eq!(
        (
            leaving.get("").status,
            leaving.get("").header("cache-control")
        ),
        (200, "no-store")
    );

    assert_eq!(leaving.post("/sign-out", "").header("location"), "/");
    assert_eq!(
        [&leaving, &staying, &admin].map(|browser| browser.get("").status),
        [404, 200, 200]
    );
    project.call("DELETE", "/tokens/reader", []).ok();
    assert_eq!(
        [&staying, &admin].map(|browser| browser.get("").status),
        [404, 200]
    );
    server.set_time(noon(1) + Duration::days(31));
    assert_eq!(admin.get("").status, 404);
}

#[test]
fn a_sign_in_leads_back_only_into_its_project() {
    let project = Project::new();
    let home = format!("/p/{}", project.name);
    let back = |next: &str| {
        Browser::anonymous(&project)
            .post(&format!("/sign-in?next={next}"), &format!("token={ADMIN}"))
            .header("location")
            .to_owned()
    };
    assert_eq!(
        back(&format!("{home}/ledger?q=a")),
        format!("{home}/ledger?q=a")
    );
    for next in [
        "https://example.com".into(),
        format!("{home}x"),
        format!("{home}/../other"),
        format!("{home}/%252e%252e/"),
    ] {
        assert_eq!(back(&next), home, "{next}");
    }
}

#[test]
fn only_an_admin_sees_who_has_a_role() {
    let project = Project::new();
    let roles = json!({ "roles": [
        { "who": "lead@example.com", "scope": "admin" },
        { "who": "group:GPU team", "scope": "edit" },
    ] });
    project.call("PUT", "/roles", roles.to_string()).ok();
    assert_eq!(project.get("/roles"), roles);
    assert!(!project.get("").to_string().contains("lead@"));
    let editor = project.token_for("editor", "edit");
    project
        .server
        .call(
            "GET",
            &format!("/api/v1/projects/{}/roles", project.name),
            Some(&editor),
            [],
        )
        .refused(403);
    assert!(
        !Browser::signed_in(&project, &editor)
            .get("/settings")
            .text
            .contains("lead@")
    );
    let unclear = json!({ "roles": [{ "who": "example.com", "scope": "read" }] });
    says(
        project
            .call("PUT", "/roles", unclear.to_string())
            .refused(400),
        &["no email address, @domain or group:name"],
    );
}
