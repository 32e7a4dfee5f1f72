//! Uploads and runs.

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::formats::upload_request::{UploadQuery, UploadRequest};
use crate::parity::{RunId, UploadId};
use crate::report::admin::Scope;
use crate::report::ingest::{CorrectionReason, RunDetail, RunEntry, Uploaded};
use crate::service::ingest::runs::{self, RunsQuery};
use crate::service::ingest::upload;
use crate::service::{Access, Error, Page, Paging, StoredResults};
use crate::web::App;
use crate::web::body::{self, Received};
use crate::web::extract::{Body, Item, Query};
use crate::web::problem::Result;
use crate::web::site::Site;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(upload))
        .routes(routes!(void_upload, unvoid_upload))
        .routes(routes!(list_runs))
        .routes(routes!(get_run))
        .routes(routes!(accept_run, unaccept_run))
}

/// Upload results (upload)
///
/// The body is a result file, an archive, or a multipart form of them. A file's format is detected
/// from its content. The upload is stored whole or not at all, and sending it again is harmless.
#[utoipa::path(
    post,
    path = "/uploads",
    params(UploadQuery),
    request_body(content = String, content_type = "application/octet-stream"),
    responses(
        (status = CREATED, body = Uploaded),
        (status = OK, description = "A repeat", body = Uploaded),
    )
)]
async fn upload(
    State(app): State<App>,
    site: Site,
    access: Result<Access>,
    query: Result<Query<UploadQuery>>,
    request: Request,
) -> Result<(StatusCode, Json<Uploaded>)> {
    let (access, upload) = match admit_upload(access, query) {
        Ok(admitted) => admitted,
        Err(problem) => return body::refuse(request, problem).await,
    };

    let Received { inputs, permits } = app.intake.receive(request, upload.filename.clone()).await?;
    let mut uploaded = upload::ingest(&access, upload, inputs).await?;
    drop(permits);

    let page = site.project(&access.project.name, &format!("/runs/{}", uploaded.run));
    uploaded.url = site.absolute(page);
    let status = if uploaded.duplicate {
        StatusCode::OK
    } else {
        StatusCode::CREATED
    };
    Ok((status, Json(uploaded)))
}

/// Checks all that can be checked before an upload's body is read.
fn admit_upload(
    access: Result<Access>,
    query: Result<Query<UploadQuery>>,
) -> Result<(Access, UploadRequest)> {
    let access = access?;
    access.require(Scope::Upload)?;
    let Query(query) = query?;
    let upload = UploadRequest::new(query, access.project.now()).map_err(Error::from)?;
    Ok((access, upload))
}

/// Void a wrong upload (edit)
#[utoipa::path(
    put,
    path = "/uploads/{upload}/void",
    request_body = CorrectionReason,
    responses((status = OK, body = RunDetail))
)]
async fn void_upload(
    access: Access,
    Item(upload): Item<UploadId>,
    Body(because): Body<CorrectionReason>,
) -> Result<Json<RunDetail>> {
    Ok(Json(runs::void(&access, upload, Some(because)).await?))
}

/// Let a voided upload count again (edit)
#[utoipa::path(delete, path = "/uploads/{upload}/void", responses((status = OK, body = RunDetail)))]
async fn unvoid_upload(access: Access, Item(upload): Item<UploadId>) -> Result<Json<RunDetail>> {
    Ok(Json(runs::void(&access, upload, None).await?))
}

/// List runs, newest first
#[utoipa::path(
    get,
    path = "/runs",
    params(RunsQuery, Paging),
    responses((status = OK, body = Page<RunEntry>))
)]
async fn list_runs(
    access: Access,
    Query(query): Query<RunsQuery>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<RunEntry>>> {
    Ok(Json(runs::list(&access.project, &query, paging)?))
}

/// Get what arrived of a run, and what is missing
#[utoipa::path(get, path = "/runs/{run}", responses((status = OK, body = RunDetail)))]
async fn get_run(results: StoredResults, Item(run): Item<RunId>) -> Result<Json<RunDetail>> {
    Ok(Json(runs::detail(&results, run).await?))
}

/// Accept a run as it is (edit)
#[utoipa::path(
    put,
    path = "/runs/{run}/accept",
    request_body = CorrectionReason,
    responses((status = OK, body = RunDetail))
)]
async fn accept_run(
    access: Access,
    Item(run): Item<RunId>,
    Body(because): Body<CorrectionReason>,
) -> Result<Json<RunDetail>> {
    Ok(Json(runs::accept(&access, run, Some(because)).await?))
}

/// Take an acceptance back (edit)
#[utoipa::path(delete, path = "/runs/{run}/accept", responses((status = OK, body = RunDetail)))]
async fn unaccept_run(access: Access, Item(run): Item<RunId>) -> Result<Json<RunDetail>> {
    Ok(Json(runs::accept(&access, run, None).await?))
}
