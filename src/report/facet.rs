//! The values by which a list can be filtered.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Facet {
    pub value: String,
    pub tests: u32,
}
