//! What is recorded as an event, and what is not.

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
fn only_a_newest_complete_run_is_news_and_only_once() {
    let server = Server::start(&[]);
    let project = Project::on(&server);
    project.night(5, "....", "....");
    project.upload(CUDA, 6, "", lettered("...."));
    project.upload(ROCM, 6, "&shard=1/2", lettered("F.--"));
    assert_eq!(project.titles(), json!([]), "half a run");
    project.upload(ROCM, 6, "&shard=2/2", lettered("--.."));
    let told = json!(["1 new gap on rocm/mi350"]);
    assert_eq!(project.titles(), told);

    project.upload(ROCM, 6, "&shard=1/2&attempt=2", lettered("F.--"));
    project.night(1, "....", "....");
    project.night(2, "....", "FFFF");
    project.upload(ROCM, 6, "&pull_request=7&branch=fix", lettered("FFFF"));
    assert_eq!(
        project.titles(),
        told,
        "a retry, a backfill and a pull request"
    );
    project.set_rules("[[exclude]]\nname = \"a\"\nreason = \"Later\"");
    assert_eq!(project.titles(), told, "a change of rules");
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
    assert_eq!(server.call("GET", &path, None, []).status, 404);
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
    project.upload(
        ROCM,
        4,
        "&label=driver=7",
        junit((1..=5).map(|number| (format!("test_{number}"), "pass"))),
    );
    assert_eq!(project.titles(), json!(["1 test now passes on rocm/mi350"]));
}
