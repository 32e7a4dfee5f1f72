//! Works out what a new triage note covers: the gaps that its author saw, and no others.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::list::{LedgerFilter, Line, Selection};
use crate::formats::fields;
use crate::parity::ledger::annotations::{Annotations, Cover, Note, NoteBody, covers_platform};
use crate::parity::ledger::message_pattern::Source;
use crate::parity::{
    Explainer, GapSources, Platform, Reason, RenamedCatalog, RenamedId, RunId, Stamp, Status,
    StoredId, TestName, Why,
};
use crate::service::{Error, Gaps, ProjectState, Result};

/// What a note is about: one `group`, some `tests`, some `gaps`, or the gaps for which the filter's query holds.
#[derive(Clone, Default)]
pub struct Choice {
    pub group: Option<String>,
    pub tests: Vec<TestName>,
    pub gaps: Vec<NoteGap>,
    /// Globs.
    pub platforms: Vec<String>,
    /// Narrows a group. Only its `status` applies to tests.
    pub filter: LedgerFilter,
    /// Where the tests or gaps were seen, if not in the ledger.
    pub run: Option<RunId>,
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

/// A note that lacks only its reason.
pub struct Draft {
    pub body: NoteBody,
    /// The open gaps that it would explain.
    pub gaps: Vec<NoteGap>,
    /// The reason that those gaps share now, even if it has expired.
    pub current: Option<Reason>,
    /// The reason of the note that it edits.
    pub edited: Option<Reason>,
    /// The notes that it leaves nothing to cover.
    pub replaces: Vec<i64>,
}

pub async fn draft(gaps: &Gaps, choice: &Choice) -> Result<Draft> {
    let project = &gaps.project;
    let catalog = gaps.results.catalog().await?;
    let mut platforms = fields::platform_globs(&choice.platforms)?;
    let renamed = platforms
        .iter()
        .filter_map(|glob| project.platform(&glob.parse().ok()?).ok())
        .collect_vec();
    platforms = platforms
        .into_iter()
        .chain(renamed.iter().map(Platform::to_string))
        .unique()
        .collect();
    let seen = match choice.run {
        Some(run) => {
            let pairing = project.timeline.pair(project.run(run)?);
            let pairing = pairing
                .ok_or_else(|| Error::Unusable(format!("run {run} has no baseline, so no gaps")))?;
            if platforms.is_empty() && !choice.tests.is_empty() {
                platforms.push(pairing.target.platform.to_string());
            }
            vec![gaps.sources(&pairing).await?]
        }
        None => gaps.latest().await?,
    };
    let find = |test: &TestName| {
        catalog
            .find(test)
            .ok_or_else(|| Error::Unusable(format!("{} has no test {test}", project.name)))
    };
    let statuses = &choice.filter.status;
    let (covers, edited) = match (&choice.group, &choice.tests[..], &choice.gaps[..]) {
        (Some(_), [], []) if choice.run.is_some() => {
            return Err(Error::Invalid(
                "a `group` is one of the ledger, so it takes no `run`".into(),
            ));
        }
        (Some(group), [], []) => cover_group(gaps, group, &platforms, &choice.filter).await?,
        (None, tests @ [_, ..], []) => {
            let tests: Vec<_> = tests.iter().map(find).collect::<Result<_>>()?;
            (
                cover_tests(&seen, &catalog, &tests, platforms, statuses),
                None,
            )
        }
        (None, [], [_, ..]) if !platforms.is_empty() || !statuses.is_empty() => {
            return Err(Error::Invalid(
                "each of `gaps` has its own platform and status; give no others".into(),
            ));
        }
        (None, [], ticked @ [_, ..]) => {
            let resolve = |gap: &NoteGap| {
                let test = find(&gap.test)?;
                let platform = project.platform(&gap.platform)?;
                let mut here = seen
                    .iter()
                    .filter(|sources| *sources.platform() == platform);
                let status = gap
                    .status
                    .or_else(|| here.find_map(|it| Some(it.explained.find(test)?.status)));
                let no_gap = || {
                    Error::Unusable(format!(
                        "{} is no gap on {platform}; give its `status`",
                        gap.test
                    ))
                };
                Ok((
                    Some(platform.to_string()),
                    Some(status.ok_or_else(no_gap)?),
                    catalog.stored_id(test),
                ))
            };
            (
                covers_of(ticked.iter().map(resolve).collect::<Result<Vec<_>>>()?),
                None,
            )
        }
        (None, [], []) if choice.filter.r#where.is_some() && choice.run.is_none() => {
            let selection = Selection::new(gaps, choice.filter.clone()).await?;
            let mut lines = selection.lines();
            lines.retain(|line| covers_platform(&platforms, Some(line.sources.platform())));
            if lines.is_empty() {
                return Err(Error::Unusable(
                    "the query holds for no open gap on those platforms".into(),
                ));
            }
            (cover_lines(&lines), None)
        }
        _ => {
            return Err(Error::Invalid(
                "choose either some `gaps`, some `tests`, one `group` or a `where`".into(),
            ));
        }
    };
    if covers
        .iter()
        .any(|cover| cover.status == Some(Status::Passed))
    {
        return Err(Error::invalid_field(
            "status",
            "cannot be `passed`, since a pass is no gap",
        ));
    }
    let body = NoteBody {
        covers,
        edits: edited.map(|note| note.rank().0),
        reason: Reason::default(),
    };
    let edited = edited.map(|note| note.body.reason.clone());
    let project = Arc::clone(project);
    gaps.service
        .compute(move || Draft {
            edited,
            ..try_out(&project, &seen, body)
        })
        .await
}

/// One cover for each platform glob and status. None stands for any.
fn covers_of(
    gaps: impl IntoIterator<Item = (Option<String>, Option<Status>, StoredId)>,
) -> Vec<Cover> {
    let mut tests = BTreeMap::<_, Vec<_>>::new();
    for (glob, status, test) in gaps {
        tests.entry((glob, status)).or_default().push(test);
    }
    let cover = |((glob, status), tests): ((Option<String>, _), Vec<StoredId>)| Cover {
        platforms: glob.into_iter().collect(),
        status,
        tests: tests.into_iter().sorted().dedup().collect(),
        pattern: None,
    };
    tests.into_iter().map(cover).collect()
}

fn cover_lines(lines: &[Line<'_>]) -> Vec<Cover> {
    covers_of(lines.iter().map(|Line { sources, gap, .. }| {
        (
            Some(sources.platform().to_string()),
            Some(gap.status),
            sources.catalog.stored_id(gap.test),
        )
    }))
}

/// Covers each test where it is a gap, with the status that it has there, unless platforms or statuses are named.
/// A test that is no gap anywhere is being explained ahead of time, so any status counts.
fn cover_tests(
    seen: &[GapSources],
    catalog: &RenamedCatalog,
    tests: &[RenamedId],
    named: Vec<String>,
    wanted: &[Status],
) -> Vec<Cover> {
    let on = |globs: &[String]| {
        seen.iter()
            .filter(|it| covers_platform(globs, Some(it.platform())))
            .collect_vec()
    };
    let statuses = |among: &[&GapSources], test: RenamedId| {
        let all = among
            .iter()
            .filter_map(|sources| Some(sources.explained.find(test)?.status));
        all.filter(|status| wanted.is_empty() || wanted.contains(status))
            .unique()
            .collect_vec()
    };
    let chosen = on(&named);
    let is_named = !named.is_empty();
    let mut globs = named.into_iter().map(Some).collect_vec();
    if !is_named {
        let with_gaps = seen
            .iter()
            .filter(|&it| tests.iter().any(|&test| !statuses(&[it], test).is_empty()));
        globs.extend(
            with_gaps
                .map(|sources| Some(sources.platform().to_string()))
                .unique(),
        );
    }
    if globs.is_empty() {
        globs.push(None);
    }
    let mut gaps = Vec::new();
    for glob in globs {
        let sources = on(glob.as_slice());
        for &test in tests {
            let here = statuses(&sources, test);
            let anywhere = statuses(&chosen, test);
            if !is_named && here.is_empty() && !anywhere.is_empty() {
                continue;
            }
            let known = [wanted.to_vec(), here, anywhere]
                .into_iter()
                .find(|statuses| !statuses.is_empty());
            let known = known.map_or(vec![None], |statuses| {
                statuses.into_iter().map(Some).collect()
            });
            gaps.extend(
                known
                    .into_iter()
                    .map(|status| (glob.clone(), status, catalog.stored_id(test))),
            );
        }
    }
    covers_of(gaps)
}

/// A note's group keeps that note's reach, and a message's group covers the message. Any other group, and any part
/// of one, covers just its gaps. Also returns the note that is being edited.
async fn cover_group<'a>(
    gaps: &'a Gaps,
    group: &str,
    platforms: &[String],
    filter: &LedgerFilter,
) -> Result<(Vec<Cover>, Option<&'a Note>)> {
    let project = &gaps.project;
    let group_filter = |filter| LedgerFilter {
        group: Some(group.into()),
        ..filter
    };
    let filtered = Selection::new(gaps, group_filter(filter.clone())).await?;
    let whole = Selection::new(gaps, group_filter(LedgerFilter::default())).await?;
    let mut lines = filtered.lines();
    let mut shown: Vec<_> = lines
        .iter()
        .map(|line| line.sources.platform())
        .unique()
        .collect();
    shown.retain(|platform| covers_platform(platforms, Some(platform)));
    lines.retain(|line| shown.contains(&line.sources.platform()));
    let Some(first) = lines.first() else {
        return Err(Error::Unusable(
            "the ledger has no open gap of that group on those platforms".into(),
        ));
    };
    let whole = whole.lines();
    let is_whole = whole
        .iter()
        .filter(|line| shown.contains(&line.sources.platform()))
        .count()
        == lines.len();
    let shown = shown
        .iter()
        .map(|platform| platform.to_string())
        .collect_vec();
    let chosen = if platforms.is_empty() {
        &shown
    } else {
        platforms
    };

    let notes = project
        .annotations
        .in_force()
        .filter(|_| first.why.source == Source::Triage);
    let notes = notes
        .filter(|note| Why::of_note(note, project.rules()).group == group)
        .collect_vec();
    let covers = match first.why.message_pattern() {
        Some(pattern) if is_whole => {
            vec![Cover {
                platforms: chosen.to_vec(),
                pattern: Some(pattern),
                ..Cover::default()
            }]
        }
        None if is_whole && !notes.is_empty() => {
            let covers = notes
                .iter()
                .flat_map(|note| note.body.covers.iter().cloned())
                .collect();
            if platforms.is_empty() && lines.len() == whole.len() {
                covers
            } else {
                moved_to(covers, chosen)
            }
        }
        _ => cover_lines(&lines),
    };
    Ok((covers, notes.into_iter().max_by_key(|note| note.rank())))
}

/// Limits the covers to the globs. A glob that no cover includes widens them all.
fn moved_to(mut covers: Vec<Cover>, globs: &[String]) -> Vec<Cover> {
    let added = globs
        .iter()
        .filter(|glob| !covers.iter().any(|cover| cover.includes_glob(glob)))
        .collect_vec();
    for cover in &mut covers {
        cover.platforms = globs
            .iter()
            .filter(|glob| cover.includes_glob(glob) || added.contains(glob))
            .cloned()
            .collect();
    }
    covers.retain(|cover| !cover.platforms.is_empty());
    covers
}

/// Explains the gaps again with the note in force, so that what is promised is what will happen.
fn try_out(project: &ProjectState, seen: &[GapSources], body: NoteBody) -> Draft {
    let created = Stamp {
        by: String::new(),
        at: project.now(),
        reason: String::new(),
    };
    let note = Note {
        id: i64::MAX,
        body,
        created,
        withdrawn: None,
    };
    // No stored note has an empty reason, so the group is this note's alone.
    let group = Why::of_note(&note, project.rules()).group;
    let notes = std::iter::once(&note)
        .chain(project.annotations.in_force())
        .cloned()
        .collect();
    let annotations = Annotations::new(notes, Vec::new());
    let mut gaps = Vec::new();
    let mut before = Vec::new();
    for sources in seen.iter().filter(|sources| {
        note.body
            .covers_on(Some(sources.platform()))
            .next()
            .is_some()
    }) {
        let GapSources {
            catalog,
            explained,
            scored,
            ..
        } = sources;
        let platform = sources.platform();
        let (rules, today) = (project.rules(), project.today);
        let explainer = Explainer {
            rules,
            annotations: &annotations,
            platform: Some(platform),
            catalog,
            today,
        };
        let after = explainer.explain(&scored.breakdown, Arc::clone(&explained.messages));
        for gap in after
            .gaps
            .iter()
            .filter(|gap| after.why(gap).group == group)
        {
            let test = catalog.test(gap.test).into();
            gaps.push(NoteGap {
                platform: platform.clone(),
                test,
                status: Some(gap.status),
            });
            before.extend(
                explained
                    .find(gap.test)
                    .map(|gap| &explained.whys[gap.expired.unwrap_or(gap.why)]),
            );
        }
    }
    let shared = before
        .into_iter()
        .dedup_by(|a, b| a.group == b.group)
        .exactly_one()
        .ok();
    let current = shared
        .filter(|why| why.source.explains())
        .map(|why| as_written(project, why));
    let older = project
        .annotations
        .in_force()
        .filter(|old| old.rank() < note.rank());
    let replaces = older
        .filter(|old| note.body.includes(&old.body))
        .map(|old| old.id)
        .collect();
    Draft {
        body: note.body,
        gaps,
        current,
        edited: None,
        replaces,
    }
}

/// A `Why` also has the tickets that a text or a message mentions, so a note's or a rule's own is looked up.
fn as_written(project: &ProjectState, why: &Why) -> Reason {
    let rules = project.rules();
    let notes = project
        .annotations
        .in_force()
        .map(|note| (Why::of_note(note, rules), &note.body.reason));
    let of_rules = rules
        .known
        .iter()
        .chain(&rules.excludes)
        .map(|rule| (Why::of_rule(rule, rules), &rule.reason));
    let written = notes
        .chain(of_rules)
        .find(|(written, _)| written.group == why.group);
    written
        .map(|(_, reason)| reason.clone())
        .unwrap_or_else(|| Reason {
            reason: why.reason.clone(),
            category: why.category.clone(),
            ticket: why.tickets.first().map(|ticket| ticket.id.clone()),
            owner: why.owner.clone(),
            expires: why.expires,
        })
}

/// The gaps that these rows of a folded ledger stand for.
pub async fn unfolded(gaps: &Gaps, rows: &[NoteGap], filter: LedgerFilter) -> Result<Vec<NoteGap>> {
    let selection = Selection::new(gaps, filter).await?;
    let lines = selection.lines();
    let rows: HashSet<_> = rows
        .iter()
        .map(|row| (&row.platform, row.test.clone()))
        .collect();
    let chosen = lines
        .iter()
        .filter(|line| rows.contains(&(line.sources.platform(), line.test().into())));
    let chosen: HashSet<_> = chosen.map(Line::fold_key).collect();
    let gap = |line: &Line<'_>| NoteGap {
        platform: line.sources.platform().clone(),
        test: line.test().into(),
        status: Some(line.gap.status),
    };
    Ok(lines
        .iter()
        .filter(|line| chosen.contains(&line.fold_key()))
        .map(gap)
        .collect())
}
