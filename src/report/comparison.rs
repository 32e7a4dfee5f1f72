//! A comparison as the API and `onpar compare --format json` give it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use utoipa::ToSchema;

use crate::parity::compare::completeness;
use crate::parity::display::thousands;
use crate::parity::history::series::title;
use crate::parity::{
    Counts, Matrix, Pairing, Platform, Role, Run, RunId, RunSummary, Scores, Tally, Timeline,
};

/// Which stored run this is.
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

/// A series' newest run, where it does not count.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct HeldBack {
    #[serde(flatten)]
    pub run: RunRef,
    /// Null on a platform that is not split.
    pub series: Option<String>,
    /// How many runs in a row do not count, and the time of the first.
    pub runs: usize,
    #[serde(with = "time::serde::rfc3339")]
    pub since: OffsetDateTime,
    pub incomplete_because: Vec<String>,
    /// Null where the reason says it.
    pub what_to_do: Option<String>,
}

impl HeldBack {
    /// As in `The 3 newest runs, since 2026-01-05, do not count`.
    pub fn heading(&self) -> String {
        let series = self
            .series
            .as_ref()
            .map(|series| format!(" of {series}"))
            .unwrap_or_default();
        match self.runs {
            1 => format!(
                "The newest run{series} does not count yet ({})",
                self.since.date()
            ),
            runs => format!(
                "The {runs} newest runs{series} do not count yet (since {})",
                self.since.date()
            ),
        }
    }

    pub fn cause(&self) -> &str {
        let cause = self.incomplete_because.first().map_or("", String::as_str);
        cause
            .strip_prefix(&format!(
                "{}: ",
                title(&self.run.platform, self.series.as_deref())
            ))
            .unwrap_or(cause)
    }

    pub fn text(&self) -> String {
        let what_to_do = self
            .what_to_do
            .as_ref()
            .map(|text| format!(" {text}."))
            .unwrap_or_default();
        format!(
            "{}: {}: {}.{what_to_do}",
            self.run.platform,
            self.heading(),
            self.cause()
        )
    }
}

/// One run, before exclusions.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Side {
    /// Absent offline.
    #[serde(flatten)]
    pub stored: Option<RunRef>,
    /// What to call the side, if not just by its platform.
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

    pub fn name(&self, role: Role) -> &str {
        let unnamed = if role == Role::Baseline {
            "baseline"
        } else {
            "target"
        };
        self.label
            .as_deref()
            .or(self.stored.as_ref().map(|run| run.platform.as_str()))
            .unwrap_or(unnamed)
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Figures {
    /// Passed on both ÷ passed on the baseline, in percent.
    pub parity: Option<f64>,
    /// Passed on the baseline and skipped or missed on the target ÷ present on the baseline, in percent.
    pub disagree: Option<f64>,
    pub gaps: u32,
    pub passed_on_both: u32,
    pub passed_on_baseline: u32,
}

impl Figures {
    /// In points of parity.
    pub fn change_from(&self, before: &Self) -> Option<f64> {
        Some(self.parity? - before.parity?)
    }

    /// Parity's two numbers, as in `97 of 100`.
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

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Score {
    #[serde(flatten)]
    pub figures: Figures,
    /// Tests that `[[exclude]]` rules took from both sides.
    pub excluded: u32,
    pub without_exclusions: Figures,
    /// Baseline status, then target status. Zero cells are left out.
    #[schema(value_type = BTreeMap<String, BTreeMap<String, u32>>)]
    pub matrix: Matrix,
}

impl From<&Tally> for Score {
    fn from(tally: &Tally) -> Self {
        Self {
            figures: (&tally.counted).into(),
            excluded: tally.excluded.tests(),
            without_exclusions: (&[tally.counted, tally.excluded].iter().sum::<Matrix>()).into(),
            matrix: tally.counted,
        }
    }
}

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
        let of_side = |side: &Side, role| -> Vec<String> {
            side.incomplete_because
                .iter()
                .map(|reason| format!("{}: {reason}", side.name(role)))
                .collect()
        };
        let first = of_side(&baseline, Role::Baseline);
        let second = of_side(&target, Role::Target);
        let incomplete_because = [
            first,
            second,
            completeness::one_sided_configs(scores, is_accepted),
        ]
        .concat();
        Self {
            complete: incomplete_because.is_empty(),
            incomplete_because,
            aligned,
            warnings: completeness::warnings(scores),
            baseline,
            target,
            total: (&scores.total()).into(),
            configs: scores
                .configs
                .iter()
                .map(|(config, tally)| (config.clone(), (&**tally).into()))
                .collect(),
            not_compared: scores.not_compared.clone(),
        }
    }

    pub fn of_runs(timeline: &Timeline, pairing: &Pairing, scores: &Scores) -> Self {
        let side = |role| {
            Side::of_run(
                pairing.side(role),
                timeline.incomplete_because(pairing.side(role), role),
            )
        };
        let is_accepted = |role| pairing.side(role).accepted.is_some();
        Self::new(
            side(Role::Baseline),
            side(Role::Target),
            scores,
            timeline.is_aligned(pairing),
            is_accepted,
        )
    }

    /// What a reader of the numbers should know, though they are complete.
    pub fn caveats(&self) -> Vec<String> {
        let is_partial = |side: &Side| side.stored.as_ref().is_some_and(|run| run.partial);
        let partial = match [&self.baseline, &self.target].map(is_partial) {
            [true, _] => {
                Some("the baseline is a partial run, so tests outside it are not compared".into())
            }
            [false, true] => Some("the numbers are of this partial run's own tests".into()),
            [false, false] => None,
        };
        let left_out = (!self.not_compared.is_empty()).then(|| {
            format!(
                "not compared, by the rules: {}",
                self.not_compared.join(", ")
            )
        });
        partial
            .into_iter()
            .chain(left_out)
            .chain(self.warnings.iter().cloned())
            .collect()
    }

    pub fn names(&self) -> [&str; 2] {
        [
            self.baseline.name(Role::Baseline),
            self.target.name(Role::Target),
        ]
    }
}
