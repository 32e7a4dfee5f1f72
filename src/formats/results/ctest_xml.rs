//! `Testing/<tag>/Test.xml`, as `ctest -T Test` writes it.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use flate2::read::ZlibDecoder;

use super::{Cases, FileError, Node, Parent, Result, Tag, Tally, Totals, Verdict, Xml, ctest};
use crate::formats::text::{self, ClippedText};

/// The most that is read of a test's compressed output, before and after it is unpacked.
const MAX_PACKED_OUTPUT_BYTES: usize = 1024 * 1024;

pub fn read(mut xml: Xml<'_>, _root: &Tag<'_>, mut cases: Cases) -> Result<Cases> {
    let mut clip = ClippedText::default();
    let mut sessions = 0;
    let mut start_seconds = None;
    let mut listed = None;
    let mut read = Tally::default();
    loop {
        let tag = match xml.next()? {
            Node::Open(tag) => tag,
            Node::Close | Node::Other => continue,
            Node::End => break,
        };
        match tag.name() {
            "Site" => {}
            "Testing" => sessions += 1,
            "StartTestTime" => start_seconds = read_seconds(&mut xml, &mut clip)?,
            "EndTestTime" => {
                let end_seconds = read_seconds(&mut xml, &mut clip)?;
                cases.elapsed_millis = match (start_seconds, end_seconds) {
                    (Some(start), Some(end)) => text::seconds_to_millis(end - start),
                    _ => None,
                };
            }
            "TestList" => *listed.get_or_insert(0) += count_children(&mut xml)?,
            "Test" => {
                let [status] = tag.values(["Status"])?;
                Test::read(&mut xml)?.add_to(&mut cases, &status, &mut read)?;
            }
            _ => xml.skip()?,
        }
    }

    if sessions == 0 {
        return Err(FileError::unrelated("is a CDash file without test results"));
    }
    if sessions > 1 {
        cases.elapsed_millis = None;
    }

    let totals = Totals {
        runner: "CTest",
        tests: listed,
        ..Totals::default()
    };
    totals.check(read, &mut cases)?;
    Ok(cases)
}

/// Reads the rest of the element that was just opened, and returns the number of its children.
fn count_children(xml: &mut Xml<'_>) -> Result<u64> {
    let mut children = 0;
    loop {
        match xml.next()? {
            Node::Open(_) => {
                children += 1;
                xml.skip()?;
            }
            Node::Other => {}
            Node::Close | Node::End => return Ok(children),
        }
    }
}

fn read_seconds(xml: &mut Xml<'_>, clip: &mut ClippedText) -> Result<Option<f64>> {
    Ok(xml.text(clip)?.trim().parse().ok())
}

#[derive(Default)]
struct Test {
    name: String,
    /// The folder that defines it. Tests in different folders may share a name.
    path: String,
    /// CTest's words for how a failed test ended, such as `SEGFAULT`.
    exit_code: String,
    /// CTest's words for why a test did not run.
    completion_status: String,
    output: String,
    millis: u64,
}

impl Test {
    /// Reads the rest of the `<Test>` element that was just opened.
    fn read(xml: &mut Xml<'_>) -> Result<Self> {
        let mut test = Self::default();
        let mut clip = ClippedText::default();
        // The name of the open measurement. The one without a name holds the test's output.
        let mut measurement = String::new();

        let depth = xml.depth();
        while xml.depth() >= depth {
            let Node::Open(tag) = xml.next()? else {
                continue;
            };
            match (tag.name(), measurement.as_str()) {
                ("Results", _) => {}
                ("NamedMeasurement" | "Measurement", _) => [measurement] = tag.values(["name"])?,
                ("Name", _) => test.name = xml.text(&mut clip)?.trim().to_owned(),
                ("Path", _) => test.path = xml.text(&mut clip)?.trim().replace('\\', "/"),
                ("Value", "Exit Code") => test.exit_code = xml.text(&mut clip)?.trim().to_owned(),
                ("Value", "Completion Status") => {
                    test.completion_status = xml.text(&mut clip)?.trim().to_owned();
                }
                ("Value", "Execution Time") => {
                    test.millis = text::millis(&xml.text(&mut clip)?).unwrap_or_default();
                }
                ("Value", "") => {
                    let [encoding] = tag.values(["encoding"])?;
                    test.output = if encoding == "base64" {
                        read_packed_output(xml)?
                    } else {
                        xml.text(&mut clip)?
                    };
                }
                _ => xml.skip()?,
            }
        }
        Ok(test)
    }

    fn add_to(self, cases: &mut Cases, status: &str, read: &mut Tally) -> Result {
        if self.name.is_empty() {
            return Err(FileError::Invalid("has a <Test> without a <Name>".into()));
        }
        let verdict = match status {
            "passed" => Verdict::passed(),
            "failed" => Verdict::failed(self.exit_code),
            "notrun" => Verdict::skipped(self.completion_status),
            unknown => cases.unknown_status(unknown),
        };
        let verdict = ctest::refine(verdict, &self.output).with_millis(self.millis);

        read.add(verdict.status);

        let parent = cases.parent(Parent {
            source_file: text::checksum(&self.path),
            ..Parent::default()
        });
        cases.begin_new_origin();
        cases.work.piece = ctest::shard(&self.output).unwrap_or_default();
        cases.add(parent, &self.name, verdict)
    }
}

/// Reads output that CTest marks as gzip, and that is really a zlib stream in base64.
fn read_packed_output(xml: &mut Xml<'_>) -> Result<String> {
    let encoded = xml.text(&mut ClippedText::new(MAX_PACKED_OUTPUT_BYTES))?;
    let encoded: String = encoded.split_whitespace().collect();
    let packed = BASE64.decode(encoded).unwrap_or_default();

    let mut decoder = ZlibDecoder::new(packed.as_slice()).take(MAX_PACKED_OUTPUT_BYTES as u64);
    let mut output = Vec::new();
    // If the stream is damaged, what was decoded before the damage is still worth keeping.
    _ = decoder.read_to_end(&mut output);
    Ok(text::detail(&String::from_utf8_lossy(&output)))
}
