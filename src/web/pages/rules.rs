//! The page of the rules: what each one matches, an editor with a preview, and the versions.

use askama::Template;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;

use super::frame::{Frame, redirect, render};
use super::show::{ShowCount, ShowText, ShowTime};
use crate::parity::ledger::rule_effects::RuleUse;
use crate::parity::support::tag_use::TagUse;
use crate::report::rules::{Preview, RulesVersion};
use crate::service::ledger::preview::preview;
use crate::service::ledger::rules::{self, RulesPush};
use crate::service::ledger::warnings;
use crate::service::{self, Error, Page, Paging};
use crate::web::extract::{Form, Query};
use crate::web::problem::{Code, Result};

const VERSIONS_PER_PAGE: u32 = 10;

#[derive(Template)]
#[template(path = "rules.html")]
struct RulesPage {
    frame: Frame,
    /// The text in the editor.
    text: String,
    /// The version that the edit began from.
    based_on: i32,
    uses: Vec<RuleUse>,
    tags: Vec<TagUse>,
    warnings: Vec<String>,
    preview: Option<Preview>,
    /// Why the text in the editor was refused.
    mistake: Option<String>,
    versions: Page<RulesVersion>,
}

impl RulesPage {
    /// What the editor shows while it is empty.
    const EXAMPLE: &str = "[[exclude]]\n\
                           suite = \"inductor.test_cpu_repro\"\n\
                           reason = \"Blocklisted upstream\"";

    /// Returns the page of the saved rules.
    async fn new(frame: Frame, mut paging: Paging) -> Result<Self> {
        paging.per_page = Some(VERSIONS_PER_PAGE);
        let project = &frame.project;

        Ok(Self {
            text: project.rules_text().into(),
            based_on: project.rules_version(),
            uses: rules::uses(&frame.gaps()).await?.to_vec(),
            tags: rules::tags(&frame.gaps()).await?.to_vec(),
            warnings: warnings::of_rules(&frame.gaps()).await?,
            preview: None,
            mistake: None,
            versions: rules::versions(&frame.access, paging).await?,
            frame,
        })
    }

    /// Shows what the text in the editor would do, or else why it was refused.
    fn render_with(mut self, outcome: service::Result<Preview>) -> Result<Response> {
        match outcome {
            Ok(preview) => {
                self.uses = preview.rules.clone();
                self.tags = preview.tags.clone();
                self.preview = Some(preview);
                render(&self)
            }
            Err(error) if is_mistake_in_text(&error) => {
                self.mistake = Some(error.to_string());
                Ok((StatusCode::UNPROCESSABLE_ENTITY, render(&self)?).into_response())
            }
            Err(error) => Err(error.into()),
        }
    }
}

fn is_mistake_in_text(error: &Error) -> bool {
    matches!(
        error.code(),
        Code::Unusable | Code::Invalid | Code::Conflict
    )
}

/// Returns the CSS class of a line of a unified diff.
fn diff_class(line: &str) -> &'static str {
    match line.chars().next() {
        Some('+') => "added",
        Some('-') => "removed",
        _ => "",
    }
}

#[derive(Deserialize)]
pub struct RulesQuery {
    /// A rule that another page suggests, to be tried out below the saved ones.
    add: Option<String>,
}

pub async fn show(
    frame: Frame,
    Query(query): Query<RulesQuery>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    let mut page = RulesPage::new(frame, paging).await?;
    let Some(suggestion) = query.add else {
        return render(&page);
    };

    let extended = format!("{}\n\n{suggestion}", page.text.trim_end());
    page.text = extended.trim_start().to_owned();
    if !page.frame.access.may_preview() {
        return render(&page);
    }

    let outcome = preview(&page.frame.access, &page.text).await;
    page.render_with(outcome)
}

/// The editor's form. It previews the text, unless `save` or `restore` is set.
#[derive(Deserialize)]
pub struct EditForm {
    text: Option<String>,
    based_on: Option<i32>,
    reason: Option<String>,
    save: Option<bool>,
    /// The version to go back to.
    restore: Option<i32>,
}

pub async fn edit(frame: Frame, Form(form, raw_fields): Form<EditForm>) -> Result<Response> {
    let form = form?;
    if let Some(version) = form.restore {
        rules::restore(&frame.access, version, form.based_on).await?;
        return redirect(&frame.page("/rules"));
    }

    let text = form.text.unwrap_or_default();
    let outcome = if form.save == Some(true) {
        let push = RulesPush {
            based_on: form.based_on,
            reason: form.reason,
        };
        match rules::push(&frame.access, &text, push).await {
            Ok(_) => return redirect(&frame.page("/rules")),
            Err(error) => Err(error),
        }
    } else {
        preview(&frame.access, &text).await
    };

    let mut page = RulesPage::new(frame.with_typed(raw_fields), Paging::default()).await?;
    page.text = text;
    // After a conflict the form names the newer version, so that saving again overwrites it.
    if !matches!(outcome, Err(Error::Conflict(_))) {
        page.based_on = form.based_on.unwrap_or(page.based_on);
    }
    page.render_with(outcome)
}
