//! The pages that are timed.

use crate::generate::{Side, operator_variant, test_name};

#[derive(Clone, Copy)]
pub enum Page {
    Overview,
    Trend,
    Comparison,
    Test,
    Ledger,
    Search,
}

impl Page {
    pub const ALL: [Self; 6] = [
        Self::Overview,
        Self::Trend,
        Self::Comparison,
        Self::Test,
        Self::Ledger,
        Self::Search,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Overview => "overview",
            Self::Trend => "trend",
            Self::Comparison => "comparison",
            Self::Test => "test",
            Self::Ledger => "ledger",
            Self::Search => "search",
        }
    }

    /// Returns the page's path. Each turn asks for a different test and a different search.
    pub fn path(self, turn: usize) -> String {
        let below_project = match self {
            Self::Overview => String::new(),
            Self::Trend => "/trend".to_owned(),
            Self::Comparison => format!("/compare?platform={}", Side::Target.platform()),
            Self::Test => {
                let name = test_name(turn);
                format!("/test?config=default&suite=test_ops&class=TestCommonCUDA&name={name}")
            }
            Self::Ledger => "/ledger".to_owned(),
            Self::Search => format!("/search?q={}", operator_variant(turn)),
        };
        format!("/p/torch{below_project}")
    }
}
