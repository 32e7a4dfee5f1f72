//! Opens gzip, zstd, bzip2, xz, tar and zip, detected by content, and hands the files in them to the collector.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::collector::Collector;
use super::input::{Content, EntryPath, FileRange, Input, Packing, packing};
use super::source::{ReadFn, peeked, read_more};
use super::{ReadError, layout, results, text};

const HEAD: usize = 512;
/// A tar entry up to this size is parsed on another thread while the archive is read on.
const MAX_QUEUED_ENTRY: u64 = 4 << 20;
const MAX_QUEUED_BYTES: usize = 8 << 20;
const MAX_LAYERS: u8 = 2;
/// An xz header says how much memory to take. `xz -9` needs 65 MiB.
const MAX_XZ_MEMORY: u64 = 128 << 20;
/// Zips by content that never hold results, and must not count as a level of nesting.
const OTHER_ZIPS: [&str; 10] = [
    ".whl", ".egg", ".jar", ".pt", ".pt2", ".pth", ".npz", ".keras", ".xlsx", ".docx",
];

/// How deep inside archives, and inside how many compressions of this one file, a stream lies.
#[derive(Clone, Copy, Default)]
struct Depth {
    archives: u8,
    layers: u8,
}

struct Unpacker<'a> {
    collector: &'a Collector,
    waiting: AtomicUsize,
    scratch_error: OnceLock<io::Error>,
}

pub fn unpack(inputs: &[Input], collector: &Collector) -> Result<(), ReadError> {
    let unpacker = Unpacker {
        collector,
        waiting: AtomicUsize::new(0),
        scratch_error: OnceLock::new(),
    };
    let open = |input: &Input| {
        let path = EntryPath::default().join(&input.name);
        (unpacker.input(&path, &input.content), path)
    };
    let refusal = if let [only] = inputs {
        // What a damaged archive held is unknown, so nothing of it is kept.
        let (done, path) = open(only);
        done.err()
            .map(|error| ReadError::NothingReadable(format!("{path} {}", describe_error(&error))))
    } else {
        inputs
            .par_iter()
            .with_max_len(1)
            .map(open)
            .for_each(|(done, path)| unpacker.report(&path, done));
        None
    };
    collector.budget.check_not_exceeded()?;
    unpacker
        .scratch_error
        .into_inner()
        .map(ReadError::Scratch)
        .or(refusal)
        .map_or(Ok(()), Err)
}

fn should_hold_results(path: &EntryPath) -> bool {
    results::is_named_like_results(&path.whole)
        || layout::is_layout_name(layout::file_name(&path.whole))
}

/// A crash leaves these beside the reports, in any packing.
fn is_core_dump(path: &EntryPath) -> bool {
    let mut words = layout::file_name(&path.whole).split(['.', '-', '_']);
    words.next() == Some("core")
        && words.all(|word| !["xml", "json", "jsonl", "log", "txt", "tar", "zip"].contains(&word))
}

/// Opening a zip reads its whole index into memory. Only a zip64 record can announce over 65,535 entries.
fn announced_entries(mut file: FileRange) -> io::Result<u64> {
    let mut tail = Vec::new();
    file.seek(io::SeekFrom::Start(file.length.saturating_sub(1 << 17)))?;
    file.read_to_end(&mut tail)?;
    let record = memchr::memmem::rfind(&tail, b"PK\x06\x06\x2c\0\0\0\0\0\0\0");
    let many = record
        .and_then(|at| tail.get(at + 32..)?.first_chunk().copied())
        .map(u64::from_le_bytes);
    let end = memchr::memmem::rfind(&tail, b"PK\x05\x06");
    let few = end
        .and_then(|at| tail.get(at + 10..)?.first_chunk().copied())
        .map_or(0, u16::from_le_bytes);
    // A zip64 record counts only where its locator precedes the end; any other is that of a zip inside this one.
    let is_zip64 = end
        .and_then(|at| tail.get(at.checked_sub(20)?..))
        .is_some_and(|rest| rest.starts_with(b"PK\x06\x07"));
    Ok(many.filter(|_| is_zip64).unwrap_or(few.into()))
}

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

impl Unpacker<'_> {
    fn report(&self, path: &EntryPath, done: io::Result<()>) {
        match done {
            Ok(()) => {}
            Err(error) if error.kind() == io::ErrorKind::NotFound && !should_hold_results(path) => {
                self.collector.ignore(path, "is a broken link");
            }
            Err(error) => self.collector.unreadable(path, &describe_error(&error)),
        }
    }

    fn input(&self, path: &EntryPath, content: &Content) -> io::Result<()> {
        self.collector.budget.spend_entry()?;
        let mut range = match content {
            Content::FileRange(range) => range.clone(),
            Content::Path(on_disk) => {
                let file = File::open(on_disk)?;
                let metadata = file.metadata()?;
                if !metadata.is_file() {
                    return self.stream(
                        path,
                        &mut self.collector.budget.meter(file),
                        Depth::default(),
                    );
                }
                FileRange::new(Arc::new(file), 0, metadata.len())
            }
        };
        let (head, _) = peeked(&mut range, HEAD)?;
        range.rewind()?;
        match packing(&head) {
            Some(Packing::Zip) => self.zip(path, range, Depth::default()),
            Some(Packing::Gzip | Packing::Zstd | Packing::Bzip2 | Packing::Xz) => {
                self.stream(path, &mut range, Depth::default())
            }
            _ => self.stream(
                path,
                &mut self.collector.budget.meter(range),
                Depth::default(),
            ),
        }
    }

    fn stream(&self, path: &EntryPath, reader: &mut dyn Read, depth: Depth) -> io::Result<()> {
        let (head, mut reader) = peeked(reader, HEAD)?;
        let budget = &self.collector.budget;
        let inner = Depth {
            layers: depth.layers + 1,
            ..depth
        };
        let unsupported = |why: String| Err(io::Error::new(io::ErrorKind::Unsupported, why));
        match packing(&head) {
            // What macOS adds beside each file that it packs.
            _ if layout::file_name(&path.whole).starts_with("._") => {
                self.collector.ignore(path, "is a macOS resource file")
            }
            // What a Bazel test leaves for people to look at is not a result of the run.
            _ if path.whole.contains("/test.outputs/") => {
                self.collector.ignore(path, "is a Bazel test's own output")
            }
            None => self.collector.read(path, &mut reader),
            Some(Packing::Bzip2 | Packing::Xz | Packing::Unsupported(_)) if is_core_dump(path) => {
                self.collector.ignore(path, "is a core dump")
            }
            Some(Packing::Gzip | Packing::Zstd | Packing::Bzip2 | Packing::Xz)
                if depth.layers >= MAX_LAYERS =>
            {
                return unsupported("is compressed three times over; once is enough".into());
            }
            Some(Packing::Gzip) => {
                let reader = BufReader::with_capacity(1 << 16, reader);
                self.stream(
                    path,
                    &mut budget.meter(flate2::bufread::MultiGzDecoder::new(reader)),
                    inner,
                )?;
            }
            Some(Packing::Zstd) => {
                self.stream(path, &mut budget.meter(zstd::Decoder::new(reader)?), inner)?
            }
            Some(Packing::Bzip2) => {
                self.stream(
                    path,
                    &mut budget.meter(bzip2::read::MultiBzDecoder::new(reader)),
                    inner,
                )?;
            }
            Some(Packing::Xz) => {
                let xz = liblzma::stream::Stream::new_stream_decoder(
                    MAX_XZ_MEMORY,
                    liblzma::stream::CONCATENATED,
                )?;
                self.stream(
                    path,
                    &mut budget.meter(liblzma::read::XzDecoder::new_stream(reader, xz)),
                    inner,
                )?;
            }
            Some(Packing::Tar) => self.tar(path, &mut reader, depth)?,
            Some(Packing::Zip) => self.zip(path, self.spool(&mut reader)?, depth)?,
            Some(Packing::Unsupported(kind)) => {
                return unsupported(format!("is packed with {kind}; use gzip, zstd, tar or zip"));
            }
        }
        Ok(())
    }

    /// The depth of the archive's entries.
    fn enter(&self, depth: Depth) -> io::Result<Depth> {
        let budget = &self.collector.budget;
        budget.remember(budget.limits().check_nesting(depth.archives))?;
        Ok(Depth {
            archives: depth.archives.saturating_add(1),
            layers: 0,
        })
    }

    /// A zip's index is at its end, so one that arrives as a stream goes to a nameless file first.
    fn spool(&self, reader: &mut dyn Read) -> io::Result<FileRange> {
        let scratch_failed =
            |error: io::Error| io::Error::from(self.scratch_error.get_or_init(|| error).kind());
        let mut file = tempfile::tempfile().map_err(scratch_failed)?;
        let mut buffer = Vec::new();
        while read_more(reader, &mut buffer, 1 << 18)? > 0 {
            file.write_all(&buffer).map_err(scratch_failed)?;
            buffer.clear();
        }
        let length = file.stream_position().map_err(scratch_failed)?;
        Ok(FileRange::new(Arc::new(file), 0, length))
    }

    fn zip(&self, path: &EntryPath, file: FileRange, depth: Depth) -> io::Result<()> {
        if OTHER_ZIPS.iter().any(|ending| path.whole.ends_with(ending)) {
            self.collector.ignore(path, "is a package or a document");
            return Ok(());
        }
        let budget = &self.collector.budget;
        let depth = self.enter(depth)?;
        let announced = announced_entries(file.clone())?;
        budget.remember(budget.limits().check_entries(announced))?;
        let archive = zip::ZipArchive::new(file)?;
        if announced > archive.len() as u64 {
            self.collector.unreadable(
                path,
                "has several entries of one name, of which only the last was read",
            );
        }
        budget.remember(budget.limits().check_entries(archive.len() as u64))?;
        let declared = archive.decompressed_size().unwrap_or_default();
        budget.check_unpacked(declared.try_into().unwrap_or(u64::MAX))?;
        (0..archive.len())
            .into_par_iter()
            .try_for_each_with(archive, |archive, index| {
                self.collector.budget.spend_entry()?;
                let name = archive
                    .name_for_index(index)
                    .and_then(Result::ok)
                    .unwrap_or_default()
                    .into_owned();
                let path = path.join(&name);
                match archive.by_index(index) {
                    Ok(entry) if entry.is_dir() => {}
                    Ok(entry) if entry.is_symlink() => self.link(&path),
                    Ok(entry) => {
                        self.report(&path, self.stream(&path, &mut budget.meter(entry), depth))
                    }
                    Err(error) => self
                        .collector
                        .unreadable(&path, &format!("cannot be unpacked: {error}")),
                }
                Ok(())
            })
    }

    fn link(&self, path: &EntryPath) {
        let why = "is only a link; pack what it points to, as with tar -h --hard-dereference";
        if should_hold_results(path) {
            self.collector.unreadable(path, why);
        } else {
            self.collector.ignore(path, why);
        }
    }

    fn tar(&self, path: &EntryPath, reader: &mut dyn Read, depth: Depth) -> io::Result<()> {
        let depth = self.enter(depth)?;
        // Bytes read beyond the last entry's content. The tar crate reads a long name or a PAX header whole.
        let header_bytes = Cell::new(0);
        let mut archive = tar::Archive::new(ReadFn(|buffer: &mut [u8]| {
            if header_bytes.get() > 1 << 20 {
                return Err(io::Error::other("an entry's header is over 1 MiB long"));
            }
            reader
                .read(buffer)
                .inspect(|&read| header_bytes.set(header_bytes.get() + read as i128))
        }));
        rayon::in_place_scope(|scope| {
            for entry in archive.entries()? {
                let mut entry = entry?;
                self.collector.budget.spend_entry()?;
                let path = path.join(&String::from_utf8_lossy(&entry.path_bytes()));
                let kind = entry.header().entry_type();
                let size = entry.size();
                self.collector.budget.check_unpacked(size)?;
                header_bytes.set(-i128::from(size));
                if kind.is_symlink() || kind.is_hard_link() {
                    self.link(&path);
                } else if !(kind.is_file() || kind.is_contiguous() || kind.is_gnu_sparse()) {
                    continue;
                } else if size > MAX_QUEUED_ENTRY
                    || self.waiting.load(Ordering::Relaxed) > MAX_QUEUED_BYTES
                {
                    self.report(&path, self.stream(&path, &mut entry, depth));
                } else {
                    let mut bytes = Vec::new();
                    read_more(&mut entry, &mut bytes, size as usize)?;
                    self.waiting
                        .fetch_add(bytes.len() + HEAD, Ordering::Relaxed);
                    scope.spawn(move |_| {
                        self.report(&path, self.stream(&path, &mut bytes.as_slice(), depth));
                        self.waiting
                            .fetch_sub(bytes.len() + HEAD, Ordering::Relaxed);
                    });
                }
            }
            io::Result::Ok(())
        })?;
        closing_blocks(reader)
    }
}

/// A whole tar ends in empty blocks. Reading on to the end also checks the compression's checksum.
fn closing_blocks(reader: &mut dyn Read) -> io::Result<()> {
    let mut rest = BufReader::new(reader).bytes().peekable();
    rest.peek()
        .ok_or_else(|| io::Error::other("it breaks off without its closing blocks"))?;
    match rest.find(|byte| !matches!(byte, Ok(0))).transpose()? {
        Some(_) => Err(io::Error::other(
            "more data follows its closing blocks, as when two are joined",
        )),
        None => Ok(()),
    }
}
