//! `Testing/<tag>/Test.xml`, as `ctest -T Test` writes it.

use std::io::Read;

use base64::Engine;

use super::{Cases, FileError, Node, Parent, Result, Tag, Verdict, Xml, ctest};
use crate::formats::text::{self, ClippedText};
use crate::parity::Status;

const PACKED_OUTPUT_BYTES: usize = 1 << 20;

pub fn read(mut xml: Xml<'_>, _root: &Tag<'_>, mut cases: Cases) -> Result<Cases> {
    let parent = cases.parent(Parent::default());
    let mut clip = ClippedText::default();
    let mut sessions = 0;
    let mut start = None;
    loop {
        let tag = match xml.next()? {
            Node::Open(tag) => tag,
            Node::End => break,
            _ => continue,
        };
        match tag.name() {
            "Site" => {}
            "Testing" => sessions += 1,
            "StartTestTime" => start = xml.text(&mut clip)?.trim().parse::<f64>().ok(),
            "EndTestTime" => {
                let end = xml.text(&mut clip)?.trim().parse::<f64>().ok();
                cases.elapsed_millis = start
                    .zip(end)
                    .and_then(|(start, end)| text::millis_of(end - start));
            }
            "Test" => {
                let [status] = tag.values(["Status"])?;
                let test = Test::read(&mut xml)?;
                let verdict = match status.as_str() {
                    "passed" => Verdict::passed(),
                    "failed" => Verdict::new(Status::Failed, None, test.exit_code),
                    "notrun" => Verdict::new(Status::Skipped, None, test.completion),
                    unknown => cases.unknown_status(unknown),
                };
                if test.name.is_empty() {
                    return Err(FileError::Invalid("has a <Test> without a <Name>".into()));
                }
                cases.origin += 1;
                cases.work.piece = ctest::shard(&test.output);
                cases.add(
                    parent,
                    &test.name,
                    Verdict {
                        millis: test.millis,
                        ..ctest::refine(verdict, &test.output)
                    },
                )?;
            }
            _ => xml.skip()?,
        }
    }
    cases.elapsed_millis = cases.elapsed_millis.filter(|_| sessions == 1);
    if sessions > 0 {
        Ok(cases)
    } else {
        Err(FileError::unrelated("is a CDash file without test results"))
    }
}

#[derive(Default)]
struct Test {
    name: String,
    exit_code: String,
    completion: String,
    output: String,
    millis: u64,
}

impl Test {
    fn read(xml: &mut Xml<'_>) -> Result<Self> {
        let mut test = Self::default();
        let mut clip = ClippedText::default();
        let depth = xml.depth();
        // The name of the open measurement; the nameless one is the output.
        let mut measurement = String::new();
        while xml.depth() >= depth {
            let Node::Open(tag) = xml.next()? else {
                continue;
            };
            match (tag.name(), measurement.as_str()) {
                ("Results", _) => {}
                ("NamedMeasurement" | "Measurement", _) => [measurement] = tag.values(["name"])?,
                ("Name", _) => test.name = xml.text(&mut clip)?.trim().to_owned(),
                ("Value", "Exit Code") => test.exit_code = xml.text(&mut clip)?.trim().to_owned(),
                ("Value", "Completion Status") => {
                    test.completion = xml.text(&mut clip)?.trim().to_owned()
                }
                ("Value", "Execution Time") => {
                    test.millis = text::millis(&xml.text(&mut clip)?).unwrap_or_default()
                }
                ("Value", "") => {
                    test.output = match tag.values(["encoding"])? {
                        [encoding] if encoding == "base64" => {
                            unpack(&xml.text(&mut ClippedText::new(PACKED_OUTPUT_BYTES))?)
                        }
                        _ => xml.text(&mut clip)?,
                    };
                }
                _ => xml.skip()?,
            }
        }
        Ok(test)
    }
}

/// Output marked as gzip is a zlib stream. Whatever can be decoded of it is kept.
fn unpack(encoded: &str) -> String {
    let encoded: String = encoded.split_whitespace().collect();
    let packed = base64::engine::general_purpose::STANDARD
        .decode(encoded)
        .unwrap_or_default();
    let mut output = Vec::new();
    let _partly = flate2::read::ZlibDecoder::new(packed.as_slice())
        .take(PACKED_OUTPUT_BYTES as u64)
        .read_to_end(&mut output);
    text::detail(&String::from_utf8_lossy(&output))
}
