//! The rules: what each matches, an editor with a preview, and the versions.

use askama::Template;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;

use super::frame::{Frame, redirect, render};
use super::show::{ShowCount, ShowText, ShowTime};
use crate::parity::ledger::rule_effects::RuleUse;
use crate::parity::support::tag_use::TagUse;
use crate::report::rules::{Preview, RulesVersion};
use crate::service::ledger::rules::{self, RulesPush};
use crate::service::{Error, Page, Paging};
use crate::web::extract::{Form, Query};
use crate::web::problem::{Code, Result};

const VERSIONS: u32 = 10;

#[derive(Template)]
#[template(path = "rules.html")]
struct RulesPage {
    f: Frame,
    /// The text in the editor, and the version that it began from.
    text: String,
    based_on: i32,
    uses: Vec<RuleUse>,
    tags: Vec<TagUse>,
    warnings: Vec<String>,
    preview: Option<Preview>,
    mistake: Option<String>,
    versions: Page<RulesVersion>,
}

#[derive(Deserialize)]
pub struct Offer {
    /// Text to try out below today's rules.
    add: Option<String>,
}

#[derive(Deserialize)]
pub struct Edit {
    text: Option<String>,
    based_on: Option<i32>,
    reason: Option<String>,
    save: Option<bool>,
    restore: Option<i32>,
}

impl RulesPage {
    async fn new(f: Frame, paging: Paging) -> Result<Self> {
        let project = &f.project;
        let paging = Paging {
            per_page: Some(VERSIONS),
            ..paging
        };
        Ok(Self {
            text: project.rules_text().into(),
            based_on: project.rules_version(),
            uses: rules::uses(&f.gaps()).await?.to_vec(),
            tags: rules::tags(&f.gaps()).await?.to_vec(),
            warnings: rules::left_behind(project, project.rules()),
            preview: None,
            mistake: None,
            versions: rules::versions(&f.access, paging).await?,
            f,
        })
    }

    /// A mistake is shown beside the text, which is kept.
    fn answer(mut self, tried: crate::service::Result<Preview>) -> Result<Response> {
        match tried {
            Ok(preview) => {
                (self.uses, self.tags, self.preview) =
                    (preview.rules.clone(), preview.tags.clone(), Some(preview))
            }
            Err(error)
                if matches!(
                    error.code(),
                    Code::Unusable | Code::Invalid | Code::Conflict
                ) =>
            {
                self.mistake = Some(error.to_string())
            }
            Err(other) => return Err(other.into()),
        }
        let status = if self.mistake.is_some() {
            StatusCode::UNPROCESSABLE_ENTITY
        } else {
            StatusCode::OK
        };
        Ok((status, render(&self)?).into_response())
    }
}

pub async fn show(
    f: Frame,
    Query(offer): Query<Offer>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    let mut page = RulesPage::new(f, paging).await?;
    let Some(more) = offer.add else {
        return render(&page);
    };
    page.text = format!("{}\n\n{more}", page.text.trim_end())
        .trim_start()
        .to_owned();
    if !page.f.access.may_preview() {
        return render(&page);
    }
    let tried = rules::preview(&page.f.access, &page.text).await;
    page.answer(tried)
}

pub async fn edit(f: Frame, Form(edit, typed): Form<Edit>) -> Result<Response> {
    let (f, edit) = (f.keeping(typed), edit?);
    let rules = f.to("/rules");
    if let Some(version) = edit.restore {
        return rules::restore(&f.access, version)
            .await
            .map_err(Into::into)
            .and_then(|_| redirect(&rules));
    }
    let text = edit.text.unwrap_or_default();
    let push = RulesPush {
        based_on: edit.based_on,
        reason: edit.reason,
    };
    let tried = match edit.save {
        Some(true) => match rules::push(&f.access, &text, push).await {
            Ok(_) => return redirect(&rules),
            Err(why) => Err(why),
        },
        _ => rules::preview(&f.access, &text).await,
    };
    let page = RulesPage::new(f, Paging::default()).await?;
    // Once a conflict has been shown, saving again overwrites the newer version.
    let based_on = if matches!(tried, Err(Error::Conflict(_))) {
        page.based_on
    } else {
        edit.based_on.unwrap_or(page.based_on)
    };
    RulesPage {
        text,
        based_on,
        ..page
    }
    .answer(tried)
}
