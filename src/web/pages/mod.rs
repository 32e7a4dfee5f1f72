//! The pages. Each is a GET address that can be shared, and works without JavaScript.
//!
//! A handler extracts a `Frame`, calls the service, and renders a struct through its template in
//! `templates/`. The methods that templates call to write values are in `show`.

mod activity;
pub mod charts;
mod compare;
mod comparison_head;
mod concerns;
mod errors;
mod fleet;
mod forms;
mod frame;
mod ledger;
mod movement;
mod overview;
mod query;
mod releases;
mod rules;
mod runs;
mod set_up;
mod settings;
mod shell;
mod show;
mod sign_in;
mod subscriptions;
mod support;
mod tests;
mod trend;
mod triage;

use axum::routing::{get, post};
use axum::{Router, middleware};
use tower_http::csrf::CsrfLayer;

pub use self::errors::not_found;
use super::App;

/// Returns the routes of all pages.
pub fn routes(app: &App) -> Router<App> {
    let project = Router::new()
        .merge(result_routes())
        .merge(ledger_routes())
        .merge(release_routes())
        .merge(activity_routes())
        .merge(account_routes());

    Router::new()
        .route("/", get(overview::projects))
        .route("/sign-in/callback", get(sign_in::from_provider))
        .route(super::SIGN_IN_LINK_PATH, get(sign_in::with_link))
        .nest("/p/{project}", project)
        .layer(CsrfLayer::new())
        .layer(middleware::from_fn_with_state(app.clone(), errors::as_page))
}

fn result_routes() -> Router<App> {
    Router::new()
        .route("/", get(overview::overview))
        .route("/trend", get(trend::show))
        .route("/support", get(support::latest))
        .route("/compare", get(compare::tests))
        .route("/compare/timing", get(compare::timing))
        .route("/movement", get(movement::show))
        .route("/runs", get(runs::list))
        .route("/runs/{run}", get(runs::show).post(runs::correct))
        .route("/test", get(tests::history))
        .route("/search", get(tests::search))
        .route("/flaky", get(tests::flaky))
        .route("/suggest", get(query::suggest))
}

fn ledger_routes() -> Router<App> {
    Router::new()
        .route("/ledger", get(ledger::gaps))
        .route("/ledger/attention", get(ledger::attention))
        .route("/ledger/sources", get(ledger::sources))
        .route("/skip-lists/{name}", get(ledger::skip_list))
        .route("/triage", get(triage::form).post(triage::save))
        .route("/notes/{note}/withdraw", post(triage::withdraw))
        .route("/rules", get(rules::show).post(rules::edit))
}

fn release_routes() -> Router<App> {
    Router::new()
        .route("/releases", get(releases::list).post(releases::create))
        .route(
            "/releases/{name}",
            get(releases::show).post(releases::supersede),
        )
        .route("/releases/{name}/gaps", get(releases::gaps))
        .route("/releases/{name}/support", get(support::of_release))
        .route("/releases/{name}/compare", get(releases::compare))
}

fn activity_routes() -> Router<App> {
    Router::new()
        .route("/activity", get(activity::events))
        .route("/report", get(activity::report))
        .route(
            "/subscriptions",
            get(subscriptions::show).post(subscriptions::add),
        )
        .route(
            "/subscriptions/{subscription}/test",
            post(subscriptions::send_test),
        )
        .route(
            "/subscriptions/{subscription}/remove",
            post(subscriptions::remove),
        )
}

/// Signing in, and setting a project up.
fn account_routes() -> Router<App> {
    Router::new()
        .route("/sign-in", get(sign_in::form).post(sign_in::with_token))
        .route("/sign-in/provider", get(sign_in::to_provider))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/set-up", get(set_up::show))
        .route("/settings", get(settings::show).post(settings::change))
        .route("/settings/baseline", post(settings::change_baseline))
        .route("/settings/platform", post(settings::change_platform))
        .route("/settings/roles", post(settings::replace_roles))
        .route("/settings/tokens", post(settings::create_token))
        .route(
            "/settings/tokens/{token_id}/revoke",
            post(settings::revoke_token),
        )
}
