//! Prints the results as a Markdown table. In every row, less is better.

use crate::measure::Amount;

pub fn print_heading() {
    println!("| measure | onpar | yardstick | its figure | ratio | target | goal | meets |");
    println!("|---|--:|---|--:|--:|--:|--:|---|");
}

/// The figure that one of onpar's is compared with.
#[derive(Clone, Copy)]
pub struct Yardstick<'a> {
    name: &'a str,
    amount: Amount,
}

impl<'a> Yardstick<'a> {
    pub fn new(name: &'a str, amount: Amount) -> Self {
        Self { name, amount }
    }
}

/// The target that a figure should meet, and the stricter goal beyond it.
#[derive(Clone, Copy)]
pub enum Bounds {
    /// Multiples of the yardstick.
    Ratio { target: f64, goal: f64 },
    Absolute {
        target: Amount,
        goal: Option<Amount>,
    },
}

impl Bounds {
    pub const fn ratio(target: f64, goal: f64) -> Self {
        Self::Ratio { target, goal }
    }
}

/// One line of the table.
#[must_use]
pub struct Row<'a> {
    name: String,
    amount: Amount,
    yardstick: Option<Yardstick<'a>>,
    bounds: Option<Bounds>,
}

impl<'a> Row<'a> {
    pub fn new(name: impl Into<String>, amount: Amount) -> Self {
        Self {
            name: name.into(),
            amount,
            yardstick: None,
            bounds: None,
        }
    }

    pub fn beside(mut self, yardstick: Yardstick<'a>) -> Self {
        self.yardstick = Some(yardstick);
        self
    }

    pub fn within(mut self, bounds: Bounds) -> Self {
        self.bounds = Some(bounds);
        self
    }

    pub fn print(self) {
        let yardstick = self.yardstick_cells();
        let bounds = self.bounds_cells();
        println!(
            "| {} | {} | {yardstick} | {bounds} |",
            self.name, self.amount
        );
    }

    fn ratio(&self) -> f64 {
        self.amount.value() / self.yardstick.unwrap().amount.value()
    }

    fn yardstick_cells(&self) -> String {
        match self.yardstick {
            Some(Yardstick { name, amount }) => format!("{name} | {amount} | {:.3}×", self.ratio()),
            None => "| |".to_owned(),
        }
    }

    fn bounds_cells(&self) -> String {
        match self.bounds {
            Some(Bounds::Ratio { target, goal }) => {
                let met = strictest_met(self.ratio(), target, Some(goal));
                format!("{target}× | {goal}× | {met}")
            }
            Some(Bounds::Absolute { target, goal }) => {
                let value = self.amount.value();
                let met = strictest_met(value, target.value(), goal.map(Amount::value));
                let goal = goal.map(|goal| goal.to_string()).unwrap_or_default();
                format!("{target} | {goal} | {met}")
            }
            None => "| |".to_owned(),
        }
    }
}

/// Names the strictest bound that the value meets.
fn strictest_met(value: f64, target: f64, goal: Option<f64>) -> &'static str {
    if goal.is_some_and(|goal| value <= goal) {
        "goal"
    } else if value <= target {
        "target"
    } else {
        "**neither**"
    }
}
