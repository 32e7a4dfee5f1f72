//! What a trend's chart shows besides its lines: goals, events and tooltips.

use itertools::Itertools;

use super::measure::Measure;
use crate::parity::Platform;
use crate::parity::display::{first_few, plural, short_commit};
use crate::parity::rules::Goal;
use crate::report::chart::Event;
use crate::service::ProjectState;
use crate::service::history::trend::{Trend, TrendFilter, TrendPoint};

/// How many of the goals that share a line are named in its label.
const GOALS_NAMED: usize = 2;

/// Returns the parity and the label of each goal that is about the tests and platforms drawn.
/// Goals with the same parity share a line.
pub fn goal_lines(
    project: &ProjectState,
    trends: &[Trend],
    filter: &TrendFilter,
) -> Vec<(f64, String)> {
    let is_drawn = |platform: &Platform| trends.iter().any(|trend| trend.platform == *platform);
    let mut goals = Vec::new();
    for goal in &project.rules().goals {
        let platforms = project.platforms_named(goal.platform.as_str());
        if goal.r#where == filter.r#where && platforms.unwrap_or_default().iter().any(is_drawn) {
            goals.push(goal);
        }
    }

    goals.sort_by(|a, b| a.parity.total_cmp(&b.parity));
    goals
        .chunk_by(|a, b| a.parity == b.parity)
        .map(|goals| (goals[0].parity, goal_label(goals)))
        .collect()
}

fn goal_label(goals: &[&Goal]) -> String {
    let deadlines = goals
        .iter()
        .map(|goal| format!("{} by {}", goal.platform, goal.by));
    format!("Goal: {}", first_few(deadlines, GOALS_NAMED))
}

/// Returns the releases, and the first time of each change of labels or of the baseline.
pub fn events(project: &ProjectState, trends: &[Trend]) -> Vec<Event> {
    let mut events = Vec::new();
    for release in project.releases.iter() {
        if release.superseded.is_none() {
            events.push(Event {
                time: release.head.time,
                label: release.name.clone(),
                is_release: true,
            });
        }
    }

    let changes = trends
        .iter()
        .flat_map(|trend| &trend.marks)
        .sorted_by_key(|(time, _)| *time)
        .unique_by(|(_, mark)| &mark.caption);
    for (time, mark) in changes {
        events.push(Event {
            time: *time,
            label: mark.caption.clone(),
            is_release: false,
        });
    }
    events
}

/// Describes one point of a line.
pub fn tooltip(line_name: &str, point: &TrendPoint, measure: Measure) -> String {
    let passed = point.figures.passed_as_text();
    let gaps = plural(point.figures.gaps, "gap");
    let commit = short_commit(&point.commit);
    let mut lines = vec![
        format!("{line_name}: {}", measure.text(point)),
        format!("{passed} pass, {gaps}"),
        format!("{commit} on {} {}", point.time.date(), point.build),
    ];

    if !point.complete {
        lines.push("Incomplete: it does not count".to_owned());
    }
    if !point.aligned {
        lines.push("Unaligned: the baseline ran another commit".to_owned());
    }
    if point.pruned {
        lines.push("Pruned: scored under the rules of that day".to_owned());
    }
    lines.extend(point.marks.iter().map(|mark| mark.text.clone()));
    lines.join("\n")
}
