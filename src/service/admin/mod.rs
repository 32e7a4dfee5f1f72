//! Projects and their settings, who has access to them, and pruning.

pub mod platforms;
pub mod projects;
pub mod prune;
pub mod roles;
pub mod sessions;
pub mod tokens;
