//! Upgrades of the databases of earlier releases.

use std::fs::File;
use std::process::{Child, Stdio};
use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use sqlx::migrate::Migrator;
use sqlx::{Connection, PgConnection};

use crate::backup::{
    assert_holds, external_database, restore, stored_answers, stored_backup, stored_project,
};
use crate::nights::each;
use crate::queue::{server_on, wait_until};
use crate::support::sql::Sql;
use crate::support::{fixture, junit, onpar, run, scratch};

const TREND: &str = "/trend?platform=rocm/mi350";

/// Creates a database with a stored backup's schema and rows, and returns its URL.
///
/// `onpar restore` is of no use here, since it would upgrade the database.
fn database_of_schema(name: &str, version: usize) -> String {
    let url = external_database(name);
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let migrations = Migrator::new(fixture("../../migrations")).await.unwrap();
        let mut db = PgConnection::connect(&url).await.unwrap();
        migrations.run_to(version as i64, &mut db).await.unwrap();
    });

    let backup = zstd::decode_all(File::open(stored_backup(version)).unwrap()).unwrap();
    let backup = String::from_utf8(backup).unwrap();
    let (_heading, tables) = backup.split_once('\n').unwrap();
    let sql = Sql::at(&url);
    for table in tables
        .trim_end_matches("end of backup\n")
        .split_terminator("\\.\n")
    {
        let (name, rows) = table.split_once('\n').unwrap();
        sql.copy_into(name, rows.as_bytes());
    }
    url
}

/// Backs up an old database, restores that into a new one, and returns the new one's URL.
fn upgrade_by_restoring(old_url: &str, name: &str) -> String {
    let folder = scratch();
    let file = folder.path().join("backup");
    run(onpar()
        .arg("backup")
        .arg(&file)
        .args(["--database-url", old_url]))
    .ok();
    let url = external_database(name);
    restore(&file, &url).ok();
    url
}

#[test]
fn a_history_continues_across_the_first_releases_spellings() {
    let old_url = database_of_schema("old_spellings", 1);
    Sql::at(&old_url).rows(
        "UPDATE test_names
         SET names[1] = 'test_1@gpu0', names[2] = 'test_2 (p.test_m)'
         WHERE first_id = 0;
         INSERT INTO test_groups
         SELECT 1, max(id) + 1, 'default', 'ctest', '' FROM test_groups;
         INSERT INTO test_names
         SELECT 1, tests, ARRAY[(SELECT max(id) FROM test_groups)], '{\"scan (run 1/2)\"}'
         FROM catalogs WHERE project_id = 1;
         UPDATE catalogs SET tests = tests + 1 WHERE project_id = 1",
    );
    let server = server_on(&upgrade_by_restoring(&old_url, "new_spellings"));
    let project = stored_project(&server);

    // The baseline has only the old names, so these pass on both sides only if they are joined.
    let passes = (1..=5).map(|number| (format!("test_{number}"), "pass"));
    project.upload("rocm/mi350", 4, "&label=driver=7", junit(passes));
    let parities = each(&project.get(TREND)["points"], "/parity");
    assert_eq!(parities, json!([25.0, 50.0, 75.0, 100.0]));
    assert_eq!(project.get("/test?suite=ctest&name=scan")["name"], "scan");

    // A name that arrives after the upgrade is taken as it is.
    let verdicts = [
        ("test_9 (unit_test)", "pass"),
        ("test_9 (gpu_test)", "pass"),
    ];
    project.upload("cuda/h100", 5, "", junit(verdicts));
    project.upload("rocm/mi400", 5, "", junit(verdicts));
    let compared = project.get("/compare?platform=rocm/mi400&commit=c5");
    assert_eq!(compared["total"]["passed_on_both"], 2);
}

#[test]
fn a_project_of_the_second_release_has_no_spellings_of_the_first() {
    let url = database_of_schema("second_spellings", 2);
    drop(server_on(&url));
    let old_names = "SELECT sum(first_release_tests) FROM catalogs";
    assert_eq!(Sql::at(&url).number(old_names), 0);
}

#[test]
fn a_history_continues_across_the_second_releases_json_lines_names() {
    let url = database_of_schema("second_json_lines", 2);
    Sql::at(&url).rows(
        "INSERT INTO test_groups
         SELECT 1, max(id) + 1, 'default', 'own', '' FROM test_groups WHERE project_id = 1;
         INSERT INTO test_names
         SELECT 1, tests, array_fill(own.id, ARRAY[2]), '{test_a@gpu0,\"test_b (gpu_test)\"}'
         FROM catalogs, test_groups AS own
         WHERE catalogs.project_id = 1 AND own.suite = 'own';
         UPDATE catalogs SET tests = tests + 2 WHERE project_id = 1",
    );
    let server = server_on(&url);
    let project = stored_project(&server);

    let joined = project.get("/test?suite=own&name=test_a");
    assert_eq!(each(&joined["written_as"], "/name"), json!(["test_a@gpu0"]));
    let kept = project.get("/test?suite=own&name=test_b%20(gpu_test)");
    assert_eq!(kept["name"], "test_b (gpu_test)");
}

#[test]
fn a_signal_stops_a_server_that_is_upgrading() {
    let url = database_of_schema("signal_in_upgrade", 1);
    let sql = Sql::at(&url);
    let blocker = Sql::at(&url);
    blocker.rows("BEGIN; LOCK comparisons");

    let mut server = StartingServer::on(&url);
    wait_until(|| sql.number(WAITING_FOR_LOCK) > 0);
    kill_process(Pid::from_child(&server.0), Signal::TERM).unwrap();
    wait_until(|| server.0.try_wait().unwrap().is_some());
    assert!(server.0.wait().unwrap().success());

    drop(blocker);
    drop(server_on(&url));
    assert_eq!(sql.number(PENDING_UPGRADES), 0);
}

/// Makes runs 4 and 5 consist of two shards that disagree: one passes every test that the other
/// fails. Run 5 has the suites' times, which only PyTorch's layout gave a part.
const ADD_DISAGREEING_SHARDS: &str = r#"
    UPDATE parts SET shard = '1/2' WHERE id IN (4, 5);
    INSERT INTO parts
    SELECT id + 100, upload_id, config, job, '2/2', attempt, round, findings, stand_ins
    FROM parts WHERE id IN (4, 5);
    UPDATE parts
    SET findings = findings || '{"suite_millis": {"m": 1}}'
    WHERE upload_id = 5;

    -- Part 1 passes all five tests. The byte 0x44 stands for five failures.
    DELETE FROM blocks WHERE part_id IN (4, 5);
    INSERT INTO blocks
    SELECT part, block, version, CASE WHEN part < 100 THEN statuses ELSE '\x44' END, rest
    FROM blocks, unnest(ARRAY[4, 5, 104, 105]) AS part
    WHERE part_id = 1"#;

#[test]
fn a_restore_merges_old_shards_again() {
    let old_url = database_of_schema("old_shards", 1);
    Sql::at(&old_url).rows(ADD_DISAGREEING_SHARDS);

    // No server is started, since the restore must finish the upgrade by itself.
    let sql = Sql::at(&upgrade_by_restoring(&old_url, "merged_shards"));
    assert_eq!(sql.number("SELECT count(*) FROM pending_upgrades"), 0);
    let statuses = sql.rows(
        "SELECT run, status, count(*)
         FROM onpar_results
         WHERE run IN (4, 5)
         GROUP BY run, status
         ORDER BY run",
    );
    // PyTorch's shard numbers prove no different work, but nothing shows a retry either.
    assert_eq!(statuses, ["4|failed|5", "5|failed|5"]);
    let failed = "SELECT summary #>> '{configs,default,failed}' FROM runs WHERE id = 4";
    assert_eq!(sql.number(failed), 5);
}

#[test]
fn a_damaged_run_does_not_stop_an_upgrade() {
    let url = database_of_schema("damaged_shards", 1);
    let sql = Sql::at(&url);
    sql.rows(ADD_DISAGREEING_SHARDS);
    sql.rows("UPDATE blocks SET rest = '' WHERE part_id = 4");

    drop(server_on(&url));
    assert_eq!(sql.number("SELECT count(*) FROM pending_upgrades"), 0);
    let failed = "SELECT summary #>> '{configs,default,failed}' FROM runs WHERE id = 5";
    assert_eq!(sql.number(failed), 5);
}

#[test]
fn a_note_keeps_all_its_covers() {
    let url = database_of_schema("old_notes", 2);
    let sql = Sql::at(&url);
    sql.rows(
        r#"UPDATE notes
           SET note = note || '{"more": [{"like": null, "tests": [1], "platforms": ["xpu"]}]}'
           WHERE id = 1"#,
    );

    let server = server_on(&url);
    stored_project(&server).get("/notes");
    let covers = sql.rows(
        "SELECT cover -> 'tests', cover -> 'platforms'
         FROM notes, jsonb_array_elements(note -> 'covers') AS cover
         WHERE id = 1",
    );
    assert_eq!(covers, [r#"[3]|["rocm/mi*"]"#, r#"[1]|["xpu"]"#]);
}

const RUNS: u64 = 5000;

/// Copies the first night, under earlier dates, until there are 5,000 runs. Every tenth night's
/// runs get a second attempt with the same results, so that the upgrade merges them again.
const GROW: &str = "
    CREATE TEMP TABLE copies AS
    SELECT 100 + 2 * night + side AS id,
        night,
        1 + 3 * side AS original,
        'old' || night AS commit,
        timestamptz '2025-12-31 06:00Z' - night * interval '1 day' AS time
    FROM generate_series(1, (5000 - (SELECT count(*) FROM runs)::integer) / 2) AS night,
        generate_series(0, 1) AS side;

    INSERT INTO commits
    SELECT DISTINCT 1, commit, time, true FROM copies;

    INSERT INTO runs (id, project_id, platform_id, commit, build, tags, summary)
    SELECT copies.id, 1, platform_id, copies.commit, build,
        tags || jsonb_build_object('time', time, 'uploads', ARRAY[copies.id]), summary
    FROM copies
    JOIN runs ON runs.id = original;

    INSERT INTO run_changes
    SELECT id, 1, 1 FROM copies;

    INSERT INTO uploads
    SELECT copies.id, copies.id, digest, tags || jsonb_build_object('time', time), receipt
    FROM copies
    JOIN uploads ON uploads.id = original;

    INSERT INTO parts
    SELECT 10 * copies.id + number, copies.id, config, job,
        shard, attempt + number - 1, round, findings, stand_ins
    FROM copies
    JOIN parts ON parts.id = original
    CROSS JOIN generate_series(1, CASE WHEN night % 10 = 0 THEN 2 ELSE 1 END) AS number;

    INSERT INTO blocks
    SELECT parts.id, block, version, statuses, rest, details
    FROM copies
    JOIN parts ON upload_id = copies.id
    JOIN blocks ON part_id = original;

    INSERT INTO comparisons
    SELECT id, id - 1, 'of the first scorer', version, scores, breakdown
    FROM copies
    JOIN comparisons ON target_run = original;

    ANALYZE";
const OLD_SCORES: &str = "SELECT count(*) FROM comparisons WHERE key = 'of the first scorer'";
const WAITING_FOR_LOCK: &str = "SELECT count(*)
    FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event = 'relation'";
const PENDING_UPGRADES: &str = "SELECT count(*) FROM pending_upgrades";

fn large_first_release_database(name: &str) -> String {
    let url = database_of_schema(name, 1);
    let sql = Sql::at(&url);
    sql.rows(GROW);
    assert_eq!(sql.number("SELECT count(*) FROM runs"), RUNS);
    url
}

/// Finishes the upgrade, and checks it against the first release's answers.
///
/// Returns the trend and the ledger, which depend on all of history.
fn upgraded_answers(url: &str) -> Value {
    let started = Instant::now();
    let server = server_on(url);
    println!("serving after {:.1?}", started.elapsed());
    let sql = Sql::at(url);
    assert_eq!(sql.number(PENDING_UPGRADES), 0);

    server.settle();
    println!("all scored after {:.1?}", started.elapsed());
    assert_eq!(sql.number(OLD_SCORES), 0);

    let project = stored_project(&server);
    for (path, stored) in stored_answers(1) {
        let shows_added_history = ["/ledger", "/test?", "/compare/tests"]
            .iter()
            .any(|start| path.starts_with(start));
        if path == TREND {
            assert_trend_has_copies(&project.get(TREND), &stored);
        } else if !shows_added_history {
            assert_holds(&project.get(&path), &stored, &path);
        }
    }
    json!([project.get(TREND), project.get("/ledger")])
}

/// Asserts that the trend is the stored one, after the copies of its first night.
fn assert_trend_has_copies(trend: &Value, stored: &Value) {
    const STORED_RUNS: u64 = 14;
    const STORED_POINTS: usize = 3;

    let points = trend["points"].as_array().unwrap();
    let (copies, originals) = points.split_at(points.len() - STORED_POINTS);
    assert_holds(&originals.into(), &stored["points"], TREND);
    assert_eq!(copies.len() as u64, (RUNS - STORED_RUNS) / 2);
    for copy in copies {
        assert_eq!(copy["parity"], stored["points"][0]["parity"]);
    }
}

/// A server that may still be starting. Dropping it kills it.
struct StartingServer(Child);

impl StartingServer {
    fn on(url: &str) -> Self {
        let mut serve = onpar();
        serve
            .args(["serve", "--listen", "127.0.0.1:0", "--database-url", url])
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Self(serve.spawn().unwrap())
    }
}

impl Drop for StartingServer {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// Starts two servers at once, and kills both as soon as `is_time` returns true.
fn kill_two_servers_when(url: &str, is_time: impl Fn() -> bool) {
    let mut servers = [StartingServer::on(url), StartingServer::on(url)];
    wait_until(is_time);
    for server in &mut servers {
        assert_eq!(server.0.try_wait().unwrap(), None, "a server gave up");
    }
}

#[test]
fn five_thousand_runs_upgrade_alike_whether_or_not_the_upgrade_is_killed() {
    let undisturbed = upgraded_answers(&large_first_release_database("upgraded"));

    let url = large_first_release_database("upgraded_twice");
    let sql = Sql::at(&url);

    // The first kill comes within the second migration, after it has changed `runs`.
    let blocker = Sql::at(&url);
    blocker.rows("BEGIN; LOCK comparisons");
    kill_two_servers_when(&url, || sql.number(WAITING_FOR_LOCK) > 0);
    drop(blocker);

    // The second comes while about 500 runs are merged again, and the third while they are scored.
    kill_two_servers_when(&url, || {
        let is_migrated = sql.number("SELECT max(version) FROM _sqlx_migrations") >= 3;
        is_migrated && sql.number(PENDING_UPGRADES) < 450
    });
    kill_two_servers_when(&url, || sql.number(OLD_SCORES) < 1500);

    assert!(upgraded_answers(&url) == undisturbed);
}
