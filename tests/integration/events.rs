//! What is recorded as an event, and what is not.

use itertools::Itertools;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use serde_json::{Value, json};
use time::macros::datetime;
use time::{Duration, OffsetDateTime};

use crate::backup::{external_database, restore, stored_backup};
use crate::nights::{CUDA, ROCM, each, lettered, says};
use crate::queue::{server_on, wait_until};
use crate::support::sql::Sql;
use crate::support::{ADMIN, Project, Server, junit};

/// Noon on that day of January 2026, whose first Monday is the 5th.
pub fn noon(day: u32) -> OffsetDateTime {
    datetime!(2025-12-31 12:00 UTC) + Duration::days(day.into())
}

impl Project<'_> {
    /// Oldest first, once the server has looked at everything.
    pub fn events(&self) -> Value {
        self.server.settle();
        self.get("/events?per_page=1000")["items"]
            .as_array()
            .unwrap()
            .iter()
            .rev()
            .cloned()
            .collect()
    }

    fn titles(&self) -> Value {
        each(&self.events(), "/data/title")
    }

    /// Returns the regressions and recoveries that are not withdrawn, sorted, each as
    /// `regression c1..c2 a,b`.
    pub fn standing(&self) -> Vec<String> {
        let mut standing = Vec::new();
        for event in self.events().as_array().unwrap() {
            let data = &event["data"];
            if !event["withdrawn"].is_null() || data["tests"].is_null() {
                continue;
            }
            let tests = data["tests"]["items"].as_array().unwrap();
            let names = tests.iter().map(|test| &test["name"]).join(",");
            let (from, to) = (&data["from"]["commit"], &data["to"]["commit"]);
            let line = format!("{} {from}..{to} {names}", event["type"]);
            standing.push(line.replace('"', ""));
        }
        standing.sort();
        standing
    }

    /// Voids the upload that gave this receipt.
    pub fn void_upload_of(&self, receipt: &Value) {
        let upload = &receipt["upload"];
        self.command(&format!("run void --upload {upload}")).ok();
    }

    /// The server's clock must be one that can be moved, and this its only project.
    fn go_to(&self, day: u32) {
        self.server.settle();
        self.server.set_time(noon(day));
        let (sql, query) = (
            Sql::of(&self.server.folder),
            format!(
                "SELECT count(*) FROM event_cursors WHERE state ->> 'day' = '{}'",
                noon(day).date()
            ),
        );
        wait_until(|| sql.number(&query) == 1);
    }
}

#[test]
fn a_regression_names_its_tests_reason_commits_and_labels() {
    let server = Server::start(&[]);
    let project = Project::on(&server);
    for (day, target, driver) in [(1, "....s", "6.3"), (2, "FF...", "6.4")] {
        project.upload(CUDA, day, "", lettered("....."));
        project.upload(
            ROCM,
            day,
            &format!("&label=rocm={driver}"),
            lettered(target),
        );
    }
    let events = project.events();
    assert_eq!(each(&events, "/type"), json!(["regression", "recovery"]));
    let data = &events[0]["data"];
    assert_eq!(each(&data["tests"]["items"], "/name"), json!(["a", "b"]));
    says(
        &data["details"],
        &[
            "from 80.00% to 60.00%, between c1 and c2",
            "6.3",
            "2 tests: wrong result",
        ],
    );
    assert_eq!(
        server
            .call(
                "GET",
                data["url"]
                    .as_str()
                    .unwrap()
                    .strip_prefix(&server.url)
                    .unwrap(),
                None,
                []
            )
            .status,
        200
    );
    assert_eq!(
        project.get(&format!("/events?type=recovery&platform={ROCM}"))["total"],
        1
    );
    assert_eq!(project.get(&format!("/events?platform={CUDA}"))["total"], 0);
}

#[test]
fn only_a_recent_complete_run_is_news_and_only_once() {
    let server = Server::start(&[]);
    let project = Project::on(&server);
    project.night(15, "....", "....");
    project.upload(CUDA, 16, "", lettered("...."));
    project.upload(ROCM, 16, "&shard=1/2", lettered("F.--"));
    assert_eq!(project.titles(), json!([]), "half a run");
    project.upload(ROCM, 16, "&shard=2/2", lettered("--.."));
    let told = json!(["1 new gap on rocm/mi350"]);
    assert_eq!(project.titles(), told);

    project.upload(ROCM, 16, "&shard=1/2&attempt=2", lettered("F.--"));
    project.night(1, "....", "....");
    project.night(2, "....", "FFFF");
    project.upload(ROCM, 16, "&pull_request=7&branch=fix", lettered("FFFF"));
    assert_eq!(
        project.titles(),
        told,
        "a retry, a backfill and a pull request"
    );
    project.set_rules("[[exclude]]\nname = \"a\"\nreason = \"Later\"");
    assert_eq!(project.titles(), told, "a change of rules");
    assert_eq!(project.standing(), ["regression c15..c16 a"]);
}

#[test]
fn a_flaky_test_stops_being_news_and_a_listed_one_that_passes_is() {
    let server = Server::start(&[]);
    let project = Project::on(&server);
    project.call("PUT", "/skip-lists/off", "C.b").ok();
    for (day, target) in (1..).zip([".s", "Fs", ".s", "Fs", ".s"]) {
        project.night(day, ".s", target);
        server.settle();
    }
    let before = project.events().as_array().unwrap().len();
    project.night(6, ".s", "F.");
    let events = project.events();
    assert_eq!(
        each(&events.as_array().unwrap()[before..].into(), "/data/title"),
        json!(["1 test now passes on rocm/mi350"])
    );
    says(
        &events[before]["data"]["details"],
        &["A skip list still has 1", "m::C::b"],
    );
}

#[test]
fn a_test_that_wavers_slowly_or_on_the_baseline_stops_being_news() {
    let server = Server::start(&[]);
    let project = Project::on(&server);
    for (day, verdict) in (1..).zip(".FFF.FFF.FFF.".chars()) {
        project.night(
            day,
            if day == 6 { "..F" } else { "..." },
            &format!(".{verdict}F"),
        );
        server.settle();
    }
    let events = project.events();
    assert_eq!(
        each(&events, "/type"),
        json!(["regression", "recovery", "regression"])
    );
    assert_eq!(each(&events, "/data/tests/total"), json!([1, 1, 1]));
}

#[test]
fn dates_bring_held_back_runs_expiry_the_report_and_silence_once_each() {
    let server = Server::start_at(noon(1));
    let project = Project::on(&server);
    project.set_rules("[[known]]\nname = \"b\"\nreason = \"Driver bug\"\nexpires = 2026-01-14");
    for day in 1..=7 {
        project.go_to(day);
        project.upload(CUDA, day, "", lettered(".."));
        project.upload(
            ROCM,
            day,
            if day < 4 { "" } else { "&shard=1/2" },
            lettered(".F"),
        );
    }
    for day in [8, 11, 12, 20, 27] {
        project.go_to(day);
    }
    let expected = [
        "The week of 2025-12-29 to 2026-01-04",
        "rocm/mi350 has had no complete run since 2026-01-04",
        "A reason expires after 2026-01-14: Driver bug",
        "cuda/h100 has sent no run for 4 days",
        "rocm/mi350 has sent no run for 4 days",
        "The week of 2026-01-05 to 2026-01-11",
    ];
    assert_eq!(project.titles(), json!(expected));

    project.upload(ROCM, 4, "&shard=2/2", lettered("--s"));
    let held_back = &project.events()[1];
    says(&held_back["withdrawn"]["because"], &["counts now"]);
}

#[test]
fn the_feed_has_releases_as_text_and_needs_a_private_projects_token() {
    let server = Server::start(&[]);
    let project = Project::on(&server);
    for (day, verdict) in [(1, "pass"), (2, "fail")] {
        project.upload(
            CUDA,
            day,
            "",
            junit([("t[<b>&]]>]", "pass"), ("u", "pass")]),
        );
        project.upload(
            ROCM,
            day,
            "",
            junit([("t[<b>&]]>]", verdict), ("u", "pass")]),
        );
    }
    server.settle();
    project.command("release create v1 --commit c1").ok();
    project.command("release supersede v1 --reason Early").ok();
    project
        .call("PATCH", "", json!({ "private": true }).to_string())
        .ok();
    assert_eq!(
        project.titles(),
        json!([
            "1 new gap on rocm/mi350",
            "Release v1 was made, at c1",
            "Release v1 is superseded"
        ])
    );

    let path = format!("/p/{}/feed.atom", project.name);
    assert_eq!(server.call("GET", &path, None, []).status, 401);
    let basic = base64::Engine::encode(
        &base64::prelude::BASE64_STANDARD,
        format!("token:{}", project.token_for("reader", "read")),
    );
    let feed = server
        .send(
            "GET",
            &path,
            &[("authorization", &format!("Basic {basic}"))],
            [],
        )
        .unwrap()
        .text;
    assert_eq!(feed, server.call("GET", &path, Some(ADMIN), []).text);
    let mut reader = quick_xml::Reader::from_str(&feed);
    let tags = std::iter::from_fn(|| {
        Some(reader.read_event().unwrap()).filter(|event| *event != quick_xml::events::Event::Eof)
    });
    assert_eq!(
        tags.filter(|event| matches!(event, quick_xml::events::Event::Start(_)))
            .count(),
        6 + 3 * 5,
        "{feed}"
    );
}

#[test]
fn an_upgraded_database_tells_nothing_of_its_past() {
    let url = external_database("first_events");
    restore(&stored_backup(1), &url).ok();
    let project = Project {
        server: &server_on(&url),
        name: "kept".into(),
    };
    assert_eq!(project.titles(), json!([]));
    let all_pass = junit((1..=5).map(|number| (format!("test_{number}"), "pass")));
    project.upload(CUDA, 4, "", all_pass.clone());
    project.upload(ROCM, 4, "&label=driver=7", all_pass);
    assert_eq!(project.titles(), json!(["1 test now passes on rocm/mi350"]));
}

#[test]
fn a_target_waits_for_the_baseline_of_its_commit() {
    let server = Server::start(&[]);
    let project = Project::on(&server);
    project.night(1, "...", "...");
    // Upstream has removed `c`, so against the older baseline it would look missed.
    for day in [2, 3, 4] {
        project.upload(ROCM, day, "", lettered(".F-"));
        assert_eq!(project.titles(), json!([]));
    }
    project.upload(CUDA, 2, "", lettered("..-"));
    assert_eq!(project.titles(), json!(["1 new gap on rocm/mi350"]));
    assert_eq!(project.standing(), ["regression c1..c2 b"]);
}

#[test]
fn a_series_waits_for_the_baseline_of_the_same_series() {
    let server = Server::start(&[]);
    let project = Project::on(&server);
    let upload = |platform, day, python, verdicts| {
        let label = format!("&label=python={python}");
        project.upload(platform, day, &label, lettered(verdicts));
    };
    for day in [1, 2] {
        for platform in [CUDA, ROCM] {
            upload(platform, day, "3.10", "..s");
            upload(platform, day, "3.12", "...");
        }
    }
    upload(CUDA, 3, "3.12", "...");
    upload(ROCM, 3, "3.10", ".Fs");
    assert_eq!(project.titles(), json!([]));
    upload(CUDA, 3, "3.10", "..s");
    assert_eq!(project.standing(), ["regression c2..c3 b"]);
}

#[test]
fn a_target_that_never_shares_a_commit_with_its_baseline_does_not_wait() {
    let server = Server::start(&[]);
    let project = Project::on(&server);
    for (day, target) in [(1, ".."), (3, ".."), (5, ".F")] {
        project.upload(CUDA, day, "", lettered(".."));
        project.upload(ROCM, day + 1, "", lettered(target));
    }
    assert_eq!(project.standing(), ["regression c4..c6 b"]);
}

#[test]
fn a_baseline_that_never_comes_delays_an_event_by_a_day() {
    let server = Server::start_at(noon(6));
    let project = Project::on(&server);
    project.night(5, "..", "..");
    project.upload(ROCM, 6, "", lettered(".F"));
    assert_eq!(project.titles(), json!([]));

    project.go_to(7);
    assert_eq!(project.standing(), ["regression c5..c6 b"]);
    says(project.events(), &["The usual baseline run has not come"]);

    project.upload(CUDA, 6, "", lettered(".F"));
    assert_eq!(project.standing(), [""; 0]);
}

#[test]
fn a_night_of_two_jobs_is_told_once_with_both_failures() {
    let server = Server::start(&[]);
    let project = Project::on(&server);
    for day in 1..=4 {
        project.upload(CUDA, day, "", lettered("...."));
        let (first, second) = if day == 4 {
            ("F.--", "--.F")
        } else {
            ("..--", "--..")
        };
        project.upload(ROCM, day, "&job=nn", lettered(first));
        assert_eq!(project.titles(), json!([]));
        project.upload(ROCM, day, "&job=linalg", lettered(second));
    }
    assert_eq!(project.titles(), json!(["2 new gaps on rocm/mi350"]));
    assert_eq!(project.standing(), ["regression c3..c4 a,d"]);
}

#[test]
fn a_void_marks_its_event_everywhere_and_the_next_run_is_compared_anew() {
    let server = Server::start(&[]);
    let project = Project::on(&server);
    project.night(1, "...", "...");
    let wrong = project.night(2, "...", "FF.");
    project.night(3, "...", ".F.");
    let before = ["recovery c2..c3 a", "regression c1..c2 a,b"];
    assert_eq!(project.standing(), before);

    project.void_upload_of(&wrong);
    assert_eq!(project.standing(), ["regression c1..c3 b"]);
    says(&project.events()[0]["withdrawn"]["because"], &["voided"]);
    let page = |path: &str| {
        let path = format!("/p/{}/{path}", project.name);
        server.call("GET", &path, Some(ADMIN), []).text
    };
    says(page("activity"), &["<s>2 new gaps on rocm/mi350</s>"]);
    says(page("feed.atom"), &["Withdrawn: 2 new gaps", "voided"]);

    let upload = &wrong["upload"];
    project
        .command(&format!("run void --upload {upload} --undo"))
        .ok();
    assert_eq!(project.standing(), before);
}

#[test]
fn a_retry_withdraws_an_event_of_any_age() {
    let server = Server::start(&[]);
    let project = Project::on(&server);
    project.night(1, "..", "..");
    project.night(2, "..", "FF");
    server.settle();
    project.night(20, "..", "FF");
    server.settle();

    project.upload(ROCM, 2, "&attempt=2", lettered(".F"));
    assert_eq!(project.standing(), ["regression c1..c2 b"]);
    let events = project.events();
    assert_eq!(events[0]["withdrawn"]["replaced_by"], events[1]["event"]);
}

#[test]
fn runs_that_arrive_too_fast_to_be_recent_are_told_as_one_step() {
    let server = Server::start(&[]);
    let project = Project::on(&server);
    project.night(1, "..", "..");
    server.settle();
    project.night(20, "..", ".F");
    server.settle();
    // As if nothing had been recorded while these arrived.
    Sql::of(&server.folder).rows("DELETE FROM events");
    let first_run = &project.compared(1)["target"]["run"];
    Sql::of(&server.folder).rows(&format!(
        "UPDATE event_cursors SET state = jsonb_set(state, '{{series}}', (
             SELECT jsonb_object_agg(key, value || '{{\"told\": {first_run}, \"checked\": []}}')
             FROM jsonb_each(state -> 'series')))"
    ));
    project.upload(ROCM, 30, "", lettered(".F"));
    assert_eq!(project.standing(), ["regression c1..c20 b"]);
}

#[test]
fn the_order_and_repetition_of_uploads_do_not_change_the_events_that_stand() {
    let mut uploads = vec![
        (CUDA, 1, "", "...."),
        (CUDA, 2, "", "...-"),
        (CUDA, 3, "", "...-"),
        (ROCM, 1, "", "..F."),
        (ROCM, 2, "", "FFF-"),
        (ROCM, 2, "&attempt=2", ".FF-"),
        (ROCM, 3, "", ".F.-"),
        (ROCM, 3, "", ".F.-"),
    ];
    let server = Server::start(&[]);
    let projects: Vec<_> = (0..12).map(|_| Project::on(&server)).collect();
    let mut random = StdRng::seed_from_u64(25);
    let mut orders = Vec::new();
    for _ in &projects {
        orders.push(uploads.clone());
        uploads.shuffle(&mut random);
    }

    for turn in 0..uploads.len() {
        for (project, order) in projects.iter().zip(&orders) {
            let (platform, day, more, verdicts) = order[turn];
            project.upload(platform, day, more, lettered(verdicts));
        }
        server.settle();
    }
    for (project, order) in projects.iter().zip(&orders) {
        let expected = ["recovery c2..c3 c", "regression c1..c2 b"];
        assert_eq!(project.standing(), expected, "{order:?}");
    }
}

#[test]
fn an_event_and_a_cursor_of_an_earlier_release_are_corrected_too() {
    let server = Server::start(&[]);
    let project = Project::on(&server);
    project.night(1, "..", "..");
    let wrong = project.night(2, "..", ".F");
    server.settle();
    Sql::of(&server.folder).rows(
        "UPDATE events SET content = content - 'uploads' - 'withdrawn';
         UPDATE event_cursors SET state = jsonb_set(state - 'rules_version', '{series}', (
             SELECT jsonb_object_agg(
                 key, value - 'checked' - 'lacks_baseline_since' || '{\"before\": null}')
             FROM jsonb_each(state -> 'series')))",
    );
    assert_eq!(project.standing(), ["regression c1..c2 b"]);
    project.void_upload_of(&wrong);
    assert_eq!(project.standing(), [""; 0]);
}
