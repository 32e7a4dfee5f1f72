//! Tags, the support matrix and patterns.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::nights::{CUDA, Desk, ROCM, each, lettered, says};
use crate::support::{Project, junit};

pub const XPU: &str = "xpu/pvc";
pub const OPERATORS: &str = r#"
[[tag]]
key = "op"
values = ["Add", "Cast", "CastLike", "ReduceSum", "Gemm"]

[[tag]]
key = "owner"
value = "math-libs"
name = "test_reduce*"
"#;

/// Five functions in four data types, and one test of neither. Those whose name has one of
/// `failing` fail.
pub fn operators(failing: &[&str]) -> Vec<u8> {
    let functions = ["add", "cast", "castlike", "reduce_sum", "gemm"];
    let names = functions
        .iter()
        .cartesian_product(["fp16", "BFLOAT16", "float32", "int8"]);
    let names = names
        .map(|(function, dtype)| format!("test_{function}[{dtype}]"))
        .chain(["test_model".into()]);
    let verdict = |name: &str| match failing.iter().any(|text| name.contains(text)) {
        _ if name.contains("gemm") => "skip: not built",
        true => "fail",
        false => "pass",
    };
    junit(names.map(|name| (format!("tests.test_ops.TestOps::{name}"), verdict(&name))))
}

/// ROCm lacks `Cast`, and XPU lacks `bfloat16`.
pub fn with_operators() -> Project<'static> {
    let project = Project::new();
    project.set_rules(OPERATORS);
    for (platform, failing) in [
        (CUDA, &[][..]),
        (ROCM, &["cast[", "sum[int8"]),
        (XPU, &["BFLOAT16"]),
    ] {
        project.upload(platform, 1, "", operators(failing));
    }
    project
}

fn support_on(page: &Value, platform: &str) -> Value {
    each(
        &page["items"],
        &format!("/platforms/{}/support", platform.replace('/', "~1")),
    )
}

#[test]
fn a_cell_is_supported_partial_unsupported_or_untested() {
    let page = with_operators().get("/support");
    assert_eq!(
        each(&page["items"], "/value"),
        json!(["Cast", "ReduceSum", "Add", "CastLike", null, "Gemm"])
    );
    let on_rocm = json!([
        "unsupported",
        "partial",
        "supported",
        "supported",
        "supported",
        "untested"
    ]);
    assert_eq!(support_on(&page, ROCM), on_rocm);
    let cell = json!({
        "support": "partial",
        "passed_on_baseline": 4,
        "passed_on_both": 3,
        "gaps": 1,
        "parity": 75.0,
    });
    assert_eq!(page["items"][0]["platforms"][XPU], cell);
}

#[test]
fn a_second_key_gives_the_columns_and_a_query_narrows_the_tests() {
    let project = with_operators();
    let page = project.get(&format!(
        "/support?by=op&columns=dtype&platform={ROCM}&sort=name&where=op:Reduce*"
    ));
    assert_eq!(
        page["columns"],
        json!(["bfloat16", "float16", "float32", "int8"])
    );
    assert_eq!(
        each(&page["items"][0]["columns"], "/gaps"),
        json!([0, 0, 0, 1])
    );
    assert_eq!(page["total"], 1);
    says(
        project.call("GET", "/support?by=operator", []).refused(400),
        &["`operator`", "op, function"],
    );
}

#[test]
fn tags_reach_all_history_and_change_no_score() {
    let project = with_operators();
    project.upload(CUDA, 2, "", operators(&[]));
    project.upload(ROCM, 2, "", operators(&["cast[int8"]));
    let trend = |query: &str| {
        each(
            &project.get(&format!("/trend?platform={ROCM}{query}"))["points"],
            "/parity",
        )
    };
    assert_eq!(trend("&where=op:Cast"), json!([0.0, 75.0]));
    let whole = trend("");
    project.set_rules("");
    assert_eq!(trend(""), whole);
    assert_eq!(project.get("/support")["by"], "function");
    says(
        project
            .call("GET", &format!("/trend?platform={ROCM}&where=is:new"), [])
            .refused(400),
        &["only names and tags"],
    );
}

#[test]
fn a_platform_without_a_complete_comparison_is_named_and_not_shown_as_supported() {
    let project = with_operators();
    project.upload("mps/m4", 1, "&shard=1/2", operators(&[]));
    let page = project.get("/support");
    says(&page["warnings"], &["mps/m4 has no complete comparison"]);
    assert_eq!(
        page["items"][0]["platforms"]
            .as_object()
            .unwrap()
            .keys()
            .collect_vec(),
        [ROCM, XPU]
    );
}

#[test]
fn files_give_the_same_table_as_the_server() {
    let project = with_operators();
    let [cuda, rocm, xpu] = [&[][..], &["cast[", "sum[int8"], &["BFLOAT16"]].map(operators);
    let desk = Desk::with(&[
        ("c.xml", &cuda),
        ("r.xml", &rocm),
        ("x.xml", &xpu),
        ("rules.toml", OPERATORS.as_bytes()),
    ]);
    let both = format!(
        "compare c.xml r.xml x.xml --rules rules.toml --platform {ROCM} --platform {XPU} --by op"
    );
    for format in ["markdown", "csv"] {
        let online = project.command(&format!("support --format {format}")).ok();
        assert_eq!(
            desk.offline(&format!("{both} --format {format}")).ok(),
            online
        );
    }
    says(
        project.command("support").ok(),
        &["| Cast | ✕ 0/4 | ◐ 3/4 |", "| Gemm | – | – |", "(no op)"],
    );
    says(
        project.command("support --format csv").ok(),
        &["Cast,37.50%,unsupported,0,4,partial,3,4\r\n"],
    );
    let report = desk.json("compare c.xml r.xml --by dtype");
    assert_eq!(
        each(&report["by"]["dtype"], "/gaps"),
        json!([2, 1, 1, 1, 0])
    );
    assert_eq!(report["total"]["gaps"], 5);
    says(
        desk.offline("compare c.xml r.xml --format csv --where add")
            .err,
        &["--where needs --by"],
    );
}

#[test]
fn a_release_keeps_its_matrix_and_says_what_became_supported() {
    let project = with_operators();
    project.command("release create v1 --commit c1").ok();
    project.upload(CUDA, 2, "", operators(&[]));
    project.upload(ROCM, 2, "", operators(&["add[fp16", "sum[int8"]));
    project.command("release create v2 --commit c2").ok();
    let changes = [
        "Now supported on rocm/mi350, by op: Cast.",
        "No longer fully supported on rocm/mi350, by op: Add.",
    ];
    says(project.command("release notes v2").ok(), &changes);

    let frozen = project.get("/releases/v1/support");
    assert_eq!(support_on(&frozen, ROCM)[0], "unsupported");
    project.set_rules("[[exclude]]\nname = \"test_cast*\"\nreason = \"Later\"");
    assert_eq!(project.get("/releases/v1/support"), frozen);
    let gaps = |query| {
        project.get(&format!("/releases/v1/gaps?platform={ROCM}&where={query}"))["total"].clone()
    };
    let queries = [
        "op:Cast",
        "owner:math-libs",
        "failed:xpu",
        "only:rocm",
        "passed:cuda+status:failed",
    ];
    assert_eq!(queries.map(gaps), [4, 1, 1, 4, 5]);
}

#[test]
fn a_pattern_leads_to_its_gaps_and_can_become_a_note() {
    let project = with_operators();
    let patterns = || project.get(&format!("/compare/analysis?platform={XPU}"))["patterns"].clone();
    assert_eq!(
        patterns(),
        json!([{ "where": "dtype:bfloat16", "gaps": 4, "passed_on_baseline": 4, "new_gaps": 4 }])
    );
    assert_eq!(
        each(&project.get("/ledger")["patterns"], "/patterns/0/where"),
        json!(["op:Cast", "dtype:bfloat16"])
    );
    says(
        project.command("ledger reasons").ok(),
        &[
            "Patterns in the unexplained gaps on xpu/pvc",
            "dtype:bfloat16",
        ],
    );

    let note = project.add_note(
        json!({ "where": "dtype:bfloat16", "platforms": [XPU], "reason": "No such type" }),
    );
    assert_eq!(note["gaps"], 4);
    assert_eq!(patterns(), json!([]));
    assert_eq!(project.get("/ledger?explained=false")["gaps"]["total"], 5);
}

#[test]
fn a_preview_says_how_far_tags_reach() {
    let project = with_operators();
    let preview = project
        .call(
            "POST",
            "/rules/preview",
            format!("{OPERATORS}[[tag]]\nkey = \"op\"\nvalues = [\"Pad\"]"),
        )
        .ok();
    let op = &preview["tags"][0];
    assert_eq!([&op["tests"], &op["values"], &op["untagged"]], [20, 5, 1]);
    assert_eq!(
        each(&op["untagged_examples"], "/name"),
        json!(["test_model"])
    );
    assert_eq!(op["unused_lines"], json!([10]));
    assert_eq!(
        each(&project.get("/rules/tags")["items"], "/tests"),
        json!([20, 4])
    );
}

#[test]
fn a_test_is_supported_only_if_it_passes_in_every_series_that_has_it() {
    let project = Project::new();
    for day in [1, 2] {
        for (python, baseline, target) in [("3.10", "....-", "FF..-"), ("3.12", ".....", "..F..")] {
            let label = format!("&label=python={python}");
            project.upload(CUDA, day, &label, lettered(baseline));
            project.upload(ROCM, day, &label, lettered(target));
        }
    }
    let release = json!({ "name": "v1", "commit": "c2" });
    project.call("POST", "/releases", release.to_string()).ok();

    let gaps = |path: &str| {
        let matrix = project.get(&format!("{path}by=function&sort=name"));
        each(&matrix["items"], "/platforms/rocm~1mi350/gaps")
    };
    for path in ["/support?", "/releases/v1/support?"] {
        assert_eq!(gaps(path), json!([1, 1, 1, 0, 0]));
        let one_series = format!("{path}series=python=3.12&");
        assert_eq!(gaps(&one_series), json!([0, 0, 1, 0, 0]));
    }
}
