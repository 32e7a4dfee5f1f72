//! What keeps a large project quick and small: packed messages, stored ages, and answers that do
//! not wait for history.

use serde_json::{Value, json};
use time::Duration;
use time::format_description::well_known::Rfc3339;
use time::macros::datetime;

use crate::backup::external_database;
use crate::nights::{CUDA, ROCM, each, lettered, passing, says};
use crate::queue::{excluding, hold_back, let_through, server_on};
use crate::support::sql::Sql;
use crate::support::{Project, junit};

/// More than get a row each, and more than one pack holds.
const TESTS: u32 = 1500;
/// Too many to be scored within a request.
const NIGHTS: u32 = 70;

fn message(day: u32, test: u32) -> String {
    format!(
        "RuntimeError: gave 0.{} at 0x7f{day:05x}{test:05x}: «{test}» <elements> differ",
        day * 7919 + test * 104_729
    )
}

fn failing(day: u32) -> Vec<u8> {
    junit((0..TESTS).map(|test| {
        (
            format!("test_{test}"),
            format!("fail: {}", message(day, test)),
        )
    }))
}

fn broken_night(project: &Project, day: u32) -> Value {
    project.upload(CUDA, day, "", passing(0..TESTS));
    project.upload(ROCM, day, "", failing(day))
}

#[track_caller]
fn assert_messages(csv: &str, day: u32) {
    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
    assert_eq!(rows.len(), TESTS as usize);
    for row in rows {
        let test = row
            .iter()
            .find_map(|field| field.strip_prefix("test_")?.parse().ok())
            .unwrap();
        assert!(
            row.iter().any(|field| field == message(day, test)),
            "{row:?}"
        );
    }
}

fn packed_messages(sql: &Sql) -> u32 {
    sql.number("SELECT coalesce(sum(messages), 0) FROM message_packs") as u32
}

#[test]
fn messages_that_differ_in_their_numbers_are_packed_and_read_back_exactly() {
    let url = external_database("packs");
    let (sql, server) = (Sql::at(&url), server_on(&url));
    let project = Project::on(&server);
    broken_night(&project, 1);
    assert_eq!(broken_night(&project, 1)["duplicate"], true);
    assert_eq!(
        (
            packed_messages(&sql),
            sql.number("SELECT count(*) FROM messages")
        ),
        (TESTS, 0)
    );
    let bytes = sql.number("SELECT sum(length(texts) + length(patterns)) FROM message_packs");
    assert!(bytes < 15 * u64::from(TESTS), "{bytes}");

    assert_messages(&project.call("GET", "/ledger.csv", []).text, 1);
    let reasons = project.get("/ledger")["reasons"].clone();
    assert_eq!(each(&reasons["items"], "/gaps"), json!([TESTS]));

    sql.rows("UPDATE message_packs SET pattern_version = 0");
    let other = Project {
        server: &server_on(&url),
        name: project.name,
    };
    assert_eq!(
        other.get("/ledger")["reasons"],
        reasons,
        "patterns of another version are found again"
    );
}

#[test]
fn pruning_deletes_only_the_messages_that_nothing_refers_to() {
    let url = external_database("unused_messages");
    let (sql, server) = (Sql::at(&url), server_on(&url));
    let project = Project::on(&server);
    // Tests that fail on both sides are no gaps, so a pruned run has no use for their messages.
    for day in [1, 2] {
        project.upload(
            CUDA,
            day,
            "",
            junit([
                ("a", "pass"),
                ("b", "fail: only on old nights"),
                ("c", "pass"),
            ]),
        );
        project.upload(
            ROCM,
            day,
            "",
            junit([("a", "pass"), ("b", "pass"), ("c", "fail: an old gap")]),
        );
        project.upload(ROCM, day, "", failing(day));
    }
    project
        .call(
            "POST",
            "/releases",
            json!({ "name": "1.0", "commit": "c2" }).to_string(),
        )
        .ok();
    broken_night(&project, 3);
    broken_night(&project, 4);
    let prune = || {
        project
            .call("POST", "/prune", json!({ "older_than": 1 }).to_string())
            .ok()["messages"]
            .clone()
    };

    assert_eq!(packed_messages(&sql), 4 * TESTS);
    assert_eq!(prune(), TESTS, "those of the first night");
    assert_eq!(packed_messages(&sql), 3 * TESTS);
    assert_eq!(prune(), 0);
    let project = Project {
        server: &server_on(&url),
        name: project.name,
    };
    assert_messages(&project.call("GET", "/ledger.csv", []).text, 4);
    says(
        project.get("/releases/1.0/gaps?platform=rocm/mi350"),
        &["an old gap"],
    );
}

#[test]
fn pruning_deletes_a_message_row_and_a_later_upload_brings_it_back() {
    let url = external_database("unused_rows");
    let (sql, server) = (Sql::at(&url), server_on(&url));
    let project = Project::on(&server);
    project.night(1, "..x", "..E");
    project.night(2, "...", ".s.");
    project.night(3, "...", "...");
    says(
        project.command("prune --older-than 1").ok(),
        &["2 messages"],
    );
    assert_eq!(sql.rows("SELECT text FROM messages"), ["not ported"]);
    project.night(4, "...", "..E");
    assert_eq!(
        each(&project.get("/ledger")["gaps"]["items"], "/message"),
        json!(["no fixture"])
    );
}

fn upload_long_night(project: &Project, night: u32, build: &str, target: &str) -> Value {
    let time = (datetime!(2026-01-01 06:00 UTC) + Duration::days(night.into()))
        .format(&Rfc3339)
        .unwrap();
    let upload = |platform, verdicts| {
        let path = format!("/uploads?platform={platform}&commit=c{night}&time={time}{build}");
        project.call("POST", &path, lettered(verdicts)).ok()
    };
    upload(CUDA, "....");
    upload(ROCM, target)
}

/// `b` has been a gap since night 10, but for night 40. `c` has been one since night 10.
fn long_history(project: &Project) -> Vec<Value> {
    let verdicts = |night| match night {
        ..10 => "...s",
        40 => "..ss",
        _ => ".sss",
    };
    let receipts = (0..NIGHTS)
        .map(|night| upload_long_night(project, night, "", verdicts(night)))
        .collect();
    project.server.settle();
    receipts
}

fn since(project: &Project) -> Value {
    each(
        &project.get("/ledger?sort=name")["gaps"]["items"],
        "/since/commit",
    )
}

#[test]
fn the_gate_badges_and_pages_do_not_wait_for_history() {
    let url = external_database("not_waiting");
    let (sql, server) = (Sql::at(&url), server_on(&url));
    let project = Project::on(&server);
    let receipts = long_history(&project);
    let page = |path: &str| {
        let reply = server.call("GET", &format!("/p/{}{path}", project.name), None, []);
        assert_eq!(reply.status, 200, "{}", reply.text);
        reply.text
    };
    hold_back(
        &sql,
        &format!("NEW.target_run < {}", receipts[NIGHTS as usize - 2]["run"]),
    );
    project.set_rules(&excluding("d"));

    let gate = project.get(&format!("/gate?platform={ROCM}&commit=c{}", NIGHTS - 1));
    assert_eq!(gate["passed"], true, "{gate}");
    says(page(&format!("/badge.svg?platform={ROCM}")), &["33.3"]);
    for path in ["", "/ledger", &format!("/compare?platform={ROCM}")] {
        says(page(path), &["Still working through older runs"]);
    }

    let_through(&sql);
    server.settle();
    for path in ["", "/ledger", &format!("/compare?platform={ROCM}")] {
        assert!(!page(path).contains("Still working"), "{path}");
    }
    assert_eq!(project.get("/ledger")["pending"], false);
    assert_eq!(since(&project), json!(["c41", "c10"]));
}

#[test]
fn stored_ages_change_no_answer() {
    let url = external_database("checkpoints");
    let (sql, server) = (Sql::at(&url), server_on(&url));
    let project = Project::on(&server);
    let receipts = long_history(&project);
    let on_a_new_server = || {
        since(&Project {
            server: &server_on(&url),
            name: project.name.clone(),
        })
    };
    let checkpoints = || sql.number("SELECT count(*) FROM gap_ages");
    assert_eq!(
        checkpoints(),
        3,
        "after 32 runs, after 64, and after the last"
    );
    assert_eq!(on_a_new_server(), json!(["c41", "c10", "c0"]));

    upload_long_night(&project, NIGHTS, "", ".sss");
    server.settle();
    assert_eq!(checkpoints(), 3, "the last one moves on");

    let void = json!({ "reason": "A broken machine" }).to_string();
    project
        .call(
            "PUT",
            &format!("/uploads/{}/void", receipts[40]["upload"]),
            void,
        )
        .ok();
    assert_eq!(on_a_new_server(), json!(["c10", "c10", "c0"]));
    server.settle();
    sql.rows("DELETE FROM gap_ages");
    assert_eq!(on_a_new_server(), json!(["c10", "c10", "c0"]));
}
