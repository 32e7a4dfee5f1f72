//! How far each platform is from its goals.

use time::Date;

use super::trend::{self, TrendFilter};
use crate::parity::Platform;
use crate::parity::goal::{GoalProgress, RECENT, Standing};
use crate::service::{History, Result};

/// As of the end of that day, for each goal of these platforms. A split platform is judged by its lowest series.
pub async fn progress(
    history: &History,
    platforms: &[Platform],
    day: Date,
) -> Result<Vec<GoalProgress>> {
    let project = &history.project;
    let mut all = Vec::new();
    for goal in &project.rules().goals {
        let Some(platform) = project
            .platform(&goal.platform)
            .ok()
            .filter(|platform| platforms.contains(platform))
        else {
            // A misspelt platform should be seen, and not be left out.
            all.extend(
                project
                    .platform(&goal.platform)
                    .is_err()
                    .then(|| goal.progress(&[], day)),
            );
            continue;
        };
        let [from, to] = [day - RECENT, day].map(|day| Some(day.to_string()));
        let filter = TrendFilter {
            r#where: goal.r#where.clone(),
            from,
            to,
            ..TrendFilter::default()
        };
        let mut of_series = Vec::new();
        for series in project.timeline.series_of(&platform) {
            let points = trend::of_series(history, &platform, series, &filter, None)
                .await?
                .points;
            let standings = points
                .iter()
                .filter(|point| point.complete)
                .map(|point| Standing {
                    day: point.time.date(),
                    passed_on_baseline: point.figures.passed_on_baseline,
                    gaps: point.figures.gaps,
                });
            of_series.push(goal.progress(&standings.collect::<Vec<_>>(), day));
        }
        all.extend(
            of_series
                .into_iter()
                .max_by_key(|progress| progress.gaps_left),
        );
    }
    Ok(all)
}
