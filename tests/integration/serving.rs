//! Starting and stopping.

use crate::backup::external_database;
use crate::support::sql::Sql;
use crate::support::{Project, Server, fixture, junit, onpar, run, scratch};

#[test]
fn what_was_uploaded_is_there_after_a_restart() {
    let folder = scratch();
    let first = Server::start_in(folder.path(), &[]);
    let project = Project::on(&first);
    project.upload("cuda/h100", 1, "", junit([("a", "pass"), ("b", "pass")]));
    project.upload("rocm/mi350", 1, "", junit([("a", "pass"), ("b", "skip")]));
    let name = project.name;
    drop(first);
    assert!(
        !folder.path().join("data/postgres/postmaster.pid").exists(),
        "Postgres was left running"
    );

    let project = Project {
        server: &Server::start_in(folder.path(), &[]),
        name,
    };
    assert_eq!(
        project.get("/compare?platform=rocm/mi350")["total"]["parity"],
        50.0
    );
}

#[test]
fn a_second_server_cannot_take_the_same_data() {
    let data = Server::shared().folder.join("data");
    let second = run(onpar()
        .args(["serve", "--listen", "127.0.0.1:0", "--data-dir"])
        .arg(data));
    assert!(
        second.code == 2 && second.err.contains("another onpar is using"),
        "{}",
        second.err
    );
}

#[test]
fn the_client_uploads_a_folder_and_prints_the_runs_address() {
    let project = Project::new();
    let logs = fixture("runners/bazel/testlogs");
    let printed = run(project
        .onpar()
        .args(["upload", "--platform", "cuda/h100", "--commit", "c1"])
        .arg(logs))
    .ok();
    let run = &project.get("/runs")["items"][0];
    assert_eq!(
        printed.trim(),
        format!(
            "{}/p/{}/runs/{}",
            project.server.url, project.name, run["run"]
        )
    );
    assert_eq!(
        (
            run["counts"]["passed"].as_u64(),
            run["counts"]["error"].as_u64()
        ),
        (Some(6), Some(3))
    );
    assert!(
        project
            .call("GET", "/runs/0", [])
            .refused(404)
            .contains("has no run 0")
    );
}

#[test]
fn a_user_who_does_not_own_the_database_is_told_before_anything_is_created() {
    let url = external_database("not_owned");
    let sql = Sql::at(&url);
    sql.rows("CREATE ROLE guest LOGIN");
    for grant in [
        "REVOKE CREATE ON SCHEMA public FROM public",
        "GRANT CREATE ON SCHEMA public TO guest",
    ] {
        sql.rows(grant);
        let ran = run(onpar().args([
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--database-url",
            &url.replace("//onpar@", "//guest@"),
        ]));
        assert!(
            ran.code == 2 && ran.err.contains("ALTER SCHEMA public OWNER TO"),
            "{}",
            ran.err
        );
        assert_eq!(
            sql.number("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"),
            0
        );
    }
}
