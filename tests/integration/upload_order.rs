//! No order of uploads changes a series, a pairing, a settled step or a verdict.

use itertools::iproduct;
use rand::prelude::*;
use serde_json::{Value, json};

use crate::nights::{CUDA, ROCM, says};
use crate::support::{Project, junit};

const DAYS: u32 = 8;

struct Upload {
    platform: &'static str,
    day: u32,
    query: String,
    body: Vec<u8>,
}

/// Two builds a night, of a suite that shrinks, with lost runs, lost shards, reruns and a change of
/// driver.
fn history(random: &mut StdRng) -> Vec<Upload> {
    let shrinks_on = random.random_range(2..6);
    let mut uploads = Vec::new();
    for (day, platform, python) in iproduct!(1..=DAYS, [CUDA, ROCM], ["3.10", "3.12"]) {
        let copies: &[&str] = match random.random_range(0..16) {
            _ if (platform, day) == (CUDA, DAYS - 1) => &[],
            0 => &[],
            1 => &["&shard=1/2"],
            2 => &["", "&attempt=2"],
            3 => &["", "&build=again"],
            _ => &[""],
        };
        for more in copies {
            let tests = if day >= shrinks_on { 130 } else { 200 };
            let fails = |number: u32| platform == ROCM && number < 6 && random.random_bool(0.3);
            let query = format!("&label=python={python}&label=driver={}{more}", day / 5);
            uploads.push(Upload {
                platform,
                day,
                query,
                body: suite(tests, fails),
            });
        }
    }
    uploads
}

fn suite(tests: u32, mut fails: impl FnMut(u32) -> bool) -> Vec<u8> {
    junit((0..tests).map(|number| {
        (
            format!("t{number}"),
            if fails(number) { "fail" } else { "pass" },
        )
    }))
}

/// Replaces each run's id, which does depend on the order, by what the run is.
fn without_ids(value: &mut Value, runs: &Value) {
    match value {
        Value::Object(keys) => {
            keys.remove("url");
            for (key, value) in keys {
                let run = runs
                    .as_array()
                    .unwrap()
                    .iter()
                    .find(|run| run["run"] == *value);
                let holds_run_id = key == "run" || key == "baseline_run";
                match run {
                    Some(run) if holds_run_id => {
                        *value = json!([run["platform"], run["commit"], run["build"]]);
                    }
                    _ => without_ids(value, runs),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| without_ids(item, runs)),
        _ => {}
    }
}

fn answers(uploads: &[Upload]) -> Vec<Value> {
    let project = Project::new();
    project.set_rules("[[exclude]]\nname = 't19?'\nreason = 'Retired'");
    for Upload {
        platform,
        day,
        query,
        body,
    } in uploads
    {
        project.upload(platform, *day, query, body.clone());
    }
    let runs = project.get("/runs?per_page=100")["items"].clone();
    let of_platform =
        ["trend", "flaky", "compare"].map(|route| format!("/{route}?platform={ROCM}"));
    let gates = (2..=DAYS).map(|day| format!("/gate?platform={ROCM}&commit=c{day}&strict=true"));
    let paths = of_platform
        .into_iter()
        .chain(["/overview".into(), "/ledger?sort=name".into()])
        .chain(gates);
    let mut answers: Vec<_> = paths.map(|path| project.get(&path)).collect();
    answers
        .iter_mut()
        .for_each(|answer| without_ids(answer, &runs));
    answers
}

#[test]
fn every_order_gives_the_same_answers() {
    let mut trends = String::new();
    for seed in 0..4 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut uploads = history(&mut random);
        let in_order = answers(&uploads);
        trends += &in_order[0].to_string();
        for _ in 0..2 {
            uploads.shuffle(&mut random);
            for (answer, wanted) in answers(&uploads).iter().zip(&in_order) {
                assert_eq!(answer, wanted, "seed {seed}");
            }
        }
    }
    says(
        trends,
        &[
            r#""kind":"settled""#,
            r#""series":"python=3.10""#,
            r#""complete":false"#,
            r#""aligned":false"#,
        ],
    );
}
