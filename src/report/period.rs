//! The report on a week, or on any other period.

use serde::Serialize;
use time::{Date, OffsetDateTime};
use utoipa::ToSchema;

use super::comparison::Figures;
use super::document::Document;
use super::excerpt::excerpt;
use super::releases::ChangeCount;
use super::table::{Cell, Table, cells, shortened};
use super::{RunRef, Top, text};
use crate::parity::display::{percent, plural, points, thousands};
use crate::parity::goal::GoalProgress;
use crate::parity::history::series::title;
use crate::parity::{Platform, Reason, TestName};

/// The columns of [`OwnedGaps::by_age`]: a heading, and the age in days that its gaps are under.
pub const AGES: [(&str, i64); 4] = [
    ("Under a week", 7),
    ("To 30 days", 30),
    ("To 90 days", 90),
    ("Older", i64::MAX),
];
const OWNERS_SHOWN: usize = 10;

/// How a project's parity changed over some days.
#[derive(Serialize, ToSchema)]
pub struct PeriodReport {
    pub project: String,
    /// The first day, in UTC.
    pub from: Date,
    /// The last day, in UTC.
    pub to: Date,
    pub platforms: Vec<PlatformPeriod>,
    pub goals: Vec<GoalProgress>,
    /// The explanations that expire within two weeks of the last day, soonest first.
    pub expiring: Vec<Reason>,
    /// The series that have no complete run by the last day.
    pub without_a_run: Vec<String>,
}

/// How one platform or series changed over the period.
#[derive(Serialize, ToSchema)]
pub struct PlatformPeriod {
    pub platform: Platform,
    /// Null on a platform that is not split.
    pub series: Option<String>,
    /// The last complete run by the end of the period.
    pub run: RunRef,
    /// When that run's latest tests ran.
    #[serde(with = "time::serde::rfc3339")]
    pub tested: OffsetDateTime,
    #[serde(flatten)]
    pub figures: Figures,
    /// The last complete run before the period, or else the first in it. Null if that is `run`.
    pub earlier: Option<RunRef>,
    /// The change in parity since `earlier`, in percentage points.
    pub change: Option<f64>,
    pub changes: Vec<ChangeCount>,
    /// What changed besides the code.
    pub marks: Vec<String>,
    #[schema(inline)]
    pub fixed: Top<TestName>,
    #[schema(inline)]
    pub regressed: Top<TestName>,
    /// The owner with the most gaps comes first.
    pub owners: Vec<OwnedGaps>,
    /// The number of incomplete runs in the period after `run`.
    pub held_back: usize,
}

/// The gaps of one owner.
#[derive(Serialize, ToSchema)]
pub struct OwnedGaps {
    pub owner: Option<String>,
    pub gaps: u32,
    /// How many gaps are under 7 days old, under 30, under 90, and older.
    pub by_age: [u32; 4],
}

impl PlatformPeriod {
    pub fn name(&self) -> String {
        title(&self.platform, self.series.as_deref())
    }

    /// Sums up the platform in one line. `from` is the period's first day.
    pub fn summary(&self, from: Date) -> String {
        let mut summary = format!("{}: {}", self.name(), percent(self.figures.parity));
        if self.change.is_some() {
            summary += &format!(", {}", points(self.change));
        }
        summary += &format!(", {}", plural(self.figures.gaps, "gap"));
        if let Some(caveat) = self.caveat(from) {
            summary += &format!("; {caveat}");
        }
        summary
    }

    /// Says why the numbers are out of date, if they are.
    fn caveat(&self, from: Date) -> Option<String> {
        let day = self.tested.date();
        if self.held_back > 0 {
            let runs = plural(self.held_back, "incomplete run");
            Some(format!("as of {day}, with {runs} since"))
        } else if day < from {
            Some(format!("no run since {day}"))
        } else {
            None
        }
    }

    /// Returns the platform's row in the table of all platforms.
    fn overview_row(&self, from: Date) -> Vec<Cell> {
        let change = match self.change {
            Some(_) => points(self.change),
            None => String::new(),
        };
        let mut row = cells![
            self.name(),
            percent(self.figures.parity),
            change,
            thousands(self.figures.gaps)
        ];
        if self.changes.is_empty() {
            row.extend(cells!["", ""]);
        } else {
            row.extend(cells![
                thousands(self.fixed.total),
                thousands(self.regressed.total)
            ]);
        }
        row.push(Cell::from(self.caveat(from).unwrap_or_default()));
        row
    }

    fn add_details(&self, document: &mut Document) {
        let name = self.name();
        self.add_why_it_moved(document);
        add_tests(format!("Regressed on {name}"), &self.regressed, document);
        add_tests(format!("Fixed on {name}"), &self.fixed, document);
        self.add_owners(document);
    }

    fn add_why_it_moved(&self, document: &mut Document) {
        let mut changes = Vec::new();
        for count in &self.changes {
            if count.tests > 0 {
                let change = count.change.to_string().to_lowercase();
                changes.push(format!("{} {change}", thousands(count.tests)));
            }
        }
        if changes.is_empty() && self.marks.is_empty() {
            return;
        }

        document.heading(format!("Why {} moved", self.name()));
        if changes.is_empty() {
            document.paragraph("No gap opened or closed.");
        } else {
            document.paragraph(format!("Tests: {}.", changes.join("; ")));
        }
        for mark in &self.marks {
            document.paragraph(mark);
        }
    }

    fn add_owners(&self, document: &mut Document) {
        let mut table = Table::empty(["Owner", ">Gaps"]);
        table.add_columns(AGES.map(|(heading, _)| format!(">{heading}")));
        for owned in self.owners.iter().take(OWNERS_SHOWN) {
            let owner = owned.owner.as_deref().unwrap_or("(no owner)");
            let mut row = cells![owner, thousands(owned.gaps)];
            row.extend(owned.by_age.map(|gaps| Cell::from(thousands(gaps))));
            table.push(row);
        }
        let heading = format!("Gaps on {}, by owner and age", self.name());
        document.excerpt(heading, table, self.owners.len());
    }
}

fn add_tests(heading: String, tests: &Top<TestName>, document: &mut Document) {
    const NAME_CHARS: usize = 200;
    let mut table = Table::empty(["Test"]);
    for test in &tests.items {
        table.push(cells![shortened(&test.to_string(), NAME_CHARS)]);
    }
    document.excerpt(heading, table, tests.total);
}

impl PeriodReport {
    /// Returns the query string of a link to these same days. An empty list means all platforms.
    pub fn pinned_query(&self, platforms: &[Platform]) -> String {
        let mut query = format!("from={}&to={}", self.from, self.to);
        for platform in platforms {
            // `+` is the only character of a platform's name that a query string would change.
            query += &format!("&platform={}", platform.as_str().replace('+', "%2B"));
        }
        query
    }

    /// Returns the report as a document, which ends with a link to `url`.
    pub fn document(&self, url: Option<String>) -> Document {
        let title = format!(
            "Test parity of {}, {} to {}",
            self.project, self.from, self.to
        );
        let mut document = Document::new(title);
        document.paragraph(format!("{} The others are gaps.", text::PARITY_DEFINITION));
        self.add_overview(&mut document);
        document.alert("No complete run", &self.without_a_run);

        if !self.goals.is_empty() {
            document.heading("Goals");
            for goal in &self.goals {
                document.paragraph(goal.to_string());
            }
        }
        self.add_expiring(&mut document);
        for platform in &self.platforms {
            platform.add_details(&mut document);
        }
        document.link("This report", url);
        document
    }

    fn add_overview(&self, document: &mut Document) {
        if self.platforms.is_empty() {
            document.paragraph("No platform has a complete run on the default branch by then.");
            return;
        }
        let mut table = Table::empty([
            "Platform",
            ">Parity",
            ">Change",
            ">Gaps",
            ">Fixed",
            ">Regressed",
            "Note",
        ]);
        for platform in &self.platforms {
            table.push(platform.overview_row(self.from));
        }
        document.table(table);
    }

    fn add_expiring(&self, document: &mut Document) {
        const REASON_CHARS: usize = 160;
        let mut table = Table::empty(["Last day", "Reason", "Owner", "Ticket"]);
        for reason in &self.expiring {
            if let Some(last_day) = reason.expires {
                table.push(cells![
                    last_day,
                    excerpt(&reason.reason, REASON_CHARS),
                    reason.owner.as_deref().unwrap_or_default(),
                    reason.ticket.as_deref().unwrap_or_default()
                ]);
            }
        }
        document.section("Reasons that expire soon", table);
    }
}
