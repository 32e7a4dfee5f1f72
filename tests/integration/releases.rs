//! A release's numbers never change meaning.

use scraper::{Html, Selector};
use serde_json::{Value, json};

use crate::nights::{CUDA, ROCM, each, lettered, passing, says};
use crate::support::{Project, Reply, junit, run, scratch};

const RULES: &str = r#"
[[exclude]]
name = "e"
reason = "Needs <b>NVLink</b>"

[[known]]
name = "b"
reason = "Waits for a solver | soon"
ticket = "T-1"

[tickets]
"T-*" = "https://tracker.example.com/{}"
"#;

/// The verdicts of tests `a` to `e`.
fn results(verdicts: &str) -> Vec<u8> {
    junit(
        ["a", "b", "c", "d", "e"]
            .into_iter()
            .zip(verdicts.split(' ')),
    )
}

/// Returns the target's upload.
fn night(project: &Project, day: u32, verdicts: &str) -> Value {
    project.upload("cuda/h100", day, "", results("pass pass pass pass pass"));
    project.upload("rocm/mi350", day, "", results(verdicts))
}

fn create(project: &Project, new: Value) -> Reply {
    project.call("POST", "/releases", new.to_string())
}

fn release(project: &Project, day: u32) -> Value {
    create(
        project,
        json!({ "name": format!("v{day}"), "commit": format!("c{day}") }),
    )
    .ok()
}

fn platforms(release: &Value) -> Vec<&str> {
    release["comparisons"]
        .as_object()
        .unwrap()
        .keys()
        .map(String::as_str)
        .collect()
}

fn client(project: &Project, line: &str) -> String {
    run(project.onpar().arg("release").args(line.split(' '))).ok()
}

/// v1 at 25%, and v2 at 50% with `c` and `d` fixed and `a` broken. Returns v2's target upload too.
fn two_releases() -> (Project<'static>, Value) {
    let project = Project::new();
    project.call("PUT", "/rules", RULES).ok();
    night(&project, 1, "pass skip fail fail skip");
    release(&project, 1);
    let upload = night(&project, 2, "fail:wrong skip pass pass skip");
    release(&project, 2);
    (project, upload)
}

#[test]
fn nothing_changes_a_release() {
    let (project, upload) = two_releases();
    let everything = || {
        let paths = [
            "",
            "/notes.md",
            "/export.html",
            "/gaps?platform=rocm/mi350",
            "/compare",
            "/changes?platform=rocm/mi350",
        ];
        paths.map(|path| {
            let reply = project.call("GET", &format!("/releases/v2{path}"), []);
            assert_eq!(reply.status, 200, "{path}: {}", reply.text);
            reply.text
        })
    };
    let frozen = everything();
    let note = json!({
        "tests": [{ "config": "default", "suite": "m", "class": "C", "name": "a" }],
        "reason": "Later",
    });
    let rules = "[[exclude]]\nname = 'b'\nreason = 'Later'\n\
        [[rename]]\nfield = 'name'\nfrom = '^[cd]$'\nto = 'z'";
    let changes: [(&str, String, Vec<u8>); 9] = [
        ("POST", "/notes".into(), note.to_string().into()),
        (
            "POST",
            "/uploads?platform=rocm/mi350&commit=c2&attempt=2&time=2026-01-02T06:00:00Z".into(),
            results("pass pass pass pass pass"),
        ),
        ("PUT", "/rules".into(), rules.into()),
        (
            "PUT",
            format!("/uploads/{}/void", upload["upload"]),
            Vec::new(),
        ),
        (
            "PATCH",
            "/platforms".into(),
            json!({ "platform": "rocm/mi350", "name": "rocm/gfx950" })
                .to_string()
                .into(),
        ),
        (
            "POST",
            "/uploads?platform=cuda/h100&commit=new".into(),
            results("pass pass pass pass pass"),
        ),
        (
            "POST",
            "/uploads?platform=rocm/gfx950&commit=new".into(),
            results("pass pass pass pass pass"),
        ),
        (
            "POST",
            "/prune".into(),
            json!({ "older_than": 1 }).to_string().into(),
        ),
        (
            "POST",
            "/baselines".into(),
            json!({ "platform": "rocm/gfx950", "from": "2020-01-01" })
                .to_string()
                .into(),
        ),
    ];
    for (method, path, body) in changes {
        project.call(method, &path, body).ok();
        assert_eq!(everything(), frozen, "after {method} {path}");
    }
    assert_eq!(
        project.get(&format!("/runs/{}", upload["run"]))["pruned"],
        true
    );
    // Never asked for before, so no cache holds it.
    let backwards = project.get("/releases/v1/compare?from=v2");
    assert_eq!(
        backwards["platforms"]["rocm/mi350"]["fixed"][0]["name"],
        "a"
    );
    assert_eq!(project.call("DELETE", "/releases/v2", []).status, 405);
}

#[test]
fn a_release_is_refused_with_the_reason() {
    let project = Project::new();
    night(&project, 1, "pass");
    release(&project, 1);
    assert!(
        create(&project, json!({ "name": "v1", "commit": "c1" }))
            .refused(409)
            .contains("superseded")
    );
    assert!(
        create(&project, json!({ "name": "a/b", "commit": "c1" }))
            .refused(400)
            .contains("`name`")
    );
    let refusal =
        |commit: &str| create(&project, json!({ "name": "v2", "commit": commit })).refused(422);
    assert!(refusal("c9").contains("no run of commit c9"));

    night(&project, 2, "pass");
    let lacking = project.upload("rocm/mi300", 2, "&shard=1/2", results("pass"));
    assert!(refusal("c2").contains(&format!(
        "run {} of rocm/mi300 is incomplete",
        lacking["run"]
    )));
    project.upload("cuda/h100", 3, "&shard=1/2", results("pass"));
    project.upload("rocm/mi350", 3, "", results("pass"));
    assert!(refusal("c3").contains("cuda/h100"));
    project.upload("rocm/mi350", 4, "&partial=true", results("pass"));
    assert!(refusal("c4").contains("is partial"));
    let voided = night(&project, 5, "pass");
    project
        .call("PUT", &format!("/uploads/{}/void", voided["upload"]), [])
        .ok();
    assert!(refusal("c5").contains("no run of commit c5 for rocm/mi"));
    assert_eq!(project.get("/releases")["total"], 1);

    project
        .call(
            "PUT",
            &format!("/runs/{}/accept", lacking["run"]),
            json!({ "reason": "Runner lost" }).to_string(),
        )
        .ok();
    release(&project, 2);
    let accepted =
        "was accepted as it is (shard 2/2 of config default has not arrived): Runner lost.";
    assert!(client(&project, "notes v2").contains(accepted));
}

#[test]
fn only_an_editor_makes_or_marks_a_release() {
    let (project, _) = two_releases();
    let uploader = project
        .call(
            "POST",
            "/tokens",
            json!({ "name": "ci", "scope": "upload" }).to_string(),
        )
        .ok();
    let new = json!({ "name": "v3", "commit": "c2" }).to_string();
    for (method, path, body) in [
        ("POST", "", &*new),
        ("PUT", "/v1/supersede", ""),
        ("DELETE", "/v1/supersede", ""),
    ] {
        let path = format!("/api/v1/projects/{}/releases{path}", project.name);
        project.server.call(method, &path, None, body).refused(401);
        project
            .server
            .call(method, &path, uploader["token"].as_str(), body)
            .refused(403);
    }
}

#[test]
fn an_unaligned_run_needs_the_flag_and_is_named_in_the_notes() {
    let project = Project::new();
    night(&project, 1, "pass");
    project.upload("rocm/mi350", 2, "", results("pass"));
    let refused = run(project
        .onpar()
        .args(["release", "create", "v2", "--commit", "c2"]));
    assert!(
        refused.code == 2 && refused.err.contains("--allow-unaligned"),
        "{}",
        refused.err
    );
    assert!(
        client(&project, "create v2 --commit c2 --allow-unaligned").ends_with("/releases/v2\n")
    );
    assert!(
        client(&project, "notes v2").contains("rocm/mi350 ran commit c2, and its baseline c1.")
    );
}

#[test]
fn platforms_and_runs_can_be_chosen() {
    let project = Project::new();
    let first = night(&project, 1, "pass skip")["run"].clone();
    let second =
        project.upload("rocm/mi350", 1, "&label=rocm=7.2", results("pass pass"))["run"].clone();
    project.upload("rocm/mi300", 1, "", results("pass"));
    project.upload("rocm/mi200", 2, "", results("pass"));
    let with = |name: &str, key: &str, chosen: Value| {
        create(
            &project,
            json!({ "name": name, "commit": "c1", key: chosen }),
        )
    };

    let all = release(&project, 1);
    assert_eq!(
        (platforms(&all), &all["without_a_run"]),
        (vec!["rocm/mi300", "rocm/mi350"], &json!(["rocm/mi200"]))
    );
    assert_eq!(all["comparisons"]["rocm/mi350"]["target"]["run"], second);
    assert_eq!(
        platforms(&with("one", "platforms", json!(["ROCm/MI300"])).ok()),
        ["rocm/mi300"]
    );
    client(
        &project,
        &format!("create older --commit c1 --platform rocm/mi300 --run {first}"),
    );
    let older = project.get("/releases/older");
    assert_eq!(
        (
            platforms(&older).len(),
            &older["comparisons"]["rocm/mi350"]["target"]["run"]
        ),
        (2, &first)
    );

    assert!(
        with("x", "runs", json!([first, second]))
            .refused(422)
            .contains("two of the chosen runs")
    );
    assert!(
        with("x", "platforms", json!(["rocm/mi200"]))
            .refused(422)
            .contains("rocm/mi200")
    );
    assert!(
        with("x", "platforms", json!(["cuda/h100"]))
            .refused(422)
            .contains("is the baseline")
    );
    with("x", "runs", json!([0])).refused(404);
    assert!(client(&project, "compare v1 one").contains("Only in v1: rocm/mi350"));
}

#[test]
fn superseding_marks_a_release_and_leaves_its_numbers() {
    let (project, _) = two_releases();
    let before = project.get("/releases/v1");
    let mark = |successor: &str| {
        project.call(
            "PUT",
            "/releases/v1/supersede",
            json!({ "successor": successor }).to_string(),
        )
    };
    mark("v1").refused(422);
    mark("v9").refused(404);
    client(&project, "supersede v1 --successor v2 --reason Mislabelled");
    let mut after = project.get("/releases/v1");
    assert_eq!(after["superseded"].take()["successor"], "v2");
    assert_eq!(after, before);
    assert!(
        ["notes v1", "export v1"]
            .iter()
            .all(|line| client(&project, line).contains("Read v2 instead. Mislabelled"))
    );
    client(&project, "supersede v1 --undo");
    assert_eq!(project.get("/releases/v1"), before);
}

#[test]
fn the_previous_release_is_the_last_earlier_one_not_superseded() {
    let project = Project::new();
    (1..=4).for_each(|day| drop(night(&project, day, "pass")));
    assert_eq!(release(&project, 1)["previous"], Value::Null);
    assert!(
        project
            .call("GET", "/releases/v1/compare", [])
            .refused(404)
            .contains("no release came before")
    );
    assert_eq!(release(&project, 3)["previous"], "v1");
    assert_eq!(release(&project, 2)["previous"], "v1");
    project.call("PUT", "/releases/v3/supersede", []).ok();
    assert_eq!(release(&project, 4)["previous"], "v2");
    assert_eq!(project.get("/releases/v3")["previous"], "v1");
    let listed = client(&project, "list");
    assert_eq!(
        listed
            .lines()
            .skip(1)
            .map(|line| &line[..2])
            .collect::<Vec<_>>(),
        ["v4", "v3", "v2", "v1"]
    );
}

#[test]
fn two_releases_compare_test_by_test_even_across_a_platforms_rename() {
    let (project, _) = two_releases();
    let frozen = &project.get("/releases/v2")["platforms"]["rocm/mi350"]["since_previous"];
    assert_eq!(
        *frozen,
        project.get("/releases/v2/compare")["platforms"]["rocm/mi350"]
    );
    let broken = project.get("/releases/v2/changes?platform=rocm/mi350&change=newly_failing");
    assert_eq!(
        (&broken["total"], &broken["items"][0]["name"]),
        (&json!(1), &json!("a"))
    );

    project
        .call(
            "PATCH",
            "/platforms",
            json!({ "platform": "rocm/mi350", "name": "rocm/gfx950" }).to_string(),
        )
        .ok();
    night(&project, 3, "pass pass pass pass pass");
    release(&project, 3);
    let printed = client(&project, "compare v1 v3");
    let row: Vec<_> = printed.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(
        row,
        ["rocm/gfx950", "25.00%", "100%", "+75.00", "pt", "3", "0"]
    );
}

#[test]
fn the_notes_are_ready_to_paste() {
    let (project, _) = two_releases();
    let notes = client(&project, "notes v2");
    for line in [
        "| Platform | Baseline | Parity | Passed | Gaps | Excluded | Since v1 | Fixed | New gaps |",
        "| rocm/mi350 | cuda/h100 | 50.00% | 2 of 4 | 2 | 1 | +25.00 pt | 2 | 1 |",
        "### Regressed on rocm/mi350\n\n| Test |\n| --- |\n| m::C::a |\n",
        "### Fixed on rocm/mi350\n\n| Test |\n| --- |\n| m::C::c |\n| m::C::d |\n",
        r"| 1 | Waits for a solver \| soon | [T-1](https://tracker.example.com/T-1) |",
        "| 1 | Needs &lt;b&gt;NVLink&lt;/b&gt; |",
        &format!("({}/p/{}/releases/v2)", project.server.url, project.name),
    ] {
        assert!(notes.contains(line), "{line}\n{notes}");
    }
}

#[test]
fn the_export_is_self_contained() {
    let (project, _) = two_releases();
    let folder = scratch();
    let file = folder.path().join("v2.html");
    client(&project, &format!("export v2 -o {}", file.display()));
    let page = Html::parse_document(&std::fs::read_to_string(&file).unwrap());
    let text: String = page.root_element().text().collect();
    for said in [
        "50.00%",
        "Needs <b>NVLink</b>",
        "Fixed on rocm/mi350",
        "All 2 gaps on rocm/mi350",
        "[[known]]",
    ] {
        assert!(text.contains(said), "{said}: {text}");
    }
    assert_eq!(
        page.select(&Selector::parse("script, link, b, [src]").unwrap())
            .count(),
        0
    );
    assert!(!page.html().contains(&project.server.url));
}

#[test]
fn a_new_exclusion_is_not_passed_off_as_progress() {
    let project = Project::new();
    let release = |day| {
        night(&project, day, "pass pass pass pass fail");
        project
            .call(
                "POST",
                "/releases",
                json!({"name": format!("v{day}"), "commit": format!("c{day}")}).to_string(),
            )
            .ok()
    };
    release(1);
    project.set_rules(RULES);
    let parts = release(2)["platforms"]["rocm/mi350"]["since_previous"]["changes"].clone();
    let moved: Vec<_> = parts
        .as_array()
        .unwrap()
        .iter()
        .filter(|part| part["tests"] != 0)
        .collect();
    assert_eq!(
        moved,
        [&json!({"change": "newly_excluded", "tests": 1, "gaps": -1})]
    );
    says(
        client(&project, "notes v2"),
        &[
            "includes 1 gap newly excluded by rules",
            "| +20.00 pt | ±0.00 pt |",
        ],
    );
}

#[test]
fn a_release_keeps_every_digit_and_says_what_its_numbers_leave_out() {
    let project = Project::new();
    let tests = |failing| {
        junit((0..97).map(|number| {
            (
                format!("t{number}"),
                if number < failing { "fail" } else { "pass" },
            )
        }))
    };
    project.upload("cuda/h100", 1, "", tests(0));
    project.upload("cuda/h100", 1, "&config=slow", tests(0));
    project.upload("rocm/mi350", 1, "", tests(8));
    project.set_rules("[platforms.'rocm/*']\nconfigs = ['default']");
    project
        .call(
            "POST",
            "/releases",
            json!({"name": "v1", "commit": "c1"}).to_string(),
        )
        .ok();
    assert_eq!(
        project.get("/releases/v1")["comparisons"]["rocm/mi350"]["total"]["parity"],
        8900.0 / 97.0
    );
    for path in ["/releases/v1/notes.md", "/summary.md"] {
        let text = project.call("GET", path, []).text;
        assert!(text.contains("not compared, by the rules: slow"), "{text}");
    }
}

/// The changes that have tests, as `{change: tests}`.
fn moved(progress: &Value) -> Value {
    let parts = progress["changes"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|part| part["tests"] != 0);
    parts
        .map(|part| (part["change"].as_str().unwrap(), part["tests"].clone()))
        .collect()
}

#[test]
fn a_change_of_renames_is_never_a_fix() {
    let rename = |from: &str, to: &str| {
        format!("[[rename]]\nfield = 'name'\nfrom = '_({from})$'\nto = '_{to}'\n")
    };
    // For each release: the endings of the baseline's and the target's names, and the rule that
    // lines them up.
    let cases = [
        [
            ("cuda", "hip", rename("hip", "cuda")),
            ("cuda", "rocm", rename("rocm", "cuda")),
        ],
        [
            ("cuda", "hip", rename("hip", "cuda")),
            ("cuda", "cuda", String::new()),
        ],
        [
            ("cuda", "hip", rename("hip", "cuda")),
            ("cuda", "hip", rename("cuda", "hip")),
        ],
        [
            ("cuda", "hip", rename("hip", "cuda")),
            ("cuda", "rocm", rename("cuda|rocm", "gpu")),
        ],
        [
            ("cuda", "hip", rename("cuda", "hip")),
            ("gpu", "hip", rename("gpu", "hip")),
        ],
        [
            ("cuda", "hip", rename("cuda|hip", "gpu")),
            ("gpu", "gpu", String::new()),
        ],
    ];
    for [first, second] in cases {
        let project = Project::new();
        // `a` regresses, `c` stays a gap, `d` is removed, and `e` is excluded under the name of its
        // time.
        let verdicts = [
            "a:pass b:pass c:fail d:pass e:fail",
            "a:fail b:pass c:fail e:fail",
        ];
        for (day, ((baseline, target, rule), verdicts)) in
            (1..).zip([&first, &second].into_iter().zip(verdicts))
        {
            let tests = || verdicts.split(' ').filter_map(|test| test.split_once(':'));
            let ending = rule
                .rsplit_once("'_")
                .map_or(*baseline, |(_, to)| to.trim_end_matches("'\n"));
            project.set_rules(&format!(
                "{rule}[[exclude]]\nname = 'e_{ending}'\nreason = 'x'"
            ));
            project.upload(
                CUDA,
                day,
                "",
                junit(tests().map(|(name, _)| (format!("{name}_{baseline}"), "pass"))),
            );
            project.upload(
                ROCM,
                day,
                "",
                junit(tests().map(|(name, verdict)| (format!("{name}_{target}"), verdict))),
            );
            release(&project, day);
        }
        let since = &project.get("/releases/v2")["platforms"][ROCM]["since_previous"];
        assert_eq!(
            moved(since),
            json!({"newly_failing": 1}),
            "{first:?} {second:?}"
        );
        assert_eq!(
            since["like_for_like"],
            json!({"tests": 3, "passed_before": 2, "passed_after": 1})
        );
        assert_eq!(
            *since,
            project.get("/releases/v2/compare")["platforms"][ROCM]
        );
    }
}

#[test]
fn gaps_that_a_new_rename_closes_are_named_as_such() {
    let project = Project::new();
    for (day, rules) in [
        (1, "# None"),
        (
            2,
            "[[rename]]\nfield = 'name'\nfrom = '_hip$'\nto = '_cuda'",
        ),
    ] {
        project.set_rules(rules);
        project.upload(CUDA, day, "", junit([("a_cuda", "pass"), ("b", "pass")]));
        project.upload(ROCM, day, "", junit([("a_hip", "pass"), ("b", "pass")]));
        release(&project, day);
    }
    let said = [
        "| +50.00 pt | ±0.00 pt | 0 | 0 |",
        "includes 1 gap closed by a change of renames",
    ];
    says(client(&project, "notes v2"), &said);
    says(client(&project, "compare v1 v2"), &said[1..]);
}

#[test]
fn a_larger_suite_gets_a_like_for_like_change() {
    let project = Project::new();
    project.night(1, "....", "..FF");
    release(&project, 1);
    project.night(2, "........", "...FFFFF");
    assert_eq!(
        release(&project, 2)["platforms"][ROCM]["since_previous"]["regressed"],
        json!([])
    );
    let said = [
        "| −12.50 pt | +25.00 pt | 1 | 4 |",
        "Over the 4 tests that both releases score",
        "from 50.00% to 75.00%",
    ];
    says(client(&project, "notes v2"), &said);
}

#[test]
fn the_previous_release_is_of_the_same_branch_and_never_a_guess() {
    let project = Project::new();
    let on = |day, branch: &str| {
        for platform in [CUDA, ROCM] {
            project.upload(platform, day, &format!("&branch={branch}"), lettered("."));
        }
        release(&project, day)["previous"].clone()
    };
    let previous = [
        on(1, "main"),
        on(2, "old"),
        on(3, "main"),
        on(4, "old"),
        on(5, "main"),
        on(6, "next"),
    ];
    assert_eq!(json!(previous), json!([null, null, "v1", "v2", "v3", null]));
    // A branch that is cut from a released commit continues that release.
    project.upload(ROCM, 3, "&branch=late&attempt=2", lettered("."));
    assert_eq!(on(7, "late"), "v3");

    client(&project, "create chosen --commit c5 --previous v2");
    assert_eq!(project.get("/releases/chosen")["previous"], "v2");
    says(
        create(
            &project,
            json!({ "name": "x", "commit": "c5", "previous": "v0" }),
        )
        .refused(404),
        &["no release `v0`"],
    );
}

#[test]
fn a_release_is_not_measured_against_the_one_that_it_supersedes() {
    let (project, _) = two_releases();
    night(&project, 3, "pass pass pass pass pass");
    create(
        &project,
        json!({ "name": "v3", "commit": "c3", "supersedes": "v0" }),
    )
    .refused(404);
    client(&project, "create v3 --commit c3 --supersedes v2");
    assert_eq!(project.get("/releases/v3")["previous"], "v1");
    assert_eq!(project.get("/releases/v2")["superseded"]["successor"], "v3");
}

#[test]
fn a_release_holds_every_series_and_measures_each_against_itself() {
    let project = Project::new();
    let night = |day, all: &[(&str, &str)]| {
        project.upload(CUDA, day, "", lettered("...."));
        for (python, verdicts) in all {
            project.upload(
                ROCM,
                day,
                &format!("&label=python={python}"),
                lettered(verdicts),
            );
        }
        release(&project, day)
    };
    let fixed = |release: &Value, series: &str| {
        each(
            &release["series"][ROCM][series]["since_previous"]["fixed"],
            "/name",
        )
    };
    assert_eq!(night(1, &[("3.12", ".FFF")])["series"], Value::Null);
    project.set_rules("[platforms.'rocm/*']\nseries = ['python']");
    let second = night(2, &[("3.10", "...F"), ("3.12", "..FF")]);
    assert_eq!(fixed(&second, "python=3.12"), json!(["b"]));
    assert_eq!(
        second["series"][ROCM]["python=3.10"]["since_previous"],
        Value::Null
    );
    says(
        client(&project, "compare v1 v2"),
        &["Only in v2: rocm/mi350 (python=3.10)"],
    );

    let third = night(3, &[("3.10", "F..F"), ("3.12", "....")]);
    assert_eq!(third["comparisons"][ROCM]["total"]["parity"], 50.0);
    assert_eq!(third["platforms"][ROCM]["series"], "python=3.10");
    assert_eq!(
        [fixed(&third, "python=3.10"), fixed(&third, "python=3.12")],
        [json!([]), json!(["c", "d"])]
    );
    assert_eq!(
        moved(&project.get("/releases/v3/compare")["platforms"][ROCM]),
        json!({"newly_failing": 1})
    );
    let totals = |list| {
        ["", "&series=python=3.12"].map(|series| {
            project.get(&format!("/releases/v2/{list}?platform={ROCM}{series}"))["total"].clone()
        })
    };
    assert_eq!([totals("gaps"), totals("changes")], [[2, 2], [1, 1]]);
    assert_eq!(
        project.get("/releases/v2/gaps?platform=rocm/mi350&series=python=3.10")["total"],
        1
    );
    project
        .call(
            "GET",
            "/releases/v2/gaps?platform=rocm/mi350&series=python=2",
            [],
        )
        .refused(404);
    says(
        client(&project, "notes v3"),
        &[
            "| rocm/mi350 (python=3.10) | cuda/h100 | 50.00%",
            "Fixed on rocm/mi350 (python=3.12)",
        ],
    );
    assert!(!client(&project, "notes v3").contains("the commit also has"));
    for path in [
        "",
        "/compare",
        "/compare?platform=rocm/mi350&series=python=3.12",
        "/gaps?platform=rocm/mi350",
    ] {
        let page = project.server.call(
            "GET",
            &format!("/p/{}/releases/v3{path}", project.name),
            None,
            [],
        );
        says(page.text, &["rocm/mi350 (python=3.10)"]);
    }
    assert_eq!(
        night(4, &[("3.12", "....")])["series_left_out"],
        json!(["rocm/mi350 (python=3.10)"])
    );
}

#[test]
fn a_settled_step_is_marked_in_the_notes() {
    let project = Project::new();
    for (day, tests) in [(1, 400), (2, 300), (3, 300), (4, 300)] {
        for platform in [CUDA, ROCM] {
            project.upload(platform, day, "", passing(0..tests));
        }
    }
    release(&project, 1);
    assert_ne!(
        release(&project, 4)["platforms"][ROCM]["marks"],
        Value::Null
    );
    says(
        client(&project, "notes v4"),
        &["rocm/mi350, since v1: ", "Over the 300 tests"],
    );
}

/// Uploads both sides of a commit, with more query text.
fn commit_with(project: &Project<'_>, day: u32, more: &str, target: &str) {
    project.upload(CUDA, day, more, lettered("..."));
    project.upload(ROCM, day, more, lettered(target));
}

#[test]
fn a_patch_release_follows_the_release_that_its_branch_began_at() {
    let project = Project::new();
    commit_with(&project, 1, "", "FF.");
    commit_with(&project, 2, "", "FF.");
    commit_with(&project, 3, "", "...");
    release(&project, 1);
    release(&project, 3);

    // Only an earlier run of the branch names the base commit, which was not released itself.
    commit_with(&project, 4, "&branch=patches&base_commit=c2", "FF.");
    commit_with(&project, 5, "&branch=patches", "F..");
    let patch = release(&project, 5);
    assert_eq!(patch["previous"], "v1");
    assert_eq!(
        patch["platforms"][ROCM]["since_previous"]["regressed"],
        json!([])
    );

    commit_with(&project, 6, "&branch=hotfix&base_commit=c5", "F..");
    assert_eq!(release(&project, 6)["previous"], "v5");
}

#[test]
fn a_dry_run_shows_the_release_and_freezes_nothing() {
    let project = Project::new();
    commit_with(&project, 1, "", "F..");
    commit_with(&project, 2, "", ".F.");
    release(&project, 1);

    let request = json!({ "name": "v2", "commit": "c2", "dry_run": true });
    let dry_run = create(&project, request).ok();
    says(client(&project, "create v2 --commit c2 --dry-run"), &["v1"]);
    let page = format!("/p/{}/releases", project.name);
    let form = "_form=release&name=v2&commit=c2&dry_run=true";
    let preview = project
        .server
        .call("POST", &page, Some(crate::support::ADMIN), form);
    says(preview.text, &["Nothing is frozen yet", "1 regressed"]);
    assert_eq!(project.get("/releases")["total"], 1);

    assert_eq!(release(&project, 2)["platforms"], dry_run["platforms"]);
}
