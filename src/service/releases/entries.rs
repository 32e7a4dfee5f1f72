//! Finds a platform or series in a release, even if it has been renamed or split since.

use crate::parity::Platform;
use crate::parity::display::first_few;
use crate::report::RunRef;
use crate::report::releases::{Entry, Release};
use crate::service::{Error, ProjectState, Result};

const MAX_SERIES_IN_MESSAGE: usize = 10;

/// Returns the name that the platform had when the release was made.
pub(super) fn name_in_release<'a>(
    project: &ProjectState,
    release: &'a Release,
    platform: &Platform,
) -> Result<&'a Platform> {
    let current_name = project.platform(platform).ok();
    for name in release.comparisons.keys() {
        let is_former_name = current_name.is_some() && project.platform(name).ok() == current_name;
        if name == platform || is_former_name {
            return Ok(name);
        }
    }
    Err(Error::NotFound(format!(
        "release {} has no platform {platform}",
        release.name
    )))
}

/// Returns the release's entry of a series. Without a series, it is the platform's lowest.
pub fn entry<'a>(
    project: &ProjectState,
    release: &'a Release,
    platform: &Platform,
    series: Option<&str>,
) -> Result<Entry<'a>> {
    let platform = name_in_release(project, release, platform)?;
    let Some(series) = series else {
        let lowest = release.lowest(platform);
        return lowest.ok_or_else(|| Error::internal("a release lacks a platform's reasons"));
    };

    let entries = release.entries_of(platform);
    if let Some(entry) = entries
        .iter()
        .find(|entry| entry.name.series == Some(series))
    {
        return Ok(*entry);
    }
    let names = entries.iter().map(|entry| entry.name);
    Err(Error::NotFound(format!(
        "release {} has no series {series} of {platform}; it has {}",
        release.name,
        first_few(names, MAX_SERIES_IN_MESSAGE)
    )))
}

/// Returns the release's entry of the same platform and series as `wanted`, from another release.
pub(super) fn counterpart<'a>(
    project: &ProjectState,
    release: &'a Release,
    wanted: &Entry<'_>,
) -> Option<Entry<'a>> {
    let platform = name_in_release(project, release, wanted.name.platform).ok()?;
    let entries = release.entries_of(platform);
    entries
        .into_iter()
        .find(|entry| is_same_series(entry, wanted))
}

/// Two releases may have split a platform by different labels, or one of them not at all. Then two
/// entries are of one series if each one's run has the labels of the other's series.
fn is_same_series(left: &Entry<'_>, right: &Entry<'_>) -> bool {
    if left.name.series == right.name.series {
        return true;
    }
    fits_series(left, right.name.series) && fits_series(right, left.name.series)
}

/// Whether the entry's target run has all the labels of a series, such as `python=3.12,rocm=7`.
fn fits_series(entry: &Entry<'_>, series: Option<&str>) -> bool {
    let Some(run) = &entry.comparison.target.stored else {
        return false;
    };
    let Some(series) = series else {
        return true;
    };
    series.split(',').all(|label| has_label(run, label))
}

fn has_label(run: &RunRef, label: &str) -> bool {
    let Some((key, value)) = label.split_once('=') else {
        return false;
    };
    match run.labels.get(key) {
        Some(actual) => actual == value,
        // An absent label counts as empty, and a named build as the label `build`.
        None => value.is_empty() || (key == "build" && run.build == value),
    }
}
