//! Packing result files into the body of an upload.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};

use super::client::{Multipart, Payload};
use super::files::cannot_read;
use crate::formats::input::{LocalFile, is_packed};

/// The fastest of zstd's ordinary levels, which shrinks XML well enough.
const COMPRESSION_LEVEL: i32 = 1;
/// Enough of a file's start to recognise any archive. A tar header is this long.
const SIGNATURE_BYTES: u64 = 512;

/// What a path holds, which decides how it is sent.
enum Content {
    /// A regular file that is worth compressing.
    Uncompressed,
    /// An archive, a compressed file, or a pipe, whose start cannot be read twice.
    Opaque,
    /// A link to nothing.
    Missing,
}

/// Returns a multipart form of the files.
///
/// Each archive is a part of its own. The other files are compressed, in one tar archive if the
/// upload has several files.
pub fn results(files: &[LocalFile]) -> Result<Payload> {
    let mut form = Multipart::new()?;
    let mut files_to_archive = Vec::new();
    for file in files {
        let content = classify(&file.path).with_context(cannot_read(&file.path))?;
        if matches!(content, Content::Uncompressed) && files.len() > 1 {
            files_to_archive.push(file);
        } else {
            form.add(&file.name, |out| write_file(&file.path, content, out))
                .with_context(cannot_read(&file.path))?;
        }
    }

    if !files_to_archive.is_empty() {
        let style = ProgressStyle::with_template("Packing {bar:30} {pos}/{len} files")?;
        let progress = ProgressBar::new(files_to_archive.len() as u64).with_style(style);
        // The part has no name, so that its files keep their own paths.
        form.add("", |out| write_archive(&files_to_archive, &progress, out))?;
    }
    form.finish()
}

fn classify(path: &Path) -> io::Result<Content> {
    if !path.exists() {
        return Ok(Content::Missing);
    }
    if !path.is_file() {
        return Ok(Content::Opaque);
    }

    let mut start = Vec::new();
    File::open(path)?
        .take(SIGNATURE_BYTES)
        .read_to_end(&mut start)?;
    if is_packed(&start) {
        Ok(Content::Opaque)
    } else {
        Ok(Content::Uncompressed)
    }
}

fn write_file(path: &Path, content: Content, out: &mut dyn Write) -> io::Result<()> {
    match content {
        Content::Uncompressed => {
            zstd::stream::copy_encode(File::open(path)?, out, COMPRESSION_LEVEL)
        }
        Content::Opaque => {
            io::copy(&mut File::open(path)?, out)?;
            Ok(())
        }
        // It is sent as an empty file, which the server reports if it should have held results.
        Content::Missing => Ok(()),
    }
}

/// Writes the files as one compressed tar archive.
fn write_archive(
    files: &[&LocalFile],
    progress: &ProgressBar,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut archive = tar::Builder::new(zstd::Encoder::new(out, COMPRESSION_LEVEL)?);
    for LocalFile { name, path } in progress.wrap_iter(files.iter().copied()) {
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        let mut header = tar::Header::new_gnu();
        header.set_size(length);

        // A log may grow or shrink meanwhile, so it is cut or padded to the size in the header.
        let content = file.chain(io::repeat(b'\n')).take(length);
        archive.append_data(&mut header, name, content)?;
    }

    archive.into_inner()?.finish()?;
    Ok(())
}
