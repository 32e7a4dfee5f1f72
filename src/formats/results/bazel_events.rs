//! `--build_event_json_file`. Only verdicts are read: the caller's environment in it is never looked at.

use std::collections::{BTreeMap, BTreeSet};

use regex::regex;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Cases, FAILED_TO_BUILD, FileError, Parent, Result, Verdict, bazel, json};
use crate::formats::source::Source;
use crate::formats::{layout, text};
use crate::parity::{Cause, Status};

pub fn recognises(head: &str, _path: &str) -> bool {
    let id = regex!(
        r#""id"\s*:\s*\{\s*"(started|progress|pattern|target[CS]\w+|testResult|testSummary|buildFinished)""#
    );
    head.starts_with('{') && id.is_match(head)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    id: Id,
    started: Option<IgnoredAny>,
    finished: Option<IgnoredAny>,
    configured: Option<Configured>,
    completed: Option<Completed>,
    aborted: Option<Aborted>,
    test_summary: Option<Summary>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Id {
    target_configured: Option<Target>,
    target_completed: Option<Target>,
    test_summary: Option<Target>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Target {
    label: String,
    aspect: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Configured {
    target_kind: String,
    test_size: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Completed {
    success: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Aborted {
    reason: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Summary {
    overall_status: String,
    total_run_duration_millis: String,
    total_run_duration: String,
    first_start_time_millis: String,
    last_stop_time_millis: String,
    total_num_cached: u32,
}

#[derive(Default)]
struct Build {
    /// Libraries are built and reported too, and are no tests.
    other_targets: BTreeSet<String>,
    skipped: BTreeSet<String>,
    verdicts: BTreeMap<String, Verdict>,
    /// From the first test's start to the last one's end.
    span: Option<(u64, u64)>,
    is_open: bool,
    stopped_early: bool,
}

pub fn read(source: Source<'_>, mut cases: Cases) -> Result<Cases> {
    let mut build = Build::default();
    for event in json::records(source) {
        // The parser's message may quote a value, which could be a secret.
        let redacted = |error: serde_json::Error| match error.is_data() {
            true => FileError::Invalid(format!(
                "has an event of an unknown shape at line {}",
                error.line()
            )),
            false => error.into(),
        };
        build.add(event.map_err(redacted)?, &mut cases)?;
    }
    cases.skipped_targets = build
        .skipped
        .into_iter()
        .filter(|label| !build.verdicts.contains_key(label))
        .collect();
    for (label, verdict) in build
        .verdicts
        .into_iter()
        .filter(|(label, _)| !build.other_targets.contains(label))
    {
        let parent = cases.parent(Parent::fixed(&label, ""));
        bazel::add_target(&mut cases, parent, verdict)?;
    }
    cases.elapsed_millis = build.span.map(|(start, stop)| stop.saturating_sub(start));
    if build.is_open {
        cases.incomplete = Some("is truncated: the build never finished".into());
    } else if build.stopped_early {
        cases.incomplete = Some("shows that Bazel stopped before every test had run".into());
    }
    Ok(cases)
}

impl Build {
    fn add(&mut self, event: Event, cases: &mut Cases) -> Result {
        self.is_open = (self.is_open || event.started.is_some()) && event.finished.is_none();
        let is_summary = event.id.test_summary.is_some();
        let target = event
            .id
            .test_summary
            .or(event.id.target_completed)
            .or(event.id.target_configured);
        let Some(target) = target.filter(|target| target.aspect.is_empty()) else {
            return Ok(());
        };
        let label = layout::canonical_label(&text::name(&target.label));
        cases.charge_text(label.len())?;
        let failed_build = || Verdict::new(Status::Error, Some(Cause::Build), FAILED_TO_BUILD);
        if let Some(summary) = event.test_summary {
            self.add_summary(label, &summary, cases);
        } else if let Some(Configured {
            target_kind,
            test_size: None,
        }) = event.configured
        {
            if !target_kind.is_empty() && !target_kind.ends_with("_test rule") {
                self.other_targets.insert(label);
            }
        } else if event.completed.is_some_and(|completed| !completed.success) {
            self.verdicts.insert(label, failed_build());
        } else if let Some(Aborted { reason }) = event.aborted {
            match reason.as_str() {
                "ANALYSIS_FAILURE" | "LOADING_FAILURE" if !is_summary => {
                    _ = self.verdicts.insert(label, failed_build())
                }
                "SKIPPED" if !self.other_targets.contains(&label) => _ = self.skipped.insert(label),
                // These were left out on purpose, or are reported by another event.
                "SKIPPED" | "NO_BUILD" | "NO_ANALYZE" | "ANALYSIS_FAILURE" | "LOADING_FAILURE" => {}
                _ => self.stopped_early |= !self.verdicts.contains_key(&label),
            }
        }
        Ok(())
    }

    fn add_summary(&mut self, label: String, summary: &Summary, cases: &mut Cases) {
        let verdict = match summary.overall_status.as_str() {
            "" | "NO_STATUS" if self.verdicts.contains_key(&label) => return,
            "" | "NO_STATUS" | "INCOMPLETE" | "TOOL_HALTED_BEFORE_TESTING" => {
                return self.stopped_early = true;
            }
            word => bazel::verdict(&word.replace('_', " "))
                .unwrap_or_else(|| cases.unknown_status(word)),
        };
        let times = summary
            .first_start_time_millis
            .parse::<u64>()
            .ok()
            .zip(summary.last_stop_time_millis.parse().ok());
        // A cached result carries the times of the build that ran it.
        if let Some((start, stop)) = times.filter(|_| summary.total_num_cached == 0) {
            self.span = Some(
                self.span
                    .map_or((start, stop), |span| (span.0.min(start), span.1.max(stop))),
            );
        }
        let millis = summary
            .total_run_duration_millis
            .parse()
            .ok()
            .or_else(|| text::millis(&summary.total_run_duration));
        let verdict = Verdict {
            millis: millis.unwrap_or_default(),
            ..verdict
        };
        // A target built in two configurations has two summaries, and must pass in both.
        if !self
            .verdicts
            .get(&label)
            .is_some_and(|kept| kept.status.is_failure())
        {
            self.verdicts.insert(label, verdict);
        }
    }
}
