//! Finds where Bazel's trees of test logs begin, so that a target's folder gives its label.
//!
//! A tree may have lost the name `bazel-testlogs` in packing.

use std::collections::{BTreeMap, BTreeSet};

use super::ParsedFile;
use crate::formats::input::EntryPath;
use crate::formats::results::Cases;
use crate::formats::{Format, layout};
use crate::parity::TargetShards;

/// What the upload's files have shown about Bazel trees. A root is empty or ends in a slash.
#[derive(Default)]
pub struct BazelTrees {
    /// Roots that are confirmed by build events, or by a file that names its own target.
    known_roots: BTreeSet<String>,
    /// The archives whose folders look like Bazel's.
    likely_roots: BTreeSet<String>,
    /// The folders of the targets in build events, relative to the root.
    announced_folders: BTreeSet<String>,
    /// For each sharded target's folder and number of shards, the shards that have a file.
    shards: BTreeMap<(String, u16), BTreeSet<u16>>,
}

impl BazelTrees {
    /// Learns from a file's path, and from the label that the file gives as its own.
    pub fn learn(&mut self, path: &EntryPath, label: Option<&str>) {
        let Some(file) = layout::bazel_file(&path.whole) else {
            return;
        };
        if let Some(label) = label
            && let Some(root) = file.folder.strip_suffix(&layout::bazel_folder(label))
            && (root.is_empty() || root.ends_with('/'))
        {
            self.known_roots.insert(root.to_owned());
        }
        if file.is_certain {
            self.likely_roots.insert(path.archive().to_owned());
        }
        if let Some(shard) = file.shard
            && file.earlier_try.is_none()
        {
            let target = (file.folder.to_owned(), shard.total);
            self.shards.entry(target).or_default().insert(shard.index);
        }
    }

    /// Learns the targets that build events or a console log name.
    pub fn learn_from_events(&mut self, events: &Cases) {
        let tested_labels = events.parents.iter().map(|parent| &parent.module);
        for label in tested_labels.chain(&events.skipped_targets) {
            self.announced_folders.insert(layout::bazel_folder(label));
        }
    }

    /// Finds the roots that show only once all files are known.
    ///
    /// A folder that ends in an announced target confirms a root. An archive with several
    /// googletest reports called `package/target/test.xml` is taken for a tree too.
    pub fn guess_roots(&mut self, reports: &[ParsedFile]) {
        let mut archives_with_a_report = BTreeSet::new();
        for ParsedFile { path, cases } in reports {
            if let Some(file) = layout::bazel_file(&path.whole)
                && let Some(root) = self.root_above_announced_folder(file.folder)
            {
                self.known_roots.insert(root.to_owned());
            }

            let is_googletest = matches!(cases.format, Format::GoogletestXml | Format::Absltest);
            if is_googletest && has_package_and_target_folders(path) {
                let is_first_report = archives_with_a_report.insert(path.archive());
                if !is_first_report {
                    self.likely_roots.insert(path.archive().to_owned());
                }
            }
        }
    }

    /// Returns the shortest start of the folder after which an announced target's folder is left.
    fn root_above_announced_folder<'a>(&self, folder: &'a str) -> Option<&'a str> {
        let mut rest = folder;
        while !self.announced_folders.contains(rest) {
            (_, rest) = rest.split_once('/')?;
        }
        folder.strip_suffix(rest)
    }

    /// Returns each sharded target's folder, and which of its shards have a file.
    pub fn sharded_targets(&self) -> Vec<(EntryPath, TargetShards)> {
        let mut targets = Vec::new();
        for ((folder, total), present) in &self.shards {
            let label = self.label(folder).unwrap_or_else(|| folder.clone());
            let shards = TargetShards::new(label, *total, present.clone());
            targets.push((EntryPath::default().join(folder), shards));
        }
        targets
    }

    /// Returns the label of the target with this folder, or None if it lies in no tree.
    pub fn label(&self, folder: &str) -> Option<String> {
        self.below_known_root(folder)
            .or_else(|| self.below_likely_root(folder))
            .map(layout::bazel_label)
    }

    /// Whether the folder has a label only because its archive looks like a tree.
    pub fn is_label_guessed(&self, folder: &str) -> bool {
        self.below_known_root(folder).is_none() && self.below_likely_root(folder).is_some()
    }

    /// If one root lies inside another, the inner one counts.
    fn below_known_root<'a>(&self, folder: &'a str) -> Option<&'a str> {
        let by_name = layout::below_bazel_root(folder);
        let by_evidence = below_innermost(&self.known_roots, folder);
        let candidates = by_name.into_iter().chain(by_evidence);
        candidates.min_by_key(|rest| rest.len())
    }

    fn below_likely_root<'a>(&self, folder: &'a str) -> Option<&'a str> {
        let below_archive = below_innermost(&self.likely_roots, folder)?;
        Some(layout::below_possible_bazel_root(folder).unwrap_or(below_archive))
    }
}

/// Returns the part of the folder below the longest root that it starts with.
fn below_innermost<'a>(roots: &BTreeSet<String>, folder: &'a str) -> Option<&'a str> {
    // A root sorts after any root that contains it.
    let mut inner_first = roots.iter().rev();
    inner_first.find_map(|root| folder.strip_prefix(root.as_str()))
}

/// Whether the file lies at least two folders deep in its archive or its possible tree.
fn has_package_and_target_folders(path: &EntryPath) -> bool {
    let below_archive = &path.whole[path.archive().len()..];
    let below_root = layout::below_possible_bazel_root(&path.whole).unwrap_or(below_archive);
    below_root.matches('/').count() >= 2
}
