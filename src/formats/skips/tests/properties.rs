//! What holds for any list of each format.

use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use super::*;

/// The file's name, its start, the lines for a test called NAME whose reason is WHY, and its end.
const FORMATS: [[&str; 4]; 10] = [
    [
        "core.txt",
        "",
        "# WHY\nm.py::NAME[r\"[0-9]+$\"]@regexp\n",
        "",
    ],
    [
        "a-xfails.txt",
        "",
        "# WHY\narray_api_tests/m.py::NAME\n",
        "",
    ],
    ["waives.txt", "", "m.py::NAME[1] SKIP (WHY)\n", ""],
    ["a-fails.txt", "", "# WHY\nNAME[1],Crash\n", ""],
    ["a-skips.txt", "", "# WHY\n^NAME\\[\n", ""],
    [
        "a.jsonc",
        "{\"current_failing_tests\": [\n",
        "\"^NAME.1\", // WHY\n",
        "]}\n",
    ],
    [
        "a.json",
        "{\"skip_run_tests\": [\n",
        "// WHY\n\"m/NAME\",\n",
        "]}\n",
    ],
    [
        "a.py",
        "skip_dict = {\n  'm.py': (\n",
        "    # WHY\n    'NAME',\n",
        "  ),\n}\n",
    ],
    [
        "a.yaml",
        "TOTAL_TESTS: 1\nANY:\n  ALL:\n",
        "    NAME.1.: 'WHY'\n",
        "",
    ],
    [
        "a.yaml",
        "",
        "- reason: 'WHY'\n  tests:\n  - m::NAME[1]\n",
        "",
    ],
];

fn written([_, start, item, end]: [&str; 4], names: &[String]) -> String {
    let items: String = names
        .iter()
        .map(|name| {
            item.replace("NAME", name)
                .replace("WHY", &format!("{name} é"))
        })
        .collect();
    [start, &items, end].concat()
}

fn names() -> impl Strategy<Value = Vec<String>> {
    btree_set("test_[a-z0-9]{5}", 1..5).prop_map(Vec::from_iter)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..Config::with_cases(8) })]

    #[test]
    fn each_entry_covers_its_own_test_however_the_file_is_saved(names in names()) {
        for format in FORMATS {
            let text = written(format, &names);
            let saved = [
                format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(),
                format!("\n\n{}\n\n", text.replace('\n', "  \n")).into_bytes(),
                format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
                text.trim_end().into(),
            ];
            for bytes in saved {
                let got = read(&[(format[0].into(), bytes)]).unwrap();
                prop_assert_eq!((got.entries.len(), got.warnings.len()), (names.len(), 0), "{}", text);
                let index = SkipIndex::new(&got.entries);
                let group = Group { config: "default".into(), suite: "m".into(), class: String::new() };
                for (position, name) in names.iter().enumerate() {
                    prop_assert_eq!(&got.entries[position].reason, &format!("{name} é"), "{}", text);
                    prop_assert_eq!(index.matching(Test { group: &group, name: &format!("{name}[1]") }), [position]);
                }
            }
        }
    }

    #[test]
    fn a_damaged_file_never_panics(
        names in names(),
        damage in vec((any::<Index>(), select(&b"\"'()[]{}:,#\\\n *-\xc3"[..])), 1..12),
    ) {
        for format in FORMATS {
            let mut bytes = written(format, &names).into_bytes();
            for (at, byte) in &damage {
                *at.get_mut(&mut bytes) = *byte;
                if let Ok(got) = read(&[(format[0].into(), bytes.clone())]) {
                    SkipIndex::new(&got.entries);
                }
            }
        }
    }
}
