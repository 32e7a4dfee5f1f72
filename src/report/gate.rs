//! The gate's verdict, as the API gives it and as a document.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::document::{Block, Document};
use super::ledger::GapEntry;
use super::table::{Table, cells, shortened};
use super::{Comparison, RunRef, Top, text};
use crate::parity::display::{percent, short_commit};
use crate::parity::gate::Verdict;
use crate::parity::history::series::title;
use crate::parity::ledger::message_pattern::Source;
use crate::parity::{ExplainedGap, Platform, TestName};

pub const LISTED: usize = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Gate {
    pub platform: Option<Platform>,
    /// Null on a platform that is not split.
    pub series: Option<String>,
    pub passed: bool,
    /// False while waiting longer may change the verdict.
    pub settled: bool,
    pub objections: Vec<String>,
    /// Null until both sides have a run.
    pub comparison: Option<Comparison>,
    /// The run against which gaps are new; null if the platform has no complete earlier one.
    pub reference: Option<RunRef>,
    /// New gaps that no rule or note explains. Each list has the first hundred, failures first.
    #[schema(inline)]
    pub unexplained: Top<GapEntry>,
    /// New gaps that one does.
    #[schema(inline)]
    pub explained: Top<GapEntry>,
    /// Gaps of any age whose explanation ran out.
    #[schema(inline)]
    pub expired: Top<GapEntry>,
    /// The comparison's page.
    pub url: Option<String>,
    /// Under `strict`: the gaps that passed in the reference run.
    #[schema(inline)]
    pub regressions: Top<GapEntry>,
    /// The gaps of the reference run that now pass.
    #[schema(inline)]
    pub fixed: Top<TestName>,
    /// If several platforms or series were judged, each one's verdict. `passed`, `settled` and `objections` are then of
    /// them all, and the other keys are those of the first that failed.
    #[schema(no_recursion)]
    pub gates: Vec<Gate>,
}

impl Gate {
    pub fn waiting(why: String) -> Self {
        Self {
            objections: vec![why],
            ..Self::default()
        }
    }

    pub fn new(
        comparison: Comparison,
        verdict: Verdict<'_>,
        entry: impl Fn(&ExplainedGap) -> GapEntry,
    ) -> Self {
        let first = |gaps: &[&ExplainedGap]| Top::of(gaps, LISTED, |gap| entry(gap));
        Self {
            passed: verdict.objections.is_empty(),
            settled: comparison.complete,
            unexplained: first(&verdict.new_unexplained),
            explained: first(&verdict.new_explained),
            expired: first(&verdict.expired),
            regressions: first(&verdict.regressions),
            objections: verdict.objections,
            comparison: Some(comparison),
            ..Self::default()
        }
    }

    pub fn of_all(gates: Vec<Self>) -> Self {
        let shown = gates
            .iter()
            .find(|gate| !gate.passed)
            .or(gates.first())
            .cloned()
            .unwrap_or_default();
        if gates.len() < 2 {
            return shown;
        }
        let named = |gate: &Self| {
            let name = gate.name().unwrap_or_default();
            gate.objections
                .iter()
                .map(|objection| format!("{name}: {objection}"))
                .collect::<Vec<_>>()
        };
        let objections = gates.iter().flat_map(named).collect();
        Self {
            settled: gates.iter().all(|gate| gate.settled),
            objections,
            gates,
            ..shown
        }
    }

    pub fn name(&self) -> Option<String> {
        self.platform
            .as_ref()
            .map(|platform| title(platform, self.series.as_deref()))
    }

    /// One for each platform and series, those that failed first.
    pub fn each(&self) -> Vec<&Self> {
        let mut gates: Vec<_> = if self.gates.is_empty() {
            vec![self]
        } else {
            self.gates.iter().collect()
        };
        gates.sort_by_key(|gate| gate.passed);
        gates
    }

    /// Of one platform and series. Each list has at most `most` rows.
    pub fn document(&self, most: usize) -> Document {
        let gaps = |list: &Top<GapEntry>| text::gaps(list.items.iter().take(most));
        let run = self
            .comparison
            .as_ref()
            .and_then(|comparison| comparison.target.stored.as_ref());
        let name = self
            .name()
            .or(run.map(|run| run.platform.to_string()))
            .map(|name| format!(": {name}"));
        let commit = run.map(|run| format!(" at {}", short_commit(&run.commit)));
        let about: String = name.into_iter().chain(commit).collect();
        let mut document = Document::new(format!(
            "Parity gate {}{about}",
            if self.passed { "passed" } else { "failed" }
        ));
        document.alert("Why it failed", &self.objections);
        if let Some(comparison) = self
            .comparison
            .as_ref()
            .filter(|comparison| comparison.complete)
        {
            let parity = percent(comparison.total.figures.parity);
            document.paragraph(format!(
                "Parity is {parity}. {}",
                text::headline(&comparison.total)
            ));
            document.alert("Worth a look", &comparison.caveats());
            if let Some(baseline) = comparison
                .baseline
                .stored
                .as_ref()
                .filter(|_| !comparison.aligned)
            {
                let commit = short_commit(&baseline.commit);
                document.paragraph(format!(
                    "The baseline has not run this commit; its run of {commit} stands in."
                ));
            }
            if let Some(reference) = &self.reference {
                document.paragraph(format!(
                    "Gaps are new if {} did not have them.",
                    short_commit(&reference.commit)
                ));
            } else if run.is_some() {
                document.paragraph(
                    "The platform has no complete earlier run, so no gap counts as new.",
                );
            }
        }
        document.excerpt(
            "Passed in the reference run",
            gaps(&self.regressions),
            self.regressions.total,
        );
        document.excerpt(
            "New unexplained gaps",
            gaps(&self.unexplained),
            self.unexplained.total,
        );
        if self
            .unexplained
            .items
            .iter()
            .any(|gap| gap.context.why.source == Source::List)
        {
            document
                .paragraph("A skip list's reason is not enough for the gate; add a [[known]] rule or a triage note.");
        }
        let expired = self.expired.items.iter().take(most).filter_map(|gap| {
            let why = gap.context.expired.as_ref()?;
            let test = shortened(&gap.test.to_string(), 300);
            let owner = why.owner.as_deref().unwrap_or_default();
            Some(cells![
                test,
                shortened(&why.reason, 200),
                why.expires?,
                owner,
                why.place.as_deref()?
            ])
        });
        let expired = Table::new(["Test", "Reason", "Expired", "Owner", "Where"], expired);
        document.excerpt("Expired explanations", expired, self.expired.total);
        document.excerpt(
            "New explained gaps",
            gaps(&self.explained),
            self.explained.total,
        );
        let fixed = self
            .fixed
            .items
            .iter()
            .take(most)
            .map(|test| cells![shortened(&test.to_string(), 300)]);
        document.excerpt("Fixed", Table::new(["Test"], fixed), self.fixed.total);
        document
            .blocks
            .extend(self.url.clone().map(|url| Block::Link {
                text: "The whole comparison".into(),
                url,
            }));
        document
    }
}
