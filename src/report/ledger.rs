//! Gaps and their reasons, as the API and the offline commands give them.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use utoipa::ToSchema;

use super::comparison::IncompleteRuns;
use super::facet::Facet;
use super::{Page, Top};
use crate::parity::compare::parameter_sets::ParameterSets;
use crate::parity::display::{first_few, plural};
use crate::parity::history::flakiness::Record;
use crate::parity::history::gap_ages::Since;
use crate::parity::ledger::gap_sources::Reach;
use crate::parity::ledger::suspects::{self, Suspect};
use crate::parity::support::patterns::Pattern;
use crate::parity::{
    Breakdown, Cause, Explained, ExplainedGap, GapDetails, GapSources, Inclusion, Pair, Platform,
    ReasonGroup, RenamedCatalog, Rules, ScoringRules, Stamp, Status, TestName, Why,
};

/// What is known of a gap besides its result: its reason, its age, and where else it occurs.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GapContext {
    /// Whether a note, a rule or a skip list gives the reason.
    pub explained: bool,
    pub why: Why,
    /// An explanation that has expired.
    pub expired: Option<Why>,
    pub since: Option<Since>,
    /// The test's recent results, if it is flaky or failing.
    pub record: Option<Record>,
    /// The other platforms on which the test is a gap.
    pub also_on: Vec<Platform>,
    pub reach: Option<Reach>,
    pub parameter_sets: Option<ParameterSets>,
}

impl GapContext {
    pub fn new(gap: &ExplainedGap, sources: &GapSources, details: &GapDetails) -> Self {
        let (also_on, reach) = details
            .shared_with
            .get(&gap.test)
            .cloned()
            .unwrap_or_default();
        Self {
            since: sources.ages.since(gap.test),
            record: details.records.get(&gap.test).copied(),
            also_on,
            reach,
            parameter_sets: details.parameter_sets.get(&gap.test).copied(),
            ..Self::without_history(gap, &sources.explained)
        }
    }

    fn without_history(gap: &ExplainedGap, explained: &Explained) -> Self {
        Self {
            explained: explained.why(gap).source.explains(),
            why: explained.why(gap).clone(),
            expired: gap.expired.map(|index| explained.whys[index].clone()),
            since: None,
            record: None,
            also_on: Vec::new(),
            reach: None,
            parameter_sets: None,
        }
    }

    /// Says in a few words where else the gap occurs, if that is known.
    pub fn reach_as_text(&self, platform: &Platform) -> Option<String> {
        const MAX_PLATFORMS: usize = 3;
        if matches!(self.reach, Some(Reach::Backend)) {
            Some(format!("on all of {}", platform.backend()))
        } else if !self.also_on.is_empty() {
            Some(format!(
                "also on {}",
                first_few(&self.also_on, MAX_PLATFORMS)
            ))
        } else if self.reach.is_some() {
            Some("only here".into())
        } else {
            None
        }
    }
}

/// One gap, with its result on the target and its reason.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GapEntry {
    /// Null in a comparison of local files.
    pub platform: Option<Platform>,
    /// Present only on a platform that is split into series.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub series: Option<String>,
    #[serde(flatten)]
    pub test: TestName,
    pub status: Status,
    pub cause: Option<Cause>,
    pub message: String,
    #[serde(flatten)]
    pub context: GapContext,
    /// In a list with parameter sets folded, how many gaps this entry stands for, including itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folded: Option<u32>,
}

impl GapEntry {
    pub fn new(gap: &ExplainedGap, sources: &GapSources, details: &GapDetails) -> Self {
        let entry = Self::without_history(gap, &sources.explained, &sources.catalog);
        let series = sources.pairing.target.series.name();
        Self {
            platform: Some(sources.platform().clone()),
            series,
            context: GapContext::new(gap, sources, details),
            ..entry
        }
    }

    /// Returns the entry for a comparison of local files, which has no platform and no history.
    pub fn without_history(
        gap: &ExplainedGap,
        explained: &Explained,
        catalog: &RenamedCatalog,
    ) -> Self {
        let test = catalog.test(gap.test).into();
        let message = explained.messages.text(gap.message).to_owned();
        let context = GapContext::without_history(gap, explained);
        Self {
            platform: None,
            series: None,
            test,
            status: gap.status,
            cause: gap.cause,
            message,
            context,
            folded: None,
        }
    }

    /// Says how many other parameter sets this entry stands for in a folded list, if any.
    pub fn others_folded(&self) -> Option<String> {
        let sets = self.folded?;
        if sets <= 1 {
            return None;
        }
        Some(format!("and {}", plural(sets - 1, "more parameter set")))
    }

    /// Returns the status, followed by its cause and the test's recent results if those are known.
    pub fn status_as_text(&self) -> String {
        let mut text = self.status.to_string();
        if let Some(cause) = self.cause {
            text += &format!(", {cause}");
        }
        if let Some(record) = self.context.record {
            let flaky = if record.flaky { "flaky: " } else { "" };
            text += &format!(", {flaky}{}", record.summary());
        }
        text
    }
}

/// An `[[exclude]]` rule, and how many tests it took out of a comparison.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Exclusion {
    #[serde(flatten)]
    pub why: Why,
    pub selects: String,
    pub tests: u32,
}

/// Tests of one run that renames gave the same name.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Collision {
    #[serde(flatten)]
    pub test: TestName,
    pub written_as: Vec<TestName>,
}

/// Why a comparison has its gaps, and what the rules did to it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Analysis {
    /// The number of gaps whose reason a note, a rule or a skip list gives.
    pub explained_gaps: u32,
    /// The reason that costs the most parity comes first.
    pub reasons: Vec<ReasonGroup>,
    /// Words and tags that cover the unexplained gaps, the one with the most new gaps first.
    #[serde(default)]
    pub patterns: Vec<Pattern>,
    pub suspects: Vec<Suspect>,
    pub exclusions: Vec<Exclusion>,
    /// The first 100 collisions.
    pub collisions: Vec<Collision>,
    /// The number of all collisions, including those that are not listed.
    #[serde(default)]
    pub collision_count: usize,
}

impl Analysis {
    /// Analyses a pair. It leaves `patterns` empty, since callers share those with the ledger.
    pub fn new(
        pair: &Pair,
        breakdown: &Breakdown,
        explained: &Explained,
        rules: &Rules,
        scoring: &ScoringRules,
        platform: Option<&Platform>,
    ) -> Self {
        let passed_on_baseline = breakdown
            .areas
            .iter()
            .map(|area| area.matrix.passed_on_baseline())
            .sum();
        let reasons = explained.reasons(passed_on_baseline);
        let explained_groups = reasons.iter().filter(|group| group.explained);
        Self {
            explained_gaps: explained_groups.map(|group| group.gaps).sum(),
            reasons,
            patterns: Vec::new(),
            suspects: suspects::find(pair, breakdown, explained, platform),
            exclusions: exclusions(pair, rules, scoring),
            collisions: collisions(pair),
            collision_count: pair.collisions().len(),
        }
    }

    /// Stops the suspects from suggesting exclusions. An incomplete run may only lack tests so far.
    pub fn withhold_exclusions(&mut self) {
        for suspect in &mut self.suspects {
            suspect.withhold_exclusion();
        }
    }
}

/// Returns each rule that excludes some of the pair's tests, with the number of those tests.
fn exclusions(pair: &Pair, rules: &Rules, scoring: &ScoringRules) -> Vec<Exclusion> {
    if scoring.excludes().is_empty() {
        return Vec::new();
    }

    let mut tests_by_rule = vec![0; scoring.excludes().len()];
    for row in pair.rows() {
        if let Inclusion::Excluded(rule) = row.inclusion {
            tests_by_rule[usize::from(rule)] += 1;
        }
    }

    let mut exclusions = Vec::new();
    for (rule, tests) in scoring.excludes().iter().zip(tests_by_rule) {
        if tests > 0 {
            exclusions.push(Exclusion {
                why: Why::of_rule(rule, rules),
                selects: rule.selector.to_string(),
                tests,
            });
        }
    }
    exclusions
}

/// Returns the first collisions by name.
fn collisions(pair: &Pair) -> Vec<Collision> {
    const MAX_COLLISIONS: usize = 100;
    const MAX_SPELLINGS: usize = 10;
    let catalog = &pair.catalog;
    let first_tests = pair
        .collisions()
        .into_iter()
        .k_smallest_by_key(MAX_COLLISIONS, |&test| catalog.test(test));

    let mut collisions = Vec::new();
    for test in first_tests {
        let stored_ids = catalog.stored_ids(test).into_iter().take(MAX_SPELLINGS);
        collisions.push(Collision {
            test: catalog.test(test).into(),
            written_as: stored_ids
                .map(|id| catalog.stored.test(id).into())
                .collect(),
        });
    }
    collisions
}

/// The gaps of the chosen platforms, with their reasons. A gap counts once for each platform that
/// has it.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Ledger {
    /// The chosen platforms that have a complete comparison. The others' gaps are not known.
    pub platforms: Vec<Platform>,
    /// The chosen series whose newest runs are incomplete. Their gaps are those of an older run.
    pub held_back: Vec<IncompleteRuns>,
    pub explained_gaps: usize,
    pub unexplained_gaps: usize,
    pub gaps_with_ticket: usize,
    /// The reason with the most gaps comes first. `parity_cost` covers all the chosen platforms.
    #[schema(inline)]
    pub reasons: Top<LedgerReason>,
    /// The patterns of the three chosen platforms that have the most unexplained gaps. Empty if the
    /// gaps are filtered by anything but platform.
    pub patterns: Vec<PlatformPatterns>,
    pub categories: Vec<Facet>,
    pub owners: Vec<Facet>,
    pub suites: Vec<Facet>,
    #[schema(inline)]
    pub gaps: Page<GapEntry>,
    /// True while older runs are being scored. Until then, some gaps lack their `since`.
    pub pending: bool,
}

/// One reason, with the platforms on which it explains gaps.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct LedgerReason {
    #[serde(flatten)]
    pub group: ReasonGroup,
    pub platforms: Vec<Platform>,
    /// When its oldest gap began.
    #[serde(with = "time::serde::rfc3339::option")]
    pub oldest: Option<OffsetDateTime>,
}

/// The patterns in one platform's unexplained gaps.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct PlatformPatterns {
    pub platform: Platform,
    /// Null on a platform that is not split.
    pub series: Option<String>,
    pub patterns: Vec<Pattern>,
}

/// A skip list that was pushed to the project.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct ListInfo {
    pub name: String,
    pub entry_count: usize,
    /// Globs that limit the list to some platforms. Empty if it is not limited.
    pub platforms: Vec<String>,
    pub pushed: Stamp,
    pub warnings: Vec<String>,
    /// The list's names for platforms that match none of the project's platforms.
    pub unmapped: Vec<String>,
}
