//! The files that replace the ROCm scripts' own, from the API and offline.

use std::fs;

use scraper::{Html, Selector};
use tempfile::TempDir;

use crate::support::{Project, junit, onpar, run, scratch};

const AWKWARD: &str = "t[a|b] <img src=x> `c` *d* [e](f) @team";

/// The same results on a server and in files: the baseline's, then mi350's and maybe mi300's.
struct Both {
    project: Project<'static>,
    folder: TempDir,
}

impl Both {
    fn new(sides: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let project = Project::new();
        let folder = scratch();
        for (platform, report) in ["cuda/h100", "rocm/mi350", "rocm/mi300"]
            .into_iter()
            .zip(sides)
        {
            fs::write(folder.path().join(&platform[5..]), &report).unwrap();
            project.upload(platform, 1, "", report);
        }
        Self { project, folder }
    }

    fn served(&self, path: &str) -> String {
        let reply = self.project.call("GET", path, []);
        assert_eq!(reply.status, 200, "{}", reply.text);
        reply.text
    }

    fn offline(&self, arguments: &str) -> String {
        run(onpar()
            .current_dir(&self.folder)
            .args(["compare", "h100", "mi350"])
            .args(arguments.split(' ')))
        .ok()
    }

    /// The file, which must be the same either way.
    #[track_caller]
    fn csv(&self, file: &str, format: &str) -> String {
        let served = self.served(&format!("/compare/{file}.csv?platform=rocm/mi350"));
        assert_eq!(
            served,
            self.offline(&format!(
                "--format {format} --baseline-name cuda --target-name rocm"
            ))
        );
        served
    }

    fn summaries(&self) -> [String; 2] {
        [
            self.served("/summary.md?rocm_figures=true"),
            self.offline(
                "mi300 --platform rocm/mi350 --platform rocm/mi300 --format summary --rocm-figures",
            ),
        ]
    }
}

fn small() -> Both {
    Both::new([
        junit([("n.C::c", "pass"), ("b", "pass"), ("a", "pass")]),
        junit([
            ("b", "skip: it's off"),
            ("a", "pass"),
            ("n.C::d", "fail: boom"),
        ]),
    ])
}

#[test]
fn the_status_csv_has_the_scripts_columns_in_their_order() {
    let lines = [
        "test_file,test_class,test_name,test_config,skip_reason,assignee,comments,\
         status_rocm,message_rocm,\
         running_time_rocm,status_cuda,message_cuda,running_time_cuda,\
         abs_time_diff,relative_time_diff,shard_rocm,\
         shard_cuda,job_url_rocm,job_url_cuda",
        "m,C,a,default,,,,PASSED,,0.5,PASSED,,0.5,0,0.00,,,,",
        concat!(
            r#"m,C,b,default,,,,SKIPPED,"{'type': 'pytest.skip', 'message': 'it\'s off'}","#,
            "0.5,PASSED,,0.5,0,0.00,,,,"
        ),
        "n,C,c,default,,,,MISSED,,,PASSED,,0.5,,,,,,",
        "n,C,d,default,,,,FAILED,{'message': 'boom'},0.5,MISSED,,,,,,,,",
    ];
    assert_eq!(small().csv("status", "csv"), lines.join("\r\n") + "\r\n");
}

#[test]
fn the_running_time_csv_has_the_scripts_columns_in_their_order() {
    let lines = [
        "test_file,test_config,rocm_running_time,cuda_running_time,\
         abs_time_diff,relative_time_diff,rocm_tests_run,\
         cuda_tests_run,rocm_test_shards,cuda_test_shards,rocm_passed,rocm_skipped,rocm_missed",
        "m,default,1,1,0,0.00,2,2,1,1,1,1,0",
        "n,default,0.5,0.5,0,0.00,1,1,1,1,0,0,1",
    ];
    assert_eq!(
        small().csv("timing", "timing-csv"),
        lines.join("\r\n") + "\r\n"
    );
}

#[test]
fn sides_can_be_named_and_the_names_must_differ() {
    let both = small();
    let path = "/compare/status.csv?platform=rocm/mi350";
    assert!(
        both.served(&format!("{path}&target_name=set1&baseline_name=set2"))
            .contains("running_time_set1,status_set2")
    );
    assert!(
        both.project
            .call("GET", &format!("{path}&target_name=cuda"), [])
            .refused(400)
            .contains("both sides")
    );
    let alike = run(onpar().current_dir(&both.folder).args([
        "compare",
        "h100",
        "mi350",
        "--target-name",
        "baseline",
    ]));
    assert!(
        alike.code == 2 && alike.err.contains("must differ"),
        "{}",
        alike.err
    );
}

#[test]
fn a_status_row_has_its_reason_shard_and_job_and_no_excluded_test_has_a_row() {
    let project = Project::new();
    project.upload("cuda/h100", 1, "", junit([("a", "pass"), ("b", "pass")]));
    project.upload("rocm/mi350", 1, "&shard=1/2", junit([("a", "pass")]));
    project.upload(
        "rocm/mi350",
        1,
        "&shard=2/2&job_url=https://ci.example.com/2",
        junit([("b", "skip")]),
    );
    let rules = "[[exclude]]\nname = 'a'\nreason = 'r'\n\
        [[known]]\nname = 'b'\nreason = 'Solver'\nowner = 'libs'\nticket = 'T-1'";
    project.call("PUT", "/rules", rules).ok();
    let reply = project.call("GET", "/compare/status.csv?platform=rocm/mi350", []);
    assert_eq!(
        reply.header("content-disposition"),
        r#"attachment; filename="rocm-mi350-status.csv""#
    );
    assert_eq!(reply.header("transfer-encoding"), "chunked");
    let [_, row] = reply.text.lines().collect::<Vec<_>>()[..] else {
        panic!("{}", reply.text)
    };
    assert!(
        row.starts_with("m,C,b,default,Solver,libs,T-1,SKIPPED,")
            && row.ends_with(",2/2,,https://ci.example.com/2,"),
        "{row}"
    );
}

#[test]
fn no_cell_becomes_a_formula_and_messages_stay_python() {
    let names = ["=1+1", "+1", "-1", "@SUM(A1)", "a;=1", "=m.C::t"];
    let both = Both::new([
        junit(names.map(|name| (name, "pass"))),
        junit(names.map(|name| (name, "fail:=2; -3"))),
    ]);
    let status = both.csv("status", "csv");
    assert!(status.contains(r"{'message': '=2\x3b -3'}"), "{status}");
    for file in [
        status,
        both.csv("timing", "timing-csv"),
        both.served("/ledger.csv"),
    ] {
        let rows: Vec<_> = csv::Reader::from_reader(file.as_bytes())
            .into_records()
            .map(Result::unwrap)
            .collect();
        let mut pieces = rows.iter().flatten().flat_map(|cell| cell.split(';'));
        assert!(
            rows.len() > 1 && !pieces.any(|piece| piece.trim().starts_with(['=', '+', '-', '@'])),
            "{file}"
        );
    }
}

#[test]
fn the_summary_sets_platforms_side_by_side_and_no_name_breaks_it() {
    let side = |verdicts: [&str; 3]| junit([AWKWARD, "b", "c"].into_iter().zip(verdicts));
    let both = Both::new([
        side(["pass"; 3]),
        side(["fail:x | </table>", "pass", "pass"]),
        side(["error", "skip", "pass"]),
    ]);
    for summary in both.summaries() {
        let row = |start: &str| {
            let line = summary
                .lines()
                .find(|line| line.starts_with(start))
                .unwrap_or_else(|| panic!("{start}: {summary}"));
            line.split(" | ")
                .map(|cell| cell.trim_matches(['|', ' ']))
                .collect::<Vec<_>>()
        };
        let mi350 = row("|  | rocm/")
            .iter()
            .position(|cell| *cell == "rocm/mi350")
            .unwrap();
        assert_eq!(
            [row("| Parity |")[mi350], row("| Parity |")[3 - mi350]],
            ["66.67%", "33.33%"]
        );
        assert_eq!(
            [row("| Disagree |")[mi350], row("| Disagree |")[3 - mi350]],
            ["0.00%", "33.33%"]
        );
        assert_eq!(
            row("| rocm/mi300 | 1 |")[..6],
            ["rocm/mi300", "1", "1", "0", "1", "0"]
        );
        let failure = row("| rocm/mi350 | default");
        assert_eq!(
            failure[4],
            r"t\[a\|b\] &lt;img src=x&gt; \`c\` \*d\* \[e\](f) @&#8203;team"
        );
        assert_eq!(
            failure[5..],
            ["failed", "passed", "rocm/mi300", "", r"x \| &lt;/table&gt;"]
        );
        assert!(!summary.contains('<'), "{summary}");
    }
}

#[test]
fn the_summary_has_each_config_and_says_what_is_incomplete_or_absent() {
    let project = Project::new();
    for (platform, more) in [
        ("cuda/h100", ""),
        ("cuda/h100", "&config=slow"),
        ("rocm/mi350", ""),
        ("rocm/mi350", "&config=slow&shard=1/2"),
    ] {
        project.upload(platform, 1, more, junit([("a", "pass")]));
    }
    project.upload("rocm/mi300", 2, "", junit([("a", "pass")]));
    let summary = run(project.onpar().args(["summary", "--commit", "c1"])).ok();
    for said in [
        "### Config default",
        "### Config slow",
        "> **Incomplete",
        "2/2",
        "rocm/mi300 has no run of commit c1",
    ] {
        assert!(summary.contains(said), "{said}: {summary}");
    }
    let nothing = project
        .call("GET", "/summary.md?commit=c9", [])
        .refused(404);
    assert!(
        nothing.contains("rocm/mi300") && nothing.contains("rocm/mi350"),
        "{nothing}"
    );
}

#[test]
fn the_summary_fits_githubs_cap_and_counts_what_it_drops() {
    let side = |verdict: &str| {
        junit((0..3000).map(|number| (format!("test_{number}_{}", "é<".repeat(20)), verdict)))
    };
    let failing = format!("fail:{}", "&".repeat(200));
    for summary in Both::new([side("pass"), side(&failing), side(&failing)]).summaries() {
        assert!(
            (500_000..1 << 20).contains(&summary.len()),
            "{}",
            summary.len()
        );
        let listed = summary
            .lines()
            .filter(|line| line.contains("| test_") && line.ends_with(" |"))
            .count();
        let dropped: usize = summary
            .lines()
            .last()
            .unwrap()
            .replace(|letter: char| !letter.is_ascii_digit(), "")
            .parse()
            .unwrap();
        assert_eq!(listed + dropped, 6000);
    }
}

#[test]
fn the_offline_html_is_self_contained() {
    let both = Both::new([
        junit([(AWKWARD, "pass"), ("b", "pass")]),
        junit([(AWKWARD, "fail:<script>"), ("b", "pass")]),
    ]);
    let page = Html::parse_document(&both.offline("--format html"));
    let text: String = page.root_element().text().collect();
    assert!(
        text.contains("Parity 50.00%") && text.contains(AWKWARD),
        "{text}"
    );
    assert_eq!(
        page.select(&Selector::parse("script, link, [src]").unwrap())
            .count(),
        0
    );
}
