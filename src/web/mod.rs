//! Routes, authentication and pages.

mod api;
mod assets;
mod auth;
mod body;
mod clients;
pub mod connection;
mod cookies;
mod embeds;
mod exports;
mod extract;
mod feed;
mod idempotency;
mod identity;
mod layers;
mod link;
mod login;
mod oidc;
mod pages;
mod problem;
mod site;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use metrics_exporter_prometheus::PrometheusHandle;
use tokio::sync::Semaphore;

pub use self::clients::Clients;
pub use self::login::Login;
pub use self::site::PublicUrl;
use crate::formats::Limits;
use crate::service::Service;

/// Where a sign-in link leads. Its query has the secret as `code`.
pub const SIGN_IN_LINK_PATH: &str = "/sign-in/link";

pub struct Options {
    pub public_url: Option<PublicUrl>,
    pub oidc_issuer: String,
    pub login: Option<Login>,
    pub clients: Clients,
    /// How long a client may send or read nothing before its connection is closed.
    pub stall: Duration,
    pub max_uploads: usize,
    pub metrics: PrometheusHandle,
}

/// What every handler can reach.
#[derive(Clone, derive_more::Deref)]
#[deref(forward)]
struct App(Arc<State>);

struct State {
    service: Service,
    public_url: Option<PublicUrl>,
    oidc: oidc::Verifier,
    login: Option<Login>,
    clients: Clients,
    intake: body::Intake,
    /// A permit for each export under way.
    exports: Arc<Semaphore>,
    metrics: PrometheusHandle,
}

/// Returns all of the server's routes, with their middleware.
pub fn router(service: Service, options: Options) -> Router {
    let intake = body::Intake::new(
        Limits::clone(&service.limits),
        options.max_uploads,
        options.stall,
    );
    let app = App(Arc::new(State {
        oidc: oidc::Verifier::new(options.oidc_issuer, service.clock.clone()),
        service,
        public_url: options.public_url,
        login: options.login,
        clients: options.clients,
        intake,
        exports: Arc::new(Semaphore::new(exports::AT_ONCE)),
        metrics: options.metrics,
    }));
    let routes = Router::new()
        .merge(api::routes())
        .merge(pages::routes(&app))
        .merge(embeds::routes())
        .merge(feed::routes())
        .merge(clients::routes())
        .merge(assets::routes())
        .fallback(pages::not_found)
        .method_not_allowed_fallback(problem::method_not_allowed);
    layers::around(routes, app)
}
