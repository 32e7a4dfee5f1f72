//! A run's outcomes by test id. Only the stretches of ids that it uses take memory.

use std::sync::LazyLock;

use crate::parity::Outcome;

/// The number of test ids on a page.
pub const PAGE: usize = 512;

#[derive(Clone, Debug)]
struct Page {
    outcomes: [Outcome; PAGE],
    /// For each outcome, the index of the part that it came from.
    origins: [u32; PAGE],
}

impl Page {
    fn empty() -> Box<Self> {
        Box::new(Self {
            outcomes: [Outcome::default(); PAGE],
            origins: [0; PAGE],
        })
    }
}

/// A sparse array of outcomes, indexed by test id. A page is allocated when it is first written.
#[derive(Clone, Debug, Default)]
pub struct Pages(Vec<Option<Box<Page>>>);

impl Pages {
    /// Returns a test's outcome, which is "missed" if the test has none.
    #[inline]
    pub fn get(&self, index: usize) -> Outcome {
        match self.page(index / PAGE) {
            Some(page) => page.outcomes[index % PAGE],
            None => Outcome::default(),
        }
    }

    /// Returns the index of the part that a test's outcome came from, or 0 if it has none.
    pub fn origin(&self, index: usize) -> u32 {
        match self.page(index / PAGE) {
            Some(page) => page.origins[index % PAGE],
            None => 0,
        }
    }

    /// Returns a test's outcome and origin for writing.
    #[inline]
    pub fn get_mut(&mut self, index: usize) -> (&mut Outcome, &mut u32) {
        let number = index / PAGE;
        if self.0.len() <= number {
            self.0.resize_with(number + 1, || None);
        }
        let page = self.0[number].get_or_insert_with(Page::empty);
        let offset = index % PAGE;
        (&mut page.outcomes[offset], &mut page.origins[offset])
    }

    #[inline]
    fn page(&self, number: usize) -> Option<&Page> {
        self.0.get(number)?.as_deref()
    }

    /// Returns the numbers of the pages in use, in order.
    pub fn numbers(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len()).filter(|&number| self.0[number].is_some())
    }

    /// Returns the outcomes of the ids from `number * PAGE` on, including those of absent tests.
    pub fn outcomes(&self, number: usize) -> &[Outcome; PAGE] {
        static EMPTY: LazyLock<Box<Page>> = LazyLock::new(Page::empty);
        match self.page(number) {
            Some(page) => &page.outcomes,
            None => &EMPTY.outcomes,
        }
    }

    /// Returns the index and the outcome of each test that has one, in order.
    pub fn present(&self) -> impl Iterator<Item = (usize, &Outcome)> {
        self.numbers()
            .flat_map(|number| (number * PAGE..).zip(self.outcomes(number)))
            .filter(|(_, outcome)| outcome.is_present())
    }

    /// Returns how much memory the pages take.
    pub fn bytes(&self) -> usize {
        self.numbers().count() * size_of::<Page>() + size_of_val(self.0.as_slice())
    }
}
