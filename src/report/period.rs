//! The report on a week, or on any other period.

use itertools::Itertools;
use serde::Serialize;
use time::Date;
use utoipa::ToSchema;

use super::comparison::Figures;
use super::document::{Block, Document};
use super::excerpt::excerpt;
use super::releases::ChangeCount;
use super::table::{Cell, Table, cells, shortened};
use super::{RunRef, Top};
use crate::parity::display::{percent, plural, points, thousands};
use crate::parity::goal::GoalProgress;
use crate::parity::history::series::title;
use crate::parity::{Platform, Reason, TestName};

/// The headings of [`OwnedGaps::by_age`], each with the days that its gaps are younger than.
pub const AGES: [(&str, i64); 4] = [
    ("Under a week", 7),
    ("To 30 days", 30),
    ("To 90 days", 90),
    ("Older", i64::MAX),
];
const OWNERS_SHOWN: usize = 10;

#[derive(Serialize, ToSchema)]
pub struct PeriodReport {
    pub project: String,
    /// The first and the last day, in UTC.
    pub from: Date,
    pub to: Date,
    pub platforms: Vec<PlatformPeriod>,
    pub goals: Vec<GoalProgress>,
    /// Within two weeks of the last day, the soonest first.
    pub expiring: Vec<Reason>,
    /// The series that have no complete run by the last day.
    pub without_a_run: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub struct PlatformPeriod {
    pub platform: Platform,
    /// Null on a platform that is not split.
    pub series: Option<String>,
    /// The last complete run by the end of the period.
    pub run: RunRef,
    #[serde(flatten)]
    pub figures: Figures,
    /// The last complete run before the period, else the first in it. Null if that is `run`.
    pub earlier: Option<RunRef>,
    /// In points of parity.
    pub change: Option<f64>,
    pub changes: Vec<ChangeCount>,
    /// What changed besides the code.
    pub marks: Vec<String>,
    #[schema(inline)]
    pub fixed: Top<TestName>,
    #[schema(inline)]
    pub regressed: Top<TestName>,
    /// The most gaps first.
    pub owners: Vec<OwnedGaps>,
    /// Its runs in the period, after `run`, that do not count.
    pub held_back: usize,
}

#[derive(Serialize, ToSchema)]
pub struct OwnedGaps {
    pub owner: Option<String>,
    pub gaps: u32,
    /// Under 7 days old, under 30, under 90, and older.
    pub by_age: [u32; 4],
}

impl PlatformPeriod {
    pub fn name(&self) -> String {
        title(&self.platform, self.series.as_deref())
    }

    pub fn summary(&self, from: Date) -> String {
        let change = self
            .change
            .map(|change| format!(", {}", points(Some(change))))
            .unwrap_or_default();
        let caveat = self
            .caveat(from)
            .map(|text| format!("; {text}"))
            .unwrap_or_default();
        format!(
            "{}: {}{change}, {}{caveat}",
            self.name(),
            percent(self.figures.parity),
            plural(self.figures.gaps, "gap")
        )
    }

    fn caveat(&self, from: Date) -> Option<String> {
        let day = self.run.time.date();
        match self.held_back {
            0 => (day < from).then(|| format!("no run since {day}")),
            runs => Some(format!(
                "as of {day}, with {} since",
                plural(runs, "incomplete run")
            )),
        }
    }

    fn add_to(&self, document: &mut Document) {
        let name = self.name();
        let parts = self.changes.iter().filter(|part| part.tests > 0);
        let parts = parts
            .map(|part| {
                format!(
                    "{} {}",
                    thousands(part.tests),
                    part.change.to_string().to_lowercase()
                )
            })
            .join("; ");
        if !parts.is_empty() || !self.marks.is_empty() {
            document.heading(format!("Why {name} moved"));
            document.paragraph(if parts.is_empty() {
                "No gap opened or closed.".into()
            } else {
                format!("Tests: {parts}.")
            });
            self.marks.iter().for_each(|mark| document.paragraph(mark));
        }
        for (heading, tests) in [("Regressed", &self.regressed), ("Fixed", &self.fixed)] {
            let rows = tests
                .items
                .iter()
                .map(|test| cells![shortened(&test.to_string(), 200)]);
            document.excerpt(
                format!("{heading} on {name}"),
                Table::new(["Test"], rows),
                tests.total,
            );
        }
        let row = |one: &OwnedGaps| {
            let by_age = one.by_age.map(|gaps| Cell::from(thousands(gaps)));
            [
                cells![
                    one.owner.as_deref().unwrap_or("(no owner)"),
                    thousands(one.gaps)
                ],
                by_age.into(),
            ]
            .concat()
        };
        let headings = ["Owner".into(), ">Gaps".into()]
            .into_iter()
            .chain(AGES.map(|(heading, _)| format!(">{heading}")));
        let owners = Table::new(headings, self.owners.iter().take(OWNERS_SHOWN).map(row));
        document.excerpt(
            format!("Gaps on {name}, by owner and age"),
            owners,
            self.owners.len(),
        );
    }
}

impl PeriodReport {
    /// The query of a link that keeps to the report's days. No platforms stands for all.
    pub fn pinned_query(&self, platforms: &[Platform]) -> String {
        let narrowed = platforms
            .iter()
            .map(|platform| format!("&platform={platform}").replace('+', "%2B"));
        format!(
            "from={}&to={}{}",
            self.from,
            self.to,
            narrowed.collect::<String>()
        )
    }

    pub fn document(&self, url: Option<String>) -> Document {
        let mut document = Document::new(format!(
            "Test parity of {}, {} to {}",
            self.project, self.from, self.to
        ));
        document.paragraph("Parity is the share of the tests passing on the baseline that also pass on the platform. The others are gaps.");
        let row = |one: &PlatformPeriod| {
            let moved = |tests: &Top<TestName>| {
                if one.changes.is_empty() {
                    String::new()
                } else {
                    thousands(tests.total)
                }
            };
            let change = one
                .change
                .map(|change| points(Some(change)))
                .unwrap_or_default();
            let Figures { parity, gaps, .. } = one.figures;
            let caveat = one.caveat(self.from).unwrap_or_default();
            cells![
                one.name(),
                percent(parity),
                change,
                thousands(gaps),
                moved(&one.fixed),
                moved(&one.regressed),
                caveat
            ]
        };
        let headings = [
            "Platform",
            ">Parity",
            ">Change",
            ">Gaps",
            ">Fixed",
            ">Regressed",
            "Note",
        ];
        match self.platforms.is_empty() {
            true => {
                document.paragraph("No platform has a complete run on the default branch by then.")
            }
            false => document.table(Table::new(headings, self.platforms.iter().map(row))),
        }
        document.alert("No complete run", &self.without_a_run);
        if !self.goals.is_empty() {
            document.heading("Goals");
            self.goals
                .iter()
                .for_each(|goal| document.paragraph(goal.to_string()));
        }
        let expiring = self.expiring.iter().filter_map(|it| {
            let [owner, ticket] =
                [&it.owner, &it.ticket].map(|text| text.as_deref().unwrap_or_default());
            Some(cells![it.expires?, excerpt(&it.reason, 160), owner, ticket])
        });
        document.section(
            "Reasons that expire soon",
            Table::new(["Last day", "Reason", "Owner", "Ticket"], expiring),
        );
        self.platforms
            .iter()
            .for_each(|one| one.add_to(&mut document));
        document.blocks.extend(url.map(|url| Block::Link {
            text: "This report".into(),
            url,
        }));
        document
    }
}
