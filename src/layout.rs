//! Pure: a footer becomes a byte map, and a selection becomes ranges.

pub(crate) mod select;
