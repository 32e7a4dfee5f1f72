//! Projects, their settings and their tokens.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::report::admin::{NewToken, RevokedTokens, Scope, SignInLink, Token, TokenRequest};
use crate::report::projects::{
    NewBaseline, NewProject, PlatformChange, ProjectChange, ProjectInfo, PruneRequest, Pruned,
};
use crate::service::admin::platforms;
use crate::service::admin::projects;
use crate::service::admin::prune;
use crate::service::admin::roles::{self, Roles};
use crate::service::admin::sessions;
use crate::service::admin::tokens;
use crate::service::{Access, Caller, KeyedWrite, Page, Paging};
use crate::web::App;
use crate::web::SIGN_IN_LINK_PATH;
use crate::web::extract::{Body, Item, Query};
use crate::web::problem::Result;
use crate::web::site::Site;

/// Returns the routes that are not below one project.
pub fn top_routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(list_projects, create_project))
}

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_roles, replace_roles))
        .routes(routes!(get_project, change_project))
        .routes(routes!(change_baseline))
        .routes(routes!(change_platform))
        .routes(routes!(list_tokens, create_token))
        .routes(routes!(revoke_token))
        .routes(routes!(create_sign_in_link))
        .routes(routes!(prune))
}

/// List the projects that the caller may read
#[utoipa::path(
    get,
    path = "/api/v1/projects",
    params(Paging),
    responses((status = OK, body = Page<ProjectInfo>))
)]
async fn list_projects(
    State(app): State<App>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<ProjectInfo>>> {
    let readable = Access::all(&app.service, &caller).await?;
    let page = paging.of(&readable, |access| projects::info(&access.project));
    Ok(Json(page))
}

/// Create a project (admin)
#[utoipa::path(
    post,
    path = "/api/v1/projects",
    request_body = NewProject,
    responses((status = CREATED, body = ProjectInfo))
)]
async fn create_project(
    State(app): State<App>,
    caller: Caller,
    keyed_write: Option<Extension<Arc<KeyedWrite>>>,
    Body(new): Body<NewProject>,
) -> Result<(StatusCode, Json<ProjectInfo>)> {
    let keyed_write = keyed_write.map(|Extension(write)| write);
    let access = projects::create(&app.service, caller, keyed_write.as_deref(), new).await?;
    Ok((StatusCode::CREATED, Json(projects::info(&access.project))))
}

/// Get a project's settings and platforms
#[utoipa::path(get, path = "/", responses((status = OK, body = ProjectInfo)))]
async fn get_project(access: Access) -> Result<Json<ProjectInfo>> {
    Ok(Json(projects::info(&access.project)))
}

/// Change a project's settings (edit)
#[utoipa::path(
    patch,
    path = "/",
    request_body = ProjectChange,
    responses((status = OK, body = ProjectInfo))
)]
async fn change_project(
    access: Access,
    Body(change): Body<ProjectChange>,
) -> Result<Json<ProjectInfo>> {
    Ok(Json(projects::change(&access, change).await?))
}

/// Change the baseline from a date (edit)
#[utoipa::path(
    post,
    path = "/baselines",
    request_body = NewBaseline,
    responses((status = OK, body = ProjectInfo))
)]
async fn change_baseline(
    access: Access,
    Body(new): Body<NewBaseline>,
) -> Result<Json<ProjectInfo>> {
    Ok(Json(projects::change_baseline(&access, new).await?))
}

/// Rename or retire a platform (edit)
#[utoipa::path(
    patch,
    path = "/platforms",
    request_body = PlatformChange,
    responses((status = OK, body = ProjectInfo))
)]
async fn change_platform(
    access: Access,
    Body(change): Body<PlatformChange>,
) -> Result<Json<ProjectInfo>> {
    Ok(Json(platforms::change(&access, change).await?))
}

/// List tokens (admin)
#[utoipa::path(get, path = "/tokens", params(Paging), responses((status = OK, body = Page<Token>)))]
async fn list_tokens(access: Access, Query(paging): Query<Paging>) -> Result<Json<Page<Token>>> {
    Ok(Json(tokens::list(&access, paging).await?))
}

/// Create a token (admin)
#[utoipa::path(
    post,
    path = "/tokens",
    request_body = TokenRequest,
    responses((status = CREATED, body = NewToken))
)]
async fn create_token(
    access: Access,
    Body(request): Body<TokenRequest>,
) -> Result<(StatusCode, Json<NewToken>)> {
    let token = tokens::create(&access, request).await?;
    Ok((StatusCode::CREATED, Json(token)))
}

/// Revoke the token with this id, or else every token with this name (admin)
#[utoipa::path(
    delete,
    path = "/tokens/{name_or_id}",
    responses((status = OK, body = RevokedTokens))
)]
async fn revoke_token(access: Access, Item(token): Item<String>) -> Result<Json<RevokedTokens>> {
    Ok(Json(tokens::revoke(&access, &token).await?))
}

/// Make a link that signs a browser in with this token, once (any token)
#[utoipa::path(post, path = "/sign-in-links", responses((status = CREATED, body = SignInLink)))]
async fn create_sign_in_link(
    State(app): State<App>,
    access: Access,
    site: Site,
) -> Result<(StatusCode, Json<SignInLink>)> {
    if !access.is_member() {
        return Err(access.caller.refusal(Scope::Read).into());
    }
    let begun = sessions::new_link(&app.service, &access.caller).await?;
    let page = site
        .link(SIGN_IN_LINK_PATH)
        .and("project", &access.project.name);
    let link = SignInLink {
        url: site.absolute(page.and("code", begun.secret)),
        expires_at: begun.expires_at,
    };
    Ok((StatusCode::CREATED, Json(link)))
}

/// Delete old runs' results (admin)
#[utoipa::path(
    post,
    path = "/prune",
    request_body = PruneRequest,
    responses((status = OK, body = Pruned))
)]
async fn prune(access: Access, Body(request): Body<PruneRequest>) -> Result<Json<Pruned>> {
    Ok(Json(prune::prune(&access, request).await?))
}

/// List the roles of people who sign in (admin)
#[utoipa::path(get, path = "/roles", responses((status = OK, body = Roles)))]
async fn list_roles(access: Access) -> Result<Json<Roles>> {
    Ok(Json(roles::list(&access)?))
}

/// Replace those roles (admin)
#[utoipa::path(put, path = "/roles", request_body = Roles, responses((status = OK, body = Roles)))]
async fn replace_roles(access: Access, Body(new): Body<Roles>) -> Result<Json<Roles>> {
    Ok(Json(roles::replace(&access, new).await?))
}
