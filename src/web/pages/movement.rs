//! The page that explains why parity moved between two comparisons.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;

use super::frame::{Frame, render};
use super::show::{ShowChanges, ShowCount, ShowNumber, ShowText, ShowTime, query_value};
use crate::parity::{Role, Run, Timeline};
use crate::report::movement::Movement;
use crate::report::{RunRef, Score};
use crate::service::Paging;
use crate::service::history::movement::{self, MovementQuery};
use crate::web::extract::Query;
use crate::web::problem::Result;

/// How many of the platform's newest runs the menus offer.
const RUNS_OFFERED: usize = 120;

#[derive(Template)]
#[template(path = "movement.html")]
struct MovementPage {
    frame: Frame,
    movement: Movement,
    /// The runs that can be chosen as either end, newest first.
    runs: Vec<Arc<Run>>,
}

/// The earlier or the later end of a movement.
struct End<'a> {
    label: &'static str,
    /// The query parameter that chooses it.
    key: &'static str,
    run: &'a RunRef,
    total: &'a Score,
}

impl MovementPage {
    fn target_name(&self) -> &str {
        self.movement.after.target.name(Role::Target)
    }

    fn target_runs(&self) -> Option<(&RunRef, &RunRef)> {
        target_runs(&self.movement)
    }

    fn ends(&self) -> Vec<End<'_>> {
        let Some((from, to)) = self.target_runs() else {
            return Vec::new();
        };
        vec![
            End {
                label: "From",
                key: "from",
                run: from,
                total: &self.movement.before.total,
            },
            End {
                label: "To",
                key: "to",
                run: to,
                total: &self.movement.after.total,
            },
        ]
    }

    /// Returns the change in parity, in points.
    fn change(&self) -> Option<f64> {
        let before = &self.movement.before.total.figures;
        self.movement.after.total.figures.change_from(before)
    }
}

/// Returns the target's earlier run and its later run.
fn target_runs(movement: &Movement) -> Option<(&RunRef, &RunRef)> {
    let from = movement.before.target.stored.as_ref()?;
    let to = movement.after.target.stored.as_ref()?;
    Some((from, to))
}

/// Returns the newest unpruned runs of the later run's series, and the two that are shown.
fn runs_to_offer(timeline: &Timeline, movement: &Movement) -> Vec<Arc<Run>> {
    let Some((from, to)) = target_runs(movement) else {
        return Vec::new();
    };
    let Some(later) = timeline.run(to.run) else {
        return Vec::new();
    };

    let mut offered = Vec::new();
    for run in timeline.runs_of(&later.platform).iter().rev() {
        let is_shown = run.id == from.run || run.id == to.run;
        let is_comparable = !run.pruned && run.series == later.series;
        if is_shown || (is_comparable && offered.len() < RUNS_OFFERED) {
            offered.push(Arc::clone(run));
        }
    }
    offered
}

pub async fn show(
    frame: Frame,
    Query(query): Query<MovementQuery>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    let movement = movement::movement(&frame.history(), &query, paging).await?;
    let runs = runs_to_offer(&frame.project.timeline, &movement);
    render(&MovementPage {
        frame,
        movement,
        runs,
    })
}
