//! The figures that a trend can show.

use serde::Deserialize;

use crate::parity::Status;
use crate::parity::display::{duration, percent, thousands};
use crate::report::chart::Unit;
use crate::service::history::trend::TrendPoint;

/// What a chart's lines measure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    #[default]
    Parity,
    Disagree,
    Gaps,
    Failed,
    Skipped,
    Xfailed,
    Missed,
    Seconds,
    WallSeconds,
}

impl Measure {
    pub const ALL: [Self; 9] = [
        Self::Parity,
        Self::Disagree,
        Self::Gaps,
        Self::Failed,
        Self::Skipped,
        Self::Xfailed,
        Self::Missed,
        Self::Seconds,
        Self::WallSeconds,
    ];

    /// Returns its name in a query string.
    pub fn key(self) -> &'static str {
        match self {
            Self::Parity => "parity",
            Self::Disagree => "disagree",
            Self::Gaps => "gaps",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
            Self::Xfailed => "xfailed",
            Self::Missed => "missed",
            Self::Seconds => "seconds",
            Self::WallSeconds => "wall_seconds",
        }
    }

    /// Returns its name on a page.
    pub fn title(self) -> &'static str {
        match self {
            Self::Parity => "Parity",
            Self::Disagree => "Disagree, which leaves out failures",
            Self::Gaps => "Gaps",
            Self::Failed => "Gaps that fail",
            Self::Skipped => "Gaps that are skipped",
            Self::Xfailed => "Gaps that xfail",
            Self::Missed => "Gaps that are missed",
            Self::Seconds => "Summed test time",
            Self::WallSeconds => "Elapsed time",
        }
    }

    pub fn unit(self) -> Unit {
        match self {
            Self::Parity | Self::Disagree => Unit::Percent,
            Self::Seconds | Self::WallSeconds => Unit::Seconds,
            Self::Gaps | Self::Failed | Self::Skipped | Self::Xfailed | Self::Missed => Unit::Count,
        }
    }

    /// Returns its value at a point, if the point has one.
    pub fn value(self, point: &TrendPoint) -> Option<f64> {
        match self {
            Self::Parity => point.figures.parity,
            Self::Disagree => point.figures.disagree,
            Self::Gaps => Some(gaps_with(&Status::GAPS, point)),
            Self::Failed => Some(gaps_with(&[Status::Failed, Status::Error], point)),
            Self::Skipped => Some(gaps_with(&[Status::Skipped], point)),
            Self::Xfailed => Some(gaps_with(&[Status::Xfailed], point)),
            Self::Missed => Some(gaps_with(&[Status::Missed], point)),
            Self::Seconds => point.seconds,
            Self::WallSeconds => point.wall_seconds,
        }
    }

    /// Writes its value at a point, in its unit.
    pub fn text(self, point: &TrendPoint) -> String {
        match (self.unit(), self.value(point)) {
            (Unit::Seconds, Some(seconds)) => duration(seconds),
            (Unit::Count, Some(count)) => thousands(count as i64),
            // This also writes a missing value of any unit.
            (_, value) => percent(value),
        }
    }
}

/// Counts the point's gaps that have one of these statuses.
fn gaps_with(statuses: &[Status], point: &TrendPoint) -> f64 {
    let gaps: u32 = statuses
        .iter()
        .filter_map(|status| point.gaps_by_status.get(status))
        .sum();
    gaps.into()
}
