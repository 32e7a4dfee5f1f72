//! Who is asking, and which scope that gives them in a project.

use super::Error;
use crate::report::admin::{PersonRole, Scope, Settings, Token};
use crate::store::projects::ProjectRow;

#[derive(Clone, Debug)]
pub enum Caller {
    Anonymous,
    Admin,
    Token(Token),
    Workflow(Workflow),
    Person(Person),
}

/// A GitHub Actions workflow, as the claims of its verified OIDC token describe it.
#[derive(Clone, Debug, serde::Deserialize)]
pub struct Workflow {
    /// As `owner/name`. Somebody else may take the name once the repository is renamed or deleted.
    pub repository: String,
    /// It never changes, and is never given to another repository.
    pub repository_id: String,
    /// What the workflow runs for, such as `refs/heads/main`.
    #[serde(rename = "ref")]
    pub git_ref: String,
}

impl Workflow {
    /// The key of its repository's pinned id.
    pub(super) fn repository_key(&self) -> String {
        self.repository.to_ascii_lowercase()
    }

    /// Whether the project lists its repository, and has pinned no other id for that name.
    pub(super) fn is_allowed_by(&self, settings: &Settings) -> bool {
        let mut listed = settings.github_repositories.iter();
        let is_listed = listed.any(|name| name.eq_ignore_ascii_case(&self.repository));
        let pinned_id = settings.github_repository_ids.get(&self.repository_key());
        is_listed && pinned_id.is_none_or(|id| *id == self.repository_id)
    }
}

/// Someone who signed in through the team's identity provider.
#[derive(Clone, Debug)]
pub struct Person {
    /// Their address, or else the provider's id for them.
    pub name: String,
    /// In lower case. None unless the provider has verified it.
    pub email: Option<String>,
    pub groups: Vec<String>,
}

impl Person {
    /// Returns the widest scope of the roles that name this person.
    pub(super) fn scope_in(&self, roles: &[PersonRole]) -> Option<Scope> {
        roles
            .iter()
            .filter(|role| self.is_named_by(&role.who))
            .map(|role| role.scope)
            .max()
    }

    /// `who` is an email address, `@domain` or `group:name`.
    fn is_named_by(&self, who: &str) -> bool {
        if let Some(wanted) = who.strip_prefix("group:") {
            return self.groups.iter().any(|group| group == wanted);
        }
        let Some(email) = &self.email else {
            return false;
        };
        let domain = match email.rfind('@') {
            Some(start) => &email[start..],
            None => "",
        };
        email.eq_ignore_ascii_case(who) || domain.eq_ignore_ascii_case(who)
    }
}

impl Caller {
    /// The name that is stored with this caller's changes.
    pub fn name(&self) -> String {
        match self {
            Self::Anonymous => "anonymous".into(),
            Self::Admin => "admin".into(),
            Self::Token(token) => token.name.clone(),
            Self::Workflow(workflow) => format!("github:{}", workflow.repository),
            Self::Person(person) => person.name.clone(),
        }
    }

    /// Returns the caller's scope in a project, or None if they may not even read it.
    pub(super) fn scope_in(&self, project: &ProjectRow) -> Option<Scope> {
        let granted = self.granted_scope(project);
        if granted.is_none() && !project.settings.private {
            return Some(Scope::Read);
        }
        granted
    }

    /// Returns the scope that a token, a role or the list of repositories gives the caller.
    fn granted_scope(&self, project: &ProjectRow) -> Option<Scope> {
        match self {
            Self::Anonymous => None,
            Self::Admin => Some(Scope::Admin),
            Self::Token(token) => (token.project_id == Some(project.id)).then_some(token.scope),
            Self::Workflow(workflow) => workflow
                .is_allowed_by(&project.settings)
                .then_some(Scope::Upload),
            Self::Person(person) => person.scope_in(&project.settings.roles),
        }
    }

    /// Fails for a workflow of another branch. Anyone who may push a branch can run one.
    pub(super) fn check_may_write_branch(&self, branch: &str) -> Result<(), Error> {
        match self {
            Self::Workflow(workflow) if workflow.git_ref != format!("refs/heads/{branch}") => {
                Err(Error::Forbidden(format!(
                    "only a workflow of {branch} may add to its runs, and this one is of {}; \
                     give another `branch` and `build`, or upload with a token",
                    workflow.git_ref
                )))
            }
            _ => Ok(()),
        }
    }

    /// Returns the error that tells this caller which scope they lack.
    pub fn refusal(&self, needed: Scope) -> Error {
        let needed_token = match needed {
            Scope::Admin => "the admin token".to_owned(),
            scope => format!("a token of this project with scope `{scope}`"),
        };
        match self {
            Self::Anonymous => Error::Unauthenticated(format!("this needs {needed_token}"))
                .avoided_by("Authorization"),
            Self::Person(person) => Error::Forbidden(format!(
                "this needs the role `{needed}`, which {} does not have in this project",
                person.name
            )),
            Self::Workflow(Workflow { repository, .. }) => Error::Forbidden(format!(
                "this needs {needed_token}; workflows of {repository} may only upload, \
                 and only where the project lists that repository. If it was made anew under its \
                 name, take it off the list and add it again"
            )),
            Self::Admin | Self::Token(_) => Error::Forbidden(format!(
                "this needs {needed_token}, which the token `{}` is not",
                self.name()
            )),
        }
    }
}
