//! What changes with time alone.

use serde_json::json;
use time::macros::datetime;

use crate::nights::{ROCM, lettered, says};
use crate::support::{Project, Server};

#[test]
fn reasons_expire_and_gaps_age_while_nothing_is_uploaded() {
    let server = Server::start_at(datetime!(2026-01-02 06:00 UTC));
    let project = Project::on(&server);
    project.night(1, "..", ".s");
    project.set_rules("[[known]]\nname = 'b'\nreason = 'Slow'\nexpires = 2026-01-10");
    let explained = || project.get("/ledger")["explained_gaps"].clone();
    let over_a_month_old = || project.get("/ledger?older_than=30")["gaps"]["total"].clone();
    let page = |path: &str| {
        server
            .call("GET", &format!("/p/{}{path}", project.name), None, [])
            .text
    };
    says(page(""), &["24 hours ago"]);

    server.set_time(datetime!(2026-01-10 23:59 UTC));
    assert_eq!([explained(), over_a_month_old()], [1, 0]);
    assert_eq!(project.get("/overview")["platforms"][0]["stale"], false);
    server.set_time(datetime!(2026-01-11 00:00 UTC));
    assert_eq!([explained(), over_a_month_old()], [0, 0]);
    server.set_time(datetime!(2026-01-31 06:00 UTC));
    assert_eq!(over_a_month_old(), 1);
    says(
        page(&format!("/badge.svg?platform={ROCM}")),
        &["30 days old"],
    );
}

#[test]
fn what_is_stored_gets_its_time_from_the_same_clock() {
    let server = Server::start_at(datetime!(2020-05-06 07:08 UTC));
    let project = Project::on(&server);
    let run = project
        .call(
            "POST",
            &format!("/uploads?platform={ROCM}&commit=a"),
            lettered("."),
        )
        .ok()["run"]
        .clone();
    project.token_for("ci", "upload");
    server.set_time(datetime!(2020-05-07 00:00 UTC));
    let token = project.call("DELETE", "/tokens/ci", []).ok();
    let run = project.get(&format!("/runs/{run}"));
    let at_the_start = [
        &run["time"],
        &run["uploads"][0]["uploaded"]["at"],
        &token["created_at"],
    ];
    assert_eq!(at_the_start, [&json!("2020-05-06T07:08:00Z"); 3]);
    assert_eq!(token["revoked_at"], "2020-05-07T00:00:00Z");
}
