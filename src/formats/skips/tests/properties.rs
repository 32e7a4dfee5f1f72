//! What holds for any list of each format.

use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use super::*;

/// How to write a list in one format.
struct Template {
    file_name: &'static str,
    start: &'static str,
    /// The lines for a test called NAME whose reason is WHY.
    item: &'static str,
    end: &'static str,
}

const TEMPLATES: [Template; 10] = [
    Template {
        file_name: "core.txt",
        start: "",
        item: "# WHY\nm.py::NAME[r\"[0-9]+$\"]@regexp\n",
        end: "",
    },
    Template {
        file_name: "a-xfails.txt",
        start: "",
        item: "# WHY\narray_api_tests/m.py::NAME\n",
        end: "",
    },
    Template {
        file_name: "waives.txt",
        start: "",
        item: "m.py::NAME[1] SKIP (WHY)\n",
        end: "",
    },
    Template {
        file_name: "a-fails.txt",
        start: "",
        item: "# WHY\nNAME[1],Crash\n",
        end: "",
    },
    Template {
        file_name: "a-skips.txt",
        start: "",
        item: "# WHY\n^NAME\\[\n",
        end: "",
    },
    Template {
        file_name: "a.jsonc",
        start: "{\"current_failing_tests\": [\n",
        item: "\"^NAME.1\", // WHY\n",
        end: "]}\n",
    },
    Template {
        file_name: "a.json",
        start: "{\"skip_run_tests\": [\n",
        item: "// WHY\n\"m/NAME\",\n",
        end: "]}\n",
    },
    Template {
        file_name: "a.py",
        start: "skip_dict = {\n  'm.py': (\n",
        item: "    # WHY\n    'NAME',\n",
        end: "  ),\n}\n",
    },
    Template {
        file_name: "a.yaml",
        start: "TOTAL_TESTS: 1\nANY:\n  ALL:\n",
        item: "    NAME.1.: 'WHY'\n",
        end: "",
    },
    Template {
        file_name: "a.yaml",
        start: "",
        item: "- reason: 'WHY'\n  tests:\n  - m::NAME[1]\n",
        end: "",
    },
];

impl Template {
    fn write(&self, names: &[String]) -> String {
        let mut text = self.start.to_owned();
        for name in names {
            text += &self
                .item
                .replace("NAME", name)
                .replace("WHY", &format!("{name} é"));
        }
        text + self.end
    }
}

fn names() -> impl Strategy<Value = Vec<String>> {
    btree_set("test_[a-z0-9]{5}", 1..5).prop_map(Vec::from_iter)
}

/// Returns the text as different editors and tools save it.
fn saved_forms(text: &str) -> [Vec<u8>; 4] {
    let with_mark = format!("\u{feff}{text}");
    let windows = with_mark.replace('\n', "\r\n").into_bytes();
    let padded = format!("\n\n{}\n\n", text.replace('\n', "  \n")).into_bytes();
    let utf16 = with_mark
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let without_last_line_feed = text.trim_end().into();
    [windows, padded, utf16, without_last_line_feed]
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(16),
        failure_persistence: None,
        ..Config::with_cases(8)
    })]

    #[test]
    fn each_entry_covers_its_own_test_however_the_file_is_saved(names in names()) {
        let group = Group {
            config: "default".into(),
            suite: "m".into(),
            class: String::new(),
        };
        for template in TEMPLATES {
            let text = template.write(&names);
            for bytes in saved_forms(&text) {
                let got = read(&[(template.file_name.into(), bytes)]).unwrap();
                prop_assert_eq!(got.entries.len(), names.len(), "{}", text);
                prop_assert!(got.warnings.is_empty(), "{}", text);

                let index = SkipIndex::new(&got.entries);
                for (position, name) in names.iter().enumerate() {
                    let reason = &got.entries[position].reason;
                    prop_assert_eq!(reason, &format!("{name} é"), "{}", text);
                    let name = &format!("{name}[1]");
                    prop_assert_eq!(index.matching(Test { group: &group, name }), [position]);
                }
            }
        }
    }

    #[test]
    fn a_damaged_file_never_panics(
        names in names(),
        damage in vec((any::<Index>(), select(&b"\"'()[]{}:,#\\\n *-\xc3"[..])), 1..12),
    ) {
        for template in TEMPLATES {
            let mut bytes = template.write(&names).into_bytes();
            for (position, byte) in &damage {
                *position.get_mut(&mut bytes) = *byte;
                if let Ok(got) = read(&[(template.file_name.into(), bytes.clone())]) {
                    SkipIndex::new(&got.entries);
                }
            }
        }
    }
}
