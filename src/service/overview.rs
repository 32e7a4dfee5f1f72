//! How every platform is doing today.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

use super::history::cards::{Card, cards};
use super::ledger::regressions;
use super::{Gaps, History, Result};
use crate::parity::{Matrix, Platform, Scored};
use crate::report::Top;
use crate::report::comparison::Figures;
use crate::report::movement::Regressions;

const HEAT_ROWS: usize = 15;

#[derive(Serialize, ToSchema)]
pub struct HeatRow {
    pub suite: String,
    /// Without the platforms that have no data for the suite.
    pub platforms: BTreeMap<Platform, Figures>,
}

#[derive(Serialize, ToSchema)]
pub struct Overview {
    pub platforms: Vec<Card>,
    /// The suites with the most gaps on any platform.
    #[schema(inline)]
    pub suites: Top<HeatRow>,
    /// Each step of a series' last 14 days that broke tests which are still gaps without a reason; newest first.
    pub regressions: Vec<Regressions>,
    /// True while older runs are being scored. Until then, some regressions are left out.
    pub pending: bool,
}

/// The configs and suites of the latest comparisons.
pub async fn configs_and_suites(history: &History) -> Result<(Vec<String>, Vec<String>)> {
    let mut configs = BTreeSet::new();
    let mut suites = BTreeSet::new();
    for pairing in history.latest().await? {
        let scored = history.comparisons.scored(&pairing).await?;
        configs.extend(scored.scores.configs.keys().cloned());
        suites.extend(scored.breakdown.areas.iter().map(|area| area.area.clone()));
    }
    Ok((
        configs.into_iter().collect(),
        suites
            .into_iter()
            .filter(|suite| !suite.is_empty())
            .collect(),
    ))
}

pub async fn overview(gaps: &Gaps) -> Result<Overview> {
    let history = &gaps.history;
    let cards = cards(history).await?;
    let mut latest = Vec::new();
    for card in &cards {
        if let Some(pairing) = history.latest_of(&card.platform).await?.first() {
            latest.push((&card.platform, history.comparisons.scored(pairing).await?));
        }
    }
    let mut worst = HashMap::<&str, u32>::default();
    for (_, scored) in &latest {
        let with_gaps = scored
            .breakdown
            .areas
            .iter()
            .filter(|area| area.matrix.gaps() > 0);
        for (suite, gaps) in with_gaps
            .map(|area| (area.area.as_str(), area.matrix.gaps()))
            .into_grouping_map()
            .sum()
        {
            let most = worst.entry(suite).or_default();
            *most = gaps.max(*most);
        }
    }
    let rows = worst
        .into_iter()
        .sorted_by_key(|&(suite, gaps)| (Reverse(gaps), suite))
        .collect_vec();
    let row = |&(suite, _): &(&str, u32)| {
        let cell = |(platform, scored): &(&Platform, Arc<Scored>)| {
            let matrix: Matrix = scored
                .breakdown
                .areas
                .iter()
                .filter(|area| area.area == suite)
                .map(|area| &area.matrix)
                .sum();
            (matrix.passed_on_baseline() > 0).then(|| ((*platform).clone(), (&matrix).into()))
        };
        HeatRow {
            suite: suite.to_owned(),
            platforms: latest.iter().filter_map(cell).collect(),
        }
    };
    let suites = Top::of(&rows, HEAT_ROWS, row);
    let regressions = regressions::open(gaps).await?;
    Ok(Overview {
        suites,
        platforms: cards,
        regressions,
        pending: history.is_pending(),
    })
}
