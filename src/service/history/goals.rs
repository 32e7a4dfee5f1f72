//! How far each platform is from its goals.

use time::Date;

use super::trend::{self, TrendFilter};
use crate::parity::Platform;
use crate::parity::goal::{GoalProgress, RECENT, Standing};
use crate::parity::rules::Goal;
use crate::service::{History, Result};

/// Returns the progress towards each goal of these platforms, as of the end of `day`.
pub async fn progress(
    history: &History,
    platforms: &[Platform],
    day: Date,
) -> Result<Vec<GoalProgress>> {
    let project = &history.project;
    let mut progress = Vec::new();
    for goal in &project.rules().goals {
        let Ok(named) = project.platforms_named(goal.platform.as_str()) else {
            // A goal for a misspelt platform is listed without data, so that somebody notices.
            progress.push(goal.progress(&[], day));
            continue;
        };
        // A goal for a backend is a goal for each of its platforms.
        for platform in named.iter().filter(|platform| platforms.contains(platform)) {
            let goal = Goal {
                platform: platform.clone(),
                ..goal.clone()
            };
            progress.extend(of_worst_series(history, &goal, platform, day).await?);
        }
    }
    Ok(progress)
}

/// Returns the progress of the platform's series that has the most gaps left.
async fn of_worst_series(
    history: &History,
    goal: &Goal,
    platform: &Platform,
    day: Date,
) -> Result<Option<GoalProgress>> {
    let filter = TrendFilter {
        r#where: goal.r#where.clone(),
        from: Some((day - RECENT).to_string()),
        to: Some(day.to_string()),
        ..TrendFilter::default()
    };

    let mut by_series = Vec::new();
    for series in history.project.timeline.series_of(platform) {
        let trend = trend::of_series(history, platform, series, &filter, None).await?;
        let mut standings = Vec::new();
        for point in trend.points.iter().filter(|point| point.complete) {
            standings.push(Standing {
                day: point.time.date(),
                passed_on_baseline: point.figures.passed_on_baseline,
                gaps: point.figures.gaps,
            });
        }
        by_series.push(goal.progress(&standings, day));
    }

    let worst = by_series.into_iter().max_by_key(|series| series.gaps_left);
    Ok(worst)
}
