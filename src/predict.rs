//! Reads go in, ranges worth fetching come out. Pure: no I/O and no clock.
//!
//! A [`Trail`] follows one open file: it tells footer reads from chunk reads and from plain streaming, and sizes the
//! window ahead of a stream. A [`Scan`] follows one program through one table: it hears of each chunk that a trail
//! finds demanded, and guesses the row groups and sibling files that come next.

mod columns;
mod route;
mod scan;
mod trail;

pub(crate) use route::{Key, Siblings};
pub(crate) use scan::{Guess, Scan};
pub(crate) use trail::{Read, Step, Trail, first_tail};

#[cfg(test)]
mod tests;
