//! The lines on a project's set-up page, and the client that they download.

use std::fs::{self, File};
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;
use tempfile::TempDir;

use crate::nights::{each, lettered, says};
use crate::pages::select;
use crate::shell::shell;
use crate::support::{Project, Server, onpar, run, scratch};

/// Holds an archive as `scripts/package` names it, whose `onpar` says so and runs the built binary.
pub fn client_folder(version: &str) -> TempDir {
    let folder = scratch();
    let name = format!(
        "onpar-client-{version}-{}-linux.tar.gz",
        std::env::consts::ARCH
    );
    let script = format!(
        "#!/bin/sh\necho the download ran >&2\nexec {} \"$@\"\n",
        env!("CARGO_BIN_EXE_onpar")
    );
    let mut archive = tar::Builder::new(GzEncoder::new(
        File::create(folder.path().join(name)).unwrap(),
        Compression::fast(),
    ));
    let mut header = tar::Header::new_gnu();
    header.set_size(script.len() as u64);
    header.set_mode(0o755);
    header.set_uid(0);
    header.set_gid(0);
    archive
        .append_data(&mut header, "onpar", script.as_bytes())
        .unwrap();
    archive.into_inner().unwrap().finish().unwrap();
    folder
}

/// The script in each CI's block, with that CI's variables.
fn pasted_jobs(project: &Project<'_>, path: &str, folder: &TempDir) -> [Command; 3] {
    let page = project
        .server
        .call("GET", &format!("/p/{}{path}", project.name), None, []);
    let token = project.token_for("ci", "upload");
    fs::create_dir(folder.path().join("reports")).unwrap();
    fs::write(folder.path().join("reports/report.xml"), lettered(".F")).unwrap();
    std::os::unix::fs::symlink("/bin/false", folder.path().join("run-tests")).unwrap();
    let jobs = [
        (
            "#github",
            "run: |\n",
            [("GITHUB_ACTIONS", "true"), ("GITHUB_SHA", "on-github")],
        ),
        (
            "#gitlab",
            "- |\n",
            [("GITLAB_CI", "true"), ("CI_COMMIT_SHA", "on-gitlab")],
        ),
        (
            "#jenkins",
            "'''",
            [
                ("JENKINS_URL", "https://ci.example.com/"),
                ("GIT_COMMIT", "on-jenkins"),
            ],
        ),
    ];
    jobs.map(|(id, start, variables)| {
        let mut job = shell(
            "sh",
            select(&page, id, "")[0].split(start).nth(1).unwrap(),
            folder.path(),
        );
        job.envs(variables).env("ONPAR_TOKEN", &token);
        job
    })
}

#[test]
fn each_cis_lines_download_the_client_and_upload_failed_tests() {
    let (clients, folder) = (client_folder(env!("CARGO_PKG_VERSION")), scratch());
    let server = Server::start(&["--client-dir", clients.path().to_str().unwrap()]);
    let project = Project::on(&server);
    let ran =
        pasted_jobs(&project, "/set-up?platform=xpu/pvc", &folder).map(|mut job| run(&mut job));
    ran.iter()
        .for_each(|ran| says(&ran.err, &["the download ran", "Stored as"]));
    assert_eq!(
        ran.map(|ran| ran.code),
        [0, 1, 0],
        "GitLab's lines run the tests too"
    );
    assert_eq!(
        each(&project.get("/runs")["items"], "/platform"),
        json!(["xpu/pvc", "xpu/pvc", "xpu/pvc"])
    );

    for other in ["sparc.tar.gz", "..%2F..%2Fetc%2Fpasswd"] {
        says(
            server
                .call("GET", &format!("/client/{other}"), None, [])
                .refused(404),
            &[std::env::consts::ARCH],
        );
    }
}

#[test]
fn without_a_client_folder_a_new_projects_page_uses_the_installed_client() {
    let (project, folder) = (Project::new(), scratch());
    for mut job in pasted_jobs(&project, "", &folder) {
        says(run(&mut job).err, &["Stored as"]);
    }
    says(
        project
            .server
            .call("GET", "/client/x86_64.tar.gz", None, [])
            .refused(404),
        &["--client-dir"],
    );
    assert_eq!(
        project
            .server
            .call(
                "GET",
                &format!("/p/{}/set-up?platform=a;b", project.name),
                None,
                []
            )
            .status,
        400
    );
}

#[test]
fn a_server_does_not_start_with_another_versions_client() {
    let clients = client_folder("0.0.1");
    let ran = run(onpar()
        .args(["serve", "--listen", "127.0.0.1:0", "--client-dir"])
        .arg(clients.path()));
    assert_eq!(ran.code, 2);
    says(
        ran.err,
        &["holds no onpar-client-", env!("CARGO_PKG_VERSION")],
    );
}
