//! `onpar project`.

use anyhow::Result;
use ureq::http::Method;

use crate::cli::{cell, ci};

use crate::cli::client::{Answer, Payload, Server};
use crate::cli::output::{Output, table_text, warn_each};
use crate::cli::remote::Remote;
use crate::parity::Platform;
use crate::report::Page;
use crate::report::admin::{PlatformInfo, SignInLink};
use crate::report::projects::{
    NewBaseline, NewProject, PlatformChange, ProjectChange, ProjectInfo,
};
use crate::report::table::{Table, cells};

const PROJECTS_PATH: &str = "/api/v1/projects";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a project; needs the admin token
    #[command(after_help = "Example:\n  onpar project create torch --baseline cuda/h100")]
    Create(Create),
    /// List the projects
    #[command(after_help = "Example:\n  onpar project list --url https://onpar.example.com")]
    List(List),
    /// Show a project's settings and platforms
    #[command(after_help = "Example:\n  onpar project show --project torch")]
    Show(Remote),
    /// Print a link that signs a browser in with your token, once, within an hour
    #[command(after_help = "Example:\n  onpar project sign-in --project torch")]
    SignIn(Remote),
    /// Change a project's settings
    #[command(after_help = "Example:
  onpar project set --project torch --github-repositories ROCm/pytorch")]
    Set(Set),
    /// Change the baseline from a date; earlier runs keep theirs
    #[command(after_help = "Example:
  onpar project baseline cuda/b200 --from 2026-03-01 --project torch")]
    Baseline(Baseline),
    /// Rename a platform; uploads and links under the old name still reach it
    #[command(after_help = "Example:
  onpar project rename-platform rocm/gfx950 rocm/mi350 --project torch")]
    RenamePlatform(RenamePlatform),
    /// Take a platform off the overview, the ledger and new releases
    #[command(after_help = "Example:\n  onpar project retire-platform rocm/mi200 --project torch")]
    RetirePlatform(RetirePlatform),
}

/// The settings that both `create` and `set` take.
#[derive(clap::Args)]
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
            Self::Create(command) => command.run(),
            Self::List(command) => command.run(),
            Self::Show(remote) => show_project(&remote, &remote.get("")?),
            Self::SignIn(remote) => {
                let link: Answer<SignInLink> = remote.post("/sign-in-links")?;
                remote.output.show_answer(&link, |link| link.url.clone())
            }
            Self::Set(command) => command.run(),
            Self::Baseline(command) => command.run(),
            Self::RenamePlatform(command) => command.run(),
            Self::RetirePlatform(command) => command.run(),
        }
    }
}

#[derive(clap::Args)]
pub struct Create {
    name: String,
    /// The platform that others are compared with; a backend alone, such as cuda, means its first
    /// platform
    #[arg(long)]
    baseline: Platform,
    /// Let anyone read it, test output included
    #[arg(long)]
    public: bool,
    /// Require a token or a role for reading, which is the default
    #[arg(long, conflicts_with = "public")]
    private: bool,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    server: Server,
}

impl Create {
    fn run(mut self) -> Result<()> {
        self.server.prefers_admin = true;
        let request = NewProject {
            name: self.name,
            baseline: self.baseline,
            private: Some(self.private || !self.public),
            default_branch: self.settings.default_branch,
            description: self.settings.description,
            repository: self.settings.repository,
        };
        let payload = Payload::json(&request)?;
        let created: Answer<ProjectInfo> =
            self.server.call(Method::POST, PROJECTS_PATH, &payload)?;

        warn_each(&created.value.warnings);
        let url = format!("{}/p/{}", self.server.url(), created.value.name);
        self.output.show_answer(&created, |_| url)?;

        // Whoever reads a CI's log first could use the link, and would be the admin.
        if ci::is_in_ci() {
            return Ok(());
        }
        let path = format!("{PROJECTS_PATH}/{}/sign-in-links", created.value.name);
        let link: Answer<SignInLink> = self.server.call(Method::POST, &path, &Payload::None)?;
        eprintln!(
            "This link signs you in, once, within an hour:\n  {}",
            link.value.url
        );
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct List {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    server: Server,
}

impl List {
    fn run(mut self) -> Result<()> {
        self.server.prefers_admin = true;
        let list: Answer<Page<ProjectInfo>> = self.server.get_all_pages(PROJECTS_PATH, "")?;
        self.output
            .show_answer(&list, |list| table_text(projects_table(&list.items)))
    }
}

#[derive(clap::Args)]
pub struct Set {
    /// Whether reading requires a token. Needs the admin token
    #[arg(long, value_name = "true|false")]
    private: Option<bool>,
    /// The repositories whose workflows may upload by OIDC; none if left empty. Needs the admin
    /// token
    #[arg(long, value_name = "OWNER/NAME", num_args = 0..)]
    github_repositories: Option<Vec<String>>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    remote: Remote,
}

impl Set {
    fn run(mut self) -> Result<()> {
        self.remote.server.prefers_admin = true;
        let request = ProjectChange {
            private: self.private,
            github_repositories: self.github_repositories,
            default_branch: self.settings.default_branch,
            description: self.settings.description,
            repository: self.settings.repository,
        };
        let project = self.remote.send_json(Method::PATCH, "", &request)?;
        show_project(&self.remote, &project)
    }
}

#[derive(clap::Args)]
pub struct Baseline {
    platform: Platform,
    /// A date or a time [default: now]
    #[arg(long)]
    from: Option<String>,
    #[command(flatten)]
    remote: Remote,
}

impl Baseline {
    fn run(self) -> Result<()> {
        let request = NewBaseline {
            platform: self.platform,
            from: self.from,
        };
        let project = self
            .remote
            .send_json(Method::POST, "/baselines", &request)?;
        show_project(&self.remote, &project)
    }
}

#[derive(clap::Args)]
pub struct RenamePlatform {
    platform: Platform,
    name: Platform,
    #[command(flatten)]
    remote: Remote,
}

impl RenamePlatform {
    fn run(self) -> Result<()> {
        let request = PlatformChange {
            platform: self.platform,
            name: Some(self.name),
            retired: None,
        };
        let project = self
            .remote
            .send_json(Method::PATCH, "/platforms", &request)?;
        show_project(&self.remote, &project)
    }
}

#[derive(clap::Args)]
pub struct RetirePlatform {
    platform: Platform,
    /// Bring the platform back
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    remote: Remote,
}

impl RetirePlatform {
    fn run(self) -> Result<()> {
        let request = PlatformChange {
            platform: self.platform,
            name: None,
            retired: Some(!self.undo),
        };
        let project = self
            .remote
            .send_json(Method::PATCH, "/platforms", &request)?;
        show_project(&self.remote, &project)
    }
}

/// Prints a project's warnings, and then its settings and platforms.
fn show_project(remote: &Remote, project: &Answer<ProjectInfo>) -> Result<()> {
    warn_each(&project.value.warnings);
    remote.output.show_answer(project, |project| {
        let settings = table_text(settings_table(project));
        let platforms = table_text(platforms_table(&project.platforms));
        format!("{settings}\n{platforms}")
    })
}

fn projects_table(projects: &[ProjectInfo]) -> Table {
    let headings = [
        "NAME",
        "BASELINE",
        "DEFAULT BRANCH",
        "PRIVATE",
        "DESCRIPTION",
    ];
    let rows = projects.iter().map(|project| {
        cells![
            project.name,
            cell::optional(project.baseline.as_ref()),
            project.settings.default_branch,
            cell::yes_if(project.settings.private),
            project.settings.description,
        ]
    });
    Table::new(headings, rows)
}

fn settings_table(project: &ProjectInfo) -> Table {
    let headings = [
        "NAME",
        "BASELINE",
        "DEFAULT BRANCH",
        "PRIVATE",
        "REPOSITORY",
        "GITHUB REPOSITORIES",
    ];
    let settings = &project.settings;
    let row = cells![
        project.name,
        cell::optional(project.baseline.as_ref()),
        settings.default_branch,
        cell::yes_if(settings.private),
        cell::optional(settings.repository.as_ref()),
        cell::list(&settings.github_repositories),
    ];
    Table::new(headings, [row])
}

fn platforms_table(platforms: &[PlatformInfo]) -> Table {
    let rows = platforms.iter().map(|info| {
        cells![
            info.platform,
            cell::yes_if(info.retired),
            cell::list(&info.former_names)
        ]
    });
    Table::new(["PLATFORM", "RETIRED", "FORMER NAMES"], rows)
}
