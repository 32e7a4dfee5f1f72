//! A form that is refused comes back on its own page, with what was typed and the cause beside its field.

use std::borrow::Borrow;
use std::fmt::Display;

use axum::response::{IntoResponse, Response};

use super::frame::Frame;
use crate::web::extract::Typed;
use crate::web::problem::{Code, Problem, Result};
use crate::web::site::Link;

#[derive(Clone, Default)]
pub struct Sent {
    typed: Typed,
    /// The field, which is empty if the cause names none, and the cause.
    fault: Option<(String, String)>,
}

/// Whether the user can mend the problem by changing what they typed.
fn is_fault_of_content(problem: &Problem) -> bool {
    matches!(
        problem.code,
        Code::Invalid | Code::InvalidQuery | Code::Conflict | Code::Unusable
    )
}

/// Returns the field to show the problem beside, and the text to show there. The field is empty
/// if the problem names none of this form's.
fn place_fault(problem: Problem, typed: &Typed) -> (String, String) {
    let Some(field) = problem.field else {
        return (String::new(), problem.detail);
    };
    let was_sent = typed.0.iter().any(|(name, _)| *name == field);
    if was_sent || problem.code == Code::InvalidQuery {
        (field, problem.beside_field.unwrap_or(problem.detail))
    } else {
        (String::new(), problem.detail)
    }
}

impl Frame {
    /// Shows the page again with what was typed.
    pub fn keeping(self, typed: Typed) -> Self {
        Self {
            sent: Sent { typed, fault: None },
            ..self
        }
    }

    /// The outcome, unless the form's content was at fault. Then `page` is shown, with the fault.
    pub async fn or_again<F>(
        self,
        outcome: Result<Response>,
        typed: Typed,
        page: impl FnOnce(Self) -> F,
    ) -> Result<Response>
    where
        F: Future<Output = Result<Response>>,
    {
        let problem = match outcome {
            Err(problem) if is_fault_of_content(&problem) => problem,
            outcome => return outcome,
        };
        let status = problem.status_code();
        let fault = Some(place_fault(problem, &typed));
        let frame = Self {
            sent: Sent { typed, fault },
            ..self
        };
        let page = Box::pin(page(frame)).await?;
        Ok((status, page).into_response())
    }

    pub fn once(&self, link: impl Borrow<Link>) -> Link {
        link.borrow()
            .without("_key")
            .and("_key", hex::encode(rand::random::<[u8; 12]>()))
    }

    /// A page may have several forms.
    pub fn was_sent(&self, form: impl Display) -> bool {
        self.sent
            .typed
            .0
            .iter()
            .any(|(key, value)| key == "_form" && *value == form.to_string())
    }

    fn sent_values(&self, form: impl Display, name: &str) -> Option<Vec<&str>> {
        let values = self
            .sent
            .typed
            .0
            .iter()
            .filter(|(key, _)| key == name)
            .map(|(_, value)| value.as_str());
        self.was_sent(form).then(|| values.collect())
    }

    pub fn typed(&self, form: impl Display, name: &str, usual: impl Display) -> String {
        self.sent_values(form, name)
            .map_or_else(|| usual.to_string(), |values| values.concat())
    }

    pub fn is_ticked(
        &self,
        form: impl Display,
        name: &str,
        value: impl Display,
        usual: impl Borrow<bool>,
    ) -> bool {
        self.sent_values(form, name)
            .map_or(*usual.borrow(), |values| {
                values.contains(&value.to_string().as_str())
            })
    }

    pub fn fault(&self, form: impl Display, name: &str) -> Option<&str> {
        let (field, cause) = self.sent.fault.as_ref().filter(|_| self.was_sent(form))?;
        (field == name).then_some(cause)
    }
}
