//! Turns the parts that were read from an upload into the form in which they are stored.

use std::borrow::Cow;

use foldhash::HashMap;
use rayon::prelude::*;

use super::merge::Merged;
use crate::formats::Placement;
use crate::parity::{Catalog, MessageKey, Part, PartInfo, Results};
use crate::store;
use crate::store::block::{self, Block};

/// An upload that is ready to be written.
pub struct PackedUpload {
    pub parts: Vec<EncodedPart>,
    /// Equal for two uploads exactly if one repeats the other.
    pub digest: blake3::Hash,
    /// The merge of a run that holds only this upload.
    pub merged: Merged,
}

pub struct EncodedPart {
    pub info: PartInfo,
    pub blocks: Vec<Block>,
}

/// Encodes and merges the parts, on all cores.
///
/// `new_keys` has the keys that the messages which go into packs are stored under.
pub fn pack(
    parts: &[Part],
    new_keys: &HashMap<MessageKey, MessageKey>,
    catalog: &Catalog,
    placement: &Placement,
) -> store::Result<PackedUpload> {
    let (encoded, merged): (store::Result<Vec<_>>, _) = rayon::join(
        || {
            parts
                .par_iter()
                .map(|part| encode(part, new_keys))
                .collect()
        },
        || Merged::of(&Results::from_parts(parts, catalog), catalog),
    );
    Ok(PackedUpload {
        parts: encoded?,
        digest: digest(parts, placement),
        merged,
    })
}

fn encode(part: &Part, new_keys: &HashMap<MessageKey, MessageKey>) -> store::Result<EncodedPart> {
    let mut results = Cow::Borrowed(&part.results);
    if !new_keys.is_empty() {
        for (_, outcome) in results.to_mut() {
            if let Some(&new_key) = new_keys.get(&outcome.message) {
                outcome.message = new_key;
            }
        }
    }
    Ok(EncodedPart {
        info: PartInfo::from(part),
        blocks: block::encode(&results, &part.details)?,
    })
}

/// Returns the upload's digest. Digests are stored, so the hashed bytes must never change.
fn digest(parts: &[Part], placement: &Placement) -> blake3::Hash {
    let part_digests: Vec<_> = parts.par_iter().map(Part::digest).collect();
    let mut hasher = blake3::Hasher::new();
    for part_digest in part_digests {
        hasher.update(part_digest.as_bytes());
    }

    // With another selection or another `merge`, the same results are not a repeat.
    if let Some(selection) = &placement.selection {
        hasher.update(selection.to_string().as_bytes());
    }
    if let Some(merge) = placement.merge {
        hasher.update(<&str>::from(merge).as_bytes());
    }
    hasher.finalize()
}
