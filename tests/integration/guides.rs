//! The manual. A guide's `sh` blocks run in one shell, and must print what the `text` block after
//! each shows.

use std::fs;
use std::net::TcpListener;

use regex::Regex;

use crate::shell::{in_checkout, shell};
use crate::support::{ADMIN, Server, run, scratch};

const NEXT_BLOCK: &str = "--- next block ---";

/// Each block of commands, with the output that the guide shows for it.
fn steps(guide: &str) -> Vec<(&str, &str)> {
    let mut steps = Vec::new();
    for block in guide.split("\n```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", commands) => steps.push((commands, "")),
            ("text", shown) => steps.last_mut().unwrap().1 = shown,
            (language, _) => panic!("a block in {language:?} would go untested"),
        }
    }
    steps
}

/// Every shown line was printed whole, in that order. `…` stands for any text, and runs of spaces
/// count as one.
fn assert_shows(shown: &str, printed: &str) {
    let squeezed = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut lines = printed.lines().map(squeezed);
    for line in shown
        .lines()
        .map(squeezed)
        .filter(|line| !line.is_empty() && line != "…")
    {
        let pattern =
            Regex::new(&format!("^{}$", regex::escape(&line).replace('…', ".*"))).unwrap();
        assert!(
            lines.any(|printed| pattern.is_match(&printed)),
            "the guide shows\n{line}\nbut this was printed:\n{printed}"
        );
    }
}

fn follow(name: &str) {
    follow_page(
        &format!("guides/{name}"),
        &[
            ("ONPAR_URL", &Server::shared().url),
            ("ONPAR_ADMIN_TOKEN", ADMIN),
        ],
    );
}

fn follow_page(page: &str, variables: &[(&str, &str)]) {
    let guide = fs::read_to_string(in_checkout(&format!("docs/{page}.md"))).unwrap();
    let steps = steps(&guide);
    let folder = scratch();
    assert!(
        steps.iter().any(|(_, shown)| !shown.is_empty()),
        "the guide shows no output"
    );
    std::os::unix::fs::symlink(in_checkout("examples"), folder.path().join("examples")).unwrap();
    let blocks: String = steps
        .iter()
        .map(|(commands, _)| format!("{commands}\necho\necho '{NEXT_BLOCK}'\n"))
        .collect();
    let script =
        format!("set -o pipefail; exec 2>&1; trap 'jobs -p | xargs -r kill' EXIT\n{blocks}");
    let printed = run(shell("bash", &script, folder.path()).envs(variables.iter().copied())).ok();
    assert_eq!(
        printed.matches(NEXT_BLOCK).count(),
        steps.len(),
        "{printed}"
    );
    steps
        .iter()
        .zip(printed.split(NEXT_BLOCK))
        .for_each(|((_, shown), printed)| assert_shows(shown, printed));
}

#[test]
fn the_tutorial() {
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string();
    follow_page(
        "tutorial",
        &[
            ("ONPAR_LISTEN", &address),
            ("ONPAR_URL", &format!("http://{address}")),
        ],
    );
}

#[test]
fn the_links_of_the_manual_lead_somewhere() {
    let docs = walkdir::WalkDir::new(in_checkout("docs"))
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    let pages = docs.chain(["README.md", "CONTRIBUTING.md"].map(in_checkout));
    for page in pages.filter(|path| path.extension().is_some_and(|ending| ending == "md")) {
        let text = fs::read_to_string(&page).unwrap();
        for link in regex::regex!(r"\]\(([^):#…]*)(?:#([^)]*))?\)").captures_iter(&text) {
            let target = if link[1].is_empty() {
                page.clone()
            } else {
                page.with_file_name(&link[1])
            };
            let has_heading = |anchor: regex::Match<'_>| {
                let heading = format!("# {}\n", anchor.as_str().replace('-', " "));
                let target_text = fs::read_to_string(&target).unwrap().to_lowercase();
                // An anchor leaves out the apostrophes of its heading.
                target_text.replace('\'', "").contains(&heading)
            };
            assert!(
                target.exists() && link.get(2).is_none_or(has_heading),
                "{}: {}",
                page.display(),
                &link[0]
            );
        }
    }
}

#[test]
fn pytorch() {
    follow("pytorch");
}

#[test]
fn cupy() {
    follow("cupy");
}

#[test]
fn hip_tests() {
    follow("hip-tests");
}

#[test]
fn composable_kernel() {
    follow("composable-kernel");
}

#[test]
fn xla() {
    follow("xla");
}

#[test]
fn onnx() {
    follow("onnx");
}
