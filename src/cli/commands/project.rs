//! `onpar project` and `onpar prune`.

use anyhow::Result;
use serde_json::{Value, json};

use crate::cli::client::{Payload, Server};
use crate::cli::output::{Output, items, json_table, plain, warn};
use crate::cli::remote::Remote;
use crate::parity::Platform;
use crate::parity::display::plural;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a project; needs the admin token
    #[command(after_help = "Example:\n  onpar project create torch --baseline cuda/h100")]
    Create {
        name: String,
        /// The platform that others are compared with; a backend alone, such as cuda, means its first platform
        #[arg(long)]
        baseline: Platform,
        /// Require a token for reading
        #[arg(long)]
        private: bool,
        #[command(flatten)]
        settings: Settings,
        #[command(flatten)]
        output: Output,
        #[command(flatten)]
        server: Server,
    },
    /// List the projects
    #[command(after_help = "Example:\n  onpar project list --url https://onpar.example.com")]
    List {
        #[command(flatten)]
        output: Output,
        #[command(flatten)]
        server: Server,
    },
    /// Show a project's settings and platforms
    #[command(after_help = "Example:\n  onpar project show --project torch")]
    Show(Remote),
    /// Change a project's settings
    #[command(
        after_help = "Example:\n  onpar project set --project torch --github-repositories ROCm/pytorch"
    )]
    Set {
        /// Whether reading requires a token. Needs the admin token
        #[arg(long, value_name = "true|false")]
        private: Option<bool>,
        /// The repositories whose workflows may upload by OIDC; none if left empty. Needs the admin token
        #[arg(long, value_name = "OWNER/NAME", num_args = 0..)]
        github_repositories: Option<Vec<String>>,
        #[command(flatten)]
        settings: Settings,
        #[command(flatten)]
        remote: Remote,
    },
    /// Change the baseline from a date; earlier runs keep theirs
    #[command(
        after_help = "Example:\n  onpar project baseline cuda/b200 --from 2026-03-01 --project torch"
    )]
    Baseline {
        platform: Platform,
        /// A date or a time [default: now]
        #[arg(long)]
        from: Option<String>,
        #[command(flatten)]
        remote: Remote,
    },
    /// Rename a platform; uploads and links under the old name still reach it
    #[command(
        after_help = "Example:\n  onpar project rename-platform rocm/gfx950 rocm/mi350 --project torch"
    )]
    RenamePlatform {
        platform: Platform,
        name: Platform,
        #[command(flatten)]
        remote: Remote,
    },
    /// Take a platform off the overview, the ledger and new releases
    #[command(after_help = "Example:\n  onpar project retire-platform rocm/mi200 --project torch")]
    RetirePlatform {
        platform: Platform,
        /// Bring the platform back
        #[arg(long)]
        undo: bool,
        #[command(flatten)]
        remote: Remote,
    },
}

#[derive(clap::Args, serde::Serialize)]
pub struct Settings {
    /// The branch that the overview shows; a new project starts with main
    #[arg(long, value_name = "BRANCH")]
    default_branch: Option<String>,
    /// One line about the project
    #[arg(long)]
    description: Option<String>,
    /// The repository's web address, to which commits link
    #[arg(long, value_name = "URL")]
    repository: Option<String>,
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Create {
                name,
                baseline,
                private,
                settings,
                output,
                mut server,
            } => {
                server.prefers_admin = true;
                let mut request = json!(settings);
                request["name"] = json!(name);
                request["baseline"] = json!(baseline);
                request["private"] = json!(private);
                let created = server.call("POST", "/api/v1/projects", &Payload::Json(request))?;
                output.show(&created, |created| {
                    format!("{}/p/{}", server.url(), plain(&created["name"]))
                })
            }
            Self::List { output, mut server } => {
                server.prefers_admin = true;
                let keys = [
                    "name",
                    "baseline",
                    "default_branch",
                    "private",
                    "description",
                ];
                output.show(&server.get_all_pages("/api/v1/projects", "")?, |list| {
                    json_table(&list["items"], &keys)
                })
            }
            Self::Show(remote) => show(&remote, &remote.get("")?),
            Self::Set {
                private,
                github_repositories,
                settings,
                mut remote,
            } => {
                remote.server.prefers_admin = true;
                let mut request = json!(settings);
                request["private"] = json!(private);
                request["github_repositories"] = json!(github_repositories);
                update(remote, "PATCH", "", request)
            }
            Self::Baseline {
                platform,
                from,
                remote,
            } => update(
                remote,
                "POST",
                "/baselines",
                json!({ "platform": platform, "from": from }),
            ),
            Self::RenamePlatform {
                platform,
                name,
                remote,
            } => update(
                remote,
                "PATCH",
                "/platforms",
                json!({ "platform": platform, "name": name }),
            ),
            Self::RetirePlatform {
                platform,
                undo,
                remote,
            } => update(
                remote,
                "PATCH",
                "/platforms",
                json!({ "platform": platform, "retired": !undo }),
            ),
        }
    }
}

/// Sends a change, and prints the project as it then is.
fn update(remote: Remote, method: &str, path: &str, change: Value) -> Result<()> {
    show(&remote, &remote.send_json(method, path, change)?)
}

fn show(remote: &Remote, project: &Value) -> Result<()> {
    items(&project["warnings"]).map(plain).for_each(warn);
    remote.output.show(project, project_text)
}

fn project_text(project: &Value) -> String {
    let keys = [
        "name",
        "baseline",
        "default_branch",
        "private",
        "repository",
        "github_repositories",
    ];
    let platforms = json_table(
        &project["platforms"],
        &["platform", "retired", "former_names"],
    );
    format!("{}\n{platforms}", json_table(&json!([project]), &keys))
}

/// Delete old runs' results; releases, trend points and gap ages stay. Needs the admin token
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  onpar prune --project torch --older-than 30 --branch 'pr/*' --dry-run"
)]
pub struct Prune {
    /// Only runs whose commit is older than this
    #[arg(long, value_name = "DAYS")]
    older_than: u16,
    /// Only runs of branches that match this glob, with pr/N for a pull request; may be repeated
    #[arg(long)]
    branch: Vec<String>,
    /// Only report what would be deleted
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Prune {
    pub fn run(mut self) -> Result<()> {
        self.remote.server.prefers_admin = true;
        let request = json!({ "older_than": self.older_than, "branches": self.branch, "dry_run": self.dry_run });
        self.remote.output.show(&self.remote.send_json("POST", "/prune", request)?, |pruned| {
            let [runs, spared] = ["runs", "spared"].map(|key| plural(items(&pruned[key]).count(), "run"));
            let verb = if self.dry_run { "Would delete" } else { "Deleted" };
            let bytes = indicatif::HumanBytes(pruned["bytes"].as_u64().unwrap_or_default());
            let messages = match pruned["messages"].as_u64().unwrap_or_default() {
                0 => String::new(),
                count => format!(" and {} that nothing refers to", plural(count as usize, "message")),
            };
            format!("{verb} the results of {runs} ({bytes}){messages}, keeping {spared} still in use")
        })
    }
}
