//! Uploads by OIDC, with an issuer on loopback. The claims are those of GitHub's OpenID Connect
//! reference.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_SHA256};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use serde_json::{Value, json};

use crate::mock::{Mock, response};
use crate::support::{Project, Reply, Server, fixture, junit, onpar, run, scratch};

const PUBLIC_URL: &str = "https://ci.example.com/onpar";

static KEY: LazyLock<KeyPair> = LazyLock::new(|| KeyPair::generate(KeySize::Rsa2048).unwrap());
static ISSUER: LazyLock<Mock> = LazyLock::new(issuer);
static SERVER: LazyLock<Server> = LazyLock::new(|| server_of(&ISSUER));

fn issuer() -> Mock {
    issuer_unless(Arc::default())
}

fn issuer_unless(is_down: Arc<AtomicBool>) -> Mock {
    // In the DER of a 2048-bit key, the modulus follows nine bytes of headers.
    let modulus = BASE64.encode(&KEY.public_key().as_ref()[9..9 + 256]);
    let key = json!({
        "kty": "RSA", "alg": "RS256", "use": "sig", "kid": "one", "n": modulus, "e": "AQAB",
    });
    let keys = json!({ "keys": [key] });
    Mock::start(move |url, head| match head.split(' ').nth(1).unwrap() {
        _ if is_down.load(Ordering::Relaxed) => response(500, ""),
        "/.well-known/openid-configuration" => response(
            200,
            json!({ "issuer": url, "jwks_uri": format!("{url}/jwks") }),
        ),
        "/jwks" => response(200, &keys),
        _ => response(404, ""),
    })
}

fn server_of(issuer: &Mock) -> Server {
    Server::start(&["--oidc-issuer", &issuer.url, "--public-url", PUBLIC_URL])
}

fn allowing(server: &Server) -> Project<'_> {
    let project = Project::on(server);
    project
        .call(
            "PATCH",
            "",
            json!({ "github_repositories": ["Team/Port"] }).to_string(),
        )
        .ok();
    project
}

fn now() -> i64 {
    time::OffsetDateTime::from(std::time::SystemTime::now()).unix_timestamp()
}

/// A null among the changes removes the claim.
fn claims(changes: Value) -> Value {
    let mut claims = json!({
        "iss": ISSUER.url, "aud": PUBLIC_URL,
        "sub": "repo:team/port:ref:refs/heads/main", "repository": "team/port",
        "repository_id": "74", "ref": "refs/heads/main",
        "iat": now(), "nbf": now() - 5, "exp": now() + 300,
    });
    let all = claims.as_object_mut().unwrap();
    all.extend(changes.as_object().unwrap().clone());
    all.retain(|_, value| !value.is_null());
    claims
}

fn signed(key: &KeyPair, [algorithm, key_id]: [&str; 2], claims: &Value) -> String {
    let header = json!({ "typ": "JWT", "alg": algorithm, "kid": key_id });
    let text = [&header, claims]
        .map(|part| BASE64.encode(part.to_string()))
        .join(".");
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(
        &RSA_PKCS1_SHA256,
        &aws_lc_rs::rand::SystemRandom::new(),
        text.as_bytes(),
        &mut signature,
    )
    .unwrap();
    format!("{text}.{}", BASE64.encode(signature))
}

fn token(changes: Value) -> String {
    signed(&KEY, ["RS256", "one"], &claims(changes))
}

fn upload(project: &Project, token: &str) -> Reply {
    let path = format!(
        "/api/v1/projects/{}/uploads?platform=rocm/mi350&commit=c1",
        project.name
    );
    project
        .server
        .call("POST", &path, Some(token), junit([("a", "pass")]))
}

#[test]
fn an_allowed_repository_uploads_under_its_name_and_cannot_edit() {
    let project = allowing(&SERVER);
    let token = token(json!({}));
    let run = upload(&project, &token).ok()["run"].clone();
    assert_eq!(
        project.get(&format!("/runs/{run}"))["uploads"][0]["uploaded"]["by"],
        "github:team/port"
    );
    let rules = format!("/api/v1/projects/{}/rules", project.name);
    assert!(
        SERVER
            .call("PUT", &rules, Some(&token), "")
            .refused(403)
            .contains("may only upload")
    );
}

#[test]
fn a_repository_uploads_only_where_it_is_listed() {
    let project = allowing(&SERVER);
    for repository in ["other/port", "team/port-fork", "team"] {
        assert!(
            upload(&project, &token(json!({ "repository": repository })))
                .refused(403)
                .contains(repository)
        );
    }
    upload(&Project::on(&SERVER), &token(json!({}))).refused(403);
    project
        .call(
            "PATCH",
            "",
            json!({ "github_repositories": [] }).to_string(),
        )
        .ok();
    upload(&project, &token(json!({}))).refused(403);
}

#[test]
fn issuer_audience_and_time_are_each_checked() {
    let project = allowing(&SERVER);
    let wrong = [
        json!({ "iss": format!("{}/other", ISSUER.url) }),
        json!({ "aud": "https://git.example.com/team" }),
        json!({ "aud": "https://ci.example.com" }),
        json!({ "exp": now() - 120 }),
        json!({ "nbf": now() + 3600 }),
    ];
    for changes in wrong
        .into_iter()
        .chain(["iss", "aud", "exp", "repository"].map(|claim| json!({ claim: null })))
    {
        let reply = upload(&project, &token(changes.clone()));
        assert_eq!(reply.status, 401, "{changes}: {}", reply.text);
    }
    assert_eq!(project.get("/runs")["total"], 0);
}

#[test]
fn only_the_issuers_signature_counts_and_its_keys_are_kept() {
    let issuer = issuer();
    let server = server_of(&issuer);
    let project = allowing(&server);
    let claims = claims(json!({ "iss": issuer.url }));
    let good = signed(&KEY, ["RS256", "one"], &claims);
    let another_repositorys = token(json!({ "iss": issuer.url, "repository": "other/port" }));
    let unsigned = |token: &str| token.rsplit_once('.').unwrap().0.to_owned();
    for token in [
        signed(
            &KeyPair::generate(KeySize::Rsa2048).unwrap(),
            ["RS256", "one"],
            &claims,
        ),
        signed(&KEY, ["RS256", "two"], &claims),
        signed(&KEY, ["HS256", "one"], &claims),
        unsigned(&signed(&KEY, ["none", "one"], &claims)) + ".",
        format!(
            "{}.{}",
            unsigned(&good),
            another_repositorys.rsplit_once('.').unwrap().1
        ),
    ] {
        assert!(
            upload(&project, &token)
                .refused(401)
                .contains("OIDC token was refused")
        );
    }
    upload(&project, &good).ok();
    assert_eq!(
        issuer.requests().len(),
        2,
        "discovery and the keys, once each"
    );
}

#[test]
fn an_issuer_that_is_down_is_an_outage() {
    let issuer = Mock::start(|_, _| response(500, ""));
    let server = server_of(&issuer);
    assert!(
        upload(&allowing(&server), &token(json!({ "iss": issuer.url })))
            .refused(503)
            .contains(&issuer.url)
    );
}

#[test]
fn the_good_keys_outlast_a_failed_refresh_for_a_day() {
    let is_down = Arc::<AtomicBool>::default();
    let issuer = issuer_unless(Arc::clone(&is_down));
    let folder = scratch();
    std::fs::File::create(folder.path().join("clock")).unwrap();
    let server = Server::start_in(
        folder.path(),
        &["--oidc-issuer", &issuer.url, "--public-url", PUBLIC_URL],
    );
    let project = allowing(&server);
    let upload_after = |minutes: i64, key_id| {
        server.set_time(
            time::macros::datetime!(2026-01-01 00:00 UTC) + time::Duration::minutes(minutes),
        );
        upload(
            &project,
            &signed(
                &KEY,
                ["RS256", key_id],
                &claims(json!({ "iss": issuer.url })),
            ),
        )
    };
    upload_after(0, "one").ok();
    is_down.store(true, Ordering::Relaxed);
    upload_after(1, "new").refused(503);
    for minutes in [1, 90, 90] {
        upload_after(minutes, "one").ok();
    }
    assert_eq!(
        issuer.requests().len(),
        4,
        "two for the keys, and one for each refresh"
    );
    upload_after(25 * 60, "one").refused(503);
    is_down.store(false, Ordering::Relaxed);
    upload_after(25 * 60 + 1, "one").ok();
}

#[test]
fn the_client_asks_github_for_a_token_meant_for_the_server() {
    let project = allowing(&SERVER);
    let upload = |github: &Mock| {
        let mut command = onpar();
        command.env(
            "ACTIONS_ID_TOKEN_REQUEST_URL",
            format!("{}/token?api-version=2.0", github.url),
        );
        command
            .env("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "job-secret")
            .env("ONPAR_TOKEN", "");
        command.args([
            "upload",
            "--url",
            &format!("{}/", SERVER.url),
            "--project",
            &project.name,
            "--allow-outage",
        ]);
        run(command
            .args(["--platform", "rocm/mi350", "--commit", "c1"])
            .arg(fixture("reported/05-nested-suites.xml")))
    };
    let mut answers = vec![
        response(200, json!({ "value": token(json!({})) })),
        response(503, ""),
    ];
    let github = Mock::start(move |_, _| answers.pop().unwrap());
    assert!(
        upload(&github)
            .ok()
            .starts_with(&format!("{PUBLIC_URL}/p/{}/runs/", project.name))
    );
    let head = &github.requests()[1];
    let query = head.split([' ', '?']).nth(2).unwrap();
    let query: Vec<_> = form_urlencoded::parse(query.as_bytes())
        .into_owned()
        .collect();
    assert_eq!(
        query,
        [
            ("api-version".into(), "2.0".into()),
            ("audience".into(), SERVER.url.clone())
        ]
    );
    assert!(head.contains("authorization: Bearer job-secret"), "{head}");

    let refused = upload(&Mock::start(|_, _| response(403, "")));
    assert!(
        refused.code == 2 && refused.err.contains("no OIDC token: 403"),
        "{}",
        refused.err
    );
}

#[test]
fn another_repository_that_takes_a_listed_name_cannot_upload() {
    let project = allowing(&SERVER);
    upload(&project, &token(json!({}))).ok();
    let newcomer = token(json!({ "repository_id": "75" }));
    upload(&project, &newcomer).refused(403);

    for names in [json!([]), json!(["team/port"])] {
        let change = json!({ "github_repositories": names });
        project.call("PATCH", "", change.to_string()).ok();
    }
    upload(&project, &newcomer).ok();
    upload(&project, &token(json!({}))).refused(403);
}

#[test]
fn only_a_workflow_of_the_default_branch_writes_its_history() {
    let project = allowing(&SERVER);
    upload(&project, &token(json!({}))).ok();
    let send = |git_ref: &str, query: &str| {
        let path = format!(
            "/api/v1/projects/{}/uploads?platform=rocm/mi350&{query}",
            project.name
        );
        let token = token(json!({ "ref": git_ref }));
        SERVER.call("POST", &path, Some(&token), junit([("a", "fail")]))
    };

    for git_ref in ["refs/heads/topic", "refs/tags/main", "refs/pull/7/merge"] {
        send(git_ref, "commit=c2").refused(403);
        send(git_ref, "commit=c2&branch=main").refused(403);
        // This would join the default branch's run of that commit.
        send(git_ref, "commit=c1&branch=topic&attempt=2").refused(403);
    }
    send("refs/heads/topic", "commit=c2&branch=topic").ok();
    send("refs/pull/7/merge", "commit=c1&pull_request=7").ok();
}
