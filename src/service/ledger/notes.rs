//! Triage notes. They are kept apart from the rules file, so neither overwrites the other.

use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize};
use time::Date;
use utoipa::ToSchema;

use super::draft::{self, Choice, Draft, NoteGap, Reach};
use super::filter::LedgerFilter;
use crate::formats::fields;
use crate::parity::ledger::annotations::{Cover, Note};
use crate::parity::ledger::tickets::{Ticket, tickets_of};
use crate::parity::query::RowTerm;
use crate::parity::{Reason, RenamedCatalog, RunId, Stamp, Status, TestName};
use crate::report::admin::Scope;
use crate::service::{
    Access, Error, Gaps, Page, Paging, ProjectState, Result, StoredResults, Wait,
};
use crate::store;

const MAX_REASON_LENGTH: usize = 2000;
/// The limit for a category, a ticket and an owner.
const MAX_SHORT_TEXT_LENGTH: usize = 300;
/// How many of its tests a listed note names.
const MAX_EXAMPLES: usize = 3;

/// A note about some `gaps`, some `tests`, one `group` of the ledger, or the gaps of a query.
///
/// A note on another note's group edits that note. A key that is left out keeps its value, and
/// `null` removes it.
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
    /// A reason's `group`.
    pub group: Option<String>,
    /// What a note on a message's `group` covers. Default: `message`.
    #[serde(default)]
    pub reach: Reach,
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

/// Reads a key that is present as `Some`, so that `null` differs from a key that is left out.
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
        let (status, message) = match &cover.pattern {
            Some(pattern) => {
                let (status, message) = pattern.masked();
                (Some(status), Some(message))
            }
            None => (cover.status, None),
        };
        Self {
            platforms: cover.platforms.clone(),
            status,
            test_count: cover.tests.len(),
            message,
        }
    }
}

fn entry(project: &ProjectState, note: &Note, catalog: &RenamedCatalog) -> NoteEntry {
    let body = &note.body;
    let reason = &body.reason;
    let covers = body.covers.iter().map(CoverEntry::new).collect_vec();
    let message_cover = covers.iter().find(|cover| cover.message.is_some());

    let tests = body.covers.iter().flat_map(|cover| &cover.tests);
    let tests = tests.copied().unique().collect_vec();
    let examples = tests
        .iter()
        .take(MAX_EXAMPLES)
        .map(|&test| catalog.test(catalog.renamed_id(test)).into())
        .collect();

    NoteEntry {
        note: note.id,
        reason: reason.clone(),
        tickets: tickets_of(reason.ticket.clone(), &reason.reason, project.rules()),
        platforms: body.platforms(),
        test_count: tests.len(),
        examples,
        status: message_cover.and_then(|cover| cover.status),
        message: message_cover.and_then(|cover| cover.message.clone()),
        covers,
        gaps: None,
        created: note.created.clone(),
        withdrawn: note.withdrawn.clone(),
    }
}

/// Lists all notes, newest first. Withdrawn ones are included.
pub async fn list(results: &StoredResults, paging: Paging) -> Result<Page<NoteEntry>> {
    let project = &results.project;
    let catalog = results.catalog().await?;
    let notes = &project.annotations.notes;
    Ok(paging.of(notes, |note| entry(project, note, &catalog)))
}

async fn find(access: &Access, id: i64) -> Result<NoteEntry> {
    let notes = &access.project.annotations.notes;
    let Some(note) = notes.iter().find(|note| note.id == id) else {
        return Err(Error::NotFound(format!("there is no note {id}")));
    };
    let catalog = StoredResults::new(access).catalog().await?;
    Ok(entry(&access.project, note, &catalog))
}

/// Writes the note that an API request describes.
pub async fn add(access: &Access, new: NewNote) -> Result<NoteEntry> {
    let names_tests = !new.tests.is_empty() || !new.gaps.is_empty();
    if new.r#where.is_some() && names_tests {
        return Err(Error::invalid_field(
            "where",
            "chooses the gaps itself; leave out `tests` and `gaps`",
        ));
    }
    let choice = Choice {
        group: new.group,
        tests: new.tests,
        gaps: new.gaps,
        platforms: new.platforms,
        filter: LedgerFilter {
            status: new.statuses,
            r#where: new.r#where,
            ..LedgerFilter::default()
        },
        run: new.run,
        reach: new.reach,
        shown: Vec::new(),
    };

    write(access, &choice, |draft| {
        // An edit keeps each value that the request leaves out.
        let edited = draft.edited.clone().unwrap_or_default();
        Ok(Reason {
            reason: new.reason,
            category: new.category.unwrap_or(edited.category),
            ticket: new.ticket.unwrap_or(edited.ticket),
            owner: new.owner.unwrap_or(edited.owner),
            expires: new.expires.unwrap_or(edited.expires),
        })
    })
    .await
}

/// Writes a note on the chosen gaps, and withdraws the older notes that it replaces.
///
/// `give_reason` sees what the note would cover. It returns the note's reason, or refuses it.
pub async fn write(
    access: &Access,
    choice: &Choice,
    give_reason: impl FnOnce(&Draft) -> Result<Reason>,
) -> Result<NoteEntry> {
    let writer = access.require(Scope::Edit)?;
    if let Some((after, (id, gap_count))) = writer.earlier().await? {
        return written_entry(&after, id, gap_count).await;
    }

    let project = &access.project;
    let query = choice.filter.query(project)?;
    let wait = if query.asks(|term| matches!(term, RowTerm::Age(..))) {
        Wait::Forever
    } else {
        Wait::FOR_PAGE
    };
    let mut draft = draft::draft(&Gaps::new(access).waiting(wait), choice).await?;
    draft.body.reason = checked_reason(give_reason(&draft)?)?;

    let mut transaction = writer.begin().await?;
    store::annotations::touch(&mut transaction, project.id).await?;
    let created = writer.stamp(None)?;
    let id =
        store::annotations::add_note(&mut transaction, project.id, &draft.body, &created).await?;
    let replaced = writer.stamp(Some(&format!("Replaced by note {id}")))?;
    for old in draft.replaces {
        store::annotations::withdraw_note(&mut transaction, project.id, old, &replaced).await?;
    }

    let gap_count = draft.gaps.len();
    let after = writer.commit_with(transaction, (id, gap_count)).await?;
    written_entry(&after, id, gap_count).await
}

/// Returns the reason with each text as one line within its limit.
fn checked_reason(given: Reason) -> Result<Reason> {
    let one_line = given.reason.split_whitespace().join(" ");
    let short_text = |field, text: Option<String>| {
        fields::optional_line(field, text.as_deref(), MAX_SHORT_TEXT_LENGTH)
    };
    Ok(Reason {
        reason: fields::line("reason", &one_line, MAX_REASON_LENGTH)?,
        category: short_text("category", given.category)?,
        ticket: short_text("ticket", given.ticket)?,
        owner: short_text("owner", given.owner)?,
        expires: given.expires,
    })
}

async fn written_entry(access: &Access, id: i64, gap_count: usize) -> Result<NoteEntry> {
    let mut entry = find(access, id).await?;
    entry.gaps = Some(gap_count);
    Ok(entry)
}

/// Takes a note out of force. It stays in the list of notes.
pub async fn withdraw(access: &Access, id: i64) -> Result<NoteEntry> {
    let writer = access.require(Scope::Edit)?;
    let project = access.project.id;

    let mut transaction = writer.begin().await?;
    store::annotations::touch(&mut transaction, project).await?;
    store::annotations::withdraw_note(&mut transaction, project, id, &writer.stamp(None)?).await?;
    let after = writer.commit(transaction).await?;
    find(&after, id).await
}
