//! The release binary as a server with one project, driven over HTTP.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;
use time::OffsetDateTime;

use crate::generate::Side;
use crate::measure::{Amount, peak_memory, seconds};
use crate::server::{ADMIN, Server, scratch};
use crate::sql::Sql;

/// The path of the project in the API.
pub const API: &str = "/api/v1/projects/torch";
const FIRST_NIGHT_UNIX_TIME: i64 = 1_700_000_000;

/// Copies the uploaded runs, whose ids are below a million. The copies are numbered from `$first`
/// to `$last`, and each is dated `$nights` days after the one before.
const COPY_RUNS: &str = "
    CREATE TEMPORARY TABLE copies AS
    SELECT n, n * 1000000 AS shift
    FROM generate_series($first::bigint, $last) AS n;

    UPDATE projects SET revision = revision + 1;

    INSERT INTO commits
    SELECT project_id, n || '-' || name, time + n * interval '$nights days', true
    FROM commits, copies
    WHERE name NOT LIKE '%-%';

    INSERT INTO runs
    SELECT id + shift, project_id, platform_id, n || '-' || commit, build,
        jsonb_set(tags, '{uploads}', jsonb_build_array((tags #>> '{uploads,0}')::bigint + shift)),
        summary
    FROM runs, copies
    WHERE id < 1000000;

    INSERT INTO run_changes
    SELECT run_id + shift, project_id, (SELECT revision FROM projects)
    FROM run_changes, copies
    WHERE run_id < 1000000;

    INSERT INTO uploads
    SELECT id + shift, run_id + shift, digest, tags, receipt
    FROM uploads, copies
    WHERE id < 1000000;

    INSERT INTO parts
    SELECT id + shift, upload_id + shift, config, job, shard, attempt, round, findings, stand_ins
    FROM parts, copies
    WHERE id < 1000000
    ORDER BY 1;

    INSERT INTO blocks
    SELECT part_id + shift, block, version, statuses, rest, details
    FROM copies, LATERAL (
        SELECT * FROM blocks WHERE part_id < 1000000 AND n > 0 OFFSET 0
    ) AS original;

    ANALYZE;
";

/// Packs a folder as `onpar upload` does.
pub fn archive(folder: &Path) -> Vec<u8> {
    let compressor = zstd::Encoder::new(Vec::new(), 1).unwrap();
    let mut archive = tar::Builder::new(compressor);
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let entry = entry.unwrap();
        if entry.file_type().is_file() {
            let name = entry.path().strip_prefix(folder.parent().unwrap()).unwrap();
            archive.append_path_with_name(entry.path(), name).unwrap();
        }
    }
    archive.into_inner().unwrap().finish().unwrap()
}

/// A finished upload.
pub struct Upload {
    /// The time from the request to its answer.
    pub seconds: f64,
    pub receipt: Value,
}

/// A running server with the project `torch`.
pub struct Driver {
    // Fields are dropped in order, so the server stops before its folder is deleted.
    server: Server,
    folder: TempDir,
}

impl Driver {
    pub fn start() -> Self {
        let folder = scratch();
        let server = Server::start_in(folder.path(), &[]);
        let baseline = Side::Baseline.platform();
        let project = json!({ "name": "torch", "baseline": baseline, "private": false });
        server
            .call("POST", "/api/v1/projects", Some(ADMIN), project.to_string())
            .ok();
        Self { server, folder }
    }

    /// Restarts the server and its Postgres on the same data.
    pub fn restart(self) -> Self {
        let Self { server, folder } = self;
        drop(server);
        let server = Server::start_in(folder.path(), &[]);
        Self { server, folder }
    }

    pub fn sql(&self) -> Sql {
        Sql::of(self.folder.path())
    }

    pub fn peak_memory(&self) -> Amount {
        peak_memory(self.server.pid).unwrap()
    }

    /// Sends a request as the admin, and returns its JSON. The path is below [`API`].
    pub fn call(&self, method: &str, path: &str, body: impl Into<Vec<u8>>) -> Value {
        let path = format!("{API}{path}");
        self.server.call(method, &path, Some(ADMIN), body).ok()
    }

    /// Sends a GET, and returns the seconds until the whole response has arrived.
    pub fn time_get(&self, path: &str) -> f64 {
        seconds(|| {
            let reply = self.server.call("GET", path, None, []);
            assert_eq!(reply.status, 200, "{path}: {}", reply.text);
        })
    }

    /// Uploads a night's results for the side's usual platform.
    pub fn upload(&self, side: Side, night: usize, body: Vec<u8>) -> Upload {
        self.upload_as(side.platform(), night, body)
    }

    pub fn upload_as(&self, platform: &str, night: usize, body: Vec<u8>) -> Upload {
        let first_night = OffsetDateTime::from_unix_timestamp(FIRST_NIGHT_UNIX_TIME).unwrap();
        let date = first_night.date() + time::Duration::days(night as i64);
        let path =
            format!("/uploads?platform={platform}&commit=night{night}&time={date}T06:00:00Z");

        let started = Instant::now();
        let receipt = self.call("POST", &path, body);
        Upload {
            seconds: started.elapsed().as_secs_f64(),
            receipt,
        }
    }

    /// Returns the value of one of the server's Prometheus metrics.
    pub fn metric(&self, name: &str) -> Option<f64> {
        let metrics = self.server.call("GET", "/metrics", None, []).text;
        metrics
            .lines()
            .find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
    }

    /// Waits until the server has nothing left to do in the background.
    pub fn wait_until_idle(&self) {
        while self.metric("onpar_background_busy") != Some(0.0) {
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Returns the size of all tables and their indexes, once the background work is done.
    pub fn stored_bytes(&self) -> u64 {
        self.wait_until_idle();
        self.sql()
            .number("SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables")
    }

    /// Copies the `nights` that were uploaded until there are at least `runs` runs, and lets a
    /// restarted server score them.
    pub fn grow_to(self, runs: usize, nights: usize, platforms: usize) -> Self {
        let sql = self.sql();
        let runs_per_copy = platforms * nights;
        let first_copy = sql.number("SELECT count(*) FROM runs") as usize / runs_per_copy;
        let last_copy = runs.div_ceil(runs_per_copy) - 1;
        let statements = COPY_RUNS
            .replace("$first", &first_copy.to_string())
            .replace("$last", &last_copy.to_string())
            .replace("$nights", &nights.to_string());
        sql.rows(&statements);
        drop(sql);

        let restarted = self.restart();
        restarted.wait_until_idle();
        restarted
    }
}
