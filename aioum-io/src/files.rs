//! Reading the files that people hand in.

use std::{
    fs::File,
    io::{self, ErrorKind, Read},
    path::Path,
};

/// Reads a file or a pipe. One of more than `limit` bytes is [`ErrorKind::FileTooLarge`].
pub fn read(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let mut content = Vec::new();
    // A pipe has no length to look at.
    let fits = file.metadata()?.len() <= limit as u64
        && file.take(limit as u64 + 1).read_to_end(&mut content)? <= limit;
    let too_large = || format!("it is larger than {} MiB", limit >> 20);
    fits.then_some(content).ok_or_else(|| io::Error::new(ErrorKind::FileTooLarge, too_large()))
}

/// Reads UTF-8, or UTF-16 with a byte order mark as Windows PowerShell writes. The mark is dropped.
pub fn read_text(path: &Path, limit: usize) -> io::Result<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).ok()
    };
    let text = match &read(path, limit)?[..] {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    };
    text.ok_or_else(|| io::Error::new(ErrorKind::InvalidData, "it is not UTF-8 text"))
}
