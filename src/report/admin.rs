//! A project's settings, platforms and tokens.

use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use utoipa::ToSchema;

pub use crate::parity::ProjectId;
use crate::parity::{BaselineChange, Platform};

/// Stored as JSON, so a new field needs a default.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Settings {
    pub private: bool,
    pub default_branch: String,
    /// Oldest first.
    pub baselines: Vec<BaselineChange>,
    pub description: String,
    /// The repository's web address, to which commits link.
    pub repository: Option<String>,
    /// GitHub repositories, as `owner/name`, whose workflows may upload with their OIDC token.
    pub github_repositories: Vec<String>,
    /// Only admins may see who has access.
    #[serde(skip)]
    pub roles: Vec<PersonRole>,
}

impl Settings {
    pub fn commit_url(&self, commit: &str) -> Option<String> {
        let repository = self.repository.as_ref()?;
        commit
            .bytes()
            .all(|byte| byte.is_ascii_hexdigit())
            .then(|| format!("{repository}/commit/{commit}"))
    }

    pub fn range_url(&self, from: &str, to: &str) -> Option<String> {
        self.commit_url(from)
            .and(self.commit_url(to))
            .filter(|_| from != to)?;
        Some(format!(
            "{}/compare/{from}...{to}",
            self.repository.as_ref()?
        ))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = PlatformRow)]
pub struct PlatformInfo {
    #[serde(skip)]
    pub id: i32,
    pub platform: Platform,
    /// Uploads and links under these still reach it.
    pub former_names: Vec<String>,
    pub retired: bool,
}

/// What some people may do once they have signed in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PersonRole {
    /// An email address, a domain such as `@example.com`, or a group such as `group:gpu`.
    pub who: String,
    pub scope: Scope,
}

/// Each scope allows all that the ones before it do.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Scope {
    Read,
    Upload,
    Edit,
    Admin,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub token_id: i32,
    #[serde(skip)]
    pub project_id: Option<ProjectId>,
    pub name: String,
    pub scope: Scope,
    /// Its first characters.
    pub hint: String,
    #[serde(with = "time::serde::rfc3339")]
    pub created_at: OffsetDateTime,
    #[serde(with = "time::serde::rfc3339::option")]
    pub revoked_at: Option<OffsetDateTime>,
}

impl PlatformInfo {
    pub fn is_or_was(&self, name: &Platform) -> bool {
        self.platform == *name || self.former_names.iter().any(|was| was == name.as_str())
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    #[schema(min_length = 1, max_length = 100)]
    pub name: String,
    /// `read`, `upload` or `edit`.
    pub scope: Scope,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct NewToken {
    /// Shown this once.
    pub token: String,
    #[serde(flatten)]
    pub about: Token,
}
