//! Many tests share a parent, which is built once.

use foldhash::HashMap;

use super::{Cases, Parent, Result};

/// Parents by the text that names them in the file.
#[derive(Default)]
pub struct Parents(HashMap<String, usize>);

impl Parents {
    pub fn find(
        &mut self,
        cases: &mut Cases,
        key: &str,
        new: impl FnOnce() -> Parent,
    ) -> Result<usize> {
        if let Some(&parent) = self.0.get(key) {
            return Ok(parent);
        }
        cases.charge_text(key.len())?;
        Ok(*self.0.entry(key.to_owned()).or_insert(cases.parent(new())))
    }
}
