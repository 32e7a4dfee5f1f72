//! What was sent in a form.
//!
//! A form that is refused comes back on its own page, with what was typed, and with the error
//! beside its field.

use std::borrow::Borrow;
use std::fmt::Display;

use crate::web::extract::Typed;
use crate::web::problem::{Code, Problem};
use crate::web::site::Link;

/// The hidden field that says which of a page's forms was sent.
const FORM_FIELD: &str = "_form";
/// The query parameter that holds a form's idempotency key.
pub const IDEMPOTENCY_KEY: &str = "_key";

/// The form that this request sent. It is empty for a page that is merely opened.
#[derive(Clone, Default)]
pub struct Submission {
    typed: Typed,
    error: Option<FieldError>,
}

/// Why a form was refused.
#[derive(Clone)]
struct FieldError {
    /// Empty if the error is about the form as a whole.
    field: String,
    message: String,
}

impl FieldError {
    /// Puts a problem beside the field that it names, if the form has that field.
    fn new(problem: Problem, typed: &Typed) -> Self {
        if let Some(field) = problem.field {
            let was_sent = typed.0.iter().any(|(name, _)| *name == field);
            if was_sent || problem.code == Code::InvalidQuery {
                let message = problem.beside_field.unwrap_or(problem.detail);
                return Self { field, message };
            }
        }
        Self {
            field: String::new(),
            message: problem.detail,
        }
    }
}

/// Returns whether the visitor can mend a problem by changing what they typed.
pub fn is_about_content(problem: &Problem) -> bool {
    matches!(
        problem.code,
        Code::Invalid | Code::InvalidQuery | Code::Conflict | Code::Unusable
    )
}

impl Submission {
    /// A form in which nothing was wrong.
    pub fn new(typed: Typed) -> Self {
        Self { typed, error: None }
    }

    /// A form that was refused because of `problem`.
    pub fn refused(typed: Typed, problem: Problem) -> Self {
        let error = Some(FieldError::new(problem, &typed));
        Self { typed, error }
    }

    /// Returns whether `form` is the one that was sent, since a page may have several.
    pub fn is_of(&self, form: impl Display) -> bool {
        self.values_of(FORM_FIELD)
            .any(|sent| sent == form.to_string())
    }

    /// Returns what was typed into a field, or `initial` if its form was not sent.
    pub fn value(&self, form: impl Display, field: &str, initial: impl Display) -> String {
        if !self.is_of(form) {
            return initial.to_string();
        }
        self.values_of(field).collect()
    }

    /// Returns whether a checkbox or an option was chosen, or `initial` if its form was not sent.
    pub fn is_selected(
        &self,
        form: impl Display,
        field: &str,
        value: impl Display,
        initial: impl Borrow<bool>,
    ) -> bool {
        if !self.is_of(form) {
            return *initial.borrow();
        }
        let value = value.to_string();
        self.values_of(field).any(|sent| sent == value)
    }

    /// Returns what was wrong with a field, or with the whole form if `field` is empty.
    pub fn error(&self, form: impl Display, field: &str) -> Option<&str> {
        let error = self.error.as_ref()?;
        if self.is_of(form) && error.field == field {
            Some(&error.message)
        } else {
            None
        }
    }

    fn values_of(&self, field: &str) -> impl Iterator<Item = &str> {
        self.typed
            .0
            .iter()
            .filter(move |(name, _)| name == field)
            .map(|(_, value)| value.as_str())
    }
}

impl Link {
    /// Adds a fresh idempotency key, so that a form which is sent twice takes effect once.
    pub(super) fn with_new_key(&self) -> Self {
        let key = hex::encode(rand::random::<[u8; 12]>());
        self.without(IDEMPOTENCY_KEY).and(IDEMPOTENCY_KEY, key)
    }
}
