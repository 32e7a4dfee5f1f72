//! `onpar serve`.

use std::io::IsTerminal;
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ipnet::IpNet;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use super::database::{Database, PrivatePostgres, connect};
use crate::cli::client::env_var;
use crate::cli::output::print;
use crate::clock::Clock;
use crate::formats::Limits;
use crate::notify::{Guard, Mail, Notifier};
use crate::service::admin::tokens::first_admin_token;
use crate::service::{self, Service, background, demo};
use crate::store::Address;
use crate::web::{self, Clients, PublicUrl};

/// How long running requests may take to finish after a signal. `docker-compose.yml` waits longer than this.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(20);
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
    /// A folder that scripts/package filled, whose client CI jobs can then download from this server
    #[arg(long, env = "ONPAR_CLIENT_DIR", value_name = "DIR")]
    client_dir: Option<PathBuf>,
    /// Who signs the OIDC tokens of GitHub Actions; GitHub Enterprise Server has its own
    #[arg(long, env = "ONPAR_OIDC_ISSUER", value_name = "URL", default_value = GITHUB_ISSUER)]
    oidc_issuer: String,
    /// Memory for decoded runs and comparisons, in MiB
    #[arg(long, env = "ONPAR_CACHE_MIB", value_name = "N", default_value_t = 128, value_parser = clap::value_parser!(u64).range(1..1 << 30))]
    cache_mib: u64,
    /// The most uploads in progress at once; more get a 503
    #[arg(long, env = "ONPAR_MAX_UPLOADS", value_name = "N", default_value_t = 128, value_parser = clap::value_parser!(u16).range(1..))]
    max_uploads: u16,
    /// Drop a client that sends or receives nothing for this long
    #[arg(long, env = "ONPAR_STALL_SECONDS", value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(u16).range(1..))]
    stall_seconds: u16,
    /// The team's OpenID Connect provider, for signing in; the client's secret is ONPAR_LOGIN_CLIENT_SECRET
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
    #[arg(long, env = "ONPAR_NOTIFY_ALLOW", value_name = "NETWORKS", value_delimiter = ',', value_parser = network)]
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

fn network(text: &str) -> Result<IpNet, ipnet::AddrParseError> {
    text.trim()
        .parse::<IpAddr>()
        .map(IpNet::from)
        .or_else(|_| text.trim().parse())
}

impl Serve {
    pub fn run(self, clock: Clock) -> Result<()> {
        let filter =
            EnvFilter::try_from_env("ONPAR_LOG").unwrap_or_else(|_| "warn,onpar=info".into());
        let log = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_target(false)
            .with_writer(std::io::stderr);
        log.with_ansi(std::io::stderr().is_terminal())
            .log_internal_errors(false)
            .init();
        let admin_token = env_var("ONPAR_ADMIN_TOKEN").map(|token| token.trim().to_owned());
        if admin_token
            .as_ref()
            .is_some_and(|token| token.len() < MIN_TOKEN_LENGTH)
        {
            tracing::warn!(
                "ONPAR_ADMIN_TOKEN is easy to guess; use at least {MIN_TOKEN_LENGTH} random characters"
            );
        }
        ensure!(
            admin_token.as_deref() != Some(""),
            "ONPAR_ADMIN_TOKEN is blank"
        );
        let public_url = self
            .public_url
            .as_deref()
            .filter(|url| !url.is_empty())
            .map(str::parse)
            .transpose();
        let public_url =
            public_url.map_err(|advice| anyhow::anyhow!("--public-url is not a URL; {advice}"))?;
        let clients = match &self.client_dir {
            Some(folder) => Clients::in_folder(folder)
                .with_context(|| format!("--client-dir {}", folder.display()))?,
            None => Clients::default(),
        };
        let runtime = tokio::runtime::Runtime::new()?;
        // Bind first, so that a port in use is reported before any data is created.
        let advice = || {
            format!(
                "cannot listen on {}; choose another address with --listen",
                self.listen
            )
        };
        let listener = runtime
            .block_on(TcpListener::bind(&self.listen))
            .with_context(advice)?;
        let (address, _cluster) = self.database.locate(PrivatePostgres::Start)?;
        let served = runtime.block_on(self.serve(
            listener,
            address,
            admin_token,
            public_url,
            clients,
            clock,
        ));
        runtime.shutdown_timeout(Duration::from_secs(1));
        served
    }

    async fn serve(
        self,
        listener: TcpListener,
        address: Address,
        admin_token: Option<String>,
        public_url: Option<PublicUrl>,
        clients: Clients,
        clock: Clock,
    ) -> Result<()> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        // Without this handler, a write past the file size limit would kill the server instead of failing one upload.
        let _file_too_large = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
        let db = connect(address, Service::connections()).await?;
        db.migrate().await?;
        let buckets = [0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0];
        let metrics = PrometheusBuilder::new()
            .set_buckets(&buckets)?
            .install_recorder()?;
        tokio::spawn(run_upkeep(metrics.clone()));
        let mail = self
            .smtp_url
            .zip(self.mail_from)
            .map(|(url, from)| Mail::new(&url, from))
            .transpose();
        let mail = mail.context("--smtp-url must be like smtps://user:password@host")?;
        let options = service::Options {
            limits: self.limits,
            admin_token,
            cache_mib: self.cache_mib,
            notifier: Notifier {
                guard: Guard {
                    allowed: self.notify_allow.into(),
                },
                mail,
            },
            public_url: public_url.as_ref().map(PublicUrl::to_string),
            clock,
        };
        let service = Service::new(db.clone(), options);
        if let Some(token) = first_admin_token(&service).await? {
            print(&format!(
                "The admin token, shown this once:\n  export ONPAR_ADMIN_TOKEN={token}"
            ))?;
        }
        if self.demo {
            demo::fill(&service).await?;
        }
        background::prepare(&service).await;
        let mut reachable_at = listener.local_addr()?;
        if reachable_at.ip().is_unspecified() {
            reachable_at.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let stall = Duration::from_secs(self.stall_seconds.into());
        let login = self
            .login_issuer
            .zip(self.login_client_id)
            .map(|(issuer, client_id)| web::Login {
                issuer,
                client_id,
                client_secret: env_var("ONPAR_LOGIN_CLIENT_SECRET"),
                scopes: self.login_scopes,
            });
        let options = web::Options {
            login,
            clients,
            public_url,
            oidc_issuer: self.oidc_issuer,
            stall,
            max_uploads: self.max_uploads.into(),
            metrics,
        };
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        let server = tokio::spawn(web::connection::serve(
            listener,
            web::router(service.clone(), options),
            stall,
            stopped,
        ));
        let background = tokio::spawn(background::run(service));
        print(&format!("onpar is at http://{reachable_at}"))?;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("shutting down");
        background.abort();
        drop(stop);
        if tokio::time::timeout(SHUTDOWN_TIMEOUT, async { (server.await, db.close().await) })
            .await
            .is_err()
        {
            tracing::warn!("some requests did not finish in time, and were dropped");
        }
        Ok(())
    }
}

/// Aggregates the samples that no scrape has collected, which would otherwise pile up.
async fn run_upkeep(metrics: PrometheusHandle) {
    loop {
        tokio::time::sleep(Duration::from_secs(10)).await;
        metrics.run_upkeep();
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn compose_waits_for_the_shutdown() {
        let compose = include_str!("../../../docker-compose.yml");
        let seconds = compose.lines().find_map(|line| {
            line.trim()
                .strip_prefix("stop_grace_period: ")?
                .strip_suffix('s')
        });
        assert!(seconds.unwrap().parse::<u64>().unwrap() >= super::SHUTDOWN_TIMEOUT.as_secs() + 5);
    }
}
