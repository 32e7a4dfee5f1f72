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

/// A run's id, a release, a commit, a date or a label such as `rocm=6.4`. `PLATFORM@` may come first.
#[derive(Clone, Debug, Deserialize, ToSchema)]
pub struct RunName(String);

impl<T: std::fmt::Display> From<&T> for RunName {
    fn from(name: &T) -> Self {
        Self(name.to_string())
    }
}

/// The end of the day, if the text is only a date.
pub fn end_of(field: &'static str, text: &str) -> Result<OffsetDateTime> {
    let is_date = text.trim().len() == 10 && text.contains('-');
    Ok(fields::time(field, text).map(|time| {
        if is_date {
            time.replace_time(Time::MAX)
        } else {
            time
        }
    })?)
}

impl RunName {
    /// Some if it is meant as an id, whether or not there is such a run.
    pub fn id(&self, project: &ProjectState) -> Option<RunId> {
        let text = self.0.trim();
        let may_be_other = text.len() >= SHORTEST_COMMIT
            && project.timeline.all_runs().any(|run| run.is_at(text))
            || project.release_summary(text).is_ok();
        text.parse()
            .ok()
            .filter(|&id| project.timeline.run(id).is_some() || !may_be_other)
    }

    /// Of several runs, the newest on the default branch, else the newest. An id needs no platform.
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
        let own = text.split_once('@').and_then(|(platform, name)| {
            Some((project.platform(&platform.parse().ok()?).ok()?, name))
        });
        let (platform, name) = match (own, platform) {
            (Some(own), _) => own,
            (None, Some(platform)) => (project.platform(platform)?, text),
            (None, None) => {
                let unclear = |_| {
                    Error::Invalid(format!(
                        "several platforms could have a run `{text}`; name one with `platform`"
                    ))
                    .avoided_by("platform")
                };
                (
                    project
                        .targets()
                        .into_iter()
                        .exactly_one()
                        .map_err(unclear)?,
                    text,
                )
            }
        };
        let timeline = &project.timeline;
        let runs = timeline
            .runs_of(&platform)
            .iter()
            .filter(|run| series.is_none_or(|name| run.series.is_named(name)));
        let best = |is_named: &dyn Fn(&Run) -> bool| {
            runs.clone()
                .filter(|run| is_named(run))
                .max_by_key(|run| (run.is_on(&timeline.default_branch), !run.tags.partial))
        };
        let of_release = |name| {
            let head = &project.release_summary(name).ok()?.head;
            best(&|run| head.runs.contains(&run.id))
                .or_else(|| best(&|run| run.is_at(&head.commit)))
        };
        let by_date = || {
            end_of("date", name)
                .ok()
                .filter(|_| name.contains('-'))
                .and_then(|end| best(&|run| run.time <= end))
        };
        let found = match (name.split_once(':'), name.split_once('=')) {
            (Some(("release", name)), _) => of_release(name),
            (Some(("commit", name)), _) => best(&|run| run.is_at(name)),
            (_, Some((key, value))) => best(&|run| run.label(key) == Some(value)),
            _ => of_release(name)
                .or_else(|| best(&|run| run.is_at(name)))
                .or_else(by_date),
        };
        found.ok_or_else(|| {
            let kinds = "give a run's id, a release, a commit, a date or a label such as rocm=6.4";
            Error::NotFound(format!(
                "{} has no run `{name}`; {kinds}",
                title(&platform, series)
            ))
        })
    }
}
