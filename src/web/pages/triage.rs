//! The form that gives some gaps, or some tests, a reason by writing a note.

use askama::Template;
use axum::response::Response;
use itertools::Itertools;
use serde::Deserialize;
use time::Date;

use super::frame::{Frame, redirect, render};
use super::show::{ShowCount, ShowList, ShowOptionalText};
use crate::parity::ledger::reasons::{UNCATEGORISED, UNEXPLAINED};
use crate::parity::{Reason, RunId, Status, TestName};
use crate::report::ledger::Ledger;
use crate::service::ledger::draft::{self, Choice, Draft, NoteGap, Reach};
use crate::service::ledger::list::{self, LedgerFilter};
use crate::service::ledger::notes::{self, CoverEntry};
use crate::service::ledger::shown::ShownTests;
use crate::service::{Error, Paging};
use crate::web::extract::{Form, Item, Query};
use crate::web::problem::{Code, Problem, Result};
use crate::web::site::Link;

/// The fields of the form. The query that opens the form has the same ones.
///
/// The ledger's filter is not among them, since it stays in the address throughout.
#[derive(Deserialize)]
pub struct TriageForm {
    /// A group of gaps that share a reason.
    group: Option<String>,
    /// Each as [`TestName::as_form_value`] writes it.
    #[serde(default)]
    test: Vec<String>,
    /// Each as [`NoteGap::as_form_value`] writes it.
    #[serde(default)]
    gap: Vec<String>,
    /// The run whose gaps are meant.
    run: Option<RunId>,
    /// Globs, with commas or spaces between.
    platform: Option<String>,
    /// What a note on a message's group covers.
    reach: Option<Reach>,
    /// Each as [`ShownTests`] writes it.
    #[serde(default)]
    shown: Vec<String>,
    /// Counts the gaps again instead of saving the note.
    count: Option<bool>,
    /// Saves the note even if it explains no open gap.
    anyway: Option<bool>,
    reason: Option<String>,
    category: Option<String>,
    ticket: Option<String>,
    owner: Option<String>,
    expires: Option<Date>,
}

impl NoteGap {
    /// Writes the platform, the status if it is known, and the test, with spaces between.
    fn as_form_value(&self) -> String {
        let platform = &self.platform;
        let test = self.test.as_form_value();
        match self.status {
            Some(status) => format!("{platform} {status} {test}"),
            None => format!("{platform} {test}"),
        }
    }

    /// Reads what [`Self::as_form_value`] wrote.
    fn from_form_value(value: &str) -> Option<Self> {
        // The test is a JSON array, and nothing before it holds a bracket.
        let (before_test, test) = value.split_at(value.find('[')?);
        let mut words = before_test.split_whitespace();
        let platform = words.next()?.parse().ok()?;
        let status = match words.next() {
            Some(word) => Some(word.parse().ok()?),
            None => None,
        };

        Some(Self {
            platform,
            status,
            test: TestName::from_form_value(test)?,
        })
    }
}

/// Reads each of a field's values, and fails if any cannot be read.
fn parse_all<T>(values: &[String], parse: fn(&str) -> Option<T>) -> Result<Vec<T>> {
    let parsed: Option<Vec<T>> = values.iter().map(|value| parse(value)).collect();
    parsed.ok_or_else(|| Problem::invalid("a chosen test is garbled; choose it again"))
}

impl TriageForm {
    /// Returns what the note is to be about.
    async fn choice(&self, frame: &Frame, filter: LedgerFilter) -> Result<Choice> {
        let ticked_gaps = parse_all(&self.gap, NoteGap::from_form_value)?;

        // In a folded ledger, each ticked row stands for all parameter sets of its test.
        if filter.fold == Some(true) {
            return Ok(Choice {
                gaps: draft::unfolded(&frame.gaps(), &ticked_gaps, filter).await?,
                ..Choice::default()
            });
        }
        if !ticked_gaps.is_empty() {
            return Ok(Choice {
                gaps: ticked_gaps,
                ..Choice::default()
            });
        }

        let platforms = match &self.platform {
            Some(globs) => globs.split([',', ' ']).map(str::to_owned).collect(),
            None => Vec::new(),
        };
        // Counting again shows the gaps as they are now.
        let shown = match self.count {
            Some(true) => Vec::new(),
            _ => parse_all(&self.shown, |text| text.parse().ok())?,
        };
        let mut choice = Choice {
            group: self.group.clone(),
            tests: parse_all(&self.test, TestName::from_form_value)?,
            gaps: Vec::new(),
            platforms,
            filter,
            run: self.compared_run(frame),
            reach: self.reach.unwrap_or_default(),
            shown,
        };
        // One message may stand for unrelated failures, so by default a note names their tests.
        if self.reach.is_none()
            && message_status(frame, &choice)
                .await
                .is_some_and(Status::is_failure)
        {
            choice.reach = Reach::Tests;
        }
        Ok(choice)
    }

    /// Returns the chosen run if it is compared with a baseline. A test's page may have been
    /// showing the baseline's own run, which has no gaps.
    fn compared_run(&self, frame: &Frame) -> Option<RunId> {
        let run = frame.project.run(self.run?).ok()?;
        let pairing = frame.project.timeline.pair(run)?;
        Some(pairing.target.id)
    }

    fn into_reason(self) -> Reason {
        Reason {
            reason: self.reason.unwrap_or_default(),
            category: self.category,
            ticket: self.ticket,
            owner: self.owner,
            expires: self.expires,
        }
    }
}

/// If a note on the choice could cover a message, returns the status of that message's gaps.
///
/// A choice that is refused has none. The caller's own draft reports why.
async fn message_status(frame: &Frame, choice: &Choice) -> Option<Status> {
    choice.group.as_ref()?;
    let on_message = Choice {
        reach: Reach::Message,
        ..choice.clone()
    };
    let draft = draft::draft(&frame.gaps(), &on_message).await.ok()?;
    if draft.edited.is_some() {
        return None;
    }
    let pattern = draft.body.covers.first()?.pattern.as_ref()?;
    Some(pattern.status)
}

#[derive(Template)]
#[template(path = "triage.html")]
struct TriagePage {
    frame: Frame,
    choice: Choice,
    /// None if no open gap is chosen.
    draft: Option<Draft>,
    covers: Vec<CoverEntry>,
    /// Whether the author can choose between covering a message and covering its tests.
    has_choice_of_reach: bool,
    /// What the fields hold at first.
    reason: Reason,
    /// The source of the categories and owners that the fields suggest.
    ledger: Ledger,
}

impl TriagePage {
    /// How many of the chosen gaps are named.
    const MAX_LISTED: usize = 50;

    async fn new(
        frame: Frame,
        choice: Choice,
        draft: Option<Draft>,
        reason: Reason,
    ) -> Result<Self> {
        let covers = match &draft {
            Some(draft) => draft.body.covers.iter().map(CoverEntry::new).collect(),
            None => Vec::new(),
        };

        let filter = LedgerFilter::default();
        let mut ledger = list::page(&frame.gaps(), filter, Paging::first(1)).await?;
        // These two stand for the lack of a category, so they are not suggested.
        ledger
            .categories
            .retain(|facet| facet.value != UNCATEGORISED && facet.value != UNEXPLAINED);

        Ok(Self {
            has_choice_of_reach: message_status(&frame, &choice).await.is_some(),
            frame,
            choice,
            draft,
            covers,
            reason,
            ledger,
        })
    }

    /// Returns the tests that the note would cover, for the form to send back.
    fn shown_tests(&self) -> Vec<ShownTests> {
        let covers = self.draft.iter().flat_map(|draft| &draft.body.covers);
        covers.filter_map(ShownTests::of).collect()
    }

    fn expiry_day(&self) -> String {
        match self.reason.expires {
            Some(day) => day.to_string(),
            None => String::new(),
        }
    }
}

/// Shows the form, filled in with the reason that the chosen gaps already have.
pub async fn form(
    frame: Frame,
    Query(form): Query<TriageForm>,
    Query(filter): Query<LedgerFilter>,
) -> Result<Response> {
    let choice = form.choice(&frame, filter).await?;
    let names_nothing = choice.group.is_none() && choice.tests.is_empty() && choice.gaps.is_empty();
    // The gaps of a group or a query may have been fixed since the link was made.
    let may_be_outdated = choice.group.is_some() || choice.filter.r#where.is_some();

    let draft = match draft::draft(&frame.gaps(), &choice).await {
        Ok(draft) => Some(draft),
        Err(Error::Invalid(_)) if names_nothing => None,
        Err(Error::Unusable(_)) if may_be_outdated => None,
        Err(error) => return Err(error.into()),
    };
    let reason = draft
        .as_ref()
        .and_then(|draft| draft.edited.as_ref().or(draft.current.as_ref()))
        .cloned()
        .unwrap_or_default();

    render(&TriagePage::new(frame, choice, draft, reason).await?)
}

/// Saves the note, or only counts its gaps again if that button was pressed.
pub async fn save(
    frame: Frame,
    Query(filter): Query<LedgerFilter>,
    Form(form, typed): Form<TriageForm>,
) -> Result<Response> {
    let form = form?;
    let choice = form.choice(&frame, filter).await?;

    let outcome = if form.count == Some(true) {
        count_again(frame.clone().with_typed(typed.clone()), &choice).await
    } else {
        write_note(&frame, form, &choice).await
    };
    let show_form = |frame| show_refused(frame, &choice);
    frame.respond_to_form(outcome, typed, show_form).await
}

async fn count_again(frame: Frame, choice: &Choice) -> Result<Response> {
    let draft = draft::draft(&frame.gaps(), choice).await?;
    render(&TriagePage::new(frame, choice.clone(), Some(draft), Reason::default()).await?)
}

/// Shows a form that was refused.
async fn show_refused(frame: Frame, choice: &Choice) -> Result<Response> {
    let draft = match draft::draft(&frame.gaps(), choice).await {
        // Even if the platforms that were typed are wrong, the form must say what it is about.
        Err(error) if matches!(error.code(), Code::Invalid | Code::Unusable) => {
            let on_any_platform = Choice {
                platforms: Vec::new(),
                ..choice.clone()
            };
            draft::draft(&frame.gaps(), &on_any_platform).await?
        }
        draft => draft?,
    };
    render(&TriagePage::new(frame, choice.clone(), Some(draft), Reason::default()).await?)
}

async fn write_note(frame: &Frame, form: TriageForm, choice: &Choice) -> Result<Response> {
    if form.expires.is_some_and(|day| day < frame.project.today) {
        let message = "is in the past, so the note would explain nothing";
        return Err(Error::invalid_field("expires", message).into());
    }

    let needs_open_gaps = form.anyway != Some(true);
    notes::write(&frame.access, choice, |draft| {
        if needs_open_gaps && draft.gaps.is_empty() {
            let message = "the note would explain no open gap; \
                           change it, or tick the box to save it for later";
            return Err(Error::Unusable(message.into()));
        }
        Ok(form.into_reason())
    })
    .await?;
    redirect(&page_after_saving(frame, choice))
}

/// Links to the test's page if the note is about one test, and otherwise to the list of notes.
fn page_after_saving(frame: &Frame, choice: &Choice) -> Link {
    let tests_of_gaps = choice.gaps.iter().map(|gap| &gap.test);
    let mut tests = choice.tests.iter().chain(tests_of_gaps);
    let Ok(test) = tests.all_equal_value() else {
        return frame.page("/ledger/sources");
    };

    match choice.run {
        Some(run) => frame.test_page(test).and("run", run),
        None => frame.test_page(test),
    }
}

/// Withdraws a note.
pub async fn withdraw(frame: Frame, Item(note): Item<i64>) -> Result<Response> {
    notes::withdraw(&frame.access, note).await?;
    redirect(&frame.page("/ledger/sources"))
}
