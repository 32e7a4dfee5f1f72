//! What a triage note covers, and what it leaves as it was.

use scraper::{Html, Selector};
use serde_json::{Value, json};

use crate::nights::{CUDA, FAR_OFF, LONG_AGO, ROCM, each, lettered, says};
use crate::support::{ADMIN, Project, junit};

const NAVI: &str = "rocm/navi31";

fn test(name: &str) -> Value {
    json!({"suite": "m", "class": "C", "name": name})
}

fn night(project: &Project<'_>, day: u32, mi350: &str, navi: &str) {
    project.night(day, &".".repeat(mi350.len()), mi350);
    project.upload(NAVI, day, "", lettered(navi));
}

/// What each of the platform's gaps, by name, holds at a JSON pointer.
#[track_caller]
fn gaps(project: &Project<'_>, platform: &str, pointer: &str) -> Value {
    each(
        &project.get(&format!("/ledger?sort=name&platform={platform}"))["gaps"]["items"],
        pointer,
    )
}

/// The names of the gaps that notes explain, on mi350 and on navi31.
fn noted(project: &Project<'_>) -> [String; 2] {
    [ROCM, NAVI].map(|platform| {
        let ledger = project.get(&format!("/ledger?sort=name&platform={platform}"));
        let noted = ledger["gaps"]["items"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|gap| gap["why"]["source"] == "triage");
        noted.map(|gap| gap["name"].as_str().unwrap()).collect()
    })
}

fn first_group(project: &Project<'_>) -> Value {
    gaps(project, ROCM, "/why/group")[0].clone()
}

struct Page<'a> {
    project: &'a Project<'a>,
    text: String,
}

impl<'a> Page<'a> {
    #[track_caller]
    fn open(project: &'a Project<'a>, path: &str) -> Self {
        let path = if path.starts_with("/p/") {
            path.into()
        } else {
            format!("/p/{}{path}", project.name)
        };
        let reply = project.server.call("GET", &path, Some(ADMIN), []);
        assert_eq!(reply.status, 200, "{}", reply.text);
        Self {
            project,
            text: reply.text,
        }
    }

    fn all(&self, selector: &str, attribute: &str) -> Vec<String> {
        let html = Html::parse_document(&self.text);
        let selector = Selector::parse(selector).unwrap();
        html.select(&selector)
            .map(|found| found.attr(attribute).unwrap_or_default().to_owned())
            .collect()
    }

    /// The form's inputs as a browser sends them, with some values changed.
    fn encoded(&self, inputs: &str, changes: &[(&str, &str)]) -> String {
        let pairs = self
            .all(inputs, "name")
            .into_iter()
            .zip(self.all(inputs, "value"));
        let kept = pairs.filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs(kept)
            .extend_pairs(changes)
            .finish()
    }

    fn triage_first_reason(&self) -> Self {
        Self::open(self.project, &self.all("a[href*='/triage']", "href")[0])
    }

    fn triage_rows(&self, rows: &[usize]) -> Self {
        let boxes = self.all("input[name=gap]", "value");
        let ticked: Vec<_> = rows
            .iter()
            .map(|&row| ("gap", boxes[row].as_str()))
            .collect();
        Self::open(
            self.project,
            &format!(
                "/triage?{}",
                self.encoded("#list input[type=hidden]", &ticked)
            ),
        )
    }

    #[track_caller]
    fn submit(&self, changes: &[(&str, &str)]) -> String {
        let action = &self.all("form.fields", "action")[0];
        let reply = self.project.server.call(
            "POST",
            action,
            Some(ADMIN),
            self.encoded("form.fields input", changes),
        );
        assert!(matches!(reply.status, 200 | 303), "{}", reply.text);
        reply.text
    }
}

#[test]
fn a_note_on_a_group_leaves_other_platforms_and_statuses_to_the_gate() {
    let project = Project::new();
    night(&project, 1, "...", "...");
    night(&project, 2, "--.", "FF.");
    let note = project.add_note(json!({"group": first_group(&project), "reason": "Not built"}));
    assert_eq!(
        [&note["gaps"], &note["platforms"]],
        [&json!(2), &json!([ROCM])]
    );
    assert_eq!(
        note["covers"],
        json!([{"platforms": [ROCM], "status": "missed", "test_count": 2, "message": null}])
    );
    assert_eq!(noted(&project), ["ab", ""]);
    let gate = |platform| {
        project
            .command(&format!("gate --platform {platform} --commit c2"))
            .code
    };
    assert_eq!([gate(ROCM), gate(NAVI)], [0, 1]);
    night(&project, 3, "-F.", "--.");
    assert_eq!(noted(&project), ["a", ""]);
}

#[test]
fn a_note_on_a_message_stays_on_its_platforms_unless_a_glob_says_otherwise() {
    let project = Project::new();
    night(&project, 1, "s..", "...");
    project.add_note(json!({"group": first_group(&project), "reason": "Porting"}));
    night(&project, 2, "ssF", "s..");
    assert_eq!(noted(&project), ["ab", ""]);
    let wider = project
        .add_note(json!({"group": first_group(&project), "reason": "Porting", "platforms": ["*"]}));
    assert_eq!(
        (noted(&project), &wider["gaps"]),
        (["ab".into(), "a".into()], &json!(3))
    );
}

#[test]
fn a_note_on_tests_or_gaps_covers_each_with_its_own_platform_and_status() {
    let project = Project::new();
    night(&project, 1, "s.F.", ".FF.");
    assert_eq!(
        project.add_note(json!({"tests": [test("a"), test("b")], "reason": "x"}))["gaps"],
        2
    );
    let gap = |name| json!([{"platform": NAVI, "suite": "m", "class": "C", "name": name}]);
    project.add_note(json!({"gaps": gap("c"), "reason": "y"}));
    assert_eq!(noted(&project), ["a", "bc"]);
    night(&project, 2, "FFF.", "sFs.");
    assert_eq!(noted(&project), ["", "b"]);
    project.add_note(json!({"tests": [test("a")], "statuses": ["failed"], "reason": "z"}));
    assert_eq!(noted(&project), ["a", "b"]);

    let refused = |note: Value, status| {
        project
            .call("POST", "/notes", note.to_string())
            .refused(status)
    };
    says(
        refused(json!({"gaps": gap("d"), "reason": "x"}), 422),
        &["no gap on rocm/navi31"],
    );
    refused(
        json!({"gaps": gap("c"), "platforms": ["*"], "reason": "x"}),
        400,
    );
    refused(
        json!({"tests": [test("a")], "statuses": ["passed"], "reason": "x"}),
        400,
    );
}

#[test]
fn a_note_can_be_about_a_pull_requests_run_or_a_test_that_is_no_gap_yet() {
    let project = Project::new();
    night(&project, 1, "..", "..");
    let request = project.upload(ROCM, 2, "&pull_request=7&branch=topic", lettered("F."));
    let note =
        project.add_note(json!({"tests": [test("a")], "run": request["run"], "reason": "x"}));
    assert_eq!(
        [&note["gaps"], &note["covers"][0]["status"]],
        [&json!(1), &json!("failed")]
    );
    assert_eq!(
        project.add_note(json!({"tests": [test("b")], "reason": "Ahead of time"}))["gaps"],
        0
    );
    night(&project, 3, "Fs", "FF");
    assert_eq!(noted(&project), ["ab", "b"]);
}

#[test]
fn the_form_counts_and_covers_only_the_ticked_gaps() {
    let project = Project::new();
    night(&project, 1, "FF", "FF");
    let form = Page::open(&project, "/ledger?sort=name").triage_rows(&[0, 3]);
    says(&form.text, &["covers 2 open gaps"]);
    form.submit(&[("reason", "x")]);
    assert_eq!(noted(&project), ["a", "b"]);
    says(
        Page::open(&project, "/ledger/sources").text,
        &["1 test, if failed, on rocm/navi31"],
    );
}

#[test]
fn a_folded_row_stands_for_its_own_parameter_sets() {
    let project = Project::new();
    let sets = |verdicts: [&str; 4]| {
        junit(
            ["t[a1]", "t[a2]", "t[a3]", "t[b1]"]
                .into_iter()
                .zip(verdicts),
        )
    };
    project.upload(CUDA, 1, "", sets(["pass"; 4]));
    project.upload(ROCM, 1, "", sets(["fail", "fail", "error", "fail"]));
    project.upload(NAVI, 1, "", sets(["fail"; 4]));
    project.set_rules("[[known]]\nname = 't*'\nreason = 'All'");
    Page::open(&project, "/ledger?fold=true&q=t%5Ba")
        .triage_rows(&[0])
        .submit(&[("reason", "x")]);
    assert_eq!(noted(&project), ["t[a1]t[a2]", ""]);
}

#[test]
fn the_form_of_a_group_keeps_the_ledgers_filter_and_counts_again() {
    let project = Project::new();
    night(&project, 1, "ssF", "s.F");
    project.set_rules("[[known]]\nname = '?'\nreason = 'All'\nowner = 'ada'");
    let form = Page::open(
        &project,
        "/ledger?platform=rocm/mi350&status=skipped&owner=ada",
    )
    .triage_first_reason();
    says(&form.text, &["covers 2 open gaps"]);
    says(
        form.submit(&[
            ("reason", "Kept"),
            ("platform", "rocm/*"),
            ("count", "true"),
        ]),
        &["3 open gaps", "Kept"],
    );
    assert_eq!(noted(&project), ["", ""]);
    form.submit(&[("reason", "x"), ("owner", "bo")]);
    assert_eq!(noted(&project), ["ab", ""]);
    for nothing in ["/triage", "/triage?group=0"] {
        says(
            Page::open(&project, nothing).text,
            &["No open gap is chosen"],
        );
    }
}

#[test]
fn an_edit_keeps_platforms_and_ticket_and_ends_the_old_note() {
    let project = Project::new();
    night(&project, 1, "s.", "s.");
    let reason = "Like AA-11";
    let group = first_group(&project);
    project.add_note(
        json!({"group": group, "platforms": ["rocm/mi*"], "reason": reason, "ticket": "ZZ-99"}),
    );
    Page::open(&project, "/ledger?explained=true")
        .triage_first_reason()
        .submit(&[("reason", "Two"), ("owner", "ada")]);
    let third =
        project.add_note(json!({"group": first_group(&project), "reason": "Three", "owner": null}));
    let notes = &project.get("/notes")["items"];
    assert_eq!(
        each(notes, "/platforms"),
        json!([["rocm/mi*"], ["rocm/mi*"], ["rocm/mi*"]])
    );
    assert_eq!(each(notes, "/ticket"), json!(["ZZ-99", "ZZ-99", "ZZ-99"]));
    assert_eq!(each(notes, "/owner"), json!([null, "ada", null]));
    assert_eq!(
        notes[1]["withdrawn"]["reason"],
        format!("Replaced by note {}", third["note"])
    );
    night(&project, 2, "ss", "ss");
    assert_eq!(noted(&project), ["ab", ""]);
    project
        .call("DELETE", &format!("/notes/{}", third["note"]), [])
        .ok();
    assert_eq!(noted(&project), ["", ""]);
}

#[test]
fn a_partly_replaced_note_neither_outlives_the_new_one_nor_takes_its_gaps_back() {
    let project = Project::new();
    project.night(1, "...", "sss");
    project.add_note(json!({"group": first_group(&project), "reason": "Message"}));
    project.add_note(json!({"tests": [test("a"), test("b")], "reason": "Both"}));
    project
        .add_note(json!({"tests": [test("b"), test("c")], "reason": "Soon", "expires": LONG_AGO}));
    assert_eq!(
        project.add_note(json!({"group": first_group(&project), "reason": "Edited"}))["gaps"],
        1
    );
    assert_eq!(
        gaps(&project, ROCM, "/why/reason"),
        json!(["Edited", "not ported", "not ported"])
    );
    assert_eq!(
        gaps(&project, ROCM, "/expired/reason"),
        json!([null, "Soon", "Soon"])
    );
    says(
        project
            .command("gate --platform rocm/mi350 --commit c1")
            .out,
        &["2 gaps whose explanation has expired"],
    );
    let group = &gaps(&project, ROCM, "/why/group")[1];
    project.add_note(json!({"group": group, "reason": "Renewed", "expires": FAR_OFF}));
    assert_eq!(
        gaps(&project, ROCM, "/why/reason"),
        json!(["Edited", "Renewed", "Renewed"])
    );
}

#[test]
fn an_expired_gap_keeps_its_owner_and_ticket() {
    let project = Project::new();
    project.night(1, "...", "sss");
    project.add_note(json!({
        "tests": [test("a")],
        "reason": "x",
        "owner": "ada",
        "ticket": "SW-12",
        "expires": LONG_AGO,
    }));
    project.set_rules(&format!(
        "[[known]]\nname = 'b'\nreason = 'y'\nowner = 'bo'\nexpires = {LONG_AGO}"
    ));
    assert_eq!(
        gaps(&project, ROCM, "/why/owner"),
        json!(["ada", "bo", null])
    );
    let ledger = project.get("/ledger");
    assert_eq!(
        ledger["owners"],
        json!([{"value": "ada", "tests": 1}, {"value": "bo", "tests": 1}])
    );
    assert_eq!(
        [&ledger["explained_gaps"], &ledger["gaps_with_ticket"]],
        [0, 1]
    );
    assert_eq!(each(&ledger["reasons"]["items"], "/owner"), json!([null]));
    assert_eq!(
        each(
            &project.get("/ledger?owner=ada&ticket=SW-12")["gaps"]["items"],
            "/name"
        ),
        json!(["a"])
    );
    let form = Page::open(&project, "/ledger?owner=ada").triage_first_reason();
    assert_eq!(form.all("input[name=owner]", "value"), ["ada"]);
}

#[test]
fn a_note_or_a_rule_keeps_a_skip_lists_date_and_shows_the_messages_ticket() {
    let project = Project::new();
    project.upload(CUDA, 1, "", lettered("..."));
    project.upload(
        ROCM,
        1,
        "",
        junit([("a", "skip"), ("b", "skip: hangs, AA-11"), ("c", "skip")]),
    );
    project
        .call("PUT", "/skip-lists/skips?date=2010-05-01", "a\nb\n")
        .ok();
    project.add_note(json!({"tests": [test("a")], "reason": "x"}));
    project.set_rules("[[known]]\nname = ['b', 'c']\nreason = 'y'\nticket = 'ZZ-99'");
    assert_eq!(
        gaps(&project, ROCM, "/why/source"),
        json!(["triage", "rule", "rule"])
    );
    assert_eq!(
        gaps(&project, ROCM, "/why/listed_since"),
        json!(["2010-05-01", "2010-05-01", null])
    );
    let names = |filter| {
        each(
            &project.get(&format!("/ledger?sort=name&{filter}"))["gaps"]["items"],
            "/name",
        )
    };
    assert_eq!(names("older_than=5000"), json!(["a", "b"]));
    assert_eq!(
        [names("ticket=ZZ-99"), names("ticket=AA-11")],
        [json!(["b", "c"]), json!(["b"])]
    );
    let largest = &project.get("/ledger")["reasons"]["items"][0];
    assert_eq!(
        (&largest["gaps"], each(&largest["tickets"], "/id")),
        (&json!(2), json!(["ZZ-99", "AA-11"]))
    );
}

#[test]
fn a_note_on_a_message_leaves_what_rules_and_lists_explain() {
    let project = Project::new();
    project.night(1, "...", "sss");
    project.set_rules("[[known]]\nname = 'b'\nreason = 'Rule'\nowner = 'ada'");
    project.call("PUT", "/skip-lists/skips", "c\n").ok();

    let note = project.add_note(json!({"group": first_group(&project), "reason": "Note"}));
    assert_eq!(note["gaps"], 1);
    assert_eq!(
        gaps(&project, ROCM, "/why/source"),
        json!(["triage", "rule", "list"])
    );
    assert_eq!(gaps(&project, ROCM, "/why/owner")[1], "ada");
}

#[test]
fn a_form_covers_no_gap_that_arrived_while_it_was_open() {
    let project = Project::new();
    night(&project, 1, "F.F..", ".....");
    let form = Page::open(&project, "/triage?where=status:failed");
    says(&form.text, &["covers 2 open gaps"]);

    night(&project, 2, "FFFF.", "F....");
    form.submit(&[("reason", "x")]);
    assert_eq!(noted(&project), ["ac", ""]);
}

#[test]
fn the_form_covers_only_a_groups_tests_by_default_if_they_fail() {
    for (before, after, reach, expected) in [
        ("F.", "FF", "", "a"),
        ("F.", "FF", "message", "ab"),
        ("s.", "ss", "", "ab"),
        ("s.", "ss", "tests", "a"),
    ] {
        let project = Project::new();
        night(&project, 1, before, "..");
        let form = Page::open(&project, "/ledger").triage_first_reason();
        says(&form.text, &["These tests only"]);
        form.submit(&[("reason", "x"), ("reach", reach)]);
        night(&project, 2, after, "..");
        assert_eq!(
            noted(&project)[0],
            expected,
            "{before} with reach {reach:?}"
        );
    }
}

#[test]
fn an_edit_of_one_platforms_part_leaves_an_edit_of_the_other() {
    let project = Project::new();
    night(&project, 1, "s", "s");
    project.add_note(json!({"group": first_group(&project), "reason": "Both"}));
    let group = first_group(&project);
    project.add_note(json!({"group": group, "platforms": [NAVI], "reason": "Theirs"}));
    project.add_note(json!({"group": group, "reason": "Mine"}));
    assert_eq!(gaps(&project, ROCM, "/why/reason"), json!(["Mine"]));
    assert_eq!(gaps(&project, NAVI, "/why/reason"), json!(["Theirs"]));

    let theirs = &gaps(&project, NAVI, "/why/group")[0];
    project.add_note(json!({"group": theirs, "reason": "Theirs again"}));
    assert_eq!(gaps(&project, ROCM, "/why/reason"), json!(["Mine"]));
    assert_eq!(gaps(&project, NAVI, "/why/reason"), json!(["Theirs again"]));
}
