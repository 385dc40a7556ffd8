//! Remote Parquet files as local files, fetched column chunk by column chunk.

mod cache;
mod cli;
mod export;
mod fs;
mod layout;
mod mirror;
mod origin;
mod pager;
mod predict;
mod sys;
mod tree;

#[doc(hidden)]
pub use cli::main as run_command_line;
