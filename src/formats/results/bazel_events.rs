//! Bazel's `--build_event_json_file`.
//!
//! Only verdicts are read. The file also holds the caller's environment, which may have secrets.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use regex::regex;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::json::{self, JsonStream};
use super::{Cases, FAILED_TO_BUILD, FileError, Parent, Result, Verdict, bazel};
use crate::formats::source::Source;
use crate::formats::text;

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

/// What the events have shown so far. Targets are known by their labels.
#[derive(Default)]
struct Build {
    /// Targets such as libraries, which are built and reported too.
    non_test_targets: BTreeSet<String>,
    skipped: BTreeSet<String>,
    verdicts: BTreeMap<String, Verdict>,
    /// From the first test's start to the last one's end, in milliseconds.
    span: Option<Range<u64>>,
    /// The build has started, and has not finished.
    is_running: bool,
    stopped_early: bool,
}

pub fn recognises(head: &str, _path: &str) -> bool {
    let event_id = regex!(
        r#"(?x) "id"\s*:\s*\{\s*
        "(started|progress|pattern|target[CS]\w+|testResult|testSummary|buildFinished)""#
    );
    head.starts_with('{') && event_id.is_match(head)
}

pub fn read(source: Source<'_>, mut cases: Cases) -> Result<Cases> {
    let mut build = Build::default();
    let result = JsonStream::new(source).records(|text| {
        let (event, length) = json::parse(text)?;
        build.add_event(event, &mut cases)?;
        Ok(length)
    });
    result.map_err(without_quoted_value)?;
    build.add_to(&mut cases)?;
    Ok(cases)
}

/// Replaces a message of the parser that may quote a value, which could be a secret.
fn without_quoted_value(error: FileError) -> FileError {
    match error {
        FileError::Json {
            is_wrong_shape: true,
            line,
            ..
        } => FileError::Invalid(format!("has an event of an unknown shape at line {line}")),
        error => error,
    }
}

impl Build {
    fn add_event(&mut self, event: Event, cases: &mut Cases) -> Result {
        if event.finished.is_some() {
            self.is_running = false;
        } else if event.started.is_some() {
            self.is_running = true;
        }

        let Some(target) = event.id.target() else {
            return Ok(());
        };
        if !target.aspect.is_empty() {
            return Ok(());
        }
        let label = bazel::clean_label(&target.label);
        cases.charge_text(label.len())?;

        if let Some(summary) = &event.test_summary {
            self.add_summary(label, summary, cases);
        } else if let Some(configured) = &event.configured
            && configured.test_size.is_none()
        {
            let kind = &configured.target_kind;
            if !kind.is_empty() && !kind.ends_with("_test rule") {
                self.non_test_targets.insert(label);
            }
        } else if event.completed.is_some_and(|completed| !completed.success) {
            self.add_build_failure(label);
        } else if let Some(aborted) = &event.aborted {
            self.add_abort(label, &aborted.reason, &event.id);
        }
        Ok(())
    }

    fn add_build_failure(&mut self, label: String) {
        let verdict = Verdict::build_error(FAILED_TO_BUILD);
        self.verdicts.insert(label, verdict);
    }

    fn add_abort(&mut self, label: String, reason: &str, id: &Id) {
        match reason {
            "ANALYSIS_FAILURE" | "LOADING_FAILURE" => {
                // An aborted summary only repeats what another event reports.
                if id.test_summary.is_none() {
                    self.add_build_failure(label);
                }
            }
            "SKIPPED" => {
                if !self.non_test_targets.contains(&label) {
                    self.skipped.insert(label);
                }
            }
            // The caller asked for these.
            "NO_BUILD" | "NO_ANALYZE" => {}
            _ => self.stopped_early |= !self.verdicts.contains_key(&label),
        }
    }

    fn add_summary(&mut self, label: String, summary: &Summary, cases: &mut Cases) {
        let verdict = match summary.overall_status.as_str() {
            "" | "NO_STATUS" if self.verdicts.contains_key(&label) => return,
            "" | "NO_STATUS" | "INCOMPLETE" | "TOOL_HALTED_BEFORE_TESTING" => {
                self.stopped_early = true;
                return;
            }
            status => match bazel::verdict(&status.replace('_', " ")) {
                Some(verdict) => verdict,
                None => cases.unknown_status(status),
            },
        };

        if let Some(test_span) = summary.span() {
            let span = self.span.get_or_insert(test_span.clone());
            span.start = span.start.min(test_span.start);
            span.end = span.end.max(test_span.end);
        }

        // A target built in two configurations has two summaries, and must pass in both.
        let earlier = self.verdicts.get(&label);
        let has_failed = earlier.is_some_and(|earlier| earlier.status.is_failure());
        if !has_failed {
            let verdict = verdict.with_millis(summary.millis());
            self.verdicts.insert(label, verdict);
        }
    }

    fn add_to(self, cases: &mut Cases) -> Result {
        cases.skipped_targets = self
            .skipped
            .into_iter()
            .filter(|label| !self.verdicts.contains_key(label))
            .collect();
        for (label, verdict) in self.verdicts {
            if !self.non_test_targets.contains(&label) {
                let parent = cases.parent(Parent::fixed(&label, ""));
                bazel::add_target(cases, parent, verdict)?;
            }
        }

        cases.elapsed_millis = self.span.map(|span| span.end.saturating_sub(span.start));
        if self.is_running {
            cases.incomplete = Some("is truncated: the build never finished".into());
        } else if self.stopped_early {
            cases.incomplete = Some("shows that Bazel stopped before every test had run".into());
        }
        Ok(())
    }
}

impl Id {
    /// Returns the target that the event is about, if any.
    fn target(&self) -> Option<&Target> {
        self.test_summary
            .as_ref()
            .or(self.target_completed.as_ref())
            .or(self.target_configured.as_ref())
    }
}

impl Summary {
    /// Returns when the target ran. Returns None for a cached result, which carries the times of
    /// an earlier build.
    fn span(&self) -> Option<Range<u64>> {
        if self.total_num_cached > 0 {
            return None;
        }
        let start = self.first_start_time_millis.parse().ok()?;
        let end = self.last_stop_time_millis.parse().ok()?;
        Some(start..end)
    }

    fn millis(&self) -> u64 {
        match self.total_run_duration_millis.parse() {
            Ok(millis) => millis,
            Err(_) => text::millis(&self.total_run_duration).unwrap_or_default(),
        }
    }
}
