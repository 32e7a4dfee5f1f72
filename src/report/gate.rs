//! The gate's verdict, as the API gives it and as a document.

use std::cmp::Reverse;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::document::Document;
use super::excerpt::excerpt;
use super::ledger::GapEntry;
use super::table::{Cell, Table, cells, shortened};
use super::{Comparison, RunRef, Top, text};
use crate::parity::display::{percent, short_commit};
use crate::parity::gate::{Judgement, Lack, Verdict};
use crate::parity::history::series::title;
use crate::parity::ledger::message_pattern::Source;
use crate::parity::{ExplainedGap, Platform, TestName};

/// How many tests each of a verdict's lists has at most.
pub const MAX_LISTED: usize = 100;
/// How many characters of a reason or a message a table shows.
const TEXT_CHARS: usize = 200;

/// Whether a run passed the gate, and why. Each list has the first 100 tests, with failures first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Gate {
    pub platform: Option<Platform>,
    /// Null on a platform that is not split.
    pub series: Option<String>,
    /// Null unless the commit has several builds in this series.
    pub build: Option<String>,
    pub verdict: Verdict,
    /// True only if the verdict is `passed`.
    pub passed: bool,
    /// False while waiting longer may change the verdict.
    pub settled: bool,
    /// Why the run did not pass: what the gate objects to, and what it lacks.
    pub objections: Vec<String>,
    /// What would give the gate what it lacks.
    pub remedies: Vec<String>,
    /// Null until both sides have a run.
    pub comparison: Option<Comparison>,
    /// The run that decides which gaps are new. Null if no complete run can stand as one.
    pub reference: Option<RunRef>,
    /// New gaps that no rule or note excuses.
    #[schema(inline)]
    pub unexplained: Top<GapEntry>,
    /// New gaps that a rule or note excuses, each with that reason.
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
    /// The verdict on each run, if several must pass. In that case `verdict`, `passed`, `settled`,
    /// `objections` and `remedies` cover them all, and the other keys describe the first with the
    /// worst verdict.
    #[schema(no_recursion)]
    pub gates: Vec<Gate>,
}

impl Gate {
    /// Returns the verdict on a run for which there is no comparison.
    pub fn lacking(lack: Lack) -> Self {
        Self::without_gaps(&Judgement::lacking(lack))
    }

    /// Turns a judgement into its report. `to_entry` describes one gap.
    pub fn new(
        comparison: Comparison,
        judgement: &Judgement,
        to_entry: impl Fn(&ExplainedGap) -> GapEntry,
    ) -> Self {
        let first = |gaps: &[ExplainedGap]| Top::of(gaps, MAX_LISTED, &to_entry);
        Self {
            unexplained: first(&judgement.new_unexplained),
            explained: first(&judgement.new_explained),
            expired: first(&judgement.expired),
            regressions: first(&judgement.regressions),
            comparison: Some(comparison),
            ..Self::without_gaps(judgement)
        }
    }

    fn without_gaps(judgement: &Judgement) -> Self {
        let verdict = judgement.verdict();
        let mut gate = Self {
            verdict,
            passed: verdict == Verdict::Passed,
            settled: verdict != Verdict::Undecided,
            objections: judgement.objections.clone(),
            ..Self::default()
        };
        if let Some(lack) = &judgement.lack {
            gate.objections.extend(lack.reasons());
            gate.remedies = lack.remedies();
        }
        gate
    }

    /// Combines the verdicts on several runs into one, which is the worst of them.
    pub fn of_all(gates: Vec<Self>) -> Self {
        let first_worst = gates.iter().min_by_key(|gate| Reverse(gate.verdict));
        let shown = first_worst.cloned().unwrap_or_default();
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
        let remedies = gates.iter().flat_map(|gate| &gate.remedies).unique();
        Self {
            settled: gates.iter().all(|gate| gate.settled),
            objections,
            remedies: remedies.cloned().collect(),
            gates,
            ..shown
        }
    }

    /// Returns the platform, with its series and build where those tell runs apart.
    fn name(&self) -> Option<String> {
        let platform = self.platform.as_ref()?;
        let name = title(platform, self.series.as_deref());
        match &self.build {
            Some(build) => Some(format!("{name}, build {build:?}")),
            None => Some(name),
        }
    }

    /// Returns the verdict on each run, worst first.
    pub fn verdicts(&self) -> Vec<&Self> {
        if self.gates.is_empty() {
            return vec![self];
        }
        let gates = self.gates.iter();
        gates.sorted_by_key(|gate| Reverse(gate.verdict)).collect()
    }

    /// Returns the verdict on one run as a document. A list has at most `max_rows` rows.
    pub fn document(&self, max_rows: usize) -> Document {
        let mut document = Document::new(self.document_title());
        let heading = match self.verdict {
            Verdict::Undecided => "What it lacks",
            Verdict::Failed | Verdict::Passed => "Why it failed",
        };
        document.alert(heading, &self.objections);
        document.alert("What would settle it", &self.remedies);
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
        let unexplained = self.unexplained.items.iter();
        for advice in unexplained.filter_map(why_reason_is_not_enough).unique() {
            document.paragraph(advice);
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
        let mut title = format!("Parity gate {}", self.verdict);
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
        } else if self.run().is_some() && self.remedies.is_empty() {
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
        let table = Table::new(
            ["Test", "Reason", "Expired", "Owner", "Where", "Message"],
            rows,
        );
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

/// Lists gaps. A test's own message stands beside any other reason, which could hide a new fault.
fn add_gaps(heading: &str, gaps: &Top<GapEntry>, max_rows: usize, document: &mut Document) {
    let mut table = Table::empty(["Test", "Status", "Reason", "Message"]);
    for gap in gaps.items.iter().take(max_rows) {
        let reason = &gap.context.why.reason;
        let message = if gap.message == *reason {
            ""
        } else {
            &gap.message
        };
        table.push(cells![
            shortened(&gap.test.to_string(), text::TEST_NAME_CHARS),
            gap.status_as_text(),
            excerpt(reason, TEXT_CHARS),
            excerpt(message, TEXT_CHARS)
        ]);
    }
    document.excerpt(heading, table, gaps.total);
}

/// Returns advice for a gap that the gate lists as unexplained, although it shows a reason.
fn why_reason_is_not_enough(gap: &GapEntry) -> Option<&'static str> {
    match gap.context.why.source {
        Source::List => Some(
            "A skip list's reason is not enough for the gate; \
             add a [[known]] rule or a triage note.",
        ),
        Source::Rule | Source::Triage => Some(
            "A reason that matches by message or status does not excuse a test that passed in \
             the reference run; select the test by name, class or suite.",
        ),
        Source::Suite | Source::Message => None,
    }
}

fn expired_row(gap: &GapEntry) -> Option<Vec<Cell>> {
    let why = gap.context.expired.as_ref()?;
    let last_day = why.expires?;
    let place = why.place.as_deref()?;
    Some(cells![
        shortened(&gap.test.to_string(), text::TEST_NAME_CHARS),
        shortened(&why.reason, TEXT_CHARS),
        last_day,
        why.owner.as_deref().unwrap_or_default(),
        place,
        excerpt(&gap.message, TEXT_CHARS)
    ])
}
