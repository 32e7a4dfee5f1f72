//! Opens gzip, zstd, bzip2, xz, tar and zip, and hands the files in them to the collector.
//!
//! The packing is detected from a file's first bytes, never from its name.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use memchr::memmem;
use rayon::prelude::*;
use zip::ZipArchive;

use super::collector::Collector;
use super::input::{Compression, Content, EntryPath, FileRange, Input, Packing};
use super::source::{ReadFn, peeked, read_more};
use super::{KIB, MIB, ReadError, layout, results, text};

/// How much of a file is needed to detect its packing. It is also the size of a tar header.
const HEAD_BYTES: usize = 512;
const GZIP_BUFFER_BYTES: usize = 64 * KIB;
const SPOOL_BUFFER_BYTES: usize = 256 * KIB;
/// A tar entry up to this size is parsed on another thread while the archive is read on.
const MAX_QUEUED_ENTRY_BYTES: u64 = 4 * MIB as u64;
const MAX_QUEUED_BYTES: usize = 8 * MIB;
const MAX_TAR_HEADER_BYTES: i128 = MIB as i128;
const MAX_COMPRESSIONS: u8 = 2;
/// An xz header says how much memory to take. `xz -9` needs 65 MiB.
const MAX_XZ_MEMORY: u64 = 128 * MIB as u64;
/// These files are zips, but they never hold results and must not count as a level of nesting.
const OTHER_ZIPS: [&str; 10] = [
    ".whl", ".egg", ".jar", ".pt", ".pt2", ".pth", ".npz", ".keras", ".xlsx", ".docx",
];

/// How deeply a stream is packed.
#[derive(Clone, Copy, Default)]
struct Depth {
    /// The number of archives around it.
    archives: u8,
    /// How often it was decompressed since it came out of the innermost archive.
    compressions: u8,
}

/// The state that the threads which unpack one upload share.
struct Unpacker<'a> {
    collector: &'a Collector,
    /// The size of the tar entries that are in memory and wait for a thread.
    queued_bytes: AtomicUsize,
    /// The first failure to write a temporary file.
    scratch_error: OnceLock<io::Error>,
}

/// Gives every file in the inputs to the collector.
///
/// A damaged input among several is recorded as unreadable. If it is the only one, the upload is
/// refused, because what else it held is unknown.
pub fn unpack(inputs: &[Input], collector: &Collector) -> Result<(), ReadError> {
    let unpacker = Unpacker {
        collector,
        queued_bytes: AtomicUsize::new(0),
        scratch_error: OnceLock::new(),
    };

    let mut refusal = None;
    if let [input] = inputs {
        let path = EntryPath::default().join(&input.name);
        if let Err(error) = unpacker.read_input(&path, &input.content) {
            refusal = Some(format!("{path} {}", describe_error(&error)));
        }
    } else {
        inputs.par_iter().with_max_len(1).for_each(|input| {
            let path = EntryPath::default().join(&input.name);
            let result = unpacker.read_input(&path, &input.content);
            unpacker.record_failure(&path, result);
        });
    }

    // An exceeded limit or a full disk also shows as a damaged file, so these two come first.
    collector.budget.check_not_exceeded()?;
    if let Some(error) = unpacker.scratch_error.into_inner() {
        return Err(ReadError::Scratch(error));
    }
    match refusal {
        Some(reason) => Err(ReadError::NothingReadable(reason)),
        None => Ok(()),
    }
}

impl Unpacker<'_> {
    /// Tells the collector if reading a file has failed.
    fn record_failure(&self, path: &EntryPath, result: io::Result<()>) {
        let Err(error) = result else {
            return;
        };
        if error.kind() == io::ErrorKind::NotFound && !should_hold_results(path) {
            self.collector.ignore(path, "is a broken link");
        } else {
            self.collector.unreadable(path, &describe_error(&error));
        }
    }

    /// Reads one of the upload's own files or archives.
    fn read_input(&self, path: &EntryPath, content: &Content) -> io::Result<()> {
        let budget = &self.collector.budget;
        let depth = Depth::default();
        budget.spend_entry()?;

        let mut range = match content {
            Content::FileRange(range) => range.clone(),
            Content::Path(path_on_disk) => {
                let file = File::open(path_on_disk)?;
                let metadata = file.metadata()?;
                if !metadata.is_file() {
                    // A pipe can be read only once, from its start.
                    return self.read_stream(path, &mut budget.meter(file), depth);
                }
                FileRange::new(Arc::new(file), 0, metadata.len())
            }
        };

        let (head, _) = peeked(&mut range, HEAD_BYTES)?;
        range.rewind()?;
        match Packing::detect(&head) {
            Some(Packing::Zip) => self.read_zip(path, range, depth),
            // Compressed bytes are counted after they are decompressed.
            Some(Packing::Compressed(_)) => self.read_stream(path, &mut range, depth),
            _ => self.read_stream(path, &mut budget.meter(range), depth),
        }
    }

    /// Removes the stream's packing, one layer in each call, until it reaches plain files.
    fn read_stream(&self, path: &EntryPath, reader: &mut dyn Read, depth: Depth) -> io::Result<()> {
        let (head, mut reader) = peeked(reader, HEAD_BYTES)?;
        let packing = Packing::detect(&head);
        if let Some(reason) = reason_to_ignore(path, packing) {
            self.collector.ignore(path, reason);
            return Ok(());
        }

        match packing {
            None => {
                self.collector.read(path, &mut reader);
                Ok(())
            }
            Some(Packing::Compressed(compression)) => {
                self.read_compressed(path, &mut reader, compression, depth)
            }
            Some(Packing::Tar) => self.read_tar(path, &mut reader, depth),
            Some(Packing::Zip) => {
                let file = self.copy_to_temporary_file(&mut reader)?;
                self.read_zip(path, file, depth)
            }
            Some(Packing::Unsupported(kind)) => Err(unsupported(&format!(
                "is packed with {kind}; use gzip, zstd, tar or zip"
            ))),
        }
    }

    fn read_compressed(
        &self,
        path: &EntryPath,
        reader: &mut dyn Read,
        compression: Compression,
        depth: Depth,
    ) -> io::Result<()> {
        if depth.compressions >= MAX_COMPRESSIONS {
            return Err(unsupported(
                "is compressed three times over; once is enough",
            ));
        }
        let inner_depth = Depth {
            compressions: depth.compressions + 1,
            ..depth
        };
        let mut decompressed = self.collector.budget.meter(decoder(compression, reader)?);
        self.read_stream(path, &mut decompressed, inner_depth)
    }

    /// Checks the limit on nesting, and returns the depth of the archive's entries.
    fn enter_archive(&self, depth: Depth) -> io::Result<Depth> {
        self.collector.budget.check_nesting(depth.archives)?;
        Ok(Depth {
            archives: depth.archives.saturating_add(1),
            compressions: 0,
        })
    }

    /// A zip's index is at its end, so a zip that arrives as a stream must go to a file first.
    fn copy_to_temporary_file(&self, reader: &mut dyn Read) -> io::Result<FileRange> {
        let record = |error| self.record_scratch_error(error);
        let mut file = tempfile::tempfile().map_err(record)?;
        let mut buffer = Vec::new();
        while read_more(reader, &mut buffer, SPOOL_BUFFER_BYTES)? > 0 {
            file.write_all(&buffer).map_err(record)?;
            buffer.clear();
        }
        let length = file.stream_position().map_err(record)?;
        Ok(FileRange::new(Arc::new(file), 0, length))
    }

    /// Keeps the error for [`unpack`] to report, and returns another to stop the reading with.
    fn record_scratch_error(&self, error: io::Error) -> io::Error {
        let first_error = self.scratch_error.get_or_init(|| error);
        first_error.kind().into()
    }

    /// Reads a zip's entries in parallel.
    fn read_zip(&self, path: &EntryPath, file: FileRange, depth: Depth) -> io::Result<()> {
        if OTHER_ZIPS.iter().any(|ending| path.whole.ends_with(ending)) {
            self.collector.ignore(path, "is a package or a document");
            return Ok(());
        }
        let budget = &self.collector.budget;
        let depth = self.enter_archive(depth)?;

        // Opening a zip reads its whole index into memory, so the limit is checked before that.
        let announced_entries = announced_zip_entries(file.clone())?;
        budget.check_entries(announced_entries)?;
        let archive = ZipArchive::new(file)?;
        let entries = archive.len() as u64;
        if announced_entries > entries {
            let problem = "has several entries of one name, of which only the last was read";
            self.collector.unreadable(path, problem);
        }
        budget.check_entries(entries)?;
        let declared_bytes = archive.decompressed_size().unwrap_or_default();
        budget.check_unpacked(declared_bytes.try_into().unwrap_or(u64::MAX))?;

        (0..archive.len())
            .into_par_iter()
            .try_for_each_with(archive, |archive, index| {
                self.read_zip_entry(path, archive, index, depth)
            })
    }

    /// Fails only if a limit is exceeded. A damaged entry is recorded as unreadable.
    fn read_zip_entry(
        &self,
        archive_path: &EntryPath,
        archive: &mut ZipArchive<FileRange>,
        index: usize,
        depth: Depth,
    ) -> io::Result<()> {
        let budget = &self.collector.budget;
        budget.spend_entry()?;
        let name = archive.name_for_index(index).and_then(Result::ok);
        let path = archive_path.join(&name.unwrap_or_default());

        match archive.by_index(index) {
            Ok(entry) if entry.is_dir() => {}
            Ok(entry) if entry.is_symlink() => self.record_link(&path),
            Ok(entry) => self.read_entry(&path, &mut budget.meter(entry), depth),
            Err(error) => {
                let problem = format!("cannot be unpacked: {error}");
                self.collector.unreadable(&path, &problem);
            }
        }
        Ok(())
    }

    /// Reads one file of an archive. Its failure is recorded, and does not stop the others.
    fn read_entry(&self, path: &EntryPath, reader: &mut dyn Read, depth: Depth) {
        let result = self.read_stream(path, reader, depth);
        self.record_failure(path, result);
    }

    /// Records an archive's entry that is a link, and so has no content.
    fn record_link(&self, path: &EntryPath) {
        let reason = "is only a link; pack what it points to, as with tar -h --hard-dereference";
        if should_hold_results(path) {
            self.collector.unreadable(path, reason);
        } else {
            self.collector.ignore(path, reason);
        }
    }

    /// Reads a tar's entries in order, and parses the small ones on other threads.
    fn read_tar(&self, path: &EntryPath, reader: &mut dyn Read, depth: Depth) -> io::Result<()> {
        let budget = &self.collector.budget;
        let depth = self.enter_archive(depth)?;
        let header_bytes = Cell::new(0);
        let mut archive = tar::Archive::new(limit_tar_headers(&mut *reader, &header_bytes));

        rayon::in_place_scope(|scope| -> io::Result<()> {
            for entry in archive.entries()? {
                let mut entry = entry?;
                budget.spend_entry()?;
                let path = path.join(&String::from_utf8_lossy(&entry.path_bytes()));
                let size = entry.size();
                budget.check_unpacked(size)?;
                // The count is back at zero once this entry's content has been read.
                header_bytes.set(-i128::from(size));

                let kind = entry.header().entry_type();
                if kind.is_symlink() || kind.is_hard_link() {
                    self.record_link(&path);
                    continue;
                }
                let is_file = kind.is_file() || kind.is_contiguous() || kind.is_gnu_sparse();
                if !is_file {
                    continue;
                }
                let is_queue_full = self.queued_bytes.load(Ordering::Relaxed) > MAX_QUEUED_BYTES;
                if size > MAX_QUEUED_ENTRY_BYTES || is_queue_full {
                    self.read_entry(&path, &mut entry, depth);
                    continue;
                }

                let mut content = Vec::new();
                read_more(&mut entry, &mut content, size as usize)?;
                let queued = content.len() + HEAD_BYTES;
                self.queued_bytes.fetch_add(queued, Ordering::Relaxed);
                scope.spawn(move |_| {
                    self.read_entry(&path, &mut content.as_slice(), depth);
                    self.queued_bytes.fetch_sub(queued, Ordering::Relaxed);
                });
            }
            Ok(())
        })?;

        drop(archive);
        check_closing_blocks(reader)
    }
}

/// Returns a reader of the decompressed bytes.
fn decoder<'a>(
    compression: Compression,
    reader: &'a mut dyn Read,
) -> io::Result<Box<dyn Read + 'a>> {
    match compression {
        Compression::Gzip => {
            let buffered = BufReader::with_capacity(GZIP_BUFFER_BYTES, reader);
            Ok(Box::new(flate2::bufread::MultiGzDecoder::new(buffered)))
        }
        Compression::Zstd => Ok(Box::new(zstd::Decoder::new(reader)?)),
        Compression::Bzip2 => Ok(Box::new(bzip2::read::MultiBzDecoder::new(reader))),
        Compression::Xz => {
            use liblzma::read::XzDecoder;
            use liblzma::stream::{CONCATENATED, Stream};

            let stream = Stream::new_stream_decoder(MAX_XZ_MEMORY, CONCATENATED)?;
            Ok(Box::new(XzDecoder::new_stream(reader, stream)))
        }
    }
}

/// Returns why a file is not worth opening, if its path shows that.
fn reason_to_ignore(path: &EntryPath, packing: Option<Packing>) -> Option<&'static str> {
    // macOS adds one of these beside each file that it packs.
    if layout::file_name(&path.whole).starts_with("._") {
        return Some("is a macOS resource file");
    }
    // What a Bazel test leaves for people to look at is not a result of the run.
    if path.whole.contains("/test.outputs/") {
        return Some("is a Bazel test's own output");
    }
    let is_slow_or_unsupported = matches!(
        packing,
        Some(Packing::Compressed(Compression::Bzip2 | Compression::Xz) | Packing::Unsupported(_))
    );
    if is_slow_or_unsupported && is_core_dump(path) {
        return Some("is a core dump");
    }
    None
}

/// Whether the file's name promises results, so that failing to read it is a problem.
fn should_hold_results(path: &EntryPath) -> bool {
    results::is_named_like_results(&path.whole)
        || layout::is_layout_name(layout::file_name(&path.whole))
}

/// Whether the file is named like a core dump, which a crash leaves beside the reports.
fn is_core_dump(path: &EntryPath) -> bool {
    const RESULT_ENDINGS: [&str; 7] = ["xml", "json", "jsonl", "log", "txt", "tar", "zip"];

    let mut words = layout::file_name(&path.whole).split(['.', '-', '_']);
    words.next() == Some("core") && words.all(|word| !RESULT_ENDINGS.contains(&word))
}

fn unsupported(problem: &str) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, problem)
}

/// Returns the words that follow a file's path in a message.
fn describe_error(error: &io::Error) -> String {
    let error_text = text::message(&error.to_string());
    match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => {
            format!("cannot be opened: {error_text}")
        }
        io::ErrorKind::Unsupported => error_text,
        _ => format!("is a truncated or damaged archive: {error_text}"),
    }
}

/// Returns the number of entries that the record at a zip's end announces, or 0 if there is none.
fn announced_zip_entries(mut file: FileRange) -> io::Result<u64> {
    /// Enough for the closing records and the longest comment.
    const TAIL_BYTES: u64 = 128 * KIB as u64;
    const END_RECORD: &[u8] = b"PK\x05\x06";
    const END_RECORD_COUNT_OFFSET: usize = 10;
    const ZIP64_RECORD: &[u8] = b"PK\x06\x06\x2c\0\0\0\0\0\0\0";
    const ZIP64_RECORD_COUNT_OFFSET: usize = 32;
    const ZIP64_LOCATOR: &[u8] = b"PK\x06\x07";
    const ZIP64_LOCATOR_BYTES: usize = 20;

    let mut tail = Vec::new();
    file.seek(SeekFrom::Start(file.length.saturating_sub(TAIL_BYTES)))?;
    file.read_to_end(&mut tail)?;
    let Some(end_record) = memmem::rfind(&tail, END_RECORD) else {
        return Ok(0);
    };

    // Only a zip64 record can announce over 65,535 entries. It belongs to this zip only if its
    // locator stands directly before the end record. Any other is from a zip inside this one.
    let is_zip64 = end_record
        .checked_sub(ZIP64_LOCATOR_BYTES)
        .is_some_and(|locator| tail[locator..].starts_with(ZIP64_LOCATOR));
    if is_zip64
        && let Some(record) = memmem::rfind(&tail, ZIP64_RECORD)
        && let Some(count) = bytes_at(&tail, record + ZIP64_RECORD_COUNT_OFFSET)
    {
        return Ok(u64::from_le_bytes(count));
    }

    let count = bytes_at(&tail, end_record + END_RECORD_COUNT_OFFSET).unwrap_or_default();
    Ok(u16::from_le_bytes(count).into())
}

fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// Returns a reader that adds what it reads to `header_bytes`, and fails once that is too much.
///
/// The tar crate reads a long name or a PAX header into memory whole, whatever its size.
fn limit_tar_headers(mut reader: impl Read, header_bytes: &Cell<i128>) -> impl Read {
    ReadFn(move |buffer: &mut [u8]| {
        if header_bytes.get() > MAX_TAR_HEADER_BYTES {
            return Err(io::Error::other("an entry's header is over 1 MiB long"));
        }
        let bytes_read = reader.read(buffer)?;
        header_bytes.set(header_bytes.get() + bytes_read as i128);
        Ok(bytes_read)
    })
}

/// Checks that a tar ends in empty blocks, and in nothing else.
///
/// Reading on to the end also makes a decompressor check its checksum.
fn check_closing_blocks(reader: &mut dyn Read) -> io::Result<()> {
    let mut rest = BufReader::new(reader).bytes().peekable();
    if rest.peek().is_none() {
        return Err(io::Error::other("it breaks off without its closing blocks"));
    }
    for byte in rest {
        if byte? != 0 {
            let problem = "more data follows its closing blocks, as when two are joined";
            return Err(io::Error::other(problem));
        }
    }
    Ok(())
}
