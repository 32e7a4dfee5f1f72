//! The ledger: its gaps, what needs attention, and where its reasons come from.

use askama::Template;
use axum::response::Response;

use super::charts;
use super::frame::{Frame, render};
use super::query::{RerunChoice, RerunText};
use super::show::{ShowCount, ShowNumber, ShowText, ShowTime, key};
use crate::parity::ledger::attention::{Attention, Concern};
use crate::parity::ledger::skip_lists::EntryFilter;
use crate::parity::ledger::tickets::{Ticket, tickets_of};
use crate::parity::{Rules, Status};
use crate::report::chart::Chart;
use crate::report::ledger::{Ledger, ListInfo};
use crate::service::ledger::attention::{self, OfConcern};
use crate::service::ledger::burn_down;
use crate::service::ledger::list::{self, LedgerFilter};
use crate::service::ledger::notes::{self, NoteEntry};
use crate::service::ledger::skip_lists::{self, ListEntry};
use crate::service::{Page, Paging, Wait};
use crate::web::extract::{Item, Query};
use crate::web::problem::Result;
use crate::web::site::Link;

#[derive(Template)]
#[template(path = "ledger.html")]
struct LedgerPage {
    f: Frame,
    ledger: Ledger,
    chart: Chart,
    concerns: Option<usize>,
    rerun: Option<RerunText>,
}

impl Ledger {
    /// However they are folded.
    fn all_gaps(&self) -> usize {
        self.explained_gaps + self.unexplained_gaps
    }

    /// Each with its name, its gaps, the filter that lists them, and its bar's class.
    fn shares(
        &self,
    ) -> [(
        &'static str,
        usize,
        &'static str,
        &'static str,
        &'static str,
    ); 3] {
        [
            ("Explained", self.explained_gaps, "explained", "true", ""),
            (
                "Unexplained",
                self.unexplained_gaps,
                "explained",
                "false",
                "bad",
            ),
            (
                "Without a ticket",
                self.all_gaps() - self.gaps_with_ticket,
                "ticket",
                "none",
                "bad",
            ),
        ]
    }
}

impl ListEntry {
    /// The words of the entry that a test's name would hold.
    fn search_words(&self) -> String {
        self.entry
            .test
            .replace(['*', '?', '(', ')', '.'], " ")
            .replace("__main__", "")
    }

    fn linked_tickets(&self, rules: &Rules) -> Vec<Ticket> {
        tickets_of(self.entry.tickets.clone(), "", rules)
    }
}

pub async fn gaps(
    f: Frame,
    Query(filter): Query<LedgerFilter>,
    Query(paging): Query<Paging>,
    Query(rerun): Query<RerunChoice>,
) -> Result<Response> {
    let rerun = rerun.text(list::tests(&f.gaps(), filter.clone())).await?;
    let chart = charts::burn_down(
        &burn_down::points(
            &f.gaps(),
            filter.platform.as_ref(),
            filter.series.as_deref(),
        )
        .await?,
    );
    let concerns = attention::all(&f.gaps()).await?.map(|all| all.len());
    render(&LedgerPage {
        ledger: list::page(&f.gaps(), filter, paging).await?,
        chart,
        concerns,
        rerun,
        f,
    })
}

#[derive(Template)]
#[template(path = "attention.html")]
struct AttentionPage {
    f: Frame,
    items: Page<Attention>,
    /// Each kind that there is, with its number.
    kinds: Vec<(Concern, usize)>,
    concerns: Option<usize>,
}

pub async fn attention(
    f: Frame,
    Query(of): Query<OfConcern>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    let all = attention::all(&f.gaps().waiting(Wait::Forever))
        .await?
        .unwrap_or_default();
    let kinds = all
        .chunk_by(|a, b| a.concern == b.concern)
        .map(|alike| (alike[0].concern, alike.len()))
        .collect();
    render(&AttentionPage {
        items: attention::page(&f.gaps(), of.concern, paging).await?,
        kinds,
        concerns: Some(all.len()),
        f,
    })
}

#[derive(Template)]
#[template(path = "sources.html")]
struct SourcesPage {
    f: Frame,
    notes: Page<NoteEntry>,
    lists: Page<ListInfo>,
    concerns: Option<usize>,
}

pub async fn sources(f: Frame, Query(paging): Query<Paging>) -> Result<Response> {
    let notes = notes::list(&f.results(), paging).await?;
    let concerns = attention::all(&f.gaps()).await?.map(|all| all.len());
    render(&SourcesPage {
        notes,
        lists: skip_lists::list(&f.project, Paging::first(1000)),
        concerns,
        f,
    })
}

#[derive(Template)]
#[template(path = "skip_list.html")]
struct ListPage {
    f: Frame,
    name: String,
    entries: Page<ListEntry>,
}

impl ListPage {
    fn json(&self) -> Link {
        self.f
            .json("/skip-lists/{name}")
            .onto(self.f.api(&format!("/skip-lists/{}", self.name)))
    }
}

pub async fn list(
    f: Frame,
    Item(name): Item<String>,
    Query(filter): Query<EntryFilter>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    render(&ListPage {
        entries: skip_lists::entries(&f.project, &name, filter, paging)?,
        name,
        f,
    })
}
