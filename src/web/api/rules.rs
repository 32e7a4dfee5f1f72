//! The rules file.

use axum::Json;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::parity::ledger::rule_effects::RuleUse;
use crate::parity::support::tag_use::TagUse;
use crate::report::rules::{Preview, RulesVersion};
use crate::service::ledger::preview::preview;
use crate::service::ledger::rules::{self, RulesPush};
use crate::service::{Access, Gaps, Page, Paging};
use crate::web::App;
use crate::web::extract::{Item, Query, Text};
use crate::web::problem::Result;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(get_rules, push_rules))
        .routes(routes!(preview_rules))
        .routes(routes!(rule_uses))
        .routes(routes!(tag_uses))
        .routes(routes!(rules_versions))
        .routes(routes!(rules_version))
        .routes(routes!(restore_rules))
}

/// Get today's rules
#[utoipa::path(get, path = "/rules", responses((status = OK, body = RulesVersion)))]
async fn get_rules(access: Access) -> Result<Json<RulesVersion>> {
    Ok(Json(rules::version(&access, None).await?))
}

/// Replace the rules with this onpar.toml (edit)
#[utoipa::path(
    put,
    path = "/rules",
    params(RulesPush),
    request_body(content = String, content_type = "text/plain"),
    responses((status = OK, body = RulesVersion))
)]
async fn push_rules(
    access: Access,
    Query(push): Query<RulesPush>,
    Text(text): Text,
) -> Result<Json<RulesVersion>> {
    Ok(Json(rules::push(&access, &text, push).await?))
}

/// Show what this onpar.toml would do, without storing it (any token)
#[utoipa::path(
    post,
    path = "/rules/preview",
    request_body(content = String, content_type = "text/plain"),
    responses((status = OK, body = Preview))
)]
async fn preview_rules(access: Access, Text(text): Text) -> Result<Json<Preview>> {
    Ok(Json(preview(&access, &text).await?))
}

/// List today's rules with what each matches
#[utoipa::path(
    get,
    path = "/rules/uses",
    params(Paging),
    responses((status = OK, body = Page<RuleUse>))
)]
async fn rule_uses(gaps: Gaps, Query(paging): Query<Paging>) -> Result<Json<Page<RuleUse>>> {
    let uses = rules::uses(&gaps).await?;
    Ok(Json(paging.of(&uses, RuleUse::clone)))
}

/// List the keys that today's rules give, with how many tests get each
#[utoipa::path(
    get,
    path = "/rules/tags",
    params(Paging),
    responses((status = OK, body = Page<TagUse>))
)]
async fn tag_uses(gaps: Gaps, Query(paging): Query<Paging>) -> Result<Json<Page<TagUse>>> {
    let uses = rules::tags(&gaps).await?;
    Ok(Json(paging.of(&uses, TagUse::clone)))
}

/// List the versions of the rules, newest first
#[utoipa::path(
    get,
    path = "/rules/versions",
    params(Paging),
    responses((status = OK, body = Page<RulesVersion>))
)]
async fn rules_versions(
    access: Access,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<RulesVersion>>> {
    Ok(Json(rules::versions(&access, paging).await?))
}

/// Get one version of the rules
#[utoipa::path(
    get,
    path = "/rules/versions/{version}",
    responses((status = OK, body = RulesVersion))
)]
async fn rules_version(access: Access, Item(version): Item<i32>) -> Result<Json<RulesVersion>> {
    Ok(Json(rules::version(&access, Some(version)).await?))
}

/// Make an earlier version the newest (edit)
#[utoipa::path(
    post,
    path = "/rules/versions/{version}/restore",
    responses((status = OK, body = RulesVersion))
)]
async fn restore_rules(access: Access, Item(version): Item<i32>) -> Result<Json<RulesVersion>> {
    Ok(Json(rules::restore(&access, version, None).await?))
}
