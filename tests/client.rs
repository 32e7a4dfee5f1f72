//! The build without the `server` feature: `cargo test --no-default-features --test client`.

#![cfg(not(feature = "server"))]

use std::process::Command;

const ONPAR: &str = env!("CARGO_BIN_EXE_onpar");

#[test]
fn the_servers_commands_say_how_to_get_them() {
    for line in [
        "serve",
        "serve --demo --help",
        "backup file",
        "restore file",
    ] {
        let output = Command::new(ONPAR).args(line.split(' ')).output().unwrap();

        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2), "{line}");
        assert!(stderr.contains("--no-default-features"), "{line}: {stderr}");
    }
}

#[test]
fn files_are_compared() {
    let folder = tempfile::tempdir().unwrap();
    for (file, outcome) in [("cuda.xml", ""), ("rocm.xml", "<failure/>")] {
        let xml = format!(
            r#"<testsuite><testcase name="a"/><testcase name="b">{outcome}</testcase></testsuite>"#
        );
        std::fs::write(folder.path().join(file), xml).unwrap();
    }

    let output = Command::new(ONPAR)
        .args(["compare", "cuda.xml", "rocm.xml"])
        .current_dir(&folder)
        .output()
        .unwrap();

    let stdout = String::from_utf8(output.stdout).unwrap();
    assert!(stdout.starts_with("Parity 50.00%"), "{stdout}");
}

#[test]
fn no_crate_of_the_server_is_built() {
    let output = Command::new(env!("CARGO"))
        .args(["tree", "--locked", "--offline", "--no-default-features"])
        .args(["--edges=no-dev", "--prefix=none"])
        .output()
        .unwrap();

    // Each line is a crate's name and then its version.
    let tree = String::from_utf8(output.stdout).unwrap();
    let crates: Vec<&str> = tree
        .lines()
        .filter_map(|line| line.split(' ').next())
        .collect();

    assert!(crates.contains(&"ureq"));
    for server_crate in ["axum", "sqlx", "tokio"] {
        assert!(!crates.contains(&server_crate), "{server_crate}");
    }
}
