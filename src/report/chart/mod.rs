//! Line charts over time, as SVG.
//!
//! An x position is a percentage, so that a chart fits any width without shrinking its text.
//! A y position is in pixels from the top.

mod axes;

use std::cmp::Reverse;

use askama::Template;
use itertools::Itertools;
use time::OffsetDateTime;

use self::axes::{TimeAxis, ValueAxis};

/// The number of colours, and also the number of shapes.
pub const HUES: usize = 8;
const TOP_MARGIN: f64 = 26.0;
const BOTTOM_MARGIN: f64 = 26.0;
/// The height of the strip below the scale, for the samples whose values mean nothing.
const DOUBTFUL_STRIP: f64 = 18.0;
/// How far below the scale those samples are drawn.
const DOUBTFUL_OFFSET: f64 = DOUBTFUL_STRIP * 0.7;

/// What a chart's values measure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Percent,
    Count,
    Seconds,
}

/// One value to draw.
pub struct Sample {
    pub time: OffsetDateTime,
    pub value: f64,
    /// Whether the value means nothing, as for an incomplete run. It is drawn as a cross below the
    /// scale.
    pub is_doubtful: bool,
    /// Whether the line breaks before this sample.
    pub follows_pause: bool,
    /// The text of its tooltip.
    pub tip: String,
    pub href: Option<String>,
}

/// The samples of one line.
pub struct Series {
    pub name: String,
    /// Chooses the colour and the shape. A platform has the same style in every chart.
    pub style: usize,
    /// Oldest first.
    pub samples: Vec<Sample>,
}

/// A release, or a change of labels or of the baseline.
pub struct Event {
    pub time: OffsetDateTime,
    pub label: String,
    pub is_release: bool,
}

/// What a chart is drawn from.
pub struct Plot {
    pub title: String,
    pub unit: Unit,
    pub height: f64,
    pub series: Vec<Series>,
    pub events: Vec<Event>,
    /// Each goal's value and label.
    pub goals: Vec<(f64, String)>,
    /// Times that the chart must include, so that charts side by side cover the same days.
    pub span: Vec<OffsetDateTime>,
}

impl Plot {
    pub fn new(title: impl Into<String>, unit: Unit, height: f64, series: Vec<Series>) -> Self {
        Self {
            title: title.into(),
            unit,
            height,
            series,
            events: Vec::new(),
            goals: Vec::new(),
            span: Vec::new(),
        }
    }
}

/// Returns the numbers of a style's colour and shape. No two of the first 64 styles share both.
pub fn colour_and_shape(style: &usize) -> (usize, usize) {
    let colour = style % HUES;
    // Each time that the colours start again, the shapes are shifted by one.
    let shape = (colour + style / HUES) % HUES;
    (colour, shape)
}

/// A sample at its place in a chart.
pub struct Dot {
    /// The left edge and the width of the area in which a tap chooses this dot.
    pub reach: (f64, f64),
    /// Whether it begins or ends a stretch of its line. Such a dot shows even in a dense chart.
    pub is_end: bool,
    pub x: f64,
    pub y: f64,
    pub sample: Sample,
}

/// A series, laid out in a chart.
pub struct Line {
    pub name: String,
    pub style: usize,
    /// The `points` attribute of each unbroken stretch.
    pub paths: Vec<String>,
    pub dots: Vec<Dot>,
}

/// An event at its place in a chart.
pub struct Mark {
    pub x: f64,
    pub event: Event,
    /// A label that would overlap another is shown only in the tooltip.
    pub is_labelled: bool,
}

/// A plot that is laid out, and ready to draw.
#[derive(Template)]
#[template(path = "chart.svg")]
pub struct Chart {
    pub title: String,
    pub height: f64,
    /// The y position of the bottom of the scale.
    pub floor: f64,
    pub lines: Vec<Line>,
    pub marks: Vec<Mark>,
    /// The y position and the label of each horizontal grid line.
    pub rows: Vec<(f64, String)>,
    /// The x position and the label of each date.
    pub columns: Vec<(f64, String)>,
    /// The y position and the label of each goal.
    pub goals: Vec<(f64, String)>,
}

impl askama::filters::HtmlSafe for Chart {}

/// A chart that stands by itself, with its own styles and legend.
#[derive(Template)]
#[template(path = "chart_embed.svg")]
pub struct Embed {
    pub chart: Chart,
}

impl Embed {
    const LEGEND_COLUMNS: usize = 3;
    const LEGEND_LEFT: usize = 64;
    /// The space that the title and the gap above the legend add to the chart's height.
    const LEGEND_OFFSET: usize = 52;
    const ENTRY_WIDTH: usize = 216;
    const ENTRY_HEIGHT: usize = 20;

    /// Returns the x and y of the legend's entry with this index, in pixels.
    fn legend_place(&self, index: &usize) -> (usize, usize) {
        let column = index % Self::LEGEND_COLUMNS;
        let row = index / Self::LEGEND_COLUMNS;
        let x = Self::LEGEND_LEFT + column * Self::ENTRY_WIDTH;
        let y = self.chart.height as usize + Self::LEGEND_OFFSET + row * Self::ENTRY_HEIGHT;
        (x, y)
    }

    /// Returns the height of the whole image, down to the legend's last row.
    fn height(&self) -> usize {
        let entries = self.chart.lines.len() + usize::from(self.chart.has_doubtful());
        let (_, last_entry_y) = self.legend_place(&entries.saturating_sub(1));
        last_entry_y + Self::ENTRY_HEIGHT
    }
}

/// Rounds a position to two decimals, to keep the SVG short.
fn rounded(position: f64) -> f64 {
    (position * 100.0).round() / 100.0
}

/// Turns times and values into positions in a chart.
struct Layout {
    times: TimeAxis,
    values: ValueAxis,
    /// The y position of the bottom of the scale.
    floor: f64,
}

impl Layout {
    fn new(plot: &Plot) -> Self {
        let mut times = plot.span.clone();
        let mut values = plot.goals.iter().map(|(value, _)| *value).collect_vec();
        let mut has_doubtful = false;
        for sample in plot.series.iter().flat_map(|series| &series.samples) {
            times.push(sample.time);
            if sample.is_doubtful {
                has_doubtful = true;
            } else {
                values.push(sample.value);
            }
        }

        let mut floor = plot.height - BOTTOM_MARGIN;
        if has_doubtful {
            floor -= DOUBTFUL_STRIP;
        }
        Self {
            times: TimeAxis::covering(&times),
            values: ValueAxis::covering(&values, plot.unit, plot.height),
            floor,
        }
    }

    fn x(&self, time: OffsetDateTime) -> f64 {
        const SIDE_MARGIN: f64 = 1.0;
        const WIDTH: f64 = 100.0 - 2.0 * SIDE_MARGIN;
        let TimeAxis { first, last } = self.times;
        let fraction = (time - first) / (last - first);
        rounded(SIDE_MARGIN + WIDTH * fraction)
    }

    fn y(&self, value: f64) -> f64 {
        let ValueAxis { low, high, .. } = self.values;
        let scale_height = self.floor - TOP_MARGIN;
        let below_top = high - value.clamp(low, high);
        rounded(TOP_MARGIN + scale_height * below_top / (high - low))
    }

    fn line(&self, series: Series) -> Line {
        let mut dots = series
            .samples
            .into_iter()
            .map(|sample| self.dot(sample))
            .collect_vec();
        set_tap_areas(&mut dots);
        let paths = connect(&mut dots);
        Line {
            name: series.name,
            style: series.style,
            paths,
            dots,
        }
    }

    fn dot(&self, sample: Sample) -> Dot {
        let y = if sample.is_doubtful {
            self.floor + DOUBTFUL_OFFSET
        } else {
            self.y(sample.value)
        };
        Dot {
            x: self.x(sample.time),
            y,
            reach: (0.0, 0.0),
            is_end: false,
            sample,
        }
    }

    /// Places the events. Where space is short, releases come first, and then newer events.
    fn marks(&self, mut events: Vec<Event>) -> Vec<Mark> {
        const MAX_MARKS: usize = 40;
        const LABEL_WIDTH: f64 = 12.0;
        events.retain(|event| (self.times.first..=self.times.last).contains(&event.time));
        events.sort_by_key(|event| (!event.is_release, Reverse(event.time)));
        events.truncate(MAX_MARKS);

        let mut marks: Vec<Mark> = Vec::new();
        for event in events {
            let x = self.x(event.time);
            let overlaps_a_label = marks
                .iter()
                .any(|mark| mark.is_labelled && (mark.x - x).abs() <= LABEL_WIDTH);
            marks.push(Mark {
                x,
                event,
                is_labelled: !overlaps_a_label,
            });
        }
        marks
    }
}

/// Gives each dot the area in which a tap chooses it, which reaches halfway to each neighbour.
fn set_tap_areas(dots: &mut [Dot]) {
    let positions = dots.iter().map(|dot| dot.x).collect_vec();
    for (index, dot) in dots.iter_mut().enumerate() {
        let left = reach_towards(positions[..index].last(), dot.x);
        let right = reach_towards(positions.get(index + 1), dot.x);
        dot.reach = (rounded(dot.x - left), rounded(left + right));
    }
}

fn reach_towards(neighbour_x: Option<&f64>, x: f64) -> f64 {
    const MAX_REACH: f64 = 3.0;
    const REACH_WITHOUT_NEIGHBOUR: f64 = 1.0;
    match neighbour_x {
        Some(neighbour_x) => ((neighbour_x - x).abs() / 2.0).min(MAX_REACH),
        None => REACH_WITHOUT_NEIGHBOUR,
    }
}

/// Joins the trusted dots into a path for each stretch between pauses, and marks its two ends.
fn connect(dots: &mut [Dot]) -> Vec<String> {
    let mut trusted = dots
        .iter_mut()
        .filter(|dot| !dot.sample.is_doubtful)
        .collect_vec();
    let mut paths = Vec::new();
    for stretch in trusted.chunk_by_mut(|_, next| !next.sample.follows_pause) {
        let last = stretch.len() - 1;
        stretch[0].is_end = true;
        stretch[last].is_end = true;
        paths.push(
            stretch
                .iter()
                .map(|dot| format!("{},{}", dot.x, dot.y))
                .join(" "),
        );
    }
    paths
}

impl Chart {
    /// Lays out a plot.
    pub fn new(plot: Plot) -> Self {
        let layout = Layout::new(&plot);

        let series = plot
            .series
            .into_iter()
            .filter(|series| !series.samples.is_empty());
        let value_ticks = layout.values.ticks().into_iter();
        let date_ticks = layout.times.ticks().into_iter();
        let goals = plot.goals.into_iter();
        Self {
            title: plot.title,
            height: plot.height,
            floor: layout.floor,
            lines: series.map(|series| layout.line(series)).collect(),
            marks: layout.marks(plot.events),
            rows: value_ticks
                .map(|(value, label)| (layout.y(value), label))
                .collect(),
            columns: date_ticks
                .map(|(time, label)| (layout.x(time), label))
                .collect(),
            goals: goals
                .map(|(value, label)| (layout.y(value), label))
                .collect(),
        }
    }

    /// Returns true if a line has so many dots that each should show only on hover.
    pub fn is_dense(&self) -> bool {
        const MAX_VISIBLE_DOTS: usize = 70;
        self.lines
            .iter()
            .any(|line| line.dots.len() > MAX_VISIBLE_DOTS)
    }

    pub fn has_doubtful(&self) -> bool {
        self.lines
            .iter()
            .flat_map(|line| &line.dots)
            .any(|dot| dot.sample.is_doubtful)
    }
}

/// Returns the `points` attribute of a small line of these values, in a box of 100 by 28.
pub fn sparkline(values: &[f64]) -> String {
    const WIDTH: f64 = 100.0;
    const MIDDLE_Y: f64 = 14.0;
    const LINE_HEIGHT: f64 = 24.0;
    /// The height stands for at least this range, so that a small change is not drawn as a cliff.
    const MIN_RANGE: f64 = 2.0;

    let Some((&lowest, &highest)) = values.iter().minmax().into_option() else {
        return String::new();
    };
    let middle = lowest.midpoint(highest);
    let range = (highest - lowest).max(MIN_RANGE);
    let steps = (values.len() - 1).max(1) as f64;

    let mut points = Vec::new();
    for (index, value) in values.iter().enumerate() {
        let x = rounded(WIDTH * index as f64 / steps);
        let y = rounded(MIDDLE_Y - LINE_HEIGHT * (value - middle) / range);
        points.push(format!("{x},{y}"));
    }
    points.join(" ")
}

#[cfg(test)]
mod tests {
    use time::Duration;

    use super::*;

    fn sample(day: i64, value: f64) -> Sample {
        Sample {
            time: OffsetDateTime::UNIX_EPOCH + Duration::days(day),
            value,
            is_doubtful: false,
            follows_pause: false,
            tip: String::new(),
            href: None,
        }
    }

    fn doubtful(day: i64, value: f64) -> Sample {
        Sample {
            is_doubtful: true,
            ..sample(day, value)
        }
    }

    fn chart(unit: Unit, samples: Vec<Sample>) -> Chart {
        let series = Series {
            name: String::new(),
            style: 0,
            samples,
        };
        Chart::new(Plot::new("", unit, 200.0, vec![series]))
    }

    fn labels(unit: Unit, samples: Vec<Sample>) -> Vec<String> {
        let rows = chart(unit, samples).rows;
        rows.into_iter().map(|(_, label)| label).collect()
    }

    #[test]
    fn the_axis_hugs_trusted_values_and_never_passes_a_hundred() {
        let samples = vec![sample(0, 97.6), doubtful(0, 3.0), sample(0, 99.4)];
        assert_eq!(
            labels(Unit::Percent, samples),
            ["97.5%", "98.0%", "98.5%", "99.0%", "99.5%"]
        );
        assert_eq!(
            labels(Unit::Percent, vec![sample(0, 100.0)]),
            ["99.5%", "100.0%"]
        );
        assert_eq!(
            labels(Unit::Count, vec![sample(0, 7000.0), sample(0, 8300.0)]),
            ["0", "2,000", "4,000", "6,000", "8,000", "10,000"]
        );
        assert_eq!(labels(Unit::Count, vec![sample(0, 0.0)]), ["0", "1"]);
    }

    #[test]
    fn a_pause_breaks_the_line_and_an_incomplete_run_lies_off_the_scale() {
        let after_pause = Sample {
            follows_pause: true,
            ..sample(50, 90.0)
        };
        let samples = vec![
            sample(0, 90.0),
            doubtful(1, 90.0),
            sample(2, 90.0),
            after_pause,
        ];

        let chart = chart(Unit::Percent, samples);

        let line = &chart.lines[0];
        let points_by_path = line.paths.iter().map(|path| path.split(' ').count());
        assert_eq!(points_by_path.collect_vec(), [2, 1]);

        let doubtful_y = line.dots[1].y;
        assert!(chart.rows.iter().all(|(y, _)| *y < doubtful_y - 10.0));

        for (dot, next) in line.dots.iter().tuple_windows() {
            let (left, width) = dot.reach;
            let (next_left, _) = next.reach;
            assert!(left + width <= next_left + 0.02, "taps overlap");
        }
    }

    #[test]
    fn a_small_change_gives_a_flat_sparkline_and_no_two_styles_look_alike() {
        assert_eq!(sparkline(&[97.0, 97.05]), "0,14.3 100,13.7");
        assert!((0..64).map(|style| colour_and_shape(&style)).all_unique());
    }
}
