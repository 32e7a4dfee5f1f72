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

/// How many suites the overview lists.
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
    /// Each step of a series' last 14 days that broke tests which are still gaps without a reason;
    /// newest first.
    pub regressions: Vec<Regressions>,
    /// True while older runs are being scored. Until then, some regressions are left out.
    pub pending: bool,
}

/// The latest complete comparison of a platform's series with the lowest parity.
struct Latest {
    platform: Platform,
    scored: Arc<Scored>,
}

/// Returns the names of the configs, and those of the suites, in the latest comparisons.
pub async fn configs_and_suites(history: &History) -> Result<(Vec<String>, Vec<String>)> {
    let mut configs = BTreeSet::new();
    let mut suites = BTreeSet::new();
    for pairing in history.latest().await? {
        let scored = history.comparisons.scored(&pairing).await?;
        configs.extend(scored.scores.configs.keys().cloned());
        suites.extend(scored.breakdown.areas.iter().map(|area| area.area.clone()));
    }
    suites.remove("");
    Ok((Vec::from_iter(configs), Vec::from_iter(suites)))
}

/// Returns each platform's card, the suites with the most gaps, and the open regressions.
pub async fn overview(gaps: &Gaps) -> Result<Overview> {
    let history = &gaps.history;
    let cards = cards(history).await?;

    let mut latest = Vec::new();
    for card in &cards {
        if let Some(pairing) = history.latest_of(&card.platform).await?.first() {
            latest.push(Latest {
                platform: card.platform.clone(),
                scored: history.comparisons.scored(pairing).await?,
            });
        }
    }
    let suites = suites_by_gaps(&latest);
    let suites = Top::of(&suites, HEAT_ROWS, |suite| heat_row(suite, &latest));

    let regressions = regressions::open(gaps).await?;
    Ok(Overview {
        suites,
        platforms: cards,
        regressions,
        pending: history.is_pending(),
    })
}

/// Returns the suites that have gaps, by their number of gaps on their worst platform.
fn suites_by_gaps(latest: &[Latest]) -> Vec<&str> {
    let mut most_gaps = HashMap::<&str, u32>::default();
    for Latest { scored, .. } in latest {
        // A suite has an area for each config.
        let mut gaps_by_suite = HashMap::<&str, u32>::default();
        for area in &scored.breakdown.areas {
            let gaps = area.matrix.gaps();
            if gaps > 0 {
                *gaps_by_suite.entry(&area.area).or_default() += gaps;
            }
        }
        for (suite, gaps) in gaps_by_suite {
            let most = most_gaps.entry(suite).or_default();
            *most = gaps.max(*most);
        }
    }

    most_gaps
        .into_iter()
        .sorted_by_key(|&(suite, gaps)| (Reverse(gaps), suite))
        .map(|(suite, _)| suite)
        .collect()
}

/// Returns one suite's figures on each platform.
fn heat_row(suite: &str, latest: &[Latest]) -> HeatRow {
    let mut platforms = BTreeMap::new();
    for Latest { platform, scored } in latest {
        let areas = scored.breakdown.areas.iter();
        let matrix: Matrix = areas
            .filter(|area| area.area == suite)
            .map(|area| &area.matrix)
            .sum();
        if matrix.passed_on_baseline() > 0 {
            platforms.insert(platform.clone(), Figures::from(&matrix));
        }
    }
    HeatRow {
        suite: suite.to_owned(),
        platforms,
    }
}
