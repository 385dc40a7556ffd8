//! `pqfs evict`.

use std::process::ExitCode;

use super::failure::Failure;
use super::live;
use super::selection::SelectionArgs;
use super::target::TargetArgs;
use super::text::{Format, bytes};
use crate::api::Released;

/// Free the space that a selection takes, and drop its pins
#[derive(clap::Args)]
pub(super) struct Args {
    /// Free everything in the cache, pinned or not
    #[arg(long, conflicts_with_all = ["targets", "files_from", "columns", "filter", "row_groups"])]
    all: bool,

    #[command(flatten)]
    format: Format,

    #[command(flatten)]
    targets: TargetArgs,

    #[command(flatten)]
    selection: SelectionArgs,
}

pub(super) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let released = if args.all {
        let cache = args.targets.open_cache()?;
        live::all(cache.folder())?;
        let (mirrors, unpinned_bytes) = (cache.mirrors()?, cache.pinned_bytes());
        let freed_bytes = mirrors.iter().map(|identity| cache.mirror(identity.clone()).disk_bytes()).sum();
        cache.remove(&mirrors)?;
        cache.drop_idle_pins()?;
        Released { freed_bytes, unpinned_bytes }
    } else {
        let selection = args.selection.parse()?;
        args.targets.open_held()?.evict(&selection)?
    };
    args.format.print(&released, || {
        let unpinned =
            (released.unpinned_bytes > 0).then(|| format!(" and unpinned {}", bytes(released.unpinned_bytes)));
        vec![format!("freed {}{}", bytes(released.freed_bytes), unpinned.unwrap_or_default())]
    })
}
