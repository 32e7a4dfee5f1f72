//! Many tests share a parent. These caches let a reader build each parent only once.

use foldhash::HashMap;

use super::{Cases, Parent, Result};

/// The indices of parents, by the text that names them in the file.
#[derive(Default)]
pub struct Parents(HashMap<String, usize>);

impl Parents {
    /// Returns the index of the parent with this key, and builds the parent if the key is new.
    pub fn find(
        &mut self,
        cases: &mut Cases,
        key: &str,
        build: impl FnOnce() -> Parent,
    ) -> Result<usize> {
        if let Some(&parent) = self.0.get(key) {
            return Ok(parent);
        }
        cases.charge_text(key.len())?;
        let parent = cases.parent(build());
        self.0.insert(key.to_owned(), parent);
        Ok(parent)
    }
}

/// Remembers only the last parent, for files in which a parent's tests stand together.
#[derive(Default)]
pub struct LastParent(Option<(String, usize)>);

impl LastParent {
    /// Returns the index of the parent with this key, and builds the parent if the key changed.
    pub fn find(&mut self, cases: &mut Cases, key: &str, build: impl FnOnce() -> Parent) -> usize {
        if let Some((last_key, parent)) = &self.0
            && last_key == key
        {
            return *parent;
        }
        let parent = cases.parent(build());
        self.0 = Some((key.to_owned(), parent));
        parent
    }
}
