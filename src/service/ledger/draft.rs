//! Drafts a triage note: works out what it would cover, and which gaps it would then explain.

use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::covers::{self, Covered};
use super::filter::LedgerFilter;
use super::selection::{Line, Selection};
use super::shown::{ShownTests, keep_only_shown};
use crate::formats::fields;
use crate::parity::ledger::annotations::{Note, NoteBody};
use crate::parity::{Explainer, GapSources, Platform, Reason, RunId, Stamp, Status, TestName, Why};
use crate::service::{Error, Gaps, ProjectState, Result};

/// What a note is to be about: one `group`, some `tests`, some `gaps`, or the filter's query.
#[derive(Clone, Default)]
pub struct Choice {
    pub group: Option<String>,
    pub tests: Vec<TestName>,
    pub gaps: Vec<NoteGap>,
    /// Globs.
    pub platforms: Vec<String>,
    /// Narrows a group. Only its `status` applies to tests.
    pub filter: LedgerFilter,
    /// The run in which the author saw the tests or gaps, if that was not in the ledger.
    pub run: Option<RunId>,
    /// What a note on all of a message's group covers.
    pub reach: Reach,
    /// The gaps that the author's form showed. Those that have come since are left out.
    pub shown: Vec<ShownTests>,
}

/// What a note on a message's group covers.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    /// Every otherwise unexplained gap with that message, now and later.
    #[default]
    Message,
    /// Only the tests that are in the group now.
    Tests,
}

/// One test on one platform.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct NoteGap {
    pub platform: Platform,
    #[serde(flatten)]
    pub test: TestName,
    /// Default: the status that it has now.
    pub status: Option<Status>,
}

impl From<&Line<'_>> for NoteGap {
    fn from(line: &Line<'_>) -> Self {
        Self {
            platform: line.platform().clone(),
            test: line.test().into(),
            status: Some(line.gap.status),
        }
    }
}

/// A note that lacks only its reason.
pub struct Draft {
    pub body: NoteBody,
    /// The open gaps that it would explain.
    pub gaps: Vec<NoteGap>,
    /// The reason that those gaps share now, even if it has expired.
    pub current: Option<Reason>,
    /// The reason of the note that it edits.
    pub edited: Option<Reason>,
    /// The ids of the older notes that would have nothing left to cover.
    pub replaces: Vec<i64>,
}

pub async fn draft(gaps: &Gaps, choice: &Choice) -> Result<Draft> {
    let project = &gaps.project;
    let mut platforms = with_current_names(project, fields::platform_globs(&choice.platforms)?);

    let seen = match choice.run {
        None => gaps.latest().await?,
        Some(run) => {
            let Some(pairing) = project.timeline.pair(project.run(run)?) else {
                return Err(Error::Unusable(format!(
                    "run {run} has no baseline, so no gaps"
                )));
            };
            if platforms.is_empty() && !choice.tests.is_empty() {
                platforms.push(pairing.target.platform.to_string());
            }
            vec![gaps.sources(&pairing).await?]
        }
    };

    let Covered { mut covers, edited } = covers::of_choice(gaps, choice, &platforms, &seen).await?;
    if edited.is_none() {
        keep_only_shown(&mut covers, &choice.shown);
    }
    let covers_a_pass = covers
        .iter()
        .any(|cover| cover.status == Some(Status::Passed));
    if covers_a_pass {
        let predicate = "cannot be `passed`, since a pass is no gap";
        return Err(Error::invalid_field("status", predicate));
    }
    let body = NoteBody {
        covers,
        edits: edited.map(|note| note.body.edits.unwrap_or(note.id)),
        edited_rank: edited.map(Note::rank),
        reason: Reason::default(),
    };

    let project = Arc::clone(project);
    let try_out = move || try_out(&project, &seen, body);
    let mut draft = gaps.service.compute(try_out).await?;
    draft.edited = edited.map(|note| note.body.reason.clone());
    Ok(draft)
}

/// Adds the current name of each platform that the globs name by a former one.
fn with_current_names(project: &ProjectState, globs: Vec<String>) -> Vec<String> {
    let current_names = globs
        .iter()
        .filter_map(|glob| glob.parse().ok())
        .filter_map(|name| project.platform(&name).ok())
        .map(|platform| platform.to_string())
        .collect_vec();
    globs.into_iter().chain(current_names).unique().collect()
}

/// Explains the gaps again with the note in force, so that the draft shows what will really happen.
fn try_out(project: &ProjectState, seen: &[GapSources], body: NoteBody) -> Draft {
    let note = Note {
        // It will be the newest note.
        id: i64::MAX,
        body,
        created: Stamp {
            by: String::new(),
            at: project.now(),
            reason: String::new(),
        },
        withdrawn: None,
    };
    // No stored note has an empty reason, so this group is the new note's alone.
    let group = Why::of_note(&note, project.rules()).group;
    let mut notes = vec![note.clone()];
    notes.extend(project.annotations.in_force().cloned());
    let annotations = project.annotations.with_notes(notes);

    let mut gaps = Vec::new();
    let mut reasons_now = Vec::new();
    for sources in seen {
        let platform = sources.platform();
        if note.body.covers_on(Some(platform)).next().is_none() {
            continue;
        }
        let explainer = Explainer {
            rules: project.rules(),
            annotations: &annotations,
            platform: Some(platform),
            catalog: &sources.catalog,
            today: project.today,
        };
        let before = &sources.explained;
        let after = explainer.explain(&sources.scored.breakdown, Arc::clone(&before.messages));

        for gap in &after.gaps {
            if after.why(gap).group != group {
                continue;
            }
            gaps.push(NoteGap {
                platform: platform.clone(),
                test: sources.catalog.test(gap.test).into(),
                status: Some(gap.status),
            });
            if let Some(now) = before.find(gap.test) {
                reasons_now.push(&before.whys[now.expired.unwrap_or(now.why)]);
            }
        }
    }

    Draft {
        gaps,
        current: shared_reason(project, &reasons_now),
        edited: None,
        replaces: notes_replaced_by(project, &note),
        body: note.body,
    }
}

fn notes_replaced_by(project: &ProjectState, new: &Note) -> Vec<i64> {
    project
        .annotations
        .in_force()
        .filter(|old| old.rank() < new.rank() && new.body.includes(&old.body))
        .map(|old| old.id)
        .collect()
}

/// Returns the reason of these gaps, if they all have the same one and somebody gave it.
fn shared_reason(project: &ProjectState, whys: &[&Why]) -> Option<Reason> {
    let first = whys.first()?;
    let is_shared = whys.iter().all(|why| why.group == first.group);
    if !is_shared || !first.source.explains() {
        return None;
    }
    Some(as_written(project, first))
}

/// Returns a reason as its note or rule gives it. The `Why` may have more tickets, found in text.
fn as_written(project: &ProjectState, why: &Why) -> Reason {
    let rules = project.rules();
    for note in project.annotations.in_force() {
        if Why::of_note(note, rules).group == why.group {
            return note.body.reason.clone();
        }
    }
    for rule in rules.known.iter().chain(&rules.excludes) {
        if Why::of_rule(rule, rules).group == why.group {
            return rule.reason.clone();
        }
    }

    // A skip list gives it.
    Reason {
        reason: why.reason.clone(),
        category: why.category.clone(),
        ticket: why.tickets.first().map(|ticket| ticket.id.clone()),
        owner: why.owner.clone(),
        expires: why.expires,
    }
}

/// Returns all the gaps that these rows of a folded ledger stand for.
pub async fn unfolded(gaps: &Gaps, rows: &[NoteGap], filter: LedgerFilter) -> Result<Vec<NoteGap>> {
    let selection = Selection::new(gaps, filter).await?;
    let lines = selection.lines();

    let rows: HashSet<_> = rows
        .iter()
        .map(|row| (&row.platform, row.test.clone()))
        .collect();
    let chosen_folds: HashSet<_> = lines
        .iter()
        .filter(|line| rows.contains(&(line.platform(), line.test().into())))
        .map(Line::fold_key)
        .collect();
    let unfolded = lines
        .iter()
        .filter(|line| chosen_folds.contains(&line.fold_key()));
    Ok(unfolded.map(NoteGap::from).collect())
}
