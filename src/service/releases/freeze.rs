//! Writes a new release's document: its scores, gaps, reasons and changes as they are today.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::changes::{moves_since, progress, support_since};
use super::choose_runs::ChosenRuns;
use super::entries::counterpart;
use super::read;
use crate::parity::display::first_few;
use crate::parity::history::series::title;
use crate::parity::{GapDetails, Pairing, Platform, Run, Timeline};
use crate::report::ledger::GapEntry;
use crate::report::releases::{
    Entry, EntryName, FrozenGap, FrozenRelease, Headline, Release, ReleaseHead, ReleaseSummary,
    ReleasedPlatform, ReleasedSeries,
};
use crate::report::{Comparison, Side};
use crate::service::{Gaps, Result};

const MAX_MISSING_PARTS_NAMED: usize = 3;

/// All that a release keeps of one series.
struct FrozenSeries {
    summary: ReleasedSeries,
    gaps: Vec<FrozenGap>,
}

impl FrozenSeries {
    fn parity(&self) -> f64 {
        let figures = self.summary.comparison.total.figures;
        figures.parity.unwrap_or_default()
    }
}

/// Returns the document of a release of the chosen runs, and adds their scores to `head`.
pub(super) async fn document(
    gaps: &Gaps,
    name: &str,
    head: &mut ReleaseHead,
    chosen: ChosenRuns,
    previous: Option<&ReleaseSummary>,
) -> Result<FrozenRelease> {
    let project = &gaps.project;
    let pairings = &chosen.pairings;
    let mut document = FrozenRelease {
        release: Release {
            project: project.name.clone(),
            name: name.to_owned(),
            commit: head.commit.clone(),
            created: head.created.clone(),
            previous: previous.map(|previous| previous.name.clone()),
            rules_text: project.rules_text().into(),
            rules_version: project.rules_version(),
            comparisons: BTreeMap::new(),
            platforms: BTreeMap::new(),
            series: BTreeMap::new(),
            series_left_out: series_left_out(&project.timeline, pairings),
            without_a_run: chosen.without_a_run,
            acceptances: acceptances(pairings),
        },
        gaps: BTreeMap::new(),
        series_gaps: BTreeMap::new(),
    };

    let mut by_platform = BTreeMap::<&Platform, Vec<FrozenSeries>>::new();
    for pairing in pairings {
        let mut series = freeze_series(gaps, pairing, previous).await?;
        if !chosen.named_by_id.contains(&pairing.target.id) {
            // onpar chose among the commit's builds, so the release says that there were others.
            let warning = project.timeline.other_builds(&pairing.target);
            series.summary.comparison.warnings.extend(warning);
        }
        let platform = &pairing.target.platform;
        by_platform.entry(platform).or_default().push(series);
    }
    for (platform, all_series) in by_platform {
        add_platform(&mut document, head, platform, all_series);
    }
    Ok(document)
}

async fn freeze_series(
    gaps: &Gaps,
    pairing: &Pairing,
    previous: Option<&ReleaseSummary>,
) -> Result<FrozenSeries> {
    let analysis = gaps.analysis(pairing).await?;
    let mut summary = ReleasedSeries {
        comparison: gaps.comparisons.compare(pairing).await?,
        released: ReleasedPlatform {
            series: pairing.target.series.name(),
            reasons: analysis.reasons,
            exclusions: analysis.exclusions,
            since_previous: None,
            marks: Vec::new(),
            patterns: analysis.patterns,
            support_changes: Vec::new(),
        },
    };
    if let Some(previous) = previous {
        let previous = read::document(&gaps.results, &previous.name).await?;
        add_changes(gaps, pairing, &previous.release, &mut summary).await?;
    }

    let sources = gaps.sources(pairing).await?;
    let no_details = GapDetails::default();
    let mut frozen_gaps = Vec::new();
    for gap in &sources.explained.gaps {
        frozen_gaps.push(GapEntry::new(gap, &sources, &no_details).into());
    }
    Ok(FrozenSeries {
        summary,
        gaps: frozen_gaps,
    })
}

/// Adds what changed since the previous release, if that has the same platform and series.
async fn add_changes(
    gaps: &Gaps,
    pairing: &Pairing,
    previous: &Release,
    summary: &mut ReleasedSeries,
) -> Result<()> {
    let new = Entry {
        name: EntryName {
            platform: &pairing.target.platform,
            series: summary.released.series.as_deref(),
        },
        comparison: &summary.comparison,
        released: &summary.released,
    };
    let Some(old) = counterpart(&gaps.project, previous, &new) else {
        return Ok(());
    };

    let pair = gaps.comparisons.pair(pairing).await?;
    let moves = moves_since(&gaps.results, previous, old, pair).await?;
    let progress = progress(old.comparison.total, summary.comparison.total, &moves);

    let released = &mut summary.released;
    released.since_previous = Some(progress);
    released.support_changes = support_since(gaps, previous, old, pairing).await?;
    released.marks = marks_since(&gaps.project.timeline, old.comparison, pairing);
    Ok(())
}

/// Describes what else changed between two comparisons, such as a label or the baseline.
fn marks_since(timeline: &Timeline, before: &Comparison, after: &Pairing) -> Vec<String> {
    let run_of = |side: &Side| timeline.run(side.stored.as_ref()?.run).cloned();
    let (Some(baseline), Some(target)) = (run_of(&before.baseline), run_of(&before.target)) else {
        return Vec::new();
    };
    let marks = timeline.marks(&Pairing { baseline, target }, after);
    marks.into_iter().map(|mark| mark.text).collect()
}

/// Adds a platform's series to the release. The one with the lowest parity stands for the platform.
fn add_platform(
    document: &mut FrozenRelease,
    head: &mut ReleaseHead,
    platform: &Platform,
    mut all_series: Vec<FrozenSeries>,
) {
    let release = &mut document.release;
    for series in &all_series {
        if let Some(name) = &series.summary.released.series {
            let by_name = release.series.entry(platform.clone()).or_default();
            by_name.insert(name.clone(), series.summary.clone());
        }
    }

    all_series.sort_by(|left, right| left.parity().total_cmp(&right.parity()));
    let mut all_series = all_series.into_iter();
    let Some(lowest) = all_series.next() else {
        return;
    };
    let ReleasedSeries {
        comparison,
        released,
    } = lowest.summary;
    let headline = Headline {
        parity: comparison.total.figures.parity,
        excluded: comparison.total.excluded,
        series: released.series.clone(),
    };
    head.scores.insert(platform.clone(), headline);
    release.comparisons.insert(platform.clone(), comparison);
    release.platforms.insert(platform.clone(), released);
    document.gaps.insert(platform.clone(), lowest.gaps);

    for higher in all_series {
        if let Some(name) = higher.summary.released.series {
            let by_name = document.series_gaps.entry(platform.clone()).or_default();
            by_name.insert(name, higher.gaps);
        }
    }
}

/// Names the running series that the release has no run of. Their parity may be lower than its own.
fn series_left_out(timeline: &Timeline, pairings: &[Pairing]) -> Vec<String> {
    let targets = pairings.iter().map(|pairing| &pairing.target).collect_vec();
    let mut left_out = Vec::new();
    for platform in targets.iter().map(|run| &run.platform).dedup() {
        for series in timeline.series_of(platform) {
            let is_included = targets
                .iter()
                .any(|run| run.platform == *platform && run.series == series);
            if !is_included {
                left_out.push(title(platform, series.name().as_deref()));
            }
        }
    }
    left_out
}

/// Returns a sentence for each run that counts only because someone accepted it.
fn acceptances(pairings: &[Pairing]) -> Vec<String> {
    pairings
        .iter()
        .flat_map(|pairing| [&pairing.baseline, &pairing.target])
        .filter_map(|run| describe_acceptance(run))
        .sorted()
        .dedup()
        .collect()
}

fn describe_acceptance(run: &Run) -> Option<String> {
    let acceptance = run.accepted.as_ref()?;
    let mut sentence = format!("The run of {} was accepted as it is", run.platform);

    let missing = first_few(run.summary.missing_as_text(), MAX_MISSING_PARTS_NAMED);
    if !missing.is_empty() {
        sentence += &format!(" ({missing})");
    }
    if !acceptance.reason.is_empty() {
        sentence += &format!(": {}", acceptance.reason);
    }
    sentence.push('.');
    Some(sentence)
}
