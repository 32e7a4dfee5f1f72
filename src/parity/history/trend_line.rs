//! A series' comparisons on one branch.

use std::sync::Arc;

use super::marks::Mark;
use crate::parity::compare::key::PairKey;
use crate::parity::{Pairing, Scores, Series, Tally, Timeline};

/// One comparison on a trend line.
#[derive(Clone)]
pub struct Point {
    pub pairing: Pairing,
    pub scores: Arc<Scores>,
    pub total: Tally,
    pub complete: bool,
    pub aligned: bool,
    /// What changed besides the code since the last complete point.
    pub marks: Vec<Mark>,
    /// For a complete point, a hash of the key and the time of every complete point up to it.
    pub history: blake3::Hash,
}

impl Point {
    /// Returns an unlinked point. [`TrendLine::link_points`] then sets its marks and history.
    pub fn new(timeline: &Timeline, pairing: Pairing, scores: Arc<Scores>, key: &PairKey) -> Self {
        let complete = timeline.is_comparable(&pairing, &scores);
        let aligned = timeline.is_aligned(&pairing);
        let time = pairing.target.time.unix_timestamp().to_le_bytes();
        let history = blake3::hash(&[key.0.as_bytes(), &time].concat());
        Self {
            complete,
            aligned,
            total: scores.total(),
            pairing,
            scores,
            marks: Vec::new(),
            history,
        }
    }
}

/// The comparisons of one series on one branch.
#[derive(Default)]
pub struct TrendLine {
    pub series: Series,
    /// Oldest first.
    pub points: Vec<Point>,
    /// The number of runs whose scores are still being computed.
    pub pending: usize,
}

impl TrendLine {
    /// Sets each complete point's marks and history, which depend on the complete point before it.
    pub fn link_points(&mut self, timeline: &Timeline) {
        let mut previous: Option<&Point> = None;
        for point in self.points.iter_mut().filter(|point| point.complete) {
            if let Some(previous) = previous {
                point.marks = timeline.marks(&previous.pairing, &point.pairing);
                point.history =
                    blake3::keyed_hash(previous.history.as_bytes(), point.history.as_bytes());
            }
            previous = Some(point);
        }
    }

    /// Returns the complete points, oldest first.
    pub fn complete(&self) -> impl DoubleEndedIterator<Item = &Point> {
        self.points.iter().filter(|point| point.complete)
    }

    pub fn latest_complete(&self) -> Option<&Point> {
        self.complete().next_back()
    }

    pub fn latest_tally(&self) -> Option<&Tally> {
        self.latest_complete().map(|point| &point.total)
    }
}

/// Orders tallies by parity, lowest first. Those without a parity come last.
pub fn lowest_parity_first(left: Option<&Tally>, right: Option<&Tally>) -> std::cmp::Ordering {
    parity_or_infinity(left).total_cmp(&parity_or_infinity(right))
}

fn parity_or_infinity(tally: Option<&Tally>) -> f64 {
    let parity = tally.and_then(|tally| tally.counted.parity());
    parity.unwrap_or(f64::INFINITY)
}
