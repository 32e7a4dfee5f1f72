//! Finds what changed between two comparisons besides the code.
//!
//! A trend shows these marks, so that a step in it is not mistaken for progress.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::completeness::Step;
use crate::parity::display::thousands;
use crate::parity::{Pairing, Role, Run, Timeline};

/// What kind of change a mark stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MarkKind {
    /// Another platform became the baseline.
    Baseline,
    /// A label was added, changed or removed.
    Label,
    /// A smaller suite settled, or an editor accepted it.
    Settled,
}

/// A change between two comparisons that is not a change in the code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Mark {
    pub kind: MarkKind,
    pub text: String,
    /// A few words, for a chart.
    #[serde(skip)]
    pub caption: String,
}

impl Timeline {
    /// Returns the marks between two comparisons, the target's before the baseline's.
    pub fn marks(&self, before: &Pairing, after: &Pairing) -> Vec<Mark> {
        let mut marks = Vec::new();
        for role in [Role::Target, Role::Baseline] {
            let from = before.side(role);
            let to = after.side(role);
            if from.platform == to.platform {
                marks.extend(self.step_marks(from, to, role));
                marks.extend(label_marks(from, to));
            } else if role == Role::Baseline {
                marks.push(baseline_mark(from, to));
            }
        }
        marks
    }

    /// Returns a mark for each time that the suite became smaller, after `from` and up to `to`.
    fn step_marks(&self, from: &Run, to: &Run, role: Role) -> Vec<Mark> {
        let Some(verdicts) = self.verdicts.get(&to.platform) else {
            return Vec::new();
        };
        let mut marks = Vec::new();
        for step in &verdicts.steps {
            let run = &step.run;
            let is_between = from.order() < run.order() && run.order() <= to.order();
            let is_on_same_trend = run.series == to.series && run.is_on(self.home_branch(to));
            if step.role == role && is_between && is_on_same_trend {
                marks.push(step_mark(step));
            }
        }
        marks
    }
}

fn baseline_mark(from: &Run, to: &Run) -> Mark {
    Mark {
        kind: MarkKind::Baseline,
        text: format!(
            "The baseline changed from {} to {}",
            from.platform, to.platform
        ),
        caption: format!("baseline {}", to.platform),
    }
}

fn step_mark(step: &Step) -> Mark {
    let lost_passes = step.before.passed.saturating_sub(step.after.passed);
    let lost_tests = step.before.tests().saturating_sub(step.after.tests());
    let (before, after, noun) = if step.role == Role::Baseline && lost_passes > lost_tests {
        (step.before.passed, step.after.passed, "passes")
    } else {
        (step.before.tests(), step.after.tests(), "tests")
    };
    let before = thousands(before);
    let after = thousands(after);

    let platform = &step.run.platform;
    let day = step.run.time.date();
    let why = if step.run.accepted.is_some() {
        "an editor accepted"
    } else {
        "has settled"
    };
    Mark {
        kind: MarkKind::Settled,
        text: format!("{platform} went from {before} to {after} {noun} on {day}, which {why}"),
        caption: format!("{before} → {after} {noun}"),
    }
}

/// Returns a mark for each label that differs between the two runs.
fn label_marks(from: &Run, to: &Run) -> Vec<Mark> {
    let platform = &to.platform;
    let old_labels = &from.tags.labels;
    let new_labels = &to.tags.labels;

    let mut marks = Vec::new();
    for key in old_labels.keys().merge(new_labels.keys()).dedup() {
        let text = match (old_labels.get(key), new_labels.get(key)) {
            (Some(old), Some(new)) if old != new => {
                format!("{platform} changed {key} from {old} to {new}")
            }
            (None, Some(new)) => format!("{platform} gained the label {key}={new}"),
            (Some(old), None) => format!("{platform} lost the label {key}={old}"),
            _ => continue,
        };
        let caption = match new_labels.get(key) {
            Some(new) => format!("{key} {new}"),
            None => format!("no {key}"),
        };
        marks.push(Mark {
            kind: MarkKind::Label,
            text,
            caption,
        });
    }
    marks
}
