//! `onpar serve`.

use std::io::IsTerminal;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use ipnet::IpNet;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing_subscriber::EnvFilter;

use super::database::{Database, PrivatePostgres, connect};
use crate::cli::environment::{env_var, non_empty};
use crate::cli::output::print;
use crate::clock::Clock;
use crate::formats::Limits;
use crate::notify::{Guard, Mail, Notifier};
use crate::service::admin::sessions;
use crate::service::admin::tokens::first_admin_token;
use crate::service::{self, Service, background, demo};
use crate::store::{Address, Db};
use crate::web::{self, Clients, PublicUrl};

/// How long running requests may take to finish after a signal. `docker-compose.yml` waits longer
/// than this.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(20);
/// How long blocking tasks may take to finish after that.
const RUNTIME_SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);
const DEFAULT_LOG_FILTER: &str = "warn,onpar=info";
/// The upper bounds, in seconds, of the buckets in which `/metrics` counts durations.
const DURATION_BUCKETS: [f64; 7] = [0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0];
const METRICS_UPKEEP_INTERVAL: Duration = Duration::from_secs(10);
/// A pebibyte. The limit keeps the size in bytes from overflowing.
const MAX_CACHE_MIB: u64 = 1024 * 1024 * 1024;
const MIN_TOKEN_LENGTH: usize = 16;
const GITHUB_ISSUER: &str = "https://token.actions.githubusercontent.com";

/// Run the service
///
/// The admin token is ONPAR_ADMIN_TOKEN. Without it, the first start makes one and prints it once.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  onpar serve --demo
  DATABASE_URL=postgres://onpar@db/onpar onpar serve --listen 0.0.0.0:8080")]
pub struct Serve {
    /// The address to listen on
    #[arg(
        long,
        env = "ONPAR_LISTEN",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:8080"
    )]
    listen: String,
    /// Fill an empty database with generated history
    #[arg(long)]
    demo: bool,
    /// The address that others use, with any path prefix of a proxy [default: the request's host]
    #[arg(long, env = "ONPAR_PUBLIC_URL", value_name = "URL")]
    public_url: Option<String>,
    /// A folder that scripts/package filled, whose client CI jobs can then download from this
    /// server
    #[arg(long, env = "ONPAR_CLIENT_DIR", value_name = "DIR")]
    client_dir: Option<PathBuf>,
    /// Who signs the OIDC tokens of GitHub Actions; GitHub Enterprise Server has its own
    #[arg(long, env = "ONPAR_OIDC_ISSUER", value_name = "URL", default_value = GITHUB_ISSUER)]
    oidc_issuer: String,
    /// Memory for decoded runs and comparisons, in MiB
    #[arg(long, env = "ONPAR_CACHE_MIB", value_name = "N", default_value_t = 128)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..MAX_CACHE_MIB))]
    cache_mib: u64,
    /// The most uploads in progress at once; more get a 503
    #[arg(
        long,
        env = "ONPAR_MAX_UPLOADS",
        value_name = "N",
        default_value_t = 128
    )]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    max_uploads: u16,
    /// Drop a client that sends or receives nothing for this long
    #[arg(
        long,
        env = "ONPAR_STALL_SECONDS",
        value_name = "N",
        default_value_t = 30
    )]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    stall_seconds: u16,
    /// The team's OpenID Connect provider, for signing in; the client's secret is
    /// ONPAR_LOGIN_CLIENT_SECRET
    #[arg(
        long,
        env = "ONPAR_LOGIN_ISSUER",
        value_name = "URL",
        requires = "login_client_id"
    )]
    login_issuer: Option<String>,
    /// onpar's client id at that provider
    #[arg(
        long,
        env = "ONPAR_LOGIN_CLIENT_ID",
        value_name = "ID",
        requires = "login_issuer"
    )]
    login_client_id: Option<String>,
    /// The scopes to ask it for besides openid; some providers need groups
    #[arg(
        long,
        env = "ONPAR_LOGIN_SCOPES",
        value_name = "SCOPES",
        value_delimiter = ',',
        default_value = "email"
    )]
    login_scopes: Vec<String>,
    /// Networks that subscriptions may reach although they are private, such as 10.1.0.0/16
    #[arg(
        long,
        env = "ONPAR_NOTIFY_ALLOW",
        value_name = "NETWORKS",
        value_delimiter = ','
    )]
    #[arg(value_parser = parse_network)]
    notify_allow: Vec<IpNet>,
    /// The server for email, such as smtps://user:password@host or smtp://host:587?tls=required
    #[arg(
        long,
        env = "ONPAR_SMTP_URL",
        value_name = "URL",
        requires = "mail_from",
        hide_env_values = true
    )]
    smtp_url: Option<String>,
    /// The sender of email
    #[arg(long, env = "ONPAR_MAIL_FROM", value_name = "ADDRESS")]
    mail_from: Option<lettre::message::Mailbox>,
    #[command(flatten)]
    database: Database,
    #[command(flatten)]
    limits: Limits,
}

/// Parses a network such as `10.1.0.0/16`, or a single address.
fn parse_network(text: &str) -> Result<IpNet, ipnet::AddrParseError> {
    let text = text.trim();
    match text.parse::<IpAddr>() {
        Ok(address) => Ok(address.into()),
        Err(_) => text.parse(),
    }
}

/// The settings that are checked before the port or the database is touched.
struct CheckedSettings {
    admin_token: Option<String>,
    public_url: Option<PublicUrl>,
    clients: Clients,
}

impl Serve {
    pub fn run(self, clock: Clock) -> Result<()> {
        start_logging();
        let settings = CheckedSettings {
            admin_token: admin_token_from_env()?,
            public_url: self.public_url()?,
            clients: self.clients()?,
        };

        // The port is bound first, so that a port in use is reported before any data is created.
        let runtime = tokio::runtime::Runtime::new()?;
        let listener = runtime.block_on(self.bind())?;
        let (address, _cluster) = self.database.locate(PrivatePostgres::Start)?;

        let result = runtime.block_on(self.serve(listener, address, settings, clock));
        runtime.shutdown_timeout(RUNTIME_SHUTDOWN_TIMEOUT);
        result
    }

    fn public_url(&self) -> Result<Option<PublicUrl>> {
        let Some(text) = non_empty(self.public_url.as_deref()) else {
            return Ok(None);
        };
        match text.parse() {
            Ok(url) => Ok(Some(url)),
            Err(advice) => Err(anyhow!("--public-url is not a URL; {advice}")),
        }
    }

    fn clients(&self) -> Result<Clients> {
        let Some(folder) = &self.client_dir else {
            return Ok(Clients::default());
        };
        Clients::in_folder(folder).with_context(|| format!("--client-dir {}", folder.display()))
    }

    async fn bind(&self) -> Result<TcpListener> {
        let address = &self.listen;
        TcpListener::bind(address).await.with_context(|| {
            format!("cannot listen on {address}; choose another address with --listen")
        })
    }

    /// Serves until the process is told to stop.
    async fn serve(
        self,
        listener: TcpListener,
        address: Address,
        settings: CheckedSettings,
        clock: Clock,
    ) -> Result<()> {
        let mut signals = Signals::install()?;
        // An upgrade may take minutes. If it is stopped, the next start goes on with it.
        let db = tokio::select! {
            db = connect_and_upgrade(address) => db?,
            () = signals.wait_for_stop() => {
                tracing::info!("shutting down before the database is ready");
                return Ok(());
            }
        };
        let metrics = start_metrics()?;

        let service = Service::new(db.clone(), self.service_options(&settings, clock)?);
        self.prepare(&service).await?;

        let local_address = reachable_address(&listener)?;
        let site = match &settings.public_url {
            Some(url) => url.to_string(),
            None => format!("http://{local_address}"),
        };
        print_first_link(&service, &site).await?;
        let web_options = self.web_options(settings, metrics);
        let stall = web_options.stall;
        let router = web::router(service.clone(), web_options);
        // Dropping the sender makes the server stop taking connections.
        let (stop, stop_signal) = tokio::sync::oneshot::channel::<()>();
        let server = tokio::spawn(web::connection::serve(listener, router, stall, stop_signal));
        let background = tokio::spawn(background::run(service));
        print(&format!("onpar is at http://{local_address}"))?;

        signals.wait_for_stop().await;
        tracing::info!("shutting down");
        background.abort();
        drop(stop);

        let finish = async {
            let _ = server.await;
            db.close().await;
        };
        if tokio::time::timeout(SHUTDOWN_TIMEOUT, finish)
            .await
            .is_err()
        {
            tracing::warn!("some requests did not finish in time, and were dropped");
        }
        Ok(())
    }

    /// Does what must be done before the first request.
    async fn prepare(&self, service: &Service) -> Result<()> {
        if let Some(token) = first_admin_token(service).await? {
            print(&format!(
                "The admin token, shown this once:\n  export ONPAR_ADMIN_TOKEN={token}"
            ))?;
        }
        if self.demo {
            demo::fill(service).await?;
        }
        background::prepare(service).await;
        Ok(())
    }

    fn service_options(
        &self,
        settings: &CheckedSettings,
        clock: Clock,
    ) -> Result<service::Options> {
        let guard = Guard {
            allowed: self.notify_allow.as_slice().into(),
        };
        let mail = self.mail()?;
        Ok(service::Options {
            limits: self.limits.clone(),
            admin_token: settings.admin_token.clone(),
            cache_mib: self.cache_mib,
            notifier: Notifier { guard, mail },
            public_url: settings.public_url.as_ref().map(PublicUrl::to_string),
            clock,
        })
    }

    fn mail(&self) -> Result<Option<Mail>> {
        let (Some(url), Some(sender)) = (&self.smtp_url, &self.mail_from) else {
            return Ok(None);
        };
        let mail = Mail::new(url, sender.clone())
            .context("--smtp-url must be like smtps://user:password@host")?;
        Ok(Some(mail))
    }

    fn web_options(&self, settings: CheckedSettings, metrics: PrometheusHandle) -> web::Options {
        web::Options {
            login: self.login(),
            clients: settings.clients,
            public_url: settings.public_url,
            oidc_issuer: self.oidc_issuer.clone(),
            stall: Duration::from_secs(self.stall_seconds.into()),
            max_uploads: self.max_uploads.into(),
            metrics,
        }
    }

    /// Returns the provider through which people sign in, if one is configured.
    fn login(&self) -> Option<web::Login> {
        Some(web::Login {
            issuer: self.login_issuer.clone()?,
            client_id: self.login_client_id.clone()?,
            client_secret: env_var("ONPAR_LOGIN_CLIENT_SECRET"),
            scopes: self.login_scopes.clone(),
        })
    }
}

async fn connect_and_upgrade(address: Address) -> Result<Db> {
    let db = connect(address, Service::connections()).await?;
    db.migrate().await?;
    Ok(db)
}

/// The server's signal handlers, which are in force once they are installed.
struct Signals {
    terminate: Signal,
    interrupt: Signal,
    /// Without a handler, a write past the limit on file sizes would kill the server. With one,
    /// it fails only that upload.
    _file_too_large: Signal,
}

impl Signals {
    fn install() -> std::io::Result<Self> {
        let file_too_large = SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw());
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            _file_too_large: signal(file_too_large)?,
        })
    }

    async fn wait_for_stop(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

/// On an empty server, prints a link that signs the admin in.
async fn print_first_link(service: &Service, site: &str) -> Result<()> {
    if let Some(link) = sessions::first_link(service).await? {
        let url = format!("{site}{}?code={}", web::SIGN_IN_LINK_PATH, link.secret);
        eprintln!("This link signs you in as the admin, once, within an hour:\n  {url}");
    }
    Ok(())
}

fn start_logging() {
    let filter = EnvFilter::try_from_env("ONPAR_LOG").unwrap_or_else(|_| DEFAULT_LOG_FILTER.into());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .log_internal_errors(false)
        .init();
}

/// Returns `ONPAR_ADMIN_TOKEN` if it is set, and warns if it is weak.
fn admin_token_from_env() -> Result<Option<String>> {
    let Some(value) = env_var("ONPAR_ADMIN_TOKEN") else {
        return Ok(None);
    };

    let token = value.trim();
    ensure!(!token.is_empty(), "ONPAR_ADMIN_TOKEN is blank");
    if token.len() < MIN_TOKEN_LENGTH {
        tracing::warn!(
            "ONPAR_ADMIN_TOKEN is easy to guess; use at least {MIN_TOKEN_LENGTH} random characters"
        );
    }
    Ok(Some(token.to_owned()))
}

/// Returns an address at which this machine reaches the listener. `0.0.0.0` is not one.
fn reachable_address(listener: &TcpListener) -> Result<SocketAddr> {
    let mut address = listener.local_addr()?;
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    Ok(address)
}

/// Starts to record metrics, and returns the handle that renders them.
fn start_metrics() -> Result<PrometheusHandle> {
    let metrics = PrometheusBuilder::new()
        .set_buckets(&DURATION_BUCKETS)?
        .install_recorder()?;
    tokio::spawn(run_upkeep(metrics.clone()));
    Ok(metrics)
}

/// Aggregates the samples that no scrape has collected, which would otherwise pile up.
async fn run_upkeep(metrics: PrometheusHandle) {
    loop {
        tokio::time::sleep(METRICS_UPKEEP_INTERVAL).await;
        metrics.run_upkeep();
    }
}

#[cfg(test)]
mod tests {
    use super::SHUTDOWN_TIMEOUT;

    #[test]
    fn compose_waits_for_the_shutdown() {
        let compose = include_str!("../../../docker-compose.yml");
        let pattern = regex::regex!(r"(?m)^\s*stop_grace_period: (\d+)s$");
        let grace_seconds: u64 = pattern.captures(compose).unwrap()[1].parse().unwrap();

        assert!(grace_seconds >= SHUTDOWN_TIMEOUT.as_secs() + 5);
    }
}
