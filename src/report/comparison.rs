//! A comparison as the API and `onpar compare --format json` give it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use utoipa::ToSchema;

use crate::parity::compare::completeness;
use crate::parity::compare::drift::Drift;
use crate::parity::display::thousands;
use crate::parity::history::series::title;
use crate::parity::{
    Counts, Matrix, Pairing, Platform, Role, Run, RunId, RunSummary, Scores, Tally, Timeline,
};

/// Identifies a stored run.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunRef {
    pub run: RunId,
    pub platform: Platform,
    pub commit: String,
    pub build: String,
    #[serde(with = "time::serde::rfc3339")]
    pub time: OffsetDateTime,
    pub labels: BTreeMap<String, String>,
    pub partial: bool,
}

impl From<&Run> for RunRef {
    fn from(run: &Run) -> Self {
        Self {
            run: run.id,
            platform: run.platform.clone(),
            commit: run.commit.clone(),
            build: run.build.clone(),
            time: run.time,
            labels: run.tags.labels.clone(),
            partial: run.tags.partial,
        }
    }
}

/// A series' newest run, when that run is incomplete.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = HeldBack)]
pub struct IncompleteRuns {
    #[serde(flatten)]
    pub run: RunRef,
    /// Null on a platform that is not split.
    pub series: Option<String>,
    /// How many runs in a row are incomplete.
    pub runs: usize,
    /// The time of the first of those runs.
    #[serde(with = "time::serde::rfc3339")]
    pub since: OffsetDateTime,
    pub incomplete_because: Vec<String>,
    /// What would make the run count. Null if the reason already says so.
    pub what_to_do: Option<String>,
}

impl IncompleteRuns {
    /// Returns a heading such as `The 3 newest runs are incomplete (since 2026-01-05)`.
    pub fn heading(&self) -> String {
        let of_series = match &self.series {
            Some(series) => format!(" of {series}"),
            None => String::new(),
        };
        let day = self.since.date();
        match self.runs {
            1 => format!("The newest run{of_series} is incomplete ({day})"),
            runs => format!("The {runs} newest runs{of_series} are incomplete (since {day})"),
        }
    }

    /// Returns the first reason, without the name of this series in front of it.
    pub fn cause(&self) -> &str {
        let Some(reason) = self.incomplete_because.first() else {
            return "";
        };
        let prefix = format!("{}: ", title(&self.run.platform, self.series.as_deref()));
        reason.strip_prefix(&prefix).unwrap_or(reason)
    }

    /// Returns the platform, the heading, the cause and what to do, on one line.
    pub fn text(&self) -> String {
        let mut text = format!(
            "{}: {}: {}.",
            self.run.platform,
            self.heading(),
            self.cause()
        );
        if let Some(what_to_do) = &self.what_to_do {
            text += &format!(" {what_to_do}.");
        }
        text
    }
}

/// The baseline or the target of a comparison. Its numbers include the excluded tests.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Side {
    /// Absent in a comparison of local files.
    #[serde(flatten)]
    pub stored: Option<RunRef>,
    /// The side's name, if that is more than its platform.
    #[serde(skip)]
    pub label: Option<String>,
    pub counts: Counts,
    pub complete: bool,
    pub incomplete_because: Vec<String>,
    /// Summed test time.
    pub seconds: f64,
    /// Elapsed time, where the input gives it.
    pub wall_seconds: Option<f64>,
}

impl Side {
    pub fn new(summary: &RunSummary, incomplete_because: &[String]) -> Self {
        Self {
            stored: None,
            label: None,
            counts: summary.counts(),
            complete: incomplete_because.is_empty(),
            incomplete_because: incomplete_because.to_vec(),
            seconds: summary.seconds(),
            wall_seconds: summary.wall_seconds(),
        }
    }

    pub fn of_run(run: &Run, incomplete_because: &[String]) -> Self {
        let label = run
            .series
            .name()
            .map(|series| title(&run.platform, Some(&series)));
        Self {
            stored: Some(run.into()),
            label,
            ..Self::new(&run.summary, incomplete_because)
        }
    }

    /// Returns the side's label, or else its platform, or else the name of its role.
    pub fn name(&self, role: Role) -> &str {
        if let Some(label) = &self.label {
            return label;
        }
        if let Some(run) = &self.stored {
            return run.platform.as_str();
        }
        match role {
            Role::Baseline => "baseline",
            Role::Target => "target",
        }
    }

    fn is_partial(&self) -> bool {
        self.stored.as_ref().is_some_and(|run| run.partial)
    }

    /// Returns the reasons why the side is incomplete, each with the side's name in front.
    fn named_reasons(&self, role: Role) -> Vec<String> {
        let name = self.name(role);
        self.incomplete_because
            .iter()
            .map(|reason| format!("{name}: {reason}"))
            .collect()
    }
}

/// The main numbers of a comparison.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Figures {
    /// Passed on both ÷ passed on the baseline, in percent.
    pub parity: Option<f64>,
    /// The gaps that the target skips or lacks ÷ the baseline's tests, in percent.
    pub disagree: Option<f64>,
    pub gaps: u32,
    pub passed_on_both: u32,
    pub passed_on_baseline: u32,
}

impl Figures {
    /// Returns the change in parity since `before`, in percentage points.
    pub fn change_from(&self, before: &Self) -> Option<f64> {
        Some(self.parity? - before.parity?)
    }

    /// Returns the two numbers behind parity, as in `97 of 100`.
    pub fn passed_as_text(&self) -> String {
        format!(
            "{} of {}",
            thousands(self.passed_on_both),
            thousands(self.passed_on_baseline)
        )
    }
}

impl From<&Matrix> for Figures {
    fn from(matrix: &Matrix) -> Self {
        Self {
            parity: matrix.parity(),
            disagree: matrix.disagree(),
            gaps: matrix.gaps(),
            passed_on_both: matrix.passed_on_both(),
            passed_on_baseline: matrix.passed_on_baseline(),
        }
    }
}

/// The numbers of one config, or of all configs together.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Score {
    #[serde(flatten)]
    pub figures: Figures,
    /// The number of tests that `[[exclude]]` rules took from both sides.
    pub excluded: u32,
    /// What the figures would be if no test were excluded.
    pub without_exclusions: Figures,
    /// The number of tests by baseline status, and then by target status. Zeros are left out.
    #[schema(value_type = BTreeMap<String, BTreeMap<String, u32>>)]
    pub matrix: Matrix,
}

impl From<&Tally> for Score {
    fn from(tally: &Tally) -> Self {
        let mut all_tests = tally.counted;
        all_tests += &tally.excluded;
        Self {
            figures: Figures::from(&tally.counted),
            excluded: tally.excluded.tests(),
            without_exclusions: Figures::from(&all_tests),
            matrix: tally.counted,
        }
    }
}

/// A target run compared with a baseline run.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Comparison {
    pub complete: bool,
    pub incomplete_because: Vec<String>,
    /// Whether both runs are of one commit, or a rule pairs them.
    pub aligned: bool,
    pub warnings: Vec<String>,
    pub baseline: Side,
    pub target: Side,
    pub total: Score,
    /// Absent unless each side has many tests that the other lacks. `warnings` then says so too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drift: Option<Drift>,
    pub configs: BTreeMap<String, Score>,
    /// Configs that the rules' `configs` leave out.
    pub not_compared: Vec<String>,
}

impl Comparison {
    /// `is_accepted` is true for a side that an editor has accepted.
    pub fn new(
        baseline: Side,
        target: Side,
        scores: &Scores,
        aligned: bool,
        is_accepted: impl Fn(Role) -> bool,
    ) -> Self {
        let mut incomplete_because = baseline.named_reasons(Role::Baseline);
        incomplete_because.extend(target.named_reasons(Role::Target));
        incomplete_because.extend(completeness::one_sided_configs(scores, is_accepted));

        let mut configs = BTreeMap::new();
        for (config, tally) in &scores.configs {
            configs.insert(config.clone(), Score::from(tally.as_ref()));
        }

        // The absent tests of an incomplete comparison have a known cause.
        let total = scores.total();
        let mut drift = None;
        if incomplete_because.is_empty() {
            drift = Drift::of(&total.counted);
        }
        let mut warnings = Vec::from_iter(drift.as_ref().map(Drift::to_string));
        warnings.extend(completeness::warnings(scores));

        Self {
            complete: incomplete_because.is_empty(),
            incomplete_because,
            aligned,
            warnings,
            baseline,
            target,
            total: Score::from(&total),
            drift,
            configs,
            not_compared: scores.not_compared.clone(),
        }
    }

    /// Returns the comparison of two stored runs.
    pub fn of_runs(timeline: &Timeline, pairing: &Pairing, scores: &Scores) -> Self {
        let baseline_reasons = timeline.incomplete_because(&pairing.baseline, Role::Baseline);
        let target_reasons = timeline.incomplete_because(&pairing.target, Role::Target);
        Self::new(
            Side::of_run(&pairing.baseline, baseline_reasons),
            Side::of_run(&pairing.target, target_reasons),
            scores,
            timeline.is_aligned(pairing),
            |role| pairing.side(role).accepted.is_some(),
        )
    }

    /// Returns what a reader of the numbers should know, even if the comparison is complete.
    pub fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        if self.baseline.is_partial() {
            let caveat = "the baseline is a partial run, so tests outside it are not compared";
            caveats.push(caveat.into());
        } else if self.target.is_partial() {
            caveats.push("the numbers are of this partial run's own tests".into());
        }
        if !self.not_compared.is_empty() {
            let configs = self.not_compared.join(", ");
            caveats.push(format!("not compared, by the rules: {configs}"));
        }
        caveats.extend_from_slice(&self.warnings);
        caveats
    }

    /// Returns the baseline's name and the target's.
    pub fn names(&self) -> [&str; 2] {
        [
            self.baseline.name(Role::Baseline),
            self.target.name(Role::Target),
        ]
    }
}
