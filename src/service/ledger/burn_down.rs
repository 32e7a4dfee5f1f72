//! Counts gaps by category over time.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;
use time::OffsetDateTime;
use utoipa::ToSchema;

use crate::parity::history::trend_line::TrendLine;
use crate::parity::{Pairing, Platform};
use crate::service::cache::CategoriesOf;
use crate::service::history::wait::both_runs;
use crate::service::{Gaps, Result, Wait};

/// Each point means explaining a whole comparison's gaps, so the chart has few. It shows each of
/// the newest times, and some evenly spread ones before them.
const NEWEST_POINTS: usize = 6;
const MAX_OLDER_POINTS: usize = 18;

type GapsByCategory = BTreeMap<String, u32>;

#[derive(Clone, Serialize, ToSchema)]
pub struct BurnDownPoint {
    #[serde(with = "time::serde::rfc3339")]
    pub time: OffsetDateTime,
    /// Gaps by category, under today's rules, lists and notes.
    pub categories: BTreeMap<String, u32>,
}

/// Returns the chart's points, oldest first, or none if any is pending.
///
/// A point sums the gaps of each platform's latest complete run at that time.
pub async fn points(
    gaps: &Gaps,
    platform: Option<&Platform>,
    series: Option<&str>,
) -> Result<Vec<BurnDownPoint>> {
    let lines = chosen_lines(gaps, platform, series).await?;
    if lines.iter().any(|line| line.pending > 0) {
        return Ok(Vec::new());
    }
    // The background work prepares only the chart of all platforms, so any other is made now.
    let gaps = if platform.is_some() || series.is_some() {
        gaps.waiting(Wait::Forever)
    } else {
        gaps.clone()
    };

    let mut points = Vec::new();
    for time in times_to_show(&lines) {
        let mut categories = GapsByCategory::new();
        for line in &lines {
            let Some(pairing) = latest_at(line, time) else {
                continue;
            };
            let Some(counts) = gaps_by_category(&gaps, pairing).await? else {
                return Ok(Vec::new());
            };
            for (category, count) in counts.iter() {
                *categories.entry(category.clone()).or_default() += count;
            }
        }
        points.push(BurnDownPoint { time, categories });
    }
    Ok(points)
}

/// Returns one line for each chosen platform: that of the named series, else its lowest.
async fn chosen_lines(
    gaps: &Gaps,
    platform: Option<&Platform>,
    series: Option<&str>,
) -> Result<Vec<Arc<TrendLine>>> {
    let project = &gaps.project;
    let platforms = match platform {
        Some(name) => vec![project.platform(name)?],
        None => project.targets(),
    };

    let mut lines = Vec::new();
    for platform in &platforms {
        if series.is_some_and(|name| project.series(platform, name).is_err()) {
            continue;
        }
        let branch = &project.settings.default_branch;
        let lowest_first = gaps.history.lines(platform, series, branch).await?;
        lines.extend(lowest_first.into_iter().next());
    }
    Ok(lines)
}

fn times_to_show(lines: &[Arc<TrendLine>]) -> Vec<OffsetDateTime> {
    let times = lines
        .iter()
        .map(|line| line.complete().map(|point| point.pairing.target.time))
        .kmerge()
        .dedup()
        .collect_vec();

    let (older, newest) = times.split_at(times.len().saturating_sub(NEWEST_POINTS));
    let stride = older.len().div_ceil(MAX_OLDER_POINTS).max(1);
    older
        .iter()
        .step_by(stride)
        .chain(newest)
        .copied()
        .collect()
}

/// Returns the line's last complete comparison at or before this time.
fn latest_at(line: &TrendLine, time: OffsetDateTime) -> Option<&Pairing> {
    let points = &line.points;
    let end = points.partition_point(|point| point.pairing.target.time <= time);
    let latest = points[..end].iter().rfind(|point| point.complete)?;
    Some(&latest.pairing)
}

/// Returns None if the counts are pending.
async fn gaps_by_category(gaps: &Gaps, pairing: &Pairing) -> Result<Option<Arc<GapsByCategory>>> {
    let count = async {
        let explained = gaps.explain(pairing).await?;
        let categories = explained
            .gaps
            .iter()
            .map(|gap| explained.why(gap).category());
        let mut counts = GapsByCategory::new();
        for (category, count) in categories.counts() {
            counts.insert(category.to_owned(), count as u32);
        }
        Ok(counts)
    };
    let key = CategoriesOf {
        reasons: gaps.project.reasons_key(pairing),
    };
    gaps.history
        .when_ready(key, both_runs(pairing), count)
        .await
}
