//! Writes that take effect, fail all the same, and are sent again.

use serde_json::{Value, json};

use crate::backup::external_database;
use crate::mock::{Mock, response};
use crate::nights::{ROCM, each};
use crate::queue::server_on;
use crate::support::sql::Sql;
use crate::support::{ADMIN, Project, Reply, onpar, run};

fn send(project: &Project, key: Option<&str>, method: &str, path: &str, body: &str) -> Reply {
    let bearer = format!("Bearer {ADMIN}");
    let headers: Vec<_> = [("authorization", &*bearer)]
        .into_iter()
        .chain(key.map(|key| ("idempotency-key", key)))
        .collect();
    project
        .server
        .send(method, &format!("/api/v1/projects{path}"), &headers, body)
        .unwrap()
}

/// While the table `outage` has a row, a write makes the project unreadable as it commits.
fn prepare_outage(sql: &Sql) {
    sql.rows(
        "CREATE TABLE outage (has_begun boolean);
         CREATE FUNCTION begin_outage() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN UPDATE outage SET has_begun = true; RETURN NULL; END';
         CREATE TRIGGER begin_outage AFTER INSERT ON _recent_writes
             EXECUTE FUNCTION begin_outage();
         CREATE TRIGGER begin_outage AFTER UPDATE ON projects
             EXECUTE FUNCTION begin_outage();
         CREATE FUNCTION is_up() RETURNS boolean LANGUAGE plpgsql STABLE
             AS 'BEGIN
                 IF EXISTS (SELECT FROM outage WHERE has_begun) THEN
                     RAISE cannot_connect_now;
                 END IF;
                 RETURN true;
             END';
         ALTER TABLE catalogs RENAME TO real_catalogs;
         CREATE VIEW catalogs AS SELECT * FROM real_catalogs WHERE is_up()",
    );
}

/// Sends a write that commits and is answered with 503, since the project cannot be read
/// afterwards.
fn fail_after_commit(sql: &Sql, send: impl FnOnce() -> Reply) {
    sql.rows("INSERT INTO outage VALUES (false)");
    assert_eq!(send().header("retry-after"), "2");
    sql.rows("DELETE FROM outage");
}

/// Runs every kind of write twice, with a failure in between.
#[test]
fn a_write_with_a_key_takes_effect_once() {
    let url = external_database("with_key");
    let server = server_on(&url);
    let project = Project::on(&server);
    project.night(1, "...", ".sF");
    project.call("PUT", "/skip-lists/old", "C.b").ok();
    let sql = Sql::at(&url);
    prepare_outage(&sql);
    let twice = |method: &str, path: &str, body: &str, meanwhile: &dyn Fn()| {
        let path = if path.is_empty() {
            String::new()
        } else {
            format!("/{}{path}", project.name)
        };
        let send = || send(&project, Some("one"), method, &path, body);
        fail_after_commit(&sql, send);
        meanwhile();
        send().ok()
    };

    assert_eq!(
        twice("POST", "", r#"{"name": "new", "baseline": "cuda"}"#, &|| ())["name"],
        "new"
    );

    let group = &project.get("/ledger?status=failed")["gaps"]["items"][0]["why"]["group"];
    let note = twice(
        "POST",
        "/notes",
        &json!({ "group": group, "reason": "Rounding" }).to_string(),
        &|| (),
    );
    assert_eq!(note["gaps"], 1);
    assert_eq!(
        each(&project.get("/notes")["items"], "/note"),
        json!([note["note"]])
    );

    let rules = twice("PUT", "/rules?based_on=0", "# mine", &|| {
        drop(project.set_rules("# somebody else's"))
    });
    assert_eq!(
        [&rules["version"], &project.get("/rules")["version"]],
        [1, 2]
    );

    let change = |text: &str| json!({ "description": text }).to_string();
    twice("PATCH", "/", &change("mine"), &|| {
        drop(project.call("PATCH", "", change("later")).ok())
    });
    assert_eq!(project.get("")["description"], "later");

    assert_eq!(
        twice(
            "POST",
            "/releases",
            r#"{"name": "v1", "commit": "c1"}"#,
            &|| ()
        )["name"],
        "v1"
    );
    let other = json!({ "name": "v1", "commit": "c1", "platforms": [ROCM] }).to_string();
    send(
        &project,
        Some("one"),
        "POST",
        &format!("/{}/releases", project.name),
        &other,
    )
    .refused(409);

    assert_eq!(
        twice("DELETE", "/skip-lists/old", "", &|| ())["entry_count"],
        1
    );

    // The second revocation must not take a token that has been given the name meanwhile.
    project.token_for("old", "upload");
    let made = twice(
        "POST",
        "/tokens",
        r#"{"name": "ci", "scope": "read"}"#,
        &|| (),
    );
    let make_namesake = || drop(project.token_for("old", "read"));
    twice("DELETE", "/tokens/old", "", &make_namesake);
    let tokens = project.get("/tokens");
    assert_eq!(tokens["total"], 3);
    assert_eq!(tokens["items"][2]["revoked_at"], Value::Null);
    let secret = made["token"].as_str().unwrap();
    server
        .call(
            "GET",
            &format!("/api/v1/projects/{}", project.name),
            Some(secret),
            [],
        )
        .ok();
    assert!(
        !sql.rows("SELECT t::text FROM _recent_writes t")
            .concat()
            .contains(&secret[10..])
    );
}

#[test]
fn a_write_without_a_key_takes_effect_again_after_a_lost_answer() {
    let url = external_database("without_key");
    let server = server_on(&url);
    let project = Project::on(&server);
    let sql = Sql::at(&url);
    prepare_outage(&sql);
    let path = format!("/{}", project.name);
    let make_private = || send(&project, None, "PATCH", &path, r#"{"private": true}"#);

    fail_after_commit(&sql, make_private);
    project.call("PATCH", "", r#"{"private": false}"#).ok();
    make_private().ok();

    assert_eq!(project.get("")["private"], true);
}

#[test]
fn an_answered_write_is_a_repeat_only_under_its_key() {
    let project = Project::new();
    let path = format!("/{}/tokens", project.name);
    let id = |key| {
        send(
            &project,
            key,
            "POST",
            &path,
            r#"{"name": "ci", "scope": "read"}"#,
        )
        .ok()["token_id"]
            .clone()
    };
    let ids: [Value; 5] = [None, None, Some("a"), Some("b"), Some("a")].map(id);
    assert_eq!(ids[2], ids[4]);
    assert_eq!(project.get("/tokens")["total"], 4);
}

#[test]
fn equal_requests_at_once_each_get_a_working_token() {
    let project = Project::new();
    let tokens = std::thread::scope(|scope| {
        [(); 6]
            .map(|()| scope.spawn(|| project.token_for("ci", "read")))
            .map(|thread| thread.join().unwrap())
    });
    for token in tokens {
        project
            .server
            .call(
                "GET",
                &format!("/api/v1/projects/{}", project.name),
                Some(&token),
                [],
            )
            .ok();
    }
}

#[test]
fn the_client_retries_a_write_under_one_key() {
    let down = Mock::start(|_, _| response(502, ""));
    for _ in 0..2 {
        let line = format!(
            "release create v1 --commit c1 --retries 1 --project p --url {}",
            down.url
        );
        assert_eq!(run(onpar().args(line.split(' '))).code, 3);
    }
    let key = |head: &String| {
        head.lines()
            .find_map(|line| line.strip_prefix("idempotency-key: "))
            .unwrap()
            .to_owned()
    };
    let keys: Vec<_> = down.requests().iter().map(key).collect();
    assert!(
        matches!(&keys[..], [a, b, c, d] if a == b && c == d && a != c),
        "{keys:?}"
    );
}
