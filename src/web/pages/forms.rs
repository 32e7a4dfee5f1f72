//! A form that is refused comes back on its own page, with what was typed and the cause beside its field.

use std::borrow::Borrow;
use std::fmt::Display;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use super::frame::Frame;
use crate::web::extract::Typed;
use crate::web::problem::{Problem, Result};
use crate::web::site::Link;

#[derive(Clone, Default)]
pub struct Sent {
    typed: Typed,
    /// The field, which is empty if the cause names none, and the cause.
    fault: Option<(String, String)>,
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
        let Err(Problem {
            status: status @ (400 | 409 | 422),
            detail,
            mistake,
            ..
        }) = outcome
        else {
            return outcome;
        };
        let named = detail
            .split('`')
            .skip(1)
            .step_by(2)
            .find(|name| typed.0.iter().any(|(key, _)| key == name));
        let field = if mistake.is_some() {
            "where"
        } else {
            named.unwrap_or_default()
        }
        .to_owned();
        // Beside its field, a cause need not name it.
        let cause = detail
            .strip_prefix(&format!("`{field}`"))
            .map_or(detail.clone(), |rest| match rest.strip_prefix(": ") {
                Some(rest) => rest.into(),
                None => format!("this{rest}"),
            });
        let page = Box::pin(page(Self {
            sent: Sent {
                typed,
                fault: Some((field, cause)),
            },
            ..self
        }))
        .await?;
        Ok((StatusCode::from_u16(status).unwrap_or_default(), page).into_response())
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
