//! Uploads, by HTTP and by `onpar upload`.

use std::io::{Cursor, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::nights::{CUDA, Desk, ROCM, each, lettered, passing, says, tar};
use crate::support::{ADMIN, Project, Server, junit};

const UPLOAD: &str = "/uploads?platform=rocm/mi350&commit=c1";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zip(name: &str, bytes: &[u8]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive
        .start_file(name, zip::write::SimpleFileOptions::default())
        .unwrap();
    archive.write_all(bytes).unwrap();
    archive.finish().unwrap().into_inner()
}

#[test]
fn every_packing_of_the_same_file_is_the_same_upload() {
    let project = Project::new();
    let file = lettered("..FEsx");
    let first = project.call("POST", UPLOAD, file.clone());
    assert_eq!(first.status, 201);
    let first = first.json();
    assert_eq!(
        first["counts"],
        json!({"passed": 2, "failed": 1, "error": 1, "skipped": 1, "xfailed": 1, "flaky": 0})
    );
    let archive = tar(&[("out/r.xml", &file), ("out/notes.txt", b"hello")]);
    for body in [
        gzip(&file),
        zstd::encode_all(&*file, 1).unwrap(),
        gzip(&archive),
        archive,
        zip("r.xml", &file),
    ] {
        let again = project.call("POST", UPLOAD, body);
        assert_eq!(again.status, 200, "{}", again.text);
        assert_eq!(
            (&again.json()["duplicate"], &again.json()["upload"]),
            (&json!(true), &first["upload"])
        );
    }
}

#[test]
fn a_multipart_form_holds_several_files_with_their_names() {
    let project = Project::new();
    let part = |name: &str, bytes: &[u8]| {
        let head = format!(
            "--cut\r\nContent-Disposition: form-data; name=\"f\"; filename=\"{name}\"\r\n\r\n"
        );
        [head.as_bytes(), bytes, b"\r\n"].concat()
    };
    let body = [
        part("one.xml", &lettered(".")),
        part("two.xml", &gzip(&lettered("F"))),
        b"--cut--\r\n".into(),
    ];
    let bearer = format!("Bearer {ADMIN}");
    let headers = [
        ("authorization", &*bearer),
        ("content-type", "multipart/form-data; boundary=cut"),
    ];
    let path = format!("/api/v1/projects/{}{UPLOAD}&suite=@file", project.name);
    let stored = project
        .server
        .send("POST", &path, &headers, body.concat())
        .unwrap()
        .ok();
    assert_eq!(
        [
            &stored["file_count"],
            &stored["counts"]["passed"],
            &stored["counts"]["failed"]
        ],
        [2, 1, 1]
    );
}

#[test]
fn order_repetition_and_concurrency_change_nothing() {
    let parts = [
        ("1/2", 1, "F.F-"),
        ("2/2", 1, "---s"),
        ("1/2", 2, ".F--"),
        ("2/2", 1, "---F"),
    ];
    let outcome = |order: &[usize], at_once: bool| {
        let project = Project::new();
        let send = |&index: &usize| {
            let (shard, attempt, verdicts) = parts[index];
            project.upload(
                ROCM,
                1,
                &format!("&shard={shard}&attempt={attempt}"),
                lettered(verdicts),
            );
        };
        if at_once {
            std::thread::scope(|scope| {
                order
                    .iter()
                    .for_each(|index| drop(scope.spawn(|| send(index))))
            });
        } else {
            order.iter().for_each(send);
        }
        project.upload(CUDA, 1, "", lettered("...."));
        let compared = project.compared(1);
        let uploads = project.get(&format!("/runs/{}", compared["target"]["run"]))["uploads"]
            .as_array()
            .unwrap()
            .len();
        json!([
            compared["total"]["matrix"],
            compared["target"]["counts"]["flaky"],
            compared["complete"],
            uploads
        ])
    };
    let expected = json!([{"passed": {"passed": 1, "failed": 3}}, 1, true, 4]);
    assert_eq!(outcome(&[0, 1, 2, 3], false), expected);
    assert_eq!(outcome(&[3, 2, 2, 1, 0, 3], false), expected);
    assert_eq!(outcome(&[0, 0, 1, 1, 2, 2, 3, 3], true), expected);
}

#[test]
fn labels_make_the_build_and_a_build_makes_a_run() {
    let project = Project::new();
    let run = |more| project.upload(ROCM, 1, more, lettered("."))["run"].clone();
    let first = run("&label=rocm=7.1&label=os=linux");
    assert_eq!(run("&label=os=linux&label=rocm=7.1"), first);
    assert_ne!(run("&label=rocm=7.2&label=os=linux"), first);
    run("&label=rocm=7.2&build=nightly");
    let runs = project.get("/runs")["items"].clone();
    assert_eq!(
        each(&runs, "/build"),
        json!(["nightly", "os=linux,rocm=7.2", "os=linux,rocm=7.1"])
    );
    assert_eq!(runs[0]["labels"], json!({"rocm": "7.2"}));
}

#[test]
fn a_run_is_on_every_branch_that_it_was_uploaded_under() {
    let project = Project::new();
    project.upload(CUDA, 1, "", lettered(".."));
    project.upload(ROCM, 1, "&branch=topic", lettered(".F"));
    assert_eq!(project.trend_of("/commit"), json!([]));
    assert_eq!(
        project.upload(ROCM, 1, "&branch=refs/heads/main", lettered(".F"))["duplicate"],
        true
    );
    assert_eq!(project.trend_of("/commit"), json!(["c1"]));
    assert_eq!(
        each(
            &project.get("/trend?platform=ROCm/MI350&branch=topic")["points"],
            "/parity"
        ),
        json!([50.0])
    );
}

#[test]
fn a_commit_has_one_time_and_never_a_future_one() {
    let project = Project::new();
    project.call("POST", UPLOAD, lettered(".")).ok();
    project.upload(CUDA, 1, "", lettered("."));
    assert_eq!(project.trend_of("/time"), json!(["2026-01-01T06:00:00Z"]));
    let other = project
        .call("POST", &format!("{UPLOAD}&time=2026-01-09"), lettered("."))
        .ok();
    says(&other["warnings"], &["two times"]);
    assert_eq!(project.trend_of("/time"), json!(["2026-01-01T06:00:00Z"]));
    let future = project
        .call(
            "POST",
            "/uploads?platform=x&commit=c2&time=2999-01-01",
            lettered("."),
        )
        .ok();
    says(&future["warnings"], &["clamped"]);
    assert!(
        project.get(&format!("/runs/{}", future["run"]))["time"]
            .as_str()
            .unwrap()
            < "2999"
    );
}

#[test]
fn a_short_and_a_long_hash_are_one_commit() {
    let project = Project::new();
    let run = |commit| {
        project
            .call(
                "POST",
                &format!("/uploads?platform=x&commit={commit}"),
                lettered("."),
            )
            .ok()
    };
    assert_eq!(run("ABCDEF0123456789abcdef")["run"], run("abcdef0")["run"]);
}

#[test]
fn an_unreadable_body_is_refused_with_name_and_cause_and_not_stored() {
    let project = Project::new();
    let bodies: [(&[u8], &str); 4] = [
        (b"", "empty"),
        (
            b"<testsuite name=\"pytest\"><testcase classname=\"m.C\" na",
            "trunc",
        ),
        (b"<html><body>502</body></html>", "web page"),
        (&gzip(&passing(0..3))[..15], "trunc"),
    ];
    for (body, cause) in bodies {
        let why = project
            .call("POST", &format!("{UPLOAD}&filename=report.xml"), body)
            .refused(422);
        says(why.to_lowercase(), &["report.xml", cause]);
    }
    assert_eq!(
        (
            &project.get("/runs")["total"],
            &project.get("")["platforms"]
        ),
        (&json!(0), &json!([]))
    );
}

#[test]
fn a_wrong_parameter_is_refused_by_name() {
    let project = Project::new();
    let mistakes = [
        ("shard=9/8", "shard"),
        ("shards=1/8", "shards"),
        ("attempt=-1", "attempt"),
        ("time=yesterday", "time"),
        ("label=rocm", "key=value"),
        ("partial=maybe", "partial"),
        ("job_url=ftp://x", "job_url"),
        ("wall_seconds=-3", "wall_seconds"),
    ];
    for (mistake, word) in mistakes {
        says(
            project
                .call("POST", &format!("{UPLOAD}&{mistake}"), lettered("."))
                .refused(400),
            &[word],
        );
    }
    says(
        project
            .call("POST", "/uploads?platform=x", lettered("."))
            .refused(400),
        &["commit"],
    );
    assert_eq!(project.get("/runs")["total"], 0);
}

#[test]
fn an_upload_past_a_limit_names_the_limit() {
    let limits = "--max-body-mib 1 --max-unpacked-mib 2 --max-tests 10 --max-entries 2";
    let server = Server::start(&limits.split(' ').collect::<Vec<_>>());
    let project = Project::on(&server);
    let file = lettered(".");
    let padded = |bytes| {
        [
            b"<testsuite>".into(),
            vec![b' '; bytes],
            b"</testsuite>".into(),
        ]
        .concat()
    };
    let bodies = [
        (padded(1 << 20), "--max-body-mib"),
        (gzip(&padded(3 << 20)), "--max-unpacked-mib"),
        (passing(0..11), "--max-tests"),
        (
            tar(&[("a.xml", &file), ("b.xml", &file), ("c.xml", &file)]),
            "--max-entries",
        ),
    ];
    for (body, flag) in bodies {
        says(project.call("POST", UPLOAD, body).refused(413), &[flag]);
    }
    assert_eq!(project.get("/runs")["total"], 0);
}

#[test]
fn the_command_packs_a_folder_and_prints_the_runs_address() {
    let project = Project::new();
    let desk = Desk::with(&[
        ("out/a.xml", &passing(0..2)),
        ("out/deep/b.zip", &zip("b.xml", &passing(2..5))),
    ]);
    let line = "upload out --platform rocm/mi350 --commit c1 --shard 1/2";
    let ran = desk.online(&project, &[], line);
    says(&ran.err, &["5 passed", "shard 2/2"]);
    let run = &project.get("/runs")["items"][0]["run"];
    assert_eq!(
        ran.ok(),
        format!("{}/p/{}/runs/{run}\n", project.server.url, project.name)
    );
    says(desk.online(&project, &[], line).err, &["Already there"]);
}

#[test]
fn a_retried_github_job_is_a_later_attempt() {
    let project = Project::new();
    let desk = Desk::with(&[("1.xml", &lettered("F.")), ("2.xml", &lettered(".F"))]);
    for retry in ["2", "1"] {
        let variables = [
            ("GITHUB_ACTIONS", "true"),
            ("GITHUB_SHA", "c1"),
            ("GITHUB_REF", "refs/heads/release"),
            ("GITHUB_JOB", "gpu"),
            ("GITHUB_RUN_ID", "77"),
            ("GITHUB_RUN_ATTEMPT", retry),
            ("GITHUB_SERVER_URL", "https://git.example.com"),
            ("GITHUB_REPOSITORY", "o/r"),
        ];
        desk.online(
            &project,
            &variables,
            &format!("upload {retry}.xml --platform rocm/mi350"),
        )
        .ok();
    }
    let run = project.get(&format!(
        "/runs/{}",
        project.get("/runs")["items"][0]["run"]
    ));
    assert_eq!(
        json!([run["commit"], run["branches"]]),
        json!(["c1", ["release"]])
    );
    assert_eq!([&run["counts"]["flaky"], &run["counts"]["failed"]], [1, 1]);
    assert_eq!(
        run["uploads"][0]["parts"][0]["job_url"],
        "https://git.example.com/o/r/actions/runs/77/attempts/2"
    );
}

#[test]
fn gitlab_gives_the_shard_and_jenkins_the_branch() {
    let project = Project::new();
    let desk = Desk::with(&[("r.xml", &lettered("."))]);
    let gitlab = [
        ("GITLAB_CI", "true"),
        ("CI_COMMIT_SHA", "c1"),
        ("CI_COMMIT_TIMESTAMP", "2026-01-01T07:00:00+01:00"),
        ("CI_JOB_NAME", "gpu 2/3"),
        ("CI_NODE_INDEX", "2"),
        ("CI_NODE_TOTAL", "3"),
    ];
    says(
        desk.online(&project, &gitlab, "upload r.xml --platform a")
            .err,
        &["shards 1/3, 3/3", "job gpu"],
    );
    assert_eq!(
        project.get("/runs?platform=a")["items"][0]["time"],
        "2026-01-01T06:00:00Z"
    );
    let jenkins = [
        ("JENKINS_URL", "https://ci.example.com"),
        ("GIT_COMMIT", "c2"),
        ("GIT_BRANCH", "origin/v14"),
    ];
    desk.online(&project, &jenkins, "upload r.xml --platform b")
        .ok();
    assert_eq!(
        project.get("/runs?platform=b")["items"][0]["branches"],
        json!(["v14"])
    );
}

#[test]
fn a_pull_request_from_a_forks_main_stays_off_the_trend_whatever_the_flags() {
    let project = Project::new();
    let desk = Desk::with(&[("r.xml", &lettered(".s"))]);
    project.night(1, "..", "..");
    let variables = [
        ("GITHUB_ACTIONS", "true"),
        ("GITHUB_SHA", "c2"),
        ("GITHUB_REF", "refs/pull/7/merge"),
        ("GITHUB_HEAD_REF", "main"),
        ("ONPAR_PLATFORM", ROCM),
    ];
    for flags in ["", "--branch main", "--build asan"] {
        desk.online(
            &project,
            &variables,
            &format!("upload r.xml --time 2026-01-02 {flags}"),
        )
        .ok();
    }
    assert_eq!(
        each(&project.get("/runs?commit=c2")["items"], "/build"),
        json!(["pr/7/asan", "pr/7"])
    );
    assert_eq!(project.trend_of("/commit"), json!(["c1"]));
    says(
        desk.online(&project, &variables, "gate --build asan").err,
        &["1 new gap"],
    );
}

#[test]
fn bad_input_exits_with_2() {
    let project = Project::new();
    let desk = Desk::with(&[("r.xml", &lettered(".")), ("empty.xml", b"")]);
    let mistakes = [
        ("empty.xml --commit c1", "empty.xml"),
        ("absent.xml --commit c1", "absent.xml"),
        ("r.xml", "--commit"),
        ("r.xml --commit c1 --shard 0/2", "shard"),
        ("r.xml --commit c1 --token wrong", "token"),
        ("r.xml --commit c1 --project nowhere", "nowhere"),
    ];
    for (mistake, word) in mistakes {
        let ran = desk.online(&project, &[], &format!("upload --platform a {mistake}"));
        assert_eq!((ran.code, &*ran.out), (2, ""), "{mistake}");
        says(ran.err, &[word]);
    }
}

#[test]
fn an_outage_exits_with_3_and_never_hides_bad_input() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let flags = format!(
        "--url http://{} --project p --platform a --commit c1",
        listener.local_addr().unwrap()
    );
    // Hangs up on everyone, and keeps the port from any other server.
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let desk = Desk::with(&[("r.xml", &lettered(".")), ("empty.xml", b"")]);
    let retried = desk.offline(&format!("upload r.xml {flags} --retries 1"));
    assert_eq!(
        (retried.code, retried.err.matches("trying again").count()),
        (3, 1),
        "{}",
        retried.err
    );
    let code = |line| desk.offline(&format!("{line} {flags} --retries 0")).code;
    let lines = [
        "gate",
        "upload r.xml --allow-outage",
        "gate --allow-outage",
        "upload empty.xml --allow-outage",
    ];
    assert_eq!(lines.map(code), [3, 0, 0, 2]);
}

#[test]
fn a_rerun_that_earlier_passes_would_hide_warns_about_attempts() {
    let project = Project::new();
    let run = project.upload(CUDA, 1, "", lettered(".."))["run"].clone();
    says(
        &project.upload(CUDA, 1, "", lettered(".s"))["warnings"],
        &["a higher `attempt`"],
    );
    assert_eq!(
        project.upload(CUDA, 1, "&attempt=2", lettered(".s"))["warnings"],
        json!([])
    );
    says(
        project.command(&format!("run show {run}")).ok(),
        &["default (attempt 1)", "default (attempt 2)"],
    );
}

#[test]
fn uploads_that_disagree_on_a_test_without_a_suite_get_a_warning() {
    let project = Project::new();
    says(
        &project.upload(ROCM, 1, "&branch=master", junit([("Smoke::init", "fail")]))["warnings"],
        &["default branch, main"],
    );
    says(
        &project.upload(ROCM, 1, "", junit([("Smoke::init", "pass")]))["warnings"],
        &[
            "an upload (default) and another disagree on 1 test, such as Smoke::init",
            "suite=@file",
        ],
    );
}
