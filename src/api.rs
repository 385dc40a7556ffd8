//! The library: blocking calls over the same cache that mounts use. The commands are built on it.

mod dataset;
mod error;
mod export;
mod fetch;
mod file;
mod footprint;
mod options;
mod plan;
mod reader;
mod release;
#[cfg(test)]
mod tests;
mod walk;

use std::sync::LazyLock;

use tokio::runtime::{Builder, Handle, Runtime};

pub use dataset::Dataset;
pub(crate) use dataset::Target;
pub use error::{Error, ErrorKind};
pub use export::{Export, Exported};
pub use file::RemoteFile;
pub use options::{Options, Selection};
pub(crate) use plan::{Cost, Reach};
pub use plan::{Part, Plan};
pub use reader::{Reader, Stream};
pub(crate) use release::Released;

/// Files whose listings, footers or chunks are asked for at once. The pager bounds what is really in flight.
pub(crate) const PARALLEL_FILES: usize = 64;

/// Runs async work to its end on the library's own runtime, from any thread.
pub(crate) fn block_on<T: Send>(work: impl AsyncFnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_multi_thread().thread_name("pqfs").enable_all().build());
    let runtime =
        RUNTIME.as_ref().map_err(|why| Error::new(ErrorKind::Cache, format!("cannot start threads: {why}")))?;
    if Handle::try_current().is_err() {
        return runtime.block_on(work());
    }
    // Tokio refuses to block a thread that belongs to the caller's runtime.
    let joined = std::thread::scope(|scope| scope.spawn(|| runtime.block_on(work())).join());
    joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
