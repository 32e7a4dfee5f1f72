//! Gaps and their reasons, as the API and the offline commands give them.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use utoipa::ToSchema;

use super::comparison::HeldBack;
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

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GapContext {
    /// Whether a note, a rule or a skip list gives the reason.
    pub explained: bool,
    pub why: Why,
    /// An explanation that ran out.
    pub expired: Option<Why>,
    pub since: Option<Since>,
    /// How it has fared lately, if it is flaky or failing.
    pub record: Option<Record>,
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

    pub fn reach_as_text(&self, platform: &Platform) -> Option<String> {
        match self.reach {
            Some(Reach::Backend) => Some(format!("on all of {}", platform.backend())),
            _ if !self.also_on.is_empty() => {
                Some(format!("also on {}", first_few(&self.also_on, 3)))
            }
            reach => reach.map(|_| "only here".into()),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GapEntry {
    /// Absent offline.
    pub platform: Option<Platform>,
    /// Only on a platform that is split.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub series: Option<String>,
    #[serde(flatten)]
    pub test: TestName,
    pub status: Status,
    pub cause: Option<Cause>,
    pub message: String,
    #[serde(flatten)]
    pub context: GapContext,
    /// In a folded list: the gaps that it stands for, itself among them.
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

    /// The other parameter sets that it stands for in a folded list, in words.
    pub fn others_folded(&self) -> Option<String> {
        self.folded
            .filter(|sets| *sets > 1)
            .map(|sets| format!("and {}", plural(sets - 1, "more parameter set")))
    }

    /// The status, with its cause and record where known.
    pub fn status_as_text(&self) -> String {
        let describe = |record: Record| {
            format!(
                "{}{}",
                if record.flaky { "flaky: " } else { "" },
                record.summary()
            )
        };
        let cause = self.cause.map(|cause| cause.to_string());
        [
            Some(self.status.to_string()),
            cause,
            self.context.record.map(describe),
        ]
        .into_iter()
        .flatten()
        .join(", ")
    }
}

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

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Analysis {
    /// Gaps whose reason a note, a rule or a skip list gives.
    pub explained_gaps: u32,
    /// The most parity to win back first.
    pub reasons: Vec<ReasonGroup>,
    /// Words and tags that cover the unexplained gaps, the one with the most new gaps first.
    #[serde(default)]
    pub patterns: Vec<Pattern>,
    pub suspects: Vec<Suspect>,
    pub exclusions: Vec<Exclusion>,
    /// The first hundred.
    pub collisions: Vec<Collision>,
    /// With those that are left out.
    #[serde(default)]
    pub collision_count: usize,
}

impl Analysis {
    /// Without its patterns, which are found apart since the ledger shows them too.
    pub fn new(
        pair: &Pair,
        breakdown: &Breakdown,
        explained: &Explained,
        rules: &Rules,
        scoring: &ScoringRules,
        platform: Option<&Platform>,
    ) -> Self {
        let reasons = explained.reasons(
            breakdown
                .areas
                .iter()
                .map(|area| area.matrix.passed_on_baseline())
                .sum(),
        );
        Self {
            explained_gaps: reasons
                .iter()
                .filter(|group| group.explained)
                .map(|group| group.gaps)
                .sum(),
            reasons,
            patterns: Vec::new(),
            suspects: suspects::find(pair, breakdown, explained, platform),
            exclusions: exclusions(pair, rules, scoring),
            collisions: collisions(pair),
            collision_count: pair.collisions().len(),
        }
    }

    /// For an incomplete run.
    pub fn withhold_exclusions(&mut self) {
        self.suspects
            .iter_mut()
            .for_each(Suspect::withhold_exclusion);
    }
}

fn exclusions(pair: &Pair, rules: &Rules, scoring: &ScoringRules) -> Vec<Exclusion> {
    let mut counts = vec![0; scoring.excludes().len()];
    for row in pair.rows().take_while(|_| !scoring.excludes().is_empty()) {
        if let Inclusion::Excluded(rule) = row.inclusion {
            counts[usize::from(rule)] += 1;
        }
    }
    let used = scoring
        .excludes()
        .iter()
        .zip(counts)
        .filter(|(_, tests)| *tests > 0);
    used.map(|(rule, tests)| Exclusion {
        why: Why::of_rule(rule, rules),
        selects: rule.selector.to_string(),
        tests,
    })
    .collect()
}

fn collisions(pair: &Pair) -> Vec<Collision> {
    let collision = |test| {
        let written_as = pair
            .catalog
            .stored_ids(test)
            .into_iter()
            .take(10)
            .map(|id| pair.catalog.stored.test(id).into());
        Collision {
            test: pair.catalog.test(test).into(),
            written_as: written_as.collect(),
        }
    };
    pair.collisions()
        .into_iter()
        .k_smallest_by_key(100, |&test| pair.catalog.test(test))
        .map(collision)
        .collect()
}

/// A gap counts once for each platform that has it.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Ledger {
    /// The chosen platforms that have a complete comparison. Of the others nothing is known.
    pub platforms: Vec<Platform>,
    /// The chosen series whose newest runs do not count, so that their gaps are those of an older run.
    pub held_back: Vec<HeldBack>,
    pub explained_gaps: usize,
    pub unexplained_gaps: usize,
    pub gaps_with_ticket: usize,
    /// The largest first; `parity_cost` is of the chosen platforms together.
    #[schema(inline)]
    pub reasons: Top<LedgerReason>,
    /// Of the three chosen platforms with the most unexplained gaps. Empty if gaps are filtered in another way.
    pub patterns: Vec<PlatformPatterns>,
    pub categories: Vec<Facet>,
    pub owners: Vec<Facet>,
    pub suites: Vec<Facet>,
    #[schema(inline)]
    pub gaps: Page<GapEntry>,
    /// True while older runs are being scored. Until then, some gaps lack their `since`.
    pub pending: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct LedgerReason {
    #[serde(flatten)]
    pub group: ReasonGroup,
    pub platforms: Vec<Platform>,
    /// When its oldest gap began.
    #[serde(with = "time::serde::rfc3339::option")]
    pub oldest: Option<OffsetDateTime>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct PlatformPatterns {
    pub platform: Platform,
    /// Null on a platform that is not split.
    pub series: Option<String>,
    pub patterns: Vec<Pattern>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ListInfo {
    pub name: String,
    pub entry_count: usize,
    /// Globs that narrow the list; none for no narrowing.
    pub platforms: Vec<String>,
    pub pushed: Stamp,
    pub warnings: Vec<String>,
    /// The list's words for platforms that reach none of the project's.
    pub unmapped: Vec<String>,
}
