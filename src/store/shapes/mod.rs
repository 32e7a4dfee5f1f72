//! What values look like when they are stored as JSON.
//!
//! The types that the code and the API use can change freely. A new field in one of them is a compile error here,
//! until it is listed as stored, with a default for older rows, or as not stored.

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

pub trait Stored: Sized {
    type Shape: Serialize + DeserializeOwned;

    fn into_shape(self) -> Self::Shape;
    fn from_shape(shape: Self::Shape) -> Self;
}

pub type Shape<T> = <T as Stored>::Shape;

/// Declares each shape with the fields that it takes from its value, and converts between the two field by field.
macro_rules! shapes {
    ($(
        $(#[$attribute:meta])*
        struct $shape:ident for $value:ident { $($(#[$serde:meta])* $field:ident: $type:ty),* $(,)? }
        $(not_stored { $($other:ident),* })?
    )*) => {$(
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[$attribute])*
        pub struct $shape { $($(#[$serde])* $field: super::Shape<$type>),* }

        impl super::Stored for $value {
            type Shape = $shape;

            fn into_shape(self) -> $shape {
                $shape { $($field: super::Stored::into_shape(self.$field)),* }
            }

            fn from_shape(shape: $shape) -> Self {
                Self { $($field: super::Stored::from_shape(shape.$field),)* $($($other: Default::default()),*)? }
            }
        }
    )*};
}

mod events;
mod project;
mod releases;
mod runs;

/// Implements [`Stored`] with the two conversions.
macro_rules! stored_as {
    ([$($generics:tt)*] $value:ty => $shape:ty, |$it:ident| $into:expr, $from:expr) => {
        impl<$($generics)*> Stored for $value {
            type Shape = $shape;

            fn into_shape(self) -> $shape {
                let $it = self;
                $into
            }

            fn from_shape($it: $shape) -> Self {
                $from
            }
        }
    };
    ($($value:ty),*) => { $(stored_as!([] $value => $value, |it| it, it);)* };
}

stored_as!(
    bool,
    u16,
    u32,
    u64,
    usize,
    i32,
    i64,
    f64,
    String,
    time::Date,
    time::OffsetDateTime
);
// These are stored as the API writes them, so their JSON must never change.
stored_as!(Channel, EventType, Scope, serde_json::Value);
stored_as!(
    Cause,
    Change,
    Elapsed,
    Matrix,
    Merge,
    Platform,
    Shard,
    SkipMatcher,
    Source,
    Status,
    StoredId,
    RunId,
    UploadId
);
stored_as!([T: Stored] Option<T> => Option<T::Shape>, |it| it.map(T::into_shape), it.map(T::from_shape));
stored_as!([T: Stored] Box<T> => T::Shape, |it| T::into_shape(*it), Box::new(T::from_shape(it)));
stored_as!([T: Stored] Vec<T> => Vec<T::Shape>, |it| each(it, T::into_shape), each(it, T::from_shape));
stored_as!([T: Stored + Ord] BTreeSet<T> => Vec<T::Shape>, |it| each(it, T::into_shape), each(it, T::from_shape));
stored_as!([K: Serialize + DeserializeOwned, T: Stored] (K, T) => (K, T::Shape), |it| (it.0, it.1.into_shape()), (it.0, T::from_shape(it.1)));
stored_as!(
    [K: Ord + Serialize + DeserializeOwned, T: Stored] BTreeMap<K, T> => BTreeMap<K, T::Shape>,
    |it| each(it, Stored::into_shape), each(it, <(K, T)>::from_shape)
);

fn each<T, U, C: FromIterator<U>>(items: impl IntoIterator<Item = T>, convert: fn(T) -> U) -> C {
    items.into_iter().map(convert).collect()
}
