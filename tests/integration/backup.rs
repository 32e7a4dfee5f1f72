//! Backups, and databases of other versions.

use std::collections::BTreeMap;
use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::nights::each;
use crate::queue::server_on;
use crate::support::sql::{Sql, database_url};
use crate::support::{Project, Ran, Server, fixture, junit, onpar, run, scratch};

/// The versions of the schema that have been released. Each must have a stored backup.
const RELEASED_SCHEMAS: RangeInclusive<usize> = 1..=2;

/// Returns the path of the backup that `scripts/make-backup-fixture` wrote for a released schema.
pub fn stored_backup(version: usize) -> PathBuf {
    fixture(&format!("stored/schema-{version}.backup"))
}

fn newest_stored_backup() -> PathBuf {
    stored_backup(*RELEASED_SCHEMAS.end())
}

/// Returns the text of a file that was stored beside a backup.
fn stored_file(version: usize, extension: &str) -> String {
    fs::read_to_string(stored_backup(version).with_extension(extension)).unwrap()
}

/// Returns the API paths that were requested when a backup was stored, each with its answer.
pub fn stored_answers(version: usize) -> Vec<(String, Value)> {
    stored_file(version, "answers.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Returns the project that every stored backup holds.
pub fn stored_project(server: &Server) -> Project<'_> {
    Project {
        server,
        name: "kept".into(),
    }
}

/// Creates an empty database that onpar does not manage, and returns its URL.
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

fn restore_into_folder(file: &Path, data_dir: &Path) -> Ran {
    run(onpar()
        .arg("restore")
        .arg(file)
        .arg("--data-dir")
        .arg(data_dir))
}

/// Returns the rows of each table that a backup must hold.
fn contents(sql: &Sql) -> BTreeMap<String, Vec<String>> {
    let tables = sql.rows(
        "SELECT tablename
         FROM pg_tables
         WHERE schemaname = 'public' AND tablename !~ '^_'",
    );
    let mut contents = BTreeMap::new();
    for table in tables {
        let rows = sql.rows(&format!("SELECT t::text FROM {table} t ORDER BY 1"));
        contents.insert(table, rows);
    }
    contents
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

/// Asserts that an answer has all that a stored one had. It may have more keys.
#[track_caller]
pub fn assert_holds(answer: &Value, stored: &Value, place: &str) {
    const MAY_BE_REWORDED: [&str; 3] = ["warnings", "incomplete_because", "lacks"];

    match (answer, stored) {
        (Value::Object(_), Value::Object(stored_fields)) => {
            for (key, stored_value) in stored_fields {
                if !MAY_BE_REWORDED.contains(&key.as_str()) {
                    assert_holds(&answer[key], stored_value, &format!("{place} {key}"));
                }
            }
        }
        (Value::Array(items), Value::Array(stored_items)) if items.len() == stored_items.len() => {
            for (item, stored_item) in items.iter().zip(stored_items) {
                assert_holds(item, stored_item, place);
            }
        }
        _ => assert_eq!(answer, stored, "{place}"),
    }
}

#[track_caller]
fn assert_gives_stored_answers(project: &Project<'_>, version: usize) {
    for (path, stored) in stored_answers(version) {
        let answer = project.get(&path);
        assert_holds(&answer, &stored, &path);
        if path.starts_with("/releases") {
            assert_eq!(answer, stored, "a release may not even gain a key: {path}");
        }
    }
}

fn parities(project: &Project<'_>) -> Value {
    let trend = project.get("/trend?platform=rocm/mi350");
    each(&trend["points"], "/parity")
}

#[test]
fn every_migration_but_the_unreleased_one_has_a_stored_backup() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("migrations");
    let migrations = folder.read_dir().unwrap().count();
    assert!(migrations <= RELEASED_SCHEMAS.end() + 1);
    assert!(
        !stored_backup(RELEASED_SCHEMAS.end() + 1).exists(),
        "add the new backup's schema to RELEASED_SCHEMAS"
    );
}

#[test]
fn the_backup_of_every_released_schema_is_restored_read_and_written_to() {
    for version in RELEASED_SCHEMAS {
        let url = external_database(&format!("schema_{version}"));
        restore(&stored_backup(version), &url).ok();
        let server = server_on(&url);
        let project = stored_project(&server);

        assert_gives_stored_answers(&project, version);
        assert_eq!(parities(&project), json!([25.0, 50.0, 75.0]));
        let in_view = "SELECT count(*) FROM onpar_results WHERE platform = 'rocm/mi350'";
        assert_eq!(Sql::at(&url).number(in_view), 15);

        // A stored token still opens the project, and a void upload is still known as a repeat.
        let path = "/api/v1/projects/kept/uploads\
                    ?platform=rocm/mi350&commit=c3&time=2026-01-03T06:00:00Z&label=driver=7";
        let token = stored_file(version, "token");
        let void_upload = stored_file(version, "void.xml");
        let reply = server.call("POST", path, Some(token.trim()), void_upload);
        assert_eq!(reply.ok()["duplicate"], true);

        // New rules make it decode the stored blocks, and new rows need the id sequences to go on.
        project.call("PUT", "/rules", "").ok();
        let passes = (1..=6).map(|number| (format!("test_{number}"), "pass"));
        project.upload("rocm/mi350", 4, "", junit(passes));
        assert_eq!(parities(&project), json!([20.0, 40.0, 60.0, 100.0]));
    }
}

#[test]
fn an_older_backup_is_restored_into_a_folder_that_has_been_started() {
    for version in RELEASED_SCHEMAS {
        let folder = scratch();
        drop(Server::start_in(folder.path(), &[]));
        restore_into_folder(&stored_backup(version), &folder.path().join("data")).ok();

        let server = Server::start_in(folder.path(), &[]);
        assert_gives_stored_answers(&stored_project(&server), version);
    }
}

#[test]
fn a_failed_restore_leaves_a_started_database_as_it_was() {
    let url = external_database("started");
    drop(server_on(&url));
    let sql = Sql::at(&url);
    let before = contents(&sql);

    let folder = scratch();
    let cut_off = folder.path().join("cut");
    let heading = zstd::encode_all("onpar backup, schema 1\n".as_bytes(), 1).unwrap();
    fs::write(&cut_off, heading).unwrap();
    assert_refused(&restore(&cut_off, &url), "breaks off");
    assert_eq!(contents(&sql), before);
}

#[test]
fn a_release_of_the_first_schema_keeps_its_notes_and_has_a_matrix() {
    let url = external_database("first_release");
    restore(&stored_backup(1), &url).ok();
    let server = server_on(&url);
    let project = stored_project(&server);

    let notes = project.call("GET", "/releases/1.1/notes.md", []).text;
    assert!(
        !notes.contains("Fixed on") && !notes.contains("ike for like"),
        "its notes changed: {notes}"
    );
    let functions = project.get("/releases/1.1/support?platform=rocm/mi350&sort=name");
    assert_eq!(each(&functions["items"], "/gaps"), json!([0, 0, 0, 1]));
}

#[test]
fn notes_of_the_first_schema_keep_their_reach() {
    let url = external_database("first_notes");
    restore(&stored_backup(1), &url).ok();
    let server = server_on(&url);
    let project = stored_project(&server);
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
    restore_into_folder(&newest_stored_backup(), &data).ok();
    let back_up =
        |file: &Path| run(onpar().arg("backup").arg(file).arg("--data-dir").arg(&data)).ok();
    let server = Server::start_in(folder.path(), &[]);
    let project = stored_project(&server);

    // This is more than one block of results, and more than one batch of a restore.
    project.upload(
        "rocm/mi350",
        4,
        "",
        junit((0..9000).map(|number| (format!("test_{number:0150}"), "pass"))),
    );
    project.get("/trend?platform=rocm/mi350");
    let original = contents(&Sql::of(folder.path()));
    for (table, rows) in &original {
        // Upgrades are done before a server answers, so none can be pending.
        let should_be_empty = table == "pending_upgrades";
        assert_eq!(rows.is_empty(), should_be_empty, "{table}");
    }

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
    let whole = newest_stored_backup();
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
