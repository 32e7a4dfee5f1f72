//! What every list of tests has: a box for its query, and the text that reruns its tests.

use axum::Json;
use serde::Deserialize;

use super::frame::Frame;
use super::shell::Shell;
use crate::parity::query::{Facts, Language};
use crate::parity::rerun::RerunTests;
use crate::parity::support::patterns::Pattern;
use crate::report::rerun::Rerun;
use crate::service;
use crate::service::browse::suggest;
use crate::web::extract::Query;
use crate::web::problem::Result;

/// For more tests than this, the text that reruns them is offered only as a file.
const MAX_TESTS_SHOWN: usize = 5000;

/// The test runner for which the visitor asked for a rerun text, if any.
#[derive(Deserialize)]
pub struct RerunChoice {
    rerun: Option<Rerun>,
}

/// The text that makes a test runner run the listed tests.
pub struct RerunText {
    pub format: Rerun,
    /// None if it is too long for a page.
    pub text: Option<String>,
    pub warnings: Vec<String>,
}

impl RerunChoice {
    /// Returns the text for the chosen runner. `tests` is awaited only if one was chosen.
    pub async fn text(
        &self,
        tests: impl Future<Output = service::Result<RerunTests>>,
    ) -> Result<Option<RerunText>> {
        let Some(format) = self.rerun else {
            return Ok(None);
        };

        let tests = Box::pin(tests).await?;
        let list = format.list(&tests);
        let fits_on_a_page = tests.tests.len() <= MAX_TESTS_SHOWN;
        Ok(Some(RerunText {
            format,
            text: fits_on_a_page.then_some(list.text),
            warnings: list.warnings,
        }))
    }
}

impl Shell {
    /// Returns what the query box suggests before anything is typed, or without JavaScript.
    pub fn query_keys(&self) -> Vec<String> {
        let Some(project) = self.project_shown() else {
            return Vec::new();
        };

        let language = Language {
            rules: project.rules(),
            platforms: &[],
            facts: Facts::History,
        };
        let keys = language.keys();
        keys.iter().map(|key| format!("{key}:")).collect()
    }
}

/// What has been typed into the query box so far.
#[derive(Deserialize)]
pub struct PartialQuery {
    text: Option<String>,
}

/// Answers the query box's script with ways to complete the last term.
pub async fn suggest(
    frame: Frame,
    Query(partial): Query<PartialQuery>,
) -> Result<Json<Vec<String>>> {
    let text = partial.text.unwrap_or_default();
    let completions = suggest::completions(&frame.results(), &text).await?;
    Ok(Json(completions))
}

impl Pattern {
    /// Returns the field `where`, which a template cannot name because it is a keyword.
    pub(super) fn query(&self) -> &str {
        &self.r#where
    }
}
