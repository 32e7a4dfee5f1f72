//! Badges and `trend.svg`.

use quick_xml::events::Event;
use serde_json::json;

use crate::support::{ADMIN, Project, Reply, Server, junit};

const GREY: &str = "#6e7781";
const BADGE: &str = "badge.svg?platform=rocm/mi350";

/// Parity is 50%, today unless `query` gives a time.
fn upload_both(project: &Project, query: &str) {
    for (platform, verdict) in [("cuda/h100", "pass"), ("rocm/mi350", "skip")] {
        project
            .call(
                "POST",
                &format!("/uploads?platform={platform}&{query}"),
                junit([("a", "pass"), ("b", verdict)]),
            )
            .ok();
    }
}

fn fetch(project: &Project, image: &str, headers: &[(&str, &str)]) -> Reply {
    project
        .server
        .send("GET", &format!("/p/{}/{image}", project.name), headers, [])
        .unwrap()
}

/// The image's text, once it has proved to be well-formed XML that runs and loads nothing.
#[track_caller]
fn words(reply: &Reply) -> String {
    assert_eq!(
        (reply.status, reply.header("content-type")),
        (200, "image/svg+xml; charset=utf-8"),
        "{}",
        reply.text
    );
    assert!(
        !reply
            .text
            .contains(|letter| matches!(letter, '\0'..='\x08' | '\u{fffe}' | '\u{ffff}'))
    );
    let mut reader = quick_xml::Reader::from_str(&reply.text);
    let mut words = String::new();
    let mut depth = 0;
    loop {
        let event = reader.read_event().unwrap();
        depth +=
            i32::from(matches!(event, Event::Start(_))) - i32::from(matches!(event, Event::End(_)));
        match event {
            Event::Start(tag) | Event::Empty(tag) => {
                assert!(
                    !["script", "image", "b"].contains(&tag.name().as_ref()),
                    "{tag:?}"
                );
                assert!(
                    tag.attributes().all(|attribute| !attribute
                        .unwrap()
                        .key
                        .as_ref()
                        .starts_with("on")),
                    "{tag:?}"
                );
            }
            Event::Text(text) => words += &text,
            Event::GeneralRef(name) => {
                words += &quick_xml::escape::unescape(&format!("&{};", &*name)).unwrap()
            }
            Event::Eof => break,
            _ => {}
        }
    }
    assert_eq!(depth, 0);
    words
}

#[test]
fn a_badge_follows_complete_runs_of_the_default_branch_only() {
    let project = Project::new();
    let empty = fetch(&project, BADGE, &[]);
    assert!(words(&empty).contains("no such platform") && empty.text.contains(GREY));
    upload_both(&project, "commit=first");
    for query in [
        "commit=a&shard=1/2",
        "commit=b&partial=true",
        "commit=c&build=pr/1",
        "commit=d&branch=topic",
    ] {
        for platform in ["cuda/h100", "rocm/mi350"] {
            project
                .call(
                    "POST",
                    &format!("/uploads?platform={platform}&{query}"),
                    junit([("a", "pass")]),
                )
                .ok();
        }
    }
    let live = fetch(&project, BADGE, &[]);
    assert!(
        words(&live).contains("50.00%") && !live.text.contains(GREY),
        "{}",
        live.text
    );
    assert!(words(&fetch(&project, &format!("{BADGE}&branch=topic"), &[])).contains("100%"));
}

#[test]
fn an_old_number_is_grey_unless_it_is_pinned_to_a_current_release() {
    let project = Project::new();
    upload_both(&project, "commit=c1&time=2020-01-01");
    let old = fetch(&project, BADGE, &[]);
    assert!(words(&old).contains("days old") && old.text.contains(GREY));

    project
        .call(
            "POST",
            "/releases",
            json!({ "name": "v1", "commit": "c1" }).to_string(),
        )
        .ok();
    project
        .call(
            "PATCH",
            "/platforms",
            json!({ "platform": "rocm/mi350", "name": "rocm/gfx950" }).to_string(),
        )
        .ok();
    let pinned = |query: &str| fetch(&project, &format!("badge.svg?{query}"), &[]);
    for platform in ["rocm/mi350", "rocm/gfx950"] {
        let badge = pinned(&format!("platform={platform}&release=v1"));
        assert!(words(&badge).contains("50.00%") && !badge.text.contains(GREY));
        assert_eq!(badge.header("cache-control"), "public, max-age=86400");
    }
    project.call("PUT", "/releases/v1/supersede", []).ok();
    let superseded = pinned("platform=rocm/mi350&release=v1");
    assert!(words(&superseded).contains("50.00% (superseded)") && superseded.text.contains(GREY));
    assert_eq!(
        [
            pinned("platform=rocm/mi350&release=v2").status,
            pinned("platform=xpu&release=v1").status
        ],
        [404; 2]
    );
}

#[test]
fn user_text_is_escaped() {
    const TEXT: &str = r#"<b>&amp;" onload="x'</b>"#;
    let encoded: String =
        form_urlencoded::byte_serialize(format!("{TEXT}\u{ffff}").as_bytes()).collect();
    let project = Project::new();
    assert!(words(&fetch(&project, "trend.svg", &[])).contains("No comparison yet"));
    upload_both(&project, "commit=c1&time=2020-01-01");
    upload_both(
        &project,
        &format!("commit={encoded}&time=2020-01-02&label=driver={encoded}"),
    );
    assert!(
        words(&fetch(
            &project,
            &format!("{BADGE}&label={encoded}%01"),
            &[]
        ))
        .contains(TEXT)
    );
    let trend = fetch(&project, "trend.svg", &[]);
    assert!(words(&trend).contains(TEXT) && words(&trend).contains("rocm/mi350: 50.00%"));
    assert!(trend.text.contains("prefers-color-scheme") || trend.text.contains("light-dark("));
}

#[test]
fn an_image_is_sent_again_only_once_it_has_changed() {
    for image in [BADGE, "trend.svg"] {
        let project = Project::new();
        let first = fetch(&project, image, &[]);
        assert_eq!(first.header("cache-control"), "public, max-age=300");
        let known = format!("\"other\", {}", first.header("etag"));
        let again = fetch(&project, image, &[("if-none-match", &known)]);
        assert_eq!(
            (again.status, &*again.text, again.header("etag")),
            (304, "", first.header("etag"))
        );
        upload_both(&project, "commit=c1");
        assert!(words(&fetch(&project, image, &[("if-none-match", &known)])).contains("50.00%"));
    }
}

#[test]
fn a_private_projects_images_need_a_token_and_stay_out_of_shared_caches() {
    let project = Project::new();
    upload_both(&project, "commit=c1");
    project
        .call("PATCH", "", json!({ "private": true }).to_string())
        .ok();
    let absent = Project {
        server: project.server,
        name: "absent".into(),
    };
    for image in [BADGE, "trend.svg"] {
        let refused = fetch(&project, image, &[]);
        assert!(refused.status >= 400 && !refused.text.contains("50.00"));
        assert_eq!(refused.status, fetch(&absent, image, &[]).status);
        let shown = fetch(
            &project,
            image,
            &[("authorization", &format!("Bearer {ADMIN}"))],
        );
        assert_eq!(
            (shown.status, shown.header("cache-control")),
            (200, "private, max-age=300")
        );
    }
}

#[test]
fn links_come_from_the_public_url_whether_or_not_a_proxy_strips_its_prefix() {
    let server = Server::start(&["--public-url", "https://ci.example.com/tools/onpar/"]);
    let project = Project::on(&server);
    upload_both(&project, "commit=c1");
    project
        .call(
            "POST",
            "/releases",
            json!({ "name": "v1", "commit": "c1" }).to_string(),
        )
        .ok();
    let home = format!("https://ci.example.com/tools/onpar/p/{}", project.name);
    for prefix in ["", "/tools/onpar"] {
        let get = |path: String| {
            server
                .send(
                    "GET",
                    &format!("{prefix}{path}"),
                    &[("host", "other.example.com")],
                    [],
                )
                .unwrap()
        };
        assert!(words(&get(format!("/p/{}/{BADGE}", project.name))).contains("50.00%"));
        let api = format!("/api/v1/projects/{}", project.name);
        assert!(
            get(format!("{api}/releases/v1/notes.md"))
                .text
                .contains(&format!("({home}/releases/v1)"))
        );
        let gate = get(format!("{api}/gate?platform=rocm/mi350&commit=c1")).ok();
        assert!(
            gate["url"]
                .as_str()
                .unwrap()
                .starts_with(&format!("{home}/compare?target="))
        );
    }
}
