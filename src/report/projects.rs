//! Requests that create, change and prune projects, and the answers to them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::admin::{PlatformInfo, Settings};
use crate::parity::{Platform, RunId};

/// A request to create a project.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewProject {
    #[schema(pattern = "^[A-Za-z0-9][A-Za-z0-9._+-]{0,99}$")]
    pub name: String,
    /// A platform, or only a backend, which then means that backend's first platform to upload.
    pub baseline: Platform,
    /// Default: true. Anyone may read a project that is not private.
    pub private: Option<bool>,
    /// Default: `main`.
    pub default_branch: Option<String>,
    pub description: Option<String>,
    /// The repository's web address, to which commits link.
    pub repository: Option<String>,
}

/// A change to a project's settings. A key that is left out keeps its value. `private` and
/// `github_repositories` need the admin token.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ProjectChange {
    pub private: Option<bool>,
    pub default_branch: Option<String>,
    pub description: Option<String>,
    pub repository: Option<String>,
    /// Repositories, as `owner/name`, whose workflows may upload with their OIDC token.
    pub github_repositories: Option<Vec<String>>,
}

/// A request to change the project's baseline.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewBaseline {
    pub platform: Platform,
    /// The date or time from which it applies. Default: now. Earlier runs keep their baseline, and
    /// later changes of baseline are dropped.
    pub from: Option<String>,
}

/// A request to rename or retire a platform.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PlatformChange {
    pub platform: Platform,
    /// Its new name.
    pub name: Option<Platform>,
    /// A retired platform keeps its history, and leaves the overview, the ledger and new releases.
    pub retired: Option<bool>,
}

/// A project with its settings and platforms.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct ProjectInfo {
    pub name: String,
    /// The current baseline.
    pub baseline: Option<Platform>,
    #[serde(flatten)]
    pub settings: Settings,
    pub platforms: Vec<PlatformInfo>,
    /// Warnings about a baseline without runs, and rules that use a renamed platform's old name.
    pub warnings: Vec<String>,
}

/// A request to delete the results of old runs.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PruneRequest {
    /// Runs are pruned if both their commit and their tests are more days old than this.
    #[schema(maximum = 65535)]
    pub older_than: u16,
    /// Globs for branches. A run is pruned only if all of its branches match. A pull request's run
    /// matches `pr/N`. Default: any branch.
    #[serde(default)]
    pub branches: Vec<String>,
    /// If true, nothing is deleted, and the answer says what would be.
    #[serde(default)]
    pub dry_run: bool,
}

/// What pruning deleted.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Pruned {
    pub runs: Vec<RunId>,
    pub bytes: i64,
    /// Runs that are old enough, but were kept. Each is a series' latest run, a baseline run that
    /// is still needed, or the proof that some lost tests are excluded.
    pub spared: Vec<RunId>,
    pub dry_run: bool,
    /// How many messages were deleted, because nothing refers to them any more.
    pub messages: u64,
}
