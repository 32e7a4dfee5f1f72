//! A project's settings, platforms and tokens.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use utoipa::ToSchema;

use crate::parity::{BaselineChange, Platform, ProjectId};

/// A project's settings.
// They are stored as JSON, so a new field needs a default.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Settings {
    pub private: bool,
    pub default_branch: String,
    /// Each baseline that the project has had, oldest first.
    pub baselines: Vec<BaselineChange>,
    pub description: String,
    /// The repository's web address, to which commits link.
    pub repository: Option<String>,
    /// GitHub repositories, as `owner/name`, whose workflows may upload with their OIDC token.
    pub github_repositories: Vec<String>,
    /// GitHub's id of each of those that has been seen, by its name in lower case.
    #[serde(skip)]
    pub github_repository_ids: BTreeMap<String, String>,
    /// Who has access. It is left out of the JSON, since only admins may see it.
    #[serde(skip)]
    pub roles: Vec<PersonRole>,
}

impl Settings {
    /// Returns the commit's page, if the project has a repository and the commit is a hash.
    pub fn commit_url(&self, commit: &str) -> Option<String> {
        let repository = self.repository.as_ref()?;
        if !is_hash(commit) {
            return None;
        }
        Some(format!("{repository}/commit/{commit}"))
    }

    /// Returns the repository's page of the changes between two different commits.
    pub fn range_url(&self, from: &str, to: &str) -> Option<String> {
        let repository = self.repository.as_ref()?;
        if from == to || !is_hash(from) || !is_hash(to) {
            return None;
        }
        Some(format!("{repository}/compare/{from}...{to}"))
    }
}

fn is_hash(commit: &str) -> bool {
    commit.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// One of a project's platforms.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = PlatformRow)]
pub struct PlatformInfo {
    #[serde(skip)]
    pub id: i32,
    pub platform: Platform,
    /// The names that it had before. Uploads and links that use them still reach it.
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

/// What a token or a person may do. Each scope includes the ones before it.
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

/// An access token, without its secret.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub token_id: i32,
    #[serde(skip)]
    pub project_id: Option<ProjectId>,
    pub name: String,
    pub scope: Scope,
    /// The first characters of the secret, by which to recognise it.
    pub hint: String,
    #[serde(with = "time::serde::rfc3339")]
    pub created_at: OffsetDateTime,
    #[serde(with = "time::serde::rfc3339::option")]
    pub revoked_at: Option<OffsetDateTime>,
}

impl PlatformInfo {
    /// Returns true if this is the platform's name, or one of its former names.
    pub fn is_or_was(&self, name: &Platform) -> bool {
        self.platform == *name
            || self
                .former_names
                .iter()
                .any(|former| former == name.as_str())
    }
}

/// A request to create a token.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    #[schema(min_length = 1, max_length = 100)]
    pub name: String,
    /// `read`, `upload` or `edit`.
    pub scope: Scope,
}

/// A token that was just created.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct NewToken {
    /// The secret. It is shown only in this answer.
    pub token: String,
    #[serde(flatten)]
    pub about: Token,
}

/// The tokens that one request revoked.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct RevokedTokens {
    #[serde(flatten)]
    pub oldest: Token,
    /// The other tokens that had the same name.
    pub also_revoked: Vec<Token>,
}

/// An address that signs a browser in, once.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct SignInLink {
    pub url: String,
    #[serde(with = "time::serde::rfc3339")]
    pub expires_at: OffsetDateTime,
}
