//! One caller's access to one project, and the transactions in which they change it.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::queue::ScoreProject;
use super::repeats::Occurrence;
use super::{Caller, Error, KeyedWrite, ProjectState, Result, Service, Workflow};
use crate::formats::fields;
use crate::parity::{ProjectId, Stamp};
use crate::report::admin::Scope;
use crate::store::jobs::Start;
use crate::store::projects::ProjectRow;
use crate::store::{self, Transaction};

const MAX_REASON_LENGTH: usize = 1000;

/// One caller's access to one project. Whoever has one may read the project.
#[derive(Clone)]
pub struct Access {
    pub project: Arc<ProjectState>,
    pub caller: Caller,
    pub(super) service: Service,
    scope: Scope,
    /// Set if the request has an idempotency key.
    keyed_write: Option<Arc<KeyedWrite>>,
}

impl Access {
    /// Opens a project by name.
    ///
    /// A private project that the caller may not read gives the same error as a missing one.
    pub async fn open(service: &Service, name: &str, caller: Caller) -> Result<Self> {
        let mut found = Self::find(service, Some(&name.to_lowercase()), &caller).await?;
        found.pop().ok_or_else(|| {
            Error::NotFound(format!(
                "there is no project `{name}`, or it is private and needs one of its tokens; \
                 `onpar project create` makes one"
            ))
        })
    }

    /// Opens every project that the caller may read, sorted by name.
    pub async fn all(service: &Service, caller: &Caller) -> Result<Vec<Self>> {
        Self::find(service, None, caller).await
    }

    async fn find(service: &Service, name: Option<&str>, caller: &Caller) -> Result<Vec<Self>> {
        let rows = store::projects::find(&mut *service.connection().await?, name).await?;

        let mut found = Vec::new();
        for mut row in rows {
            if let Caller::Workflow(workflow) = caller {
                pin_repository_id(service, &mut row, workflow).await?;
            }
            let Some(scope) = caller.scope_in(&row) else {
                continue;
            };
            found.push(Self {
                project: super::load::state(service, &row).await?,
                caller: caller.clone(),
                service: service.clone(),
                scope,
                keyed_write: None,
            });
        }
        Ok(found)
    }

    /// Makes the change that follows safe to repeat, if the request has an idempotency key.
    pub fn for_request(self, keyed_write: Option<Arc<KeyedWrite>>) -> Self {
        Self {
            keyed_write,
            ..self
        }
    }

    /// Opens the project's newest revision for the same caller.
    pub(super) async fn reopen(&self) -> Result<Self> {
        Self::open(&self.service, &self.project.name, self.caller.clone()).await
    }

    pub fn may(&self, scope: Scope) -> bool {
        self.scope >= scope
    }

    /// Whether the caller may preview rules. That is expensive, so even in a public project it
    /// needs a token or a role.
    pub fn may_preview(&self) -> bool {
        self.is_member() || self.may(Scope::Upload)
    }

    /// True for the admin, for this project's own tokens, and for people with a role in it.
    pub fn is_member(&self) -> bool {
        match &self.caller {
            Caller::Admin => true,
            Caller::Token(token) => token.project_id == Some(self.project.id),
            Caller::Person(person) => person.scope_in(&self.project.settings.roles).is_some(),
            Caller::Anonymous | Caller::Workflow(_) => false,
        }
    }

    /// Returns a [`Writer`] if the caller has this scope, and else says what they lack.
    pub fn require(&self, scope: Scope) -> Result<Writer<'_>> {
        if self.may(scope) {
            return Ok(Writer { access: self });
        }
        if let Caller::Token(token) = &self.caller
            && !self.is_member()
            && scope != Scope::Admin
        {
            return Err(Error::Forbidden(format!(
                "this needs a token of {} with scope `{scope}`; \
                 the token `{}` is another project's",
                self.project.name, token.name
            )));
        }
        Err(self.caller.refusal(scope))
    }
}

/// Stores the id of a listed repository when one of its workflows is first seen.
///
/// The server asks GitHub nothing, so this is its first chance to learn the id.
async fn pin_repository_id(
    service: &Service,
    project: &mut ProjectRow,
    workflow: &Workflow,
) -> Result<()> {
    let key = workflow.repository_key();
    let is_pinned = project.settings.github_repository_ids.contains_key(&key);
    if is_pinned || !workflow.is_allowed_by(&project.settings) {
        return Ok(());
    }

    let mut transaction = service.begin().await?;
    (project.revision, project.settings) =
        store::projects::touch(&mut transaction, project.id).await?;
    // The settings may have changed since they were first read.
    if workflow.is_allowed_by(&project.settings) {
        let id = workflow.repository_id.clone();
        project.settings.github_repository_ids.insert(key, id);
        store::projects::set_settings(&mut transaction, project.id, &project.settings).await?;
    }
    Ok(store::commit(transaction).await?)
}

/// Changes a project.
///
/// Only [`Access::require`] makes one, so no change can skip the check of the caller's scope.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    access: &'a Access,
}

impl Writer<'_> {
    pub(super) fn project_id(self) -> ProjectId {
        self.access.project.id
    }

    /// Records who is making this change, when, and why.
    pub(super) fn stamp(self, reason: Option<&str>) -> Result<Stamp> {
        let reason = fields::optional_line("reason", reason, MAX_REASON_LENGTH)?;
        Ok(Stamp {
            by: self.access.caller.name(),
            at: self.access.project.now().truncate_to_second(),
            reason: reason.unwrap_or_default(),
        })
    }

    /// If the request repeats a write, returns the project as it is now and that write's outcome.
    ///
    /// A repeat never commits. So a use case has to call this only if it would fail or answer
    /// differently the second time.
    pub(super) async fn earlier<T: DeserializeOwned>(self) -> Result<Option<(Access, T)>> {
        let Some(outcome) = self.earlier_outcome().await? else {
            return Ok(None);
        };
        let outcome = T::deserialize(outcome).map_err(Error::internal)?;
        Ok(Some((self.access.reopen().await?, outcome)))
    }

    async fn earlier_outcome(&self) -> Result<Option<&serde_json::Value>> {
        let access = self.access;
        match &access.keyed_write {
            Some(write) => write.earlier_outcome(&access.service, &access.caller).await,
            None => Ok(None),
        }
    }

    /// Turns a random salt into a secret that only a repeat of this request can find again.
    ///
    /// The salt may be stored as the write's outcome, since the idempotency key never is.
    pub(super) fn repeatable_secret(self, salt: [u8; 32]) -> [u8; 32] {
        match &self.access.keyed_write {
            Some(write) => write.mix_into(salt),
            None => salt,
        }
    }

    /// Begins the transaction of a change.
    pub(super) async fn begin(self) -> Result<Transaction> {
        // Look for a repeat first, so that a write never needs two connections at once.
        self.earlier_outcome().await?;
        self.access.service.begin().await
    }

    /// Returns the error to answer a failed change with, and rolls the change back.
    ///
    /// If the change failed because the same request committed meanwhile, the client is asked to
    /// send it again, and then gets that request's outcome.
    pub(super) async fn unless_repeated(self, mut transaction: Transaction, error: Error) -> Error {
        let Some(write) = &self.access.keyed_write else {
            return error;
        };
        match write
            .record(&mut transaction, &serde_json::Value::Null)
            .await
        {
            Ok(_) => error,
            Err(send_again) => send_again,
        }
    }

    /// Commits the change, with the job that scores it. Returns the project as it is afterwards.
    pub(super) async fn commit(self, transaction: Transaction) -> Result<Access> {
        self.commit_with(transaction, ()).await
    }

    /// Like [`Self::commit`], and keeps an outcome for [`Self::earlier`] to return to a repeat.
    pub(super) async fn commit_with(
        self,
        mut transaction: Transaction,
        outcome: impl Serialize,
    ) -> Result<Access> {
        let access = self.access;
        let outcome = serde_json::to_value(outcome).map_err(Error::internal)?;
        let occurrence = match &access.keyed_write {
            Some(write) => write.record(&mut transaction, &outcome).await?,
            None => Occurrence::First,
        };

        if occurrence == Occurrence::Repeat {
            // Dropping a transaction rolls it back.
            drop(transaction);
        } else {
            ScoreProject::add(&mut transaction, &access.project.name, Start::AfterPause).await?;
            store::commit(transaction).await?;
        }
        access.service.to_warm.add(&access.project.name);
        access.reopen().await
    }
}
