//! The packed form of results: one immutable block for each part and range of test ids.
//!
//! `statuses` is run-length coded, plainly enough for SQL to unpack: a byte's top three bits are a status code, and
//! its other five the length less one. `rest` holds the message keys, then byte planes, each compressed by itself.
//! In the planes the passes come first and the others after, since each kind resembles itself.

use std::collections::BTreeMap;

use sqlx::Row;
use sqlx::postgres::PgRow;
use zstd::bulk::{Compressor, Decompressor};

use super::{Error, Result, pack, unpack};
use crate::parity::{Cause, MessageKey, Outcome, Status, StoredId, TestId};

pub const TESTS: u32 = 4096;
pub const VERSION: i16 = 1;

const FLAKY_PASS: u8 = 6;
/// Its length counts stretches of 32 absent tests.
const LONG_ABSENCE: u8 = 7;
const LONGEST: usize = 32;
/// Four for the milliseconds, two for the message's index, one for the marks.
const PLANES: usize = 7;
const SAW_FAILURE: u8 = 0x10;
const STAND_IN: u8 = 0x20;

#[derive(Clone, Debug)]
pub struct Block {
    pub block: i32,
    pub version: i16,
    pub statuses: Vec<u8>,
    pub rest: Vec<u8>,
    pub details: Option<Vec<u8>>,
    /// Written beside the blocks for the SQL view, which cannot unpack `rest`, and never read back.
    pub stand_ins: Vec<i32>,
}

impl Block {
    pub(super) fn read(row: &PgRow) -> Result<Self> {
        Ok(Self {
            block: row.try_get("block")?,
            version: row.try_get("version")?,
            statuses: row.try_get("statuses")?,
            rest: row.try_get("rest")?,
            details: None,
            stand_ins: Vec::new(),
        })
    }
}

/// `results` are sorted by id.
pub fn encode(
    results: &[(StoredId, Outcome)],
    details: &BTreeMap<StoredId, String>,
) -> Result<Vec<Block>> {
    let mut compressor = Compressor::new(1)?;
    let block = |results: &[(StoredId, Outcome)]| {
        let first = results[0].0.0 / TESTS * TESTS;
        let details: BTreeMap<_, _> = details
            .range(StoredId(first)..=StoredId(first + (TESTS - 1)))
            .collect();
        Ok(Block {
            block: (first / TESTS) as i32,
            version: VERSION,
            statuses: encode_statuses(results, first),
            rest: encode_rest(results, &mut compressor)?,
            details: (!details.is_empty()).then(|| pack(&details)).transpose()?,
            stand_ins: results
                .iter()
                .filter(|(_, outcome)| outcome.stand_in)
                .map(|(test, _)| test.0 as i32)
                .collect(),
        })
    };
    results
        .chunk_by(|a, b| a.0.0 / TESTS == b.0.0 / TESTS)
        .map(block)
        .collect()
}

fn encode_statuses(results: &[(StoredId, Outcome)], first: u32) -> Vec<u8> {
    let code = |outcome: &Outcome| {
        if outcome.is_flaky() {
            FLAKY_PASS
        } else {
            outcome.status as u8
        }
    };
    let mut bytes = Vec::new();
    let mut push = |code: u8, length: usize| {
        bytes.extend(
            (0..length)
                .step_by(LONGEST)
                .map(|done| code << 5 | ((length - done).min(LONGEST) - 1) as u8),
        );
    };
    let mut next = first;
    for stretch in results.chunk_by(|a, b| a.0.0 + 1 == b.0.0 && code(&a.1) == code(&b.1)) {
        let absent = (stretch[0].0.0 - next) as usize;
        push(LONG_ABSENCE, absent / LONGEST);
        push(Status::Missed as u8, absent % LONGEST);
        push(code(&stretch[0].1), stretch.len());
        next = stretch[0].0.0 + stretch.len() as u32;
    }
    bytes
}

fn encode_rest(
    results: &[(StoredId, Outcome)],
    compressor: &mut Compressor<'_>,
) -> Result<Vec<u8>> {
    let mut keys: Vec<_> = results
        .iter()
        .map(|(_, o)| o.message)
        .filter(|key| *key != MessageKey::NONE)
        .collect();
    keys.sort_unstable();
    keys.dedup();
    let outcomes = || results.iter().map(|(_, outcome)| outcome);
    let count = results.len();
    let mut planes = vec![0; PLANES * count];
    for (at, outcome) in outcomes()
        .filter(|o| o.passed())
        .chain(outcomes().filter(|o| !o.passed()))
        .enumerate()
    {
        let [m0, m1, m2, m3] = outcome.millis.to_le_bytes();
        let [k0, k1] = keys
            .binary_search(&outcome.message)
            .map_or(0, |index| index as u16 + 1)
            .to_le_bytes();
        let marks = outcome.cause.map_or(0, |cause| cause as u8)
            | if outcome.saw_failure { SAW_FAILURE } else { 0 }
            | if outcome.stand_in { STAND_IN } else { 0 };
        for (plane, byte) in [m0, m1, m2, m3, k0, k1, marks].into_iter().enumerate() {
            planes[plane * count + at] = byte;
        }
    }
    let mut bytes = (keys.len() as u16).to_le_bytes().to_vec();
    bytes.extend(keys.iter().flat_map(|key| key.0.to_le_bytes()));
    for plane in planes.chunks(count) {
        // An empty frame is a plane of zeros.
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

/// Keeps its buffers from block to block.
pub struct Decoder {
    decompressor: Decompressor<'static>,
    planes: Box<[[u8; TESTS as usize]; PLANES]>,
    /// Of each result that is present: its place in the block, and its status.
    places: Vec<u16>,
    statuses: Vec<Status>,
}

/// How many ids a block covers, how many of them have a result, and how many of those passed.
struct Extent {
    span: usize,
    count: usize,
    passes: usize,
}

impl Decoder {
    pub fn new() -> Result<Self> {
        Ok(Self {
            decompressor: Decompressor::new()?,
            planes: Box::new([[0; TESTS as usize]; PLANES]),
            places: vec![0; TESTS as usize + LONGEST],
            statuses: vec![Status::Missed; TESTS as usize + LONGEST],
        })
    }

    /// Gives the block's results in the order of ids, which are all below `tests`, and returns their number.
    pub fn decode(
        &mut self,
        block: &Block,
        tests: usize,
        mut take: impl FnMut(StoredId, Outcome),
    ) -> Result<usize> {
        if block.version != VERSION {
            return Err(Error::Damaged(format!(
                "a block has format {}, which needs a newer onpar",
                block.version
            )));
        }
        let damaged = || Error::damaged("a block of results is malformed");
        let Extent {
            span,
            count,
            passes,
        } = self.read_statuses(&block.statuses).ok_or_else(damaged)?;
        let first = usize::try_from(block.block).map_err(|_| damaged())? * TESTS as usize;
        if first + span > tests {
            return Err(damaged());
        }
        let keys = self.read_rest(&block.rest, count).ok_or_else(damaged)?;
        let causes: [_; 16] = std::array::from_fn(|code| Cause::from_repr(code as u8));
        let [m0, m1, m2, m3, k0, k1, marks] = &*self.planes;
        let mut next_pass = 0;
        let mut next_other = passes;
        for (&place, &status) in self.places[..count].iter().zip(&self.statuses) {
            let passed = status == Status::Passed;
            let at = std::hint::select_unpredictable(passed, next_pass, next_other);
            next_pass += usize::from(passed);
            next_other += usize::from(!passed);
            let outcome = Outcome {
                status,
                cause: causes[usize::from(marks[at] & 0x0f)],
                saw_failure: marks[at] & SAW_FAILURE != 0,
                stand_in: marks[at] & STAND_IN != 0,
                millis: u32::from_le_bytes([m0[at], m1[at], m2[at], m3[at]]),
                message: *keys
                    .get(usize::from(u16::from_le_bytes([k0[at], k1[at]])))
                    .ok_or_else(damaged)?,
            };
            take(StoredId::at(first + usize::from(place)), outcome);
        }
        Ok(count)
    }

    /// Fills the places and statuses. Stretches are short and their lengths unpredictable, so each is written at the
    /// greatest length, and the next overwrites the excess.
    fn read_statuses(&mut self, bytes: &[u8]) -> Option<Extent> {
        let by_code: [Status; 8] = std::array::from_fn(|code| match code as u8 {
            FLAKY_PASS => Status::Passed,
            LONG_ABSENCE => Status::Missed,
            code => Status::from_repr(code).unwrap_or_default(),
        });
        let mut span = 0;
        let mut count = 0;
        let mut passes = 0;
        for byte in bytes {
            let status = by_code[usize::from(byte >> 5)];
            let length = usize::from(byte & 31) + 1;
            self.statuses[count..][..LONGEST].fill(status);
            for (step, place) in self.places[count..][..LONGEST].iter_mut().enumerate() {
                *place = span as u16 + step as u16;
            }
            count += length * usize::from(status != Status::Missed);
            passes += length * usize::from(status == Status::Passed);
            span += if byte >> 5 == LONG_ABSENCE {
                length * LONGEST
            } else {
                length
            };
            if span > TESTS as usize {
                return None;
            }
        }
        Some(Extent {
            span,
            count,
            passes,
        })
    }

    /// Fills the planes, and gives the message keys by index.
    fn read_rest(&mut self, mut bytes: &[u8], count: usize) -> Option<Vec<MessageKey>> {
        let mut field = |width: usize| {
            let (length, rest) = bytes.split_first_chunk()?;
            let field;
            (field, bytes) =
                rest.split_at_checked(usize::from(u16::from_le_bytes(*length)) * width)?;
            Some(field)
        };
        let stored = field(8)?
            .as_chunks()
            .0
            .iter()
            .map(|key| MessageKey(u64::from_le_bytes(*key)));
        let keys = std::iter::once(MessageKey::NONE).chain(stored).collect();
        for plane in self.planes.iter_mut().map(|plane| &mut plane[..count]) {
            match field(1)? {
                [] => plane.fill(0),
                frame => (self.decompressor.decompress_to_buffer(frame, plane).ok()? == count)
                    .then_some(())?,
            }
        }
        Some(keys)
    }
}

/// The keys at the start of a block's `rest`.
pub fn message_keys(rest: &[u8]) -> Result<impl Iterator<Item = MessageKey>> {
    let keys = rest
        .split_first_chunk()
        .and_then(|(count, rest)| rest.get(..usize::from(u16::from_le_bytes(*count)) * 8));
    let keys = keys.ok_or_else(|| Error::damaged("a block of results is malformed"))?;
    Ok(keys
        .as_chunks()
        .0
        .iter()
        .map(|key| MessageKey(u64::from_le_bytes(*key))))
}

/// Gives the status of each of the sorted `tests` that the block has, with its position. It needs no `rest`.
pub fn statuses_of(block: &Block, tests: &[StoredId], mut take: impl FnMut(usize, Outcome)) {
    let mut end = block.block as usize * TESTS as usize;
    let mut next = tests.partition_point(|test| test.index() < end);
    for byte in &block.statuses {
        let code = byte >> 5;
        end += (usize::from(byte & 31) + 1) * if code == LONG_ABSENCE { LONGEST } else { 1 };
        while tests.get(next).is_some_and(|test| test.index() < end) {
            match Status::from_repr(code).filter(|status| *status != Status::Missed) {
                Some(status) => take(next, Outcome::new(status)),
                None if code == FLAKY_PASS => take(
                    next,
                    Outcome {
                        saw_failure: true,
                        ..Outcome::new(Status::Passed)
                    },
                ),
                None => {}
            }
            next += 1;
        }
    }
}

pub fn detail(block: &Block, test: StoredId) -> Result<Option<String>> {
    let Some(packed) = &block.details else {
        return Ok(None);
    };
    Ok(unpack::<BTreeMap<StoredId, String>>(packed)?.remove(&test))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn outcome() -> impl Strategy<Value = Outcome> {
        (
            1..6_u8,
            0..9_u8,
            any::<[bool; 2]>(),
            prop_oneof![0..50_u32, any::<u32>()],
            0..400_u64,
        )
            .prop_map(
                |(status, cause, [saw_failure, stand_in], millis, message)| Outcome {
                    status: Status::from_repr(status).unwrap(),
                    cause: Cause::from_repr(cause),
                    saw_failure,
                    stand_in,
                    millis,
                    message: MessageKey(message),
                },
            )
    }

    /// Stretches of like results, near each other or far apart.
    fn results() -> impl Strategy<Value = Vec<(StoredId, Outcome)>> {
        let stretch = (
            prop_oneof![4 => 0..2_u32, 1 => 0..5000_u32],
            1..100_u32,
            outcome(),
        );
        prop::collection::vec(stretch, 0..120).prop_map(|stretches| {
            let mut next = 0;
            let spread = |(absent, length, outcome): (u32, u32, Outcome)| {
                next += absent + length;
                (next - length..next).map(move |test| (StoredId(test), outcome))
            };
            stretches.into_iter().flat_map(spread).collect()
        })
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
                let mut decoder = Decoder::new().unwrap();
    let mut read = Vec::new();
                for block in encode(&results, &BTreeMap::new()).unwrap() {
                    decoder.decode(&block, usize::MAX, |test, outcome| read.push((test, outcome))).unwrap();
                }
                prop_assert_eq!(read, results);
            }

            #[test]
            fn a_block_that_was_cut_is_refused(results in results(), cut in any::<prop::sample::Index>()) {
                for mut block in encode(&results, &BTreeMap::new()).unwrap() {
                    block.rest.truncate(cut.index(block.rest.len()));
                    prop_assert!(Decoder::new().unwrap().decode(&block, usize::MAX, |_, _| ()).is_err());
                }
            }
        }
}
