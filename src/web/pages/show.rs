//! Values in words, as methods that templates can call.

use time::{Date, OffsetDateTime};

use crate::parity::{Status, TestName, display};
use crate::report::releases::ChangeCount;

pub trait ShowCount: Copy + TryInto<i64> {
    fn n(self) -> String {
        display::thousands(self)
    }

    fn of(self, noun: &str) -> String {
        display::plural(self, noun)
    }

    fn signed(self) -> String {
        display::signed(self.try_into().unwrap_or_default())
    }

    /// As a percentage of `whole`, for the width of a bar.
    fn share(self, whole: impl ToString) -> String {
        let part = self.try_into().unwrap_or_default().abs() as f64;
        let whole = whole.to_string().parse::<f64>().unwrap_or_default();
        format!(
            "{:.1}%",
            if whole > 0.0 {
                100.0 * part / whole
            } else {
                0.0
            }
        )
    }
}

impl ShowCount for u32 {}
impl ShowCount for u64 {}
impl ShowCount for i64 {}
impl ShowCount for usize {}

pub trait ShowNumber: Copy + Into<Option<f64>> {
    fn pct(self) -> String {
        display::percent(self.into())
    }

    fn pt(self) -> String {
        display::points(self.into())
    }

    fn ratio(self) -> String {
        display::times(self.into())
    }

    fn time(self) -> String {
        self.into().map_or("not given".into(), display::duration)
    }

    /// The class of a change in parity.
    fn way(self) -> &'static str {
        match self.into().unwrap_or_default() {
            0.005.. => "up",
            ..=-0.005 => "down",
            _ => "flat",
        }
    }

    /// A parity's step on the heat map, from 0 for no gaps to 5.
    fn heat(self) -> usize {
        [100.0, 99.0, 97.0, 90.0, 70.0]
            .into_iter()
            .filter(|step| self.into().unwrap_or_default() < *step)
            .count()
    }
}

impl ShowNumber for f64 {}
impl ShowNumber for Option<f64> {}

pub trait ShowTime {
    fn dated(&self) -> String;
    fn with_time(&self) -> String;
}

fn day(date: Date) -> String {
    format!(
        "{} {} {}",
        date.day(),
        &date.month().to_string()[..3],
        date.year()
    )
}

impl ShowTime for OffsetDateTime {
    fn dated(&self) -> String {
        day(self.date())
    }

    fn with_time(&self) -> String {
        format!(
            "{}, {:02}:{:02} UTC",
            day(self.date()),
            self.hour(),
            self.minute()
        )
    }
}

pub trait ShowText {
    fn short(&self) -> &str;
    fn cut(&self, most: usize) -> String;
    /// For a message, whose cause may come late.
    fn excerpt(&self, most: usize) -> String;
}

impl ShowText for str {
    fn short(&self) -> &str {
        display::short_commit(self)
    }

    fn cut(&self, most: usize) -> String {
        crate::report::table::shortened(self, most)
    }

    fn excerpt(&self, most: usize) -> String {
        crate::report::excerpt::excerpt(self, most)
    }
}

impl Status {
    /// So that no meaning lies in colour alone.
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
    /// All of it but its own name.
    pub(super) fn place(&self) -> String {
        let config =
            Some(self.config.as_str()).filter(|config| *config != crate::parity::DEFAULT_CONFIG);
        let parts = config
            .into_iter()
            .chain([self.suite.as_str(), &self.class])
            .filter(|part| !part.is_empty());
        parts.collect::<Vec<_>>().join(" › ")
    }

    /// As one value of a form.
    pub(super) fn token(&self) -> String {
        serde_json::json!([self.config, self.suite, self.class, self.name]).to_string()
    }

    pub(super) fn from_token(token: &str) -> Option<Self> {
        let [config, suite, class, name]: [String; 4] = serde_json::from_str(token).ok()?;
        Some(Self {
            config,
            suite,
            class,
            name,
        })
    }
}

/// A value's name in a query.
pub fn key(value: &impl serde::Serialize) -> String {
    serde_json::to_value(value)
        .ok()
        .and_then(|value| value.as_str().map(str::to_owned))
        .unwrap_or_default()
}

pub fn tests_of(part: &ChangeCount) -> usize {
    part.tests
}

pub fn net(parts: &[ChangeCount]) -> i64 {
    parts.iter().map(|part| part.gaps).sum()
}
