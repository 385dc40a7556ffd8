//! One run of pages: which are held, and their checksums. On disk as a [`Record`], in memory as a [`Block`].

use std::ops::Range;

use super::identity::{HEADER_BYTES, Name};

/// As many as let a bitmap, a checksum for each, and the record's own checksum fill exactly one page.
pub(super) const BLOCK_PAGES: usize = 992;
pub(super) const RECORD_BYTES: usize = 4096;
const WORDS: usize = BLOCK_PAGES / 32;

/// Where a block's record lies in the sidecar.
pub(super) fn offset_of(index: u64) -> u64 {
    HEADER_BYTES as u64 + index * RECORD_BYTES as u64
}

pub(super) fn index_at(offset: u64) -> u64 {
    offset.saturating_sub(HEADER_BYTES as u64) / RECORD_BYTES as u64
}

/// A set of a block's pages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Bits([u32; WORDS]);

impl Bits {
    pub(super) fn of(pages: Range<usize>) -> Self {
        let mut bits = Self::default();
        pages.for_each(|page| bits.insert(page));
        bits
    }

    pub(super) fn insert(&mut self, page: usize) {
        self.0[page / 32] |= 1 << (page % 32);
    }

    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn with(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }

    pub(super) fn without(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & !other.0[word]))
    }

    pub(super) fn runs(self) -> impl Iterator<Item = Range<usize>> {
        let mut at = if self.is_empty() { BLOCK_PAGES } else { 0 };
        std::iter::from_fn(move || {
            let start = (at..BLOCK_PAGES).find(|&page| self.contains(page))?;
            at = (start..BLOCK_PAGES).find(|&page| !self.contains(page)).unwrap_or(BLOCK_PAGES);
            Some(start..at)
        })
    }

    fn contains(&self, page: usize) -> bool {
        self.0[page / 32] & 1 << (page % 32) != 0
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Record {
    pub(super) held: Bits,
    pub(super) sums: [u32; BLOCK_PAGES],
}

impl Default for Record {
    fn default() -> Self {
        Self { held: Bits::default(), sums: [0; BLOCK_PAGES] }
    }
}

impl Record {
    pub(super) fn encode(&self, name: Name, index: u64) -> Vec<u8> {
        let mut bytes: Vec<u8> = self.held.0.iter().chain(&self.sums).flat_map(|word| word.to_le_bytes()).collect();
        bytes.extend(name.sum(index, &bytes).to_le_bytes());
        bytes
    }

    pub(super) fn decode(bytes: &[u8; RECORD_BYTES], name: Name, index: u64) -> Option<Self> {
        let words = bytes.as_chunks::<4>().0;
        let word = |at: usize| u32::from_le_bytes(words[at]);
        (word(WORDS + BLOCK_PAGES) == name.sum(index, &bytes[..RECORD_BYTES - 4])).then(|| Self {
            held: Bits(std::array::from_fn(word)),
            sums: std::array::from_fn(|page| word(WORDS + page)),
        })
    }

    /// Claims `pages`, with the checksums that `other` has for them.
    pub(super) fn merge(&mut self, other: &Self, pages: Bits) {
        pages.runs().for_each(|run| self.sums[run.clone()].copy_from_slice(&other.sums[run]));
        self.held = self.held.with(&pages);
    }
}

pub(super) struct Block {
    pub(super) sums: [u32; BLOCK_PAGES],
    /// Claimed by the sidecar when it was last read.
    saved: Bits,
    /// Written by this process and not yet committed.
    pub(super) pending: Bits,
    /// Claimed by the sidecar, but found not to match.
    bad: Bits,
}

impl Default for Block {
    fn default() -> Self {
        Self { sums: [0; BLOCK_PAGES], saved: Bits::default(), pending: Bits::default(), bad: Bits::default() }
    }
}

impl Block {
    pub(super) fn has(&self, mut pages: Range<usize>) -> bool {
        pages.all(|page| self.saved.contains(page) || self.pending.contains(page))
    }

    pub(super) fn present(&self) -> Bits {
        self.saved.with(&self.pending)
    }

    /// Whether it knows anything that the sidecar does not.
    pub(super) fn is_unsaved(&self) -> bool {
        !self.pending.with(&self.bad).is_empty()
    }

    pub(super) fn add(&mut self, pages: Range<usize>, sums: &[u32]) {
        self.sums[pages.clone()].copy_from_slice(sums);
        let added = Bits::of(pages);
        (self.pending, self.bad) = (self.pending.with(&added), self.bad.without(&added));
    }

    pub(super) fn adopt(&mut self, record: &Record) {
        self.bad = self.bad.without(&self.bad.without(&record.held));
        self.saved = record.held.without(&self.bad);
        self.saved
            .without(&self.pending)
            .runs()
            .for_each(|run| self.sums[run.clone()].copy_from_slice(&record.sums[run]));
    }

    pub(super) fn disown(&mut self, pages: &Bits) {
        self.bad = self.bad.with(pages);
        (self.saved, self.pending) = (self.saved.without(pages), self.pending.without(pages));
    }

    pub(super) fn snapshot(&self, pages: Bits) -> Record {
        Record { held: pages, sums: self.sums }
    }
}
