//! Pruning, metrics, logs, the SQL views and the first admin token.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::nights::each;
use crate::queue::excluding;
use crate::support::sql::{Sql, database_url};
use crate::support::{ADMIN, Project, Server, fixture, junit, onpar, run, scratch};

/// On day `n` the target skips the first `n` of ten tests.
fn upload_night(project: &Project, day: u32, more: &str) -> [Value; 2] {
    let tests = |skipped| {
        junit((0..10).map(|test| {
            (
                format!("test_{test}"),
                if test < skipped { "skip" } else { "pass" },
            )
        }))
    };
    [("cuda/h100", 0), ("rocm/mi350", day)].map(|(platform, skipped)| {
        project.upload(platform, day, more, tests(skipped))["run"].clone()
    })
}

#[test]
fn pruning_keeps_releases_gap_ages_and_trend_points() {
    let folder = scratch();
    let server = Server::start_in(folder.path(), &[]);
    let project = Project::on(&server);
    let nights: Vec<_> = (1..=4).map(|day| upload_night(&project, day, "")).collect();
    project
        .call(
            "POST",
            "/releases",
            json!({ "name": "1.0", "commit": "c2" }).to_string(),
        )
        .ok();
    let spared = |project: &Project| {
        [
            "/trend?platform=rocm/mi350",
            "/ledger",
            "/releases/1.0",
            "/releases/1.0/gaps?platform=rocm/mi350",
        ]
        .map(|path| project.get(path))
    };
    let mut before = spared(&project);
    let blocks = || Sql::of(folder.path()).number("SELECT count(*) FROM blocks");
    let gaps = before[1]["gaps"]["items"].as_array().unwrap();
    assert_eq!(
        gaps.iter().find(|gap| gap["name"] == "test_1").unwrap()["since"]["commit"],
        "c2"
    );

    let prune = |more: &[&str]| {
        run(project
            .onpar()
            .args(["prune", "--older-than", "1"])
            .args(more))
        .ok()
    };
    assert!(prune(&["--dry-run"]).starts_with("Would delete the results of 6 runs"));
    assert_eq!(blocks(), 8);
    assert!(prune(&[]).starts_with("Deleted the results of 6 runs"));
    assert_eq!(blocks(), 2);
    (0..3).for_each(|night| before[0]["points"][night]["pruned"] = true.into());
    assert_eq!(spared(&project), before);
    project.upload("cuda/h100", 1, "&build=later", junit([("a", "pass")]));
    assert_eq!(
        spared(&project)[0],
        before[0],
        "a pruned run must keep its baseline run"
    );

    // A new server has nothing in memory to fall back on, and may be a version with other keys.
    Sql::of(folder.path()).rows("UPDATE comparisons SET key = 'of an older scorer'");
    let name = project.name;
    drop(server);
    let project = Project {
        server: &Server::start_in(folder.path(), &[]),
        name,
    };
    assert_eq!(spared(&project), before);
    assert!(
        project
            .call(
                "GET",
                &format!("/compare/status.csv?target={}", nights[0][1]),
                []
            )
            .refused(410)
            .contains("pruned")
    );
    assert!(
        project
            .call(
                "POST",
                "/uploads?platform=cuda/h100&commit=c1",
                junit([("a", "pass")])
            )
            .refused(409)
            .contains("pruned")
    );
}

#[test]
fn pruning_takes_only_old_runs_of_the_given_branches() {
    let project = Project::new();
    upload_night(&project, 1, "");
    let topic = upload_night(&project, 2, "&branch=topic/a");
    let pull_request = upload_night(&project, 3, "&build=pr/7");
    upload_night(&project, 4, "");
    project
        .call(
            "POST",
            "/uploads?platform=rocm/mi350&commit=today&branch=topic/b",
            junit([("a", "pass")]),
        )
        .ok();
    let prune = |days: u32, branch: &str| {
        let request = json!({ "older_than": days, "branches": [branch] });
        project.call("POST", "/prune", request.to_string()).ok()["runs"].clone()
    };
    assert_eq!(prune(60_000, "*"), json!([]));
    assert_eq!(prune(1, "topic/*"), json!(topic));
    assert_eq!(prune(1, "pr/*"), json!(pull_request));
    assert_eq!(prune(1, "topic/*"), json!([]));
}

#[test]
fn every_server_shows_the_same_scores_for_a_pruned_run() {
    let first = Server::start(&[]);
    let second = Server::start(&["--database-url", &database_url(&first.folder, "postgres")]);
    let here = Project::on(&first);
    let there = Project {
        server: &second,
        name: here.name.clone(),
    };
    let trend = |project: &Project| project.get("/trend?platform=rocm/mi350");
    for day in 1..=2 {
        upload_night(&here, day, "");
    }
    assert_eq!(trend(&there)["points"][0]["parity"], 90.0);
    here.call(
        "PUT",
        "/rules",
        "[[exclude]]\nname = \"test_0\"\nreason = \"Not for GPUs\"",
    )
    .ok();
    here.call("POST", "/prune", json!({ "older_than": 1 }).to_string())
        .ok();
    assert_eq!(trend(&here)["points"][0]["parity"], 100.0);
    assert_eq!(trend(&there), trend(&here));
}

/// Every answer that shows the first night's scores or follows from them.
fn answers_about_first_night(project: &Project) -> Vec<Value> {
    let paths = [
        "/compare?platform=rocm/mi350&commit=c1",
        "/trend?platform=rocm/mi350",
        "/ledger?sort=name",
    ];
    paths.iter().map(|path| project.get(path)).collect()
}

#[test]
fn a_pruned_run_keeps_its_scores_when_an_exclusion_is_taken_back() {
    let folder = scratch();
    let server = Server::start_in(folder.path(), &[]);
    let project = Project::on(&server);
    project.night(1, "....", "..ss");
    project.night(2, "....", "..ss");
    server.settle();
    // The server caches its answers under the rules to which it will return.
    assert_eq!(
        answers_about_first_night(&project)[0]["total"]["parity"],
        50.0
    );

    project.set_rules(&excluding("d"));
    server.settle();
    let prune = json!({ "older_than": 1 }).to_string();
    project.call("POST", "/prune", prune).ok();
    project.set_rules("");
    server.settle();

    let pruned_parity = project.compared(1)["total"]["parity"].clone();
    assert_eq!(format!("{:.1}", pruned_parity.as_f64().unwrap()), "66.7");
    assert_eq!(project.trend_of("/parity"), json!([pruned_parity, 50.0]));
    let before_restart = answers_about_first_night(&project);
    let gaps = &before_restart[2]["gaps"]["items"];
    assert_eq!(each(gaps, "/since/commit"), json!(["c1", "c2"]));

    let name = project.name;
    drop(server);
    let project = Project {
        server: &Server::start_in(folder.path(), &[]),
        name,
    };
    assert_eq!(answers_about_first_night(&project), before_restart);
}

#[test]
fn metrics_count_requests_by_route_and_name_no_project() {
    let server = Server::start(&[]);
    let project = Project::on(&server);
    upload_night(&project, 1, "");
    upload_night(&project, 1, "");
    let metrics = server.call("GET", "/metrics", None, []).text;
    for line in [
        r#"onpar_requests_total{route="/api/v1/projects/{project}/uploads",status="201"} 2"#,
        r#"onpar_request_seconds_count{route="/api/v1/projects/{project}/uploads"} 4"#,
        r#"onpar_uploads_total{duplicate="true"} 2"#,
        "# TYPE onpar_background_busy gauge",
    ] {
        assert!(
            metrics.lines().any(|found| found == line),
            "no {line} in\n{metrics}"
        );
    }
    assert!(!metrics.contains(&format!("/{}/", project.name)));
}

#[test]
fn logs_have_each_request_by_its_id_and_no_secret() {
    let host = Server::start(&[]);
    let url = database_url(&host.folder, "postgres").replace("onpar@", "onpar:database-password@");
    let server = Server::start(&["--database-url", &url]);
    let project = Project::on(&server);
    let made = project
        .call(
            "POST",
            "/tokens",
            json!({ "name": "ci", "scope": "read" }).to_string(),
        )
        .ok();
    let token = made["token"].as_str().unwrap();
    let runs = format!("/api/v1/projects/{}/runs", project.name);
    server.call("GET", &runs, Some(token), []).ok();
    server
        .call("GET", &runs, Some("mistyped-secret"), [])
        .refused(401);
    server.call("GET", &format!("{runs}?token={token}"), None, []);
    project.call("DELETE", &format!("/tokens/{token}"), []);
    let id_for = |given| {
        server
            .send("GET", &runs, &[("x-request-id", given)], [])
            .unwrap()
            .header("x-request-id")
            .to_owned()
    };
    let ids = ["from-the-proxy", "", "no id"].map(id_for);
    assert_eq!(
        (ids[0].as_str(), ids[1].len(), ids[2].len()),
        ("from-the-proxy", 16, 16)
    );

    let log = fs::read_to_string(server.folder.join("serve.log")).unwrap();
    for id in ids {
        assert!(
            log.lines()
                .any(|line| line.contains(&id) && line.contains("status=200")),
            "no {id} in\n{log}"
        );
    }
    for secret in [ADMIN, token, "mistyped-secret", "database-password"] {
        assert!(!log.contains(secret), "{secret} is in\n{log}");
    }
}

#[test]
fn the_sql_views_agree_with_the_api() {
    let project = Project::new();
    let upload =
        |more: &str, body| project.upload("rocm/mi350", 1, &format!("&label=rocm=7{more}"), body);
    let verdicts = ["pass", "fail", "error", "skip", "xfail"];
    // Every pair of verdicts meets, both within an attempt and across two.
    let pairs = |prefix: &str, second: bool| {
        junit((0..25).map(|pair| {
            (
                format!("{prefix}_{pair}"),
                verdicts[if second { pair % 5 } else { pair / 5 }],
            )
        }))
    };
    upload("&job=a", pairs("beside", false));
    upload("&job=b", pairs("beside", true));
    upload("&config=retried&attempt=2", pairs("after", true));
    upload("&config=retried&attempt=1", pairs("after", false));
    upload(
        "&job=long",
        junit((0..4200).map(|test| (format!("n.D::test_{test}"), verdicts[test / 90 % 5]))),
    );
    upload(
        "&job=sparse",
        junit([
            ("n.D::test_100", "pass"),
            ("n.D::test_4199", "pass"),
            ("t", "fail"),
            ("t", "pass"),
        ]),
    );
    let wrong = upload("&job=wrong", junit([("void", "pass")]));
    project
        .call(
            "PUT",
            &format!("/uploads/{}/void", wrong["upload"]),
            json!({ "reason": "Wrong job" }).to_string(),
        )
        .ok();
    for path in ["runners/bazel/testlogs", "runners/bazel/build-events.json"] {
        let flags = [
            "upload",
            "--platform",
            "rocm/mi350",
            "--commit",
            "c1",
            "--label",
            "rocm=7",
            "--config",
            "bazel",
        ];
        run(project.onpar().args(flags).arg(fixture(path))).ok();
    }

    let id = &wrong["run"];
    let sql = Sql::of(&project.server.folder);
    let row = |test: &Value| {
        let fields = [
            &test["config"],
            &test["suite"],
            &test["class"],
            &test["name"],
            &test["target"]["status"],
        ];
        format!(
            "{}|{}",
            fields.map(|field| field.as_str().unwrap()).join("|"),
            test["target"]["flaky"]
        )
    };
    let page = |page| {
        project.get(&format!(
            "/compare/tests?baseline={id}&target={id}&show=all&per_page=1000&page={page}"
        ))
    };
    let mut from_api: Vec<_> = (1..=5)
        .flat_map(|number| {
            page(number)["tests"]["items"]
                .as_array()
                .unwrap()
                .iter()
                .map(row)
                .collect::<Vec<_>>()
        })
        .collect();
    let mut from_view = sql.rows(&format!(
        "SELECT config, suite, class, name, status, flaky::text FROM onpar_results WHERE run = {id}"
    ));
    from_api.sort();
    from_view.sort();
    assert_eq!(
        from_view
            .iter()
            .zip(&from_api)
            .find(|(view, api)| view != api),
        None
    );
    assert!(from_view.len() == from_api.len() && from_api.len() > 4251);
    assert_eq!(
        sql.rows(&format!(
            "SELECT project, platform, commit, labels, branches, pruned \
             FROM onpar_runs \
             WHERE run = {id}"
        )),
        [format!(
            r#"{}|rocm/mi350|c1|{{"rocm": "7"}}|["main"]|f"#,
            project.name
        )]
    );
}

#[test]
fn a_generated_admin_token_is_printed_once_and_keeps_working() {
    let folder = scratch();
    let start_and_create = |name: &str, token: Option<&str>| {
        let mut serve = onpar();
        serve
            .args(["serve", "--listen", "127.0.0.1:0", "--data-dir"])
            .arg(folder.path().join("data"));
        let mut server = serve
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut printed = None;
        let url = BufReader::new(server.stdout.take().unwrap())
            .lines()
            .map(Result::unwrap)
            .find_map(|line| {
                printed = line
                    .split_once("ONPAR_ADMIN_TOKEN=")
                    .map(|(_, token)| token.to_owned())
                    .or(printed.take());
                line.strip_prefix("onpar is at ").map(str::to_owned)
            });
        let url = url.unwrap_or_default();
        let token = token.or(printed.as_deref()).unwrap_or_default();
        let create = [
            "project",
            "create",
            name,
            "--baseline",
            "cuda",
            "--url",
            &url,
            "--token",
            token,
        ];
        let created = run(onpar().args(create));
        rustix::process::kill_process(
            rustix::process::Pid::from_child(&server),
            rustix::process::Signal::TERM,
        )
        .unwrap();
        let log = String::from_utf8(server.wait_with_output().unwrap().stderr).unwrap();
        assert!(
            created.code == 0 && !log.contains(token),
            "{}{log}",
            created.err
        );
        printed
    };
    let token = start_and_create("first", None).unwrap();
    assert_eq!(start_and_create("second", Some(&token)), None);
}
