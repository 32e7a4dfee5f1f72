//! What a file's path says about it, in PyTorch's artifacts.

use regex::regex;

use super::{Suite, file_name};
use crate::parity::Shard;

/// A PyTorch CI job, from its zip's or its folder's name.
#[derive(Debug, PartialEq)]
pub struct PytorchJob {
    pub config: String,
    /// Tells a config's four-GPU shards from its ordinary ones.
    pub job: String,
    pub shard: Shard,
    pub attempt: Option<i32>,
    pub job_id: Option<u64>,
    /// Re-runs of disabled tests and leak checks share the real jobs' names, but are other work.
    pub is_side_job: bool,
}

fn job_name() -> &'static regex::Regex {
    regex!(
        r"(?x) ^(?:(?<artifact>test-reports|logs)-(?:runattempt(?<attempt>\d{1,9})-)?)?test-(?:osdc-)?
        (?<config>[A-Za-z][\w-]*?)-(?<index>\d+)-(?<total>\d+)(?:-.*?)??(?:_(?<id>[1-9]\d*))?(?:\.zip|\.tar|\.tgz|\.tar\.\w+)?$"
    )
}

fn folders(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.rsplit_once('/')
        .into_iter()
        .flat_map(|(folders, _)| folders.split('/'))
}

fn job_named(name: &str, is_pytorch_tree: bool) -> Option<PytorchJob> {
    let found = job_name().captures(Some(name).filter(|name| name.contains("test-"))?)?;
    let job_id = found.name("id").and_then(|id| id.as_str().parse().ok());
    // Somebody's `test-results-1-2` is no PyTorch job.
    let has_the_usual_form = job_id.is_some() && !found["config"].contains('-');
    if !has_the_usual_form && found.name("artifact").is_none() && !is_pytorch_tree {
        return None;
    }
    let (config, job) = match &found["config"] {
        job @ "distributed_4gpu" => ("distributed", job),
        config => (config, ""),
    };
    Some(PytorchJob {
        config: config.to_owned(),
        job: job.to_owned(),
        shard: Shard::new(found["index"].parse().ok()?, found["total"].parse().ok()?)?,
        attempt: found
            .name("attempt")
            .and_then(|attempt| attempt.as_str().parse().ok()),
        job_id,
        is_side_job: ["rerun_disabled_tests", "mem_leak_check"]
            .iter()
            .any(|kind| name.contains(kind)),
    })
}

/// The outermost name wins, since only a zip's has the attempt.
pub fn pytorch_job(path: &str) -> Option<PytorchJob> {
    let is_pytorch_tree = is_pytorch_tree(path);
    let mut jobs = folders(path)
        .rev()
        .filter_map(|name| job_named(name, is_pytorch_tree));
    let innermost = jobs.next()?;
    Some(
        jobs.rfind(|job| (&job.config, job.shard) == (&innermost.config, innermost.shard))
            .unwrap_or(innermost),
    )
}

pub(super) fn is_pytorch_name(name: &str) -> bool {
    is_pytorch_source(name) || name.contains("test-") && job_name().is_match(name)
}

fn is_pytorch_source(folder: &str) -> bool {
    ["python-pytest", "python-unittest"].contains(&folder)
        || folder.starts_with("dist-") && is_distributed_source(folder)
}

/// Anyone may call a folder `python-unittest`. In PyTorch's, each test module has a folder.
fn is_pytorch_tree(path: &str) -> bool {
    let is_module = |folder: &str| {
        let is_named_like_one = regex!(r"(?:^|\.)test_\w+$|\w_test$|^test\.").is_match(folder);
        is_named_like_one
            && !regex!(r"^test_(?:results?|reports?|logs?|outputs?)$").is_match(folder)
            || file_name(path)
                .strip_prefix(folder)
                .is_some_and(|rest| regex!(r"^-[0-9a-f]{16}\.").is_match(rest))
    };
    let mut pairs = folders(path).zip(folders(path).skip(1));
    pairs.any(|(source, below)| {
        is_pytorch_source(source) && (source.starts_with("dist-") || is_module(below))
    })
}

/// True for the console output of one test file, which PyTorch keeps beside its reports.
pub fn is_pytorch_file_log(path: &str) -> bool {
    regex!(r"(?:^|/)test-reports/[^/]+_(?:toprint)?\.log(?:\.gz|\.zst)?$").is_match(path)
}

fn is_distributed_source(folder: &str) -> bool {
    [
        "dist-gloo",
        "dist-nccl",
        "dist-mpi",
        "dist-ucc",
        "dist-xccl",
    ]
    .iter()
    .any(|backend| folder.contains(backend))
}

pub fn pytorch_suite(path: &str) -> Option<Suite> {
    let module = folders(path).next_back()?;
    let is_in_a_job = || {
        pytorch_job(path).is_some() && job_named(module, true).is_none() && module != "test-reports"
    };
    if !(is_pytorch_tree(path) || is_in_a_job()) || module == "python-pytest" {
        return None;
    }
    let suite = match folders(path).find(|folder| is_distributed_source(folder)) {
        Some(backend) => format!("{module}_{backend}"),
        None => module.to_owned(),
    };
    Some(Suite::Folder {
        module: module.to_owned(),
        suite,
    })
}

/// `classname` without the module at its start, which may itself follow `test.`.
pub fn without_module<'a>(classname: &'a str, module: &str) -> &'a str {
    let after = |text: &'a str| {
        let rest = text.strip_prefix(module)?;
        if rest.is_empty() {
            Some(rest)
        } else {
            rest.strip_prefix('.')
        }
    };
    classname
        .strip_prefix("test.")
        .and_then(after)
        .or_else(|| after(classname))
        .unwrap_or(classname)
}

/// The config in a job log's name, such as `rocm_dist2.txt`.
pub fn pytorch_log_config(path: &str) -> Option<&'static str> {
    Some(
        match &regex!(r"_(dist|dist4gpu|inductor|slow)\d+\.\w+(\.gz|\.zst)?$").captures(path)?[1] {
            "inductor" => "inductor",
            "slow" => "slow",
            _ => "distributed",
        },
    )
}

/// PyTorch's tests of its own XML tools keep their inputs among the reports.
pub fn is_test_data(path: &str) -> bool {
    folders(path).any(|folder| folder == "junit_xml_testdata")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pytorch_names_give_config_shard_and_attempt() {
        let zip = "test-reports-runattempt2-test-osdc-distributed_4gpu-1-2-linux.rocm.gpu.gfx950.4_77.zip/test/a.xml";
        let job = pytorch_job(zip).unwrap();
        assert_eq!(
            (&*job.config, &*job.job, job.attempt, job.job_id),
            ("distributed", "distributed_4gpu", Some(2), Some(77))
        );
        assert_eq!(
            pytorch_job("x/test-default-3-14_9/a.xml")
                .unwrap()
                .shard
                .to_string(),
            "3/14"
        );
        assert_eq!(
            pytorch_job("test-reports-test-inductor-halide-1-1-linux.g5_12/a.xml")
                .unwrap()
                .config,
            "inductor-halide"
        );
        assert_eq!(
            [
                "test-results-1-2/a.xml",
                "test-run-12-25_0300/a.xml",
                "test-results-py-3-11_2026/a.xml"
            ]
            .map(pytorch_job),
            [None, None, None]
        );
    }

    #[test]
    fn only_pytorch_folders_name_a_suite() {
        let suite = pytorch_suite("test-reports/dist-nccl-init-env/d.spawn/r.xml");
        assert_eq!(
            suite,
            Some(Suite::Folder {
                module: "d.spawn".into(),
                suite: "d.spawn_dist-nccl-init-env".into()
            })
        );
        assert_eq!(
            ["test-reports/unit/py311/r.xml", "run-dist-nccl/cuda/r.xml"].map(pytorch_suite),
            [None, None]
        );
        assert!(pytorch_suite("python-unittest/nn.test_pooling/TEST-A.xml").is_some());
        for path in [
            "python-unittest/py311/a.xml",
            "python-unittest/test_results/a.xml",
            "python-pytest/src/out/a.xml",
        ] {
            assert_eq!(
                (
                    pytorch_suite(path),
                    pytorch_job(&format!("test-linux-3-11/{path}"))
                ),
                (None, None),
                "{path}"
            );
        }
    }
}
