//! What changed between two comparisons besides the code, so that a step in a trend is not taken for progress.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::completeness::Step;
use crate::parity::display::thousands;
use crate::parity::{Pairing, Role, Run, Timeline};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MarkKind {
    /// Another platform became the baseline.
    Baseline,
    Label,
    /// A smaller suite settled, or an editor accepted it.
    Settled,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Mark {
    pub kind: MarkKind,
    pub text: String,
    /// A few words, for a chart.
    #[serde(skip)]
    pub caption: String,
}

impl Timeline {
    pub fn marks(&self, before: &Pairing, after: &Pairing) -> Vec<Mark> {
        let mut marks = Vec::new();
        for role in [Role::Target, Role::Baseline] {
            let [from, to] = [before, after].map(|pairing| pairing.side(role));
            if from.platform == to.platform {
                marks.extend(self.steps_between(from, to, role).map(step_mark));
                marks.extend(label_marks(from, to));
            } else if role == Role::Baseline {
                let text = format!(
                    "The baseline changed from {} to {}",
                    from.platform, to.platform
                );
                marks.push(Mark {
                    kind: MarkKind::Baseline,
                    text,
                    caption: format!("baseline {}", to.platform),
                });
            }
        }
        marks
    }

    fn steps_between<'a>(
        &'a self,
        from: &'a Run,
        to: &'a Run,
        role: Role,
    ) -> impl Iterator<Item = &'a Step> {
        let is_on_its_line =
            move |run: &Run| run.series == to.series && run.is_on(self.home_branch(to));
        let steps = self
            .verdicts
            .get(&to.platform)
            .into_iter()
            .flat_map(|verdicts| &verdicts.steps)
            .filter(move |step| step.role == role && is_on_its_line(&step.run));
        steps.filter(move |step| from.order() < step.run.order() && step.run.order() <= to.order())
    }
}

fn step_mark(
    Step {
        run,
        role,
        before,
        after,
    }: &Step,
) -> Mark {
    let lost_passes = *role == Role::Baseline
        && before.passed.saturating_sub(after.passed)
            > before.tests().saturating_sub(after.tests());
    let (what, sizes) = match lost_passes {
        true => ("passes", [before.passed, after.passed]),
        false => ("tests", [before.tests(), after.tests()]),
    };
    let [before, after] = sizes.map(thousands);
    let how = if run.accepted.is_some() {
        "an editor accepted"
    } else {
        "has settled"
    };
    let text = format!(
        "{} went from {before} to {after} {what} on {}, which {how}",
        run.platform,
        run.time.date()
    );
    Mark {
        kind: MarkKind::Settled,
        text,
        caption: format!("{before} → {after} {what}"),
    }
}

fn label_marks(from: &Run, to: &Run) -> Vec<Mark> {
    let mark = |key: &String| {
        let platform = &to.platform;
        let (text, caption) = match [from, to].map(|run| run.tags.labels.get(key)) {
            [Some(old), Some(new)] if old != new => (
                format!("{platform} changed {key} from {old} to {new}"),
                format!("{key} {new}"),
            ),
            [None, Some(new)] => (
                format!("{platform} gained the label {key}={new}"),
                format!("{key} {new}"),
            ),
            [Some(old), None] => (
                format!("{platform} lost the label {key}={old}"),
                format!("no {key}"),
            ),
            _ => return None,
        };
        Some(Mark {
            kind: MarkKind::Label,
            text,
            caption,
        })
    };
    from.tags
        .labels
        .keys()
        .merge(to.tags.labels.keys())
        .dedup()
        .filter_map(mark)
        .collect()
}
