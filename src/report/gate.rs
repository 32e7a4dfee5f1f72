//! The gate's verdict, as the API gives it and as a document.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::document::Document;
use super::ledger::GapEntry;
use super::table::{Cell, Table, cells, shortened};
use super::{Comparison, RunRef, Top, text};
use crate::parity::display::{percent, short_commit};
use crate::parity::gate::Verdict;
use crate::parity::history::series::title;
use crate::parity::ledger::message_pattern::Source;
use crate::parity::{ExplainedGap, Platform, TestName};

/// How many tests each of a verdict's lists has at most.
pub const MAX_LISTED: usize = 100;

/// Whether a run passed the gate, and why. Each list has the first 100 tests, with failures first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Gate {
    pub platform: Option<Platform>,
    /// Null on a platform that is not split.
    pub series: Option<String>,
    pub passed: bool,
    /// False while waiting longer may change the verdict.
    pub settled: bool,
    /// Why the run did not pass.
    pub objections: Vec<String>,
    /// Null until both sides have a run.
    pub comparison: Option<Comparison>,
    /// The run that decides which gaps are new. Null if the platform has no complete earlier run.
    pub reference: Option<RunRef>,
    /// New gaps that no rule or note explains.
    #[schema(inline)]
    pub unexplained: Top<GapEntry>,
    /// New gaps that a rule or note explains.
    #[schema(inline)]
    pub explained: Top<GapEntry>,
    /// Gaps of any age whose explanation has expired.
    #[schema(inline)]
    pub expired: Top<GapEntry>,
    /// The comparison's page.
    pub url: Option<String>,
    /// With `strict`, the gaps that passed in the reference run.
    #[schema(inline)]
    pub regressions: Top<GapEntry>,
    /// The gaps of the reference run that now pass.
    #[schema(inline)]
    pub fixed: Top<TestName>,
    /// The verdict on each platform and series, if several were judged. In that case `passed`,
    /// `settled` and `objections` cover them all, and the other keys describe the first that
    /// failed.
    #[schema(no_recursion)]
    pub gates: Vec<Gate>,
}

impl Gate {
    /// Returns the verdict for a run that cannot be judged yet.
    pub fn waiting(why: String) -> Self {
        Self {
            objections: vec![why],
            ..Self::default()
        }
    }

    /// Turns a verdict into its report. `to_entry` describes one gap.
    pub fn new(
        comparison: Comparison,
        verdict: Verdict<'_>,
        to_entry: impl Fn(&ExplainedGap) -> GapEntry,
    ) -> Self {
        let first = |gaps: &[&ExplainedGap]| Top::of(gaps, MAX_LISTED, |gap| to_entry(gap));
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

    /// Combines the verdicts on several platforms or series into one.
    pub fn of_all(gates: Vec<Self>) -> Self {
        let first_failed = gates.iter().find(|gate| !gate.passed);
        let shown = first_failed.or(gates.first()).cloned().unwrap_or_default();
        if gates.len() < 2 {
            return shown;
        }

        let mut objections = Vec::new();
        for gate in &gates {
            let name = gate.name().unwrap_or_default();
            for objection in &gate.objections {
                objections.push(format!("{name}: {objection}"));
            }
        }
        Self {
            settled: gates.iter().all(|gate| gate.settled),
            objections,
            gates,
            ..shown
        }
    }

    /// Returns the platform with its series.
    pub fn name(&self) -> Option<String> {
        let platform = self.platform.as_ref()?;
        Some(title(platform, self.series.as_deref()))
    }

    /// Returns the verdict on each platform and series, with those that failed first.
    pub fn each(&self) -> Vec<&Self> {
        if self.gates.is_empty() {
            return vec![self];
        }
        let mut gates: Vec<_> = self.gates.iter().collect();
        gates.sort_by_key(|gate| gate.passed);
        gates
    }

    /// Returns one platform's verdict as a document. A list has at most `max_rows` rows.
    pub fn document(&self, max_rows: usize) -> Document {
        let mut document = Document::new(self.document_title());
        document.alert("Why it failed", &self.objections);
        if let Some(comparison) = &self.comparison
            && comparison.complete
        {
            self.add_summary(comparison, &mut document);
        }

        add_gaps(
            "Passed in the reference run",
            &self.regressions,
            max_rows,
            &mut document,
        );
        add_gaps(
            "New unexplained gaps",
            &self.unexplained,
            max_rows,
            &mut document,
        );
        if self.unexplained.items.iter().any(is_on_skip_list) {
            document.paragraph(
                "A skip list's reason is not enough for the gate; \
                 add a [[known]] rule or a triage note.",
            );
        }
        self.add_expired(max_rows, &mut document);
        add_gaps(
            "New explained gaps",
            &self.explained,
            max_rows,
            &mut document,
        );
        self.add_fixed(max_rows, &mut document);
        document.link("The whole comparison", self.url.clone());
        document
    }

    /// Returns the run that was judged. A comparison of local files has none.
    fn run(&self) -> Option<&RunRef> {
        self.comparison.as_ref()?.target.stored.as_ref()
    }

    fn document_title(&self) -> String {
        let outcome = if self.passed { "passed" } else { "failed" };
        let mut title = format!("Parity gate {outcome}");
        if let Some(name) = self.name() {
            title += &format!(": {name}");
        } else if let Some(run) = self.run() {
            title += &format!(": {}", run.platform);
        }
        if let Some(run) = self.run() {
            title += &format!(" at {}", short_commit(&run.commit));
        }
        title
    }

    /// States the parity, and which runs the verdict rests on.
    fn add_summary(&self, comparison: &Comparison, document: &mut Document) {
        let parity = percent(comparison.total.figures.parity);
        let headline = text::headline(&comparison.total);
        document.paragraph(format!("Parity is {parity}. {headline}"));
        document.alert("Worth a look", &comparison.caveats());

        if !comparison.aligned
            && let Some(baseline) = &comparison.baseline.stored
        {
            let commit = short_commit(&baseline.commit);
            document.paragraph(format!(
                "The baseline has not run this commit; its run of {commit} stands in."
            ));
        }

        if let Some(reference) = &self.reference {
            let commit = short_commit(&reference.commit);
            document.paragraph(format!("Gaps are new if {commit} did not have them."));
        } else if self.run().is_some() {
            document
                .paragraph("The platform has no complete earlier run, so no gap counts as new.");
        }
    }

    fn add_expired(&self, max_rows: usize, document: &mut Document) {
        let rows = self
            .expired
            .items
            .iter()
            .take(max_rows)
            .filter_map(expired_row);
        let table = Table::new(["Test", "Reason", "Expired", "Owner", "Where"], rows);
        document.excerpt("Expired explanations", table, self.expired.total);
    }

    fn add_fixed(&self, max_rows: usize, document: &mut Document) {
        let mut table = Table::empty(["Test"]);
        for test in self.fixed.items.iter().take(max_rows) {
            table.push(cells![shortened(&test.to_string(), text::TEST_NAME_CHARS)]);
        }
        document.excerpt("Fixed", table, self.fixed.total);
    }
}

fn add_gaps(heading: &str, gaps: &Top<GapEntry>, max_rows: usize, document: &mut Document) {
    let table = text::gaps(gaps.items.iter().take(max_rows));
    document.excerpt(heading, table, gaps.total);
}

fn is_on_skip_list(gap: &GapEntry) -> bool {
    gap.context.why.source == Source::List
}

fn expired_row(gap: &GapEntry) -> Option<Vec<Cell>> {
    const REASON_CHARS: usize = 200;
    let why = gap.context.expired.as_ref()?;
    let last_day = why.expires?;
    let place = why.place.as_deref()?;
    Some(cells![
        shortened(&gap.test.to_string(), text::TEST_NAME_CHARS),
        shortened(&why.reason, REASON_CHARS),
        last_day,
        why.owner.as_deref().unwrap_or_default(),
        place
    ])
}
