//! Many clients, stalled clients, and two servers on one database.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::sql::{Sql, database_url};
use crate::support::{ADMIN, Project, Reply, Server, junit, scratch};

const PLATFORMS: [&str; 2] = ["cuda/h100", "rocm/mi350"];
const COMPARE: &str = "/compare?platform=rocm/mi350";

/// 200 tests that no other shard has. The target skips one in ten.
fn shard(platform: &str, number: usize) -> Vec<u8> {
    let verdict = |test: usize| {
        if platform == PLATFORMS[1] && test.is_multiple_of(10) {
            "skip: no kernel"
        } else {
            "pass"
        }
    };
    junit((0..200).map(|test| {
        (
            format!("m{}.C::test_{number}_{test}", number % 5),
            verdict(test),
        )
    }))
}

/// Sends all shards of both platforms at the same moment, spread over the projects' servers.
fn upload_at_once(projects: &[&Project], day: u32, shards: usize) {
    let start = &Barrier::new(2 * shards);
    thread::scope(|scope| {
        for (side, platform) in PLATFORMS.into_iter().enumerate() {
            for number in 1..=shards {
                let project = projects[(side + number) % projects.len()];
                let body = shard(platform, number);
                let path = format!(
                    "/uploads?platform={platform}&commit=c{day}\
                     &time=2026-01-{day:02}T06:00:00Z&shard={number}/{shards}"
                );
                scope.spawn(move || {
                    start.wait();
                    patiently(|| project.call("POST", &path, body.clone())).ok()
                });
            }
        }
    });
}

fn patiently(call: impl Fn() -> Reply) -> Reply {
    for _ in 0..30 {
        let reply = call();
        if reply.status != 503 {
            return reply;
        }
        thread::sleep(Duration::from_secs(
            reply.header("retry-after").parse().unwrap(),
        ));
    }
    panic!("the server stays busy");
}

fn connect(server: &Server) -> TcpStream {
    let stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    stream
        .set_read_timeout(Some(Duration::from_secs(60)))
        .unwrap();
    stream
}

/// Returns once the server has given the upload a slot, and waits for its body.
fn hold_a_slot(project: &Project) -> TcpStream {
    let mut stream = connect(project.server);
    let head = format!(
        "POST /api/v1/projects/{}/uploads?platform=cuda/h100&commit=held HTTP/1.1\r\n\
         Host: localhost\r\n\
         Authorization: Bearer {ADMIN}\r\nContent-Length: 1000\r\nExpect: 100-continue\r\n\r\n",
        project.name
    );
    stream.write_all(head.as_bytes()).unwrap();
    let mut answer = [0; 25];
    stream.read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"HTTP/1.1 100 Continue\r\n\r\n");
    stream
}

#[test]
fn sixty_four_uploaders_and_many_readers_get_right_answers() {
    // With a cache so small that entries are evicted all the time.
    let server = Server::start(&["--cache-mib", "1"]);
    let project = Project::on(&server);
    let is_done = AtomicBool::new(false);
    upload_at_once(&[&project], 1, 2);
    let paths = [
        COMPARE,
        "/trend?platform=rocm/mi350",
        "/overview",
        "/ledger",
        "/runs",
        "/search?q=test_1_",
    ];
    let read = |path: &str| {
        loop {
            let answer = patiently(|| project.call("GET", path, [])).ok();
            if path == COMPARE && answer["complete"] == true {
                assert_eq!(answer["total"]["parity"], 90.0, "{answer}");
            }
            if is_done.load(Ordering::Relaxed) {
                break;
            }
        }
    };
    thread::scope(|scope| {
        for path in paths.iter().cycle().take(24) {
            scope.spawn(|| read(path));
        }
        let uploaded = scope.spawn(|| upload_at_once(&[&project], 2, 32)).join();
        is_done.store(true, Ordering::Relaxed);
        uploaded.unwrap();
    });
    let comparison = project.get(COMPARE);
    assert_eq!(comparison["complete"], true);
    assert_eq!(
        (
            &comparison["total"]["gaps"],
            &comparison["baseline"]["counts"]["passed"]
        ),
        (&json!(640), &json!(6400))
    );
    assert_eq!(
        Sql::of(&server.folder).number("SELECT tests FROM catalogs"),
        6400
    );
}

#[test]
fn a_busy_server_says_when_to_retry_and_the_client_does() {
    let server = Server::start(&["--max-uploads", "1", "--stall-seconds", "600"]);
    let folder = scratch();
    let project = Project::on(&server);
    let file = folder.path().join("report.xml");
    std::fs::write(&file, shard(PLATFORMS[0], 1)).unwrap();
    let held = hold_a_slot(&project);
    let refused = project.call(
        "POST",
        "/uploads?platform=cuda/h100&commit=c1",
        shard(PLATFORMS[0], 1),
    );
    let asked: f64 = refused.header("retry-after").parse().unwrap();
    assert!(refused.refused(503).contains("busy"));

    let mut upload = project.onpar();
    upload
        .args(["upload", "--platform", "cuda/h100", "--commit", "c1"])
        .arg(file);
    let mut client = upload
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut said = BufReader::new(client.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let wait = said.find_map(|line| {
        line.split_once("trying again in ")?
            .1
            .trim_end_matches(" s")
            .parse::<f64>()
            .ok()
    });
    drop(held);
    assert!(client.wait().unwrap().success());
    assert!(wait >= Some(asked), "it waited {wait:?} s of {asked}");
    assert_eq!(project.get("/runs")["total"], 1);
}

#[test]
fn a_form_that_arrives_all_at_once_is_read() {
    let project = Project::new();
    let report = String::from_utf8(junit([("a", "pass")])).unwrap();
    let form = format!(
        "--edge\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\n{report}\r\n--edge--\r\n"
    );
    for commit in 0..20 {
        let request = format!(
            "POST /api/v1/projects/{}/uploads?platform=cuda/h100&commit=c{commit} HTTP/1.1\r\n\
             Host: localhost\r\n\
             Authorization: Bearer {ADMIN}\r\nConnection: close\r\nContent-Length: {}\r\n\
             Content-Type: multipart/form-data; boundary=edge\r\n\r\n{form}",
            project.name,
            form.len()
        );
        let mut stream = connect(project.server);
        let mut answer = String::new();
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.1 201"), "{answer}");
    }
}

#[test]
fn a_stalled_upload_loses_its_slot() {
    let server = Server::start(&["--max-uploads", "1", "--stall-seconds", "2"]);
    let project = Project::on(&server);
    let mut stalled = hold_a_slot(&project);
    let mut answer = String::new();
    stalled.write_all(b"<testsuite>").unwrap();
    stalled.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 408"), "{answer}");
    project.upload("cuda/h100", 1, "", shard(PLATFORMS[0], 1));
    assert_eq!(project.get("/runs")["total"], 1);
}

#[test]
fn a_connection_is_closed_when_its_client_stalls_but_not_when_the_server_is_slow() {
    let server = Server::start(&["--stall-seconds", "2"]);
    let project = Project::on(&server);
    let sql = Sql::of(&server.folder);
    sql.rows("BEGIN; LOCK projects");
    thread::scope(|scope| {
        let slow = scope.spawn(|| project.get("/runs"));
        // One after the other, so the request above has exceeded the limit.
        let closed = ["", "GET /healthz HTTP/1.1\r\nHost: local"].map(|sent| {
            let mut stream = connect(&server);
            stream.write_all(sent.as_bytes()).unwrap();
            stream.read_to_end(&mut Vec::new()).ok()
        });
        sql.rows("COMMIT");
        assert_eq!(closed, [Some(0); 2]);
        assert_eq!(slow.join().unwrap()["total"], 0);
    });
}

#[test]
fn two_servers_on_one_database_answer_as_one() {
    let first = Server::start(&[]);
    let second = Server::start(&["--database-url", &database_url(&first.folder, "postgres")]);
    let here = Project::on(&first);
    let alone = Project::new();
    let there = Project {
        server: &second,
        name: here.name.clone(),
    };
    let answers = |project: &Project| {
        let comparison = project.get(COMPARE);
        let gaps = project.get("/compare/tests?platform=rocm/mi350&per_page=1000");
        let gaps = gaps["tests"]["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|gap| [&gap["suite"], &gap["name"], &gap["target"]]);
        json!([
            comparison["complete"],
            comparison["total"],
            gaps.collect::<Vec<[&Value; 3]>>()
        ])
    };
    for (day, shards) in [(1, 8), (2, 16)] {
        upload_at_once(&[&here, &there], day, shards);
        upload_at_once(&[&alone], day, shards);
        let expected = answers(&alone);
        assert_eq!(
            (&expected[0], &expected[1]["gaps"]),
            (&json!(true), &json!(20 * shards))
        );
        assert_eq!(
            [answers(&here), answers(&there)],
            [expected.clone(), expected]
        );
    }

    let latest = |project: &Project| {
        project.get("/trend?platform=rocm/mi350")["points"][1]["parity"].clone()
    };
    assert_eq!(latest(&there), 90.0);
    here.call(
        "PUT",
        "/rules",
        "[[exclude]]\nname = \"*0\"\nreason = \"Not for GPUs\"",
    )
    .ok();
    assert_eq!(
        (latest(&there), &there.get(COMPARE)["total"]["excluded"]),
        (json!(100.0), &json!(320))
    );

    let token = here
        .call(
            "POST",
            "/tokens",
            json!({ "name": "ci", "scope": "upload" }).to_string(),
        )
        .ok();
    let path = format!(
        "/api/v1/projects/{}/uploads?platform=cuda/h100&commit=c3",
        here.name
    );
    let upload = || {
        second.call(
            "POST",
            &path,
            token["token"].as_str(),
            shard(PLATFORMS[0], 1),
        )
    };
    upload().ok();
    here.call("DELETE", "/tokens/ci", []).ok();
    assert!(upload().refused(401).contains("revoked"));
}
