//! How the overview filters, sorts and groups many platforms.

use itertools::Itertools;
use serde::Deserialize;

use crate::service::history::cards::Card;

/// What the platforms are sorted by.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Order {
    #[default]
    Name,
    Parity,
    Change,
    Age,
}

impl Order {
    /// Returns the number by which a card is sorted, lowest first.
    fn rank(self, card: &Card) -> f64 {
        let latest = card.latest.as_ref();
        let rank = match self {
            // The cards arrive sorted by name, and equal ranks keep that order.
            Self::Name => Some(0.0),
            Self::Parity => latest.and_then(|point| point.figures.parity),
            Self::Change => Some(card.week_change().unwrap_or_default()),
            Self::Age => latest.map(|point| point.tested.unix_timestamp() as f64),
        };
        // A platform without a result comes first.
        rank.unwrap_or(f64::MIN)
    }
}

/// The visitor's choice of platforms, and of their order.
#[derive(Deserialize)]
pub struct FleetView {
    /// Text that a platform's name must hold.
    q: Option<String>,
    #[serde(default)]
    sort: Order,
}

impl FleetView {
    /// Returns the chosen cards, grouped under the names of their backends.
    ///
    /// If all have the same backend, or each has its own, there is one group with an empty name.
    pub fn groups<'a>(&self, cards: &'a [Card]) -> Vec<(&'a str, Vec<&'a Card>)> {
        let cards = self.filter_and_sort(cards);
        let backends = cards
            .iter()
            .map(|card| card.platform.backend())
            .unique()
            .collect_vec();
        if backends.len() == 1 || backends.len() == cards.len() {
            return vec![("", cards)];
        }

        let mut groups = Vec::new();
        for backend in backends {
            let members = cards
                .iter()
                .copied()
                .filter(|card| card.platform.backend() == backend);
            groups.push((backend, members.collect()));
        }
        groups
    }

    /// Returns the chosen cards in the order in which the groups list them.
    pub fn shown<'a>(&self, cards: &'a [Card]) -> Vec<&'a Card> {
        self.groups(cards)
            .into_iter()
            .flat_map(|(_, members)| members)
            .collect()
    }

    fn filter_and_sort<'a>(&self, cards: &'a [Card]) -> Vec<&'a Card> {
        let wanted = self.q.as_deref().unwrap_or_default().trim().to_lowercase();
        cards
            .iter()
            .filter(|card| card.platform.as_str().contains(&wanted))
            .sorted_by(|a, b| self.sort.rank(a).total_cmp(&self.sort.rank(b)))
            .collect()
    }
}
