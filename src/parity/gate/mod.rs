//! Decides whether a run passes the gate.
//!
//! [`runs`] says which of a commit's runs must pass, and [`reference`] chooses the earlier run to
//! judge each against.

pub mod reference;
pub mod runs;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::display::plural;
use super::{Excuse, Explained, ExplainedGap, Platform, RenamedId, Tally};

/// What the gate says of a run. Of several runs the worst verdict counts, which is the greatest.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    derive_more::Display,
)]
#[serde(rename_all = "snake_case")]
#[schema(as = GateVerdict)]
pub enum Verdict {
    /// It judged the run, and has no objection.
    #[display("passed")]
    Passed,
    /// It lacks something that it needs to judge the run.
    #[default]
    #[display("undecided")]
    Undecided,
    /// It has an objection.
    #[display("failed")]
    Failed,
}

/// What the gate needs, and does not have.
pub enum Lack {
    /// The server did not answer the client.
    Answer,
    /// The commit has no run, for this reason.
    Run(String),
    /// The expected series with this title has not run the commit.
    Series(String),
    /// The run has no baseline run to be compared with, for this reason.
    BaselineRun(String),
    /// The comparison is incomplete.
    CompleteRun {
        because: Vec<String>,
        /// What would make it count, if the reasons do not say so.
        remedies: Vec<String>,
    },
    /// The run is off the default branch, and no other run shows which of its gaps are new.
    Reference {
        platform: Platform,
        default_branch: String,
    },
}

impl Lack {
    /// Says what is lacking.
    pub fn reasons(&self) -> Vec<String> {
        match self {
            Self::Answer => vec!["The onpar server gave no verdict".into()],
            Self::Run(why) | Self::BaselineRun(why) => vec![why.clone()],
            Self::Series(title) => vec![format!("{title} has no run of this commit")],
            Self::CompleteRun { because, .. } => because
                .iter()
                .map(|reason| format!("Incomplete: {reason}"))
                .collect(),
            Self::Reference { .. } => {
                vec!["There is no reference run to tell new gaps from old ones".into()]
            }
        }
    }

    /// Says what would let the gate decide.
    pub fn remedies(&self) -> Vec<String> {
        let remedy = match self {
            Self::Answer => "Run the gate again once the server works".into(),
            Self::Run(_) => "Upload the commit's results".into(),
            Self::Series(_) => {
                "Upload this series' results, or name the series to judge with --series".into()
            }
            Self::BaselineRun(_) => "Upload the baseline's results".into(),
            Self::CompleteRun { remedies, .. } if !remedies.is_empty() => return remedies.clone(),
            Self::CompleteRun { .. } => "Supply the results that are missing".into(),
            Self::Reference {
                platform,
                default_branch,
            } => format!(
                "Upload a complete run of {platform} and its baseline on the branch \
                 {default_branch}"
            ),
        };
        vec![remedy]
    }
}

/// What the reference run says of a test that is a gap in the judged run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Novelty {
    /// The reference run had the gap too.
    Old,
    /// The reference run had the gap too, with only an expired reason.
    Overdue,
    /// The test is new, or at least did not pass in the reference run.
    New,
    /// The test passed in the reference run.
    Regression,
}

/// What the caller of the gate demands of a run.
#[derive(Clone, Copy)]
pub struct Demands {
    pub min_parity: Option<f64>,
    pub allow_unexplained: bool,
    /// Nothing excuses a regression.
    pub strict: bool,
}

/// What the gate found. In each list of gaps, the failures come first.
#[derive(Default)]
pub struct Judgement {
    pub lack: Option<Lack>,
    pub objections: Vec<String>,
    pub new_unexplained: Vec<ExplainedGap>,
    /// Each has the reason that excuses it, which may not be the one that the ledger shows.
    pub new_explained: Vec<ExplainedGap>,
    pub expired: Vec<ExplainedGap>,
    /// Empty unless the gate is strict.
    pub regressions: Vec<ExplainedGap>,
}

impl Judgement {
    /// Returns the judgement on a run whose gaps cannot be judged at all.
    pub fn lacking(lack: Lack) -> Self {
        Self {
            lack: Some(lack),
            ..Self::default()
        }
    }

    /// Judges a complete comparison by its gaps and its scores.
    pub fn of(
        total: &Tally,
        explained: &Explained,
        novelty: impl Fn(RenamedId) -> Novelty,
        demands: Demands,
    ) -> Self {
        let mut judgement = Self::default();
        let failures_first = explained
            .gaps
            .iter()
            .sorted_by_key(|gap| !gap.status.is_failure());
        for &gap in failures_first {
            judgement.add_gap(gap, novelty(gap.test), demands);
        }

        judgement.objections = judgement.objections_to_gaps(demands);
        judgement
            .objections
            .extend(objections_to_scores(total, demands));
        judgement
    }

    pub fn verdict(&self) -> Verdict {
        let has_objection = !self.objections.is_empty();
        match (has_objection, &self.lack) {
            (false, None) => Verdict::Passed,
            (true, _) => Verdict::Failed,
            (false, Some(Lack::Run(_) | Lack::BaselineRun(_))) => Verdict::Undecided,
            (false, Some(Lack::CompleteRun { .. })) => Verdict::Undecided,
            (false, Some(Lack::Reference { .. })) => Verdict::Undecided,
            (false, Some(Lack::Series(_))) => Verdict::Undecided,
            (false, Some(Lack::Answer)) => Verdict::Undecided,
        }
    }

    /// Adds the gap to each list that it belongs in.
    fn add_gap(&mut self, gap: ExplainedGap, novelty: Novelty, demands: Demands) {
        match (novelty, gap.excuse) {
            (Novelty::Old | Novelty::Overdue, _) => {}
            (_, Some(Excuse::ByName(why))) | (Novelty::New, Some(Excuse::ByResult(why))) => {
                self.new_explained.push(ExplainedGap { why, ..gap });
            }
            // A new bug may print an old message.
            (Novelty::Regression, Some(Excuse::ByResult(why))) => {
                self.new_unexplained.push(ExplainedGap { why, ..gap });
            }
            // It is listed as expired, which fails the gate too.
            (_, None) if gap.expired.is_some() => {}
            (_, None) => self.new_unexplained.push(gap),
        }

        // Skipping a test must not shed an expired reason that was about its failure.
        let is_still_overdue = novelty == Novelty::Overdue && gap.excuse.is_none();
        if gap.expired.is_some() || is_still_overdue {
            self.expired.push(gap);
        }
        if demands.strict && novelty == Novelty::Regression {
            self.regressions.push(gap);
        }
    }

    fn objections_to_gaps(&self, demands: Demands) -> Vec<String> {
        let mut objections = Vec::new();
        if !demands.allow_unexplained {
            objections.extend(objections_to_unexplained(&self.new_unexplained));
        }
        if !self.regressions.is_empty() {
            let gaps = plural(self.regressions.len(), "gap");
            objections.push(format!(
                "{gaps} where the reference run passed, which a strict gate does not excuse"
            ));
        }
        if !self.expired.is_empty() {
            let gaps = plural(self.expired.len(), "gap");
            objections.push(format!("{gaps} whose explanation has expired"));
        }
        objections
    }
}

fn objections_to_unexplained(gaps: &[ExplainedGap]) -> Vec<String> {
    let without_reason = gaps.iter().filter(|gap| gap.excuse.is_none()).count();
    let with_weak_reason = gaps.len() - without_reason;

    let mut objections = Vec::new();
    if without_reason > 0 {
        let gaps = plural(without_reason, "new gap");
        objections.push(format!(
            "{gaps} that no [[known]] rule or triage note explains"
        ));
    }
    if with_weak_reason > 0 {
        let gaps = plural(with_weak_reason, "new gap");
        objections.push(format!(
            "{gaps} where the reference run passed, and no rule or note selects the test by \
             name, class or suite"
        ));
    }
    objections
}

fn objections_to_scores(total: &Tally, demands: Demands) -> Vec<String> {
    let mut objections = Vec::new();
    let matrix = &total.counted;

    let has_no_tests = matrix.tests() + total.excluded.tests() == 0;
    if matrix.present_on_both() == 0 && (matrix.passed_on_baseline() > 0 || has_no_tests) {
        let objection = "The two sides have no test in common; do their names need a [[rename]]?";
        objections.push(objection.into());
    }

    if let Some(minimum) = demands.min_parity
        && matrix.parity().is_none_or(|parity| parity < minimum)
    {
        let parity = percent_rounded_down(matrix.parity());
        objections.push(format!(
            "Parity is {parity}, below the minimum of {minimum}%"
        ));
    }
    objections
}

/// Formats a parity with four decimals. Rounding up could make it look as high as the minimum.
fn percent_rounded_down(parity: Option<f64>) -> String {
    const FOUR_DECIMALS: f64 = 10_000.0;
    match parity {
        Some(parity) => format!("{:.4}%", (parity * FOUR_DECIMALS).floor() / FOUR_DECIMALS),
        None => "n/a".into(),
    }
}
