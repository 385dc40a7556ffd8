//! Remote Parquet files as local files, fetched column chunk by column chunk.

mod layout;
mod origin;
mod predict;
mod sys;
mod mirror;
mod cache;
mod tree;
mod pager;
