//! Detects archives and compressed files by their first bytes.

use std::ops::Range;

/// Where a tar's first header says `ustar`.
const TAR_SIGNATURE: Range<usize> = 257..262;

#[derive(Clone, Copy, PartialEq)]
pub enum Packing {
    Compressed(Compression),
    Zip,
    Tar,
    /// A packing that is recognised only to name it in an error.
    Unsupported(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Compression {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
}

impl Packing {
    /// Returns None for a file that is not packed.
    pub fn detect(head: &[u8]) -> Option<Self> {
        let packing = match head {
            [0x1f, 0x8b, ..] => Self::Compressed(Compression::Gzip),
            // A frame of data, or a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Self::Compressed(Compression::Zstd)
            }
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Self::Compressed(Compression::Xz),
            // The block size, and then the start of a block or the end of an empty stream.
            [b'B', b'Z', b'h', b'1'..=b'9', b'1' | 0x17, ..] => {
                Self::Compressed(Compression::Bzip2)
            }
            // The first entry, or the end of an empty zip.
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Zip,
            [b'7', b'z', 0xbc, 0xaf, ..] => Self::Unsupported("7z"),
            _ if head.get(TAR_SIGNATURE) == Some(b"ustar") => Self::Tar,
            _ => return None,
        };
        Some(packing)
    }
}

/// Whether a file with these first bytes is an archive, or compressed.
pub fn is_packed(head: &[u8]) -> bool {
    Packing::detect(head).is_some()
}
