//! Making a release.

use std::collections::{BTreeMap, btree_map};
use std::sync::Arc;

use itertools::Itertools;
use time::OffsetDateTime;

use super::changes::{moves_since, progress, support_since};
use super::read::{self, counterpart};
use crate::formats::fields;
use crate::parity::display::{first_few, short_commit};
use crate::parity::history::series::title;
use crate::parity::{GapDetails, Pairing, Platform, Run, Timeline};
use crate::report::admin::Scope;
use crate::report::ledger::GapEntry;
use crate::report::releases::{
    Entry, EntryName, FrozenGap, FrozenRelease, Headline, NewRelease, Release, ReleaseHead,
    ReleaseInfo, ReleaseSummary, ReleasedPlatform, ReleasedSeries, Superseded,
};
use crate::report::{Comparison, Side};
use crate::service::compare::choose;
use crate::service::{Access, Error, Gaps, ProjectState, Result, StoredResults, Wait};
use crate::store;

pub async fn create(access: &Access, new: NewRelease) -> Result<ReleaseInfo> {
    let writer = access.require(Scope::Edit)?;
    let gaps = Gaps::new(access).waiting(Wait::Forever);
    let Gaps {
        project,
        results,
        comparisons,
        service,
        ..
    } = &gaps;
    let name = fields::slug("name", &new.name)?;
    if let Some((after, ())) = writer.earlier().await? {
        return read::info(&StoredResults::new(&after), &name).await;
    }
    let commit = fields::commit("commit", &new.commit)?;
    let advice = "make another with `supersedes`, which marks this one as superseded";
    let taken = || {
        Error::Conflict(format!(
            "release `{name}` exists and cannot change; {advice}"
        ))
    };
    if project.release_summary(&name).is_ok() {
        return Err(taken());
    }
    let chosen_previous = new
        .previous
        .as_deref()
        .map(|name| project.release_summary(name))
        .transpose()?;
    let replaced = new
        .supersedes
        .as_deref()
        .map(|name| project.release_summary(name))
        .transpose()?;
    let (pairings, without_a_run) = choose_pairings(project, &new, &commit)?;
    let mut objections = Vec::new();
    for pairing in &pairings {
        objections.extend(objection(
            pairing,
            &comparisons.compare(pairing).await?,
            &commit,
            new.allow_unaligned,
        ));
    }
    if !objections.is_empty() {
        let error = Error::Unusable(format!("no release was made: {}", objections.join("; ")));
        let is_unaligned =
            |pairing: &Pairing| !pairing.target.is_at(&commit) || !pairing.baseline.is_at(&commit);
        if !new.allow_unaligned && pairings.iter().any(is_unaligned) {
            return Err(error.avoided_by("allow_unaligned"));
        }
        return Err(error);
    }
    let targets = || pairings.iter().map(|pairing| &pairing.target);
    let commit = targets()
        .find(|run| run.is_at(&commit))
        .map_or(commit.clone(), |run| run.commit.clone());
    let time = targets()
        .map(|run| run.time)
        .max()
        .unwrap_or(OffsetDateTime::UNIX_EPOCH);
    let branch = Some(branch_of(&project.timeline, &pairings).to_owned());
    let runs = pairings
        .iter()
        .flat_map(|pairing| [pairing.baseline.id, pairing.target.id])
        .unique()
        .collect();
    let mut head = ReleaseHead {
        commit,
        branch,
        time,
        runs,
        created: writer.stamp(None)?,
        scores: BTreeMap::new(),
    };
    let previous = chosen_previous.or_else(|| predecessor(project, &head, replaced));
    let release = Release {
        project: project.name.clone(),
        name: name.clone(),
        commit: head.commit.clone(),
        created: head.created.clone(),
        previous: previous.map(|earlier| earlier.name.clone()),
        rules_text: project.rules_text().into(),
        rules_version: project.rules_version(),
        comparisons: BTreeMap::new(),
        platforms: BTreeMap::new(),
        series: BTreeMap::new(),
        series_left_out: series_left_out(&project.timeline, &pairings),
        without_a_run,
        acceptances: acceptances(&pairings),
    };
    let mut document = FrozenRelease {
        release,
        gaps: BTreeMap::new(),
        series_gaps: BTreeMap::new(),
    };
    for of_platform in pairings.chunk_by(|a, b| a.target.platform == b.target.platform) {
        let mut all = Vec::new();
        for pairing in of_platform {
            all.push(
                freeze(
                    &gaps,
                    pairing,
                    new.runs.contains(&pairing.target.id),
                    previous,
                )
                .await?,
            );
        }
        add_platform(
            &of_platform[0].target.platform,
            all,
            &mut document,
            &mut head,
        );
    }
    let mut copies = BTreeMap::new();
    for pairing in &pairings {
        for run in [&pairing.baseline, &pairing.target] {
            if let btree_map::Entry::Vacant(place) = copies.entry(run.id) {
                let loaded = results.load(run).await?;
                place.insert(
                    service
                        .compute(move || store::releases::pack_results(&loaded))
                        .await??,
                );
            }
        }
    }
    let packed = service
        .compute(move || store::releases::pack_document(document))
        .await??;
    let mut transaction = writer.begin().await?;
    let Some(id) =
        store::releases::add(&mut transaction, project.id, &name, &head, &packed).await?
    else {
        return Err(writer.unless_repeated(transaction, taken()).await);
    };
    for (run, blocks) in &copies {
        store::releases::add_results(&mut transaction, id, *run, blocks).await?;
    }
    if let Some(old) = replaced {
        let stamp = writer.stamp(
            old.superseded
                .as_ref()
                .map(|mark| mark.stamp.reason.as_str()),
        )?;
        let mark = Superseded {
            successor: Some(name.clone()),
            stamp,
        };
        store::releases::supersede(&mut transaction, old.id, Some(&mark)).await?;
    }
    store::projects::touch(&mut transaction, project.id).await?;
    read::info(
        &StoredResults::new(&writer.commit(transaction).await?),
        &name,
    )
    .await
}

/// The default branch if any of the runs is on it.
fn branch_of<'a>(timeline: &'a Timeline, pairings: &'a [Pairing]) -> &'a str {
    let default = timeline.default_branch.as_str();
    let branches = pairings
        .iter()
        .map(|pairing| timeline.home_branch(&pairing.target));
    branches
        .min_by_key(|branch| *branch != default)
        .unwrap_or(default)
}

/// The last earlier release of its own branch, else of the default branch, that is not superseded.
fn predecessor<'a>(
    project: &'a ProjectState,
    new: &ReleaseHead,
    replaced: Option<&ReleaseSummary>,
) -> Option<&'a ReleaseSummary> {
    let is_current = |old: &ReleaseSummary| {
        old.superseded.is_none() && replaced.is_none_or(|gone| gone.id != old.id)
    };
    let is_earlier =
        |old: &ReleaseSummary| old.head.time <= new.time && old.head.commit != new.commit;
    let last_on = |branch: &str| {
        project
            .releases
            .iter()
            .rfind(|old| is_current(old) && is_earlier(old) && is_on(project, &old.head, branch))
    };
    new.branch
        .as_deref()
        .and_then(last_on)
        .or_else(|| last_on(&project.timeline.default_branch))
}

/// The runs of its commit count too: a branch may be cut there later, and old releases do not name theirs.
fn is_on(project: &ProjectState, release: &ReleaseHead, branch: &str) -> bool {
    let platforms = release
        .scores
        .keys()
        .filter_map(|name| project.platform(name).ok());
    let runs = platforms.flat_map(|platform| project.timeline.runs_at(&platform, &release.commit));
    let branches = runs
        .filter(|run| !run.is_pull_request())
        .flat_map(|run| &run.tags.branches);
    let known: Vec<_> = branches
        .chain(&release.branch)
        .map(String::as_str)
        .collect();
    if known.is_empty() {
        branch == project.timeline.default_branch
    } else {
        known.contains(&branch)
    }
}

/// One run of each series. A pull request's runs and partial ones do not stand beside better ones.
fn runs_of_commit<'a>(
    timeline: &'a Timeline,
    platform: &Platform,
    commit: &str,
) -> Vec<&'a Arc<Run>> {
    let best = timeline
        .runs_at(platform, commit)
        .max_set_by_key(|run| (!run.tags.partial, !run.is_pull_request()));
    best.into_iter()
        .rev()
        .unique_by(|run| &run.series)
        .collect()
}

/// The pairings to freeze, by platform and series, and the platforms that have no run of the commit.
fn choose_pairings(
    project: &ProjectState,
    new: &NewRelease,
    commit: &str,
) -> Result<(Vec<Pairing>, Vec<Platform>)> {
    let place = |run: &Run| (run.platform.clone(), run.series.clone());
    let mut runs = BTreeMap::new();
    for &id in &new.runs {
        let run = project.run(id)?;
        if runs.insert(place(run), run).is_some() {
            let name = title(&run.platform, run.series.name().as_deref());
            return Err(Error::Unusable(format!(
                "two of the chosen runs are of {name}"
            )));
        }
    }
    let is_chosen = !new.platforms.is_empty() || !new.runs.is_empty();
    let named = new
        .platforms
        .iter()
        .map(|name| project.platform(name))
        .collect::<Result<_>>()?;
    let mut absent = Vec::new();
    for platform in if is_chosen { named } else { project.targets() } {
        for run in runs_of_commit(&project.timeline, &platform, commit) {
            runs.entry(place(run)).or_insert(run);
        }
        if !runs.values().any(|run| run.platform == platform) {
            absent.push(platform);
        }
    }
    if runs.is_empty() || is_chosen && !absent.is_empty() {
        let platforms = if absent.is_empty() {
            "any platform".into()
        } else {
            first_few(&absent, 10)
        };
        return Err(Error::Unusable(format!(
            "there is no run of commit {} for {platforms}",
            short_commit(commit)
        )));
    }
    let pairing =
        |run| choose::own_pairing(project, run).map_err(|why| Error::Unusable(why.to_string()));
    Ok((
        runs.into_values().map(pairing).collect::<Result<_>>()?,
        absent,
    ))
}

/// Any of them may be lower than those that the release holds.
fn series_left_out(timeline: &Timeline, pairings: &[Pairing]) -> Vec<String> {
    let targets = || pairings.iter().map(|pairing| &pairing.target);
    let mut left_out = Vec::new();
    for platform in targets().map(|run| &run.platform).dedup() {
        for series in timeline.series_of(platform) {
            if !targets().any(|run| run.platform == *platform && run.series == series) {
                left_out.push(title(platform, series.name().as_deref()));
            }
        }
    }
    left_out
}

/// Why the pairing cannot go into a release of this commit.
fn objection(
    pairing: &Pairing,
    comparison: &Comparison,
    commit: &str,
    allow_unaligned: bool,
) -> Option<String> {
    let Pairing { baseline, target } = pairing;
    let problem = if target.tags.partial || baseline.tags.partial {
        "partial".into()
    } else if !comparison.complete {
        format!("incomplete ({})", comparison.incomplete_because.join("; "))
    } else if allow_unaligned || comparison.aligned && target.is_at(commit) {
        return None;
    } else {
        let own = short_commit(&target.commit);
        let other = short_commit(&baseline.commit);
        format!(
            "unaligned: it is of {own} and its baseline of {other}; `allow_unaligned` takes it anyway"
        )
    };
    Some(format!(
        "run {} of {} is {problem}",
        target.id, target.platform
    ))
}

async fn freeze(
    gaps: &Gaps,
    pairing: &Pairing,
    is_chosen: bool,
    previous: Option<&ReleaseSummary>,
) -> Result<(ReleasedSeries, Vec<FrozenGap>)> {
    let Gaps {
        project,
        results,
        comparisons,
        ..
    } = gaps;
    let mut comparison = comparisons.compare(pairing).await?;
    comparison.warnings.extend(
        project
            .timeline
            .other_builds(&pairing.target)
            .filter(|_| !is_chosen),
    );
    let analysis = gaps.analysis(pairing).await?;
    let series = pairing.target.series.name();
    let mut released = ReleasedPlatform {
        series: series.clone(),
        reasons: analysis.reasons,
        exclusions: analysis.exclusions,
        since_previous: None,
        marks: Vec::new(),
        patterns: analysis.patterns,
        support_changes: Vec::new(),
    };
    if let Some(previous) = previous {
        let before = read::document(results, &previous.name).await?;
        let name = EntryName {
            platform: &pairing.target.platform,
            series: series.as_deref(),
        };
        let new = Entry {
            name,
            comparison: &comparison,
            released: &released,
        };
        if let Some(old) = counterpart(project, &before.release, &new) {
            let moves = moves_since(
                results,
                &before.release,
                old,
                comparisons.pair(pairing).await?,
            )
            .await?;
            released.since_previous =
                Some(progress(old.comparison.total, comparison.total, &moves));
            released.support_changes = support_since(gaps, &before.release, old, pairing).await?;
            released.marks = marks_since(&project.timeline, old.comparison, pairing);
        }
    }
    let sources = gaps.sources(pairing).await?;
    let gaps = sources
        .explained
        .gaps
        .iter()
        .map(|gap| FrozenGap::from(GapEntry::new(gap, &sources, &GapDetails::default())))
        .collect();
    Ok((
        ReleasedSeries {
            comparison,
            released,
        },
        gaps,
    ))
}

fn marks_since(timeline: &Timeline, before: &Comparison, after: &Pairing) -> Vec<String> {
    let run = |side: &Side| timeline.run(side.stored.as_ref()?.run).cloned();
    let (Some(baseline), Some(target)) = (run(&before.baseline), run(&before.target)) else {
        return Vec::new();
    };
    timeline
        .marks(&Pairing { baseline, target }, after)
        .into_iter()
        .map(|mark| mark.text)
        .collect()
}

/// The lowest series stands for the platform.
fn add_platform(
    platform: &Platform,
    mut all: Vec<(ReleasedSeries, Vec<FrozenGap>)>,
    document: &mut FrozenRelease,
    head: &mut ReleaseHead,
) {
    let parity = |one: &ReleasedSeries| one.comparison.total.figures.parity.unwrap_or_default();
    all.sort_by(|(a, _), (b, _)| parity(a).total_cmp(&parity(b)));
    let release = &mut document.release;
    for (rank, (one, gaps)) in all.into_iter().enumerate() {
        let series = one.released.series.clone();
        if let Some(name) = &series {
            release
                .series
                .entry(platform.clone())
                .or_default()
                .insert(name.clone(), one.clone());
        }
        if rank == 0 {
            let total = one.comparison.total;
            let headline = Headline {
                parity: total.figures.parity,
                excluded: total.excluded,
                series,
            };
            head.scores.insert(platform.clone(), headline);
            release.comparisons.insert(platform.clone(), one.comparison);
            release.platforms.insert(platform.clone(), one.released);
            document.gaps.insert(platform.clone(), gaps);
        } else if let Some(name) = series {
            document
                .series_gaps
                .entry(platform.clone())
                .or_default()
                .insert(name, gaps);
        }
    }
}

fn acceptances(pairings: &[Pairing]) -> Vec<String> {
    let describe = |run: &Arc<Run>| {
        let reason = &run.accepted.as_ref()?.reason;
        let reason = if reason.is_empty() {
            String::new()
        } else {
            format!(": {reason}")
        };
        let missing = first_few(run.summary.missing_as_text(), 3);
        let missing = if missing.is_empty() {
            missing
        } else {
            format!(" ({missing})")
        };
        Some(format!(
            "The run of {} was accepted as it is{missing}{reason}.",
            run.platform
        ))
    };
    let runs = pairings
        .iter()
        .flat_map(|pairing| [&pairing.baseline, &pairing.target]);
    runs.filter_map(describe).sorted().dedup().collect()
}
