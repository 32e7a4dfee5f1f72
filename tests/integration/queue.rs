//! Background work that servers share, and that outlives them.

use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use time::macros::datetime;

use crate::backup::external_database;
use crate::nights::{CUDA, ROCM};
use crate::support::sql::Sql;
use crate::support::{ADMIN, Project, Server, junit, scratch};

const NIGHTS: u32 = 12;
const SCORED: &str = "onpar_comparisons_scored_total";

#[track_caller]
pub fn wait_until(mut is_so: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(180);
    while !is_so() {
        assert!(Instant::now() < deadline, "it never happened");
        thread::sleep(Duration::from_millis(20));
    }
}

impl Server {
    pub fn metric(&self, name: &str) -> u32 {
        let text = self.call("GET", "/metrics", None, []).text;
        text.lines()
            .find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
            .unwrap_or(0)
    }

    #[track_caller]
    pub fn settle(&self) {
        wait_until(|| self.metric("onpar_background_busy") == 0);
    }

    pub fn kill(&self) {
        kill_process(Pid::from_raw(self.pid.cast_signed()).unwrap(), Signal::KILL).unwrap();
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.join("serve.log")).unwrap()
    }
}

pub fn server_on(url: &str) -> Server {
    Server::start(&["--database-url", url])
}

pub fn excluding(name: &str) -> String {
    format!("[[exclude]]\nname = '{name}'\nreason = 'Not for GPUs'")
}

fn scored_history(server: &Server, nights: u32) -> Project<'_> {
    let project = Project::on(server);
    for day in 1..=nights {
        project.night(day, "....", "..ss");
    }
    assert_eq!(server.metric("onpar_background_busy"), 1);
    server.settle();
    project
}

/// The stored comparisons that exclude some test. Asking the API instead would compute those that
/// are missing.
fn with_exclusions(sql: &Sql) -> u32 {
    sql.number(
        "SELECT count(*) FROM comparisons \
        WHERE scores -> 'configs' -> 'default' -> 'excluded' <> '{}'",
    ) as u32
}

/// Runs a statement before each row of `comparisons` is written.
fn before_storing(sql: &Sql, statement: &str) {
    sql.rows(&format!(
        "CREATE OR REPLACE FUNCTION hook() RETURNS trigger LANGUAGE plpgsql \
         AS $$ BEGIN {statement}; RETURN NEW; END $$;
         CREATE OR REPLACE TRIGGER hook BEFORE INSERT ON comparisons \
         FOR EACH ROW EXECUTE FUNCTION hook()"
    ));
}

/// Makes writes to `comparisons` that meet the condition wait for [`let_through`].
pub fn hold_back(sql: &Sql, condition: &str) {
    sql.rows("SELECT pg_advisory_lock(1)");
    before_storing(
        sql,
        &format!("IF {condition} THEN PERFORM pg_advisory_xact_lock_shared(1); END IF"),
    );
}

fn held_back(sql: &Sql) -> u64 {
    sql.number(
        "SELECT count(*) FROM pg_stat_activity \
        WHERE datname = current_database() AND wait_event = 'advisory'",
    )
}

pub fn let_through(sql: &Sql) {
    sql.rows("SELECT pg_advisory_unlock(1)");
}

/// Changes the rules, and returns when each of two servers is about to store a comparison.
fn start_shared_rescoring(project: &Project, sql: &Sql) {
    sql.rows("SELECT pg_advisory_lock(1)");
    // The newest comparison takes long enough for its server to ask for help.
    before_storing(
        sql,
        "IF NEW.target_run = (SELECT max(id) FROM runs) THEN PERFORM pg_sleep(0.6);
         ELSE PERFORM pg_advisory_xact_lock_shared(1); END IF",
    );
    project.set_rules(&excluding("d"));
    wait_until(|| held_back(sql) == 2);
}

#[test]
fn two_servers_share_a_rescoring_and_compute_each_comparison_once() {
    let url = external_database("sharing");
    let sql = Sql::at(&url);
    let servers = [server_on(&url), server_on(&url)];
    let project = scored_history(&servers[0], NIGHTS);
    servers[1].settle();
    let before = servers.each_ref().map(|server| server.metric(SCORED));
    start_shared_rescoring(&project, &sql);
    assert_eq!(
        sql.rows("SELECT max(id) FROM runs"),
        sql.rows("SELECT target_run FROM comparisons ORDER BY revision DESC LIMIT 1")
    );
    let_through(&sql);
    servers.iter().for_each(Server::settle);
    let shares = [0, 1].map(|at| servers[at].metric(SCORED) - before[at]);
    assert!(
        !shares.contains(&0) && shares[0] + shares[1] == NIGHTS,
        "{shares:?}"
    );
    assert_eq!(with_exclusions(&sql), NIGHTS);
}

#[test]
fn killing_either_server_loses_no_comparison() {
    for victim in 0..2 {
        let url = external_database(&format!("losing_{victim}"));
        let sql = Sql::at(&url);
        let servers = [server_on(&url), server_on(&url)];
        start_shared_rescoring(&scored_history(&servers[0], NIGHTS), &sql);
        servers[victim].kill();
        let_through(&sql);
        servers[1 - victim].settle();
        assert_eq!(with_exclusions(&sql), NIGHTS);
    }
}

#[test]
fn a_killed_servers_job_goes_to_an_idle_one() {
    let url = external_database("taking_over");
    let sql = Sql::at(&url);
    let (first, second) = (server_on(&url), server_on(&url));
    let project = scored_history(&first, 2);
    second.settle();
    hold_back(&sql, "true");
    project.set_rules(&excluding("d"));
    wait_until(|| held_back(&sql) == 1);
    let pid = sql.number(
        "SELECT metadata ->> 'pid' \
         FROM onpar_queue._private_workers AS workers \
         JOIN onpar_queue.jobs ON locked_by = workers.id",
    );
    [&first, &second]
        .into_iter()
        .find(|server| u64::from(server.pid) == pid)
        .unwrap()
        .kill();
    let_through(&sql);
    wait_until(|| with_exclusions(&sql) == 2);
}

#[test]
fn work_for_older_rules_stops_and_replaces_nothing() {
    let url = external_database("overtaken");
    let sql = Sql::at(&url);
    let slow = server_on(&url);
    let project = scored_history(&slow, NIGHTS);
    let before = slow.metric(SCORED);
    hold_back(
        &sql,
        &format!(
            "NEW.revision = {}",
            sql.number("SELECT revision + 1 FROM projects")
        ),
    );
    project.set_rules(&excluding("d"));
    wait_until(|| held_back(&sql) == 1);

    let quick = server_on(&url);
    let there = Project {
        server: &quick,
        name: project.name.clone(),
    };
    there.set_rules(&excluding("a"));
    there.compared(NIGHTS);
    let newest =
        || sql.rows("SELECT key, revision FROM comparisons ORDER BY target_run DESC LIMIT 1");
    let stored = newest();
    let_through(&sql);
    slow.settle();
    quick.settle();
    assert_eq!(newest(), stored);
    assert_eq!(
        sql.number("SELECT count(DISTINCT revision) FROM comparisons"),
        1
    );
    // Each server may have begun one under the older rules, and a reader may have computed one
    // twice.
    assert!(
        slow.metric(SCORED) - before + quick.metric(SCORED) <= NIGHTS + 4,
        "it went on under the older rules"
    );
}

#[test]
fn a_restart_scores_only_what_an_upgrade_made_out_of_date() {
    let url = external_database("restarting");
    let sql = Sql::at(&url);
    scored_history(&server_on(&url), 3);
    let scored_after_restart = || {
        let server = server_on(&url);
        server.settle();
        server.metric(SCORED)
    };
    assert_eq!(scored_after_restart(), 0);
    sql.rows("UPDATE comparisons SET key = 'of an older scorer'");
    assert_eq!([scored_after_restart(), scored_after_restart()], [3, 0]);
}

#[test]
fn an_exclusion_that_expires_is_rescored_at_midnight() {
    let server = Server::start_at(datetime!(2026-01-10 23:59 UTC));
    let sql = Sql::of(&server.folder);
    scored_history(&server, 3).set_rules(&format!("{}\nexpires = 2026-01-10", excluding("d")));
    server.settle();
    assert_eq!(with_exclusions(&sql), 3);
    server.set_time(datetime!(2026-01-11 00:00 UTC));
    wait_until(|| with_exclusions(&sql) == 0);
}

#[test]
fn a_comparison_that_fails_is_tried_again_and_holds_up_no_other() {
    let url = external_database("failing");
    let sql = Sql::at(&url);
    let server = server_on(&url);
    let project = scored_history(&server, 3);
    before_storing(
        &sql,
        "IF NEW.target_run = (SELECT max(id) FROM runs) THEN RAISE 'broken'; END IF",
    );
    project.set_rules(&excluding("d"));
    wait_until(|| server.log().contains("broken"));
    assert_eq!(
        [
            with_exclusions(&sql),
            server.metric("onpar_background_busy")
        ],
        [2, 1]
    );
    before_storing(&sql, "NULL");
    server.settle();
    assert_eq!(with_exclusions(&sql), 3);
}

#[test]
fn background_work_goes_on_after_a_panic_and_after_an_outage() {
    let url = external_database("panicking");
    let sql = Sql::at(&url);
    scored_history(&server_on(&url), 1);
    // Adding these up overflows, which panics in the profile of the tests.
    sql.rows(&format!(
        "UPDATE comparisons \
         SET scores = jsonb_set(scores, '{{configs,default,counted,passed}}', \
             '{{\"passed\": {0}, \"failed\": {0}}}')",
        u32::MAX
    ));
    let server = server_on(&url);
    server.settle();
    assert_eq!(server.log().contains("panicked"), cfg!(debug_assertions));

    let host = Sql::of(&Server::shared().folder);
    host.rows("ALTER DATABASE panicking ALLOW_CONNECTIONS false");
    sql.rows(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
        WHERE datname = 'panicking' AND application_name = 'onpar'",
    );
    wait_until(|| server.log().contains("cannot run jobs"));
    host.rows("ALTER DATABASE panicking ALLOW_CONNECTIONS true");
    scored_history(&server, 2);
    assert_eq!(sql.number("SELECT count(*) FROM comparisons"), 3);
}

#[test]
fn fifty_kills_during_uploads_and_rescoring_change_no_answer() {
    const KILLS: u32 = 50;
    // Each round is a baseline's run, a target's run, and new rules.
    let write = |step: u32| {
        let round = step / 3;
        let verdict = |test: u32| {
            if step % 3 == 1 && (test + round / 4).is_multiple_of(9) {
                "fail: off"
            } else {
                "pass"
            }
        };
        let place = format!(
            "commit=c{round}&time=2026-01-01T{:02}:{:02}:00Z",
            round / 60,
            round % 60
        );
        match [CUDA, ROCM].get(step as usize % 3) {
            Some(platform) => {
                let report = junit((0..200).map(|test| (format!("test_{test}"), verdict(test))));
                (
                    "POST",
                    format!("/uploads?platform={platform}&{place}"),
                    report,
                )
            }
            None => (
                "PUT",
                "/rules".into(),
                excluding(&format!("test_{round}")).into_bytes(),
            ),
        }
    };
    let url = external_database("killed");
    let sql = Sql::at(&url);
    let folder = scratch();
    let name = Project::on(&server_on(&url)).name;
    let send = |server: &Server, step: u32| {
        let (method, path, body) = write(step);
        let headers = [
            ("authorization", &*format!("Bearer {ADMIN}")),
            ("idempotency-key", &*step.to_string()),
        ];
        let reply = server.send(
            method,
            &format!("/api/v1/projects/{name}{path}"),
            &headers,
            body,
        );
        reply.is_ok_and(|reply| reply.status < 300)
    };
    // A step is sent again until it is acknowledged, and never after.
    let mut next = 0;
    let mut kills_in_a_job = 0;
    for kill in 0..KILLS {
        let server = Server::start_in(folder.path(), &["--database-url", &url]);
        thread::scope(|scope| {
            scope.spawn(|| {
                // Every other kill waits for the job that a start adds, which takes up what the
                // last rules left.
                if kill % 2 == 1 {
                    let sql = Sql::at(&url);
                    wait_until(|| {
                        sql.number(
                            "SELECT count(*) FROM onpar_queue.jobs \
                             WHERE key IS NOT NULL AND attempts = 0",
                        ) == 0
                    });
                }
                thread::sleep(Duration::from_millis((kill * 3).into()));
                server.kill();
            });
            while kill % 2 == 0 && next < 3 * kill + 6 && send(&server, next) {
                next += 1;
            }
        });
        kills_in_a_job += sql.number(
            "SELECT count(*) FROM onpar_queue.jobs WHERE key IS NOT NULL AND locked_at IS NOT NULL",
        );
    }
    assert!(kills_in_a_job > 0);
    let survivor = server_on(&url);
    let steps = (next / 3 + 1) * 3;
    assert!((next..steps).all(|step| send(&survivor, step)));
    survivor.settle();
    let scored_in_background = survivor.metric(SCORED);

    let undisturbed = server_on(&external_database("undisturbed"));
    let calm = Project::on(&undisturbed);
    for (method, path, body) in (0..steps).map(write) {
        calm.call(method, &path, body).ok();
    }
    undisturbed.settle();
    let disturbed = Project {
        server: &survivor,
        name,
    };
    for path in [
        &format!("/trend?platform={ROCM}"),
        "/ledger",
        "/runs?per_page=1000",
        "/rules/versions?per_page=1000",
    ] {
        assert_eq!(
            comparable(disturbed.get(path)),
            comparable(calm.get(path)),
            "{path}"
        );
    }
    assert_eq!(
        survivor.metric(SCORED),
        scored_in_background,
        "a comparison was left for a reader"
    );
}

/// Without ids, which a transaction uses up even when it is killed, and without the times of
/// writes.
fn comparable(mut answer: Value) -> Value {
    match &mut answer {
        Value::Object(fields) => {
            fields.retain(|key, _| {
                !["run", "baseline_run", "target_run", "at"].contains(&key.as_str())
            });
            fields
                .values_mut()
                .for_each(|value| *value = comparable(value.take()));
        }
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| *item = comparable(item.take())),
        _ => {}
    }
    answer
}
