//! Finds a run by its id, or by a release, a commit, a date or a label.

use std::sync::Arc;

use itertools::Itertools;
use serde::Deserialize;
use time::{OffsetDateTime, Time};
use utoipa::ToSchema;

use crate::formats::fields;
use crate::parity::history::series::title;
use crate::parity::{Platform, Run, RunId};
use crate::service::{Error, ProjectState, Result};

/// A number this long that is no run's id may be the start of a commit.
const SHORTEST_COMMIT: usize = 7;

/// A run's id, a release, a commit, a date or a label such as `rocm=6.4`. `PLATFORM@` may come
/// first.
#[derive(Clone, Debug, Deserialize, ToSchema)]
pub struct RunName(String);

impl<T: std::fmt::Display> From<&T> for RunName {
    fn from(name: &T) -> Self {
        Self(name.to_string())
    }
}

/// Parses a time. A date alone stands for the end of that day.
pub fn end_of(field: &'static str, text: &str) -> Result<OffsetDateTime> {
    let time = fields::time(field, text)?;
    let is_date = text.trim().len() == "2026-01-31".len() && text.contains('-');
    if is_date {
        Ok(time.replace_time(Time::MAX))
    } else {
        Ok(time)
    }
}

impl RunName {
    /// Returns the id that this name is meant as, whether or not there is such a run.
    pub fn id(&self, project: &ProjectState) -> Option<RunId> {
        let text = self.0.trim();
        let id = text.parse().ok()?;
        if project.timeline.run(id).is_some() {
            return Some(id);
        }

        let mut runs = project.timeline.all_runs();
        let is_commit = text.len() >= SHORTEST_COMMIT && runs.any(|run| run.is_at(text));
        let is_release = project.release_summary(text).is_ok();
        if is_commit || is_release {
            return None;
        }
        Some(id)
    }

    /// Returns the run with this name. An id needs no platform.
    pub fn find<'a>(
        &self,
        project: &'a ProjectState,
        platform: Option<&Platform>,
        series: Option<&str>,
    ) -> Result<&'a Arc<Run>> {
        if let Some(id) = self.id(project) {
            return project.run(id);
        }

        let text = self.0.trim();
        let (platform, name) = match (split_platform(project, text), platform) {
            (Some((prefix, name)), _) => (prefix, name),
            (None, Some(platform)) => (project.platform(platform)?, text),
            (None, None) => (only_target(project, text)?, text),
        };
        let search = Search {
            project,
            runs: project.timeline.runs_of(&platform),
            series,
        };
        search.by_name(name).ok_or_else(|| {
            Error::NotFound(format!(
                "{} has no run `{name}`; give a run's id, a release, a commit, a date or a label \
                 such as rocm=6.4",
                title(&platform, series)
            ))
        })
    }
}

/// Splits `PLATFORM@NAME`. Returns None unless the text begins with a platform of the project.
fn split_platform<'a>(project: &ProjectState, text: &'a str) -> Option<(Platform, &'a str)> {
    let (prefix, name) = text.split_once('@')?;
    let prefix: Platform = prefix.parse().ok()?;
    let platform = project.platform(&prefix).ok()?;
    Some((platform, name))
}

/// Returns the platform on which to find a run's name if none is given.
fn only_target(project: &ProjectState, name: &str) -> Result<Platform> {
    project.targets().into_iter().exactly_one().map_err(|_| {
        let message =
            format!("several platforms could have a run `{name}`; name one with `platform`");
        Error::Invalid(message).avoided_by("platform")
    })
}

/// A search among one platform's runs.
struct Search<'a, 's> {
    project: &'a ProjectState,
    /// Oldest first.
    runs: &'a [Arc<Run>],
    series: Option<&'s str>,
}

impl<'a> Search<'a, '_> {
    /// Returns the run with this name. A name without a prefix or an `=` is tried as a release, as
    /// a commit, and as a date.
    fn by_name(&self, name: &str) -> Option<&'a Arc<Run>> {
        if let Some(release) = name.strip_prefix("release:") {
            return self.by_release(release);
        }
        if let Some(commit) = name.strip_prefix("commit:") {
            return self.by_commit(commit);
        }
        if let Some((key, value)) = name.split_once('=') {
            return self.best(|run| run.label(key) == Some(value));
        }
        self.by_release(name)
            .or_else(|| self.by_commit(name))
            .or_else(|| self.by_date(name))
    }

    /// Returns a run that the release froze, or else a run of its commit.
    fn by_release(&self, name: &str) -> Option<&'a Arc<Run>> {
        let head = &self.project.release_summary(name).ok()?.head;
        self.best(|run| head.runs.contains(&run.id))
            .or_else(|| self.by_commit(&head.commit))
    }

    fn by_commit(&self, commit: &str) -> Option<&'a Arc<Run>> {
        self.best(|run| run.is_at(commit))
    }

    /// Returns the last run up to a date or a time.
    fn by_date(&self, text: &str) -> Option<&'a Arc<Run>> {
        // A bare number would be read as a Unix time.
        if !text.contains('-') {
            return None;
        }
        let end = end_of("date", text).ok()?;
        self.best(|run| run.time <= end)
    }

    /// Returns the newest run that matches, preferring the default branch, and then whole runs.
    fn best(&self, matches: impl Fn(&Run) -> bool) -> Option<&'a Arc<Run>> {
        let default_branch = &self.project.timeline.default_branch;
        self.runs
            .iter()
            .filter(|run| self.series.is_none_or(|name| run.series.is_named(name)))
            .filter(|run| matches(run))
            .max_by_key(|run| (run.is_on(default_branch), !run.tags.partial))
    }
}
