//! What arrived, and an editor's corrections.

use askama::Template;
use axum::response::Response;
use serde::Deserialize;

use super::frame::{Frame, redirect, render};
use super::show::{ShowCount, ShowNumber, ShowText, ShowTime};
use crate::parity::{RunId, UploadId};
use crate::report::RunRef;
use crate::report::ingest::{Because, RunDetail, RunEntry};
use crate::service::ingest::runs::{self, RunsQuery};
use crate::service::{Page, Paging};
use crate::web::extract::{Form, Item, Query};
use crate::web::problem::Result;
use crate::web::site::Link;

#[derive(Template)]
#[template(path = "runs.html")]
struct RunsPage {
    f: Frame,
    runs: Page<RunEntry>,
}

impl RunsPage {
    /// Compares the picked run with this one. Of two runs of one platform, the older is the baseline.
    fn against_picked(&self, run: &RunRef) -> Link {
        let id = self.f.here.get("baseline");
        let timeline = &self.f.project.timeline;
        match id
            .parse()
            .ok()
            .and_then(|id| timeline.run(id))
            .zip(timeline.run(run.run))
        {
            Some((picked, this))
                if picked.platform == this.platform && this.order() < picked.order() =>
            {
                self.f.comparison(id).and("baseline", run.run)
            }
            _ => self.f.comparison(run.run).and("baseline", id),
        }
    }
}

pub async fn list(
    f: Frame,
    Query(query): Query<RunsQuery>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    render(&RunsPage {
        runs: runs::list(&f.project, &query, paging)?,
        f,
    })
}

#[derive(Template)]
#[template(path = "run.html")]
struct RunPage {
    f: Frame,
    run: std::sync::Arc<crate::parity::Run>,
    detail: RunDetail,
}

pub async fn show(f: Frame, Item(id): Item<RunId>) -> Result<Response> {
    render(&RunPage {
        detail: runs::detail(&f.results(), id).await?,
        run: f.project.run(id)?.clone(),
        f,
    })
}

/// About an upload if one is named, else about the run.
#[derive(Deserialize)]
pub struct Correction {
    upload: Option<UploadId>,
    reason: Option<String>,
    undo: Option<bool>,
}

pub async fn correct(
    f: Frame,
    Item(id): Item<RunId>,
    Form(correction, typed): Form<Correction>,
) -> Result<Response> {
    let outcome = async {
        let Correction {
            upload,
            reason,
            undo,
        } = correction?;
        let because = (undo != Some(true)).then_some(Because { reason });
        match upload {
            Some(upload) => runs::void(&f.access, upload, because).await?,
            None => runs::accept(&f.access, id, because).await?,
        };
        redirect(&f.here)
    };
    let outcome = outcome.await;
    f.or_again(outcome, typed, |f| show(f, Item(id))).await
}
