//! Line charts over time, as SVG. X positions are percentages, so a chart fits any width without shrinking its text.

use askama::Template;
use itertools::Itertools;
use time::{Date, Duration, Month, OffsetDateTime};

use crate::parity::display::{duration, thousands};

/// There are so many colours, and as many shapes.
pub const HUES: usize = 8;
const TOP: f64 = 26.0;
const BOTTOM: f64 = 26.0;
/// Below the scale, for the samples whose values mean nothing.
const LANE: f64 = 18.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Percent,
    Count,
    Seconds,
}

pub struct Sample {
    pub time: OffsetDateTime,
    pub value: f64,
    /// Drawn as a cross below the scale.
    pub is_doubtful: bool,
    /// The line breaks before it.
    pub follows_pause: bool,
    pub tip: String,
    pub href: Option<String>,
}

pub struct Series {
    pub name: String,
    /// A platform has the same style in every chart.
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
    /// Values with their labels.
    pub goals: Vec<(f64, String)>,
    /// Times that it must reach, so that charts side by side share their days.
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

/// The colour and the shape of a style. No two of the first 64 have both in common.
pub fn look(style: &usize) -> (usize, usize) {
    (style % HUES, (style + style / HUES) % HUES)
}

pub struct Dot {
    /// Where a tap chooses it, and how far: halfway to each neighbour.
    pub reach: (f64, f64),
    /// It begins or ends a stretch of its line, so it shows even in a dense chart.
    pub is_end: bool,
    pub x: f64,
    pub y: f64,
    pub sample: Sample,
}

pub struct Line {
    pub name: String,
    pub style: usize,
    pub paths: Vec<String>,
    pub dots: Vec<Dot>,
}

pub struct Mark {
    pub x: f64,
    pub event: Event,
    /// A label that would overlap another is shown only in the tooltip.
    pub is_labelled: bool,
}

#[derive(Template)]
#[template(path = "chart.svg")]
pub struct Chart {
    pub title: String,
    pub height: f64,
    /// Where the scale ends.
    pub floor: f64,
    pub lines: Vec<Line>,
    pub marks: Vec<Mark>,
    pub rows: Vec<(f64, String)>,
    pub columns: Vec<(f64, String)>,
    /// Each a height and its label.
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
    const PER_ROW: usize = 3;

    fn legend_place(&self, index: &usize) -> (usize, usize) {
        (
            64 + index % Self::PER_ROW * 216,
            self.chart.height as usize + 52 + index / Self::PER_ROW * 20,
        )
    }

    fn height(&self) -> usize {
        self.legend_place(
            &(self.chart.lines.len() + usize::from(self.chart.has_doubtful())).saturating_sub(1),
        )
        .1 + 20
    }
}

fn rounded(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}

impl Line {
    fn new(name: String, style: usize, mut dots: Vec<Dot>) -> Self {
        const FARTHEST: f64 = 3.0;
        let places = dots.iter().map(|dot| dot.x).collect_vec();
        for (at, dot) in dots.iter_mut().enumerate() {
            let half = |other: Option<&f64>| {
                other.map_or(1.0, |other| ((other - dot.x).abs() / 2.0).min(FARTHEST))
            };
            let (left, right) = (half(places[..at].last()), half(places.get(at + 1)));
            dot.reach = (rounded(dot.x - left), rounded(left + right));
        }
        let mut on_line = dots
            .iter_mut()
            .filter(|dot| !dot.sample.is_doubtful)
            .collect_vec();
        let path = |stretch: &mut [&mut Dot]| {
            [0, stretch.len() - 1]
                .into_iter()
                .for_each(|at| stretch[at].is_end = true);
            stretch
                .iter()
                .map(|dot| format!("{},{}", dot.x, dot.y))
                .join(" ")
        };
        let paths = on_line
            .chunk_by_mut(|_, next| !next.sample.follows_pause)
            .map(path)
            .collect();
        Self {
            name,
            style,
            paths,
            dots,
        }
    }
}

impl Chart {
    pub fn new(
        Plot {
            title,
            unit,
            height,
            series,
            mut events,
            goals,
            span,
        }: Plot,
    ) -> Self {
        let samples = || series.iter().flat_map(|series| &series.samples);
        let trusted = samples()
            .filter(|sample| !sample.is_doubtful)
            .map(|sample| sample.value);
        let values = trusted
            .chain(goals.iter().map(|(value, _)| *value))
            .collect_vec();
        let has_scale = !values.is_empty();
        let (low, high, step) = axis(unit, values, if height < 200.0 { 2.5 } else { 5.0 });
        let floor = height
            - BOTTOM
            - if samples().any(|sample| sample.is_doubtful) {
                LANE
            } else {
                0.0
            };
        let times = samples()
            .map(|sample| sample.time)
            .chain(span)
            .minmax()
            .into_option();
        let (mut first, mut last) =
            times.unwrap_or((OffsetDateTime::UNIX_EPOCH, OffsetDateTime::UNIX_EPOCH));
        if first == last {
            first -= Duration::DAY;
            last += Duration::DAY;
        }
        let x = |time: OffsetDateTime| rounded(1.0 + 98.0 * ((time - first) / (last - first)));
        let y = |value: f64| {
            rounded(TOP + (floor - TOP) * (high - value.clamp(low, high)) / (high - low))
        };
        let dot = |sample: Sample| {
            let y = if sample.is_doubtful {
                floor + LANE * 0.7
            } else {
                y(sample.value)
            };
            Dot {
                x: x(sample.time),
                y,
                reach: (0.0, 0.0),
                is_end: false,
                sample,
            }
        };
        let line = |series: Series| {
            Line::new(
                series.name,
                series.style,
                series.samples.into_iter().map(dot).collect(),
            )
        };
        events.retain(|event| (first..=last).contains(&event.time));
        events.sort_by_key(|event| (!event.is_release, std::cmp::Reverse(event.time)));
        let mut marks: Vec<Mark> = Vec::new();
        for event in events.into_iter().take(40) {
            let is_labelled = marks
                .iter()
                .all(|other| !other.is_labelled || (other.x - x(event.time)).abs() > 12.0);
            marks.push(Mark {
                x: x(event.time),
                event,
                is_labelled,
            });
        }
        let values =
            (0..=((high - low) / step).round() as u32).map(|index| low + f64::from(index) * step);
        Self {
            title,
            height,
            floor,
            goals: goals
                .into_iter()
                .map(|(value, label)| (y(value), label))
                .collect(),
            rows: values
                .filter(|_| has_scale)
                .map(|value| (y(value), label(unit, value, step)))
                .collect(),
            columns: days(first, last)
                .into_iter()
                .map(|(time, label)| (x(time), label))
                .collect(),
            lines: series
                .into_iter()
                .filter(|series| !series.samples.is_empty())
                .map(line)
                .collect(),
            marks,
        }
    }

    /// With many points, each shows only on hover.
    pub fn is_dense(&self) -> bool {
        self.lines.iter().any(|line| line.dots.len() > 70)
    }

    pub fn has_doubtful(&self) -> bool {
        self.lines
            .iter()
            .flat_map(|line| &line.dots)
            .any(|dot| dot.sample.is_doubtful)
    }
}

/// Round bounds and a round step. A percentage axis does not start at 0, since parity is mostly 97 to 100.
fn axis(unit: Unit, values: Vec<f64>, about_steps: f64) -> (f64, f64, f64) {
    let most = values.iter().copied().fold(0.0, f64::max);
    let least = if unit == Unit::Percent {
        values.into_iter().fold(most, f64::min)
    } else {
        0.0
    };
    let smallest_step = match unit {
        Unit::Percent => 0.5,
        Unit::Count => 1.0,
        Unit::Seconds => 0.001,
    };
    let rough = ((most - least) / about_steps).max(smallest_step);
    let scale = match unit {
        Unit::Seconds if rough > 1800.0 => 3600.0,
        Unit::Seconds if rough > 30.0 => 60.0,
        _ => 1.0,
    };
    let power = 10_f64.powf((rough / scale).log10().floor()) * scale;
    let steps = [1.0, 2.0, 5.0, 10.0].map(|factor| factor * power);
    let step = steps
        .into_iter()
        .find(|step| *step >= rough * 0.999)
        .unwrap_or(rough);
    let low = (least / step + 1e-9).floor() * step;
    let high = (most / step - 1e-9).ceil() * step;
    let ceiling = if unit == Unit::Percent {
        100.0
    } else {
        f64::MAX
    };
    let margin = if high - low < 1.5 * step { step } else { 0.0 };
    ((low - margin).max(0.0), (high + margin).min(ceiling), step)
}

fn label(unit: Unit, value: f64, step: f64) -> String {
    match unit {
        Unit::Percent => format!(
            "{value:.*}%",
            (-step.log10() - 1e-9).ceil().max(0.0) as usize
        ),
        Unit::Count => thousands(value.round() as i64),
        Unit::Seconds if value == 0.0 => "0".into(),
        Unit::Seconds => duration(value).replace(" 00 s", "").replace(" 00 min", ""),
    }
}

/// At most about six round dates.
fn days(first: OffsetDateTime, last: OffsetDateTime) -> Vec<(OffsetDateTime, String)> {
    let span = (last - first).whole_days();
    let month = |day: Date| day.month().to_string()[..3].to_owned();
    let day_and_month = |day: Date| format!("{} {}", day.day(), month(day));
    let tick = |day: Date| match span {
        ..=6 => Some(day_and_month(day)),
        7..=12 => (day.to_julian_day() % 2 == 0).then(|| day_and_month(day)),
        13..=42 => (day.to_julian_day() % 7 == 0).then(|| day_and_month(day)),
        43..=84 => (day.to_julian_day() % 14 == 0).then(|| day_and_month(day)),
        85..=1100 => {
            let every = [1, 2, 3, 6]
                .into_iter()
                .find(|months| span <= months * 190)
                .unwrap_or(6);
            (day.day() == 1 && (day.month() as i64 - 1) % every == 0)
                .then(|| format!("{} {}", month(day), day.year()))
        }
        _ => (day.day() == 1
            && day.month() == Month::January
            && i64::from(day.year()) % (span / 2200 + 1) == 0)
            .then(|| day.year().to_string()),
    };
    let dates = std::iter::successors(first.date().next_day(), |day| day.next_day())
        .take_while(|day| *day <= last.date());
    let ticks: Vec<_> = dates
        .filter_map(|day| Some((day.midnight().assume_utc(), tick(day)?)))
        .collect();
    if ticks.is_empty() {
        vec![(first + (last - first) / 2, day_and_month(first.date()))]
    } else {
        ticks
    }
}

/// The points of a line in a box of 100 by 28.
pub fn sparkline(values: &[f64]) -> String {
    let Some((&least, &most)) = values.iter().minmax().into_option() else {
        return String::new();
    };
    // A small change must not look like a cliff.
    let middle = least.midpoint(most);
    let span = (most - least).max(2.0);
    let x = |index: usize| rounded(100.0 * index as f64 / (values.len() - 1).max(1) as f64);
    let y = |value: f64| rounded(14.0 - 24.0 * (value - middle) / span);
    values
        .iter()
        .enumerate()
        .map(|(index, &value)| format!("{},{}", x(index), y(value)))
        .join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(unit: Unit, values: &[f64]) -> Vec<String> {
        let sample = |&value| Sample {
            time: OffsetDateTime::UNIX_EPOCH,
            value,
            is_doubtful: value == 3.0,
            tip: String::new(),
            href: None,
            follows_pause: false,
        };
        let series = Series {
            name: String::new(),
            style: 0,
            samples: values.iter().map(sample).collect(),
        };
        Chart::new(Plot::new("", unit, 200.0, vec![series]))
            .rows
            .into_iter()
            .map(|(_, label)| label)
            .collect()
    }

    #[test]
    fn the_axis_hugs_trusted_values_and_never_passes_a_hundred() {
        assert_eq!(
            labels(Unit::Percent, &[97.6, 3.0, 99.4]),
            ["97.5%", "98.0%", "98.5%", "99.0%", "99.5%"]
        );
        assert_eq!(labels(Unit::Percent, &[100.0]), ["99.5%", "100.0%"]);
        assert_eq!(
            labels(Unit::Count, &[7000.0, 8300.0]),
            ["0", "2,000", "4,000", "6,000", "8,000", "10,000"]
        );
        assert_eq!(labels(Unit::Count, &[0.0]), ["0", "1"]);
    }

    #[test]
    fn a_pause_breaks_the_line_and_an_incomplete_run_lies_off_the_scale() {
        let sample = |(day, is_doubtful, follows_pause)| {
            let time = OffsetDateTime::UNIX_EPOCH + Duration::days(day);
            Sample {
                time,
                value: 90.0,
                is_doubtful,
                follows_pause,
                tip: String::new(),
                href: None,
            }
        };
        let samples = [
            (0, false, false),
            (1, true, false),
            (2, false, false),
            (50, false, true),
        ]
        .map(sample)
        .into();
        let chart = Chart::new(Plot::new(
            "",
            Unit::Percent,
            200.0,
            vec![Series {
                name: String::new(),
                style: 0,
                samples,
            }],
        ));
        let Line { paths, dots, .. } = &chart.lines[0];
        assert_eq!(
            paths
                .iter()
                .map(|path| path.split(' ').count())
                .collect_vec(),
            [2, 1]
        );
        assert!(chart.rows.iter().all(|(y, _)| *y < dots[1].y - 10.0));
        assert!(
            dots.windows(2)
                .all(|two| two[0].reach.0 + two[0].reach.1 <= two[1].reach.0 + 0.02),
            "taps overlap"
        );
    }

    #[test]
    fn a_small_change_gives_a_flat_sparkline_and_no_two_styles_look_alike() {
        assert_eq!(sparkline(&[97.0, 97.05]), "0,14.3 100,13.7");
        assert!((0..64).map(|style| look(&style)).all_unique());
    }
}
