//! Methods that templates call to turn values into text.

use std::fmt::Display;

use itertools::Itertools;
use time::OffsetDateTime;

use crate::parity::{DEFAULT_CONFIG, Status, TestName, display};
use crate::report::releases::ChangeCount;
use crate::report::{excerpt, table};

/// The smallest change in parity that does not round to 0.00 points.
const SMALLEST_VISIBLE_CHANGE: f64 = 0.005;
/// A cell of the heat map gets one shade darker for each of these that its parity is below.
const HEAT_THRESHOLDS: [f64; 5] = [100.0, 99.0, 97.0, 90.0, 70.0];

/// Ways to write a whole number.
pub trait ShowCount: Copy + TryInto<i64> {
    /// Such as `1,234`.
    fn with_commas(self) -> String {
        display::thousands(self)
    }

    /// Such as `1 gap` or `1,234 gaps`.
    fn with_noun(self, noun: &str) -> String {
        display::plural(self, noun)
    }

    /// Such as `+12`.
    fn with_sign(self) -> String {
        display::signed(self.try_into().unwrap_or_default())
    }

    /// Returns the width of a bar that shows this part of `whole`, such as `12.5%`.
    ///
    /// `whole` is read through its text, because a template may pass a number or a reference.
    fn as_percent_of(self, whole: impl ToString) -> String {
        let part = self.try_into().unwrap_or_default().abs() as f64;
        let whole: f64 = whole.to_string().parse().unwrap_or_default();
        if whole <= 0.0 {
            return "0.0%".to_owned();
        }
        format!("{:.1}%", 100.0 * part / whole)
    }
}

impl ShowCount for u32 {}
impl ShowCount for u64 {}
impl ShowCount for i64 {}
impl ShowCount for usize {}

/// Ways to write a measurement, which may be missing.
pub trait ShowNumber: Copy + Into<Option<f64>> {
    /// Such as `97.25%`.
    fn as_percent(self) -> String {
        display::percent(self.into())
    }

    /// Writes a change in parity, in percentage points.
    fn as_points(self) -> String {
        display::points(self.into())
    }

    /// Writes how many times larger one value is than another.
    fn as_ratio(self) -> String {
        display::times(self.into())
    }

    /// Writes a number of seconds, such as `2 min 05 s`.
    fn as_duration(self) -> String {
        match self.into() {
            Some(seconds) => display::duration(seconds),
            None => "not given".to_owned(),
        }
    }

    /// Writes a number of seconds for a narrow cell, such as `2m05s`.
    fn as_compact_duration(self) -> String {
        self.as_duration().replace(" min ", "m").replace(' ', "")
    }

    /// Returns the CSS class of a change in parity.
    fn direction(self) -> &'static str {
        let change = self.into().unwrap_or_default();
        if change >= SMALLEST_VISIBLE_CHANGE {
            "up"
        } else if change <= -SMALLEST_VISIBLE_CHANGE {
            "down"
        } else {
            "flat"
        }
    }

    /// Returns a parity's shade on the heat map, from 0 for no gaps to 5 for the worst.
    fn heat_level(self) -> usize {
        let parity = self.into().unwrap_or_default();
        HEAT_THRESHOLDS
            .into_iter()
            .filter(|&threshold| parity < threshold)
            .count()
    }
}

impl ShowNumber for f64 {}
impl ShowNumber for Option<f64> {}

/// Ways to write a moment.
pub trait ShowTime {
    /// Such as `2 Jan`.
    fn as_day_and_month(&self) -> String;
    /// Such as `2 Jan 2026`.
    fn as_date(&self) -> String;
    /// Such as `2 Jan 2026, 09:30 UTC`.
    fn as_date_and_time(&self) -> String;
}

impl ShowTime for OffsetDateTime {
    fn as_day_and_month(&self) -> String {
        let month = self.month().to_string();
        format!("{} {}", self.day(), &month[..3])
    }

    fn as_date(&self) -> String {
        format!("{} {}", self.as_day_and_month(), self.year())
    }

    fn as_date_and_time(&self) -> String {
        let date = self.as_date();
        format!("{date}, {:02}:{:02} UTC", self.hour(), self.minute())
    }
}

/// Ways to shorten a text.
pub trait ShowText {
    /// Returns the first characters of a commit's id.
    fn as_short_commit(&self) -> &str;
    /// Cuts the end off a text that is longer than `max_chars`.
    fn shortened(&self, max_chars: usize) -> String;
    /// Shortens a test's message so that its cause is kept, even if that comes late.
    fn excerpt(&self, max_chars: usize) -> String;
}

impl ShowText for str {
    fn as_short_commit(&self) -> &str {
        display::short_commit(self)
    }

    fn shortened(&self, max_chars: usize) -> String {
        table::shortened(self, max_chars)
    }

    fn excerpt(&self, max_chars: usize) -> String {
        excerpt::excerpt(self, max_chars)
    }
}

/// A way to write a text that may be missing.
pub trait ShowOptionalText {
    fn or_empty(&self) -> &str;
}

impl ShowOptionalText for Option<String> {
    fn or_empty(&self) -> &str {
        self.as_deref().unwrap_or_default()
    }
}

/// A way to write a list that may be long.
pub trait ShowList: Iterator<Item: Display> + Sized {
    /// Names the first `count` items, and says how many more there are.
    fn first_few(self, count: usize) -> String {
        display::first_few(self, count)
    }
}

impl<I: Iterator<Item: Display>> ShowList for I {}

/// Totals over the parts that a change in gaps is made of.
pub trait ShowChanges {
    /// Returns the number of tests in the largest part, which sets the scale of the bars.
    fn most_tests(&self) -> usize;
    /// Returns the gaps that opened, less those that closed.
    fn net_gaps(&self) -> i64;
}

impl ShowChanges for [ChangeCount] {
    fn most_tests(&self) -> usize {
        self.iter().map(|part| part.tests).max().unwrap_or_default()
    }

    fn net_gaps(&self) -> i64 {
        self.iter().map(|part| part.gaps).sum()
    }
}

impl Status {
    /// Returns the sign that stands beside a status's colour, so that colour is not the only cue.
    pub(super) fn glyph(self) -> char {
        match self {
            Self::Passed => '✓',
            Self::Failed => '✕',
            Self::Error => '!',
            Self::Skipped => '»',
            Self::Xfailed => '~',
            Self::Missed => '–',
        }
    }
}

impl TestName {
    /// Returns the test's config, suite and class. The default config is left out.
    pub(super) fn location(&self) -> String {
        let config = if self.config == DEFAULT_CONFIG {
            ""
        } else {
            self.config.as_str()
        };
        [config, self.suite.as_str(), self.class.as_str()]
            .into_iter()
            .filter(|part| !part.is_empty())
            .join(" › ")
    }

    /// Writes the whole name as one value of a form, which is a JSON array of its parts.
    pub(super) fn as_form_value(&self) -> String {
        serde_json::json!([self.config, self.suite, self.class, self.name]).to_string()
    }

    /// Reads what [`Self::as_form_value`] wrote.
    pub(super) fn from_form_value(value: &str) -> Option<Self> {
        let [config, suite, class, name]: [String; 4] = serde_json::from_str(value).ok()?;
        Some(Self {
            config,
            suite,
            class,
            name,
        })
    }
}

/// Returns the name that an enum's variant has in a query string.
pub fn query_value(variant: &impl serde::Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(serde_json::Value::String(name)) => name,
        _ => String::new(),
    }
}
