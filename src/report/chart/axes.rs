//! Chooses the range of a chart's two axes, and round values and dates to label them with.

use itertools::Itertools;
use time::{Date, Duration, Month, OffsetDateTime};

use super::Unit;
use crate::parity::display::{duration, thousands};

/// Keeps a floating-point error from pushing a whole number over to the next one.
const ROUNDING_MARGIN: f64 = 1e-9;
const MINUTE: f64 = 60.0;
const HOUR: f64 = 3600.0;

/// The vertical axis. Its ends and its step are round numbers.
pub struct ValueAxis {
    pub low: f64,
    pub high: f64,
    step: f64,
    unit: Unit,
    has_values: bool,
}

impl ValueAxis {
    /// Returns an axis that includes all the values, for a chart that is `height` pixels high.
    pub fn covering(values: &[f64], unit: Unit, height: f64) -> Self {
        const SMALL_CHART_HEIGHT: f64 = 200.0;

        let highest = values.iter().copied().fold(0.0, f64::max);
        // An axis of percentages does not start at 0, since parity is mostly from 97 to 100.
        let lowest = match unit {
            Unit::Percent => values.iter().copied().fold(highest, f64::min),
            Unit::Count | Unit::Seconds => 0.0,
        };

        let wanted_steps = if height < SMALL_CHART_HEIGHT {
            2.5
        } else {
            5.0
        };
        let step = round_step((highest - lowest) / wanted_steps, unit);
        let mut low = (lowest / step + ROUNDING_MARGIN).floor() * step;
        let mut high = (highest / step - ROUNDING_MARGIN).ceil() * step;

        let is_one_step_at_most = high - low < 1.5 * step;
        if is_one_step_at_most {
            low -= step;
            high += step;
        }
        if unit == Unit::Percent {
            high = high.min(100.0);
        }
        Self {
            low: low.max(0.0),
            high,
            step,
            unit,
            has_values: !values.is_empty(),
        }
    }

    /// Returns the value and the label of each step. An axis without values has none.
    pub fn ticks(&self) -> Vec<(f64, String)> {
        if !self.has_values {
            return Vec::new();
        }
        let steps = ((self.high - self.low) / self.step).round() as u32;
        let values = (0..=steps).map(|index| self.low + f64::from(index) * self.step);
        values.map(|value| (value, self.label(value))).collect()
    }

    fn label(&self, value: f64) -> String {
        match self.unit {
            Unit::Percent => {
                // As many decimals as the step has.
                let decimals = (-self.step.log10() - ROUNDING_MARGIN).ceil().max(0.0) as usize;
                format!("{value:.decimals$}%")
            }
            Unit::Count => thousands(value.round() as i64),
            Unit::Seconds if value == 0.0 => "0".into(),
            Unit::Seconds => duration(value).replace(" 00 s", "").replace(" 00 min", ""),
        }
    }
}

/// Rounds a step up to 1, 2 or 5 times a power of ten. Long times are rounded in minutes or hours.
fn round_step(step: f64, unit: Unit) -> f64 {
    /// A round step that is only just smaller than the wanted one is good enough.
    const TOLERANCE: f64 = 0.999;

    let smallest_step = match unit {
        Unit::Percent => 0.5,
        Unit::Count => 1.0,
        Unit::Seconds => 0.001,
    };
    let step = step.max(smallest_step);

    let base = match unit {
        Unit::Seconds if step > HOUR / 2.0 => HOUR,
        Unit::Seconds if step > MINUTE / 2.0 => MINUTE,
        _ => 1.0,
    };
    let magnitude = 10_f64.powf((step / base).log10().floor()) * base;
    for factor in [1.0, 2.0, 5.0, 10.0] {
        if factor * magnitude >= step * TOLERANCE {
            return factor * magnitude;
        }
    }
    step
}

/// The horizontal axis. `first` is always before `last`.
pub struct TimeAxis {
    pub first: OffsetDateTime,
    pub last: OffsetDateTime,
}

impl TimeAxis {
    /// Returns an axis that includes all the times.
    pub fn covering(times: &[OffsetDateTime]) -> Self {
        let no_times = (OffsetDateTime::UNIX_EPOCH, OffsetDateTime::UNIX_EPOCH);
        let (mut first, mut last) = times
            .iter()
            .copied()
            .minmax()
            .into_option()
            .unwrap_or(no_times);
        if first == last {
            first -= Duration::DAY;
            last += Duration::DAY;
        }
        Self { first, last }
    }

    /// Returns up to about six round dates, each with its label.
    pub fn ticks(&self) -> Vec<(OffsetDateTime, String)> {
        let length = self.last - self.first;
        let interval = Interval::for_days(length.whole_days());

        let mut ticks = Vec::new();
        let mut day = self.first.date();
        while let Some(next_day) = day.next_day()
            && next_day <= self.last.date()
        {
            day = next_day;
            if interval.starts_on(day) {
                ticks.push((day.midnight().assume_utc(), interval.label(day)));
            }
        }

        // An axis within one day has no midnight, so that day's label goes in the middle.
        if ticks.is_empty() {
            ticks.push((self.first + length / 2, day_and_month(self.first.date())));
        }
        ticks
    }
}

/// The time between two labelled dates.
#[derive(Clone, Copy)]
enum Interval {
    Days(i32),
    Months(u8),
    Years(i64),
}

impl Interval {
    /// Returns the interval that divides an axis of this many days into about six parts.
    fn for_days(days: i64) -> Self {
        const DAYS_IN_SIX_YEARS: i64 = 2200;
        match days {
            ..=6 => Self::Days(1),
            7..=12 => Self::Days(2),
            13..=42 => Self::Days(7),
            43..=84 => Self::Days(14),
            85..=190 => Self::Months(1),
            191..=380 => Self::Months(2),
            381..=570 => Self::Months(3),
            571..=1100 => Self::Months(6),
            _ => Self::Years(days / DAYS_IN_SIX_YEARS + 1),
        }
    }

    fn starts_on(self, day: Date) -> bool {
        match self {
            Self::Days(days) => day.to_julian_day() % days == 0,
            Self::Months(months) => {
                let months_since_january = u8::from(day.month()) - 1;
                day.day() == 1 && months_since_january.is_multiple_of(months)
            }
            Self::Years(years) => {
                let is_new_year = day.day() == 1 && day.month() == Month::January;
                is_new_year && i64::from(day.year()) % years == 0
            }
        }
    }

    fn label(self, day: Date) -> String {
        match self {
            Self::Days(_) => day_and_month(day),
            Self::Months(_) => format!("{} {}", short_month(day), day.year()),
            Self::Years(_) => day.year().to_string(),
        }
    }
}

fn day_and_month(day: Date) -> String {
    format!("{} {}", day.day(), short_month(day))
}

/// Returns the first three letters of the month's name.
fn short_month(day: Date) -> String {
    day.month().to_string()[..3].to_owned()
}
