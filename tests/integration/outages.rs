//! What the client does when the server cannot work.

use std::process::Command;

use serde_json::json;

use crate::mock::{Mock, response};
use crate::support::{Project, fixture, onpar, run};

fn client(url: &str, line: &str) -> Command {
    let mut command = onpar();
    command.env("ONPAR_URL", url).envs([
        ("ONPAR_PROJECT", "p"),
        ("ONPAR_PLATFORM", "rocm/mi350"),
        ("ONPAR_RETRIES", "0"),
    ]);
    command
        .current_dir(fixture("reported"))
        .args(line.split(' '));
    command
}

#[test]
fn an_outage_fails_the_job_unless_it_is_allowed() {
    for down in [
        Mock::start(|_, _| response(502, "Bad gateway")),
        Mock::start(|_, _| Vec::new()),
    ] {
        for line in [
            "upload 05-nested-suites.xml --commit c1",
            "gate --commit c1",
        ] {
            assert_eq!(run(&mut client(&down.url, line)).code, 3, "{line}");
            assert_eq!(
                run(client(&down.url, line).env("ONPAR_ALLOW_OUTAGE", "false")).code,
                3,
                "{line}"
            );
            let allowed = run(client(&down.url, line).arg("--allow-outage"));
            assert!(
                allowed.code == 0 && allowed.err.starts_with("warning: ") && allowed.out.is_empty(),
                "{}",
                allowed.err
            );
        }
    }
}

fn problem(status: u16, code: &str) -> Vec<u8> {
    let document = json!({
        "type": "about:blank",
        "title": "Title",
        "status": status,
        "code": code,
        "detail": "the cause",
    });
    response(status, document)
}

#[test]
fn a_fault_of_the_server_is_not_an_outage() {
    let exit_codes = [
        (problem(500, "internal"), 3),
        (problem(507, "disk_full"), 3),
        (response(500, "Internal Server Error"), 3),
        (problem(503, "unavailable"), 0),
        (response(504, "Gateway Timeout"), 0),
        (response(429, ""), 0),
    ];
    for (answer, code) in exit_codes {
        let server = Mock::start(move |_, _| answer.clone());
        for line in ["upload 05-nested-suites.xml", "gate"] {
            let line = format!("{line} --commit c1 --allow-outage");
            let ran = run(&mut client(&server.url, &line));
            assert_eq!(ran.code, code, "{line}: {}", ran.err);
        }
    }
}

#[test]
fn an_outage_does_not_undo_what_the_server_has_said() {
    let project = Project::new();
    let undecided = project.get("/gate?platform=rocm/mi350&commit=c1");
    let cases = [
        (problem(500, "internal"), "--retries 1", 3),
        (response(200, undecided), "--wait 5", 1),
    ];
    for (first_answer, flags, code) in cases {
        let mut first_answer = Some(first_answer);
        let server = Mock::start(move |_, _| first_answer.take().unwrap_or(response(502, "")));
        let line = format!("gate --commit c1 --allow-outage {flags}");
        let ran = run(&mut client(&server.url, &line));
        assert_eq!(ran.code, code, "{}", ran.err);
    }
}

#[test]
fn bad_input_fails_even_in_an_allowed_outage() {
    let down = Mock::start(|_, _| response(502, ""));
    for bad in [
        "11-truncated.xml",
        "absent.xml",
        "05-nested-suites.xml --label bare",
        "05-nested-suites.xml --time soon",
    ] {
        let ran = run(&mut client(
            &down.url,
            &format!("upload {bad} --commit c1 --allow-outage"),
        ));
        assert_eq!(ran.code, 2, "{bad}: {}", ran.err);
    }
}

#[test]
fn a_refusal_is_not_an_outage() {
    let project = Project::new();
    let mut upload = client(
        &project.server.url,
        "upload 05-nested-suites.xml --commit c1 --allow-outage",
    );
    let ran = run(upload
        .env("ONPAR_PROJECT", &project.name)
        .env("ONPAR_TOKEN", "revoked"));
    assert!(
        ran.code == 2 && ran.err.contains("unknown or was revoked"),
        "{}",
        ran.err
    );
}

#[test]
fn an_upload_is_tried_again() {
    let counts =
        json!({ "passed": 1, "failed": 0, "error": 0, "skipped": 0, "xfailed": 0, "flaky": 0 });
    let uploaded = json!({
        "upload": 1,
        "run": 1,
        "url": "the-run",
        "duplicate": false,
        "counts": counts,
        "run_counts": counts,
        "complete": true,
        "incomplete_because": [],
        "warnings": [],
        "file_count": 1,
        "passed_over": 0,
    });
    let mut answers = vec![response(201, uploaded), response(502, "")];
    let server = Mock::start(move |_, _| answers.pop().unwrap_or(response(502, "")));
    assert_eq!(
        run(&mut client(
            &server.url,
            "upload 05-nested-suites.xml --commit c1 --retries 1"
        ))
        .ok(),
        "the-run\n"
    );
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn a_truncated_response_is_an_outage_and_prints_nothing() {
    let server = Mock::start(|_, _| {
        response(200, "the whole answer")
            .split_last()
            .unwrap()
            .1
            .to_vec()
    });
    for line in ["release notes v1", "release export v1", "summary"] {
        let ran = run(&mut client(&server.url, line));
        assert_eq!((ran.code, &*ran.out), (3, ""), "{line}: {}", ran.err);
    }
}
