//! Who is asking, and which scope that gives them in a project.

use super::Error;
use crate::report::admin::{PersonRole, Scope, Token};
use crate::store::projects::ProjectRow;

#[derive(Clone, Debug)]
pub enum Caller {
    Anonymous,
    Admin,
    Token(Token),
    /// A GitHub Actions workflow, by its repository's verified `owner/name`.
    Workflow(String),
    Person(Person),
}

/// Someone who signed in through the team's identity provider.
#[derive(Clone, Debug)]
pub struct Person {
    /// Verified by the provider, and in lower case.
    pub email: String,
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
        let domain = match self.email.rfind('@') {
            Some(start) => &self.email[start..],
            None => "",
        };
        self.email.eq_ignore_ascii_case(who) || domain.eq_ignore_ascii_case(who)
    }
}

impl Caller {
    /// The name that is stored with this caller's changes.
    pub fn name(&self) -> String {
        match self {
            Self::Anonymous => "anonymous".into(),
            Self::Admin => "admin".into(),
            Self::Token(token) => token.name.clone(),
            Self::Workflow(repository) => format!("github:{repository}"),
            Self::Person(person) => person.email.clone(),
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
            Self::Workflow(repository) => {
                let mut listed = project.settings.github_repositories.iter();
                let is_listed = listed.any(|name| name.eq_ignore_ascii_case(repository));
                is_listed.then_some(Scope::Upload)
            }
            Self::Person(person) => person.scope_in(&project.settings.roles),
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
                person.email
            )),
            Self::Workflow(repository) => Error::Forbidden(format!(
                "this needs {needed_token}; workflows of {repository} may only upload, \
                 and only where the project lists that repository"
            )),
            Self::Admin | Self::Token(_) => Error::Forbidden(format!(
                "this needs {needed_token}, which the token `{}` is not",
                self.name()
            )),
        }
    }
}
