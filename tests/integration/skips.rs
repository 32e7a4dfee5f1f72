//! `onpar skips show`.

use serde_json::json;

use crate::nights::{Desk, each, says};

const LIST: &str = "memory:
  Unit_a:
    disabled: [amd_windows] # GPUBUG-1
  Unit_b:
    disabled: [amd_windows, big_cards]
  Unit_c:
    disabled: [amd_linux] # GPUBUG-1
  Unit_d:
    disabled: true
";

fn desk() -> Desk {
    Desk::with(&[
        ("memory.yaml", LIST.as_bytes()),
        ("onpar.toml", b"[skip_words]\nbig_cards = 'cuda/h*'"),
    ])
}

#[test]
fn entries_are_picked_by_platform_and_ticket() {
    let desk = desk();
    let shown = |flags| {
        each(
            &desk.json(&format!("skips show memory.yaml {flags}"))["entries"],
            "/test",
        )
    };
    assert_eq!(
        shown("--platform rocm/gfx1151/windows"),
        json!(["Unit_a", "Unit_b", "Unit_d"])
    );
    assert_eq!(
        shown("--platform rocm/gfx1151/windows --ticket none"),
        json!(["Unit_b", "Unit_d"])
    );
    assert_eq!(shown("--ticket gpubug-1"), json!(["Unit_a", "Unit_c"]));
    assert_eq!(shown("--platform cuda/h100"), json!(["Unit_d"]));
    assert_eq!(
        shown("--platform cuda/h100 --rules onpar.toml"),
        json!(["Unit_b", "Unit_d"])
    );
    says(
        desk.offline("skips show memory.yaml --ticket GPUBUG-2")
            .ok(),
        &["0 entries"],
    );
}

#[test]
fn json_has_what_the_list_says_and_no_more() {
    let want = json!({
        "test": "Unit_a", "on": ["amd_windows"], "reason": "GPUBUG-1",
        "tickets": ["GPUBUG-1"], "file": "memory.yaml",
        "line": 2, "owner": null, "category": null, "permanent": false, "tags": [], "level": null,
    });
    assert_eq!(desk().json("skips show memory.yaml")["entries"][0], want);
}
