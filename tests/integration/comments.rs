//! `onpar gate --comment`, against mocks of GitHub's and GitLab's APIs.

use std::sync::{Arc, Mutex};

use regex::regex;
use serde_json::{Value, json};

use crate::mock::{Mock, response};
use crate::nights::{CUDA, Desk, ROCM, lettered, says};
use crate::support::{Project, Ran};

type Comments = Arc<Mutex<Vec<Value>>>;

/// Pull request 7 has 130 comments by someone else. Only the token `writer` may add or edit one.
fn forge(is_github: bool) -> (Mock, Comments) {
    let (author, list, edit) = match is_github {
        true => (
            "user",
            "/repos/o/r/issues/7/comments",
            "PATCH /repos/o/r/issues/comments/",
        ),
        false => (
            "author",
            "/projects/12/merge_requests/7/notes",
            "PUT /projects/12/merge_requests/7/notes/",
        ),
    };
    let others = (0..130)
        .map(|id| json!({ "id": id, "body": "Looks good", author: { "id": 1, "type": "User" } }));
    let comments: Comments = Arc::new(Mutex::new(others.collect()));
    let shared = Arc::clone(&comments);
    let mock = Mock::reading_bodies(move |_, head, body| {
        let mut comments = shared.lock().unwrap();
        let request = head.split(" HTTP/").next().unwrap();
        let number = |pattern: &regex::Regex| {
            pattern
                .captures(request)
                .map(|found| found[1].parse::<usize>().unwrap())
        };
        let text = serde_json::from_str::<Value>(body).unwrap_or_default()["body"].clone();
        if request == "GET /user" {
            return if is_github {
                response(403, "{}")
            } else {
                response(200, json!({ "id": 2 }))
            };
        } else if request.starts_with(&format!("GET {list}")) {
            let size = number(regex!(r"per_page=(\d+)")).unwrap_or(20).min(100);
            let page = comments
                .chunks(size)
                .nth(number(regex!(r"[?&]page=(\d+)")).unwrap_or(1) - 1);
            return response(200, json!(page.unwrap_or_default()));
        } else if !head.contains("authorization: Bearer writer") {
            return response(
                403,
                json!({ "message": "Resource not accessible by integration" }),
            );
        } else if let Some(id) = request.strip_prefix(edit) {
            comments[id.parse::<usize>().unwrap()]["body"] = text;
            return response(200, "{}");
        }
        assert_eq!(request, format!("POST {list}"));
        let comment =
            json!({ "id": comments.len(), "body": text, author: { "id": 2, "type": "Bot" } });
        comments.push(comment.clone());
        response(201, comment)
    });
    (mock, comments)
}

fn with_a_pull_request() -> Project<'static> {
    let project = Project::new();
    project.night(1, "...", "..F");
    project.upload("xpu/pvc", 1, "", lettered("..."));
    for (platform, verdicts) in [(CUDA, "..."), (ROCM, "F.."), ("xpu/pvc", "...")] {
        project.upload(
            platform,
            2,
            "&pull_request=7&branch=fix",
            lettered(verdicts),
        );
    }
    project
}

fn gate(project: &Project<'_>, variables: &[(&str, &str)], platform: &str) -> Ran {
    Desk::with(&[]).online(
        project,
        variables,
        &format!("gate --comment --commit c2 --pull-request 7 --platform {platform}"),
    )
}

#[test]
fn each_job_keeps_its_own_section_of_one_comment() {
    for is_github in [true, false] {
        let (project, (mock, comments)) = (with_a_pull_request(), forge(is_github));
        let variables = match is_github {
            true => [
                ("GITHUB_API_URL", &*mock.url),
                ("GITHUB_REPOSITORY", "o/r"),
                ("GITHUB_TOKEN", "writer"),
            ],
            false => [
                ("CI_API_V4_URL", &*mock.url),
                ("CI_PROJECT_ID", "12"),
                ("GITLAB_TOKEN", "writer"),
            ],
        };
        let own = || {
            comments.lock().unwrap()[130..]
                .iter()
                .map(|it| it["body"].as_str().unwrap().to_owned())
                .collect::<Vec<_>>()
        };
        assert_eq!(gate(&project, &variables, ROCM).code, 1);
        let first = own().remove(0);
        says(
            &first,
            &[
                "gate failed: rocm/mi350",
                "| m::C::a | failed",
                "### Fixed",
                "| m::C::c |",
                "/compare?target=",
            ],
        );

        // Somebody copies the comment, marks and all.
        comments.lock().unwrap()[5]["body"] = first.clone().into();
        gate(&project, &variables, "xpu/pvc").ok();
        project.upload(
            ROCM,
            2,
            "&pull_request=7&branch=fix&attempt=2",
            lettered("..."),
        );
        gate(&project, &variables, ROCM).ok();
        let [body] = &own()[..] else {
            panic!("{:?}", own())
        };
        says(body, &["gate passed: rocm/mi350", "gate passed: xpu/pvc"]);
        assert!(!body.contains("gate failed"), "{body}");
        assert_eq!(comments.lock().unwrap()[5]["body"], first);
    }
}

#[test]
fn the_verdict_stands_where_the_job_may_not_comment() {
    let (project, (mock, _)) = (with_a_pull_request(), forge(true));
    let from_a_fork = [
        ("GITHUB_API_URL", &*mock.url),
        ("GITHUB_REPOSITORY", "o/r"),
        ("GITHUB_TOKEN", "reader"),
    ];
    for (platform, code) in [(ROCM, 1), ("xpu/pvc", 0)] {
        let ran = gate(&project, &from_a_fork, platform);
        assert_eq!(ran.code, code);
        says(
            ran.err,
            &[
                "no comment was written, and the verdict stands",
                "403",
                "fork",
            ],
        );
    }
    says(
        gate(&project, &[("CI_API_V4_URL", &mock.url)], "xpu/pvc").err,
        &["GITLAB_TOKEN"],
    );
}
