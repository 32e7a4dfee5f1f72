//! Giving a group of gaps, or some gaps or tests, a reason.

use askama::Template;
use axum::response::Response;
use itertools::Itertools;
use serde::Deserialize;
use time::Date;

use super::frame::{Frame, redirect, render};
use super::show::ShowCount;
use crate::parity::ledger::reasons::{UNCATEGORISED, UNEXPLAINED};
use crate::parity::{Reason, RunId, TestName};
use crate::report::ledger::Ledger;
use crate::service::ledger::draft::{self, Choice, Draft, NoteGap};
use crate::service::ledger::list::{self, LedgerFilter};
use crate::service::ledger::notes::{self, CoverEntry};
use crate::service::{Error, Paging};
use crate::web::extract::{Form, Item, Query};
use crate::web::problem::{Code, Problem, Result};

/// The query that opens the form, and the form itself. The ledger's filter stays in the address throughout.
#[derive(Deserialize)]
pub struct Triage {
    group: Option<String>,
    #[serde(default)]
    test: Vec<String>,
    /// A platform, a status if it is known, and a test, with spaces between.
    #[serde(default)]
    gap: Vec<String>,
    run: Option<RunId>,
    /// Globs, with commas or spaces between.
    platform: Option<String>,
    /// Shows the form again instead of saving it.
    count: Option<bool>,
    /// Saves a note that explains no gap today.
    anyway: Option<bool>,
    reason: Option<String>,
    category: Option<String>,
    ticket: Option<String>,
    owner: Option<String>,
    expires: Option<Date>,
}

impl NoteGap {
    /// As one value of a form.
    fn token(&self) -> String {
        let status = self
            .status
            .map(|status| format!("{status} "))
            .unwrap_or_default();
        format!("{} {status}{}", self.platform, self.test.token())
    }

    fn from_token(token: &str) -> Option<Self> {
        let (place, test) = token.split_at(token.find('[')?);
        let mut words = place.split_whitespace();
        let platform = words.next()?.parse().ok()?;
        Some(Self {
            platform,
            status: words.next().map(str::parse).transpose().ok()?,
            test: TestName::from_token(test)?,
        })
    }
}

impl Triage {
    async fn choice(&self, f: &Frame, filter: LedgerFilter) -> Result<Choice> {
        let garbled = || Problem::invalid("a chosen test is garbled; choose it again");
        let tests: Option<Vec<_>> = self
            .test
            .iter()
            .map(|token| TestName::from_token(token))
            .collect();
        let gaps: Option<Vec<_>> = self
            .gap
            .iter()
            .map(|token| NoteGap::from_token(token))
            .collect();
        let mut gaps = gaps.ok_or_else(garbled)?;
        if filter.fold == Some(true) {
            gaps = draft::unfolded(&f.gaps(), &gaps, filter).await?;
            return Ok(Choice {
                gaps,
                ..Choice::default()
            });
        }
        if !gaps.is_empty() {
            return Ok(Choice {
                gaps,
                ..Choice::default()
            });
        }
        // A test's page may be showing the baseline's run, which has no gaps.
        let has_gaps = |run: &RunId| {
            f.project
                .run(*run)
                .is_ok_and(|run| f.project.timeline.pair(run).is_some())
        };
        Ok(Choice {
            group: self.group.clone(),
            tests: tests.ok_or_else(garbled)?,
            gaps,
            platforms: self
                .platform
                .iter()
                .flat_map(|globs| globs.split([',', ' ']))
                .map(str::to_owned)
                .collect(),
            filter,
            run: self.run.filter(has_gaps),
        })
    }

    fn reason(self) -> Reason {
        let Self {
            reason,
            category,
            ticket,
            owner,
            expires,
            ..
        } = self;
        Reason {
            reason: reason.unwrap_or_default(),
            category,
            ticket,
            owner,
            expires,
        }
    }
}

#[derive(Template)]
#[template(path = "triage.html")]
struct TriagePage {
    f: Frame,
    choice: Choice,
    /// None if nothing is chosen.
    draft: Option<Draft>,
    covers: Vec<CoverEntry>,
    /// What the fields hold.
    given: Reason,
    /// For the categories and owners that are in use.
    ledger: Ledger,
}

impl TriagePage {
    const LISTED: usize = 50;

    fn last_day(&self) -> String {
        self.given
            .expires
            .map(|day| day.to_string())
            .unwrap_or_default()
    }

    async fn show(
        f: Frame,
        choice: Choice,
        draft: Option<Draft>,
        given: Reason,
    ) -> Result<Response> {
        let covers = draft
            .iter()
            .flat_map(|draft| &draft.body.covers)
            .map(CoverEntry::new)
            .collect();
        let mut ledger = list::page(&f.gaps(), LedgerFilter::default(), Paging::first(1)).await?;
        ledger
            .categories
            .retain(|facet| ![UNCATEGORISED, UNEXPLAINED].contains(&facet.value.as_str()));
        render(&Self {
            f,
            choice,
            draft,
            covers,
            given,
            ledger,
        })
    }
}

pub async fn form(
    f: Frame,
    Query(triage): Query<Triage>,
    Query(filter): Query<LedgerFilter>,
) -> Result<Response> {
    let choice = triage.choice(&f, filter).await?;
    let is_empty = choice.group.is_none() && choice.tests.is_empty() && choice.gaps.is_empty();
    let draft = match draft::draft(&f.gaps(), &choice).await {
        Ok(draft) => Some(draft),
        Err(Error::Invalid(_)) if is_empty => None,
        // The link may be older than the fix of its gaps.
        Err(Error::Unusable(_)) if choice.group.is_some() || choice.filter.r#where.is_some() => {
            None
        }
        Err(error) => return Err(error.into()),
    };
    let given = draft
        .as_ref()
        .and_then(|draft| draft.edited.clone().or_else(|| draft.current.clone()));
    TriagePage::show(f, choice, draft, given.unwrap_or_default()).await
}

pub async fn save(
    f: Frame,
    Query(filter): Query<LedgerFilter>,
    Form(triage, typed): Form<Triage>,
) -> Result<Response> {
    let triage = triage?;
    let choice = triage.choice(&f, filter).await?;
    let again = |f: Frame| async {
        // If the platforms are at fault, the form must still say what it is about.
        let draft = match draft::draft(&f.gaps(), &choice).await {
            Err(error) if matches!(error.code(), Code::Invalid | Code::Unusable) => {
                draft::draft(
                    &f.gaps(),
                    &Choice {
                        platforms: Vec::new(),
                        ..choice.clone()
                    },
                )
                .await?
            }
            draft => draft?,
        };
        TriagePage::show(f, choice.clone(), Some(draft), Reason::default()).await
    };
    let outcome = match triage.count {
        Some(true) => match draft::draft(&f.gaps(), &choice).await {
            Ok(_) => again(f.clone().keeping(typed.clone())).await,
            Err(error) => Err(error.into()),
        },
        _ => write(&f, triage, &choice).await,
    };
    f.or_again(outcome, typed, again).await
}

async fn write(f: &Frame, triage: Triage, choice: &Choice) -> Result<Response> {
    if triage.expires.is_some_and(|day| day < f.project.today) {
        return Err(Error::invalid_field(
            "expires",
            "is in the past, so the note would explain nothing",
        )
        .into());
    }
    let tests = choice
        .tests
        .iter()
        .chain(choice.gaps.iter().map(|gap| &gap.test));
    let next = match tests.dedup().exactly_one().ok() {
        Some(test) => f.test(test).and(
            "run",
            choice.run.map(|run| run.to_string()).unwrap_or_default(),
        ),
        None => f.to("/ledger/sources"),
    };
    let needs_gaps = triage.anyway != Some(true);
    let reason = triage.reason();
    let with_reason = |draft: &Draft| match needs_gaps && draft.gaps.is_empty() {
        true => Err(Error::Unusable(
            "the note would explain no open gap; change it, or tick the box to save it for later"
                .into(),
        )),
        false => Ok(reason),
    };
    notes::write(&f.access, choice, with_reason).await?;
    redirect(&next)
}

pub async fn withdraw(f: Frame, Item(note): Item<i64>) -> Result<Response> {
    notes::withdraw(&f.access, note).await?;
    redirect(&f.to("/ledger/sources"))
}
