//! What describes the interface: the OpenAPI document, the page of routes, help and completions.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::{Value, json};

use crate::mock::{Mock, response};
use crate::nights::{Desk, lettered, says};
use crate::shell::{in_checkout, shell};
use crate::support::{Project, Server, onpar, run};

fn openapi() -> Value {
    Server::shared()
        .call("GET", "/api/v1/openapi.json", None, [])
        .ok()
}

/// Each with its method and path.
fn operations(document: &Value) -> impl Iterator<Item = (String, &str, &Value)> {
    document["paths"]
        .as_object()
        .unwrap()
        .iter()
        .flat_map(|(path, item)| {
            let methods = item
                .as_object()
                .unwrap()
                .iter()
                .filter(|(key, _)| *key != "parameters");
            methods
                .map(move |(method, operation)| (method.to_uppercase(), path.as_str(), operation))
        })
}

#[test]
fn the_openapi_document_changes_only_on_purpose() {
    insta::assert_snapshot!("openapi", serde_json::to_string_pretty(&openapi()).unwrap());
}

#[test]
fn every_reference_resolves() {
    let document = openapi();
    let text = document.to_string();
    let reference = Regex::new(r##""\$ref":"#?([^"]*)""##).unwrap();
    let targets: BTreeSet<_> = reference
        .captures_iter(&text)
        .map(|found| found[1].to_owned())
        .collect();
    let dangling: Vec<_> = targets
        .iter()
        .filter(|target| document.pointer(target).is_none())
        .collect();
    assert!(targets.len() > 20 && dangling.is_empty(), "{dangling:?}");
}

#[test]
fn no_operation_or_parameter_is_named_twice() {
    let document = openapi();
    let mut ids = BTreeSet::new();
    for (method, path, operation) in operations(&document) {
        assert!(
            ids.insert(operation["operationId"].to_string()),
            "{method} {path}"
        );
        let mut names = BTreeSet::new();
        for parameter in operation["parameters"].as_array().into_iter().flatten() {
            assert!(
                names.insert(parameter["name"].to_string()),
                "{method} {path}: {parameter}"
            );
        }
    }
}

#[test]
fn the_api_page_lists_every_route() {
    let page = std::fs::read_to_string(in_checkout("docs/api.md")).unwrap();
    for (method, path, _) in operations(&openapi()) {
        let route = format!("`{}`", path.replace("/api/v1/projects/{project}", "P"));
        assert!(
            page.lines()
                .any(|row| row.contains(&route) && row.contains(&method)),
            "{method} {route}"
        );
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = r#"source <(onpar completions bash); COMP_WORDS=(onpar "$@"); COMP_CWORD=$#
        _onpar onpar "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    let complete =
        |typed: &[&str]| run(shell("bash", script, "/".as_ref()).arg("bash").args(typed)).ok();
    assert_eq!(complete(&["rel"]), "release\n");
    assert_eq!(complete(&["upload", "--allow"]), "--allow-outage\n");
    for other in ["zsh", "fish"] {
        assert!(
            run(onpar().args(["completions", other]))
                .ok()
                .contains("allow-unaligned"),
            "{other}"
        );
    }
}

#[test]
fn the_client_says_when_the_server_is_older() {
    let refusal = json!({ "detail": "unknown key" });
    let first_release = Mock::start(move |_, _| response(400, &refusal));
    let gate = "gate --project p --platform rocm/mi350 --commit c1 --strict".split(' ');
    let ran = run(onpar().env("ONPAR_URL", &first_release.url).args(gate));
    assert_eq!(ran.code, 2);
    says(
        ran.err,
        &["unknown key (the server's onpar 0.1.0 is older than this client's"],
    );

    let project = Project::new();
    let desk = Desk::with(&[("a.xml", &lettered("."))]);
    for line in [
        "upload a.xml --platform cuda/h100 --commit c1",
        "run show 0",
    ] {
        let ran = desk.online(&project, &[], line);
        assert!(
            !ran.err.is_empty() && !ran.err.contains("older"),
            "{}",
            ran.err
        );
    }
}

#[test]
fn a_flag_for_reading_files_is_never_ignored_silently() {
    let (project, desk) = (
        Project::new(),
        Desk::with(&[("onpar.toml", b""), ("skips.txt", b"C.a\n")]),
    );
    for line in [
        "gate --platform rocm/mi350 --commit c1 --select x",
        "rules preview --merge best",
        "skips prune skips.txt --suite s",
    ] {
        let ran = desk.online(&project, &[], line);
        says(ran.err, &["apply to result files"]);
        assert_eq!(
            ran.code,
            if line.starts_with("rules") { 0 } else { 2 },
            "{line}"
        );
    }
}

#[test]
fn a_misspelt_or_contradictory_query_is_refused() {
    let project = Project::new();
    let run = &project.night(1, ".", ".")["run"];
    let refusal = |query: &str| {
        project
            .call("GET", &format!("/compare?{query}"), [])
            .refused(400)
    };
    says(
        refusal("platform=rocm/mi350&comit=c0"),
        &["comit", "commit, build"],
    );
    says(
        refusal(&format!("target={run}&commit=c0")),
        &["`target` names a run"],
    );
    assert_eq!(
        project.get("/compare?platform=rocm/mi350&_=1&unused=")["complete"],
        true
    );
}
