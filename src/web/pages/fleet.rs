//! How the overview orders many platforms, and which of them need attention.

use itertools::Itertools;
use serde::Deserialize;

use super::frame::Frame;
use super::show::{ShowCount, ShowNumber, ShowText};
use crate::parity::history::series::title;
use crate::service::history::cards::Card;
use crate::service::overview::Overview;
use crate::web::site::Link;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Order {
    #[default]
    Name,
    Parity,
    Change,
    Age,
}

#[derive(Deserialize)]
pub struct FleetView {
    /// Text in a platform's name.
    q: Option<String>,
    #[serde(default)]
    sort: Order,
}

impl FleetView {
    /// By backend, unless that would give each platform a heading of its own. A lone group has no name.
    pub fn groups<'a>(&self, cards: &'a [Card]) -> Vec<(&'a str, Vec<&'a Card>)> {
        let wanted = self.q.as_deref().unwrap_or_default().trim().to_lowercase();
        let rank = |card: &Card| match self.sort {
            Order::Name => Some(0.0),
            Order::Parity => card.latest.as_ref().and_then(|point| point.figures.parity),
            Order::Change => card.week_change().or(Some(0.0)),
            Order::Age => card
                .latest
                .as_ref()
                .map(|point| point.time.unix_timestamp() as f64),
        };
        let shown = cards
            .iter()
            .filter(|card| card.platform.as_str().contains(&wanted));
        let shown = shown
            .sorted_by(|a, b| {
                rank(a)
                    .unwrap_or(f64::MIN)
                    .total_cmp(&rank(b).unwrap_or(f64::MIN))
            })
            .collect_vec();
        let backends = shown
            .iter()
            .map(|card| card.platform.backend())
            .unique()
            .collect_vec();
        if backends.len() == 1 || backends.len() == shown.len() {
            return vec![("", shown)];
        }
        let of = |backend| {
            shown
                .iter()
                .copied()
                .filter(|card| card.platform.backend() == backend)
                .collect()
        };
        backends
            .into_iter()
            .map(|backend| (backend, of(backend)))
            .collect()
    }

    pub fn shown<'a>(&self, cards: &'a [Card]) -> Vec<&'a Card> {
        self.groups(cards)
            .into_iter()
            .flat_map(|(_, cards)| cards)
            .collect()
    }
}

pub struct Concern {
    /// A word or two, and the class of its tag.
    pub kind: (&'static str, &'static str),
    pub platform: String,
    pub text: String,
    pub link: Link,
}

/// The most pressing first.
pub fn concerns(f: &Frame, overview: &Overview) -> Vec<Concern> {
    let mut all = Vec::new();
    let by_line = overview
        .regressions
        .iter()
        .into_group_map_by(|step| title(&step.platform, step.series.as_deref()));
    let tests = |steps: &[&crate::report::movement::Regressions]| {
        steps.iter().map(|step| step.tests.total).sum::<usize>()
    };
    for (platform, steps) in by_line
        .into_iter()
        .sorted_by_key(|(name, steps)| (std::cmp::Reverse(tests(steps)), name.clone()))
    {
        let text = format!(
            "{} broke, and nobody has said why",
            tests(&steps).of("test")
        );
        let link = match steps[..] {
            [step] => f
                .to("/movement")
                .and("from", step.from.run)
                .and("to", step.to.run),
            _ => f
                .to("/ledger")
                .and("platform", &steps[0].platform)
                .and("explained", false)
                .and("sort", "newest"),
        };
        all.push(Concern {
            kind: ("regressed", "bad"),
            platform,
            text,
            link,
        });
    }
    for card in &overview.platforms {
        let platform = title(&card.platform, card.series.as_deref());
        let fall = card
            .week_before
            .as_ref()
            .zip(card.latest.as_ref())
            .filter(|_| card.is_falling());
        let (kind, text, link) = match (&card.held_back, &card.latest, fall) {
            (Some(held), ..) => (
                ("held back", "warn"),
                format!("{}: {}", held.heading(), held.cause().cut(140)),
                f.item("/runs", held.run.run),
            ),
            (_, Some(latest), _) if card.stale => (
                ("stale", "warn"),
                format!("No run for {}", f.age(&latest.time)),
                f.item("/runs", latest.run),
            ),
            (.., Some((before, latest)))
                if all.iter().all(|it: &Concern| it.platform != platform) =>
            {
                let link = f
                    .to("/movement")
                    .and("from", before.run)
                    .and("to", latest.run);
                (
                    ("falling", "bad"),
                    format!("{} in a week", card.week_change().pt()),
                    link,
                )
            }
            _ => continue,
        };
        all.push(Concern {
            kind,
            platform,
            text,
            link,
        });
    }
    // While runs are held back, nothing else that is said of the platform is current.
    all.sort_by_key(|concern| concern.kind.0 != "held back");
    all
}

pub fn counts(concerns: &[Concern]) -> String {
    let kinds = concerns
        .iter()
        .map(|concern| concern.kind.0)
        .sorted()
        .dedup_with_count();
    kinds
        .map(|(count, kind)| format!("{count} {kind}"))
        .join(" · ")
}
