//! The shape of a query: terms joined by "and", "or" and "not".

use std::convert::Infallible;

/// A boolean expression over terms of any type.
///
/// A query keeps its shape while its terms go from text, to their meaning, to compiled checks.
#[derive(Clone, Debug)]
pub enum Tree<T> {
    All(Vec<Self>),
    Any(Vec<Self>),
    Not(Box<Self>),
    Term(T),
}

impl<T> Tree<T> {
    /// Returns true if nothing was asked, so that it holds for every test.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(Self::is_empty),
            _ => false,
        }
    }

    /// Returns all the terms, from left to right.
    pub fn terms(&self) -> Vec<&T> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::terms).collect(),
            Self::Not(part) => part.terms(),
            Self::Term(term) => vec![term],
        }
    }

    /// Converts each term, from left to right. A list of one part is replaced by that part.
    pub(super) fn try_map<'a, U, E>(
        &'a self,
        convert: &mut impl FnMut(&'a T) -> Result<U, E>,
    ) -> Result<Tree<U>, E> {
        match self {
            Self::All(parts) | Self::Any(parts) if parts.len() == 1 => parts[0].try_map(convert),
            Self::All(parts) => Ok(Tree::All(Self::try_map_each(parts, convert)?)),
            Self::Any(parts) => Ok(Tree::Any(Self::try_map_each(parts, convert)?)),
            Self::Not(part) => Ok(Tree::Not(Box::new(part.try_map(convert)?))),
            Self::Term(term) => Ok(Tree::Term(convert(term)?)),
        }
    }

    fn try_map_each<'a, U, E>(
        parts: &'a [Self],
        convert: &mut impl FnMut(&'a T) -> Result<U, E>,
    ) -> Result<Vec<Tree<U>>, E> {
        parts.iter().map(|part| part.try_map(convert)).collect()
    }

    /// Like [`Self::try_map`], for a conversion that cannot fail.
    pub(super) fn map<'a, U>(&'a self, mut convert: impl FnMut(&'a T) -> U) -> Tree<U> {
        let Ok(converted) = self.try_map(&mut |term| Ok::<_, Infallible>(convert(term)));
        converted
    }

    /// Evaluates the expression, given a function that evaluates a term.
    pub(super) fn holds(&self, is_true: &impl Fn(&T) -> bool) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.holds(is_true)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(is_true)),
            Self::Not(part) => !part.holds(is_true),
            Self::Term(term) => is_true(term),
        }
    }
}
