//! The ledger's pages: its gaps, what needs attention, and where its reasons come from.

use askama::Template;
use axum::response::Response;

use super::charts;
use super::frame::{Frame, render};
use super::query::{RerunChoice, RerunText};
use super::show::{
    ShowCount, ShowList, ShowNumber, ShowOptionalText, ShowText, ShowTime, query_value,
};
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

/// The skip lists are shown without a pager, up to this many.
const MAX_SKIP_LISTS: u32 = 1000;

#[derive(Template)]
#[template(path = "ledger.html")]
struct LedgerPage {
    frame: Frame,
    ledger: Ledger,
    /// The burn-down.
    chart: Chart,
    concerns: Option<usize>,
    rerun: Option<RerunText>,
}

/// A part of the ledger's gaps, which is shown as a bar.
struct Share {
    name: &'static str,
    gaps: usize,
    /// Lists these gaps.
    link: Link,
    /// The CSS class of its bar.
    tone: &'static str,
}

impl LedgerPage {
    /// Returns the number of gaps. The list has fewer rows if parameter sets are folded together.
    fn all_gaps(&self) -> usize {
        self.ledger.explained_gaps + self.ledger.unexplained_gaps
    }

    fn shares(&self) -> [Share; 3] {
        let here = &self.frame.here;
        [
            Share {
                name: "Explained",
                gaps: self.ledger.explained_gaps,
                link: here.with("explained", true),
                tone: "",
            },
            Share {
                name: "Unexplained",
                gaps: self.ledger.unexplained_gaps,
                link: here.with("explained", false),
                tone: "bad",
            },
            Share {
                name: "Without a ticket",
                gaps: self.all_gaps() - self.ledger.gaps_with_ticket,
                link: here.with("ticket", "none"),
                tone: "bad",
            },
        ]
    }

    /// Returns whether so many platforms are all of the project's targets, and more than one.
    fn is_every_platform(&self, platforms: usize) -> bool {
        platforms > 1 && platforms == self.frame.project.targets().len()
    }

    /// Links to the triage of those gaps that pass the filter and have this reason.
    fn triage_of_group(&self, group: &str) -> Link {
        self.frame
            .here
            .without("fold page per_page reasons sort")
            .with("group", group)
            .onto(self.frame.page("/triage"))
    }

    /// Links to the triage of all gaps that pass the filter.
    fn triage_of_all(&self) -> Link {
        self.frame
            .here
            .without("fold page per_page reasons rerun sort")
            .onto(self.frame.page("/triage"))
    }
}

/// Returns how many items need attention, for their tab. None if that is not known yet.
async fn count_concerns(frame: &Frame) -> Result<Option<usize>> {
    let items = attention::all(&frame.gaps()).await?;
    Ok(items.map(|items| items.len()))
}

/// Shows the open gaps.
pub async fn gaps(
    frame: Frame,
    Query(filter): Query<LedgerFilter>,
    Query(paging): Query<Paging>,
    Query(rerun): Query<RerunChoice>,
) -> Result<Response> {
    let gaps = frame.gaps();
    let rerun = rerun.text(list::tests(&gaps, filter.clone())).await?;
    let points =
        burn_down::points(&gaps, filter.platform.as_ref(), filter.series.as_deref()).await?;
    let concerns = count_concerns(&frame).await?;
    let ledger = list::page(&gaps, filter, paging).await?;

    render(&LedgerPage {
        frame,
        ledger,
        chart: charts::burn_down(&points),
        concerns,
        rerun,
    })
}

#[derive(Template)]
#[template(path = "attention.html")]
struct AttentionPage {
    frame: Frame,
    items: Page<Attention>,
    /// Each kind of concern that occurs, with its number of items.
    kinds: Vec<(Concern, usize)>,
    concerns: Option<usize>,
}

/// Shows the explanations that need attention.
pub async fn attention(
    frame: Frame,
    Query(chosen): Query<OfConcern>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    let all_items = attention::all(&frame.gaps().waiting(Wait::Forever))
        .await?
        .unwrap_or_default();
    // The items are sorted by their concern.
    let kinds = all_items
        .chunk_by(|a, b| a.concern == b.concern)
        .map(|items| (items[0].concern, items.len()))
        .collect();
    let items = attention::page(&frame.gaps(), chosen.concern, paging).await?;

    render(&AttentionPage {
        frame,
        items,
        kinds,
        concerns: Some(all_items.len()),
    })
}

#[derive(Template)]
#[template(path = "sources.html")]
struct SourcesPage {
    frame: Frame,
    notes: Page<NoteEntry>,
    lists: Page<ListInfo>,
    concerns: Option<usize>,
}

/// Shows the triage notes and the skip lists.
pub async fn sources(frame: Frame, Query(paging): Query<Paging>) -> Result<Response> {
    let notes = notes::list(&frame.results(), paging).await?;
    let lists = skip_lists::list(&frame.project, Paging::first(MAX_SKIP_LISTS));
    let concerns = count_concerns(&frame).await?;

    render(&SourcesPage {
        frame,
        notes,
        lists,
        concerns,
    })
}

#[derive(Template)]
#[template(path = "skip_list.html")]
struct SkipListPage {
    frame: Frame,
    name: String,
    entries: Page<ListEntry>,
}

impl SkipListPage {
    /// Links to this view in the API.
    fn as_json(&self) -> Link {
        let route = self.frame.api_route("/skip-lists").below(&self.name);
        self.frame.view_in_api("/skip-lists/{name}").onto(route)
    }
}

impl ListEntry {
    /// Returns the words to search for, to find the tests that the entry names.
    fn search_words(&self) -> String {
        self.entry
            .test
            .replace(['*', '?', '(', ')', '.'], " ")
            .replace("__main__", "")
    }

    /// Returns the entry's tickets, with the addresses that the rules give them.
    fn linked_tickets(&self, rules: &Rules) -> Vec<Ticket> {
        tickets_of(self.entry.tickets.clone(), "", rules)
    }
}

/// Shows the entries of one skip list.
pub async fn skip_list(
    frame: Frame,
    Item(name): Item<String>,
    Query(filter): Query<EntryFilter>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    let entries = skip_lists::entries(&frame.project, &name, filter, paging)?;
    render(&SkipListPage {
        frame,
        name,
        entries,
    })
}
