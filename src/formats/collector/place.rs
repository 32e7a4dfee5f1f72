//! Decides the part and the suite of a file, from its path and from what the uploader said.

use std::collections::{BTreeMap, BTreeSet};

use crate::formats::input::EntryPath;
use crate::formats::layout::Suite;
use crate::formats::results::Cases;
use crate::formats::{Format, Placement, SUITE_FROM_FILE, layout, text};
use crate::parity::{Attempt, DEFAULT_CONFIG, PartKey, Shard, Slot, TargetShards};

/// Bazel's `attempt_N` comes before its last try, which has round 0.
const FIRST_EARLIER_ROUND: i32 = -10_000;
const GUESSED_ROOT: &str = "the files are laid out like Bazel's, so labels were guessed from their paths; to be sure, \
                            keep the folder's name bazel-testlogs, or send the test.log files too";

/// Where a file's results go.
pub struct Place {
    pub key: PartKey,
    pub suite: Suite,
    pub is_bazel: bool,
    pub bazel_shard: Option<Shard>,
    pub is_pytorch: bool,
    pub job_id: Option<u64>,
    pub warning: Option<String>,
}

impl Place {
    pub fn of(
        path: &EntryPath,
        cases: Option<&Cases>,
        given: &Placement,
        trees: &BazelTrees,
    ) -> Self {
        let format = cases.map(|cases| cases.format);
        let log_config = (format == Some(Format::PytorchLog))
            .then(|| layout::pytorch_log_config(&path.whole))
            .flatten();
        let config = log_config
            .or(given.config.as_deref())
            .unwrap_or(DEFAULT_CONFIG)
            .to_owned();
        let mut slot = Slot {
            config,
            job: given.job.clone().unwrap_or_default(),
            shard: given.shard,
        };
        let mut attempt = Attempt {
            number: given.attempt.unwrap_or(1),
            round: 0,
        };
        let mut job_id = None;
        let mut warning = None;
        let job = layout::pytorch_job(&path.whole);
        let is_in_pytorch_job = job.is_some();
        if let Some(job) = job {
            if given
                .config
                .as_ref()
                .is_some_and(|config| *config != job.config)
                || given.shard.is_some_and(|shard| shard != job.shard)
            {
                warning = Some(
                    "PyTorch's folder names decide config and shard; the given ones were not used"
                        .into(),
                );
            }
            slot = Slot {
                config: job.config,
                job: job.job,
                shard: Some(job.shard),
            };
            job_id = job.job_id;
            match (given.attempt, job.attempt) {
                (None, Some(number)) => attempt.number = number.into(),
                (Some(_), Some(number)) => attempt.round = (number - 1).max(0),
                (_, None) => {}
            }
        }

        let bazel_file = layout::bazel_file(&path.whole);
        let target = bazel_file
            .as_ref()
            .and_then(|file| trees.target(file.folder));
        if bazel_file
            .as_ref()
            .is_some_and(|file| target.is_some() && trees.known_target(file.folder).is_none())
        {
            warning = Some(GUESSED_ROOT.into());
        }
        let target = target.or_else(|| cases?.target.clone());
        let bazel_shard = bazel_file.as_ref().and_then(|file| file.shard);
        if let Some(number) = bazel_file.and_then(|file| file.earlier_try) {
            attempt.round = FIRST_EARLIER_ROUND + number;
        }
        let suite = match (given.suite.as_deref(), &target) {
            // Every file of a Bazel tree has the same name.
            (None | Some(SUITE_FROM_FILE), Some(label)) => Suite::Named(label.clone()),
            (Some(SUITE_FROM_FILE), None) => Suite::Named(stem(&path.whole)),
            (Some(name), _) => Suite::Named(text::name(name).into_owned()),
            (None, None) => layout::pytorch_suite(&path.whole).unwrap_or_default(),
        };
        let is_pytorch = is_in_pytorch_job || matches!(suite, Suite::Folder { .. });
        Self {
            key: PartKey { slot, attempt },
            suite,
            is_bazel: target.is_some(),
            bazel_shard,
            is_pytorch,
            job_id,
            warning,
        }
    }
}

/// A file's name without the endings of its format, so that a log and its XML have the same.
fn stem(path: &str) -> String {
    let mut name = layout::file_name(path);
    for ending in [
        ".gz", ".zst", ".bz2", ".xz", ".xml", ".json", ".jsonl", ".csv", ".log", ".txt", ".junit",
        ".tap",
    ] {
        name = name.strip_suffix(ending).unwrap_or(name);
    }
    name.to_owned()
}

/// The roots of Bazel trees, which may have lost their `bazel-testlogs` name in packing.
#[derive(Default)]
pub struct BazelTrees {
    /// Roots confirmed by a file that names its own target.
    proven: BTreeSet<String>,
    /// The folders of the targets in build events.
    announced: BTreeSet<String>,
    /// The archives that have folders which only Bazel makes.
    likely: BTreeSet<String>,
    /// For each sharded target's folder and number of shards, the shards that have a file.
    shards: BTreeMap<(String, u16), BTreeSet<u16>>,
}

impl BazelTrees {
    pub fn learn(&mut self, path: &EntryPath, target: Option<&str>) {
        let Some(file) = layout::bazel_file(&path.whole) else {
            return;
        };
        let root = target.and_then(|label| file.folder.strip_suffix(&layout::bazel_folder(label)));
        self.proven.extend(
            root.filter(|root| root.is_empty() || root.ends_with('/'))
                .map(str::to_owned),
        );
        self.likely
            .extend(file.is_certain.then(|| path.archive().to_owned()));
        if let Some(Shard { index, total }) = file.shard.filter(|_| file.earlier_try.is_none()) {
            self.shards
                .entry((file.folder.to_owned(), total))
                .or_default()
                .insert(index);
        }
    }

    /// Each sharded target, with its folder.
    pub fn sharded_targets(&self) -> impl Iterator<Item = (EntryPath, TargetShards)> {
        self.shards.iter().map(|((folder, total), present)| {
            let target = self.target(folder).unwrap_or_else(|| folder.clone());
            (
                EntryPath::default().join(folder),
                TargetShards::new(target, *total, present.clone()),
            )
        })
    }

    pub fn learn_from_events(&mut self, events: &Cases) {
        let labels = events
            .parents
            .iter()
            .map(|parent| &parent.module)
            .chain(&events.skipped_targets);
        self.announced
            .extend(labels.map(|label| layout::bazel_folder(label)));
    }

    /// Build events tell where a tree begins. Several googletest files called `package/target/test.xml` are taken for a tree too.
    pub fn guess<'a>(&mut self, files: impl Iterator<Item = (&'a EntryPath, Format)>) {
        let mut seen = BTreeSet::new();
        for (path, format) in files {
            let folder = layout::bazel_file(&path.whole).map_or("", |file| file.folder);
            let mut starts =
                std::iter::once(0).chain(folder.match_indices('/').map(|(at, _)| at + 1));
            let root = starts.find(|&start| self.announced.contains(&folder[start..]));
            self.proven
                .extend(root.map(|length| folder[..length].to_owned()));
            let inside = layout::below_possible_bazel_root(&path.whole)
                .unwrap_or(&path.whole[path.archive().len()..]);
            let is_deep = inside.matches('/').count() >= 2;
            if is_deep
                && matches!(format, Format::GoogletestXml | Format::Absltest)
                && !seen.insert(path.archive())
            {
                self.likely.insert(path.archive().to_owned());
            }
        }
    }

    fn known_target(&self, folder: &str) -> Option<String> {
        let rests = layout::below_bazel_root(folder)
            .into_iter()
            .chain(below(&self.proven, folder));
        rests.min_by_key(|rest| rest.len()).map(layout::bazel_label)
    }

    pub fn target(&self, folder: &str) -> Option<String> {
        let guess = || {
            below(&self.likely, folder)
                .map(|rest| layout::below_possible_bazel_root(folder).unwrap_or(rest))
        };
        self.known_target(folder)
            .or_else(|| guess().map(layout::bazel_label))
    }
}

fn below<'a>(roots: &BTreeSet<String>, folder: &'a str) -> Option<&'a str> {
    roots
        .iter()
        .rev()
        .find_map(|root| folder.strip_prefix(root.as_str()))
}
