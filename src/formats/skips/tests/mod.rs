mod ports;
mod properties;

use super::*;
use crate::parity::ledger::skip_lists::{MAY_PASS, SkipIndex, SkipMatcher};
use crate::parity::{Group, Test};

fn read_all(files: &[(&str, &str)]) -> Result<SkipList, SkipListError> {
    let files: Vec<_> = files
        .iter()
        .map(|(name, text)| (name.to_string(), text.as_bytes().to_vec()))
        .collect();
    read(&files)
}

/// Returns the error for files that must be refused.
fn refusal(files: &[(&str, &str)]) -> String {
    read_all(files).unwrap_err().to_string()
}

fn list(name: &str, text: &str) -> SkipList {
    read_all(&[(name, text)]).unwrap()
}

/// Describes each entry as `line|test|on|reason`.
fn rows(list: &SkipList) -> Vec<String> {
    let row = |entry: &SkipEntry| {
        format!(
            "{}|{}|{}|{}",
            entry.line,
            entry.test,
            entry.on.join(","),
            entry.reason
        )
    };
    list.entries.iter().map(row).collect()
}

const GROUP: &str = "---
memory:
  Unit_copy: *level_1
  Unit_fill:
    <<: *level_2
    # GPUBUG-1234: hangs
    # under load
    disabled: [amd_windows, asan]
    tags: [fill]
  Unit_copy:
    <<: *level_1
    disabled:
      - gfx942 # too slow
    unsupported: {targets: [nvidia_linux], reason: \"No such\\0 call\"}
  # Not a reason for the next test's sake
  Unit_free:
    disabled: []
";
const DEFINITIONS: &str =
    "definitions:\n  level_1: &level_1\n    level: [0, 1]\n  level_2: &level_2\n    level: 2\n";

#[test]
fn hip_yaml_reads_without_its_definitions() {
    let got = list("memory.yaml", GROUP);
    let want = [
        "4|Unit_fill|amd_windows,asan|GPUBUG-1234: hangs under load",
        "10|Unit_copy|gfx942|too slow",
        "10|Unit_copy|nvidia_linux|No such call",
    ];
    assert_eq!(rows(&got), want);
    assert_eq!(
        got.warnings,
        ["memory.yaml:10: duplicate key Unit_copy: line 10 replaces line 3"]
    );
    let fill = &got.entries[0];
    assert_eq!(
        (&*fill.tickets[0], &*fill.tags[0], fill.level.as_deref()),
        ("GPUBUG-1234", "fill", Some("2"))
    );
    assert_eq!(
        got.entries
            .iter()
            .map(|entry| entry.permanent)
            .collect::<Vec<_>>(),
        [false, false, true]
    );
}

#[test]
fn a_folder_shares_its_definitions_and_ignores_other_files() {
    let files = [
        ("unit/memory.yaml", GROUP),
        ("definitions.yaml", DEFINITIONS),
        ("logo.png", "\u{89}PNG\0\0"),
    ];
    let got = read_all(&files).unwrap();
    assert_eq!(got.entries[1].level.as_deref(), Some("0, 1"));
    assert_eq!(
        got.warnings[1..],
        ["passed over: logo.png is not a skip list: it is binary"]
    );
    let error = refusal(&[files[0], ("bad.yaml", "g:\n  T:\n    disabled: [a\n")]);
    assert!(
        error.starts_with("bad.yaml:") && error.contains("not valid YAML"),
        "{error}"
    );
}

#[test]
fn aliases_cannot_expand_without_bound() {
    let level = |n: usize| {
        format!(
            "a{n}: &a{n} [{}]\n",
            vec![format!("*a{}", n - 1); 9].join(", ")
        )
    };
    let text = format!(
        "test_categories:\na0: &a0 [x]\n{}",
        (1..20).map(level).collect::<String>()
    );
    assert!(refusal(&[("t.yaml", &text)]).contains("aliases expand"));
}

#[test]
fn categories_give_their_exclusions_only() {
    let text = "test_categories:
  quick:
    test_patterns: ['*']
    exclude: &slow
      # Too slow
      - Sort.Big
      - [Scan.*] # Out of memory
  full:
    exclude:
    exclude: [*slow]
    exclude_windows: [Io.*]
exclude_gpu:
  exclude_gpu_gfx110X_windows:
    # Driver fault
    test_patterns: ['*/Reduce/*']
";
    let got = list("c.yaml", text);
    let want = [
        "6|Sort.Big||Too slow",
        "7|Scan.*||Out of memory",
        "11|Io.*|windows|",
        "15|*/Reduce/*|gfx110X_windows|Driver fault",
    ];
    assert_eq!(rows(&got), want);
    assert_eq!(
        (got.entries[0].tags.join(","), got.warnings.len()),
        ("quick,full".into(), 1)
    );
}

#[test]
fn disabled_tests_follow_comments_and_preprocessor_blocks() {
    let text = r#"{ "DisabledTests": [
#ifdef COMMON
  "=== Below 1 test hangs ===",
  "Unit_a - unsigned int", "Unit_b*",
#endif
#if defined gfx90a || defined(gfx942)
  "GPUBUG-77 - wrong sums",
  "Unit_c",
#endif
#if 0
  "Unit_d",
#endif
  "End of json"
]}"#;
    let want = [
        "4|Unit_a - unsigned int|amd_linux|Below 1 test hangs",
        "4|Unit_b*|amd_linux|",
        "8|Unit_c|amd_linux_gfx90a,amd_linux_gfx942|GPUBUG-77 - wrong sums",
    ];
    assert_eq!(rows(&list("config_amd_linux", text)), want);
    assert_eq!(
        refusal(&[("c", &text[..text.len() - 3])]),
        "c:13: the file ends inside \"DisabledTests\""
    );
}

#[test]
fn pytorch_takes_both_shapes_of_value() {
    let text = r#"{"test_a (__main__.TestX)": ["1", "https://example.com/o/r/issues/1", ["rocm"]],
        "test_b (__main__.TestY)": ["", []]}"#;
    let got = list("d.json", text);
    let want = [
        "1|test_a (__main__.TestX)|rocm|Disabled by https://example.com/o/r/issues/1",
        "2|test_b (__main__.TestY)||",
    ];
    assert_eq!(rows(&got), want);
    assert_eq!(got.entries[0].tickets, ["https://example.com/o/r/issues/1"]);
    assert_eq!(
        got.entries[1].matcher,
        SkipMatcher::Pytorch {
            class: "TestY".into(),
            name: "test_b".into()
        }
    );
}

#[test]
fn a_plain_list_mixes_names_filters_and_node_ids() {
    let text = "# Hangs\n-A.*:B.c\nUnit_x - long long  # b/1234567\n\n\
                tests/test_a.py::TestB::test_c[x #1::y]\n\"a b\"\n";
    let got = list("skips.txt", text);
    let node = "5|tests/test_a.py::TestB::test_c[x #1::y]||";
    assert_eq!(
        rows(&got),
        [
            "2|A.*||Hangs",
            "2|B.c||Hangs",
            "3|Unit_x - long long||b/1234567",
            node,
            "6|a b||"
        ]
    );
    let group = Group {
        config: "default".into(),
        suite: "tests.test_a".into(),
        class: "TestB".into(),
    };
    assert_eq!(
        SkipIndex::new(&got.entries).matching(Test {
            group: &group,
            name: "test_c[x #1::y]"
        }),
        [3]
    );
}

#[test]
fn a_sheet_reads_as_a_spreadsheet_saves_it() {
    let text = "\u{feff}Skips;;\r\n\r\n\
                Test File;Test Name;Test Class;Skip Reason;Assignee;Comments\r\n\
        m_dist-nccl;test_a;test.m.T;Solver;kim;\"slow; GPUBUG-12\"\r\nm;test_b;T;\0;;\r\n\r\n\
        m_dist-nccl;test_a;test.m.T;Other;;\r\n;;;;;\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let got = read(&[("s.csv".into(), utf16)]).unwrap();
    assert_eq!(
        rows(&got),
        ["4|m_dist-nccl::test.m.T::test_a||Solver: slow; GPUBUG-12"]
    );
    let entry = &got.entries[0];
    assert_eq!(
        (entry.owner.as_deref(), entry.category.as_deref()),
        (Some("kim"), Some("Solver"))
    );
    assert_eq!(
        entry.matcher,
        SkipMatcher::Exact {
            suite: "m_dist-nccl".into(),
            class: "T".into(),
            name: "test_a".into()
        }
    );
    assert!(
        got.warnings[0].contains("line 4 is kept, and line 7 is not"),
        "{:?}",
        got.warnings
    );
}

#[test]
fn what_is_no_list_is_refused_with_its_cause() {
    for (text, cause) in [
        (" \n", "empty"),
        ("<testsuite/>", "line 1"),
        ("# Title\nSome words about it.", "line 2"),
        ("{\"name\": 1}", "JSON"),
        ("on:\n  push:\n    tags: [v1]\n", "YAML"),
        (
            "test_file,test_name,skip_reason\n",
            "f:1: the header has no test_class",
        ),
        (
            "test_file,test_class,test_name,comments\na,B,c,\"oops\nd,E,f,g\n",
            "f:2: a cell opens a quote",
        ),
        (DEFINITIONS, "only definitions"),
    ] {
        let error = refusal(&[("f", text)]);
        assert!(error.contains(cause), "{error}");
    }
}

/// Describes each entry as `test|tickets`.
fn tickets(list: &SkipList) -> Vec<String> {
    list.entries
        .iter()
        .map(|entry| format!("{}|{}", entry.test, entry.tickets.join(",")))
        .collect()
}

/// Asserts that a list covers the tests in `covered`, and none in `others`.
///
/// Tests are written `suite|class|name`.
#[track_caller]
fn covers(text: &str, covered: &[&str], others: &[&str]) {
    covers_in("f", text, covered, others);
}

#[track_caller]
fn covers_in(file: &str, text: &str, covered: &[&str], others: &[&str]) {
    let index = SkipIndex::new(&list(file, text).entries);
    for candidate in covered.iter().chain(others) {
        let [suite, class, name] = candidate.split('|').collect::<Vec<_>>()[..] else {
            panic!("{candidate}")
        };
        let group = Group {
            config: "default".into(),
            suite: suite.into(),
            class: class.into(),
        };
        let test = Test {
            group: &group,
            name,
        };
        let is_found = !index.matching(test).is_empty();
        assert_eq!(
            is_found,
            covered.contains(candidate),
            "{text} against {candidate}"
        );
    }
}

const HEADER: &str = "test_file,test_name,test_class,skip_reason,assignee,comments\n";

#[test]
fn a_sheets_stray_quote_is_refused_wherever_it_would_swallow_rows() {
    for (rows, line) in [
        ("m,a,T,\"slow\nm,b,T,Solver\n", 2),
        ("m,a,T,\"slow\nm,b,T,\"Solver\"\n", 2),
        ("m,a,T,Solver\n\n\"m,b,T\nm,c,T,Solver\n", 4),
        ("m,a,T,\"two\nlines\",kim,\"says \"\"no\"\"\n", 3),
    ] {
        let error = refusal(&[("f", &format!("{HEADER}{rows}"))]);
        assert!(
            error.starts_with(&format!("f:{line}: a cell opens a quote")),
            "{error}"
        );
    }
}

#[test]
fn a_sheets_cell_may_hold_lines_separators_and_quotes() {
    let got = list(
        "f",
        &format!(
            "{HEADER}m,a,T,\"For:\n1,2,3,4,5,\"\"6\"\"\"\nm,b,T,a 3\" gap,\"\"\nm,c,T,\"A\" fails\n"
        ),
    );
    assert_eq!(
        rows(&got),
        [
            "2|m::T::a||For:\n1,2,3,4,5,\"6\"",
            "4|m::T::b||a 3\" gap",
            "5|m::T::c||A fails"
        ]
    );
    assert!(
        matches!(&got.warnings[..], [one] if one.starts_with("f:5: a cell goes on")),
        "{:?}",
        got.warnings
    );
}

#[test]
fn a_sheets_class_may_be_just_the_module() {
    covers(
        &format!("{HEADER}m,a,m,x\nm,b,test.m,x\nm,c,mT,x\n"),
        &["m||a", "m||b", "m|mT|c"],
        &["m|T|c"],
    );
}

#[test]
fn a_bazel_label_covers_its_targets_tests() {
    covers(
        "//x/gpu:a_test",
        &["//x/gpu:a_test|C|t"],
        &["//x/gpu:a_test2|C|t", "||a_test"],
    );
    covers(
        "-@@//x:hlo/a.test\n@tsl//p",
        &["//x/hlo:a.test||t", "@tsl//p:p|C|t"],
        &["//p:p|C|t"],
    );
    covers("//x/...", &["//x:a|C|t", "//x/y/z:a|C|t"], &["//xy:a|C|t"]);
    covers("//x:all", &["//x:a|C|t"], &["//x/y:a|C|t"]);
    covers(
        "//...",
        &["//:a|C|t", "//x:a|C|t"],
        &["@tsl//p:a|C|t", "m|C|t"],
    );
}

#[test]
fn a_filter_gives_what_follows_its_dash() {
    let text = "*:-A.b:C.*\nD.*-D.e\n--gtest_filter='F*-F.g'\nUnit_*-D2D*\ngemm.fp16-large.x\n";
    let want = [
        "1|A.b||",
        "1|C.*||",
        "2|D.e||",
        "3|F.g||",
        "4|Unit_*-D2D*||",
        "5|gemm.fp16-large.x||",
    ];
    assert_eq!(rows(&list("f", text)), want);
    assert_eq!(
        rows(&list("f", "A.b:\nC.d:  # slow\n")),
        ["1|A.b||", "2|C.d||slow"]
    );
}

#[test]
fn a_node_id_covers_what_is_below_it_from_any_folder() {
    covers(
        "test/a.py::T::t",
        &["test.a|T|t[1]", "a_dist-nccl|T|t", "x.test.a|T|t"],
        &["ba|T|t", "a|U|t", "a|T|t2"],
    );
    covers("a.py::t[1.5]", &["a||t[1.5]"], &["a||t[2]", "a|T|t[1.5]"]);
    covers("a.py::T", &["a|T|t", "a|T.Inner|t"], &["a|TU|t"]);
    covers("./x/a.py", &["x.a|T|t", "x.a||t"], &["y.a||t", "||a"]);
    covers("x/GPU/a.py::T::t", &["x|GPU.a.T|t"], &["x|CPU.a.T|t"]);
    covers(
        "a.py::T_{x=1.5, y=[1]}::t",
        &["x.a|T_{x=1.5, y=[1]}|t"],
        &["x.a|T_{x=1.6, y=[1]}|t"],
    );
    covers(
        "TestA::t\n::u[1]",
        &["m|TestA|t[2]", "m|T|u[1]"],
        &["m|TestB|t", "m|T|u[2]"],
    );
    covers(
        "tests/fft/",
        &["tests.fft.a||t", "fft.b.a|T|t"],
        &["tests.fft2.a||t", "x.fft.a||t", "tests.a||t"],
    );
    covers("tests/fft", &["tests.fft.a||t"], &["tests.a||t"]);
    covers(
        "tests.test_u.TestU.t",
        &["tests.test_u|TestU|t", "test_u|TestU|t[1]"],
        &["tests.test_u|TestU|t2"],
    );
    covers(
        "tests.test_u",
        &["tests.test_u|TestU|t"],
        &["tests.test_u2|TestU|t"],
    );
}

#[test]
fn any_part_of_a_node_id_may_be_a_pattern() {
    covers(
        "x/a.py::T::t[float*]",
        &["x.a|T|t[float32]", "a|T|t[float]"],
        &["x.a|T|t[int8]", "x.a|T|t"],
    );
    covers(
        "a.py::T::test_*",
        &["x.a|T|test_b"],
        &["x.a|U|test_b", "x.ba|T|test_b"],
    );
    covers(
        "x/a.py::t_*_big",
        &["x.a||t_b_big[1]", "a||t_b_big"],
        &["x.a||t_b_bigger"],
    );
    covers("a.py::T_*::t", &["a|T_{x=1.5}|t"], &["a|T_{x=1.5}|u"]);
    covers(
        "x/fft/test_*.py",
        &["x.fft.test_a|T|t", "fft.test_a||t"],
        &["x.test_a||t", "test_a||t"],
    );
}

#[test]
fn among_other_files_a_plain_list_is_detected_by_its_names() {
    let other = ("b.txt", "Unit_z\n");
    let error = refusal(&[
        ("a.txt", "Unit_a\nUnit_b hangs\nTODO: more\nSort.Big\n"),
        other,
    ]);
    assert!(
        error.starts_with("a.txt:2: \"Unit_b hangs\" is no test name"),
        "{error}"
    );
    let words = "numpy\npytest\nPyYAML\ntyping_extensions\n";
    let got = read_all(&[
        ("requirements.txt", words),
        ("README", "Read this.\nUnit_a\nis slow\n"),
        other,
    ])
    .unwrap();
    assert_eq!(
        (rows(&got), got.warnings.len()),
        (vec!["1|Unit_z||".to_owned()], 2)
    );
    assert_eq!(
        read_all(&[("skipped.txt", words), other])
            .unwrap()
            .entries
            .len(),
        5
    );
    assert_eq!(list("alone.txt", words).entries.len(), 4);
}

#[test]
fn misplaced_and_misspelt_keys_are_warned_of() {
    let warned = |text| {
        let warnings = list("f", text).warnings;
        warnings
            .iter()
            .map(|warning| warning.split(" is left out").next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let tests = "g:
  A:
    level: 1
    B:
      disabled: [asan]
  C:
    disable: [asan]
    Unsuported: [asan]
  D: [asan]
  Disabled_by_name: &shared
    disabled: [asan]
  E: {<<: *shared, disabled: [], requires: [images]}
";
    assert_eq!(
        warned(tests),
        [
            "f:5: `disabled`",
            "f:7: `disable`",
            "f:8: `Unsuported`",
            "f:9: the line"
        ]
    );
    let categories = "excluded_everywhere: &slow [A.b]
test_categories:
  quick:
    exclude: [*slow]
    exclude_win: [A.c]
    include: [A.d]
  exclude_gpu:
    exclude_gpu_gfx90a: {test_patterns: [A.e]}
exclude_gpu:
  exclude_gpu_gfx942: {patterns: [A.f]}
  exclude_gpu_gfx950:
";
    assert_eq!(
        warned(categories),
        [
            "f:5: `exclude_win`",
            "f:7: `exclude_gpu`",
            "f:10: `exclude_gpu_gfx942`"
        ]
    );
}

#[test]
fn disabled_tests_are_told_from_comments() {
    let text = concat!(
        r#"{"DisabledTests": ["TODO", "Perf_copy<int, float>", "#,
        r#""Stress_alloc large sizes", "hipFree","#,
        "\n",
        r#""Unit_a and Unit_b fail on Navi", "Unit_a", "Note: slow", "Unit_b - long long"]}"#,
    );
    let got = list("f", text);
    let want = [
        "1|Perf_copy<int, float>||TODO",
        "1|Stress_alloc large sizes||TODO",
        "1|hipFree||TODO",
        "2|Unit_a||Unit_a and Unit_b fail on Navi",
        "2|Unit_b - long long||Note: slow",
    ];
    assert_eq!(rows(&got), want);
    assert!(
        matches!(&got.warnings[..], [one] if one.ends_with("read as a comment")),
        "{:?}",
        got.warnings
    );
    let expressions = r#"{"DisabledTests": ["Unit_a.*", "^Unit_b\\(1\\)$", ".*_c.d"]}"#;
    covers(
        expressions,
        &["||Unit_a_one", "||Unit_b(1)", "||Unit_c_d"],
        &["||Unit_b1", "||Unit_cd"],
    );
}

#[test]
fn an_expression_that_no_glob_can_express_gives_a_warning() {
    let got = list("f", r#"{"DisabledTests": ["Unit_a_\\d"]}"#);

    assert_eq!(got.warnings.len(), 1);
    assert!(got.warnings[0].contains("`\\d` is read as plain text"));
}

#[test]
fn a_category_past_the_limit_gives_a_warning() {
    let mut text = String::from("test_categories:\n");
    for number in 0..=100 {
        text += &format!("  tier{number}:\n    exclude: [\"Gemm.Slow\"]\n");
    }

    let got = list("test_categories.yaml", &text);

    assert_eq!(got.warnings.len(), 1);
    assert!(got.warnings[0].contains("past the limit"));
}

#[test]
fn disabled_tests_take_architectures_from_the_files_name_and_from_macros() {
    let on = |file| {
        list(file, "{\"DisabledTests\": [\"Unit_a\"]}").entries[0]
            .on
            .join(",")
    };
    let files = [
        "config_amd_linux_gfx90a.json",
        "config_amd_windows_MI2xx.json",
        "gfx942/config_amd_linux_common.json",
    ];
    assert_eq!(
        files.map(on),
        ["amd_linux_gfx90a", "amd_windows_mi2xx", "amd_linux"]
    );
    let text = "/* Licence
 * of \"DisabledTests\": [ **/
#if defined gfx90a || \\
    defined gfx942
#define MI
#endif
{\"DisabledTests\": [
#if defined MI || \\
    defined gfx950
\"Unit_a\",
#endif
\"End of json\"]}";
    assert_eq!(rows(&list("f", text)), ["10|Unit_a|gfx90a,gfx942,gfx950|"]);
}

#[test]
fn a_heading_ends_at_its_count_or_at_an_empty_line() {
    let text = r#"{"DisabledTests": [
        "The following test is off: GPUBUG-1", "Unit_a - int", "Unit_a - char", "Unit_b",
        "Following two tests: GPUBUG-2", "Unit_c", "Unit_d", "Unit_e",
        "Below test fails: GPUBUG-3", "Unit_f", // GPUBUG-4
        "Unit_g",

        "Unit_h", "Unit_c"]}"#;
    let mut got = tickets(&list("f", text));
    got.sort();
    let want = "Unit_a - char|GPUBUG-1 Unit_a - int|GPUBUG-1 Unit_b| \
                Unit_c|GPUBUG-2 Unit_d|GPUBUG-2 Unit_e| \
                Unit_f|GPUBUG-4,GPUBUG-3 Unit_g|GPUBUG-3 Unit_h|";
    assert_eq!(got.join(" "), want);
    let plain = "# The next test: GPUBUG-1\nA.b # slow\nA.c\n\
                 # The following test cases: GPUBUG-2\nA.d\nA.e\n";
    assert_eq!(
        tickets(&list("f", plain)),
        ["A.b|GPUBUG-1", "A.c|", "A.d|GPUBUG-2", "A.e|GPUBUG-2"]
    );
}

#[test]
fn yaml_comments_go_by_indentation_and_all_their_tickets_count() {
    let tests = "g:
  A:
    disabled: [asan]
    # GPUBUG-1 hangs
  B:
    disabled: [asan]
  # GPUBUG-9 is about the group

  C:
    # GPUBUG-2

    disabled: [asan]
  # GPUBUG-3
  D:
    disabled: [asan] # slow
    # GPUBUG-4
";
    let got = list("f", tests);
    assert_eq!(
        tickets(&got),
        ["A|GPUBUG-1", "B|", "C|GPUBUG-2", "D|GPUBUG-3,GPUBUG-4"]
    );
    assert_eq!(
        [&got.entries[0].reason, &got.entries[3].reason],
        ["GPUBUG-1 hangs", "slow"]
    );
    let categories = "test_categories:
  quick:
    exclude:
      - A.b # slow
  full:
    exclude:
      - A.b # GPUBUG-1
      # GPUBUG-2
      - A.c
      - A.d # slow

      - A.e
";
    let got = list("f", categories);
    assert_eq!(
        tickets(&got),
        ["A.b|GPUBUG-1", "A.c|GPUBUG-2", "A.d|GPUBUG-2", "A.e|"]
    );
    assert_eq!(got.entries[0].reason, "slow; GPUBUG-1");
}

#[test]
fn a_small_file_cannot_make_a_huge_list() {
    let labels = vec!["x".repeat(1900); 100].join(",");
    let patterns = (0..200)
        .map(|number| format!("A.t{number}"))
        .collect::<Vec<_>>()
        .join(",");
    let text = format!(
        "exclude_gpu:\n  gfx90a:\n    labels: [{labels}]\n    test_patterns: [{patterns}]\n"
    );
    let error = refusal(&[("a", &text), ("b", &text)]);
    assert_eq!(
        error,
        "b:4: a list can hold at most 64 MiB of names, reasons and tags"
    );
    let error = refusal(&[(
        "f",
        &format!("test_categories:\n  q: [{}]\n", "a,".repeat(250_000)),
    )]);
    assert!(error.contains("at most 250,000 keys"), "{error}");
}
