//! A footer becomes a byte map, and a selection becomes ranges. Pure: no I/O and no clock.

mod footer;
mod map;
mod metadata;
mod ranges;
pub(crate) mod select;
mod thrift;

pub(crate) use footer::{FooterError, TRAILER, footer_range};
pub(crate) use map::{Extent, Layout, Slot, extent_at};
pub(crate) use metadata::{has_encrypted_columns, has_misordered_bounds, parse_metadata};
pub(crate) use ranges::{Ranges, size};

pub(crate) const KIB: u64 = 1 << 10;
pub(crate) const MIB: u64 = 1 << 20;

/// The unit of presence in a mirror. It is part of the stored format, whatever the machine's own page size.
pub(crate) const PAGE: u64 = 4 * KIB;

/// A chunk above this size is fetched and evicted in pieces.
pub(crate) const HUGE_CHUNK: u64 = 4 * MIB;

#[cfg(test)]
pub(crate) mod tests;
