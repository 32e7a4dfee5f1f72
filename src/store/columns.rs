//! Lets sqlx read onpar's own types from columns, so that a row type can derive `FromRow`.

use std::error::Error;
use std::str::FromStr;

use sqlx::error::BoxDynError;
use sqlx::postgres::{PgTypeInfo, PgValueRef};
use sqlx::types::Json;
use sqlx::{Decode, Postgres, Type};

use super::shapes::Stored;
use crate::parity::events::Cursor;
use crate::parity::ledger::annotations::{NoteBody, PushedList};
use crate::parity::{Findings, Platform, RunSummary, RunTags, Scores, Shard, Stamp};
use crate::report::admin::{Scope, Settings};
use crate::report::events::{Event, SubscriptionSettings};
use crate::report::ingest::Receipt;
use crate::report::releases::{ReleaseHead, Superseded};

/// Returns a value in its stored shape, as a query's parameter for a `jsonb` column.
pub fn to_json<T: Stored + Clone>(value: &T) -> Json<T::Shape> {
    Json(value.clone().into_shape())
}

fn decode_shape<T: Stored>(column: PgValueRef<'_>) -> Result<T, BoxDynError> {
    let Json(shape) = <Json<T::Shape> as Decode<Postgres>>::decode(column)?;
    Ok(T::from_shape(shape))
}

fn parse_text<T>(column: PgValueRef<'_>) -> Result<T, BoxDynError>
where
    T: FromStr,
    T::Err: Error + Send + Sync + 'static,
{
    let text = <&str as Decode<Postgres>>::decode(column)?;
    Ok(text.parse()?)
}

/// Implements sqlx's traits for each of the types, given how to decode it.
///
/// `column` is a type that sqlx already maps to the column's SQL type.
macro_rules! read_from_column {
    (column: $column:ty, decode: $decode:ident, types: [$($type:ty,)*],) => {$(
        impl Type<Postgres> for $type {
            fn type_info() -> PgTypeInfo {
                <$column as Type<Postgres>>::type_info()
            }
        }

        impl Decode<'_, Postgres> for $type {
            fn decode(column: PgValueRef<'_>) -> Result<Self, BoxDynError> {
                $decode(column)
            }
        }
    )*};
}

read_from_column! {
    column: serde_json::Value,
    decode: decode_shape,
    types: [
        Cursor,
        Event,
        Findings,
        NoteBody,
        PushedList,
        Receipt,
        ReleaseHead,
        RunSummary,
        RunTags,
        Scores,
        Settings,
        Stamp,
        SubscriptionSettings,
        Superseded,
    ],
}

read_from_column! {
    column: String,
    decode: parse_text,
    types: [
        Platform,
        Scope,
        Shard,
    ],
}
