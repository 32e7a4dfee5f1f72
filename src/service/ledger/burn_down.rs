//! Gaps by category over time.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;
use time::OffsetDateTime;
use utoipa::ToSchema;

use crate::parity::{Pairing, Platform};
use crate::service::cache::CategoriesOf;
use crate::service::history::wait::both_runs;
use crate::service::{Gaps, Result, Wait};

const MOST_POINTS: usize = 24;

#[derive(Clone, Serialize, ToSchema)]
pub struct BurnDownPoint {
    #[serde(with = "time::serde::rfc3339")]
    pub time: OffsetDateTime,
    /// Gaps by category, under today's rules, lists and notes.
    pub categories: BTreeMap<String, u32>,
}

/// Oldest first, and empty while it is pending. At each time, the sum over the platforms' latest complete runs, each of its lowest series.
pub async fn points(
    gaps: &Gaps,
    platform: Option<&Platform>,
    series: Option<&str>,
) -> Result<Vec<BurnDownPoint>> {
    let chosen = platform
        .map(|name| gaps.project.platform(name))
        .transpose()?;
    let mut lines = Vec::new();
    for platform in chosen.map_or_else(|| gaps.project.targets(), |chosen| vec![chosen]) {
        if series.is_none_or(|name| gaps.project.series(&platform, name).is_ok()) {
            let all = gaps
                .history
                .lines(&platform, series, &gaps.project.settings.default_branch)
                .await?;
            lines.extend(all.into_iter().next());
        }
    }
    if lines.iter().any(|line| line.pending > 0) {
        return Ok(Vec::new());
    }
    // Background work prepares only the chart of all platforms.
    let gaps = &if platform.is_some() || series.is_some() {
        gaps.waiting(Wait::Forever)
    } else {
        gaps.clone()
    };
    let times = lines
        .iter()
        .map(|line| line.complete().map(|point| point.pairing.target.time))
        .kmerge()
        .dedup()
        .collect_vec();
    let mut points = Vec::new();
    for time in thinned(&times, MOST_POINTS) {
        let mut categories = BTreeMap::new();
        for line in &lines {
            let earlier = &line.points[..line
                .points
                .partition_point(|point| point.pairing.target.time <= time)];
            let Some(point) = earlier.iter().rfind(|point| point.complete) else {
                continue;
            };
            let Some(counts) = by_category(gaps, &point.pairing).await? else {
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

async fn by_category(gaps: &Gaps, pairing: &Pairing) -> Result<Option<Arc<BTreeMap<String, u32>>>> {
    let make = async {
        let explained = gaps.explain(pairing).await?;
        let counts = explained
            .gaps
            .iter()
            .counts_by(|gap| explained.why(gap).category());
        Ok(counts
            .into_iter()
            .map(|(category, gaps)| (category.to_owned(), gaps as u32))
            .collect())
    };
    let key = CategoriesOf {
        reasons: gaps.project.reasons_key(pairing),
    };
    gaps.history.when_ready(key, both_runs(pairing), make).await
}

/// At most about `most` of the points: the newest few, and evenly spread ones before them. Each is dear to count.
fn thinned<T: Copy>(points: &[T], most: usize) -> Vec<T> {
    let recent = points.len().saturating_sub(most / 4);
    let stride = recent.div_ceil(most - most / 4).max(1);
    points[..recent]
        .iter()
        .step_by(stride)
        .chain(&points[recent..])
        .copied()
        .collect()
}
