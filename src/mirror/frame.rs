//! The envelope of every file that pqfs writes itself: a magic, a format version, and a checksummed body.
//!
//! The first 16 bytes mean the same in every release. The version has a checksum of its own, so that a newer file, which
//! must be left alone, can be told from a damaged one, which is replaced.

use crc_fast::crc32_iscsi as crc32c;

const FORMAT: u32 = 1;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Unreadable {
    Newer,
    Damaged,
}

pub(crate) fn seal(magic: &[u8; 8], body: &[u8]) -> Vec<u8> {
    let mut bytes = [&magic[..], &FORMAT.to_le_bytes()].concat();
    for word in [crc32c(&bytes), body.len() as u32, crc32c(body)] {
        bytes.extend(word.to_le_bytes());
    }
    bytes.extend(body);
    bytes
}

/// The body of a sealed file. Bytes after it are ignored.
pub(crate) fn open<'a>(magic: &[u8; 8], bytes: &'a [u8]) -> Result<Fields<'a>, Unreadable> {
    let mut fields = Fields(bytes);
    let found = fields.take(8);
    let (format, sum) = (fields.u32(), fields.u32());
    if found != Some(magic) || sum.is_none() || sum != bytes.get(..12).map(crc32c) {
        return Err(Unreadable::Damaged);
    }
    if format > Some(FORMAT) {
        return Err(Unreadable::Newer);
    }
    let (len, sum) = (fields.u32(), fields.u32());
    let body = len.and_then(|len| fields.take(len as usize)).filter(|body| Some(crc32c(body)) == sum);
    body.map(Fields).ok_or(Unreadable::Damaged)
}

pub(crate) fn put_text(bytes: &mut Vec<u8>, text: &str) {
    bytes.extend((text.len() as u32).to_le_bytes());
    bytes.extend(text.as_bytes());
}

/// Reads little-endian numbers and counted text off the front of a body.
pub(crate) struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn u8(&mut self) -> Option<u8> {
        self.take(1)?.first().copied()
    }

    pub(crate) fn u64(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.take(8)?.try_into().ok()?))
    }

    pub(crate) fn text(&mut self) -> Option<&'a str> {
        let len = self.u32()?;
        std::str::from_utf8(self.take(len as usize)?).ok()
    }

    fn u32(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.take(4)?.try_into().ok()?))
    }

    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        let (taken, rest) = self.0.split_at_checked(len)?;
        self.0 = rest;
        Some(taken)
    }
}
