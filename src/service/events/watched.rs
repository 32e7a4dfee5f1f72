//! The series whose runs cause events.

use std::sync::Arc;

use crate::parity::{Platform, Run, Series};
use crate::service::ProjectState;

/// A series that still runs on the default branch.
pub(super) struct WatchedSeries<'a> {
    /// Its key in the cursor. It has the platform's id, which outlasts a rename.
    pub key: String,
    pub platform: &'a Platform,
    pub series: Series,
}

impl WatchedSeries<'_> {
    pub fn newest_first<'a>(
        &self,
        project: &'a ProjectState,
    ) -> impl Iterator<Item = &'a Arc<Run>> + use<'a> {
        let timeline = &project.timeline;
        let runs = timeline.runs_in(self.platform, &self.series, &timeline.default_branch);
        runs.rev()
    }
}

pub(super) fn watched_series(project: &ProjectState) -> Vec<WatchedSeries<'_>> {
    let mut watched = Vec::new();
    for info in project.platforms.iter().filter(|info| !info.retired) {
        for series in project.timeline.series_of(&info.platform) {
            watched.push(WatchedSeries {
                key: format!("{} {}", info.id, series.name().unwrap_or_default()),
                platform: &info.platform,
                series,
            });
        }
    }
    watched
}
