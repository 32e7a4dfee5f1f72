//! Applies a filter to the latest comparisons, and gives one line for each gap that it chooses.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashSet;
use time::OffsetDateTime;

use super::filter::{LedgerFilter, LedgerSort};
use crate::parity::compare::parameter_sets::Family;
use crate::parity::query::{ExpectedReads, Filter, RowEvidence};
use crate::parity::{
    ExplainedGap, GapDetails, GapSources, Platform, RenamedId, Run, Status, Test, Why,
};
use crate::report::comparison::IncompleteRuns;
use crate::report::ledger::GapEntry;
use crate::service::history::cards::all_held_back;
use crate::service::{Gaps, Result};

/// One gap of one platform.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    /// The position of `sources` in [`Selection::latest`].
    pub comparison: usize,
    pub sources: &'a GapSources,
    pub gap: &'a ExplainedGap,
    pub why: &'a Why,
    pub began: Option<OffsetDateTime>,
}

/// Equal for lines that differ only in their test's parameters.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct FoldKey<'a> {
    platform: &'a Platform,
    family: Family<'a>,
    status: Status,
    group: &'a str,
}

impl<'a> Line<'a> {
    pub fn platform(&self) -> &'a Platform {
        self.sources.platform()
    }

    pub fn test(&self) -> Test<'a> {
        self.sources.catalog.test(self.gap.test)
    }

    pub fn fold_key(&self) -> FoldKey<'a> {
        FoldKey {
            platform: self.platform(),
            family: Family::of(self.test()),
            status: self.gap.status,
            group: &self.why.group,
        }
    }

    /// Returns the gap as the API lists it, without the details that are expensive to read.
    pub fn entry(&self) -> GapEntry {
        GapEntry::new(self.gap, self.sources, &GapDetails::default())
    }
}

/// A filter that has been checked, with all the data that it needs to choose its gaps.
pub(super) struct Selection {
    pub filter: LedgerFilter,
    /// The latest complete comparison of each chosen series. A platform's lowest comes first.
    pub latest: Vec<GapSources>,
    /// The chosen series whose newest runs are incomplete.
    pub held_back: Vec<IncompleteRuns>,
    /// Whether the filter chooses all gaps of its series.
    pub takes_every_gap: bool,
    query: Arc<Filter>,
    /// What the query needs to know about each of `latest`.
    evidence: Vec<RowEvidence>,
}

impl Selection {
    pub async fn new(gaps: &Gaps, filter: LedgerFilter) -> Result<Self> {
        let project = &gaps.project;
        let query = filter.query(project)?;
        let platform = match &filter.platform {
            Some(name) => Some(project.platform(name)?),
            None => None,
        };
        let series = filter.series.as_deref();
        if let (Some(platform), Some(series)) = (&platform, series) {
            // Fails if the platform has no such series.
            project.series(platform, series)?;
        }
        let is_chosen = |run: &Run| {
            platform.as_ref().is_none_or(|name| run.platform == *name)
                && series.is_none_or(|name| run.series.is_named(name))
        };

        let mut pairings = match &platform {
            Some(platform) if project.targets().contains(platform) => {
                gaps.history.latest_of(platform).await?
            }
            Some(_) => Vec::new(),
            None => gaps.history.latest().await?,
        };
        pairings.retain(|pairing| is_chosen(&pairing.target));
        let mut held_back = all_held_back(&gaps.history).await?;
        held_back.retain(|held| project.run(held.run.run).is_ok_and(|run| is_chosen(run)));

        let latest = gaps.sources_of(&pairings).await?;
        let mut evidence = Vec::new();
        for pairing in &pairings {
            evidence.push(gaps.evidence(&query, pairing).await?);
        }
        Ok(Self {
            query: gaps.filter(&query, None, ExpectedReads::Few).await?,
            takes_every_gap: query.is_empty(),
            evidence,
            latest,
            held_back,
            filter,
        })
    }

    /// Returns the chosen gaps, by platform and then by name.
    pub fn lines(&self) -> Vec<Line<'_>> {
        let mut lines = Vec::new();
        for (comparison, sources) in self.latest.iter().enumerate() {
            let listed_already = self.gaps_of_lower_series(comparison);
            let matches_query = self.query.on(&self.evidence[comparison]);
            for gap in &sources.explained.gaps {
                if listed_already.contains(&gap.test) {
                    continue;
                }
                if self.takes_every_gap || matches_query(&gap.row(&sources.catalog)) {
                    lines.push(Line {
                        comparison,
                        sources,
                        gap,
                        why: sources.explained.why(gap),
                        began: sources.began(gap),
                    });
                }
            }
        }
        lines
    }

    /// Returns the tests that are gaps in the same platform's series that come before this one.
    fn gaps_of_lower_series(&self, comparison: usize) -> HashSet<RenamedId> {
        let platform = self.latest[comparison].platform();
        self.latest[..comparison]
            .iter()
            .filter(|lower| lower.platform() == platform)
            .flat_map(|lower| &lower.explained.gaps)
            .map(|gap| gap.test)
            .collect()
    }

    /// Sorts lines in the order that the filter asks for.
    pub fn sort(&self, lines: &mut [Line<'_>]) {
        let began = |line: &Line<'_>| line.began.map(OffsetDateTime::unix_timestamp);
        match self.filter.sort.unwrap_or_default() {
            LedgerSort::Oldest => lines.sort_by_key(began),
            LedgerSort::Newest => lines.sort_by_key(|line| Reverse(began(line))),
            LedgerSort::Status => {
                lines.sort_by_key(|line| (line.gap.status == Status::Missed, line.gap.status));
            }
            LedgerSort::Name => lines.sort_by_key(Line::test),
        }
    }
}
