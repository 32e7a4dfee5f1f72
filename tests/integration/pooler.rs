//! Postgres behind the real PgBouncer.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use serde_json::json;
use tempfile::TempDir;

use crate::queue::{server_on, wait_until};
use crate::support::sql::{Sql, postmaster_line};
use crate::support::{Project, Server, onpar, run, scratch};

/// In front of the shared server's Postgres, on a unix socket.
struct Pooler {
    process: Child,
    folder: TempDir,
}

impl Pooler {
    fn start(mode: &str, user: &str) -> Self {
        let folder = scratch();
        let postgres = postmaster_line(&Server::shared().folder, 4).unwrap();
        let here = folder.path().display();
        let settings = format!(
            "[databases]\n* = host={postgres} user={user}\n\
             [pgbouncer]\nunix_socket_dir = {here}\nauth_type = any\npool_mode = {mode}\n"
        );
        fs::write(folder.path().join("pgbouncer.ini"), settings).unwrap();
        // It refuses to run as root, and only Postgres' user may use Postgres' socket.
        let owner = fs::metadata(&postgres).unwrap();
        chown(&folder, Some(owner.uid()), None).unwrap();
        let mut command = Command::new("pgbouncer");
        command
            .env(
                "PATH",
                format!("{}:/usr/sbin", std::env::var("PATH").unwrap()),
            )
            .uid(owner.uid());
        command
            .arg(folder.path().join("pgbouncer.ini"))
            .stderr(File::create(folder.path().join("log")).unwrap());
        let pooler = Self {
            process: command.spawn().expect("scripts/test installs pgbouncer"),
            folder,
        };
        wait_until(|| pooler.folder.path().join(".s.PGSQL.6432").exists());
        pooler
    }

    /// Makes a database that the user owns.
    fn url_of(&self, database: &str, user: &str) -> String {
        Sql::of(&Server::shared().folder).rows(&format!(
            "CREATE DATABASE {database} OWNER {user} TEMPLATE template0"
        ));
        format!(
            "postgres://{user}@localhost:6432/{database}?sslmode=disable&host={}",
            self.folder.path().display()
        )
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

#[test]
fn everything_works_through_session_pooling_for_a_user_who_only_owns_the_database() {
    Sql::of(&Server::shared().folder).rows("CREATE ROLE plain LOGIN");
    let pooler = Pooler::start("session", "plain");
    let url = pooler.url_of("pooled", "plain");
    let server = server_on(&url);
    let project = Project::on(&server);
    project.night(1, "....", "..ss");
    project.night(2, "....", "...s");
    server.settle();
    assert_eq!(server.metric("onpar_comparisons_scored_total"), 2);
    assert_eq!(project.trend_of("/parity"), json!([50.0, 75.0]));

    // The job for these rules is not in the backup, and the restored server finds the work by
    // itself.
    project.set_rules("[[exclude]]\nname = 'd'\nreason = 'Not for GPUs'");
    let folder = scratch();
    let file = folder.path().join("backup");
    run(onpar()
        .arg("backup")
        .arg(&file)
        .args(["--database-url", &url]))
    .ok();
    let copy = pooler.url_of("pooled_copy", "plain");
    run(onpar()
        .arg("restore")
        .arg(&file)
        .args(["--database-url", &copy]))
    .ok();
    let restored = server_on(&copy);
    restored.settle();
    let scored = restored.metric("onpar_comparisons_scored_total");
    assert_eq!(
        Project {
            server: &restored,
            name: project.name
        }
        .trend_of("/parity")[1],
        100.0
    );
    assert_eq!(restored.metric("onpar_comparisons_scored_total"), scored);
}
