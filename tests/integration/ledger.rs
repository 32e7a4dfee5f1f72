//! Every gap's reason, owner and age.

use serde_json::{Value, json};

use crate::nights::{CUDA, Desk, LONG_AGO, ROCM, each, lettered, passing, says};
use crate::support::{Project, junit};

/// What each of the ledger's gaps, by name, holds at a JSON pointer.
#[track_caller]
fn gaps(project: &Project<'_>, filter: &str, pointer: &str) -> Value {
    each(
        &project.get(&format!("/ledger?sort=name&{filter}"))["gaps"]["items"],
        pointer,
    )
}

fn test(name: &str) -> Value {
    json!({"suite": "m", "class": "C", "name": name})
}

#[test]
fn messages_are_grouped_ranked_and_their_tickets_linked() {
    let project = Project::new();
    project.upload(CUDA, 1, "", passing(0..4));
    let verdicts = [
        (
            "test_0",
            "fail: /ci/a.py:12: 3 of 64 differ by 0.5 at 0x7f01",
        ),
        (
            "test_1",
            "fail: /ci/b.py:977: 17 of 4096 differ by 3e-05 at 0x11aa",
        ),
        ("test_2", "skip: hangs, SWDEV-441604"),
        ("test_3", "pass"),
    ];
    project.upload(ROCM, 1, "", junit(verdicts));
    project.set_rules("[tickets]\n'SWDEV-*' = 'https://tracker.example.com/{}'");
    let ledger = project.get("/ledger");
    assert_eq!(
        each(&ledger["reasons"]["items"], "/parity_cost"),
        json!([50.0, 25.0])
    );
    assert_eq!(
        ledger["reasons"]["items"][0]["reason"],
        "<path>: N of N differ by N at <address>"
    );
    assert_eq!(
        ledger["reasons"]["items"][1]["tickets"][0]["url"],
        "https://tracker.example.com/SWDEV-441604"
    );
    assert_eq!(
        [
            &ledger["explained_gaps"],
            &ledger["unexplained_gaps"],
            &ledger["gaps_with_ticket"]
        ],
        [0, 3, 1]
    );
    assert_eq!(
        project.get("/ledger?status=skipped&status=xfailed")["gaps"]["total"],
        1
    );
    says(
        project.command("ledger gaps --status skipped,failed").ok(),
        &["test_0", "test_2"],
    );
}

#[test]
fn parameter_sets_are_counted_together() {
    let project = Project::new();
    let shapes = |xfails| {
        junit((0..9).map(|n| {
            (
                format!("test_fft[{n}]"),
                if n < xfails { "xfail" } else { "pass" },
            )
        }))
    };
    project.upload(CUDA, 1, "", shapes(0));
    project.upload(ROCM, 1, "", shapes(2));
    assert_eq!(
        gaps(&project, "", "/parameter_sets")[0],
        json!({"alike": 2, "of": 9})
    );
    assert_eq!(
        [
            gaps(&project, "fold=true", "/name"),
            gaps(&project, "fold=true", "/folded")
        ],
        [json!(["test_fft[0]"]), json!([2])]
    );
    says(
        project.command("ledger gaps --fold").ok(),
        &["test_fft[0] and 1 more parameter set"],
    );
    let first = "%5B%22default%22,%22m%22,%22C%22,%22test_fft%5B0%5D%22%5D";
    let form = project
        .server
        .call(
            "GET",
            &format!("/p/{}/triage?fold=true&gap={ROCM}+{first}", project.name),
            None,
            [],
        )
        .text;
    assert!(
        form.contains("test_fft[1]") && !form.contains("test_fft[2]"),
        "{form}"
    );
}

#[test]
fn a_gap_shows_how_widespread_it_is() {
    let project = Project::new();
    project.night(1, "...", "sss");
    project.upload("rocm/mi300", 1, "", lettered("ss."));
    project.upload("rocm/navi31", 1, "", lettered("s.."));
    assert_eq!(
        gaps(&project, "platform=rocm/mi350", "/reach"),
        json!(["backend", "several", "architecture"])
    );
    assert_eq!(
        gaps(&project, "platform=rocm/mi350", "/also_on")[1],
        json!(["rocm/mi300"])
    );
}

#[test]
fn age_follows_a_backfill_and_a_void_and_survives_bad_nights() {
    let project = Project::new();
    let since = || gaps(&project, "", "/since/commit");
    project.night(1, "..", "..");
    project.night(5, "..", "s.");
    project.night(6, "F.", "s.");
    project.upload(ROCM, 7, "&shard=1/2", lettered("."));
    project.night(8, "..", "F.");
    assert_eq!(since(), json!(["c5"]));
    project.night(2, "..", "s.");
    assert_eq!(since(), json!(["c2"]));
    let passed = project.night(3, "..", "..");
    assert_eq!(since(), json!(["c5"]));
    project
        .call("PUT", &format!("/uploads/{}/void", passed["upload"]), "{}")
        .ok();
    assert_eq!(since(), json!(["c2"]));
}

#[test]
fn age_and_notes_follow_a_rename() {
    let project = Project::new();
    let night = |day, name| {
        project.upload(CUDA, day, "", junit([(name, "pass")]));
        project.upload(ROCM, day, "", junit([(name, "skip")]));
    };
    night(1, "old");
    project.add_note(json!({"tests": [test("old")], "reason": "Needs a compiler fix"}));
    night(2, "new");
    assert_eq!(
        [
            gaps(&project, "", "/since/commit"),
            gaps(&project, "", "/explained")
        ],
        [json!(["c2"]), json!([false])]
    );
    project.set_rules("[[rename]]\nfield = 'name'\nfrom = '^old$'\nto = 'new'");
    assert_eq!(
        [
            gaps(&project, "", "/since/commit"),
            gaps(&project, "", "/explained")
        ],
        [json!(["c1"]), json!([true])]
    );
    assert_eq!(
        project.add_note(json!({"tests": [test("old")], "reason": "Still"}))["examples"][0]["name"],
        "new"
    );
}

#[test]
fn filters_apply_to_the_list_and_its_csv() {
    let project = Project::new();
    project.night(1, "....", "sFx.");
    project.set_rules(
        "[[known]]\nname = 'a'\nreason = 'Solver, \"soon\"'\n\
         category = 'Linalg'\nticket = 'SW-12'\nowner = 'math'",
    );
    let filters = [
        ("category=linalg", "a"),
        ("category=Unexplained", "bc"),
        ("ticket=SW-12", "a"),
        ("ticket=none", "bc"),
        ("owner=math", "a"),
        ("status=xfailed", "c"),
        ("explained=false&q=BUG", "c"),
        (
            "suite=m&config=default&platform=rocm/mi350&older_than=0",
            "abc",
        ),
        ("suite=other", ""),
        ("older_than=60000", ""),
        ("owner=&ticket=&suite=", "abc"),
    ];
    for (filter, names) in filters {
        assert_eq!(
            gaps(&project, filter, "/name"),
            json!(names.chars().collect::<Vec<_>>()),
            "{filter}"
        );
        let sheet = project
            .call("GET", &format!("/ledger.csv?{filter}"), [])
            .text;
        let rows = csv::Reader::from_reader(sheet.as_bytes()).into_records();
        assert_eq!(
            rows.map(|row| row.unwrap()[4].to_owned())
                .collect::<String>(),
            names,
            "{filter}"
        );
    }
    let sheet = project.call("GET", "/ledger.csv?owner=math", []).text;
    says(
        sheet,
        &[r#""Solver, ""soon""",rule,"rules, line 1",Linalg,SW-12,math,,c1,2026-01-01"#],
    );
}

#[test]
fn the_burn_down_counts_categories_under_todays_reasons() {
    let project = Project::new();
    project.night(1, "...", "ssF");
    project.night(2, "...", "s..");
    project.set_rules("[[known]]\nstatus = 'skipped'\nreason = 'x'\ncategory = 'Porting'");
    let points = each(&project.get("/ledger/burn-down")["items"], "/categories");
    assert_eq!(
        points,
        json!([{"Porting": 2, "Unexplained": 1}, {"Porting": 1}])
    );
}

#[test]
fn notes_and_rules_never_overwrite_each_other() {
    let project = Project::new();
    project.night(1, "..", "ss");
    project.set_rules("[[known]]\nname = '?'\nreason = 'By rule'");
    let note = project.add_note(json!({"tests": [test("a")], "reason": "By note", "owner": "ada"}));
    assert_eq!(
        (&note["created"]["by"], &project.get("/rules")["version"]),
        (&json!("admin"), &json!(1))
    );
    project.set_rules("[[known]]\nname = '?'\nreason = 'By a newer rule'");
    project.night(2, "..", "ss");
    assert_eq!(
        gaps(&project, "", "/why/reason"),
        json!(["By note", "By a newer rule"])
    );
    project
        .call("DELETE", &format!("/notes/{}", note["note"]), [])
        .ok();
    assert_eq!(gaps(&project, "", "/why/source"), json!(["rule", "rule"]));
    assert_eq!(
        project.get("/notes")["items"][0]["withdrawn"]["by"],
        "admin"
    );
    project
        .call(
            "POST",
            "/notes",
            json!({"tests": [test("z")], "reason": "x"}).to_string(),
        )
        .refused(422);
}

#[test]
fn a_note_on_a_group_covers_later_gaps_with_its_message_on_its_platforms() {
    let project = Project::new();
    project.night(1, "...", "s..");
    let group = &project.get("/ledger")["reasons"]["items"][0]["group"];
    project.add_note(json!({"group": group, "reason": "Porting", "platforms": ["rocm/mi*"]}));
    project.night(2, "...", "ssF");
    project.upload("rocm/navi31", 2, "", lettered("s.."));
    assert_eq!(
        gaps(&project, "platform=rocm/mi350", "/explained"),
        json!([true, true, false])
    );
    assert_eq!(
        gaps(&project, "platform=rocm/navi31", "/explained"),
        json!([false])
    );
}

#[test]
fn a_pushed_list_explains_gaps_changes_no_score_and_keeps_first_seen_dates() {
    let project = Project::new();
    project.night(1, "....", "s-Fs");
    let push = |list: &str, date| {
        let line = format!("skips push skips.txt --date {date}");
        Desk::with(&[("skips.txt", list.as_bytes())])
            .online(&project, &[], &line)
            .ok()
    };
    says(
        push("a  # SWDEV-1234 hangs\nd  # slow\n", "2020-05-01"),
        &["2 entries"],
    );
    push(
        "b  # no texture unit\nc  # listed, but it ran\na  # SWDEV-1234 still hangs\n",
        "2021-06-01",
    );
    assert_eq!(
        gaps(&project, "", "/why/place"),
        json!(["skips.txt:3", "skips.txt:1", null, null])
    );
    assert_eq!(
        gaps(&project, "", "/why/listed_since"),
        json!(["2020-05-01", "2021-06-01", null, null])
    );
    assert_eq!(
        gaps(&project, "older_than=1500", "/name")
            .as_array()
            .unwrap()[..2],
        ["a", "b"]
    );
    assert_eq!(
        each(
            &project.get("/skip-lists/skips.txt?ticket=none&platform=rocm/mi350")["items"],
            "/test"
        ),
        json!(["b", "c"])
    );
    assert_eq!(project.trend_of("/gaps"), json!([4]));
    project.command("skips remove skips.txt").ok();
    assert_eq!(project.get("/ledger")["explained_gaps"], 0);
}

#[test]
fn a_lists_own_words_are_mapped_or_reported() {
    let project = Project::new();
    project.night(1, "..", "ss");
    let list = "memory:\n  a:\n    disabled: [amd_linux]\n  b:\n    disabled: [gfx950]\n";
    let pushed = Desk::with(&[("memory.yaml", list.as_bytes())]).online(
        &project,
        &[],
        "skips push memory.yaml",
    );
    says(pushed.err, &["`gfx950`", "[skip_words]"]);
    assert_eq!(gaps(&project, "", "/explained"), json!([true, false]));
    project.set_rules("[skip_words]\ngfx950 = 'rocm/mi35*'");
    assert_eq!(gaps(&project, "", "/explained"), json!([true, true]));
}

#[test]
fn attention_goes_to_what_is_expired_passing_gone_old_or_without_a_ticket() {
    let project = Project::new();
    let earlier = format!("/uploads?platform={CUDA}&commit=c0&time=2019-12-01");
    project
        .call("POST", &earlier, junit([("vanished", "pass")]))
        .ok();
    let time = "&commit=c1&time=2020-01-01";
    project
        .call(
            "POST",
            &format!("/uploads?platform={CUDA}{time}"),
            lettered("...."),
        )
        .ok();
    let target = [
        ("a", "skip"),
        ("b", "pass"),
        ("c", "fail: [XPASS(strict)] may have a bug"),
        ("d", "fail"),
    ];
    project
        .call(
            "POST",
            &format!("/uploads?platform={ROCM}{time}"),
            junit(target),
        )
        .ok();
    project
        .call(
            "PUT",
            "/skip-lists/skips",
            "a  # hangs\nb  # SW-12\nvanished  # SW-13\n",
        )
        .ok();
    project.set_rules(&format!(
        "[[known]]\nname = 'd'\nreason = 'Soon'\nexpires = {LONG_AGO}"
    ));
    let all = &project.get("/ledger/attention")["items"];
    let concerns = [
        "expired",
        "unexpected_pass",
        "listed_but_passing",
        "listed_but_gone",
        "old",
        "no_ticket",
    ];
    assert_eq!(each(all, "/concern"), json!(concerns));
    assert_eq!(
        each(all, "/subject"),
        json!(["Soon", "m::C::c", "m::C::b", "vanished", "hangs", "hangs"])
    );
    assert_eq!(
        project.get("/ledger/attention?concern=old")["items"][0]["detail"],
        "1 gap since 2020-01-01"
    );

    // A pass on retry does not show that its entry can go.
    for (attempt, verdict) in [(2, "fail"), (3, "pass")] {
        project
            .call(
                "POST",
                &format!("/uploads?platform={ROCM}{time}&attempt={attempt}"),
                junit([("b", verdict)]),
            )
            .ok();
    }
    assert_eq!(
        project.get("/ledger/attention?concern=listed_but_passing")["total"],
        0
    );
}

#[test]
fn an_entry_whose_test_only_the_target_lacks_is_not_gone() {
    let project = Project::new();
    project.night(1, "...", "s-.");
    project.call("PUT", "/skip-lists/skips", "a\nb\n").ok();
    assert_eq!(
        project.get("/ledger/attention?concern=listed_but_gone")["total"],
        0
    );
}

#[test]
fn an_expired_rule_needs_attention_even_where_it_leaves_no_gap() {
    let project = Project::new();
    project.night(1, "s.", "s.");
    project.set_rules(&format!(
        "[[known]]\nname = 'a'\nreason = 'Off everywhere'\nexpires = {LONG_AGO}"
    ));
    assert_eq!(
        each(
            &project.get("/ledger/attention?concern=expired")["items"],
            "/subject"
        ),
        json!(["Off everywhere"])
    );
}
