//! What every list of tests has: a box for its query, and the text that reruns it.

use axum::Json;
use serde::Deserialize;

use super::frame::{Frame, Shell};
use crate::parity::TestName;
use crate::parity::query::{Facts, Language};
use crate::parity::support::patterns::Pattern;
use crate::report::rerun::Rerun;
use crate::service::browse::suggest;
use crate::web::extract::Query;
use crate::web::problem::Result;

/// The text for more tests than this is only offered as a file.
const MOST_SHOWN: usize = 5000;

#[derive(Deserialize)]
pub struct RerunChoice {
    rerun: Option<Rerun>,
}

pub struct RerunText {
    pub format: Rerun,
    /// None if it is too long for a page.
    pub text: Option<String>,
}

impl RerunChoice {
    /// Lists the tests only if a form was chosen.
    pub async fn text(
        &self,
        tests: impl Future<Output = crate::service::Result<Vec<TestName>>>,
    ) -> Result<Option<RerunText>> {
        let Some(format) = self.rerun else {
            return Ok(None);
        };
        let tests = Box::pin(tests).await?;
        Ok(Some(RerunText {
            format,
            text: (tests.len() <= MOST_SHOWN).then(|| format.text(&tests)),
        }))
    }
}

impl Shell {
    /// What the box offers before anything is typed, and without script.
    pub fn query_keys(&self) -> Vec<String> {
        let Some(project) = self.project_shown() else {
            return Vec::new();
        };
        let language = Language {
            rules: project.rules(),
            platforms: &[],
            facts: Facts::History,
        };
        language
            .keys()
            .iter()
            .map(|key| format!("{key}:"))
            .collect()
    }
}

#[derive(Deserialize)]
pub struct Typed {
    text: Option<String>,
}

pub async fn suggest(f: Frame, Query(typed): Query<Typed>) -> Result<Json<Vec<String>>> {
    Ok(Json(
        suggest::completions(&f.results(), &typed.text.unwrap_or_default()).await?,
    ))
}

impl Pattern {
    /// Templates cannot name a field that is a keyword.
    pub(super) fn query(&self) -> &str {
        &self.r#where
    }
}
