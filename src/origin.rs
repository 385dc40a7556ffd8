//! Stat, list and read-a-range over object stores and web servers, with the one retry layer.

mod error;
mod object;

pub(crate) use error::{Error, ErrorKind};
pub(crate) use object::{Depth, Entry, Listed, Object, Page, Version};
