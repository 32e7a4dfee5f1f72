//! What values look like when they are stored as JSON.
//!
//! Stored JSON has its own types, called shapes, so the types that the code and the API use can
//! change freely. A new field in one of those is a compile error here, until it is listed either as
//! stored, with a default for older rows, or as not stored.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::parity::compare::movement::Change;
use crate::parity::ledger::message_pattern::Source;
use crate::parity::ledger::skip_lists::SkipMatcher;
use crate::parity::{
    Cause, Elapsed, Matrix, Merge, Platform, RunId, Shard, Status, StoredId, UploadId,
};
use crate::report::admin::Scope;
use crate::report::events::{Channel, EventType};

/// A value that can be stored as JSON, by way of its shape.
pub trait Stored: Sized {
    type Shape: Serialize + DeserializeOwned;

    fn into_shape(self) -> Self::Shape;
    fn from_shape(shape: Self::Shape) -> Self;
}

pub type Shape<T> = <T as Stored>::Shape;

/// Declares shapes, and implements [`Stored`] by converting each field.
///
/// `struct StoredSpan for Span { start: i64 }` declares `StoredSpan` as the shape of `Span`.
/// A field is written with the type that it has in the value, and may have serde's attributes.
/// The fields in a `not_stored { … }` after the struct are left out, and read as their defaults.
macro_rules! shapes {
    ($(
        $(#[$struct_attribute:meta])*
        struct $shape:ident for $value:ident {
            $(
                $(#[$field_attribute:meta])*
                $field:ident: $type:ty,
            )*
        }
        $(not_stored { $($not_stored:ident),* })?
    )*) => {$(
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[$struct_attribute])*
        pub struct $shape {
            $(
                $(#[$field_attribute])*
                $field: super::Shape<$type>,
            )*
        }

        impl super::Stored for $value {
            type Shape = $shape;

            fn into_shape(self) -> $shape {
                $shape {
                    $($field: super::Stored::into_shape(self.$field),)*
                }
            }

            fn from_shape(shape: $shape) -> Self {
                Self {
                    $($field: super::Stored::from_shape(shape.$field),)*
                    $($($not_stored: Default::default(),)*)?
                }
            }
        }
    )*};
}

mod events;
mod project;
mod releases;
mod runs;

/// Implements [`Stored`] for types that are their own shape.
macro_rules! stored_unchanged {
    ($($value:ty,)*) => {$(
        impl Stored for $value {
            type Shape = Self;

            fn into_shape(self) -> Self {
                self
            }

            fn from_shape(shape: Self) -> Self {
                shape
            }
        }
    )*};
}

stored_unchanged! {
    bool, u16, u32, u64, usize, i32, i64, f64, String,
    serde_json::Value, time::Date, time::OffsetDateTime,
}

// These are stored as the API writes them, so their JSON must never change.
stored_unchanged! {
    Cause, Change, Channel, Elapsed, EventType, Matrix, Merge, Platform, RunId, Scope, Shard,
    SkipMatcher, Source, Status, StoredId, UploadId,
}

impl<T: Stored> Stored for Option<T> {
    type Shape = Option<T::Shape>;

    fn into_shape(self) -> Self::Shape {
        self.map(T::into_shape)
    }

    fn from_shape(shape: Self::Shape) -> Self {
        shape.map(T::from_shape)
    }
}

impl<T: Stored> Stored for Box<T> {
    type Shape = T::Shape;

    fn into_shape(self) -> Self::Shape {
        T::into_shape(*self)
    }

    fn from_shape(shape: Self::Shape) -> Self {
        Box::new(T::from_shape(shape))
    }
}

impl<T: Stored> Stored for Vec<T> {
    type Shape = Vec<T::Shape>;

    fn into_shape(self) -> Self::Shape {
        self.into_iter().map(T::into_shape).collect()
    }

    fn from_shape(shape: Self::Shape) -> Self {
        shape.into_iter().map(T::from_shape).collect()
    }
}

impl<T: Stored + Ord> Stored for BTreeSet<T> {
    type Shape = Vec<T::Shape>;

    fn into_shape(self) -> Self::Shape {
        self.into_iter().map(T::into_shape).collect()
    }

    fn from_shape(shape: Self::Shape) -> Self {
        shape.into_iter().map(T::from_shape).collect()
    }
}

/// A key with its value. The key is stored unchanged.
impl<K: Serialize + DeserializeOwned, T: Stored> Stored for (K, T) {
    type Shape = (K, T::Shape);

    fn into_shape(self) -> Self::Shape {
        let (key, value) = self;
        (key, value.into_shape())
    }

    fn from_shape((key, value): Self::Shape) -> Self {
        (key, T::from_shape(value))
    }
}

impl<K: Ord + Serialize + DeserializeOwned, T: Stored> Stored for BTreeMap<K, T> {
    type Shape = BTreeMap<K, T::Shape>;

    fn into_shape(self) -> Self::Shape {
        self.into_iter().map(<(K, T)>::into_shape).collect()
    }

    fn from_shape(shape: Self::Shape) -> Self {
        shape.into_iter().map(<(K, T)>::from_shape).collect()
    }
}
