//! A run's outcomes by test id. Only the stretches of ids that it uses take memory.

use std::sync::LazyLock;

use crate::parity::Outcome;

pub const PAGE: usize = 512;

#[derive(Debug)]
struct Page {
    outcomes: [Outcome; PAGE],
    /// The index of the part that decided.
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

#[derive(Debug, Default)]
pub struct Pages(Vec<Option<Box<Page>>>);

impl Pages {
    #[inline]
    pub fn get(&self, at: usize) -> Outcome {
        self.page(at / PAGE)
            .map_or_else(Outcome::default, |page| page.outcomes[at % PAGE])
    }

    pub fn origin(&self, at: usize) -> u32 {
        self.page(at / PAGE)
            .map_or(0, |page| page.origins[at % PAGE])
    }

    /// An outcome and its origin.
    #[inline]
    pub fn slot(&mut self, at: usize) -> (&mut Outcome, &mut u32) {
        if self.0.len() <= at / PAGE {
            self.0.resize_with(at / PAGE + 1, || None);
        }
        let page = self.0[at / PAGE].get_or_insert_with(Page::empty);
        (&mut page.outcomes[at % PAGE], &mut page.origins[at % PAGE])
    }

    #[inline]
    fn page(&self, number: usize) -> Option<&Page> {
        self.0.get(number)?.as_deref()
    }

    /// The numbers of the pages in use, in order.
    pub fn numbers(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len()).filter(|&number| self.0[number].is_some())
    }

    /// The outcomes of the ids from `number * PAGE` on, absent ones too.
    pub fn outcomes(&self, number: usize) -> &[Outcome; PAGE] {
        static EMPTY: LazyLock<Box<Page>> = LazyLock::new(Page::empty);
        &self.page(number).unwrap_or_else(|| &EMPTY).outcomes
    }

    pub fn present(&self) -> impl Iterator<Item = (usize, &Outcome)> {
        let all = self
            .numbers()
            .flat_map(|number| (number * PAGE..).zip(self.outcomes(number)));
        all.filter(|(_, outcome)| outcome.is_present())
    }

    pub fn bytes(&self) -> usize {
        self.numbers().count() * size_of::<Page>() + size_of_val(&self.0[..])
    }
}
