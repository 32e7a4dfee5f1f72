//! A large database of the first release.

use std::process::Stdio;
use std::time::Instant;

use serde_json::Value;
use sqlx::Connection;
use sqlx::migrate::Migrator;

use crate::backup::{assert_holds, external_database};
use crate::queue::{server_on, wait_until};
use crate::support::sql::Sql;
use crate::support::{Project, fixture, onpar};

const RUNS: u64 = 5000;

/// Copies the first night, under earlier dates, until there are 5,000 runs. Every tenth night's runs get a second
/// shard with the same results, so that the upgrade has to merge them again.
const GROW: &str = "
    CREATE TEMP TABLE copies AS
    SELECT 100 + 2 * night + side AS id, night, 1 + 3 * side AS original, 'old' || night AS commit,
        timestamptz '2025-12-31 06:00Z' - night * interval '1 day' AS time
    FROM generate_series(1, (5000 - (SELECT count(*) FROM runs)::integer) / 2) AS night, generate_series(0, 1) AS side;
    INSERT INTO commits SELECT DISTINCT 1, commit, time, true FROM copies;
    INSERT INTO runs (id, project_id, platform_id, commit, build, tags, summary)
    SELECT copies.id, 1, platform_id, copies.commit, build,
        tags || jsonb_build_object('time', time, 'uploads', ARRAY[copies.id]), summary
    FROM copies JOIN runs ON runs.id = original;
    INSERT INTO run_changes SELECT id, 1, 1 FROM copies;
    INSERT INTO uploads SELECT copies.id, copies.id, digest, tags || jsonb_build_object('time', time), receipt
    FROM copies JOIN uploads ON uploads.id = original;
    INSERT INTO parts
    SELECT 10 * copies.id + number, copies.id, config, job, CASE WHEN night % 10 = 0 THEN number || '/2' END,
        attempt, round, findings, stand_ins
    FROM copies JOIN parts ON parts.id = original, generate_series(1, CASE WHEN night % 10 = 0 THEN 2 ELSE 1 END) AS number;
    INSERT INTO blocks SELECT parts.id, block, version, statuses, rest, details
    FROM copies JOIN parts ON upload_id = copies.id JOIN blocks ON part_id = original;
    INSERT INTO comparisons SELECT id, id - 1, 'of the first scorer', version, scores, breakdown
    FROM copies JOIN comparisons ON target_run = original;
    ANALYZE";

/// `onpar restore` would upgrade it.
fn first_release_database(name: &str) -> String {
    let url = external_database(name);
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let migrations = Migrator::new(fixture("../../migrations")).await.unwrap();
        migrations
            .run_to(1, &mut sqlx::PgConnection::connect(&url).await.unwrap())
            .await
            .unwrap();
    });
    let sql = Sql::at(&url);
    let backup =
        zstd::decode_all(std::fs::File::open(fixture("stored/schema-1.backup")).unwrap()).unwrap();
    let backup = String::from_utf8(backup).unwrap();
    let tables = backup
        .split_once('\n')
        .unwrap()
        .1
        .trim_end_matches("end of backup\n");
    for (table, rows) in tables
        .split_terminator("\\.\n")
        .map(|table| table.split_once('\n').unwrap())
    {
        sql.copy_into(table, rows.as_bytes());
    }
    sql.rows(GROW);
    assert_eq!(sql.number("SELECT count(*) FROM runs"), RUNS);
    url
}

/// Finishes the upgrade, checks it against the first release's answers, and returns those that span all history.
fn upgraded_answers(url: &str) -> [Value; 2] {
    let started = Instant::now();
    let server = server_on(url);
    let serving = started.elapsed();
    server.settle();
    println!(
        "serving after {serving:.1?}, and all scored after {:.1?}",
        started.elapsed()
    );
    let left = "SELECT (SELECT count(*) FROM comparisons WHERE key = 'of the first scorer')
        + (SELECT count(*) FROM runs WHERE contested_tests IS NULL)";
    assert_eq!(Sql::at(url).number(left), 0);

    let project = Project {
        server: &server,
        name: "kept".into(),
    };
    let trend = project.get("/trend?platform=rocm/mi350");
    for line in std::fs::read_to_string(fixture("stored/schema-1.answers.jsonl"))
        .unwrap()
        .lines()
    {
        let (question, answer): (String, Value) = serde_json::from_str(line).unwrap();
        if question == "/trend?platform=rocm/mi350" {
            let points = trend["points"].as_array().unwrap();
            let (copies, kept) = points.split_at(points.len() - 3);
            assert_holds(&kept.into(), &answer["points"], &question);
            assert_eq!(copies.len() as u64, (RUNS - 14) / 2);
            assert!(
                copies
                    .iter()
                    .all(|point| point["parity"] == answer["points"][0]["parity"])
            );
        // The added history shows in these, and in the ages of gaps.
        } else if !["/ledger", "/test?", "/compare/tests"]
            .iter()
            .any(|start| question.starts_with(start))
        {
            assert_holds(&project.get(&question), &answer, &question);
        }
    }
    [trend, project.get("/ledger")]
}

#[test]
fn five_thousand_runs_upgrade_alike_whether_or_not_the_upgrade_is_killed() {
    let undisturbed = upgraded_answers(&first_release_database("upgraded"));

    let url = first_release_database("upgraded_twice");
    let sql = Sql::at(&url);
    let kill_when = |query: &str| {
        let mut serve = onpar();
        serve
            .args(["serve", "--listen", "127.0.0.1:0", "--database-url", &url])
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut server = serve.spawn().unwrap();
        let waited = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            wait_until(|| sql.rows(query) == ["t"])
        }));
        server.kill().unwrap();
        server.wait().unwrap();
        waited.unwrap();
    };
    // In the migration, after it has changed `runs`.
    let blocker = Sql::at(&url);
    blocker.rows("BEGIN; LOCK comparisons");
    kill_when(
        "SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'",
    );
    drop(blocker);
    kill_when("SELECT count(*) > 20 FROM run_changes WHERE run_id > 100 AND revision > 1");
    kill_when("SELECT count(*) < 1500 FROM comparisons WHERE key = 'of the first scorer'");
    assert!(upgraded_answers(&url) == undisturbed);
}
