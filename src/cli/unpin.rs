//! `pqfs unpin`.

use std::process::ExitCode;

use super::failure::Failure;
use super::selection::SelectionArgs;
use super::target::TargetArgs;
use super::text::{Format, bytes};
use crate::api::Released;

/// Release the pins on a selection, and keep its data
#[derive(clap::Args)]
pub(super) struct Args {
    /// Release every pin in the cache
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
        let before = cache.pinned_bytes();
        for identity in cache.mirrors()? {
            let whole = (0..identity.len).into();
            cache.mirror(identity).unpin(&whole)?;
        }
        cache.drop_idle_pins()?;
        Released { freed_bytes: 0, unpinned_bytes: before.saturating_sub(cache.pinned_bytes()) }
    } else {
        let selection = args.selection.parse()?;
        args.targets.open_held()?.unpin(&selection)?
    };
    args.format.print(&released, || vec![format!("unpinned {}", bytes(released.unpinned_bytes))])
}
