//! The command line: one file per command, and the only code that prints.

mod cache_options;
mod daemon;
mod failure;
mod log;
mod mount;
mod mount_helper;
mod origin_options;
mod unmount;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::failure::Failure;

/// Shows remote Parquet files as local files, and fetches only the columns that you read
#[derive(Parser)]
#[command(name = "pqfs", version, max_term_width = 100, arg_required_else_help = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Mount(mount::Args),
    Unmount(unmount::Args),
}

/// Runs the `pqfs` command on the process's own arguments.
pub fn main() -> ExitCode {
    crate::sys::limit_allocator();
    run().unwrap_or_else(|failure| failure.report())
}

fn run() -> Result<ExitCode, Failure> {
    let words = mount_helper::translate(std::env::args_os().collect())?;
    let cli = Cli::try_parse_from(words).map_err(Failure::from_clap)?;
    log::start(matches!(cli.command, Command::Mount(_)));
    match cli.command {
        Command::Mount(args) => mount::run(&args),
        Command::Unmount(args) => unmount::run(&args),
    }
}

/// The runtime that fetches run on. More than a few workers only contend for the link.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    let workers = std::thread::available_parallelism().map_or(2, usize::from).clamp(2, 8);
    tokio::runtime::Builder::new_multi_thread().worker_threads(workers).max_blocking_threads(64).enable_all().build()
}
