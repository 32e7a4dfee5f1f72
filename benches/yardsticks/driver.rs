//! The release binary as a server with one project, driven over HTTP.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::generate::Side;
use crate::measure::{Amount, peak_memory, seconds};
use crate::server::{ADMIN, Server, scratch};
use crate::sql::Sql;

pub const API: &str = "/api/v1/projects/torch";

/// Copies the runs with ids below a million as `$first` to `$last`, each copy `$nights` days after the one before.
const CLONE: &str = "
    CREATE TEMPORARY TABLE copies AS SELECT n, n * 1000000 AS shift FROM generate_series($first::bigint, $last) AS n;
    UPDATE projects SET revision = revision + 1;
    INSERT INTO commits SELECT project_id, n || '-' || name, time + n * interval '$nights days', true
        FROM commits, copies WHERE name NOT LIKE '%-%';
    INSERT INTO runs SELECT id + shift, project_id, platform_id, n || '-' || commit, build,
            jsonb_set(tags, '{uploads}', jsonb_build_array((tags #>> '{uploads,0}')::bigint + shift)), summary
        FROM runs, copies WHERE id < 1000000;
    INSERT INTO run_changes SELECT run_id + shift, project_id, (SELECT revision FROM projects)
        FROM run_changes, copies WHERE run_id < 1000000;
    INSERT INTO uploads SELECT id + shift, run_id + shift, digest, tags, receipt FROM uploads, copies WHERE id < 1000000;
    INSERT INTO parts SELECT id + shift, upload_id + shift, config, job, shard, attempt, round, findings, stand_ins
        FROM parts, copies WHERE id < 1000000 ORDER BY 1;
    INSERT INTO blocks SELECT part_id + shift, block, version, statuses, rest, details
        FROM copies, LATERAL (SELECT * FROM blocks WHERE part_id < 1000000 AND n > 0 OFFSET 0) AS original;
    ANALYZE;
";

/// A folder as `onpar upload` packs it.
pub fn archive(folder: &Path) -> Vec<u8> {
    let mut archive = tar::Builder::new(zstd::Encoder::new(Vec::new(), 1).unwrap());
    for entry in walkdir::WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .map(Result::unwrap)
    {
        if entry.file_type().is_file() {
            let name = entry.path().strip_prefix(folder.parent().unwrap()).unwrap();
            archive.append_path_with_name(entry.path(), name).unwrap();
        }
    }
    archive.into_inner().unwrap().finish().unwrap()
}

pub struct Driver {
    // Stopped before its folder is deleted.
    server: Server,
    folder: TempDir,
}

impl Driver {
    pub fn start() -> Self {
        let folder = scratch();
        let server = Server::start_in(folder.path(), &[]);
        let project = json!({ "name": "torch", "baseline": Side::Baseline.platform() });
        server
            .call("POST", "/api/v1/projects", Some(ADMIN), project.to_string())
            .ok();
        Self { server, folder }
    }

    /// Postgres restarts with it.
    pub fn restart(self) -> Self {
        let Self { server, folder } = self;
        drop(server);
        Self {
            server: Server::start_in(folder.path(), &[]),
            folder,
        }
    }

    pub fn sql(&self) -> Sql {
        Sql::of(self.folder.path())
    }

    pub fn peak_memory(&self) -> Amount {
        peak_memory(self.server.pid).unwrap()
    }

    pub fn call(&self, method: &str, path: &str, body: impl Into<Vec<u8>>) -> Value {
        self.server
            .call(method, &format!("{API}{path}"), Some(ADMIN), body)
            .ok()
    }

    /// The seconds until the whole response arrives.
    pub fn fetch(&self, path: &str) -> f64 {
        seconds(|| {
            let reply = self.server.call("GET", path, None, []);
            assert_eq!(reply.status, 200, "{path}: {}", reply.text);
        })
    }

    /// Returns the seconds from request to answer, and the answer.
    pub fn upload(&self, side: Side, night: usize, body: Vec<u8>) -> (f64, Value) {
        self.upload_as(side.platform(), night, body)
    }

    pub fn upload_as(&self, platform: &str, night: usize, body: Vec<u8>) -> (f64, Value) {
        let time = 1_700_000_000 + 86_400 * night as i64;
        let date = time::OffsetDateTime::from_unix_timestamp(time)
            .unwrap()
            .date();
        let path =
            format!("/uploads?platform={platform}&commit=night{night}&time={date}T06:00:00Z");
        let mut answer = Value::Null;
        (seconds(|| answer = self.call("POST", &path, body)), answer)
    }

    pub fn metric(&self, name: &str) -> Option<f64> {
        let metrics = self.server.call("GET", "/metrics", None, []).text;
        metrics
            .lines()
            .find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
    }

    /// Waits until the server has nothing left to do in the background.
    pub fn settle(&self) {
        while self.metric("onpar_background_busy") != Some(0.0) {
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Of all tables and their indexes, once the background work is done.
    pub fn stored_bytes(&self) -> u64 {
        self.settle();
        self.sql()
            .number("SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables")
    }

    /// Repeats the `nights` that were uploaded until there are at least `runs`, and lets a fresh server score them.
    pub fn grow_to(self, runs: usize, nights: usize, platforms: usize) -> Self {
        let sql = self.sql();
        let first = sql.number("SELECT count(*) FROM runs") as usize / (platforms * nights);
        let values = [
            ("$first", first),
            ("$last", runs.div_ceil(platforms * nights) - 1),
            ("$nights", nights),
        ];
        sql.rows(
            &values.iter().fold(CLONE.to_owned(), |text, (name, value)| {
                text.replace(name, &value.to_string())
            }),
        );
        drop(sql);
        let restarted = self.restart();
        restarted.settle();
        restarted
    }
}
