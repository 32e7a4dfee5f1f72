//! Decides the part and the suite of a file, from its path and from what the uploader said.

use super::bazel_trees::BazelTrees;
use crate::formats::input::EntryPath;
use crate::formats::layout::{BazelFile, PytorchJob, Suite};
use crate::formats::results::Cases;
use crate::formats::{Format, Placement, SUITE_FROM_FILE, layout, text};
use crate::parity::{Attempt, DEFAULT_CONFIG, PartKey, Shard, Slot};

/// Bazel's last try has round 0. Its `attempt_N` has this round plus N, and so sorts before it.
const FIRST_EARLIER_ROUND: i32 = -10_000;

const GUESSED_LABELS_WARNING: &str = "the files are laid out like Bazel's, so labels were guessed \
    from their paths; to be sure, keep the folder's name bazel-testlogs, or send the test.log \
    files too";
const OVERRIDDEN_WARNING: &str =
    "PyTorch's folder names decide config and shard; the given ones were not used";

/// In the order in which they are removed from a file's name.
const FILE_ENDINGS: [&str; 12] = [
    ".gz", ".zst", ".bz2", ".xz", ".xml", ".json", ".jsonl", ".csv", ".log", ".txt", ".junit",
    ".tap",
];

/// Where a file's results go.
pub struct Place {
    pub key: PartKey,
    pub suite: Suite,
    pub is_bazel: bool,
    /// The shard of its Bazel target, which is not the shard of the CI job in `key`.
    pub bazel_shard: Option<Shard>,
    pub is_pytorch: bool,
    pub job_id: Option<u64>,
    pub warning: Option<&'static str>,
}

impl Place {
    /// Starts from what the uploader gave, and then applies what the path says.
    ///
    /// `cases` is None for a file that could not be read.
    pub fn of(
        path: &EntryPath,
        cases: Option<&Cases>,
        given: &Placement,
        trees: &BazelTrees,
    ) -> Self {
        let mut place = Self::as_given(given);

        if cases.is_some_and(|cases| cases.format == Format::PytorchLog)
            && let Some(config) = layout::pytorch_log_config(&path.whole)
        {
            place.key.slot.config = config.to_owned();
        }
        if let Some(job) = layout::pytorch_job(&path.whole) {
            place.apply_pytorch_job(job, given);
        }

        let mut bazel_label = None;
        if let Some(file) = layout::bazel_file(&path.whole) {
            place.apply_bazel_file(&file, trees);
            bazel_label = trees.label(file.folder);
        }
        if bazel_label.is_none() {
            bazel_label = cases.and_then(|cases| cases.target.clone());
        }
        place.is_bazel = bazel_label.is_some();

        place.suite = suite(&path.whole, given.suite.as_deref(), bazel_label);
        if matches!(place.suite, Suite::Folder { .. }) {
            place.is_pytorch = true;
        }
        place
    }

    fn as_given(given: &Placement) -> Self {
        let slot = Slot {
            config: given.config.as_deref().unwrap_or(DEFAULT_CONFIG).to_owned(),
            job: given.job.clone().unwrap_or_default(),
            shard: given.shard,
        };
        let attempt = Attempt {
            number: given.attempt.unwrap_or(1),
            round: 0,
        };
        Self {
            key: PartKey { slot, attempt },
            suite: Suite::AsWritten,
            is_bazel: false,
            bazel_shard: None,
            is_pytorch: false,
            job_id: None,
            warning: None,
        }
    }

    fn apply_pytorch_job(&mut self, job: PytorchJob, given: &Placement) {
        let given_config = given.config.as_deref();
        let overrides_config = given_config.is_some_and(|config| config != job.config);
        let overrides_shard = given.shard.is_some_and(|shard| shard != job.shard);
        if overrides_config || overrides_shard {
            self.warning = Some(OVERRIDDEN_WARNING);
        }

        self.is_pytorch = true;
        self.job_id = job.job_id;
        self.key.slot = Slot {
            config: job.config,
            job: job.job,
            shard: Some(job.shard),
        };

        let Some(job_attempt) = job.attempt else {
            return;
        };
        if given.attempt.is_some() {
            // The uploader's attempt counts first, and the job's orders the files within it.
            self.key.attempt.round = (job_attempt - 1).max(0);
        } else {
            self.key.attempt.number = job_attempt.into();
        }
    }

    fn apply_bazel_file(&mut self, file: &BazelFile<'_>, trees: &BazelTrees) {
        self.bazel_shard = file.shard;
        if let Some(number) = file.earlier_try {
            self.key.attempt.round = FIRST_EARLIER_ROUND + number;
        }
        if trees.is_label_guessed(file.folder) {
            self.warning = Some(GUESSED_LABELS_WARNING);
        }
    }
}

fn suite(path: &str, given_suite: Option<&str>, bazel_label: Option<String>) -> Suite {
    match (given_suite, bazel_label) {
        // Every file of a Bazel tree has the same name, so `@file` means the label there.
        (None | Some(SUITE_FROM_FILE), Some(label)) => Suite::Named(label),
        (Some(SUITE_FROM_FILE), None) => Suite::Named(file_stem(path).to_owned()),
        (Some(name), _) => Suite::Named(text::name(name).into_owned()),
        (None, None) => layout::pytorch_suite(path).unwrap_or_default(),
    }
}

/// Returns a file's name without the endings of its format, so that a log and its XML agree.
fn file_stem(path: &str) -> &str {
    let mut name = layout::file_name(path);
    for ending in FILE_ENDINGS {
        name = name.strip_suffix(ending).unwrap_or(name);
    }
    name
}
