//! What describes the interface: the OpenAPI document, the page of routes, help and completions.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::{Value, json};

use crate::mock::{Mock, response};
use crate::nights::{CUDA, Desk, ROCM, says};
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
fn the_client_adds_its_own_hint_to_the_servers_explanation() {
    let problem = json!({
        "type": "about:blank",
        "title": "Bad Request",
        "status": 400,
        "code": "invalid",
        "field": "platform",
        "detail": "any wording",
    });
    let server = Mock::start(move |_, _| response(400, &problem));

    let why = "run why v1 --project p".split(' ');
    let ran = run(onpar().env("ONPAR_URL", &server.url).args(why));

    assert_eq!(ran.code, 2);
    says(
        ran.err,
        &["any wording (on the command line, use --platform)"],
    );
}

#[test]
fn json_output_keeps_the_keys_that_the_client_does_not_know() {
    let rules = json!({
        "version": 1,
        "text": "",
        "changed": null,
        "diff": "",
        "warnings": [],
        "added_later": true,
    });
    let answer = response(200, &rules);
    let server = Mock::start(move |_, _| answer.clone());

    let pull = "rules pull --project p --format json".split(' ');
    let printed = run(onpar().env("ONPAR_URL", &server.url).args(pull)).ok();

    assert_eq!(serde_json::from_str::<Value>(&printed).unwrap(), rules);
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
        "gate --platform rocm/mi350 --commit c1 --pattern x",
        "skips prune skips.txt --suite s",
    ] {
        let ran = desk.online(&project, &[], line);
        says(ran.err, &["apply to result files"]);
        assert_eq!(ran.code, 2, "{line}");
    }
}

#[test]
fn a_pattern_reads_a_log_offline_and_on_the_server() {
    let pattern = r"--pattern ^(?<name>\w+)=(?<status>\w+)$";
    let desk = Desk::with(&[
        ("cuda.log", b"a=ok\nb=ok\n"),
        ("rocm.log", b"a=ok\nb=skip\n"),
        ("odd.log", b"a=unwell\n"),
    ]);
    let offline = desk.json(&format!("compare cuda.log rocm.log {pattern}"));
    assert_eq!(offline["total"]["parity"], 50.0);

    let project = Project::new();
    let upload = |file: &str, platform: &str| {
        let line = format!("upload {file} --commit c1 --platform {platform} {pattern}");
        desk.online(&project, &[], &line)
    };
    says(upload("odd.log", ROCM).err, &["unknown status `unwell`"]);
    upload("cuda.log", CUDA).ok();
    upload("rocm.log", ROCM).ok();
    assert_eq!(project.compared(1)["total"]["parity"], 50.0);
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
