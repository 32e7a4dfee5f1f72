//! Who is asking, and what they may do in a project.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::queue::ScoreProject;
use super::{Error, ProjectState, Result, Service, WriteRequest};
use crate::formats::fields;
use crate::parity::Stamp;
use crate::report::admin::{PersonRole, ProjectId, Scope, Token};
use crate::store::jobs::Start;
use crate::store::projects::ProjectRow;
use crate::store::{self, Transaction};

#[derive(Clone, Debug)]
pub enum Caller {
    Anonymous,
    Admin,
    Token(Token),
    /// A GitHub Actions workflow, by its verified `owner/name`.
    Workflow(String),
    Person(Person),
}

/// As the team's provider vouches for them.
#[derive(Clone, Debug)]
pub struct Person {
    /// Verified, and in lower case.
    pub email: String,
    pub groups: Vec<String>,
}

impl Person {
    fn scope_in(&self, roles: &[PersonRole]) -> Option<Scope> {
        let domain = self.email.rfind('@').map_or("", |at| &self.email[at..]);
        let is_named = |role: &&PersonRole| match role.who.strip_prefix("group:") {
            Some(group) => self.groups.iter().any(|own| own == group),
            None => [self.email.as_str(), domain]
                .iter()
                .any(|own| own.eq_ignore_ascii_case(&role.who)),
        };
        roles.iter().filter(is_named).map(|role| role.scope).max()
    }
}

impl Caller {
    pub fn name(&self) -> String {
        match self {
            Self::Anonymous => "anonymous".into(),
            Self::Admin => "admin".into(),
            Self::Token(token) => token.name.clone(),
            Self::Workflow(repository) => format!("github:{repository}"),
            Self::Person(person) => person.email.clone(),
        }
    }

    /// None if the project is private and the caller has no access to it.
    fn scope_in(&self, project: &ProjectRow) -> Option<Scope> {
        let allowed = &project.settings.github_repositories;
        match self {
            Self::Admin => Some(Scope::Admin),
            Self::Token(token) if token.project_id == Some(project.id) => Some(token.scope),
            Self::Workflow(name)
                if allowed
                    .iter()
                    .any(|allowed| allowed.eq_ignore_ascii_case(name)) =>
            {
                Some(Scope::Upload)
            }
            Self::Person(person) if let Some(scope) = person.scope_in(&project.settings.roles) => {
                Some(scope)
            }
            _ => (!project.settings.private).then_some(Scope::Read),
        }
    }

    pub fn refusal(&self, needed: Scope) -> Error {
        if let Self::Person(Person { email, .. }) = self {
            return Error::Forbidden(format!(
                "this needs the role `{needed}`, which {email} does not have in this project"
            ));
        }
        let needed = match needed {
            Scope::Admin => "the admin token".to_owned(),
            scope => format!("a token of this project with scope `{scope}`"),
        };
        match self {
            Self::Anonymous => Error::Unauthenticated(format!(
                "this needs {needed}; send it as `Authorization: Bearer TOKEN`"
            )),
            Self::Workflow(name) => Error::Forbidden(format!(
                "this needs {needed}; workflows of {name} may only upload, and only where the project lists that repository"
            )),
            _ => Error::Forbidden(format!(
                "this needs {needed}, which the token `{}` is not",
                self.name()
            )),
        }
    }
}

/// One caller's access to one project.
#[derive(Clone)]
pub struct Access {
    pub project: Arc<ProjectState>,
    pub caller: Caller,
    pub(super) service: Service,
    scope: Scope,
    request: Option<Arc<WriteRequest>>,
}

impl Access {
    /// Without access, a private project gives the same error as a missing one.
    pub async fn open(service: &Service, name: &str, caller: Caller) -> Result<Self> {
        Self::find(service, Some(&name.to_lowercase()), &caller).await?.pop().ok_or_else(|| {
            Error::NotFound(format!(
                "there is no project `{name}`, or it is private and needs one of its tokens; `onpar project create` makes one"
            ))
        })
    }

    /// Every project that the caller may read, sorted by name.
    pub async fn all(service: &Service, caller: &Caller) -> Result<Vec<Self>> {
        Self::find(service, None, caller).await
    }

    async fn find(service: &Service, name: Option<&str>, caller: &Caller) -> Result<Vec<Self>> {
        let rows = store::projects::find(&mut *service.connection().await?, name).await?;
        let mut found = Vec::new();
        for row in rows {
            let Some(scope) = caller.scope_in(&row) else {
                continue;
            };
            let project = super::load::state(service, &row).await?;
            found.push(Self {
                project,
                caller: caller.clone(),
                service: service.clone(),
                scope,
                request: None,
            });
        }
        Ok(found)
    }

    /// Makes the change that follows safe to repeat.
    pub fn for_request(self, request: Option<Arc<WriteRequest>>) -> Self {
        Self { request, ..self }
    }

    /// The same access to the project's newest revision.
    pub(super) async fn reopen(&self) -> Result<Self> {
        Self::open(&self.service, &self.project.name, self.caller.clone()).await
    }

    pub fn may(&self, scope: Scope) -> bool {
        self.scope >= scope
    }

    /// A preview of rules is expensive, so it needs a token or a role even in a public project.
    pub fn may_preview(&self) -> bool {
        self.is_member() || self.may(Scope::Upload)
    }

    /// True for the admin, for this project's own tokens, and for people with a role in it.
    pub fn is_member(&self) -> bool {
        match &self.caller {
            Caller::Token(token) => token.project_id == Some(self.project.id),
            Caller::Person(person) => person.scope_in(&self.project.settings.roles).is_some(),
            caller => matches!(caller, Caller::Admin),
        }
    }

    pub fn require(&self, scope: Scope) -> Result<Writer<'_>> {
        match &self.caller {
            _ if self.may(scope) => Ok(Writer(self)),
            Caller::Token(token) if !self.is_member() && scope != Scope::Admin => {
                Err(Error::Forbidden(format!(
                    "this needs a token of {} with scope `{scope}`; the token `{}` is another project's",
                    self.project.name, token.name
                )))
            }
            caller => Err(caller.refusal(scope)),
        }
    }
}

/// Changes a project. Only [`Access::require`] makes one, so no change can skip the check of the caller's scope.
#[derive(Clone, Copy)]
pub struct Writer<'a>(&'a Access);

impl Writer<'_> {
    pub(super) fn project_id(self) -> ProjectId {
        self.0.project.id
    }

    /// Who is making this change, when, and why.
    pub(super) fn stamp(self, reason: Option<&str>) -> Result<Stamp> {
        let reason = fields::optional_line("reason", reason, 1000)?.unwrap_or_default();
        Ok(Stamp {
            by: self.0.caller.name(),
            at: self.0.project.now().truncate_to_second(),
            reason,
        })
    }

    /// If the request repeats a write: the project as it is now, and the outcome that the write was committed with.
    ///
    /// A repeat never commits. So only a use case that would fail or answer differently the second time has to ask.
    pub(super) async fn earlier<T: DeserializeOwned>(self) -> Result<Option<(Access, T)>> {
        let Access {
            request: Some(request),
            service,
            caller,
            ..
        } = self.0
        else {
            return Ok(None);
        };
        let Some(outcome) = request.earlier(service, caller).await? else {
            return Ok(None);
        };
        let outcome = T::deserialize(outcome).map_err(Error::internal)?;
        Ok(Some((self.0.reopen().await?, outcome)))
    }

    pub(super) async fn begin(self) -> Result<Transaction> {
        let Access {
            request,
            service,
            caller,
            ..
        } = self.0;
        // Looked up now, so that a write never needs two connections at once.
        if let Some(request) = request {
            request.earlier(service, caller).await?;
        }
        service.begin().await
    }

    /// The error, unless its cause is the same request, which committed while this one was under way.
    pub(super) async fn unless_repeated(self, mut transaction: Transaction, error: Error) -> Error {
        let Some(request) = &self.0.request else {
            return error;
        };
        request
            .record(&mut transaction, &serde_json::Value::Null)
            .await
            .err()
            .unwrap_or(error)
    }

    /// Commits the change with the job that scores it. Returns the project as it is afterwards.
    pub(super) async fn commit(self, transaction: Transaction) -> Result<Access> {
        self.commit_with(transaction, ()).await
    }

    /// Keeps an outcome for [`Self::earlier`].
    pub(super) async fn commit_with(
        self,
        mut transaction: Transaction,
        outcome: impl Serialize,
    ) -> Result<Access> {
        let Access {
            request,
            service,
            project,
            ..
        } = self.0;
        let outcome = serde_json::to_value(outcome).map_err(Error::internal)?;
        match request {
            Some(request) if !request.record(&mut transaction, &outcome).await? => {
                drop(transaction)
            }
            _ => {
                ScoreProject::add(&mut transaction, &project.name, Start::AfterPause).await?;
                store::commit(transaction).await?;
            }
        }
        service.queue.add(&project.name);
        self.0.reopen().await
    }
}
