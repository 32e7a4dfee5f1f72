//! The packed form of results: one immutable block for each part and range of test ids.
//!
//! - `statuses` is run-length coded, simply enough for SQL to unpack. Each byte is a [`Stretch`].
//! - `rest` holds the message keys, and then the other fields of the outcomes as byte planes. A
//!   plane has one byte of every result, and is compressed by itself. The passes come first and the
//!   other results after them, since results of one kind compress well together.
//!
//! `docs/architecture.md` gives the exact format.

use std::collections::BTreeMap;

use sqlx::FromRow;
use zstd::bulk::{Compressor, Decompressor};

use super::{Error, Result, pack, unpack};
use crate::parity::{Cause, MessageKey, Outcome, Status, StoredId, TestId};

/// How many test ids a block covers.
pub const TESTS: u32 = 4096;
/// The version of the format.
pub const VERSION: i16 = 1;

/// Four planes hold the milliseconds, two the message's index, and one the marks.
const PLANES: usize = 7;
const PLANE_ZSTD_LEVEL: i32 = 1;
const KEY_BYTES: usize = size_of::<u64>();

// The bits of a result's marks.
const CAUSE_MASK: u8 = 0x0f;
const SAW_FAILURE: u8 = 0x10;
const STAND_IN: u8 = 0x20;

#[derive(Clone, Debug, FromRow)]
pub struct Block {
    /// The block covers the test ids from `number * TESTS` on.
    #[sqlx(rename = "block")]
    pub number: i32,
    pub version: i16,
    pub statuses: Vec<u8>,
    pub rest: Vec<u8>,
    /// The long texts of failures. None if there are none, or they were not read.
    pub details: Option<Vec<u8>>,
    /// The ids of Bazel targets' stand-ins. They are only written, for the SQL view, which cannot
    /// unpack `rest`.
    #[sqlx(skip)]
    pub stand_ins: Vec<i32>,
}

/// Returns the number of the block that covers a test.
pub fn number_of(test: StoredId) -> i32 {
    (test.0 / TESTS) as i32
}

fn malformed() -> Error {
    Error::damaged("a block of results is malformed")
}

/// A byte of `statuses`, which stands for consecutive test ids with the same status.
///
/// Its top three bits are a code, and the other five are its length less one. A code is the number
/// of a [`Status`], or one of the two constants below.
#[derive(Clone, Copy)]
struct Stretch(u8);

/// The code of tests that passed after a failed try.
const FLAKY_PASS: u8 = 6;
/// The code of absent tests whose length is counted in units of [`Stretch::MAX_LENGTH`].
const LONG_ABSENCE: u8 = 7;

impl Stretch {
    const LENGTH_BITS: u32 = 5;
    const MAX_LENGTH: usize = 1 << Self::LENGTH_BITS;
    const CODES: usize = 8;

    fn new(code: u8, length: usize) -> Self {
        Self((code << Self::LENGTH_BITS) | (length - 1) as u8)
    }

    #[inline]
    fn code(self) -> u8 {
        self.0 >> Self::LENGTH_BITS
    }

    #[inline]
    fn length(self) -> usize {
        usize::from(self.0) % Self::MAX_LENGTH + 1
    }

    /// Returns how many test ids the stretch covers.
    #[inline]
    fn ids(self) -> usize {
        if self.code() == LONG_ABSENCE {
            self.length() * Self::MAX_LENGTH
        } else {
            self.length()
        }
    }
}

fn code_of(outcome: &Outcome) -> u8 {
    if outcome.is_flaky() {
        FLAKY_PASS
    } else {
        outcome.status as u8
    }
}

fn status_of(code: u8) -> Status {
    match code {
        FLAKY_PASS => Status::Passed,
        LONG_ABSENCE => Status::Missed,
        code => Status::from_repr(code).unwrap_or_default(),
    }
}

/// Packs results, which must be sorted by id, into blocks.
pub fn encode(
    results: &[(StoredId, Outcome)],
    details: &BTreeMap<StoredId, String>,
) -> Result<Vec<Block>> {
    let mut compressor = Compressor::new(PLANE_ZSTD_LEVEL)?;
    results
        .chunk_by(|(left, _), (right, _)| number_of(*left) == number_of(*right))
        .map(|results| encode_block(results, details, &mut compressor))
        .collect()
}

/// Packs results that all belong to one block. There must be at least one.
fn encode_block(
    results: &[(StoredId, Outcome)],
    details: &BTreeMap<StoredId, String>,
    compressor: &mut Compressor<'_>,
) -> Result<Block> {
    let (any_test, _) = results[0];
    let number = number_of(any_test);
    let first_id = StoredId(number as u32 * TESTS);
    let last_id = StoredId(first_id.0 + (TESTS - 1));

    let details: BTreeMap<_, _> = details.range(first_id..=last_id).collect();
    let details = if details.is_empty() {
        None
    } else {
        Some(pack(&details)?)
    };
    let stand_ins = results
        .iter()
        .filter(|(_, outcome)| outcome.stand_in)
        .map(|(test, _)| test.0 as i32)
        .collect();

    Ok(Block {
        number,
        version: VERSION,
        statuses: encode_statuses(results, first_id),
        rest: encode_rest(results, compressor)?,
        details,
        stand_ins,
    })
}

fn encode_statuses(results: &[(StoredId, Outcome)], first_id: StoredId) -> Vec<u8> {
    let same_statuses = results.chunk_by(|(test, outcome), (next_test, next_outcome)| {
        test.0 + 1 == next_test.0 && code_of(outcome) == code_of(next_outcome)
    });

    let mut bytes = Vec::new();
    let mut next_id = first_id.index();
    for alike in same_statuses {
        let (test, outcome) = &alike[0];
        let absent = test.index() - next_id;
        push_stretches(&mut bytes, LONG_ABSENCE, absent / Stretch::MAX_LENGTH);
        push_stretches(
            &mut bytes,
            Status::Missed as u8,
            absent % Stretch::MAX_LENGTH,
        );
        push_stretches(&mut bytes, code_of(outcome), alike.len());
        next_id = test.index() + alike.len();
    }
    bytes
}

/// Adds as many stretches as it takes to reach `length`, which may be none.
fn push_stretches(bytes: &mut Vec<u8>, code: u8, mut length: usize) {
    while length > 0 {
        let taken = length.min(Stretch::MAX_LENGTH);
        bytes.push(Stretch::new(code, taken).0);
        length -= taken;
    }
}

fn encode_rest(
    results: &[(StoredId, Outcome)],
    compressor: &mut Compressor<'_>,
) -> Result<Vec<u8>> {
    let mut keys: Vec<_> = results
        .iter()
        .map(|(_, outcome)| outcome.message)
        .filter(|key| *key != MessageKey::NONE)
        .collect();
    keys.sort_unstable();
    keys.dedup();

    let count = results.len();
    let passes = results.iter().filter(|(_, outcome)| outcome.passed());
    let others = results.iter().filter(|(_, outcome)| !outcome.passed());
    let mut planes = vec![0; PLANES * count];
    for (position, (_, outcome)) in passes.chain(others).enumerate() {
        for (plane, byte) in plane_bytes(outcome, &keys).into_iter().enumerate() {
            planes[plane * count + position] = byte;
        }
    }

    let mut bytes = (keys.len() as u16).to_le_bytes().to_vec();
    bytes.extend(keys.iter().flat_map(|key| key.0.to_le_bytes()));
    for plane in planes.chunks(count) {
        // An empty frame stands for a plane of zeros.
        let frame = if plane.iter().all(|&byte| byte == 0) {
            Vec::new()
        } else {
            compressor.compress(plane)?
        };
        bytes.extend((frame.len() as u16).to_le_bytes());
        bytes.extend(frame);
    }
    Ok(bytes)
}

/// Returns an outcome's byte in each plane. `keys` are the block's message keys, sorted.
#[inline]
fn plane_bytes(outcome: &Outcome, keys: &[MessageKey]) -> [u8; PLANES] {
    // Index 0 stands for no message.
    let message_index = match keys.binary_search(&outcome.message) {
        Ok(index) => index as u16 + 1,
        Err(_) => 0,
    };

    let mut marks = outcome.cause.map_or(0, |cause| cause as u8);
    if outcome.saw_failure {
        marks |= SAW_FAILURE;
    }
    if outcome.stand_in {
        marks |= STAND_IN;
    }

    let [millis0, millis1, millis2, millis3] = outcome.millis.to_le_bytes();
    let [index0, index1] = message_index.to_le_bytes();
    [millis0, millis1, millis2, millis3, index0, index1, marks]
}

/// Unpacks blocks. It keeps its buffers from one block to the next.
pub struct Decoder {
    decompressor: Decompressor<'static>,
    planes: Box<[[u8; TESTS as usize]; PLANES]>,
    /// For each result that is present, its test's id less the block's first id.
    offsets: Vec<u16>,
    /// For each result that is present, its status.
    statuses: Vec<Status>,
}

/// The sizes that a block's statuses add up to.
#[derive(Default)]
struct Extent {
    /// How many test ids they cover.
    ids: usize,
    /// How many of those tests have a result.
    results: usize,
    /// How many of those results are passes.
    passes: usize,
}

impl Decoder {
    pub fn new() -> Result<Self> {
        // `read_statuses` writes up to one stretch past the last result.
        let capacity = TESTS as usize + Stretch::MAX_LENGTH;
        Ok(Self {
            decompressor: Decompressor::new()?,
            planes: Box::new([[0; TESTS as usize]; PLANES]),
            offsets: vec![0; capacity],
            statuses: vec![Status::Missed; capacity],
        })
    }

    /// Passes the block's results to `on_result` in the order of ids, and returns their number.
    ///
    /// A block with an id of `catalog_size` or more is reported as damaged.
    pub fn decode(
        &mut self,
        block: &Block,
        catalog_size: usize,
        mut on_result: impl FnMut(StoredId, Outcome),
    ) -> Result<usize> {
        if block.version != VERSION {
            return Err(Error::Damaged(format!(
                "a block has format {}, which needs a newer onpar",
                block.version
            )));
        }
        let extent = self.read_statuses(&block.statuses)?;
        let first_id = usize::try_from(block.number).map_err(|_| malformed())? * TESTS as usize;
        if first_id + extent.ids > catalog_size {
            return Err(malformed());
        }

        let mut rest = block.rest.as_slice();
        let mut keys = vec![MessageKey::NONE];
        keys.extend(take_keys(&mut rest)?);
        self.read_planes(rest, extent.results)?;

        let causes: [_; CAUSE_MASK as usize + 1] =
            std::array::from_fn(|code| Cause::from_repr(code as u8));
        let [millis0, millis1, millis2, millis3, index0, index1, marks] = &*self.planes;
        let mut next_pass = 0;
        let mut next_other = extent.passes;
        for (&offset, &status) in self.offsets[..extent.results].iter().zip(&self.statuses) {
            // Finds the result's row in the planes. A branch here would often be mispredicted.
            let passed = status == Status::Passed;
            let row = std::hint::select_unpredictable(passed, next_pass, next_other);
            next_pass += usize::from(passed);
            next_other += usize::from(!passed);

            let message_index = u16::from_le_bytes([index0[row], index1[row]]);
            let outcome = Outcome {
                status,
                cause: causes[usize::from(marks[row] & CAUSE_MASK)],
                saw_failure: marks[row] & SAW_FAILURE != 0,
                stand_in: marks[row] & STAND_IN != 0,
                millis: u32::from_le_bytes([
                    millis0[row],
                    millis1[row],
                    millis2[row],
                    millis3[row],
                ]),
                message: *keys.get(usize::from(message_index)).ok_or_else(malformed)?,
            };
            on_result(StoredId::at(first_id + usize::from(offset)), outcome);
        }
        Ok(extent.results)
    }

    /// Fills `self.offsets` and `self.statuses`.
    ///
    /// Stretches are short and their lengths are unpredictable. So it is fastest to write each at
    /// the greatest length, without a branch, and let the next one overwrite the excess.
    fn read_statuses(&mut self, bytes: &[u8]) -> Result<Extent> {
        let by_code: [Status; Stretch::CODES] = std::array::from_fn(|code| status_of(code as u8));
        let mut extent = Extent::default();
        for &byte in bytes {
            let stretch = Stretch(byte);
            let status = by_code[usize::from(stretch.code())];

            let written = extent.results..extent.results + Stretch::MAX_LENGTH;
            self.statuses[written.clone()].fill(status);
            for (step, offset) in self.offsets[written].iter_mut().enumerate() {
                *offset = extent.ids as u16 + step as u16;
            }

            extent.results += stretch.length() * usize::from(status != Status::Missed);
            extent.passes += stretch.length() * usize::from(status == Status::Passed);
            extent.ids += stretch.ids();
            if extent.ids > TESTS as usize {
                return Err(malformed());
            }
        }
        Ok(extent)
    }

    /// Fills the first `results` bytes of each plane from its frame.
    fn read_planes(&mut self, mut frames: &[u8], results: usize) -> Result<()> {
        for plane in self.planes.iter_mut() {
            let plane = &mut plane[..results];
            let frame = take_field(&mut frames, 1)?;
            if frame.is_empty() {
                plane.fill(0);
                continue;
            }
            let length = self.decompressor.decompress_to_buffer(frame, plane);
            if length.ok() != Some(results) {
                return Err(malformed());
            }
        }
        Ok(())
    }
}

/// Takes a field off the front of `bytes`: a two-byte count, and that many items of `item_size`.
fn take_field<'a>(bytes: &mut &'a [u8], item_size: usize) -> Result<&'a [u8]> {
    let (count, rest) = bytes.split_first_chunk().ok_or_else(malformed)?;
    let length = usize::from(u16::from_le_bytes(*count)) * item_size;
    let (field, rest) = rest.split_at_checked(length).ok_or_else(malformed)?;
    *bytes = rest;
    Ok(field)
}

/// Takes the message keys off the front of a block's `rest`.
fn take_keys<'a>(rest: &mut &'a [u8]) -> Result<impl Iterator<Item = MessageKey> + use<'a>> {
    let (keys, _) = take_field(rest, KEY_BYTES)?.as_chunks::<KEY_BYTES>();
    Ok(keys.iter().map(|key| MessageKey(u64::from_le_bytes(*key))))
}

/// Returns the keys of the messages that a block refers to, from the start of its `rest`.
pub fn message_keys(mut rest: &[u8]) -> Result<impl Iterator<Item = MessageKey>> {
    take_keys(&mut rest)
}

/// Finds the statuses of some tests without reading the block's `rest`.
///
/// `tests` must be sorted. For each that the block has, `on_result` gets its position in `tests`.
pub fn statuses_of(block: &Block, tests: &[StoredId], mut on_result: impl FnMut(usize, Outcome)) {
    let mut stretch_end = block.number as usize * TESTS as usize;
    let mut position = tests.partition_point(|test| test.index() < stretch_end);
    for &byte in &block.statuses {
        let stretch = Stretch(byte);
        stretch_end += stretch.ids();
        while position < tests.len() && tests[position].index() < stretch_end {
            let mut outcome = Outcome::new(status_of(stretch.code()));
            outcome.saw_failure |= stretch.code() == FLAKY_PASS;
            if outcome.is_present() {
                on_result(position, outcome);
            }
            position += 1;
        }
    }
}

/// Returns the long text of a test's failure, if the block has one.
pub fn detail(block: &Block, test: StoredId) -> Result<Option<String>> {
    let Some(packed) = &block.details else {
        return Ok(None);
    };
    let mut details: BTreeMap<StoredId, String> = unpack(packed)?;
    Ok(details.remove(&test))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    prop_compose! {
        fn outcome()(
            status in 1..6_u8,
            cause in 0..9_u8,
            saw_failure in any::<bool>(),
            stand_in in any::<bool>(),
            millis in prop_oneof![0..50_u32, any::<u32>()],
            message in 0..400_u64,
        ) -> Outcome {
            Outcome {
                status: Status::from_repr(status).unwrap(),
                cause: Cause::from_repr(cause),
                saw_failure,
                stand_in,
                millis,
                message: MessageKey(message),
            }
        }
    }

    /// Generates stretches of equal results, near each other or far apart.
    fn results() -> impl Strategy<Value = Vec<(StoredId, Outcome)>> {
        let absent = prop_oneof![4 => 0..2_u32, 1 => 0..5000_u32];
        let stretch = (absent, 1..100_u32, outcome());
        prop::collection::vec(stretch, 0..120).prop_map(|stretches| {
            let mut results = Vec::new();
            let mut end = 0;
            for (absent, length, outcome) in stretches {
                let start = end + absent;
                end = start + length;
                results.extend((start..end).map(|test| (StoredId(test), outcome)));
            }
            results
        })
    }

    fn decode(block: &Block) -> Result<Vec<(StoredId, Outcome)>> {
        let mut results = Vec::new();
        Decoder::new()?.decode(block, usize::MAX, |test, outcome| {
            results.push((test, outcome))
        })?;
        Ok(results)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn results_survive_packing(results in results()) {
            // One decoder reads all blocks, so that stale bytes in its buffers would show.
            let mut decoder = Decoder::new().unwrap();
            let mut decoded = Vec::new();
            for block in encode(&results, &BTreeMap::new()).unwrap() {
                let keep = |test, outcome| decoded.push((test, outcome));
                decoder.decode(&block, usize::MAX, keep).unwrap();
            }
            prop_assert_eq!(decoded, results);
        }

        #[test]
        fn a_block_that_was_cut_is_refused(
            results in results(),
            cut in any::<prop::sample::Index>(),
        ) {
            for mut block in encode(&results, &BTreeMap::new()).unwrap() {
                block.rest.truncate(cut.index(block.rest.len()));
                prop_assert!(decode(&block).is_err());
            }
        }
    }
}
