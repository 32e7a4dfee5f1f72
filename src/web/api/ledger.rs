//! The ledger, triage notes and skip lists.

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::csv_download;
use crate::parity::Platform;
use crate::parity::ledger::attention::Attention;
use crate::parity::ledger::skip_lists::EntryFilter;
use crate::parity::ledger::skip_lists::verdicts::ListVerdicts;
use crate::report::admin::Scope;
use crate::report::ledger::{Ledger, ListInfo};
use crate::service::ledger::attention::{self, OfConcern};
use crate::service::ledger::burn_down::{self, BurnDownPoint};
use crate::service::ledger::list::{self, LedgerFilter};
use crate::service::ledger::notes::{self, NewNote, NoteEntry};
use crate::service::ledger::skip_lists::{self, ListCheck, ListEntry, ListPush};
use crate::service::{Access, Gaps, Page, Paging, StoredResults, Wait};
use crate::web::App;
use crate::web::body::Received;
use crate::web::extract::{Body, Item, Query};
use crate::web::problem::Result;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(ledger))
        .routes(routes!(ledger_csv))
        .routes(routes!(burn_down))
        .routes(routes!(attention))
        .routes(routes!(list_notes, add_note))
        .routes(routes!(withdraw_note))
        .routes(routes!(list_skip_lists))
        .routes(routes!(check_skip_list))
        .routes(routes!(skip_list_entries, push_skip_list, remove_skip_list))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct OfPlatform {
    /// Default: every platform.
    platform: Option<Platform>,
    /// Such as `python=3.12`. By default, each platform's lowest.
    series: Option<String>,
}

/// List the open gaps of every platform's latest complete run
#[utoipa::path(
    get,
    path = "/ledger",
    params(LedgerFilter, Paging),
    responses((status = OK, body = Ledger))
)]
async fn ledger(
    gaps: Gaps,
    Query(filter): Query<LedgerFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Ledger>> {
    Ok(Json(list::page(&gaps, filter, paging).await?))
}

/// Export the ledger
#[utoipa::path(
    get,
    path = "/ledger.csv",
    params(LedgerFilter),
    responses((status = OK, content_type = "text/csv", body = String))
)]
async fn ledger_csv(
    State(app): State<App>,
    gaps: Gaps,
    Query(filter): Query<LedgerFilter>,
) -> Result<Response> {
    let export = list::csv(&gaps, filter).await?;
    csv_download(&app, &format!("{}-ledger.csv", gaps.project.name), export)
}

/// Count gaps by category over time, oldest first
#[utoipa::path(
    get,
    path = "/ledger/burn-down",
    params(OfPlatform, Paging),
    responses((status = OK, body = Page<BurnDownPoint>))
)]
async fn burn_down(
    gaps: Gaps,
    Query(chosen): Query<OfPlatform>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<BurnDownPoint>>> {
    let gaps = gaps.waiting(Wait::Forever);
    let points =
        burn_down::points(&gaps, chosen.platform.as_ref(), chosen.series.as_deref()).await?;
    Ok(Json(paging.of(&points, BurnDownPoint::clone)))
}

/// List what needs attention, the most pressing first
#[utoipa::path(
    get,
    path = "/ledger/attention",
    params(OfConcern, Paging),
    responses((status = OK, body = Page<Attention>))
)]
async fn attention(
    gaps: Gaps,
    Query(chosen): Query<OfConcern>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Attention>>> {
    Ok(Json(attention::page(&gaps, chosen.concern, paging).await?))
}

/// List triage notes, newest first
#[utoipa::path(
    get,
    path = "/notes",
    params(Paging),
    responses((status = OK, body = Page<NoteEntry>))
)]
async fn list_notes(
    results: StoredResults,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<NoteEntry>>> {
    Ok(Json(notes::list(&results, paging).await?))
}

/// Give some gaps a reason (edit)
#[utoipa::path(
    post,
    path = "/notes",
    request_body = NewNote,
    responses((status = CREATED, body = NoteEntry))
)]
async fn add_note(
    access: Access,
    Body(new): Body<NewNote>,
) -> Result<(StatusCode, Json<NoteEntry>)> {
    Ok((StatusCode::CREATED, Json(notes::add(&access, new).await?)))
}

/// Withdraw a triage note (edit)
#[utoipa::path(delete, path = "/notes/{note}", responses((status = OK, body = NoteEntry)))]
async fn withdraw_note(access: Access, Item(note): Item<i64>) -> Result<Json<NoteEntry>> {
    Ok(Json(notes::withdraw(&access, note).await?))
}

/// List skip lists
#[utoipa::path(
    get,
    path = "/skip-lists",
    params(Paging),
    responses((status = OK, body = Page<ListInfo>))
)]
async fn list_skip_lists(
    access: Access,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<ListInfo>>> {
    Ok(Json(skip_lists::list(&access.project, paging)))
}

/// List a skip list's entries
#[utoipa::path(
    get,
    path = "/skip-lists/{name}",
    params(EntryFilter, Paging),
    responses((status = OK, body = Page<ListEntry>))
)]
async fn skip_list_entries(
    access: Access,
    Item(name): Item<String>,
    Query(filter): Query<EntryFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<ListEntry>>> {
    let entries = skip_lists::entries(&access.project, &name, filter, paging)?;
    Ok(Json(entries))
}

/// Add or replace a skip list (edit)
///
/// The body is one list, or a multipart form of the files of one.
#[utoipa::path(
    put,
    path = "/skip-lists/{name}",
    params(ListPush),
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = OK, body = ListInfo))
)]
async fn push_skip_list(
    State(app): State<App>,
    access: Access,
    Item(name): Item<String>,
    Query(push): Query<ListPush>,
    request: Request,
) -> Result<Json<ListInfo>> {
    access.require(Scope::Edit)?;
    let Received {
        inputs,
        permits: _permits,
    } = app.intake.receive(request, name.clone()).await?;
    Ok(Json(skip_lists::push(&access, &name, push, inputs).await?))
}

/// Find the entries of a skip list that can go (upload)
///
/// The body is one list, or a multipart form of the files of one. Nothing is stored.
#[utoipa::path(
    post,
    path = "/skip-list-check",
    params(ListCheck),
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = OK, body = ListVerdicts))
)]
async fn check_skip_list(
    State(app): State<App>,
    access: Access,
    Query(check): Query<ListCheck>,
    request: Request,
) -> Result<Json<ListVerdicts>> {
    access.require(Scope::Upload)?;
    let Received {
        inputs,
        permits: _permits,
    } = app.intake.receive(request, "skips".into()).await?;
    Ok(Json(skip_lists::check(&access, check, inputs).await?))
}

/// Remove a skip list (edit)
#[utoipa::path(delete, path = "/skip-lists/{name}", responses((status = OK, body = ListInfo)))]
async fn remove_skip_list(access: Access, Item(name): Item<String>) -> Result<Json<ListInfo>> {
    Ok(Json(skip_lists::remove(&access, &name).await?))
}
