//! Backups, and databases of other versions.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::nights::each;
use crate::support::sql::{Sql, database_url};
use crate::support::{Project, Ran, Server, fixture, junit, onpar, run, scratch};

/// scripts/make-backup-fixture writes one for each version of the schema.
pub fn stored_backup(version: usize) -> PathBuf {
    fixture(&format!("stored/schema-{version}.backup"))
}

fn newest_schema() -> usize {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("migrations")
        .read_dir()
        .unwrap()
        .count()
}

/// An empty database that onpar does not manage.
pub fn external_database(name: &str) -> String {
    let folder = &Server::shared().folder;
    Sql::of(folder).rows(&format!("CREATE DATABASE {name} TEMPLATE template0"));
    database_url(folder, name)
}

pub fn restore(file: &Path, url: &str) -> Ran {
    run(onpar()
        .arg("restore")
        .arg(file)
        .args(["--database-url", url]))
}

/// Each table's name and rows.
fn contents(sql: &Sql) -> Vec<(String, Vec<String>)> {
    let tables =
        sql.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename !~ '^_' ORDER BY 1");
    tables
        .into_iter()
        .map(|table| {
            (
                table.clone(),
                sql.rows(&format!("SELECT t::text FROM {table} t ORDER BY 1")),
            )
        })
        .collect()
}

#[track_caller]
fn assert_refused(ran: &Ran, because: &str) {
    assert!(
        ran.code == 2 && ran.err.contains(because),
        "{}: {}",
        ran.code,
        ran.err
    );
}

/// Later answers may have more keys, and may word their advice differently.
#[track_caller]
pub fn assert_holds(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => {
            let kept = then.iter().filter(|(key, _)| {
                !["warnings", "incomplete_because", "lacks"].contains(&key.as_str())
            });
            kept.for_each(|(key, then)| assert_holds(&now[key], then, &format!("{place} {key}")));
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter()
                .zip(then)
                .for_each(|(now, then)| assert_holds(now, then, place));
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

#[test]
fn the_backup_of_every_schema_is_restored_read_and_written_to() {
    for version in 1..=newest_schema() {
        let url = external_database(&format!("schema_{version}"));
        restore(&stored_backup(version), &url).ok();
        let project = Project {
            server: &Server::start(&["--database-url", &url]),
            name: "kept".into(),
        };
        let parities = || {
            let trend = project.get("/trend?platform=rocm/mi350");
            trend["points"]
                .as_array()
                .unwrap()
                .iter()
                .map(|point| point["parity"].as_f64().unwrap())
                .collect::<Vec<_>>()
        };
        let beside =
            |ending| fs::read_to_string(stored_backup(version).with_extension(ending)).unwrap();
        for line in beside("answers.jsonl").lines() {
            let (question, answer): (String, Value) = serde_json::from_str(line).unwrap();
            assert_holds(&project.get(&question), &answer, &question);
            if question.starts_with("/releases") {
                assert_eq!(
                    project.get(&question),
                    answer,
                    "a release may not even gain a key: {question}"
                );
            }
        }
        assert_eq!(parities(), [25.0, 50.0, 75.0]);
        if version == 1 {
            let notes = project.call("GET", "/releases/1.1/notes.md", []).text;
            assert!(
                !notes.contains("Fixed on") && !notes.contains("ike for like"),
                "its notes changed: {notes}"
            );
            let functions = project.get("/releases/1.1/support?platform=rocm/mi350&sort=name");
            assert_eq!(
                each(&functions["items"], "/gaps"),
                json!([0, 0, 0, 1]),
                "an old release has a matrix too"
            );
        }
        assert_eq!(
            Sql::at(&url)
                .number("SELECT count(*) FROM onpar_results WHERE platform = 'rocm/mi350'"),
            15
        );

        // A stored token still opens the project, and a void upload is still known when it comes again.
        let path = "/api/v1/projects/kept/uploads?platform=rocm/mi350&commit=c3&time=2026-01-03T06:00:00Z&label=driver=7";
        let again = project
            .server
            .call(
                "POST",
                path,
                Some(beside("token").trim()),
                beside("void.xml"),
            )
            .ok();
        assert_eq!(again["duplicate"], true);

        // New rules make it decode the stored blocks, and new rows need the sequences to go on.
        project.call("PUT", "/rules", "").ok();
        project.upload(
            "rocm/mi350",
            4,
            "",
            junit((1..=6).map(|number| (format!("test_{number}"), "pass"))),
        );
        assert_eq!(parities(), [20.0, 40.0, 60.0, 100.0]);
    }
}

#[test]
fn notes_of_the_first_schema_keep_their_reach() {
    let url = external_database("first_notes");
    restore(&stored_backup(1), &url).ok();
    let project = Project {
        server: &Server::start(&["--database-url", &url]),
        name: "kept".into(),
    };
    let verdicts = [
        ("test_1", "pass"),
        ("test_2", "pass"),
        ("test_3", "xfail: may be 7 off"),
        ("test_4", "skip"),
    ];
    project.upload("rocm/mi400", 3, "", junit(verdicts));
    let ledger = project.get("/ledger?platform=rocm/mi400&sort=name&explained=true");
    assert_eq!(
        each(&ledger["gaps"]["items"], "/why/reason"),
        json!(["Rounding", "Waits for a driver"])
    );
}

#[test]
fn a_backup_carries_every_row_from_the_private_postgres_to_an_external_one() {
    let folder = scratch();
    let data = folder.path().join("data");
    let live = folder.path().join("live");
    let cold = folder.path().join("cold");
    run(onpar()
        .arg("restore")
        .arg(stored_backup(newest_schema()))
        .arg("--data-dir")
        .arg(&data))
    .ok();
    let back_up =
        |file: &Path| run(onpar().arg("backup").arg(file).arg("--data-dir").arg(&data)).ok();
    let server = Server::start_in(folder.path(), &[]);
    let project = Project {
        server: &server,
        name: "kept".into(),
    };
    // Past the size of one block of results, and of one batch of a restore.
    project.upload(
        "rocm/mi350",
        4,
        "",
        junit((0..9000).map(|number| (format!("test_{number:0150}"), "pass"))),
    );
    project.get("/trend?platform=rocm/mi350");
    let original = contents(&Sql::of(folder.path()));
    assert_eq!(
        original.iter().find(|(_, rows)| rows.is_empty()),
        None,
        "the stored backup must fill every table"
    );
    back_up(&live);
    drop(server);
    back_up(&cold);

    for (file, name) in [(live, "from_live"), (cold, "from_cold")] {
        let url = external_database(name);
        restore(&file, &url).ok();
        assert!(contents(&Sql::at(&url)) == original, "{name} differs");
    }
}

#[test]
fn a_restore_refuses_a_damaged_file_and_a_database_in_use() {
    let url = external_database("refusing");
    let folder = scratch();
    let whole = stored_backup(newest_schema());
    let bytes = fs::read(&whole).unwrap();
    let text = String::from_utf8(zstd::decode_all(bytes.as_slice()).unwrap()).unwrap();
    let packed = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    let wrong_checksum = [&bytes[..bytes.len() - 4], &[0; 4]].concat();
    let damaged = [
        (Vec::new(), "not a whole onpar backup"),
        (b"SELECT 1;\n".to_vec(), "not a whole onpar backup"),
        (
            bytes[..bytes.len() / 2].to_vec(),
            "not a whole onpar backup",
        ),
        (wrong_checksum, "not a whole onpar backup"),
        (
            packed(&text[..text.find("\nblocks\n").unwrap() + 20]),
            "breaks off",
        ),
        (
            packed(text.trim_end_matches("end of backup\n")),
            "breaks off",
        ),
        (packed("onpar backup, schema 9999\n"), "newer onpar"),
    ];
    for (content, because) in damaged {
        fs::write(folder.path().join("damaged"), content).unwrap();
        assert_refused(&restore(&folder.path().join("damaged"), &url), because);
    }
    restore(&whole, &url).ok();
    let before = contents(&Sql::at(&url));
    assert_refused(&restore(&whole, &url), "already holds projects");
    assert_eq!(contents(&Sql::at(&url)), before);
}

#[test]
fn a_database_that_cannot_hold_every_name_is_refused() {
    let folder = &Server::shared().folder;
    Sql::of(folder).rows("CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'");
    assert_refused(
        &restore(&stored_backup(1), &database_url(folder, "latin")),
        "ENCODING 'UTF8'",
    );
}

#[test]
fn a_database_of_a_newer_onpar_is_refused() {
    let url = external_database("newer");
    let folder = scratch();
    restore(&stored_backup(1), &url).ok();
    Sql::at(&url).rows("INSERT INTO _sqlx_migrations VALUES (9999, 'later', now(), true, '', 0)");
    assert_refused(
        &run(onpar().args(["serve", "--listen", "127.0.0.1:0", "--database-url", &url])),
        "newer onpar",
    );
    assert_refused(
        &run(onpar()
            .arg("backup")
            .arg(folder.path().join("b"))
            .args(["--database-url", &url])),
        "newer onpar",
    );
    assert_eq!(
        folder.path().read_dir().unwrap().count(),
        0,
        "a failed backup left a file"
    );
}
