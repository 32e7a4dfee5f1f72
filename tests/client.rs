//! The build without the `server` feature: `cargo test --no-default-features --test client`.

#![cfg(not(feature = "server"))]

use std::process::Command;

const ONPAR: &str = env!("CARGO_BIN_EXE_onpar");

#[test]
fn the_servers_commands_say_how_to_get_them() {
    for arguments in [
        &["serve"][..],
        &["serve", "--demo", "--help"],
        &["backup", "file"],
        &["restore", "file"],
    ] {
        let output = Command::new(ONPAR).args(arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{arguments:?}");
        assert!(
            String::from_utf8(output.stderr)
                .unwrap()
                .contains("--no-default-features"),
            "{arguments:?}"
        );
    }
}

#[test]
fn files_are_compared() {
    let folder = tempfile::tempdir().unwrap();
    for (file, child) in [("cuda.xml", ""), ("rocm.xml", "<failure/>")] {
        let xml = format!(
            r#"<testsuite><testcase name="a"/><testcase name="b">{child}</testcase></testsuite>"#
        );
        std::fs::write(folder.path().join(file), xml).unwrap();
    }
    let output = Command::new(ONPAR)
        .args(["compare", "cuda.xml", "rocm.xml"])
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(
        String::from_utf8(output.stdout)
            .unwrap()
            .starts_with("Parity 50.00%")
    );
}

#[test]
fn no_crate_of_the_server_is_built() {
    let tree = [
        "tree",
        "--locked",
        "--offline",
        "--no-default-features",
        "--edges=no-dev",
        "--prefix=none",
    ];
    let tree = String::from_utf8(
        Command::new(env!("CARGO"))
            .args(tree)
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap();
    let has = |name| {
        tree.lines()
            .any(|line| line.split(' ').next() == Some(name))
    };
    assert_eq!(
        ["ureq", "axum", "sqlx", "tokio"].map(has),
        [true, false, false, false]
    );
}
