//! Writes the same results in each format. The readers' property tests use these writers too.

pub mod native;
pub mod python;

/// The format's name, a file's name, and its writer.
pub type Format = (
    &'static str,
    &'static str,
    fn(&mut dyn std::io::Write, &[Case]) -> std::io::Result<()>,
);

#[derive(Debug)]
pub struct Case {
    pub suite: String,
    pub class: String,
    pub name: String,
    pub status: Status,
    pub millis: u32,
    pub message: String,
}

#[derive(Clone, Copy, Debug)]
pub enum Status {
    Passed,
    Failed,
    Skipped,
}

impl Case {
    /// The word for a pass, a failure or a skip.
    pub fn word<T: Copy>(&self, words: [T; 3]) -> T {
        words[self.status as usize]
    }
}
