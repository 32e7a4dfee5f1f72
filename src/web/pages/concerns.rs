//! Which platforms the overview lists as needing attention, and why.

use std::cmp::Reverse;

use itertools::Itertools;

use super::frame::Frame;
use super::show::{ShowCount, ShowNumber, ShowText};
use crate::parity::history::series::title;
use crate::report::movement::Regressions;
use crate::service::history::cards::Card;
use crate::service::overview::Overview;
use crate::web::site::Link;

/// The cause of an incomplete run is shortened to this many characters.
const MAX_CAUSE_CHARS: usize = 140;

/// Something about a platform that needs attention.
pub struct Concern {
    pub kind: ConcernKind,
    /// The platform's name, with its series if it has several.
    pub platform: String,
    pub text: String,
    pub link: Link,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ConcernKind {
    /// Its newest run is incomplete.
    Incomplete,
    /// Tests broke, and nothing explains them.
    Regressed,
    /// It has had no run for too long.
    Stale,
    /// Its parity fell within the last week.
    Falling,
}

impl ConcernKind {
    pub fn label(self) -> &'static str {
        match self {
            Self::Incomplete => "incomplete",
            Self::Regressed => "regressed",
            Self::Stale => "stale",
            Self::Falling => "falling",
        }
    }

    /// Returns the CSS class of its tag.
    pub fn tone(self) -> &'static str {
        match self {
            Self::Incomplete | Self::Stale => "warn",
            Self::Regressed | Self::Falling => "bad",
        }
    }
}

/// Returns what needs attention, the most pressing first.
pub fn find(frame: &Frame, overview: &Overview) -> Vec<Concern> {
    let mut concerns = regressions(frame, overview);

    for card in &overview.platforms {
        let Some(concern) = concern_of_card(frame, card) else {
            continue;
        };
        // A fall is not worth a line of its own when the regression behind it has one.
        let is_listed = concerns
            .iter()
            .any(|listed| listed.platform == concern.platform);
        if concern.kind == ConcernKind::Falling && is_listed {
            continue;
        }
        concerns.push(concern);
    }

    // Incomplete runs come first, since all else that is known of their platforms is out of date.
    concerns.sort_by_key(|concern| concern.kind != ConcernKind::Incomplete);
    concerns
}

/// Returns a summary such as `2 regressed · 1 stale`.
pub fn count_by_kind(concerns: &[Concern]) -> String {
    concerns
        .iter()
        .map(|concern| concern.kind.label())
        .sorted()
        .dedup_with_count()
        .map(|(count, label)| format!("{count} {label}"))
        .join(" · ")
}

/// Returns a concern for each platform with open regressions, the one with most tests first.
fn regressions(frame: &Frame, overview: &Overview) -> Vec<Concern> {
    overview
        .regressions
        .iter()
        .into_group_map_by(|step| title(&step.platform, step.series.as_deref()))
        .into_iter()
        .sorted_by_key(|(platform, steps)| (Reverse(broken_tests(steps)), platform.clone()))
        .map(|(platform, steps)| regression(frame, platform, &steps))
        .collect()
}

fn broken_tests(steps: &[&Regressions]) -> usize {
    steps.iter().map(|step| step.tests.total).sum()
}

/// Sums up the steps, from one run to the next, in which a platform's tests broke.
fn regression(frame: &Frame, platform: String, steps: &[&Regressions]) -> Concern {
    let tests = broken_tests(steps).with_noun("test");
    let link = if let [only_step] = steps {
        frame.movement_page(only_step.from.run, only_step.to.run)
    } else {
        frame
            .page("/ledger")
            .and("platform", &steps[0].platform)
            .and("explained", false)
            .and("sort", "newest")
    };

    Concern {
        kind: ConcernKind::Regressed,
        platform,
        text: format!("{tests} broke, and nobody has said why"),
        link,
    }
}

/// Returns a concern if the card's platform is incomplete, stale or falling, in that order.
fn concern_of_card(frame: &Frame, card: &Card) -> Option<Concern> {
    let platform = title(&card.platform, card.series.as_deref());

    if let Some(held) = &card.held_back {
        let cause = held.cause().shortened(MAX_CAUSE_CHARS);
        return Some(Concern {
            kind: ConcernKind::Incomplete,
            platform,
            text: format!("{}: {cause}", held.heading()),
            link: frame.run_page(held.run.run),
        });
    }

    let latest = card.latest.as_ref()?;
    if card.stale {
        return Some(Concern {
            kind: ConcernKind::Stale,
            platform,
            text: format!("No run for {}", frame.age(&latest.tested)),
            link: frame.run_page(latest.run),
        });
    }

    let week_before = card.week_before.as_ref()?;
    if card.is_falling() {
        return Some(Concern {
            kind: ConcernKind::Falling,
            platform,
            text: format!("{} in a week", card.week_change().as_points()),
            link: frame.movement_page(week_before.run, latest.run),
        });
    }
    None
}
