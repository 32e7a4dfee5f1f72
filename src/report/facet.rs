//! The values by which a list can be filtered.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A value by which a list can be filtered, and how many tests have it.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Facet {
    pub value: String,
    pub tests: u32,
}
