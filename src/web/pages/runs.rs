//! The list of runs, the page of one run, and an editor's corrections to it.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use serde::Deserialize;

use super::frame::{Frame, redirect, render};
use super::show::{ShowCount, ShowNumber, ShowText, ShowTime};
use crate::parity::{Platform, Run, RunId, UploadId};
use crate::report::RunRef;
use crate::report::ingest::{CorrectionReason, RunDetail, RunEntry};
use crate::service::ingest::runs::{self, RunsQuery};
use crate::service::{Page, Paging};
use crate::web::extract::{Form, Item, Query};
use crate::web::problem::Result;
use crate::web::site::Link;

#[derive(Template)]
#[template(path = "runs.html")]
struct RunsPage {
    frame: Frame,
    runs: Page<RunEntry>,
}

impl RunsPage {
    /// Links to the comparison of `run` with the run that the visitor picked first.
    ///
    /// The picked run is the baseline, unless `run` is an older run of the same platform.
    fn comparison_with_picked(&self, run: &RunRef) -> Link {
        let picked = self.frame.here.get("baseline");
        if self.is_older_run_of_same_platform(run, picked) {
            self.frame.comparison_page(picked).and("baseline", run.run)
        } else {
            self.frame.comparison_page(run.run).and("baseline", picked)
        }
    }

    fn is_older_run_of_same_platform(&self, run: &RunRef, picked: &str) -> bool {
        let timeline = &self.frame.project.timeline;
        let Ok(picked) = picked.parse() else {
            return false;
        };
        let (Some(run), Some(picked)) = (timeline.run(run.run), timeline.run(picked)) else {
            return false;
        };
        run.platform == picked.platform && run.order() < picked.order()
    }
}

pub async fn list(
    frame: Frame,
    Query(query): Query<RunsQuery>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    let runs = runs::list(&frame.project, &query, paging)?;
    render(&RunsPage { frame, runs })
}

#[derive(Template)]
#[template(path = "run.html")]
struct RunPage {
    frame: Frame,
    run: Arc<Run>,
    detail: RunDetail,
}

impl RunPage {
    /// Returns whether the build's name says something that the run's labels do not.
    fn shows_build(&self) -> bool {
        let labels_name_it = !self.run.tags.labels.is_empty() && !self.run.is_pull_request();
        !self.run.build.is_empty() && !labels_name_it
    }

    /// Returns the baseline, if this run still waits for a run of it to be compared with.
    fn awaited_baseline(&self) -> Option<Platform> {
        if self.detail.entry.held_against.is_some() || self.run.is_void() {
            return None;
        }
        let timeline = &self.frame.project.timeline;
        timeline.baseline_for(&self.run.platform, self.run.time)
    }
}

pub async fn show(frame: Frame, Item(id): Item<RunId>) -> Result<Response> {
    let detail = runs::detail(&frame.results(), id).await?;
    let run = Arc::clone(frame.project.run(id)?);
    render(&RunPage { frame, run, detail })
}

/// The form that voids an upload if it names one, and otherwise accepts the run as it is.
#[derive(Deserialize)]
pub struct Correction {
    upload: Option<UploadId>,
    reason: Option<String>,
    /// Takes an earlier correction back.
    undo: Option<bool>,
}

pub async fn correct(
    frame: Frame,
    Item(id): Item<RunId>,
    Form(correction, typed): Form<Correction>,
) -> Result<Response> {
    let outcome = apply_correction(&frame, id, correction).await;
    frame
        .respond_to_form(outcome, typed, |frame| show(frame, Item(id)))
        .await
}

async fn apply_correction(
    frame: &Frame,
    run: RunId,
    correction: Result<Correction>,
) -> Result<Response> {
    let correction = correction?;
    let because = match correction.undo {
        Some(true) => None,
        _ => Some(CorrectionReason {
            reason: correction.reason,
        }),
    };

    match correction.upload {
        Some(upload) => runs::void(&frame.access, upload, because).await?,
        None => runs::accept(&frame.access, run, because).await?,
    };
    redirect(&frame.here)
}
