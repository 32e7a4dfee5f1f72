//! Triage notes. They are kept apart from the rules file, so neither overwrites the other.

use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize};
use time::Date;
use utoipa::ToSchema;

use super::draft::{self, Choice, Draft, NoteGap};
use super::list::LedgerFilter;
use crate::formats::fields;
use crate::parity::ledger::annotations::{Cover, Note, NoteBody};
use crate::parity::ledger::message_pattern::MessagePattern;
use crate::parity::ledger::tickets::{Ticket, tickets_of};
use crate::parity::query::Here;
use crate::parity::{Reason, RenamedCatalog, RunId, Stamp, Status, TestName};
use crate::report::admin::Scope;
use crate::service::{
    Access, Error, Gaps, Page, Paging, ProjectState, Result, StoredResults, Wait,
};
use crate::store;

/// About some `gaps`, some `tests`, one `group` of the ledger, or the gaps that a query finds.
///
/// A note on a note's group edits that note: what is left out stays as it is, and `null` removes it.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewNote {
    /// Globs. Default: the platforms on which the tests or the group have gaps now.
    #[serde(default)]
    pub platforms: Vec<String>,
    /// Default: the status that each gap has now.
    #[serde(default)]
    pub statuses: Vec<Status>,
    #[serde(default)]
    pub gaps: Vec<NoteGap>,
    #[serde(default)]
    pub tests: Vec<TestName>,
    /// A reason's `group`. One that a message makes also covers later gaps with that message.
    pub group: Option<String>,
    /// A query. The note covers the open gaps for which it holds now. It narrows a `group`.
    pub r#where: Option<String>,
    /// The run that has these gaps or tests, such as a pull request's. Default: the ledger's runs.
    pub run: Option<RunId>,
    pub reason: String,
    #[serde(default, deserialize_with = "present")]
    pub category: Option<Option<String>>,
    #[serde(default, deserialize_with = "present")]
    pub ticket: Option<Option<String>>,
    #[serde(default, deserialize_with = "present")]
    pub owner: Option<Option<String>>,
    #[serde(default, deserialize_with = "present")]
    pub expires: Option<Option<Date>>,
}

/// Tells `null` from a key that is left out.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    value: D,
) -> std::result::Result<Option<T>, D::Error> {
    T::deserialize(value).map(Some)
}

#[derive(Serialize, ToSchema)]
pub struct NoteEntry {
    pub note: i64,
    #[serde(flatten)]
    pub reason: Reason,
    pub tickets: Vec<Ticket>,
    pub platforms: Vec<String>,
    /// How many tests it names, and the first of them.
    pub test_count: usize,
    pub examples: Vec<TestName>,
    /// The status and masked message that it covers instead.
    pub status: Option<Status>,
    pub message: Option<String>,
    pub covers: Vec<CoverEntry>,
    /// Only when it is written: how many open gaps it covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gaps: Option<usize>,
    pub created: Stamp,
    /// If a newer note replaced it, the `reason` says which.
    pub withdrawn: Option<Stamp>,
}

/// What a note covers on some platforms: some tests, or a masked message.
#[derive(Serialize, ToSchema)]
pub struct CoverEntry {
    /// Globs. Empty for every platform.
    pub platforms: Vec<String>,
    /// Null for any.
    pub status: Option<Status>,
    pub test_count: usize,
    pub message: Option<String>,
}

impl CoverEntry {
    pub fn new(cover: &Cover) -> Self {
        let (status, message) = cover.pattern.as_ref().map(MessagePattern::masked).unzip();
        let platforms = cover.platforms.clone();
        Self {
            platforms,
            status: status.or(cover.status),
            test_count: cover.tests.len(),
            message,
        }
    }
}

fn entry(project: &ProjectState, note: &Note, catalog: &RenamedCatalog) -> NoteEntry {
    let body = &note.body;
    let (status, message) = body
        .covers
        .iter()
        .find_map(|it| it.pattern.as_ref())
        .map(MessagePattern::masked)
        .unzip();
    let tests = body
        .covers
        .iter()
        .flat_map(|cover| &cover.tests)
        .copied()
        .unique()
        .collect_vec();
    NoteEntry {
        note: note.id,
        reason: body.reason.clone(),
        tickets: tickets_of(
            body.reason.ticket.clone(),
            &body.reason.reason,
            project.rules(),
        ),
        platforms: body.platforms(),
        test_count: tests.len(),
        examples: tests
            .iter()
            .take(3)
            .map(|&test| catalog.test(catalog.renamed_id(test)).into())
            .collect(),
        status,
        message,
        covers: body.covers.iter().map(CoverEntry::new).collect(),
        gaps: None,
        created: note.created.clone(),
        withdrawn: note.withdrawn.clone(),
    }
}

/// Newest first, withdrawn ones too.
pub async fn list(results: &StoredResults, paging: Paging) -> Result<Page<NoteEntry>> {
    let catalog = results.catalog().await?;
    Ok(paging.of(&results.project.annotations.notes, |note| {
        entry(&results.project, note, &catalog)
    }))
}

async fn find(results: &StoredResults, id: i64) -> Result<NoteEntry> {
    let note = results
        .project
        .annotations
        .notes
        .iter()
        .find(|note| note.id == id);
    let note = note.ok_or_else(|| Error::NotFound(format!("there is no note {id}")))?;
    Ok(entry(&results.project, note, &*results.catalog().await?))
}

pub async fn add(access: &Access, new: NewNote) -> Result<NoteEntry> {
    let NewNote {
        platforms,
        statuses,
        gaps,
        tests,
        group,
        r#where,
        run,
        reason,
        category,
        ticket,
        owner,
        expires,
    } = new;
    if r#where.is_some() && !(tests.is_empty() && gaps.is_empty()) {
        return Err(Error::invalid_field(
            "where",
            "chooses the gaps itself; leave out `tests` and `gaps`",
        ));
    }
    let filter = LedgerFilter {
        status: statuses,
        r#where,
        ..LedgerFilter::default()
    };
    let reason = |edited: Reason| Reason {
        reason,
        category: category.unwrap_or(edited.category),
        ticket: ticket.unwrap_or(edited.ticket),
        owner: owner.unwrap_or(edited.owner),
        expires: expires.unwrap_or(edited.expires),
    };
    write(
        access,
        &Choice {
            group,
            tests,
            gaps,
            platforms,
            filter,
            run,
        },
        |draft| Ok(reason(draft.edited.clone().unwrap_or_default())),
    )
    .await
}

/// `reason` sees what the note would cover, and may refuse it.
pub async fn write(
    access: &Access,
    choice: &Choice,
    reason: impl FnOnce(&Draft) -> Result<Reason>,
) -> Result<NoteEntry> {
    let writer = access.require(Scope::Edit)?;
    let answer = |after: Access, (id, gaps): (i64, usize)| async move {
        Ok(NoteEntry {
            gaps: Some(gaps),
            ..find(&StoredResults::new(&after), id).await?
        })
    };
    if let Some((after, outcome)) = writer.earlier().await? {
        return answer(after, outcome).await;
    }
    let project = &access.project;
    let needs_ages = choice
        .filter
        .query(project)?
        .asks(|term| matches!(term, Here::Age(..)));
    let reader = Gaps::new(access).waiting(if needs_ages {
        Wait::Forever
    } else {
        Wait::FOR_PAGE
    });
    let draft = draft::draft(&reader, choice).await?;
    let given = reason(&draft)?;
    let Draft {
        body,
        gaps,
        replaces,
        ..
    } = draft;
    let short = |field, text: &Option<String>| fields::optional_line(field, text.as_deref(), 300);
    let reason = Reason {
        reason: fields::line("reason", &given.reason.split_whitespace().join(" "), 2000)?,
        category: short("category", &given.category)?,
        ticket: short("ticket", &given.ticket)?,
        owner: short("owner", &given.owner)?,
        expires: given.expires,
    };
    let body = NoteBody { reason, ..body };
    let mut transaction = writer.begin().await?;
    store::annotations::touch(&mut transaction, project.id).await?;
    let id =
        store::annotations::add_note(&mut transaction, project.id, &body, &writer.stamp(None)?)
            .await?;
    let replaced = writer.stamp(Some(&format!("Replaced by note {id}")))?;
    for old in replaces {
        store::annotations::withdraw_note(&mut transaction, project.id, old, &replaced).await?;
    }
    let outcome = (id, gaps.len());
    answer(writer.commit_with(transaction, outcome).await?, outcome).await
}

/// The note stays in the record.
pub async fn withdraw(access: &Access, id: i64) -> Result<NoteEntry> {
    let writer = access.require(Scope::Edit)?;
    let project = &access.project;
    let mut transaction = writer.begin().await?;
    store::annotations::touch(&mut transaction, project.id).await?;
    store::annotations::withdraw_note(&mut transaction, project.id, id, &writer.stamp(None)?)
        .await?;
    find(&StoredResults::new(&writer.commit(transaction).await?), id).await
}
