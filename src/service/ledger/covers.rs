//! Turns what a note's author chose into covers: the gaps that they saw, and no others.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::draft::{Choice, NoteGap, Reach};
use super::filter::LedgerFilter;
use super::selection::{Line, Selection};
use crate::parity::ledger::annotations::{Cover, Note, covers_platform};
use crate::parity::ledger::message_pattern::Source;
use crate::parity::{GapSources, RenamedCatalog, RenamedId, Status, StoredId, TestName, Why};
use crate::service::{Error, Gaps, ProjectState, Result};

pub(super) struct Covered<'a> {
    pub covers: Vec<Cover>,
    /// The note whose group was chosen. The new note is an edit of it.
    pub edited: Option<&'a Note>,
}

/// Collects tests into one cover for each platform glob and status. None stands for any.
#[derive(Default)]
struct CoverBuilder {
    tests: BTreeMap<(Option<String>, Option<Status>), BTreeSet<StoredId>>,
}

impl CoverBuilder {
    fn add(&mut self, glob: Option<String>, status: Option<Status>, test: StoredId) {
        self.tests.entry((glob, status)).or_default().insert(test);
    }

    fn finish(self) -> Vec<Cover> {
        let mut covers = Vec::new();
        for ((glob, status), tests) in self.tests {
            covers.push(Cover {
                platforms: Vec::from_iter(glob),
                status,
                tests: Vec::from_iter(tests),
                pattern: None,
            });
        }
        covers
    }
}

/// Returns the covers of a choice. `seen` has the comparisons that the author was looking at.
pub(super) async fn of_choice<'a>(
    gaps: &'a Gaps,
    choice: &Choice,
    platforms: &[String],
    seen: &[GapSources],
) -> Result<Covered<'a>> {
    let project = &gaps.project;
    let catalog = gaps.results.catalog().await?;
    let statuses = &choice.filter.status;
    let has_query = choice.filter.r#where.is_some();

    let covers = match (&choice.group, &choice.tests[..], &choice.gaps[..]) {
        (Some(group), [], []) => {
            if choice.run.is_some() {
                return Err(Error::Invalid(
                    "a `group` is one of the ledger, so it takes no `run`".into(),
                ));
            }
            return cover_group(gaps, group, platforms, choice).await;
        }
        (None, names @ [_, ..], []) => {
            let tests: Vec<_> = names
                .iter()
                .map(|name| find_test(project, &catalog, name))
                .try_collect()?;
            cover_tests(seen, &catalog, &tests, platforms, statuses)
        }
        (None, [], chosen_gaps @ [_, ..]) => {
            if !platforms.is_empty() || !statuses.is_empty() {
                return Err(Error::Invalid(
                    "each of `gaps` has its own platform and status; give no others".into(),
                ));
            }
            cover_gaps(project, seen, &catalog, chosen_gaps)?
        }
        (None, [], []) if has_query && choice.run.is_none() => {
            cover_query(gaps, platforms, &choice.filter).await?
        }
        _ => {
            return Err(Error::Invalid(
                "choose either some `gaps`, some `tests`, one `group` or a `where`".into(),
            ));
        }
    };
    Ok(Covered {
        covers,
        edited: None,
    })
}

fn find_test(
    project: &ProjectState,
    catalog: &RenamedCatalog,
    name: &TestName,
) -> Result<RenamedId> {
    catalog
        .find(name)
        .ok_or_else(|| Error::Unusable(format!("{} has no test {name}", project.name)))
}

/// Covers each gap on its own platform, with the status given, or else the one that it has now.
fn cover_gaps(
    project: &ProjectState,
    seen: &[GapSources],
    catalog: &RenamedCatalog,
    gaps: &[NoteGap],
) -> Result<Vec<Cover>> {
    let mut builder = CoverBuilder::default();
    for gap in gaps {
        let test = find_test(project, catalog, &gap.test)?;
        let platform = project.platform(&gap.platform)?;
        let open_gap = seen
            .iter()
            .filter(|sources| *sources.platform() == platform)
            .find_map(|sources| sources.explained.find(test));
        let Some(status) = gap.status.or(open_gap.map(|gap| gap.status)) else {
            return Err(Error::Unusable(format!(
                "{} is no gap on {platform}; give its `status`",
                gap.test
            )));
        };
        let glob = Some(platform.to_string());
        builder.add(glob, Some(status), catalog.stored_id(test));
    }
    Ok(builder.finish())
}

/// Covers the open gaps for which the filter's query holds now.
async fn cover_query(
    gaps: &Gaps,
    platforms: &[String],
    filter: &LedgerFilter,
) -> Result<Vec<Cover>> {
    let selection = Selection::new(gaps, filter.clone()).await?;
    let lines = lines_on(&selection, platforms);
    if lines.is_empty() {
        return Err(Error::Unusable(
            "the query holds for no open gap on those platforms".into(),
        ));
    }
    Ok(cover_lines(&lines))
}

/// Returns the selection's lines on the platforms that the globs match.
fn lines_on<'a>(selection: &'a Selection, globs: &[String]) -> Vec<Line<'a>> {
    let is_matched: Vec<bool> = selection
        .latest
        .iter()
        .map(|sources| covers_platform(globs, Some(sources.platform())))
        .collect();
    let mut lines = selection.lines();
    lines.retain(|line| is_matched[line.comparison]);
    lines
}

fn cover_lines(lines: &[Line<'_>]) -> Vec<Cover> {
    let mut builder = CoverBuilder::default();
    for line in lines {
        let glob = Some(line.platform().to_string());
        let test = line.sources.catalog.stored_id(line.gap.test);
        builder.add(glob, Some(line.gap.status), test);
    }
    builder.finish()
}

/// Covers each test where it is a gap, with the status that it has there. Named platforms and
/// statuses take the place of those.
fn cover_tests(
    seen: &[GapSources],
    catalog: &RenamedCatalog,
    tests: &[RenamedId],
    named_globs: &[String],
    named_statuses: &[Status],
) -> Vec<Cover> {
    let all_chosen = sources_on(seen, named_globs);
    let mut builder = CoverBuilder::default();
    for glob in globs_to_cover(seen, tests, named_globs, named_statuses) {
        let of_glob = sources_on(seen, glob.as_slice());
        for &test in tests {
            let here = gap_statuses(&of_glob, test, named_statuses);
            let anywhere = gap_statuses(&all_chosen, test, named_statuses);
            let is_gap_only_elsewhere = here.is_empty() && !anywhere.is_empty();
            if is_gap_only_elsewhere && named_globs.is_empty() {
                continue;
            }

            let statuses = if !named_statuses.is_empty() {
                named_statuses
            } else if !here.is_empty() {
                &here
            } else {
                &anywhere
            };
            let test = catalog.stored_id(test);
            if statuses.is_empty() {
                // The test is no gap yet. It is being explained ahead of time, for any status.
                builder.add(glob.clone(), None, test);
            }
            for &status in statuses {
                builder.add(glob.clone(), Some(status), test);
            }
        }
    }
    builder.finish()
}

/// Returns the named globs, else the platforms on which one of the tests is a gap, else None, which
/// stands for every platform.
fn globs_to_cover(
    seen: &[GapSources],
    tests: &[RenamedId],
    named_globs: &[String],
    named_statuses: &[Status],
) -> Vec<Option<String>> {
    if !named_globs.is_empty() {
        return named_globs.iter().cloned().map(Some).collect();
    }

    let mut platforms = Vec::new();
    for sources in seen {
        let is_gap = |&test| !gap_statuses(&[sources], test, named_statuses).is_empty();
        if tests.iter().any(is_gap) {
            platforms.push(Some(sources.platform().to_string()));
        }
    }
    if platforms.is_empty() {
        return vec![None];
    }
    platforms.into_iter().unique().collect()
}

fn sources_on<'a>(seen: &'a [GapSources], globs: &[String]) -> Vec<&'a GapSources> {
    seen.iter()
        .filter(|sources| covers_platform(globs, Some(sources.platform())))
        .collect()
}

/// Returns the statuses with which the test is a gap. Unless `wanted` is empty, only those count.
fn gap_statuses(sources: &[&GapSources], test: RenamedId, wanted: &[Status]) -> Vec<Status> {
    sources
        .iter()
        .filter_map(|sources| sources.explained.find(test))
        .map(|gap| gap.status)
        .filter(|status| wanted.is_empty() || wanted.contains(status))
        .unique()
        .collect()
}

/// Covers a group of the ledger.
///
/// | What was chosen | What is covered |
/// |---|---|
/// | all of a message's group | that message, in future gaps too, unless the reach is `Tests` |
/// | all of a note's group | what that note covers |
/// | any other group, or a part of one | the chosen gaps |
async fn cover_group<'a>(
    gaps: &'a Gaps,
    group: &str,
    named_globs: &[String],
    choice: &Choice,
) -> Result<Covered<'a>> {
    let select_in_group = |filter: LedgerFilter| {
        let group = Some(group.to_owned());
        Selection::new(gaps, LedgerFilter { group, ..filter })
    };
    let filtered = select_in_group(choice.filter.clone()).await?;
    let unfiltered = select_in_group(LedgerFilter::default()).await?;

    let lines = lines_on(&filtered, named_globs);
    let Some(why) = lines.first().map(|line| line.why) else {
        return Err(Error::Unusable(
            "the ledger has no open gap of that group on those platforms".into(),
        ));
    };
    let platforms_with_gaps = lines.iter().map(Line::platform).unique();
    let platforms_with_gaps = platforms_with_gaps.map(ToString::to_string).collect_vec();
    let globs = if named_globs.is_empty() {
        &platforms_with_gaps
    } else {
        named_globs
    };
    let is_whole_group = lines.len() == lines_on(&unfiltered, &platforms_with_gaps).len();
    let notes = notes_of_group(&gaps.project, why);

    let covers = match why.message_pattern() {
        Some(pattern) if is_whole_group && choice.reach == Reach::Message => vec![Cover {
            platforms: globs.to_vec(),
            pattern: Some(pattern),
            ..Cover::default()
        }],
        None if is_whole_group && !notes.is_empty() => {
            let covers = notes.iter().flat_map(|note| note.body.covers.clone());
            let is_on_all_platforms = lines.len() == unfiltered.lines().len();
            if named_globs.is_empty() && is_on_all_platforms {
                covers.collect()
            } else {
                moved_to(covers.collect(), globs)
            }
        }
        _ => cover_lines(&lines),
    };
    Ok(Covered {
        covers,
        edited: notes.into_iter().max_by_key(|note| note.rank()),
    })
}

/// Returns the notes in force that give this reason.
fn notes_of_group<'a>(project: &'a ProjectState, why: &Why) -> Vec<&'a Note> {
    if why.source != Source::Triage {
        return Vec::new();
    }
    project
        .annotations
        .in_force()
        .filter(|note| Why::of_note(note, project.rules()).group == why.group)
        .collect()
}

/// Limits the covers to these globs. A glob that none of them includes is added to all.
fn moved_to(mut covers: Vec<Cover>, globs: &[String]) -> Vec<Cover> {
    let new_globs = globs
        .iter()
        .filter(|glob| !covers.iter().any(|cover| cover.includes_glob(glob)))
        .collect_vec();
    for cover in &mut covers {
        cover.platforms = globs
            .iter()
            .filter(|glob| cover.includes_glob(glob) || new_globs.contains(glob))
            .cloned()
            .collect();
    }
    covers.retain(|cover| !cover.platforms.is_empty());
    covers
}
