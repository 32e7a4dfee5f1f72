//! Requests that create, change and prune projects, and the answers to them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::admin::{PlatformInfo, Settings};
use crate::parity::{Platform, RunId};

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewProject {
    #[schema(pattern = "^[A-Za-z0-9][A-Za-z0-9._+-]{0,99}$")]
    pub name: String,
    /// A platform, or a bare backend that binds to its first platform.
    pub baseline: Platform,
    pub private: Option<bool>,
    /// `main` unless given.
    pub default_branch: Option<String>,
    pub description: Option<String>,
    /// The repository's web address, to which commits link.
    pub repository: Option<String>,
}

/// What is left out stays as it is. `private` and `github_repositories` need the admin token.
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

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewBaseline {
    pub platform: Platform,
    /// A date or a time; now unless given. Earlier runs keep their baseline, and later changes are dropped.
    pub from: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PlatformChange {
    pub platform: Platform,
    /// Its new name.
    pub name: Option<Platform>,
    /// A retired platform keeps its history, and leaves the overview, the ledger and new releases.
    pub retired: Option<bool>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ProjectInfo {
    pub name: String,
    /// Today's.
    pub baseline: Option<Platform>,
    #[serde(flatten)]
    pub settings: Settings,
    pub platforms: Vec<PlatformInfo>,
    /// Rules that a platform's new name has left behind.
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PruneRequest {
    /// In days, by the commit's time.
    #[schema(maximum = 65535)]
    pub older_than: u16,
    /// Globs; a run is pruned only if all its branches match. A pull request's run matches `pr/N`. Any, unless given.
    #[serde(default)]
    pub branches: Vec<String>,
    /// Only says what would go.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Pruned {
    pub runs: Vec<RunId>,
    pub bytes: i64,
    /// Old enough, and kept as a series' latest run or a baseline that is needed, or to show that a loss is excluded.
    pub spared: Vec<RunId>,
    pub dry_run: bool,
    /// How many messages were deleted, because nothing refers to them any more.
    pub messages: u64,
}
