//! The numbers that the database gives to projects, runs and uploads.
//!
//! Each has its own type, so that one cannot be passed for another. In JSON and SQL they are plain
//! integers.

use std::num::ParseIntError;
use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A project's id. It never appears in the API.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "server", derive(sqlx::Type), sqlx(transparent))]
pub struct ProjectId(pub i32);

/// A run's id.
#[derive(
    Clone,
    Copy,
    Debug,
    Display,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
)]
#[cfg_attr(feature = "server", derive(sqlx::Type), sqlx(transparent))]
pub struct RunId(pub i64);

impl FromStr for RunId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

/// An upload's id.
#[derive(
    Clone,
    Copy,
    Debug,
    Display,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
)]
#[cfg_attr(feature = "server", derive(sqlx::Type), sqlx(transparent))]
pub struct UploadId(pub i64);

impl FromStr for UploadId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}
