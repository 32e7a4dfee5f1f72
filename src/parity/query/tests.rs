use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::parity::{Catalog, Group, RenamedCatalog, Rules, Tags};

/// Each test's suite, class and name. The cases below refer to a test by its index here.
const TESTS: [[&str; 3]; 10] = [
    ["tests.test_ops", "TestOps", "test_add[float16]"],
    ["tests.test_ops", "TestOps", "test_add[int8]"],
    ["tests.test_ops", "TestOps", "test_addmm[(1, 2)-bf16]"],
    ["tests.test_ops", "", "test_conv"],
    ["test_nn", "Outer.Converted", "test_cast"],
    ["", "Gemm", "Fp16"],
    ["", "Gemm", "Fp16Large"],
    ["", "Sizes/Gemm", "Odd/3"],
    ["//xla/tests:dot_test", "Dot", "two words"],
    ["ABS", "", "ABS(type=f32,ne=[1,2])"],
];

fn tags() -> Arc<Tags> {
    let mut catalog = Catalog::default();
    for [suite, class, name] in TESTS {
        let group = catalog.intern_group(&Group {
            config: "default".into(),
            suite: suite.into(),
            class: class.into(),
        });
        catalog.intern(group, name);
    }
    let rules = "[[tag]]\nkey = 'op'\nvalues = ['Add', 'AddMM', 'Cast']\n\
                 [[tag]]\nkey = 'owner'\nvalue = 'nn'\nsuite = 'test_nn'";
    let rules = Arc::new(Rules::parse(rules).unwrap());
    let catalog = Arc::new(RenamedCatalog::new(&catalog, &[]));
    Arc::new(Tags::new(catalog, rules))
}

/// Returns the tests that a query finds, and asserts that both kinds of filter agree on them.
fn find(tags: &Arc<Tags>, text: &str) -> Result<Vec<u32>, QueryError> {
    let platforms = ["cuda/a100", "rocm/mi350"].map(|name| name.parse().unwrap());
    let language = Language {
        rules: &tags.rules,
        platforms: &platforms,
        facts: Facts::Results,
    };
    let query = language.parse(text)?;

    let elsewhere = PlatformResults::default();
    let few = Filter::new(&query, tags, &elsewhere, ExpectedReads::Few).all_tests(&[]);
    let most = Filter::new(&query, tags, &elsewhere, ExpectedReads::Most).all_tests(&[]);
    assert_eq!(few, most, "{text}");
    Ok(few.into_iter().map(|test| test.0).collect())
}

#[test]
fn terms_combine_as_usual() {
    let tags = tags();
    for (text, expected) in [
        ("CONV", &[3][..]),
        ("\"two words\"", &[8]),
        ("“two words”", &[8]),
        ("add -int8", &[0, 2]),
        ("add and int8 OR cast", &[1, 4]),
        ("(conv or cast) -(suite:test_nn)", &[3]),
        ("--conv", &[3]),
        ("op:add*", &[0, 1, 2]),
        ("op:Add", &[0, 1]),
        ("op:/MM$/ or op:/^cast/i", &[2, 4]),
        ("op:none test_", &[3]),
        ("dtype:Half", &[0, 5, 6]),
        ("function:test_add", &[0, 1]),
        ("suite:Gemm", &[5, 6]),
        ("suite://xla/tests:dot_test", &[8]),
        ("owner:nn", &[4]),
        ("test_*mm", &[2]),
    ] {
        assert_eq!(find(&tags, text).unwrap(), expected, "{text}");
    }
    assert_eq!(find(&tags, " ").unwrap().len(), TESTS.len());
}

#[test]
fn a_runners_id_finds_its_test() {
    let tags = tags();
    for (text, expected) in [
        ("tests/test_ops.py::TestOps::test_add[float16]", &[0][..]),
        ("tests\\test_ops.py::TestOps::test_add", &[0, 1]),
        ("test_ops.py::TestOps::test_addmm[(1, 2)-bf16]", &[2]),
        ("tests/test_ops.py::test_conv", &[3]),
        ("tests/test_ops.py::TestOps", &[0, 1, 2]),
        ("tests/test_ops.py", &[0, 1, 2, 3]),
        ("test/test_nn.py::Outer::Converted::test_cast", &[4]),
        ("test_cast (test_nn.Outer.Converted.test_cast)", &[4]),
        ("Gemm.Fp16", &[5]),
        ("Sizes/Gemm.Odd/3", &[7]),
        ("//xla/tests:dot_test", &[8]),
        ("ABS(type=f32,ne=[1,2])", &[9]),
        ("tests/test_other.py::TestOps::test_add", &[]),
    ] {
        assert_eq!(find(&tags, text).unwrap(), expected, "{text}");
    }
}

#[test]
fn a_mistake_has_a_place_and_a_cause() {
    let tags = tags();
    for (text, expected) in [
        (
            "é dtpye:f16",
            "character 3: there is no key `dtpye`; did you mean `dtype`?",
        ),
        (
            "status:faild",
            "character 1: there is no status `faild`; did you mean `failed`?",
        ),
        ("passed:rocm/mi35", "did you mean `rocm/mi350`?"),
        ("(a or b", "character 8: a `)` is missing"),
        ("a) b", "character 2: this `)` closes no bracket"),
        ("a or", "character 5: a term is missing"),
        ("a \"b", "character 5: a closing `\"` is missing"),
        ("op: a", "character 4: a value is missing"),
        ("message:/(/", "unclosed group"),
        ("age:old", "like age:>30"),
        ("is:new", "needs a project's history"),
        (&"(".repeat(100), "at most 16 deep"),
        (
            &"a ".repeat(51),
            "character 101: a query takes at most 50 terms",
        ),
        (&"a".repeat(4001), "at most 4000 characters"),
        ("message:/\\w{999}{999}/", "size limit"),
    ] {
        let mistake = find(&tags, text).unwrap_err().to_string();
        assert!(mistake.contains(expected), "{mistake}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::with_cases(400)
    })]

    #[test]
    fn any_text_is_a_query_or_a_mistake(
        text in r#"([ ()\[\]"\\/:*.é-]|::|or|op:|is:|age:>|gap:|add|3){0,12}"#,
    ) {
        if let Err(mistake) = find(&tags(), &text) {
            prop_assert!(mistake.text.get(mistake.place.clone()).is_some(), "{mistake}");
        }
    }

    #[test]
    fn a_quoted_value_stands_for_itself(value in r#"([ ()\["\\/:*”-]|or|none|a){1,6}"#) {
        let text = tag_term("op", Some(&value));
        let values = syntax::parse(&text).unwrap().map(|term| term.value.clone());
        prop_assert_eq!(values.terms(), [&value]);
    }
}
