//! What must be true of the pages for any upload. The browser tests walk through them.

use scraper::{ElementRef, Html, Selector};
use serde_json::json;

use crate::nights::collapse_whitespace;
use crate::support::{ADMIN, Project, Reply, Server, junit};

const ODD: &str = r#"t[<script>alert(1)</script> & "q" / ? # % + é\]"#;

/// Returns an attribute of each element that matches, or its text if it has no such attribute.
pub fn select(page: &Reply, selector: &str, attribute: &str) -> Vec<String> {
    let html = Html::parse_document(&page.text);
    let selector = Selector::parse(selector).unwrap();
    html.select(&selector)
        .map(|element| match element.attr(attribute) {
            Some(value) => value.to_owned(),
            None => text_as_shown(element),
        })
        .collect()
}

fn text_as_shown(element: ElementRef<'_>) -> String {
    let text: String = element.text().collect();
    match element.value().name() {
        "pre" | "textarea" => text,
        _ => collapse_whitespace(&text),
    }
}

pub fn with_a_regression(server: &Server) -> Project<'_> {
    let project = Project::on(server);
    for (day, verdict) in [(1, "pass"), (2, "fail:<img src=x onerror=alert(1)>")] {
        project.upload("cuda/h100", day, "", junit([(ODD, "pass"), ("b", "pass")]));
        project.upload(
            "rocm/mi350",
            day,
            "&label=%3Cimg%3E=%3Cscript%3E",
            junit([(ODD, verdict), ("b", "pass")]),
        );
    }
    project
        .call(
            "POST",
            "/releases",
            json!({ "name": "v1", "commit": "c2" }).to_string(),
        )
        .ok();
    project
}

const PAGES: [&str; 23] = [
    "/set-up",
    "/activity",
    "/report?from=2026-01-02&to=2026-01-09",
    "/support",
    "/support?by=suite&columns=function",
    "/releases/v1/support",
    "/ledger?rerun=pytest&where=script",
    "/trend?where=script",
    "",
    "/trend",
    "/compare?platform=rocm/mi350",
    "/compare/timing?platform=rocm/mi350",
    "/movement?platform=rocm/mi350",
    "/runs",
    "/search?q=script",
    "/flaky?steady=true",
    "/ledger",
    "/ledger/attention",
    "/ledger/sources",
    "/rules",
    "/releases",
    "/releases/v1",
    "/releases/v1/gaps?platform=rocm/mi350",
];

#[test]
fn user_text_is_escaped_and_every_test_links_to_its_page() {
    let project = with_a_regression(Server::shared());
    let mut links = Vec::new();
    for path in PAGES {
        let page = project
            .server
            .call("GET", &format!("/p/{}{path}", project.name), None, []);
        assert_eq!(page.status, 200, "{path}");
        assert!(
            page.header("content-security-policy")
                .starts_with("default-src 'none'")
        );
        assert_eq!(
            select(&page, "main script, main img[onerror], [style]", ""),
            [""; 0],
            "{path}"
        );
        links.extend(select(&page, "a.name[href*='name=t']", "href"));
    }
    assert!(links.len() >= 7, "{links:?}");
    for link in links {
        assert_eq!(
            select(&project.server.call("GET", &link, None, []), "h1", ""),
            [ODD]
        );
    }
}

#[test]
fn an_empty_project_shows_the_next_commands_and_no_page_fails() {
    let project = Project::new();
    let get = |path: &str| {
        project
            .server
            .call("GET", &format!("/p/{}{path}", project.name), None, [])
    };
    assert!(
        select(&get(""), "pre", "")[0].contains("onpar upload baseline.xml --platform cuda/h100")
    );
    for path in PAGES {
        assert_eq!(
            get(path).status,
            if path.contains("mi350") || path.contains("v1") {
                404
            } else {
                200
            },
            "{path}"
        );
    }
}

#[test]
fn an_error_page_says_what_does_exist() {
    let project = with_a_regression(Server::shared());
    let page = project.server.call(
        "GET",
        &format!("/p/{}/compare?platform=rocm/mi35", project.name),
        None,
        [],
    );
    assert_eq!(page.status, 404);
    assert!(select(&page, "main p", "")[0].contains("there are cuda/h100, rocm/mi350"));
}

#[test]
fn a_private_project_shows_nothing_until_a_sign_in_and_a_cookie_cannot_be_forged() {
    let project = with_a_regression(Server::shared());
    let server = project.server;
    let home = format!("/p/{}", project.name);
    project
        .call("PATCH", "", json!({ "private": true }).to_string())
        .ok();
    for path in PAGES.into_iter().chain([
        "/badge.svg?platform=rocm/mi350",
        "/trend.svg",
        "/triage",
        "/nowhere",
    ]) {
        let page = server.call("GET", &format!("{home}{path}"), None, []);
        assert!(
            page.status == 404 && !page.text.contains("h100") && !page.text.contains("50.00"),
            "{path}"
        );
    }
    assert!(!select(&server.call("GET", "/", None, []), "a", "href").contains(&home));

    let token = project
        .call(
            "POST",
            "/tokens",
            json!({ "name": "editor", "scope": "edit" }).to_string(),
        )
        .ok();
    let sign_in = |token: &str| {
        server.call(
            "POST",
            &format!("{home}/sign-in?next=//example.com"),
            None,
            format!("token={token}"),
        )
    };
    assert_eq!(sign_in("onpar_wrong").status, 403);
    let signed_in = sign_in(token["token"].as_str().unwrap());
    assert_eq!(signed_in.header("location"), home);
    let (cookie, flags) = signed_in.header("set-cookie").split_once(';').unwrap();
    assert!(flags.contains("HttpOnly"));

    let send = |method, path: &str, site| {
        server
            .send(
                method,
                path,
                &[("cookie", cookie), ("sec-fetch-site", site)],
                "save=true&text=%23",
            )
            .unwrap()
            .status
    };
    assert_eq!(send("POST", &format!("{home}/rules"), "cross-site"), 403);
    assert_eq!(
        send(
            "PUT",
            &format!("/api/v1/projects/{}/rules", project.name),
            "same-origin"
        ),
        401
    );
    assert_eq!(project.get("/rules")["version"], 0);
    assert_eq!(send("POST", &format!("{home}/rules"), "same-origin"), 303);
    assert_eq!(project.get("/rules")["changed"]["by"], "editor");

    let status = || {
        server
            .send("GET", &home, &[("cookie", cookie)], [])
            .unwrap()
            .status
    };
    assert_eq!(status(), 200);
    project.call("DELETE", "/tokens/editor", []).ok();
    assert_eq!(status(), 404);
}

#[test]
fn behind_a_proxy_every_link_has_the_prefix() {
    let server = Server::start(&["--public-url", "https://ci.example.com/onpar"]);
    assert!(
        select(&server.call("GET", "/onpar", None, []), "pre", "")[0]
            .contains("ONPAR_URL=https://ci.example.com/onpar")
    );
    let project = with_a_regression(&server);
    for (prefix, path) in ["", "/onpar"]
        .into_iter()
        .flat_map(|prefix| PAGES.map(|path| (prefix, path)))
    {
        let path = format!("/p/{}{path}", project.name);
        let page = server.call("GET", &format!("{prefix}{path}"), Some(ADMIN), []);
        // A comparison is shared in its pinned form.
        let shared = select(&page, "a.share", "href")
            .pop()
            .unwrap_or(format!("/onpar{path}"));
        assert_eq!(
            select(&page, "[property='og:url']", "content"),
            [format!("https://ci.example.com{shared}")]
        );
        let links = [
            select(&page, "[href^='/']", "href"),
            select(&page, "[src]", "src"),
            select(&page, "[action]", "action"),
        ]
        .concat();
        assert!(
            links
                .iter()
                .all(|link| link.starts_with("/onpar/") && !link.starts_with("/onpar/onpar")),
            "{path}"
        );
    }
}
