//! The pages about what has happened: the list of events, and the report on a period.

use askama::Template;
use axum::response::Response;
use clap::ValueEnum;

use super::frame::{Frame, render};
use super::show::{ShowCount, ShowTime};
use crate::report::document::{Block, Document};
use crate::report::events::{Event, EventType};
use crate::report::period::PeriodReport;
use crate::service::events::list::{self, EventFilter};
use crate::service::period::{self, PeriodQuery};
use crate::service::{Page, Paging};
use crate::web::extract::Query;
use crate::web::problem::Result;
use crate::web::site::Link;

impl EventType {
    /// Returns the CSS class of its tag.
    fn tone(self) -> &'static str {
        match self {
            Self::Regression => "bad",
            Self::Recovery => "good",
            Self::HeldBack | Self::Silent | Self::Expiring => "warn",
            Self::Release | Self::Report | Self::Test | Self::Withdrawal => "",
        }
    }

    /// Returns its name as words.
    pub(super) fn label(self) -> String {
        self.to_string().replace('_', " ")
    }
}

#[derive(Template)]
#[template(path = "activity.html")]
struct ActivityPage {
    frame: Frame,
    /// Each event with its id.
    events: Page<(i64, Event)>,
}

/// Lists the project's events.
pub async fn events(
    frame: Frame,
    Query(filter): Query<EventFilter>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    let events = list::events(&frame.access, &filter, paging).await?;
    render(&ActivityPage { frame, events })
}

#[derive(Template)]
#[template(path = "report.html")]
struct ReportPage {
    frame: Frame,
    report: PeriodReport,
    document: Document,
    /// Links to the report on these same days.
    pinned: Link,
}

impl ReportPage {
    /// Returns the report as Markdown, with a link back to this page.
    fn markdown(&self) -> String {
        let url = self.frame.site.absolute(&self.pinned);
        self.report.document(Some(url)).markdown()
    }
}

/// Shows the report on a period.
pub async fn report(frame: Frame, Query(query): Query<PeriodQuery>) -> Result<Response> {
    let report = period::report(&frame.gaps(), &query).await?;
    let document = report.document(None);
    let pinned = frame.site.report(&report, &query.platform);

    render(&ReportPage {
        frame,
        report,
        document,
        pinned,
    })
}
