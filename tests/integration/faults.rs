//! Killed processes and full disks.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::sql::{Sql, postmaster_line};
use crate::support::{ADMIN, Project, Server, junit, scratch};

const KILLS: u64 = 50;
const TESTS: usize = 100;
const PATIENCE: Duration = Duration::from_secs(120);

fn pid(number: u32) -> Pid {
    Pid::from_raw(number.cast_signed()).unwrap()
}

/// Some of its names are new, so that the catalog grows with every upload.
fn report(commit: &str) -> Vec<u8> {
    let test = |number| match number {
        0..3 => (
            format!("test_{commit}_{number}"),
            format!("fail: in {commit}"),
        ),
        _ => (format!("test_{number}"), "pass".into()),
    };
    junit((0..TESTS).map(test))
}

/// Calls `kill` while three clients upload, once one of them has succeeded. Returns the commits
/// that were acknowledged.
fn upload_around(project: &Project, round: u64, kill: impl FnOnce()) -> Vec<String> {
    let is_over = AtomicBool::new(false);
    let (acknowledge, acknowledged) = mpsc::channel();
    let upload = |client: u32| {
        let bearer = format!("Bearer {ADMIN}");
        for number in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
            let commit = format!("r{round}-{client}-{number}");
            let path = format!(
                "/api/v1/projects/{}/uploads?platform=cuda/h100&commit={commit}",
                project.name
            );
            match project.server.send(
                "POST",
                &path,
                &[("authorization", &bearer)],
                report(&commit),
            ) {
                Ok(reply) if reply.status == 201 => acknowledge.send(commit).unwrap(),
                Ok(reply) => assert_eq!(
                    (reply.status, reply.header("retry-after")),
                    (503, "2"),
                    "{}",
                    reply.text
                ),
                Err(_) => thread::sleep(Duration::from_millis(5)),
            }
        }
    };
    let first = thread::scope(|scope| {
        for client in 0..3 {
            scope.spawn(move || upload(client));
        }
        let first = acknowledged.recv_timeout(PATIENCE);
        // So that the kill hits a different step each time.
        thread::sleep(Duration::from_millis(round));
        if first.is_ok() {
            kill();
        }
        is_over.store(true, Ordering::Relaxed);
        first.expect("the service did not recover")
    });
    acknowledged.try_iter().chain([first]).collect()
}

/// Every acknowledged upload is there, and whatever is there is whole.
fn assert_nothing_lost(project: &Project, acknowledged: &[String]) {
    let sql = Sql::of(&project.server.folder);
    let stored: BTreeSet<_> = sql.rows("SELECT commit FROM runs").into_iter().collect();
    assert_eq!(
        acknowledged.iter().find(|commit| !stored.contains(*commit)),
        None
    );
    let whole = format!(
        "SELECT commit FROM onpar_results GROUP BY commit
         HAVING count(*) = {TESTS} \
         AND count(*) FILTER (WHERE status = 'failed' AND name LIKE 'test_' || commit || '_%') = 3"
    );
    assert_eq!(
        sql.rows(&whole).into_iter().collect::<BTreeSet<_>>(),
        stored
    );
    assert_eq!(project.get("/runs?incomplete=false")["total"], stored.len());
}

#[test]
fn killing_onpar_loses_no_acknowledged_upload() {
    let folder = scratch();
    let name = Project::on(&Server::start_in(folder.path(), &[])).name;
    let round = |round| {
        let server = Server::start_in(folder.path(), &[]);
        let kill = || kill_process(pid(server.pid), Signal::KILL).unwrap();
        upload_around(
            &Project {
                server: &server,
                name: name.clone(),
            },
            round,
            kill,
        )
    };
    let acknowledged: Vec<_> = (0..KILLS).flat_map(round).collect();
    assert_nothing_lost(
        &Project {
            server: &Server::start_in(folder.path(), &[]),
            name,
        },
        &acknowledged,
    );
}

#[test]
fn killing_postgres_loses_no_acknowledged_upload() {
    let server = Server::start(&[]);
    let project = Project::on(&server);
    let postmaster = || postmaster_line(&server.folder, 0).and_then(|line| line.parse().ok());
    let kill = || {
        let killed = postmaster().unwrap();
        // Workers outlive their postmaster, and would finish the running uploads. Every other
        // process must go too: it could wait for ever for a killed worker's lock, and no Postgres
        // starts while it holds the shared memory.
        let sql = Sql::of(&server.folder);
        kill_process(pid(killed), Signal::STOP).unwrap();
        let workers = sql.rows("SELECT pid FROM pg_stat_activity");
        kill_process(pid(killed), Signal::KILL).unwrap();
        for worker in workers {
            // One that was idle may have ended by itself.
            let _ = kill_process(pid(worker.parse().unwrap()), Signal::KILL);
        }
    };
    let mut acknowledged: Vec<_> = (0..KILLS)
        .flat_map(|round| upload_around(&project, round, kill))
        .collect();
    acknowledged.extend(upload_around(&project, KILLS, || ()));
    assert_nothing_lost(&project, &acknowledged);
}

#[cfg(target_os = "linux")]
#[test]
fn no_room_for_a_body_gives_a_clear_error_and_harms_nothing() {
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

    let server = Server::start(&[]);
    let project = Project::on(&server);
    let usual = getrlimit(Resource::Fsize);
    // More than the sockets' buffers hold, so the client is still sending when the room runs out.
    let large = [report("c2"), vec![b' '; 24 << 20]].concat();
    prlimit(
        Some(pid(server.pid)),
        Resource::Fsize,
        Rlimit {
            current: Some(1 << 20),
            ..usual
        },
    )
    .unwrap();
    let refusal = project
        .call(
            "POST",
            "/uploads?platform=cuda/h100&commit=c2",
            large.clone(),
        )
        .refused(507);
    assert!(refusal.contains("disk is full"), "{refusal}");
    project.upload("cuda/h100", 1, "", report("c1"));
    assert_eq!(project.get("/runs")["total"], 1);

    prlimit(Some(pid(server.pid)), Resource::Fsize, usual).unwrap();
    project.upload("cuda/h100", 2, "", large);
    assert_nothing_lost(&project, &["c1".into(), "c2".into()]);
}

#[test]
fn a_full_database_gives_a_clear_error_and_can_still_be_read() {
    let server = Server::start(&[]);
    let project = Project::on(&server);
    let sql = Sql::of(&server.folder);
    // The error that Postgres gives when it cannot extend a table.
    sql.rows(
        "CREATE FUNCTION no_room() RETURNS trigger \
        LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END'",
    );
    let fill = |table| {
        sql.rows(&format!(
            "CREATE TRIGGER no_room BEFORE INSERT ON {table} EXECUTE FUNCTION no_room()"
        ))
    };
    fill("comparisons");
    project.upload("cuda/h100", 1, "", report("c1"));
    project.upload("rocm/mi350", 2, "", report("c2"));
    for table in ["test_names", "messages", "blocks", "run_changes"] {
        fill(table);
        let refusal = project
            .call(
                "POST",
                "/uploads?platform=cuda/h100&commit=c3",
                report("c3"),
            )
            .refused(507);
        assert!(refusal.contains("disk is full"), "{table}: {refusal}");
        assert_eq!(
            project.get("/compare?platform=rocm/mi350")["total"]["parity"],
            100.0
        );
        assert_eq!(sql.number("SELECT count(*) FROM runs"), 2);
        sql.rows(&format!("DROP TRIGGER no_room ON {table}"));
    }
    project.upload("cuda/h100", 3, "", report("c3"));
    assert_nothing_lost(&project, &["c1".into(), "c2".into(), "c3".into()]);
}
