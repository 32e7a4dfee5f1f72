//! A series' comparisons on one branch.

use std::sync::Arc;

use super::marks::Mark;
use crate::parity::compare::key::PairKey;
use crate::parity::{Pairing, Scores, Series, Tally, Timeline};

#[derive(Clone)]
pub struct Point {
    pub pairing: Pairing,
    pub scores: Arc<Scores>,
    pub total: Tally,
    pub complete: bool,
    pub aligned: bool,
    /// Since the last complete point.
    pub marks: Vec<Mark>,
    /// Of a complete point: a hash of the key and the time of each complete one so far.
    pub history: blake3::Hash,
}

impl Point {
    /// [`TrendLine::link_points`] finishes it.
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

#[derive(Default)]
pub struct TrendLine {
    pub series: Series,
    /// Oldest first.
    pub points: Vec<Point>,
    /// Runs whose scores are still being computed.
    pub pending: usize,
}

impl TrendLine {
    /// Gives each complete point what follows from those before it.
    pub fn link_points(&mut self, timeline: &Timeline) {
        let mut before: Option<&Point> = None;
        for point in self.points.iter_mut().filter(|point| point.complete) {
            if let Some(before) = before {
                point.marks = timeline.marks(&before.pairing, &point.pairing);
                point.history =
                    blake3::keyed_hash(before.history.as_bytes(), point.history.as_bytes());
            }
            before = Some(point);
        }
    }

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

/// Sorts the lowest parity first, and what has none last.
pub fn lowest_first(one: Option<&Tally>, other: Option<&Tally>) -> std::cmp::Ordering {
    let parity = |tally: Option<&Tally>| {
        tally
            .and_then(|tally| tally.counted.parity())
            .unwrap_or(f64::INFINITY)
    };
    parity(one).total_cmp(&parity(other))
}
