//! `pqfs run`: a mount for the life of one command.

mod child;

use std::ffi::OsString;
use std::process::ExitCode;

use serde_json::json;
use tokio::runtime::Runtime;

use self::child::Relay;
use super::failure::Failure;
use super::mount::MountArgs;
use super::text::{Format, bytes};
use crate::api::Plan;

/// Mount for the life of one command, and pass on its signals and exit status
#[derive(clap::Args)]
#[command(override_usage = "pqfs run [OPTIONS] SOURCE DIR -- COMMAND...")]
pub(super) struct Args {
    /// Pin exactly what the command read, so that it can run again with --offline
    #[arg(long)]
    pin: bool,

    #[command(flatten)]
    format: Format,

    #[command(flatten)]
    mount: MountArgs,

    /// The program and its arguments
    #[arg(value_name = "COMMAND", last = true, required = true, help_heading = "Arguments")]
    command: Vec<OsString>,
}

pub(super) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let relay = Relay::start()?;
    let runtime = super::runtime()?;
    let status = serve(args, &relay, &runtime);
    // Requests that are stuck at the origin are not waited for.
    runtime.shutdown_background();
    status.map(ExitCode::from)
}

fn serve(args: &Args, relay: &Relay, runtime: &Runtime) -> Result<u8, Failure> {
    let ready = args.mount.prepare(runtime)?;
    if args.pin {
        ready.store.record();
    }
    let status = {
        let _inside = runtime.enter();
        let starts_there = std::env::current_dir().is_ok_and(|here| here == ready.point);
        relay.run(&args.command, || {
            let mount = ready.mount()?;
            if starts_there {
                // Otherwise the command would see the folder that the mount covers.
                std::env::set_current_dir(&ready.point)?;
            }
            Ok(mount)
        })?
    };

    let mut read = Plan::of_recording(&ready.store);
    // What a small cache evicted while the command ran is fetched again.
    if let Err(error) = runtime.block_on(read.carry_out(true, &|_| {})) {
        let failure = Failure::new(format!("cannot pin what the command read: {error}"));
        return Err(failure.with_status(status.max(1)));
    }
    let (usage, pinned) = (ready.store.usage(), read.needed_bytes());
    if args.format.json {
        let report = json!({
            "exit_status": status,
            "served_bytes": usage.served_bytes,
            "fetched_bytes": usage.fetched_bytes,
            "pinned_bytes": pinned,
        });
        args.format.print(&report, Vec::new)?;
    } else if args.pin {
        super::text::remark(&format!("pinned the {} that the command read", bytes(pinned)));
    }
    Ok(status)
}
