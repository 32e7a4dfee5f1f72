//! The chart of the ledger's gaps over time, by category.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use crate::parity::display::plural;
use crate::report::chart::{Chart, Plot, Sample, Series, Unit};
use crate::service::ledger::burn_down::BurnDownPoint;

/// How many categories get a line of their own.
const NAMED_LINES: usize = 6;
const HEIGHT: f64 = 220.0;

/// Draws a line for each of the largest categories, and one for the rest.
pub fn burn_down(points: &[BurnDownPoint]) -> Chart {
    let categories = largest_first(points);
    let (largest, rest) = categories.split_at(categories.len().min(NAMED_LINES));

    let mut lines = Vec::new();
    for (style, &category) in largest.iter().enumerate() {
        lines.push(line(category, style, &[category], points));
    }
    if !rest.is_empty() {
        lines.push(line("Other categories", NAMED_LINES, rest, points));
    }
    Chart::new(Plot::new("Gaps by category", Unit::Count, HEIGHT, lines))
}

/// Returns the categories, sorted by the most gaps that each ever had.
fn largest_first(points: &[BurnDownPoint]) -> Vec<&str> {
    let mut peaks = BTreeMap::<&str, u32>::new();
    for (category, &gaps) in points.iter().flat_map(|point| &point.categories) {
        let peak = peaks.entry(category).or_default();
        *peak = gaps.max(*peak);
    }

    peaks
        .into_iter()
        .sorted_by_key(|&(_, peak)| Reverse(peak))
        .map(|(category, _)| category)
        .collect()
}

/// Returns the line of these categories' summed gaps.
fn line(name: &str, style: usize, categories: &[&str], points: &[BurnDownPoint]) -> Series {
    let mut samples = Vec::new();
    for point in points {
        let gaps: u32 = categories
            .iter()
            .filter_map(|&category| point.categories.get(category))
            .sum();
        samples.push(Sample {
            time: point.time,
            value: gaps.into(),
            is_doubtful: false,
            follows_pause: false,
            tip: format!("{name}: {}\n{}", plural(gaps, "gap"), point.time.date()),
            href: None,
        });
    }

    Series {
        name: name.to_owned(),
        style,
        samples,
    }
}
