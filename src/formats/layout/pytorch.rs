//! What a file's path says about it, in PyTorch's artifacts.

use itertools::Itertools;
use regex::{Captures, regex};

use super::{Suite, file_name};
use crate::parity::Shard;

const DISTRIBUTED_BACKENDS: [&str; 5] = [
    "dist-gloo",
    "dist-nccl",
    "dist-mpi",
    "dist-ucc",
    "dist-xccl",
];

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

/// Returns the job that the path's folders name.
///
/// A job's folder may lie in a zip of the same job. The outermost of these names is used, since
/// only a zip's name has the attempt.
pub fn pytorch_job(path: &str) -> Option<PytorchJob> {
    let is_in_pytorch_tree = is_pytorch_tree(path);
    let mut jobs = folders(path).filter_map(|name| parse_job(name, is_in_pytorch_tree));
    let innermost = jobs.next_back()?;
    let outermost = jobs.find(|job| job.config == innermost.config && job.shard == innermost.shard);
    Some(outermost.unwrap_or(innermost))
}

/// Splits a name such as `test-reports-test-default-3-14-linux.rocm.gpu_77.zip`.
fn match_job_name(name: &str) -> Option<Captures<'_>> {
    // This spares most names the regular expression.
    if !name.contains("test-") {
        return None;
    }
    let pattern = regex!(
        r"(?x)
        ^(?: (?<artifact>test-reports|logs)- (?:runattempt(?<attempt>\d{1,9})-)? )?
        test- (?:osdc-)?
        (?<config>[A-Za-z][\w-]*?) - (?<index>\d+) - (?<total>\d+)
        (?:-.*?)??  # The runner's name.
        (?:_(?<id>[1-9]\d*))?
        (?:\.zip|\.tar|\.tgz|\.tar\.\w+)?$"
    );
    pattern.captures(name)
}

fn parse_job(name: &str, is_in_pytorch_tree: bool) -> Option<PytorchJob> {
    let captures = match_job_name(name)?;
    let job_id = captures.name("id").and_then(|id| id.as_str().parse().ok());

    // Somebody's `test-results-1-2` is no PyTorch job, so there must be another sign of one.
    let has_usual_form = job_id.is_some() && !captures["config"].contains('-');
    let is_artifact = captures.name("artifact").is_some();
    if !has_usual_form && !is_artifact && !is_in_pytorch_tree {
        return None;
    }

    let (config, job) = match &captures["config"] {
        "distributed_4gpu" => ("distributed", "distributed_4gpu"),
        config => (config, ""),
    };
    let shard_index = captures["index"].parse().ok()?;
    let shard_total = captures["total"].parse().ok()?;
    let attempt = captures
        .name("attempt")
        .and_then(|attempt| attempt.as_str().parse().ok());
    Some(PytorchJob {
        config: config.to_owned(),
        job: job.to_owned(),
        shard: Shard::new(shard_index, shard_total)?,
        attempt,
        job_id,
        is_side_job: name.contains("rerun_disabled_tests") || name.contains("mem_leak_check"),
    })
}

/// Returns the segments of a path, without the file's own name.
fn folders(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    let mut segments = path.split('/');
    segments.next_back();
    segments
}

/// Whether a folder or an archive is named like PyTorch's.
pub(super) fn is_pytorch_name(name: &str) -> bool {
    is_runner_folder(name) || match_job_name(name).is_some()
}

/// Whether this is one of the folders in which PyTorch keeps the reports of one way to run tests.
fn is_runner_folder(folder: &str) -> bool {
    if folder.starts_with("dist-") {
        return names_distributed_backend(folder);
    }
    folder == "python-pytest" || folder == "python-unittest"
}

fn names_distributed_backend(folder: &str) -> bool {
    DISTRIBUTED_BACKENDS
        .iter()
        .any(|backend| folder.contains(backend))
}

/// Whether the path lies in PyTorch's tree of reports.
///
/// Anyone may call a folder `python-unittest`. In PyTorch's, each test module has a folder.
fn is_pytorch_tree(path: &str) -> bool {
    for (folder, child) in folders(path).tuple_windows() {
        if !is_runner_folder(folder) {
            continue;
        }
        if folder.starts_with("dist-") || is_module_folder(child, file_name(path)) {
            return true;
        }
    }
    false
}

/// Whether a folder is named after a test module, going by its name or by that of a report in it.
fn is_module_folder(folder: &str, report_name: &str) -> bool {
    let module_name = regex!(r"(?:^|\.)test_\w+$|\w_test$|^test\.");
    let generic_name = regex!(r"^test_(?:results?|reports?|logs?|outputs?)$");
    if module_name.is_match(folder) && !generic_name.is_match(folder) {
        return true;
    }
    // PyTorch names a report after its module, and adds 16 random hex digits.
    report_name
        .strip_prefix(folder)
        .is_some_and(|rest| regex!(r"^-[0-9a-f]{16}\.").is_match(rest))
}

/// Whether this is the console output of one test file, which PyTorch keeps beside its reports.
pub fn is_pytorch_file_log(path: &str) -> bool {
    regex!(r"(?:^|/)test-reports/[^/]+_(?:toprint)?\.log(?:\.gz|\.zst)?$").is_match(path)
}

/// Returns the suite of a PyTorch report, which is named by the folder that the report lies in.
pub fn pytorch_suite(path: &str) -> Option<Suite> {
    let module = folders(path).next_back()?;
    if module == "python-pytest" {
        return None;
    }
    if !is_pytorch_tree(path) && !is_in_subfolder_of_job(path, module) {
        return None;
    }

    let suite = match folders(path).find(|folder| names_distributed_backend(folder)) {
        Some(backend) => format!("{module}_{backend}"),
        None => module.to_owned(),
    };
    Some(Suite::Folder {
        module: module.to_owned(),
        suite,
    })
}

/// Whether the path lies in a job, and its last folder is neither the job's nor `test-reports`.
fn is_in_subfolder_of_job(path: &str, last_folder: &str) -> bool {
    let is_in_pytorch_tree = true;
    pytorch_job(path).is_some()
        && parse_job(last_folder, is_in_pytorch_tree).is_none()
        && last_folder != "test-reports"
}

/// Returns `classname` without the module at its start, which may itself follow `test.`.
pub fn without_module<'a>(classname: &'a str, module: &str) -> &'a str {
    if let Some(below_test) = classname.strip_prefix("test.")
        && let Some(class) = strip_module(below_test, module)
    {
        return class;
    }
    strip_module(classname, module).unwrap_or(classname)
}

fn strip_module<'a>(classname: &'a str, module: &str) -> Option<&'a str> {
    match classname.strip_prefix(module)? {
        "" => Some(""),
        rest => rest.strip_prefix('.'),
    }
}

/// Returns the config in a job log's name, such as `rocm_dist2.txt`.
pub fn pytorch_log_config(path: &str) -> Option<&'static str> {
    let pattern = regex!(r"_(?<config>dist|dist4gpu|inductor|slow)\d+\.\w+(?:\.gz|\.zst)?$");
    let captures = pattern.captures(path)?;
    match &captures["config"] {
        "inductor" => Some("inductor"),
        "slow" => Some("slow"),
        _ => Some("distributed"),
    }
}

/// Whether the file is an input of PyTorch's tests of its own XML tools, kept among the reports.
pub fn is_test_data(path: &str) -> bool {
    folders(path).any(|folder| folder == "junit_xml_testdata")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pytorch_names_give_config_shard_and_attempt() {
        let path = "test-reports-runattempt2-test-osdc-distributed_4gpu-1-2-\
                    linux.rocm.gpu.gfx950.4_77.zip/test/a.xml";
        let job = pytorch_job(path).unwrap();
        assert_eq!(job.config, "distributed");
        assert_eq!(job.job, "distributed_4gpu");
        assert_eq!(job.attempt, Some(2));
        assert_eq!(job.job_id, Some(77));

        let job = pytorch_job("x/test-default-3-14_9/a.xml").unwrap();
        assert_eq!(job.shard.to_string(), "3/14");

        let job = pytorch_job("test-reports-test-inductor-halide-1-1-linux.g5_12/a.xml").unwrap();
        assert_eq!(job.config, "inductor-halide");

        for path in [
            "test-results-1-2/a.xml",
            "test-run-12-25_0300/a.xml",
            "test-results-py-3-11_2026/a.xml",
        ] {
            assert_eq!(pytorch_job(path), None, "{path}");
        }
    }

    #[test]
    fn only_pytorch_folders_name_a_suite() {
        let suite = pytorch_suite("test-reports/dist-nccl-init-env/d.spawn/r.xml");
        let expected = Suite::Folder {
            module: "d.spawn".into(),
            suite: "d.spawn_dist-nccl-init-env".into(),
        };
        assert_eq!(suite, Some(expected));
        assert_eq!(pytorch_suite("test-reports/unit/py311/r.xml"), None);
        assert_eq!(pytorch_suite("run-dist-nccl/cuda/r.xml"), None);
        assert!(pytorch_suite("python-unittest/nn.test_pooling/TEST-A.xml").is_some());

        for path in [
            "python-unittest/py311/a.xml",
            "python-unittest/test_results/a.xml",
            "python-pytest/src/out/a.xml",
        ] {
            assert_eq!(pytorch_suite(path), None, "{path}");
            let in_job_folder = format!("test-linux-3-11/{path}");
            assert_eq!(pytorch_job(&in_job_folder), None, "{path}");
        }
    }
}
