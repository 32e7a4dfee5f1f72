//! Events reach webhooks, Slack and a mail server, all on loopback.

use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use ureq::http::{HeaderMap, HeaderName};

use crate::backup::external_database;
use crate::mock::{Mock, response};
use crate::nights::{CUDA, ROCM, each, lettered, numbered, passing, says};
use crate::queue::wait_until;
use crate::support::sql::Sql;
use crate::support::{ADMIN, Project, Server, junit, scratch};
use crate::support_matrix::{OPERATORS, XPU, operators};

const LOOPBACK: [&str; 2] = ["--notify-allow", "127.0.0.1"];

impl Project<'_> {
    #[track_caller]
    fn subscribe(&self, subscription: Value) -> Value {
        self.call("POST", "/subscriptions", subscription.to_string())
            .ok()
    }

    fn regress(&self) {
        self.night(1, "..", "..");
        self.night(2, "..", ".F");
    }

    /// Of the first subscription.
    fn last_delivery(&self) -> Value {
        self.get("/subscriptions")["items"][0]["deliveries"][0].clone()
    }
}

impl Mock {
    fn accepting() -> Self {
        Self::start(|_, _| response(200, "ok"))
    }

    /// Waits for so many.
    #[track_caller]
    fn bodies(&self, count: usize) -> Value {
        wait_until(|| self.received().len() >= count);
        self.received()
            .iter()
            .map(|(_, body)| serde_json::from_str::<Value>(body).unwrap())
            .collect()
    }
}

fn headers(head: &str) -> HeaderMap {
    let lines = head.lines().filter_map(|line| line.split_once(": "));
    lines
        .map(|(name, value)| (name.parse::<HeaderName>().unwrap(), value.parse().unwrap()))
        .collect()
}

#[test]
fn a_webhook_is_signed_and_tried_again_when_its_receiver_says() {
    let times = Arc::new(Mutex::new(Vec::new()));
    let receiver = Mock::start({
        let times = Arc::clone(&times);
        move |_, _| {
            let mut times = times.lock().unwrap();
            times.push(Instant::now());
            let busy = b"HTTP/1.1 429 Slow\r\nretry-after: 5\r\n\
                connection: close\r\ncontent-length: 0\r\n\r\n";
            if times.len() == 1 {
                busy.into()
            } else {
                response(204, "")
            }
        }
    });
    let server = Server::start(&LOOPBACK);
    let project = Project::on(&server);
    let added = project.subscribe(
        json!({ "kind": "webhook", "to": format!("{}/hook/hidden-path", receiver.url) }),
    );
    let secret = added["secret"].as_str().unwrap();
    project.regress();
    let bodies = receiver.bodies(2);
    assert_eq!(
        (&bodies[0], &bodies[0]["data"]["tests"]["total"]),
        (&bodies[1], &json!(1))
    );
    for (head, body) in receiver.received() {
        standardwebhooks::Webhook::new(secret)
            .unwrap()
            .verify(body.as_bytes(), &headers(&head))
            .unwrap();
    }
    assert!(
        receiver
            .requests()
            .iter()
            .map(|head| headers(head)["webhook-id"].clone())
            .all_equal()
    );
    assert!(
        times
            .lock()
            .unwrap()
            .windows(2)
            .all(|two| two[1] - two[0] >= Duration::from_secs(5)),
        "it did not wait"
    );

    wait_until(|| project.last_delivery()["state"] == "delivered");
    let shown = [
        project.get("/subscriptions").to_string(),
        project.command("subscription list").ok(),
        server.log(),
    ]
    .concat();
    says(&shown, &["429"]);
    assert!(
        !shown.contains(secret) && !shown.contains("hidden-path"),
        "{shown}"
    );
}

#[test]
fn a_private_address_is_refused_when_added_and_when_connecting() {
    let (receiver, folder) = (Mock::accepting(), scratch());
    let subscription = json!({ "kind": "slack", "to": receiver.url });
    let allowing = Server::start_in(folder.path(), &LOOPBACK);
    let project = Project::on(&allowing);
    project.subscribe(subscription.clone());
    let name = project.name;
    drop(allowing);

    let project = Project {
        server: &Server::start_in(folder.path(), &[]),
        name,
    };
    says(
        project
            .call("POST", "/subscriptions", subscription.to_string())
            .refused(422),
        &["--notify-allow"],
    );
    says(
        project.command("subscription test 1").err,
        &["not delivered", "--notify-allow"],
    );
    assert_eq!(receiver.requests(), [""; 0]);
    says(
        project.command("subscription add email a@example.com").err,
        &["--smtp-url"],
    );
    let (editor, path) = (
        project.token_for("editor", "edit"),
        format!("/api/v1/projects/{}/subscriptions", project.name),
    );
    project
        .server
        .call("GET", &path, Some(&editor), [])
        .refused(403);
    project.command("subscription remove 1").ok();
    assert_eq!(project.get("/subscriptions")["total"], 0);
}

#[test]
fn a_redirect_is_not_followed_and_a_day_of_failures_ends_a_delivery() {
    let elsewhere = Mock::accepting();
    let moved = format!(
        "HTTP/1.1 307 Moved\r\nlocation: {}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n",
        elsewhere.url
    );
    let receiver = Mock::start(move |_, _| moved.clone().into_bytes());
    let server = Server::start(&LOOPBACK);
    let project = Project::on(&server);
    project.subscribe(json!({ "kind": "webhook", "to": receiver.url }));
    project.regress();
    wait_until(|| project.last_delivery()["error"].is_string());
    assert_eq!(project.last_delivery()["state"], "waiting");
    Sql::of(&server.folder).rows("UPDATE deliveries SET created_at = now() - interval '25 hours'");
    wait_until(|| project.last_delivery()["state"] == "failed");
    says(
        &project.last_delivery()["error"],
        &["redirects are not followed"],
    );
    assert_eq!(elsewhere.requests(), [""; 0]);
}

#[test]
fn a_team_hears_only_of_its_own_tests_and_a_hanging_receiver_delays_nobody() {
    let hanging = TcpListener::bind("127.0.0.1:0").unwrap();
    let [team, xpu] = [Mock::accepting(), Mock::accepting()];
    let server = Server::start(&LOOPBACK);
    let project = Project::on(&server);
    project.set_rules(OPERATORS);
    project.subscribe(
        json!({ "kind": "webhook", "to": format!("http://{}", hanging.local_addr().unwrap()) }),
    );
    project.subscribe(json!({ "kind": "webhook", "to": team.url, "where": "owner:math-libs" }));
    project.subscribe(json!({
        "kind": "webhook",
        "to": xpu.url,
        "platforms": ["xpu/*"],
        "events": ["regression"],
    }));
    for (day, on_rocm, on_xpu) in [
        (1, &[][..], &["model"][..]),
        (2, &["cast[", "sum[int8"], &["add["]),
    ] {
        for (platform, failing) in [(CUDA, &[][..]), (ROCM, on_rocm), (XPU, on_xpu)] {
            project.upload(platform, day, "", operators(failing));
        }
    }
    assert_eq!(
        each(&team.bodies(1)[0]["data"]["tests"]["items"], "/name"),
        json!(["test_reduce_sum[int8]"])
    );
    assert_eq!(
        each(&xpu.bodies(1), "/data/title"),
        json!(["4 new gaps on xpu/pvc"])
    );
    assert_eq!(
        project.last_delivery()["attempts"],
        0,
        "they waited for the first attempt to time out"
    );
    server.settle();
    let counts = each(&project.get("/subscriptions")["items"], "/deliveries");
    assert_eq!(
        counts
            .as_array()
            .unwrap()
            .iter()
            .map(|all| all.as_array().unwrap().len())
            .collect_vec(),
        [3, 1, 1]
    );
}

/// Answers as Slack's incoming webhooks are documented to.
fn slack() -> Mock {
    Mock::reading_bodies(|_, head, body| {
        let Ok(message) = serde_json::from_str::<Value>(body) else {
            return response(400, "invalid_payload");
        };
        let blocks = message["blocks"].as_array().cloned().unwrap_or_default();
        let fits = |block: &Value| {
            block["text"]["text"]
                .as_str()
                .is_none_or(|text| (1..=3000).contains(&text.chars().count()))
        };
        match head.contains("content-type: application/json") && message["text"].is_string() {
            false => response(400, "no_text"),
            true if blocks.len() > 50 || !blocks.iter().all(fits) => {
                response(400, "invalid_blocks")
            }
            true => response(200, "ok"),
        }
    })
}

#[test]
fn a_subscription_follows_a_renamed_platform() {
    let (server, receiver) = (Server::start(&LOOPBACK), Mock::accepting());
    let project = Project::on(&server);
    project.subscribe(json!({ "kind": "webhook", "to": receiver.url, "platforms": [ROCM] }));
    project.night(1, "..", "..");
    project
        .command("project rename-platform rocm/mi350 rocm/mi355")
        .ok();
    project.night(2, "..", ".F");
    assert_eq!(receiver.bodies(1)[0]["data"]["platform"], "rocm/mi355");
}

#[test]
fn twenty_thousand_failures_on_fifty_platforms_are_two_short_messages() {
    let slack = slack();
    let server = Server::start(&LOOPBACK);
    let project = Project::on(&server);
    project.subscribe(json!({ "kind": "slack", "to": slack.url }));
    let broken = numbered(&[
        ("m.C", 0..400, "fail: <!channel> hipErrorNoDevice"),
        ("m.C", 400..420, "pass"),
    ]);
    for (day, target) in [(1, passing(0..420)), (2, broken)] {
        project.upload(CUDA, day, "", passing(0..420));
        (0..50).for_each(|number| {
            drop(project.upload(&format!("rocm/gfx{number}"), day, "", target.clone()))
        });
    }
    assert_eq!(project.events().as_array().unwrap().len(), 50);
    let sql = Sql::of(&server.folder);
    wait_until(|| sql.number("SELECT count(*) FROM deliveries WHERE state = 'delivered'") > 0);
    // The quiet minutes after the first message pass at once.
    sql.rows(
        "UPDATE subscriptions SET not_before = now(); \
        UPDATE onpar_queue._private_jobs SET run_at = now()",
    );
    wait_until(|| sql.number("SELECT count(*) FROM deliveries WHERE state = 'delivered'") == 50);
    let messages = slack.received();
    assert!(messages.len() <= 2, "{} messages", messages.len());
    for (_, message) in messages {
        says(&message, &["400 tests: &lt;!channel&gt; hipErrorNoDevice"]);
        assert!(message.len() < 6000 && !message.contains("<!"), "{message}");
    }
}

#[test]
fn email_reaches_a_real_mail_server_with_names_as_text() {
    let (folder, address) = (
        scratch(),
        TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap(),
    );
    let mut command = Command::new("timeout");
    command.args([
        "300",
        "aiosmtpd",
        "-n",
        "-l",
        &address.to_string(),
        "-c",
        "aiosmtpd.handlers.Mailbox",
    ]);
    let mut mail_server = command.arg(folder.path().join("mail")).spawn().unwrap();
    wait_until(|| TcpStream::connect(address).is_ok());
    let server = Server::start(&[
        "--smtp-url",
        &format!("smtp://{address}"),
        "--mail-from",
        "onpar <onpar@example.com>",
    ]);
    let project = Project::on(&server);
    says(
        project.command("subscription add email nobody").err,
        &["give email addresses"],
    );
    project
        .command("subscription add email a@example.com,b@example.com")
        .ok();
    for (day, verdict) in [(1, "pass"), (2, "fail")] {
        project.upload(CUDA, day, "", junit([("t[<b>]", "pass"), ("u", "pass")]));
        project.upload(ROCM, day, "", junit([("t[<b>]", verdict), ("u", "pass")]));
    }
    wait_until(|| project.last_delivery()["state"] == "delivered");
    Command::new("kill")
        .arg(mail_server.id().to_string())
        .status()
        .unwrap();
    mail_server.wait().unwrap();
    let file = folder
        .path()
        .join("mail/new")
        .read_dir()
        .unwrap()
        .exactly_one()
        .ok()
        .unwrap()
        .unwrap()
        .path();
    let subject = format!("Subject: [{}] 1 new gap on rocm/mi350", project.name);
    let expected = [
        &subject,
        "X-RcptTo: a@example.com, b@example.com",
        "Content-Type: text/plain",
        "m::C::t[<b>]",
    ];
    says(std::fs::read_to_string(file).unwrap(), &expected);
}

#[test]
fn with_two_servers_and_fifty_kills_each_event_is_recorded_once_and_delivered() {
    const KILLS: usize = 50;
    let (receiver, url) = (Mock::accepting(), external_database("events_and_kills"));
    let start = || Server::start(&[&LOOPBACK[..], &["--database-url", &url]].concat());
    let mut servers = [start(), start()];
    let first = Project::on(&servers[0]);
    first.subscribe(json!({ "kind": "webhook", "to": receiver.url, "events": ["regression"] }));
    first.night(1, "..", "..");
    first.upload(CUDA, 2, "", lettered(".."));
    let (name, mut random) = (first.name, StdRng::seed_from_u64(19));
    for round in 0..KILLS {
        let (project, platform) = (
            Project {
                server: &servers[round % 2],
                name: name.clone(),
            },
            format!("rocm/gfx{round}"),
        );
        project.upload(&platform, 1, "", lettered(".."));
        project.upload(&platform, 2, "", lettered(".F"));
        // The look begins a second after the last upload.
        std::thread::sleep(Duration::from_millis(random.random_range(800..1600)));
        let victim = random.random_range(0..2);
        servers[victim].kill();
        servers[victim] = start();
    }
    let ids = || {
        receiver
            .requests()
            .iter()
            .map(|head| headers(head)["webhook-id"].clone())
            .unique()
            .count()
    };
    wait_until(|| ids() == KILLS);
    let platforms = each(
        &Project {
            server: &servers[0],
            name,
        }
        .events(),
        "/data/platform",
    );
    let platforms = platforms.as_array().unwrap();
    assert!(
        platforms.len() == KILLS && platforms.iter().all_unique(),
        "{platforms:?}"
    );
}

#[test]
fn those_who_got_an_event_are_told_once_of_each_change_to_their_part() {
    let [everyone, only_a, only_b] = [(); 3].map(|()| Mock::accepting());
    let server = Server::start(&LOOPBACK);
    let project = Project::on(&server);
    for (receiver, query) in [(&everyone, ""), (&only_a, "a"), (&only_b, "b")] {
        project.subscribe(json!({
            "kind": "webhook",
            "to": receiver.url,
            "events": ["regression"],
            "where": query,
        }));
    }
    project.night(1, "...", "...");
    let first = project.night(2, "...", "FF.");
    server.settle();
    let mut retry = Value::Null;
    for _ in 0..2 {
        retry = project.upload(ROCM, 2, "&attempt=2", lettered(".F."));
        server.settle();
    }
    for receipt in [first, retry] {
        project.void_upload_of(&receipt);
        server.settle();
    }
    project.upload(ROCM, 2, "", lettered("..F"));
    server.settle();
    let sql = Sql::of(&server.folder);
    wait_until(|| sql.number("SELECT count(*) FROM deliveries WHERE state = 'waiting'") == 0);

    let bodies = everyone.bodies(4);
    let titles = [
        "2 new gaps on rocm/mi350",
        "Correction: 1 new gap on rocm/mi350",
        "Withdrawn: 1 new gap on rocm/mi350",
        "1 new gap on rocm/mi350",
    ];
    assert_eq!(each(&bodies, "/data/title"), json!(titles));
    assert_eq!(bodies[1]["data"]["withdraws"], bodies[0]["event"]);
    assert_eq!(bodies[2]["data"]["withdraws"], bodies[1]["event"]);
    says(&bodies[3]["data"]["details"], &["m::C::c"]);
    let requests = everyone.requests();
    let mut ids = requests
        .iter()
        .map(|head| headers(head)["webhook-id"].clone());
    assert!(ids.all_unique());

    for (receiver, cause) in [(only_a, "retry"), (only_b, "voided")] {
        let bodies = receiver.bodies(2);
        assert_eq!(each(&bodies, "/type"), json!(["regression", "withdrawal"]));
        assert_eq!(bodies[1]["data"]["withdraws"], bodies[0]["event"]);
        says(&bodies[1]["data"]["details"], &[cause]);
    }
}

#[test]
fn slack_is_told_of_a_passing_retry() {
    let slack = slack();
    let server = Server::start(&LOOPBACK);
    let project = Project::on(&server);
    project.subscribe(json!({ "kind": "slack", "to": slack.url }));
    project.regress();
    wait_until(|| project.last_delivery()["state"] == "delivered");
    project.upload(ROCM, 2, "&attempt=2", lettered(".."));
    assert_eq!(project.standing(), [""; 0]);

    // The quiet minutes after the first message pass at once.
    Sql::of(&server.folder).rows(
        "UPDATE subscriptions SET not_before = now(); \
        UPDATE onpar_queue._private_jobs SET run_at = now()",
    );
    says(
        &slack.bodies(2)[1],
        &["Withdrawn: 1 new gap", "retry", "m::C::b"],
    );
}

#[test]
fn a_subscription_takes_a_backend_and_warns_of_names_that_match_nothing() {
    let (server, receiver) = (Server::start(&LOOPBACK), Mock::accepting());
    let project = Project::on(&server);
    project.set_rules("[[known]]\nname = \"z\"\nreason = \"Later\"\nowner = \"math-libs\"");
    project.night(1, "..", "..");
    let subscribe = |platform: &str, query: &str| {
        let added = project.subscribe(json!({
            "kind": "webhook",
            "to": receiver.url,
            "platforms": [platform],
            "where": query,
        }));
        added["warnings"].clone()
    };
    assert_eq!(subscribe("rocm", ""), json!([]));
    assert_eq!(subscribe("", "owner:math-libs message:later"), json!([]));
    for (platform, query, warning) in [
        ("rocm/mi305", "", "did you mean `rocm/mi350`?"),
        ("rcom", "", "did you mean `rocm`?"),
        ("", "owner:math-lib", "did you mean `math-libs`?"),
        ("", "suite:n", "there is no suite `n`; did you mean `m`?"),
        ("", "bb", "there is no test `bb`; did you mean `b`?"),
        ("", "ticket:X-1", "there is no ticket `X-1`"),
    ] {
        says(subscribe(platform, query), &[warning]);
    }

    let add = format!("subscription add webhook {} --platform xpu", receiver.url);
    says(project.command(&add).err, &["there is no platform `xpu`"]);
    says(project.command("subscription list").err, &["`math-libs`?"]);
    let page = format!("/p/{}/subscriptions", project.name);
    says(
        server.call("GET", &page, Some(ADMIN), []).text,
        &["`math-libs`?"],
    );

    project.night(2, "..", ".F");
    assert_eq!(receiver.bodies(1)[0]["data"]["platform"], ROCM);
}
